"""Each cluster's proportion in each sample, by group."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd.plot._annotations import flag_proportion_changes, format_proportion_change
from sklearn_bpd.plot._arguments import (
    convert_to_list,
    get_compared_group_names,
    get_weight_columns,
    validate_model,
    validate_scale,
    wrap_cluster_names,
)
from sklearn_bpd.plot._axes import Drawing, compute_grid_shape, prepare_axes
from sklearn_bpd.plot._forest import get_estimates
from sklearn_bpd.plot._legends import add_side_legend, estimate_side_legend_width
from sklearn_bpd.plot._style import (
    TEXT_CONTRAST,
    build_marker_paths,
    get_emphasis_color,
    get_gray,
    get_group_color,
    set_percent_ticks,
)
from sklearn_bpd.plot._text import count_max_lines, estimate_text_width, set_verbatim, wrap_text

# If a group name is wider, in characters, the groups get a legend instead of tick labels.
_MAX_TICK_LABEL_WIDTH = 14


def plot_abundance(
    model: BivariatePDClustering,
    *,
    clusters: Any = None,
    interval: float = 0.95,
    fdr: float = 0.05,
    scale: str = "linear",
    ax: Any = None,
) -> Drawing:
    """Draw each sample's cluster proportion by group, with one panel per cluster.

    A point is a sample, and a line connects the samples of one subject. The error bar beside the
    points is the group's mean proportion and its interval. The title states the change and the
    q-value from ``summary()``.

    Parameters
    ----------
    model : BivariatePDClustering
        A fitted model. Without subjects there is one point per group.
    clusters : list of labels or names, optional
        The clusters to draw, in this order. By default, all.
    interval : float, default=0.95
        The probability of the intervals.
    fdr : float, default=0.05
        The false discovery rate at which changes are marked.
    scale : {"linear", "log"}, default="linear"
        ``"log"`` clips proportions at half a row of the largest sample. A triangle marks a
        clipped proportion.
    ax : sequence of Axes, optional
        The axes to draw on, one per cluster.

    Returns
    -------
    Drawing
        Its artists are the lists ``points``, ``pairs``, ``means`` and ``intervals``, with one
        collection per panel.
    """
    validate_model(model)
    validate_scale(scale)
    is_log = scale == "log"
    selected_clusters = _select_clusters(model, clusters)
    summary = model.summary(interval, fdr)
    abundance = model.abundance()

    # `abundance` has a row for each (sample, cluster) pair.
    proportions = abundance["weight"].to_numpy().reshape(-1, model.n_clusters_)
    sample_sizes = abundance["n"].to_numpy().reshape(proportions.shape).sum(axis=1)
    min_proportion = 0.5 / sample_sizes.max() if is_log else 0.0
    groups, subjects = _encode_samples(model, abundance.iloc[:: model.n_clusters_])
    group_estimates = np.stack(
        [get_estimates(summary, column) for column in get_weight_columns(model)], axis=2
    )
    titles = _format_titles(model, summary)
    is_significant = flag_proportion_changes(summary)

    group_labels = [wrap_text(name, 24) for name in get_compared_group_names(model)]
    group_count = len(group_labels) or 1
    label_width = estimate_text_width(group_labels)
    has_legend = label_width > _MAX_TICK_LABEL_WIDTH
    panel_count = len(selected_clusters)
    row_count, column_count = compute_grid_shape(panel_count, 5 if panel_count <= 25 else 8)
    panel_width = max(2.0, 0.8 + 0.36 * group_count)
    panel_height = 1.55 + 0.18 * count_max_lines(titles)
    is_rotated = 0.085 * label_width * group_count > panel_width - 0.5
    legend_width = estimate_side_legend_width(group_labels) if has_legend else 0.0
    width = 0.4 + panel_width * column_count + legend_width
    height = 0.7 + row_count * panel_height + 0.4 * is_rotated
    axes = prepare_axes(ax, panel_count, (width, height), column_count, sharex=True)

    artists: dict[str, Any] = {"points": [], "pairs": [], "means": [], "intervals": []}
    for panel_index, (panel, cluster) in enumerate(zip(axes, selected_clusters, strict=True)):
        panel_artists = _draw_samples(
            panel, proportions[:, cluster], groups, subjects, min_proportion
        )
        panel_artists |= _draw_group_means(panel, group_estimates[:, cluster].clip(min_proportion))
        for name, artist in panel_artists.items():
            artists[name].append(artist)
        _configure_proportion_axis(panel, is_log)
        title_color = get_emphasis_color(is_significant[cluster] or not group_labels)
        set_verbatim(panel.set_title(titles[cluster], size="small", color=title_color))
        _configure_group_axis(panel, group_count, [] if has_legend else group_labels, is_rotated)
        if panel_index % column_count == 0:
            panel.set_ylabel("Proportion of sample")
    if has_legend:
        handles = [
            Line2D([], [], linestyle="", marker="o", color=get_group_color(group))
            for group in range(group_count)
        ]
        add_side_legend(axes, handles, group_labels, "Group", is_new_figure=ax is None)
    return Drawing(axes, artists)


def _select_clusters(model: BivariatePDClustering, clusters: Any) -> list[int]:
    """Return the labels of `clusters`, given as labels or names, or all labels if it is None."""
    results = get_fitted_results(model)
    keys = range(model.n_clusters_) if clusters is None else convert_to_list(clusters)
    if not keys:
        raise ValueError(
            f"clusters selects nothing, got {clusters!r}. Pass at least one cluster, or omit "
            "clusters to draw all."
        )
    return [results.cut.get_cluster_index(key) for key in keys]


def _encode_samples(
    model: BivariatePDClustering, samples: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in `model.groups_` and in `model.subjects_` of the rows of `samples`.

    Without groups, all are in group 0. Without subjects, each sample is a separate subject.
    """
    groups = np.zeros(len(samples), dtype=int)
    subjects = np.arange(len(samples))
    if hasattr(model, "groups_"):
        groups = _encode_labels(samples["group"], model.groups_)
    if hasattr(model, "subjects_"):
        subjects = _encode_labels(samples["subject"], model.subjects_)
    return groups, subjects


def _encode_labels(labels: pd.Series, categories: np.ndarray) -> np.ndarray:
    """Return the index in `categories` of each of `labels`."""
    indices = {category: index for index, category in enumerate(categories.tolist())}
    return np.array([indices[label] for label in labels.tolist()])


def _format_titles(model: BivariatePDClustering, summary: pd.DataFrame) -> list[str]:
    """Return each cluster's panel title: its name, and its test result if `summary` has one."""
    headings = [
        label if isinstance(name, str) else f"Cluster {name}"
        for name, label in zip(model.cluster_names_, wrap_cluster_names(model, 20), strict=True)
    ]
    if "q_value" not in summary:
        return headings
    annotations = [format_proportion_change(summary_row) for _, summary_row in summary.iterrows()]
    annotations = [text.replace(", q", "\nq") if "fold" in text else text for text in annotations]
    # Padding the annotations to the same line count aligns the headings.
    line_count = count_max_lines(annotations)
    return [
        heading + "\n" * (1 + line_count - count_max_lines([annotation])) + annotation
        for heading, annotation in zip(headings, annotations, strict=True)
    ]


def _draw_samples(
    ax: Axes,
    proportions: np.ndarray,
    groups: np.ndarray,
    subjects: np.ndarray,
    min_proportion: float,
) -> dict[str, Any]:
    """Draw one cluster's `proportions` by group, and return the artists "points" and "pairs".

    `groups` and `subjects` have an index for each sample. A proportion below `min_proportion` is
    clipped and drawn as a triangle.
    """
    max_group_size = np.bincount(groups).max()
    # Golden ratio increments spread consecutive subjects evenly. A subject has the same jitter in
    # every group, so the slopes of the lines are comparable.
    jitter = ((0.618 * subjects + 0.5) % 1 - 0.5) * 0.3 * (max_group_size > 1)
    coordinates = np.column_stack([groups + jitter, proportions.clip(min_proportion)])

    order = np.lexsort([groups, subjects])
    is_same_subject = np.diff(subjects[order]) == 0
    sample_pairs = np.column_stack([order[:-1], order[1:]])[is_same_subject]
    pair_lines = LineCollection(
        list(coordinates[sample_pairs]),
        colors=get_gray(TEXT_CONTRAST),
        alpha=float(np.clip(1.6 / np.sqrt(max_group_size), 0.15, 0.5)),
        linewidths=0.6,
    )
    ax.add_collection(pair_lines)

    points = ax.scatter(
        coordinates[:, 0],
        coordinates[:, 1],
        s=float(np.clip(60 / np.sqrt(max_group_size), 5, 20)),
        c=[get_group_color(group) for group in groups],
        linewidths=0,
        zorder=3,
        clip_on=False,
    )
    points.set_paths(build_marker_paths(np.where(proportions < min_proportion, "v", "o")))
    points.set_in_layout(False)
    return {"points": points, "pairs": pair_lines}


def _draw_group_means(ax: Axes, estimates: np.ndarray) -> dict[str, Any]:
    """Draw the (3, group) `estimates` as error bars, and return "means" and "intervals"."""
    means, lower_bounds, upper_bounds = estimates
    groups = np.arange(len(means))
    # With two groups, the first bar is at the left so that it does not cross the pair lines.
    x_positions = groups + np.where((groups == 0) & (len(groups) == 2), -0.3, 0.3)
    style: dict[str, Any] = {"color": get_gray(TEXT_CONTRAST), "linewidth": 1.4, "zorder": 4}
    return {
        "means": ax.scatter(x_positions, means, s=45, marker="_", **style),
        "intervals": ax.vlines(x_positions, lower_bounds, upper_bounds, **style),
    }


def _configure_proportion_axis(ax: Axes, is_log: bool) -> None:
    """Set the scale, limits and percentage ticks of the y axis of `ax`."""
    if is_log:
        ax.set_yscale("log")
        lower, upper = ax.get_ylim()
        # Limits with a ratio of at least 5 include two of the ticks at 1, 2 and 5.
        padding_factor = max(np.sqrt(5 * lower / upper), 1.0)
        ax.set_ylim(lower / padding_factor, upper * padding_factor)
        set_percent_ticks(ax.yaxis, 4)
        if upper < 50 * lower:
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=10))
    else:
        ax.set_ylim(0, 1.06 * ax.dataLim.ymax)
        set_percent_ticks(ax.yaxis, 4)
    ax.tick_params(labelsize="small")


def _configure_group_axis(
    ax: Axes, group_count: int, tick_labels: list[str], is_rotated: bool
) -> None:
    """Set the x limits of `ax` for `group_count` groups, and its `tick_labels`, if any."""
    text_options: dict[str, Any] = {}
    if is_rotated:
        text_options = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(tick_labels)), tick_labels, **text_options)
    ax.set_xlim(-0.55, group_count - 0.45)
    set_verbatim(*(tick.label1 for tick in ax.xaxis.get_major_ticks()))
