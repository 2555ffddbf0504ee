"""The Python side of running one chain: it allocates the arrays and calls the compiled loop."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_bpd._mcmc.chain import Chain, Model, compute_skip_masks, estimate_update_nanoseconds
from sklearn_bpd._mcmc.memory import ensure_writable, isolate_array, isolate_nested_arrays
from sklearn_bpd._mcmc.recorder import Recorder, reserve_entries
from sklearn_bpd._mcmc.state import State, allocate_slot_fields, count_free_slots
from sklearn_bpd._mcmc.step import Schedule, advance_chain
from sklearn_bpd._model.likelihoods.interface import BASE_SLOT, PredictiveParameters
from sklearn_bpd._utils.simd import WIDTH, count_blocks
from sklearn_bpd._utils.structs import make_reference

# Receives the number of draws that were completed since its previous call.
type ProgressCallback = Callable[[int], None]

# The lower bound on the free slots at the start of a run.
_INITIAL_FREE_SLOT_COUNT = 3 * WIDTH
# Compiled code does not handle Ctrl-C, so these bound the estimated time and the draws of one call.
_MAX_CALL_NANOSECONDS = 5e7
_MAX_CALL_DRAW_COUNT = 1000
# The split-merge proposals per draw and component. Being proportional to the component count, they
# take about the same fraction of a draw's time for any partition.
_PROPOSAL_RATE_PER_COMPONENT = 0.2
# The upper bound on the split-merge proposals per draw.
_MAX_PROPOSAL_RATE = 16.0


class Run:
    """A running chain, with the working arrays that are too large to send between processes."""

    def __init__(self, model: Model, chain: Chain, report_progress: ProgressCallback) -> None:
        self.model = replace(
            model, rows=ensure_writable(model.rows), row_samples=ensure_writable(model.row_samples)
        )
        self.chain = replace(
            chain,
            labels=ensure_writable(chain.labels),
            uncertainty=ensure_writable(chain.uncertainty),
            counters=isolate_array(chain.counters),
            prior_latents=tuple(map(isolate_array, chain.prior_latents)),
            likelihood_latents=tuple(map(isolate_array, chain.likelihood_latents)),
        )
        self.prior_state = model.prior.build_state(self.chain.prior_latents)
        self._prior_reference = make_reference(self.prior_state)
        self.report_progress = report_progress
        row_fields = self._build_row_fields(len(model.rows))
        slot_fields = self._allocate_slots(_INITIAL_FREE_SLOT_COUNT)
        self.state = State(counters=self.chain.counters, **row_fields, **slot_fields)
        self.schedule = _choose_schedule(self.chain)

    @property
    def slot_capacity(self) -> int:
        """The number of allocated slots, including the scratch block."""
        return len(self.state.components.sizes)

    def adapt_moves(self, row_count: int) -> None:
        """Restrict the run to the first `row_count` rows, and adapt the rates of the moves."""
        self.state = self.state._replace(**self._build_row_fields(row_count))
        self.schedule = _choose_schedule(self.chain)

    def make_draws(
        self, start_draw: int, stop_draw: int, recorder: Recorder, counts_as_progress: bool = True
    ) -> Recorder:
        """Make the draws in `range(start_draw, stop_draw)`, and write them to `recorder`.

        Returns `recorder` or an enlarged copy. Unless `counts_as_progress`, 0 draws are reported.
        """
        sweep_nanoseconds = len(self.state.labels) * self.model.likelihood.block_cost_nanoseconds
        draws_per_call = 1 + min(
            int(_MAX_CALL_NANOSECONDS / sweep_nanoseconds), _MAX_CALL_DRAW_COUNT
        )
        draw = start_draw
        while draw < stop_draw:
            while count_free_slots(self.state) <= self.schedule.proposal_rate:
                self.state = self.state._replace(**self._allocate_slots(self.slot_capacity))
            draw_count = min(draws_per_call, stop_draw - draw)
            recorder = reserve_entries(recorder, draw, draw_count * self.slot_capacity)
            update_nanoseconds = estimate_update_nanoseconds(self.model, self.chain)
            max_update_count = 1 + int(_MAX_CALL_NANOSECONDS / update_nanoseconds)
            next_draw = advance_chain(
                self.state,
                self._likelihood_reference,
                self._prior_reference,
                self.schedule,
                recorder,
                draw,
                draw + draw_count,
                max_update_count,
                self.chain.rng,
            )
            self.report_progress(next_draw - draw if counts_as_progress else 0)
            draw = next_draw
        return recorder

    def take_snapshot(self) -> PredictiveParameters:
        """Return the predictive parameters of the base distribution and then of each component.

        The key `weight` has their mixture weights in the last recorded draw.
        """
        is_included = self.state.components.sizes[: self.chain.slot_count] > 0
        is_included[BASE_SLOT] = True
        slots = np.flatnonzero(is_included)
        parameters = self.model.likelihood.extract_predictive_parameters(
            self.likelihood_state, slots
        )
        return parameters | {"weight": self.state.mixture_weights[slots]}

    def _build_row_fields(self, row_count: int) -> dict[str, Any]:
        """Return the fields of a `State` that describe the first `row_count` rows, by name."""
        uncertainty = self.chain.uncertainty[:row_count]
        skip_masks = compute_skip_masks(uncertainty)
        # A row that was never updated has zero uncertainty, and must not be skipped.
        skip_masks[uncertainty == 0] = 0
        return {
            "row_samples": self.model.row_samples[:row_count],
            "labels": self.chain.labels[:row_count],
            "skip_masks": skip_masks,
            "uncertainty": uncertainty,
        }

    def _allocate_slots(self, free_slot_count: int) -> dict[str, Any]:
        """Return new slot fields for a `State`, with at least `free_slot_count` free slots.

        The likelihood state and the chain's components are replaced too. The compiled loop fills
        all of them from the labels.
        """
        model = self.model
        chain = self.chain
        slot_count = chain.slot_count
        # One additional block rounds up, and the other is the scratch block.
        capacity = ((slot_count + free_slot_count) // WIDTH + 2) * WIDTH
        fields = allocate_slot_fields(capacity, len(model.rows), model.prior.sample_count)
        fields = {name: isolate_nested_arrays(field) for name, field in fields.items()}

        components = fields["components"]
        # Until the statistics are recomputed, the sizes only mark the occupied slots.
        components.sizes[:slot_count] = np.bincount(chain.labels + 1, minlength=slot_count + 1)[1:]
        components.auxiliary[:slot_count] = chain.components.auxiliary[:slot_count]
        blocks = slice(count_blocks(slot_count))
        components.log_jump_fractions[blocks] = chain.components.log_jump_fractions[blocks]
        chain.counters["is_stale"] = True
        self.chain = replace(chain, components=components)

        shared_arrays = model.rows, model.row_samples, *chain.likelihood_latents
        likelihood_state = model.likelihood.build_state(
            model.rows, model.row_samples, chain.likelihood_latents, capacity
        )
        self.likelihood_state = isolate_nested_arrays(likelihood_state, *shared_arrays)
        # Making it again for each call would take a twentieth of a small fit.
        self._likelihood_reference = make_reference(self.likelihood_state)
        return fields


def _choose_schedule(chain: Chain) -> Schedule:
    """Return the default schedule for the current component count of `chain`."""
    proposal_rate = _PROPOSAL_RATE_PER_COMPONENT * (chain.component_count + 1)
    return Schedule(proposal_rate=min(proposal_rate, _MAX_PROPOSAL_RATE))
