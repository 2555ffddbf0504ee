"""The validated rows that the model is fitted to or applied to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The sample index of a row whose sample is unknown. It selects the last entry of a sample axis.
POOLED = -1


class BlockPositions(NamedTuple):
    """The positions in `X` of the columns of each block of a `Table`."""

    numeric: list[int]
    categorical: list[int]
    counts: list[int]


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as one C-ordered block for each kind of column.

    A block may have no columns, and may be a read-only view of the user's array.

    Attributes
    ----------
    numeric : ndarray of float64, shape (row_count, numeric_column_count)
        Measurements, NaN where missing.
    categorical : ndarray of int32, shape (row_count, categorical_column_count)
        Indices into ``Schema.levels``, -1 where missing or not observed in fit.
    counts : ndarray of float64, shape (row_count, count_column_count)
        Non-negative integers, NaN where missing.
    sample : ndarray of int32, shape (row_count,)
        Each row's sample in the design, or `POOLED`.
    weights : ndarray of float64, shape (row_count,), or None
        Each row's frequency weight. None means 1 for every row.
    """

    numeric: np.ndarray
    categorical: np.ndarray
    counts: np.ndarray
    sample: np.ndarray
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.numeric)

    def list_columns(self) -> list[np.ndarray]:
        """Return the numeric, then the count, then the categorical columns."""
        return [*self.numeric.T, *self.counts.T, *self.categorical.T]

    def take_rows(self, rows: slice | np.ndarray) -> Table:
        """Return the rows that `rows`, a slice, an index array or a mask, selects."""
        return Table(
            np.ascontiguousarray(self.numeric[rows]),
            np.ascontiguousarray(self.categorical[rows]),
            np.ascontiguousarray(self.counts[rows]),
            np.ascontiguousarray(self.sample[rows]),
            None if self.weights is None else self.weights[rows],
        )
