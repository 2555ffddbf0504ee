"""Novelty detection: finding rows that are outliers relative to the training rows.

The fitted mixture's heavy tails and wide components explain almost any row, so a new component is
rarely more probable. The detector is a Gaussian mixture of the leaves with a shared covariance
shape, and its threshold is set by cross-validation on the training rows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from sklearn_bpd._model.likelihoods.densities import Densities
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._utils.batching import iterate_batches

# The fraction of the held-out training rows that exceed the threshold.
_FALSE_POSITIVE_RATE = 0.01
# The number of cross-validation folds.
_FOLD_COUNT = 5
# A leaf's scale is shrunk toward 1 with the weight of this many rows.
_PRIOR_ROW_COUNT = 5.0
# With fewer rows, no detector is fitted.
_MIN_ROW_COUNT = 2 * _FOLD_COUNT
# The lower bound on the size of the subsample to which the detector is fitted.
_MIN_SUBSAMPLE_ROW_COUNT = 1000
# The corresponding upper bound.
_MAX_SUBSAMPLE_ROW_COUNT = 10_000
# Between those bounds, this limits the (row, feature) values of the subsample.
_MAX_ELEMENT_COUNT = 300_000
# With more features, the covariance is diagonal.
_MAX_CORRELATED_FEATURE_COUNT = 100
# The predictive densities are Student t, and with these degrees of freedom practically Gaussian.
_DEGREES_OF_FREEDOM = 1e4
# Added to each variance, to keep the covariance invertible.
_MIN_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """A Gaussian for each leaf, whose covariance is a multiple of `covariance`."""

    weights: np.ndarray  # (leaf,)
    means: np.ndarray  # (leaf, feature)
    scales: np.ndarray  # (leaf,)
    covariance: np.ndarray  # (feature, feature), or only the diagonal
    threshold: float  # on `Deviances.standardize()`

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Return a probability for each row of `features`, which is one half at the threshold."""
        deviances = self.compute_deviances(features)
        log_odds = (deviances.standardize() - self.threshold) * np.sqrt(2 * deviances.counts)
        return np.where(deviances.counts > 0, expit(log_odds), 0.0)

    def compute_deviances(self, features: np.ndarray) -> Deviances:
        """Return the deviance of each row of `features`, over its observed values."""
        mixture = Densities(self._build_parameters(self.means, self.scales))
        reference = Densities(self._build_parameters(0 * self.means[:1], np.ones(1)))
        values = np.empty(len(features))
        for batch in iterate_batches(len(features), len(self.weights) + features.shape[1]):
            densities, log_maxima = mixture.compute_relative_densities(features[batch])
            # The density at the mean, with the same missing values, is the normalizing constant.
            log_constants = reference.compute_relative_densities(0 * features[batch])[1]
            values[batch] = -2 * (np.log(densities @ self.weights) + log_maxima - log_constants)
        return Deviances(values, np.sum(~np.isnan(features), axis=1))

    def _build_parameters(self, means: np.ndarray, scales: np.ndarray) -> PredictiveParameters:
        """Return the parameters of distributions with `means` and `scales` times the covariance."""
        parameters = {"weight": np.ones(len(means)), "mean": means}
        if self.covariance.ndim == 1:
            return parameters | {
                "variance": np.outer(scales, self.covariance),
                "df": np.full(means.shape, _DEGREES_OF_FREEDOM),
                "inverse_dof": np.zeros(len(means)),
            }
        precision = np.linalg.inv(self.covariance)[np.tril_indices(means.shape[1])]
        log_determinant = np.linalg.slogdet(self.covariance)[1]
        return parameters | {
            "precision": np.outer(1 / scales, precision),
            "log_determinant": log_determinant + means.shape[1] * np.log(scales),
            "df": np.full(len(means), _DEGREES_OF_FREEDOM),
        }


class Deviances(NamedTuple):
    """Minus twice the log density, up to a constant: about a squared Mahalanobis distance."""

    values: np.ndarray
    counts: np.ndarray  # of observed features

    def standardize(self) -> np.ndarray:
        """Return the values in standard deviations of a chi-square with `counts` degrees."""
        return (self.values - self.counts) / np.sqrt(2 * np.maximum(self.counts, 1))


def choose_detector_row_count(feature_count: int) -> int:
    """Return the number of random rows that suffices for a detector of `feature_count` features."""
    row_count = _MAX_ELEMENT_COUNT / max(feature_count, 1)
    return int(np.clip(row_count, _MIN_SUBSAMPLE_ROW_COUNT, _MAX_SUBSAMPLE_ROW_COUNT))


def fit_novelty_detector(
    features: np.ndarray, leaves: np.ndarray, is_full_covariance: bool
) -> NoveltyDetector | None:
    """Return a detector for the (row, feature) `features`, or None if there is too little data.

    The rows must be in random order, and `leaves` has their labels. Correlations are modeled only
    if `is_full_covariance` is true.
    """
    row_count, feature_count = features.shape
    if row_count < _MIN_ROW_COUNT or np.isnan(features).all():
        return None
    is_full_covariance = is_full_covariance and feature_count <= _MAX_CORRELATED_FEATURE_COUNT
    folds = np.arange(row_count) % _FOLD_COUNT
    held_out_deviances = []
    for fold in range(_FOLD_COUNT):
        is_training = folds != fold
        detector = _fit_gaussians(features[is_training], leaves[is_training], is_full_covariance)
        held_out_deviances.append(detector.compute_deviances(features[~is_training]).standardize())
    threshold = np.quantile(
        np.concatenate(held_out_deviances), 1 - _FALSE_POSITIVE_RATE, method="higher"
    )
    detector = _fit_gaussians(features, leaves, is_full_covariance)
    return replace(detector, threshold=float(threshold))


def _fit_gaussians(
    features: np.ndarray, leaves: np.ndarray, is_full_covariance: bool
) -> NoveltyDetector:
    """Return a detector with an infinite threshold, fitted to `features` grouped by `leaves`."""
    row_count, feature_count = features.shape
    _, leaves, leaf_sizes = np.unique(leaves, return_inverse=True, return_counts=True)
    leaf_matrix = csr_array((np.ones(row_count), (leaves, np.arange(row_count))))
    is_observed = ~np.isnan(features)
    observed_counts = leaf_matrix @ is_observed.astype(float)
    means = leaf_matrix @ np.nan_to_num(features) / np.maximum(observed_counts, 1)
    residuals = np.nan_to_num(features - means[leaves])

    pooled_counts = np.maximum(is_observed.sum(axis=0), 1)
    variances = np.sum(residuals**2, axis=0) / pooled_counts + _MIN_VARIANCE
    if is_full_covariance:
        # Correlations are shrunk toward 0 with the weight of one row for each feature.
        shrinkage = feature_count / (row_count + feature_count)
        normalized = residuals / np.sqrt(pooled_counts)
        scatter = normalized.T @ normalized + _MIN_VARIANCE * np.eye(feature_count)
        covariance = (1 - shrinkage) * scatter + shrinkage * np.diag(variances)
        squared_distances = np.sum(residuals @ np.linalg.inv(covariance) * residuals, axis=1)
    else:
        covariance = variances
        squared_distances = np.sum(residuals**2 / variances, axis=1)

    prior_count = _PRIOR_ROW_COUNT * feature_count
    distance_sums = leaf_matrix @ squared_distances
    scales = (distance_sums + prior_count) / (observed_counts.sum(axis=1) + prior_count)
    return NoveltyDetector(leaf_sizes / leaf_sizes.sum(), means, scales, covariance, np.inf)
