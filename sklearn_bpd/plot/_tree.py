"""The dendrogram of the clusters, their heat map, and the changes in each cluster."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.image import AxesImage
from scipy.cluster.hierarchy import cophenet, leaves_list, linkage
from scipy.spatial.distance import squareform

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd.plot._annotations import flag_proportion_changes, format_cluster_annotations
from sklearn_bpd.plot._arguments import get_compared_group_names, validate_model, wrap_cluster_names
from sklearn_bpd.plot._axes import Drawing, prepare_axes
from sklearn_bpd.plot._cluster_profiles import ClusterProfiles
from sklearn_bpd.plot._comparison import draw_proportion_changes
from sklearn_bpd.plot._forest import (
    annotate_rows,
    build_group_handles,
    highlight_rows,
    set_row_labels,
)
from sklearn_bpd.plot._heat_map import draw_heat_map, get_contrasting_color
from sklearn_bpd.plot._legends import add_top_legend, estimate_top_legend_height
from sklearn_bpd.plot._style import MEDIUM_CONTRAST, build_marker_paths, get_gray
from sklearn_bpd.plot._text import count_max_lines, estimate_text_width, set_verbatim, wrap_text

# The caption of each marker of a within-cluster change.
_MARKER_CAPTIONS = {"^": "▲ up", "v": "▼ down", "o": "● other"}
# The width of the legend of groups, in characters.
_MAX_LEGEND_WIDTH = 30


def plot_tree(
    model: BivariatePDClustering,
    *,
    columns: Any = None,
    max_columns: int = 30,
    interval: float = 0.95,
    fdr: float = 0.05,
    ax: Any = None,
) -> Drawing:
    """Draw the dendrogram of the clusters, the heat map of their means, and their changes.

    A marker on the heat map is one of the ``changed_columns`` of ``summary()``: a triangle if the
    mean increased or decreased, and a circle for another change. The right panel shows the change
    in each cluster's proportion.

    Parameters
    ----------
    model : BivariatePDClustering
        A fitted model. The dendrogram shows the merge order of its clusters, not their distances.
    columns : list of names or positions in ``X``, optional
        The columns to draw, in this order. By default, those of ``X``.
    max_columns : int, default=30
        Without ``columns``, the maximum number of columns to draw: those that changed, and those
        with each cluster's largest absolute standardized means.
    interval : float, default=0.95
        The probability of the intervals.
    fdr : float, default=0.05
        The false discovery rate at which changes are marked.
    ax : sequence of three Axes, optional
        The axes for the dendrogram, the heat map and the changes; two Axes without groups.

    Returns
    -------
    Drawing
        Its artists are ``tree``, ``image``, ``colorbar`` and, with groups, ``marks``, and the lists
        ``points``, ``intervals`` and ``notes``.
    """
    validate_model(model)
    group_names = get_compared_group_names(model)
    summary = model.summary(interval, fdr)
    profiles = ClusterProfiles.from_model(model)
    markers = _find_change_markers(model, summary, profiles, interval)
    variables = profiles.select_variables(columns, max_columns, (markers != "").any(axis=0))

    # From here on, the clusters are in the order of the dendrogram's leaves.
    linkage_matrix = _compute_cluster_linkage(model)
    leaf_order = leaves_list(linkage_matrix) if len(linkage_matrix) else np.zeros(1, dtype=int)
    y_positions = np.argsort(leaf_order)
    summary = summary.iloc[leaf_order]
    markers = markers[leaf_order][:, variables]
    standardized_means = profiles.standardized_means[leaf_order][:, variables]

    wrapped_names = wrap_cluster_names(model, 26)
    cluster_labels = [wrapped_names[cluster] for cluster in leaf_order]
    variable_labels = [wrap_text(profiles.variable_names[index], 28, 2) for index in variables]
    annotations = []
    if group_names:
        annotations = format_cluster_annotations(summary, list_changed_columns=False)
    legend_labels = []
    if len(group_names) > 2:
        legend_labels = [wrap_text(name, 24, 2) for name in group_names[1:]]
    figure_size, panel_widths, panel_height = _compute_layout(
        cluster_labels, variable_labels, annotations, legend_labels
    )
    axes = prepare_axes(ax, len(panel_widths), figure_size, width_ratios=panel_widths)
    tree_panel, heat_map_panel = axes[:2]

    image, colorbar = draw_heat_map(
        heat_map_panel,
        standardized_means,
        location="top",
        fraction=0.12 / panel_height,
        pad=0.1 / panel_height,
        aspect=16,
        shrink=min(2.0 / panel_widths[1], 1.0),
    )
    set_row_labels(axes[1:], cluster_labels)
    _configure_heat_map_axes(heat_map_panel, variable_labels)
    dendrogram = _draw_dendrogram(tree_panel, linkage_matrix, y_positions)
    artists = {"tree": dendrogram, "image": image, "colorbar": colorbar}
    caption_lines = [profiles.format_selection_caption(variables)] if columns is None else []
    if group_names:
        change_panel = axes[2]
        artists["marks"] = _draw_change_markers(heat_map_panel, image, standardized_means, markers)
        if captions := [text for marker, text in _MARKER_CAPTIONS.items() if marker in markers]:
            caption_lines += ["Change within the cluster:", "   ".join(captions)]
        artist_pairs = draw_proportion_changes(
            change_panel, model, y_positions, interval, is_log=True
        )
        artists["points"], artists["intervals"] = map(list, zip(*artist_pairs, strict=True))
        is_significant = flag_proportion_changes(summary)
        highlight_rows([change_panel], is_significant)
        artists["notes"] = annotate_rows(change_panel, annotations, is_significant)
        if legend_labels:
            handles = build_group_handles(len(group_names))[1:]
            add_top_legend(change_panel, handles, legend_labels, _MAX_LEGEND_WIDTH)
    heat_map_panel.set_xlabel("\n".join(filter(None, caption_lines)), size="small")
    return Drawing(axes, artists)


def _compute_layout(
    cluster_labels: list[str],
    variable_labels: list[str],
    annotations: list[str],
    legend_labels: list[str],
) -> tuple[tuple[float, float], list[float], float]:
    """Return the figure size, the panel widths and the panel height that fit the texts, in inches.

    The panel of changes exists only if there are `annotations`.
    """
    tree_width = float(np.clip(0.05 * len(cluster_labels), 0.6, 1.5))
    column_width = max(0.26, 0.17 * count_max_lines(variable_labels))
    panel_widths = [tree_width, max(len(variable_labels) * column_width, 2.2)]
    if annotations:
        panel_widths.append(2.4)
    cluster_label_width = 0.085 * estimate_text_width(cluster_labels)
    width = sum(panel_widths) + 0.7 + cluster_label_width + 0.07 * estimate_text_width(annotations)

    text_height = 0.17 * count_max_lines([*annotations, *cluster_labels])
    row_height = max(0.28, 0.09 * len(legend_labels), text_height)
    panel_height = max(len(cluster_labels) * row_height, 0.8)
    bottom_margin = max(0.075 * estimate_text_width(variable_labels), 0.5 if annotations else 0.0)
    legend_height = estimate_top_legend_height(legend_labels, _MAX_LEGEND_WIDTH)
    height = 1.7 + panel_height + bottom_margin + legend_height
    return (width, height), panel_widths, panel_height


def _configure_heat_map_axes(ax: Axes, variable_labels: list[str]) -> None:
    """Move the cluster labels of `ax` to its right, and set `variable_labels` as x tick labels."""
    ax.grid(False, which="both")
    ax.tick_params(labelleft=False, labelright=True)
    set_verbatim(*ax.get_yticklabels())
    ax.set_xticks(
        range(len(variable_labels)),
        variable_labels,
        rotation=90,
        size="small",
        multialignment="right",
    )
    set_verbatim(*ax.get_xticklabels())


def _compute_cluster_linkage(model: BivariatePDClustering) -> np.ndarray:
    """Return the SciPy linkage matrix of the clusters of `model`: the top of `model.tree_`.

    The distance between two clusters is the mean cophenetic distance of their leaves, weighted by
    row count. A cluster merged across branches therefore follows the majority of its rows.
    """
    if model.n_clusters_ == 1:
        return np.zeros((0, 4))
    results = get_fitted_results(model)
    leaf_weights = results.cut.indicator_matrix * (results.record.counts.sum(axis=0) + 1.0)[:, None]
    leaf_weights /= leaf_weights.sum(axis=0)
    distances = leaf_weights.T @ squareform(cophenet(model.tree_)) @ leaf_weights
    return linkage(squareform(distances, checks=False), "average")


def _draw_dendrogram(
    ax: Axes, linkage_matrix: np.ndarray, y_positions: np.ndarray
) -> LineCollection:
    """Draw and return the links of `linkage_matrix`, with its leaves at `y_positions`.

    The x coordinate of a merge is its rank, not its distance.
    """
    node_coordinates = [(0.0, float(y)) for y in y_positions]
    links = []
    for rank, children in enumerate(linkage_matrix[:, :2].astype(int), 1):
        (first_x, first_y), (second_x, second_y) = (node_coordinates[node] for node in children)
        links.append([(first_x, first_y), (rank, first_y), (rank, second_y), (second_x, second_y)])
        node_coordinates.append((rank, (first_y + second_y) / 2))
    dendrogram = LineCollection(links, colors=get_gray(MEDIUM_CONTRAST), linewidths=1.0)
    ax.add_collection(dendrogram)
    ax.set(xlim=(1.05 * max(len(linkage_matrix), 1), 0), ylim=(len(y_positions) - 0.5, -0.5))
    ax.set_axis_off()
    return dendrogram


def _find_change_markers(
    model: BivariatePDClustering, summary: pd.DataFrame, profiles: ClusterProfiles, interval: float
) -> np.ndarray:
    """Return a (cluster, variable) array of markers for the "changed_columns" of `summary`.

    An element is a key of `_MARKER_CAPTIONS`, or "" if there is no change. It is a triangle if the
    `interval` of the mean difference excludes zero.
    """
    markers = np.full(profiles.standardized_means.shape, "")
    for cluster, changed_columns in enumerate(summary.get("changed_columns", [])):
        if not changed_columns:
            continue
        for name, change in model.changes(cluster, interval=interval).iterrows():
            if f", {name}, " not in f", {changed_columns}, ":
                continue
            variable = profiles.find_variable(name, change["level"])
            if variable is None:
                continue
            if change["difference_low"] > 0:
                markers[cluster, variable] = "^"
            elif change["difference_high"] < 0:
                markers[cluster, variable] = "v"
            else:
                markers[cluster, variable] = "o"
    return markers


def _draw_change_markers(
    ax: Axes, image: AxesImage, standardized_means: np.ndarray, markers: np.ndarray
) -> PathCollection:
    """Draw and return the nonempty `markers` on `image`, the heat map of `standardized_means`."""
    rows, columns = np.nonzero(markers != "")
    colors = [get_contrasting_color(image, mean) for mean in standardized_means[rows, columns]]
    points = ax.scatter(columns, rows, s=34, facecolors=colors, linewidths=0)
    points.set_paths(build_marker_paths(markers[rows, columns].tolist() or "o"))
    return points
