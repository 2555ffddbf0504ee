"""Student t components, as Gaussian scale mixtures with a latent weight for each row.

A row of weight w has its component's covariance divided by w, and w ~ Gamma(df/2, rate df/2).
The degrees of freedom df are common to all components. Their inverse is uniform on
(0, `MAX_INVERSE_DOF`); zero denotes Gaussian components.
"""

import math

import numpy as np
from numpy.random import Generator

from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner

# The upper bound on 1/df.
MAX_INVERSE_DOF = 0.5
# The lower bound on a learned 1/df.
_MIN_INVERSE_DOF = 1e-4
# The value of 1/df that a chain starts from.
INITIAL_INVERSE_DOF = 0.1
# Metropolis steps in one update of 1/df.
_STEP_COUNT = 4
# The lower bound on a chi-square draw, which can underflow to zero at few degrees of freedom.
MIN_CHI_SQUARE = 1e-100


@inner
def _compute_log_likelihood(
    squared_distances: np.ndarray, row_count: int, column_count: int, inverse_dof: float
) -> float:
    """Return the log likelihood of `inverse_dof`, with the row weights integrated out."""
    log_kernels = simd.broadcast(0.0)
    for block in range(simd.count_blocks(row_count)):
        log_kernels += simd.log(1.0 + inverse_dof * simd.load(squared_distances, (block,)))
    half_df = 0.5 / inverse_dof
    half_dimension = 0.5 * column_count
    log_constant = math.lgamma(half_df + half_dimension) - math.lgamma(half_df)
    log_constant -= half_dimension * math.log(half_df)
    return row_count * log_constant - (half_df + half_dimension) * simd.reduce_sum(log_kernels)


@inner
def resample_row_weights(
    row_weights: np.ndarray,
    squared_distances: np.ndarray,
    row_count: int,
    column_count: int,
    inverse_dof: float,
    rng: Generator,
) -> tuple[float, float]:
    """Update `inverse_dof` with the weights integrated out, then resample `row_weights` in place.

    `squared_distances` (block of rows, lane) holds the squared Mahalanobis distances of
    `row_count` rows under drawn component parameters, padded with zeros.

    Returns the new `inverse_dof`, and the log of the weights' density times their factors in the
    likelihood.
    """
    step_size = 2.0 / math.sqrt(row_count * column_count)
    current = _compute_log_likelihood(squared_distances, row_count, column_count, inverse_dof)
    for _ in range(_STEP_COUNT):
        # The step size is random, because the initial value can be far from the posterior mode.
        proposal = inverse_dof + rng.standard_normal() * step_size * math.exp(rng.standard_normal())
        if _MIN_INVERSE_DOF < proposal < MAX_INVERSE_DOF:
            proposed = _compute_log_likelihood(squared_distances, row_count, column_count, proposal)
            if math.log(rng.random()) < proposed - current:
                inverse_dof = proposal
                current = proposed

    df = 1.0 / inverse_dof
    shape = 0.5 * (df + column_count)
    weight_sum = 0.0
    # A running product needs a logarithm only when it approaches overflow or underflow.
    product = 1.0
    log_product = 0.0
    for row in range(row_count):
        squared_distance = squared_distances[simd.locate_lane(row)]
        weight = 2.0 * rng.standard_gamma(shape) / (df + squared_distance)
        row_weights[row] = weight
        weight_sum += weight
        product *= weight
        if not 1e-100 < product < 1e100:
            log_product += math.log(product)
            product = 1.0
    log_product += math.log(product)
    # Each weight's density is relative to its maximum, which is unbounded as df increases.
    return inverse_dof, shape * log_product + 0.5 * df * (row_count - weight_sum)


@inline
def compute_t_log_kernel(
    squared_distance: simd.Lanes, df: simd.Lanes, dimension: int
) -> simd.Lanes:
    """Return the log density of a t in `dimension` columns, without its normalizing constant."""
    return -0.5 * (df + dimension) * simd.log(1.0 + squared_distance / df)


def compute_predictive_df(df: np.ndarray, inverse_dof: float) -> np.ndarray:
    """Return the degrees of freedom of the t that approximates a component's predictive.

    It combines `df`, from the uncertainty of the scale, with the component's `inverse_dof`. It is
    exact for Gaussian components, and otherwise matches the kurtosis to first order.
    """
    return 1.0 / (1.0 / df + inverse_dof)


def draw_t_scale_factors(df: np.ndarray, rng: Generator) -> np.ndarray:
    """Draw factors that convert standard normal draws to t draws with `df` degrees of freedom."""
    return np.sqrt(df / np.maximum(rng.chisquare(df), MIN_CHI_SQUARE))
