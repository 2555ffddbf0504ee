"""Cluster proportions of groups of subjects. Tests and intervals come from one regression."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from sklearn_bpd._comparison.p_values import list_group_pairs
from sklearn_bpd._comparison.proportions import PROPORTION_DRAW_COUNT, Proportions
from sklearn_bpd._comparison.quasi_binomial import (
    ProportionFit,
    convert_to_angles,
    convert_to_proportions,
    fit_proportions,
)
from sklearn_bpd._comparison.regression import Differences
from sklearn_bpd._input.design import Design

# In ratios, a proportion is at least that of this many rows of the whole study.
_MIN_ROW_COUNT = 0.25
# Anscombe's pseudocount, which makes the arcsine of a count nearly unbiased.
_DRAW_PSEUDOCOUNT = 3 / 8
# Bounds the samples of a group from which the correlations between clusters are estimated.
_MAX_CORRELATED_SAMPLE_COUNT = 100
# Bounds the log odds ratio that the uncertainty of a cluster's size adds to a confidence region.
_MAX_LOG_ODDS_RATIO = 9
# Points on the unit sphere. They include (1, 0, 0) and (-1, 0, 0), on which the test depends.
_LONGITUDES, _LATITUDES = np.reshape(
    np.meshgrid(np.linspace(0, 2 * np.pi, 24, endpoint=False), np.linspace(-1.2, 1.2, 7)),
    (2, -1, 1),
)
_SPHERE_POINTS = (
    np.cos(_LATITUDES) * np.cos(_LONGITUDES),
    np.cos(_LATITUDES) * np.sin(_LONGITUDES),
    np.sin(_LATITUDES),
)


@dataclass(frozen=True, eq=False)
class SubjectProportions(Proportions):
    """Mean proportions whose intervals invert the test.

    An interval is the range of an effect over the confidence region of the two groups' means. So it
    excludes 0 exactly when the p-value is below 1 minus its level.
    """

    fit: ProportionFit
    angle_differences: Differences
    # (cluster,): the standard deviation of a shift in log odds that is common to all groups
    size_deviations: np.ndarray
    min_proportion: float  # bounds the proportions in a ratio

    @cached_property
    def _covariances(self) -> np.ndarray:
        """The (cluster, group, group) covariances of the angles."""
        return self.fit.angles.covariances.sum(axis=1)

    def estimate_pair_effects(self, pair: int, interval: float) -> dict[str, np.ndarray]:
        """Return the effects as in the base class, with bounds from the confidence region."""
        first, second = (groups[pair] for groups in list_group_pairs(self.means.shape[1]))
        means = self.means.T[[first, second]]
        region = self._compute_confidence_region(pair, interval)
        log_means = np.log2(means.clip(self.min_proportion))
        log_region = np.log2(region.clip(self.min_proportion))
        return {
            "difference": _compute_difference_range(means, region),
            "log2_ratio": _compute_difference_range(log_means, log_region),
        }

    def _compute_confidence_region(self, pair: int, interval: float) -> np.ndarray:
        """Return the (2, point, cluster) proportions on the region's boundary at `interval`."""
        first, second = (groups[pair] for groups in list_group_pairs(self.means.shape[1]))
        standard_errors = self.angle_differences.standard_errors[:, pair]
        radius = stdtrit(self.angle_differences.degrees_of_freedom[:, pair], (1 + interval) / 2)
        # The independent axes are the difference of the angles, a shift common to both, and the
        # cluster's size.
        difference_steps, shift_steps, size_steps = (axis * radius for axis in _SPHERE_POINTS)
        first_variances = self._covariances[:, first, first]
        first_slopes = (self._covariances[:, first, second] - first_variances) / standard_errors
        shift_deviations = np.sqrt(np.maximum(first_variances - first_slopes**2, 0.0))
        first_offsets = difference_steps * first_slopes + shift_steps * shift_deviations
        second_offsets = first_offsets + difference_steps * standard_errors

        angles = self.fit.angles.values
        region = convert_to_proportions(
            np.array([angles[:, first] + first_offsets, angles[:, second] + second_offsets])
        )
        log_odds_ratios = size_steps * self.size_deviations
        log_odds_ratios = np.clip(log_odds_ratios, -_MAX_LOG_ODDS_RATIO, _MAX_LOG_ODDS_RATIO)
        return _apply_odds_ratios(region, np.exp(log_odds_ratios))


def _compute_difference_range(estimates: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Return the second of two `estimates` minus the first, and its extremes over `region`."""
    differences = region[1] - region[0]
    return np.array([estimates[1] - estimates[0], differences.min(axis=0), differences.max(axis=0)])


def estimate_subject_proportions(
    counts: np.ndarray,
    design: Design,
    covariates: np.ndarray | None = None,
    reliabilities: np.ndarray | float = 1.0,
    size_deviations: np.ndarray | None = None,
) -> Proportions:
    """Return the groups' mean proportions and their tests, from (cluster, sample) `counts`.

    `covariates` is the (sample, term) matrix from `encode_covariates`.
    `reliabilities` has the ratio of each cluster's effective sample size to its row count.
    `size_deviations` has the standard deviation of the log of each cluster's total size.
    """
    first, second = list_group_pairs(design.group_count)
    if len(counts) == 1:
        draws = np.ones((PROPORTION_DRAW_COUNT, 1, design.group_count))
        return Proportions(draws[0].copy(), draws, np.ones((1, len(first))))
    if size_deviations is None:
        size_deviations = np.zeros(len(counts))

    depths = counts.sum(axis=0)
    effective_depths = depths * np.reshape(reliabilities, (-1, 1))
    sampling_variances = np.broadcast_to(1 / effective_depths, counts.shape)
    fit = fit_proportions(design, covariates, counts / depths, sampling_variances)
    means = fit.means / fit.means.sum(axis=0)
    differences = fit.angles.compute_differences(first, second)
    # The pseudocounts differ between groups, and can reverse the sign of a negligible difference.
    has_same_sign = differences.values * (means[:, second] - means[:, first]) > 0
    return SubjectProportions(
        means=means,
        draws=_draw_means(fit, design, size_deviations),
        p_values=np.where(has_same_sign, differences.compute_p_values(), 1.0),
        fit=fit,
        angle_differences=differences,
        size_deviations=size_deviations,
        min_proportion=_MIN_ROW_COUNT / max(depths.sum(), 1.0),
    )


def _draw_means(fit: ProportionFit, design: Design, size_deviations: np.ndarray) -> np.ndarray:
    """Return (draw, cluster, group) mean proportions, from Student t distributions of the angles.

    `size_deviations` is as in `SubjectProportions`.
    """
    rng = np.random.default_rng(0)
    variances, degrees_of_freedom = fit.angles.compute_variances()
    jitter = 1e-9 * variances[..., None] * np.eye(design.group_count)
    cholesky_factors = np.linalg.cholesky(fit.angles.covariances.sum(axis=1) + jitter)
    normals = _draw_correlated_normals(fit.residuals, design, rng)
    errors = (cholesky_factors @ normals).transpose(2, 0, 1)

    # The Wilson-Hilferty approximation gives each group's chi-square from one common quantile.
    scale_normals, size_normals = rng.standard_normal((2, PROPORTION_DRAW_COUNT, len(variances), 1))
    root_variances = 2 / (9 * degrees_of_freedom)
    cube_roots = np.maximum(1 - root_variances + scale_normals * np.sqrt(root_variances), 0.1)
    centers = convert_to_angles(fit.means, _DRAW_PSEUDOCOUNT * variances)
    proportions = convert_to_proportions(centers + errors / cube_roots**1.5).clip(1e-12)
    return _apply_odds_ratios(proportions, np.exp(size_normals * size_deviations[:, None]))


def _draw_correlated_normals(
    residuals: np.ndarray, design: Design, rng: np.random.Generator
) -> np.ndarray:
    """Return (cluster, group, draw) standard normals with the correlations of the `residuals`.

    `residuals` has shape (cluster, sample). The draws are antithetic.
    """
    normals = []
    for group in range(design.group_count):
        group_residuals = residuals[:, design.sample_group == group]
        loadings = group_residuals[:, :_MAX_CORRELATED_SAMPLE_COUNT] + 1e-9
        loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
        draws = loadings @ rng.standard_normal((loadings.shape[1], PROPORTION_DRAW_COUNT // 2))
        normals.append(np.hstack([draws, -draws]))
    return np.stack(normals, axis=1)


def _apply_odds_ratios(proportions: np.ndarray, odds_ratios: np.ndarray) -> np.ndarray:
    """Return `proportions` after their odds, p / (1 - p), are multiplied by `odds_ratios`."""
    return proportions * odds_ratios / (1 + proportions * (odds_ratios - 1))
