"""A heat map of the clusters' standardized means."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.text import Text

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd.plot._arguments import validate_model, wrap_cluster_names
from sklearn_bpd.plot._axes import Drawing, prepare_axes
from sklearn_bpd.plot._cluster_profiles import ClusterProfiles
from sklearn_bpd.plot._heat_map import draw_heat_map, get_contrasting_color
from sklearn_bpd.plot._style import cluster_color
from sklearn_bpd.plot._text import count_max_lines, estimate_text_width, set_verbatim, wrap_text

# With more clusters, the means are not written on the heat map.
_MAX_ANNOTATED_CLUSTER_COUNT = 12


def plot_profiles(
    model: BivariatePDClustering, *, columns: Any = None, max_columns: int = 30, ax: Any = None
) -> Drawing:
    """Draw a heat map of each cluster's mean in each column, relative to the overall mean.

    The color is that difference in the column's standard deviations. With up to 12 clusters, each
    element is annotated with its value in ``model.describe()``. A categorical column gets a row for
    each level, with the level's proportion.

    Parameters
    ----------
    model : BivariatePDClustering
        A fitted model.
    columns : list of names or positions in ``X``, optional
        The columns to draw, in this order. By default, those of ``X``.
    max_columns : int, default=30
        Without ``columns``, the maximum number of heat map rows. Those with each cluster's largest
        absolute standardized means are kept.
    ax : Axes, optional
        The axes to draw on.

    Returns
    -------
    Drawing
        Its artists are ``image``, ``colorbar`` and the list ``values``.
    """
    validate_model(model)
    profiles = ClusterProfiles.from_model(model)
    variables = profiles.select_variables(columns, max_columns)
    variable_labels = [wrap_text(profiles.variable_names[variable], 36) for variable in variables]
    is_annotated = model.n_clusters_ <= _MAX_ANNOTATED_CLUSTER_COUNT
    cluster_labels = wrap_cluster_names(model, 24, 2 if is_annotated else 1)
    is_rotated = estimate_text_width(cluster_labels) > (11 if is_annotated else 2)

    column_width = 0.75 if is_annotated else 0.24
    row_height = max(0.3, 0.19 * count_max_lines(variable_labels))
    width = 2.6 + 0.085 * estimate_text_width(variable_labels) + len(cluster_labels) * column_width
    height = max(1.0 + len(variables) * row_height, 3.0)
    label_height = 0.07 * estimate_text_width(cluster_labels) if is_rotated else 0.0
    (panel,) = prepare_axes(ax, 1, (width, height + label_height))

    image, colorbar = draw_heat_map(
        panel,
        profiles.standardized_means[:, variables].T,
        fraction=0.25 / width,
        pad=0.15 / width,
        aspect=height / 0.2,
    )
    panel.set_yticks(range(len(variables)), variable_labels)
    set_verbatim(*panel.get_yticklabels())
    _configure_cluster_axis(panel, cluster_labels, is_rotated)
    if columns is None:
        panel.set_ylabel(profiles.format_selection_caption(variables))
    texts = _annotate_means(panel, image, profiles, variables) if is_annotated else []
    return Drawing([panel], {"image": image, "colorbar": colorbar, "values": texts})


def _configure_cluster_axis(ax: Axes, tick_labels: list[str], is_rotated: bool) -> None:
    """Give the x axis of `ax` the clusters' `tick_labels`, with ticks in the clusters' colors."""
    ax.set_xticks(range(len(tick_labels)), tick_labels, rotation=90 if is_rotated else 0)
    ax.set_xlabel("Cluster")
    ax.tick_params(axis="x", labelsize="small", length=5, width=9)
    set_verbatim(*ax.get_xticklabels())
    for cluster, tick in enumerate(ax.xaxis.get_major_ticks()):
        tick.tick1line.set_markeredgecolor(cluster_color(cluster))


def _annotate_means(
    ax: Axes, image: AxesImage, profiles: ClusterProfiles, variables: np.ndarray
) -> list[Text]:
    """Write the cluster means of `variables` on `image`, and return the texts."""
    texts = []
    for row, variable in enumerate(variables):
        labels = _format_means(profiles.means[:, variable], profiles.is_proportion[variable])
        for cluster, label in enumerate(labels):
            color = get_contrasting_color(image, profiles.standardized_means[cluster, variable])
            texts.append(
                ax.text(cluster, row, label, color=color, ha="center", va="center", size="small")
            )
    return texts


def _format_means(means: np.ndarray, is_proportion: bool) -> list[str]:
    """Return `means` in one format: percentages, or three significant digits of the largest."""
    max_magnitude = np.nan_to_num(np.abs(means)).max() or 1.0
    if is_proportion:
        format_spec = ".0%"
    elif 1e-3 <= max_magnitude < 1e6:
        decimal_count = max(2 - int(np.floor(np.log10(max_magnitude))), 0)
        format_spec = f"z,.{decimal_count}f"
    else:
        format_spec = ".1e"
    return ["" if np.isnan(mean) else format(mean, format_spec).replace("-", "−") for mean in means]
