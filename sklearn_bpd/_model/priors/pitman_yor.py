"""The Pitman-Yor process: the prior for one sample, in which every jump fraction is 1."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.interface import Arrays
from sklearn_bpd._model.priors.hyperpriors import (
    CONCENTRATION,
    DISCOUNT,
    Parameters,
    draw_initial_values,
    slice_sample_parameters,
)
from sklearn_bpd._model.priors.interface import Components, PriorState
from sklearn_bpd._model.priors.partition import compute_log_eppf, compute_log_size_factor
from sklearn_bpd._utils.structs import implements


@implements(PriorState)
class PitmanYorState(NamedTuple):
    """The `PriorState` of the Pitman-Yor prior. It has no latent variables to update."""

    parameter_values: np.ndarray  # σ, θ and an unused dependence
    parameter_ranges: np.ndarray  # from `Parameters.compute_ranges`

    def get_discount(self) -> float:
        return self.parameter_values[DISCOUNT]

    def compute_new_component_weight(self, component_count: int) -> float:
        values = self.parameter_values
        return values[CONCENTRATION] + component_count * values[DISCOUNT]

    def compute_log_component_factor(self, components: Components, slot: int) -> float:
        return compute_log_size_factor(self.parameter_values[DISCOUNT], components.sizes[slot])

    def draw_jump_fractions(self, components: Components, slot: int, rng: Generator) -> None:
        pass

    def refresh_jump_fractions(self, components: Components, slot_count: int) -> None:
        pass

    def update_latents(self, components: Components, slot_count: int, rng: Generator) -> None:
        pass

    def update_parameters(self, components: Components, slot_count: int, rng: Generator) -> None:
        slice_sample_parameters(self, components, slot_count, rng)

    def compute_log_joint(self, components: Components, slot_count: int) -> float:
        values = self.parameter_values
        counts = components.counts[:slot_count]
        return compute_log_eppf(values[DISCOUNT], values[CONCENTRATION], counts)

    def compute_log_conditional(self, components: Components, slot_count: int) -> float:
        """Return the terms of the log joint density that depend on σ or θ, which is all of them."""
        return self.compute_log_joint(components, slot_count)

    def write_trace(self, component_count: int, out: np.ndarray, rng: Generator) -> None:
        out[0] = self.parameter_values[DISCOUNT]
        out[1] = self.parameter_values[CONCENTRATION]

    def draw_unoccupied_fractions(
        self, component_count: int, out: np.ndarray, rng: Generator
    ) -> None:
        out[0] = 1.0


@dataclass(frozen=True)
class PitmanYorPrior:
    """The `Prior` for one sample."""

    parameters: Parameters
    sample_count = 1
    trace_names = ("discount", "concentration")

    def initialize_latents(self, sample_sizes: np.ndarray, rng: Generator) -> Arrays:
        # Fix the unused dependence, so that it is not sampled.
        ranges = self.parameters._replace(dependence=1.0).compute_ranges(tilt_count=1)
        return draw_initial_values(ranges, rng), ranges

    def build_state(self, latents: Arrays) -> PitmanYorState:
        return PitmanYorState(*latents)
