"""The Gibbs sweep: each row in turn joins a component or starts a new one.

The jumps of the components are integrated out. With one sample this is the Pitman-Yor urn scheme.
"""

import math

import numpy as np
from numpy.random import Generator

from sklearn_bpd._mcmc.state import (
    ALL_ROWS,
    LEAVE_ONE_OUT,
    ROW_MOVE,
    UNASSIGNED,
    State,
    cast_index,
    count_free_slots,
    refresh_prior_weights,
    reserve_slot,
    store_prior_weight,
    update_counts,
)
from sklearn_bpd._model.likelihoods.interface import BASE_SLOT, LikelihoodState
from sklearn_bpd._model.priors.interface import PriorState
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.simd import count_blocks, load, locate_lane, store

# The factor by which a row's uncertainty can fall in one update.
_UNCERTAINTY_DECAY = 0.5
# The lower bound on the uncertainty of an updated row. Zero marks a row that was never updated.
_MIN_UNCERTAINTY = 1e-30


@inner
def sweep_rows(
    state: State,
    likelihood_state: LikelihoodState,
    prior_state: PriorState,
    max_update_count: int,
    rng: Generator,
) -> int:
    """Resample the labels of the rows that are not skipped, starting at the counter `next_row`.

    Returns the number of updated rows. After `max_update_count` updates, or when no slot is free,
    it stops early and leaves `next_row` below the row count.
    """
    counters = state.counters[0]
    labels = state.labels
    scores = state.slot_scores
    draw_count = counters.draw_count
    update_count = 0
    free_slot_count = count_free_slots(state)
    for row in range(counters.next_row, len(labels)):
        if (draw_count + row) & state.skip_masks[row]:
            continue
        if update_count == max_update_count or not free_slot_count:
            counters.next_row = row
            return update_count
        update_count += 1

        current_slot = cast_index(labels[row])
        block_count = count_blocks(counters.slot_count)
        # Drawing `default_slot` leaves the partition of an assigned row unchanged. For a
        # singleton, that is the draw of a new component.
        default_slot = current_slot
        if current_slot == UNASSIGNED or state.components.sizes[current_slot] == 1:
            default_slot = BASE_SLOT
        sample = state.row_samples[row]
        _store_log_prior(state, prior_state, sample, current_slot, default_slot, block_count)
        likelihood_state.add_log_predictive(row, current_slot, 0, block_count, scores)
        # The highest score becomes 1, so the highest probability is 1 / score_sum.
        score_sum = simd.exponentiate_blocks(scores, block_count)[1]
        state.uncertainty[row] = max(
            1.0 - 1.0 / score_sum, _UNCERTAINTY_DECAY * state.uncertainty[row], _MIN_UNCERTAINTY
        )

        # Inverse transform sampling that tests `default_slot` first, as most rows do not move.
        remainder = rng.random() * score_sum - scores[locate_lane(default_slot)]
        if remainder > 0.0 or current_slot == UNASSIGNED:
            new_slot = _find_slot(scores, counters.slot_count, default_slot, remainder)
            if new_slot != default_slot or current_slot == UNASSIGNED:
                _move_row(state, likelihood_state, prior_state, row, new_slot, rng)
                free_slot_count = count_free_slots(state)
    counters.next_row = len(labels)
    return update_count


@inline
def _store_log_prior(
    state: State,
    prior_state: PriorState,
    sample: int,
    current_slot: int,
    default_slot: int,
    block_count: int,
) -> None:
    """Write each slot's log prior weight for a row of `sample` to `state.slot_scores`.

    The row is left out of `current_slot`. See `sweep_rows` for `default_slot`.
    """
    log_weights = state.log_prior_weights
    log_fractions = state.components.log_jump_fractions
    for block in range(block_count):
        with_all_rows = load(log_weights, (block, ALL_ROWS))
        without_row = load(log_weights, (block, LEAVE_ONE_OUT))
        log_weight = simd.select_lane(
            simd.get_lane(current_slot, block), without_row, with_all_rows
        )
        store(state.slot_scores, (block,), log_weight + load(log_fractions, (block, sample)))
    if default_slot == BASE_SLOT and current_slot != UNASSIGNED:
        # Leaving out a singleton also removes its component.
        weight = prior_state.compute_new_component_weight(state.counters[0].component_count - 1)
        state.slot_scores[0, BASE_SLOT] = math.log(weight) + log_fractions[0, sample, BASE_SLOT]


@inline
def _find_slot(weights: np.ndarray, slot_count: int, default_slot: int, remainder: float) -> int:
    """Return the slot at which the cumulative sum of `weights` (block, lane) reaches `remainder`.

    The sum excludes `default_slot`, which is the result if `remainder` is not positive.
    """
    selected_slot = default_slot
    for slot in range(slot_count):
        weight = weights[locate_lane(slot)]
        if remainder > 0.0 and slot != default_slot and weight > 0.0:
            selected_slot = slot
            remainder -= weight
    return selected_slot


@inner
def _move_row(
    state: State,
    likelihood_state: LikelihoodState,
    prior_state: PriorState,
    row: int,
    new_slot: int,
    rng: Generator,
) -> None:
    """Move `row` to `new_slot`, or to a new component if `new_slot` is `BASE_SLOT`."""
    components = state.components
    sizes = components.sizes
    log_weights = state.log_prior_weights
    sample = cast_index(state.row_samples[row])
    old_slot = cast_index(state.labels[row])
    creates_component = new_slot == BASE_SLOT
    deletes_component = False
    state.counters[0].accepted[ROW_MOVE] += 1

    if old_slot != UNASSIGNED:
        update_counts(components, old_slot, sample, -1)
        deletes_component = sizes[old_slot] == 0
        if deletes_component:
            likelihood_state.clear_slot(old_slot)
            state.counters[0].component_count -= 1
        else:
            likelihood_state.update_slot(row, old_slot, -1)
        store_prior_weight(log_weights, old_slot, sizes[old_slot], prior_state.get_discount())

    if creates_component:
        new_slot = reserve_slot(sizes, state.counters)
        likelihood_state.clear_slot(new_slot)
    update_counts(components, new_slot, sample, 1)
    if creates_component:
        prior_state.draw_jump_fractions(components, new_slot, rng)
    likelihood_state.impute_missing_values(row, new_slot, rng)
    likelihood_state.update_slot(row, new_slot, 1)
    state.labels[row] = new_slot
    store_prior_weight(log_weights, new_slot, sizes[new_slot], prior_state.get_discount())
    if creates_component or deletes_component:
        refresh_prior_weights(state, prior_state)
