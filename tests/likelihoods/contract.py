"""Tests that every likelihood must pass. Subclass `LikelihoodContract` with a `case` fixture."""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bpd._model.likelihoods.interface import BASE_SLOT, NO_SLOT, Likelihood, LikelihoodState
from sklearn_bpd._utils.simd import WIDTH
from sklearn_bpd._utils.structs import pass_by_reference

ROW_COUNT = 12
SLOT_COUNT = 3 * WIDTH
# The rows of each slot. The slots span two blocks, and one has a single row.
MEMBERS = {BASE_SLOT: [], 1: [0, 1, 2, 3, 4], 7: [5], 10: [6, 7, 8]}
UNASSIGNED_ROWS = [9, 10, 11]


@dataclass(frozen=True)
class Case:
    """A likelihood, `ROW_COUNT` rows, and their latents, which are constant in the tests."""

    likelihood: Likelihood
    rows: np.ndarray
    latents: tuple
    # The reference: the log density of a row's observed values, given a list of other rows.
    compute_log_predictive: Callable


# The methods of a `LikelihoodState` can only be called from compiled code, such as these wrappers.
@pass_by_reference
@numba.njit
def call_add_log_predictive(
    state: LikelihoodState, row, current_slot, start_block, stop_block, out
):
    state.add_log_predictive(row, current_slot, start_block, stop_block, out)


@pass_by_reference
@numba.njit
def call_clear_slot(state: LikelihoodState, slot):
    state.clear_slot(slot)


@pass_by_reference
@numba.njit
def call_update_statistics(state: LikelihoodState, row, slot, sign):
    state.update_statistics(row, slot, sign)


@pass_by_reference
@numba.njit
def call_update_slot(state: LikelihoodState, row, slot, sign):
    state.update_slot(row, slot, sign)


@pass_by_reference
@numba.njit
def call_pool_statistics(state: LikelihoodState, first_slot, second_slot, target_slot):
    state.pool_statistics(first_slot, second_slot, target_slot)


@pass_by_reference
@numba.njit
def call_recompute_cache(state: LikelihoodState, slot):
    state.recompute_cache(slot)


@pass_by_reference
@numba.njit
def call_compute_log_marginal(state: LikelihoodState, slot):
    return state.compute_log_marginal(slot)


def build_populated_state(case: Case, members=MEMBERS):
    """Return a likelihood state whose slots contain the rows in `members`, with current caches."""
    row_samples = np.zeros(ROW_COUNT, dtype=np.int32)
    state = case.likelihood.build_state(case.rows, row_samples, case.latents, SLOT_COUNT)
    call_recompute_cache(state, BASE_SLOT)
    for slot, rows in members.items():
        call_clear_slot(state, slot)
        for row in rows:
            call_update_statistics(state, row, slot, 1)
        call_recompute_cache(state, slot)
    return state


def compute_log_predictive_ratios(state, row, current_slot=NO_SLOT):
    """Return the log predictive density of `row` in each slot, minus that in the base slot."""
    out = np.zeros((SLOT_COUNT // WIDTH, WIDTH))
    call_add_log_predictive(state, row, current_slot, 0, len(out), out)
    return out.ravel() - out[0, BASE_SLOT]


def assert_predictive_matches(case, state, members):
    """Compare the leave-one-out predictive of every row in every slot with the reference."""
    for row in range(ROW_COUNT):
        current_slot = next((slot for slot, rows in members.items() if row in rows), NO_SLOT)
        other_rows = [[other for other in rows if other != row] for rows in members.values()]
        expected = np.array([case.compute_log_predictive(row, rows) for rows in other_rows])
        expected -= case.compute_log_predictive(row, [])
        actual = compute_log_predictive_ratios(state, row, current_slot)[list(members)]
        assert_allclose(actual, expected, rtol=1e-7, atol=1e-7)


class LikelihoodContract:
    def test_leave_one_out_predictive_matches_reference(self, case):
        assert_predictive_matches(case, build_populated_state(case), MEMBERS)

    def test_predictive_adds_only_to_requested_blocks(self, case):
        state = build_populated_state(case)
        out = np.zeros((2, SLOT_COUNT // WIDTH, WIDTH))
        out[1] = 5.0
        call_add_log_predictive(state, UNASSIGNED_ROWS[0], NO_SLOT, 0, 3, out[0])
        call_add_log_predictive(state, UNASSIGNED_ROWS[0], NO_SLOT, 1, 2, out[1])
        assert out[1].ravel()[10] == pytest.approx(5.0 + out[0].ravel()[10])
        assert np.all(out[1, [0, 2]] == 5.0)

    def test_incremental_updates_keep_cache_valid(self, case):
        state = build_populated_state(case)
        rng = np.random.default_rng(0)
        members = {slot: list(rows) for slot, rows in MEMBERS.items()} | {17: []}
        call_clear_slot(state, 17)
        for _ in range(300):
            source, target = rng.choice([1, 7, 10, 17], 2, replace=False).tolist()
            if members[source]:
                row = members[source].pop(rng.integers(len(members[source])))
                if members[source]:
                    call_update_slot(state, row, source, -1)
                else:
                    call_clear_slot(state, source)
                call_update_slot(state, row, target, 1)
                members[target].append(row)
        assert_predictive_matches(case, state, members)

    @pytest.mark.parametrize(("second_slot", "target_slot"), [(10, 17), (10, 1), (BASE_SLOT, 17)])
    def test_pooled_statistics_match_union_of_rows(self, case, second_slot, target_slot):
        state = build_populated_state(case)
        members = {target_slot: MEMBERS[1] + MEMBERS[second_slot]}
        call_pool_statistics(state, 1, second_slot, target_slot)
        expected = call_compute_log_marginal(build_populated_state(case, members), target_slot)
        assert call_compute_log_marginal(state, target_slot) == pytest.approx(expected)
        call_recompute_cache(state, target_slot)
        assert_predictive_matches(case, state, members)

    def test_log_marginal_increases_by_log_predictive(self, case):
        # The identity holds for a complete row. Its row term cancels between two slots.
        row = UNASSIGNED_ROWS[0]
        before = build_populated_state(case)
        after = build_populated_state(case, {1: [*MEMBERS[1], row], 2: [row]})
        increase = call_compute_log_marginal(after, 1) - call_compute_log_marginal(before, 1)
        actual = increase - call_compute_log_marginal(after, 2)
        expected = case.compute_log_predictive(row, MEMBERS[1])
        expected -= case.compute_log_predictive(row, [])
        assert actual == pytest.approx(expected)
