"""Random effects for diagonal covariances. `likelihoods/random_effects.py` has the model."""

import math

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.column_chunks import read_cache, write_cache
from sklearn_bpd._model.likelihoods.diagonal.posterior import (
    MEAN,
    PRECISION,
    DiagonalArrays,
    mask_missing_values,
    merge_statistics,
)
from sklearn_bpd._model.likelihoods.random_effects import (
    SUMMARY_DISTANCE,
    SUMMARY_WEIGHT,
    compute_effective_weight,
    resample_shift_precision,
)
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.simd import Lanes, load, store

# Terms of `DiagonalArrays.sample_moments`.
SAMPLE_MEAN, SAMPLE_WEIGHT_SUM = range(2)
# Bounds the relative rounding error of a weight sum.
_WEIGHT_TOLERANCE = 1e-12


@inline
def condition_on_sample(
    arrays: DiagonalArrays, sample: int, block: int, column: int, mean: Lanes, kappa: Lanes
) -> tuple[Lanes, Lanes]:
    """Convert the posterior `mean` and `kappa` of a `block` and `column` to those in `sample`."""
    shift_precision = arrays.base[0]["shift_precision"]
    sample_mean = load(arrays.sample_moments, (sample, block, column, SAMPLE_MEAN))
    weight_sum = load(arrays.sample_moments, (sample, block, column, SAMPLE_WEIGHT_SUM))
    variance = 1.0 / (weight_sum + shift_precision)
    shrinkage = shift_precision * variance
    conditional_mean = sample_mean + shrinkage * (mean - sample_mean)
    conditional_kappa = 1.0 / (variance + shrinkage * shrinkage / kappa)
    return conditional_mean, conditional_kappa


@inner
def accumulate_row_in_sample(arrays: DiagonalArrays, row: int, slot: int, sign: float) -> None:
    """Add `row` to its sample's moments and the statistics in `slot`; `sign` -1 removes it."""
    moments = arrays.sample_moments[arrays.row_samples[row]]
    for chunk in range(arrays.values.shape[1]):
        is_observed, values = mask_missing_values(load(arrays.values, (row, chunk)))
        added = (values, sign * arrays.row_weights[row] * is_observed)
        current = _read_moments(arrays, moments, slot, chunk)
        _merge_moments(arrays, moments, slot, chunk, current, added, sign * is_observed)


@inner
def pool_sample_means(
    arrays: DiagonalArrays, first_slot: int, second_slot: int, target_slot: int
) -> None:
    """Pool the sample moments of `first_slot` and `second_slot` into `target_slot`.

    On entry, the statistics of `target_slot` treat a sample's two means as separate observations.
    They are corrected to contain its one pooled mean.
    """
    zero = simd.broadcast(0.0)
    for moments in arrays.sample_moments:
        for chunk in range(arrays.values.shape[1]):
            first = _read_moments(arrays, moments, first_slot, chunk)
            second = _read_moments(arrays, moments, second_slot, chunk)
            _merge_moments(arrays, moments, target_slot, chunk, first, second, zero)
            # That replaced the first mean by the pooled one. The second remains to be removed.
            shift_precision = arrays.base[0]["shift_precision"]
            second_weight = compute_effective_weight(second[SAMPLE_WEIGHT_SUM], shift_precision)
            removal = (zero, 0.0 - second_weight, second[SAMPLE_MEAN], zero)
            merge_statistics(arrays.statistics, target_slot, target_slot, chunk, removal)


@inner
def _read_moments(
    arrays: DiagonalArrays, moments: np.ndarray, slot: int, chunk: int
) -> tuple[Lanes, Lanes]:
    """Return the mean and the weight sum in one sample's `moments`, for `slot` and `chunk`."""
    read_cache(arrays.terms[:2], moments, slot, chunk)
    return load(arrays.terms, (SAMPLE_MEAN,)), load(arrays.terms, (SAMPLE_WEIGHT_SUM,))


@inner
def _merge_moments(
    arrays: DiagonalArrays,
    moments: np.ndarray,
    slot: int,
    chunk: int,
    current: tuple[Lanes, Lanes],
    added: tuple[Lanes, Lanes],
    count_change: Lanes,
) -> None:
    """Merge the (mean, weight sum) pairs `current` and `added` into one sample's `moments`.

    In the statistics of `slot`, the merged mean replaces `current`, and the number of observed
    values changes by `count_change`.
    """
    shift_precision = arrays.base[0]["shift_precision"]
    zero = simd.broadcast(0.0)
    current_mean, current_weight = current
    added_mean, added_weight = added
    # The tolerance makes the weight sum exactly zero when the last value is removed.
    weight_sum = current_weight + added_weight - _WEIGHT_TOLERANCE * current_weight
    weight_sum = simd.maximum(weight_sum, 0.0)
    # A division that gives zero where `weight_sum` is zero.
    mean_step = added_weight * weight_sum / (weight_sum * weight_sum + TINY)
    difference = added_mean - current_mean
    merged_mean = current_mean + mean_step * difference
    store(arrays.terms, (SAMPLE_MEAN,), merged_mean)
    store(arrays.terms, (SAMPLE_WEIGHT_SUM,), weight_sum)
    write_cache(arrays.terms[:2], moments, slot, chunk)

    merged_effective = compute_effective_weight(weight_sum, shift_precision)
    within_scatter = current_weight * mean_step * difference * difference
    current_effective = compute_effective_weight(current_weight, shift_precision)
    addition = (count_change, merged_effective, merged_mean, within_scatter)
    removal = (zero, 0.0 - current_effective, current_mean, zero)
    merge_statistics(arrays.statistics, slot, slot, chunk, addition)
    merge_statistics(arrays.statistics, slot, slot, chunk, removal)


@inner
def compute_log_marginal_term(arrays: DiagonalArrays, slot: int) -> float:
    """Return the term that integrating out the random effects adds to `slot`'s log marginal."""
    log_sum = simd.broadcast(0.0)
    for moments in arrays.sample_moments:
        for chunk in range(arrays.values.shape[1]):
            weight_sum = _read_moments(arrays, moments, slot, chunk)[SAMPLE_WEIGHT_SUM]
            log_sum += simd.log(1.0 + weight_sum / arrays.base[0]["shift_precision"])
    return -0.5 * simd.reduce_sum(log_sum)


@inner
def resample_random_effects(arrays: DiagonalArrays, slot_count: int, rng: Generator) -> None:
    """Update τ, then draw `arrays.drawn_sample_means`, given `arrays.drawn_parameters`."""
    base = arrays.base[0]
    moments = arrays.sample_moments
    summaries = arrays.sample_summaries
    summary_count = 0
    # The first pass collects the summaries for τ, and the second draws the means.
    for is_second_pass in (False, True):
        for slot, sample, column in np.ndindex(slot_count, len(moments), moments.shape[2]):
            block, lane = simd.locate_lane(slot)
            chunk, column_lane = simd.locate_lane(column)
            weight_sum = moments[sample, block, column, SAMPLE_WEIGHT_SUM, lane]
            mean = arrays.drawn_parameters[slot, MEAN, chunk, column_lane]
            deviation = moments[sample, block, column, SAMPLE_MEAN, lane] - mean
            precision = arrays.drawn_parameters[slot, PRECISION, chunk, column_lane]
            if weight_sum and is_second_pass:
                total_weight = weight_sum + base["shift_precision"]
                noise = rng.standard_normal() / math.sqrt(total_weight * precision)
                effect = deviation * weight_sum / total_weight
                arrays.drawn_sample_means[slot, sample, chunk, column_lane] = mean + effect + noise
            elif weight_sum:
                summaries[summary_count, SUMMARY_WEIGHT] = weight_sum
                summaries[summary_count, SUMMARY_DISTANCE] = deviation * deviation * precision
                summary_count += 1
        if not is_second_pass:
            resample_shift_precision(base, summaries[:summary_count], 1, rng)
