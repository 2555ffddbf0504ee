"""Sequentially allocated split-merge (Dahl and Newcomb), given the samples' latent variables.

Components are selected uniformly, not through their rows, so that small ones are proposed as often
as large ones. The rows are already in random order, so allocation iterates over them cyclically
from a random start.
"""

import math

import numpy as np
from numpy.random import Generator

from sklearn_bpd._mcmc.state import (
    MERGE_MOVE,
    SPLIT_MOVE,
    State,
    cast_index,
    clear_slot,
    get_scratch_slot,
    pool_counts,
    refresh_prior_weights,
    reserve_slot,
    update_counts,
)
from sklearn_bpd._model.likelihoods.interface import BASE_SLOT, NO_SLOT, LikelihoodState
from sklearn_bpd._model.priors.interface import PriorState
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.simd import locate_lane, store

# Most merges are rejected before a row is read, so they are proposed more often than splits.
_SPLIT_PROBABILITY = 0.25
# The pseudocount of each sample in an allocation. It is divided between the two parts in proportion
# to their current sizes.
_PSEUDOCOUNT = 2.0
# The bound on a row's absolute log likelihood ratio between the two parts, against overflow.
_MAX_LOG_RATIO = 200.0
# A product of probabilities below this is added to a sum of logarithms, against underflow.
_MIN_PRODUCT = 1e-20


@inner
def propose_split_or_merge(
    state: State, likelihood_state: LikelihoodState, prior_state: PriorState, rng: Generator
) -> None:
    """Make one Metropolis-Hastings proposal, and apply it if accepted. A slot must be free."""
    counters = state.counters[0]
    components = state.components
    scratch_slot = get_scratch_slot(state)
    component_count = counters.component_count
    is_split = rng.random() < _SPLIT_PROBABILITY
    first_index = _draw_index(component_count, rng)
    first_slot = _find_component_slot(components.sizes, first_index)
    log_uniform = math.log(rng.random())

    if is_split:
        if components.sizes[first_slot] < 2:
            return
        counters.proposed[SPLIT_MOVE] += 1
        member_count, log_proposal = _allocate_rows(
            state, likelihood_state, first_slot, first_slot, -np.inf, rng
        )
        log_split_ratio = _compute_log_split_ratio(
            state,
            likelihood_state,
            prior_state,
            component_count,
            scratch_slot,
            scratch_slot + 1,
            first_slot,
        )
        # The acceptance tests are negated so that NaN rejects.
        if not log_uniform < log_split_ratio - log_proposal:
            return
        second_slot = reserve_slot(components.sizes, state.counters)
        _commit_slot(state, likelihood_state, prior_state, scratch_slot, first_slot, rng)
        _commit_slot(state, likelihood_state, prior_state, scratch_slot + 1, second_slot, rng)
    else:
        if component_count < 2:
            return
        counters.proposed[MERGE_MOVE] += 1
        second_index = (first_index + 1 + _draw_index(component_count - 1, rng)) % component_count
        second_slot = _find_component_slot(components.sizes, second_index)
        merged_slot = scratch_slot + 2
        likelihood_state.pool_statistics(first_slot, second_slot, merged_slot)
        pool_counts(components, first_slot, second_slot, merged_slot)
        log_split_ratio = _compute_log_split_ratio(
            state,
            likelihood_state,
            prior_state,
            component_count - 1,
            first_slot,
            second_slot,
            merged_slot,
        )
        # The probability of the reverse split is at most 1, and decreases with each allocated row.
        min_log_proposal = log_uniform + log_split_ratio
        if not min_log_proposal < 0.0:
            return
        member_count, log_proposal = _allocate_rows(
            state, likelihood_state, first_slot, second_slot, min_log_proposal, rng
        )
        if not min_log_proposal < log_proposal:
            return
        _commit_slot(state, likelihood_state, prior_state, merged_slot, first_slot, rng)
        clear_slot(components, likelihood_state, second_slot)
        counters.component_count -= 1

    counters.accepted[SPLIT_MOVE if is_split else MERGE_MOVE] += 1
    for index in range(member_count):
        encoded_row = state.member_rows[index]
        if encoded_row < 0:
            state.labels[~encoded_row] = second_slot if is_split else first_slot
    refresh_prior_weights(state, prior_state)


@inline
def _draw_index(length: int, rng: Generator) -> int:
    """Draw an integer uniformly from `range(length)`."""
    return min(int(rng.random() * length), length - 1)


@inner
def _find_component_slot(sizes: np.ndarray, component_index: int) -> int:
    """Return the occupied slot in `sizes` that has `component_index` occupied slots before it."""
    slot = 0
    while component_index >= 0:
        slot += 1
        component_index -= sizes[slot] > 0
    return slot


@inner
def _compute_log_split_ratio(
    state: State,
    likelihood_state: LikelihoodState,
    prior_state: PriorState,
    component_count: int,
    first_slot: int,
    second_slot: int,
    merged_slot: int,
) -> float:
    """Return the log acceptance ratio of splitting `merged_slot` into the other two slots.

    It omits the probability of the allocation. `component_count` is the count before the split.
    """
    sizes = state.components.sizes
    log_ratio = math.log(prior_state.compute_new_component_weight(component_count))
    for slot, sign in ((first_slot, 1.0), (second_slot, 1.0), (merged_slot, -1.0)):
        log_prior = prior_state.compute_log_component_factor(state.components, slot)
        log_ratio += sign * (log_prior + likelihood_state.compute_log_marginal(slot))
    # The Hastings ratio of selecting the anchor rows, the components and the type of move.
    size = float(sizes[merged_slot])
    anchor_ratio = size * (size - 1) / (float(sizes[first_slot]) * sizes[second_slot])
    selection_ratio = (
        anchor_ratio / (component_count + 1) * (1 - _SPLIT_PROBABILITY) / _SPLIT_PROBABILITY
    )
    return log_ratio + math.log(selection_ratio)


@inner
def _allocate_rows(
    state: State,
    likelihood_state: LikelihoodState,
    first_slot: int,
    second_slot: int,
    min_log_proposal: float,
    rng: Generator,
) -> tuple[int, float]:
    """Allocate rows sequentially to two parts, which are the first two scratch slots.

    If `first_slot` equals `second_slot`, the parts of its rows are drawn. Otherwise the allocation
    that gives those two slots is replayed. Returns the number of rows and the log probability of
    the allocation, and stops early once that is below `min_log_proposal`.

    The rows are left in `state.member_rows`, those of the second part as their bitwise complement.
    """
    labels = state.labels
    member_rows = state.member_rows
    scores = state.slot_scores
    counts = state.components.counts
    sizes = state.components.sizes
    scratch_slot = get_scratch_slot(state)
    block = locate_lane(scratch_slot)[0]
    member_count = _list_member_rows(labels, first_slot, second_slot, member_rows, rng)
    for slot in range(scratch_slot, scratch_slot + 2):
        clear_slot(state.components, likelihood_state, slot)

    log_proposal = 0.0
    product = 1.0
    rotation = _draw_index(max(member_count - 2, 1), rng)
    for allocated_count in range(member_count):
        # The first two rows are the anchors, and start one part each.
        is_anchor = allocated_count < 2
        index = allocated_count
        part = allocated_count
        if not is_anchor:
            index += rotation if index + rotation < member_count else rotation + 2 - member_count
        row = cast_index(member_rows[index])
        sample = state.row_samples[row]
        if not is_anchor:
            store(scores, (block,), 0.0)
            likelihood_state.add_log_predictive(row, NO_SLOT, block, block + 1, scores)
            log_ratio = scores[block, 1] - scores[block, 0]
            likelihood_ratio = math.exp(max(min(log_ratio, _MAX_LOG_RATIO), -_MAX_LOG_RATIO))
            second_pseudocount = _PSEUDOCOUNT * sizes[scratch_slot + 1] / allocated_count
            second_count = counts[scratch_slot + 1, sample] + second_pseudocount
            first_count = counts[scratch_slot, sample] + _PSEUDOCOUNT - second_pseudocount
            # The posterior odds of the second part against the first.
            odds = likelihood_ratio * (second_count / first_count)
            if first_slot == second_slot:
                part = int(rng.random() * (1.0 + odds) < odds)
            else:
                part = int(labels[row] == second_slot)
            product *= (odds if part else 1.0) / (1.0 + odds)
            if product < _MIN_PRODUCT:
                log_proposal += math.log(product)
                product = 1.0
                if log_proposal < min_log_proposal:
                    break
        likelihood_state.update_slot(row, scratch_slot + part, 1)
        update_counts(state.components, scratch_slot + part, sample, 1)
        member_rows[index] = ~row if part else row
    return member_count, log_proposal + math.log(product)


@inner
def _list_member_rows(
    labels: np.ndarray, first_slot: int, second_slot: int, out: np.ndarray, rng: Generator
) -> int:
    """Write the rows of `first_slot` and `second_slot`, which may be equal, to `out`.

    A random anchor row of each slot comes first, then the other rows in order. Returns their count.
    """
    member_count = 0
    for row in range(len(labels)):
        # Writing every row avoids a branch.
        out[member_count] = row
        member_count += (labels[row] == first_slot) | (labels[row] == second_slot)
    for anchor_index, slot in enumerate((first_slot, second_slot)):
        index = anchor_index + _draw_index(member_count - anchor_index, rng)
        while labels[out[index]] != slot:
            index = anchor_index + _draw_index(member_count - anchor_index, rng)
        anchor_row = out[index]
        for target_index in range(index, anchor_index, -1):
            out[target_index] = out[target_index - 1]
        out[anchor_index] = anchor_row
    return member_count


@inner
def _commit_slot(
    state: State,
    likelihood_state: LikelihoodState,
    prior_state: PriorState,
    scratch_slot: int,
    target_slot: int,
    rng: Generator,
) -> None:
    """Copy `scratch_slot` to `target_slot`, and draw the jump fractions of `target_slot`."""
    likelihood_state.pool_statistics(scratch_slot, BASE_SLOT, target_slot)
    likelihood_state.recompute_cache(target_slot)
    pool_counts(state.components, scratch_slot, BASE_SLOT, target_slot)
    prior_state.draw_jump_fractions(state.components, target_slot, rng)
