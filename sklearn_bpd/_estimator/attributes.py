"""The estimator's fitted attributes, which are documented in `BivariatePDClustering`."""

from typing import Any

import numpy as np

from sklearn_bpd._comparison.cluster_means import compute_cluster_means
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._input.columns import make_object_array
from sklearn_bpd._results.record import Cut
from sklearn_bpd._results.results import (
    Results,
    compute_weight_draws,
    count_cluster_rows,
    count_populations_by_draw,
)

# Only some fits have these, so each fit removes those of the previous one.
_OPTIONAL_ATTRIBUTES = (
    "feature_names_in_",
    "groups_",
    "subjects_",
    "shared_proba_",
    "n_shared_clusters_",
    "correlation_",
)
# The 8-bit value that represents a membership probability of 1.
_MAX_QUANTIZED_PROBABILITY = 255


class FittedAttributesMixin:
    """Declares and sets the fitted attributes.

    The large per-row arrays that are rarely needed are properties, so they are not stored.
    """

    _results: Results
    labels_: np.ndarray
    confidence_: np.ndarray
    n_clusters_: int
    cluster_names_: np.ndarray
    tree_: np.ndarray
    cluster_counts_: np.ndarray
    weights_: np.ndarray
    weight_draws_: np.ndarray
    means_: np.ndarray
    covariances_: np.ndarray
    trace_: dict[str, np.ndarray]
    converged_: bool
    n_iter_: int
    n_features_in_: int
    feature_names_in_: np.ndarray
    groups_: np.ndarray
    subjects_: np.ndarray
    shared_proba_: np.ndarray
    n_shared_clusters_: int
    correlation_: float

    @property
    def leaf_labels_(self) -> np.ndarray:
        """The leaf of each training row, numbered as in ``tree_``."""
        return get_fitted_results(self).record.rows.leaves.astype(np.intp)

    @property
    def component_labels_(self) -> np.ndarray:
        """The mixture component of each training row. Each is contained in one cluster."""
        results = get_fitted_results(self)
        record = results.record
        cut = results.cut
        # One label per (component, cluster) pair, because a cut may split a component.
        leaf_labels = record.components * len(cut.names) + cut.clusters
        component_cut = Cut.from_labels(leaf_labels, record)
        return component_cut.clusters[record.rows.leaves]

    @property
    def partitions_(self) -> np.ndarray:
        """The sampled component labels, of shape (n_chains, n_kept, n_rows).

        A row that is not in the sampler's subsample has the label -1.
        """
        chains = get_fitted_results(self).record.chains
        partitions = chains.partitions.take(chains.partition_indices, axis=2)
        partitions[..., chains.partition_indices < 0] = -1
        return partitions

    def _set_fitted_attributes(self, results: Results) -> None:
        """Store `results` and its derived attributes. On an error, `self` is not modified."""
        attributes = _compute_attributes(results) | _compute_optional_attributes(results)
        for name in _OPTIONAL_ATTRIBUTES:
            vars(self).pop(name, None)
        vars(self).update(attributes, _results=results)


def _compute_attributes(results: Results) -> dict[str, Any]:
    """Return the attributes that every fit has, computed from `results`, by name."""
    schema = results.schema
    record = results.record
    cut = results.cut
    labels = cut.clusters[record.rows.leaves]
    weight_draws = compute_weight_draws(results)
    if results.design.has_subjects:
        weights = results.proportions.means
    else:
        weights = weight_draws.mean(axis=(0, 1))
    # The statistics have the numeric columns first, and the attributes have the order of X.
    column_order = np.argsort(schema.numeric_columns + schema.count_columns)
    return {
        "labels_": labels,
        "confidence_": _compute_confidence(results, labels),
        "n_clusters_": len(cut.names),
        "cluster_names_": make_object_array(cut.names),
        "tree_": record.tree,
        "cluster_counts_": count_cluster_rows(results),
        "weights_": weights,
        "weight_draws_": weight_draws,
        "means_": compute_cluster_means(results.statistics, cut.indicator_matrix, None)[
            :, column_order
        ],
        "covariances_": _compute_covariances(results, column_order),
        "trace_": _build_trace(results),
        "converged_": record.chains.agreement.converged,
        "n_iter_": record.chains.iteration_count,
        "n_features_in_": schema.n_features_in,
    }


def _compute_optional_attributes(results: Results) -> dict[str, Any]:
    """Return those of `_OPTIONAL_ATTRIBUTES` that `results` defines, by name."""
    design = results.design
    trace = results.record.chains.trace
    attributes: dict[str, Any] = {
        "feature_names_in_": results.schema.feature_names_in,
        "groups_": design.groups,
        "subjects_": design.subjects,
    }
    if design.has_multiple_groups:
        shared_probabilities = results.presence.probabilities[:, 0]
        attributes["shared_proba_"] = shared_probabilities
        attributes["n_shared_clusters_"] = int(np.sum(shared_probabilities > 0.5))
    if "correlation" in trace:
        attributes["correlation_"] = float(trace["correlation"].mean())
    return {name: value for name, value in attributes.items() if value is not None}


def _compute_confidence(results: Results, labels: np.ndarray) -> np.ndarray:
    """Return the probability of each row's cluster in `labels`.

    It is stored exactly for a cluster that equals a population. For any other cluster, it is the
    sum of 8-bit leaf probabilities, which is accurate to 0.01.
    """
    rows = results.record.rows
    leaf_clusters = results.cut.clusters
    leaf_populations = results.record.predictor.populations
    is_same_cluster = leaf_clusters[:, None] == leaf_clusters
    is_same_population = leaf_populations[:, None] == leaf_populations
    # (leaf,): whether the leaf's cluster and its population consist of the same leaves.
    cluster_equals_population = (is_same_cluster == is_same_population).all(axis=1)

    is_candidate_in_cluster = (
        leaf_clusters[rows.candidate_leaves] == labels[rows.uncertain_indices, None]
    )
    quantized_sums = np.sum(rows.candidate_probabilities * is_candidate_in_cluster, axis=1)
    approximate_confidence = np.ones(len(labels))
    approximate_confidence[rows.uncertain_indices] = (
        quantized_sums.clip(max=_MAX_QUANTIZED_PROBABILITY) / _MAX_QUANTIZED_PROBABILITY
    )
    exact_confidence = rows.confidence.astype(float).clip(max=1)
    is_exact = cluster_equals_population[rows.leaves]
    return np.where(is_exact, exact_confidence, approximate_confidence)


def _compute_covariances(results: Results, column_order: np.ndarray) -> np.ndarray:
    """Return the clusters' covariance matrices or variances, with columns in `column_order`."""
    covariances = results.record.description.compute_covariances(results.cut.indicator_matrix)[
        :, column_order
    ]
    return covariances[..., column_order] if covariances.ndim == 3 else covariances


def _build_trace(results: Results) -> dict[str, np.ndarray]:
    """Return the (chain, draw) traces of `results`, with `n_shared` added if there are groups."""
    trace = dict(results.record.chains.trace)
    if results.design.has_multiple_groups:
        trace["n_shared"] = count_populations_by_draw(results)[..., 1]
    return trace
