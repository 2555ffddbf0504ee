"""A fixed mixture of predictive distributions with per-sample weights, used for all prediction."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_bpd._clustering.draws import select_evenly_spaced_indices
from sklearn_bpd._input.table import POOLED
from sklearn_bpd._model.likelihoods.densities import Densities
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._utils.numerics import TINY

# With up to this many samples, a row whose sample is unknown is evaluated in all of them. With
# more, it is evaluated as a row of a new sample, unless the samples have offsets.
_MAX_CANDIDATE_SAMPLE_COUNT = 4
# Bounds the samples in which such a row is evaluated if they have offsets.
_MAX_OFFSET_CANDIDATE_COUNT = 24
# The initial maximum of log densities. It is finite, because -inf minus -inf is NaN.
_MIN_LOG_DENSITY = -1e300


@dataclass(frozen=True, eq=False)
class Mixture:
    """The predictive distributions of several draws, apportioned among the estimate's components.

    The last component represents all new components.
    """

    # The "weight" array is (distribution, sample), and "draw" has each distribution's draw index.
    predictive_parameters: PredictiveParameters
    # (distribution, component): the proportion of a distribution that belongs to each component
    component_proportions: np.ndarray
    # (sample, component): multipliers of the weights that follow from the two fields above
    weight_factors: np.ndarray
    # (sample,): the row counts
    sample_sizes: np.ndarray
    # (sample, continuous column): a translation that is common to all distributions
    sample_offsets: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields only, so that cached properties are not pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def component_count(self) -> int:
        """The number of known components, which excludes the last."""
        return self.component_proportions.shape[1] - 1

    @property
    def sample_count(self) -> int:
        """The number of training samples."""
        return len(self.sample_sizes)

    @property
    def has_random_effects(self) -> bool:
        """Whether the distributions' means vary between samples."""
        return "shift" in self.predictive_parameters

    @cached_property
    def densities(self) -> Densities:
        """The densities for a training sample, before its random effects are added."""
        return Densities(self.predictive_parameters)

    @cached_property
    def new_sample_densities(self) -> Densities:
        """The densities for a new sample, whose random effects are integrated out."""
        if self.has_random_effects:
            return Densities(self.predictive_parameters, in_new_sample=True)
        return self.densities

    @cached_property
    def pooled_joint_weights(self) -> np.ndarray:
        """The mean of `compute_joint_weights` over the training rows."""
        weight_sums = (
            self.predictive_parameters["weight"] * self.sample_sizes
        ) @ self.weight_factors
        return self.component_proportions * weight_sums / self.sample_sizes.sum()

    @cached_property
    def candidate_samples(self) -> np.ndarray:
        """The samples in which a row whose sample is unknown is evaluated. There may be none."""
        samples = np.flatnonzero(self.sample_sizes)
        if self.sample_offsets is not None:
            return samples[select_evenly_spaced_indices(len(samples), _MAX_OFFSET_CANDIDATE_COUNT)]
        if self.has_random_effects and self.sample_count <= _MAX_CANDIDATE_SAMPLE_COUNT:
            return samples
        return samples[:0]

    def compute_joint_weights(self, sample_index: int) -> np.ndarray:
        """Return the (distribution, component) weights in `sample_index`, which may be `POOLED`."""
        if sample_index == POOLED:
            return self.pooled_joint_weights
        return (
            self.predictive_parameters["weight"][:, [sample_index]]
            * self.component_proportions
            * self.weight_factors[sample_index]
        )

    def compute_known_weights(self) -> np.ndarray:
        """Return the (sample, component) weights, without that of the new components."""
        return (
            self.predictive_parameters["weight"].T
            @ self.component_proportions
            * self.weight_factors
        )[:, :-1]

    def build_sample_densities(self, sample_index: int) -> Densities:
        """Return the densities with the random effects and the offset of `sample_index`."""
        if sample_index == POOLED or not self.has_random_effects:
            return self.new_sample_densities
        return self.densities.add_random_effects(
            self.compute_translations(slice(None), sample_index)
        )

    def compute_translations(
        self, distributions: np.ndarray | slice, sample: np.ndarray | int
    ) -> np.ndarray:
        """Return the random effects of `distributions` in `sample`, plus the sample offsets."""
        random_effects = self.predictive_parameters["shift"][distributions, sample]
        return (
            random_effects
            if self.sample_offsets is None
            else random_effects + self.sample_offsets[sample]
        )

    def compute_weighted_densities(
        self, rows: np.ndarray, sample: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute each component's weight times its density at the encoded `rows`.

        `sample` has each row's sample index, or `POOLED`. Return the positive (row, component)
        values, divided by a scale for each row to avoid underflow, and the (row,) log scales.
        """
        weighted_densities = np.empty((len(rows), self.component_count + 1))
        log_scales = np.empty(len(rows))
        for sample_index, members in iterate_sample_rows(sample):
            if sample_index == POOLED and len(candidates := self.candidate_samples):
                weighted_densities[members], log_scales[members] = self.average_weighted_densities(
                    rows[members], candidates, self.sample_sizes[candidates]
                )
            else:
                densities = self.build_sample_densities(sample_index)
                relative, log_scales[members] = densities.compute_relative_densities(rows[members])
                weighted_densities[members] = relative @ self.compute_joint_weights(sample_index)
        return weighted_densities + TINY, log_scales

    def average_weighted_densities(
        self, rows: np.ndarray, samples: np.ndarray, sample_sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `compute_weighted_densities` for `rows`, averaged over `samples`.

        The average is weighted by `sample_sizes`.
        """
        average = np.zeros((len(rows), self.component_count + 1))
        max_log_scales = np.full(len(rows), _MIN_LOG_DENSITY)
        for sample_index, proportion in zip(
            samples, sample_sizes / sample_sizes.sum(), strict=True
        ):
            weighted_densities, log_scales = self.compute_weighted_densities(
                rows, np.full(len(rows), sample_index)
            )
            new_log_scales = np.maximum(max_log_scales, log_scales)
            average *= np.exp(max_log_scales - new_log_scales)[:, None]
            average += (
                proportion * weighted_densities * np.exp(log_scales - new_log_scales)[:, None]
            )
            max_log_scales = new_log_scales
        return average, max_log_scales


def argsort_by_sample(sample: np.ndarray) -> np.ndarray:
    """Return the row indices in a stable order of `sample`, which has each row's sample index."""
    # NumPy sorts 16-bit integers in linear time, with a radix sort.
    return np.argsort(sample.astype(np.int16), kind="stable")


def iterate_sample_rows(sample: np.ndarray) -> Iterator[tuple[int, np.ndarray | slice]]:
    """Yield each distinct index in the (row,) array `sample`, and an indexer of its rows."""
    if sample.min() == sample.max():
        yield int(sample[0]), slice(None)
        return
    order = argsort_by_sample(sample)
    starts = 1 + np.flatnonzero(np.diff(sample[order]))
    for members in np.split(order, starts):
        yield int(sample[members[0]]), members
