"""The stored summary of the chains: traces, thinned partitions and convergence diagnostics."""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_bpd._clustering.convergence import (
    TARGET_AGREEMENT,
    Agreement,
    compute_adjusted_rand_index,
    compute_cluster_stability,
)
from sklearn_bpd._clustering.draws import Draws
from sklearn_bpd._clustering.estimate import count_extra_clusters
from sklearn_bpd._clustering.run_length import Inference
from sklearn_bpd._preprocessing.problem import Problem
from sklearn_bpd._results.leaves import predict_half_labels
from sklearn_bpd._results.pruning import PrunedEstimate


@dataclass(frozen=True, eq=False)
class ChainRecord:
    """The summary of the chains. Its draws are those of the last run."""

    trace: dict[str, np.ndarray]  # (chain, draw) arrays
    partitions: np.ndarray  # (chain, stored draw, subsample row)
    partition_indices: np.ndarray  # (input row,): its index in the subsample, or -1
    is_resolved: (
        np.ndarray
    )  # (chain, draw, population): whether the draw resolves it from the others
    extra_cluster_counts: (
        np.ndarray
    )  # (examined draw, 2): its index, and its clusters beyond the populations
    move_counts: np.ndarray  # (proposed or accepted, move type)
    agreement: Agreement
    stability: np.ndarray  # (population,)
    iteration_count: int


def record_chains(
    problem: Problem,
    inference: Inference,
    pruned: PrunedEstimate,
    labels: np.ndarray,
    clusters: np.ndarray,
    merges_components: bool,
) -> ChainRecord:
    """Return the summary of the chains of `inference`.

    `labels` has each monitored row's population, and `clusters` each population's cluster in
    `pruned.estimate`.
    """
    draws = inference.draws
    estimate = pruned.estimate
    row_weights = estimate.rows.row_weights

    agreement = inference.agreement
    half_labels = [half.row_clusters for half in inference.half_estimates]
    if agreement.adjusted_rand_index < TARGET_AGREEMENT:
        # The halves' partitions are noisier than the labels that their mixtures predict.
        half_labels = predict_half_labels(problem, inference, merges_components)
        rand_index = compute_adjusted_rand_index(half_labels[0], half_labels[1], row_weights)
        agreement = replace(agreement, adjusted_rand_index=rand_index)
    stability = np.zeros(len(clusters))
    stability[: labels.max() + 1] = compute_cluster_stability(labels, half_labels, row_weights)

    is_resolved = pruned.matched.is_resolved[:, clusters]
    trace = draws.trace | {
        "n_components": _count_occupied_components(problem, draws),
        "n_clusters": is_resolved.sum(axis=1),
    }
    return ChainRecord(
        trace={name: draws.reshape_by_chain(values) for name, values in trace.items()},
        partitions=inference.partitions,
        partition_indices=_find_partition_indices(problem),
        is_resolved=draws.reshape_by_chain(is_resolved),
        extra_cluster_counts=np.column_stack(
            [estimate.draw_indices, count_extra_clusters(estimate, draws)]
        ),
        move_counts=inference.move_counts,
        agreement=agreement,
        stability=stability,
        iteration_count=inference.iteration_count,
    )


def _count_occupied_components(problem: Problem, draws: Draws) -> np.ndarray:
    """Return the number of components in each of `draws` that contain an input row."""
    # An empty sample is the last one, and has only a placeholder row.
    has_placeholder = (problem.table_indices < 0).any()
    counts = draws.counts[:, :-1] if has_placeholder else draws.counts
    return np.add.reduceat(counts.any(axis=1), draws.offsets[:-1], dtype=np.int64)


def _find_partition_indices(problem: Problem) -> np.ndarray:
    """Return, for each input row, the index of a replicate among the sampler's rows, or -1."""
    _, replicate_indices, representatives, _ = problem.replicates
    model_rows = np.flatnonzero(problem.table_indices >= 0)
    model_indices = np.full(len(problem.table), -1, dtype=np.int32)
    model_indices[representatives[problem.table_indices[model_rows]]] = model_rows
    return np.where(replicate_indices < 0, -1, model_indices[representatives[replicate_indices]])
