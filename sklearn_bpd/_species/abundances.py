"""A flexible species abundance distribution: the expected number of species at each grid node.

The species form a Poisson process. Its log intensity is a smooth curve in the log total rate, plus
the log density of the log odds, which has an interaction with that rate. A linear curve is the
paper's power law, whose slope is minus the discount. A parabola is the Poisson-lognormal model of a
finite species pool. The curve may deviate from both, also below the rarest observed species, and
that uncertainty propagates to the forecasts.

Coefficients have independent normal priors. Arrays of them have the axes (coefficient, draw).
"""

import numpy as np
from scipy.special import expit

from sklearn_bpd._species.grid import LOG_RATE_CENTER, RateGrid

# The curve is a linear term, a quadratic term and a spline. A `_SCALE` is a prior standard
# deviation. The slope at `LOG_RATE_CENTER` is minus a discount with this prior mean.
_MEAN_DISCOUNT = 0.3
_SLOPE_SCALE = 0.7
_CURVATURE_SCALE = 0.1
# Under the spline, the slope is a Brownian motion in the log rate.
_SPLINE_SCALE = 0.5
# The number of spline basis functions that are kept.
_SPLINE_RANK = 18
# The distance in log rate over which a node's weight in choosing them decays by a factor of e.
_SPLINE_WEIGHT_LENGTH = 3.0
# No table identifies rates below this, so the curve is extrapolated linearly from there.
_TAIL_LOG_RATE = -6.0
# A discount of one or more would give the tail an infinite total rate. The tail's discount is
# capped at one by a softplus function with this steepness.
_CAP_STEEPNESS = 8.0

# The log density of the log odds has a term that peaks at equal relative abundance.
_PEAK_SCALE = 1.5
# It also has a Matérn 3/2 Gaussian process.
_MATERN_SCALE = 2.0
_MATERN_LENGTH_SCALE = 1.4
# Its two endpoint nodes, for species that occur at one site only, have separate coefficients.
_ENDPOINT_SCALE = 3.0
_ENDPOINT_MEAN = -2.0

# The interaction of rate and log odds is a Gaussian process with a squared exponential kernel.
_INTERACTION_SCALE = 1.7
_INTERACTION_RATE_LENGTH_SCALE = 3.0
_INTERACTION_ODDS_LENGTH_SCALE = 1.0
# It is constant below this log rate, where species are too rare to identify it.
_MIN_INTERACTION_LOG_RATE = -4.0

# The coefficients of slope, curvature and peak are transformed by `sinh(a * (x + shift)) / a`, with
# this a. The heavy tails cover equally abundant species, and two sites with equal abundances.
_SINH_TAIL_WEIGHT = 2.3
# The shifts favor a concave curve, and similar log odds for all species.
_SINH_SHIFTS = np.array([[0.0], [-0.6], [-0.6]])


def _factor_covariance(covariance: np.ndarray, min_eigenvalue_ratio: float) -> np.ndarray:
    """Return a low-rank factor F such that `F @ F.T` approximates `covariance`.

    Eigenvalues up to `min_eigenvalue_ratio` times the largest are dropped.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    is_kept = eigenvalues > min_eigenvalue_ratio * eigenvalues[-1]
    return eigenvectors[:, is_kept] * np.sqrt(eigenvalues[is_kept])


def _compute_scaled_distances(points: np.ndarray, length_scale: float) -> np.ndarray:
    return np.abs(points[:, None] - points) / length_scale


def _build_curve_basis(log_rates: np.ndarray, tail_index: int) -> np.ndarray:
    """Return the columns for the slope, the curvature and the spline, evaluated at `log_rates`.

    All are linear up to the node `tail_index`.
    """
    knots = log_rates[tail_index + 1 : -1]
    knot_spacings = np.gradient(log_rates)[tail_index + 1 : -1]
    # Each hinge function is zero between its knot and the center.
    hinge_signs = np.where(knots > LOG_RATE_CENTER, 1, -1)
    hinges = np.maximum((log_rates[:, None] - knots) * hinge_signs, 0.0)
    spline = _SPLINE_SCALE * hinges * np.sqrt(knot_spacings)
    # Keep the directions that have the most variance near the center.
    node_weights = np.exp(-np.abs(log_rates - LOG_RATE_CENTER) / _SPLINE_WEIGHT_LENGTH)
    directions = np.linalg.svd(node_weights[:, None] * spline, full_matrices=False).Vh
    slope = _SLOPE_SCALE * (LOG_RATE_CENTER - log_rates)
    curvature = _CURVATURE_SCALE * hinges @ knot_spacings
    return np.column_stack([slope, curvature, spline @ directions[:_SPLINE_RANK].T])


def _build_odds_basis(odds_coordinates: np.ndarray) -> np.ndarray:
    """Return the columns for the peak, both endpoints and the Matérn process.

    They have a row for each of `odds_coordinates`, and are zero at the central node.
    """
    node_count = len(odds_coordinates)
    distances = np.sqrt(3.0) * _compute_scaled_distances(odds_coordinates, _MATERN_LENGTH_SCALE)
    correlations = (1.0 + distances) * np.exp(-distances)
    matern = _MATERN_SCALE * _factor_covariance(correlations, min_eigenvalue_ratio=2e-3)
    peak = _PEAK_SCALE * np.hypot(odds_coordinates, 0.5)
    endpoints = np.zeros((node_count, 2))
    basis = np.column_stack([peak, endpoints, matern])
    basis -= basis[node_count // 2]
    basis[[0, -1]] = 0.0
    basis[0, 1] = _ENDPOINT_SCALE
    basis[-1, 2] = _ENDPOINT_SCALE
    return basis


def _build_interaction_basis(
    points: np.ndarray, length_scale: float, min_eigenvalue_ratio: float
) -> np.ndarray:
    """Return a low-rank factor of a squared exponential kernel with `length_scale` at `points`."""
    correlations = np.exp(-0.5 * _compute_scaled_distances(points, length_scale) ** 2)
    return _factor_covariance(correlations, min_eigenvalue_ratio)


class AbundanceModel:
    """The map from coefficients to the intensity of species on `grid`, and their likelihood.

    The coefficients are ordered: slope, curvature, spline; peak, two endpoints, Matérn process;
    interaction.

    Attributes
    ----------
    coefficient_count : int
    variance_blocks : list of slice
        The coefficients of the spline, the Matérn process and the interaction. Each block has one
        prior variance, which is estimated from the table.
    """

    def __init__(self, grid: RateGrid) -> None:
        self.grid = grid
        log_rates = grid.log_rates

        tail_index = int(np.searchsorted(log_rates, _TAIL_LOG_RATE))
        self._curve_basis = _build_curve_basis(log_rates, tail_index)
        self._curve_mean = (grid.log_widths - _MEAN_DISCOUNT * log_rates)[:, None]
        self._tail_distances = np.maximum(log_rates[tail_index] - log_rates, 0.0)
        # The derivative of the tail's discount with respect to each coefficient of the curve.
        tail_differences = self._curve_basis[tail_index - 1] - self._curve_basis[tail_index]
        self._tail_discount_basis = tail_differences / self._tail_distances[tail_index - 1]

        self._odds_basis = _build_odds_basis(grid.odds_coordinates)
        self._odds_mean = np.zeros((len(self._odds_basis), 1))
        self._odds_mean[[0, -1]] = _ENDPOINT_MEAN

        self._interaction_rate_basis = _INTERACTION_SCALE * _build_interaction_basis(
            np.maximum(log_rates, _MIN_INTERACTION_LOG_RATE),
            _INTERACTION_RATE_LENGTH_SCALE,
            min_eigenvalue_ratio=3e-3,
        )
        self._interaction_odds_basis = _build_interaction_basis(
            grid.odds_coordinates, _INTERACTION_ODDS_LENGTH_SCALE, min_eigenvalue_ratio=1e-2
        )

        odds_start = self._curve_basis.shape[1]
        interaction_start = odds_start + self._odds_basis.shape[1]
        interaction_count = (
            self._interaction_rate_basis.shape[1] * self._interaction_odds_basis.shape[1]
        )
        self.coefficient_count = interaction_start + interaction_count
        self._split_indices = [odds_start, interaction_start]
        self._sinh_indices = [0, 1, odds_start]
        self.variance_blocks = [
            slice(2, odds_start),
            slice(odds_start + 3, interaction_start),
            slice(interaction_start, None),
        ]

    def _compute_sinh_arguments(self, coefficients: np.ndarray) -> np.ndarray:
        return _SINH_TAIL_WEIGHT * (coefficients[self._sinh_indices] + _SINH_SHIFTS)

    def _compute_rate_intensity(
        self, curve_coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the intensity (total rate, draw) that `curve_coefficients` define.

        It is scaled to one observed species. Also return, for each draw, the derivative of the
        softplus function that caps the tail's discount.
        """
        tail_discounts = _MEAN_DISCOUNT + self._tail_discount_basis @ curve_coefficients
        scaled_excess = _CAP_STEEPNESS * (tail_discounts - 1.0)
        discount_reductions = np.logaddexp(0.0, scaled_excess) / _CAP_STEEPNESS
        tail_correction = np.outer(self._tail_distances, discount_reductions)
        log_intensity = self._curve_basis @ curve_coefficients + self._curve_mean - tail_correction
        intensity = np.exp(log_intensity - log_intensity.max(axis=0))
        intensity /= self.grid.detection_probabilities @ intensity
        return intensity, expit(scaled_excess)

    def _compute_odds_probabilities(
        self, odds_coefficients: np.ndarray, interaction_coefficients: np.ndarray
    ) -> np.ndarray:
        """Return the probability of each log odds given the total rate, over the grid.

        It is a softmax of the main effect, from `odds_coefficients`, plus the interaction, from
        `interaction_coefficients`.
        """
        rate_rank = self._interaction_rate_basis.shape[1]
        draw_count = odds_coefficients.shape[1]
        by_rate_factor = interaction_coefficients.reshape(rate_rank, -1, draw_count)
        by_rate_factor = self._interaction_odds_basis @ by_rate_factor
        logits = self._interaction_rate_basis @ by_rate_factor.reshape(rate_rank, -1)
        logits = logits.reshape(*self.grid.shape, -1)
        main_effect = self._odds_basis @ odds_coefficients + self._odds_mean
        logits += main_effect - main_effect.max(axis=0)
        probabilities = np.exp(logits, out=logits)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def _compute_factors(
        self, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rate intensity, odds probabilities and cap derivatives at `coefficients`."""
        transformed = coefficients.copy()
        sinh_arguments = self._compute_sinh_arguments(coefficients)
        transformed[self._sinh_indices] = np.sinh(sinh_arguments) / _SINH_TAIL_WEIGHT
        curve_coefficients, odds_coefficients, interaction_coefficients = np.split(
            transformed, self._split_indices
        )
        rate_intensity, cap_derivatives = self._compute_rate_intensity(curve_coefficients)
        odds_probabilities = self._compute_odds_probabilities(
            odds_coefficients, interaction_coefficients
        )
        return rate_intensity, odds_probabilities, cap_derivatives

    def compute_intensity(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the expected number of species at each node, per observed species.

        `coefficients` has shape (coefficient, draw), and the result (total rate, log odds, draw).
        """
        rate_intensity, odds_probabilities, _ = self._compute_factors(coefficients)
        return odds_probabilities * rate_intensity[:, None]

    def compute_log_likelihood(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log likelihood of each column of `coefficients`, and its gradient.

        The likelihood is conditional on the number of observed species, and omits a constant.
        """
        grid = self.grid
        draw_count = coefficients.shape[1]
        rate_intensity, odds_probabilities, cap_derivatives = self._compute_factors(coefficients)
        intensity = odds_probabilities * rate_intensity[:, None]
        bin_likelihoods = grid.sum_over_nodes(intensity)

        # The gradient with respect to a node's log intensity is a residual: the posterior number
        # of observed species at that node, minus the number that the model expects.
        posterior_counts = grid.sum_over_bins(grid.bin_frequencies[:, None] / bin_likelihoods)
        posterior_counts *= intensity
        posterior_rate_counts = posterior_counts.sum(axis=1)
        species_count = grid.bin_frequencies.sum()
        expected_counts = species_count * grid.detection_probabilities[:, None] * rate_intensity
        rate_residuals = posterior_rate_counts - expected_counts
        odds_residuals = posterior_counts - odds_probabilities * posterior_rate_counts[:, None]

        tail_residuals = self._tail_distances @ rate_residuals
        cap_gradient = np.outer(self._tail_discount_basis, cap_derivatives * tail_residuals)
        curve_gradient = self._curve_basis.T @ rate_residuals - cap_gradient
        odds_gradient = self._odds_basis.T @ odds_residuals.sum(axis=0)
        by_rate_factor = self._interaction_rate_basis.T @ odds_residuals.reshape(grid.shape[0], -1)
        by_rate_factor = by_rate_factor.reshape(len(by_rate_factor), -1, draw_count)
        interaction_gradients = self._interaction_odds_basis.T @ by_rate_factor

        gradient = np.vstack([curve_gradient, odds_gradient, *interaction_gradients])
        gradient[self._sinh_indices] *= np.cosh(self._compute_sinh_arguments(coefficients))
        return grid.bin_frequencies @ np.log(bin_likelihoods), gradient
