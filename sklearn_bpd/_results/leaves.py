"""Splitting the estimate's components into leaves, labeling rows with them, and linking them."""

from dataclasses import replace

import numpy as np

from sklearn_bpd._clustering.arrays import renumber_labels
from sklearn_bpd._clustering.draws import Draws
from sklearn_bpd._clustering.estimate import Estimate
from sklearn_bpd._clustering.run_length import Inference
from sklearn_bpd._clustering.splitting import Splitter
from sklearn_bpd._clustering.tree import build_tree, rank_labels_by_size
from sklearn_bpd._input.settings import Settings
from sklearn_bpd._preprocessing.problem import Problem
from sklearn_bpd._results.assignment import Assignment, assign_rows
from sklearn_bpd._results.predictor import Predictor
from sklearn_bpd._results.pruning import PrunedEstimate, fit_mixture, select_components
from sklearn_bpd._utils.numerics import TINY

# Bounds the leaves that subdivision creates, unless `n_clusters` is larger.
_MAX_LEAF_COUNT = 48
# Beyond two leaves, each further one requires this many monitored rows.
_MIN_ROWS_PER_LEAF = 25
# Bounds the elements of the column statistics of all leaves.
_MAX_ELEMENT_COUNT = 1_000_000
# The approximate number of statistics that are stored for each leaf, sample and column.
_STATISTICS_PER_COLUMN = 7


def build_predictor(
    problem: Problem, draws: Draws, pruned: PrunedEstimate, settings: Settings
) -> Predictor:
    """Split the components of `pruned` into leaves, and return a predictor of those."""
    splitter = _build_splitter(
        problem, draws, pruned.estimate, pruned.labels, settings.merges_components
    )
    splitter.subdivide_leaves(_choose_leaf_count(problem, len(pruned.labels), settings))
    splits, populations = splitter.build_splits()
    mixture = replace(pruned.mixture, sample_offsets=problem.sample_offsets)
    leaf_indices = np.arange(splits.leaf_count)
    return Predictor(problem.encoding, mixture, None, splits, leaf_indices, populations)


def predict_half_labels(
    problem: Problem, inference: Inference, merges_components: bool
) -> list[np.ndarray]:
    """Return the monitored rows' clusters under each half of the chains of `inference` alone."""
    half_labels = []
    for estimate in inference.half_estimates:
        _, weighted_densities = fit_mixture(problem, inference, estimate, None)
        labels = select_components(weighted_densities, estimate.clusters)
        splitter = _build_splitter(problem, inference.draws, estimate, labels, merges_components)
        half_labels.append(np.take(splitter.clusters, splitter.leaves))
    return half_labels


def label_rows(
    problem: Problem, predictor: Predictor, n_jobs: int | None
) -> tuple[Predictor, Assignment, np.ndarray]:
    """Assign all rows of `problem` in up to `n_jobs` threads, and drop the leaves that get none.

    Return `predictor` without those leaves, the assignment, and each kept leaf's previous index.
    """
    assignment = assign_rows(predictor, problem.table, n_jobs)
    components = predictor.splits.components
    leaf_sizes = np.bincount(assignment.leaves, minlength=len(components))
    replacements = _find_replacement_leaves(leaf_sizes, components, predictor.populations)
    kept_leaves, leaf_indices = np.unique(replacements, return_inverse=True)
    leaf_indices = leaf_indices.astype(np.int16)

    populations = renumber_labels(predictor.populations[kept_leaves])
    populations = rank_labels_by_size(populations, leaf_sizes[kept_leaves])[populations]
    has_dropped_population = populations.max() != predictor.populations.max()
    predictor = replace(predictor, leaf_indices=leaf_indices, populations=populations)
    if has_dropped_population:
        # The probabilities of an empty population now count for another, so labels may change.
        return predictor, assign_rows(predictor, problem.table, n_jobs), kept_leaves
    memberships = assignment.memberships
    memberships = memberships._replace(leaves=leaf_indices[memberships.leaves])
    return predictor, Assignment(leaf_indices[assignment.leaves], memberships), kept_leaves


def link_leaves(
    estimate: Estimate,
    monitored_leaves: np.ndarray,
    leaf_sizes: np.ndarray,
    components: np.ndarray,
    populations: np.ndarray,
) -> np.ndarray:
    """Return the linkage matrix of the leaves.

    `monitored_leaves` has the leaf of each row of `estimate`. `leaf_sizes`, `components` and
    `populations` are (leaf,) arrays.
    """
    is_member = monitored_leaves == np.arange(len(leaf_sizes))[:, None]
    member_weights = is_member * estimate.rows.row_weights
    weight_sums = member_weights.sum(axis=1, keepdims=True) + TINY
    means = member_weights @ estimate.rows.points / weight_sums
    return build_tree(means, leaf_sizes, components, populations)


def _build_splitter(
    problem: Problem, draws: Draws, estimate: Estimate, labels: np.ndarray, merges_components: bool
) -> Splitter:
    """Return a splitter of the monitored rows, whose components in `estimate` are `labels`.

    If `merges_components` is true, the clusters have been split at their density minima.
    """
    encoding = problem.encoding
    features = encoding.compute_split_features(problem.encode_for_prediction(draws.monitored.rows))
    splitter = Splitter(features, estimate.rows.row_weights, labels, estimate.clusters)
    if merges_components:
        splitter.split_at_density_minima(estimate.rows, encoding.numeric.censoring_limits.value)
    return splitter


def _choose_leaf_count(problem: Problem, monitored_row_count: int, settings: Settings) -> int:
    """Return the target number of leaves, as limited by `monitored_row_count` and by memory."""
    table = problem.table
    column_count = table.numeric.shape[1] + table.counts.shape[1] + 1
    sample_element_count = _STATISTICS_PER_COLUMN * problem.design.sample_count * column_count
    covariance_element_count = column_count**2 if settings.has_full_covariance else 0
    max_leaf_count = min(
        _MAX_LEAF_COUNT,
        2 + monitored_row_count // _MIN_ROWS_PER_LEAF,
        _MAX_ELEMENT_COUNT // (sample_element_count + covariance_element_count),
    )
    return max(max_leaf_count, settings.n_clusters or 1)


def _find_replacement_leaves(
    leaf_sizes: np.ndarray, components: np.ndarray, populations: np.ndarray
) -> np.ndarray:
    """Return the index of each nonempty leaf itself, and of a replacement for each empty one.

    The replacement is preferably in the same population, and then in the same component. Ties are
    broken by the largest of `leaf_sizes`. `components` and `populations` are (leaf,) arrays.
    """
    is_nonempty = leaf_sizes > 0
    similarity = 2 * (populations[:, None] == populations) + (components[:, None] == components)
    tie_breakers = leaf_sizes / (leaf_sizes.max() + 1)
    most_similar = np.argmax(is_nonempty * (similarity + tie_breakers), axis=1)
    return np.where(is_nonempty, np.arange(len(leaf_sizes)), most_similar)
