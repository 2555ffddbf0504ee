"""Coordinates of the monitored rows in which a typical component has identity covariance."""

import numpy as np
from scipy.sparse import csr_array

# Points with more dimensions are projected onto this many principal axes.
_MAX_AXIS_COUNT = 64
# The principal axes are computed from this many leading rows.
_MAX_SVD_ROW_COUNT = 512


def whiten_points(
    points: np.ndarray, row_weights: np.ndarray, partitions: np.ndarray
) -> np.ndarray:
    """Whiten the (row, axis) `points` by the pooled within-component covariance.

    The components are those of the (draw, row) `partitions`. Missing values are imputed with the
    component means, and the residuals of outliers are clipped.
    """
    is_observed = ~np.isnan(points)
    zero_filled = np.nan_to_num(points)
    row_indices = np.arange(len(points))
    centers = np.zeros_like(zero_filled)
    for labels in partitions:
        membership = csr_array((row_weights, (labels, row_indices)))
        component_means = membership @ zero_filled / np.maximum(membership @ is_observed, 1e-9)
        centers += component_means[labels] / len(partitions)

    residuals = np.where(is_observed, zero_filled - centers, 0.0)
    norms = np.linalg.norm(residuals, axis=1) + 1e-12
    residuals *= np.minimum(2 * np.quantile(norms, 0.95) / norms, 1)[:, None]
    points = centers + residuals
    points -= np.average(points, axis=0, weights=row_weights)
    if points.shape[1] > _MAX_AXIS_COUNT:
        axes = (
            np.linalg.svd(points[:_MAX_SVD_ROW_COUNT], full_matrices=False).Vh[:_MAX_AXIS_COUNT].T
        )
        points = points @ axes
        residuals = residuals @ axes

    covariance = (residuals.T * row_weights) @ residuals / row_weights.sum()
    # With few rows and many columns, the sample covariance is nearly singular.
    ridge = np.diag(covariance) * len(covariance) / len(points) + 1e-9
    cholesky_factor = np.linalg.cholesky(covariance + np.diag(ridge))
    return np.ascontiguousarray(points @ np.linalg.inv(cholesky_factor).T)
