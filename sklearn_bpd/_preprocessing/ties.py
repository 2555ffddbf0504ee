"""Dequantization of tied values, which would otherwise form components with zero variance.

Each value is assigned the interval from which it was rounded in its sample, and is resampled within
that interval from a density that follows the slope of the column's histogram.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from sklearn_bpd._preprocessing.censoring import (
    TIE_TOLERANCE,
    CensoringLimits,
    count_distinct_values,
    draw_point_mass_noise,
    find_point_masses,
)
from sklearn_bpd._utils.scaling import EPSILON, sort_observed_values

# A spacing over this many times an adjacent spacing is an empty interval, not a step of the grid.
_MAX_GRID_STEP_RATIO = 1.8
# The rounding of smaller samples cannot be estimated separately, so they are pooled.
_MIN_SAMPLE_ROW_COUNT = 30
# With a lower tie probability, rounding intervals are too short to affect correlations.
_MIN_COARSE_TIE_PROBABILITY = 0.1
# A standardized value this close to another sample's value is not in an empty interval.
_MAX_NEIGHBOR_DISTANCE = 0.05
# Digit preference requires at least this many evenly spaced point masses.
_MIN_PREFERRED_VALUE_COUNT = 4
# The number of stochastic EM iterations that fit the Gaussian copula.
_COPULA_SWEEP_COUNT = 12
# The copula is fitted only with at least this many rows per column.
_MIN_COPULA_ROWS_PER_COLUMN = 10
# Bounds the probability of a rounding interval where it is a denominator.
_MIN_INTERVAL_PROBABILITY = 1e-12


class _RoundingIntervals(NamedTuple):
    """The rounding interval of each value. It has zero length if the value is not tied."""

    bounds: np.ndarray  # (2, row, column): the lower and upper bounds
    cdf_bounds: np.ndarray  # (2, row, column): the column's empirical CDF at those bounds
    log_slopes: np.ndarray  # (row, column): the increase of the log density over the interval
    point_masses: dict[int, np.ndarray]  # by column index, the values that are point masses


def dequantize_ties(
    rows: np.ndarray, sample: np.ndarray, limits: CensoringLimits, rng: Generator
) -> None:
    """Replace the tied values of the standardized `rows` by continuous draws, in place.

    `sample` has each row's sample index. Values at the censoring `limits` are drawn from the tails.
    """
    censoring_signs = limits.compute_censoring_signs(rows)
    original_rows = rows.copy()
    strata = _split_into_strata(sample)
    tie_probabilities = np.array(
        [[_compute_tie_probability(column) for column in rows[stratum].T] for stratum in strata]
    )

    # A column is coarse in a stratum if it is rounded much more there than in another stratum.
    is_coarse = tie_probabilities > _MIN_COARSE_TIE_PROBABILITY
    is_coarse &= tie_probabilities > 2 * tie_probabilities.min(axis=0)
    for stratum, is_coarse_column in zip(strata, is_coarse, strict=True):
        rows[stratum] = _dequantize_stratum(
            rows[stratum], censoring_signs[stratum], np.flatnonzero(is_coarse_column), rng
        )

    is_constant = tie_probabilities == 1
    varies_in_any_stratum = np.any((tie_probabilities > 0) & (tie_probabilities < 1), axis=0)
    for stratum_index, column_index in np.argwhere(is_constant & varies_in_any_stratum):
        stratum = strata[stratum_index]
        observed_rows = stratum[~np.isnan(rows[stratum, column_index])]
        is_censored = censoring_signs[observed_rows, column_index].any()
        if len(observed_rows) >= _MIN_SAMPLE_ROW_COUNT and not is_censored:
            rows[observed_rows, column_index] = _dequantize_constant(
                original_rows[:, column_index], observed_rows, rng
            )

    limits.impute_tail_draws(rows, censoring_signs, rng)


def _split_into_strata(sample: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of each stratum: the pooled small samples, then each large sample."""
    sample_sizes = np.bincount(sample)
    is_large = sample_sizes >= _MIN_SAMPLE_ROW_COUNT
    stratum_labels = np.where(is_large, np.arange(len(sample_sizes)), -1)[sample]
    return [np.flatnonzero(stratum_labels == label) for label in np.unique(stratum_labels)]


def _compute_tie_probability(column: np.ndarray) -> float:
    """Return the probability that two draws from the observed values of `column` are equal."""
    _, counts = count_distinct_values(column)
    return float(counts @ counts / max(counts.sum(), 1) ** 2)


def _dequantize_constant(
    column: np.ndarray, constant_rows: np.ndarray, rng: Generator
) -> np.ndarray:
    """Return new values for `constant_rows`, a stratum in which `column` has a single value.

    The stratum does not determine a grid, so the other values of `column` set the interval.
    """
    value = column[constant_rows[0]]
    other_values = sort_observed_values(np.delete(column, constant_rows))
    distinct_values, counts = count_distinct_values(other_values)
    nearest_index = np.abs(distinct_values - value).argmin()
    nearest_distance = abs(distinct_values[nearest_index] - value)

    is_on_grid = nearest_distance <= TIE_TOLERANCE and counts[nearest_index] > 1
    if is_on_grid and len(distinct_values) > 1:
        grid_steps = _compute_grid_steps(distinct_values)
        lower_step, upper_step = grid_steps[nearest_index : nearest_index + 2]
        return value + rng.uniform(-lower_step / 2, upper_step / 2, len(constant_rows))
    if other_values[0] < value < other_values[-1] and nearest_distance < _MAX_NEIGHBOR_DISTANCE:
        # A failed or imputed channel. Any noise would leave a narrow component, so it is missing.
        return np.full(len(constant_rows), np.nan)
    return value + draw_point_mass_noise(value, len(constant_rows), other_values, rng)


def _dequantize_stratum(
    rows: np.ndarray, censoring_signs: np.ndarray, coarse_columns: np.ndarray, rng: Generator
) -> np.ndarray:
    """Return the `rows` of one stratum, with each tied value resampled in its rounding interval.

    The draws preserve the correlations of the columns with the indices `coarse_columns`.
    """
    # Censored values are drawn later, so most columns have no ties to process here. The copula
    # needs the intervals of all columns.
    sorted_uncensored = np.sort(np.where(censoring_signs, np.nan, rows), axis=0)
    has_ties = (np.diff(sorted_uncensored, axis=0) <= TIE_TOLERANCE).any(axis=0)
    needs_intervals = has_ties | (len(coarse_columns) > 0)
    intervals = _compute_rounding_intervals(rows, np.flatnonzero(needs_intervals))

    # This is the inverse CDF of a log-linear density on [0, 1]. It is undefined at a slope of 0.
    quantiles = _draw_interval_quantiles(intervals.cdf_bounds, coarse_columns, rng)
    log_slopes = np.where(intervals.log_slopes == 0, EPSILON, intervals.log_slopes)
    relative_positions = np.log1p(quantiles * np.expm1(log_slopes)) / log_slopes
    lower_bounds, upper_bounds = intervals.bounds
    dequantized = lower_bounds + (upper_bounds - lower_bounds) * relative_positions

    for column_index, point_masses in intervals.point_masses.items():
        _dequantize_point_masses(
            dequantized[:, column_index],
            rows[:, column_index],
            censoring_signs[:, column_index],
            point_masses,
            rng,
        )
    return dequantized


def _compute_rounding_intervals(rows: np.ndarray, column_indices: np.ndarray) -> _RoundingIntervals:
    """Return the intervals of `rows`. Columns outside `column_indices` are treated as untied."""
    bounds = np.stack([rows, rows])
    cdf_bounds = np.full((2, *rows.shape), 0.5)
    log_slopes = np.zeros(rows.shape)
    point_masses = {}
    for column_index in column_indices:
        column = rows[:, column_index]
        values, counts = count_distinct_values(column)
        if len(values) < 2:
            continue
        observed_rows = np.flatnonzero(~np.isnan(column))
        value_indices = np.searchsorted(values, column[observed_rows], "right") - 1

        # The pseudocounts keep the CDF strictly between 0 and 1.
        cdf = (np.append(0, np.cumsum(counts)) + 0.25) / (len(observed_rows) + 0.5)
        cdf_bounds[0, observed_rows, column_index] = cdf[value_indices]
        cdf_bounds[1, observed_rows, column_index] = cdf[value_indices + 1]

        grid_steps = _compute_grid_steps(values)
        bound_offsets = np.stack([-grid_steps[:-1], grid_steps[1:]]) / 2 * (counts > 1)
        bounds[:, observed_rows, column_index] += bound_offsets[:, value_indices]

        is_contiguous = grid_steps[1:-1] == np.diff(values)
        value_log_slopes = _estimate_log_slopes(counts, is_contiguous)
        log_slopes[observed_rows, column_index] = value_log_slopes[value_indices]

        is_point_mass = find_point_masses(counts)
        if is_point_mass.any():
            point_masses[column_index] = values[is_point_mass]
    return _RoundingIntervals(bounds, cdf_bounds, log_slopes, point_masses)


def _dequantize_point_masses(
    dequantized: np.ndarray,
    column: np.ndarray,
    censoring_signs: np.ndarray,
    point_masses: np.ndarray,
    rng: Generator,
) -> None:
    """Widen `dequantized` in place, in the uncensored rows where `column` is in `point_masses`."""
    tie_masks = [np.abs(column - value) <= TIE_TOLERANCE for value in point_masses]
    other_values = dequantized[~np.any([*tie_masks, np.isnan(column)], axis=0)]
    preferred_step = _detect_digit_preference(point_masses)
    for value, is_tied in zip(point_masses, tie_masks, strict=True):
        if censoring_signs[is_tied].any():
            continue
        tied_count = is_tied.sum()
        if preferred_step:
            dequantized[is_tied] = value + preferred_step * (rng.random(tied_count) - 0.5)
        else:
            dequantized[is_tied] += draw_point_mass_noise(value, tied_count, other_values, rng)


def _detect_digit_preference(point_masses: np.ndarray) -> float:
    """Return the spacing of the sorted `point_masses` if most are evenly spaced, and else 0.

    Even spacing means that a subset of the rows was rounded to that coarser step.
    """
    spacings = np.diff(point_masses)
    is_min_spacing = np.isclose(spacings, spacings.min(initial=np.inf), rtol=1e-3)
    required_count = max(_MIN_PREFERRED_VALUE_COUNT - 1, len(spacings) / 2)
    return float(spacings.min()) if is_min_spacing.sum() >= required_count else 0.0


def _compute_grid_steps(values: np.ndarray) -> np.ndarray:
    """Return the grid step before each of the sorted distinct `values`, and after the last."""
    spacings = np.diff(values)
    padded_spacings = np.concatenate([[np.inf], spacings, [np.inf]])
    adjacent_spacings = np.minimum(padded_spacings[:-2], padded_spacings[2:])
    is_empty_interval = spacings > _MAX_GRID_STEP_RATIO * adjacent_spacings
    grid_steps = np.where(is_empty_interval, adjacent_spacings, spacings)
    return np.concatenate([grid_steps[:1], grid_steps, grid_steps[-1:]])


def _estimate_log_slopes(counts: np.ndarray, is_contiguous: np.ndarray) -> np.ndarray:
    """Return the increase of the log density over each interval, or 0 at a local extremum.

    `counts` has the intervals' row counts, and `is_contiguous` is True where one touches the next.
    """
    previous_counts = np.append(0, counts[:-1] * is_contiguous)
    next_counts = np.append(counts[1:] * is_contiguous, 0)
    is_monotone = (counts - previous_counts) * (next_counts - counts) > 0
    log_slopes = np.log((next_counts + 1) / (previous_counts + 1)) / 2 * is_monotone
    # With a larger slope, the density at the interval's bound would exceed that of the adjacent
    # interval by more than Poisson noise.
    max_counts = np.maximum(np.maximum(previous_counts, next_counts), counts)
    max_log_slopes = 2 * np.log((max_counts + 2 * np.sqrt(max_counts)) / counts)
    return np.clip(log_slopes, -max_log_slopes, max_log_slopes)


def _draw_interval_quantiles(
    cdf_bounds: np.ndarray, coarse_columns: np.ndarray, rng: Generator
) -> np.ndarray:
    """Draw each value's quantile within its interval, given `cdf_bounds` (2, row, column).

    Independent quantiles would attenuate the correlations of a sample that is rounded more than
    the others, and so create a spurious difference between samples. Its `coarse_columns` therefore
    follow a Gaussian copula, fitted by stochastic EM.
    """
    _, row_count, column_count = cdf_bounds.shape
    interval_probabilities = cdf_bounds[1] - cdf_bounds[0]
    quantiles = rng.random((row_count, column_count))
    can_fit_copula = 1 < column_count <= row_count / _MIN_COPULA_ROWS_PER_COLUMN
    if not (len(coarse_columns) and can_fit_copula):
        return quantiles

    latent_bounds = ndtri(cdf_bounds)
    latent = ndtri(cdf_bounds[0] + interval_probabilities * quantiles)
    for _ in range(_COPULA_SWEEP_COUNT):
        precision = np.linalg.inv((latent.T @ latent + np.eye(column_count)) / row_count)
        # Each Gibbs update draws from a truncated conditional Gaussian.
        for column in coarse_columns:
            std = precision[column, column] ** -0.5
            mean = latent[:, column] - latent @ precision[column] * std**2
            lower_cdf, upper_cdf = ndtr((latent_bounds[..., column] - mean) / std)
            uniforms = lower_cdf + (upper_cdf - lower_cdf) * rng.random(row_count)
            latent[:, column] = np.clip(mean + std * ndtri(uniforms), *latent_bounds[..., column])
    denominators = np.maximum(interval_probabilities, _MIN_INTERVAL_PROBABILITY)
    return np.clip((ndtr(latent) - cdf_bounds[0]) / denominators, 0.0, 1.0)
