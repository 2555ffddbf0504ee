"""The updates of `GaussianState` given the partition: row latents and base parameters."""

import math

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods import student_t
from sklearn_bpd._model.likelihoods.gaussian.matrices import (
    find_missing_columns,
    get_packed_index,
    invert_lower_triangle,
)
from sklearn_bpd._model.likelihoods.gaussian.posterior import (
    ROW_COUNT,
    WEIGHT_SUM,
    GaussianArrays,
    compute_posterior_log_normalizer,
    factorize_posterior,
)
from sklearn_bpd._model.likelihoods.gaussian.random_effects import resample_random_effects
from sklearn_bpd._model.likelihoods.interface import BASE_SLOT
from sklearn_bpd._model.likelihoods.numeric_base import compute_scale_log_prior, resample_scale
from sklearn_bpd._model.likelihoods.student_t import MIN_CHI_SQUARE
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline


@inline
def resample_latents(
    arrays: GaussianArrays, labels: np.ndarray, slot_count: int, rng: Generator
) -> float:
    """Resample the base's scales, the random effects, the missing values and the row weights.

    The component parameters are drawn first, which makes these updates conjugate. `labels` is the
    slot of each row. Returns the row terms that the log marginal likelihood omits.
    """
    base = arrays.base[0]
    column_count = arrays.rows.shape[1]
    precision_sums = arrays.vector_workspace[0]
    for i in range(column_count):
        precision_sums[i] = 0.0
    component_count = 0
    for slot in range(slot_count):
        if arrays.statistics[slot, ROW_COUNT]:
            component_count += 1
            _draw_parameters(arrays, slot, precision_sums, rng)

    if base["learn_scale"]:
        moments = arrays.base_moments
        for i in range(column_count):
            moments[i, i] = resample_scale(
                moments[i, i], base["dof"], component_count, precision_sums[i], rng
            )
    if len(arrays.sample_moments):
        resample_random_effects(arrays, slot_count, rng)
    _impute_and_store_distances(arrays, labels, rng)

    inverse_dof = base["inverse_dof"]
    if not inverse_dof:
        return 0.0
    base["inverse_dof"], log_row_terms = student_t.resample_row_weights(
        arrays.row_weights, arrays.squared_distances, len(labels), column_count, inverse_dof, rng
    )
    return log_row_terms


@inline
def compute_base_log_terms(
    arrays: GaussianArrays, slot_count: int, kappa: float, dof: float, scale_factor: float
) -> float:
    """Return the log marginal likelihood of all slots plus the log prior of the learned scales.

    Both are evaluated at `kappa`, `dof`, and the base's scale matrix times `scale_factor`.
    """
    moments = arrays.base_moments
    log_density = 0.0
    for i in range(arrays.rows.shape[1] if arrays.base[0]["learn_scale"] else 0):
        log_density += compute_scale_log_prior(scale_factor * moments[i, i] / dof)

    base_log_normalizer = 0.0
    for slot in range(slot_count):
        statistics = arrays.statistics[slot]
        if slot == BASE_SLOT or statistics[ROW_COUNT]:
            cholesky_factor = arrays.matrix_workspace
            posterior_mean = arrays.vector_workspace[1]
            log_normalizer = compute_posterior_log_normalizer(
                statistics, moments, kappa, dof, scale_factor, cholesky_factor, posterior_mean
            )
            if slot == BASE_SLOT:
                base_log_normalizer = log_normalizer
            log_density += log_normalizer - base_log_normalizer
    return log_density


@inline
def _draw_parameters(
    arrays: GaussianArrays, slot: int, precision_sums: np.ndarray, rng: Generator
) -> None:
    """Draw the mean and the precision matrix U'U of `slot` into `arrays.drawn_parameters`.

    The lower triangular U is stored packed. The diagonal of U'U is added to `precision_sums`.
    """
    base = arrays.base[0]
    statistics = arrays.statistics[slot]
    drawn = arrays.drawn_parameters[slot]
    scale_root = arrays.matrix_workspace
    posterior_mean = arrays.vector_workspace[1]
    column_count = len(scale_root)
    factorize_posterior(
        statistics, arrays.base_moments, base["kappa"], 1.0, scale_root, posterior_mean
    )
    invert_lower_triangle(scale_root)
    mean_std = 1.0 / math.sqrt(base["kappa"] + statistics[WEIGHT_SUM])
    for i in range(column_count):
        row_start = column_count + get_packed_index(i, 0)
        # Row i of U, by the Bartlett decomposition.
        for k in range(i + 1):
            if k < i:
                bartlett_entry = rng.standard_normal()
            else:
                dof = base["dof"] + statistics[ROW_COUNT] - (column_count - 1 - i)
                bartlett_entry = math.sqrt(2.0 * rng.standard_gamma(0.5 * dof) + MIN_CHI_SQUARE)
            drawn[row_start + k] = 0.0
            for j in range(k + 1):
                drawn[row_start + j] += bartlett_entry * scale_root[k, j]
        # Entry i of the mean, by forward substitution through U.
        noise = mean_std * rng.standard_normal()
        for j in range(i):
            noise -= drawn[row_start + j] * (drawn[j] - posterior_mean[j])
        drawn[i] = posterior_mean[i] + noise / drawn[row_start + i]
        for j in range(i + 1):
            precision_sums[j] += drawn[row_start + j] ** 2


@inline
def _impute_and_store_distances(arrays: GaussianArrays, labels: np.ndarray, rng: Generator) -> None:
    """Draw each missing value given the rest of its row, and store the rows' squared distances.

    Both use the drawn parameters of the slots in `labels`. Only Student t components need the
    distances, so complete rows are otherwise skipped.
    """
    deviations = arrays.vector_workspace[0]
    whitened = arrays.vector_workspace[1]
    column_count = len(deviations)
    for row in range(len(labels)):
        missing_count = find_missing_columns(arrays.rows, row, arrays.missing_columns)
        if not (missing_count or arrays.base[0]["inverse_dof"]):
            continue
        drawn = arrays.drawn_parameters[labels[row]]
        mean = drawn
        if len(arrays.sample_moments):
            mean = arrays.drawn_sample_means[labels[row], arrays.row_samples[row]]

        row_start = column_count
        for i in range(column_count):
            deviations[i] = arrays.imputed_rows[row, i] - mean[i]
            dot_product = 0.0
            for j in range(i + 1):
                dot_product += drawn[row_start + j] * deviations[j]
            whitened[i] = dot_product
            row_start += i + 1

        for missing_index in range(missing_count):
            column = arrays.missing_columns[missing_index]
            precision = 0.0
            gradient = 0.0
            for i in range(column, column_count):
                loading = drawn[column_count + get_packed_index(i, column)]
                precision += loading * loading
                gradient += loading * whitened[i]
            noise = rng.standard_normal() / math.sqrt(precision * arrays.row_weights[row])
            change = noise - gradient / precision
            arrays.imputed_rows[row, column] += change
            for i in range(column, column_count):
                whitened[i] += change * drawn[column_count + get_packed_index(i, column)]

        squared_distance = 0.0
        for i in range(column_count):
            squared_distance += whitened[i] * whitened[i]
        arrays.squared_distances[simd.locate_lane(row)] = squared_distance
