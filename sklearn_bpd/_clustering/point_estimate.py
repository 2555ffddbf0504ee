"""The partition that minimizes the expected variation of information (VI), by greedy search.

Up to a constant the loss is Σ_c g(n_c) − 2 mean_t Σ_{c,z} g(n_tcz), where g(x) = x log x, n_c is
the weight of cluster c, and n_tcz is the weight of its overlap with component z of draw t. Only
these contingency tables are stored, never a row-by-row matrix.
"""

import numpy as np
from scipy.special import xlogy

from sklearn_bpd._clustering.arrays import renumber_labels
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, kernel
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.simd import WIDTH, Lanes, load, store

# Smaller weights and smaller improvements of the loss count as zero.
_TOLERANCE = 1e-9
# A cluster is split again if at least this proportion of the draws split it.
_MIN_SPLIT_PROPORTION = 2 / 3
# The coefficient of the joint entropy term of the loss.
_JOINT_COEFFICIENT = 2.0
# Jitter makes every label more uncertain, so the usual coefficient would merge rare populations.
_JITTERED_JOINT_COEFFICIENT = 1.6


def minimize_expected_vi(
    partitions: np.ndarray, row_weights: np.ndarray, is_jittered: bool = False
) -> np.ndarray:
    """Return labels 0, 1, ... that minimize the mean VI to the (draw, row) `partitions`.

    `row_weights` has the number of input rows that each row represents. If `is_jittered`, the rows
    are numerous and all their labels are uncertain, so the search has one start and few sweeps.
    """
    patterns, pattern_weights, row_patterns = _deduplicate_rows(partitions, row_weights)
    candidate_count = 1 if is_jittered else 8
    start_count = 1 if is_jittered else 3
    max_sweep_count = 4 if is_jittered else 20
    joint_coefficient = _JITTERED_JOINT_COEFFICIENT if is_jittered else _JOINT_COEFFICIENT

    candidate_draws = np.unique(np.linspace(0, len(partitions) - 1, candidate_count).astype(int))
    candidates = sorted(
        patterns.T[candidate_draws],
        key=lambda labels: _compute_loss(_build_tables(patterns, pattern_weights, labels)),
    )
    results = [
        _run_local_search(patterns, pattern_weights, labels, max_sweep_count, joint_coefficient)
        for labels in candidates[:start_count]
    ]
    _, best_labels = min(results, key=lambda result: result[0])
    return best_labels[row_patterns]


def restore_overlapping_clusters(
    labels: np.ndarray, partitions: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Return `labels` with the clusters restored that most `partitions` have and the loss merged.

    The loss prefers one cluster to two with uncertain membership, even if the posterior is certain
    that there are two. The rows that are usually outside their cluster's largest component are
    therefore clustered separately.
    """
    cluster_count = labels.max() + 1
    # A minor component lies mostly within a cluster, and is not that cluster's largest.
    is_in_minor_component = np.zeros(partitions.shape, dtype=bool)
    split_counts = np.zeros(cluster_count)
    for draw, components in enumerate(partitions):
        table = _build_tables(components[:, None], row_weights, labels)[0, :, :cluster_count]
        is_minor = (table > table.sum(axis=1, keepdims=True) / 2) & (table < table.max(axis=0))
        is_in_minor_component[draw] = is_minor[components, labels]
        split_counts += is_minor.any(axis=0)

    labels = labels.copy()
    is_usually_minor = is_in_minor_component.mean(axis=0) > 0.5
    for cluster in np.flatnonzero(split_counts >= _MIN_SPLIT_PROPORTION * len(partitions)):
        rows = np.flatnonzero(is_usually_minor & (labels == cluster))
        if len(rows):
            new_labels = minimize_expected_vi(partitions[:, rows], row_weights[rows])
            labels[rows] = labels.max() + 1 + new_labels
    return renumber_labels(labels)


def _deduplicate_rows(
    partitions: np.ndarray, row_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Collapse the rows that have the same label in all `partitions`, so that they move together.

    Returns the distinct (pattern, draw) labels, their proportions of `row_weights`, and the index
    of each row's pattern.
    """
    rows = np.ascontiguousarray(partitions.T, dtype=np.int16)
    row_bytes = rows.view(f"V{rows.strides[0]}").ravel()
    _, first_rows, row_patterns = np.unique(row_bytes, return_index=True, return_inverse=True)
    pattern_weights = np.bincount(row_patterns, row_weights) / row_weights.sum()
    return rows[first_rows], pattern_weights, row_patterns


def _build_tables(patterns: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the (draw, component, cluster) sums of `weights` for `patterns` and their `labels`.

    The cluster axis is padded to a multiple of `WIDTH`, with at least one empty cluster.
    """
    draw_count = patterns.shape[1]
    component_count = int(patterns.max()) + 1
    padded_cluster_count = (int(labels.max()) + 1) // WIDTH * WIDTH + WIDTH
    shape = (draw_count, component_count, padded_cluster_count)
    table_rows = patterns + component_count * np.arange(draw_count)
    flat_indices = (table_rows * padded_cluster_count + labels[:, None]).ravel()
    return np.bincount(flat_indices, np.repeat(weights, draw_count), np.prod(shape)).reshape(shape)


def _compute_loss(tables: np.ndarray, joint_coefficient: float = _JOINT_COEFFICIENT) -> float:
    """Return the loss of the module docstring for the (draw, component, cluster) `tables`."""
    sizes = tables[0].sum(axis=0)
    overlaps = tables[tables > 0]
    joint_term = (overlaps * np.log(overlaps)).sum()
    return xlogy(sizes, sizes).sum() - joint_coefficient * joint_term / len(tables)


def _run_local_search(
    patterns: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    max_sweep_count: int,
    joint_coefficient: float,
) -> tuple[float, np.ndarray]:
    """Move patterns and merge clusters, starting from `labels`, until neither lowers the loss.

    Returns the final loss and labels, after at most `max_sweep_count` sweeps.
    """
    for _ in range(max_sweep_count):
        labels = renumber_labels(labels)
        tables = _build_tables(patterns, weights, labels)
        blocked_tables = tables.reshape(*tables.shape[:2], -1, WIDTH)
        sizes = blocked_tables[0].sum(axis=0)
        costs = np.empty_like(sizes)
        arguments = (patterns, weights, labels, blocked_tables, sizes, costs, joint_coefficient)
        has_moved = _move_patterns(*arguments)
        has_merged = _merge_clusters(*arguments)
        if not (has_moved or has_merged):
            break
    return _compute_loss(np.maximum(tables, 0), joint_coefficient), renumber_labels(labels)


@kernel
def _move_patterns(
    patterns: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    tables: np.ndarray,
    sizes: np.ndarray,
    costs: np.ndarray,
    joint_coefficient: float,
) -> bool:
    """Move each pattern to the cluster of minimum loss, and return whether any label changed.

    Updates `labels`, the (draw, component, block, lane) `tables` and the (block, lane) `sizes`.
    `costs` is a buffer with the shape of `sizes`.
    """
    draw_count = len(tables)
    has_changed = False
    for index in range(len(patterns)):
        _add_pattern(patterns[index], -weights[index], labels[index], tables, sizes)
        weight = simd.broadcast(weights[index])
        for block in range(len(sizes)):
            joint_term = simd.broadcast(0.0)
            for draw in range(draw_count):
                overlaps = load(tables, (draw, patterns[index, draw], block))
                joint_term += _compute_increment(overlaps, weight)
            size_term = _compute_increment(load(sizes, (block,)), weight)
            store(costs, (block,), size_term - joint_term * (joint_coefficient / draw_count))
        best_label = _find_best_label(costs, labels[index])
        has_changed = has_changed or best_label != labels[index]
        labels[index] = best_label
        _add_pattern(patterns[index], weights[index], best_label, tables, sizes)
    return has_changed


@kernel
def _merge_clusters(
    patterns: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    tables: np.ndarray,
    sizes: np.ndarray,
    costs: np.ndarray,
    joint_coefficient: float,
) -> bool:
    """Merge each cluster into the one that lowers the loss most, and return whether any merged.

    The parameters are those of `_move_patterns`, and the same arrays are updated.
    """
    draw_count = len(tables)
    has_changed = False
    for cluster in range(sizes.size):
        cluster_block = cluster // WIDTH
        lane = cluster % WIDTH
        if sizes[cluster_block, lane] < _TOLERANCE:
            continue
        for block in range(len(sizes)):
            joint_term = simd.broadcast(0.0)
            for draw in range(draw_count):
                for component in range(tables.shape[1]):
                    overlap = tables[draw, component, cluster_block, lane]
                    if overlap > _TOLERANCE:
                        other_overlaps = load(tables, (draw, component, block))
                        joint_term += _compute_merge_increment(other_overlaps, overlap)
            size_term = _compute_merge_increment(load(sizes, (block,)), sizes[cluster_block, lane])
            store(costs, (block,), size_term - joint_term * (joint_coefficient / draw_count))
        costs[cluster_block, lane] = 0.0
        best_label = _find_best_label(costs, cluster)
        for index in range(len(patterns)):
            if best_label != cluster and labels[index] == cluster:
                _add_pattern(patterns[index], -weights[index], cluster, tables, sizes)
                _add_pattern(patterns[index], weights[index], best_label, tables, sizes)
                labels[index] = best_label
                has_changed = True
    return has_changed


@inline
def _compute_increment(current: Lanes, added: Lanes) -> Lanes:
    """Return g(`current` + `added`) − g(`current`)."""
    current = simd.maximum(current, TINY)
    return (current + added) * simd.log(current + added) - current * simd.log(current)


@inline
def _compute_merge_increment(current: Lanes, added: float) -> Lanes:
    """Return g(`current` + `added`) − g(`current`) − g(`added`)."""
    return _compute_increment(current, simd.broadcast(added)) - added * np.log(added)


@inline
def _add_pattern(
    pattern: np.ndarray, weight: float, label: int, tables: np.ndarray, sizes: np.ndarray
) -> None:
    """Add `pattern` to cluster `label` in `tables` and `sizes`. A negative `weight` removes it."""
    sizes[label // WIDTH, label % WIDTH] += weight
    for draw in range(len(pattern)):
        tables[draw, pattern[draw], label // WIDTH, label % WIDTH] += weight


@inline
def _find_best_label(costs: np.ndarray, current_label: int) -> int:
    """Return the label that minimizes the (block, lane) `costs`. A tie keeps `current_label`."""
    best = current_label
    for label in range(costs.size):
        if costs[label // WIDTH, label % WIDTH] < costs[best // WIDTH, best % WIDTH] - _TOLERANCE:
            best = label
    return best
