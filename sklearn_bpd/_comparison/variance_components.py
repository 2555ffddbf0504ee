"""The variance of the samples in each group, between subjects and within them."""

from typing import NamedTuple

import numpy as np

from sklearn_bpd._comparison.least_squares import compute_subject_shrinkage, solve_least_squares
from sklearn_bpd._comparison.moderation import Dispersions, MeanSquares, moderate_dispersions
from sklearn_bpd._input.design import Design
from sklearn_bpd._utils.batching import iterate_batches

# A random intercept with this multiple of the samples' variance acts as a fixed effect.
_FIXED_EFFECT_RATIO = 1e6
# Bounds the dispersions, and keeps the denominators of an unobserved group positive.
_MIN_VARIANCE = 1e-12


class VarianceComponents(NamedTuple):
    """Variances beyond the sampling variance. The two are equal in an unpaired design."""

    total: Dispersions
    within_subject: Dispersions

    def take_responses(self, responses: slice) -> VarianceComponents:
        """Return the components of the slice `responses`."""
        total, within_subject = (
            Dispersions(*(array[responses] for array in dispersions)) for dispersions in self
        )
        return VarianceComponents(total, within_subject)

    def compute_subject_variances(self) -> np.ndarray:
        """Return the variance of the subjects' random intercept, for each response."""
        return np.maximum(np.mean(self.total.values - self.within_subject.values, axis=1), 0.0)


def estimate_variance_components(
    design: Design,
    matrix: np.ndarray,
    values: np.ndarray,
    sampling_variances: np.ndarray,
    trend: np.ndarray | None = None,
) -> VarianceComponents:
    """Return the components of (response, sample) `values`.

    `matrix` is the (sample, term) design matrix. `sampling_variances` is infinite for an unobserved
    sample. `trend` is a centered (response,) covariate of the log dispersions.
    """

    def estimate_dispersions(subject_ratio: float) -> Dispersions:
        batches = [
            _compute_mean_squares(
                design, matrix, values[batch], sampling_variances[batch], subject_ratio
            )
            for batch in iterate_batches(len(values), matrix.size)
        ]
        mean_squares = MeanSquares(*map(np.concatenate, zip(*batches, strict=True)))
        return moderate_dispersions(mean_squares, trend)

    total = estimate_dispersions(0.0)
    within_subject = estimate_dispersions(_FIXED_EFFECT_RATIO) if design.is_paired else total
    return VarianceComponents(total, within_subject)


def _compute_mean_squares(
    design: Design,
    matrix: np.ndarray,
    values: np.ndarray,
    sampling_variances: np.ndarray,
    subject_ratio: float,
) -> MeanSquares:
    """Return each group's residual mean square, with less weight on imprecise samples.

    `subject_ratio` is the variance of the subjects' random intercept over that of the samples.
    """
    is_observed = np.isfinite(sampling_variances)
    finite_sampling_variances = np.where(is_observed, sampling_variances, 0.0)
    # The first pass has equal weights, and gives the dispersion for the weights of the second.
    variances = np.where(is_observed, 1.0, np.inf)
    for _ in range(2):
        residuals, residual_dof = _compute_residuals(
            design, matrix, values, variances, subject_ratio
        )
        precisions = variances.min(axis=1, keepdims=True, initial=1.0) / variances
        weights = precisions**2
        epsilon = _MIN_VARIANCE * (weights @ design.group_indicators + _MIN_VARIANCE)
        normalizer = (weights * residual_dof) @ design.group_indicators + epsilon
        observed = (weights * residuals**2) @ design.group_indicators / normalizer
        expected = (
            (weights * residual_dof * finite_sampling_variances)
            @ design.group_indicators
            / normalizer
        )
        dispersions = np.maximum(observed - expected, _MIN_VARIANCE)
        variances = sampling_variances + dispersions[:, design.sample_group]
    degrees_of_freedom = ((precisions * residual_dof) @ design.group_indicators) ** 2 / normalizer
    return MeanSquares(observed, expected, degrees_of_freedom)


def _compute_residuals(
    design: Design,
    matrix: np.ndarray,
    values: np.ndarray,
    variances: np.ndarray,
    subject_ratio: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (response, sample) residuals, and 1 minus each sample's leverage.

    `variances` has the working variances of `values`, and is infinite for an unobserved sample.
    """
    is_observed = np.isfinite(variances)
    subject_variances = subject_ratio * variances.max(axis=1, initial=0.0, where=is_observed)
    influence, weighted_terms = solve_least_squares(design, matrix.T, variances, subject_variances)
    shrinkage = compute_subject_shrinkage(design, variances, subject_variances)
    residuals = values - np.matvec(influence, values) @ matrix.T
    residuals -= design.sum_by_subject(shrinkage * residuals)[:, design.subject_codes]
    finite_variances = np.where(is_observed, variances, 0)
    term_leverages = np.sum(influence * weighted_terms, axis=1) * finite_variances
    return residuals, np.maximum(1 - shrinkage - term_leverages, 0.0)
