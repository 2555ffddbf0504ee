"""Each group's density in one column, with pointwise confidence bands."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.lines import Line2D

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._utils.random_state import make_generator
from sklearn_bpd._utils.validation import check_fraction
from sklearn_bpd.plot._arguments import find_feature_index, get_compared_group_names, validate_model
from sklearn_bpd.plot._axes import Drawing, prepare_axes
from sklearn_bpd.plot._cluster_profiles import get_cluster_variances
from sklearn_bpd.plot._histogram import Histogram
from sklearn_bpd.plot._legends import add_top_legend, estimate_top_legend_height
from sklearn_bpd.plot._style import (
    MEDIUM_CONTRAST,
    get_gray,
    get_group_color,
    get_group_line_style,
    is_dark_style,
)
from sklearn_bpd.plot._text import count_max_lines, set_verbatim, set_x_label, wrap_text


def plot_density(
    model: BivariatePDClustering,
    column: Any,
    *,
    interval: float = 0.95,
    limits: tuple[float, float] | None = None,
    random_state: Any = 0,
    ax: Any = None,
) -> Drawing:
    """Draw each group's density in one column, and its difference from the first, with bands.

    The curves are kernel density estimates from the rows, so they also show structure that the
    clusters do not model. With subjects, they are the means of the subjects' curves, and the
    subject is the sampling unit of the bands. The bands are pointwise, not simultaneous.

    Parameters
    ----------
    model : BivariatePDClustering
        A fitted model. Without groups there is one density and no difference.
    column : name or position in ``X``
        A numeric column.
    interval : float, default=0.95
        The probability of the bands.
    limits : pair of float, optional
        The range to draw. By default it includes nearly all rows.
    random_state : int, RandomState or Generator, default=0
        The seed for the bands.
    ax : sequence of two Axes, optional
        The axes to draw on; one Axes without groups.

    Returns
    -------
    Drawing
        Its artists are the lists ``lines`` and ``bands``, with an entry for each group and then one
        for each later group's difference.
    """
    validate_model(model)
    interval = check_fraction("interval", interval)
    rng = make_generator(random_state)
    schema = get_fitted_results(model).schema
    feature = find_feature_index(schema, column)
    histogram = _get_histogram(model, feature)
    grid = histogram.build_grid(_validate_limits(limits))
    kernels = histogram.compute_kernels(grid, _compute_mean_cluster_std(model, feature))
    densities = histogram.compute_proportions() @ kernels
    density_draws = histogram.bootstrap_proportions(rng) @ kernels

    group_names = get_compared_group_names(model)
    group_labels = [wrap_text(name, 60) for name in group_names]
    x_label = wrap_text(schema.feature_names[feature], 60)
    contrast = group_names[::-1] if len(group_names) == 2 else ["each group", *group_names[:1]]
    difference_title = wrap_text(f"Difference: {' − '.join(contrast)}", 60)
    height = (4.4 if group_names else 3.0) + estimate_top_legend_height(group_labels)
    height += 0.2 * (count_max_lines([x_label]) + count_max_lines([difference_title]))
    height_ratios = [3, 2] if group_names else [1]
    axes = prepare_axes(
        ax, len(height_ratios), (7.0, height), 1, sharex=True, height_ratios=height_ratios
    )

    artist_pairs = [
        _draw_curve(axes[0], grid, density, density_draws[:, group].clip(0), interval, group)
        for group, density in enumerate(densities)
    ]
    axes[0].set(ylabel=f"Density, with {100 * interval:g}% band", ylim=(0, None))
    if group_names:
        add_top_legend(axes[0], [line for line, _ in artist_pairs], group_labels)
        for group in range(1, len(group_names)):
            difference = densities[group] - densities[0]
            difference_draws = density_draws[:, group] - density_draws[:, 0]
            artist_pairs.append(
                _draw_curve(axes[1], grid, difference, difference_draws, interval, group)
            )
        axes[1].axhline(0.0, color=get_gray(MEDIUM_CONTRAST), linewidth=0.8)
        set_verbatim(axes[1].set_title(difference_title, loc="left", size="medium"))
    for panel in axes:
        panel.set_xlim(grid[0], grid[-1])
        # The default formatter's offset text, such as "1e-9", would overlap the legend.
        panel.yaxis.set_major_formatter("{x:g}")
    set_x_label(axes[-1], x_label)
    lines, bands = map(list, zip(*artist_pairs, strict=True))
    return Drawing(axes, {"lines": lines, "bands": bands})


def _validate_limits(limits: Any) -> np.ndarray | None:
    """Return `limits` as an array or None. Raise ValueError unless it is a finite interval."""
    if limits is None:
        return None
    with suppress(TypeError, ValueError):
        bounds = np.asarray(limits, dtype=float)
        if bounds.shape == (2,) and np.isfinite(bounds).all() and bounds[0] < bounds[1]:
            return bounds
    raise ValueError(f"limits must be two finite numbers in increasing order, got {limits!r}.")


def _get_histogram(model: BivariatePDClustering, feature: int) -> Histogram:
    """Return the stored histogram of the index `feature`. Raise ValueError if it has no density."""
    results = get_fitted_results(model)
    schema = results.schema
    if feature in schema.numeric_columns:
        marginals = results.record.marginals
        numeric_index = schema.numeric_columns.index(feature)
        counts = marginals.histograms[:, :, numeric_index].astype(float)
        if np.count_nonzero(counts.sum(axis=(0, 1))) > 2:
            return Histogram(marginals.bin_edges[numeric_index], counts)
        cause = "is constant or has only two values"
    else:
        cause = "contains categories or counts"
    raise ValueError(
        f"Column {schema.feature_names[feature]!r} has no density, because it {cause}. Choose "
        "another column, or use plot_profiles."
    )


def _compute_mean_cluster_std(model: BivariatePDClustering, feature: int) -> float:
    """Return the within-cluster standard deviation of `feature`, averaged over the rows."""
    schema = get_fitted_results(model).schema
    column_index = sorted(schema.numeric_columns + schema.count_columns).index(feature)
    cluster_stds = np.sqrt(get_cluster_variances(model)[:, column_index])
    return float(np.average(cluster_stds, weights=model.cluster_counts_.sum(axis=1)))


def _draw_curve(
    ax: Axes, grid: np.ndarray, curve: np.ndarray, draws: np.ndarray, interval: float, group: int
) -> tuple[Line2D, Collection]:
    """Draw `curve` on `grid` in the style of `group`, and return its line and its band.

    The band is the central `interval` of the (draw, point) array `draws`.
    """
    lower, upper = np.quantile(draws, [(1 - interval) / 2, (1 + interval) / 2], axis=0)
    color = get_group_color(group)
    alpha = 0.35 if is_dark_style() else 0.2
    (line,) = ax.plot(grid, curve, color=color, linestyle=get_group_line_style(group))
    band = ax.fill_between(grid, lower, upper, color=color, alpha=alpha, linewidth=0)
    return line, band
