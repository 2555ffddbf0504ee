"""Categorical columns, independent within a component.

A component's probabilities in a column of L levels are Dirichlet(c L f). The concentration c is
learned, with log c ~ N(0, 2²). It becomes large in an uninformative column, and all components
then have the same distribution in that column.

The base mean f is also learned, under a weak Dirichlet prior with the parameters
0.1 max(1, L × the level's overall frequency). If f were fixed near those frequencies, one component
per row would fit noise better than a single component.

The arrays are indexed by *entry*: each column has an entry for each level, then one for its total.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.column_chunks import (
    add_statistics,
    clear_statistics,
    pack_chunks,
)
from sklearn_bpd._model.likelihoods.column_metropolis import (
    LOG_LIKELIHOOD_RATIO,
    PROPOSAL,
    accept_proposals,
    draw_proposals,
)
from sklearn_bpd._model.likelihoods.interface import Arrays, LikelihoodState, PredictiveParameters
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inner
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.simd import WIDTH, add_in_place, allocate_blocks, load, locate_lane, store
from sklearn_bpd._utils.structs import implements

# The prior median of c.
_MEDIAN_CONCENTRATION = 1.0
# The prior standard deviation of log c.
_CONCENTRATION_LOG_STD = 2.0
# The factor on the parameters of the prior of f.
_MEAN_PRIOR_WEIGHT = 0.1
# The lower bound on a gamma draw for f, which can underflow to zero.
_MIN_GAMMA_DRAW = 1e-30
# Metropolis steps in one update of the concentrations.
_STEP_COUNT = 2
# Bounds the number of levels per column that have an indicator in the embedding.
_MAX_EMBEDDED_LEVEL_COUNT = 8
# The lower bound on the frequency of those levels.
_MIN_EMBEDDED_FREQUENCY = 0.02

# Terms of `CategoricalState.base`:
# - SCALED_MEAN is L f for a level, and L for a total.
# - SIGN is the entry's sign in the log marginal likelihood: 1 for a level, and -1 for a total.
# - PRIOR_SHAPE is the parameter of the prior of f.
# - PSEUDO_COUNT is c times SCALED_MEAN.
# - PROPOSED_PSEUDO_COUNT and ENTRY_LOG_RATIO are scratch for the Metropolis steps on c.
SCALED_MEAN, SIGN, PRIOR_SHAPE, PSEUDO_COUNT, PROPOSED_PSEUDO_COUNT, ENTRY_LOG_RATIO = range(6)


@implements(LikelihoodState)
class CategoricalState(NamedTuple):
    """The `LikelihoodState` of `CategoricalLikelihood`."""

    level_entries: np.ndarray  # (row, column): the entry of the row's level, or -1 where missing
    total_entries: np.ndarray  # (column,): the entry of the column's total
    concentrations: np.ndarray  # (chunk of columns, lane)
    base: np.ndarray  # (6, chunk of entries, lane)
    statistics: np.ndarray  # (slot, 1, chunk of entries, lane): row counts
    cache: np.ndarray  # (block, entry, lane): row counts plus pseudo-counts
    metropolis_workspace: np.ndarray  # see `column_metropolis`

    def add_log_predictive(
        self, row: int, current_slot: int, start_block: int, stop_block: int, out: np.ndarray
    ) -> None:
        column_count = len(self.total_entries)
        for block in range(start_block, stop_block):
            is_current = simd.select_lane(simd.get_lane(current_slot, block), 1.0, 0.0)
            # A product over `WIDTH` columns cannot overflow, and needs only one logarithm.
            for start in range(0, column_count, WIDTH):
                numerator = denominator = simd.broadcast(1.0)
                for column in range(start, min(start + WIDTH, column_count)):
                    level_entry = self.level_entries[row, column]
                    if level_entry >= 0:
                        total_entry = self.total_entries[column]
                        numerator *= load(self.cache, (block, level_entry)) - is_current
                        denominator *= load(self.cache, (block, total_entry)) - is_current
                probability = simd.maximum(numerator / denominator, TINY)
                add_in_place(out, (block,), simd.log(probability))

    def clear_slot(self, slot: int) -> None:
        clear_statistics(self.statistics, slot)
        self.recompute_cache(slot)

    def update_statistics(self, row: int, slot: int, sign: int) -> None:
        counts = self.statistics[slot, 0]
        for column in range(len(self.total_entries)):
            level_entry = self.level_entries[row, column]
            total_entry = self.total_entries[column]
            if level_entry >= 0:
                counts[locate_lane(level_entry)] += sign
                counts[locate_lane(total_entry)] += sign

    def update_slot(self, row: int, slot: int, sign: int) -> None:
        self.update_statistics(row, slot, sign)
        block, lane = locate_lane(slot)
        for column in range(len(self.total_entries)):
            level_entry = self.level_entries[row, column]
            if level_entry >= 0:
                self.cache[block, level_entry, lane] += sign
                self.cache[block, self.total_entries[column], lane] += sign

    def pool_statistics(self, first_slot: int, second_slot: int, target_slot: int) -> None:
        add_statistics(self.statistics, first_slot, second_slot, target_slot)

    def recompute_cache(self, slot: int) -> None:
        block, lane = locate_lane(slot)
        counts = self.statistics[slot, 0]
        pseudo_counts = self.base[PSEUDO_COUNT]
        for entry in range(self.cache.shape[1]):
            self.cache[block, entry, lane] = (
                counts[locate_lane(entry)] + pseudo_counts[locate_lane(entry)]
            )

    def compute_log_marginal(self, slot: int) -> float:
        log_evidence = simd.broadcast(0.0)
        for chunk in range(self.base.shape[1]):
            log_evidence += _compute_log_evidence(
                self.statistics, self.base, PSEUDO_COUNT, slot, chunk
            )
        return simd.reduce_sum(log_evidence)

    def impute_missing_values(self, row: int, slot: int, rng: Generator) -> None:
        pass

    def resample_row_latents(self, labels: np.ndarray, slot_count: int, rng: Generator) -> float:
        return 0.0

    def resample_base(self, slot_count: int, rng: Generator) -> None:
        """Resample each column's f by a Gibbs step, then its c by Metropolis steps."""
        base = self.base
        statistics = self.statistics
        total_entries = self.total_entries
        concentrations = self.concentrations
        workspace = self.metropolis_workspace
        _resample_base_means(statistics, base, total_entries, slot_count, rng)
        _set_pseudo_counts(base, PSEUDO_COUNT, total_entries, concentrations)
        for _ in range(_STEP_COUNT):
            draw_proposals(concentrations, workspace, 2.0 / math.sqrt(slot_count), rng)
            _set_pseudo_counts(base, PROPOSED_PSEUDO_COUNT, total_entries, workspace[PROPOSAL])
            for chunk in range(base.shape[1]):
                log_ratio = simd.broadcast(0.0)
                for slot in range(1, slot_count):
                    log_ratio += _compute_log_evidence(
                        statistics, base, PROPOSED_PSEUDO_COUNT, slot, chunk
                    )
                    log_ratio -= _compute_log_evidence(statistics, base, PSEUDO_COUNT, slot, chunk)
                store(base, (ENTRY_LOG_RATIO, chunk), log_ratio)

            # Sum the entries of each column. Its total is its last entry.
            column = 0
            for entry in range(self.cache.shape[1]):
                entry_log_ratio = base[ENTRY_LOG_RATIO][locate_lane(entry)]
                workspace[LOG_LIKELIHOOD_RATIO][locate_lane(column)] += entry_log_ratio
                column += entry == total_entries[column]
            accept_proposals(
                concentrations, workspace, _MEDIAN_CONCENTRATION, _CONCENTRATION_LOG_STD, rng
            )
            _set_pseudo_counts(base, PSEUDO_COUNT, total_entries, concentrations)


@inner
def _compute_log_evidence(
    statistics: np.ndarray, base: np.ndarray, term: int, slot: int, chunk: int
) -> simd.Lanes:
    """Return the contributions of a `chunk` of entries to the log marginal likelihood of `slot`.

    The pseudo-counts are `base[term]`.
    """
    pseudo_count = load(base, (term, chunk))
    posterior_log_gamma = simd.lgamma(pseudo_count + load(statistics, (slot, 0, chunk)))
    return load(base, (SIGN, chunk)) * (posterior_log_gamma - simd.lgamma(pseudo_count))


@inner
def _resample_base_means(
    statistics: np.ndarray,
    base: np.ndarray,
    total_entries: np.ndarray,
    slot_count: int,
    rng: Generator,
) -> None:
    """Resample `base[SCALED_MEAN]`, given the `statistics` of `slot_count` slots.

    Each level gets an auxiliary table count, drawn from the Chinese restaurant process. Given the
    table counts, f is Dirichlet.
    """
    first_entry = 0
    for total_entry in total_entries:
        gamma_sum = 0.0
        for entry in range(first_entry, total_entry):
            chunk, lane = locate_lane(entry)
            pseudo_count = base[PSEUDO_COUNT, chunk, lane]
            table_count = 0
            for slot in range(1, slot_count):
                for previous_count in range(int(statistics[slot, 0, chunk, lane])):
                    table_count += rng.random() * (pseudo_count + previous_count) <= pseudo_count
            shape = base[PRIOR_SHAPE, chunk, lane] + table_count
            gamma_draw = rng.standard_gamma(shape) + _MIN_GAMMA_DRAW
            base[SCALED_MEAN, chunk, lane] = gamma_draw
            gamma_sum += gamma_draw
        level_count = total_entry - first_entry
        for entry in range(first_entry, total_entry):
            base[SCALED_MEAN][locate_lane(entry)] *= level_count / gamma_sum
        first_entry = total_entry + 1


@inner
def _set_pseudo_counts(
    base: np.ndarray, term: int, total_entries: np.ndarray, concentrations: np.ndarray
) -> None:
    """Set `base[term]` to `base[SCALED_MEAN]` times the columns' `concentrations`."""
    first_entry = 0
    for column in range(len(total_entries)):
        concentration = concentrations[locate_lane(column)]
        for entry in range(first_entry, total_entries[column] + 1):
            chunk, lane = locate_lane(entry)
            base[term, chunk, lane] = concentration * base[SCALED_MEAN, chunk, lane]
        first_entry = total_entries[column] + 1


@dataclass(frozen=True, eq=False)
class CategoricalLikelihood:
    """The `Likelihood` of columns of codes 0, 1, …, given each column's overall frequencies."""

    frequencies: Arrays

    @classmethod
    def from_rows(
        cls, rows: np.ndarray, level_counts: Sequence[int] | np.ndarray
    ) -> CategoricalLikelihood:
        """Estimate the frequencies from `rows`, whose columns have `level_counts` levels."""
        frequencies = []
        for codes, level_count in zip(rows.T, np.maximum(level_counts, 1), strict=True):
            counts = np.bincount(codes[codes >= 0].astype(np.intp), minlength=level_count)
            # One uniform pseudo-observation gives an unobserved level a positive frequency.
            smoothed_counts = counts + 1 / level_count
            frequencies.append(smoothed_counts / smoothed_counts.sum())
        return cls(tuple(frequencies))

    @property
    def block_cost_nanoseconds(self) -> float:
        return 30.0 + 3.0 * len(self.frequencies)

    def initialize_latents(self, rows: np.ndarray) -> Arrays:
        """Return `CategoricalState.concentrations` and `base`, with f at the frequencies."""
        first_entries, total_entries = self._compute_entry_bounds()
        entry_count = (total_entries + 1 - first_entries).sum()
        base = np.ones((6, entry_count))
        columns = zip(first_entries, total_entries, self.frequencies, strict=True)
        for first_entry, total_entry, frequencies in columns:
            scaled_mean = len(frequencies) * np.append(frequencies, 1.0)
            base[SCALED_MEAN, first_entry : total_entry + 1] = scaled_mean
        base[SIGN, total_entries] = -1.0
        base[PRIOR_SHAPE] = _MEAN_PRIOR_WEIGHT * np.maximum(base[SCALED_MEAN], 1.0)
        base[PSEUDO_COUNT] = _MEDIAN_CONCENTRATION * base[SCALED_MEAN]
        concentrations = np.full(len(total_entries), _MEDIAN_CONCENTRATION)
        return pack_chunks(concentrations, 1.0), pack_chunks(base, 1.0)

    def build_state(
        self, rows: np.ndarray, row_samples: np.ndarray, latents: Arrays, slot_count: int
    ) -> CategoricalState:
        concentrations, base = latents
        first_entries, total_entries = self._compute_entry_bounds()
        entry_count = (total_entries + 1 - first_entries).sum()
        return CategoricalState(
            level_entries=np.where(rows >= 0, rows + first_entries, -1).astype(np.int32, order="C"),
            total_entries=total_entries,
            concentrations=concentrations,
            base=base,
            statistics=np.zeros((slot_count, 1, *base.shape[1:])),
            cache=allocate_blocks(slot_count, entry_count),
            metropolis_workspace=np.zeros((2, *concentrations.shape)),
        )

    def extract_predictive_parameters(
        self, likelihood_state: Any, slots: np.ndarray
    ) -> PredictiveParameters:
        block, lane = locate_lane(slots)
        parameters = {}
        bounds = zip(*self._compute_entry_bounds(), strict=True)
        for column, (first_entry, total_entry) in enumerate(bounds):
            counts = likelihood_state.cache[block, first_entry:total_entry, lane]
            parameters[f"levels_{column}"] = counts / counts.sum(axis=1, keepdims=True)
        return parameters

    def embed_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return a one-hot encoding of the frequent levels in `rows`, NaN where missing."""
        columns = []
        levels = []
        for column, frequencies in enumerate(self.frequencies):
            top_levels = np.argsort(-frequencies, kind="stable")[:_MAX_EMBEDDED_LEVEL_COUNT]
            top_levels = top_levels[frequencies[top_levels] >= _MIN_EMBEDDED_FREQUENCY]
            if len(top_levels) == len(frequencies):
                top_levels = top_levels[:-1]  # the other indicators determine the last
            columns += [column] * len(top_levels)
            levels += top_levels.tolist()
        codes = rows[:, columns]
        return np.where(codes >= 0, codes == levels, np.nan)

    def _compute_entry_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the first entry of each column, and the entry of its total."""
        level_counts = np.array([len(column) for column in self.frequencies], dtype=np.int64)
        total_entries = np.cumsum(level_counts + 1) - 1
        return total_entries - level_counts, total_entries
