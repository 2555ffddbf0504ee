"""Standardization of numeric columns that is robust to any number of outliers."""

from dataclasses import dataclass

import numpy as np

from sklearn_bpd._utils.numerics import TINY

# Added to a standard deviation, variance or count that may be zero. It is negligible on the scale
# of standardized values.
EPSILON = 1e-9
# Beyond this many standard deviations, values are soft-clipped: compressed logarithmically.
SOFT_CLIP_THRESHOLD = 20.0
# The threshold if preprocessing is disabled. Beyond it, rounding error dominates a row's
# leave-one-out density.
_MAX_SOFT_CLIP_THRESHOLD = 1000.0
# An excess x over the threshold is mapped to this scale times log(1 + x / scale).
_SOFT_CLIP_SCALE = 5.0
# Bounds the excess that the inverse map expands exponentially.
_MAX_INVERTED_EXCESS = 100.0
# Bounds standardized values, so that their squares do not overflow.
_MAX_STANDARDIZED_VALUE = 1e150
# Bounds interpolated values, so that they stay finite.
_MAX_INTERPOLATED_VALUE = 1e308
# The fraction of a column that is winsorized at each end to estimate its location and scale.
_WINSORIZED_FRACTION = 0.01
# Columns with fewer observed values are not winsorized.
_MIN_WINSORIZED_ROW_COUNT = 10
# An empty interval is compared with at least this many shorter spacings.
_MIN_SPACING_COUNT = 3


@dataclass(frozen=True, eq=False)
class Scaling:
    """A monotone map of each column.

    It shortens long empty intervals, then standardizes, then soft-clips beyond
    `soft_clip_threshold`.
    """

    center: np.ndarray
    scale: np.ndarray
    soft_clip_threshold: float
    # By column index, a (2, knot) array: the endpoints of the empty intervals, and their images.
    knots: dict[int, np.ndarray]

    @classmethod
    def from_values(cls, values: np.ndarray, preprocessing_disabled: bool = False) -> Scaling:
        """Fit the map to `values` (row, column).

        If `preprocessing_disabled` is set, the map is affine as far as float precision allows.
        """
        center = np.zeros(values.shape[1])
        scale = np.zeros(values.shape[1])
        knots = {}
        for column_index, column in enumerate(values.T):
            sorted_values = sort_observed_values(column)
            if not preprocessing_disabled and (column_knots := _compute_knots(sorted_values)).size:
                knots[column_index] = column_knots
                sorted_values = interpolate_piecewise_linear(sorted_values, *column_knots)
            center[column_index], scale[column_index] = estimate_location_scale(sorted_values)
        threshold = _MAX_SOFT_CLIP_THRESHOLD if preprocessing_disabled else SOFT_CLIP_THRESHOLD
        return cls(np.nan_to_num(center), np.where(scale > 0, scale, 1.0), threshold, knots)

    def transform(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `values` (row, column) standardized in a new array, and each row's log Jacobian.

        The Jacobian covers only the observed values of a row.
        """
        standardized = standardize_values(values, self.center, self.scale)
        log_jacobian = np.full(len(standardized), -np.log(self.scale).sum())
        for column_index, (input_knots, output_knots) in self.knots.items():
            column = values[:, column_index]
            shortened = interpolate_piecewise_linear(column, input_knots, output_knots)
            standardized[:, column_index] = standardize_values(
                shortened, self.center[column_index], self.scale[column_index]
            )
            _add_interval_log_slopes(log_jacobian, column, input_knots, output_knots)

        # The negated comparison selects the missing values as well as the outliers.
        rows, columns = np.nonzero(~(np.abs(standardized) <= self.soft_clip_threshold))
        outliers = standardized[rows, columns]
        log_excess = np.log1p((np.abs(outliers) - self.soft_clip_threshold) / _SOFT_CLIP_SCALE)
        magnitudes = self.soft_clip_threshold + _SOFT_CLIP_SCALE * log_excess
        standardized[rows, columns] = np.sign(outliers) * magnitudes
        corrections = np.where(np.isnan(outliers), np.log(self.scale)[columns], -log_excess)
        return standardized, log_jacobian + np.bincount(rows, corrections, len(standardized))

    def inverse_transform(self, standardized: np.ndarray) -> np.ndarray:
        """Return `standardized` (row, column) in the original units, as finite values."""
        is_clipped = np.abs(standardized) > self.soft_clip_threshold
        clipped = standardized[is_clipped]
        excess = np.minimum(np.abs(clipped) - self.soft_clip_threshold, _MAX_INVERTED_EXCESS)
        expanded_excess = _SOFT_CLIP_SCALE * np.expm1(excess / _SOFT_CLIP_SCALE)
        unclipped = standardized.copy()
        unclipped[is_clipped] += np.sign(clipped) * (expanded_excess - excess)

        with np.errstate(over="ignore"):
            values = unclipped * self.scale + self.center
        if not np.isfinite(values).all():
            values = np.nan_to_num(values)
        for column_index, (input_knots, output_knots) in self.knots.items():
            values[:, column_index] = interpolate_piecewise_linear(
                values[:, column_index], output_knots, input_knots
            )
        return values


def standardize_values(values: np.ndarray, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return `(values - center) / scale` as a new array whose squares do not overflow."""
    with np.errstate(over="ignore"):
        standardized = np.subtract(values, center, order="C")
        standardized /= scale
    return np.clip(
        standardized, -_MAX_STANDARDIZED_VALUE, _MAX_STANDARDIZED_VALUE, out=standardized
    )


def center_columns(values: np.ndarray) -> np.ndarray:
    """Return `values` (row, column) minus the column means, with 0 for missing values."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values - values.sum(axis=0) / max(len(values), 1)
    means = np.nansum(values, axis=0) / (~is_missing).sum(axis=0).clip(1)
    return np.where(is_missing, 0.0, values - means)


def sort_observed_values(column: np.ndarray) -> np.ndarray:
    """Return the sorted values of `column`, without the missing values."""
    sorted_values = np.sort(column)
    return sorted_values[: np.searchsorted(sorted_values, np.nan)]


def estimate_location_scale(sorted_values: np.ndarray) -> tuple[float, float]:
    """Return the winsorized mean and standard deviation of `sorted_values`.

    The standard deviation is 0 if the values are equal up to rounding error. Without any values,
    the mean is NaN.
    """
    value_count = len(sorted_values)
    if value_count == 0:
        return np.nan, 0.0
    winsorized_count = 0
    if value_count >= _MIN_WINSORIZED_ROW_COUNT:
        winsorized_count = int(np.ceil(_WINSORIZED_FRACTION * value_count))
    # If the winsorized values are constant, the full range is used.
    for clipped_count in (winsorized_count, 0):
        lower = sorted_values[clipped_count]
        upper = sorted_values[-1 - clipped_count]
        # Halving first prevents overflow.
        midpoint = lower / 2 + upper / 2
        half_range = upper / 2 - lower / 2
        if half_range > 2 * np.spacing(abs(midpoint)):
            normalized = (np.clip(sorted_values, lower, upper) - midpoint) / half_range
            return midpoint + half_range * normalized.mean(), half_range * normalized.std()
    return midpoint, 0.0


def find_empty_intervals(
    sorted_values: np.ndarray, ratio: float = 1.0, min_spacing_count: int = _MIN_SPACING_COUNT
) -> tuple[np.ndarray, float]:
    """Find the spacings of `sorted_values` that exceed `ratio` times the sum of all shorter ones.

    At least `min_spacing_count` spacings must be shorter. Returns the index of the value before
    each such empty interval, and the total length of the shorter spacings.
    """
    # Halving first prevents overflow.
    half_spacings = np.diff(sorted_values / 2)
    sorted_spacings = np.sort(half_spacings[half_spacings > 0])
    cumulative_spacings = np.cumsum(sorted_spacings)
    # The shorter half is never a candidate. Otherwise every spacing of a column with few distinct
    # values could be an empty interval.
    first_candidate = max(min_spacing_count, len(sorted_spacings) // 2)
    shorter_totals = cumulative_spacings[first_candidate - 1 : -1]
    long_indices = np.flatnonzero(sorted_spacings[first_candidate:] / ratio > shorter_totals)
    if not len(long_indices):
        return long_indices, 0.0
    first_long = first_candidate + long_indices[0]
    start_indices = np.flatnonzero(half_spacings >= sorted_spacings[first_long])
    return start_indices, 2 * cumulative_spacings[first_long - 1]


def interpolate_piecewise_linear(
    values: np.ndarray, input_knots: np.ndarray, output_knots: np.ndarray
) -> np.ndarray:
    """Map `values` linearly between `input_knots` and `output_knots`, with slope 1 outside them."""
    # Halving first prevents overflow.
    half_excess = values / 2 - np.clip(values, input_knots[0], input_knots[-1]) / 2
    with np.errstate(over="ignore"):
        half_interpolated = np.interp(values / 2, input_knots / 2, output_knots / 2)
        mapped = 2 * (half_interpolated + half_excess)
    return np.clip(mapped, -_MAX_INTERPOLATED_VALUE, _MAX_INTERPOLATED_VALUE)


def _compute_knots(sorted_values: np.ndarray) -> np.ndarray:
    """Return the (2, knot) input and output knots that shorten the empty intervals.

    Each interval shrinks to the length that `sorted_values` occupy. The median is unchanged.
    """
    start_indices, occupied_length = find_empty_intervals(sorted_values)
    if not len(start_indices):
        return np.zeros((2, 0))
    input_knots = np.column_stack(
        [sorted_values[start_indices], sorted_values[start_indices + 1]]
    ).ravel()
    # The segments alternate between empty intervals and occupied ones, which keep their length.
    segment_lengths = np.full(len(input_knots) - 1, occupied_length)
    segment_lengths[1::2] = input_knots[2::2] - input_knots[1:-1:2]
    output_knots = np.append(0.0, np.cumsum(segment_lengths))
    below_median_count = int(np.searchsorted(start_indices, len(sorted_values) // 2))
    fixed_knot = min(2 * below_median_count, len(input_knots) - 1)
    output_knots = output_knots - output_knots[fixed_knot] + input_knots[fixed_knot]
    return np.stack([input_knots, output_knots])


def _add_interval_log_slopes(
    log_jacobian: np.ndarray, column: np.ndarray, input_knots: np.ndarray, output_knots: np.ndarray
) -> None:
    """Add the map's log slope to `log_jacobian` where `column` is inside a shortened interval."""
    for start in range(0, len(input_knots), 2):
        interval = slice(start, start + 2)
        slope = np.ptp(output_knots[interval] / 2) / np.ptp(input_knots[interval] / 2)
        is_inside = (column > input_knots[start]) & (column < input_knots[start + 1])
        log_jacobian[is_inside] += np.log(max(slope, TINY))
