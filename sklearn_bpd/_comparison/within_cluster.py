"""Tests of each column for a difference between the groups, among the rows of a set of leaves.

The responses are a measured column's location, variance and correlations, a categorical column's
level proportions, and any column's rate of missing values. Each is a mean over a sample's rows.

A test gives an absolute z-score, or NaN if it cannot be performed. Arrays of z-scores start with a
`unit` axis of length 2. Index 0 uses the design's unit of replication, which is the subject if
there are subjects. Index 1 always uses the row. The last axis, `pair`, is the pair of groups.
"""

from typing import NamedTuple

import numpy as np

from sklearn_bpd._comparison.correlations import MAX_CORRELATED_COLUMN_COUNT
from sklearn_bpd._comparison.division import divide_safely
from sklearn_bpd._comparison.moments import OBSERVED_COUNT_INDEX, SCORE_POWER_COUNT, Moments
from sklearn_bpd._comparison.p_values import list_group_pairs
from sklearn_bpd._comparison.regression import fit_linear_model
from sklearn_bpd._comparison.welch import compute_welch_variance
from sklearn_bpd._comparison.z_scores import (
    compute_adjusted_max,
    convert_p_to_z,
    convert_t_to_z,
    score_two_proportions,
)
from sklearn_bpd._input.design import Design
from sklearn_bpd._utils.numerics import TINY

# A test requires this many rows in each group, and of each outcome of a proportion.
MIN_GROUP_ROW_COUNT = 3.0
# With subjects, a test requires this many in each group.
_MIN_SUBJECT_COUNT = 2
# A subject with fewer rows than this counts fractionally, because they may be outliers.
_FULL_SUBJECT_ROW_COUNT = 5.0
# Bounds the tested levels of a categorical column.
_MAX_LEVEL_COUNT = 30
# Bounds the rounding error in the mean and the standard deviation of equal normal scores.
_ROUNDING_ERROR = 1e-6


class _Responses(NamedTuple):
    """Means over rows, as (..., sample) or (..., group) arrays."""

    row_counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray  # of one row's value
    is_proportion: bool = False

    def take_subset(self, index: np.ndarray | tuple) -> _Responses:
        """Return the responses with `index` applied to each array."""
        return _Responses(
            self.row_counts[index], self.means[index], self.variances[index], self.is_proportion
        )


def sum_leaves(values: np.ndarray, set_indicators: np.ndarray) -> np.ndarray:
    """Return the (set, ..., sample) sums of `values` (sample, leaf, ...) over sets of leaves.

    `set_indicators` has shape (leaf, set).
    """
    leaf_values = np.ascontiguousarray(np.moveaxis(values, 0, -1), dtype=float)
    return np.tensordot(set_indicators.T.astype(float), leaf_values, 1)


def score_columns(
    moments: Moments, soft_counts: np.ndarray, set_indicators: np.ndarray, design: Design
) -> np.ndarray:
    """Return the (unit, set, column, pair) z-scores of all responses except the correlations.

    `soft_counts` has shape (sample, leaf), and `set_indicators` has shape (leaf, set).
    """
    set_sizes = sum_leaves(soft_counts, set_indicators)[:, None]
    power_sums = sum_leaves(moments.power_sums[..., :SCORE_POWER_COUNT], set_indicators)
    z_scores = [_score_measured_columns(power_sums, set_sizes, design)]
    for leaf_level_counts in moments.level_sums:
        level_counts = sum_leaves(leaf_level_counts, set_indicators)
        z_scores.append(_score_categorical_column(level_counts, set_sizes, design))
    return np.concatenate(z_scores, axis=2)


def score_correlations(moments: Moments, column_count: int, design: Design) -> np.ndarray:
    """Return the (unit, component, column, pair) z-scores of each column's correlations.

    Each is the maximum over the stored column pairs, adjusted for all candidate pairs.
    `column_count` includes the categorical columns, whose z-scores are NaN.
    """
    row_counts, sums, squares = np.moveaxis(moments.product_sums.astype(float), (3, 0), (0, 3))
    means = divide_safely(sums, row_counts)
    # Few rows underestimate the variance of a product, so it is at least that of a correlation.
    variances = np.maximum(divide_safely(squares, row_counts) - means**2, (1 - means**2) ** 2)
    responses = _Responses(np.maximum(row_counts - 2, 0), means, variances)
    z_scores = _score_responses(responses, design)

    has_column = (moments.column_pairs[..., None] == np.arange(column_count)).any(axis=2)
    column_z_scores = np.where(has_column[..., None], z_scores[:, :, :, None], np.nan)
    candidate_count = min(moments.power_sums.shape[2], MAX_CORRELATED_COLUMN_COUNT) - 1
    return compute_adjusted_max(column_z_scores, axis=2, test_count=candidate_count)


def _score_measured_columns(
    power_sums: np.ndarray, set_sizes: np.ndarray, design: Design
) -> np.ndarray:
    """Return the (unit, set, column, pair) z-scores of the location, variance and missing rate.

    `power_sums` has shape (set, column, power, sample), and `set_sizes` (set, 1, sample).
    """
    locations, variances = _build_moment_responses(power_sums)
    missing_rates = _build_missing_rate_responses(power_sums[:, :, OBSERVED_COUNT_INDEX], set_sizes)
    secondary_z_scores = compute_adjusted_max(
        np.stack([_score_responses(variances, design), _score_responses(missing_rates, design)]),
        axis=0,
    )
    # The location changes most often, so it has half of the significance level.
    location_z_scores = _score_responses(locations, design)
    return compute_adjusted_max(np.stack([location_z_scores, secondary_z_scores]), axis=0)


def _score_categorical_column(
    level_counts: np.ndarray, set_sizes: np.ndarray, design: Design
) -> np.ndarray:
    """Return the (unit, set, 1, pair) z-scores of the level proportions and the missing rate.

    `level_counts` has shape (set, level, sample), and `set_sizes` (set, 1, sample).
    """
    observed_counts = level_counts.sum(axis=1, keepdims=True)
    # The two levels of a binary column give the same test.
    max_level_count = 1 if level_counts.shape[1] == 2 else _MAX_LEVEL_COUNT
    frequent_levels = np.argsort(-level_counts.sum(axis=(0, 2)), kind="stable")[:max_level_count]
    proportions = _build_proportion_responses(level_counts[:, frequent_levels], observed_counts)
    level_z_scores = compute_adjusted_max(_score_responses(proportions, design), axis=2)
    missing_rates = _build_missing_rate_responses(observed_counts, set_sizes)
    missing_z_scores = _score_responses(missing_rates, design)
    return compute_adjusted_max(np.stack([level_z_scores[:, :, None], missing_z_scores]), axis=0)


def _build_moment_responses(power_sums: np.ndarray) -> tuple[_Responses, _Responses]:
    """Return the means and the variances from `power_sums` (set, column, power, sample)."""
    row_counts = power_sums[:, :, OBSERVED_COUNT_INDEX]
    raw_moments = divide_safely(np.moveaxis(power_sums[:, :, 1:], 2, 0), row_counts)
    means, second_moments, third_moments, fourth_moments = raw_moments
    squared_means = means * means
    variances = np.maximum(second_moments - squared_means, 0)
    central_fourth_moments = (
        fourth_moments
        - 4 * means * third_moments
        + squared_means * (6 * second_moments - 3 * squared_means)
    )
    dof = np.maximum(row_counts - 1, 0)
    unbiased_variances = variances * row_counts / np.maximum(dof, 1)
    # Two equally frequent values have constant squared deviations, yet their sample variance
    # varies. So the variance of the squares has a lower bound.
    square_variances = np.maximum(central_fourth_moments - variances**2, unbiased_variances**2)
    return (
        _Responses(row_counts, means, variances),
        _Responses(dof, unbiased_variances, square_variances + _ROUNDING_ERROR**2),
    )


def _build_proportion_responses(counts: np.ndarray, totals: np.ndarray) -> _Responses:
    """Return the proportions `counts / totals`, with Bernoulli variances."""
    proportions = np.minimum(divide_safely(counts, totals), 1.0)
    row_counts = np.broadcast_to(totals, proportions.shape)
    return _Responses(row_counts, proportions, proportions * (1 - proportions), is_proportion=True)


def _build_missing_rate_responses(observed_counts: np.ndarray, totals: np.ndarray) -> _Responses:
    """Return the proportions of `totals` that are not among `observed_counts`."""
    return _build_proportion_responses(np.maximum(totals - observed_counts, 0), totals)


def _score_responses(responses: _Responses, design: Design) -> np.ndarray:
    """Return the (unit, ..., pair) z-scores of the (..., sample) `responses`."""
    if not design.has_subjects:
        return np.stack([_score_by_row(responses)] * 2)
    row_counts, means, variances, is_proportion = responses
    group_sizes = row_counts @ design.group_indicators + TINY
    group_means = (row_counts * means) @ design.group_indicators / group_sizes
    group_variances = (row_counts * variances) @ design.group_indicators / group_sizes
    row_z_scores = _score_by_row(
        _Responses(group_sizes, group_means, group_variances, is_proportion)
    )

    first, second = list_group_pairs(design.group_count)
    subject_weights = (row_counts >= 1) * np.minimum(row_counts / _FULL_SUBJECT_ROW_COUNT, 1)
    subject_counts = subject_weights @ design.group_indicators
    min_subject_counts = np.minimum(subject_counts[..., first], subject_counts[..., second])
    row_z_scores[min_subject_counts < _MIN_SUBJECT_COUNT] = np.nan

    subject_z_scores = np.full(row_z_scores.shape, np.nan)
    is_tested = ~np.isnan(row_z_scores).all(axis=-1)
    if is_tested.any():
        subject_z_scores[is_tested] = _score_by_subject(responses.take_subset(is_tested), design)
    subject_z_scores[np.isnan(row_z_scores)] = np.nan
    return np.stack([subject_z_scores, row_z_scores])


def _score_by_row(responses: _Responses) -> np.ndarray:
    """Return the (..., pair) z-scores of the (..., group) `responses`, with the row as the unit."""
    first, second = (
        responses.take_subset((..., groups))
        for groups in list_group_pairs(responses.means.shape[-1])
    )
    is_tested = _is_testable(first, second)
    first = first.take_subset(is_tested)
    second = second.take_subset(is_tested)
    z_scores = np.full(is_tested.shape, np.nan)
    if responses.is_proportion:
        z_scores[is_tested] = score_two_proportions(
            first.means * first.row_counts,
            first.row_counts,
            second.means * second.row_counts,
            second.row_counts,
        )
    else:
        z_scores[is_tested] = _score_two_means(first, second)
    return z_scores


def _is_testable(first: _Responses, second: _Responses) -> np.ndarray:
    """Return where the groups `first` and `second` have enough rows, and are not one constant."""
    has_rows = np.minimum(first.row_counts, second.row_counts) >= MIN_GROUP_ROW_COUNT
    if first.is_proportion:
        success_counts = first.means * first.row_counts + second.means * second.row_counts
        failure_counts = first.row_counts + second.row_counts - success_counts
        return has_rows & (np.minimum(success_counts, failure_counts) >= MIN_GROUP_ROW_COUNT)
    has_variance = np.maximum(first.variances, second.variances) > 2 * _ROUNDING_ERROR**2
    return has_rows & (has_variance | (np.abs(second.means - first.means) > _ROUNDING_ERROR))


def _score_two_means(first: _Responses, second: _Responses) -> np.ndarray:
    """Return the z-scores of a conservative t test between the groups `first` and `second`."""
    first_counts = first.row_counts
    second_counts = second.row_counts
    total_counts = first_counts + second_counts
    dof = total_counts - 2
    # The pooled variance is too small under unequal variances, and Welch's is too small if a group
    # has none of a column's rare values. So the larger one is used.
    squares = first_counts * first.variances + second_counts * second.variances
    pooled_variances = squares / dof * (1 / first_counts + 1 / second_counts)
    welch = compute_welch_variance(
        first.variances, first_counts - 1, second.variances, second_counts - 1
    )
    standard_errors = np.sqrt(np.maximum(pooled_variances, welch.variance) + _ROUNDING_ERROR**2)
    t_statistics = (second.means - first.means) / standard_errors

    # Two small groups of tied values have an unbounded t statistic. The z-score is capped at about
    # that of the smallest permutation p-value, which is 1 over the number of permutations.
    log_permutation_counts = (
        total_counts * np.log(total_counts)
        - first_counts * np.log(first_counts)
        - second_counts * np.log(second_counts)
    )
    max_z_scores = np.sqrt(2) * np.sqrt(log_permutation_counts)
    return np.minimum(convert_t_to_z(t_statistics, dof), max_z_scores)


def _score_by_subject(responses: _Responses, design: Design) -> np.ndarray:
    """Return the (response, pair) z-scores of `responses`, with the subject as the unit."""
    row_counts, means, variances, _ = responses
    is_observed = row_counts >= 1
    weights = row_counts / row_counts.sum(axis=1, keepdims=True)
    deviations = is_observed * (means - np.sum(weights * means, axis=1, keepdims=True))
    # Scaling by the rows' total standard deviation makes the dispersions of different responses
    # comparable, so that they can be moderated together.
    scale = np.sqrt(np.sum(weights * (variances + deviations**2), axis=1, keepdims=True) + TINY)
    row_variances = np.sum(weights * variances, axis=1, keepdims=True) / scale**2
    sampling_variances = np.where(is_observed, row_variances / np.maximum(row_counts, 1), np.inf)
    estimates = fit_linear_model(design, deviations / scale, sampling_variances)
    differences = estimates.compute_differences(*list_group_pairs(design.group_count))
    return convert_p_to_z(differences.compute_p_values())
