"""The three integrals on which all quantities of the prior depend: φ(u), m_u and Z."""

import math

from sklearn_bpd._model.priors.bivariate.grid import (
    COARSE_RESOLUTION,
    Resolution,
    build_grid,
    compute_grid_node,
)
from sklearn_bpd._model.priors.bivariate.jumps import (
    JumpParameters,
    compute_jump_derivatives,
    compute_log_copula_factor,
    compute_log_count_factor,
    compute_log_jump_density,
    compute_v_and_p,
    find_jump_mode,
)
from sklearn_bpd._model.priors.elementary import (
    add_to_sum,
    compute_exp_and_expm1,
    compute_unit_log1p,
)
from sklearn_bpd._model.priors.log_concave import intersect_tangent
from sklearn_bpd._utils.jit import inner

# The width of a knot, in standard deviations of the beta distribution that approximates its factor.
_KNOT_WIDTH = 2.0
# Bounds the width of the count factor's knot. For a large cluster with rows in one sample only,
# that factor decays double-exponentially, which is faster than its standard deviation implies.
_MAX_COUNT_KNOT_WIDTH = 1.0
# Replaces σ = 0, so that log φ / σ evaluates to its limit.
_MIN_DISCOUNT = 1e-100
# The step in asinh(u / width) of the integral for Z.
_NORMALIZER_STEP = 0.18
# That integral ends at this node count, or at a term whose relative size is below the tolerance.
_MAX_NORMALIZER_NODE_COUNT = 200
_NORMALIZER_TOLERANCE = 1e-10


@inner
def compute_laplace_moments(
    discount: float, dependence: float, u: float
) -> tuple[float, float, float, float]:
    """Return log φ(`u`) / σ, which stays finite at σ = 0, m_u(1, 0), m_u(0, 1) and m_u(1, 1)."""
    discount = max(discount, _MIN_DISCOUNT)
    max_step, max_log_decrease = COARSE_RESOLUTION
    scale = 1.0 / dependence
    copula_width = _KNOT_WIDTH * 1.4 * scale / math.sqrt(1.0 + 0.5 * discount * scale)
    knots = (0.0, _KNOT_WIDTH * 1.4, u, copula_width)
    half_range = max_log_decrease * scale
    # The moments' integrands extend from u toward zero while the copula decays slower than v grows.
    extension = min(abs(u), max_log_decrease / max(dependence - 1.0, 1e-9))
    lower = u - half_range - (extension if u > 0.0 else 0.0)
    upper = u + half_range + (extension if u < 0.0 else 0.0)
    start, step, node_count = build_grid(knots, lower, upper, max_step)

    weight_sum = expm1_sum = sum_10 = sum_01 = sum_11 = 0.0
    for node in range(node_count):
        y, jacobian = compute_grid_node(knots, start + step * node)
        abs_x = abs(y - u)
        # min(p, 1 − p) / max(p, 1 − p), and the same for v.
        p_ratio = compute_exp_and_expm1(-dependence * abs_x)[0]
        v_ratio = compute_exp_and_expm1(-abs(y))[0]
        weight = jacobian * p_ratio / ((1.0 + p_ratio) * (1.0 + p_ratio))
        # log(e^(u/2) p^(1/a) + e^(−u/2) (1 − p)^(1/a)) − |u| / 2
        log_sum = (
            0.5 * (abs(y) - abs_x - abs(u))
            + compute_unit_log1p(v_ratio)
            - scale * compute_unit_log1p(p_ratio)
        )
        tilt, tilt_minus_one = compute_exp_and_expm1(discount * log_sum)
        larger_fraction = 1.0 / (1.0 + v_ratio)
        larger_term = weight * tilt * larger_fraction
        smaller_term = larger_term * v_ratio
        weight_sum = add_to_sum(weight_sum, weight)
        expm1_sum = add_to_sum(expm1_sum, weight * tilt_minus_one)
        sum_10 = add_to_sum(sum_10, larger_term if y > 0.0 else smaller_term)
        sum_01 = add_to_sum(sum_01, smaller_term if y > 0.0 else larger_term)
        sum_11 = add_to_sum(sum_11, smaller_term * larger_fraction)
    # log φ − σ |u| / 2
    shifted_log_phi = math.log1p(discount * scale) + math.log1p(expm1_sum / weight_sum)
    total = sum_10 + sum_01
    scaled_log_phi = 0.5 * abs(u) + shifted_log_phi / discount
    return scaled_log_phi, sum_10 / total, sum_01 / total, sum_11 / total


@inner
def compute_jump_moments(
    jump: JumpParameters, resolution: Resolution
) -> tuple[float, float, float, float]:
    """Return log(φ(u) m_u(n1, n2)) and the conditional means of v, 1 - v and v(1 - v).

    `jump` must describe a cluster with at least one row. `resolution` sets the grid's accuracy.
    """
    max_step, max_log_decrease = resolution
    discount, dependence, u, n1, n2 = jump
    mode, _, width = find_jump_mode(jump)
    v, p = compute_v_and_p(jump, mode)
    log_peak = compute_log_jump_density(jump, mode)
    log_cutoff = log_peak - max_log_decrease
    lower, _ = intersect_tangent(
        compute_log_jump_density, compute_jump_derivatives, jump, mode, -5.0 * width, log_cutoff
    )
    upper, _ = intersect_tangent(
        compute_log_jump_density, compute_jump_derivatives, jump, mode, 5.0 * width, log_cutoff
    )
    # Near the mode, each factor is a tilted Beta(alpha, beta) kernel. A shape below 1 indicates an
    # exponential tail, whose knot lies where that shape would equal 1.
    count_power = n1 + n2 - discount
    copula_power = 2.0 + discount / dependence
    count_alpha = max(count_power * v, 1.0)
    count_beta = max(count_power * (1.0 - v), 1.0)
    copula_alpha = max(copula_power * p, 1.0)
    copula_beta = max(copula_power * (1.0 - p), 1.0)
    knots = (
        math.log(count_alpha / count_beta),
        min(_KNOT_WIDTH * math.sqrt(1.0 / count_alpha + 1.0 / count_beta), _MAX_COUNT_KNOT_WIDTH),
        u + math.log(copula_alpha / copula_beta) / dependence,
        _KNOT_WIDTH * math.sqrt(1.0 / copula_alpha + 1.0 / copula_beta) / dependence,
    )
    start, step, node_count = build_grid(knots, lower, upper, max_step)

    sum_10 = sum_01 = sum_11 = 0.0
    for node in range(node_count):
        y, jacobian = compute_grid_node(knots, start + step * node)
        abs_ax = dependence * abs(y - u)
        # min(v, 1 − v) / max(v, 1 − v)
        v_ratio = compute_exp_and_expm1(-abs(y))[0]
        log_cosh_y = 0.5 * abs(y) + compute_unit_log1p(v_ratio)
        log_density = compute_log_count_factor(discount, n1, n2, y, log_cosh_y)
        log_cosh_ax = 0.5 * abs_ax + compute_unit_log1p(compute_exp_and_expm1(-abs_ax)[0])
        log_density += compute_log_copula_factor(discount, dependence, log_cosh_ax)
        larger_fraction = 1.0 / (1.0 + v_ratio)
        larger_term = jacobian * compute_exp_and_expm1(log_density - log_peak)[0] * larger_fraction
        smaller_term = larger_term * v_ratio
        sum_10 = add_to_sum(sum_10, larger_term if y > 0.0 else smaller_term)
        sum_01 = add_to_sum(sum_01, smaller_term if y > 0.0 else larger_term)
        sum_11 = add_to_sum(sum_11, smaller_term * larger_fraction)
    total = sum_10 + sum_01
    log_moment = log_peak + math.log((dependence + discount) * step * total)
    return log_moment, sum_10 / total, sum_01 / total, sum_11 / total


@inner
def compute_normalizer(
    discount: float, concentration: float, dependence: float
) -> tuple[float, float]:
    """Return log(Z Γ(θ+1)²) and the correlation of the two random measures.

    Z sums over the two partitions of one row from each sample: the rows are tied (in one cluster)
    or separate.
    """
    new_cluster_weight = 2.0 * concentration + discount
    scaled_log_phi_0, moment_10, moment_01, moment_11 = compute_laplace_moments(
        discount, dependence, 0.0
    )
    # The second derivative of log φ / σ at u = 0. The peak is narrower when θ is large.
    curvature = (1.0 - discount) * moment_11 + 0.25 * discount
    width = 1.5 / math.sqrt(curvature * (2.0 * max(concentration, 0.0) + 4.0 * curvature))
    # The integrands are even in u, so sum over u >= 0 with half weight at u = 0, where
    # m_u(1, 0) = m_u(0, 1) = 1/2.
    tied_sum = 0.5 * moment_11
    separate_sum = 0.125
    for node in range(1, _MAX_NORMALIZER_NODE_COUNT):
        exp_t = math.exp(_NORMALIZER_STEP * node)
        u = 0.5 * width * (exp_t - 1.0 / exp_t)
        scaled_log_phi, moment_10, moment_01, moment_11 = compute_laplace_moments(
            discount, dependence, u
        )
        cosh_t = 0.5 * (exp_t + 1.0 / exp_t)
        weight = cosh_t * math.exp(2.0 * concentration * (scaled_log_phi_0 - scaled_log_phi))
        tied_sum += weight * moment_11
        separate_sum += weight * moment_10 * moment_01
        if weight * moment_01 < _NORMALIZER_TOLERANCE * separate_sum:
            break
    node_weight = 2.0 * width * _NORMALIZER_STEP
    total = node_weight * ((1.0 - discount) * tied_sum + new_cluster_weight * separate_sum)
    # By the same symmetry, the probability of a tie within a sample needs no other moment.
    within_sum = (1.0 - discount - concentration) * tied_sum + new_cluster_weight * separate_sum
    log_normalizer = math.log(total) - 2.0 * concentration * scaled_log_phi_0
    return log_normalizer, (concentration + 1.0) * tied_sum / within_sum
