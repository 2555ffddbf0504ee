"""The predictive distributions of components of categorical columns."""

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._utils.simd import pack_blocks


class CategoricalPredictive:
    """The `Predictive` of the (component, level) probabilities `levels_<column>`."""

    def __init__(self, parameters: PredictiveParameters) -> None:
        column_count = sum(name.startswith("levels_") for name in parameters)
        self.probabilities = [parameters[f"levels_{column}"] for column in range(column_count)]
        # One (level, block, lane) array per column.
        self.log_probabilities = []
        for probabilities in self.probabilities:
            # An extra level of probability 1 represents a missing value or an unknown code.
            padded = np.pad(probabilities, [(0, 0), (0, 1)], constant_values=1)
            self.log_probabilities.append(np.log(pack_blocks(padded)).swapaxes(0, 1).copy())

    def add_log_density(self, rows: np.ndarray, out: np.ndarray) -> None:
        for codes, log_probabilities in zip(rows.T, self.log_probabilities, strict=True):
            is_in_range = (codes >= 0) & (codes < len(log_probabilities))
            out += log_probabilities[np.where(is_in_range, codes, -1).astype(np.intp)]

    def draw_rows(self, components: np.ndarray, rng: Generator) -> np.ndarray:
        # Uniform draws, which inverse transform sampling replaces by codes.
        rows = rng.random((len(components), len(self.probabilities)))
        for values, probabilities in zip(rows.T, self.probabilities, strict=True):
            level_count = probabilities.shape[1]
            # Component k occupies the interval (k, k + 1) of the flattened cumulative sum.
            flat_indices = np.searchsorted(probabilities.cumsum(), components + values)
            values[:] = np.clip(flat_indices - components * level_count, 0, level_count - 1)
        return rows
