"""The normal-inverse-Wishart posterior of one slot: its storage and its conjugate updates."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_bpd._model.likelihoods.gaussian.matrices import factorize_cholesky
from sklearn_bpd._model.likelihoods.interface import BASE_SLOT
from sklearn_bpd._model.likelihoods.random_effects import compute_effective_weight
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner

# Columns of `GaussianArrays.statistics`. The weighted mean starts at MEAN_START, and the packed
# scatter matrix follows it. With random effects, these are the moments of the sample means under
# their effective weights, and the scatter includes the scatter within samples.
ROW_COUNT, WEIGHT_SUM, MEAN_START = range(3)
# Terms of `GaussianArrays.terms`. LOG_GAMMA_RATIO is log Γ((ν+1)/2) − log Γ((ν+1−d)/2), and
# LOO_LOG_GAMMA_RATIO is its leave-one-out value, at ν − 1.
KAPPA, DOF, LOG_DETERMINANT, LOG_GAMMA_RATIO, LOO_LOG_GAMMA_RATIO = range(5)
# The lower bound on the determinant ratio of an accurate rank-one update.
_MIN_DETERMINANT_RATIO = 1e-4
# The upper bound on the same ratio.
_MAX_DETERMINANT_RATIO = 1e4


class GaussianArrays(NamedTuple):
    """The fields of `GaussianState`."""

    rows: np.ndarray  # (row, column), NaN where missing
    row_samples: np.ndarray  # (row,): sample indices
    imputed_rows: np.ndarray  # `rows` with imputed values; `rows` itself if none is missing
    row_weights: np.ndarray  # (row,), all 1 for Gaussian components
    base: np.ndarray  # one BASE_DTYPE record
    base_moments: np.ndarray  # (column + 1, column): the scale matrix, then the mean
    statistics: np.ndarray  # (slot, 2 + column + packed entry)
    # The cache:
    terms: np.ndarray  # (block, 5, lane)
    mean: np.ndarray  # (block, column, lane): the posterior mean
    precision: np.ndarray  # (block, packed entry, lane): the inverse of the posterior scale matrix
    # A posterior draw:
    drawn_parameters: np.ndarray  # (slot, column + packed entry): mean, then precision factor
    # Random effects. Without them the sample axis is empty.
    sample_moments: np.ndarray  # (sample, block, column + 1, lane): mean, then weight sum
    drawn_sample_means: np.ndarray  # (slot, sample, column)
    sample_summaries: np.ndarray  # (slot × sample, 2), scratch for `resample_shift_precision`
    conditional_mean: np.ndarray  # like `mean`, scratch: the posterior mean in one sample
    # Scratch:
    squared_distances: np.ndarray  # (block of rows, lane)
    missing_columns: np.ndarray  # from `find_missing_columns`
    distance_workspace: np.ndarray  # from `allocate_distance_workspace`
    matrix_workspace: np.ndarray  # (column, column)
    vector_workspace: np.ndarray  # (3, column)


@inline
def compute_row_update(
    arrays: GaussianArrays, row: int, slot: int, weight: float, mean: np.ndarray, weight_sum: float
) -> tuple[float, float, float]:
    """Compute the rank-one update that adds `row` to a `mean` of total weight `weight_sum`.

    A negative `weight` removes the row. The sample moments of `slot` must not be updated yet. The
    row's deviations from its expected value are stored in `arrays.vector_workspace[0]`.

    Returns the deviations' coefficient in the mean, the coefficient of their outer product in the
    scatter matrix, and the new total weight.
    """
    deviations = arrays.vector_workspace[0]
    moments = arrays.sample_moments
    if len(moments) == 0:
        for i in range(len(deviations)):
            deviations[i] = arrays.imputed_rows[row, i] - mean[i]
        mean_step = weight / (weight_sum + weight)
        return mean_step, weight_sum * mean_step, weight_sum + weight

    block, lane = simd.locate_lane(slot)
    sample = arrays.row_samples[row]
    shift_precision = arrays.base[0]["shift_precision"]
    sample_weight_sum = moments[sample, block, len(deviations), lane]
    shrinkage = shift_precision / (sample_weight_sum + shift_precision)
    for i in range(len(deviations)):
        sample_mean = moments[sample, block, i, lane]
        within_sample = arrays.imputed_rows[row, i] - sample_mean
        deviations[i] = within_sample - shrinkage * (mean[i] - sample_mean)
    variance_factor = 1.0 / weight + shrinkage / shift_precision
    normalizer = 1.0 / (weight_sum * variance_factor + shrinkage * shrinkage)
    new_effective_weight = compute_effective_weight(sample_weight_sum + weight, shift_precision)
    old_effective_weight = compute_effective_weight(sample_weight_sum, shift_precision)
    weight_change = new_effective_weight - old_effective_weight
    return shrinkage * normalizer, weight_sum * normalizer, weight_sum + weight_change


@inline
def apply_rank_one_update(
    statistics: np.ndarray, deviations: np.ndarray, mean_step: float, scatter_weight: float
) -> None:
    """Update the mean and the scatter matrix in one slot's `statistics`.

    The mean gains `mean_step` times `deviations`, and the scatter matrix gains `scatter_weight`
    times their outer product.
    """
    row_start = MEAN_START + len(deviations)
    for i in range(len(deviations)):
        statistics[MEAN_START + i] += mean_step * deviations[i]
        weighted_deviation = scatter_weight * deviations[i]
        for j in range(i + 1):
            statistics[row_start + j] += weighted_deviation * deviations[j]
        row_start += i + 1


@inner
def update_cache(arrays: GaussianArrays, row: int, slot: int, weight: float) -> bool:
    """Add `row` to the cache of `slot` by the Sherman-Morrison formula; `weight` < 0 removes it.

    Returns False if the update is ill-conditioned. The caller must then recompute the cache.
    """
    block, lane = simd.locate_lane(slot)
    terms = arrays.terms
    mean = arrays.mean
    precision = arrays.precision
    deviations = arrays.vector_workspace[0]
    gradient = arrays.vector_workspace[1]  # the precision matrix times `deviations`
    column_count = mean.shape[1]
    dof = terms[block, DOF, lane]
    mean_step, scatter_weight, new_kappa = compute_row_update(
        arrays, row, slot, weight, mean[block, :, lane], terms[block, KAPPA, lane]
    )

    row_start = 0
    for i in range(column_count):
        deviation = deviations[i]
        mean[block, i, lane] += mean_step * deviation
        dot_product = precision[block, row_start + i, lane] * deviation
        for j in range(i):
            dot_product += precision[block, row_start + j, lane] * deviations[j]
            gradient[j] += precision[block, row_start + j, lane] * deviation
        gradient[i] = dot_product
        row_start += i + 1

    determinant_ratio = 1.0
    for i in range(column_count):
        determinant_ratio += scatter_weight * deviations[i] * gradient[i]
    if not _MIN_DETERMINANT_RATIO < determinant_ratio < _MAX_DETERMINANT_RATIO:
        return False

    coefficient = scatter_weight / determinant_ratio
    row_start = 0
    for i in range(column_count):
        for j in range(i + 1):
            precision[block, row_start + j, lane] -= coefficient * gradient[i] * gradient[j]
        row_start += i + 1

    # Γ(x + 1) = x Γ(x) gives the log gamma ratio at ν ± 2 from that at ν.
    old_ratio = terms[block, LOG_GAMMA_RATIO, lane]
    old_loo_ratio = terms[block, LOO_LOG_GAMMA_RATIO, lane]
    if weight < 0:
        new_ratio = old_loo_ratio
        new_loo_ratio = old_ratio - math.log((dof - 1) / (dof - 1 - column_count))
    elif dof > column_count and terms[0, DOF, BASE_SLOT] < dof:
        new_ratio = old_loo_ratio + math.log(dof / (dof - column_count))
        new_loo_ratio = old_ratio
    else:
        # The leave-one-out value is undefined here, as in an empty slot.
        half_dof = 0.5 * dof + 1
        new_ratio = math.lgamma(half_dof) - math.lgamma(half_dof - 0.5 * column_count)
        new_loo_ratio = old_ratio
    terms[block, LOG_GAMMA_RATIO, lane] = new_ratio
    terms[block, LOO_LOG_GAMMA_RATIO, lane] = new_loo_ratio
    terms[block, KAPPA, lane] = new_kappa
    terms[block, DOF, lane] = dof + math.copysign(1.0, weight)
    terms[block, LOG_DETERMINANT, lane] += math.log(determinant_ratio)
    return True


@inner
def factorize_posterior(
    statistics: np.ndarray,
    base_moments: np.ndarray,
    kappa: float,
    scale_factor: float,
    cholesky_factor: np.ndarray,
    posterior_mean: np.ndarray,
) -> float:
    """Compute the posterior of one slot's `statistics`; return its scale matrix's log determinant.

    The base distribution has `kappa` and `base_moments`, with its scale matrix multiplied by
    `scale_factor`. The outputs are `posterior_mean` and the scale matrix's `cholesky_factor`.
    """
    column_count = len(cholesky_factor)
    data_fraction = statistics[WEIGHT_SUM] / (kappa + statistics[WEIGHT_SUM])
    row_start = MEAN_START + column_count
    for i in range(column_count):
        deviation = statistics[MEAN_START + i] - base_moments[column_count, i]
        posterior_mean[i] = base_moments[column_count, i] + data_fraction * deviation
        for j in range(i + 1):
            other_deviation = statistics[MEAN_START + j] - base_moments[column_count, j]
            mean_term = kappa * data_fraction * deviation * other_deviation
            scatter = statistics[row_start + j]
            cholesky_factor[i, j] = scale_factor * base_moments[i, j] + scatter + mean_term
        row_start += i + 1
    return factorize_cholesky(cholesky_factor)


@inner
def compute_log_normalizer(
    kappa: float, dof: float, log_determinant: float, column_count: int
) -> float:
    """Return the log normalizing constant of a normal-inverse-Wishart distribution.

    `log_determinant` is that of its scale matrix. Terms that cancel in a marginal likelihood are
    omitted.
    """
    log_normalizer = -0.5 * (column_count * math.log(kappa) + dof * log_determinant)
    for i in range(column_count):
        log_normalizer += math.lgamma(0.5 * (dof - i))
    return log_normalizer


@inline
def compute_posterior_log_normalizer(
    statistics: np.ndarray,
    base_moments: np.ndarray,
    kappa: float,
    dof: float,
    scale_factor: float,
    cholesky_factor: np.ndarray,
    posterior_mean: np.ndarray,
) -> float:
    """Return `compute_log_normalizer` of the posterior of one slot's `statistics`.

    `dof` is the base's ν. The other parameters are those of `factorize_posterior`.
    """
    log_determinant = factorize_posterior(
        statistics, base_moments, kappa, scale_factor, cholesky_factor, posterior_mean
    )
    posterior_kappa = kappa + statistics[WEIGHT_SUM]
    posterior_dof = dof + statistics[ROW_COUNT]
    column_count = len(cholesky_factor)
    return compute_log_normalizer(posterior_kappa, posterior_dof, log_determinant, column_count)
