"""The distribution of a cluster's log odds y = logit v, given u and its counts: equation (20).

With x = y - u, the density π_u(x) v^n1 (1-v)^n2 is (a + σ)/φ(u) times a *count factor* in y and a
*copula factor* in x. Both are log-concave if the cluster has at least one row. They are written in
terms of c(z) = log(2 cosh(z/2)).
"""

import math

import numpy as np

from sklearn_bpd._model.priors.elementary import MAX_EXP_ARGUMENT, compute_log_cosh
from sklearn_bpd._model.priors.log_concave import (
    MIN_CURVATURE,
    ModeEstimate,
    draw_log_concave,
    find_mode,
)
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.numerics import TINY

JumpParameters = tuple[float, float, float, float, float]
"""σ, a, u, n1 and n2."""


@inline
def compute_log_count_factor(
    discount: float, n1: float, n2: float, y: float, log_cosh_y: float
) -> float:
    """Return the log of the count factor at `y`, given `log_cosh_y` = c(y)."""
    return 0.5 * (n1 - n2) * y - (n1 + n2 - discount) * log_cosh_y


@inline
def compute_log_copula_factor(discount: float, dependence: float, log_cosh_ax: float) -> float:
    """Return the log of the copula factor, given `log_cosh_ax` = c(ax)."""
    return -(2.0 + discount / dependence) * log_cosh_ax


@inner
def compute_log_jump_density(jump: JumpParameters, y: float) -> float:
    """Return the unnormalized log density of `y` under `jump`: the sum of the two log factors."""
    discount, dependence, u, n1, n2 = jump
    log_count_factor = compute_log_count_factor(discount, n1, n2, y, compute_log_cosh(y))
    log_cosh_ax = compute_log_cosh(dependence * (y - u))
    return log_count_factor + compute_log_copula_factor(discount, dependence, log_cosh_ax)


@inner
def compute_v_and_p(jump: JumpParameters, y: float) -> tuple[float, float]:
    """Return v = expit(`y`) and p = expit(a (`y` - u))."""
    _, dependence, u, _, _ = jump
    v = 1.0 / (1.0 + math.exp(min(-y, MAX_EXP_ARGUMENT)))
    p = 1.0 / (1.0 + math.exp(min(dependence * (u - y), MAX_EXP_ARGUMENT)))
    return v, p


@inner
def compute_jump_derivatives(jump: JumpParameters, y: float) -> tuple[float, float]:
    """Return the slope and the negated second derivative of the log density at `y`."""
    discount, dependence, _, n1, n2 = jump
    v, p = compute_v_and_p(jump, y)
    count_coefficient = n1 + n2 - discount
    copula_coefficient = 2.0 * dependence + discount
    slope = n1 + dependence - count_coefficient * v - copula_coefficient * p
    curvature = count_coefficient * v * (1.0 - v) + dependence * copula_coefficient * p * (1.0 - p)
    return slope, curvature + MIN_CURVATURE


@inner
def find_jump_mode(jump: JumpParameters) -> ModeEstimate:
    """Find the mode of y under `jump`, from a precision-weighted mean of the factors' centers."""
    _, dependence, u, n1, n2 = jump
    margin = 50.0 + 5.0 / dependence
    count_precision = (n1 + 0.5) * (n2 + 0.5) / (n1 + n2 + 1.0)
    copula_precision = 0.5 * dependence * dependence
    weighted_sum = count_precision * math.log((n1 + 0.5) / (n2 + 0.5)) + copula_precision * u
    initial_y = weighted_sum / (count_precision + copula_precision)
    lower = min(u, 0.0) - margin
    upper = max(u, 0.0) + margin
    return find_mode(compute_jump_derivatives, jump, initial_y, lower, upper)


@inner
def draw_occupied_log_odds(jump: JumpParameters, rng: np.random.Generator) -> float:
    """Draw y under `jump`, which must describe a cluster with at least one row."""
    return draw_log_concave(
        compute_log_jump_density, compute_jump_derivatives, jump, find_jump_mode(jump), rng
    )


@inner
def draw_unoccupied_log_odds(
    discount: float, dependence: float, u: float, rng: np.random.Generator
) -> float:
    """Draw y for an atom with no rows, whose x has the density π_u, by rejection sampling.

    The bound (A + B)^σ <= A^σ + B^σ gives an envelope under which p is a mixture of two beta
    distributions. Its acceptance rate is at least 1/2.
    """
    mixture_weight = 1.0 / (1.0 + math.exp(min(-discount * u, MAX_EXP_ARGUMENT)))
    while True:
        # TINY keeps p below 1 when the uniform draw is zero.
        log_p = math.log(1.0 - rng.random()) / (1.0 + discount / dependence) - TINY
        x = (log_p - math.log(-math.expm1(log_p))) / dependence
        y = u + x if rng.random() < mixture_weight else u - x
        uniform = rng.random()
        log_acceptance = discount * compute_log_cosh(y) - compute_log_cosh(discount * y)
        if not uniform > math.exp(log_acceptance):
            return y
