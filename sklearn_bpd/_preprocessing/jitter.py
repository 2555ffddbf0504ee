"""The amount of Gaussian noise to add to the subsample, estimated from a pilot chain's components.

Skewed components are only parts of a non-Gaussian population, and their number would grow with the
number of rows. Jitter prevents that by acting as a covariance floor. It must not remove the density
minima of the unjittered rows.
"""

from itertools import combinations

import numpy as np
from numpy.random import Generator

from sklearn_bpd._utils.density_minima import find_density_minimum
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.scaling import EPSILON, center_columns

# Bounds the jitter's standard deviation, as a fraction of a column's range.
_MAX_RANGE_FRACTION = 0.09
# The quantiles between which that range is measured.
_RANGE_QUANTILES = (0.001, 0.999)
# Up to this root mean square skewness, no jitter is added.
_NO_JITTER_SKEWNESS = 0.12
# From this root mean square skewness, the jitter has its full strength.
_FULL_JITTER_SKEWNESS = 0.24
# Bounds the residuals' z-scores, so that heavy tails are not mistaken for skewness.
_MAX_RESIDUAL_Z_SCORE = 2.5
# Bounds the squared residuals in the within-component variance.
_MAX_SQUARED_RESIDUAL = 9
# Smaller components are excluded from the skewness and the within-component variance.
_MIN_COMPONENT_ROW_COUNT = 50
# Components with a smaller fraction of the rows are mostly outliers, and do not limit the jitter.
_MIN_COMPONENT_FRACTION = 0.03
# Bounds the rows of a component that are used to compare it with another.
_MAX_COMPARED_ROW_COUNT = 400
# Two components are separated if a density minimum between them has a lower density ratio.
_MAX_DENSITY_RATIO = 0.6
# The interval that is searched for that minimum, where the two means are at 0 and 1.
_SEARCH_BOUNDS = (-0.1, 1.1)
# The bandwidth of the density estimate, on the same scale.
_SEARCH_BANDWIDTH = 0.11
# The minimum must be this many standard errors below the modes.
_MIN_Z_SCORE = 2.0
# After jitter, separated components must be at least this many standard deviations from each other.
_MIN_SEPARATION = 3.2
# Bounds the weighted fraction of the separated pairs that may fall below that separation.
_MAX_UNSEPARATED_FRACTION = 0.35
# If the separation limits the strength to less than this, no jitter is added.
_MIN_STRENGTH = 0.5


def compute_skewness_score(standardized: np.ndarray, labels: np.ndarray) -> float:
    """Return a score from 0 for Gaussian components to 1 for skewed ones.

    `labels` has the component of each row of `standardized` (row, column).
    """
    weighted_sum = 0.0  # of the squared skewness, weighted by the number of observed values
    value_count = 1
    for residuals in _compute_component_residuals(standardized, labels):
        observed_counts = np.sum(~np.isnan(residuals), axis=0)
        std = np.sqrt(np.nansum(residuals**2, axis=0) / observed_counts.clip(1)) + EPSILON
        z_scores = np.clip(residuals / std, -_MAX_RESIDUAL_Z_SCORE, _MAX_RESIDUAL_Z_SCORE)
        cube_sums = np.sum(center_columns(z_scores) ** 3, axis=0)
        # For n Gaussian values, the expected squared skewness is about 4 / n.
        null_expectation = 4 * (observed_counts > 0)
        weighted_sum += np.sum(cube_sums**2 / observed_counts.clip(1) - null_expectation)
        value_count += observed_counts.sum()
    rms_skewness = np.sqrt(max(weighted_sum, 0) / value_count)
    return float(np.interp(rms_skewness, [_NO_JITTER_SKEWNESS, _FULL_JITTER_SKEWNESS], [0, 1]))


def compute_full_jitter_std(standardized: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the jitter's standard deviation at full strength, for each column of `standardized`.

    `labels` has the component of each row.
    """
    residuals = np.vstack(_compute_component_residuals(standardized, labels))
    squared_residuals = np.minimum(residuals**2, _MAX_SQUARED_RESIDUAL)
    observed_counts = np.sum(~np.isnan(squared_residuals), axis=0)
    within_std = np.sqrt(np.nansum(squared_residuals, axis=0) / observed_counts.clip(1))

    deviations = center_columns(standardized)
    total_std = deviations.std(axis=0) + EPSILON
    # Clusters that differ by many standard deviations in a column must remain separated.
    max_std = within_std * (0.7 + 1.5 * within_std / total_std)
    column_ranges = np.ptp(np.quantile(deviations, _RANGE_QUANTILES, axis=0), axis=0)
    return np.minimum(_MAX_RANGE_FRACTION * column_ranges, max_std)


def compute_max_jitter_strength(
    standardized: np.ndarray, labels: np.ndarray, jitter_std: np.ndarray
) -> float:
    """Return the factor on `jitter_std` that preserves most density minima between components.

    `labels` has the component of each row of `standardized`. A factor below `_MIN_STRENGTH`
    is replaced by 0.
    """
    points = center_columns(standardized)
    sizes = np.bincount(labels)
    components = [
        _Component(points[labels == label][:_MAX_COMPARED_ROW_COUNT], sizes[label])
        for label in np.flatnonzero(sizes >= _MIN_COMPONENT_FRACTION * len(labels))
    ]
    # Without any separated pair, this entry gives the full strength.
    strengths = [1.0]
    pair_weights = [EPSILON]
    for first, second in combinations(components, 2):
        strength = _compute_max_pair_strength(first, second, jitter_std)
        if strength is not None:
            strengths.append(strength)
            pair_weights.append(first.size * second.size)
    max_strength = np.quantile(
        strengths, _MAX_UNSEPARATED_FRACTION, weights=pair_weights, method="inverted_cdf"
    )
    return float(max_strength * (max_strength >= _MIN_STRENGTH))


def add_jitter(rows: np.ndarray, jitter_std: np.ndarray, rng: Generator) -> np.ndarray:
    """Return a copy of the encoded `rows` with Gaussian noise added to the continuous columns.

    `jitter_std` has the standard deviation for each continuous column.
    """
    column_count = len(jitter_std)
    jittered_rows = rows.copy()
    jittered_rows[:, :column_count] += jitter_std * rng.standard_normal((len(rows), column_count))
    return jittered_rows


class _Component:
    """A component of `size` rows, summarized by the subsample `points` (row, column)."""

    def __init__(self, points: np.ndarray, size: int) -> None:
        self.points = points
        self.size = size
        self.row_weights = np.full(len(points), size / len(points))
        self.mean = points.mean(axis=0)
        self.covariance = np.atleast_2d(np.cov(points.T, bias=True))


def _compute_max_pair_strength(
    first: _Component, second: _Component, jitter_std: np.ndarray
) -> float | None:
    """Return the factor on `jitter_std` that leaves `first` and `second` at `_MIN_SEPARATION`.

    Returns None if there is no density minimum between them along their linear discriminant.
    """
    covariance = (first.covariance + second.covariance) / 2
    mean_difference = second.mean - first.mean
    regularized_covariance = covariance + np.diag(jitter_std**2 / 4 + EPSILON)
    direction = np.linalg.solve(regularized_covariance, mean_difference)
    # After this normalization, the two means project to 0 and 1.
    direction /= direction @ mean_difference + TINY
    projections = (np.vstack([first.points, second.points]) - first.mean) @ direction
    row_weights = np.concatenate([first.row_weights, second.row_weights])
    minimum = find_density_minimum(
        projections, row_weights, _SEARCH_BOUNDS, _SEARCH_BANDWIDTH, _MIN_Z_SCORE
    )
    if minimum.density_ratio >= _MAX_DENSITY_RATIO:
        return None
    max_added_variance = max(1 / _MIN_SEPARATION**2 - direction @ covariance @ direction, 0)
    jitter_variance = np.sum((jitter_std * direction) ** 2)
    return np.sqrt(max_added_variance / (jitter_variance + TINY))


def _compute_component_residuals(standardized: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each large component minus their mean. Missing values remain NaN."""
    residuals = []
    for label in np.flatnonzero(np.bincount(labels) >= _MIN_COMPONENT_ROW_COUNT):
        rows = standardized[labels == label]
        # Centering sets missing values to 0, and adding `0 * rows` restores them.
        residuals.append(center_columns(rows) + 0 * rows)
    return residuals
