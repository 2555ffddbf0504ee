"""The columns that changed, and the decomposition of their mean differences."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._utils.validation import check_count, check_fraction
from sklearn_bpd.plot._annotations import format_q_value
from sklearn_bpd.plot._arguments import get_compared_group_names, validate_model, wrap_cluster_names
from sklearn_bpd.plot._axes import Drawing, prepare_axes
from sklearn_bpd.plot._cluster_profiles import ClusterProfiles
from sklearn_bpd.plot._forest import annotate_rows, draw_estimates, get_estimates, set_row_labels
from sklearn_bpd.plot._legends import add_top_legend
from sklearn_bpd.plot._style import MEDIUM_CONTRAST, get_emphasis_color, get_gray, set_round_ticks
from sklearn_bpd.plot._text import count_max_lines, estimate_text_width, set_verbatim, wrap_text

# The legend label and the color of each term of the mean difference.
_TERM_STYLES = {
    "from_weights": ("from cluster weights", "#77AADD"),
    "from_within": ("from within clusters", "#EE8866"),
}
# A ratio of standard deviations is annotated if it or its reciprocal reaches this value.
_MIN_ANNOTATED_STD_RATIO = 1.25
# A difference in the proportion of missing values is annotated if its magnitude reaches this value.
_MIN_ANNOTATED_MISSING_DIFFERENCE = 0.02
_BAR_HEIGHT = 0.6


def plot_changes(
    model: BivariatePDClustering,
    cluster: Any = None,
    *,
    max_columns: int = 12,
    interval: float = 0.95,
    fdr: float = 0.05,
    ax: Any = None,
) -> Drawing:
    """Draw the columns with the largest changes, in the order of ``changes()``.

    The left panel shows each column's ``effect``, which measures any change of its distribution.
    The right panel shows the mean difference, decomposed into a term from the cluster weights and
    a term from within the clusters. The annotation states that difference in the column's units.

    Parameters
    ----------
    model : BivariatePDClustering
        A model fitted with groups.
    cluster : label or name, optional
        Use only the rows of this cluster.
    max_columns : int, default=12
        The maximum number of columns to draw.
    interval : float, default=0.95
        The probability of the intervals.
    fdr : float, default=0.05
        A column with a larger q-value is drawn in lighter colors.
    ax : sequence of two Axes, optional
        The axes to draw on.

    Returns
    -------
    Drawing
        Its artists are the bars ``effects``, ``from_weights`` and ``from_within``, the collections
        ``points`` and ``intervals``, and the list ``notes``.
    """
    validate_model(model)
    results = get_fitted_results(model, "plot_changes()")
    cluster_index = None if cluster is None else results.cut.get_cluster_index(cluster)
    all_changes = model.changes(cluster, interval=interval)
    changes = all_changes.head(check_count("max_columns", max_columns, 1))
    is_significant = (changes["q_value"] <= check_fraction("fdr", fdr)).tolist()
    stds = _compute_column_stds(model, changes, cluster_index)

    row_labels = [
        wrap_text(name if pd.isna(level) else f"{name}={level}", 30, 3)
        for name, level in changes["level"].items()
    ]
    annotations = [
        _format_annotation(change, is_significant[row])
        for row, (_, change) in enumerate(changes.iterrows())
    ]
    contrasts = _format_contrasts(model, changes)
    difference_label = "Mean difference"
    if len(set(contrasts)) == 1:
        difference_label = wrap_text(f"{difference_label}: {contrasts[0]}", 44)
    else:
        annotations = [
            f"{annotation}\n{contrast}"
            for annotation, contrast in zip(annotations, contrasts, strict=True)
        ]
    difference_label += "\n(standard deviations)"

    row_height = max(0.3, 0.18 * count_max_lines([*row_labels, *annotations]))
    width = 6.2 + 0.085 * estimate_text_width(row_labels) + 0.07 * estimate_text_width(annotations)
    height = 1.3 + 0.18 * count_max_lines([difference_label]) + max(len(changes) * row_height, 1.0)
    axes = prepare_axes(ax, 2, (width, height), sharey=True, width_ratios=[1, 2])
    effect_panel, difference_panel = axes

    y_positions = np.arange(len(changes))
    bar_colors = [get_gray(MEDIUM_CONTRAST if flag else 0.25) for flag in is_significant]
    artists: dict[str, Any] = {
        "effects": effect_panel.barh(y_positions, changes["effect"], _BAR_HEIGHT, color=bar_colors)
    }
    artists |= _draw_decomposition(difference_panel, changes, stds, is_significant)
    artists["points"], artists["intervals"] = draw_estimates(
        difference_panel,
        get_estimates(changes, "difference") / stds,
        y_positions,
        [get_emphasis_color(flag) for flag in is_significant],
    )
    artists["notes"] = annotate_rows(difference_panel, annotations, is_significant)

    set_row_labels(axes, row_labels)
    effect_panel.set_xlabel("Overall effect size\n(standard deviations)")
    set_verbatim(difference_panel.set_xlabel(difference_label))
    set_round_ticks(effect_panel.xaxis, 3)
    set_round_ticks(difference_panel.xaxis)
    title_lines = []
    if cluster_index is not None:
        title_lines.append(f"Cluster {wrap_cluster_names(model, 22)[cluster_index]}")
    if len(changes) < len(all_changes):
        title_lines.append(f"{len(changes)} of {len(all_changes):,} columns")
    set_verbatim(effect_panel.set_title("\n".join(title_lines), loc="left", size="small"))
    return Drawing(axes, artists)


def _format_contrasts(model: BivariatePDClustering, changes: pd.DataFrame) -> list[str]:
    """Return the two groups that each row of `changes` compares, as "treated − control"."""
    if "against" in changes:
        group_pairs = changes[["group", "against"]].to_numpy()
    else:
        group_pairs = [get_compared_group_names(model)[::-1]] * len(changes)
    return [" − ".join(wrap_text(name, 24, 1) for name in pair) for pair in group_pairs]


def _compute_column_stds(
    model: BivariatePDClustering, changes: pd.DataFrame, cluster: int | None
) -> np.ndarray:
    """Return the standard deviation of each column in `changes`, within `cluster` or overall.

    A zero or undefined value is replaced by infinity, so that a division by it gives zero.
    """
    profiles = ClusterProfiles.from_model(model)
    all_stds = profiles.overall_stds if cluster is None else np.sqrt(profiles.variances[cluster])
    variables = [profiles.find_variable(name, level) for name, level in changes["level"].items()]
    stds = np.array([0.0 if variable is None else all_stds[variable] for variable in variables])
    return np.where(stds > 0, stds, np.inf)


def _draw_decomposition(
    ax: Axes, changes: pd.DataFrame, stds: np.ndarray, is_significant: list[bool]
) -> dict[str, Any]:
    """Draw the terms of each mean difference in `changes` over `stds`, and return bars by term.

    Terms of the same sign are stacked. Terms of opposite signs both start at zero.
    """
    bars_by_term: dict[str, Any] = {}
    previous_lengths = np.zeros(len(changes))
    for term, (_, color) in _TERM_STYLES.items():
        lengths = np.nan_to_num(changes[term].to_numpy() / stds)
        starts = np.where(previous_lengths * lengths > 0, previous_lengths, 0.0)
        bars_by_term[term] = ax.barh(range(len(changes)), lengths, _BAR_HEIGHT, starts, color=color)
        previous_lengths = lengths
    # The legend copies the bars' style, so it is added before their alpha is set.
    legend_labels = [label for label, _ in _TERM_STYLES.values()]
    add_top_legend(ax, list(bars_by_term.values()), legend_labels, max_width=70)
    for bars in bars_by_term.values():
        for bar, is_opaque in zip(bars, is_significant, strict=True):
            bar.set_alpha(1.0 if is_opaque else 0.35)
    ax.use_sticky_edges = False
    ax.axvline(0.0, color=get_gray(MEDIUM_CONTRAST), linewidth=0.8)
    return bars_by_term


def _format_annotation(change: pd.Series, is_significant: bool) -> str:
    """Return the mean difference, in the column's units, and the q-value of the row `change`.

    If `is_significant`, large changes in the standard deviation and in the proportion of missing
    values are included. Differences of proportions are in percentage points ("pp").
    """
    parts = []
    difference = change["difference"]
    if np.isfinite(difference):
        if pd.isna(change["level"]):
            parts.append(format(difference, "+,.0f" if 10 <= abs(difference) < 1e9 else "+z.2g"))
        else:
            parts.append(f"{100 * difference:+z.1f} pp")
    if is_significant:
        std_ratio = change["spread_ratio"]
        if std_ratio >= _MIN_ANNOTATED_STD_RATIO or std_ratio <= 1 / _MIN_ANNOTATED_STD_RATIO:
            parts.append(f"SD ×{std_ratio:.2g}")
        missing_difference = change["gaps_difference"]
        if abs(missing_difference) >= _MIN_ANNOTATED_MISSING_DIFFERENCE:
            parts.append(f"missing {100 * missing_difference:+.0f} pp")
    parts.append(format_q_value(change["q_value"]))
    return ", ".join(parts).replace("-", "−")
