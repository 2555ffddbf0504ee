"""Running several chains in parallel through joblib, with one progress bar."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from itertools import cycle
from multiprocessing.pool import ThreadPool
from typing import Any

from joblib import Parallel, delayed
from numpy.random import Generator
from tqdm.auto import tqdm

from sklearn_bpd._mcmc.chain import INITIAL_ROW_COUNT, Chain, Model, start_chain
from sklearn_bpd._mcmc.dask_transfer import ModelHandle, fetch_model, publish_model
from sklearn_bpd._mcmc.recorder import Recorder
from sklearn_bpd._mcmc.stages import (
    Recording,
    choose_checkpoint_draw,
    choose_checkpoint_row_count,
    record_chain,
    run_burn_in,
)
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters

# Chains start with too few and with too many components, so that poor mixing is detectable.
_INITIAL_COMPONENT_COUNTS = (8, 1, 96, 16)
# A chain is restarted if its log joint density is below the highest by more than both of these.
_MAX_LOG_JOINT_DEFICIT = 30.0
_MAX_LOG_JOINT_DEFICIT_PER_ROW = 0.2
# From this block cost, about 100 columns, one move can keep compiled code running for seconds.
_MAX_INTERRUPTIBLE_BLOCK_NANOSECONDS = 7000


class ProgressReporter:
    """The progress callback of one job. A copy in another process does nothing."""

    def __init__(
        self, progress_bar: tqdm | None = None, cancel_event: threading.Event | None = None
    ) -> None:
        self.progress_bar = progress_bar
        self.cancel_event = cancel_event
        self.reported_draw_count = 0

    def __call__(self, draw_count: int) -> None:
        """Add `draw_count` to the progress bar. Raise CancelledError if the fit has ended."""
        if self.progress_bar is None or self.cancel_event is None:
            return
        if self.cancel_event.is_set():
            raise CancelledError
        self.reported_draw_count += draw_count
        with self.progress_bar.get_lock():
            self.progress_bar.update(draw_count)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ProgressReporter, ()


class Ensemble:
    """The chains of one fit, as a context manager.

    The result of a job depends only on its chain, so it is the same for every joblib backend.
    """

    def __init__(
        self, model: Model, rngs: list[Generator], n_jobs: int | None, verbose: bool
    ) -> None:
        self.model = model
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.chains = _start_chains(model, rngs)

    def __enter__(self) -> Ensemble:
        self._exit_stack = ExitStack()
        self._cancel_event = threading.Event()
        self._model_handle = self._exit_stack.enter_context(publish_model(self.model))
        self._progress_bar = tqdm(
            total=0, desc="Sampling", unit="draw", miniters=1, disable=not self.verbose
        )
        return self

    def __exit__(self, *exception_info: object) -> None:
        # Threads keep running after a joblib call is interrupted, unless they are cancelled.
        self._cancel_event.set()
        self._progress_bar.close()
        self._exit_stack.close()

    def run_burn_in(self, draw_count: int) -> None:
        """Discard `draw_count` draws per chain, comparing chains at a checkpoint and at the end."""
        checkpoint_draw = choose_checkpoint_draw(self.model, draw_count)
        for draws in (range(checkpoint_draw), range(checkpoint_draw, draw_count)):
            self.chains = self._map_chains(run_burn_in, len(draws), draw_count, draws)
            self._restart_low_density_chains()

    def record_chains(
        self, recording: Recording
    ) -> tuple[list[Recorder], list[dict[int, PredictiveParameters]]]:
        """Make the draws of `recording`. Return each chain's recorder and its snapshots by draw."""
        results = self._map_chains(record_chain, recording.draw_count, recording)
        self.chains, recorders, snapshot_lists = map(list, zip(*results, strict=True))
        draws = recording.snapshot_draws.tolist()
        return recorders, [dict(zip(draws, snapshots, strict=True)) for snapshots in snapshot_lists]

    def _restart_low_density_chains(self) -> None:
        """Restart from the best chain each chain whose log joint density is far below it.

        Chains in a poor local mode could otherwise dominate the point estimate.
        """
        best_chain = max(self.chains, key=lambda chain: chain.log_joint)
        max_deficit = max(
            _MAX_LOG_JOINT_DEFICIT, _MAX_LOG_JOINT_DEFICIT_PER_ROW * best_chain.assigned_row_count
        )
        for index, chain in enumerate(self.chains):
            if chain.log_joint < best_chain.log_joint - max_deficit:
                self.chains[index] = replace(deepcopy(best_chain), rng=chain.rng)

    def _map_chains(self, job: Callable[..., Any], draw_count: int, *arguments: Any) -> list[Any]:
        """Return `job(model, chain, report_progress, *arguments)` for each chain, in parallel.

        `draw_count` is the number of draws that one job makes.
        """
        self._progress_bar.total += draw_count * len(self.chains)
        self._progress_bar.refresh()
        reporters = [ProgressReporter(self._progress_bar, self._cancel_event) for _ in self.chains]
        results = Parallel(self.n_jobs, prefer="threads", batch_size=1)(
            delayed(_run_job)(job, self._model_handle, chain, reporter, *arguments)
            for chain, reporter in zip(self.chains, reporters, strict=True)
        )
        # Jobs in other processes have not reported their draws.
        for reporter in reporters:
            reporter(draw_count - reporter.reported_draw_count)
        return results


def _start_chains(model: Model, rngs: list[Generator]) -> list[Chain]:
    """Return one chain of `model` for each of `rngs`, with overdispersed component counts."""
    chains = []
    for component_count, rng in zip(cycle(_INITIAL_COMPONENT_COUNTS), rngs, strict=False):
        row_count = INITIAL_ROW_COUNT
        if component_count == max(_INITIAL_COMPONENT_COUNTS):
            # This chain skips the smallest subsamples, on which many small clusters would merge.
            row_count = choose_checkpoint_row_count(model)
        chains.append(start_chain(model, component_count, rng, row_count))
    return chains


def _run_job(job: Callable[..., Any], model_handle: ModelHandle, *arguments: Any) -> Any:
    """Return `job(model, *arguments)` for the model of `model_handle`, responding to Ctrl-C."""
    model = fetch_model(model_handle)
    if model.likelihood.block_cost_nanoseconds < _MAX_INTERRUPTIBLE_BLOCK_NANOSECONDS:
        return job(model, *arguments)
    # This thread only waits, so it handles Ctrl-C at once. The job stops at its next report.
    with ThreadPool(1) as pool:
        return pool.apply(job, (model, *arguments))
