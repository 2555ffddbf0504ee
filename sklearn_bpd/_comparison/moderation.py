"""Empirical Bayes moderation of the variances between samples.

A response's dispersion is the variance of its samples beyond their known sampling variance. Its
logarithm is modeled as the sum of a group effect, a trend in a covariate such as the mean
proportion, a response effect and a residual. So a group can be more variable in all responses, in
a subset, or in none. All terms are integrated out on a grid.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

# The spacing of the grids of log dispersions.
_GRID_STEP = 0.25
# The grid cannot resolve a narrower likelihood, and beyond this a Student t is almost normal.
_MAX_DEGREES_OF_FREEDOM = 100.0
_GROUP_EFFECTS = np.arange(-14.0, 1.0, _GRID_STEP)
_DEVIATIONS = np.arange(-6.0, 14.0, _GRID_STEP)
# The hyperpriors are uniform on these values. Scales are those of Student t distributions.
_TREND_SLOPES = (0.0, 0.5, 1.0)
_RESPONSE_SCALES = (0.25, 0.5, 1.0)
_RESIDUAL_SCALES = (0.25, 0.5, 1.0)
# The scale of the responses about their group's effect, while that effect is estimated.
_WITHIN_GROUP_SCALE = 0.6
# The scale of the groups' effects about their common center.
_BETWEEN_GROUP_SCALE = 2.0
# The degrees of freedom of all these Student t distributions.
_TAIL_DEGREES_OF_FREEDOM = 5.0


class MeanSquares(NamedTuple):
    """Residual variation, as (response, group) arrays."""

    observed: np.ndarray
    sampling: np.ndarray  # the expectation of `observed` at a dispersion of 0
    degrees_of_freedom: np.ndarray


class Dispersions(NamedTuple):
    """Moderated estimates, as (response, group) arrays."""

    values: np.ndarray
    degrees_of_freedom: np.ndarray  # of the sum of the dispersion and the sampling variance


def moderate_dispersions(mean_squares: MeanSquares, trend: np.ndarray | None) -> Dispersions:
    """Return the posterior dispersions, given the residual `mean_squares`.

    `trend` is a centered (response,) covariate of the log dispersions, or None.
    """
    trends = [np.zeros(1)] if trend is None else [slope * trend for slope in _TREND_SLOPES]
    priors = _compute_t_probabilities(_DEVIATIONS, np.array(_RESPONSE_SCALES)[:, None])
    log_evidences = []
    moments = []
    for offsets in trends:
        group_effects, group_errors = _estimate_group_effects(mean_squares, offsets)
        log_dispersions = (offsets[:, None] + group_effects)[..., None] + _DEVIATIONS
        likelihood, log_constant = _compute_likelihood(mean_squares, log_dispersions)
        log_variances = np.log(mean_squares.sampling[..., None] + np.exp(log_dispersions))
        for residual_scale in _RESIDUAL_SCALES:
            scales = np.hypot(residual_scale, group_errors)
            posterior, log_evidence = _pool_across_groups(likelihood, priors, scales)
            log_evidences.append(log_evidence + log_constant)
            moments.append([np.vecdot(posterior, log_variances**power) for power in (1, 2)])
    mean, second_moment = np.tensordot(softmax(log_evidences), np.array(moments), 1)
    # The log of a chi-square has the variance trigamma(df / 2), which is about 2 / (df - 1).
    degrees_of_freedom = 1 + 2 / np.maximum(second_moment - mean**2, 1e-6)
    return Dispersions(np.maximum(np.exp(mean) - mean_squares.sampling, 0.0), degrees_of_freedom)


def _estimate_group_effects(
    mean_squares: MeanSquares, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean and standard deviation of each group's typical log dispersion.

    `offsets` has the trend's contribution to the log dispersion of each response.
    """
    likelihood, _ = _compute_likelihood(mean_squares, offsets[:, None, None] + _GROUP_EFFECTS)
    scales = np.full(likelihood.shape[1], _BETWEEN_GROUP_SCALE)
    (kernel,) = _build_kernels(len(_GROUP_EFFECTS), np.array([_WITHIN_GROUP_SCALE]))
    by_group = softmax(np.log(likelihood @ kernel.T).sum(axis=0), axis=1)
    uniform_prior = np.ones((1, len(_GROUP_EFFECTS)))
    (posterior,), _ = _pool_across_groups(by_group[None], uniform_prior, scales)
    means = posterior @ _GROUP_EFFECTS
    return means, np.sqrt(np.vecdot(posterior, (_GROUP_EFFECTS - means[:, None]) ** 2))


def _compute_likelihood(
    mean_squares: MeanSquares, log_dispersions: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the (response, group, node) likelihood scaled to a maximum of 1, and the log scale.

    `log_dispersions` has the grid nodes on its last axis.
    """
    observed, sampling, degrees_of_freedom = (array[..., None] for array in mean_squares)
    variances = sampling + np.exp(log_dispersions)
    exponents = np.minimum(degrees_of_freedom, _MAX_DEGREES_OF_FREEDOM) / 2
    log_likelihood = -exponents * (np.log(variances) + observed / variances)
    log_maxima = log_likelihood.max(axis=2, keepdims=True)
    return np.exp(log_likelihood - log_maxima), float(log_maxima.sum())


def _pool_across_groups(
    likelihood: np.ndarray, priors: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the (response, group, node) posterior and the log evidence of a two-level model.

    The responses' centers all follow one of the (candidate, node) `priors`. A response's value in
    each group has a Student t distribution about its center, with the group's entry of `scales`.
    """
    kernels = _build_kernels(likelihood.shape[2], scales)
    by_group = likelihood.swapaxes(0, 1)
    messages = by_group @ kernels.mT
    log_joint = np.log(messages).sum(axis=0)
    log_maxima = log_joint.max(axis=1, keepdims=True)
    joint = np.exp(log_joint - log_maxima)
    log_evidences = np.log(joint @ priors.T).sum(axis=0) + log_maxima.sum()
    centers = joint * (softmax(log_evidences) @ priors)
    posterior = by_group * (centers / messages @ kernels)
    posterior /= posterior.sum(axis=2, keepdims=True)
    return posterior.swapaxes(0, 1), float(np.logaddexp.reduce(log_evidences))


def _build_kernels(node_count: int, scales: np.ndarray) -> np.ndarray:
    """Return the (scale, center node, node) Student t probabilities on `node_count` grid nodes."""
    offsets = _GRID_STEP * np.arange(1 - node_count, node_count)
    densities = _compute_t_probabilities(offsets, scales[:, None])
    return sliding_window_view(densities, node_count, axis=1)[:, ::-1].copy()


def _compute_t_probabilities(offsets: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Return Student t densities at `offsets`, normalized to sum to 1 along the last axis."""
    exponent = -(_TAIL_DEGREES_OF_FREEDOM + 1) / 2
    densities = (1 + (offsets / scale) ** 2 / _TAIL_DEGREES_OF_FREEDOM) ** exponent
    return densities / densities.sum(axis=-1, keepdims=True)
