"""The table of each cluster's proportion in each sample."""

from typing import Any

import numpy as np
import pandas as pd

from sklearn_bpd._clustering.arrays import normalize_rows
from sklearn_bpd._comparison.p_values import compute_equal_tailed_interval, extend_interval
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.table import Table
from sklearn_bpd._results.assignment import refit_weights
from sklearn_bpd._results.leaf_weights import compute_population_weights
from sklearn_bpd._results.mixture import iterate_sample_rows
from sklearn_bpd._results.new_samples import assign_new_sample
from sklearn_bpd._results.results import (
    Results,
    compute_reliabilities,
    compute_size_factors,
    compute_soft_counts,
)
from sklearn_bpd._results.weights import draw_weights_from_counts
from sklearn_bpd._utils.validation import warn_caller

# The lower bound on the weight draws for an interval.
_MIN_DRAW_COUNT = 200
# The corresponding upper bound.
_MAX_DRAW_COUNT = 1000
# Between those bounds, this limits the (draw, cluster, sample) weights.
_MAX_ELEMENT_COUNT = 4_000_000
# Bounds the samples in a batch. The batches determine the order of the random draws, so
# `iterate_batches` would make the intervals depend on its cache size.
_MAX_BATCH_SAMPLE_COUNT = 100
# A warning names the samples that have a larger fraction of novel rows.
_MAX_NOVEL_FRACTION = 0.5


def build_abundance_table(results: Results, interval: float) -> pd.DataFrame:
    """Return the table for the training samples, with intervals of probability `interval`."""
    counts = results.record.counts @ results.cut.indicator_matrix
    if results.design.has_subjects:
        estimates = _estimate_sample_weights(results, compute_soft_counts(results).T, interval)
    else:
        proportions = results.proportions
        estimates = np.array([proportions.means, *proportions.compute_mean_intervals(interval)]).mT
    return _build_table(results, results.design, counts, estimates)


def build_new_abundance_table(
    results: Results, table: Table, design: Design, interval: float
) -> pd.DataFrame:
    """Return the table for the samples in `design`, with intervals of probability `interval`.

    Each sample is estimated only from its rows in `table`. Warn of those that are mostly novel.
    """
    predictor = results.record.predictor
    indicator_matrix = results.cut.indicator_matrix
    leaf_count = len(indicator_matrix)
    weights = compute_population_weights(predictor, results.record.components)
    pooled_weights = np.average(weights, axis=0, weights=predictor.mixture.sample_sizes)[None]

    counts = np.zeros((design.sample_count, leaf_count), dtype=np.int64)
    soft_counts = np.zeros(counts.shape)
    novel_samples = []
    for sample_index, row_indices in iterate_sample_rows(table.sample):
        sample_table = table.take_rows(row_indices)
        assignment, novel_fraction = assign_new_sample(predictor, sample_table)
        if novel_fraction > _MAX_NOVEL_FRACTION:
            novel_samples.append(f"{_format_sample(design, sample_index)} ({novel_fraction:.0%})")
        single_sample = np.zeros(len(sample_table), dtype=np.intp)
        assignment = refit_weights(assignment, single_sample, predictor.populations, pooled_weights)
        labels = predictor.select_leaves(assignment.memberships)
        _, leaves, probabilities = assignment.memberships
        counts[sample_index] = np.bincount(labels, minlength=leaf_count)
        soft_counts[sample_index] = np.bincount(leaves, probabilities, leaf_count)
    if novel_samples:
        warn_caller(
            f"In these samples, more than {_MAX_NOVEL_FRACTION:.0%} of the rows are outliers "
            f"relative to the training rows: {'; '.join(novel_samples)}. Their weights only assign "
            "them to the nearest clusters. Check that the columns of X have the same units and "
            "transformations as in fit, and see novelty_proba."
        )
    estimates = _estimate_sample_weights(results, soft_counts @ indicator_matrix, interval)
    return _build_table(results, design, counts @ indicator_matrix, estimates)


def _format_sample(design: Design, sample_index: int) -> str:
    """Return the subject and group of `sample_index` for a message, or "X" if it has neither."""
    roles = {
        "subject": (design.subjects, design.sample_subject),
        "group": (design.groups, design.sample_group),
    }
    descriptions = [
        f"{role} {labels.tolist()[label_indices[sample_index]]!r}"
        for role, (labels, label_indices) in roles.items()
        if labels is not None
    ]
    return " in ".join(descriptions) or "X"


def _estimate_sample_weights(
    results: Results, soft_counts: np.ndarray, interval: float
) -> np.ndarray:
    """Return the proportions of the (sample, cluster) `soft_counts`, with their intervals.

    The result is (3, sample, cluster): the estimates, then the lower and the upper bounds of an
    interval of probability `interval`.
    """
    rng = np.random.default_rng(0)
    sample_count, cluster_count = soft_counts.shape
    clusters = np.arange(cluster_count)
    draw_count = int(
        np.clip(_MAX_ELEMENT_COUNT / soft_counts.size, _MIN_DRAW_COUNT, _MAX_DRAW_COUNT)
    )
    size_factors = compute_size_factors(results).reshape(-1, cluster_count, 1)
    size_factors = rng.choice(size_factors, draw_count)
    reliabilities = compute_reliabilities(results)
    batch_bounds = []
    for batch_counts in np.array_split(soft_counts, 1 + sample_count // _MAX_BATCH_SAMPLE_COUNT):
        count_draws = size_factors * batch_counts.T
        weight_draws = draw_weights_from_counts(count_draws, reliabilities, clusters, rng)
        batch_bounds.append(compute_equal_tailed_interval(weight_draws, interval))
    proportions = normalize_rows(soft_counts)
    interval_bounds = np.concatenate(batch_bounds, axis=2).mT
    return np.array([proportions, *extend_interval(interval_bounds, proportions)])


def _build_table(
    results: Results, design: Design, counts: np.ndarray, estimates: np.ndarray
) -> pd.DataFrame:
    """Return a table with a row for each cluster in each nonempty sample of `design`.

    `counts` is (sample, cluster), and `estimates` stacks the weights and their two bounds.
    """
    nonempty_samples = np.flatnonzero(counts.any(axis=1))
    row_samples = nonempty_samples.repeat(counts.shape[1])

    def build_label_column(labels: np.ndarray | None, label_indices: np.ndarray) -> list[Any]:
        if labels is None:
            return [None] * len(row_samples)
        return labels[label_indices[row_samples]].tolist()

    weights, lower_bounds, upper_bounds = estimates[:, nonempty_samples].reshape(3, -1)
    return pd.DataFrame(
        {
            "subject": build_label_column(design.subjects, design.sample_subject),
            "group": build_label_column(design.groups, design.sample_group),
            "cluster": results.cut.names * len(nonempty_samples),
            "n": counts[nonempty_samples].ravel(),
            "weight": weights,
            "weight_low": lower_bounds,
            "weight_high": upper_bounds,
        }
    )
