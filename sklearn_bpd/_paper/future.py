"""Exact simulation of future rows, without truncating the random measures.

The rows of each sample are embedded in a Poisson process, in which S and T are the elapsed times.
An atom with jumps (M1, M2) gains rows of sample 1 at rate M1, and unobserved atoms get their first
row at rate ∂ψ/∂s. That rate is decreasing, so thinning simulates it. The cost grows with the
cluster count, not with the row count.

Times are stored as logarithms, relative to the initial S and T. So log times start at zero, and
jumps are stored as log(S M1) and log(T M2).
"""

import math
from collections.abc import Iterable

import numpy as np

from sklearn_bpd._model.priors.bivariate.joint import compute_unoccupied_shape
from sklearn_bpd._model.priors.bivariate.latent import draw_log_odds
from sklearn_bpd._model.priors.bivariate.state import PriorRecord, set_u
from sklearn_bpd._model.priors.elementary import compute_log_cosh, draw_log_gamma
from sklearn_bpd._species.summaries import FORECAST_QUANTITIES, compute_richness
from sklearn_bpd._utils.jit import allocating_kernel, inner

# A new atom is stored as its two log jumps and the log time of its first row.
_ATOM_FIELD_COUNT = 3
# The initial capacity of the buffer of new atoms, which doubles when it is full.
_INITIAL_ATOM_CAPACITY = 16


@inner
def draw_log_jumps(
    prior: PriorRecord, n1: int, n2: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw log(S M1) and log(T M2) of equation (20), for a cluster with counts `n1` and `n2`.

    Their sum S M1 + T M2 is a gamma variable, which is split in the ratio v to 1 - v.
    """
    log_odds = draw_log_odds(prior, n1, n2, rng)
    midpoint = draw_log_gamma(n1 + n2 - prior["discount"], rng) - compute_log_cosh(log_odds)
    return midpoint + 0.5 * log_odds, midpoint - 0.5 * log_odds


@allocating_kernel
def draw_occupied_log_jumps(
    state: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a (cluster, 2) array with `draw_log_jumps` for each cluster of `counts`."""
    log_jumps = np.empty((counts.shape[0], 2))
    for cluster in range(counts.shape[0]):
        log_jumps[cluster, 0], log_jumps[cluster, 1] = draw_log_jumps(
            state[0], counts[cluster, 0], counts[cluster, 1], rng
        )
    return log_jumps


@allocating_kernel
def _simulate_arrivals(
    state: np.ndarray,
    log_sigma_psi: float,
    log_total_jump: float,
    other_log_time: float,
    sample: int,
    row_count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float, float, bool]:
    """Advance the time of `sample` until `row_count` rows have arrived. Mutates the u of `state`.

    `log_sigma_psi` is log σψ, `log_total_jump` is the log of the summed jumps of the existing atoms
    in `sample`, and `other_log_time` is the log time of the other sample.

    Return the new atoms (flattened), the final log time, the final log σψ, and whether the last row
    created an atom.
    """
    prior = state[0]
    log_time = 0.0
    is_new_atom = False
    atoms = np.empty(_ATOM_FIELD_COUNT * _INITIAL_ATOM_CAPACITY)
    atom_count = 0
    log_atom_rate = log_sigma_psi + math.log(prior["moment_01"] if sample else prior["moment_10"])
    while row_count > 0:
        # Waiting times, relative to the elapsed time: until a candidate atom, and until the
        # existing atoms have received all remaining rows.
        log_candidate_wait = math.log(rng.standard_exponential()) - log_atom_rate
        log_completion_wait = math.log(rng.standard_gamma(row_count)) - log_total_jump - log_time
        log_time_step = np.logaddexp(0.0, min(log_candidate_wait, log_completion_wait))
        log_time += log_time_step
        previous_scaled_log_phi = prior["scaled_log_phi"]
        set_u(prior, prior["u"] + (-log_time_step if sample else log_time_step))
        log_sigma_psi += prior["discount"] * (
            0.5 * log_time_step + prior["scaled_log_phi"] - previous_scaled_log_phi
        )
        if log_completion_wait <= log_candidate_wait:
            is_new_atom = False
            break
        # Subtract the rows that arrived before the candidate.
        row_count -= rng.binomial(row_count - 1, math.exp(log_candidate_wait - log_completion_wait))
        # Thinning: accept the candidate with the ratio of the current rate to its upper bound.
        log_rate_bound = log_atom_rate + log_time_step
        mean_fraction = prior["moment_01"] if sample else prior["moment_10"]
        log_atom_rate = log_sigma_psi + math.log(mean_fraction)
        is_new_atom = rng.random() < math.exp(log_atom_rate - log_rate_bound)
        if is_new_atom:
            start = _ATOM_FIELD_COUNT * atom_count
            if start == len(atoms):
                atoms = np.concatenate((atoms, atoms))
            log_jumps = draw_log_jumps(prior, 1 - sample, sample, rng)
            atoms[start + sample] = log_jumps[sample] - log_time
            atoms[start + 1 - sample] = log_jumps[1 - sample] - other_log_time
            atoms[start + 2] = log_time
            log_total_jump = np.logaddexp(log_total_jump, log_jumps[sample] - log_time)
            atom_count += 1
            row_count -= 1
    return atoms[: _ATOM_FIELD_COUNT * atom_count], log_time, log_sigma_psi, is_new_atom


def _draw_multinomial(row_count: int, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Distribute `row_count` rows in proportion to `weights`, which may sum to 0 if it is 0."""
    if row_count == 0:
        return np.zeros(len(weights), np.int64)
    return rng.multinomial(row_count, weights / weights.sum())


def draw_future_counts(
    state: np.ndarray, counts: np.ndarray, future_sizes: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Draw the (cluster, 2) counts of `future_sizes` additional rows in the two samples.

    The clusters of `counts` come first, and then the new clusters. `state` is not mutated.
    """
    state = state.copy()
    log_jumps = draw_occupied_log_jumps(state, counts, rng)
    discount = state[0]["discount"]
    unoccupied_shape = compute_unoccupied_shape(state[0], len(counts))
    if discount > 0.0:
        log_sigma_psi = math.log(discount) + draw_log_gamma(unoccupied_shape / discount, rng)
    else:
        log_sigma_psi = math.log(unoccupied_shape)
    log_time = 0.0
    future_counts = np.zeros_like(counts)
    for sample, row_count in enumerate(future_sizes):
        if row_count == 0:
            continue
        log_total_jump = np.logaddexp.reduce(log_jumps[:, sample])
        flat_atoms, log_time, log_sigma_psi, ends_with_new_atom = _simulate_arrivals(
            state, log_sigma_psi, log_total_jump, log_time, sample, row_count, rng
        )
        new_atoms = flat_atoms.reshape(-1, _ATOM_FIELD_COUNT)
        log_birth_times = np.concatenate([np.zeros(len(log_jumps)), new_atoms[:, 2]])
        log_jumps = np.concatenate([log_jumps, new_atoms[:, :2]])
        new_atom_counts = np.zeros((len(new_atoms), 2), np.int64)
        new_atom_counts[:, sample] = 1
        future_counts = np.concatenate([future_counts, new_atom_counts])
        # A row that created no atom is assigned in proportion to jump times lifetime. The last row
        # arrived at a known time, so it is assigned in proportion to the jump alone.
        rates = np.exp(log_jumps[:, sample] + log_time)
        exposures = -rates * np.expm1(log_birth_times - log_time)
        last_row_count = 0 if ends_with_new_atom else 1
        earlier_row_count = row_count - len(new_atoms) - last_row_count
        future_counts[:, sample] += _draw_multinomial(earlier_row_count, exposures, rng)
        future_counts[:, sample] += _draw_multinomial(last_row_count, rates, rng)
    return future_counts


def count_discoveries(
    states: Iterable[tuple[np.ndarray, np.ndarray]],
    observed_counts: np.ndarray,
    future_sizes: tuple[int, int],
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Simulate the numbers of clusters that `future_sizes` rows add to `observed_counts`.

    `states` yields pairs of a state and its counts. Return an array for each of
    `FORECAST_QUANTITIES`, with one value for each pair.
    """
    is_observed = observed_counts > 0
    totals = []
    for state, counts in states:
        is_present = draw_future_counts(state, counts, future_sizes, rng) > 0
        is_present[: len(observed_counts)] |= is_observed
        totals.append(compute_richness(is_present))
    increments = np.array(totals) - compute_richness(is_observed)
    return dict(zip(FORECAST_QUANTITIES, increments.T, strict=True))
