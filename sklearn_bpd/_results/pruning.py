"""Fitting a mixture to the point estimate, and pruning the clusters that it gives too few rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_bpd._clustering.arrays import build_indicator_matrix
from sklearn_bpd._clustering.estimate import Estimate, merge_confused_clusters
from sklearn_bpd._clustering.matching import MatchedDraws
from sklearn_bpd._clustering.merging import compute_min_cluster_size
from sklearn_bpd._clustering.run_length import Inference
from sklearn_bpd._preprocessing.problem import Problem
from sklearn_bpd._results.averaging import average_snapshots, select_predictive_draws
from sklearn_bpd._results.mixture import Mixture
from sklearn_bpd._results.refinement import refine_mixture

# A cluster that is the label of this many monitored rows is never pruned.
_SUFFICIENT_ROW_COUNT = 3


class PrunedEstimate(NamedTuple):
    """An estimate in which every cluster is the most probable one for some rows."""

    estimate: Estimate
    matched: MatchedDraws
    weights: np.ndarray | None  # (draw, component, sample)
    mixture: Mixture
    labels: np.ndarray  # (monitored row,): its component under `mixture`


def prune_estimate(
    problem: Problem,
    inference: Inference,
    merges_components: bool,
    draw_weights: Callable[[MatchedDraws, np.ndarray], np.ndarray | None],
) -> PrunedEstimate:
    """Fit a mixture to `inference.estimate`, and drop clusters until each labels enough rows.

    One row is enough unless `merges_components` is true. `draw_weights` maps the matched draws and
    each component's cluster to (draw, component, sample) weights, or to None.
    """
    draws = inference.draws
    estimate = inference.estimate
    matched = inference.matched
    min_row_count = 1
    if merges_components:
        min_cluster_size = compute_min_cluster_size(len(draws.monitored.rows))
        min_row_count = np.minimum(min_cluster_size, _SUFFICIENT_ROW_COUNT)

    while True:
        weights = draw_weights(matched, estimate.clusters)
        mean_weights = None if weights is None else weights.mean(axis=0)
        mixture, weighted_densities = fit_mixture(problem, inference, estimate, mean_weights)
        labels = select_components(weighted_densities, estimate.clusters)
        row_counts = np.bincount(estimate.clusters[labels], minlength=estimate.clusters.max() + 1)
        is_dropped = row_counts < np.minimum(min_row_count, row_counts.max())
        if not is_dropped.any():
            break
        estimate = estimate.drop_components(is_dropped[estimate.clusters], weighted_densities)
        matched = MatchedDraws.from_draws(draws, estimate)

    if problem.is_jittered and merges_components:
        estimate = merge_confused_clusters(estimate, labels, weighted_densities)
        matched = MatchedDraws.from_draws(draws, estimate)
    return PrunedEstimate(estimate, matched, weights, mixture, labels)


def fit_mixture(
    problem: Problem, inference: Inference, estimate: Estimate, mean_weights: np.ndarray | None
) -> tuple[Mixture, np.ndarray]:
    """Return a mixture of the components of `estimate`, from the chains that it is based on.

    `mean_weights` is passed to `average_snapshots`. Also return the (monitored row, component)
    weighted densities of the known components.
    """
    draws = inference.draws
    monitored = draws.monitored
    chain_length = len(draws) // draws.chain_count
    estimate_chains = estimate.draw_indices // chain_length
    draw_indices = list(inference.unjittered_snapshots) or select_predictive_draws(
        draws, len(problem.table)
    )
    snapshots = {
        draw: draws.snapshots[draw]
        for draw in draw_indices
        if draw // chain_length in estimate_chains
    }
    sample_sizes = np.bincount(problem.table.sample, minlength=problem.design.sample_count)
    mixture = average_snapshots(draws, snapshots, estimate, sample_sizes, mean_weights)
    rows = problem.encode_for_prediction(monitored.rows)
    if problem.is_jittered:
        mixture = refine_mixture(mixture, rows, monitored, problem.subsample)
    weighted_densities, _ = mixture.compute_weighted_densities(rows, monitored.sample)
    return mixture, weighted_densities[:, :-1]


def select_components(weighted_densities: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return each row's most probable component within its most probable cluster.

    `weighted_densities` is (row, component), and `clusters` has each component's cluster.
    """
    indicator_matrix = build_indicator_matrix(clusters)
    row_clusters = (weighted_densities @ indicator_matrix).argmax(axis=1)
    return (weighted_densities * indicator_matrix[:, row_clusters].T).argmax(axis=1)
