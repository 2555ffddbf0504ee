"""The sufficient statistics of `DiagonalState`, and their conjugate posterior."""

from typing import NamedTuple

import numpy as np

from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.simd import Lanes, load, store

# Terms of `DiagonalArrays.statistics`, all over the observed values of a column.
OBSERVED_COUNT, WEIGHT_SUM, WEIGHTED_MEAN, SCATTER = range(4)
# Terms of `DiagonalArrays.cache`. PRECISION is the inverse of the posterior scale. LOG_CONSTANT is
# the predictive's log normalizing constant, and LOO_LOG_CONSTANT is its leave-one-out value.
MEAN, PRECISION, KAPPA, DOF, LOG_CONSTANT, LOO_LOG_CONSTANT = range(6)
# Terms of `DiagonalArrays.base_moments`.
BASE_MEAN, BASE_SCALE = range(2)
# Terms of `DiagonalArrays.row_summaries`.
SQUARED_DISTANCE, MISSING_COUNT = range(2)


class DiagonalArrays(NamedTuple):
    """The fields of `DiagonalState`.

    Each call copies the tuple, so an additional field slows the updates of the random effects.
    """

    values: np.ndarray  # (row, chunk of columns, lane), NaN where missing
    row_samples: np.ndarray  # (row,): sample indices
    row_weights: np.ndarray  # (row,), all 1 for Gaussian components
    base: np.ndarray  # one BASE_DTYPE record
    base_moments: np.ndarray  # (2, chunk of columns, lane)
    statistics: np.ndarray  # (slot, 4, chunk of columns, lane)
    cache: np.ndarray  # (block, column, 6, lane)
    terms: np.ndarray  # (6, lane), scratch
    drawn_parameters: np.ndarray  # (slot, 2, chunk of columns, lane): MEAN and PRECISION
    # Random effects. Without them the sample axis is empty.
    sample_moments: np.ndarray  # (sample, block, column, 2, lane): mean and weight sum
    drawn_sample_means: np.ndarray  # (slot, sample, chunk of columns, lane)
    sample_summaries: np.ndarray  # (slot × sample × column, 2), for `resample_shift_precision`
    # Scratch for the update of the row weights:
    row_summaries: np.ndarray  # (2, block of rows, lane)


@inner
def compute_log_gamma(x: Lanes) -> Lanes:
    """Call `simd.lgamma` without inlining it, which shortens compilation."""
    return simd.lgamma(x)


@inline
def mask_missing_values(values: Lanes) -> tuple[Lanes, Lanes]:
    """Return a 0/1 mask of the lanes of `values` that are not NaN, and `values` with NaN as 0."""
    # `simd.maximum` returns its second argument where the first is NaN.
    zero_filled = simd.maximum(values, 0.0) - simd.maximum(0.0 - values, 0.0)
    is_observed = simd.maximum(0.0 * values + 1.0, 0.0)
    return is_observed, zero_filled


@inline
def read_statistics(statistics: np.ndarray, slot: int, chunk: int) -> tuple[Lanes, ...]:
    """Return the four `statistics` of `slot` in a `chunk` of columns."""
    return (
        load(statistics, (slot, OBSERVED_COUNT, chunk)),
        load(statistics, (slot, WEIGHT_SUM, chunk)),
        load(statistics, (slot, WEIGHTED_MEAN, chunk)),
        load(statistics, (slot, SCATTER, chunk)),
    )


@inline
def merge_statistics(
    statistics: np.ndarray, slot: int, target_slot: int, chunk: int, other: tuple[Lanes, ...]
) -> None:
    """Store in `target_slot` the `statistics` of `slot` merged with `other`, for one `chunk`.

    `other` is ordered as in `read_statistics`; a negative weight sum removes rows. Welford's update
    avoids the cancellation in raw sums of squares.
    """
    observed_count, weight_sum, mean, scatter = read_statistics(statistics, slot, chunk)
    observed_count += other[OBSERVED_COUNT]
    # A column without observed values must get a weight sum of exactly zero, despite rounding.
    is_nonempty = 1.0 - simd.maximum(1.0 - observed_count, 0.0)
    merged_weight = simd.maximum(weight_sum + other[WEIGHT_SUM], 1e-15 * weight_sum + TINY)
    mean_step = is_nonempty * other[WEIGHT_SUM] / merged_weight
    difference = other[WEIGHTED_MEAN] - mean
    scatter += other[SCATTER] + weight_sum * mean_step * difference * difference
    store(statistics, (target_slot, OBSERVED_COUNT, chunk), observed_count)
    store(statistics, (target_slot, WEIGHT_SUM, chunk), is_nonempty * merged_weight)
    store(statistics, (target_slot, WEIGHTED_MEAN, chunk), mean + mean_step * difference)
    store(statistics, (target_slot, SCATTER, chunk), is_nonempty * simd.maximum(scatter, 0.0))


@inner
def accumulate_row(
    values: np.ndarray, statistics: np.ndarray, row: int, weight: float, slot: int, sign: float
) -> None:
    """Add the observed `values[row]` to `statistics[slot]` (`sign` 1), or remove them (-1)."""
    for chunk in range(values.shape[1]):
        is_observed, row_values = mask_missing_values(load(values, (row, chunk)))
        zero = simd.broadcast(0.0)
        row_statistics = (sign * is_observed, sign * weight * is_observed, row_values, zero)
        merge_statistics(statistics, slot, slot, chunk, row_statistics)


@inner
def compute_posterior(
    statistics: np.ndarray,
    base_moments: np.ndarray,
    slot: int,
    chunk: int,
    kappa: float,
    dof: float,
    scale_factor: float,
) -> tuple[Lanes, ...]:
    """Return the posterior κ, ν, mean and scale of `slot` in a `chunk` of columns.

    The base distribution has `kappa`, `dof` and `base_moments`, with its scale multiplied by
    `scale_factor`.
    """
    observed_count, weight_sum, weighted_mean, scatter = read_statistics(statistics, slot, chunk)
    base_mean = load(base_moments, (BASE_MEAN, chunk))
    data_fraction = weight_sum / (kappa + weight_sum)
    deviation = weighted_mean - base_mean
    scale = scale_factor * load(base_moments, (BASE_SCALE, chunk)) + scatter
    scale += kappa * data_fraction * deviation * deviation
    return kappa + weight_sum, dof + observed_count, base_mean + data_fraction * deviation, scale


@inner
def _compute_log_normalizer(kappa: Lanes, dof: Lanes, scale: Lanes) -> Lanes:
    """Return a normal-inverse-gamma log normalizing constant, without the terms that cancel."""
    return compute_log_gamma(0.5 * dof) - 0.5 * (simd.log(kappa) + dof * simd.log(scale))


@inner
def compute_log_evidence(
    statistics: np.ndarray,
    base_moments: np.ndarray,
    start_slot: int,
    stop_slot: int,
    kappa: float,
    dof: float,
    scale_factor: float,
) -> float:
    """Return the log marginal likelihood of the slots in `range(start_slot, stop_slot)`.

    The other parameters are those of `compute_posterior`.
    """
    log_evidence = simd.broadcast(0.0)
    for chunk in range(statistics.shape[2]):
        base_scale = scale_factor * load(base_moments, (BASE_SCALE, chunk))
        base_log_normalizer = _compute_log_normalizer(
            simd.broadcast(kappa), simd.broadcast(dof), base_scale
        )
        for slot in range(start_slot, stop_slot):
            posterior_kappa, posterior_dof, _, scale = compute_posterior(
                statistics, base_moments, slot, chunk, kappa, dof, scale_factor
            )
            log_normalizer = _compute_log_normalizer(posterior_kappa, posterior_dof, scale)
            log_evidence += log_normalizer - base_log_normalizer
    return simd.reduce_sum(log_evidence)
