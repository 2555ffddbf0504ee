"""The protocols through which the sampler uses a prior on the mixture weights.

A prior is one module with two classes: a `Prior`, which is uncompiled Python, and the
`PriorState` that it builds for the compiled sampler.

A component is an atom of a random measure, and the size of an atom is called its jump. The *jump
fraction* v_g is the fraction of a component's jump that belongs to sample g. With discount σ, a row
of sample g joins a component of n rows with weight (n − σ) v_g. It starts a new component with
weight `compute_new_component_weight` times the v_g of the base slot.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.interface import Arrays
from sklearn_bpd._utils.structs import FloatTensor, FloatVector, IntMatrix, IntVector


class Components(NamedTuple):
    """The arrays that describe the partition to a prior. A slot of size zero is unused."""

    counts: IntMatrix  # (slot, sample): row counts
    sizes: IntVector  # (slot,): row counts summed over samples
    auxiliary: FloatVector  # (slot,): one auxiliary variable, which the prior defines
    log_jump_fractions: FloatTensor  # (block, sample, lane): log v


class PriorState(Protocol):
    """A prior's state in one chain: a NamedTuple whose methods Numba compiles.

    The methods must not allocate. Those that take `slot_count` read that many slots of
    `components`, and leave its `log_jump_fractions` up to date.
    """

    def get_discount(self) -> float:
        """Return the discount σ."""

    def compute_new_component_weight(self, component_count: int) -> float:
        """Return the factor that a new component, after `component_count`, adds to the prior."""

    def compute_log_component_factor(self, components: Components, slot: int) -> float:
        """Return the log factor of `slot` in the partition probability, with v integrated out."""

    def draw_jump_fractions(self, components: Components, slot: int, rng: Generator) -> None:
        """Draw and store the auxiliary variable and jump fractions of `slot`, given its counts."""

    def refresh_jump_fractions(self, components: Components, slot_count: int) -> None:
        """Recompute the jump fractions in `components` that the rest of the state determines."""

    def update_latents(self, components: Components, slot_count: int, rng: Generator) -> None:
        """Update the jump fractions of `components` and the latent variables of the samples."""

    def update_parameters(self, components: Components, slot_count: int, rng: Generator) -> None:
        """Update those of σ, θ and the dependence that are learned."""

    def compute_log_joint(self, components: Components, slot_count: int) -> float:
        """Return the log density of the partition and latent variables, given the parameters."""

    def write_trace(self, component_count: int, out: FloatVector, rng: Generator) -> None:
        """Write the quantities in `Prior.trace_names` to `out`."""

    def draw_unoccupied_fractions(
        self, component_count: int, out: FloatVector, rng: Generator
    ) -> None:
        """Draw each sample's mean jump fraction over the atoms with no rows, into `out`."""


class Prior(Protocol):
    """The settings of a prior. It holds no data."""

    @property
    def sample_count(self) -> int:
        """The length of every sample axis."""

    @property
    def trace_names(self) -> tuple[str, ...]:
        """The names of the quantities that are recorded for each draw."""

    def initialize_latents(self, sample_sizes: np.ndarray, rng: Generator) -> Arrays:
        """Return a chain's initial state arrays. `sample_sizes` has the samples' row counts."""

    def build_state(self, latents: Arrays) -> PriorState:
        """Wrap the state arrays `latents` for the compiled sampler, without copying them."""
