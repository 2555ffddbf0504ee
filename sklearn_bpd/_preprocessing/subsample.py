"""The subsample that the sampler uses if there are too many rows, and its jitter.

A short pilot chain on random rows estimates the components. Rows in small components, and rows
that no component explains, are then oversampled, so that rare populations are retained.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._input.settings import Settings
from sklearn_bpd._mcmc.chain import estimate_update_nanoseconds, start_chain
from sklearn_bpd._mcmc.stages import Recording, record_chain, run_burn_in
from sklearn_bpd._model.likelihoods.densities import Densities
from sklearn_bpd._preprocessing.jitter import (
    compute_full_jitter_std,
    compute_max_jitter_strength,
    compute_skewness_score,
)
from sklearn_bpd._preprocessing.model_builder import ModelBuilder
from sklearn_bpd._preprocessing.sample_offsets import subtract_sample_offsets
from sklearn_bpd._utils.batching import iterate_batches
from sklearn_bpd._utils.scaling import EPSILON

# With max_rows="auto", the subsample has as many rows as one sweep can update in this time.
_SWEEP_NANOSECONDS = 8e6
# The time for skewed components, where more rows would only split populations further.
_SKEWED_SWEEP_NANOSECONDS = 3e6
# The lower bound on the automatic subsample size.
_MIN_AUTO_ROW_COUNT = 4000
# The upper bound on the automatic subsample size.
_MAX_AUTO_ROW_COUNT = 30_000
# The rows of the pilot chain. With no more rows than this, only `max_rows` causes subsampling.
_PILOT_ROW_COUNT = 2000
# The length of the pilot chain's burn-in.
_PILOT_DRAW_COUNT = 60
# The number of components from which the pilot chain starts.
_PILOT_COMPONENT_COUNT = 16
# The fraction of the subsample that is allocated equally to the samples.
_BY_SAMPLE_FRACTION = 0.2
# The fraction that is allocated equally to the pilot's components.
_BY_COMPONENT_FRACTION = 0.25
# The fraction that is allocated to the rows that those components do not explain.
_UNEXPLAINED_FRACTION = 0.05
# The remaining fraction is allocated equally to all rows.
_UNIFORM_FRACTION = 1 - _BY_SAMPLE_FRACTION - _BY_COMPONENT_FRACTION - _UNEXPLAINED_FRACTION
# The rows of a component that is smaller than this count as unexplained.
SMALL_COMPONENT_THRESHOLD = 10
# Bounds the rows from which the jitter is estimated.
_MAX_JITTER_ROW_COUNT = 8000
# Inclusion probabilities are rescaled and capped at 1 this many times.
_RESCALING_ITERATION_COUNT = 6


@dataclass(frozen=True, eq=False)
class Subsample:
    """The rows that the sampler uses, in random order, and their jitter."""

    indices: np.ndarray  # into the table of replicates; -1 for a placeholder row
    row_weights: np.ndarray  # the inverse of each row's inclusion probability
    monitoring_priorities: np.ndarray  # proportional to each row's probability of being monitored
    jitter_std: np.ndarray  # the jitter's standard deviation in each continuous column
    jitter_strength: float  # that standard deviation as a fraction of the full one

    @property
    def is_jittered(self) -> bool:
        """Whether any column has jitter."""
        return bool(self.jitter_std.any())

    def reorder_rows(self, positions: np.ndarray) -> Subsample:
        """Return the rows at `positions`, where -1 inserts a placeholder row."""
        indices = np.where(positions < 0, -1, self.indices[positions])
        return Subsample(
            indices,
            self.row_weights[positions],
            self.monitoring_priorities[positions],
            self.jitter_std,
            self.jitter_strength,
        )


class _PilotFit(NamedTuple):
    """The last draw of the pilot chain. Component 0 is a new component, without rows."""

    densities: Densities
    component_sizes: np.ndarray
    nanoseconds_per_row: float  # the estimated time of one row's Gibbs update


class _Jitter(NamedTuple):
    """The jitter, and the skewness that it was derived from."""

    std: np.ndarray  # for each continuous column
    strength: float = 0.0
    skewness_score: float = 0.0


def select_subsample(
    builder: ModelBuilder, order: np.ndarray, settings: Settings, rng: Generator
) -> Subsample:
    """Select the sampler's rows from `order`, the shuffled row indices, and estimate the jitter."""
    jitter = _Jitter(np.zeros(builder.continuous_block.stop))
    if len(order) <= min(settings.max_rows or np.inf, _PILOT_ROW_COUNT):
        unit_weights = np.ones(len(order))
        return Subsample(order, unit_weights, unit_weights, jitter.std, jitter.strength)

    pilot = _run_pilot_chain(builder, order, rng)
    priorities = _compute_priorities(builder, order, pilot)
    if settings.allows_jitter and builder.continuous_block.stop:
        jitter = _estimate_jitter(builder, order, pilot, rng)
    row_count = settings.max_rows or _compute_auto_row_count(pilot, jitter.skewness_score)
    selected, probabilities = select_rows_by_priority(priorities, row_count, rng)
    return Subsample(
        order[selected],
        1 / probabilities,
        priorities[selected] / probabilities,
        jitter.std,
        jitter.strength,
    )


def select_rows_by_priority(
    priorities: np.ndarray, max_row_count: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Select at most `max_row_count` shuffled rows by systematic sampling.

    Returns their indices and their inclusion probabilities, which are proportional to `priorities`
    up to a maximum of 1.
    """
    if len(priorities) <= max_row_count:
        return np.arange(len(priorities)), np.ones(len(priorities))
    probabilities = priorities
    for _ in range(_RESCALING_ITERATION_COUNT):
        probabilities = np.minimum(max_row_count / probabilities.sum() * probabilities, 1.0)
    cumulative_counts = np.floor(np.cumsum(probabilities) + rng.random())
    selected = np.flatnonzero(np.diff(cumulative_counts, prepend=0))
    return selected, probabilities[selected]


def _run_pilot_chain(builder: ModelBuilder, order: np.ndarray, rng: Generator) -> _PilotFit:
    """Run a short chain on the first rows of `order`, and return its last draw."""
    model, _ = builder.build_model(order[:_PILOT_ROW_COUNT])
    chain = start_chain(model, _PILOT_COMPONENT_COUNT, rng)
    chain = run_burn_in(model, chain, lambda _: None, _PILOT_DRAW_COUNT)
    chain, draw, (parameters,) = record_chain(
        model, chain, lambda _: None, Recording.plan_single_snapshot()
    )
    component_sizes = np.append(0, draw.counts.sum(axis=1))
    return _PilotFit(
        Densities(parameters), component_sizes, estimate_update_nanoseconds(model, chain)
    )


def _compute_priorities(builder: ModelBuilder, order: np.ndarray, pilot: _PilotFit) -> np.ndarray:
    """Return the relative inclusion probability of each row in `order`.

    It is a mixture of four allocations: uniform, equal by sample, equal by component of `pilot`,
    and to the unexplained rows.
    """
    sample = builder.full_model.row_samples
    aligned_rows = subtract_sample_offsets(builder.full_model.rows, sample, builder.offsets)
    inverse_sample_sizes = 1 / np.bincount(sample[order]).clip(1)[sample[order]]
    component_allocations = _compute_component_allocations(aligned_rows, pilot)[order]
    allocations = np.column_stack(
        [np.ones(len(order)), inverse_sample_sizes, component_allocations]
    )
    fractions = np.array(
        [_UNIFORM_FRACTION, _BY_SAMPLE_FRACTION, _BY_COMPONENT_FRACTION, _UNEXPLAINED_FRACTION]
    )
    return allocations @ (fractions / (allocations.sum(axis=0) + EPSILON))


def _compute_component_allocations(rows: np.ndarray, pilot: _PilotFit) -> np.ndarray:
    """Return two expectations over the components of `pilot` for each of `rows`, as (row, 2).

    The first is the inverse size of the row's component, which counts as 0 for a small one. The
    second is the probability that the component is small or new.
    """
    sizes = pilot.component_sizes
    is_small = sizes < SMALL_COMPONENT_THRESHOLD
    inverse_sizes = ~is_small / (sizes + SMALL_COMPONENT_THRESHOLD)
    # The first column gives the normalizing constant of the responsibilities.
    statistics = np.column_stack([np.ones(len(sizes)), inverse_sizes, is_small])
    weighted_statistics = statistics * np.maximum(sizes, 1)[:, None]
    sums = np.concatenate(
        [
            pilot.densities.compute_relative_densities(rows[batch])[0] @ weighted_statistics
            for batch in iterate_batches(len(rows), len(sizes))
        ]
    )
    return sums[:, 1:] / sums[:, :1]


def _estimate_jitter(
    builder: ModelBuilder, order: np.ndarray, pilot: _PilotFit, rng: Generator
) -> _Jitter:
    """Estimate the jitter from the first rows of `order`, labeled by the components of `pilot`."""
    indices = order[:_MAX_JITTER_ROW_COUNT]
    model, _ = builder.build_model(indices)
    labels = _draw_labels(model.rows, pilot, rng)
    skewness_score = compute_skewness_score(model.rows[:, builder.continuous_block], labels)
    # The strength increases gradually with the row count, because few rows give few components.
    strength = skewness_score * min(len(order) / _PILOT_ROW_COUNT - 1, 1.0)
    if strength == 0:
        return _Jitter(np.zeros(builder.continuous_block.stop), strength, skewness_score)

    model, _ = builder.build_model(indices, is_jittered=True)
    standardized = model.rows[:, builder.continuous_block]
    full_std = compute_full_jitter_std(standardized, labels)
    strength = min(strength, compute_max_jitter_strength(standardized, labels, full_std))
    return _Jitter(full_std * strength, strength, skewness_score)


def _draw_labels(rows: np.ndarray, pilot: _PilotFit, rng: Generator) -> np.ndarray:
    """Draw a component of `pilot` for each of the encoded `rows`, by its responsibilities."""
    weighted_densities = pilot.densities.compute_relative_densities(rows)[0] * (
        pilot.component_sizes + EPSILON
    )
    cumulative_densities = np.cumsum(weighted_densities, axis=1)
    thresholds = rng.random((len(rows), 1)) * cumulative_densities[:, -1:]
    return np.sum(cumulative_densities < thresholds, axis=1)


def _compute_auto_row_count(pilot: _PilotFit, skewness_score: float) -> float:
    """Return the subsample size for max_rows="auto", from the cost per row of `pilot`."""
    time_budget = np.interp(skewness_score, [0, 1], [_SWEEP_NANOSECONDS, _SKEWED_SWEEP_NANOSECONDS])
    row_count = time_budget / pilot.nanoseconds_per_row
    return np.clip(row_count, _MIN_AUTO_ROW_COUNT, _MAX_AUTO_ROW_COUNT)
