"""Construction of the sampler's model for a subset of the encoded rows."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from sklearn_bpd._mcmc.chain import Model
from sklearn_bpd._model.priors.bivariate.mixing import BivariatePrior
from sklearn_bpd._preprocessing.encoding import Encoding
from sklearn_bpd._preprocessing.sample_offsets import subtract_sample_offsets
from sklearn_bpd._preprocessing.ties import dequantize_ties


@dataclass(frozen=True, eq=False)
class ModelBuilder:
    """Builds models of row subsets, with ties dequantized and sample offsets subtracted."""

    full_model: Model  # of all encoded rows, in the order of the table
    encoding: Encoding
    preprocessing_disabled: bool  # if set, ties are not dequantized
    rng: Generator
    offsets: np.ndarray | None = None  # (sample rank, continuous column)

    @property
    def continuous_block(self) -> slice:
        """The slice of an encoded row that has the continuous values."""
        return self.encoding.blocks[0]

    def build_model(
        self, indices: np.ndarray, is_jittered: bool = False
    ) -> tuple[Model, np.ndarray]:
        """Return the model of the rows `indices`, and the position in `indices` of each model row.

        The position of a placeholder row is -1. `is_jittered` selects the shorter censored tails
        that jittered rows use, but the jitter is not added here.
        """
        rows = self.full_model.rows[indices]
        sample = self.full_model.row_samples[indices]
        if not self.preprocessing_disabled:
            limits = self.encoding.numeric.censoring_limits
            if is_jittered:
                limits = limits.shorten_tails()
            dequantize_ties(rows[:, self.continuous_block], sample, limits, self.rng)
        rows = subtract_sample_offsets(rows, sample, self.offsets)

        positions = np.arange(len(rows))
        if isinstance(self.full_model.prior, BivariatePrior):
            rows, sample, positions = _move_both_samples_to_front(rows, sample)
        return replace(self.full_model, rows=rows, row_samples=sample), positions


def _move_both_samples_to_front(
    rows: np.ndarray, sample: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `rows` and `sample` with a row of each sample first, and each row's former position.

    The bivariate prior needs a row of each sample, even in the initial rows where burn-in starts.
    The arguments may be modified in place.
    """
    positions = np.arange(len(rows))
    other_index = int(np.argmax(sample != sample[0]))
    if other_index == 0:
        # The other sample is empty, so it gets a placeholder row with only missing values.
        rows = np.insert(rows, 0, np.nan, axis=0)
        sample = np.insert(sample, 0, 1 - sample[0])
        positions = np.insert(positions, 0, -1)
    else:
        for array in (rows, sample, positions):
            array[[1, other_index]] = array[[other_index, 1]]
    return rows, sample, positions
