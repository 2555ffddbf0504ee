"""The record that holds the prior's parameters, the latent u, and integrals cached for them.

A `prior` argument is one such record. A `state` argument is an array of length 1 that holds one,
so that a kernel can mutate it.
"""

from typing import Any

import numpy as np

from sklearn_bpd._model.priors.bivariate.integrals import (
    compute_laplace_moments,
    compute_normalizer,
)
from sklearn_bpd._model.priors.hyperpriors import Parameters, check_parameters, draw_initial_values
from sklearn_bpd._utils.jit import inline, inner, kernel

# θ tilts the total masses of both random measures.
TILT_COUNT = 2

PRIOR_DTYPE = np.dtype(
    [
        ("discount", np.float64),
        ("concentration", np.float64),
        ("dependence", np.float64),
        ("u", np.float64),
        ("learned_mask", np.int64),  # bit i is set if parameter i is learned
        ("concentration_scale", np.float64),  # the mean of θ under its hyperprior
        ("discount_span", np.float64),  # the maximum width of the range of a learned σ
        ("scaled_log_phi", np.float64),  # log φ(u) / σ
        ("moment_10", np.float64),  # m_u(1, 0)
        ("moment_01", np.float64),  # m_u(0, 1)
        ("moment_11", np.float64),  # m_u(1, 1)
        ("log_normalizer", np.float64),  # log(Z Γ(θ+1)²)
        ("correlation", np.float64),
    ],
    align=True,
)

type PriorRecord = Any
"""One record of `PRIOR_DTYPE`."""


@inline
def store_moments(prior: PriorRecord, moments: tuple[float, float, float, float]) -> None:
    """Cache in `prior` the `moments` that `compute_laplace_moments` returned for its u."""
    prior["scaled_log_phi"], prior["moment_10"], prior["moment_01"], prior["moment_11"] = moments


@inner
def set_u(prior: PriorRecord, u: float) -> None:
    """Set the latent `u` of `prior`, and recompute the cached moments."""
    prior["u"] = u
    store_moments(prior, compute_laplace_moments(prior["discount"], prior["dependence"], u))


@kernel
def _fill_caches(state: np.ndarray) -> None:
    """Compute all cached fields of `state` from its parameters and u."""
    prior = state[0]
    set_u(prior, prior["u"])
    prior["log_normalizer"], prior["correlation"] = compute_normalizer(
        prior["discount"], prior["concentration"], prior["dependence"]
    )


def build_initial_state(
    parameters: Parameters,
    rng: np.random.Generator | None = None,
    concentration_scale: float = 1.0,
    discount_span: float = 1.0,
) -> np.ndarray:
    """Validate `parameters`, and return an array of one record with u = 0.

    A learned parameter gets a random initial value from its hyperprior, which
    `concentration_scale` and `discount_span` configure.
    """
    check_parameters(*parameters, TILT_COUNT)
    state = np.zeros(1, PRIOR_DTYPE)
    ranges = parameters.compute_ranges(TILT_COUNT, discount_span)
    values = draw_initial_values(ranges, rng, concentration_scale)
    for parameter, name in enumerate(parameters._fields):
        state[name] = values[parameter]
        state["learned_mask"] |= (parameters[parameter] is None) << parameter
    state["concentration_scale"] = concentration_scale
    state["discount_span"] = discount_span
    _fill_caches(state)
    return state
