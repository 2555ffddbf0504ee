"""Random effects for full covariance matrices. `likelihoods/random_effects.py` has the model."""

import math

from numpy.random import Generator

from sklearn_bpd._model.likelihoods.gaussian.matrices import get_packed_index
from sklearn_bpd._model.likelihoods.gaussian.posterior import (
    KAPPA,
    MEAN_START,
    WEIGHT_SUM,
    GaussianArrays,
    apply_rank_one_update,
)
from sklearn_bpd._model.likelihoods.random_effects import (
    SUMMARY_DISTANCE,
    SUMMARY_WEIGHT,
    compute_effective_weight,
    resample_shift_precision,
)
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.simd import Lanes, load, store

# A weight sum below this fraction of the removed row's weight is rounding error.
_MIN_RELATIVE_WEIGHT_SUM = 1e-9


@inline
def condition_on_sample(arrays: GaussianArrays, sample: int, block: int) -> Lanes:
    """Store the posterior means of `block` in `sample` in `arrays.conditional_mean`.

    Returns the κ of those means: their covariance is Σ / κ.
    """
    moments = arrays.sample_moments
    shift_precision = arrays.base[0]["shift_precision"]
    column_count = arrays.mean.shape[1]
    variance = 1.0 / (load(moments, (sample, block, column_count)) + shift_precision)
    shrinkage = shift_precision * variance
    for column in range(column_count):
        sample_mean = load(moments, (sample, block, column))
        deviation = load(arrays.mean, (block, column)) - sample_mean
        store(arrays.conditional_mean, (block, column), sample_mean + shrinkage * deviation)
    return 1.0 / (variance + shrinkage * shrinkage / load(arrays.terms, (block, KAPPA)))


@inline
def update_sample_mean(arrays: GaussianArrays, row: int, slot: int, weight: float) -> None:
    """Add `row` to the moments of its sample in `slot`. A negative `weight` removes it."""
    block, lane = simd.locate_lane(slot)
    column_count = arrays.mean.shape[1]
    moments = arrays.sample_moments[arrays.row_samples[row], block]
    weight_sum = moments[column_count, lane] + weight
    if weight_sum > _MIN_RELATIVE_WEIGHT_SUM * abs(weight):
        mean_step = weight / weight_sum
    else:
        # The sample's last row was removed, so its weight sum must be exactly zero.
        weight_sum = 0.0
        mean_step = 0.0
    moments[column_count, lane] = weight_sum
    for column in range(column_count):
        deviation = arrays.imputed_rows[row, column] - moments[column, lane]
        moments[column, lane] += mean_step * deviation


@inner
def pool_sample_means(
    arrays: GaussianArrays, first_slot: int, second_slot: int, target_slot: int
) -> None:
    """Pool the sample moments of `first_slot` and `second_slot` into `target_slot`.

    On entry, the statistics of `target_slot` treat a sample's two means as separate observations.
    They are corrected to contain its one pooled mean.
    """
    statistics = arrays.statistics[target_slot]
    shift_precision = arrays.base[0]["shift_precision"]
    deviations = arrays.vector_workspace[0]
    difference = arrays.vector_workspace[1]
    first_mean = arrays.vector_workspace[2]
    column_count = len(deviations)
    first_block, first_lane = simd.locate_lane(first_slot)
    second_block, second_lane = simd.locate_lane(second_slot)
    target_block, target_lane = simd.locate_lane(target_slot)
    for moments in arrays.sample_moments:
        first_weight = moments[first_block, column_count, first_lane]
        second_weight = moments[second_block, column_count, second_lane]
        pooled_weight = first_weight + second_weight
        second_fraction = second_weight / pooled_weight if second_weight else 0.0
        moments[target_block, column_count, target_lane] = pooled_weight
        for column in range(column_count):
            first_mean[column] = moments[first_block, column, first_lane]
            difference[column] = moments[second_block, column, second_lane] - first_mean[column]
            pooled_mean = first_mean[column] + second_fraction * difference[column]
            moments[target_block, column, target_lane] = pooled_mean
        if first_weight and second_weight:
            first_effective = compute_effective_weight(first_weight, shift_precision)
            second_effective = compute_effective_weight(second_weight, shift_precision)
            separate_effective = first_effective + second_effective
            pooled_effective = compute_effective_weight(pooled_weight, shift_precision)
            effective_fraction = second_effective / separate_effective
            scatter_weight = first_weight * second_fraction - first_effective * effective_fraction
            apply_rank_one_update(statistics, difference, 0.0, scatter_weight)
            # Add the pooled mean, then remove the two separate means at their weighted average.
            addition = (second_fraction, pooled_effective)
            removal = (effective_fraction, -separate_effective)
            for fraction, weight in (addition, removal):
                for column in range(column_count):
                    mean = first_mean[column] + fraction * difference[column]
                    deviations[column] = mean - statistics[MEAN_START + column]
                mean_step = weight / (statistics[WEIGHT_SUM] + weight)
                scatter_weight = statistics[WEIGHT_SUM] * mean_step
                apply_rank_one_update(statistics, deviations, mean_step, scatter_weight)
                statistics[WEIGHT_SUM] += weight


@inner
def compute_log_marginal_term(arrays: GaussianArrays, slot: int) -> float:
    """Return the term that integrating out the random effects adds to `slot`'s log marginal."""
    block, lane = simd.locate_lane(slot)
    column_count = arrays.mean.shape[1]
    log_sum = 0.0
    for moments in arrays.sample_moments:
        weight_sum = moments[block, column_count, lane]
        if weight_sum:
            log_sum += math.log1p(weight_sum / arrays.base[0]["shift_precision"])
    return -0.5 * column_count * log_sum


@inner
def resample_random_effects(arrays: GaussianArrays, slot_count: int, rng: Generator) -> None:
    """Update τ, then draw `arrays.drawn_sample_means`, given `arrays.drawn_parameters`."""
    base = arrays.base[0]
    moments = arrays.sample_moments
    summaries = arrays.sample_summaries
    deviations = arrays.vector_workspace[0]
    column_count = len(deviations)

    summary_count = 0
    for slot in range(1, slot_count):
        block, lane = simd.locate_lane(slot)
        drawn = arrays.drawn_parameters[slot]
        for sample in range(len(moments)):
            weight_sum = moments[sample, block, column_count, lane]
            if weight_sum:
                squared_distance = 0.0
                for i in range(column_count):
                    deviations[i] = moments[sample, block, i, lane] - drawn[i]
                    whitened = 0.0
                    for j in range(i + 1):
                        whitened += drawn[column_count + get_packed_index(i, j)] * deviations[j]
                    squared_distance += whitened * whitened
                summaries[summary_count, SUMMARY_WEIGHT] = weight_sum
                summaries[summary_count, SUMMARY_DISTANCE] = squared_distance
                summary_count += 1
    resample_shift_precision(base, summaries[:summary_count], column_count, rng)

    for slot in range(1, slot_count):
        block, lane = simd.locate_lane(slot)
        drawn = arrays.drawn_parameters[slot]
        for sample in range(len(moments)):
            weight_sum = moments[sample, block, column_count, lane]
            total_weight = weight_sum + base["shift_precision"]
            # Forward substitution through the precision factor correlates the noise.
            for i in range(column_count if weight_sum else 0):
                noise = rng.standard_normal() / math.sqrt(total_weight)
                for j in range(i):
                    noise -= drawn[column_count + get_packed_index(i, j)] * deviations[j]
                deviations[i] = noise / drawn[column_count + get_packed_index(i, i)]
                effect = (moments[sample, block, i, lane] - drawn[i]) * weight_sum / total_weight
                arrays.drawn_sample_means[slot, sample, i] = drawn[i] + effect + deviations[i]
