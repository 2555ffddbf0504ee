"""The point estimate: components that the draws agree on, grouped into clusters."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import linkage

from sklearn_bpd._clustering.arrays import build_indicator_matrix, renumber_labels
from sklearn_bpd._clustering.draws import Draws
from sklearn_bpd._clustering.merging import ComponentMerger, compute_min_cluster_size
from sklearn_bpd._clustering.pair_tests import RowData
from sklearn_bpd._clustering.point_estimate import (
    minimize_expected_vi,
    restore_overlapping_clusters,
)
from sklearn_bpd._clustering.whitening import whiten_points
from sklearn_bpd._preprocessing.problem import Problem

# The estimate uses as many draws as fit this number of (draw, row, component) elements.
_ELEMENT_BUDGET = 1_000_000
# The bounds on that number of draws.
_MIN_DRAW_COUNT = 16
_MAX_DRAW_COUNT = 64
# A component with fewer rows cannot be matched between draws, and is absorbed by the largest
# component of its cluster.
_MIN_COMPONENT_SIZE = 5
# Two components of one draw count as two clusters beyond this many standard deviations.
_MIN_CLUSTER_DISTANCE = 2.5


@dataclass(frozen=True, eq=False)
class Estimate:
    """A partition of the monitored rows into components, and of the components into clusters."""

    rows: RowData
    draw_indices: np.ndarray  # the indices of the draws that it was computed from
    labels: np.ndarray  # (monitored row,): the row's component
    clusters: np.ndarray  # (component,): the component's cluster

    @property
    def row_clusters(self) -> np.ndarray:
        """The cluster of each monitored row."""
        return self.clusters[self.labels]

    def drop_components(self, is_dropped: np.ndarray, weighted_densities: np.ndarray) -> Estimate:
        """Return the estimate without the components where `is_dropped` is true.

        Their rows go to the remaining component that maximizes the (row, component)
        `weighted_densities`.
        """
        replacements = np.where(is_dropped, -1, weighted_densities).argmax(axis=1)
        labels = np.where(is_dropped[self.labels], replacements, self.labels)
        used_components, labels = np.unique(labels, return_inverse=True)
        clusters = renumber_labels(self.clusters[used_components])
        return replace(self, labels=labels, clusters=clusters)


def estimate_clusters(problem: Problem, draws: Draws, merge_components: bool) -> Estimate:
    """Compute the point estimate from a thinned subset of the `draws` of all chains."""
    elements_per_draw = len(draws.monitored.rows) * len(draws.counts) / len(draws)
    draw_count = int(np.clip(_ELEMENT_BUDGET / elements_per_draw, _MIN_DRAW_COUNT, _MAX_DRAW_COUNT))
    draw_indices = draws.select_thinned_indices(draw_count // draws.chain_count)
    whitening_partitions = draws.labels[draw_indices[:: max(len(draw_indices) // 4, 1)]]
    rows = _build_row_data(problem, draws, whitening_partitions)
    return estimate_from_draws(rows, draws, draw_indices, merge_components, problem.is_jittered)


def _build_row_data(problem: Problem, draws: Draws, partitions: np.ndarray) -> RowData:
    """Collect the unjittered monitored rows, whitened by the (draw, row) `partitions`."""
    monitored_rows = draws.monitored
    values = problem.unjittered_rows[monitored_rows.rows]
    points = whiten_points(
        problem.model.likelihood.embed_rows(values), monitored_rows.row_weights, partitions
    )
    group = monitored_rows.sample * (problem.design.subjects is None)
    numeric, codes, counts = (values[:, block] for block in problem.encoding.blocks)
    return RowData(
        points, numeric, monitored_rows.row_weights, monitored_rows.sample, group, codes, counts
    )


def estimate_from_draws(
    rows: RowData, draws: Draws, draw_indices: np.ndarray, merge_components: bool, is_jittered: bool
) -> Estimate:
    """Minimize the expected loss over the draws at `draw_indices`, and group the components.

    If `merge_components` is false, every component is a cluster.
    """
    partitions = draws.labels[draw_indices]
    labels = minimize_expected_vi(partitions, rows.row_weights, is_jittered)
    if not merge_components:
        return Estimate(rows, draw_indices, labels, np.arange(labels.max() + 1))

    labels = restore_overlapping_clusters(labels, partitions, rows.row_weights)
    merger = ComponentMerger(labels, partitions, rows)
    clusters = merger.merge_components(is_jittered)
    labels = merger.canonical_components[labels]

    sizes = np.bincount(labels, minlength=len(clusters))
    largest_in_cluster = np.argmax((clusters[:, None] == clusters) * sizes, axis=1)
    replacements = np.where(sizes < _MIN_COMPONENT_SIZE, largest_in_cluster, np.arange(len(sizes)))
    used_components, labels = np.unique(replacements[labels], return_inverse=True)
    return Estimate(rows, draw_indices, labels, renumber_labels(clusters[used_components]))


def merge_confused_clusters(
    estimate: Estimate, labels: np.ndarray, weighted_densities: np.ndarray
) -> Estimate:
    """Merge the clusters of `estimate` that a fitted mixture confuses.

    `labels` has each row's component under that mixture. The merging rules are applied to
    partitions that are simulated from its (row, component) `weighted_densities`.
    """
    cluster_densities = weighted_densities @ build_indicator_matrix(estimate.clusters)
    cumulative = np.cumsum(cluster_densities, axis=1)
    uniforms = np.random.default_rng(0).random((_MIN_DRAW_COUNT, len(weighted_densities), 1))
    partitions = np.array(
        [np.sum(cumulative < uniform * cumulative[:, -1:], axis=1) for uniform in uniforms]
    )
    merger = ComponentMerger(estimate.clusters[labels], partitions, estimate.rows)
    merged_clusters = merger.merge_components(is_jittered=True)
    return replace(estimate, clusters=renumber_labels(merged_clusters[estimate.clusters]))


def count_extra_clusters(estimate: Estimate, draws: Draws) -> np.ndarray:
    """Count the clusters that each draw behind `estimate` has in addition to those of `estimate`.

    Only subdivisions of single-component clusters are counted.
    """
    points = estimate.rows.points
    row_weights = estimate.rows.row_weights
    is_single_component = np.bincount(estimate.clusters) == 1
    cluster_count = len(is_single_component)
    min_overlap = 2 * compute_min_cluster_size(row_weights.sum())

    extra_counts = np.zeros(len(estimate.draw_indices), dtype=np.int64)
    for index, labels in enumerate(draws.labels[estimate.draw_indices]):
        overlap = np.zeros((labels.max() + 1, cluster_count))
        np.add.at(overlap, (labels, estimate.row_clusters), row_weights)
        matches = np.where(overlap.max(axis=1) >= min_overlap, overlap.argmax(axis=1), -1)
        match_counts = np.bincount(matches[matches >= 0], minlength=cluster_count)
        for cluster in np.flatnonzero(is_single_component & (match_counts > 1)):
            components = np.flatnonzero(matches == cluster)
            means = np.array([points[labels == component].mean(axis=0) for component in components])
            extra_counts[index] += np.sum(linkage(means, "single")[:, 2] > _MIN_CLUSTER_DISTANCE)
    return extra_counts
