"""Matching the components of each draw to those of the estimate, which are grouped into clusters.

A draw's component is assigned entirely to its matched cluster, the one that has most of its rows,
so that a cluster's weight includes the uncertainty of membership. There are three exceptions:

- A small cluster in the tail of a large one may be a minority even in the component that models
  it. That component is reassigned to it if the large cluster stays resolved.
- A cluster that a draw does not resolve gets its proportion of the other clusters' components.
- A random effect may shift a component onto another cluster in one sample. In that sample its rows
  count for the other cluster.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_bpd._clustering.arrays import build_indicator_matrix, normalize_rows
from sklearn_bpd._clustering.draws import Draws
from sklearn_bpd._clustering.estimate import Estimate
from sklearn_bpd._clustering.pair_tests import assign_nearest_labels
from sklearn_bpd._utils.batching import iterate_batches
from sklearn_bpd._utils.jit import kernel
from sklearn_bpd._utils.numerics import TINY

# A draw resolves a cluster if the components matched to it cover more than this proportion of it.
_MIN_COVERAGE = 0.5
# To be reassigned a component, a cluster needs this overlap relative to the matched cluster's.
_MIN_OVERLAP_RATIO = 0.1
# A component also spans a second cluster if their overlap is this proportion of the component...
_MIN_PROPORTION_OF_COMPONENT = 0.15
# ...and this proportion of the cluster.
_MIN_PROPORTION_OF_CLUSTER = 0.2
# A component is displaced in a sample if its matched cluster has less than this fraction of its
# pooled proportion there, and most of the rows are nearer to other clusters.
_MAX_DISPLACED_RATIO = 0.1
# The row weight of the pooled proportions, which decide in a sample where a component has no row.
_POOLED_PSEUDO_COUNT = 0.1


@dataclass(frozen=True, eq=False)
class MatchedDraws:
    """The draws in terms of the estimate's components. Sample axes are those of the draws."""

    counts: np.ndarray  # (draw, component, sample): extrapolated from the subsample to all rows
    weights: np.ndarray  # (draw, component, sample): by Theorem 5, and summing to 1
    is_resolved: (
        np.ndarray
    )  # (draw, cluster): whether the draw resolves the cluster from the others

    @classmethod
    def from_draws(cls, draws: Draws, estimate: Estimate) -> MatchedDraws:
        """Match all `draws` to `estimate`."""
        sample_count = draws.counts.shape[1]
        nearest_clusters = None
        if sample_count > 1:
            nearest_components = assign_nearest_labels(estimate.rows.points, estimate.labels)
            nearest_clusters = estimate.clusters[nearest_components]

        elements_per_draw = len(draws.counts) / len(draws) * len(estimate.clusters) * sample_count
        count_batches, weight_batches, resolved_batches = [], [], []
        for batch in iterate_batches(len(draws), elements_per_draw):
            proportions, is_resolved, mean_row_weights = match_components(
                draws, batch.start, batch.stop, estimate.labels, estimate.clusters, nearest_clusters
            )
            entry_slice = slice(draws.offsets[batch.start], draws.offsets[batch.stop])
            draw_starts = draws.offsets[batch] - draws.offsets[batch.start]
            counts = draws.counts[entry_slice] * mean_row_weights[:, None]
            weights = draws.weights[entry_slice]
            count_batches.append(np.add.reduceat(proportions * counts[:, None], draw_starts))
            weight_batches.append(np.add.reduceat(proportions * weights[:, None], draw_starts))
            resolved_batches.append(is_resolved)

        # The weights can all be zero in a sample with no rows.
        weights = np.concatenate(weight_batches) + TINY
        weights /= weights.sum(axis=1, keepdims=True)
        return cls(np.concatenate(count_batches), weights, np.concatenate(resolved_batches))


def match_components(
    draws: Draws,
    start: int,
    stop: int,
    labels: np.ndarray,
    clusters: np.ndarray,
    nearest_clusters: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Apportion the components of draws `start` to `stop` among the estimate's components.

    `labels` has each monitored row's component in the estimate, and `clusters` each label's
    cluster. If `nearest_clusters` gives each monitored row's nearest cluster, a component may be
    displaced from its matched cluster in individual samples.

    Returns three arrays, in which an entry is a component of a draw:

    - the (entry, label, sample) proportions, which are zero for an entry with no monitored row;
    - the (draw, cluster) mask of the clusters that each draw resolves;
    - the (entry,) mean number of input rows that a row of the entry represents.
    """
    offsets = draws.offsets[start : stop + 1] - draws.offsets[start]
    entry_count = offsets[-1]
    sample_count = draws.counts.shape[1]
    partitions = draws.labels[start:stop]
    row_weights = draws.monitored.row_weights
    sample = np.minimum(draws.monitored.sample, sample_count - 1)

    overlap = np.zeros((entry_count, len(clusters), sample_count))
    row_counts = np.zeros(entry_count)
    probabilities = draws.monitored.inclusion_probabilities
    _accumulate_overlap(
        partitions, offsets, labels, sample, row_weights, probabilities, overlap, row_counts
    )
    pooled_overlap = overlap.sum(axis=2)
    cluster_overlap = pooled_overlap @ build_indicator_matrix(clusters)
    entry_sizes = pooled_overlap.sum(axis=1, keepdims=True) + TINY
    cluster_sizes = cluster_overlap[: offsets[1]].sum(axis=0)

    matched_clusters = cluster_overlap.argmax(axis=1)
    coverage = np.zeros((stop - start, len(cluster_sizes)))
    _reassign_components(cluster_overlap, offsets, cluster_sizes, matched_clusters, coverage)
    is_resolved = coverage > _MIN_COVERAGE

    is_matched = matched_clusters[:, None] == np.arange(len(cluster_sizes))
    is_spanned = cluster_overlap >= _MIN_PROPORTION_OF_COMPONENT * entry_sizes
    is_spanned &= cluster_overlap >= _MIN_PROPORTION_OF_CLUSTER * cluster_sizes
    is_unresolved = ~is_resolved.repeat(np.diff(offsets), axis=0)
    # (entry, cluster, sample): the unmatched clusters that keep their proportion of the entry.
    is_secondary = (~is_matched & (is_spanned | is_unresolved))[..., None]
    if nearest_clusters is not None:
        near_weights = np.zeros((entry_count, sample_count))
        _accumulate_near_weights(
            partitions,
            offsets,
            matched_clusters,
            nearest_clusters,
            sample,
            row_weights,
            near_weights,
        )
        is_displaced = _detect_displacement(
            overlap, is_matched[:, clusters], entry_sizes, near_weights
        )
        is_secondary = is_secondary | (~is_matched[..., None] & is_displaced[:, None])

    overlap += _POOLED_PSEUDO_COUNT * (pooled_overlap / entry_sizes)[..., None]
    proportions = _apportion_entries(overlap, is_matched[:, clusters], is_secondary[:, clusters])
    return proportions, is_resolved, entry_sizes[:, 0] / (row_counts + TINY)


def _detect_displacement(
    overlap: np.ndarray, is_matched: np.ndarray, entry_sizes: np.ndarray, near_weights: np.ndarray
) -> np.ndarray:
    """Return the (entry, sample) mask of the entries that are displaced from their cluster.

    `overlap` is (entry, label, sample), `is_matched` (entry, label) and `entry_sizes` (entry, 1).
    `near_weights` has the (entry, sample) weight of the rows nearest to the matched cluster.
    """
    sizes_in_sample = overlap.sum(axis=1)
    matched_overlap = np.einsum("els,el->es", overlap, is_matched)
    pooled_proportions = matched_overlap.sum(axis=1, keepdims=True) / entry_sizes
    is_depleted = matched_overlap < _MAX_DISPLACED_RATIO * pooled_proportions * sizes_in_sample
    return is_depleted & (near_weights < sizes_in_sample / 2)


def _apportion_entries(
    overlap: np.ndarray, is_matched: np.ndarray, is_secondary: np.ndarray
) -> np.ndarray:
    """Convert the (entry, label, sample) `overlap` to proportions of each entry.

    Labels where `is_secondary` is true keep their proportion. Those where the (entry, label) mask
    `is_matched` is true divide the remainder.
    """
    proportions = normalize_rows(overlap)
    secondary = proportions * is_secondary
    primary = proportions * is_matched[..., None]
    remainder = 1 - secondary.sum(axis=1, keepdims=True)
    primary *= remainder / (primary.sum(axis=1, keepdims=True) + TINY)
    return secondary + primary


@kernel
def _accumulate_overlap(
    partitions: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    sample: np.ndarray,
    row_weights: np.ndarray,
    inclusion_probabilities: np.ndarray,
    overlap: np.ndarray,
    row_counts: np.ndarray,
) -> None:
    """Add `row_weights` to the (entry, label, sample) `overlap` for the (draw, row) `partitions`.

    Also adds to `row_counts` the Horvitz-Thompson estimate of each entry's rows in the sampler.
    """
    for draw in range(len(partitions)):
        for row in range(len(labels)):
            entry = offsets[draw] + partitions[draw, row]
            overlap[entry, labels[row], sample[row]] += row_weights[row]
            row_counts[entry] += 1.0 / inclusion_probabilities[row]


@kernel
def _accumulate_near_weights(
    partitions: np.ndarray,
    offsets: np.ndarray,
    matched_clusters: np.ndarray,
    nearest_clusters: np.ndarray,
    sample: np.ndarray,
    row_weights: np.ndarray,
    near_weights: np.ndarray,
) -> None:
    """Add to the (entry, sample) `near_weights` the rows nearest to the entry's matched cluster."""
    for draw in range(len(partitions)):
        for row in range(len(nearest_clusters)):
            entry = offsets[draw] + partitions[draw, row]
            is_near = nearest_clusters[row] == matched_clusters[entry]
            near_weights[entry, sample[row]] += row_weights[row] * is_near


@kernel
def _reassign_components(
    overlap: np.ndarray,
    offsets: np.ndarray,
    cluster_sizes: np.ndarray,
    matched_clusters: np.ndarray,
    coverage: np.ndarray,
) -> None:
    """Reassign entries to unresolved clusters, given the (entry, cluster) `overlap`.

    Updates `matched_clusters`, and fills the (draw, cluster) `coverage` with the proportion of each
    cluster's rows that are in its matched entries.
    """
    for draw in range(len(coverage)):
        draw_coverage = coverage[draw]
        entry_range = range(offsets[draw], offsets[draw + 1])
        for entry in entry_range:
            current = matched_clusters[entry]
            draw_coverage[current] += overlap[entry, current] / cluster_sizes[current]
        for cluster in range(len(cluster_sizes)):
            if draw_coverage[cluster] > _MIN_COVERAGE:
                continue
            for entry in entry_range:
                current = matched_clusters[entry]
                gain = overlap[entry, cluster] / cluster_sizes[cluster]
                loss = overlap[entry, current] / cluster_sizes[current]
                is_eligible = overlap[entry, cluster] > _MIN_OVERLAP_RATIO * overlap[entry, current]
                if is_eligible and gain > loss and draw_coverage[current] - loss > _MIN_COVERAGE:
                    matched_clusters[entry] = cluster
                    draw_coverage[cluster] += gain
                    draw_coverage[current] -= loss
