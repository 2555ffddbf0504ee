"""Applying frequency weights to a mixture that was fitted to unweighted replicates."""

from dataclasses import replace

import numpy as np

from sklearn_bpd._input.table import Table
from sklearn_bpd._preprocessing.duplicates import MAX_REPLICATE_COUNT
from sklearn_bpd._results.assignment import assign_rows
from sklearn_bpd._results.mixture import Mixture
from sklearn_bpd._results.predictor import Predictor
from sklearn_bpd._utils.numerics import TINY

# In each sample, every component gets this many rows of the sample's mean weight.
_PRIOR_ROW_COUNT = 0.05
# Added to both terms of a sample's mean row weight, so that it is 1 for an empty sample.
_MIN_SAMPLE_SIZE = 1e-12


def count_component_rows(
    predictor: Predictor, table: Table, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (component, sample) summed weights of the rows of `table`, and their means.

    The rows are assigned by `predictor`, in up to `n_jobs` threads.
    """
    assignment = assign_rows(predictor, table, n_jobs)
    components = predictor.splits.components
    shape = predictor.mixture.sample_count, len(components)
    indicator_matrix = np.eye(len(predictor.splits.centers))[components]
    weighted_counts, unweighted_counts = (
        (assignment.compute_soft_counts(table.sample, row_weights, shape) @ indicator_matrix).T
        for row_weights in (table.weights, None)
    )
    sample_weight_sums = weighted_counts.sum(axis=0) + _MIN_SAMPLE_SIZE
    sample_row_counts = unweighted_counts.sum(axis=0) + _MIN_SAMPLE_SIZE
    sample_means = sample_weight_sums / sample_row_counts
    weight_sums = weighted_counts + _PRIOR_ROW_COUNT * sample_means
    return weight_sums, weight_sums / (unweighted_counts + _PRIOR_ROW_COUNT)


def reweight_mixture(mixture: Mixture, targets: np.ndarray, table: Table) -> Mixture:
    """Return `mixture` with known weights proportional to the (component, sample) `targets`.

    The probability of a new component is unchanged. The sample sizes become the summed row weights
    of `table`.
    """
    weights = mixture.compute_known_weights() + TINY
    proportions = (targets / targets.sum(axis=0)).T
    weight_factors = mixture.weight_factors.copy()
    weight_factors[:, :-1] *= proportions * weights.sum(axis=1, keepdims=True) / weights
    sample_sizes = np.bincount(table.sample, table.weights, mixture.sample_count)
    return replace(mixture, weight_factors=weight_factors, sample_sizes=sample_sizes)


def resample_by_weight(order: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return the row indices `order`, shuffled and repeated in proportion to their `weights`."""
    if weights is None:
        return order
    row_count = np.clip(weights.sum(), 2, max(len(order), MAX_REPLICATE_COUNT))
    cumulative_counts = np.rint(np.cumsum(weights[order]) * row_count / weights.sum()).astype(
        np.intp
    )
    repeat_counts = np.diff(cumulative_counts, prepend=0)
    return np.random.default_rng(0).permutation(order.repeat(repeat_counts))
