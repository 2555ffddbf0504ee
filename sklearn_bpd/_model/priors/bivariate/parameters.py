"""The update of the learned parameters, by delayed acceptance (Christen and Fox, 2005).

Slice sampling runs on a surrogate density, with closed-form approximations of φ and Z. One
Metropolis-Hastings step with the exact values then corrects the update, so the approximations
affect only its acceptance rate.
"""

import math

import numpy as np

from sklearn_bpd._model.priors.bivariate.integrals import (
    compute_laplace_moments,
    compute_normalizer,
)
from sklearn_bpd._model.priors.bivariate.joint import (
    compute_log_jump_terms,
    compute_log_partition_terms,
    compute_unoccupied_shape,
    count_clusters,
)
from sklearn_bpd._model.priors.bivariate.state import TILT_COUNT, PriorRecord, store_moments
from sklearn_bpd._model.priors.elementary import compute_log_cosh
from sklearn_bpd._model.priors.hyperpriors import (
    CONCENTRATION,
    DEPENDENCE,
    DISCOUNT,
    MIN_SLICE_WIDTH,
    compute_learned_range,
    compute_survival,
    invert_survival,
)
from sklearn_bpd._utils.jit import inner
from sklearn_bpd._utils.simd import LOG_2

# Moves 0 to 2 update the parameter with that index. This move updates the dependence again, with
# a·x fixed instead of x. It mixes well when the counts carry little information on the log odds.
_RESCALING_MOVE = 3
_MOVE_COUNT = 4
# The number of passes over the moves before the Metropolis-Hastings correction.
_SWEEP_COUNT = 2


@inner
def approximate_latent_terms(
    discount: float, concentration: float, dependence: float, u: float, cluster_count: int
) -> float:
    """Approximate -(2θ + kσ) log φ(`u`) / σ - log(Z Γ(θ+1)²), for k = `cluster_count`.

    log φ / σ is replaced by a log cosh with about the same value and curvature at u = 0, for which
    Z is a ratio of gamma functions. The value and the curvature interpolate their limits in a.
    """
    a_squared = dependence * dependence
    # log φ(0) / σ in the limit σ = 0, and then φ(0).
    limit_value = LOG_2 * math.sqrt(1.0 + (1.0 + a_squared / (5.3 + 7.0 * a_squared)) / a_squared)
    two_to_discount = math.exp(discount * LOG_2)
    phi_0 = 2.0 - (2.0 - two_to_discount) * math.exp(discount * (LOG_2 - limit_value))
    discount_ratio = discount / dependence
    # π_0(0), relative to the logistic density that is its limit at σ = 0.
    density_ratio = (
        (1.0 + discount_ratio) * two_to_discount * math.exp(-discount_ratio * LOG_2) / phi_0
    )
    # Four times the second derivative of log φ / σ at u = 0.
    curvature = discount + (
        (1.0 - discount) * density_ratio * dependence / math.sqrt(a_squared + 1.25)
    )
    # (log φ(u) − log φ(0)) / σ
    increase = (compute_log_cosh(curvature * u) - LOG_2) / curvature
    gamma_shape = concentration / curvature
    log_normalizer = math.lgamma(gamma_shape + 1.0) - math.lgamma(gamma_shape + 0.5)
    unoccupied_shape = 2.0 * concentration + cluster_count * discount
    return -unoccupied_shape * increase - cluster_count * math.log(phi_0) - log_normalizer


@inner
def update_learned_parameters(
    prior: PriorRecord, counts: np.ndarray, log_odds: np.ndarray, rng: np.random.Generator
) -> None:
    """Update those of σ, θ and a that `prior` marks as learned, given `counts` (slot, 2).

    Mutates `prior`, and `log_odds` (slot,) if they are rescaled together with a.
    """
    if prior["learned_mask"] == 0:
        return
    u = prior["u"]
    concentration_scale = prior["concentration_scale"]
    discount_span = prior["discount_span"]
    cluster_count = count_clusters(counts)
    discount = prior["discount"]
    concentration = prior["concentration"]
    dependence = prior["dependence"]
    # The surrogate log density is the sum of these three terms.
    partition_terms = compute_log_partition_terms(discount, concentration, counts)
    jump_terms = compute_log_jump_terms(discount, dependence, u, counts, log_odds, 1.0, 0.0)
    latent_terms = approximate_latent_terms(discount, concentration, dependence, u, cluster_count)
    surrogate_error = (
        -compute_unoccupied_shape(prior, cluster_count) * prior["scaled_log_phi"]
        - prior["log_normalizer"]
        - latent_terms
    )
    # The last element, `x_scale`, is the factor that multiplies every x = log odds - u.
    point = (discount, concentration, dependence, 1.0)

    # Delayed acceptance needs a reversible proposal, so the order of moves is reversed at random.
    is_reversed = rng.random() < 0.5
    for iteration in range(_SWEEP_COUNT * _MOVE_COUNT):
        move = _MOVE_COUNT - 1 - iteration % _MOVE_COUNT if is_reversed else iteration % _MOVE_COUNT
        parameter = min(move, DEPENDENCE)
        if not prior["learned_mask"] >> parameter & 1:
            continue
        # The bracket starts as the full range of the hyperprior, so there is no step size to tune.
        min_value, max_value = compute_learned_range(
            parameter, point[CONCENTRATION], TILT_COUNT, discount_span
        )
        lower = compute_survival(parameter, max_value, concentration_scale)
        upper = compute_survival(parameter, min_value, concentration_scale)
        current_survival = compute_survival(parameter, point[parameter], concentration_scale)
        slice_level = partition_terms + jump_terms + latent_terms + math.log(1.0 - rng.random())
        while upper - lower > MIN_SLICE_WIDTH * upper:
            survival = lower + (upper - lower) * rng.random()
            value = invert_survival(parameter, survival, concentration_scale)
            discount, concentration, dependence, x_scale = point
            x_scale = x_scale * dependence / value if move == _RESCALING_MOVE else x_scale
            discount = value if parameter == DISCOUNT else discount
            concentration = value if parameter == CONCENTRATION else concentration
            dependence = value if parameter == DEPENDENCE else dependence
            # Recompute only the terms that depend on the parameter.
            new_partition_terms = partition_terms
            new_jump_terms = jump_terms
            if parameter != DEPENDENCE:
                new_partition_terms = compute_log_partition_terms(discount, concentration, counts)
            new_latent_terms = approximate_latent_terms(
                discount, concentration, dependence, u, cluster_count
            )
            if parameter != CONCENTRATION:
                log_jacobian = cluster_count * math.log(x_scale)
                new_jump_terms = log_jacobian + compute_log_jump_terms(
                    discount, dependence, u, counts, log_odds, x_scale, u - x_scale * u
                )
            new_log_density = new_partition_terms + new_jump_terms + new_latent_terms
            if min_value < value < max_value and new_log_density >= slice_level:
                point = (discount, concentration, dependence, x_scale)
                partition_terms = new_partition_terms
                jump_terms = new_jump_terms
                latent_terms = new_latent_terms
                break
            if survival < current_survival:
                lower = survival
            else:
                upper = survival

    # The Metropolis-Hastings correction.
    discount, concentration, dependence, x_scale = point
    moments = compute_laplace_moments(discount, dependence, u)
    log_normalizer, correlation = compute_normalizer(discount, concentration, dependence)
    unoccupied_shape = 2.0 * concentration + cluster_count * discount
    new_surrogate_error = -unoccupied_shape * moments[0] - log_normalizer - latent_terms
    if not rng.random() < math.exp(min(new_surrogate_error - surrogate_error, 0.0)):
        return
    store_moments(prior, moments)
    prior["log_normalizer"] = log_normalizer
    prior["correlation"] = correlation
    for slot in range(counts.shape[0]):
        if counts[slot, 0] + counts[slot, 1] > 0:
            log_odds[slot] = u + x_scale * (log_odds[slot] - u)
    prior["discount"] = discount
    prior["concentration"] = concentration
    prior["dependence"] = dependence
