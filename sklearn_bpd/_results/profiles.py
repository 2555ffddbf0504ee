"""The tables that describe the clusters and the chains."""

from itertools import product

import numpy as np
import pandas as pd

from sklearn_bpd._comparison.cluster_means import compute_cluster_means
from sklearn_bpd._mcmc.diagnostics import compute_rhat_and_ess
from sklearn_bpd._mcmc.state import MOVE_NAMES
from sklearn_bpd._results.results import (
    Results,
    compute_size_factors,
    compute_soft_counts,
    compute_weight_draws,
    count_cluster_rows,
    count_populations_by_draw,
)

# Added to the diagonal of a correlation matrix, to make it invertible.
_CORRELATION_RIDGE = 1e-6


def build_movement_table(results: Results) -> pd.DataFrame:
    """Return a table of each cluster's status, its counterpart, and the distance between them."""
    cut = results.cut
    is_present = _find_present_clusters(results)
    cluster_count, group_count = is_present.shape
    statistics = results.statistics
    means = np.array(
        [
            compute_cluster_means(statistics, cut.indicator_matrix, group)
            for group in range(group_count)
        ]
    )
    covariances = results.record.description.compute_covariances(
        cut.indicator_matrix, within_groups=True
    )

    distances = []
    counterpart_names = []
    for cluster in range(cluster_count):
        distance, counterpart = _find_counterpart(cluster, is_present, means, covariances)
        distances.append(distance)
        counterpart_names.append(None if counterpart is None else cut.names[counterpart])
    columns = {
        "status": results.presence.statuses,
        "counterpart": pd.array(counterpart_names, "Int64" if cut.is_numbered else object),
        "distance": distances,
    }
    return pd.DataFrame(columns, cut.index)


def _find_present_clusters(results: Results) -> np.ndarray:
    """Return the (cluster, group) mask of the groups in which a cluster has rows.

    A cluster that is exclusive to some groups must also be more probably present than absent.
    """
    presence = results.presence
    is_exclusive = np.char.startswith(presence.statuses.astype(str), "only ")[:, None]
    is_probable = presence.draws.mean(axis=0) > 0.5
    return (count_cluster_rows(results) > 0) & (~is_exclusive | is_probable)


def _find_counterpart(
    cluster: int, is_present: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> tuple[float, int | None]:
    """Return the distance from `cluster` to its counterpart and that one's index, or NaN and None.

    A cluster in several groups is its own counterpart, at the maximum distance between two groups.
    Otherwise the counterpart is the nearest cluster in another group. `is_present` is (cluster,
    group), `means` is (group, cluster, column), and `covariances` has an element for each cluster.
    """
    groups = np.flatnonzero(is_present[cluster])
    is_shared = len(groups) > 1
    if is_shared:
        targets = [[cluster, group] for group in groups.tolist()]
    else:
        targets = np.argwhere(is_present & ~is_present[cluster]).tolist()
    candidates = []
    for group, (target_cluster, target_group) in product(groups, targets):
        covariance = (covariances[cluster] + covariances[target_cluster]) / 2
        difference = means[target_group, target_cluster] - means[group, cluster]
        candidates.append((_compute_mahalanobis_norm(difference, covariance), target_cluster))
    if not candidates:
        return np.nan, None
    return max(candidates) if is_shared else min(candidates)


def _compute_mahalanobis_norm(difference: np.ndarray, covariance: np.ndarray) -> float:
    """Return the norm of `difference` under `covariance`, which is a matrix or its diagonal.

    Columns that have a missing difference, or no positive finite variance, are ignored.
    """
    variances = np.diag(covariance) if covariance.ndim == 2 else covariance
    is_valid = (variances > 0) & np.isfinite(variances) & ~np.isnan(difference)
    deviations = np.sqrt(variances[is_valid])
    standardized = difference[is_valid] / deviations
    if covariance.ndim == 1:
        return float(np.linalg.norm(standardized))
    correlation = covariance[np.ix_(is_valid, is_valid)] / deviations / deviations[:, None]
    regularized = correlation + _CORRELATION_RIDGE * np.eye(len(standardized))
    squared_norm = standardized @ np.linalg.solve(regularized, standardized)
    return float(np.sqrt(abs(squared_norm)))


def build_cluster_count_table(results: Results) -> pd.DataFrame:
    """Return the posterior distributions of the numbers of all, shared and exclusive clusters."""
    draw_indices, extra_counts = results.record.chains.extra_cluster_counts.T
    counts_by_draw = count_populations_by_draw(results)
    cluster_counts = counts_by_draw.reshape(-1, counts_by_draw.shape[2])[draw_indices]
    # A cluster that only some draws have is counted as shared.
    cluster_counts[:, :2] += extra_counts[:, None]
    column_names = ["clusters", "shared", *(f"only_{name}" for name in results.design.group_names)]
    columns = {
        name: np.bincount(counts, minlength=cluster_counts.max() + 1) / len(counts)
        for name, counts in zip(column_names, cluster_counts.T, strict=False)
    }
    return pd.DataFrame(columns).rename_axis("number")


def compute_weight_traces(results: Results) -> np.ndarray:
    """Return the (chain, draw, cluster, group) weights, clipped below at the weight of one row.

    With subjects they are the clusters' proportions of all rows, and the last axis has length 1.
    """
    counts = count_cluster_rows(results)
    if results.design.has_subjects:
        soft_counts = compute_soft_counts(results)
        proportions = soft_counts.sum(axis=1) / soft_counts.sum()
        traces = (compute_size_factors(results) * proportions)[..., None]
        row_counts = counts.sum()
    else:
        traces = compute_weight_draws(results)
        row_counts = counts.sum(axis=0)
    # The weights may have been drawn several times for each draw of a chain.
    draw_count = results.record.chains.is_resolved.shape[1]
    repeat_count = traces.shape[1] // draw_count
    return np.maximum(traces[:, ::repeat_count], 1 / np.maximum(row_counts, 1))


def build_diagnostics_table(results: Results) -> pd.DataFrame:
    """Return a table of the convergence diagnostics of each cluster."""
    chains = results.record.chains
    rhat, ess = compute_rhat_and_ess(compute_weight_traces(results))
    leaf_stability = chains.stability[results.record.predictor.populations, None]
    columns = {
        "r_hat": rhat.max(axis=1),
        "ess": ess.min(axis=1),
        "stability": np.where(results.cut.indicator_matrix, leaf_stability, 1.0).min(axis=0),
        "agreement": chains.agreement.adjusted_rand_index,
    }
    return pd.DataFrame(columns, results.cut.index)


def build_move_table(results: Results) -> pd.DataFrame:
    """Return a table of the proposals and the acceptance rate of each type of MCMC move."""
    proposed, accepted = results.record.chains.move_counts
    columns = {
        "proposed": proposed,
        "accepted": accepted,
        "rate": accepted / np.maximum(proposed, 1),
    }
    return pd.DataFrame(columns, pd.Index(MOVE_NAMES, name="move"))
