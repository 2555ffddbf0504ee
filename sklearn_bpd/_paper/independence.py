"""An independence Metropolis-Hastings sampler, for a smooth density in a few dimensions.

The proposal is a mixture of two Student t distributions that is fitted to the density. Its tails
are heavier than exponential, which keeps runs of rejections short: two or three evaluations of the
density give one effectively independent draw.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

LogDensity = Callable[[np.ndarray], np.ndarray]
"""Maps a (point, dimension) array to the log density of each point."""

# The degrees of freedom of both proposal components.
_DEGREES_OF_FREEDOM = 4.0
# The mixture weight of the defensive component, and its scale relative to the fitted one.
_DEFENSIVE_WEIGHT = 0.2
_DEFENSIVE_SCALE = 1.5
# The finite-difference step for the Hessian.
_HESSIAN_STEP = 0.02
# Bounds the scale of the initial proposal along any direction.
_MAX_SCALE = 3.0
# Bounds the number of Nelder-Mead runs.
_MAX_RESTART_COUNT = 10
# The restarts stop when one improves the log density by less than this.
_MIN_IMPROVEMENT = 0.1
# Bounds the number of burn-in rounds.
_MAX_BURNIN_ROUND_COUNT = 5
# Burn-in ends when the effective sample size per proposal exceeds this.
_MIN_EFFICIENCY = 0.35
# The effective sample size that a covariance estimate needs. Weights are tempered to reach it.
_MIN_EFFECTIVE_SIZE = 40.0


class _Proposal(NamedTuple):
    """A fitted Student t distribution, mixed with a wider, uncorrelated defensive component."""

    center: np.ndarray
    scale_factor: np.ndarray  # a square root of the scale matrix

    def _build_components(self) -> list[tuple[float, np.ndarray]]:
        """Return both components' weights and scale factors. The second covers a curved ridge."""
        defensive_factor = _DEFENSIVE_SCALE * np.diag(np.linalg.norm(self.scale_factor, axis=1))
        return [(1.0 - _DEFENSIVE_WEIGHT, self.scale_factor), (_DEFENSIVE_WEIGHT, defensive_factor)]

    def draw_points(self, point_count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw an array of shape (`point_count`, dimension)."""
        weights, scale_factors = zip(*self._build_components(), strict=True)
        component_indices = rng.choice(len(scale_factors), point_count, p=weights)
        standard_normal = rng.standard_normal((point_count, len(self.center)))
        point_factors = np.array(scale_factors)[component_indices]
        normal = np.einsum("pij,pj->pi", point_factors, standard_normal)
        chi_squared = rng.chisquare(_DEGREES_OF_FREEDOM, (point_count, 1))
        return self.center + normal * np.sqrt(_DEGREES_OF_FREEDOM / chi_squared)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density of `points` (point, dimension), up to a constant."""
        log_density = np.full(len(points), -np.inf)
        power = 0.5 * (_DEGREES_OF_FREEDOM + len(self.center))
        for weight, scale_factor in self._build_components():
            whitened = np.linalg.solve(scale_factor, (points - self.center).T)
            squared_distances = (whitened**2).sum(axis=0)
            log_peak = np.log(weight) - np.linalg.slogdet(scale_factor)[1]
            log_decrease = power * np.log1p(squared_distances / _DEGREES_OF_FREEDOM)
            log_density = np.logaddexp(log_density, log_peak - log_decrease)
        return log_density


def _fit_proposal_to_hessian(log_density: LogDensity, center: np.ndarray) -> _Proposal:
    """Return a proposal at `center`, scaled by the finite-difference Hessian of `log_density`."""
    dimension = len(center)
    steps = _HESSIAN_STEP * np.eye(dimension)
    differences = np.zeros((dimension, dimension))
    for row_sign, column_sign in product((1, -1), repeat=2):
        points = (center + row_sign * steps[:, None] + column_sign * steps).reshape(-1, dimension)
        differences -= row_sign * column_sign * log_density(points).reshape(dimension, dimension)
    eigenvalues, eigenvectors = np.linalg.eigh(differences / (2.0 * _HESSIAN_STEP) ** 2)
    return _Proposal(center, eigenvectors / np.sqrt(np.maximum(eigenvalues, _MAX_SCALE**-2)))


def _fit_proposal_at_mode(log_density: LogDensity, dimension: int) -> _Proposal:
    """Return a proposal with the mode of `log_density` and its curvature there."""
    proposal = _Proposal(np.zeros(dimension), np.eye(dimension))
    best_loss = np.inf
    # A simplex can degenerate on a narrow ridge, so restart with one that follows the curvature.
    for _ in range(_MAX_RESTART_COUNT):
        simplex = proposal.center + np.eye(dimension + 1, dimension) @ proposal.scale_factor.T
        result = minimize(
            lambda point: -log_density(point[None])[0],
            proposal.center,
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "xatol": np.inf, "fatol": 0.02},
        )
        proposal = _fit_proposal_to_hessian(log_density, result.x)
        if result.fun > best_loss - _MIN_IMPROVEMENT:
            break
        best_loss = result.fun
    return proposal


def _run_acceptance_steps(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the index of the chain's current point after each proposal, starting from point 0.

    `log_weights` are the log importance weights of the proposed points, in order.
    """
    # A Python loop is faster over lists than over arrays.
    log_weight_list = log_weights.tolist()
    exponentials = rng.standard_exponential(len(log_weights)).tolist()
    current_index = 0
    indices = []
    for index, exponential in enumerate(exponentials):
        if log_weight_list[index] + exponential >= log_weight_list[current_index]:
            current_index = index
        indices.append(current_index)
    return np.array(indices)


def _compute_effective_size(weights: np.ndarray) -> float:
    """Return the effective sample size of importance `weights`."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _refit_proposal(points: np.ndarray, log_weights: np.ndarray) -> _Proposal:
    """Fit a proposal to the mean and covariance of `points`, under tempered `log_weights`."""
    weights = np.exp(log_weights - log_weights.max())
    while _compute_effective_size(weights) < _MIN_EFFECTIVE_SIZE:
        # The lower bound lets tempering reach points with zero density too.
        log_weights = 0.7 * np.maximum(log_weights - log_weights.max(), -1e6)
        weights = np.exp(log_weights)
    covariance = np.atleast_2d(np.cov(points.T, aweights=weights))
    return _Proposal(weights @ points / weights.sum(), np.linalg.cholesky(covariance))


def _run_burnin(
    log_density: LogDensity,
    proposal: _Proposal,
    chain_count: int,
    burnin_count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, _Proposal, float]:
    """Run `chain_count` chains for `burnin_count` steps.

    Return their final points, the proposal refitted to all proposed points, and the efficiency of
    the original `proposal`: its effective sample size per point.
    """
    # A chain starts at its first proposal whatever its density, so the starts are overdispersed.
    points = proposal.draw_points(chain_count * (burnin_count + 1), rng)
    log_weights = log_density(points) - proposal.compute_log_density(points)
    final_indices = [
        chain_indices[_run_acceptance_steps(log_weights[chain_indices], rng)[-1]]
        for chain_indices in np.arange(len(points)).reshape(chain_count, -1)
    ]
    efficiency = _compute_effective_size(np.exp(log_weights - log_weights.max())) / len(points)
    if len(points) >= 2.0 * _MIN_EFFECTIVE_SIZE:
        proposal = _refit_proposal(points, log_weights)
    return points[final_indices], proposal, efficiency


def run_independence_sampler(
    log_density: LogDensity,
    dimension: int,
    chain_count: int,
    burnin_count: int,
    draw_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return draws from `log_density`, of shape (`chain_count`, `draw_count`, `dimension`).

    The burn-in of `burnin_count` steps is repeated while the proposal is inefficient.
    """
    proposal = _fit_proposal_at_mode(log_density, dimension)
    for _ in range(_MAX_BURNIN_ROUND_COUNT):
        initial_points, proposal, efficiency = _run_burnin(
            log_density, proposal, chain_count, burnin_count, rng
        )
        if efficiency > _MIN_EFFICIENCY:
            break
    chains = []
    for initial_point in initial_points:
        points = np.vstack([initial_point, proposal.draw_points(draw_count, rng)])
        log_weights = log_density(points) - proposal.compute_log_density(points)
        indices = _run_acceptance_steps(log_weights, rng)
        chains.append(points[indices[1:]])
    return np.array(chains)
