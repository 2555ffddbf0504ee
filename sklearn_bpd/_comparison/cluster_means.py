"""Each cluster's means and level proportions, in the units of the input."""

import numpy as np
import pandas as pd

from sklearn_bpd._comparison.leaf_statistics import LeafStatistics
from sklearn_bpd._comparison.moments import OBSERVED_COUNT_INDEX
from sklearn_bpd._input.schema import Schema

# Bounds a cluster's rate of observed values, relative to the rate in all rows. Below it, the values
# come from the boundary rows of other clusters.
_MIN_OBSERVED_RATE = 0.02


def compute_cluster_means(
    statistics: LeafStatistics, cluster_indicators: np.ndarray, group: int | None
) -> np.ndarray:
    """Return the (cluster, measured column) means in `group`, or in all rows if it is None.

    `cluster_indicators` has shape (leaf, cluster). A mean is NaN if no value is observed.
    """
    observed_counts = statistics.moments.power_sums[..., OBSERVED_COUNT_INDEX].astype(float)
    is_same_component = statistics.components[:, None] == statistics.components
    # Imputed values are included only for components that also have observed values.
    leaf_masks = _has_observed_values(statistics, observed_counts, is_same_component, None)
    means = statistics.description.compute_means(cluster_indicators, leaf_masks, group)
    is_observed = _has_observed_values(statistics, observed_counts, cluster_indicators, group)
    return np.where(is_observed, means, np.nan)


def build_description_table(
    schema: Schema, statistics: LeafStatistics, cluster_indicators: np.ndarray, group: int | None
) -> pd.DataFrame:
    """Return each cluster's means and level proportions in `group`, or in all rows if it is None.

    `cluster_indicators` has shape (leaf, cluster). The columns follow the order of the input.
    """
    feature_names = schema.feature_names
    frames = {}
    measured_columns = schema.numeric_columns + schema.count_columns
    means = compute_cluster_means(statistics, cluster_indicators, group)
    for column, column_means in zip(measured_columns, means.T, strict=True):
        header = pd.Index([feature_names[column]], tupleize_cols=False)
        frames[column] = pd.DataFrame(column_means, columns=header)

    for column, levels, level_counts in zip(
        schema.categorical_columns, schema.levels, statistics.moments.level_sums, strict=True
    ):
        proportions = _compute_level_proportions(
            statistics, level_counts, cluster_indicators, group
        )
        level_names = [f"{feature_names[column]}={level}" for level in levels]
        frames[column] = pd.DataFrame(proportions, columns=level_names)
    return pd.concat([frames[column] for column in sorted(frames)], axis=1)


def _compute_level_proportions(
    statistics: LeafStatistics,
    level_counts: np.ndarray,
    cluster_indicators: np.ndarray,
    group: int | None,
) -> np.ndarray:
    """Return the (cluster, level) proportions of `level_counts` (sample, leaf, level) in `group`.

    They are NaN for a cluster without observed values.
    """
    leaf_counts = level_counts[_select_samples(statistics, group)].sum(axis=0, dtype=float)
    cluster_counts = cluster_indicators.T @ leaf_counts + 1e-15
    proportions = cluster_counts / cluster_counts.sum(axis=1, keepdims=True)
    observed_counts = level_counts.sum(axis=2, keepdims=True, dtype=float)
    is_observed = _has_observed_values(statistics, observed_counts, cluster_indicators, group)
    return np.where(is_observed, proportions, np.nan)


def _has_observed_values(
    statistics: LeafStatistics,
    observed_counts: np.ndarray,
    set_indicators: np.ndarray,
    group: int | None,
) -> np.ndarray:
    """Return whether each (set of leaves, column) has observed values in `group`, or in any.

    `observed_counts` has shape (sample, leaf, column), and `set_indicators` has shape (leaf, set).
    """
    samples = _select_samples(statistics, group)
    soft_counts = statistics.soft_counts[samples]
    leaf_counts = observed_counts[samples].sum(axis=0)
    set_sizes = (soft_counts.sum(axis=0) @ set_indicators)[:, None] + 1e-12
    overall_rates = leaf_counts.sum(axis=0) / max(soft_counts.sum(), 1e-12)
    min_counts = np.maximum(
        np.minimum(set_sizes, 1) / 2, _MIN_OBSERVED_RATE * overall_rates * set_sizes
    )
    has_rows = statistics.counts[samples].sum(axis=0) @ set_indicators > 0
    return (set_indicators.T @ leaf_counts >= min_counts) & has_rows[:, None]


def _select_samples(statistics: LeafStatistics, group: int | None) -> slice | np.ndarray:
    """Return an index of the samples of `group`, or of all samples if it is None."""
    return slice(None) if group is None else statistics.design.sample_group == group
