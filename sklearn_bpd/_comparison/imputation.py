"""Outlier masking and imputation of missing values among the rows of one component."""

import numpy as np

# A value is treated as a recording error beyond this multiple of the central 90% range.
_MAX_RANGE_MULTIPLE = 20.0
# Bounds the subsample from which that range is estimated.
_MAX_RANGE_ROW_COUNT = 2000
_EM_ITERATION_COUNT = 12
# Added to the variances of standardized values, so that they are positive.
_VARIANCE_EPSILON = 1e-12


def mask_outliers(standardized: np.ndarray, probabilities: np.ndarray) -> None:
    """Set the extreme outliers of `standardized` (row, column) to NaN, in place.

    The reference range comes from the rows with high membership `probabilities`.
    """
    core_rows = np.flatnonzero(probabilities >= probabilities.max() / 2)
    stride = 1 + len(core_rows) // _MAX_RANGE_ROW_COUNT
    sorted_values = np.sort(standardized[core_rows[::stride]], axis=0)
    observed_counts = np.maximum(np.sum(~np.isnan(sorted_values), axis=0), 1)
    trimmed_counts = np.minimum(1 + observed_counts // 20, (observed_counts - 1) // 2)
    ranks = np.stack([trimmed_counts, observed_counts - 1 - trimmed_counts])
    lower, upper = np.take_along_axis(sorted_values, ranks, axis=0)
    max_distances = _MAX_RANGE_MULTIPLE * np.maximum(upper - lower, 1.0)
    standardized[np.abs(standardized - lower) > max_distances] = np.nan


def impute_missing_values(
    standardized: np.ndarray, row_weights: np.ndarray, is_full_covariance: bool
) -> np.ndarray:
    """Replace NaN in `standardized` (row, column) by its conditional expectation, in place.

    `row_weights` sums to 1. Return the variance that the imputation removes from each column.

    If `is_full_covariance` is set, this is EM for one Gaussian, one column at a time, which is
    valid for values missing at random. Otherwise it is mean imputation.
    """
    is_missing = np.isnan(standardized)
    if not is_missing.any():
        return np.full(standardized.shape[1], _VARIANCE_EPSILON)
    observed_fractions = row_weights @ ~is_missing
    missing_fractions = row_weights @ is_missing
    divisors = np.where(observed_fractions > 0, observed_fractions, 1.0)
    standardized[is_missing] = 0.0
    standardized += is_missing * (row_weights @ standardized / divisors)

    # A column without observed values keeps the center and the variance of all rows: 0 and 1.
    squared_deviations = (standardized - row_weights @ standardized) ** 2
    variances = np.where(observed_fractions > 0, row_weights @ squared_deviations / divisors, 1.0)
    imputation_variances = variances * missing_fractions
    for _ in range(_EM_ITERATION_COUNT if is_full_covariance else 0):
        deviations = standardized - row_weights @ standardized
        ridge = variances * (1e-6 + 1 / len(standardized))
        diagonal = imputation_variances + ridge + _VARIANCE_EPSILON
        precision = np.linalg.inv((deviations.T * row_weights) @ deviations + np.diag(diagonal))
        for column in np.flatnonzero(missing_fractions):
            rows = np.flatnonzero(is_missing[:, column])
            residuals = deviations[rows] @ precision[column] / precision[column, column]
            deviations[rows, column] -= residuals
            standardized[rows, column] -= residuals
        imputation_variances = missing_fractions / np.diag(precision)
    return imputation_variances + _VARIANCE_EPSILON
