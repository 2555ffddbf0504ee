"""Tests on the rows of two clusters: for a density minimum, and for a difference between groups."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, chdtrc, ndtri
from scipy.stats import rankdata

from sklearn_bpd._utils.density_minima import (
    DensityMinimum,
    find_column_density_minima,
    find_density_minimum,
)
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.scaling import center_columns

# A pair's covariance is shrunk toward the pooled covariance by this many pseudo-rows per axis.
_PRIOR_ROWS_PER_AXIS = 3
# The kernel bandwidth on a discriminant axis, as a fraction of the distance between the means.
_DISCRIMINANT_BANDWIDTH = 0.11
# The log Bayes factors that count as strong and as weak evidence that the groups differ.
_STRONG_LOG_BAYES_FACTOR = 5.0
_WEAK_LOG_BAYES_FACTOR = 1.5
# The groups differ only if their odds ratio between the two sides of a threshold is at least this.
_MIN_ODDS_RATIO = 2.0
# The number of bins between which such thresholds are tried.
_BIN_COUNT = 23
# The significance level of Mardia's skewness test.
_SKEWNESS_SIGNIFICANCE_LEVEL = 1e-3
# For a cluster with at most this proportion of a pair's rows, a column's density minimum counts...
_SMALL_CLUSTER_PROPORTION = 0.1
# ...only if the proportions of the two clusters below the minimum differ by more than this.
_MIN_SIDE_DIFFERENCE = 0.3
# Segments of a uniform column have at least this fraction of their discriminant separation in that
# column. Two overlapping populations can also look uniform in one column, but several columns
# separate them better.
_MIN_COLUMN_SEPARATION_RATIO = 0.8


class RowData(NamedTuple):
    """The data of the monitored rows, without jitter."""

    points: np.ndarray  # (row, axis), whitened so that a typical component has unit variance
    standardized_values: np.ndarray  # (row, numeric column)
    row_weights: np.ndarray  # the number of input rows that each one represents
    sample: np.ndarray
    group: np.ndarray  # all zero if the samples are subjects, which differ in any case
    category_codes: np.ndarray  # (row, categorical column)
    counts: np.ndarray  # (row, count column)

    def select_rows(self, indices: np.ndarray) -> RowData:
        """Return the data of the rows at `indices`."""
        return RowData(*(array.take(indices, axis=0) for array in self))


def assign_nearest_labels(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return, for each of the `points`, the label whose centroid is nearest.

    Unlike `labels`, the result does not depend on a row's group.
    """
    unique_labels = np.unique(labels)
    membership = labels == unique_labels[:, None]
    means = membership @ points / membership.sum(axis=1, keepdims=True)
    return unique_labels[np.argmin(np.sum(means**2, axis=1) - 2 * points @ means.T, axis=1)]


def has_gaussian_copula(values: np.ndarray) -> bool:
    """Return whether the (row, column) `values` fit one Gaussian with each column transformed.

    Applies Mardia's skewness test to the normal scores. Returns True if there is one column or
    there are too few rows for the test.
    """
    row_count, column_count = values.shape
    if not 1 < column_count < row_count / 2:
        return True
    observed_counts = np.sum(~np.isnan(values), axis=0)
    quantiles = rankdata(values, axis=0, nan_policy="omit") / (1 + observed_counts)
    basis = np.linalg.svd(center_columns(ndtri(quantiles)), full_matrices=False).U
    statistic = row_count**2 * np.sum((basis @ basis.T) ** 3) / 6
    p_value = chdtrc(math.comb(column_count + 2, 3), statistic)
    return bool(p_value > _SKEWNESS_SIGNIFICANCE_LEVEL)


def find_minimum_between_means(
    projections: np.ndarray, row_weights: np.ndarray, min_z_score: float
) -> DensityMinimum:
    """Find the density minimum of `projections` between two means that project to 0 and 1.

    It must be `min_z_score` standard errors below the modes.
    """
    return find_density_minimum(
        projections, row_weights, (-0.1, 1.1), _DISCRIMINANT_BANDWIDTH, min_z_score
    )


@dataclass(frozen=True, eq=False)
class ClusterPair:
    """The rows of a smaller and a larger cluster."""

    rows: RowData
    is_in_large: np.ndarray  # (row,): whether the row belongs to the larger cluster

    @cached_property
    def _discriminant(self) -> tuple[np.ndarray, float]:
        """Fisher's direction and an offset, which map the small mean to 0 and the large to 1."""
        points = self.rows.points
        axis_count = points.shape[1]
        membership = np.stack([~self.is_in_large, self.is_in_large]) * self.rows.row_weights
        means = membership @ points / membership.sum(axis=1)[:, None]
        mean_difference = means[1] - means[0]
        residuals = points - means[self.is_in_large.view(np.int8)]
        scatter = residuals.T @ residuals + _PRIOR_ROWS_PER_AXIS * axis_count * np.eye(axis_count)
        direction = np.linalg.solve(scatter, mean_difference)
        direction /= direction @ mean_difference + TINY
        return direction, float(direction @ means[0])

    def _project_points(self, points: np.ndarray) -> np.ndarray:
        """Return the coordinates of `points` on the discriminant axis."""
        direction, offset = self._discriminant
        return points @ direction - offset

    @cached_property
    def _projections(self) -> np.ndarray:
        """The coordinates of the pair's rows on the discriminant axis."""
        return self._project_points(self.rows.points)

    def compute_separation(self) -> float:
        """Return the standardized mean difference of the clusters on the discriminant axis."""
        return _compute_standardized_difference(self._projections, self.is_in_large)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether one column separates the clusters, and fits a uniform better than two normals."""
        columns = center_columns(self.rows.standardized_values)
        if not columns.shape[1]:
            return False
        column_norms = np.sqrt(np.einsum("ij,ij->j", columns, columns) + 1e-18)
        associations = self.is_in_large @ columns / column_norms
        values = columns[:, np.abs(associations).argmax()]

        mixture_density = TINY
        for cluster_values in (values[self.is_in_large], values[~self.is_in_large]):
            deviation = cluster_values.std() + 1e-9
            peak_density = len(cluster_values) / len(values) / deviation / np.sqrt(2 * np.pi)
            z_scores = (values - cluster_values.mean()) / deviation
            mixture_density += peak_density * np.exp(-0.5 * z_scores**2)
        # Of the mixture against the uniform distribution on the range of the values.
        log_likelihood_ratio = np.log(mixture_density * (np.ptp(values) + TINY) + TINY).mean()
        return bool(
            log_likelihood_ratio < 0
            and _compute_standardized_difference(values, self.is_in_large)
            > _MIN_COLUMN_SEPARATION_RATIO * self.compute_separation()
        )

    def compute_density_ratio(self, min_z_score: float) -> float:
        """Return the density at the minimum between the clusters, relative to the lower mode.

        Returns 1 if no minimum is `min_z_score` standard errors below the modes.
        """
        return find_minimum_between_means(
            self._projections, self.rows.row_weights, min_z_score
        ).density_ratio

    def compute_column_density_ratio(self, min_z_score: float) -> float:
        """Return the lowest density ratio, as in `compute_density_ratio`, of any single column.

        A minimum is ignored if it lies within the large cluster and does not separate a much
        smaller cluster from it.
        """
        values = self.rows.standardized_values
        minima = np.reshape(
            find_column_density_minima(values, self.rows.row_weights, min_z_score), (-1, 2)
        )
        density_ratios, positions = minima.T
        is_below = values < positions
        large_below = is_below[self.is_in_large].mean(axis=0)
        small_below = is_below[~self.is_in_large].mean(axis=0)
        is_separating = np.abs(large_below - small_below) > _MIN_SIDE_DIFFERENCE
        is_balanced = self.is_in_large.mean() < 1 - _SMALL_CLUSTER_PROPORTION
        return density_ratios[is_separating | is_balanced].min(initial=1.0)

    def has_group_difference(self, rows: RowData, pair_count: int) -> bool:
        """Return whether one group's proportion of `rows` differs significantly across a threshold.

        Thresholds are tried on the discriminant axis and on the distance from the smaller cluster.
        The required evidence grows with `pair_count`, to correct for multiple testing. With few
        pairs, weaker evidence suffices if the clusters' group counts differ greatly. Those counts
        alone prove nothing, as components at one location can separate the rows by group.
        """
        group_count = self.rows.group.max() + 1
        small_counts = np.bincount(self.rows.group[~self.is_in_large], minlength=group_count)
        large_counts = np.bincount(self.rows.group[self.is_in_large], minlength=group_count)
        count_evidence = _compute_log_bayes_factor(
            small_counts,
            small_counts.sum() - small_counts,
            large_counts,
            large_counts.sum() - large_counts,
        )
        min_evidence = _STRONG_LOG_BAYES_FACTOR + math.log(pair_count)
        if count_evidence.max() > 2 * _STRONG_LOG_BAYES_FACTOR:
            min_evidence = min(min_evidence, _WEAK_LOG_BAYES_FACTOR + 2 * math.log(pair_count))

        is_in_group = rows.group == count_evidence.argmax()
        residuals = rows.points - self.rows.points[~self.is_in_large].mean(axis=0)
        squared_distances = np.einsum("ij,ij->i", residuals, residuals)
        radii = 1.5 * np.sqrt(squared_distances / (rows.points.shape[1] + 1))
        return any(
            _has_significant_threshold(positions, is_in_group, rows.row_weights, min_evidence)
            for positions in (self._project_points(rows.points) + 1, radii)
        )


def _has_significant_threshold(
    positions: np.ndarray, is_in_group: np.ndarray, row_weights: np.ndarray, min_evidence: float
) -> bool:
    """Return whether the proportion of `is_in_group` differs across a threshold on `positions`.

    Thresholds run from 0 to 1.75. At each, the 2 x 2 table has counts a (in the group) and b below
    it, and c and d above it. Its log Bayes factor must exceed `min_evidence`.
    """
    bins = np.clip(12 * positions + 1, 0, _BIN_COUNT - 1).astype(np.intp)
    terms = (row_weights * is_in_group, row_weights, row_weights**2)
    cumulative_sums = np.cumsum([np.bincount(bins, term, _BIN_COUNT) for term in terms], axis=1)
    sums_below = cumulative_sums[:, :-1]
    sums_above = cumulative_sums[:, -1:] - sums_below
    a, b = _compute_effective_counts(*sums_below)
    c, d = _compute_effective_counts(*sums_above)
    log_odds_ratios = np.log((a + 0.5) * (d + 0.5) / ((b + 0.5) * (c + 0.5)))
    is_large_effect = np.abs(log_odds_ratios) >= np.log(_MIN_ODDS_RATIO)
    return bool((is_large_effect & (_compute_log_bayes_factor(a, b, c, d) > min_evidence)).any())


def _compute_standardized_difference(values: np.ndarray, is_second: np.ndarray) -> float:
    """Return the absolute Cohen's d between the `values` where `is_second` is true and false."""
    first = values[~is_second]
    second = values[is_second]
    return abs(second.mean() - first.mean()) / np.sqrt((first.var() + second.var()) / 2 + 1e-9)


def _compute_effective_counts(
    group_weights: np.ndarray, total_weights: np.ndarray, squared_weight_sums: np.ndarray
) -> np.ndarray:
    """Return the weights inside and outside a group, scaled to Kish's effective sample size."""
    scale = np.minimum(total_weights / (np.abs(squared_weight_sums) + 1e-6), 1)
    return np.maximum(np.stack([group_weights, total_weights - group_weights]) * scale, 0)


def _compute_log_bayes_factor(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray
) -> np.ndarray:
    """Return the log Bayes factor of two proportions, `a` : `b` and `c` : `d`, against one."""
    return betaln(a + 1, b + 1) + betaln(c + 1, d + 1) - betaln(a + c + 1, b + d + 1)
