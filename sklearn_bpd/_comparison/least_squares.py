"""Generalized least squares with a random intercept for each subject, for many responses."""

from typing import NamedTuple

import numpy as np

from sklearn_bpd._input.design import Design

# Relative to each term's information. It keeps a term without observed samples solvable.
_RIDGE = 1e-11


class LeastSquares(NamedTuple):
    """The linear operators of a fit, which do not depend on the response values."""

    influence: np.ndarray  # (response, term, sample): coefficients = influence @ values
    weighted_terms: np.ndarray  # (response, term, sample): the design times the inverse covariance


def solve_least_squares(
    design: Design, terms: np.ndarray, variances: np.ndarray, subject_variances: np.ndarray
) -> LeastSquares:
    """Return the operators that estimate the coefficients of a design matrix.

    `terms` is the transposed design matrix, of shape (term, sample) or (response, term, sample).
    `variances` has shape (response, sample) and is infinite for an unobserved sample.
    `subject_variances` has the variance of the random intercept for each response.
    """
    weighted_terms = terms / variances[:, None]
    ridge = _RIDGE * np.sum(weighted_terms * terms, axis=2) + np.finfo(float).eps
    if subject_variances.any():
        shrinkage = compute_subject_shrinkage(design, variances, subject_variances)
        subject_sums = design.sum_by_subject(weighted_terms)[..., design.subject_codes]
        weighted_terms = weighted_terms - shrinkage[:, None] * subject_sums
    information = weighted_terms @ terms.mT + ridge[..., None] * np.eye(terms.shape[-2])
    return LeastSquares(np.linalg.inv(information) @ weighted_terms, weighted_terms)


def compute_subject_shrinkage(
    design: Design, variances: np.ndarray, subject_variances: np.ndarray
) -> np.ndarray:
    """Return the (response, sample) weights of the samples in their subject's predicted effect.

    `variances` and `subject_variances` are as in `solve_least_squares`.
    """
    ratios = subject_variances[:, None] / variances
    return ratios / (1 + design.sum_by_subject(ratios)[:, design.subject_codes])
