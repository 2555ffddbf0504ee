"""Overdispersed counts in rows of unequal size: the beta-negative-binomial likelihood.

A variable with size factor s (see `encoding`) is negative binomial with shape r s and mean μ s.
Each variable has one dispersion r, which is learned under log r ~ N(log 10, 3²). Each component and
variable has a rate μ, with a diffuse conjugate base about the variable's overall rate m:
r / (r + μ) ~ Beta(c + c r / m, c + c m / r), with c = `CONCENTRATION`. If c were learned, the base
alone could explain the noise, and every row would become a component.

The distribution of the counts given their total is only approximate, and on many rows any misfit
produces additional components. With size factors, the likelihood is therefore raised to
`TEMPERING_POWER`.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.column_chunks import (
    add_statistics,
    clear_statistics,
    pack_chunks,
    unpack_chunks,
    write_cache,
)
from sklearn_bpd._model.likelihoods.column_metropolis import (
    LOG_LIKELIHOOD_RATIO,
    PROPOSAL,
    accept_proposals,
    draw_proposals,
)
from sklearn_bpd._model.likelihoods.counts.encoding import CountEncoding
from sklearn_bpd._model.likelihoods.counts.log_beta import (
    MIN_BETA_ARGUMENT,
    compute_log_beta,
    compute_log_coefficient,
)
from sklearn_bpd._model.likelihoods.interface import Arrays, LikelihoodState, PredictiveParameters
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.simd import (
    WIDTH,
    Lanes,
    add_in_place,
    allocate_blocks,
    load,
    locate_lane,
    store,
)
from sklearn_bpd._utils.structs import implements

# The prior median of r.
_MEDIAN_DISPERSION = 10.0
# The prior standard deviation of log r.
_DISPERSION_LOG_STD = 3.0
# The concentration c of the base.
CONCENTRATION = 0.1
# The exponent of the likelihood when rows have size factors.
TEMPERING_POWER = 0.8
# Bounds the Metropolis steps in one update of the dispersions.
_MAX_STEP_COUNT = 4
# Every step reads all rows, so this bounds the rows that the steps after the first may read.
_MAX_EXTRA_ROW_READS = 2048
# Bounds the number of rows from which the initial dispersions are estimated.
_MAX_INITIALIZATION_ROW_COUNT = 2048
# The lower bound on the initial dispersion of the total.
_MIN_INITIAL_TOTAL_DISPERSION = 100.0

# Terms of `CountState.values` and `CountState.statistics`.
SIZE_FACTOR, COUNT = range(2)
# Terms of `CountState.base`. IN_LIKELIHOOD is a 0/1 mask of the variables.
DISPERSION, RATE, IN_LIKELIHOOD = range(3)
# Terms of `CountState.cache`: the posterior beta parameters, and their log beta function.
ALPHA, BETA, LOG_BETA = range(3)
# Terms of `CountState.log_coefficients`: at the current and at the proposed dispersions.
CURRENT, PROPOSED = range(2)


@implements(LikelihoodState)
class CountState(NamedTuple):
    """The `LikelihoodState` of `CountLikelihood`."""

    values: np.ndarray  # (row, 2, chunk of variables, lane), zeros where missing
    power: float  # the exponent of the likelihood
    base: np.ndarray  # (3, chunk of variables, lane)
    statistics: np.ndarray  # (slot, 2, chunk of variables, lane): sums times `power`
    cache: np.ndarray  # (block, variable in the likelihood, 3, lane)
    terms: np.ndarray  # (3, lane), scratch
    metropolis_workspace: np.ndarray  # see `column_metropolis`
    log_coefficients: np.ndarray  # (2, chunk of variables, lane): sums over the rows

    def add_log_predictive(
        self, row: int, current_slot: int, start_block: int, stop_block: int, out: np.ndarray
    ) -> None:
        for block in range(start_block, stop_block):
            log_density = _compute_log_predictive(
                self.values, self.power, self.base, self.cache, row, current_slot, block
            )
            add_in_place(out, (block,), log_density)

    def clear_slot(self, slot: int) -> None:
        clear_statistics(self.statistics, slot)
        self.recompute_cache(slot)

    def update_statistics(self, row: int, slot: int, sign: int) -> None:
        for statistic in range(2):
            for chunk in range(self.base.shape[1]):
                index = (slot, statistic, chunk)
                change = sign * self.power * load(self.values, (row, statistic, chunk))
                updated = load(self.statistics, index) + change
                store(self.statistics, index, simd.maximum(updated, 0.0))

    def update_slot(self, row: int, slot: int, sign: int) -> None:
        self.update_statistics(row, slot, sign)
        self.recompute_cache(slot)

    def pool_statistics(self, first_slot: int, second_slot: int, target_slot: int) -> None:
        add_statistics(self.statistics, first_slot, second_slot, target_slot)

    def recompute_cache(self, slot: int) -> None:
        base = self.base
        terms = self.terms
        for chunk in range(base.shape[1]):
            alpha, beta = _compute_posterior(
                load(base, (DISPERSION, chunk)),
                load(base, (RATE, chunk)),
                load(self.statistics, (slot, SIZE_FACTOR, chunk)),
                load(self.statistics, (slot, COUNT, chunk)),
            )
            store(terms, (ALPHA,), alpha)
            store(terms, (BETA,), beta)
            store(terms, (LOG_BETA,), compute_log_beta(alpha, beta))
            write_cache(terms, self.cache, slot, chunk)

    def compute_log_marginal(self, slot: int) -> float:
        base = self.base
        log_evidence = simd.broadcast(0.0)
        for chunk in range(base.shape[1]):
            dispersion = load(base, (DISPERSION, chunk))
            terms = _compute_log_evidence(self.statistics, base, slot, slot + 1, chunk, dispersion)
            log_evidence += load(base, (IN_LIKELIHOOD, chunk)) * terms
        return simd.reduce_sum(log_evidence)

    def impute_missing_values(self, row: int, slot: int, rng: Generator) -> None:
        pass

    def resample_row_latents(self, labels: np.ndarray, slot_count: int, rng: Generator) -> float:
        """Update the dispersions, and return the rows' log negative binomial coefficients.

        The dispersions are updated here, not with the base, because these terms depend on them.
        """
        base = self.base
        statistics = self.statistics
        workspace = self.metropolis_workspace
        log_coefficients = self.log_coefficients
        dispersions = base[DISPERSION]
        proposals = workspace[PROPOSAL]
        row_count = len(labels)
        _sum_log_coefficients(self.values, row_count, dispersions, log_coefficients[CURRENT])
        for _ in range(min(1 + _MAX_EXTRA_ROW_READS // row_count, _MAX_STEP_COUNT)):
            draw_proposals(dispersions, workspace, 3.0 / math.sqrt(row_count), rng)
            _sum_log_coefficients(self.values, row_count, proposals, log_coefficients[PROPOSED])
            for chunk in range(len(dispersions)):
                current = load(dispersions, (chunk,))
                proposed = load(proposals, (chunk,))
                proposed_terms = load(log_coefficients, (PROPOSED, chunk))
                current_terms = load(log_coefficients, (CURRENT, chunk))
                log_ratio = self.power * (proposed_terms - current_terms)
                log_ratio += _compute_log_evidence(statistics, base, 1, slot_count, chunk, proposed)
                log_ratio -= _compute_log_evidence(statistics, base, 1, slot_count, chunk, current)
                store(workspace, (LOG_LIKELIHOOD_RATIO, chunk), log_ratio)
            accept_proposals(dispersions, workspace, _MEDIAN_DISPERSION, _DISPERSION_LOG_STD, rng)
            for chunk in range(len(dispersions)):
                for lane in range(WIDTH):
                    if dispersions[chunk, lane] == proposals[chunk, lane]:
                        accepted_term = log_coefficients[PROPOSED, chunk, lane]
                        log_coefficients[CURRENT, chunk, lane] = accepted_term

        log_row_terms = simd.broadcast(0.0)
        for chunk in range(len(dispersions)):
            mask = load(base, (IN_LIKELIHOOD, chunk))
            log_row_terms += mask * load(log_coefficients, (CURRENT, chunk))
        return self.power * simd.reduce_sum(log_row_terms)

    def resample_base(self, slot_count: int, rng: Generator) -> None:
        pass


@inner
def _compute_log_predictive(
    values: np.ndarray,
    power: float,
    base: np.ndarray,
    cache: np.ndarray,
    row: int,
    current_slot: int,
    block: int,
) -> Lanes:
    """Return the log predictive probability of `row` in each slot of `block`, up to a row term.

    It is a ratio of beta functions. In `current_slot` the row is removed instead of added, which
    inverts the ratio. The first four parameters are the fields of `CountState`.
    """
    sign = simd.select_lane(simd.get_lane(current_slot, block), -1.0, 1.0)
    weight = sign * power
    log_ratio = simd.broadcast(0.0)
    for variable in range(cache.shape[1]):
        chunk, lane = locate_lane(variable)
        shape = values[row, SIZE_FACTOR, chunk, lane] * base[DISPERSION, chunk, lane]
        if shape:
            alpha = load(cache, (block, variable, ALPHA)) + weight * shape
            beta = load(cache, (block, variable, BETA)) + weight * values[row, COUNT, chunk, lane]
            # Both exceed the base's concentration, except for rounding errors.
            alpha = simd.maximum(alpha, CONCENTRATION)
            beta = simd.maximum(beta, CONCENTRATION)
            log_ratio += compute_log_beta(alpha, beta) - load(cache, (block, variable, LOG_BETA))
    return sign * log_ratio


@inline
def _compute_posterior(
    dispersion: Any, rate: Any, size_factor_sum: Any, count_sum: Any
) -> tuple[Any, Any]:
    """Return the posterior beta parameters for r = `dispersion`, m = `rate` and a slot's sums."""
    alpha = CONCENTRATION * (1.0 + dispersion / rate) + dispersion * size_factor_sum
    beta = CONCENTRATION * (1.0 + rate / dispersion) + count_sum
    return alpha, beta


@inner
def _compute_log_evidence(
    statistics: np.ndarray,
    base: np.ndarray,
    start_slot: int,
    stop_slot: int,
    chunk: int,
    dispersion: Lanes,
) -> Lanes:
    """Return the log marginal likelihood of each variable in `chunk`, at `dispersion`.

    It is summed over the slots in `range(start_slot, stop_slot)`.
    """
    rate = load(base, (RATE, chunk))
    base_log_beta = compute_log_beta(*_compute_posterior(dispersion, rate, 0.0, 0.0))
    log_evidence = simd.broadcast(0.0)
    for slot in range(start_slot, stop_slot):
        size_factor_sum = load(statistics, (slot, SIZE_FACTOR, chunk))
        count_sum = load(statistics, (slot, COUNT, chunk))
        alpha, beta = _compute_posterior(dispersion, rate, size_factor_sum, count_sum)
        log_evidence += compute_log_beta(alpha, beta) - base_log_beta
    return log_evidence


@inner
def _sum_log_coefficients(
    values: np.ndarray, row_count: int, dispersions: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` (chunk, lane) to the log coefficients at `dispersions`, over `row_count` rows."""
    for chunk in range(len(out)):
        store(out, (chunk,), 0.0)
    for row in range(row_count):
        for chunk in range(len(out)):
            shape = load(values, (row, SIZE_FACTOR, chunk)) * load(dispersions, (chunk,))
            shape = simd.maximum(shape, MIN_BETA_ARGUMENT)
            count = load(values, (row, COUNT, chunk))
            add_in_place(out, (chunk,), compute_log_coefficient(shape, count))


@dataclass(frozen=True)
class CountLikelihood:
    """The `Likelihood` of columns of non-negative integers."""

    encoding: CountEncoding

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> CountLikelihood:
        """Fit the encoding to the training `rows`."""
        return cls(CountEncoding.from_rows(rows))

    @property
    def block_cost_nanoseconds(self) -> float:
        return 40.0 + 18.0 * self.encoding.likelihood_variable_count

    def initialize_latents(self, rows: np.ndarray) -> Arrays:
        """Return `CountState.base`, with moment estimates of the dispersions from `rows`."""
        size_factors, counts = self.encoding.encode_rows(rows[:_MAX_INITIALIZATION_ROW_COUNT])
        rates = self.encoding.rates
        residuals = counts - size_factors * rates
        squares = np.square(residuals) / np.maximum(size_factors, MIN_BETA_ARGUMENT)
        observed_counts = np.maximum(np.count_nonzero(size_factors, axis=0), 1)
        excess_variance = squares.sum(axis=0) / observed_counts - rates
        # Half of the extra-Poisson variance is attributed to the components, and half to noise.
        dispersions = np.clip(2 * rates**2 / np.maximum(excess_variance, 0.1 * rates), 1e-4, 1e8)
        if self.encoding.has_total:
            # Under a high variance, clusters that differ in their totals split slowly, whereas
            # superfluous components merge quickly. The initial variance is therefore low.
            dispersions[0] = max(dispersions[0], _MIN_INITIAL_TOTAL_DISPERSION)
        in_likelihood = np.arange(len(rates)) < self.encoding.likelihood_variable_count
        base = np.stack(
            [
                pack_chunks(dispersions, 1.0),
                pack_chunks(rates, 1.0),
                pack_chunks(in_likelihood, 0.0),
            ]
        )
        return (base,)

    def build_state(
        self, rows: np.ndarray, row_samples: np.ndarray, latents: Arrays, slot_count: int
    ) -> CountState:
        (base,) = latents
        chunks_shape = base.shape[1:]
        return CountState(
            values=pack_chunks(np.stack(self.encoding.encode_rows(rows), axis=1), 0.0),
            power=TEMPERING_POWER if self.encoding.has_size_factors else 1.0,
            base=base,
            statistics=np.zeros((slot_count, 2, *chunks_shape)),
            cache=allocate_blocks(slot_count, self.encoding.likelihood_variable_count, 3),
            terms=np.zeros((3, WIDTH)),
            metropolis_workspace=np.zeros((2, *chunks_shape)),
            log_coefficients=np.zeros((2, *chunks_shape)),
        )

    def extract_predictive_parameters(
        self, likelihood_state: Any, slots: np.ndarray
    ) -> PredictiveParameters:
        encoding = self.encoding
        variable_count = len(encoding.rates)
        dispersion = unpack_chunks(likelihood_state.base[DISPERSION], variable_count)
        statistics = unpack_chunks(likelihood_state.statistics[slots], variable_count)
        alpha, beta = _compute_posterior(
            dispersion, encoding.rates, statistics[:, SIZE_FACTOR], statistics[:, COUNT]
        )
        mean = dispersion * beta / alpha
        # At size factor 1, the extra-Poisson variance has three sources: the dispersion, the
        # clipping of the size factor, and the posterior uncertainty of the rate.
        clipped_size = np.minimum(encoding.max_size_factors, 1.0)
        dispersion_term = 1 / (dispersion * clipped_size)
        clipping_term = (1 / clipped_size - 1) / mean
        overdispersion = dispersion_term + clipping_term + 1 / alpha + 1 / beta

        if encoding.has_total:
            size_mean = mean[:, 0] / encoding.geometric_mean_total
            size_squared_cv = overdispersion[:, 0]
        else:
            size_mean = np.full(len(slots), math.exp(encoding.log_size_variance / 2))
            size_squared_cv = np.full(len(slots), max(encoding.log_size_variance, 1e-20))
        column_variables = encoding.has_total + np.argsort(encoding.column_order)
        return {
            "count_mean": mean[:, column_variables],
            "count_overdispersion": overdispersion[:, column_variables],
            "size_shape": 1 / size_squared_cv,
            "size_rate": 1 / (size_squared_cv * size_mean),
        }

    def embed_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return log(1 + count / size factor) of `rows`, for the variables in the likelihood."""
        size_factors, counts = self.encoding.encode_unclipped_rows(rows)
        variables = np.s_[:, : self.encoding.likelihood_variable_count]
        size_factors = np.where(size_factors > 0, size_factors, np.nan)
        return np.log1p(counts[variables] / size_factors[variables])
