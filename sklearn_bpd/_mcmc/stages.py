"""The two jobs that a worker runs on a chain: burn-in, and recording draws."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sklearn_bpd._mcmc.chain import INITIAL_ROW_COUNT, Chain, Model
from sklearn_bpd._mcmc.recorder import Recorder
from sklearn_bpd._mcmc.run import ProgressCallback, Run
from sklearn_bpd._mcmc.step import NEVER, Schedule
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters

# The dtype of recorded labels.
LABEL_DTYPE = np.int16
# The upper bound on the rows whose labels are recorded in every draw.
MAX_MONITORED_ROW_COUNT = 8192
# With more samples than this, their counts and weights are pooled in the recorder.
MAX_RECORDED_SAMPLE_COUNT = 12

# The lower bound on the burn-in draws between adaptations of the rates of the moves.
_MIN_ADAPTATION_PERIOD = 10
# The lower bound on the rows per column in the first subsample. On fewer rows the posterior favors
# one component, and a chain is slow to leave that state.
_MIN_ROWS_PER_COLUMN = 40
# A subsample of up to this many rows is small, as the first subsample always is.
_MAX_SMALL_ROW_COUNT = 2**11
# The lower bound on the split-merge proposals per draw in a small subsample. A chain with few
# components can find more only by splitting.
_MIN_SMALL_PROPOSAL_RATE = 5.0
# A larger subsample gets half as many draws: its partition has converged, and draws are expensive.
_MAX_FULL_STAGE_ROW_COUNT = 2**17
# The lower bound on the rows of the subsample on which chains are first compared.
_MIN_CHECKPOINT_ROW_COUNT = 700
# The draws at the start of a chain that fit the base distribution to the initial labels.
_INITIALIZATION_DRAW_COUNT = 5
# Updates the latent variables and the base distribution, but not the labels or prior parameters.
_FIXED_LABEL_SCHEDULE = Schedule(
    proposal_rate=0.0, sweep_period=NEVER, likelihood_period=1, prior_parameter_period=NEVER
)


@dataclass(frozen=True, eq=False)
class Recording:
    """The specification of what a run records."""

    draw_count: int
    monitored_rows: np.ndarray  # the rows whose labels are recorded in every draw
    thinning: int  # the number of draws per stored partition
    snapshot_draws: np.ndarray  # the draws whose predictive parameters are stored

    @classmethod
    def plan_single_snapshot(cls, preceding_draw_count: int = 0) -> Recording:
        """Return a recording with one snapshot, taken after `preceding_draw_count` other draws."""
        return cls(
            draw_count=preceding_draw_count + 1,
            monitored_rows=np.zeros(0),
            thinning=NEVER,
            snapshot_draws=np.array([preceding_draw_count]),
        )

    def allocate_recorder(self, model: Model) -> Recorder:
        """Return an empty `Recorder` for `model`. Its ragged arrays grow during the run."""
        sample_count = model.prior.sample_count
        column_count = sample_count if sample_count <= MAX_RECORDED_SAMPLE_COUNT else 1
        return Recorder(
            trace=np.zeros((self.draw_count, len(model.prior.trace_names) + 1)),
            offsets=np.zeros(self.draw_count + 1, dtype=np.int64),
            counts=np.zeros((0, column_count), dtype=np.int64),
            weights=np.zeros((0, column_count)),
            monitored_rows=np.array(self.monitored_rows, dtype=np.int64),
            monitored_labels=np.zeros(
                (self.draw_count, len(self.monitored_rows)), dtype=LABEL_DTYPE
            ),
            partitions=np.zeros(
                (self.draw_count // self.thinning, len(model.rows)), dtype=LABEL_DTYPE
            ),
            thinning=self.thinning,
        )


class _Stage(NamedTuple):
    """The draws of burn-in in `range(start_draw, stop_draw)`, which use `row_count` rows."""

    row_count: int
    start_draw: int
    stop_draw: int


def compute_subsample_sizes(row_count: int, column_count: int) -> list[int]:
    """Return the row counts of the stages of burn-in, which double up to `row_count`."""
    min_size = np.clip(
        _MIN_ROWS_PER_COLUMN * column_count, INITIAL_ROW_COUNT, _MAX_SMALL_ROW_COUNT // 2
    )
    sizes = [row_count]
    while sizes[0] >= 2 * min_size:
        sizes.insert(0, sizes[0] // 2)
    return sizes


def run_burn_in(
    model: Model,
    chain: Chain,
    report_progress: ProgressCallback,
    draw_count: int,
    draws: range | None = None,
) -> Chain:
    """Return `chain` after a burn-in of `draw_count` draws on growing subsamples of `model`.

    If `draws` is given, only that part of the burn-in is run.

    The prior's parameters are fixed until the second half of the last stage. On few rows they can
    drift to values at which many narrow components fit as well as one, and with more rows the chain
    could not return from there.
    """
    if draws is None:
        draws = range(draw_count)
    run = Run(model, chain, report_progress)
    if run.chain.counters["draw_count"] == 0:
        # Under an unfitted base distribution, the first sweeps would merge the initial components.
        run.adapt_moves(chain.assigned_row_count)
        run.schedule = _FIXED_LABEL_SCHEDULE
        _discard_draws(run, _INITIALIZATION_DRAW_COUNT, counts_as_progress=False)

    log_joint = -np.inf
    assigned_row_count = chain.assigned_row_count
    for stage in _plan_stages(model, draw_count):
        period = max(_MIN_ADAPTATION_PERIOD, (stage.stop_draw - stage.start_draw) // 4)
        stop_draw = min(stage.stop_draw, draws.stop)
        for draw in range(max(stage.start_draw, draws.start), stop_draw, period):
            run.adapt_moves(max(stage.row_count, assigned_row_count))
            if stage.row_count <= _MAX_SMALL_ROW_COUNT:
                proposal_rate = max(run.schedule.proposal_rate, _MIN_SMALL_PROPOSAL_RATE)
                run.schedule = run.schedule._replace(proposal_rate=proposal_rate)
            is_first_half = 2 * draw < stage.start_draw + stage.stop_draw
            if stage.stop_draw < draw_count or is_first_half:
                run.schedule = run.schedule._replace(prior_parameter_period=NEVER)
            log_joint = _discard_draws(run, min(period, stop_draw - draw))
    return replace(run.chain, log_joint=log_joint)


def choose_checkpoint_row_count(model: Model) -> int:
    """Return the size of the first subsample of `model` that is large enough to compare chains."""
    min_size = min(_MIN_CHECKPOINT_ROW_COUNT, len(model.rows))
    return next(size for size in compute_subsample_sizes(*model.rows.shape) if size >= min_size)


def choose_checkpoint_draw(model: Model, draw_count: int) -> int:
    """Return the draw, in a burn-in of `draw_count` draws, at which chains are first compared."""
    row_count = choose_checkpoint_row_count(model)
    stage = next(stage for stage in _plan_stages(model, draw_count) if stage.row_count == row_count)
    return (stage.start_draw + 2 * stage.stop_draw) // 3


def _plan_stages(model: Model, draw_count: int) -> list[_Stage]:
    """Divide a burn-in of `draw_count` draws among the subsamples of `model`."""
    sizes = compute_subsample_sizes(*model.rows.shape)
    relative_lengths = [1 if size > _MAX_FULL_STAGE_ROW_COUNT else 2 for size in sizes]
    stop_draws = (draw_count * np.cumsum(relative_lengths) // sum(relative_lengths)).tolist()
    start_draws = [0, *stop_draws[:-1]]
    return list(map(_Stage, sizes, start_draws, stop_draws, strict=True))


def _discard_draws(run: Run, draw_count: int, counts_as_progress: bool = True) -> float:
    """Make `draw_count` draws in `run`, and return the mean log joint density of the last two."""
    scored_count = min(draw_count, 2)
    run.make_draws(0, draw_count - scored_count, _allocate_trace(run.model, 0), counts_as_progress)
    recorder = _allocate_trace(run.model, scored_count)
    recorder = run.make_draws(0, scored_count, recorder, counts_as_progress)
    return recorder.trace[:, -1].mean()


def _allocate_trace(model: Model, draw_count: int) -> Recorder:
    """Return a `Recorder` for `draw_count` draws from `model` that stores no labels."""
    recording = Recording(
        draw_count, monitored_rows=np.zeros(0), thinning=NEVER, snapshot_draws=np.zeros(0)
    )
    return recording.allocate_recorder(model)


def record_chain(
    model: Model,
    chain: Chain,
    report_progress: ProgressCallback,
    recording: Recording,
    fix_labels: bool = False,
) -> tuple[Chain, Recorder, list[PredictiveParameters]]:
    """Make the draws of `recording` without adaptation, and with fixed labels if `fix_labels`.

    Returns the advanced `chain`, the recorded draws and the snapshots.
    """
    run = Run(model, chain, report_progress)
    run.chain.counters["proposed"] = 0
    run.chain.counters["accepted"] = 0
    # Updates during warm-up are not exact MCMC moves. See `Likelihood.initialize_latents`.
    for latents in run.chain.likelihood_latents:
        if "warm_up" in (latents.dtype.names or ()):
            latents["warm_up"] = 0
    if fix_labels:
        run.schedule = _FIXED_LABEL_SCHEDULE

    recorder = recording.allocate_recorder(model)
    snapshots = []
    next_draw = 0
    for snapshot_draw in recording.snapshot_draws.tolist():
        recorder = run.make_draws(next_draw, snapshot_draw + 1, recorder)
        snapshots.append(run.take_snapshot())
        next_draw = snapshot_draw + 1
    recorder = run.make_draws(next_draw, recording.draw_count, recorder)

    entries = slice(recorder.offsets[-1])
    recorder = recorder._replace(counts=recorder.counts[entries], weights=recorder.weights[entries])
    return run.chain, recorder, snapshots
