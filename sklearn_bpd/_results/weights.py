"""Posterior draws of the weights of components and leaves in each sample.

They are drawn from counts, under an independent weak prior for each sample. The model's weights
shrink the samples toward each other, which would mask a change in one cluster among many unchanged
ones.
"""

import numpy as np
from numpy.random import Generator

from sklearn_bpd._clustering.matching import MatchedDraws
from sklearn_bpd._comparison.proportions import PRIOR_PSEUDOCOUNT
from sklearn_bpd._input.settings import Settings
from sklearn_bpd._preprocessing.problem import Problem

# Added to a row count that is a divisor, to keep it positive.
MIN_SIZE = 1e-9
# Added to each gamma variate, which underflows to 0 if its shape parameter is small.
_MIN_GAMMA_VARIATE = 1e-30


def draw_weights_from_counts(
    counts: np.ndarray, reliabilities: np.ndarray, populations: np.ndarray, rng: Generator
) -> np.ndarray:
    """Return a Dirichlet draw of the leaves' weights for the (draw, leaf, sample) `counts`.

    A row's effective sample size is its leaf's value in `reliabilities`. `populations` has each
    leaf's population, whose prior pseudo-count is divided among its leaves by their sizes.
    """
    leaf_sizes = counts.mean(axis=0).sum(axis=1) + MIN_SIZE
    prior_counts = (
        PRIOR_PSEUDOCOUNT * leaf_sizes / np.bincount(populations, leaf_sizes)[populations]
    )
    gamma_shapes = counts * reliabilities[:, None] + prior_counts[:, None]
    variates = rng.standard_gamma(gamma_shapes) / reliabilities[:, None] + _MIN_GAMMA_VARIATE
    return variates / variates.sum(axis=1, keepdims=True)


def divide_weights_among_leaves(
    weights: np.ndarray, soft_counts: np.ndarray, components: np.ndarray, rng: Generator
) -> np.ndarray:
    """Return (draw, leaf, sample) weights that divide the (draw, component, sample) `weights`.

    The proportions are drawn from the (sample, leaf) `soft_counts`. `components` has each leaf's
    component.
    """
    counts = np.broadcast_to(soft_counts.T, (len(weights), *soft_counts.T.shape))
    proportions = draw_weights_from_counts(counts, np.ones(len(components)), components, rng)
    component_totals = (components[:, None] == components) @ proportions
    leaf_weights = weights[:, components] * proportions / component_totals
    return leaf_weights / leaf_weights.sum(axis=1, keepdims=True)


def draw_component_weights(
    problem: Problem,
    matched: MatchedDraws,
    clusters: np.ndarray,
    settings: Settings,
    repeat_count: int,
    rng: Generator,
    mean_row_weights: np.ndarray | float = 1.0,
) -> np.ndarray | None:
    """Return (draw, component, sample) weights, or None unless `problem.has_sampled_weights`.

    There are `repeat_count` draws for each draw in `matched`. `clusters` has each component's
    cluster, and `mean_row_weights` the (component, sample) mean frequency weight of the rows.
    """
    if not problem.has_sampled_weights:
        return None
    # The model's weights apply if the user specified its prior, or if a sample is empty, because
    # only that prior informs its weights.
    has_fixed_dependence = settings.prior_parameters.dependence is not None
    has_empty_sample = (problem.table_indices < 0).any()
    if has_fixed_dependence or settings.preprocessing_disabled or has_empty_sample:
        weights = matched.weights * mean_row_weights
        return (weights / weights.sum(axis=1, keepdims=True)).repeat(repeat_count, axis=0)
    # Drawing in the model's order of samples makes the weights independent of the samples' labels.
    model_order = np.argsort(problem.sample_ranks)
    counts = (matched.counts * mean_row_weights)[..., model_order].repeat(repeat_count, axis=0)
    weights = draw_weights_from_counts(counts, np.ones(len(clusters)), clusters, rng)
    return weights[..., problem.sample_ranks]
