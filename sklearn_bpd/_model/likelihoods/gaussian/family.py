"""Gaussian or Student t components with full covariances, under a normal-inverse-Wishart base.

Missing values are latent variables, and the statistics contain their current imputations. The
update of a row's label integrates them out, and imputes them again if the label changes.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods import student_t
from sklearn_bpd._model.likelihoods.gaussian import gibbs_updates, random_effects
from sklearn_bpd._model.likelihoods.gaussian.matrices import (
    allocate_distance_workspace,
    compute_gram_matrix,
    compute_observed_distance,
    find_missing_columns,
    get_packed_index,
    invert_lower_triangle,
)
from sklearn_bpd._model.likelihoods.gaussian.posterior import (
    DOF,
    KAPPA,
    LOG_DETERMINANT,
    LOG_GAMMA_RATIO,
    LOO_LOG_GAMMA_RATIO,
    MEAN_START,
    ROW_COUNT,
    WEIGHT_SUM,
    GaussianArrays,
    apply_rank_one_update,
    compute_log_normalizer,
    compute_posterior_log_normalizer,
    compute_row_update,
    factorize_posterior,
    update_cache,
)
from sklearn_bpd._model.likelihoods.interface import (
    BASE_SLOT,
    Arrays,
    LikelihoodState,
    PredictiveParameters,
)
from sklearn_bpd._model.likelihoods.numeric_base import (
    LOG_STEP_RANGE,
    BaseSettings,
    resample_base_parameters,
)
from sklearn_bpd._model.likelihoods.random_effects import compute_predictive_effects
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.simd import (
    add_in_place,
    allocate_blocks,
    get_blocked_shape,
    load,
    locate_lane,
)
from sklearn_bpd._utils.structs import implements


@implements(LikelihoodState)
class GaussianState(GaussianArrays):
    """The `LikelihoodState` of `GaussianLikelihood`."""

    def add_log_predictive(
        self, row: int, current_slot: int, start_block: int, stop_block: int, out: np.ndarray
    ) -> None:
        """Add the multivariate t log density of `row` in each slot to `out`.

        Leaving the row out of `current_slot` only changes a sign in the rank-one identity, so a
        row that keeps its label needs no update of the cache.
        """
        terms = self.terms
        weight = self.row_weights[row]
        column_count = self.rows.shape[1]
        missing_count = find_missing_columns(self.rows, row, self.missing_columns)
        for block in range(start_block, stop_block):
            mean, kappa = _compute_predictive_mean(self, row, block)
            squared_distance, log_determinant_correction = compute_observed_distance(
                self.rows,
                row,
                self.missing_columns,
                missing_count,
                mean,
                self.precision,
                block,
                self.distance_workspace,
            )
            current_lane = simd.get_lane(current_slot, block)
            sign = simd.select_lane(current_lane, -1.0, 1.0)
            dof = load(terms, (block, DOF))
            kappa_ratio = kappa / (kappa + sign * weight)
            determinant_ratio = 1.0 + sign * weight * kappa_ratio * squared_distance
            determinant_ratio = simd.maximum(determinant_ratio, TINY)
            if missing_count:
                half_dof = 0.5 * (dof + simd.select_lane(current_lane, 0.0, 1.0))
                log_gamma_ratio = _compute_log_gamma_ratio(
                    half_dof - 0.5 * missing_count, half_dof - 0.5 * column_count
                )
            else:
                log_gamma_ratio = simd.select_lane(
                    current_lane,
                    load(terms, (block, LOO_LOG_GAMMA_RATIO)),
                    load(terms, (block, LOG_GAMMA_RATIO)),
                )
            log_ratios = (column_count - missing_count) * simd.log(kappa_ratio)
            log_ratios -= (dof - missing_count + sign) * simd.log(determinant_ratio)
            log_determinant = load(terms, (block, LOG_DETERMINANT)) + log_determinant_correction
            log_density = log_gamma_ratio + 0.5 * (sign * log_ratios - log_determinant)
            add_in_place(out, (block,), log_density)

    def clear_slot(self, slot: int) -> None:
        for entry in range(self.statistics.shape[1]):
            self.statistics[slot, entry] = 0.0
        block, lane = locate_lane(slot)
        for cache in (self.terms, self.mean, self.precision):
            for entry in range(cache.shape[1]):
                cache[block, entry, lane] = cache[0, entry, BASE_SLOT]
        for moments in self.sample_moments:
            moments[block, -1, lane] = 0.0  # the weight sum

    def update_statistics(self, row: int, slot: int, sign: int) -> None:
        # Welford's update avoids the cancellation in raw sums of squares.
        statistics = self.statistics[slot]
        weight = sign * self.row_weights[row]
        mean_step, scatter_weight, weight_sum = compute_row_update(
            self, row, slot, weight, statistics[MEAN_START:], statistics[WEIGHT_SUM]
        )
        apply_rank_one_update(statistics, self.vector_workspace[0], mean_step, scatter_weight)
        statistics[ROW_COUNT] += sign
        statistics[WEIGHT_SUM] = weight_sum
        if len(self.sample_moments):
            random_effects.update_sample_mean(self, row, slot, weight)

    def update_slot(self, row: int, slot: int, sign: int) -> None:
        is_cache_valid = update_cache(self, row, slot, sign * self.row_weights[row])
        self.update_statistics(row, slot, sign)
        if not is_cache_valid:
            self.recompute_cache(slot)

    def pool_statistics(self, first_slot: int, second_slot: int, target_slot: int) -> None:
        first = self.statistics[first_slot]
        second = self.statistics[second_slot]
        pooled = self.statistics[target_slot]
        difference = self.vector_workspace[0]
        mean_step = second[WEIGHT_SUM] / (first[WEIGHT_SUM] + second[WEIGHT_SUM])
        scatter_weight = first[WEIGHT_SUM] * mean_step
        for i in range(len(difference)):
            difference[i] = second[MEAN_START + i] - first[MEAN_START + i]
        for entry in range(len(pooled)):
            is_additive = not MEAN_START <= entry < MEAN_START + len(difference)
            pooled[entry] = first[entry] + is_additive * second[entry]
        apply_rank_one_update(pooled, difference, mean_step, scatter_weight)
        random_effects.pool_sample_means(self, first_slot, second_slot, target_slot)

    def recompute_cache(self, slot: int) -> None:
        block, lane = locate_lane(slot)
        base = self.base[0]
        statistics = self.statistics[slot]
        terms = self.terms[block]
        matrix = self.matrix_workspace
        posterior_mean = self.vector_workspace[1]
        column_count = len(matrix)

        # `matrix` holds the scale matrix's Cholesky factor, then its inverse, then the precision.
        terms[LOG_DETERMINANT, lane] = factorize_posterior(
            statistics, self.base_moments, base["kappa"], 1.0, matrix, posterior_mean
        )
        invert_lower_triangle(matrix)
        compute_gram_matrix(matrix)
        for i in range(column_count):
            self.mean[block, i, lane] = posterior_mean[i]
            for j in range(i + 1):
                self.precision[block, get_packed_index(i, j), lane] = matrix[i, j]

        dof = base["dof"] + statistics[ROW_COUNT]
        terms[KAPPA, lane] = base["kappa"] + statistics[WEIGHT_SUM]
        terms[DOF, lane] = dof
        half_dof = 0.5 * (dof + 1)
        log_gamma_ratio = math.lgamma(half_dof) - math.lgamma(half_dof - 0.5 * column_count)
        terms[LOG_GAMMA_RATIO, lane] = log_gamma_ratio
        if statistics[ROW_COUNT]:
            half_dof -= 0.5
            log_gamma_ratio = math.lgamma(half_dof) - math.lgamma(half_dof - 0.5 * column_count)
            terms[LOO_LOG_GAMMA_RATIO, lane] = log_gamma_ratio

    def compute_log_marginal(self, slot: int) -> float:
        kappa = self.base[0]["kappa"]
        dof = self.base[0]["dof"]
        statistics = self.statistics[slot]
        cholesky_factor = self.matrix_workspace
        posterior_mean = self.vector_workspace[1]
        log_normalizer = compute_posterior_log_normalizer(
            statistics, self.base_moments, kappa, dof, 1.0, cholesky_factor, posterior_mean
        )
        base_log_normalizer = compute_log_normalizer(
            kappa, dof, self.terms[0, LOG_DETERMINANT, BASE_SLOT], len(cholesky_factor)
        )
        random_effect_term = random_effects.compute_log_marginal_term(self, slot)
        return random_effect_term + log_normalizer - base_log_normalizer

    def impute_missing_values(self, row: int, slot: int, rng: Generator) -> None:
        """Draw the missing values of `row` from their conditional t distribution in `slot`."""
        missing_columns = self.missing_columns
        workspace = self.distance_workspace
        deviations = self.vector_workspace[0]
        missing_count = find_missing_columns(self.rows, row, missing_columns)
        if missing_count == 0:
            return
        block, lane = locate_lane(slot)
        mean, kappa = _compute_predictive_mean(self, row, block)
        squared_distances, _ = compute_observed_distance(
            self.rows, row, missing_columns, missing_count, mean, self.precision, block, workspace
        )
        slot_variance = simd.reduce_sum(
            simd.select_lane(lane, squared_distances + 1.0 / kappa, 0.0)
        )
        variance_factor = 1.0 / self.row_weights[row] + slot_variance
        df = self.terms[block, DOF, lane] + 1 - missing_count
        variance_factor /= 2.0 * rng.standard_gamma(0.5 * df)

        # Back-substitute through the matrix that `compute_observed_distance` left in `workspace`.
        matrix_start = self.rows.shape[1]
        for i in range(missing_count - 1, -1, -1):
            pivot = workspace[matrix_start + get_packed_index(i, i), lane]
            right_side = workspace[matrix_start + get_packed_index(missing_count, i), lane]
            for j in range(i + 1, missing_count):
                right_side += workspace[matrix_start + get_packed_index(j, i), lane] * deviations[j]
            noise = math.sqrt(variance_factor / pivot) * rng.standard_normal()
            deviations[i] = noise - right_side / pivot
            column = missing_columns[i]
            self.imputed_rows[row, column] = mean[block, column, lane] + deviations[i]

    def resample_base(self, slot_count: int, rng: Generator) -> None:
        column_count = self.rows.shape[1]
        scale_factor = resample_base_parameters(self, slot_count, column_count, LOG_STEP_RANGE, rng)
        for i in range(column_count):
            self.base_moments[i, i] *= scale_factor

    # A method that only forwarded the call would make LLVM optimize the callee twice.
    resample_row_latents = gibbs_updates.resample_latents
    compute_base_log_terms = gibbs_updates.compute_base_log_terms


@inline
def _compute_predictive_mean(
    arrays: GaussianArrays, row: int, block: int
) -> tuple[np.ndarray, simd.Lanes]:
    """Return the array whose `block` holds the posterior means in the sample of `row`, and κ."""
    if len(arrays.sample_moments):
        kappa = random_effects.condition_on_sample(arrays, arrays.row_samples[row], block)
        return arrays.conditional_mean, kappa
    return arrays.mean, load(arrays.terms, (block, KAPPA))


@inner
def _compute_log_gamma_ratio(upper: simd.Lanes, lower: simd.Lanes) -> simd.Lanes:
    """Return log Γ(`upper`) − log Γ(`lower`). Unused lanes may have nonpositive arguments."""
    return simd.lgamma(simd.maximum(upper, TINY)) - simd.lgamma(simd.maximum(lower, TINY))


@dataclass(frozen=True)
class GaussianLikelihood:
    """The `Likelihood` of standardized numeric columns with full covariances."""

    settings: BaseSettings

    @property
    def block_cost_nanoseconds(self) -> float:
        column_count = len(self.settings.mean)
        return 40.0 + 4.0 * column_count + 0.7 * column_count**2

    def initialize_latents(self, rows: np.ndarray) -> Arrays:
        """Return the imputed rows (empty if `rows` is complete), the row weights and the base."""
        row_count, column_count = rows.shape
        base = self.settings.build_initial_record(column_count, row_count, row_count)
        scale = self.settings.scale
        if scale is None:
            scale = 0.5 * base["dof"] * np.eye(column_count)
        imputed_rows = np.nan_to_num(rows) if np.isnan(rows).any() else rows[:0].copy()
        base_moments = np.vstack([scale, self.settings.mean])
        return imputed_rows, np.ones(row_count), base, base_moments

    def build_state(
        self, rows: np.ndarray, row_samples: np.ndarray, latents: Arrays, slot_count: int
    ) -> GaussianState:
        imputed_rows, row_weights, base, base_moments = latents
        row_count, column_count = rows.shape
        packed_count = column_count * (column_count + 1) // 2
        sample_count = self.settings.effect_sample_count
        moments_shape = (sample_count, *get_blocked_shape(slot_count, column_count + 1))
        return GaussianState(
            rows=rows,
            row_samples=row_samples,
            imputed_rows=imputed_rows if len(imputed_rows) else rows,
            row_weights=row_weights,
            base=base,
            base_moments=base_moments,
            statistics=np.zeros((slot_count, MEAN_START + column_count + packed_count)),
            terms=allocate_blocks(slot_count, 5),
            mean=allocate_blocks(slot_count, column_count),
            precision=allocate_blocks(slot_count, packed_count),
            drawn_parameters=np.zeros((slot_count, column_count + packed_count)),
            sample_moments=simd.allocate_aligned(moments_shape),
            drawn_sample_means=np.zeros((slot_count, sample_count, column_count)),
            sample_summaries=np.zeros((slot_count * sample_count, 2)),
            conditional_mean=allocate_blocks(slot_count, column_count),
            squared_distances=np.zeros(get_blocked_shape(row_count)),
            missing_columns=np.zeros(column_count, dtype=np.int64),
            distance_workspace=allocate_distance_workspace(column_count),
            matrix_workspace=np.zeros((column_count, column_count)),
            vector_workspace=np.zeros((3, column_count)),
        )

    def extract_predictive_parameters(
        self, likelihood_state: Any, slots: np.ndarray
    ) -> PredictiveParameters:
        block, lane = locate_lane(slots)
        index = (block, slice(None), lane)
        terms = likelihood_state.terms[index]
        moments = likelihood_state.sample_moments[:, *index]
        base = likelihood_state.base[0]
        column_count = likelihood_state.rows.shape[1]
        variance_factor, effect_parameters = compute_predictive_effects(
            mean=likelihood_state.mean[index],
            kappa=terms[:, [KAPPA]],
            weight_sums=moments[..., -1:],
            sample_means=moments[..., :-1],
            shift_precision=base["shift_precision"],
        )
        df = terms[:, DOF] + 1 - column_count
        # The t's shape matrix is the posterior scale matrix times this factor.
        scale_factor = variance_factor[:, 0] / df
        return effect_parameters | {
            "mean": likelihood_state.mean[index],
            "precision": likelihood_state.precision[index] / scale_factor[:, None],
            "log_determinant": terms[:, LOG_DETERMINANT] + column_count * np.log(scale_factor),
            "df": student_t.compute_predictive_df(df, base["inverse_dof"]),
        }

    def embed_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows
