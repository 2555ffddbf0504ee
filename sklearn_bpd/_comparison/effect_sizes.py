"""Each column's mean difference in input units, and its Kitagawa decomposition.

The decomposition separates the part that is due to the cluster weights from the part that is due to
changes within the clusters.
"""

import numpy as np
from scipy.special import stdtrit

from sklearn_bpd._comparison.division import divide_safely
from sklearn_bpd._comparison.leaf_statistics import LeafStatistics
from sklearn_bpd._comparison.moments import (
    OBSERVED_COUNT_INDEX,
    SQUARED_VALUE_SUM_INDEX,
    VALUE_SUM_INDEX,
    Moments,
)
from sklearn_bpd._comparison.p_values import list_group_pairs
from sklearn_bpd._comparison.regression import fit_linear_model
from sklearn_bpd._comparison.welch import compute_welch_variance
from sklearn_bpd._comparison.within_cluster import sum_leaves
from sklearn_bpd._input.design import Design
from sklearn_bpd._utils.numerics import TINY

# A sample's mean is used if it has at least this many expected rows.
_MIN_SAMPLE_ROW_COUNT = 0.5


class _ColumnContrasts:
    """The pair of groups in which each column is compared."""

    def __init__(self, design: Design, pair_indices: np.ndarray) -> None:
        first, second = list_group_pairs(design.group_count)
        self.design = design
        self.pair_indices = pair_indices
        self.first_groups = first[pair_indices]
        self.second_groups = second[pair_indices]

    def select_groups(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `values` (..., column, group) at each column's first and second group."""
        columns = np.arange(len(self.pair_indices))
        return values[..., columns, self.first_groups], values[..., columns, self.second_groups]

    def compute_means(
        self, sums: np.ndarray, row_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `_average_sample_means` at each column's first and second group."""
        return self.select_groups(_average_sample_means(self.design, sums, row_counts))


def compute_effect_sizes(
    statistics: LeafStatistics,
    cluster_indicators: np.ndarray,
    pair_indices: np.ndarray,
    interval: float,
) -> dict[str, np.ndarray]:
    """Return the effect size columns of `changes()`, with intervals at the level `interval`.

    The rows are those of the (leaf, cluster) `cluster_indicators`. `pair_indices` has each column's
    pair of groups. A categorical column is represented by the proportion of the level that changed
    most. The entry "level" has the index of that level, or -1.
    """
    design = statistics.design
    contrasts = _ColumnContrasts(design, pair_indices)
    level_indices, power_sums = _sum_value_powers(statistics.moments, cluster_indicators, contrasts)
    cluster_counts, cluster_sums, cluster_squares = power_sums
    differences, within_differences = _decompose_differences(
        cluster_counts, cluster_sums, contrasts
    )

    observed_counts = cluster_counts.sum(axis=0)
    means = divide_safely(cluster_sums.sum(axis=0), observed_counts)
    mean_squares = divide_safely(cluster_squares.sum(axis=0), observed_counts)
    variances = np.maximum(mean_squares - means**2, 0)
    if design.has_subjects:
        half_widths = _compute_subject_half_widths(
            means, variances, observed_counts, contrasts, interval
        )
    else:
        half_widths = _compute_welch_half_widths(variances, observed_counts, contrasts, interval)
    group_variances = contrasts.compute_means(variances * observed_counts, observed_counts)
    first_deviations, second_deviations = np.sqrt(group_variances) + 1e-12

    sample_sizes = sum_leaves(statistics.soft_counts, cluster_indicators).sum(axis=0)
    missing_counts = np.maximum(sample_sizes - observed_counts, 0)
    first_missing_rates, second_missing_rates = contrasts.compute_means(
        missing_counts, sample_sizes
    )

    scale = np.append(statistics.description.scale, np.ones(len(statistics.moments.level_sums)))
    is_measured = np.arange(len(scale)) < statistics.measured_column_count
    return {
        "level": level_indices,
        "difference": scale * differences,
        "difference_low": scale * (differences - half_widths),
        "difference_high": scale * (differences + half_widths),
        "from_weights": scale * (differences - within_differences),
        "from_within": scale * within_differences,
        "spread_ratio": np.where(is_measured, second_deviations / first_deviations, np.nan),
        # Adding 0.0 converts -0.0 to 0.0.
        "gaps_difference": (second_missing_rates - first_missing_rates).round(6) + 0.0,
    }


def _average_sample_means(design: Design, sums: np.ndarray, row_counts: np.ndarray) -> np.ndarray:
    """Return the (..., group) averages of the (..., sample) means `sums / row_counts`.

    Empty samples are excluded, and the average is NaN if a group has no others.
    """
    has_rows = row_counts >= _MIN_SAMPLE_ROW_COUNT
    sample_counts = has_rows @ design.group_indicators
    mean_sums = divide_safely(has_rows * sums, row_counts) @ design.group_indicators
    return mean_sums / np.where(sample_counts > 0, sample_counts, np.nan)


def _decompose_differences(
    observed_counts: np.ndarray, sums: np.ndarray, contrasts: _ColumnContrasts
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean difference, and the part that is due to changes within clusters.

    `observed_counts` and `sums` have shape (cluster, column, sample).
    """
    total_counts = observed_counts.sum(axis=0)
    first_weights, second_weights = contrasts.compute_means(observed_counts, total_counts)
    first_contributions, second_contributions = contrasts.compute_means(sums, total_counts)
    differences = np.sum(second_contributions - first_contributions, axis=0)

    # If a group has no rows of a cluster, that cluster's contribution is attributed to the weights.
    group_counts = contrasts.select_groups(observed_counts @ contrasts.design.group_indicators)
    is_in_both_groups = np.minimum(*group_counts) >= 1
    first_means = divide_safely(first_contributions, first_weights)
    second_means = divide_safely(second_contributions, second_weights)
    mean_weights = is_in_both_groups * (first_weights + second_weights) / 2
    return differences, np.sum(mean_weights * (second_means - first_means), axis=0)


def _sum_value_powers(
    moments: Moments, cluster_indicators: np.ndarray, contrasts: _ColumnContrasts
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's level index or -1, and the (power, cluster, column, sample) sums.

    The sums are of the powers 0, 1 and 2 of a standardized value, or of the level's indicator.
    """
    power_indices = [OBSERVED_COUNT_INDEX, VALUE_SUM_INDEX, SQUARED_VALUE_SUM_INDEX]
    power_sums = [sum_leaves(moments.power_sums[..., power_indices], cluster_indicators)]
    measured_column_count = moments.power_sums.shape[2]
    level_indices = [-1] * measured_column_count
    for column, leaf_level_counts in enumerate(moments.level_sums, measured_column_count):
        level_counts = sum_leaves(leaf_level_counts, cluster_indicators)
        observed_counts = level_counts.sum(axis=1)
        proportions = _average_sample_means(
            contrasts.design, level_counts.sum(axis=0), observed_counts.sum(axis=0)
        )
        first_proportions = proportions[:, contrasts.first_groups[column]]
        second_proportions = proportions[:, contrasts.second_groups[column]]
        differences = np.nan_to_num(second_proportions - first_proportions)
        if len(differences):
            # Ties are broken in favor of the level that increased.
            level_index = int(np.argmax(np.abs(differences) + 1e-6 * differences))
            indicator_sums = level_counts[:, level_index]
        else:
            level_index = -1
            indicator_sums = observed_counts
        level_indices.append(level_index)
        column_sums = np.stack([observed_counts, indicator_sums, indicator_sums], axis=1)
        power_sums.append(column_sums[:, None])
    return np.array(level_indices), np.moveaxis(np.concatenate(power_sums, axis=1), 2, 0)


def _compute_welch_half_widths(
    variances: np.ndarray, observed_counts: np.ndarray, contrasts: _ColumnContrasts, interval: float
) -> np.ndarray:
    """Return the half-width of each column's Welch interval at the level `interval`.

    `variances` and `observed_counts` have shape (column, group).
    """
    first_variance, second_variance = contrasts.select_groups(variances)
    first_dof, second_dof = contrasts.select_groups(np.maximum(observed_counts - 1, 1))
    welch = compute_welch_variance(first_variance, first_dof, second_variance, second_dof)
    return stdtrit(welch.degrees_of_freedom, (1 + interval) / 2) * np.sqrt(welch.variance)


def _compute_subject_half_widths(
    means: np.ndarray,
    variances: np.ndarray,
    observed_counts: np.ndarray,
    contrasts: _ColumnContrasts,
    interval: float,
) -> np.ndarray:
    """Return the half-width of each column's interval, with the subject as the unit.

    `means`, `variances` and `observed_counts` have shape (column, sample).
    """
    design = contrasts.design
    has_rows = observed_counts >= _MIN_SAMPLE_ROW_COUNT
    pooled_variances = np.average(variances, axis=1, weights=observed_counts + TINY)
    scale = np.sqrt(pooled_variances + 1e-12)
    sampling_variances = np.where(has_rows, 1 / np.maximum(observed_counts, 1), np.inf)
    scaled_means = has_rows * means / scale[:, None]
    # The reported difference weights the samples equally, so the interval must too.
    estimates = fit_linear_model(design, scaled_means, sampling_variances, is_weighted=False)
    differences = estimates.compute_differences(*list_group_pairs(design.group_count))
    indices = np.arange(len(scale)), contrasts.pair_indices
    t_quantiles = stdtrit(differences.degrees_of_freedom[indices], (1 + interval) / 2)
    return scale * differences.standard_errors[indices] * t_quantiles
