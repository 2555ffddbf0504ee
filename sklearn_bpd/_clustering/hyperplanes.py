"""Finding the hyperplane at which to split a set of rows.

A hyperplane is a (feature + 1,) array: the coefficients, followed by the intercept.
"""

import numpy as np

from sklearn_bpd._clustering.pair_tests import find_minimum_between_means
from sklearn_bpd._utils.density_minima import (
    DensityMinimum,
    find_column_density_minima,
    find_density_minimum,
)
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.scaling import center_columns

# A column is bimodal if it has a density minimum below this fraction of the lower mode...
_MAX_DENSITY_RATIO = 0.5
# ...that lies this many standard errors below the modes...
_MIN_Z_SCORE = 4.0
# ...and has this proportion of the rows on either side.
_MIN_SIDE_PROPORTION = 0.1
# Beside censored values the minimum must be lower: a normal distribution with a tenth of its rows
# censored has a ratio of 0.45.
_MAX_CENSORED_DENSITY_RATIO = 0.25
# The bandwidth of the second, finer search, in standard deviations of the column.
_FINE_BANDWIDTH = 0.08
# A minimum from the finer search needs another minimum below this ratio on one of its sides.
_MAX_SECOND_DENSITY_RATIO = 0.7

# Groups whose means are over about four standard deviations apart are different populations, and
# not one with a random effect. The density between them is then below this ratio...
_MAX_GROUP_DENSITY_RATIO = 0.3
# ...by this many standard errors.
_MIN_GROUP_Z_SCORE = 3.0
# Groups with a smaller Mahalanobis distance are not tested.
_MIN_GROUP_DISTANCE = 3.0
# Groups with fewer rows are not tested.
_MIN_GROUP_SIZE = 10

# A bisection is computed from this many leading rows.
_MAX_BISECTION_ROW_COUNT = 500
# The power iterations that approximate the first principal axis.
_POWER_ITERATION_COUNT = 8


def is_on_positive_side(features: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Return whether each row of `features` is on the positive side of `plane`."""
    return features @ plane[:-1] + plane[-1] > 0


def find_column_plane(
    values: np.ndarray, row_weights: np.ndarray, censoring_limits: np.ndarray, feature_count: int
) -> np.ndarray | None:
    """Return the hyperplane at the lowest density minimum of a bimodal column, or None.

    `values` has the (row, column) standardized values, which are the first of the `feature_count`
    features. `censoring_limits` is (lower or upper, column), and infinite where there is no limit.
    """
    minima = _find_column_minima(values, row_weights, censoring_limits)
    for column in np.argsort([minimum.density_ratio for minimum in minima]):
        density_ratio, position = minima[column]
        column_values = values[:, column]
        lower_limit, upper_limit = censoring_limits[:, column]
        # The minimum beside a point mass at a censoring limit does not indicate two populations.
        is_beside_censored = (
            np.sum(column_values <= lower_limit) > np.sum(column_values < position) / 2
            or np.sum(column_values >= upper_limit) > np.sum(column_values > position) / 2
        )
        max_ratio = _MAX_CENSORED_DENSITY_RATIO if is_beside_censored else _MAX_DENSITY_RATIO
        if density_ratio < max_ratio:
            return np.append(np.arange(feature_count) == column, -position)
    return None


def _find_column_minima(
    values: np.ndarray, row_weights: np.ndarray, censoring_limits: np.ndarray
) -> list[DensityMinimum]:
    """Return the lowest density minimum of each column of `values`.

    The default bandwidth hides the minima between three or more populations in one column. A
    minimum that only a finer bandwidth shows therefore counts if one of its sides has another.
    Censored columns are excluded from that search, as beside a limit such minima separate single
    count values.
    """
    minima = find_column_density_minima(values, row_weights, _MIN_Z_SCORE, _MIN_SIDE_PROPORTION)
    deviations = center_columns(values).std(axis=0)
    for column in np.flatnonzero(np.isinf(censoring_limits).all(axis=0) & (deviations > 0)):
        column_values = values[:, column]
        bandwidth = _FINE_BANDWIDTH * deviations[column]
        low, high = np.nanmean(column_values) + deviations[column] * np.array([-3, 3])
        fine_minimum = find_density_minimum(
            column_values, row_weights, (low, high), bandwidth, _MIN_Z_SCORE, _MIN_SIDE_PROPORTION
        )
        if fine_minimum.density_ratio < _MAX_DENSITY_RATIO <= minima[column].density_ratio:
            position = fine_minimum.position
            side_masks = [column_values < position, column_values > position]
            sides = np.where(side_masks, column_values, np.nan)
            side_minima = find_column_density_minima(
                sides.T, row_weights, _MIN_Z_SCORE, _MIN_SIDE_PROPORTION
            )
            if min(side_minima).density_ratio < _MAX_SECOND_DENSITY_RATIO:
                minima[column] = fine_minimum
    return minima


def find_group_plane(
    features: np.ndarray, row_weights: np.ndarray, row_groups: np.ndarray
) -> np.ndarray | None:
    """Return the hyperplane at a density minimum between the two most distant groups, or None.

    `row_groups` has the group of each row of `features`.
    """
    feature_count = features.shape[1]
    groups = np.flatnonzero(np.bincount(row_groups) >= max(_MIN_GROUP_SIZE, 2 * feature_count))
    if len(groups) < 2 or not feature_count:
        return None
    blocks = [features[row_groups == group] for group in groups]
    means = np.array([block.mean(axis=0) for block in blocks])
    residuals = np.vstack([block - mean for block, mean in zip(blocks, means, strict=True)])
    covariance = residuals.T @ residuals / len(residuals)
    precision = np.linalg.inv(covariance + np.diag(1e-3 * covariance.diagonal() + 1e-9))

    differences = means[:, None] - means
    squared_distances = np.einsum("abi,ij,abj->ab", differences, precision, differences)
    if squared_distances.max() < _MIN_GROUP_DISTANCE**2:
        return None
    first, second = np.unravel_index(squared_distances.argmax(), squared_distances.shape)
    direction = precision @ differences[second, first] / squared_distances.max()
    origin = means[first] @ direction
    density_ratio, position = find_minimum_between_means(
        features @ direction - origin, row_weights, _MIN_GROUP_Z_SCORE
    )
    if density_ratio < _MAX_GROUP_DENSITY_RATIO:
        return np.append(direction, -origin - position)
    return None


def find_bisection(
    features: np.ndarray, row_weights: np.ndarray, scales: np.ndarray
) -> tuple[float, np.ndarray]:
    """Bisect the rows by 2-means on the first principal axis of `features` / `scales`.

    Returns the gain and the hyperplane. The gain is 0 if the rows cannot be split.
    """
    points = features[:_MAX_BISECTION_ROW_COUNT] / scales
    if len(points) < 2 or np.ptp(points, axis=0).max(initial=0) < 1e-9:
        return 0.0, np.zeros(0)
    center = points.mean(axis=0)
    residuals = points - center
    # Without clipping, one side would consist of outliers only.
    norms = np.linalg.norm(residuals, axis=1) + 1e-12
    residuals *= np.minimum(np.quantile(norms, 0.9) / norms, 1)[:, None]
    direction = residuals[norms.argmax()]
    for _ in range(_POWER_ITERATION_COUNT):
        direction = residuals.T @ (residuals @ direction)
        direction /= np.linalg.norm(direction) + TINY

    projections = np.sort(residuals @ direction)
    counts_below = np.arange(1, len(projections))
    sums_below = np.cumsum(projections - projections.mean())[:-1]
    # The between-side variance for each threshold, or 0 between tied projections.
    gains = sums_below**2 / (counts_below * counts_below[::-1]) * (np.diff(projections) > 1e-9)
    threshold = projections[gains.argmax() : gains.argmax() + 2].mean()
    plane = np.append(direction / scales, -center @ direction - threshold)
    has_two_sides = 0 < np.sum(is_on_positive_side(features, plane)) < len(features)
    return gains.max() * np.sqrt(row_weights.sum()) * has_two_sides, plane
