"""The compiled loop that makes and records draws. One draw is a fixed cycle of MCMC moves."""

from typing import NamedTuple

from numpy.random import Generator

from sklearn_bpd._mcmc.recorder import Recorder, record_draw
from sklearn_bpd._mcmc.split_merge import propose_split_or_merge
from sklearn_bpd._mcmc.state import (
    ROW_MOVE,
    State,
    count_free_slots,
    recompute_statistics,
    refresh_prior_weights,
)
from sklearn_bpd._mcmc.sweep import sweep_rows
from sklearn_bpd._model.likelihoods.interface import LikelihoodState
from sklearn_bpd._model.priors.interface import PriorState
from sklearn_bpd._utils.jit import inner, kernel
from sklearn_bpd._utils.structs import pass_by_reference

# A period that no run reaches, which disables a move.
NEVER = 2**62


class Schedule(NamedTuple):
    """The frequency of each move. It must not depend on the state while draws are recorded.

    A period is the number of draws from one application of a move to the next.
    """

    proposal_rate: float  # the mean number of split-merge proposals per draw
    sweep_period: int = 1
    prior_latent_period: int = 1  # the jump fractions and the samples' latent variables
    likelihood_period: int = 6  # the rows' latent variables and the base distribution
    prior_parameter_period: int = 8  # the discount, concentration and dependence


@pass_by_reference
@kernel
def advance_chain(
    state: State,
    likelihood_state: LikelihoodState,
    prior_state: PriorState,
    schedule: Schedule,
    recorder: Recorder,
    start_draw: int,
    stop_draw: int,
    max_update_count: int,
    rng: Generator,
) -> int:
    """Make the draws in `range(start_draw, stop_draw)`, and write them to `recorder`.

    Returns the index of the next draw. That is below `stop_draw` after `max_update_count` row
    updates, or if too few slots are free. Another call then resumes the interrupted draw.
    """
    counters = state.counters[0]
    components = state.components
    if counters.is_stale:
        _rebuild_slots(state, likelihood_state, prior_state, False, rng)
        prior_state.refresh_jump_fractions(components, counters.slot_count)
        counters.is_stale = False

    draw = start_draw
    remaining_update_count = max_update_count
    while draw < stop_draw:
        iteration = counters.draw_count + 1
        if iteration % schedule.sweep_period == 0:
            update_count = sweep_rows(
                state, likelihood_state, prior_state, remaining_update_count, rng
            )
            remaining_update_count -= update_count
            counters.proposed[ROW_MOVE] += update_count
            if counters.next_row < len(state.labels):
                break
        if count_free_slots(state) < schedule.proposal_rate:
            break
        counters.next_row = 0
        # Stochastic rounding gives `proposal_rate` proposals on average.
        for _ in range(int(schedule.proposal_rate + rng.random())):
            propose_split_or_merge(state, likelihood_state, prior_state, rng)

        if iteration % schedule.likelihood_period == 0:
            counters.log_row_terms = likelihood_state.resample_row_latents(
                state.labels, counters.slot_count, rng
            )
            _rebuild_slots(state, likelihood_state, prior_state, True, rng)
        if iteration % schedule.prior_latent_period == 0:
            prior_state.update_latents(components, counters.slot_count, rng)
        if iteration % schedule.prior_parameter_period == 0:
            prior_state.update_parameters(components, counters.slot_count, rng)
        refresh_prior_weights(state, prior_state)

        if len(recorder.trace):
            record_draw(state, likelihood_state, prior_state, recorder, draw, rng)
        counters.draw_count += 1
        draw += 1
    return draw


@inner
def _rebuild_slots(
    state: State,
    likelihood_state: LikelihoodState,
    prior_state: PriorState,
    resamples_base: bool,
    rng: Generator,
) -> None:
    """Recompute the statistics, caches and prior weights of all slots from the labels.

    If `resamples_base`, the base distribution is resampled before the caches are computed.
    """
    recompute_statistics(state, likelihood_state)
    slot_count = state.counters[0].slot_count
    if resamples_base:
        likelihood_state.resample_base(slot_count, rng)
    for slot in range(slot_count):
        likelihood_state.recompute_cache(slot)
    refresh_prior_weights(state, prior_state)
