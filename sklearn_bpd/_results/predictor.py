"""The posterior predictive distribution, averaged over a few draws and evaluated in batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sklearn_bpd._clustering.splitting import Splits
from sklearn_bpd._comparison.memberships import Memberships
from sklearn_bpd._input.table import POOLED, Table
from sklearn_bpd._preprocessing.encoding import Encoding
from sklearn_bpd._preprocessing.sample_offsets import subtract_sample_offsets
from sklearn_bpd._results.mixture import Mixture, argsort_by_sample, iterate_sample_rows
from sklearn_bpd._results.novelty import NoveltyDetector
from sklearn_bpd._utils.batching import iterate_batches
from sklearn_bpd._utils.jit import allocating_kernel, kernel
from sklearn_bpd._utils.numerics import TINY

# Sparse memberships omit the leaves that have a lower probability.
MIN_MEMBERSHIP_PROBABILITY = 2e-3


@dataclass(frozen=True, eq=False)
class Predictor:
    """Maps rows to leaves and to densities."""

    encoding: Encoding
    mixture: Mixture
    unjittered_mixture: Mixture | None  # for densities, if `mixture` was fitted to jittered rows
    splits: Splits
    leaf_indices: np.ndarray  # for each leaf of `splits`, its index in the tree
    populations: np.ndarray  # (leaf,): its cluster in the default cut
    novelty_detector: NoveltyDetector | None = None

    @property
    def density_mixture(self) -> Mixture:
        """The mixture that models the unjittered rows."""
        return self.unjittered_mixture or self.mixture

    def iterate_table_batches(self, table: Table) -> Iterator[tuple[np.ndarray, Table]]:
        """Yield the row indices and the rows of batches of `table`, ordered by sample."""
        order = argsort_by_sample(table.sample)
        distribution_count = len(self.mixture.component_proportions)
        encoded_column_count = self.encoding.blocks[-1].stop
        for batch in iterate_batches(len(table), distribution_count + encoded_column_count):
            yield order[batch], table.take_rows(order[batch])

    def compute_memberships(
        self, aligned_rows: np.ndarray, weighted_densities: np.ndarray, min_probability: float
    ) -> Memberships:
        """Return the leaf probabilities of `aligned_rows`, omitting those below `min_probability`.

        `aligned_rows` are encoded rows minus their sample offsets, and `weighted_densities` is
        (row, component).
        """
        if self.unjittered_mixture is not None:
            # Jitter about doubles the components' variances, which halves the rows' log odds.
            weighted_densities = weighted_densities * weighted_densities + TINY
        indices = np.empty((2, weighted_densities.size), dtype=np.int64)
        probabilities = np.empty(weighted_densities.size)
        entry_count = _fill_sparse_entries(
            weighted_densities, min_probability, indices, probabilities
        )
        rows, components = indices[:, :entry_count]
        features = self.encoding.compute_split_features(aligned_rows)
        leaves = self.splits.assign_leaves(features, rows, components)
        return Memberships(rows, self.leaf_indices[leaves], probabilities[:entry_count])

    def iterate_memberships(
        self, table: Table, min_probability: float = MIN_MEMBERSHIP_PROBABILITY
    ) -> Iterator[tuple[np.ndarray, Memberships]]:
        """Yield the row indices of each batch of `table`, and its memberships.

        Those index into the batch, and omit the leaves below `min_probability`.
        """
        for row_indices, batch_table in self.iterate_table_batches(table):
            rows, _ = self.encoding.encode(batch_table)
            weighted_densities, _ = self.mixture.compute_weighted_densities(
                rows, batch_table.sample
            )
            aligned_rows = subtract_sample_offsets(
                rows, batch_table.sample, self.mixture.sample_offsets
            )
            memberships = self.compute_memberships(
                aligned_rows, weighted_densities, min_probability
            )
            yield row_indices, memberships

    def select_leaves(self, memberships: Memberships) -> np.ndarray:
        """Return each row's most probable leaf within its most probable population.

        Choosing the population first, from `memberships`, keeps the cuts of the tree nested.
        """
        selected_leaves = np.empty(memberships.rows[-1] + 1, dtype=np.int16)
        _select_leaves(*memberships, np.array(self.populations), selected_leaves)
        return selected_leaves

    def predict_leaves(self, table: Table) -> np.ndarray:
        """Return the leaf label of each row of `table`."""
        leaves = np.empty(len(table), dtype=np.int16)
        for row_indices, memberships in self.iterate_memberships(table):
            leaves[row_indices] = self.select_leaves(memberships)
        return leaves

    def predict_cluster_probabilities(self, table: Table, clusters: np.ndarray) -> np.ndarray:
        """Return the (row, cluster) probabilities of `table`, conditional on a known component.

        `clusters` has each leaf's cluster.
        """
        cluster_count = clusters.max() + 1
        cluster_probabilities = np.empty((len(table), cluster_count))
        for row_indices, memberships in self.iterate_memberships(table, min_probability=0.0):
            rows, leaves, probabilities = memberships
            flat_indices = rows * cluster_count + clusters[leaves]
            sums = np.bincount(flat_indices, probabilities, len(row_indices) * cluster_count)
            cluster_probabilities[row_indices] = sums.reshape(-1, cluster_count)
        return cluster_probabilities

    def compute_log_densities(self, table: Table, samples: np.ndarray | None = None) -> np.ndarray:
        """Return the (2, row) log densities of `table` from the known and the new components.

        They are in the units of the input. A row is evaluated in its sample, or if `samples` is
        given, in an equally weighted mixture of those.
        """
        mixture = self.density_mixture
        log_densities = np.empty((2, len(table)))
        for row_indices, batch_table in self.iterate_table_batches(table):
            rows, log_factors = self.encoding.encode(batch_table)
            if samples is None:
                densities, log_scales = mixture.compute_weighted_densities(rows, batch_table.sample)
            else:
                densities, log_scales = mixture.average_weighted_densities(
                    rows, samples, np.ones(len(samples))
                )
            known_and_new = [densities[:, :-1].sum(axis=1), densities[:, -1]]
            log_densities[:, row_indices] = np.log(known_and_new) + log_scales + log_factors
        return log_densities

    def compute_novelty(self, table: Table) -> np.ndarray:
        """Return the novelty probability of each row of `table`.

        It is the maximum of the probability of a new component and that of the detector.
        """
        log_known, log_new = self.compute_log_densities(table)
        probabilities = np.exp(log_new - np.logaddexp(log_known, log_new))
        if self.novelty_detector is None:
            return probabilities
        sample_offsets = self.mixture.sample_offsets
        for row_indices, batch_table in self.iterate_table_batches(table):
            rows, _ = self.encoding.encode(batch_table)
            # A row whose sample is unknown is novel only if no sample's offset explains it.
            is_pooled = (batch_table.sample == POOLED) & (sample_offsets is not None)
            detected = np.ones(len(batch_table))
            for candidate in self.mixture.candidate_samples if is_pooled.any() else [POOLED]:
                sample = np.where(is_pooled, candidate, batch_table.sample)
                aligned_rows = subtract_sample_offsets(rows, sample, sample_offsets)
                detected = np.minimum(detected, self.detect_novelty(batch_table, aligned_rows))
            probabilities[row_indices] = np.maximum(probabilities[row_indices], detected)
        return probabilities

    def detect_novelty(self, table: Table, aligned_rows: np.ndarray) -> np.ndarray:
        """Return the detector's probabilities for `table`, or zeros if there is no detector.

        `aligned_rows` are the encoded rows of `table` minus their sample offsets.
        """
        if self.novelty_detector is None:
            return np.zeros(len(table))
        features = self.encoding.extract_continuous_features(table, aligned_rows)
        return self.novelty_detector.predict_proba(features)

    def draw_rows(self, sample: np.ndarray, rng: Generator) -> tuple[Table, np.ndarray]:
        """Draw one row for each sample index in `sample`. Return the rows and their leaves.

        A row from a new component gets its predicted leaf.
        """
        mixture = self.density_mixture
        distributions, components = _draw_components(mixture, sample, rng)
        rows = mixture.densities.draw_rows(distributions, rng)
        if mixture.has_random_effects:
            rows[:, self.encoding.blocks[0]] += mixture.compute_translations(distributions, sample)
        table = self.encoding.decode(rows, sample, rng)

        is_new = components == len(self.splits.centers)
        aligned_rows = subtract_sample_offsets(rows, sample, mixture.sample_offsets)
        features = self.encoding.compute_split_features(aligned_rows)
        known_components = np.where(is_new, 0, components)
        split_leaves = self.splits.assign_leaves(features, np.arange(len(rows)), known_components)
        leaves = self.leaf_indices[split_leaves]
        if is_new.any():
            leaves[is_new] = self.predict_leaves(table.take_rows(is_new))
        return table, leaves


def _draw_components(
    mixture: Mixture, sample: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the indices of a distribution and a component of `mixture` for each of `sample`."""
    flat_indices = np.empty(len(sample), dtype=np.intp)
    for sample_index, members in iterate_sample_rows(sample):
        weights = mixture.compute_joint_weights(sample_index).ravel()
        row_count = len(sample[members])
        flat_indices[members] = rng.choice(len(weights), row_count, p=weights / weights.sum())
    return np.divmod(flat_indices, mixture.component_count + 1)


@kernel
def _fill_sparse_entries(
    weighted_densities: np.ndarray,
    min_probability: float,
    indices: np.ndarray,
    probabilities: np.ndarray,
) -> int:
    """List the known components that have at least `min_probability`, and return the entry count.

    The last column of the (row, component) `weighted_densities`, for new components, is ignored.
    Fills the (2, entry) `indices` with rows and components, and the (entry,) `probabilities`.
    """
    entry_count = 0
    component_count = weighted_densities.shape[1] - 1
    for row in range(len(weighted_densities)):
        total = 0.0
        for component in range(component_count):
            total += weighted_densities[row, component]
        # The threshold is below the mean, so that every row has an entry.
        threshold = min(min_probability, 0.5 / component_count) * total
        for component in range(component_count):
            # To avoid a branch, an entry below the threshold is written and then overwritten.
            indices[0, entry_count] = row
            indices[1, entry_count] = component
            probabilities[entry_count] = weighted_densities[row, component] / total
            entry_count += weighted_densities[row, component] >= threshold
    return entry_count


@allocating_kernel
def _select_leaves(
    rows: np.ndarray,
    leaves: np.ndarray,
    probabilities: np.ndarray,
    populations: np.ndarray,
    selected_leaves: np.ndarray,
) -> None:
    """Fill `selected_leaves` with each row's most probable leaf in its most probable population.

    `rows`, `leaves` and `probabilities` are the arrays of a `Memberships`, and `populations` has
    each leaf's population.
    """
    population_totals = np.zeros(len(populations))
    start = 0
    for stop in range(1, len(rows) + 1):
        if stop < len(rows) and rows[stop] == rows[start]:
            continue
        for entry in range(start, stop):
            population_totals[populations[leaves[entry]]] += probabilities[entry]
        best_entry = start
        for entry in range(start, stop):
            total = population_totals[populations[leaves[entry]]]
            best_total = population_totals[populations[leaves[best_entry]]]
            if total > best_total or (
                total == best_total and probabilities[entry] > probabilities[best_entry]
            ):
                best_entry = entry
        selected_leaves[rows[start]] = leaves[best_entry]
        for entry in range(start, stop):
            population_totals[populations[leaves[entry]]] = 0.0
        start = stop
