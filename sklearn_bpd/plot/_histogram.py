"""Kernel density estimates from the histograms of a column, and draws for confidence bands."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

# The number of evenly spaced points in the evaluation grid.
_UNIFORM_GRID_SIZE = 300
# The number of quantile intervals whose ends are added to that grid.
_QUANTILE_GRID_SIZE = 100
# The number of bootstrap draws for a confidence band.
_BOOTSTRAP_DRAW_COUNT = 1000
# The lower bound on a group's total weight as a divisor, since a group may have no observed value.
_MIN_GROUP_SIZE = 1e-9


@dataclass(frozen=True, eq=False)
class Histogram:
    """The binned rows of one column. Subjects are split into folds; without them there is one."""

    edges: np.ndarray
    counts: np.ndarray  # (group, fold, bin): the first and the last bin lie outside the edges

    def compute_quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the quantiles at `probabilities` of the equally weighted mixture of the groups."""
        return np.interp(probabilities, self._compute_edge_cdf(), self.edges)

    def build_grid(self, limits: np.ndarray | None) -> np.ndarray:
        """Return sorted evaluation points within `limits`, by default spanning nearly all rows."""
        quantiles = self.compute_quantiles(np.linspace(0, 1, 1001))
        if limits is None:
            limits = _estimate_robust_limits(quantiles)
        # A uniform grid alone could miss a narrow cluster.
        quantile_grid = quantiles[:: len(quantiles) // _QUANTILE_GRID_SIZE].clip(*limits)
        return np.union1d(np.linspace(limits[0], limits[1], _UNIFORM_GRID_SIZE), quantile_grid)

    def compute_kernels(self, grid: np.ndarray, cluster_std: float) -> np.ndarray:
        """Return the (bin, point) density on `grid` of a row in each bin.

        It is the uniform density on the bin, convolved with a Gaussian kernel. `cluster_std`, the
        within-cluster standard deviation, sets the bandwidth.
        """
        bandwidths = self._compute_bandwidths(cluster_std)
        bin_widths = np.diff(self.edges)
        bins = np.flatnonzero(bin_widths)
        # A repeated edge indicates a point mass, so the bin that starts there gets zero width.
        bin_widths = bin_widths * np.append(True, bin_widths[:-1] > 0)
        # The lower bound prevents cancellation in the difference of the two CDFs.
        half_widths = np.maximum(bin_widths, 1e-4 * bandwidths)[bins, None] / 2
        bin_centers = self.edges[bins] + bin_widths[bins] / 2
        offsets = grid - bin_centers[:, None]
        upper_cdf = ndtr((offsets + half_widths) / bandwidths[bins, None])
        lower_cdf = ndtr((offsets - half_widths) / bandwidths[bins, None])
        kernels = np.zeros((len(self.edges) + 1, len(grid)))
        kernels[bins + 1] = (upper_cdf - lower_cdf) / (2 * half_widths)
        return kernels

    def compute_proportions(self) -> np.ndarray:
        """Return the (group, bin) proportions of the rows, NaN for a group that has no rows."""
        counts = self.counts.sum(axis=1)
        group_sizes = counts.sum(axis=1, keepdims=True)
        return counts / np.where(group_sizes > 0, group_sizes, np.nan)

    def bootstrap_proportions(self, rng: Generator) -> np.ndarray:
        """Return (draw, group, bin) bootstrap draws of `compute_proportions()`.

        They come from a Student t multiplier bootstrap of the folds of subjects, or from a Bayesian
        bootstrap of the rows if a group has only one fold.
        """
        proportions = self.compute_proportions()
        fold_sizes = self.counts.sum(axis=2)
        fold_counts = np.count_nonzero(fold_sizes, axis=1)
        dof = fold_counts[fold_counts > 0].min() - 1
        if dof == 0:
            draw_shape = (_BOOTSTRAP_DRAW_COUNT, *proportions.shape)
            draws = rng.standard_gamma(self.counts.sum(axis=1), draw_shape)
            return draws / np.where(fold_counts > 0, draws.sum(axis=2), np.nan)[..., None]
        residuals = self.counts - fold_sizes[..., None] * proportions[:, None]
        bessel_corrections = np.sqrt(fold_counts / np.maximum(fold_counts - 1, 1))
        scales = bessel_corrections / np.maximum(fold_sizes.sum(axis=1), _MIN_GROUP_SIZE)
        # A fold has the same multiplier in all groups, so that paired subjects' effects cancel.
        multipliers = rng.standard_normal((_BOOTSTRAP_DRAW_COUNT, fold_sizes.shape[1]))
        multipliers /= np.sqrt(rng.chisquare(dof, (_BOOTSTRAP_DRAW_COUNT, 1)) / dof)
        errors = np.einsum("df,gfb,g->dgb", multipliers, residuals, scales, optimize=True)
        return proportions + errors

    def _compute_bandwidths(self, cluster_std: float) -> np.ndarray:
        """Return the bandwidth of each bin between the edges.

        It is Silverman's rule for `cluster_std`, reduced where the density is high, and at least a
        quarter of the bin's width.
        """
        group_sizes = self.counts.sum(axis=(1, 2))
        silverman_factor = group_sizes[group_sizes > 0].min() ** -0.2
        edge_cdf = self._compute_edge_cdf()
        midpoint_cdf = (edge_cdf[1:] + edge_cdf[:-1]) / 2
        upper_quantiles = self.compute_quantiles(midpoint_cdf + silverman_factor / 3)
        lower_quantiles = self.compute_quantiles(midpoint_cdf - silverman_factor / 3)
        bandwidths = np.fmin(cluster_std * silverman_factor, upper_quantiles - lower_quantiles)
        return np.maximum(bandwidths, np.diff(self.edges) / 4)

    def _compute_edge_cdf(self) -> np.ndarray:
        """Return the CDF at `edges` of the equally weighted mixture of the groups."""
        cumulative_sums = np.cumsum(np.nansum(self.compute_proportions(), axis=0))
        return cumulative_sums[:-1] / cumulative_sums[-1]


def _estimate_robust_limits(quantiles: np.ndarray) -> np.ndarray:
    """Return padded axis limits that span nearly all of the evenly spaced `quantiles`.

    Outliers are excluded, because they would compress the other rows into a narrow range.
    """
    lower, upper = np.quantile(quantiles, [0.03, 0.97])
    inliers = quantiles[np.abs(quantiles - (lower + upper) / 2) <= 5 * (upper - lower)]
    limits = np.quantile(inliers, [0.003, 0.997])
    return limits + 0.08 * np.ptp(limits) * np.array([-1, 1])
