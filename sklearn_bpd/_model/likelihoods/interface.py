"""The protocols through which the sampler and the predictions use a likelihood.

A likelihood is one subpackage with three classes: a `Likelihood`, which is ordinary Python, the
`LikelihoodState` that it builds for the compiled sampler, and a `Predictive`.

Components are stored in numbered slots. `BASE_SLOT` never contains a row, so its predictive density
is that of the base distribution. Arrays that a row reads for every component are stored in blocks
of slots, one slot per SIMD lane (see `_utils/simd.py`).
"""

from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from sklearn_bpd._utils.structs import FloatMatrix, Int32Vector

BASE_SLOT = 0
NO_SLOT = -1
Arrays = tuple[np.ndarray, ...]
# The parameters of a list of predictive distributions. The first axis is the distribution.
PredictiveParameters = dict[str, np.ndarray]


class LikelihoodState(Protocol):
    """A NamedTuple of arrays whose methods Numba compiles. The methods must not allocate.

    Each slot has sufficient *statistics*, which accumulate over rows, and a *cache* that is derived
    from the statistics and the base distribution. The predictive density reads the cache.
    """

    def add_log_predictive(
        self, row: int, current_slot: int, start_block: int, stop_block: int, out: FloatMatrix
    ) -> None:
        """Add to `out` (block, lane) the log density of the observed values of `row` in each slot.

        Only the blocks in `range(start_block, stop_block)` are evaluated. The row is left out of
        `current_slot`, which contains it. Terms common to all slots may be omitted. The result for
        an unused slot is ignored.
        """

    def clear_slot(self, slot: int) -> None:
        """Reset the statistics of `slot`, and set its cache to that of the base distribution."""

    def update_statistics(self, row: int, slot: int, sign: int) -> None:
        """Add `row` to the statistics of `slot` (`sign` 1), or remove it (`sign` -1).

        The cache is not updated. A slot's only row must be removed with `clear_slot` instead.
        """

    def update_slot(self, row: int, slot: int, sign: int) -> None:
        """Add or remove `row` as `update_statistics` does, and also update the cache of `slot`."""

    def pool_statistics(self, first_slot: int, second_slot: int, target_slot: int) -> None:
        """Set the statistics of `target_slot` to those of the union of the other two slots.

        `target_slot` may equal `first_slot`.
        """

    def recompute_cache(self, slot: int) -> None:
        """Recompute the cache of `slot` from its statistics."""

    def compute_log_marginal(self, slot: int) -> float:
        """Return the log marginal likelihood of the rows in `slot`, up to a term for each row."""

    def impute_missing_values(self, row: int, slot: int, rng: Generator) -> None:
        """Resample what `add_log_predictive` integrated out, before `row` joins `slot`."""

    def resample_row_latents(self, labels: Int32Vector, slot_count: int, rng: Generator) -> float:
        """Resample the latent variables of the first `len(labels)` rows, given their slots.

        Returns the sum of the row terms that `compute_log_marginal` omits, up to a constant. The
        caller must then recompute the statistics.
        """

    def resample_base(self, slot_count: int, rng: Generator) -> None:
        """Resample the learned parameters of the base distribution, given the statistics.

        The caller must then recompute the caches of all `slot_count` slots.
        """


class Predictive(Protocol):
    """The posterior predictive distributions of a list of components."""

    def add_log_density(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Add to `out` (row, block, lane) the normalized log density of the observed values."""

    def draw_rows(self, components: np.ndarray, rng: Generator) -> np.ndarray:
        """Draw one row from the distribution at each index in `components`."""


class Likelihood(Protocol):
    """The settings of a likelihood for a range of columns. It stores no rows."""

    @property
    def block_cost_nanoseconds(self) -> float:
        """The approximate time to evaluate one row against one block of slots.

        It determines run lengths, and does not enter the model.
        """

    def initialize_latents(self, rows: np.ndarray) -> Arrays:
        """Return a chain's initial latent arrays: the base parameters and the latents of `rows`.

        A record array may have a `warm_up` countdown, during which the updates are not exact MCMC
        moves. The sampler sets it to 0 before it keeps draws.
        """

    def build_state(
        self, rows: np.ndarray, row_samples: np.ndarray, latents: Arrays, slot_count: int
    ) -> LikelihoodState:
        """Build the sampler's state for `slot_count` slots. `rows` and `latents` are not copied.

        `row_samples` (row,) is the sample index of each row.
        """

    def extract_predictive_parameters(
        self, likelihood_state: Any, slots: np.ndarray
    ) -> PredictiveParameters:
        """Copy the predictive parameters of `slots`, under keys unique to the column type."""

    def embed_rows(self, rows: np.ndarray) -> np.ndarray:
        """Map `rows` to points whose distance measures dissimilarity; NaN where missing."""
