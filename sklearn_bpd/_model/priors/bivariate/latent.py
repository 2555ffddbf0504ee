"""Gibbs updates of the latent variables: the clusters' log odds, u, and (S, T).

`counts` has shape (slot, 2) and `log_odds` has shape (slot,).
"""

import math

import numpy as np

from sklearn_bpd._model.priors.bivariate.integrals import compute_laplace_moments
from sklearn_bpd._model.priors.bivariate.joint import (
    compute_log_jump_terms,
    compute_unoccupied_shape,
    count_clusters,
)
from sklearn_bpd._model.priors.bivariate.jumps import draw_occupied_log_odds
from sklearn_bpd._model.priors.bivariate.state import PriorRecord, store_moments
from sklearn_bpd._model.priors.elementary import draw_log_gamma
from sklearn_bpd._model.priors.hyperpriors import MIN_SLICE_WIDTH
from sklearn_bpd._utils.jit import inline, inner


@inline
def draw_log_odds(prior: PriorRecord, n1: int, n2: int, rng: np.random.Generator) -> float:
    """Draw logit v exactly, given the u of `prior` and a cluster's counts, `n1 + n2` >= 1."""
    jump = (prior["discount"], prior["dependence"], prior["u"], float(n1), float(n2))
    return draw_occupied_log_odds(jump, rng)


@inner
def update_log_odds(
    prior: PriorRecord, counts: np.ndarray, log_odds: np.ndarray, rng: np.random.Generator
) -> None:
    """Resample `log_odds` in place, for every slot of `counts` that has rows."""
    for slot in range(counts.shape[0]):
        if counts[slot, 0] + counts[slot, 1] > 0:
            log_odds[slot] = draw_log_odds(prior, counts[slot, 0], counts[slot, 1], rng)


@inner
def update_u(
    prior: PriorRecord, counts: np.ndarray, log_odds: np.ndarray, rng: np.random.Generator
) -> None:
    """Slice sample the u of `prior` twice: with `log_odds` fixed, then shifting them with u.

    The first update mixes well when `counts` determine the log odds, and the second when the
    copula does. Both `prior` and `log_odds` are mutated.
    """
    discount = prior["discount"]
    dependence = prior["dependence"]
    cluster_count = count_clusters(counts)
    unoccupied_shape = compute_unoccupied_shape(prior, cluster_count)
    bracket_width = 24.0 + 8.0 / dependence
    for shift_factor in range(2):
        u = prior["u"]
        slice_level = compute_log_jump_terms(discount, dependence, u, counts, log_odds, 1.0, 0.0)
        slice_level += math.log(1.0 - rng.random())
        lower = -bracket_width * rng.random()
        upper = lower + bracket_width
        while upper - lower > MIN_SLICE_WIDTH:
            step = lower + (upper - lower) * rng.random()
            shift = shift_factor * step
            jump_terms = compute_log_jump_terms(
                discount, dependence, u + step, counts, log_odds, 1.0, shift
            )
            # log φ is convex, so its tangent rejects most proposals without a quadrature.
            tangent_slope = prior["moment_10"] - 0.5
            if jump_terms - unoccupied_shape * tangent_slope * step >= slice_level:
                moments = compute_laplace_moments(discount, dependence, u + step)
                scaled_log_phi_change = moments[0] - prior["scaled_log_phi"]
                if jump_terms - unoccupied_shape * scaled_log_phi_change >= slice_level:
                    prior["u"] = u + step
                    store_moments(prior, moments)
                    for slot in range(counts.shape[0]):
                        log_odds[slot] += shift
                    break
            if step < 0.0:
                lower = step
            else:
                upper = step


@inner
def draw_log_s_t(
    prior: PriorRecord, cluster_count: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw (log S, log T) of equation (19), given the u of `prior` and `cluster_count`.

    At σ = 0 only their difference is defined, and their mean is set to zero.
    """
    discount = prior["discount"]
    midpoint = 0.0
    if discount > 0.0:
        log_psi = draw_log_gamma(compute_unoccupied_shape(prior, cluster_count) / discount, rng)
        midpoint = log_psi / discount - prior["scaled_log_phi"]
    return midpoint + 0.5 * prior["u"], midpoint - 0.5 * prior["u"]
