"""Construction of the record of a fit from the output of the chains."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from sklearn_bpd._clustering.run_length import Inference
from sklearn_bpd._comparison.leaf_statistics import compute_column_statistics
from sklearn_bpd._input.settings import Settings
from sklearn_bpd._input.table import Table
from sklearn_bpd._preprocessing.problem import Problem
from sklearn_bpd._preprocessing.sample_offsets import subtract_sample_offsets
from sklearn_bpd._results.assignment import Assignment, assign_rows, refit_weights
from sklearn_bpd._results.averaging import average_snapshots
from sklearn_bpd._results.chains import record_chains
from sklearn_bpd._results.leaf_weights import (
    compute_leaf_size_factors,
    compute_population_weights,
    count_leaf_rows,
    draw_leaf_weights,
)
from sklearn_bpd._results.leaves import build_predictor, label_rows, link_leaves
from sklearn_bpd._results.missing_columns import find_unidentifiable_populations
from sklearn_bpd._results.novelty import choose_detector_row_count, fit_novelty_detector
from sklearn_bpd._results.predictor import Predictor
from sklearn_bpd._results.pruning import PrunedEstimate, prune_estimate
from sklearn_bpd._results.record import Record
from sklearn_bpd._results.reweighting import (
    count_component_rows,
    resample_by_weight,
    reweight_mixture,
)
from sklearn_bpd._results.rows import RowRecord, record_rows
from sklearn_bpd._results.weights import draw_component_weights

# Unless `n_draws` is set, the weights are drawn repeatedly for each draw, to reach this total.
_MIN_WEIGHT_DRAW_COUNT = 1600


type _WeightSampler = Callable[..., np.ndarray | None]


def build_record(
    problem: Problem,
    inference: Inference,
    input_table: Table,
    level_counts: list[int],
    settings: Settings,
    rng: Generator,
) -> Record:
    """Label the rows of `input_table`, and return everything that the estimator reports from.

    `inference` is the output of the chains for `problem`. `level_counts` has the number of levels
    of each categorical column.
    """
    table = problem.table
    draws = inference.draws
    repeat_count = 1 if settings.n_draws else math.ceil(_MIN_WEIGHT_DRAW_COUNT / len(draws))
    draw_weights = partial(
        draw_component_weights, problem, settings=settings, repeat_count=repeat_count, rng=rng
    )

    # The predictor, which maps rows to leaves.
    pruned = prune_estimate(problem, inference, settings.merges_components, draw_weights)
    predictor = build_predictor(problem, draws, pruned, settings)
    predictor = _add_unjittered_mixture(problem, inference, pruned, predictor)
    predictor, pruned = _apply_row_weights(table, predictor, pruned, draw_weights, settings)

    # The rows' leaves and memberships.
    predictor, assignment, kept_leaves = label_rows(problem, predictor, settings.n_jobs)
    components = predictor.splits.components[kept_leaves]
    predictor = _add_novelty_detector(problem, predictor, assignment.leaves, settings)
    rows = _record_input_rows(problem, predictor, assignment, input_table, settings)
    assignment = _refit_memberships(problem, predictor, assignment, components)

    # The leaves' sizes and weights.
    counts = count_leaf_rows(problem, assignment, len(components))
    size_factors = compute_leaf_size_factors(predictor, pruned, components, repeat_count)
    weights = draw_leaf_weights(problem, predictor, pruned, components, counts, size_factors, rng)

    # From the monitored rows: the tree, the chains' agreement and the unidentifiable leaves.
    monitored_rows = problem.table_indices[draws.monitored.rows]
    monitored_leaves = assignment.leaves[monitored_rows]
    tree = link_leaves(
        pruned.estimate,
        monitored_leaves,
        counts.hard.sum(axis=0),
        components,
        predictor.populations,
    )
    chains = record_chains(
        problem,
        inference,
        pruned,
        predictor.populations[monitored_leaves],
        _find_population_clusters(predictor, pruned, components),
        settings.merges_components,
    )
    is_unidentifiable = _find_unidentifiable_leaves(problem, predictor, monitored_rows)

    # The leaves' column statistics.
    description, moments, marginals = compute_column_statistics(
        table,
        assignment.memberships,
        problem.design,
        components=components,
        level_counts=level_counts,
        is_full_covariance=settings.has_full_covariance,
        shuffled_rows=resample_by_weight(problem.shuffled_indices, table.weights),
    )
    return Record(
        predictor=predictor,
        tree=tree,
        components=components,
        rows=rows,
        chains=chains,
        counts=counts.hard,
        soft_counts=counts.soft,
        probability_products=counts.probability_products,
        size_factors=draws.reshape_by_chain(size_factors).astype(np.float32),
        weights=None if weights is None else draws.reshape_by_chain(weights),
        is_unidentifiable=is_unidentifiable,
        description=description,
        moments=moments,
        marginals=marginals,
    )


def _add_unjittered_mixture(
    problem: Problem, inference: Inference, pruned: PrunedEstimate, predictor: Predictor
) -> Predictor:
    """Return `predictor` with a mixture for densities, if the sampler's rows were jittered."""
    if not inference.unjittered_snapshots:
        return predictor
    sample_sizes = pruned.mixture.sample_sizes
    mixture = average_snapshots(
        inference.draws, inference.unjittered_snapshots, pruned.estimate, sample_sizes, None
    )
    return replace(
        predictor, unjittered_mixture=replace(mixture, sample_offsets=problem.sample_offsets)
    )


def _apply_row_weights(
    table: Table,
    predictor: Predictor,
    pruned: PrunedEstimate,
    draw_weights: _WeightSampler,
    settings: Settings,
) -> tuple[Predictor, PrunedEstimate]:
    """Return `predictor` and `pruned` with component weights that reflect `build_table.weights`.

    This needs a pass over all rows with the unweighted mixture. `label_rows` cannot reuse it,
    because the new weights change the labels, and which memberships are negligible.
    """
    if table.weights is None:
        return predictor, pruned
    weight_sums, mean_row_weights = count_component_rows(predictor, table, settings.n_jobs)
    weights = draw_weights(
        pruned.matched, pruned.estimate.clusters, mean_row_weights=mean_row_weights
    )
    targets = weight_sums if weights is None else weights.mean(axis=0)
    predictor = replace(
        predictor,
        mixture=reweight_mixture(predictor.mixture, targets, table),
        unjittered_mixture=predictor.unjittered_mixture
        and reweight_mixture(predictor.unjittered_mixture, targets, table),
    )
    return predictor, pruned._replace(weights=weights)


def _add_novelty_detector(
    problem: Problem, predictor: Predictor, leaves: np.ndarray, settings: Settings
) -> Predictor:
    """Return `predictor` with a detector fitted to random rows. `leaves` labels all rows."""
    if settings.preprocessing_disabled:
        return predictor
    table = problem.table
    encoding = problem.encoding
    feature_count = table.numeric.shape[1] + table.counts.shape[1]
    row_indices = problem.shuffled_indices[: choose_detector_row_count(feature_count)]
    subsample = table.take_rows(row_indices)
    rows, _ = encoding.encode(subsample)
    aligned_rows = subtract_sample_offsets(rows, subsample.sample, problem.sample_offsets)
    features = encoding.extract_continuous_features(subsample, aligned_rows)
    detector = fit_novelty_detector(features, leaves[row_indices], settings.has_full_covariance)
    return replace(predictor, novelty_detector=detector)


def _record_input_rows(
    problem: Problem,
    predictor: Predictor,
    assignment: Assignment,
    input_table: Table,
    settings: Settings,
) -> RowRecord:
    """Return the record of the rows of `input_table`, from the `assignment` of the replicates."""
    indices = problem.replicates.indices
    if indices.min() < 0:
        # Rows of weight 0 have no replicate, and are predicted like new rows.
        assignment = assign_rows(predictor, input_table, settings.n_jobs)
        indices = np.arange(len(input_table))
    return record_rows(assignment, predictor.populations, indices)


def _refit_memberships(
    problem: Problem, predictor: Predictor, assignment: Assignment, components: np.ndarray
) -> Assignment:
    """Return `assignment` under weights that EM fits to each sample, where that improves them."""
    # Jittered distributions are too wide for their likelihood to identify the weights.
    if problem.is_jittered or (problem.has_sampled_weights and not problem.design.has_subjects):
        return assignment
    table = problem.table
    weights = compute_population_weights(predictor, components)
    return refit_weights(assignment, table.sample, predictor.populations, weights, table.weights)


def _find_population_clusters(
    predictor: Predictor, pruned: PrunedEstimate, components: np.ndarray
) -> np.ndarray:
    """Return each population's cluster in `pruned.estimate`, given the leaves' `components`."""
    clusters = np.zeros(predictor.populations.max() + 1, dtype=np.intp)
    clusters[predictor.populations] = pruned.estimate.clusters[components]
    return clusters


def _find_unidentifiable_leaves(
    problem: Problem, predictor: Predictor, rows: np.ndarray
) -> np.ndarray:
    """Return a mask of the leaves whose identification needs a column that is missing in a group.

    It is estimated from the rows of `problem.build_table` at the indices `rows`.
    """
    subsample = problem.table.take_rows(rows)
    row_groups = problem.design.sample_group[subsample.sample]
    is_unidentifiable = find_unidentifiable_populations(predictor, subsample, row_groups)
    return is_unidentifiable[predictor.populations]
