"""The model, the state that a chain keeps between runs, and the estimated cost of sampling."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.cluster import kmeans_plusplus

from sklearn_bpd._mcmc.state import COUNTERS_DTYPE, UNASSIGNED, allocate_components
from sklearn_bpd._model.likelihoods.interface import Arrays, Likelihood
from sklearn_bpd._model.priors.interface import Components, Prior
from sklearn_bpd._utils.simd import count_blocks

# The default number of rows that have a component when a chain starts.
INITIAL_ROW_COUNT = 256
# The upper bound on the sweeps from one update of a row to the next. It is a power of two.
_MAX_UPDATE_PERIOD = 16
# The rows are in random order, so statistics of this many leading rows represent all rows.
_REPRESENTATIVE_ROW_COUNT = 2048
# The bounds on the uncertainty relative to which rows are skipped.
_MIN_REFERENCE_UNCERTAINTY = 2e-3
_MAX_REFERENCE_UNCERTAINTY = 0.4


@dataclass(frozen=True, eq=False)
class Model:
    """The posterior distribution to be sampled. The rows are in random order."""

    likelihood: Likelihood
    prior: Prior
    rows: np.ndarray
    row_samples: np.ndarray  # (row,): the sample index, as int32


@dataclass(frozen=True, eq=False)
class Chain:
    """The state from which a chain resumes, in any process. `State` describes the first fields."""

    labels: np.ndarray
    uncertainty: np.ndarray
    counters: np.ndarray
    components: Components
    prior_latents: Arrays
    likelihood_latents: Arrays
    rng: Generator
    log_joint: float = -np.inf  # the log joint density after the latest part of burn-in

    @property
    def component_count(self) -> int:
        """The current number of components."""
        return int(self.counters["component_count"][0])

    @property
    def slot_count(self) -> int:
        """One more than the last occupied slot."""
        return int(self.counters["slot_count"][0])

    @property
    def assigned_row_count(self) -> int:
        """The number of rows that have a component. They are the leading rows."""
        return int(np.count_nonzero(self.labels != UNASSIGNED))


def start_chain(
    model: Model, center_count: int, rng: Generator, row_count: int = INITIAL_ROW_COUNT
) -> Chain:
    """Return a chain in which the first `row_count` rows of `model` have a component.

    Each is assigned to the nearest of at most `center_count` k-means++ centers.
    """
    points = np.nan_to_num(model.likelihood.embed_rows(model.rows[:row_count]))
    # k-means++ needs a column, and the embedding may have none.
    points = np.column_stack([points, np.zeros(len(points))])
    center_count = min(center_count, 2 + len(points) // 4, len(points))
    centers, _ = kmeans_plusplus(points, center_count, random_state=rng.integers(2**31))
    nearest_centers = np.argmin(np.square(centers).sum(axis=1) - 2 * points @ centers.T, axis=1)
    labels = np.full(len(model.rows), UNASSIGNED, dtype=np.int32)
    labels[: len(points)] = 1 + np.unique(nearest_centers, return_inverse=True)[1]

    component_count = int(labels.max())
    counters = np.zeros(1, COUNTERS_DTYPE)
    counters["component_count"] = component_count
    counters["slot_count"] = component_count + 1
    sample_sizes = np.bincount(model.row_samples, minlength=model.prior.sample_count)
    return Chain(
        labels=labels,
        uncertainty=np.zeros(len(labels), dtype=np.float32),
        counters=counters,
        components=allocate_components(component_count + 1, model.prior.sample_count),
        prior_latents=model.prior.initialize_latents(sample_sizes, rng),
        likelihood_latents=model.likelihood.initialize_latents(model.rows),
        rng=rng,
    )


def compute_skip_masks(uncertainty: np.ndarray) -> np.ndarray:
    """Return each row's update period minus 1, as a bit mask for `State.skip_masks`.

    The update rate is proportional to the square root of `uncertainty`, up to once per sweep.
    """
    sorted_uncertainty = np.sort(uncertainty[:_REPRESENTATIVE_ROW_COUNT])
    upper_quantile = sorted_uncertainty[len(sorted_uncertainty) * 19 // 20]
    reference = np.clip(2 * upper_quantile, _MIN_REFERENCE_UNCERTAINTY, _MAX_REFERENCE_UNCERTAINTY)
    skip_masks = np.zeros(len(uncertainty), dtype=np.uint8)
    for bit in range(_MAX_UPDATE_PERIOD.bit_length() - 1):
        skip_masks |= (uncertainty < reference / 4 ** (bit + 1)).view(np.uint8) << bit
    return skip_masks


def estimate_update_nanoseconds(model: Model, chain: Chain) -> float:
    """Estimate the nanoseconds for the Gibbs update of one row of `model` in `chain`.

    Run lengths depend on such estimates and not on measured times, so they are reproducible.
    """
    return model.likelihood.block_cost_nanoseconds * count_blocks(1 + chain.component_count)


def estimate_draw_nanoseconds(model: Model, chain: Chain) -> float:
    """Estimate the nanoseconds for one draw of `chain` from `model`."""
    block_cost = model.likelihood.block_cost_nanoseconds
    skip_masks = compute_skip_masks(chain.uncertainty[:_REPRESENTATIVE_ROW_COUNT])
    updated_fraction = np.mean(1 / (1.0 + skip_masks))
    row_cost = updated_fraction * estimate_update_nanoseconds(model, chain) + 25 + 0.2 * block_cost
    component_cost = 2000 + 30 * block_cost
    return len(model.rows) * row_cost + chain.component_count * component_cost
