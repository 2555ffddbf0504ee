"""Stick-breaking draws of the unoccupied atoms, which are those with no rows (Theorem 5)."""

import math

import numpy as np

from sklearn_bpd._model.priors.bivariate.joint import compute_unoccupied_shape
from sklearn_bpd._model.priors.bivariate.jumps import draw_unoccupied_log_odds
from sklearn_bpd._model.priors.bivariate.state import PriorRecord
from sklearn_bpd._model.priors.elementary import draw_beta
from sklearn_bpd._utils.jit import inner

# The number of atoms that are drawn individually before the remainder is approximated.
_STICK_COUNT = 8
# Bounds |logit v|, so that the smaller jump fraction does not underflow.
_MAX_ABS_LOG_ODDS = 600.0
# Bounds Var(v) / (E[v] E[1 - v]) from below, against cancellation.
_MIN_RELATIVE_VARIANCE = 1e-12


@inner
def split_mass(mass: float, log_odds: float) -> tuple[float, float]:
    """Return `mass` v and `mass` (1 - v) for v = expit(`log_odds`), to full relative precision."""
    smaller_to_larger = math.exp(-min(abs(log_odds), _MAX_ABS_LOG_ODDS))
    larger_mass = mass / (1.0 + smaller_to_larger)
    smaller_mass = larger_mass * smaller_to_larger
    return (larger_mass, smaller_mass) if log_odds > 0.0 else (smaller_mass, larger_mass)


@inner
def draw_remainder_fractions(
    prior: PriorRecord, shape: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw the weighted means of v and 1 - v over the atoms of PD(σ, `shape`).

    This approximates the atoms that remain after stick breaking, by a beta distribution with the
    exact mean and variance.
    """
    moment_10 = prior["moment_10"]
    moment_01 = prior["moment_01"]
    relative_variance = 1.0 - prior["moment_11"] / (moment_10 * moment_01)
    relative_variance = max(relative_variance, _MIN_RELATIVE_VARIANCE)
    precision = (1.0 + shape) / ((1.0 - prior["discount"]) * relative_variance) - 1.0
    return draw_beta(precision * moment_10, precision * moment_01, rng)


@inner
def break_stick(
    prior: PriorRecord, shape: float, remaining_mass: float, rng: np.random.Generator
) -> tuple[float, float, float]:
    """Draw an atom that takes a Beta(1 - σ, `shape`) proportion of `remaining_mass`.

    Return its mass in each sample, and the mass that then remains.
    """
    discount = prior["discount"]
    proportion, complement = draw_beta(1.0 - discount, shape, rng)
    log_odds = draw_unoccupied_log_odds(discount, prior["dependence"], prior["u"], rng)
    mass_1, mass_2 = split_mass(remaining_mass * proportion, log_odds)
    return mass_1, mass_2, remaining_mass * complement


@inner
def draw_mean_unoccupied_fractions(
    prior: PriorRecord, cluster_count: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw the weighted means of v and 1 - v over all atoms after the first `cluster_count`."""
    remaining_mass = 1.0
    total_1 = total_2 = 0.0
    for stick in range(1, _STICK_COUNT + 1):
        shape = compute_unoccupied_shape(prior, cluster_count + stick)
        mass_1, mass_2, remaining_mass = break_stick(prior, shape, remaining_mass, rng)
        total_1 += mass_1
        total_2 += mass_2
    shape = compute_unoccupied_shape(prior, cluster_count + _STICK_COUNT)
    fraction_1, fraction_2 = draw_remainder_fractions(prior, shape, rng)
    return total_1 + remaining_mass * fraction_1, total_2 + remaining_mass * fraction_2
