"""A forest plot of the cluster weights in `summary()` and of their changes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd.plot._annotations import flag_proportion_changes, format_cluster_annotations
from sklearn_bpd.plot._arguments import (
    get_compared_group_names,
    get_weight_columns,
    validate_model,
    validate_scale,
    wrap_cluster_names,
)
from sklearn_bpd.plot._axes import Drawing, prepare_axes
from sklearn_bpd.plot._forest import (
    annotate_rows,
    build_group_handles,
    compute_dodge_offsets,
    draw_estimates,
    get_estimates,
    highlight_rows,
    set_row_labels,
)
from sklearn_bpd.plot._legends import add_top_legend, estimate_top_legend_height
from sklearn_bpd.plot._style import (
    MEDIUM_CONTRAST,
    cluster_color,
    get_gray,
    set_percent_ticks,
    set_round_ticks,
)
from sklearn_bpd.plot._text import count_max_lines, estimate_text_width, set_verbatim, wrap_text


def plot_comparison(
    model: BivariatePDClustering,
    *,
    interval: float = 0.95,
    fdr: float = 0.05,
    scale: str = "linear",
    ax: Any = None,
) -> Drawing:
    """Draw each cluster's weight in every group, and its change from the first, with intervals.

    A cluster whose proportion changed significantly is shaded. Its annotation states the fold
    change and the q-value, the group if the cluster is exclusive to one, and the columns that
    changed within the cluster.

    Parameters
    ----------
    model : BivariatePDClustering
        A fitted model. Without groups only the weights are drawn.
    interval : float, default=0.95
        The probability of the intervals.
    fdr : float, default=0.05
        The false discovery rate at which changes are marked.
    scale : {"linear", "log"}, default="linear"
        ``"log"`` shows rare clusters, and draws the log₂ ratio instead of the difference. It clips
        weights at a tenth of one row, and a triangle marks a clipped value.
    ax : sequence of two Axes, optional
        The axes to draw on; one Axes without groups.

    Returns
    -------
    Drawing
        Its artists are the lists ``points`` and ``intervals``, with a collection for each group
        and then one for each later group's change, and ``notes``.
    """
    validate_model(model)
    validate_scale(scale)
    is_log = scale == "log"
    summary = model.summary(interval, fdr)
    cluster_labels = wrap_cluster_names(model, 24)
    group_labels = [wrap_text(name, 40) for name in get_compared_group_names(model)]
    has_groups = bool(group_labels)
    annotations = []
    if has_groups:
        annotations = format_cluster_annotations(summary, list_changed_columns=True)

    text_height = 0.18 * count_max_lines([*annotations, *cluster_labels])
    row_height = max(0.3, 0.085 * len(group_labels), text_height)
    height = 1.2 + estimate_top_legend_height(group_labels) + len(summary) * row_height
    body_width = 7.0 + 0.07 * estimate_text_width(annotations) if has_groups else 5.0
    width = 0.085 * estimate_text_width(cluster_labels) + body_width
    axes = prepare_axes(ax, 2 if has_groups else 1, (width, height), sharey=True)

    artist_pairs = _draw_weights(axes[0], model, summary, interval, is_log)
    annotation_texts = []
    if has_groups:
        y_positions = np.arange(len(summary))
        artist_pairs += draw_proportion_changes(axes[1], model, y_positions, interval, is_log)
        add_top_legend(axes[0], build_group_handles(len(group_labels)), group_labels)
        is_significant = flag_proportion_changes(summary)
        has_any_change = (summary["changed_columns"] != "") | np.array(is_significant)
        annotation_texts = annotate_rows(axes[1], annotations, list(has_any_change))
        highlight_rows(axes, is_significant)
    set_row_labels(axes, cluster_labels)
    points, intervals = map(list, zip(*artist_pairs, strict=True))
    return Drawing(axes, {"points": points, "intervals": intervals, "notes": annotation_texts})


def _draw_weights(
    ax: Axes, model: BivariatePDClustering, summary: pd.DataFrame, interval: float, is_log: bool
) -> list[tuple[PathCollection, LineCollection]]:
    """Draw the weights in `summary` on `ax`, and return each group's points and intervals."""
    y_positions = np.arange(len(summary))
    colors = [cluster_color(cluster) for cluster in range(len(summary))]
    limits = (_compute_min_weight(model) if is_log else 0.0, 1.0)
    weight_columns = get_weight_columns(model)
    has_groups = bool(get_compared_group_names(model))
    artist_pairs = []
    for group, offset in enumerate(compute_dodge_offsets(len(weight_columns))):
        estimates = get_estimates(summary, weight_columns[group])
        # A single sample gets the filled marker of group 1.
        marker_group = group if has_groups else 1
        artist_pairs.append(
            draw_estimates(ax, estimates, y_positions + offset, colors, marker_group, limits)
        )
    # A linear axis starts at zero, and a logarithmic axis spans at least two labeled ticks.
    ax.update_datalim([(0.1, 0), (1.0, 0)] if is_log else [(0.0, 0)])
    quantity = "Mean proportion" if hasattr(model, "subjects_") else "Weight"
    ax.set_xscale("log" if is_log else "linear")
    ax.set_xlabel(f"{quantity}, with {100 * interval:g}% interval")
    ax.set_ylabel("Cluster")
    ax.autoscale(axis="x")
    set_percent_ticks(ax.xaxis, 4 if is_log else 5)
    return artist_pairs


def draw_proportion_changes(
    ax: Axes, model: BivariatePDClustering, y_positions: np.ndarray, interval: float, is_log: bool
) -> list[tuple[PathCollection, LineCollection]]:
    """Draw each later group's difference from the first, or its log ratio if `is_log`.

    `y_positions` has the row of each cluster. Return each later group's points and intervals.
    """
    reference_name, *other_names = get_compared_group_names(model)
    has_two_groups = len(other_names) == 1
    reference_label = wrap_text(reference_name, 30, 2)
    other_label = wrap_text(other_names[0], 30, 2) if has_two_groups else "each group"
    if is_log:
        column = "log2_ratio"
        limit = -np.log2(_compute_min_weight(model))
        x_label = f"log₂ ratio: {other_label} / {reference_label}"
        set_round_ticks(ax.xaxis)
    else:
        column = "difference"
        limit = 1.0
        x_label = f"Difference: {other_label} − {reference_label}"
        set_percent_ticks(ax.xaxis)
    set_verbatim(ax.set_xlabel(wrap_text(x_label, 34)))
    ax.axvline(0.0, color=get_gray(MEDIUM_CONTRAST), linewidth=0.8)

    comparison = model.compare(interval=interval)
    groups = model.groups_.tolist()
    contrasts = list(zip(comparison["against"].tolist(), comparison["group"].tolist(), strict=True))
    colors = [cluster_color(cluster) for cluster in range(len(y_positions))]
    artist_pairs = []
    for group, offset in enumerate(compute_dodge_offsets(len(other_names)), 1):
        is_selected = [
            has_two_groups or contrast == (groups[0], groups[group]) for contrast in contrasts
        ]
        estimates = get_estimates(comparison[is_selected], column)
        artist_pairs.append(
            draw_estimates(ax, estimates, y_positions + offset, colors, group, (-limit, limit))
        )
    return artist_pairs


def _compute_min_weight(model: BivariatePDClustering) -> float:
    """Return the lower limit of a log weight axis: a tenth of a row of the largest group."""
    return 0.1 / model.cluster_counts_.sum(axis=0).max()
