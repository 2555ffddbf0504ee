"""The updates of `DiagonalState` given the partition: row weights and base parameters."""

import math

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods import student_t
from sklearn_bpd._model.likelihoods.diagonal.posterior import (
    BASE_SCALE,
    DOF,
    KAPPA,
    MEAN,
    MISSING_COUNT,
    OBSERVED_COUNT,
    PRECISION,
    SQUARED_DISTANCE,
    DiagonalArrays,
    compute_log_evidence,
    mask_missing_values,
)
from sklearn_bpd._model.likelihoods.diagonal.random_effects import resample_random_effects
from sklearn_bpd._model.likelihoods.numeric_base import compute_scale_log_prior, resample_scale
from sklearn_bpd._model.likelihoods.student_t import MIN_CHI_SQUARE
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline
from sklearn_bpd._utils.simd import load


@inline
def resample_latents(
    arrays: DiagonalArrays, labels: np.ndarray, slot_count: int, rng: Generator
) -> float:
    """Resample the base's scales, the random effects and the row weights.

    The component parameters are drawn first, which makes these updates conjugate. `labels` is the
    slot of each row. Returns the row terms that the log marginal likelihood omits.
    """
    base = arrays.base[0]
    column_count = arrays.cache.shape[1]
    inverse_dof = base["inverse_dof"]
    if column_count == 0 or not (base["learn_scale"] or inverse_dof or len(arrays.sample_moments)):
        return 0.0
    _draw_parameters_and_scales(arrays, slot_count, rng)
    if len(arrays.sample_moments):
        resample_random_effects(arrays, slot_count, rng)
    if not inverse_dof:
        return 0.0

    _store_row_summaries(arrays, labels, rng)
    squared_distances = arrays.row_summaries[SQUARED_DISTANCE]
    base["inverse_dof"], log_row_terms = student_t.resample_row_weights(
        arrays.row_weights, squared_distances, len(labels), column_count, inverse_dof, rng
    )
    # Those terms have a factor √w for every column, but the likelihood only for the observed ones.
    for row in range(len(labels)):
        missing_count = arrays.row_summaries[MISSING_COUNT][simd.locate_lane(row)]
        if missing_count:
            log_row_terms -= 0.5 * missing_count * math.log(arrays.row_weights[row])
    return log_row_terms


@inline
def compute_base_log_terms(
    arrays: DiagonalArrays, slot_count: int, kappa: float, dof: float, scale_factor: float
) -> float:
    """Return the log marginal likelihood of all slots plus the log prior of the learned scales.

    Both are evaluated at `kappa`, `dof`, and the base's scales times `scale_factor`.
    """
    moments = arrays.base_moments
    log_prior = 0.0
    for column in range(arrays.cache.shape[1] if arrays.base[0]["learn_scale"] else 0):
        scale = moments[BASE_SCALE][simd.locate_lane(column)]
        log_prior += compute_scale_log_prior(scale_factor * scale / dof)
    return log_prior + compute_log_evidence(
        arrays.statistics, moments, 1, slot_count, kappa, dof, scale_factor
    )


@inline
def _draw_parameters_and_scales(arrays: DiagonalArrays, slot_count: int, rng: Generator) -> None:
    """Draw `arrays.drawn_parameters` from the posterior, and resample the learned base scales."""
    base = arrays.base[0]
    moments = arrays.base_moments
    for column in range(arrays.cache.shape[1]):
        chunk, column_lane = simd.locate_lane(column)
        component_count = 0
        precision_sum = 0.0
        for slot in range(1, slot_count):
            block, lane = simd.locate_lane(slot)
            terms = arrays.cache[block, column]
            chi_square = 2.0 * rng.standard_gamma(0.5 * terms[DOF, lane]) + MIN_CHI_SQUARE
            precision = chi_square * terms[PRECISION, lane]
            noise = rng.standard_normal() / math.sqrt(precision * terms[KAPPA, lane])
            arrays.drawn_parameters[slot, MEAN, chunk, column_lane] = terms[MEAN, lane] + noise
            arrays.drawn_parameters[slot, PRECISION, chunk, column_lane] = precision
            # A slot without an observed value in this column is uninformative about its scale.
            if arrays.statistics[slot, OBSERVED_COUNT, chunk, column_lane]:
                component_count += 1
                precision_sum += precision
        if base["learn_scale"]:
            index = (BASE_SCALE, chunk, column_lane)
            moments[index] = resample_scale(
                moments[index], base["dof"], component_count, precision_sum, rng
            )


@inline
def _store_row_summaries(arrays: DiagonalArrays, labels: np.ndarray, rng: Generator) -> None:
    """Store each row's squared Mahalanobis distance from its slot, and its missing value count.

    The contribution of the missing values to the distance is drawn; they are not imputed.
    """
    for row in range(len(labels)):
        slot = labels[row]
        mean = arrays.drawn_parameters[slot, MEAN]
        if len(arrays.sample_moments):
            mean = arrays.drawn_sample_means[slot, arrays.row_samples[row]]
        square_sums = observed_counts = simd.broadcast(0.0)
        for chunk in range(arrays.values.shape[1]):
            is_observed, values = mask_missing_values(load(arrays.values, (row, chunk)))
            deviation = values - load(mean, (chunk,))
            precision = load(arrays.drawn_parameters, (slot, PRECISION, chunk))
            square_sums += is_observed * deviation * deviation * precision
            observed_counts += is_observed
        squared_distance = simd.reduce_sum(square_sums)
        missing_count = arrays.cache.shape[1] - simd.reduce_sum(observed_counts)
        if missing_count:
            chi_square = 2.0 * rng.standard_gamma(0.5 * missing_count)
            squared_distance += chi_square / arrays.row_weights[row]
        arrays.row_summaries[SQUARED_DISTANCE][simd.locate_lane(row)] = squared_distance
        arrays.row_summaries[MISSING_COUNT][simd.locate_lane(row)] = missing_count
