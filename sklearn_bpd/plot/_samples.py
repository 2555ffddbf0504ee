"""Scatter plots of the rows, with one panel per group."""

from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._input.schema import Schema
from sklearn_bpd._input.table import POOLED, Table
from sklearn_bpd._utils.random_state import make_generator
from sklearn_bpd._utils.validation import check_count, check_number
from sklearn_bpd.plot._arguments import get_compared_group_names, validate_model, wrap_cluster_names
from sklearn_bpd.plot._axes import Drawing, compute_grid_shape, prepare_axes
from sklearn_bpd.plot._legends import add_side_legend, estimate_side_legend_width
from sklearn_bpd.plot._projection import project_rows, read_embedding
from sklearn_bpd.plot._style import (
    MEDIUM_CONTRAST,
    build_marker_paths,
    cluster_color,
    get_cluster_marker,
    get_gray,
)
from sklearn_bpd.plot._subsampling import format_row_count, subsample_rows
from sklearn_bpd.plot._text import count_max_lines, set_verbatim, set_x_label, wrap_text

# A panel with more points is rasterized in vector output.
_MAX_VECTOR_POINT_COUNT = 2000


def plot_samples(
    model: BivariatePDClustering,
    X: Any,
    sample_group: Any = None,
    sample_subject: Any = None,
    *,
    columns: Any = None,
    embedding: Any = None,
    min_confidence: float = 0.8,
    max_rows: int = 20_000,
    random_state: Any = 0,
    ax: Any = None,
) -> Drawing:
    """Draw the rows of each group, colored by cluster. Low-confidence rows have unfilled markers.

    Parameters
    ----------
    model : BivariatePDClustering
        A fitted model. Without groups there is one panel.
    X : array-like or data frame of shape (n_rows, n_columns)
        The training rows, or new ones. A data frame may have additional columns.
    sample_group, sample_subject : label or array-like of shape (n_rows,), optional
        The rows' groups and subjects, unless ``X`` has their columns.
    columns : one or two names or positions, optional
        The numeric or count columns to draw. A row with a missing value in them is omitted. The
        default is all such columns or, if there are more than two, the first two principal
        components of the standardized columns, with missing values imputed by the cluster's mean.
    embedding : array-like of shape (n_rows, 2), optional
        Coordinates to draw instead, such as a UMAP.
    min_confidence : float, default=0.8
        A row's marker is unfilled if the probability of its cluster is lower.
    max_rows : int, default=20000
        The maximum number of rows to draw. A random subsample of the training rows reserves up to
        50 rows for each cluster in each group, so a rare cluster is visible but overrepresented.
    random_state : int, RandomState or Generator, default=0
        The seed of that subsample.
    ax : sequence of Axes, optional
        The axes to draw on, one per group.

    Returns
    -------
    Drawing
        Its artists are ``legend``, and the lists ``points`` and ``doubtful`` (the unfilled
        markers), with one collection per group.
    """
    validate_model(model)
    rng = make_generator(random_state)
    check_number(
        "min_confidence", min_confidence, Real, "from 0 to 1", lambda value: 0 <= value <= 1
    )
    if columns is not None and embedding is not None:
        raise ValueError("columns and embedding are mutually exclusive. Pass only one of them.")
    results = get_fitted_results(model)
    group_labels = [wrap_text(name, 32) for name in get_compared_group_names(model)]
    panel_count = len(group_labels) or 1

    table, groups = _read_rows(results.schema, X, sample_group, sample_subject)
    # The training labels only stratify the subsample, so new rows of the same count are harmless.
    has_training_size = len(table) == len(model.labels_)
    strata = panel_count * model.labels_.astype(np.intp) + groups if has_training_size else groups
    rows = subsample_rows(strata, check_count("max_rows", max_rows, 1), rng)
    subsample = table.take_rows(rows)
    probabilities = results.record.predictor.predict_cluster_probabilities(
        subsample, results.cut.clusters
    )
    labels = probabilities.argmax(axis=1)
    is_uncertain = probabilities.max(axis=1) < min_confidence
    if embedding is None:
        points, axis_names = project_rows(model, subsample, labels, columns, rng)
    else:
        points, axis_names = read_embedding(embedding, len(table))
        points = points[rows]
    is_finite = np.isfinite(points).all(axis=1)

    axis_labels = [wrap_text(name, 36) for name in axis_names]
    legend_labels = [*wrap_cluster_names(model, 24), f"confidence\n< {100 * min_confidence:g}%"]
    row_count, column_count = compute_grid_shape(panel_count, 3)
    panel_height = 3.1 + 0.2 * (count_max_lines(group_labels) + count_max_lines(axis_labels))
    width = 1.0 + 3.4 * column_count + estimate_side_legend_width(legend_labels)
    height = 0.5 + row_count * panel_height
    axes = prepare_axes(ax, panel_count, (width, height), column_count, sharex=True, sharey=True)

    marker_area = float(np.clip(400 / np.sqrt(len(rows) / panel_count), 3, 20))
    artists: dict[str, Any] = {"points": [], "doubtful": []}
    for group, panel in enumerate(axes):
        in_panel = is_finite & (groups[rows] == group)
        filled_markers, unfilled_markers = _draw_points(
            panel, points[in_panel], labels[in_panel], is_uncertain[in_panel], marker_area
        )
        artists["points"].append(filled_markers)
        artists["doubtful"].append(unfilled_markers)
        # This gives the panels the same limits even if the caller's axes are not shared.
        panel.update_datalim(points[is_finite])
        title = format_row_count(in_panel.sum(), np.sum(groups == group))
        if group_labels:
            title = f"{group_labels[group]}\n{title}"
        set_verbatim(panel.set_title(title, size="medium"))
        is_bottom_panel = group + column_count >= panel_count
        if ax is not None or is_bottom_panel:
            set_x_label(panel, axis_labels[0])
        if len(axis_labels) == 1:
            panel.set_yticks([])
        elif group % column_count == 0:
            set_verbatim(panel.set_ylabel(axis_labels[1]))
    handles = _build_legend_handles(model.n_clusters_)
    artists["legend"] = add_side_legend(
        axes, handles, legend_labels, "Cluster", is_new_figure=ax is None
    )
    return Drawing(axes, artists, rows[is_finite])


def _read_rows(
    schema: Schema, X: Any, sample_group: Any, sample_subject: Any
) -> tuple[Table, np.ndarray]:
    """Return `X` as a Table, and each row's group index. Raise ValueError if that is unknown."""
    X = _drop_extra_columns(schema, X)
    design = schema.design
    table = schema.read_table(X, sample_group, sample_subject)
    if not design.has_multiple_groups or (table.sample != POOLED).all():
        return table, design.sample_group[table.sample]
    # A new subject has no sample in the fitted design, but it still has a group.
    new_table, new_design = schema.read_new_samples(X, sample_group, sample_subject)
    if new_design.groups is None:
        raise ValueError(
            "The rows' groups are unknown. Keep the group column in X, or pass sample_group."
        )
    new_group_labels = new_design.groups.tolist()
    groups = np.zeros(new_design.sample_count, dtype=np.intp)
    for sample in np.unique(new_table.sample):
        groups[sample] = design.find_group_index(new_group_labels[new_design.sample_group[sample]])
    return table, groups[new_table.sample]


def _drop_extra_columns(schema: Schema, X: Any) -> Any:
    """Return `X` with only the training columns, if it is a data frame that has every feature."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not (isinstance(frame, nw.DataFrame) and set(schema.feature_names) <= set(frame.columns)):
        return X
    names = frame.columns
    column_indices = [names.index(name) for name in schema.input_names or [] if name in names]
    return frame[:, column_indices].to_native() if column_indices else X


def _draw_points(
    ax: Axes, points: np.ndarray, labels: np.ndarray, is_uncertain: np.ndarray, marker_area: float
) -> tuple[PathCollection, PathCollection]:
    """Draw the (row, 2) `points` by cluster in `labels`, and return filled and unfilled markers.

    The filled collection is on top and has every row, transparent where `is_uncertain`. It keeps
    the rows' random order, so that no cluster consistently hides another.
    """
    clusters = range(labels.max(initial=0) + 1)
    colors = to_rgba_array([cluster_color(cluster) for cluster in clusters])[labels]
    paths = build_marker_paths(map(get_cluster_marker, clusters))
    x, y = points.T
    style: dict[str, Any] = {"s": marker_area, "rasterized": len(points) > _MAX_VECTOR_POINT_COUNT}
    unfilled_markers = ax.scatter(
        x[is_uncertain],
        y[is_uncertain],
        facecolors="none",
        edgecolors=colors[is_uncertain],
        linewidths=marker_area**0.5 / 6,
        **style,
    )
    unfilled_markers.set_paths([paths[label] for label in labels[is_uncertain]] or paths)
    colors[is_uncertain, 3] = 0.0
    filled_markers = ax.scatter(x, y, facecolors=colors, linewidths=0, **style)
    filled_markers.set_paths([paths[label] for label in labels] or paths)
    return filled_markers, unfilled_markers


def _build_legend_handles(cluster_count: int) -> list[Line2D]:
    """Return legend handles for `cluster_count` clusters, then one for unfilled markers."""
    handles = [
        Line2D([], [], linestyle="", marker=get_cluster_marker(label), color=cluster_color(label))
        for label in range(cluster_count)
    ]
    gray = get_gray(MEDIUM_CONTRAST)
    return [*handles, Line2D([], [], linestyle="", marker="o", color=gray, markerfacecolor="none")]
