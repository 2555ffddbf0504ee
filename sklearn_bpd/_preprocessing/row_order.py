"""Orders of the rows and of the samples that depend only on their values."""

import numpy as np
from numpy.random import Generator


def compute_canonical_order(
    rows: np.ndarray, sample: np.ndarray, sample_count: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a random permutation of the indices of `rows`, and each sample's rank by size.

    The largest sample has rank 0. The permuted rows are invariant to the order of `rows` and to
    the labeling of the samples in `sample`.
    """
    # The sort key is a random projection, with an arbitrary constant for missing values.
    sort_keys = np.zeros(len(rows))
    for column in rows.T:
        sort_keys += rng.uniform(1, 2) * np.where(np.isnan(column), np.e, column)

    # Samples of equal size are ranked by their values, so that their labels have no effect.
    max_keys = np.full(sample_count, -np.inf)
    np.maximum.at(max_keys, sample, sort_keys)
    sample_sizes = np.bincount(sample, minlength=sample_count)
    sample_ranks = np.lexsort([-max_keys, -sample_sizes]).argsort().astype(np.int32)

    order = np.argsort(sort_keys)
    # NumPy's stable sort of int16 is a radix sort.
    row_ranks = sample_ranks.astype(np.int16)[sample[order]]
    order = order[np.argsort(row_ranks, kind="stable")]
    return order[rng.permutation(len(rows))], sample_ranks


def select_order_invariant_rows(rows: np.ndarray, stride: int) -> np.ndarray:
    """Return the indices of one in `stride` of `rows`, sorted by row sum.

    The sort makes the selection independent of the order of the rows.
    """
    return np.argsort(np.nansum(rows, axis=1))[::stride]
