"""The joint predictive distributions of all columns, for any combination of likelihoods."""

from copy import copy

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.categorical.predictive import CategoricalPredictive
from sklearn_bpd._model.likelihoods.counts.predictive import CountPredictive
from sklearn_bpd._model.likelihoods.diagonal.predictive import DiagonalPredictive
from sklearn_bpd._model.likelihoods.gaussian.predictive import StudentPredictive
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import kernel


class Densities:
    """The predictive distributions of rows with numeric, then categorical, then count columns.

    The keys of `parameters` determine which column types are present. With `in_new_sample`, the
    numeric distributions include the variance of an unobserved sample's random effect.
    """

    def __init__(self, parameters: PredictiveParameters, in_new_sample: bool = False) -> None:
        self.distribution_count = len(parameters["weight"])
        self.predictives: list = []
        self.column_counts = []
        if "mean" in parameters:
            numeric_class = StudentPredictive if "precision" in parameters else DiagonalPredictive
            self.predictives.append(numeric_class(parameters, in_new_sample))
            self.column_counts.append(parameters["mean"].shape[1])
        if "levels_0" in parameters:
            categorical = CategoricalPredictive(parameters)
            self.predictives.append(categorical)
            self.column_counts.append(len(categorical.probabilities))
        if "count_mean" in parameters:
            self.predictives.append(CountPredictive(parameters))
            self.column_counts.append(parameters["count_mean"].shape[1])

    def add_random_effects(self, random_effects: np.ndarray) -> Densities:
        """Return a copy with `random_effects` (distribution, numeric column) added to the means."""
        numeric, *discrete = self.predictives
        result = copy(self)
        result.predictives = [numeric.add_random_effects(random_effects), *discrete]
        return result

    def compute_relative_densities(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the density of `rows` (row, column) under every distribution.

        Returns the (row, distribution) densities divided by each row's maximum, which avoids
        underflow, and the (row,) logarithms of the maxima.
        """
        blocks = simd.allocate_aligned(
            (len(rows), *simd.get_blocked_shape(self.distribution_count))
        )
        start = 0
        for predictive, column_count in zip(self.predictives, self.column_counts, strict=True):
            columns = np.ascontiguousarray(rows[:, start : start + column_count])
            predictive.add_log_density(columns, blocks)
            start += column_count
        # A view of `blocks`, so the kernel's result appears in it.
        densities = blocks.reshape(len(rows), blocks.shape[1] * simd.WIDTH)
        densities[:, self.distribution_count :] = -np.inf
        log_maxima = np.empty(len(rows))
        _exponentiate_rows(blocks, log_maxima)
        return densities[:, : self.distribution_count], log_maxima

    def draw_rows(self, components: np.ndarray, rng: Generator) -> np.ndarray:
        """Draw one row from the distribution at each index in `components`."""
        no_columns = np.empty((len(components), 0))
        draws = [predictive.draw_rows(components, rng) for predictive in self.predictives]
        return np.hstack([no_columns, *draws])


@kernel
def _exponentiate_rows(log_densities: np.ndarray, log_maxima: np.ndarray) -> None:
    """Exponentiate `log_densities` (row, block, lane) in place, relative to each row's maximum.

    The subtracted maxima are stored in `log_maxima`.
    """
    for row in range(len(log_maxima)):
        log_maxima[row] = simd.exponentiate_blocks(log_densities[row], log_densities.shape[1])[0]
