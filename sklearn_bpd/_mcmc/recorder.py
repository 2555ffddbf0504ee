"""The arrays that store a run's draws, and the compiled code that writes to them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._mcmc.state import State, index_components
from sklearn_bpd._model.likelihoods.interface import BASE_SLOT, LikelihoodState
from sklearn_bpd._model.priors.interface import PriorState
from sklearn_bpd._utils.jit import inner
from sklearn_bpd._utils.simd import locate_lane

# The lower bounds on a jump and on a log jump fraction, which keep their product above zero.
_MIN_JUMP = 1e-40
_MIN_LOG_FRACTION = -600.0


class Recorder(NamedTuple):
    """The output arrays of a run. If `trace` is empty, as in burn-in, nothing is recorded.

    `counts` and `weights` are ragged arrays, with an entry for each component of each draw. A
    sample axis of length 1 pools the samples.
    """

    trace: np.ndarray  # (draw, quantity): `Prior.trace_names`, then the log joint density
    offsets: np.ndarray  # (draw + 1,): the first entry of each draw
    counts: np.ndarray  # (entry, sample)
    weights: np.ndarray  # (entry, sample): 1 minus a draw's sum is the weight of new components
    monitored_rows: np.ndarray  # the rows whose labels are recorded in every draw
    monitored_labels: np.ndarray  # (draw, monitored row)
    partitions: np.ndarray  # (stored draw, row)
    thinning: int  # the number of draws per stored partition


def reserve_entries(recorder: Recorder, draw: int, entry_count: int) -> Recorder:
    """Return `recorder`, enlarged if needed to take `entry_count` entries from `draw` onward."""
    capacity = len(recorder.counts)
    if len(recorder.trace) == 0 or recorder.offsets[draw] + entry_count <= capacity:
        return recorder
    padding = (0, capacity + entry_count), (0, 0)
    return recorder._replace(
        counts=np.pad(recorder.counts, padding), weights=np.pad(recorder.weights, padding)
    )


@inner
def record_draw(
    state: State,
    likelihood_state: LikelihoodState,
    prior_state: PriorState,
    recorder: Recorder,
    draw: int,
    rng: Generator,
) -> None:
    """Draw mixture weights for `state`, and write both to `recorder` at index `draw`."""
    counters = state.counters[0]
    components = state.components
    _draw_mixture_weights(state, prior_state, rng)

    log_joint = prior_state.compute_log_joint(components, counters.slot_count)
    entry = recorder.offsets[draw]
    sample_count = components.counts.shape[1]
    column_count = recorder.counts.shape[1]
    for slot in range(counters.slot_count):
        if components.sizes[slot]:
            log_joint += likelihood_state.compute_log_marginal(slot)
            for column in range(column_count):
                recorder.counts[entry, column] = 0
                recorder.weights[entry, column] = 0.0
            # Pooled samples have one column, with the sum of counts and the mean of weights.
            for sample in range(sample_count):
                index = entry, min(sample, column_count - 1)
                weight = state.mixture_weights[slot, sample]
                recorder.counts[index] += components.counts[slot, sample]
                recorder.weights[index] += weight * column_count / sample_count
            entry += 1
    recorder.offsets[draw + 1] = entry
    prior_state.write_trace(counters.component_count, recorder.trace[draw], rng)
    recorder.trace[draw, -1] = log_joint + counters.log_row_terms

    index_components(state)
    for monitored_index in range(len(recorder.monitored_rows)):
        label = state.labels[recorder.monitored_rows[monitored_index]]
        recorder.monitored_labels[draw, monitored_index] = state.component_indices[label]
    if (draw + 1) % recorder.thinning == 0:
        partition = recorder.partitions[draw // recorder.thinning]
        for row in range(len(partition)):
            partition[row] = state.component_indices[state.labels[row]]


@inner
def _draw_mixture_weights(state: State, prior_state: PriorState, rng: Generator) -> None:
    """Draw `state.mixture_weights` given the partition, by Theorem 5 of Leisen and Lijoi (2010).

    They are Dirichlet jumps times jump fractions, normalized within each sample.
    """
    counters = state.counters[0]
    components = state.components
    weights = state.mixture_weights
    sample_count = weights.shape[1]

    prior_state.draw_unoccupied_fractions(counters.component_count, weights[BASE_SLOT], rng)
    jump = rng.standard_gamma(prior_state.compute_new_component_weight(counters.component_count))
    for sample in range(sample_count):
        weights[BASE_SLOT, sample] *= jump

    for slot in range(1, counters.slot_count):
        block, lane = locate_lane(slot)
        size = components.sizes[slot]
        jump = rng.standard_gamma(size - prior_state.get_discount()) + _MIN_JUMP if size else 0.0
        for sample in range(sample_count):
            log_fraction = components.log_jump_fractions[block, sample, lane]
            weights[slot, sample] = jump * math.exp(max(log_fraction, _MIN_LOG_FRACTION))

    for sample in range(sample_count):
        weight_sum = 0.0
        for slot in range(counters.slot_count):
            weight_sum += weights[slot, sample]
        for slot in range(counters.slot_count):
            weights[slot, sample] /= weight_sum
