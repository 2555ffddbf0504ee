"""The leaves' row counts and weights in each sample."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._clustering.arrays import build_indicator_matrix
from sklearn_bpd._input.table import Table
from sklearn_bpd._preprocessing.problem import Problem
from sklearn_bpd._results.assignment import Assignment, sum_probability_products
from sklearn_bpd._results.predictor import Predictor
from sklearn_bpd._results.pruning import PrunedEstimate
from sklearn_bpd._results.record import estimate_reliabilities
from sklearn_bpd._results.weights import (
    MIN_SIZE,
    divide_weights_among_leaves,
    draw_weights_from_counts,
)


class LeafCounts(NamedTuple):
    """Sums over the rows."""

    hard: np.ndarray  # (sample, leaf): the summed weights of the rows that have that label
    soft: np.ndarray  # (sample, leaf): the summed weighted memberships
    probability_products: np.ndarray  # (leaf, leaf): the summed products of the memberships


def count_leaf_rows(problem: Problem, assignment: Assignment, leaf_count: int) -> LeafCounts:
    """Sum the labels and the memberships in `assignment`, which is of `problem.build_table`."""
    table = problem.table
    shape = problem.design.sample_count, leaf_count
    return LeafCounts(
        hard=_count_labeled_rows(table, assignment.leaves, shape),
        soft=assignment.compute_soft_counts(table.sample, table.weights, shape),
        probability_products=sum_probability_products(assignment.memberships, leaf_count),
    )


def compute_leaf_size_factors(
    predictor: Predictor, pruned: PrunedEstimate, components: np.ndarray, repeat_count: int
) -> np.ndarray:
    """Return the (draw, leaf) row count of each leaf's component, relative to its mean.

    `components` has each leaf's component. Each draw is repeated `repeat_count` times.
    """
    replacement_matrix = _build_replacement_matrix(predictor, components)
    component_sizes = pruned.matched.counts.sum(axis=2) @ replacement_matrix
    sizes = component_sizes[:, components] + MIN_SIZE
    return (sizes / sizes.mean(axis=0)).repeat(repeat_count, axis=0)


def draw_leaf_weights(
    problem: Problem,
    predictor: Predictor,
    pruned: PrunedEstimate,
    components: np.ndarray,
    counts: LeafCounts,
    size_factors: np.ndarray,
    rng: Generator,
) -> np.ndarray | None:
    """Return (draw, leaf, group) weights, or None if the design has subjects.

    They divide `pruned.weights` among the leaves if those exist, and else come from `counts` and
    the (draw, leaf) `size_factors`. `components` has each leaf's component.
    """
    if problem.design.has_subjects:
        return None
    # Drawing in the model's order of samples makes the weights independent of the samples' labels.
    order = np.argsort(problem.sample_ranks)
    if pruned.weights is not None:
        replacement_matrix = _build_replacement_matrix(predictor, components)
        component_weights = replacement_matrix.T @ pruned.weights[..., order]
        weights = divide_weights_among_leaves(
            component_weights, counts.soft[order], components, rng
        )
    else:
        populations = predictor.populations
        indicator_matrix = build_indicator_matrix(populations)
        reliabilities = estimate_reliabilities(counts.probability_products, indicator_matrix)[
            populations
        ]
        count_draws = size_factors[..., None] * counts.soft[order].T
        weights = draw_weights_from_counts(count_draws, reliabilities, populations, rng)
    return weights[..., problem.sample_ranks]


def compute_population_weights(predictor: Predictor, components: np.ndarray) -> np.ndarray:
    """Return the (sample, population) weights of the mixture of `predictor`.

    `components` has each leaf's component, whose weight is divided equally among its leaves.
    """
    replacement_matrix = _build_replacement_matrix(predictor, components)
    component_weights = predictor.mixture.compute_known_weights() @ replacement_matrix
    leaf_weights = component_weights[:, components] / np.bincount(components)[components]
    weights = leaf_weights @ build_indicator_matrix(predictor.populations)
    return weights / weights.sum(axis=1, keepdims=True)


def _count_labeled_rows(table: Table, leaves: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the row weights of `table` summed by sample and by `leaves`, in an array of `shape`.

    Its dtype is int64 if all sums are integers.
    """
    counts = np.bincount(table.sample * shape[1] + leaves, table.weights, np.prod(shape))
    rounded = np.rint(counts).astype(np.int64)
    is_integral = np.allclose(counts, rounded, rtol=1e-9, atol=0)
    return (rounded if is_integral else counts).reshape(shape)


def _build_replacement_matrix(predictor: Predictor, components: np.ndarray) -> np.ndarray:
    """Return a (component, component) 0/1 matrix that maps each empty component to its replacement.

    `components` has each leaf's component. A component that has a leaf is mapped to itself.
    """
    all_components = np.arange(len(predictor.splits.centers))
    replacements = components[predictor.leaf_indices[all_components]]
    targets = np.where(np.isin(all_components, components), all_components, replacements)
    return np.eye(len(all_components))[targets]
