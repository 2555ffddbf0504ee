"""The predictive distributions of components of count columns.

A new row's size factor is unknown, and has a gamma distribution. The density is a product of
conditionals. Each count is negative binomial, with the combined variance of the overdispersion, the
component's rate and the size factor, and then updates the distribution of the size factor. The
density is therefore exactly normalized, without quadrature.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.counts.encoding import MAX_COUNT
from sklearn_bpd._model.likelihoods.counts.log_beta import (
    MIN_BETA_ARGUMENT,
    compute_log_coefficient,
    sum_weighted_logs,
)
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, kernel
from sklearn_bpd._utils.simd import load, pack_blocks, store

# Terms of `CountPredictive.column_parameters`: the mean at size factor 1, and the squared
# coefficient of variation of the Poisson intensity.
MEAN, OVERDISPERSION = range(2)


class CountPredictive:
    """The `Predictive` of each column's mean and overdispersion, and a gamma size factor."""

    def __init__(self, parameters: PredictiveParameters) -> None:
        # (component, column, term)
        self.column_parameters = np.stack(
            [parameters["count_mean"], parameters["count_overdispersion"]], axis=2
        )
        self.size_shape = parameters["size_shape"]
        self.size_rate = parameters["size_rate"]
        self.parameter_blocks = (
            pack_blocks(self.column_parameters),
            pack_blocks(self.size_shape),
            pack_blocks(self.size_rate),
        )

    def add_log_density(self, rows: np.ndarray, out: np.ndarray) -> None:
        _add_log_density(rows, *self.parameter_blocks, out)

    def draw_rows(self, components: np.ndarray, rng: Generator) -> np.ndarray:
        size_shape = self.size_shape[components]
        size_rate = self.size_rate[components]
        rows = np.empty((len(components), self.column_parameters.shape[1]))
        for column, counts in enumerate(rows.T):
            mean, overdispersion = self.column_parameters[components, column].T
            expected_count, squared_cv, update_weight = _compute_conditional(
                mean, overdispersion, size_shape, size_rate
            )
            intensity = rng.gamma(1 / squared_cv, expected_count * squared_cv)
            counts[:] = rng.poisson(np.minimum(intensity, MAX_COUNT))
            size_shape = size_shape + update_weight * counts
            size_rate = size_rate + update_weight * mean
        return rows


@inline
def _compute_conditional(
    mean: Any, overdispersion: Any, size_shape: Any, size_rate: Any
) -> tuple[Any, ...]:
    """Compute a count's distribution when the size factor is Gamma(`size_shape`, `size_rate`).

    The arguments are arrays or SIMD vectors. Returns the expected count, the squared coefficient of
    variation of its intensity, and the count's weight in the update of the size factor.
    """
    expected_count = mean * (size_shape / size_rate)
    squared_cv = overdispersion + 1.0 / size_shape
    update_weight = 1.0 / (1.0 + expected_count * overdispersion)
    return expected_count, squared_cv, update_weight


@kernel
def _add_log_density(
    rows: np.ndarray,
    parameters: np.ndarray,
    size_shapes: np.ndarray,
    size_rates: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` (row, block, lane) the log probabilities of the observed counts of `rows`.

    `parameters` is (block, column, term, lane). `size_shapes` and `size_rates` are (block, lane).
    """
    for row in range(len(rows)):
        for block in range(len(parameters)):
            size_shape = load(size_shapes, (block,))
            size_rate = load(size_rates, (block,))
            log_density = load(out, (row, block))
            for column in range(rows.shape[1]):
                if math.isnan(rows[row, column]):
                    continue
                count = simd.broadcast(min(rows[row, column], MAX_COUNT))
                mean = load(parameters, (block, column, MEAN))
                overdispersion = load(parameters, (block, column, OVERDISPERSION))
                expected_count, squared_cv, update_weight = _compute_conditional(
                    mean, overdispersion, size_shape, size_rate
                )
                # The negative binomial has this shape and the success probability p.
                shape = simd.maximum(1.0 / squared_cv, MIN_BETA_ARGUMENT)
                intensity_scale = expected_count * squared_cv
                p = 1.0 / (1.0 + intensity_scale)
                log_density += sum_weighted_logs(p, intensity_scale * p, shape, count)
                if rows[row, column]:
                    log_density += compute_log_coefficient(shape, count)
                size_shape = size_shape + update_weight * count
                size_rate = size_rate + update_weight * mean
            store(out, (row, block), log_density)
