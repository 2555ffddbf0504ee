"""The state of a fitted model, and functions that compute its clusters' estimates from it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_bpd._comparison.changes import Changes
from sklearn_bpd._comparison.leaf_statistics import LeafStatistics
from sklearn_bpd._comparison.presence import (
    Presence,
    classify_presence,
    draw_presence_with_subjects,
    draw_presence_without_subjects,
    summarize_presence,
)
from sklearn_bpd._comparison.proportions import (
    PROPORTION_DRAW_COUNT,
    Proportions,
    estimate_sample_proportions,
)
from sklearn_bpd._comparison.subject_proportions import estimate_subject_proportions
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.schema import Schema
from sklearn_bpd._results.record import Cut, Record, estimate_reliabilities


@dataclass(frozen=True, eq=False)
class Results:
    """The whole state of a fitted model.

    The proportions, the presence and the changes are expensive, and most tables need them, so they
    are cached. They are neither pickled nor saved.
    """

    schema: Schema
    record: Record
    cut: Cut
    min_weight: float | None

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields only, so that cached properties are not pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def design(self) -> Design:
        """The samples, and their groups and subjects."""
        return self.schema.design

    @property
    def statistics(self) -> LeafStatistics:
        """The arrays of the record that the comparisons read."""
        record = self.record
        return LeafStatistics(
            design=self.design,
            tree=record.tree,
            components=record.components,
            counts=record.counts,
            soft_counts=record.soft_counts,
            description=record.description,
            moments=record.moments,
            marginals=record.marginals,
        )

    @cached_property
    def proportions(self) -> Proportions:
        """The result of `estimate_proportions` without covariates."""
        return estimate_proportions(self)

    @cached_property
    def presence(self) -> Presence:
        """The result of `estimate_presence`."""
        return estimate_presence(self)

    @cached_property
    def changes(self) -> Changes:
        """The tests for differences in the columns within clusters."""
        return Changes(self.statistics, self.cut.indicator_matrix)


def count_cluster_rows(results: Results) -> np.ndarray:
    """Return the (cluster, group) summed weights of the rows that have each label."""
    return (
        results.record.counts @ results.cut.indicator_matrix
    ).T @ results.design.group_indicators


def compute_soft_counts(results: Results) -> np.ndarray:
    """Return the (cluster, sample) expected row counts."""
    return (results.record.soft_counts @ results.cut.indicator_matrix).T


def compute_reliabilities(results: Results) -> np.ndarray:
    """Return the fraction of the true labels' variance that each cluster's memberships explain."""
    return estimate_reliabilities(results.record.probability_products, results.cut.indicator_matrix)


def compute_size_factors(results: Results) -> np.ndarray:
    """Return the (chain, draw, cluster) proportions of all rows, relative to their means."""
    record = results.record
    indicator_matrix = results.cut.indicator_matrix
    leaf_sizes = record.soft_counts.sum(axis=0)
    return (record.size_factors * leaf_sizes) @ indicator_matrix / (leaf_sizes @ indicator_matrix)


def compute_weight_draws(results: Results) -> np.ndarray:
    """Return the (chain, draw, cluster, group) weights, or with subjects the mean proportions."""
    record = results.record
    if record.weights is not None:
        return np.ascontiguousarray((record.weights.mT @ results.cut.indicator_matrix).mT)
    indices = np.resize(
        np.random.default_rng(0).permutation(PROPORTION_DRAW_COUNT), record.size_factors.shape[:2]
    )
    draws = results.proportions.draws[indices]
    return draws / draws.sum(axis=2, keepdims=True)


def estimate_proportions(results: Results, covariates: np.ndarray | None = None) -> Proportions:
    """Return each cluster's proportion of each group, and the tests of their differences.

    `covariates` is the (sample, term) matrix from `encode_covariates`, and needs subjects.
    """
    soft_counts = compute_soft_counts(results)
    if results.design.has_subjects:
        # The uncertainty of a cluster's boundary is common to all samples.
        size_deviations = compute_size_factors(results).std(axis=(0, 1), dtype=float)
        proportions = estimate_subject_proportions(
            soft_counts, results.design, covariates, compute_reliabilities(results), size_deviations
        )
    else:
        proportions = estimate_sample_proportions(
            _pool_chains(compute_weight_draws(results)), soft_counts
        )
    proportions.p_values[_find_unidentifiable_clusters(results)] = 1.0
    return proportions


def estimate_presence(results: Results) -> Presence:
    """Return the posterior of the groups in which each cluster is present."""
    design = results.design
    counts = count_cluster_rows(results)
    if design.has_subjects:
        sample_counts = (results.record.counts @ results.cut.indicator_matrix).T.astype(float)
        draws = draw_presence_with_subjects(
            sample_counts, results.proportions.means, design, results.min_weight
        )
    else:
        weight_draws = _pool_chains(compute_weight_draws(results))
        draws = draw_presence_without_subjects(weight_draws, counts, results.min_weight)
    return summarize_presence(
        draws, counts, _find_unidentifiable_clusters(results), design.group_names
    )


def count_populations_by_draw(results: Results) -> np.ndarray:
    """Return the (chain, draw, kind) numbers of populations that each draw resolves.

    The kinds are all populations, then with groups the shared ones and those only in each group.
    The counts refer to the default cut, whatever `results.cut` is.
    """
    record = results.record
    populations = record.predictor.populations
    default_cut = Cut.from_labels(populations, record)
    is_resolved = np.zeros_like(record.chains.is_resolved)
    is_resolved[..., default_cut.clusters] = record.chains.is_resolved[..., populations]
    total_counts = is_resolved.sum(axis=2, keepdims=True)
    if not results.design.has_multiple_groups:
        return total_counts
    if not np.array_equal(default_cut.clusters, results.cut.clusters):
        results = replace(results, cut=default_cut)
    presence_draws = results.presence.draws
    indices = np.linspace(0, len(presence_draws), total_counts.size, endpoint=False).astype(int)
    has_kind = classify_presence(presence_draws[indices]).reshape(*is_resolved.shape, -1)
    kind_counts = np.sum(has_kind & is_resolved[..., None], axis=2)
    return np.concatenate([total_counts, kind_counts], axis=2)


def _find_unidentifiable_clusters(results: Results) -> np.ndarray:
    """Return a mask of the clusters whose identification needs a column missing in a group."""
    return results.record.is_unidentifiable @ results.cut.indicator_matrix > 0


def _pool_chains(draws: np.ndarray) -> np.ndarray:
    """Reshape (chain, draw, ...) `draws` to (draw, ...)."""
    return draws.reshape(-1, *draws.shape[2:])
