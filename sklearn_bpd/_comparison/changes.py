"""Differential state: which columns differ between the groups, in each cluster and overall.

Columns are ordered as the numeric, the count and then the categorical ones. Arrays of z-scores
have the `unit` and `pair` axes that `within_cluster.py` defines.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_bpd._comparison.leaf_statistics import LeafStatistics
from sklearn_bpd._comparison.p_values import (
    compute_q_values,
    compute_simes_p_value,
    list_group_pairs,
)
from sklearn_bpd._comparison.subgroups import score_subgroups
from sklearn_bpd._comparison.within_cluster import (
    MIN_GROUP_ROW_COUNT,
    score_columns,
    score_correlations,
)
from sklearn_bpd._comparison.z_scores import (
    compute_adjusted_max,
    compute_weighted_adjusted_max,
    convert_z_to_p,
)

# The allocation of a cluster's significance level to the tests of all its rows, of each of its
# components, and of the correlations.
_WHOLE_CLUSTER_WEIGHT = 0.7
_COMPONENT_WEIGHT = 0.15
_CORRELATION_WEIGHT = 0.15
# The allocation of a column's significance level to the tests of all rows, of each cluster, of each
# tree node, and of each subgroup.
_POOLED_WEIGHT = 0.5
_CLUSTER_WEIGHT = 0.2
_NODE_WEIGHT = 0.15
_SUBGROUP_WEIGHT = 0.15
# A component is tested separately if it has at least this fraction of a cluster's rows.
_MIN_COMPONENT_FRACTION = 0.05
# A tree node is tested if it has at least this fraction of all rows,
_MIN_NODE_FRACTION = 0.04
# and at most this fraction of the rows of its nearest tested ancestor.
_MAX_ANCESTOR_FRACTION = 0.75
# Bounds the (set, response, sample) arrays of the tests of components and nodes.
_MAX_ELEMENT_COUNT = 300_000
# The weight, in a column's effect size, of a change that is local to a subset of the rows. Rows
# that change in one column may switch clusters, and so change those clusters in other columns too.
_LOCAL_CHANGE_WEIGHT = 0.7


class ColumnRanking(NamedTuple):
    """The results by which columns are ranked, as (column,) arrays."""

    effects: np.ndarray
    p_values: np.ndarray
    q_values: np.ndarray
    pair_indices: np.ndarray  # the pair of groups with the largest effect


@dataclass(frozen=True, eq=False)
class Changes:
    """The tests of the columns for one set of clusters. The z-scores are computed on demand."""

    statistics: LeafStatistics
    cluster_indicators: np.ndarray  # (leaf, cluster)

    @cached_property
    def _cluster_z_scores(self) -> np.ndarray:
        return _score_clusters(self.statistics, self.cluster_indicators)

    @cached_property
    def _overall_z_scores(self) -> tuple[np.ndarray, np.ndarray]:
        return _score_overall(self.statistics, self._cluster_z_scores)

    def compute_cluster_p_values(self) -> np.ndarray:
        """Return each cluster's p-value for a change in any column, between any two groups."""
        column_z_scores = compute_adjusted_max(self._cluster_z_scores[0], axis=2)
        return compute_simes_p_value(convert_z_to_p(column_z_scores))

    def rank_columns(self, cluster: int | None) -> ColumnRanking:
        """Return the columns' results within `cluster`, or for any change if it is None."""
        design = self.statistics.design
        soft_counts = self.statistics.soft_counts
        if cluster is None:
            test_z_scores, effect_z_scores = self._overall_z_scores
            sample_sizes = soft_counts.sum(axis=1)
        else:
            test_z_scores = effect_z_scores = self._cluster_z_scores[:, cluster]
            sample_sizes = soft_counts @ self.cluster_indicators[:, cluster]

        group_sizes = sample_sizes @ design.group_indicators + 1e-9
        first, second = list_group_pairs(len(group_sizes))
        replicate_z_scores, row_z_scores = np.nan_to_num(effect_z_scores)
        effects = row_z_scores * np.sqrt(1 / group_sizes[first] + 1 / group_sizes[second])
        if design.has_subjects:
            # Shrink a difference that is no larger than the variation between subjects.
            effects *= replicate_z_scores**2 / (replicate_z_scores**2 + 2)

        p_values = convert_z_to_p(compute_adjusted_max(test_z_scores[0], axis=1))
        is_tested = ~np.isnan(p_values)
        column_q_values = np.ones(len(p_values))
        column_q_values[is_tested] = compute_q_values(p_values[is_tested])
        return ColumnRanking(
            effects=effects.max(axis=1),
            p_values=np.where(is_tested, p_values, 1.0),
            q_values=column_q_values,
            pair_indices=effects.argmax(axis=1),
        )

    def find_changed_columns(self, cluster_q_values: np.ndarray, fdr: float) -> list[np.ndarray]:
        """Return the indices of each cluster's significant columns, by decreasing effect size.

        A cluster has at least one if its entry of `cluster_q_values` is at most `fdr`, else none.
        """
        is_significant = cluster_q_values <= fdr
        # The Benjamini-Bogomolov level controls the FDR among the selected clusters' columns.
        column_fdr = fdr * np.mean(is_significant)
        changed_columns = [np.zeros(0, dtype=int)] * len(cluster_q_values)
        for cluster in np.flatnonzero(is_significant).tolist():
            ranking = self.rank_columns(cluster)
            order = np.argsort(-ranking.effects, kind="stable")
            threshold = max(column_fdr, ranking.q_values.min())
            changed_columns[cluster] = order[ranking.q_values[order] <= threshold]
        return changed_columns


def _score_clusters(statistics: LeafStatistics, cluster_indicators: np.ndarray) -> np.ndarray:
    """Return the (unit, cluster, column, pair) z-scores for (leaf, cluster) `cluster_indicators`.

    A cluster's components are also tested separately, so that opposite changes do not cancel.
    """
    cluster_count = cluster_indicators.shape[1]
    component_indicators = np.eye(statistics.components.max() + 1)[statistics.components]
    leaf_sizes = statistics.soft_counts.sum(axis=0)
    # A part is the intersection of a component and a cluster. The shape is (component, cluster).
    part_sizes = (component_indicators.T * leaf_sizes) @ cluster_indicators
    is_large_part = part_sizes >= _MIN_COMPONENT_FRACTION * part_sizes.sum(axis=0)

    part_components, part_clusters = np.nonzero(is_large_part & (is_large_part.sum(axis=0) > 1))
    part_indicators = (
        component_indicators[:, part_components] * cluster_indicators[:, part_clusters]
    )
    tested_parts = _select_largest_sets(statistics, part_indicators)
    set_indicators = np.hstack([cluster_indicators, part_indicators[:, tested_parts]])
    set_z_scores = _score_sets(statistics, set_indicators)
    whole_z_scores, part_z_scores = np.split(set_z_scores, [cluster_count], axis=1)
    max_part_z_scores = [
        compute_adjusted_max(part_z_scores[:, part_clusters[tested_parts] == cluster], axis=1)
        for cluster in range(cluster_count)
    ]

    # Correlations are summed by component, so they apply only to a cluster with its majority.
    has_majority = is_large_part & (part_sizes > part_sizes.sum(axis=1, keepdims=True) / 2)
    column_count = set_z_scores.shape[2]
    correlation_z_scores = score_correlations(statistics.moments, column_count, statistics.design)
    max_correlation_z_scores = [
        compute_adjusted_max(correlation_z_scores[:, has_majority[:, cluster]], axis=1)
        for cluster in range(cluster_count)
    ]
    z_scores = compute_weighted_adjusted_max(
        (whole_z_scores, _WHOLE_CLUSTER_WEIGHT),
        (np.stack(max_part_z_scores, axis=1), _COMPONENT_WEIGHT),
        (np.stack(max_correlation_z_scores, axis=1), _CORRELATION_WEIGHT),
    )

    # If a cluster labels no rows of a group, its memberships there are the tails of other clusters.
    row_counts = (statistics.counts @ cluster_indicators).T @ statistics.design.group_indicators
    first, second = list_group_pairs(row_counts.shape[1])
    has_rows = np.minimum(row_counts[:, first], row_counts[:, second]) >= MIN_GROUP_ROW_COUNT
    return np.where(has_rows[:, None], z_scores, np.nan)


def _score_overall(
    statistics: LeafStatistics, cluster_z_scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (unit, column, pair) z-scores of any change: for tests, and for effect sizes.

    `cluster_z_scores` is the result of `_score_clusters`. A change need not be confined to a
    reported cluster, so the nodes of the tree and subgroups of the rows are tested too.
    """
    node_indicators = _select_tree_nodes(statistics)
    node_indicators = node_indicators[:, _select_largest_sets(statistics, node_indicators)]
    all_leaves = np.ones((len(node_indicators), 1))
    set_z_scores = _score_sets(statistics, np.hstack([all_leaves, node_indicators]))
    pooled_z_scores = set_z_scores[:, 0]
    node_z_scores = compute_adjusted_max(set_z_scores[:, 1:], axis=1)

    # Rows that change in one column cross node boundaries, so nodes change in other columns too.
    # Only the top column keeps its z-scores. Multiplying by 0 preserves NaN.
    summed_z_scores = np.nan_to_num(pooled_z_scores[0]) + np.nan_to_num(node_z_scores[0])
    top_column = summed_z_scores.max(axis=1).argmax()
    node_z_scores[:, np.arange(node_z_scores.shape[1]) != top_column] *= 0

    subgroup_z_scores: np.ndarray | float = np.nan
    if not statistics.design.has_subjects:
        subgroup_z_scores = score_subgroups(
            statistics.marginals, statistics.measured_column_count, statistics.design.group_count
        )
    test_z_scores = compute_weighted_adjusted_max(
        (pooled_z_scores, _POOLED_WEIGHT),
        (compute_adjusted_max(cluster_z_scores, axis=1), _CLUSTER_WEIGHT),
        (node_z_scores, _NODE_WEIGHT),
        (np.where(np.isnan(pooled_z_scores), np.nan, subgroup_z_scores), _SUBGROUP_WEIGHT),
    )
    pooled_z_scores = np.nan_to_num(pooled_z_scores)
    effect_z_scores = pooled_z_scores + _LOCAL_CHANGE_WEIGHT * (test_z_scores - pooled_z_scores)
    return test_z_scores, effect_z_scores


def _select_tree_nodes(statistics: LeafStatistics) -> np.ndarray:
    """Return the (leaf, node) indicators of the large nodes that differ from their ancestors."""
    leaf_sizes = statistics.soft_counts.sum(axis=0)
    node_count = 2 * len(leaf_sizes) - 1
    node_indicators = np.eye(node_count, len(leaf_sizes))
    parents = np.full(node_count, -1)
    for node, children in enumerate(statistics.tree[:, :2].astype(int), len(leaf_sizes)):
        parents[children] = node
        node_indicators[node] = node_indicators[children].sum(axis=0)
    fractions = node_indicators @ leaf_sizes / leaf_sizes.sum()

    # Traverse from the root, and propagate the fraction of the nearest selected ancestor.
    ancestor_fractions = np.ones(node_count)
    selected_nodes = []
    for node in reversed(range(node_count - 1)):
        ancestor_fractions[node] = ancestor_fractions[parents[node]]
        max_fraction = _MAX_ANCESTOR_FRACTION * ancestor_fractions[node]
        if _MIN_NODE_FRACTION <= fractions[node] <= max_fraction:
            ancestor_fractions[node] = fractions[node]
            selected_nodes.append(node)
    return node_indicators[selected_nodes].T


def _select_largest_sets(statistics: LeafStatistics, set_indicators: np.ndarray) -> np.ndarray:
    """Return the indices of the largest of the (leaf, set) `set_indicators` that fit in memory."""
    sample_count, _, measured_column_count, _ = statistics.moments.power_sums.shape
    level_count = sum(counts.shape[2] for counts in statistics.moments.level_sums)
    elements_per_set = sample_count * (measured_column_count + level_count)
    max_set_count = _MAX_ELEMENT_COUNT // max(elements_per_set, 1)
    set_sizes = statistics.soft_counts.sum(axis=0) @ set_indicators
    return np.argsort(-set_sizes, kind="stable")[:max_set_count]


def _score_sets(statistics: LeafStatistics, set_indicators: np.ndarray) -> np.ndarray:
    """Return the (unit, set, column, pair) z-scores for the (leaf, set) `set_indicators`."""
    return score_columns(
        statistics.moments, statistics.soft_counts, set_indicators, statistics.design
    )
