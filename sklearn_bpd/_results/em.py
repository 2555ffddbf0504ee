"""The steps of expectation-maximization (EM) that `new_samples`, `assignment` and `refinement` use.

The E step has two implementations, for two storage layouts: a dense matrix for a bounded number of
rows, and compiled sparse entries for all rows.
"""

import numpy as np

from sklearn_bpd._clustering.arrays import normalize_rows
from sklearn_bpd._utils.jit import allocating_kernel
from sklearn_bpd._utils.numerics import TINY


def compute_responsibilities(weighted_densities: np.ndarray) -> np.ndarray:
    """Return the (row, component) posterior probabilities, given the `weighted_densities`.

    A row whose densities all underflowed to 0 has no responsibility for any component.
    """
    return weighted_densities / np.maximum(weighted_densities.sum(axis=1, keepdims=True), TINY)


@allocating_kernel
def compute_sparse_responsibilities(
    rows: np.ndarray,
    densities: np.ndarray,
    weight_indices: np.ndarray,
    weights: np.ndarray,
    row_weights: np.ndarray,
    responsibilities: np.ndarray,
) -> np.ndarray:
    """Fill the (entry,) `responsibilities`, and return the expected row count for each weight.

    `rows`, `densities` and `weight_indices` are (entry,) arrays, in which a row's entries are
    adjacent. An entry's weighted density is its density times `weights[weight_index]`. The counts
    are weighted by the (row,) `row_weights`.
    """
    expected_counts = np.zeros(len(weights))
    start = 0
    for stop in range(1, len(rows) + 1):
        if stop < len(rows) and rows[stop] == rows[start]:
            continue
        total = TINY
        for entry in range(start, stop):
            total += densities[entry] * weights[weight_indices[entry]]
        for entry in range(start, stop):
            responsibility = densities[entry] * weights[weight_indices[entry]] / total
            expected_counts[weight_indices[entry]] += responsibility * row_weights[rows[entry]]
            responsibilities[entry] = responsibility
        start = stop
    return expected_counts


def estimate_weights(
    expected_counts: np.ndarray,
    prior_weights: np.ndarray | float = 0.0,
    prior_row_count: float = 0.0,
) -> np.ndarray:
    """Return the mixture weights for the (sample, component) `expected_counts`.

    Each sample's weights are shrunk toward `prior_weights` by `prior_row_count` pseudo-counts.
    """
    return normalize_rows(expected_counts + prior_row_count * prior_weights)


def estimate_random_effects(
    residual_sums: np.ndarray, expected_counts: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """Return the posterior means of random effects that have a centered normal prior.

    `residual_sums` has the rows' deviations from a component's mean, summed with their
    responsibilities, whose sums are `expected_counts`. The prior `precision` is in units of rows.
    The three arrays broadcast against each other.
    """
    return residual_sums / (expected_counts + precision)
