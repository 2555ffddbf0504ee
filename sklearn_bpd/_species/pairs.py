"""The distinct rows of a count table and their frequencies, which are sufficient statistics."""

import numpy as np


def count_distinct_pairs(
    counts: np.ndarray, row_frequencies: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of `counts` (row, 2) as floats, and the number of species with each.

    `row_frequencies` is the number of species that each row represents, by default one.
    """
    # Sorting complex numbers is many times faster than sorting rows.
    complex_pairs, pair_indices = np.unique(counts @ [1, 1j], return_inverse=True)
    pairs = np.column_stack([complex_pairs.real, complex_pairs.imag])
    return pairs, np.bincount(pair_indices, row_frequencies)
