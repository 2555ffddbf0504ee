"""Quasi-binomial regression of cluster proportions on a design matrix.

The estimand is each group's mean proportion. The mean of transformed proportions, such as logits,
also depends on the samples' depth and variance, and so differs between groups of equal means. Only
the group means are transformed here, by the arcsine square root, which stabilizes their variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from sklearn_bpd._comparison.design_matrix import build_design_matrix
from sklearn_bpd._comparison.least_squares import solve_least_squares
from sklearn_bpd._comparison.moderation import Dispersions
from sklearn_bpd._comparison.regression import Estimates, propagate_variances
from sklearn_bpd._comparison.variance_components import (
    VarianceComponents,
    estimate_variance_components,
)
from sklearn_bpd._input.design import Design

# Added to a group's mean, in units of one effective row. The mean of a rare, variable cluster is
# right-skewed, and without this it is below its expectation more often than a t predicts.
_PSEUDOCOUNT = 1.5
# Bounds the Newton iterations.
_MAX_ITERATION_COUNT = 25
# The iterations stop when no fitted logit changes by more than this.
_TOLERANCE = 1e-7
# Bounds a Newton step, in logits. Full steps can diverge for a cluster that few samples have.
_MAX_STEP = 2.0


class ProportionFit(NamedTuple):
    """The groups' mean proportions, adjusted for covariates and for missing paired samples."""

    means: np.ndarray  # (cluster, group)
    angles: Estimates  # of the means, transformed by `convert_to_angles`
    residuals: np.ndarray  # (cluster, sample), Pearson's


class _LogitFit(NamedTuple):
    """The solution of the estimating equations."""

    means: np.ndarray  # (cluster, group)
    influence: np.ndarray  # (cluster, group, sample): of `residuals` on the standardized means
    residuals: np.ndarray  # (cluster, sample)


def convert_to_angles(proportions: np.ndarray, pseudocounts: np.ndarray) -> np.ndarray:
    """Return 2 asin(sqrt(p)), whose binomial variance is 1 / n.

    p is `proportions` after `pseudocounts`, as fractions of n, are added to both outcomes.
    """
    return 2 * np.arcsin(np.sqrt((proportions + pseudocounts) / (1 + 2 * pseudocounts)))


def convert_to_proportions(angles: np.ndarray) -> np.ndarray:
    """Return sin(`angles` / 2) squared, which inverts `convert_to_angles` without pseudocounts."""
    return np.sin(np.clip(angles, 0.0, np.pi) / 2) ** 2


def fit_proportions(
    design: Design,
    covariates: np.ndarray | None,
    proportions: np.ndarray,
    sampling_variances: np.ndarray,
) -> ProportionFit:
    """Return the groups' adjusted means of the (cluster, sample) `proportions`.

    `sampling_variances` has the reciprocal of each effective depth, in the same shape.
    `covariates` has shape (sample, term) and is centered.
    """
    design_matrix = build_design_matrix(design, covariates)
    # A small pseudocount keeps the logits finite. It is removed from the fitted means.
    pseudocounts = 0.5 / np.sum(1 / sampling_variances, axis=1, keepdims=True)
    smoothed = (proportions + pseudocounts) / (1 + 2 * pseudocounts)
    overall_means = smoothed.mean(axis=1)
    trend = np.log(overall_means * (1 - overall_means))

    # The dispersions come from a linear fit of these, because a logit fit can absorb an outlier.
    group_means = (smoothed @ design.group_mean_weights)[:, design.sample_group]
    residuals = (smoothed - group_means) / np.sqrt(group_means * (1 - group_means))
    components = estimate_variance_components(
        design, design_matrix, residuals, sampling_variances, trend - trend.mean()
    )
    within_dispersions = components.within_subject.values.mean(axis=1)
    within_variances = within_dispersions + sampling_variances.mean(axis=1)
    subject_variances = design.is_partly_paired * components.compute_subject_variances()
    subject_ratios = subject_variances / within_variances
    fit = _fit_logits(design, design_matrix, smoothed, subject_ratios)
    means = np.clip(fit.means * (1 + 2 * pseudocounts) - pseudocounts, 0.0, 1.0).round(15)

    components = VarianceComponents(
        *(_inflate_sparse_dispersions(design, means, dispersions) for dispersions in components)
    )
    covariances, variance_errors = propagate_variances(
        design, fit.influence, sampling_variances, components
    )
    mean_variances = covariances.sum(axis=1).diagonal(0, 1, 2)
    angles = convert_to_angles(means, _PSEUDOCOUNT * mean_variances)
    return ProportionFit(means, Estimates(angles, covariances, variance_errors), fit.residuals)


def _fit_logits(
    design: Design, design_matrix: np.ndarray, proportions: np.ndarray, subject_ratios: np.ndarray
) -> _LogitFit:
    """Solve the estimating equations of a logit model in which all samples have equal weight.

    `design_matrix` is the (sample, term) design matrix.
    `subject_ratios` has, for each cluster, the working variance between subjects over that within.
    """
    group_count = design.group_count
    covariates = design_matrix[:, group_count:]
    coefficients = np.zeros((len(proportions), design_matrix.shape[1]))
    coefficients[:, :group_count] = logit(proportions @ design.group_mean_weights)
    for _ in range(_MAX_ITERATION_COUNT):
        fitted = _invert_logits(coefficients @ design_matrix.T)
        deviations = np.sqrt(fitted * (1 - fitted))
        residuals = (proportions - fitted) / deviations
        terms = deviations[:, None] * design_matrix.T
        influence, _ = solve_least_squares(design, terms, np.ones_like(fitted), subject_ratios)
        steps = np.matvec(influence, residuals)
        step_sizes = np.abs(steps @ design_matrix.T).max(axis=1, keepdims=True)
        coefficients += steps / np.maximum(step_sizes / _MAX_STEP, 1.0)
        if step_sizes.max() < _TOLERANCE:
            break

    # A group's adjusted mean averages its predictions over the covariates of all samples.
    covariate_effects = coefficients[:, group_count:] @ covariates.T
    predictions = _invert_logits(coefficients[:, :group_count, None] + covariate_effects[:, None])
    slopes = predictions * (1 - predictions) / len(design_matrix)
    derivatives = slopes.sum(axis=2, keepdims=True) * influence[:, :group_count]
    derivatives += slopes @ covariates @ influence[:, group_count:]
    means = predictions.mean(axis=2)
    return _LogitFit(means, derivatives / np.sqrt(means * (1 - means))[..., None], residuals)


def _invert_logits(logits: np.ndarray) -> np.ndarray:
    """Return the proportions for `logits`, strictly between 0 and 1 in floating point."""
    return expit(np.clip(logits, -30.0, 30.0))


def _inflate_sparse_dispersions(
    design: Design, means: np.ndarray, dispersions: Dispersions
) -> Dispersions:
    """Return `dispersions`, raised towards their maximum over groups where counts are sparse.

    `means` has the (cluster, group) proportions. A group with few rows of a cluster cannot estimate
    its dispersion. Without the inflation, a cluster that only one or two subjects have would
    differ significantly between the groups.
    """
    max_dispersions = dispersions.values.max(axis=1, keepdims=True)
    totals = np.minimum(means, 1 - means) * design.group_indicators.sum(axis=0)
    # About the probability that no subject of the group has an outlier of that size.
    fractions = np.exp(-totals / np.maximum(max_dispersions, np.finfo(float).eps))
    inflated = dispersions.values + fractions * (max_dispersions - dispersions.values)
    return dispersions._replace(values=inflated)
