"""The partition as the MCMC moves represent it, and the bookkeeping that they have in common.

Components are stored in numbered slots, and a deleted component leaves an empty slot. `BASE_SLOT`
represents a new component, and the last block of slots is scratch space for split-merge.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_bpd._model.likelihoods.interface import BASE_SLOT, LikelihoodState
from sklearn_bpd._model.priors.interface import Components, PriorState
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.simd import (
    WIDTH,
    allocate_blocks,
    count_blocks,
    get_blocked_shape,
    locate_lane,
)

# The label of a row before its first Gibbs update.
UNASSIGNED = -1
# Widens a narrow integer, which `int` does not, so that callees are compiled for one type only.
cast_index: Callable[[Any], int] = np.int64  # type: ignore[assignment]

# The middle axis of `State.log_prior_weights`: with all rows of a slot, and with one row left out.
ALL_ROWS, LEAVE_ONE_OUT = range(2)
MOVE_NAMES = ("row", "split", "merge")
ROW_MOVE, SPLIT_MOVE, MERGE_MOVE = range(len(MOVE_NAMES))

COUNTERS_DTYPE = np.dtype(
    [
        ("draw_count", "i8"),  # the number of completed draws
        ("next_row", "i8"),  # where an interrupted sweep resumes
        ("component_count", "i8"),
        ("slot_count", "i8"),  # one more than the last occupied slot
        ("is_stale", "i8"),  # whether the slot arrays are new, and must be filled from the labels
        ("log_row_terms", "f8"),  # the last result of `LikelihoodState.resample_row_latents`
        ("proposed", "i8", len(MOVE_NAMES)),
        ("accepted", "i8", len(MOVE_NAMES)),
    ]
)


class State(NamedTuple):
    """The arrays of a chain that depend on neither the likelihood nor the prior."""

    row_samples: np.ndarray  # (row,): the sample index
    labels: np.ndarray  # (row,): a slot, or UNASSIGNED
    skip_masks: np.ndarray  # (row,): the row is updated if (draw_count + row) & mask == 0
    uncertainty: np.ndarray  # (row,): a decaying maximum of 1 − the highest slot probability
    counters: np.ndarray  # one record of COUNTERS_DTYPE
    components: Components
    log_prior_weights: np.ndarray  # (block, 2, lane): log(n − σ) for a slot of n rows
    mixture_weights: np.ndarray  # (slot, sample): those of the last recorded draw
    slot_scores: np.ndarray  # (block, lane): scratch space for one row's weight in each slot
    member_rows: np.ndarray  # (row + 1,): scratch space for split-merge
    component_indices: np.ndarray  # (slot,): scratch space for `index_components`


def allocate_components(slot_capacity: int, sample_count: int) -> Components:
    """Return `Components` with `slot_capacity` empty slots."""
    return Components(
        counts=np.zeros((slot_capacity, sample_count), dtype=np.int64),
        sizes=np.zeros(slot_capacity, dtype=np.int64),
        auxiliary=np.zeros(slot_capacity),
        log_jump_fractions=np.zeros(get_blocked_shape(slot_capacity, sample_count)),
    )


def allocate_slot_fields(slot_capacity: int, row_count: int, sample_count: int) -> dict[str, Any]:
    """Return the fields of a `State` that are reallocated when `slot_capacity` grows, by name."""
    return {
        "components": allocate_components(slot_capacity, sample_count),
        "log_prior_weights": allocate_blocks(slot_capacity, 2),
        "mixture_weights": np.zeros((slot_capacity, sample_count)),
        "slot_scores": allocate_blocks(slot_capacity),
        "member_rows": np.zeros(row_count + 1, dtype=np.int32),
        "component_indices": np.zeros(slot_capacity, dtype=np.int32),
    }


@inline
def get_scratch_slot(state: State) -> int:
    """Return the first slot of the scratch block of `state`."""
    return len(state.component_indices) - WIDTH


@inline
def count_free_slots(state: State) -> int:
    """Return the number of empty slots between `BASE_SLOT` and the scratch block of `state`."""
    return get_scratch_slot(state) - 1 - state.counters[0]["component_count"]


@inline
def update_counts(components: Components, slot: int, sample: int, sign: int) -> None:
    """Add a row of `sample` to the counts of `slot` (`sign` 1), or remove one (`sign` -1)."""
    components.counts[slot, sample] += sign
    components.sizes[slot] += sign


@inner
def pool_counts(
    components: Components, first_slot: int, second_slot: int, target_slot: int
) -> None:
    """Set the counts of `target_slot` to the sum of those of `first_slot` and `second_slot`.

    The counts of `BASE_SLOT` are zero, so pooling with it makes a copy.
    """
    counts = components.counts
    for sample in range(counts.shape[1]):
        counts[target_slot, sample] = counts[first_slot, sample] + counts[second_slot, sample]
    components.sizes[target_slot] = components.sizes[first_slot] + components.sizes[second_slot]


@inner
def clear_slot(components: Components, likelihood_state: LikelihoodState, slot: int) -> None:
    """Reset the counts and the sufficient statistics of `slot`."""
    pool_counts(components, BASE_SLOT, BASE_SLOT, slot)
    likelihood_state.clear_slot(slot)


@inner
def store_prior_weight(log_weights: np.ndarray, slot: int, size: int, discount: float) -> None:
    """Write the log prior weights of `slot`, which has `size` rows, to `log_weights`."""
    block, lane = locate_lane(slot)
    log_weights[block, ALL_ROWS, lane] = math.log(size - discount) if size else -np.inf
    log_weights[block, LEAVE_ONE_OUT, lane] = math.log(size - 1 - discount) if size > 1 else -np.inf


@inner
def refresh_prior_weights(state: State, prior_state: PriorState) -> None:
    """Recompute `state.log_prior_weights`, after a change to the prior or the component count.

    Trailing empty slots are removed from the slot count.
    """
    counters = state.counters[0]
    sizes = state.components.sizes
    while counters.slot_count > 1 and sizes[counters.slot_count - 1] == 0:
        counters.slot_count -= 1
    for slot in range(1, count_blocks(counters.slot_count) * WIDTH):
        store_prior_weight(state.log_prior_weights, slot, sizes[slot], prior_state.get_discount())
    new_component_weight = prior_state.compute_new_component_weight(counters.component_count)
    state.log_prior_weights[0, ALL_ROWS, BASE_SLOT] = math.log(new_component_weight)


@inner
def reserve_slot(sizes: np.ndarray, counters_array: np.ndarray) -> int:
    """Return the first empty slot in `sizes`, and count it as a component in `counters_array`."""
    counters = counters_array[0]
    slot = 1
    while sizes[slot]:
        slot += 1
    counters.component_count += 1
    counters.slot_count = max(counters.slot_count, slot + 1)
    return slot


@inner
def index_components(state: State) -> None:
    """Number the occupied slots consecutively from zero, in `state.component_indices`."""
    component_index = 0
    for slot in range(state.counters[0].slot_count):
        state.component_indices[slot] = component_index
        component_index += state.components.sizes[slot] > 0


@inner
def recompute_statistics(state: State, likelihood_state: LikelihoodState) -> None:
    """Move the components to consecutive slots, and accumulate their statistics from the labels.

    This also removes the rounding errors of incremental updates. The caches are not updated.
    """
    counters = state.counters[0]
    labels = state.labels
    components = state.components
    log_fractions = components.log_jump_fractions
    index_components(state)
    for slot in range(counters.slot_count):
        if components.sizes[slot]:
            new_slot = state.component_indices[slot] + 1
            components.auxiliary[new_slot] = components.auxiliary[slot]
            block, lane = locate_lane(slot)
            new_block, new_lane = locate_lane(new_slot)
            for sample in range(log_fractions.shape[1]):
                log_fractions[new_block, sample, new_lane] = log_fractions[block, sample, lane]
        clear_slot(components, likelihood_state, slot)
    counters.slot_count = counters.component_count + 1
    for row in range(len(labels)):
        if labels[row] != UNASSIGNED:
            slot = state.component_indices[labels[row]] + 1
            labels[row] = slot
            update_counts(components, slot, state.row_samples[row], 1)
            likelihood_state.update_statistics(row, slot, 1)
