"""The sparse (row, leaf) probabilities from which all statistics of the clusters are summed."""

from typing import NamedTuple

import numpy as np


class Memberships(NamedTuple):
    """Entries that each give a row, a leaf and a probability. A row's entries are adjacent."""

    rows: np.ndarray
    leaves: np.ndarray
    probabilities: np.ndarray

    def apply_weights(self, row_weights: np.ndarray | None) -> Memberships:
        """Return the entries with each probability multiplied by its entry of `row_weights`."""
        if row_weights is None:
            return self
        return self._replace(probabilities=self.probabilities * row_weights[self.rows])
