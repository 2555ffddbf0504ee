"""Elementary functions and random draws.

The polynomial versions of exp and log1p let the compiler vectorize the quadrature loops.
"""

import math

import numpy as np
from numba.extending import register_jitable

from sklearn_bpd._utils.jit import INNER_OPTIONS, inline, inner
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.simd import LOG_2, sum_expm1_series, sum_log_series

# Bounds |x| so that exp(x) is a finite, normal float64.
MAX_EXP_ARGUMENT = 700.0


@inner
def compute_log_cosh(z: float) -> float:
    """Return log(2 cosh(`z`/2)), which equals -log(p(1-p))/2 for p = expit(`z`)."""
    return 0.5 * abs(z) + math.log(1.0 + math.exp(-abs(z)))


@inner
def draw_log_gamma(shape: float, rng: np.random.Generator) -> float:
    """Draw the log of a Gamma(`shape`, 1) variable. A direct draw underflows for small `shape`."""
    return math.log(rng.standard_gamma(shape + 1.0)) + math.log(1.0 - rng.random()) / shape


@inner
def draw_beta(alpha: float, beta: float, rng: np.random.Generator) -> tuple[float, float]:
    """Draw a Beta(`alpha`, `beta`) variable, and return it with its complement."""
    # Both gamma draws can underflow to zero when the shapes are small.
    x = rng.standard_gamma(alpha) + TINY
    y = rng.standard_gamma(beta) + TINY
    return x / (x + y), y / (x + y)


@inline
def compute_exp_and_expm1(x: float) -> tuple[float, float]:
    """Return exp(`x`) and expm1(`x`) to rounding error.

    `x` must be below `MAX_EXP_ARGUMENT`, and is clipped from below at its negative.
    """
    x = x if x > -MAX_EXP_ARGUMENT else -MAX_EXP_ARGUMENT
    binary_exponent = np.floor(x * (1.0 / LOG_2) + 0.5)
    # Build 2**binary_exponent from its IEEE 754 bit pattern.
    biased_exponent = np.int32(binary_exponent) + np.int64(1023)
    power_of_two = np.int64(biased_exponent << 52).view(np.float64)
    correction = power_of_two * sum_expm1_series(x - binary_exponent * LOG_2)
    return power_of_two + correction, (power_of_two - 1.0) + correction


@inline
def compute_unit_log1p(x: float) -> float:
    """Return log(1 + `x`) to rounding error for `x` in [0, 1], by the series of atanh."""
    # Above √2 − 1, factor 2 out of 1 + x to keep the argument of the series small.
    binary_exponent = 1.0 if x > 0.4142 else 0.0
    return binary_exponent * LOG_2 + sum_log_series(
        (x - binary_exponent) / (x + 2.0 + binary_exponent)
    )


@register_jitable(forceinline=True, **{**INNER_OPTIONS, "fastmath": {"reassoc", "nsz"}})
def add_to_sum(total: float, term: float) -> float:
    """Return `total + term`, and allow the compiler to reorder the sum in order to vectorize it."""
    return total + term
