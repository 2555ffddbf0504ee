"""Sums over each sample's rows in each leaf, from which changes within any cluster are tested.

Tests use each column's normal scores (the rank-based inverse normal transform), so they depend on
neither its units nor its tails.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from sklearn_bpd._comparison.correlations import sum_pair_products
from sklearn_bpd._comparison.description import Description, stack_measured_columns
from sklearn_bpd._comparison.memberships import Memberships
from sklearn_bpd._input.table import Table
from sklearn_bpd._utils.jit import kernel
from sklearn_bpd._utils.scaling import sort_observed_values

# The last axis of the power sums has the normal score to the powers 0 to 4, and then the
# standardized value to the powers 1 and 2.
SCORE_POWER_COUNT = 5
OBSERVED_COUNT_INDEX = 0
VALUE_SUM_INDEX = 5
SQUARED_VALUE_SUM_INDEX = 6
_POWER_SUM_COUNT = 7
# The binary search of the knots requires a power of two.
_KNOT_COUNT = 128
# Bounds the subsample from which the knots are computed.
_MAX_KNOT_ROW_COUNT = 20_000
# Bounds standardized values, so that sums of their squares do not overflow.
_MAX_STANDARDIZED_VALUE = 1e100
# The power sums are stored in float32 if there are more samples than this. With few samples, its
# rounding error could exceed the differences that millions of rows can detect.
_MAX_FLOAT64_SAMPLE_COUNT = 12
# Bounds the power sums that are stored in float32.
_MAX_FLOAT32_SUM = 1e37


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over rows, weighted by their memberships."""

    power_sums: np.ndarray  # (sample, leaf, measured column, power)
    level_sums: list[np.ndarray]  # for each categorical column, (sample, leaf, level)
    column_pairs: np.ndarray  # (component, column pair, 2): the indices of two measured columns
    product_sums: (
        np.ndarray
    )  # (sample, component, column pair, 3): their product to the powers 0 to 2


def compute_normal_score_knots(values: np.ndarray) -> np.ndarray:
    """Return the (column, 2, knot) knots of the normal score transform of `values` (row, column).

    The middle axis has half of a value, so that differences do not overflow, and its normal score.
    Tied values have their midrank.
    """
    knots = np.empty((values.shape[1], 2, _KNOT_COUNT))
    stride = 1 + len(values) // _MAX_KNOT_ROW_COUNT
    for column_index, column in enumerate(values[::stride].T):
        sorted_values = np.zeros(1) if np.isnan(column).all() else sort_observed_values(column)
        value_count = len(sorted_values)
        max_score = -ndtri(0.5 / value_count)
        positions = ndtr(np.linspace(-max_score, max_score, _KNOT_COUNT)) * value_count
        knot_values = sorted_values[positions.astype(int)]
        lower_ranks = np.searchsorted(sorted_values, knot_values, "left")
        upper_ranks = np.searchsorted(sorted_values, knot_values, "right")
        knots[column_index, 0] = knot_values / 2
        knots[column_index, 1] = ndtri((lower_ranks + upper_ranks) / (2 * value_count))
    return knots


def compute_normal_scores(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the normal scores of `values` (row, column) under `knots`, NaN where missing."""
    scores = np.empty(values.shape, dtype=np.float32)
    _interpolate_scores(np.require(values, requirements=["C", "W"]), knots, scores)
    return scores


@kernel
def _interpolate_scores(values: np.ndarray, knots: np.ndarray, scores: np.ndarray) -> None:
    """Write the linear interpolation of `values` between `knots` to `scores`.

    The binary search is branchless. That of `np.interp` is several times slower on shuffled rows.
    """
    for row in range(len(values)):
        for column in range(len(knots)):
            half_value = values[row, column] / 2
            lower = 0
            step = _KNOT_COUNT // 2
            while step:
                lower += step * (knots[column, 0, lower + step] <= half_value)
                step //= 2
            upper = min(lower + 1, _KNOT_COUNT - 1)
            width = knots[column, 0, upper] - knots[column, 0, lower]
            fraction = max(half_value - knots[column, 0, lower], 0.0) / width if width > 0 else 0.0
            score = (1 - fraction) * knots[column, 1, lower] + fraction * knots[column, 1, upper]
            scores[row, column] = np.nan if np.isnan(half_value) else score


def sum_moments(
    table: Table,
    scores: np.ndarray,
    memberships: Memberships,
    components: np.ndarray,
    description: Description,
    level_counts: list[int],
    sample_count: int,
) -> Moments:
    """Return the sums of the columns of `table` over the entries of `memberships`.

    `scores` has the (row, measured column) normal scores, `components` each leaf's component, and
    `level_counts` each categorical column's number of levels. `description` supplies the center and
    the scale of the standardized values.
    """
    rows, leaves, weights = memberships.apply_weights(table.weights)
    leaf_count = len(components)
    # A stratum is one leaf in one sample.
    strata = table.sample[rows] * np.int64(leaf_count) + leaves
    stratum_count = sample_count * leaf_count

    stratum_sums = np.zeros((stratum_count, scores.shape[1], _POWER_SUM_COUNT))
    values = np.require(stack_measured_columns(table), requirements=["C", "W"])
    center = np.array(description.center)
    scale = np.where(description.scale > 0, description.scale, 1.0)
    _accumulate_powers(values, scores, center, scale, rows, strata, weights, stratum_sums)
    power_sums = stratum_sums.reshape(sample_count, leaf_count, *stratum_sums.shape[1:])
    if sample_count > _MAX_FLOAT64_SAMPLE_COUNT:
        power_sums = np.clip(power_sums, -_MAX_FLOAT32_SUM, _MAX_FLOAT32_SUM).astype(np.float32)

    level_sums = []
    for codes, level_count in zip(table.categorical.T, level_counts, strict=True):
        # The first bin of a stratum collects the missing values, whose code is -1.
        bin_count = level_count + 1
        sums = np.bincount(strata * bin_count + codes[rows] + 1, weights, stratum_count * bin_count)
        level_sums.append(sums.reshape(sample_count, leaf_count, -1)[..., 1:].astype(np.float32))

    column_pairs, product_sums = sum_pair_products(
        scores, table, memberships, components, sample_count
    )
    return Moments(power_sums, level_sums, column_pairs, product_sums)


@kernel
def _accumulate_powers(
    values: np.ndarray,
    scores: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    rows: np.ndarray,
    strata: np.ndarray,
    weights: np.ndarray,
    power_sums: np.ndarray,
) -> None:
    """Add the powers of the observed `scores` and standardized `values` to `power_sums`.

    `rows`, `strata` and `weights` have shape (entry,), and `power_sums` (stratum, column, power).
    """
    for entry in range(len(rows)):
        row = rows[entry]
        sums = power_sums[strata[entry]]
        for column in range(scores.shape[1]):
            score = scores[row, column]
            term = np.float64(weights[entry])
            if not np.isnan(score):
                value = (values[row, column] - center[column]) / scale[column]
                value = max(min(value, _MAX_STANDARDIZED_VALUE), -_MAX_STANDARDIZED_VALUE)
                sums[column, VALUE_SUM_INDEX] += term * value
                sums[column, SQUARED_VALUE_SUM_INDEX] += term * value * value
                for power in range(SCORE_POWER_COUNT):
                    sums[column, power] += term
                    term *= score
