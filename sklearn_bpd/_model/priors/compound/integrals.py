"""The integrals over z of the compound prior, by the trapezoid rule in t = log z.

σ is the discount and α the dependence. Sample g has a latent variable y_g > 0, and
M(z) = ∏ (1 + z y_g)^(−α) is the Laplace transform of the scores. There are two kinds of integral:

- A component with q_g rows in sample g and |q| in total has the integrand
  z^(|q| − σ) e^(−z) ∏ (1 + z y_g)^(−α − q_g), which is log-concave in t. Its nodes are placed
  around its mode.
- The Laplace exponent is ψ = 1 + σ ∫ z^(−σ) e^(−z) (1 − M(z)) dt / Γ(1 − σ). It uses fixed `nodes`,
  and `log_products`, which holds log ∏ (1 + z y_g) at each. Both have shape (block, lane).
"""

import math

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.priors.hyperpriors import MAX_DEPENDENCE
from sklearn_bpd._model.priors.log_concave import (
    MIN_CURVATURE,
    ModeEstimate,
    draw_log_concave,
    find_mode,
)
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.simd import load, store

# Bounds |log y|. The truncated tail has probability below e^(−30).
MAX_ABS_LOG_Y = 600.0
# The t of the first fixed node. The others follow in decreasing order.
_MAX_NODE_T = 3.6
# The spacing in t of the fixed nodes, and the maximum spacing in a component's integral.
_NODE_SPACING = 0.4
# The fixed nodes end where log(z α Σy) is below minus this. The rest is a geometric series.
_SERIES_LOG_CUTOFF = 15.0
# Enough fixed nodes for the largest y.
_MAX_NODE_COUNT = int((_MAX_NODE_T + MAX_ABS_LOG_Y + _SERIES_LOG_CUTOFF + 20) / _NODE_SPACING)
# A component's integral is truncated where its log integrand is this far below the peak.
_MAX_LOG_DECREASE = 21.0
# Above this t, exp(t) is extrapolated linearly to avoid overflow.
_MAX_EXPONENTIATED_T = 30.0

Integrand = tuple[float, np.ndarray, np.ndarray]
"""The power of z, y, and the powers α + q. Both arrays are (sample block, lane), zero-padded."""


@inner
def compute_log_integrand(integrand: Integrand, t: float) -> float:
    """Return the log of a component's `integrand` at z = exp(`t`)."""
    z_power, y, powers = integrand
    z = math.exp(min(t, _MAX_EXPONENTIATED_T))
    log_terms = simd.broadcast(0.0)
    for block in range(len(y)):
        log_terms += load(powers, (block,)) * simd.log(1.0 + z * load(y, (block,)))
    return z_power * t - z * (1.0 + max(t - _MAX_EXPONENTIATED_T, 0.0)) - simd.reduce_sum(log_terms)


@inner
def _compute_derivatives(integrand: Integrand, t: float) -> tuple[float, float]:
    """Return the slope and the negated second derivative of the log of `integrand` at `t`."""
    z_power, y, powers = integrand
    z = math.exp(min(t, _MAX_EXPONENTIATED_T))
    slope_terms = curvature_terms = simd.broadcast(0.0)
    for block in range(len(y)):
        z_times_y = z * load(y, (block,))
        reciprocal = 1.0 / (1.0 + z_times_y)
        block_terms = load(powers, (block,)) * (z_times_y * reciprocal)
        slope_terms = slope_terms + block_terms
        curvature_terms = curvature_terms + block_terms * reciprocal
    slope = z_power - z - simd.reduce_sum(slope_terms)
    return slope, z + simd.reduce_sum(curvature_terms) + MIN_CURVATURE


@inner
def _find_integrand_mode(integrand: Integrand) -> ModeEstimate:
    """Find the mode of `integrand` in t, starting from its lower bound."""
    z_power, y, powers = integrand
    rate_terms = simd.broadcast(0.0)
    for block in range(len(y)):
        rate_terms += load(powers, (block,)) * load(y, (block,))
    min_t = math.log(z_power / (1.0 + simd.reduce_sum(rate_terms)))
    return find_mode(_compute_derivatives, integrand, min_t, min_t, math.log(z_power))


@inner
def compute_log_integral(integrand: Integrand) -> float:
    """Return the log of the integral of `integrand` over t, summing outward from the mode."""
    mode, _, width = _find_integrand_mode(integrand)
    step = min(0.7 * width, _NODE_SPACING)
    log_peak = compute_log_integrand(integrand, mode)
    total = 1.0
    for direction in (-1.0, 1.0):
        t = mode
        log_ratio = 0.0
        while log_ratio > -_MAX_LOG_DECREASE:
            t += direction * step
            log_ratio = compute_log_integrand(integrand, t) - log_peak
            total += math.exp(log_ratio)
    return log_peak + math.log(step * total)


@inner
def draw_log_z(integrand: Integrand, rng: Generator) -> float:
    """Draw t = log z from the density that is proportional to `integrand`."""
    mode_estimate = _find_integrand_mode(integrand)
    return draw_log_concave(
        compute_log_integrand, _compute_derivatives, integrand, mode_estimate, rng
    )


@inner
def count_node_blocks(y_sum: float) -> int:
    """Return the number of blocks of fixed nodes that are needed when Σy = `y_sum`.

    The count suffices for any α, and for a moderate change in y.
    """
    t_range = _MAX_NODE_T + math.log(1.0 + MAX_DEPENDENCE * y_sum) + _SERIES_LOG_CUTOFF
    return simd.count_blocks(min(int(t_range / _NODE_SPACING), _MAX_NODE_COUNT))


def build_nodes() -> np.ndarray:
    """Return z at the fixed nodes, in decreasing order, with shape (block, lane)."""
    t = _MAX_NODE_T - _NODE_SPACING * np.arange(_MAX_NODE_COUNT + simd.WIDTH)
    return simd.pack_blocks(np.exp(t))


@inline
def _compute_log1p(x: simd.Lanes) -> simd.Lanes:
    """Return log(1 + `x`), with a first-order correction for the rounding error of 1 + `x`."""
    rounded_sum = 1.0 + x
    return simd.log(rounded_sum) + (x - (rounded_sum - 1.0)) / rounded_sum


@inner
def add_sample_log_terms(
    nodes: np.ndarray, y: float, sign: float, log_products: np.ndarray, out: np.ndarray
) -> None:
    """Write `log_products + sign * log(1 + nodes * y)` to `out`, to add or remove one sample."""
    for block in range(len(out)):
        log_product = load(log_products, (block,))
        store(out, (block,), log_product + sign * _compute_log1p(y * load(nodes, (block,))))


@inline
def _compute_node_weights(nodes: np.ndarray, block: int, discount: float) -> simd.Lanes:
    """Return z^(−σ) e^(−z) for one `block` of `nodes`."""
    z = load(nodes, (block,))
    return simd.exp(0.0 - z - discount * simd.log(z))


@inner
def compute_scaled_log_psi(
    nodes: np.ndarray, log_products: np.ndarray, discount: float, dependence: float
) -> float:
    """Return log ψ / σ, which stays finite at σ = 0, from the `log_products` at the `nodes`."""
    total = terms = simd.broadcast(0.0)
    for block in range(len(log_products)):
        laplace_complement = simd.compute_one_minus_exp(dependence * load(log_products, (block,)))
        terms = _compute_node_weights(nodes, block, discount) * laplace_complement
        total += terms
    integral = _finalize_integral(total, terms, discount)  # (ψ − 1) / σ
    return math.log1p(discount * integral) / discount if discount > 0.0 else integral


@inner
def compute_singleton_moment(
    nodes: np.ndarray, log_products: np.ndarray, discount: float, dependence: float, y: float
) -> float:
    """Return ψ times the mean jump fraction of an unoccupied atom, in the sample with this `y`."""
    total = terms = simd.broadcast(0.0)
    for block in range(len(log_products)):
        z_times_y = y * load(nodes, (block,))
        laplace_transform = simd.exp(0.0 - dependence * load(log_products, (block,)))
        terms = _compute_node_weights(nodes, block, discount) * laplace_transform
        terms *= z_times_y / (1.0 + z_times_y)
        total += terms
    return dependence * _finalize_integral(total, terms, discount)


@inline
def _finalize_integral(total: simd.Lanes, last_terms: simd.Lanes, discount: float) -> float:
    """Return an integral over the fixed nodes, divided by Γ(1 − σ).

    `total` is the sum of all blocks of terms, and `last_terms` is the last block. The terms after
    it form a geometric series, which is added in closed form.
    """
    last_term = simd.reduce_sum(simd.select_lane(simd.WIDTH - 1, last_terms, 0.0))
    series_sum = last_term / math.expm1((1.0 - discount) * _NODE_SPACING)
    return (simd.reduce_sum(total) + series_sum) * _NODE_SPACING / math.gamma(1.0 - discount)
