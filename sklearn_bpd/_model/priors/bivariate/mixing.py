"""The sampler's interface to the bivariate prior.

The auxiliary variable of a slot is its log odds, logit v. Its jump fractions are v and 1 - v.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.interface import BASE_SLOT, Arrays
from sklearn_bpd._model.priors.bivariate.joint import (
    compute_log_cluster_factor,
    compute_log_joint_density,
    compute_unoccupied_shape,
)
from sklearn_bpd._model.priors.bivariate.latent import (
    draw_log_odds,
    draw_log_s_t,
    update_log_odds,
    update_u,
)
from sklearn_bpd._model.priors.bivariate.parameters import update_learned_parameters
from sklearn_bpd._model.priors.bivariate.state import build_initial_state
from sklearn_bpd._model.priors.bivariate.weights import draw_mean_unoccupied_fractions
from sklearn_bpd._model.priors.hyperpriors import DISCOUNT_SPAN, Parameters
from sklearn_bpd._model.priors.interface import Components, PriorState
from sklearn_bpd._utils.jit import inner
from sklearn_bpd._utils.simd import locate_lane
from sklearn_bpd._utils.structs import implements


@implements(PriorState)
class BivariateState(NamedTuple):
    """The `PriorState` of the bivariate prior."""

    state: np.ndarray  # (1,) of `PRIOR_DTYPE`

    def get_discount(self) -> float:
        return self.state[0]["discount"]

    def compute_new_component_weight(self, component_count: int) -> float:
        return compute_unoccupied_shape(self.state[0], component_count)

    def compute_log_component_factor(self, components: Components, slot: int) -> float:
        counts = components.counts
        return compute_log_cluster_factor(self.state[0], counts[slot, 0], counts[slot, 1])

    def draw_jump_fractions(self, components: Components, slot: int, rng: Generator) -> None:
        n1 = components.counts[slot, 0]
        n2 = components.counts[slot, 1]
        components.auxiliary[slot] = draw_log_odds(self.state[0], n1, n2, rng)
        _store_log_fractions(components, slot)

    def refresh_jump_fractions(self, components: Components, slot_count: int) -> None:
        components.log_jump_fractions[0, 0, BASE_SLOT] = math.log(self.state[0]["moment_10"])
        components.log_jump_fractions[0, 1, BASE_SLOT] = math.log(self.state[0]["moment_01"])
        for slot in range(1, slot_count):
            _store_log_fractions(components, slot)

    def update_latents(self, components: Components, slot_count: int, rng: Generator) -> None:
        counts = components.counts[:slot_count]
        log_odds = components.auxiliary[:slot_count]
        update_log_odds(self.state[0], counts, log_odds, rng)
        update_u(self.state[0], counts, log_odds, rng)
        self.refresh_jump_fractions(components, slot_count)

    def update_parameters(self, components: Components, slot_count: int, rng: Generator) -> None:
        counts = components.counts[:slot_count]
        log_odds = components.auxiliary[:slot_count]
        update_learned_parameters(self.state[0], counts, log_odds, rng)
        self.refresh_jump_fractions(components, slot_count)

    def compute_log_joint(self, components: Components, slot_count: int) -> float:
        counts = components.counts[:slot_count]
        log_odds = components.auxiliary[:slot_count]
        return compute_log_joint_density(self.state[0], counts, log_odds)

    def write_trace(self, component_count: int, out: np.ndarray, rng: Generator) -> None:
        prior = self.state[0]
        out[0] = prior["discount"]
        out[1] = prior["concentration"]
        out[2] = prior["dependence"]
        out[3] = prior["correlation"]
        out[4], out[5] = draw_log_s_t(prior, component_count, rng)

    def draw_unoccupied_fractions(
        self, component_count: int, out: np.ndarray, rng: Generator
    ) -> None:
        out[0], out[1] = draw_mean_unoccupied_fractions(self.state[0], component_count, rng)


@inner
def _store_log_fractions(components: Components, slot: int) -> None:
    """Compute log v and log(1 - v) from the log odds of `slot`, and store them in `components`."""
    block, lane = locate_lane(slot)
    log_odds = components.auxiliary[slot]
    log_larger_fraction = -math.log1p(math.exp(-abs(log_odds)))
    components.log_jump_fractions[block, 0, lane] = log_larger_fraction + min(log_odds, 0.0)
    components.log_jump_fractions[block, 1, lane] = log_larger_fraction - max(log_odds, 0.0)


@dataclass(frozen=True)
class BivariatePrior:
    """The `Prior` for two samples. Both must have at least one row."""

    parameters: Parameters
    sample_count = 2
    trace_names = ("discount", "concentration", "dependence", "correlation", "log_s", "log_t")

    def initialize_latents(self, sample_sizes: np.ndarray, rng: Generator) -> Arrays:
        return (build_initial_state(self.parameters, rng, discount_span=DISCOUNT_SPAN),)

    def build_state(self, latents: Arrays) -> BivariateState:
        return BivariateState(*latents)
