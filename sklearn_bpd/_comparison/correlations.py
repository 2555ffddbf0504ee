"""Sums of products of column pairs, from which changes in correlation are tested.

Only the few pairs of each component whose correlation varies most between the samples are stored.
"""

import numpy as np

from sklearn_bpd._comparison.memberships import Memberships
from sklearn_bpd._input.table import Table

# Pairs are selected among this many leading measured columns.
MAX_CORRELATED_COLUMN_COUNT = 100
# Bounds the pairs that are stored for each component.
_MAX_PAIR_COUNT = 6
# Bounds the subsample from which the products are summed.
_MAX_ROW_COUNT = 30_000
# A sample is used if that subsample has at least this many of its rows in the component.
_MIN_SAMPLE_ROW_COUNT = 12
# Bounds the number of samples times the number of candidate pairs.
_MAX_ELEMENT_COUNT = 2_000_000
# Bounds the absolute standardized values in a product.
_MAX_STANDARDIZED_VALUE = 3


def sum_pair_products(
    normal_scores: np.ndarray,
    table: Table,
    memberships: Memberships,
    components: np.ndarray,
    sample_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column pairs and the product sums of `Moments`.

    `normal_scores` has shape (row, measured column), and is standardized within each sample and
    component. `components` has each leaf's component. A row is used where its entry of
    `memberships` exceeds 0.5.
    """
    scores = normal_scores[:, :MAX_CORRELATED_COLUMN_COUNT]
    first, second = np.triu_indices(scores.shape[1], 1)
    pair_count = min(_MAX_PAIR_COUNT, len(first))
    component_count = components.max() + 1
    column_pairs = np.zeros((component_count, pair_count, 2), dtype=np.int64)
    product_sums = np.zeros((sample_count, component_count, pair_count, 3), dtype=np.float32)
    if not pair_count:
        return column_pairs, product_sums

    row_weights = np.ones(len(table)) if table.weights is None else table.weights
    entries = np.flatnonzero(memberships.probabilities > 0.5)
    entries = entries[:: 1 + len(entries) // _MAX_ROW_COUNT]
    entry_components = components[memberships.leaves[entries]]
    max_sample_count = _MAX_ELEMENT_COUNT // len(first)
    for component in range(component_count):
        component_rows = memberships.rows[entries[entry_components == component]]
        row_samples = table.sample[component_rows]
        sample_sizes = np.bincount(row_samples)
        samples = np.flatnonzero(sample_sizes >= _MIN_SAMPLE_ROW_COUNT)[:max_sample_count]
        if len(samples) < 2:
            continue
        sorted_rows = component_rows[np.argsort(row_samples, kind="stable")]
        rows_by_sample = np.split(sorted_rows, np.cumsum(sample_sizes))
        sums = np.empty((len(samples), 3, len(first)))
        for index, sample in enumerate(samples):
            rows = rows_by_sample[sample]
            sums[index] = _sum_product_powers(scores[rows], row_weights[rows], first, second)
        selected_pairs = _rank_pairs(sums)[:pair_count]
        column_pairs[component] = np.column_stack([first[selected_pairs], second[selected_pairs]])
        product_sums[samples, component] = sums[..., selected_pairs].mT
    return column_pairs, product_sums


def _rank_pairs(sums: np.ndarray) -> np.ndarray:
    """Return the pairs' indices by decreasing fraction of variance that is between samples.

    `sums` has shape (sample, power, column pair).
    """
    row_counts, totals, squares = sums.sum(axis=0)
    mean_correction = totals**2 / row_counts
    between_squares = np.sum(sums[:, 1] ** 2 / sums[:, 0], axis=0) - mean_correction
    total_squares = squares - mean_correction + 1e-9
    return np.argsort(-between_squares / total_squares)


def _sum_product_powers(
    scores: np.ndarray, row_weights: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Return the weighted (power, column pair) sums of products, to the powers 0, 1 and 2.

    The products are of the columns `first` and `second` of `scores` (row, column), after
    standardization. A missing value is replaced by the mean.
    """
    is_observed = ~np.isnan(scores)
    fractions = row_weights / row_weights.sum()
    values = np.where(is_observed, scores.astype(float), 0.0)
    means = fractions @ values / np.maximum(fractions @ is_observed, 1e-12)
    deviations = is_observed * (values - means)
    standardized = deviations / np.sqrt(fractions @ deviations**2 + 1e-12)
    standardized = np.clip(standardized, -_MAX_STANDARDIZED_VALUE, _MAX_STANDARDIZED_VALUE)
    sums = [
        ((powers.T * row_weights) @ powers)[first, second]
        for powers in (standardized, standardized**2)
    ]
    return np.array([np.full(len(first), row_weights.sum()), *sums])
