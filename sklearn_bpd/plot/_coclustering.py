"""The posterior co-clustering matrix of the training rows."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from sklearn_bpd._clustering.draws import select_evenly_spaced_indices
from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._utils.random_state import make_generator
from sklearn_bpd._utils.validation import check_number
from sklearn_bpd.plot._arguments import validate_model, wrap_cluster_names
from sklearn_bpd.plot._axes import Drawing, prepare_axes
from sklearn_bpd.plot._style import cluster_color, is_dark_style
from sklearn_bpd.plot._subsampling import format_row_count, subsample_rows
from sklearn_bpd.plot._text import estimate_text_width, set_verbatim

# The upper bound on `max_rows`, since the matrix is quadratic in it.
_MAX_ROW_COUNT = 2000
# The number of posterior draws that are averaged.
_MAX_DRAW_COUNT = 400
# The distance between two clusters' tick labels, as a fraction of the axis.
_MIN_TICK_SPACING = 0.03


def plot_coclustering(
    model: BivariatePDClustering, *, max_rows: int = 400, random_state: Any = 0, ax: Any = None
) -> Drawing:
    """Draw the posterior probability that two training rows are in the same component.

    Rows are sorted by cluster, and each cluster is outlined. Shading outside the outlines shows
    uncertain assignments between clusters. Several blocks within one outline are merged components.

    Parameters
    ----------
    model : BivariatePDClustering
        A fitted model. Up to 400 of its ``partitions_`` are used, and only the rows in the
        sampler's subsample.
    max_rows : int, default=400
        The maximum number of rows to draw, up to 2,000. The random subsample includes rows of every
        cluster, so a rare cluster is overrepresented.
    random_state : int, RandomState or Generator, default=0
        The seed of that subsample.
    ax : Axes, optional
        The axes to draw on.

    Returns
    -------
    Drawing
        Its artists are ``image``, ``colorbar`` and the list ``outlines``. Its ``rows`` are the
        indices in ``X`` of the image's rows.
    """
    validate_model(model)
    check_number(
        "max_rows",
        max_rows,
        Integral,
        f"an integer from 2 to {_MAX_ROW_COUNT}",
        lambda count: 2 <= count <= _MAX_ROW_COUNT,
    )
    rows = _select_sorted_rows(model, max_rows, random_state)
    probabilities = _compute_coclustering_matrix(model, rows)

    cluster_labels = wrap_cluster_names(model, 24, 1)
    height = (4.6 if model.n_clusters_ <= 12 else 7.5) + 0.07 * estimate_text_width(cluster_labels)
    (panel,) = prepare_axes(ax, 1, (height + 1.2, height))
    image = panel.imshow(
        probabilities,
        cmap="Greys_r" if is_dark_style() else "Greys",
        vmin=0,
        vmax=1,
        extent=(0, len(rows), len(rows), 0),
        aspect="auto",
    )
    panel.grid(False)
    colorbar = panel.figure.colorbar(image, ax=panel, label="Probability of the same component")
    panel.set_title(format_row_count(len(rows), len(model.labels_)), size="medium")
    outlines = _outline_clusters(panel, model.labels_[rows], cluster_labels)
    return Drawing([panel], {"image": image, "colorbar": colorbar, "outlines": outlines}, rows)


def _select_sorted_rows(
    model: BivariatePDClustering, max_rows: int, random_state: Any
) -> np.ndarray:
    """Return up to `max_rows` subsampled rows, sorted by cluster, component and confidence."""
    chains = get_fitted_results(model).record.chains
    candidate_rows = np.flatnonzero(chains.partition_indices >= 0)
    rng = make_generator(random_state)
    rows = candidate_rows[subsample_rows(model.labels_[candidate_rows], max_rows, rng)]
    sort_keys = [-model.confidence_[rows], model.component_labels_[rows], model.labels_[rows]]
    return rows[np.lexsort(sort_keys)]


def _compute_coclustering_matrix(model: BivariatePDClustering, rows: np.ndarray) -> np.ndarray:
    """Return the proportion of draws in which each pair of `rows` is in the same component."""
    # `model.partitions_` would expand every draw to all training rows, which may be millions.
    chains = get_fitted_results(model).record.chains
    partitions = chains.partitions[..., chains.partition_indices[rows]].reshape(-1, len(rows))
    partitions = partitions[select_evenly_spaced_indices(len(partitions), _MAX_DRAW_COUNT)]
    pair_counts = np.zeros((len(rows), len(rows)), dtype=np.uint16)
    for partition in partitions:
        pair_counts += partition[:, None] == partition
    return pair_counts / len(partitions)


def _outline_clusters(ax: Axes, sorted_labels: np.ndarray, tick_labels: list[str]) -> list[Patch]:
    """Outline each cluster's block in `sorted_labels`, and return the outlines.

    A cluster gets its entry of `tick_labels` unless that is too close to the previous tick.
    """
    outlines = []
    tick_positions: dict[int, float] = {}
    min_spacing = _MIN_TICK_SPACING * len(sorted_labels)
    blocks = np.unique(sorted_labels, return_index=True, return_counts=True)
    for cluster, start, size in zip(*blocks, strict=True):
        outline = Rectangle(
            (start, start), size, size, fill=False, color=cluster_color(cluster), linewidth=1.5
        )
        outlines.append(ax.add_patch(outline))
        center = start + size / 2
        if center >= max(tick_positions.values(), default=-np.inf) + min_spacing:
            tick_positions[cluster] = center
    visible_labels = [tick_labels[cluster] for cluster in tick_positions]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(list(tick_positions.values()), visible_labels, size="small")
        set_verbatim(*axis.get_ticklabels())
        axis.set_label_text("Cluster")
    ax.tick_params(axis="x", labelrotation=90 if estimate_text_width(tick_labels) > 2 else 0)
    return outlines
