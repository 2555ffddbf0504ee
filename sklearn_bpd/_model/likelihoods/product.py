"""The product of the likelihoods of several column types, independent within a component."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.categorical.family import CategoricalLikelihood
from sklearn_bpd._model.likelihoods.counts.family import CountLikelihood
from sklearn_bpd._model.likelihoods.diagonal.family import DiagonalLikelihood
from sklearn_bpd._model.likelihoods.interface import (
    Arrays,
    Likelihood,
    LikelihoodState,
    PredictiveParameters,
)
from sklearn_bpd._model.likelihoods.numeric_base import BaseSettings
from sklearn_bpd._utils.structs import implements

# The sampler's overhead per row. Every factor's cost includes it, but the product incurs it once.
_OVERHEAD_NANOSECONDS = 30.0


@implements(LikelihoodState)
class ProductState(NamedTuple):
    """The `LikelihoodState` that forwards each call to three factors, which may have no columns."""

    numeric: LikelihoodState
    categorical: LikelihoodState
    counts: LikelihoodState
    # The methods that run for each row skip a factor without columns.
    categorical_column_count: int
    count_column_count: int

    def add_log_predictive(
        self, row: int, current_slot: int, start_block: int, stop_block: int, out: np.ndarray
    ) -> None:
        self.numeric.add_log_predictive(row, current_slot, start_block, stop_block, out)
        if self.categorical_column_count:
            self.categorical.add_log_predictive(row, current_slot, start_block, stop_block, out)
        if self.count_column_count:
            self.counts.add_log_predictive(row, current_slot, start_block, stop_block, out)

    def clear_slot(self, slot: int) -> None:
        self.numeric.clear_slot(slot)
        self.categorical.clear_slot(slot)
        self.counts.clear_slot(slot)

    def update_statistics(self, row: int, slot: int, sign: int) -> None:
        self.numeric.update_statistics(row, slot, sign)
        if self.categorical_column_count:
            self.categorical.update_statistics(row, slot, sign)
        if self.count_column_count:
            self.counts.update_statistics(row, slot, sign)

    def update_slot(self, row: int, slot: int, sign: int) -> None:
        self.numeric.update_slot(row, slot, sign)
        if self.categorical_column_count:
            self.categorical.update_slot(row, slot, sign)
        if self.count_column_count:
            self.counts.update_slot(row, slot, sign)

    def pool_statistics(self, first_slot: int, second_slot: int, target_slot: int) -> None:
        self.numeric.pool_statistics(first_slot, second_slot, target_slot)
        self.categorical.pool_statistics(first_slot, second_slot, target_slot)
        self.counts.pool_statistics(first_slot, second_slot, target_slot)

    def recompute_cache(self, slot: int) -> None:
        self.numeric.recompute_cache(slot)
        self.categorical.recompute_cache(slot)
        self.counts.recompute_cache(slot)

    def compute_log_marginal(self, slot: int) -> float:
        discrete_terms = self.categorical.compute_log_marginal(slot)
        discrete_terms += self.counts.compute_log_marginal(slot)
        return self.numeric.compute_log_marginal(slot) + discrete_terms

    def impute_missing_values(self, row: int, slot: int, rng: Generator) -> None:
        self.numeric.impute_missing_values(row, slot, rng)
        self.categorical.impute_missing_values(row, slot, rng)
        self.counts.impute_missing_values(row, slot, rng)

    def resample_row_latents(self, labels: np.ndarray, slot_count: int, rng: Generator) -> float:
        log_row_terms = self.numeric.resample_row_latents(labels, slot_count, rng)
        log_row_terms += self.categorical.resample_row_latents(labels, slot_count, rng)
        return log_row_terms + self.counts.resample_row_latents(labels, slot_count, rng)

    def resample_base(self, slot_count: int, rng: Generator) -> None:
        self.numeric.resample_base(slot_count, rng)
        self.categorical.resample_base(slot_count, rng)
        self.counts.resample_base(slot_count, rng)


@dataclass(frozen=True)
class ProductLikelihood:
    """The `Likelihood` of consecutive ranges of numeric, categorical and count columns."""

    factors: tuple[Likelihood, ...]
    column_counts: tuple[int, ...]

    @property
    def block_cost_nanoseconds(self) -> float:
        nonempty_factors = compress(self.factors, self.column_counts)
        costs = (
            factor.block_cost_nanoseconds - _OVERHEAD_NANOSECONDS for factor in nonempty_factors
        )
        return _OVERHEAD_NANOSECONDS + sum(costs)

    def initialize_latents(self, rows: np.ndarray) -> Arrays:
        return _flatten_latents(
            [factor.initialize_latents(columns) for factor, columns in self._split_columns(rows)]
        )

    def build_state(
        self, rows: np.ndarray, row_samples: np.ndarray, latents: Arrays, slot_count: int
    ) -> ProductState:
        inputs = zip(self._split_columns(rows), _unflatten_latents(latents), strict=True)
        numeric, categorical, counts = [
            factor.build_state(columns, row_samples, factor_latents, slot_count)
            for (factor, columns), factor_latents in inputs
        ]
        return ProductState(numeric, categorical, counts, *self.column_counts[1:])

    def extract_predictive_parameters(
        self, likelihood_state: Any, slots: np.ndarray
    ) -> PredictiveParameters:
        parameters: PredictiveParameters = {}
        inputs = zip(self.factors, likelihood_state[:3], self.column_counts, strict=True)
        for factor, factor_state, column_count in inputs:
            if column_count:
                parameters |= factor.extract_predictive_parameters(factor_state, slots)
        return parameters

    def embed_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack(
            [factor.embed_rows(columns) for factor, columns in self._split_columns(rows)]
        )

    def _split_columns(self, rows: np.ndarray) -> Iterator[tuple[Likelihood, np.ndarray]]:
        """Pair each factor with a contiguous array of its columns of `rows`."""
        bounds = pairwise(accumulate(self.column_counts, initial=0))
        columns = (np.ascontiguousarray(rows[:, start:stop]) for start, stop in bounds)
        return zip(self.factors, columns, strict=True)


def combine_likelihoods(factors: list[tuple[Likelihood, int]]) -> Likelihood:
    """Return the product of `factors`, which are (likelihood, column count) pairs.

    The column order is numeric, categorical, counts. Any type may be absent; if all are, the
    likelihood is constant.
    """
    factors = [(likelihood, column_count) for likelihood, column_count in factors if column_count]
    if len(factors) == 1:
        return factors[0][0]
    # An absent column type gets a likelihood without columns, so that few specializations of
    # `ProductState` are compiled.
    numeric: tuple[Likelihood, int] = (DiagonalLikelihood(BaseSettings(np.zeros(0))), 0)
    categorical: tuple[Likelihood, int] = (CategoricalLikelihood(()), 0)
    counts: tuple[Likelihood, int] = (CountLikelihood.from_rows(np.zeros((0, 0))), 0)
    for factor in factors:
        match factor[0]:
            case CategoricalLikelihood():
                categorical = factor
            case CountLikelihood():
                counts = factor
            case _:
                numeric = factor
    ordered_factors = [numeric, categorical, counts]
    likelihoods, column_counts = zip(*ordered_factors, strict=True)
    return ProductLikelihood(likelihoods, column_counts)


def _flatten_latents(latents_by_factor: list[Arrays]) -> Arrays:
    """Concatenate the tuples in `latents_by_factor`, and append a (1, factor) array of lengths."""
    lengths = np.array([[len(latents) for latents in latents_by_factor]], dtype=np.int8)
    return (*(array for latents in latents_by_factor for array in latents), lengths)


def _unflatten_latents(latents: Arrays) -> list[Arrays]:
    """Split `latents`, a result of `_flatten_latents`, into one tuple per factor."""
    lengths = latents[-1][0].tolist()
    return [latents[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]
