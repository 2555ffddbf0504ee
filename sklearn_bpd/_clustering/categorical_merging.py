"""Detection of clusters that differ in one categorical column only.

A mixture of two such components is itself one component, so their weights are not identifiable.
The sampler still creates them, to separate the rows by sample when the column's levels changed.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri
from scipy.stats import rankdata

from sklearn_bpd._clustering.pair_tests import RowData
from sklearn_bpd._utils.scaling import center_columns

_SIGNIFICANCE_LEVEL = 1e-3
# Only this many of a categorical column's most frequent levels get an indicator feature.
_MAX_LEVEL_COUNT = 16
# Only this many leading columns get pairwise product features.
_MAX_PRODUCT_COLUMN_COUNT = 10


def find_pairs_differing_in_one_category(rows: RowData, labels: np.ndarray) -> np.ndarray:
    """Return a (cluster, cluster) mask of the pairs that differ in one categorical column only.

    `labels` has the cluster of each of the `rows`, numbered from 0 with no empty cluster.
    """
    features, feature_columns = _build_features(rows)
    membership = csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    sizes = np.bincount(labels)[:, None]
    sums = membership @ features
    square_sums = membership @ features**2
    bonferroni_threshold = chdtri(1, _SIGNIFICANCE_LEVEL / len(feature_columns))

    pair_mask = np.zeros((len(sizes), len(sizes)), dtype=bool)
    for cluster in range(len(sizes)):
        # Each chi-squared statistic is the pair's row count times the squared correlation between
        # a feature and cluster membership.
        pair_sizes = sizes + sizes[cluster]
        pair_means = (sums + sums[cluster]) / pair_sizes
        variances = (square_sums + square_sums[cluster]) / pair_sizes - pair_means**2
        differences = sums / sizes - sums[cluster] / sizes[cluster]
        statistics = sizes * sizes[cluster] / pair_sizes * differences**2 / (variances + 1e-9)
        is_significant = statistics > bonferroni_threshold

        top_columns = feature_columns[statistics.argmax(axis=1)]
        is_other_column = feature_columns != top_columns[:, None]
        # The other columns must pass both the separate tests and a joint test.
        joint_statistics = (statistics * is_other_column).sum(axis=1)
        joint_thresholds = chdtri(is_other_column.sum(axis=1).clip(1), _SIGNIFICANCE_LEVEL)
        pair_mask[cluster] = (
            (top_columns >= 0)
            & is_significant.any(axis=1)
            & ~(is_significant & is_other_column).any(axis=1)
            & (joint_statistics <= joint_thresholds)
        )
    return pair_mask


def _build_features(rows: RowData) -> tuple[np.ndarray, np.ndarray]:
    """Build features of `rows` for location, scale, correlation and categorical levels.

    Returns the (row, feature) matrix, and each feature's categorical column or -1 if it has none.
    """
    values = np.hstack([rows.standardized_values, rows.counts])
    ranks = center_columns(rankdata(values, axis=0, nan_policy="omit")) / len(values)
    first, second = np.triu_indices(min(values.shape[1], _MAX_PRODUCT_COLUMN_COUNT), 1)
    blocks = [np.hstack([ranks, ranks**2, ranks[:, first] * ranks[:, second]])]
    for codes in rows.category_codes.T:
        levels, level_counts = np.unique(codes[codes >= 0], return_counts=True)
        frequent_levels = levels[np.argsort(-level_counts, kind="stable")[:_MAX_LEVEL_COUNT]]
        blocks.append(codes[:, None] == frequent_levels)
    feature_columns = np.repeat(np.arange(len(blocks)) - 1, [block.shape[1] for block in blocks])
    return np.hstack(blocks), feature_columns
