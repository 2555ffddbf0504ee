"""Posterior draws of an `AbundanceModel`, by Hamiltonian Monte Carlo (HMC) from its mode.

The chains are the columns of one array, so NumPy updates them all at once.
"""

import math

import numpy as np

from sklearn_bpd._species.abundances import AbundanceModel

_CHAIN_COUNT = 16
_WARMUP_ITERATION_COUNT = 40
_DRAWS_PER_CHAIN = 32
# The number of iterations per stored draw.
_THINNING = 3
# With the negative Hessian as the mass matrix, this integration time is about a third of a period.
_TRAJECTORY_LENGTH = 2.0
# Bounds the cost of one trajectory when the step size is small.
_MAX_LEAPFROG_STEPS = 16
_INITIAL_STEP_SIZE = 0.15
_TARGET_ACCEPTANCE_RATE = 0.8
# The warmup iterations at which the mass matrix is estimated again.
_MASS_MATRIX_UPDATE_ITERATIONS = (8, 20)

_MAX_NEWTON_ITERATIONS = 100
# The prior variances stay at one during this many Newton iterations.
_FIXED_VARIANCE_ITERATIONS = 3
# Newton's method stops when the log density and every log variance change by less than this.
_NEWTON_TOLERANCE = 0.05
# The fractions of a Newton step that the line search tries. The last is the current point.
_LINE_SEARCH_FRACTIONS = np.append(0.5 ** np.arange(15), 0.0)
_FINITE_DIFFERENCE_STEP = 1e-5
# A block's prior variance is shrunk to one with the weight of this many identified coefficients.
_VARIANCE_PRIOR_WEIGHT = 6.0


class _Posterior:
    """The likelihood of `model`, times a normal prior whose variances are estimated."""

    def __init__(self, model: AbundanceModel) -> None:
        self.model = model
        self.prior_variances = np.ones(model.coefficient_count)

    def compute_log_density(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density of each column of `points` (-inf on overflow) and its gradient."""
        log_densities, gradients = self.model.compute_log_likelihood(points)
        penalty_gradients = points / self.prior_variances[:, None]
        log_densities -= 0.5 * (penalty_gradients * points).sum(axis=0)
        is_finite = np.isfinite(log_densities + gradients.sum(axis=0))
        return np.where(is_finite, log_densities, -np.inf), gradients - penalty_gradients

    def estimate_covariance(
        self, points: np.ndarray, reflect_eigenvalues: bool = False
    ) -> np.ndarray:
        """Return the inverse of the negative Hessian, averaged over the columns of `points`.

        Negative eigenvalues of the likelihood's information are set to zero, so the result is no
        wider than the prior. With `reflect_eigenvalues` they are replaced by their absolute
        values, which far from the mode indicate how short a step must be.
        """
        coefficient_count, point_count = points.shape
        # The last column is zero, and gives the gradient at the point itself.
        perturbations = _FINITE_DIFFERENCE_STEP * np.eye(coefficient_count, coefficient_count + 1)
        information = np.zeros((coefficient_count, coefficient_count))
        for point in points.T:
            _, gradients = self.model.compute_log_likelihood(point[:, None] + perturbations)
            differences = gradients[:, -1:] - gradients[:, :-1]
            information += differences / (_FINITE_DIFFERENCE_STEP * point_count)
        eigenvalues, eigenvectors = np.linalg.eigh(0.5 * (information + information.T))
        eigenvalues = np.abs(eigenvalues) if reflect_eigenvalues else np.maximum(eigenvalues, 0.0)
        information = (eigenvectors * eigenvalues) @ eigenvectors.T
        return np.linalg.inv(information + np.diag(1.0 / self.prior_variances))

    def update_prior_variances(self, mode: np.ndarray, covariance: np.ndarray) -> float:
        """Apply MacKay's evidence update to the prior variance of each block.

        `mode` and `covariance` are the Laplace approximation of the posterior. Return the largest
        absolute change of a log variance.
        """
        previous_variances = self.prior_variances.copy()
        effective_dof = 1.0 - np.diag(covariance) / previous_variances
        for block in self.model.variance_blocks:
            sum_of_squares = mode[block] @ mode[block] + _VARIANCE_PRIOR_WEIGHT
            block_dof = effective_dof[block].sum() + _VARIANCE_PRIOR_WEIGHT
            self.prior_variances[block] = sum_of_squares / block_dof
        return float(np.abs(np.log(self.prior_variances / previous_variances)).max())


def _find_mode(posterior: _Posterior) -> np.ndarray:
    """Return the mode (coefficient, 1) by Newton's method, and fit `posterior.prior_variances`."""
    mode = np.zeros((posterior.model.coefficient_count, 1))
    for iteration in range(_MAX_NEWTON_ITERATIONS):
        covariance = posterior.estimate_covariance(mode, reflect_eigenvalues=True)
        _, gradient = posterior.compute_log_density(mode)
        candidates = mode + (covariance @ gradient) * _LINE_SEARCH_FRACTIONS
        log_densities, _ = posterior.compute_log_density(candidates)
        mode = candidates[:, [log_densities.argmax()]]
        if iteration >= _FIXED_VARIANCE_ITERATIONS:
            variance_change = posterior.update_prior_variances(mode[:, 0], covariance)
            improvement = log_densities.max() - log_densities[-1]
            if variance_change < _NEWTON_TOLERANCE and improvement < _NEWTON_TOLERANCE:
                break
    return mode


def _run_hmc_iteration(
    posterior: _Posterior,
    points: np.ndarray,
    covariance_factor: np.ndarray,
    step_size: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Propose one leapfrog trajectory from each column of `points`, and accept or reject it.

    `covariance_factor` is the Cholesky factor of the inverse mass matrix, and `step_size` is the
    mean step size. Return the new points and the mean acceptance probability.
    """
    chain_count = points.shape[1]
    # Random step sizes let a chain leave a region of unusually high curvature.
    step_sizes = step_size * rng.uniform(0.4, 1.6, chain_count)
    momenta = rng.standard_normal(points.shape)
    log_densities, gradients = posterior.compute_log_density(points)
    initial_energies = 0.5 * (momenta**2).sum(axis=0) - log_densities

    proposals = points
    for _ in range(min(_MAX_LEAPFROG_STEPS, math.ceil(_TRAJECTORY_LENGTH / step_size))):
        momenta += 0.5 * step_sizes * (covariance_factor.T @ gradients)
        proposals = proposals + step_sizes * (covariance_factor @ momenta)
        log_densities, gradients = posterior.compute_log_density(proposals)
        momenta += 0.5 * step_sizes * (covariance_factor.T @ gradients)

    log_ratios = initial_energies + log_densities - 0.5 * (momenta**2).sum(axis=0)
    acceptance_probabilities = np.nan_to_num(np.exp(np.minimum(log_ratios, 0.0)))
    is_accepted = rng.random(chain_count) < acceptance_probabilities
    return np.where(is_accepted, proposals, points), float(acceptance_probabilities.mean())


# A divergent trajectory overflows, and is rejected.
@np.errstate(all="ignore")
def draw_coefficients(model: AbundanceModel, rng: np.random.Generator) -> np.ndarray:
    """Return posterior draws for `model`, of shape (coefficient, draw), with chains interleaved."""
    posterior = _Posterior(model)
    mode = _find_mode(posterior)
    covariance = posterior.estimate_covariance(mode, reflect_eigenvalues=True)
    covariance_factor = np.linalg.cholesky(covariance)
    points = mode.repeat(_CHAIN_COUNT, axis=1)

    step_size = _INITIAL_STEP_SIZE
    for iteration in range(_WARMUP_ITERATION_COUNT):
        if iteration in _MASS_MATRIX_UPDATE_ITERATIONS:
            covariance_factor = np.linalg.cholesky(posterior.estimate_covariance(points))
        points, acceptance_rate = _run_hmc_iteration(
            posterior, points, covariance_factor, step_size, rng
        )
        # The adaptation decays to zero over the last third of the warmup.
        adaptation_rate = min(1.0, 3.0 * (1.0 - iteration / _WARMUP_ITERATION_COUNT))
        step_size *= math.exp((acceptance_rate - _TARGET_ACCEPTANCE_RATE) * adaptation_rate)

    draws = []
    for _ in range(_DRAWS_PER_CHAIN * _THINNING):
        points, _ = _run_hmc_iteration(posterior, points, covariance_factor, step_size, rng)
        draws.append(points)
    return np.hstack(draws[::_THINNING])
