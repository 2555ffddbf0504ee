"""The total variation distance between the fitted densities of two samples."""

import math

import numpy as np
from numpy.random import Generator

from sklearn_bpd._results.mixture import Mixture

# Bounds the draws for which the distance is estimated.
_MAX_DRAW_COUNT = 8
# The number of rows that are simulated from each sample, over all those draws.
_SIMULATED_ROW_COUNT = 4000


def simulate_density_distances(mixture: Mixture, first: int, second: int) -> np.ndarray:
    """Return Monte Carlo estimates of ½∫|f₁ − f₂| for evenly spaced draws of `mixture`.

    f₁ and f₂ are the densities of the samples with the indices `first` and `second`.
    """
    rng = np.random.default_rng(0)
    draws = np.unique(mixture.predictive_parameters["draw"])
    draws = draws[:: math.ceil(len(draws) / _MAX_DRAW_COUNT)]
    row_count = _SIMULATED_ROW_COUNT // len(draws)
    distances = []
    for draw in draws:
        draw_mixture = _extract_draw(mixture, draw)
        rows = np.vstack(
            [_simulate_rows(draw_mixture, index, row_count, rng) for index in (first, second)]
        )
        first_log_densities = _compute_log_densities(draw_mixture, rows, first)
        second_log_densities = _compute_log_densities(draw_mixture, rows, second)
        # This is (f₁ − f₂) / (f₁ + f₂), and the rows have the density (f₁ + f₂) / 2.
        relative_differences = np.tanh((first_log_densities - second_log_densities) / 2)
        distances.append(np.abs(relative_differences).mean())
    return np.array(distances)


def _extract_draw(mixture: Mixture, draw: int) -> Mixture:
    """Return the distributions of `draw` in `mixture` as one component, without sample offsets."""
    is_in_draw = mixture.predictive_parameters["draw"] == draw
    parameters = {
        name: values[is_in_draw] for name, values in mixture.predictive_parameters.items()
    }
    parameters["weight"] = parameters["weight"] / parameters["weight"].sum(axis=0)
    proportions = np.ones((is_in_draw.sum(), 1))
    weight_factors = np.ones((mixture.sample_count, 1))
    return Mixture(parameters, proportions, weight_factors, mixture.sample_sizes)


def _simulate_rows(
    mixture: Mixture, sample_index: int, row_count: int, rng: Generator
) -> np.ndarray:
    """Draw `row_count` encoded rows of `sample_index`, stratified by distribution of `mixture`."""
    cumulative_weights = np.cumsum(mixture.predictive_parameters["weight"][:-1, sample_index])
    distributions = np.searchsorted(cumulative_weights, (np.arange(row_count) + 0.5) / row_count)
    return mixture.build_sample_densities(sample_index).draw_rows(distributions, rng)


def _compute_log_densities(mixture: Mixture, rows: np.ndarray, sample_index: int) -> np.ndarray:
    """Return the log densities of `rows` in `sample_index`, under a one-component `mixture`."""
    sample = np.full(len(rows), sample_index)
    weighted_densities, log_scales = mixture.compute_weighted_densities(rows, sample)
    return np.log(weighted_densities[:, 0]) + log_scales
