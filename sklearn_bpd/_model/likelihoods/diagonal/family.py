"""Gaussian or Student t components with independent columns.

Each column has the one-dimensional base distribution of `numeric_base`: its precision is
Gamma(ν/2, rate scale/2). κ and ν are common to all columns, and the bound on κ increases with
their number. Missing values are integrated out, so a slot's row count differs between columns.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.column_chunks import clear_statistics, pack_chunks, write_cache
from sklearn_bpd._model.likelihoods.diagonal import gibbs_updates, random_effects
from sklearn_bpd._model.likelihoods.diagonal.posterior import (
    BASE_SCALE,
    DOF,
    KAPPA,
    LOG_CONSTANT,
    LOO_LOG_CONSTANT,
    MEAN,
    PRECISION,
    DiagonalArrays,
    accumulate_row,
    compute_log_evidence,
    compute_log_gamma,
    compute_posterior,
    merge_statistics,
    read_statistics,
)
from sklearn_bpd._model.likelihoods.interface import Arrays, LikelihoodState, PredictiveParameters
from sklearn_bpd._model.likelihoods.numeric_base import (
    LOG_STEP_RANGE,
    BaseSettings,
    resample_base_parameters,
)
from sklearn_bpd._model.likelihoods.random_effects import compute_predictive_effects
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.simd import (
    WIDTH,
    Lanes,
    add_in_place,
    allocate_blocks,
    get_blocked_shape,
    load,
    locate_lane,
    store,
)
from sklearn_bpd._utils.structs import implements


@implements(LikelihoodState)
class DiagonalState(DiagonalArrays):
    """The `LikelihoodState` of `DiagonalLikelihood`."""

    def add_log_predictive(
        self, row: int, current_slot: int, start_block: int, stop_block: int, out: np.ndarray
    ) -> None:
        for block in range(start_block, stop_block):
            add_in_place(out, (block,), _compute_log_predictive(self, row, current_slot, block))

    def clear_slot(self, slot: int) -> None:
        clear_statistics(self.statistics, slot)
        block, lane = locate_lane(slot)
        for moments in self.sample_moments:
            for column in range(moments.shape[1]):
                moments[block, column, random_effects.SAMPLE_WEIGHT_SUM, lane] = 0.0
        self.recompute_cache(slot)

    def update_statistics(self, row: int, slot: int, sign: int) -> None:
        if len(self.sample_moments):
            random_effects.accumulate_row_in_sample(self, row, slot, float(sign))
        else:
            weight = self.row_weights[row]
            accumulate_row(self.values, self.statistics, row, weight, slot, float(sign))

    def update_slot(self, row: int, slot: int, sign: int) -> None:
        self.update_statistics(row, slot, sign)
        self.recompute_cache(slot)

    def pool_statistics(self, first_slot: int, second_slot: int, target_slot: int) -> None:
        statistics = self.statistics
        for chunk in range(statistics.shape[2]):
            second = read_statistics(statistics, second_slot, chunk)
            merge_statistics(statistics, first_slot, target_slot, chunk, second)
        random_effects.pool_sample_means(self, first_slot, second_slot, target_slot)

    def recompute_cache(self, slot: int) -> None:
        base = self.base[0]
        terms = self.terms
        for chunk in range(self.statistics.shape[2]):
            kappa, dof, mean, scale = compute_posterior(
                self.statistics, self.base_moments, slot, chunk, base["kappa"], base["dof"], 1.0
            )
            log_gamma_ratio = compute_log_gamma(0.5 * (dof + 1.0)) - compute_log_gamma(0.5 * dof)
            # Γ(x + 1) = x Γ(x) gives the ratio at ν − 1.
            loo_log_gamma_ratio = simd.log(simd.maximum(0.5 * (dof - 1.0), TINY)) - log_gamma_ratio
            half_log_scale = 0.5 * simd.log(scale)
            store(terms, (MEAN,), mean)
            store(terms, (PRECISION,), 1.0 / scale)
            store(terms, (KAPPA,), kappa)
            store(terms, (DOF,), dof)
            store(terms, (LOG_CONSTANT,), log_gamma_ratio - half_log_scale)
            store(terms, (LOO_LOG_CONSTANT,), loo_log_gamma_ratio - half_log_scale)
            write_cache(terms, self.cache, slot, chunk)

    def compute_log_marginal(self, slot: int) -> float:
        base = self.base[0]
        random_effect_term = random_effects.compute_log_marginal_term(self, slot)
        return random_effect_term + compute_log_evidence(
            self.statistics, self.base_moments, slot, slot + 1, base["kappa"], base["dof"], 1.0
        )

    def impute_missing_values(self, row: int, slot: int, rng: Generator) -> None:
        pass

    def resample_base(self, slot_count: int, rng: Generator) -> None:
        column_count = self.cache.shape[1]
        if column_count == 0:
            return
        # More columns concentrate the posterior of the base, which needs smaller steps.
        log_step_range = LOG_STEP_RANGE + 0.3 * math.log(column_count)
        scale_factor = resample_base_parameters(self, slot_count, 1, log_step_range, rng)
        for column in range(column_count):
            self.base_moments[BASE_SCALE][locate_lane(column)] *= scale_factor

    # A method that only forwarded the call would make LLVM optimize the callee twice.
    resample_row_latents = gibbs_updates.resample_latents
    compute_base_log_terms = gibbs_updates.compute_base_log_terms


@inline
def _compute_log_predictive(
    arrays: DiagonalArrays, row: int, current_slot: int, block: int
) -> Lanes:
    """Return the log predictive density of `row` in each slot of `block`.

    Leaving the row out of `current_slot` only changes a sign in the rank-one identity.
    """
    values = arrays.values
    cache = arrays.cache
    weight = arrays.row_weights[row]
    current_lane = simd.get_lane(current_slot, block)
    sign = simd.select_lane(current_lane, -1.0, 1.0)
    log_constants = log_ratios = simd.broadcast(0.0)
    for chunk in range(values.shape[1]):
        # One logarithm serves the κ ratios of a whole chunk.
        kappa_ratio_product = simd.broadcast(1.0)
        for column in range(chunk * WIDTH, min((chunk + 1) * WIDTH, cache.shape[1])):
            value = values[row, chunk, column - chunk * WIDTH]
            if math.isnan(value):
                continue
            mean = load(cache, (block, column, MEAN))
            kappa = load(cache, (block, column, KAPPA))
            if len(arrays.sample_moments):
                mean, kappa = random_effects.condition_on_sample(
                    arrays, arrays.row_samples[row], block, column, mean, kappa
                )
            deviation = value - mean
            kappa_ratio = kappa / (kappa + sign * weight)
            squared_distance = deviation * deviation * load(cache, (block, column, PRECISION))
            scale_ratio = simd.maximum(1.0 + sign * weight * kappa_ratio * squared_distance, TINY)
            kappa_ratio_product *= kappa_ratio
            log_ratios -= (load(cache, (block, column, DOF)) + sign) * simd.log(scale_ratio)
            log_constants += simd.select_lane(
                current_lane,
                load(cache, (block, column, LOO_LOG_CONSTANT)),
                load(cache, (block, column, LOG_CONSTANT)),
            )
        log_ratios += simd.log(simd.maximum(kappa_ratio_product, TINY))
    return log_constants + 0.5 * sign * log_ratios


@dataclass(frozen=True)
class DiagonalLikelihood:
    """The `Likelihood` of independent standardized columns. `settings.tail_scale` is a vector."""

    settings: BaseSettings

    @property
    def block_cost_nanoseconds(self) -> float:
        return 40.0 + 5.0 * len(self.settings.mean)

    def initialize_latents(self, rows: np.ndarray) -> Arrays:
        """Return the weights of `rows`, the base record, and the base's means and scales."""
        observed_count = int(np.sum(~np.isnan(rows)))
        base = self.settings.build_initial_record(1, len(rows), observed_count)
        scale = base["dof"] / 2 if self.settings.scale is None else self.settings.scale
        base_moments = np.array(np.broadcast_arrays(self.settings.mean, scale))
        return np.ones(len(rows)), base, pack_chunks(base_moments, 1.0)

    def build_state(
        self, rows: np.ndarray, row_samples: np.ndarray, latents: Arrays, slot_count: int
    ) -> DiagonalState:
        row_weights, base, base_moments = latents
        row_count, column_count = rows.shape
        sample_count = self.settings.effect_sample_count
        chunks_shape = base_moments.shape[1:]
        return DiagonalState(
            values=pack_chunks(rows, np.nan),
            row_samples=row_samples,
            row_weights=row_weights,
            base=base,
            base_moments=base_moments,
            statistics=np.zeros((slot_count, 4, *chunks_shape)),
            cache=allocate_blocks(slot_count, column_count, 6),
            terms=np.zeros((6, WIDTH)),
            drawn_parameters=np.zeros((slot_count, 2, *chunks_shape)),
            sample_moments=np.zeros(
                (sample_count, *get_blocked_shape(slot_count, column_count, 2))
            ),
            drawn_sample_means=np.zeros((slot_count, sample_count, *chunks_shape)),
            sample_summaries=np.zeros((slot_count * sample_count * column_count, 2)),
            row_summaries=np.zeros((2, *get_blocked_shape(row_count))),
        )

    def extract_predictive_parameters(
        self, likelihood_state: Any, slots: np.ndarray
    ) -> PredictiveParameters:
        block, lane = locate_lane(slots)
        terms = likelihood_state.cache[block, ..., lane]
        moments = likelihood_state.sample_moments[:, block, ..., lane]
        variance_factor, effect_parameters = compute_predictive_effects(
            mean=terms[..., MEAN],
            kappa=terms[..., KAPPA],
            weight_sums=moments[..., random_effects.SAMPLE_WEIGHT_SUM],
            sample_means=moments[..., random_effects.SAMPLE_MEAN],
            shift_precision=likelihood_state.base["shift_precision"][0],
        )
        return effect_parameters | {
            "mean": terms[..., MEAN],
            "variance": variance_factor / (terms[..., PRECISION] * terms[..., DOF]),
            "df": terms[..., DOF],
            "inverse_dof": likelihood_state.base["inverse_dof"].repeat(len(slots)),
        }

    def embed_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows
