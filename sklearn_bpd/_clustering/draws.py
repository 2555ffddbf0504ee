"""The recorded draws of all chains, concatenated, with samples in the order of the design."""

from dataclasses import dataclass

import numpy as np

from sklearn_bpd._mcmc.recorder import Recorder
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._preprocessing.problem import Problem


@dataclass(frozen=True, eq=False)
class MonitoredRows:
    """The monitored rows: those whose labels are recorded in every draw."""

    rows: np.ndarray  # indices into the model's rows
    row_weights: np.ndarray  # the number of input rows that each one represents
    inclusion_probabilities: np.ndarray  # of the selection from the model's rows
    sample: np.ndarray


@dataclass(frozen=True, eq=False)
class Draws:
    """The draws of all chains.

    The components of draw t are entries `offsets[t]` to `offsets[t + 1]` of the ragged arrays.
    With many samples, the sample axis of the ragged arrays has length 1 and pools them.
    """

    chain_count: int
    offsets: np.ndarray  # (draw + 1,)
    counts: np.ndarray  # (entry, sample)
    weights: np.ndarray  # (entry, sample), drawn by Theorem 5
    monitored: MonitoredRows
    labels: np.ndarray  # (draw, monitored row)
    trace: dict[str, np.ndarray]  # (draw,) each
    snapshots: dict[
        int, PredictiveParameters
    ]  # by draw: predictive parameters of the base, then each component

    def __len__(self) -> int:
        return len(self.labels)

    def get_entry_slice(self, draw: int) -> slice:
        """Return the slice of the ragged arrays that has the components of `draw`."""
        return slice(self.offsets[draw], self.offsets[draw + 1])

    def reshape_by_chain(self, values: np.ndarray) -> np.ndarray:
        """Reshape the first axis of `values`, which covers all draws, to (chain, draw)."""
        return np.ascontiguousarray(values.reshape(self.chain_count, -1, *values.shape[1:]))

    def select_thinned_indices(self, draws_per_chain: int) -> np.ndarray:
        """Return the indices of up to `draws_per_chain` evenly spaced draws of every chain."""
        chain_length = len(self) // self.chain_count
        chain_starts = chain_length * np.arange(self.chain_count)
        return (
            chain_starts[:, None] + select_evenly_spaced_indices(chain_length, draws_per_chain)
        ).ravel()


def select_evenly_spaced_indices(length: int, count: int) -> np.ndarray:
    """Return at most `count` evenly spaced indices below `length`, always including the last."""
    count = min(max(count, 1), length)
    return np.arange(1, count + 1) * length // count - 1


def concatenate_draws(
    problem: Problem,
    monitored_rows: MonitoredRows,
    recorders: list[Recorder],
    snapshots: list[dict[int, PredictiveParameters]],
) -> Draws:
    """Concatenate the chains' `recorders` and `snapshots`, and restore the order of samples."""
    trace = np.concatenate([recorder.trace for recorder in recorders])
    counts = np.concatenate([recorder.counts for recorder in recorders])
    weights = np.concatenate([recorder.weights for recorder in recorders])
    labels = np.concatenate([recorder.monitored_labels for recorder in recorders])
    component_counts = [np.diff(recorder.offsets) for recorder in recorders]
    offsets = np.cumsum(np.concatenate([[0], *component_counts]))

    trace_names = [*problem.model.prior.trace_names, "log_joint"]
    traces = dict(zip(trace_names, trace.T.copy(), strict=True))
    if "log_s" in traces and problem.sample_ranks[0]:
        # These belong to the first and second sample, which the sampler had in reverse order.
        traces["log_s"], traces["log_t"] = traces["log_t"], traces["log_s"]
    if counts.shape[1] > 1:
        counts = counts[:, problem.sample_ranks]
        weights = weights[:, problem.sample_ranks]

    chain_length = len(recorders[0].trace)
    snapshots_by_draw = {
        chain * chain_length + draw: restore_sample_order(snapshot, problem.sample_ranks)
        for chain, chain_snapshots in enumerate(snapshots)
        for draw, snapshot in chain_snapshots.items()
    }
    return Draws(
        len(recorders), offsets, counts, weights, monitored_rows, labels, traces, snapshots_by_draw
    )


def restore_sample_order(
    snapshot: PredictiveParameters, sample_ranks: np.ndarray
) -> PredictiveParameters:
    """Return `snapshot` with its sample axes in the order of the design.

    `sample_ranks` has the sampler's index for each sample of the design.
    """
    per_sample_keys = [key for key in ("weight", "shift") if key in snapshot]
    return snapshot | {key: snapshot[key][:, sample_ranks] for key in per_sample_keys}
