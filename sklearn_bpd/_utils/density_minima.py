"""Detection of statistically significant local minima in a univariate kernel density estimate."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_bpd._utils.jit import allocating_kernel, inner
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.scaling import EPSILON

# The density estimate smooths a histogram with this many bins per bandwidth.
_BINS_PER_BANDWIDTH = 2
# Bounds the number of bins in the search interval.
_MAX_BIN_COUNT = 600
# The Gaussian kernel is truncated at this many bins, and the histogram is padded by as many.
_KERNEL_RADIUS = 3 * _BINS_PER_BANDWIDTH
# The bandwidth for a column, in standard deviations.
_COLUMN_BANDWIDTH = 0.2
# A column is searched within this many standard deviations of its mean.
_COLUMN_SEARCH_RADIUS = 12


class DensityMinimum(NamedTuple):
    """A local minimum of a density."""

    # The density at the minimum over that at the lower of the two modes; 1 if there is no minimum.
    density_ratio: float
    position: float


def find_density_minimum(
    values: np.ndarray,
    row_weights: np.ndarray,
    bounds: tuple[float, float],
    bandwidth: float,
    min_z_score: float,
    min_side_fraction: float = 0.0,
) -> DensityMinimum:
    """Return the density minimum of `values` with the lowest density ratio within `bounds`.

    The density is estimated with `row_weights` and a Gaussian kernel of the given `bandwidth`.
    A minimum must be `min_z_score` standard errors below the modes, and have at least
    `min_side_fraction` of the weight on either side. Missing values are ignored.
    """
    grids = np.array([[*bounds, bandwidth]])
    return _find_minima(values[None], row_weights, grids, min_z_score, min_side_fraction)[0]


def find_column_density_minima(
    values: np.ndarray, row_weights: np.ndarray, min_z_score: float, min_side_fraction: float = 0.0
) -> list[DensityMinimum]:
    """Return the result of `find_density_minimum` for each column of `values` (row, column).

    The bounds and the bandwidth are set from the column's mean and standard deviation.
    """
    columns = np.ascontiguousarray(values.T)
    grids = _compute_column_grids(columns, row_weights)
    return _find_minima(columns, row_weights, grids, min_z_score, min_side_fraction)


def _find_minima(
    columns: np.ndarray,
    row_weights: np.ndarray,
    grids: np.ndarray,
    min_z_score: float,
    min_side_fraction: float,
) -> list[DensityMinimum]:
    """Call `_search_columns`, and convert each row of its result to a named tuple."""
    columns = np.ascontiguousarray(columns)
    minima = _search_columns(columns, row_weights, grids, min_z_score, min_side_fraction)
    return list(map(DensityMinimum._make, minima.tolist()))


@allocating_kernel
def _compute_column_grids(columns: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Return the lower bound, upper bound and bandwidth for each of `columns` (column, row)."""
    grids = np.zeros((len(columns), 3))
    for column_index in range(len(columns)):
        values = columns[column_index]
        weight_sum = TINY
        mean = 0.0
        for row in range(len(row_weights)):
            if not math.isnan(values[row]):
                weight_sum += row_weights[row]
                mean += row_weights[row] * values[row]
        mean /= weight_sum

        sum_of_squares = 0.0
        for row in range(len(row_weights)):
            if not math.isnan(values[row]):
                sum_of_squares += row_weights[row] * (values[row] - mean) ** 2
        std = math.sqrt(sum_of_squares / weight_sum) + EPSILON

        grids[column_index, 0] = mean - _COLUMN_SEARCH_RADIUS * std
        grids[column_index, 1] = mean + _COLUMN_SEARCH_RADIUS * std
        grids[column_index, 2] = _COLUMN_BANDWIDTH * std
    return grids


@allocating_kernel
def _search_columns(
    columns: np.ndarray,
    row_weights: np.ndarray,
    grids: np.ndarray,
    min_z_score: float,
    min_side_fraction: float,
) -> np.ndarray:
    """Return the density ratio and position of the minimum of each of `columns` (column, row).

    `grids` (column, 3) has the lower bound, the upper bound and the bandwidth.
    """
    minima = np.zeros((len(columns), 2))
    for column_index in range(len(columns)):
        lower_bound = grids[column_index, 0]
        interval_length = grids[column_index, 1] - lower_bound
        bandwidth = grids[column_index, 2]
        bin_width = max(bandwidth / _BINS_PER_BANDWIDTH, interval_length / _MAX_BIN_COUNT)
        bin_count = int(interval_length / bin_width) + 1

        histogram = np.zeros((2, bin_count + 2 * _KERNEL_RADIUS))
        weight_below, weight_sum = _fill_histogram(
            columns[column_index], row_weights, lower_bound, bin_width, histogram
        )
        density = np.zeros(bin_count)
        variance = np.zeros(bin_count)
        _smooth_histogram(histogram, density, variance)
        density_ratio, bin_index = _find_minimum_bin(
            density,
            variance,
            histogram[0, _KERNEL_RADIUS:],
            weight_below,
            weight_sum,
            min_z_score,
            min_side_fraction,
        )
        minima[column_index, 0] = density_ratio
        minima[column_index, 1] = lower_bound + bin_width * bin_index
    return minima


@inner
def _fill_histogram(
    values: np.ndarray,
    row_weights: np.ndarray,
    lower_bound: float,
    bin_width: float,
    histogram: np.ndarray,
) -> tuple[float, float]:
    """Add the `row_weights` of `values`, and their squares, to `histogram` (2, padded bin).

    The first bin after the padding is centered on `lower_bound`. Returns the weight below that bin,
    and the weight of all observed values.
    """
    weight_below = 0.0
    weight_sum = 0.0
    for row in range(len(values)):
        position = (values[row] - lower_bound) / bin_width + _KERNEL_RADIUS + 0.5
        if 0.0 <= position < histogram.shape[1]:
            histogram[0, int(position)] += row_weights[row]
            histogram[1, int(position)] += row_weights[row] ** 2
        weight_below += row_weights[row] * (position < _KERNEL_RADIUS)
        weight_sum += row_weights[row] * (not math.isnan(position))
    return weight_below, weight_sum


@inner
def _smooth_histogram(histogram: np.ndarray, density: np.ndarray, variance: np.ndarray) -> None:
    """Add the Gaussian convolution of `histogram` to `density`, and its variance to `variance`."""
    for lag in range(2 * _KERNEL_RADIUS + 1):
        kernel_weight = math.exp(-0.5 * ((lag - _KERNEL_RADIUS) / _BINS_PER_BANDWIDTH) ** 2)
        for bin_index in range(len(density)):
            density[bin_index] += kernel_weight * histogram[0, bin_index + lag]
            variance[bin_index] += kernel_weight * kernel_weight * histogram[1, bin_index + lag]


@inner
def _find_minimum_bin(
    density: np.ndarray,
    variance: np.ndarray,
    bin_weights: np.ndarray,
    weight_below: float,
    weight_sum: float,
    min_z_score: float,
    min_side_fraction: float,
) -> tuple[float, int]:
    """Return the lowest significant ratio of `density` to the lower mode, and the index of its bin.

    The two modes are the highest bins on either side. `weight_below` is the part of `weight_sum`
    below the first of `bin_weights`. A run of bins with zero density gives its middle bin.
    """
    min_ratio = 1.0
    run_start = run_end = 0
    left_mode = right_mode = 0
    for bin_index in range(len(density) - 1):
        weight_below += bin_weights[bin_index]
        if density[bin_index] > density[left_mode]:
            left_mode = bin_index
        if right_mode <= bin_index:
            right_mode = bin_index + 1
            for candidate in range(bin_index + 2, len(density)):
                if density[candidate] > density[right_mode]:
                    right_mode = candidate
        lower_mode = left_mode if density[left_mode] < density[right_mode] else right_mode

        standard_error = math.sqrt(variance[lower_mode] + variance[bin_index])
        is_significant = density[lower_mode] - density[bin_index] > min_z_score * standard_error
        smaller_side_weight = min(weight_below, weight_sum - weight_below)
        if is_significant and smaller_side_weight >= min_side_fraction * weight_sum:
            ratio = density[bin_index] / density[lower_mode]
            if ratio < min_ratio:
                min_ratio = ratio
                run_start = run_end = bin_index
            elif density[bin_index] == 0.0 and run_end == bin_index - 1:
                run_end = bin_index
    return min_ratio, (run_start + run_end) // 2
