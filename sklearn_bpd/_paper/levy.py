"""The quantities that the paper states in terms of s and t. The array arguments broadcast."""

import math

import numpy as np
from scipy.special import gammaln

from sklearn_bpd._model.priors.bivariate.latent import draw_log_s_t
from sklearn_bpd._model.priors.bivariate.state import PriorRecord
from sklearn_bpd._paper.conditional import build_records, draw_states
from sklearn_bpd._paper.future import draw_occupied_log_jumps
from sklearn_bpd._paper.tables import tabulate_moments
from sklearn_bpd._utils.jit import allocating_kernel


def compute_log_levy_intensity(
    prior: PriorRecord, log_y1: np.ndarray, log_y2: np.ndarray
) -> np.ndarray:
    """Return the log of the Lévy intensity (14) at the log jumps `log_y1` and `log_y2`."""
    discount = prior["discount"]
    dependence = prior["dependence"]
    log_constant = math.log(discount * (dependence + discount)) - math.lgamma(1.0 - discount)
    log_sum = np.logaddexp(dependence * log_y1, dependence * log_y2)
    power = 2.0 + discount / dependence
    return log_constant + (dependence - 1.0) * (log_y1 + log_y2) - power * log_sum


def compute_log_laplace_exponent(
    prior: PriorRecord, log_s: np.ndarray, log_t: np.ndarray
) -> np.ndarray:
    """Return log ψ(s, t) at `log_s` and `log_t`."""
    moments = tabulate_moments(prior["discount"], prior["dependence"], log_s - log_t, 0, 0)
    scaled_log_phi = moments[..., 0]
    return prior["discount"] * (0.5 * (log_s + log_t) + scaled_log_phi)


def compute_log_levy_moment(
    prior: PriorRecord, q1: np.ndarray, q2: np.ndarray, log_s: np.ndarray, log_t: np.ndarray
) -> np.ndarray:
    """Return log g(`q1`, `q2`; s, t) of equation (10) at `log_s` and `log_t`."""
    discount = prior["discount"]
    log_moment = tabulate_moments(discount, prior["dependence"], log_s - log_t, q1, q2)[..., 0]
    log_constant = math.log(discount) + gammaln(q1 + q2 - discount) - math.lgamma(1.0 - discount)
    return log_constant + log_moment + (0.5 * discount - q1) * log_s + (0.5 * discount - q2) * log_t


def compute_latent_log_density(
    prior: PriorRecord, counts: np.ndarray, log_peppf: float, log_s: np.ndarray, log_t: np.ndarray
) -> np.ndarray:
    """Return the log density of (log S, log T) given `counts`, at `log_s` and `log_t`.

    The density is the integrand of Theorem 1 divided by its integral, whose log is `log_peppf`.
    """
    discount = prior["discount"]
    concentration = prior["concentration"]
    pairs, multiplicities = np.unique(counts, axis=0, return_counts=True)
    s_power, t_power = counts.sum(axis=0) + concentration
    log_moments = compute_log_levy_moment(
        prior, pairs[:, 0], pairs[:, 1], log_s[..., None], log_t[..., None]
    )
    with np.errstate(over="ignore"):
        psi = np.exp(compute_log_laplace_exponent(prior, log_s, log_t))
    log_constant = (
        prior["log_normalizer"]
        + math.lgamma(2.0 * concentration / discount + 1.0)
        + math.lgamma(s_power)
        + math.lgamma(t_power)
        - 2.0 * math.lgamma(concentration + 1.0)
    )
    log_integrand = s_power * log_s + t_power * log_t - psi + log_moments @ multiplicities
    return log_integrand - log_constant - log_peppf


@allocating_kernel
def _draw_log_s_t(
    state: np.ndarray, cluster_count: int, rng: np.random.Generator
) -> tuple[float, float]:
    return draw_log_s_t(state[0], cluster_count, rng)


def draw_log_latents(
    prior: PriorRecord, counts: np.ndarray, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw (log S, log T) given `counts` from equation (19), with shape (`draw_count`, 2)."""
    states = draw_states(prior, counts, draw_count, rng)
    log_latents = np.array(
        [_draw_log_s_t(state, len(augmented_counts), rng) for state, augmented_counts in states]
    )
    # Removing the unobserved row of an empty sample multiplies its S or T by a Beta(θ, 1) variable.
    for sample in np.flatnonzero(~counts.any(axis=0)):
        log_latents[:, sample] -= rng.exponential(1.0 / prior["concentration"], draw_count)
    return log_latents


def draw_unscaled_log_jumps(
    prior: PriorRecord,
    counts: np.ndarray,
    log_s: np.ndarray,
    log_t: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw (log M1, log M2) of equation (20) for each cluster of `counts`.

    The result has shape (..., cluster, 2), with the broadcast shape of `log_s` and `log_t` first.
    """
    log_latents = np.stack(np.broadcast_arrays(log_s, log_t), axis=-1)
    states = build_records(prior, np.ravel(log_s - log_t))[:, None]
    scaled_log_jumps = np.array([draw_occupied_log_jumps(state, counts, rng) for state in states])
    scaled_log_jumps = scaled_log_jumps.reshape(*log_latents.shape[:-1], len(counts), 2)
    return scaled_log_jumps - log_latents[..., None, :]
