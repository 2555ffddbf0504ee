"""Point masses: values that are far more frequent than their neighbors, such as detection limits.

A point mass at a column's minimum or maximum is treated as the censored tail beyond that limit.
If it has too many rows to be the tail of the adjacent values, it is a separate population, and is
given a small variance.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from sklearn_bpd._utils.scaling import sort_observed_values

# Standardized values that differ by at most this much are tied.
TIE_TOLERANCE = 1e-9
# A point mass has at least this many times the rows of each adjacent value.
_MIN_POINT_MASS_RATIO = 5
# The corresponding ratio for a point mass at the minimum or maximum of a column.
_MIN_CENSORING_RATIO = 2
# A point mass has at least this many rows.
_MIN_POINT_MASS_ROW_COUNT = 5
# A point mass has at least this fraction of the observed values of its column.
_MIN_POINT_MASS_FRACTION = 0.002
# Among fewer distinct values, a frequent one is only a population with a small variance.
_MIN_DISTINCT_COUNT_FOR_POINT_MASS = 12
# The corresponding count for a point mass at the minimum or maximum of a column.
_MIN_DISTINCT_COUNT_FOR_CENSORING = 5
# A tail is fitted to at least this many adjacent rows, if the column has them.
_MIN_ADJACENT_ROW_COUNT = 4 * _MIN_POINT_MASS_ROW_COUNT
# Bounds the increase of the density next to a censored tail. Over as many rows as the tail has,
# a log-concave density at most doubles.
_MAX_DENSITY_INCREASE = 3.0
# The scale of a separate population's point mass, relative to the dispersion of the adjacent rows.
_SEPARATE_SCALE_RATIO = 0.25
# The length of a tail is measured to the point beyond which this fraction of it lies.
_TAIL_LENGTH_SURVIVAL = 0.3
# Bounds a tail's length relative to the uncensored values, if jitter smooths the discontinuity.
_MAX_JITTERED_TAIL_RATIO = 0.3


@dataclass(frozen=True, eq=False)
class CensoringLimits:
    """The censoring limits of standardized columns, and the Gaussian tails beyond them.

    Each array has shape (2, column): the lower limits, then the upper limits.
    """

    value: np.ndarray  # infinite where the column is not censored
    tail_start: (
        np.ndarray
    )  # the boundary between the rounding intervals of the limit and the next value
    tail_probability: np.ndarray  # the probability of the tail under its Gaussian
    tail_scale: np.ndarray  # the standard deviation of that Gaussian
    max_tail_scale: (
        np.ndarray
    )  # the scale at which the tail is as long as the uncensored values extend

    @classmethod
    def from_standardized(cls, standardized: np.ndarray) -> CensoringLimits:
        """Detect the limits of `standardized` (row, column), and fit their tails.

        A column without observed values has no limits.
        """
        shape = (2, standardized.shape[1])
        limit_values = np.outer([-np.inf, np.inf], np.ones(shape[1]))
        tail_starts = np.zeros(shape)
        tail_probabilities = np.full(shape, 0.5)
        tail_scales = np.zeros(shape)
        max_tail_scales = np.zeros(shape)
        for column_index, column in enumerate(standardized.T):
            sorted_values = sort_observed_values(column)
            if len(sorted_values) == 0:
                continue
            for side, sign in enumerate((1, -1)):
                # Reflection turns an upper limit into a lower limit.
                ascending = sign * sorted_values[::sign]
                tail = _detect_censored_tail(ascending - ascending[0])
                if tail is None:
                    continue
                limit_values[side, column_index] = sign * ascending[0]
                tail_starts[side, column_index] = sign * (ascending[0] + tail.start)
                tail_probabilities[side, column_index] = tail.probability
                tail_scales[side, column_index] = tail.scale
                max_tail_scales[side, column_index] = tail.max_scale
        return cls(limit_values, tail_starts, tail_probabilities, tail_scales, max_tail_scales)

    def shorten_tails(self) -> CensoringLimits:
        """Return a copy with the shorter tails that jittered rows use.

        The full tail of a large point mass would dominate the variance of its column.
        """
        return replace(
            self,
            tail_scale=np.minimum(self.tail_scale, _MAX_JITTERED_TAIL_RATIO * self.max_tail_scale),
        )

    def compute_censoring_signs(self, standardized: np.ndarray) -> np.ndarray:
        """Return -1 where `standardized` is left-censored, 1 where right-censored, and else 0."""
        is_left_censored = standardized <= self.value[0] + TIE_TOLERANCE
        is_right_censored = standardized >= self.value[1] - TIE_TOLERANCE
        return is_right_censored.view(np.int8) - is_left_censored.view(np.int8)

    def impute_tail_draws(
        self, standardized: np.ndarray, censoring_signs: np.ndarray, rng: Generator
    ) -> None:
        """Replace the values of `standardized` with nonzero `censoring_signs` by tail draws."""
        rows, columns = np.nonzero(censoring_signs)
        signs = censoring_signs[rows, columns]
        sides = (signs > 0).astype(np.intp)
        distances = _compute_tail_distance(
            self.tail_probability[sides, columns],
            self.tail_scale[sides, columns],
            1 - rng.random(len(rows)),
        )
        standardized[rows, columns] = self.tail_start[sides, columns] + signs * distances

    def impute_tail_medians(self, standardized: np.ndarray) -> None:
        """Replace the censored values of `standardized` by the medians of their tails, in place.

        A value that is already beyond the median is unchanged.
        """
        if not np.isfinite(self.value).any():
            return
        medians = self.tail_start + [[-1], [1]] * _compute_tail_distance(
            self.tail_probability, self.tail_scale, 0.5
        )
        signs = self.compute_censoring_signs(standardized)
        np.minimum(standardized, medians[0], out=standardized, where=signs < 0)
        np.maximum(standardized, medians[1], out=standardized, where=signs > 0)


class _Tail(NamedTuple):
    """One censored tail. See `CensoringLimits` for the fields."""

    start: float  # as a distance from the limit
    probability: float
    scale: float
    max_scale: float


def count_distinct_values(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values of the standardized `column`, and their row counts."""
    sorted_values = sort_observed_values(column)
    is_boundary = np.ones(len(sorted_values) + 1, dtype=bool)
    is_boundary[1:-1] = sorted_values[1:] - sorted_values[:-1] > TIE_TOLERANCE
    boundaries = is_boundary.nonzero()[0]
    return sorted_values[boundaries[:-1]], boundaries[1:] - boundaries[:-1]


def find_point_masses(counts: np.ndarray) -> np.ndarray:
    """Return a mask of the point masses, given the row `counts` of sorted distinct values."""
    padded_counts = np.concatenate([[0], counts, [0]])
    expected_counts = _MIN_POINT_MASS_RATIO * np.maximum(padded_counts[:-2], padded_counts[2:])
    has_enough_values = len(counts) >= _MIN_DISTINCT_COUNT_FOR_POINT_MASS
    return _is_excess_count(counts, expected_counts, counts.sum()) & has_enough_values


def draw_point_mass_noise(
    value: float, tied_count: int, other_values: np.ndarray, rng: Generator
) -> np.ndarray:
    """Draw additive noise for the `tied_count` rows of a point mass at `value`.

    The point mass is not a limit of the full column, but may lie outside the range of
    `other_values`, the values that it is compared with. In that case the noise is a tail.
    """
    if len(other_values) == 0:
        return np.zeros(tied_count)
    distances = np.sort(np.abs(other_values - value))
    if other_values.min() > value or other_values.max() < value:
        tail = _fit_tail(distances, tied_count, 0.0)
        survival = 1 - rng.random(tied_count)
        direction = np.sign(value - other_values[0])
        return direction * _compute_tail_distance(tail.probability, tail.scale, survival)

    adjacent_distances = distances[:tied_count]
    if _is_separate_population(adjacent_distances, tied_count):
        std = min(_compute_separate_scale(adjacent_distances), adjacent_distances[0] / 4)
    else:
        std = _compute_root_mean_square(adjacent_distances)
    return std * rng.standard_normal(tied_count)


def _is_excess_count(
    count: np.ndarray | int, expected_count: np.ndarray | int, row_count: int
) -> np.ndarray:
    """Return whether `count` is two Poisson standard deviations above `expected_count`.

    It must also reach the minimum size of a point mass in a column of `row_count` values.
    """
    min_count = max(_MIN_POINT_MASS_ROW_COUNT, _MIN_POINT_MASS_FRACTION * row_count)
    return count >= np.maximum(expected_count + 2 * np.sqrt(expected_count), min_count)


def _detect_censored_tail(distances: np.ndarray) -> _Tail | None:
    """Return the tail for a point mass at the first of the sorted `distances`, which is 0.

    Returns None if there is no point mass.
    """
    tied_count = int(np.searchsorted(distances, TIE_TOLERANCE))
    if tied_count < _MIN_POINT_MASS_ROW_COUNT or tied_count == len(distances):
        return None
    values, counts = count_distinct_values(distances[tied_count:])
    is_point_mass = _is_excess_count(tied_count, _MIN_CENSORING_RATIO * counts[0], len(distances))
    if not is_point_mass or len(values) + 1 < _MIN_DISTINCT_COUNT_FOR_CENSORING:
        return None

    # The uncensored rows may be rounded, so ties are spaced evenly over their rounding intervals.
    grid_step = min(values[0], values[1] - values[0])
    first_indices = np.cumsum(counts) - counts
    tie_ranks = np.arange(counts.sum()) - first_indices.repeat(counts)
    relative_offsets = (tie_ranks + 0.5) / counts.repeat(counts) - 0.5
    untied_values = values.repeat(counts) + grid_step * relative_offsets
    tail_start = grid_step / 2
    return _fit_tail(np.sort(untied_values) - tail_start, tied_count, tail_start)


def _fit_tail(distances: np.ndarray, tied_count: int, tail_start: float) -> _Tail:
    """Fit a tail of `tied_count` rows to the other rows' sorted `distances` from `tail_start`."""
    adjacent_distances = distances[: max(tied_count, _MIN_ADJACENT_ROW_COUNT)]
    if _is_separate_population(adjacent_distances, tied_count):
        return _Tail(tail_start, 0.5, _compute_separate_scale(adjacent_distances), np.inf)

    # The Gaussian matches two quantiles: the start of the tail, and the median adjacent row.
    rank_denominator = tied_count + len(distances) + 1
    median_rank = (len(adjacent_distances) + 1) // 2
    probability = tied_count / rank_denominator
    z_difference = ndtri((tied_count + median_rank) / rank_denominator) - ndtri(probability)
    scale = adjacent_distances[median_rank - 1] / z_difference
    unit_tail_length = _compute_tail_distance(probability, 1.0, _TAIL_LENGTH_SURVIVAL)
    max_scale = _compute_root_mean_square(distances) / unit_tail_length
    return _Tail(tail_start, probability, min(scale, max_scale), max_scale)


def _is_separate_population(distances: np.ndarray, tied_count: int) -> bool:
    """Return whether the density next to a point mass is far lower than slightly farther away.

    `distances` are those of the adjacent rows, sorted. The point mass has `tied_count` rows.
    """
    adjacent_count = min(len(distances), tied_count)
    nearest_count = max(adjacent_count // 10, 1)
    # Two Poisson standard deviations make this a lower bound on the spacing of the nearest rows.
    nearest_spacing = distances[nearest_count - 1] / (nearest_count + 2 * nearest_count**0.5)
    interquartile_range = distances[3 * adjacent_count // 4] - distances[adjacent_count // 4]
    max_spacing = _MAX_DENSITY_INCREASE * interquartile_range / (adjacent_count / 2)
    return bool(nearest_spacing > max_spacing)


def _compute_tail_distance(probability: Any, scale: Any, survival: Any) -> Any:
    """Return the distance from the start of a tail beyond which the fraction `survival` of it lies.

    The tail has the given `probability` under a Gaussian with standard deviation `scale`.
    """
    return scale * (ndtri(probability) - ndtri(probability * survival))


def _compute_separate_scale(distances: np.ndarray) -> float:
    """Return the scale for a separate population, from the adjacent rows' sorted `distances`."""
    return _SEPARATE_SCALE_RATIO * _compute_root_mean_square(distances - distances[0])


def _compute_root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
