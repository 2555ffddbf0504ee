"""Running the chains until they converge, and estimating the clusters from their draws."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from sklearn_bpd._clustering.convergence import (
    TARGET_AGREEMENT,
    Agreement,
    assess_convergence,
    estimate_halves,
)
from sklearn_bpd._clustering.draws import (
    Draws,
    MonitoredRows,
    concatenate_draws,
    restore_sample_order,
    select_evenly_spaced_indices,
)
from sklearn_bpd._clustering.estimate import Estimate, estimate_clusters
from sklearn_bpd._clustering.matching import MatchedDraws
from sklearn_bpd._input.settings import Settings
from sklearn_bpd._mcmc.chain import Chain, estimate_draw_nanoseconds
from sklearn_bpd._mcmc.ensemble import Ensemble
from sklearn_bpd._mcmc.stages import (
    LABEL_DTYPE,
    MAX_MONITORED_ROW_COUNT,
    Recording,
    compute_subsample_sizes,
    record_chain,
)
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._preprocessing.problem import Problem
from sklearn_bpd._preprocessing.subsample import SMALL_COMPONENT_THRESHOLD, select_rows_by_priority

# The memory for the stored partitions of all chains.
_MAX_PARTITION_BYTES = 64e6
# The number of stored partitions of all chains, if the sampler runs on a subsample.
_MAX_SUBSAMPLE_PARTITION_COUNT = 64
# The number of snapshots of the predictive parameters, for all chains.
_MAX_SNAPSHOT_COUNT = 32
# The weight of the chains' small components in selecting monitored rows, relative to the pilot's.
_RARITY_WEIGHT = 0.3
# The bounds on the draws per chain in the first run.
_MIN_DRAW_COUNT = 40
_MAX_INITIAL_DRAW_COUNT = 400
# A run is at most this many times as long as the previous one.
_GROWTH_FACTOR = 3
# The number of runs, including the first.
_MAX_RUN_COUNT = 3
# The bounds on the iterations in each stage of burn-in.
_MIN_BURN_IN_STAGE_LENGTH = 32
_MAX_BURN_IN_STAGE_LENGTH = 200
# With jitter, EM sets the cluster boundaries, so this lower minimum applies to both a run and a
# stage of burn-in.
_JITTERED_MIN_LENGTH = 24
# The parameter updates when a chain's components are refitted without jitter.
_REFIT_COUNT = 3
# The budget of estimated work for one chain.
_BUDGET_NANOSECONDS = 2e8
# Without jitter, the budget grows with the number of rows beyond this.
_BUDGET_ROW_COUNT = 4000


@dataclass(frozen=True, eq=False)
class Inference:
    """The draws of the final run, and the clusters estimated from them."""

    draws: Draws
    estimate: Estimate
    matched: MatchedDraws
    half_estimates: list[Estimate]  # the estimate from each half of the chains
    agreement: Agreement
    # If the rows were jittered: the unjittered predictive parameters of each chain's last draw.
    unjittered_snapshots: dict[int, PredictiveParameters]
    partitions: np.ndarray  # (chain, stored draw, model row)
    move_counts: np.ndarray  # (proposed or accepted, move type)
    iteration_count: int  # of one chain, including burn-in


def run_inference(problem: Problem, settings: Settings, rng: Generator) -> Inference:
    """Sample `problem` until the chains agree or the budget is exhausted.

    `rng` seeds the chains, and `settings` may fix their lengths. Only the last run is returned.
    """
    # Consecutively allocated generators would share cache lines.
    chain_rngs = rng.spawn(4 * settings.n_chains)[::4]
    with Ensemble(problem.model, chain_rngs, settings.n_jobs, settings.verbose) as ensemble:
        total_length = settings.n_burnin
        if total_length is None:
            total_length = _choose_burn_in_length(problem)
        ensemble.run_burn_in(total_length)
        monitored_rows = _select_monitored_rows(problem, ensemble.chains)
        lengths = [settings.n_draws] if settings.n_draws else _choose_run_lengths(problem, ensemble)
        for run_length in lengths:
            recording = _plan_recording(problem, settings.n_chains, run_length, monitored_rows.rows)
            recorders, snapshots = ensemble.record_chains(recording)
            total_length += run_length
            draws = concatenate_draws(problem, monitored_rows, recorders, snapshots)
            estimate = estimate_clusters(problem, draws, settings.merges_components)
            matched = MatchedDraws.from_draws(draws, estimate)
            halves = estimate_halves(
                estimate, draws, settings.merges_components, problem.is_jittered
            )
            agreement = assess_convergence(estimate, draws, halves, matched)
            if _is_run_sufficient(problem, agreement):
                break

    chain_move_counts = [
        [chain.counters[0]["proposed"], chain.counters[0]["accepted"]] for chain in ensemble.chains
    ]
    refitted_snapshots = {}
    if problem.is_jittered:
        for index, chain in enumerate(ensemble.chains):
            last_draw = (index + 1) * run_length - 1
            refitted_snapshots[last_draw] = _refit_without_jitter(problem, chain)
    return Inference(
        draws=draws,
        estimate=estimate,
        matched=matched,
        half_estimates=halves,
        agreement=agreement,
        unjittered_snapshots=refitted_snapshots,
        partitions=np.stack([recorder.partitions for recorder in recorders]),
        move_counts=np.sum(chain_move_counts, axis=0),
        iteration_count=total_length,
    )


def _is_run_sufficient(problem: Problem, agreement: Agreement) -> bool:
    """Return whether sampling can stop at this `agreement`.

    With jitter or with subjects, weights are computed from row counts, so only the labels matter.
    """
    if problem.is_jittered:
        return agreement.converged
    if problem.design.subjects is not None:
        return agreement.adjusted_rand_index >= TARGET_AGREEMENT
    return agreement.reached_targets


def _select_monitored_rows(problem: Problem, chains: list[Chain]) -> MonitoredRows:
    """Select all rows, or a subset that favors small samples and the `chains`' small components."""
    # A negative index in `table_indices` marks the placeholder row of an empty sample.
    data_rows = np.flatnonzero(problem.table_indices >= 0)
    chain_labels = [chain.labels[data_rows] + 1 for chain in chains]
    rarity = np.sum(
        [1 / (np.bincount(labels)[labels] + SMALL_COMPONENT_THRESHOLD) for labels in chain_labels],
        axis=0,
    )
    pilot_priorities = problem.subsample.monitoring_priorities[data_rows]
    priorities = pilot_priorities / pilot_priorities.sum() + _RARITY_WEIGHT * rarity / rarity.sum()
    selected, probabilities = select_rows_by_priority(
        priorities, MAX_MONITORED_ROW_COUNT, np.random.default_rng(0)
    )
    rows = data_rows[selected]
    weights = problem.subsample.row_weights[rows] / probabilities
    return MonitoredRows(
        rows, weights, probabilities, problem.table.sample[problem.table_indices[rows]]
    )


def _refit_without_jitter(problem: Problem, chain: Chain) -> PredictiveParameters:
    """Return the predictive parameters of the components of `chain`, for the unjittered rows."""
    model = replace(problem.model, rows=problem.unjittered_rows)
    chain = replace(chain, likelihood_latents=model.likelihood.initialize_latents(model.rows))
    recording = Recording.plan_single_snapshot(_REFIT_COUNT)
    *_, (snapshot,) = record_chain(model, chain, lambda _: None, recording, fix_labels=True)
    return restore_sample_order(snapshot, problem.sample_ranks)


def _choose_burn_in_length(problem: Problem) -> int:
    """Return the number of burn-in iterations for `problem`.

    Small data get longer stages, as their draws are cheap and they have few subsample stages.
    """
    rows = problem.model.rows
    budget_length = (
        _BUDGET_NANOSECONDS / 16 / (len(rows) * problem.model.likelihood.block_cost_nanoseconds)
    )
    min_length = _JITTERED_MIN_LENGTH if problem.is_jittered else _MIN_BURN_IN_STAGE_LENGTH
    stage_length = int(np.clip(budget_length, min_length, _MAX_BURN_IN_STAGE_LENGTH))
    return len(compute_subsample_sizes(*rows.shape)) * stage_length


def _choose_run_lengths(problem: Problem, ensemble: Ensemble) -> list[int]:
    """Return the increasing lengths of the successive runs of `ensemble` that fit the budget."""
    draw_cost = np.mean(
        [estimate_draw_nanoseconds(ensemble.model, chain) for chain in ensemble.chains]
    )
    budget_scale = (
        1 if problem.is_jittered else max(len(problem.table_indices) / _BUDGET_ROW_COUNT, 1) ** 0.9
    )
    budget_length = int(budget_scale * _BUDGET_NANOSECONDS / draw_cost)
    initial_length = _BUDGET_NANOSECONDS * min(budget_scale, 3) / 4 / draw_cost
    min_length = _JITTERED_MIN_LENGTH if problem.is_jittered else _MIN_DRAW_COUNT
    lengths = [int(np.clip(initial_length, min_length, _MAX_INITIAL_DRAW_COUNT))]
    while len(lengths) < _MAX_RUN_COUNT:
        remaining_length = budget_length - sum(lengths)
        if remaining_length < 2 * lengths[-1]:
            break
        lengths.append(min(remaining_length, _GROWTH_FACTOR * lengths[-1]))
    return lengths


def _plan_recording(
    problem: Problem, chain_count: int, draw_count: int, monitored_indices: np.ndarray
) -> Recording:
    """Plan a run of `draw_count` draws, thinned so that the stored partitions fit in memory."""
    row_count = max(len(problem.replicates.indices), len(problem.table))
    partition_count = _MAX_PARTITION_BYTES / (
        chain_count * row_count * np.dtype(LABEL_DTYPE).itemsize
    )
    is_subsampled = np.sum(problem.table_indices >= 0) < len(problem.table)
    if is_subsampled:
        partition_count = min(partition_count, _MAX_SUBSAMPLE_PARTITION_COUNT / chain_count)
    thinning = -(-draw_count // max(int(partition_count), 1))
    snapshot_draws = select_evenly_spaced_indices(draw_count, _MAX_SNAPSHOT_COUNT // chain_count)
    return Recording(draw_count, monitored_indices, thinning, snapshot_draws)
