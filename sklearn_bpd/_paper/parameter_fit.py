"""The posterior of the three parameters given a table of species counts.

The log odds of each species is integrated out, so the integrals are computed once for each distinct
pair of counts (n1, n2). The result is a density of the learned parameters and u.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from sklearn_bpd._model.priors.bivariate.integrals import compute_normalizer
from sklearn_bpd._model.priors.bivariate.joint import compute_log_cluster_factor
from sklearn_bpd._model.priors.bivariate.state import TILT_COUNT, PriorRecord, set_u
from sklearn_bpd._model.priors.hyperpriors import (
    compute_learned_range,
    compute_survival,
    invert_survival,
)
from sklearn_bpd._paper.future import count_discoveries
from sklearn_bpd._paper.independence import run_independence_sampler
from sklearn_bpd._species.pairs import count_distinct_pairs
from sklearn_bpd._utils.batching import iterate_batches
from sklearn_bpd._utils.jit import inner, kernel

PARAMETER_NAMES = ("discount", "concentration", "dependence")
# The approximate cost of the normalizer, in units of the integral for one pair of counts.
_NORMALIZER_COST = 50
# The posterior of a small table is far from the proposal, and its steps are cheap. So its chains
# are thinned, to about this many pair integrals for each retained draw.
_PAIRS_PER_DRAW = 400
# Bounds the number of steps for each retained draw.
_MAX_THINNING = 3
# Bounds the logit of a parameter's survival probability, so that expit does not underflow.
_MIN_LOGIT = -700.0
# Bounds |u|. The posterior is negligible beyond it, and the integrals are not accurate there.
_MAX_ABS_U = 1e4


@inner
def _compute_log_new_cluster_factors(
    total_concentration: float, discount: float, cluster_count: float
) -> float:
    """Return log ∏ (`total_concentration` + iσ) for 0 < i < `cluster_count`, in constant time."""
    if total_concentration > 1e8 * discount:
        # The log gamma functions would cancel, and the factors are almost equal.
        mean_factor = total_concentration + 0.5 * cluster_count * discount
        return (cluster_count - 1.0) * math.log(mean_factor)
    ratio = total_concentration / discount
    return (
        (cluster_count - 1.0) * math.log(discount)
        + math.lgamma(ratio + cluster_count)
        - math.lgamma(ratio + 1.0)
    )


@inner
def _fill_cache(prior: PriorRecord) -> None:
    """Compute all cached fields of `prior` from its parameters and u."""
    set_u(prior, prior["u"])
    prior["log_normalizer"], prior["correlation"] = compute_normalizer(
        prior["discount"], prior["concentration"], prior["dependence"]
    )


@kernel
def _compute_log_likelihoods(
    records: np.ndarray, pairs: np.ndarray, multiplicities: np.ndarray, out: np.ndarray
) -> None:
    """Write the log density of the partition and u under each of `records` to `out`.

    The partition has `multiplicities[i]` clusters with the counts `pairs[i]`. The cached fields of
    `records` are recomputed.
    """
    for index in range(len(records)):
        prior = records[index]
        _fill_cache(prior)
        concentration = prior["concentration"]
        log_density = -2.0 * concentration * prior["scaled_log_phi"] - prior["log_normalizer"]
        cluster_count = row_count_1 = row_count_2 = 0.0
        for pair in range(len(pairs)):
            n1 = pairs[pair, 0]
            n2 = pairs[pair, 1]
            log_density += multiplicities[pair] * compute_log_cluster_factor(prior, n1, n2)
            cluster_count += multiplicities[pair]
            row_count_1 += multiplicities[pair] * n1
            row_count_2 += multiplicities[pair] * n2
        log_density += (
            2.0 * math.lgamma(concentration + 1.0)
            - math.lgamma(concentration + row_count_1)
            - math.lgamma(concentration + row_count_2)
        )
        out[index] = log_density + _compute_log_new_cluster_factors(
            2.0 * concentration, prior["discount"], cluster_count
        )


@kernel
def _fill_caches(records: np.ndarray) -> None:
    for index in range(len(records)):
        _fill_cache(records[index])


@kernel
def _invert_survivals(parameter: int, values: np.ndarray, concentration_scale: float) -> None:
    """Replace the survival probabilities in `values` with the matching values of `parameter`."""
    for index in range(len(values)):
        values[index] = invert_survival(parameter, values[index], concentration_scale)


class _Posterior:
    """The posterior density in unconstrained coordinates.

    A point has the logit of the hyperprior survival probability of each learned parameter, and then
    a standardized u.
    """

    def __init__(self, prior: PriorRecord, counts: np.ndarray) -> None:
        self.prior = prior
        self.learned_indices = [
            parameter
            for parameter in range(len(PARAMETER_NAMES))
            if prior["learned_mask"] >> parameter & 1
        ]
        pairs, multiplicities = count_distinct_pairs(counts)
        self.pairs = pairs.astype(np.int64)
        self.multiplicities = multiplicities.astype(np.float64)
        self.sample_sizes = counts.sum(axis=0)

    def build_records(self, points: np.ndarray) -> np.ndarray:
        """Return a prior record for each row of `points`. Their cached fields are stale."""
        records = np.full(len(points), self.prior)
        for parameter, logits in zip(self.learned_indices, points[:, :-1].T, strict=True):
            records[PARAMETER_NAMES[parameter]] = self._transform_logits(parameter, logits)
        log_size_1, log_size_2 = np.log(self.sample_sizes[:, None] + 1.0 + records["concentration"])
        records["u"] = log_size_1 - log_size_2 + points[:, -1] * self._estimate_u_scale(records)
        return records

    def _transform_logits(self, parameter: int, logits: np.ndarray) -> np.ndarray:
        """Return the values of `parameter` at the unconstrained coordinates `logits`."""
        concentration_scale = float(self.prior["concentration_scale"])
        min_value, max_value = compute_learned_range(
            parameter, self.prior["concentration"], TILT_COUNT, discount_span=1.0
        )
        max_survival = compute_survival(parameter, min_value, concentration_scale)
        min_survival = compute_survival(parameter, max_value, concentration_scale)
        fractions = expit(np.maximum(logits, _MIN_LOGIT))
        values = min_survival + (max_survival - min_survival) * fractions
        _invert_survivals(parameter, values, concentration_scale)
        # The lower end of the range is open.
        return np.clip(values, min_value + 1e-12, max_value)

    def _estimate_u_scale(self, records: np.ndarray) -> np.ndarray:
        """Approximate the conditional standard deviation of u under each of `records`.

        Standardizing u by it is a non-centered parameterization, which avoids a funnel.
        """
        cluster_count = self.multiplicities.sum()
        discount = records["discount"]
        coupling = records["dependence"] / (1.0 + records["dependence"])
        unoccupied_shape = 2.0 * records["concentration"] + cluster_count * discount
        return 2.0 / np.sqrt(unoccupied_shape * (discount + coupling) + cluster_count * coupling**2)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the unnormalized log posterior density of `points` (point, dimension)."""
        records = self.build_records(points)
        is_in_range = np.abs(records["u"]) < _MAX_ABS_U
        records["u"][~is_in_range] = 0.0
        log_density = np.empty(len(points))
        # Compiled code does not handle Ctrl-C, so each call must be short.
        for batch in iterate_batches(len(points), len(self.pairs) + _NORMALIZER_COST):
            _compute_log_likelihoods(
                records[batch], self.pairs, self.multiplicities, log_density[batch]
            )
        # Add the log Jacobians of both transformations.
        logits = points[:, :-1]
        log_density += (log_expit(logits) + log_expit(-logits)).sum(axis=1)
        return np.where(is_in_range, log_density + np.log(self._estimate_u_scale(records)), -np.inf)


@dataclass(frozen=True, eq=False)
class ParameterDraws:
    """Posterior draws of the parameters and u, given `counts`."""

    counts: np.ndarray
    records: np.ndarray  # (chain, draw) of `PRIOR_DTYPE`
    learned: tuple[str, ...]  # the names of the learned parameters

    @property
    def trace(self) -> dict[str, np.ndarray]:
        """A (chain, draw) array for each parameter, and for the correlation."""
        return {name: self.records[name].copy() for name in (*PARAMETER_NAMES, "correlation")}

    def draw_discoveries(
        self, future_sizes: tuple[int, int], draw_count: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Simulate the paper's forecast for `future_sizes` rows.

        The simulations use `draw_count` records that are evenly spaced over the chains.
        """
        indices = np.linspace(0, self.records.size - 1, draw_count).astype(np.int64)
        states = ((state, self.counts) for state in self.records.reshape(-1, 1)[indices])
        return count_discoveries(states, self.counts, future_sizes, rng)


def fit_parameters(
    state: np.ndarray,
    counts: np.ndarray,
    chain_count: int,
    burnin_count: int,
    draw_count: int,
    rng: np.random.Generator,
) -> ParameterDraws:
    """Draw u and the parameters that `state` marks as learned from their posterior given `counts`.

    Each of `chain_count` chains discards `burnin_count` draws and retains `draw_count`.
    """
    posterior = _Posterior(state[0], counts)
    thinning = int(np.clip(_PAIRS_PER_DRAW // len(posterior.pairs), 1, _MAX_THINNING))
    dimension = len(posterior.learned_indices) + 1
    chains = run_independence_sampler(
        posterior.compute_log_density,
        dimension,
        chain_count,
        thinning * burnin_count,
        thinning * draw_count,
        rng,
    )
    records = posterior.build_records(chains[:, thinning - 1 :: thinning].reshape(-1, dimension))
    _fill_caches(records)
    learned_names = tuple(PARAMETER_NAMES[parameter] for parameter in posterior.learned_indices)
    return ParameterDraws(counts, records.reshape(chain_count, draw_count), learned_names)
