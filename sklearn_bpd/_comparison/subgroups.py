"""Subgroup analysis: tests for a shift in a subset of the rows that need not be a cluster.

A subgroup is a level, or a half or an outer quartile of a column. In each subgroup, the groups are
compared in every measured column, and in its residuals from a regression on the other columns. The
residuals have much less variance if the columns are strongly correlated.
"""

import numpy as np

from sklearn_bpd._comparison.division import divide_safely
from sklearn_bpd._comparison.marginals import BIN_COUNT, BIN_SCORES, Marginals
from sklearn_bpd._comparison.p_values import list_group_pairs
from sklearn_bpd._comparison.welch import compute_welch_variance
from sklearn_bpd._comparison.z_scores import compute_adjusted_max

# The normal approximation of a mean difference requires this many rows of each group,
_MIN_GROUP_ROW_COUNT = 15
# and standardized values that are clipped to this.
_MAX_STANDARDIZED_VALUE = 3.5
# A subgroup is tested if it has at least this fraction of the rows,
_MIN_SUBGROUP_FRACTION = 0.04
# and at most this fraction.
_MAX_SUBGROUP_FRACTION = 0.8
# Bounds the tested subgroups.
_MAX_SUBGROUP_COUNT = 200
# Bounds the columns and level indicators in the regression.
_MAX_PREDICTOR_COUNT = 150
# The ridge penalty of the regression of a column on the others, in rows.
_RIDGE = 20.0


def score_subgroups(
    marginals: Marginals, measured_column_count: int, group_count: int
) -> np.ndarray:
    """Return the (column, pair) z-scores of the binned rows of `marginals`, with rows as the unit.

    The columns after `measured_column_count` are categorical. A shift in one column also shifts the
    residuals of the others, so all z-scores except those of the top column are 0.
    """
    binned_columns = np.ascontiguousarray(marginals.binned_rows.T)
    first, _ = list_group_pairs(group_count)
    z_scores = np.zeros((len(binned_columns), len(first)))

    row_count = binned_columns.shape[1]
    bins = binned_columns[: min(measured_column_count, _MAX_PREDICTOR_COUNT)]
    upper_tails = [bins > BIN_COUNT * quantile for quantile in (0.5, 0.75)]
    lower_tails = [(bins > 0) & (bins <= BIN_COUNT * quantile) for quantile in (0.25, 0.5)]
    level_indicators = _select_subgroups(
        [np.unique(codes)[:, None] == codes for codes in binned_columns[measured_column_count:]],
        row_count,
    )
    subgroups = _select_subgroups([level_indicators, *upper_tails, *lower_tails], row_count)
    subgroups = subgroups[:_MAX_SUBGROUP_COUNT].astype(np.float32)
    if not len(bins) or not len(subgroups):
        return z_scores

    predictors = np.vstack([BIN_SCORES[bins], level_indicators], dtype=float)[:_MAX_PREDICTOR_COUNT]
    predictors -= predictors.mean(axis=1, keepdims=True)
    precision = np.linalg.inv(predictors @ predictors.T + _RIDGE * np.eye(len(predictors)))
    # A row of the precision matrix gives a multiple of that predictor's regression residuals.
    residuals = precision[: len(bins)] @ predictors
    # Without subjects, a sample is a group.
    row_groups = marginals.binned_row_samples
    marginal_z_scores = _score_values(predictors[: len(bins)], subgroups, row_groups, group_count)
    residual_z_scores = _score_values(residuals, subgroups, row_groups, group_count)

    top_column = np.nan_to_num(marginal_z_scores + residual_z_scores).max(axis=1).argmax()
    top_z_scores = np.array([marginal_z_scores[top_column], residual_z_scores[top_column]])
    z_scores[top_column] = compute_adjusted_max(top_z_scores, axis=0)
    return np.nan_to_num(z_scores)


def _select_subgroups(indicator_blocks: list[np.ndarray], row_count: int) -> np.ndarray:
    """Stack the (subgroup, row) `indicator_blocks`, without very small or very large subgroups."""
    indicators = np.vstack([np.zeros((0, row_count), dtype=bool), *indicator_blocks])
    fractions = indicators.mean(axis=1)
    return indicators[(fractions >= _MIN_SUBGROUP_FRACTION) & (fractions <= _MAX_SUBGROUP_FRACTION)]


def _score_values(
    values: np.ndarray, subgroups: np.ndarray, row_groups: np.ndarray, group_count: int
) -> np.ndarray:
    """Return the (column, pair) z-scores of `values` (column, row), maximized over the subgroups.

    `subgroups` has the (subgroup, row) indicators, and `row_groups` each row's group.
    """
    standardized = divide_safely(values.T, values.std(axis=1))
    standardized = np.clip(standardized, -_MAX_STANDARDIZED_VALUE, _MAX_STANDARDIZED_VALUE)
    standardized = standardized.astype(np.float32)
    ones = np.ones((len(standardized), 1), dtype=np.float32)
    powers = np.hstack([ones, standardized, standardized**2])
    group_masks = [row_groups == group for group in range(group_count)]
    power_sums = np.stack([subgroups[:, mask] @ powers[mask] for mask in group_masks])
    row_counts, sums, squares = np.split(power_sums.astype(float), [1, 1 + len(values)], axis=2)
    row_counts = np.maximum(row_counts, 1)
    means = sums / row_counts
    variances = np.maximum(squares / row_counts - means**2, 0)

    first, second = list_group_pairs(group_count)
    first_counts = row_counts[first]
    second_counts = row_counts[second]
    differences = means[second] - means[first]
    # Use the variance under permutation of the subgroup's rows, unless Welch's is larger.
    between_variances = (
        differences**2 * first_counts * second_counts / (first_counts + second_counts) ** 2
    )
    permutation_variances = (
        variances[first] / second_counts
        + variances[second] / first_counts
        + between_variances * (1 / first_counts + 1 / second_counts)
    )
    welch = compute_welch_variance(variances[first], first_counts, variances[second], second_counts)
    standard_errors = np.sqrt(np.maximum(permutation_variances, welch.variance) + 1e-6)
    is_tested = np.minimum(first_counts, second_counts) >= _MIN_GROUP_ROW_COUNT
    z_scores = np.where(is_tested, np.abs(differences) / standard_errors, np.nan)
    return compute_adjusted_max(z_scores, axis=1).T
