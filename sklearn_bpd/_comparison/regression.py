"""Regression of the samples on a design matrix, with the subject as the unit of replication.

Every group has a separate variance, so a comparison is Welch's test with moderated variances. In a
paired design the variance has two error strata, between subjects and within them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from sklearn_bpd._comparison.design_matrix import build_design_matrix
from sklearn_bpd._comparison.least_squares import solve_least_squares
from sklearn_bpd._comparison.variance_components import (
    VarianceComponents,
    estimate_variance_components,
)
from sklearn_bpd._input.design import Design
from sklearn_bpd._utils.batching import iterate_batches

# Added to variances, so that a constant response has a defined test statistic.
_VARIANCE_EPSILON = 1e-30


class Differences(NamedTuple):
    """Differences between estimates, as (response, pair) arrays."""

    values: np.ndarray
    standard_errors: np.ndarray
    degrees_of_freedom: np.ndarray

    def compute_p_values(self) -> np.ndarray:
        """Return the two-sided p-values of the t statistics."""
        return 2 * stdtr(self.degrees_of_freedom, -np.abs(self.values) / self.standard_errors)


class Estimates(NamedTuple):
    """Linear functions of the samples, such as the groups' adjusted means."""

    values: np.ndarray  # (response, estimate)
    covariances: np.ndarray  # (response, stratum, estimate, estimate)
    # (response, stratum, estimate, group): the part of an estimate's variance that is due to a
    # group, over the square root of its degrees of freedom
    variance_errors: np.ndarray

    def compute_variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (response, estimate) variances and their Satterthwaite degrees of freedom."""
        variances = self.covariances.diagonal(0, 2, 3).sum(axis=1) + _VARIANCE_EPSILON
        return variances, variances**2 / np.sum(self.variance_errors**2, axis=(1, 3))

    def compute_differences(self, first: np.ndarray, second: np.ndarray) -> Differences:
        """Return the estimates with indices `second` minus those with indices `first`."""

        def combine_pairs(matrices: np.ndarray, sign: int) -> np.ndarray:
            diagonal_sums = matrices[..., first, first] + matrices[..., second, second]
            return diagonal_sums + 2 * sign * matrices[..., first, second]

        stratum_variances = np.maximum(combine_pairs(self.covariances, -1), _VARIANCE_EPSILON)
        error_products = self.variance_errors @ self.variance_errors.mT
        variance_sums = combine_pairs(self.covariances, 0) + _VARIANCE_EPSILON
        inverse_dof = combine_pairs(error_products, 1) / variance_sums**2
        variances = stratum_variances.sum(axis=1)
        degrees_of_freedom = variances**2 / np.sum(stratum_variances**2 * inverse_dof, axis=1)
        differences = self.values[:, second] - self.values[:, first]
        return Differences(differences, np.sqrt(variances), degrees_of_freedom)


def fit_linear_model(
    design: Design, values: np.ndarray, sampling_variances: np.ndarray, is_weighted: bool = True
) -> Estimates:
    """Estimate the groups' means of (response, sample) `values`.

    `sampling_variances` is infinite for an unobserved sample. Samples are weighted by
    their precision if `is_weighted`, and equally otherwise.
    """
    matrix = build_design_matrix(design)
    components = estimate_variance_components(design, matrix, values, sampling_variances)
    batches = []
    for batch in iterate_batches(len(values), matrix.size):
        batch_components = components.take_responses(batch)
        dispersions = batch_components.within_subject.values[:, design.sample_group]
        variances = sampling_variances[batch] + dispersions + _VARIANCE_EPSILON
        subject_variances = is_weighted * batch_components.compute_subject_variances()
        if not is_weighted:
            variances = np.where(np.isfinite(variances), 1.0, np.inf)
        fit = solve_least_squares(design, matrix.T, variances, subject_variances)
        influence = fit.influence[:, : design.group_count]
        means = np.matvec(influence, values[batch])
        covariances, variance_errors = propagate_variances(
            design, influence, sampling_variances[batch], batch_components
        )
        batches.append(Estimates(means, covariances, variance_errors))
    return Estimates(*map(np.concatenate, zip(*batches, strict=True)))


def propagate_variances(
    design: Design,
    influence: np.ndarray,
    sampling_variances: np.ndarray,
    components: VarianceComponents,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `covariances` and `variance_errors` for `Estimates`.

    `influence` has the (response, estimate, sample) derivatives of the estimates, and
    `sampling_variances` has shape (response, sample).
    """
    total_variances = components.total.values[:, None, design.sample_group]
    within_variances = components.within_subject.values[:, None, design.sample_group]
    sample_counts = design.subject_sample_counts[design.subject_codes]
    between_variances = np.maximum(
        sample_counts * total_variances - (sample_counts - 1) * within_variances, total_variances
    )
    between_influence = design.sum_by_subject(influence)[..., design.subject_codes] / sample_counts
    finite_variances = np.where(np.isfinite(sampling_variances), sampling_variances, 0.0)[:, None]

    # A stratum is a list of independent sources of variance: (derivatives, variances) by sample.
    unpaired_variances = finite_variances * (sample_counts == 1)
    strata = [[(between_influence, between_variances), (influence, unpaired_variances)]]
    if design.is_paired:
        paired_variances = finite_variances * (sample_counts > 1)
        within_influence = influence - between_influence
        strata.append([(within_influence, within_variances), (influence, paired_variances)])

    covariances = []
    variance_errors = []
    for sources, dispersions in zip(strata, components, strict=False):
        covariances.append(sum((slopes * variances) @ slopes.mT for slopes, variances in sources))
        group_variances = sum(
            (slopes**2 * variances) @ design.group_indicators for slopes, variances in sources
        )
        root_dof = np.sqrt(dispersions.degrees_of_freedom[:, None])
        variance_errors.append((group_variances + _VARIANCE_EPSILON) / root_dof)
    return np.stack(covariances, axis=1), np.stack(variance_errors, axis=1)
