"""The log beta function on SIMD vectors.

A sum of three log gamma functions would lose precision to cancellation at counts in the millions.
"""

from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.simd import Lanes

# The lower bound on the arguments of `compute_log_beta`. The upper bound is 1e22.
MIN_BETA_ARGUMENT = 1e-12
# Added to each argument, so that Stirling's series is accurate.
_ARGUMENT_SHIFT = 6.0


@inline
def sum_weighted_logs(p: Lanes, q: Lanes, p_weight: Lanes, q_weight: Lanes) -> Lanes:
    """Return `p_weight` log `p` + `q_weight` log `q` for p + q = 1, accurate also near 1."""
    p = simd.maximum(p, TINY)
    q = simd.maximum(q, TINY)
    # The second terms correct the rounding error of a probability near 1.
    log_p = simd.log(p) + (1.0 - p - q)
    log_q = simd.log(q) + (1.0 - q - p)
    return p_weight * log_p + q_weight * log_q


@inline
def _compute_rising_factorial(x: Lanes) -> Lanes:
    """Return x (x + 1) … (x + 5)."""
    outer_factors = x * (x + 5.0)
    return outer_factors * (outer_factors + 4.0) * (outer_factors + 6.0)


@inline
def _sum_stirling_series(inverse: Lanes) -> Lanes:
    """Return four terms of Stirling's correction to log Γ(x), at x = 1 / `inverse`."""
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680))))


@inner
def compute_log_beta(first: Lanes, second: Lanes) -> Lanes:
    """Return log B(`first`, `second`), to an absolute error of about 1e-10 or to 13 digits.

    Stirling's series is evaluated at the shifted arguments `a` and `b`.
    """
    a = first + _ARGUMENT_SHIFT
    b = second + _ARGUMENT_SHIFT
    total = a + b
    # One division gives the inverses of `a`, `b` and `total`.
    inverse_product = 1.0 / (a * b * total)
    inverse_total = a * b * inverse_product
    series = _sum_stirling_series(b * total * inverse_product)
    series += _sum_stirling_series(a * total * inverse_product)
    series -= _sum_stirling_series(inverse_total)
    # B(first, second) / B(a, b)
    numerator = _compute_rising_factorial(first + second) * _compute_rising_factorial(a + second)
    denominator = _compute_rising_factorial(first) * _compute_rising_factorial(second)
    shift_ratio = numerator / denominator
    leading_terms = sum_weighted_logs(a * inverse_total, b * inverse_total, a - 0.5, b - 0.5)
    log_factors = 0.5 * simd.log(shift_ratio * shift_ratio * inverse_total)
    return leading_terms + log_factors + series + simd.HALF_LOG_2_PI


@inline
def compute_log_coefficient(shape: Lanes, count: Lanes) -> Lanes:
    """Return the negative binomial's log Γ(`shape` + `count`) − log Γ(`shape`) − log `count`!."""
    return 0.0 - compute_log_beta(shape, count + 1.0) - simd.log(shape + count)
