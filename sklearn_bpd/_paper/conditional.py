"""The prior conditioned on a count table: partition probability, predictive, and draws of u."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sklearn_bpd._model.priors.bivariate.joint import (
    compute_log_partition_terms,
    compute_unoccupied_shape,
)
from sklearn_bpd._model.priors.bivariate.state import PriorRecord, set_u
from sklearn_bpd._paper.tables import tabulate_moments
from sklearn_bpd._paper.unimodal import Quadrature, draw_by_rejection, fit_quadrature
from sklearn_bpd._utils.jit import kernel
from sklearn_bpd._utils.numerics import TINY

_compute_log_partition_terms = kernel(compute_log_partition_terms)


@kernel
def _set_u_values(records: np.ndarray, u: np.ndarray) -> None:
    for index in range(records.shape[0]):
        set_u(records[index], u[index])


def build_records(prior: PriorRecord, u: np.ndarray) -> np.ndarray:
    """Return an array with a copy of `prior` for each value in `u`, with its moments cached."""
    records = np.full(len(u), prior)
    _set_u_values(records, u)
    return records


class ConditionalPrior:
    """Integrals over u, and draws of u, given `counts` with at least one cluster.

    An empty sample is given one unobserved row, whose cluster is summed out. Without that row, the
    density of u is not integrable when θ <= 0.

    Clusters with the same pair of counts (n1, n2) have the same integrals, so these are computed
    once for each distinct pair. A last pair, (0, 0), represents a new cluster.
    """

    def __init__(self, prior: PriorRecord, counts: np.ndarray) -> None:
        self.prior = prior
        self.counts = counts
        self.empty_sample = next(
            (sample for sample in range(2) if not counts[:, sample].any()), None
        )
        # A pair is encoded as the complex number n1 + i n2.
        pairs, pair_indices, multiplicities = np.unique(
            counts @ [1, 1j], return_inverse=True, return_counts=True
        )
        self.pairs = np.append(pairs, 0)
        self.pair_indices = np.append(pair_indices, len(pairs))
        self.multiplicities = np.append(multiplicities, 1)
        # n1 + n2 − σ for an observed cluster, and 2θ + kσ for a new one.
        self.urn_weights = self.pairs.real + self.pairs.imag - prior["discount"]
        self.urn_weights[-1] = compute_unoccupied_shape(prior, len(counts))
        self._augmented_cache: dict[int, ConditionalPrior] = {}

    def _evaluate_integrand(self, u: np.ndarray) -> np.ndarray:
        """Return an array of shape (len(`u`), 1 + 2 × pair count).

        Column 0 is the unnormalized log density of u. The others are the flattened (pair, sample)
        weights with which the next row of the sample joins one cluster that has the pair.
        """
        discount = self.prior["discount"]
        moments = tabulate_moments(
            discount, self.prior["dependence"], u[:, None], self.pairs.real, self.pairs.imag
        )
        log_cluster_terms = moments[:, :-1, 0] @ self.multiplicities[:-1]
        log_density = log_cluster_terms - self.urn_weights[-1] * moments[:, -1, 0]
        join_weights = moments[:, :, 1:3] * self.urn_weights[:, None]
        if self.empty_sample is not None:
            log_density += self._marginalize_unobserved_row(
                self.empty_sample, moments, join_weights
            )
        return np.column_stack([log_density, join_weights.reshape(len(u), -1)])

    def _marginalize_unobserved_row(
        self, empty_sample: int, moments: np.ndarray, join_weights: np.ndarray
    ) -> np.ndarray:
        """Sum over the cluster of the unobserved row of `empty_sample`.

        `moments` has shape (u, pair, 4). Update `join_weights` (u, pair, sample) in place, and
        return the term that the row adds to the log density of each u.
        """
        discount = self.prior["discount"]
        unobserved_weights = join_weights[:, :, empty_sample]
        observed_weights = join_weights[:, :, 1 - empty_sample]
        total_weight = (unobserved_weights @ self.multiplicities + TINY)[:, None]
        # The next row of the other sample is assigned jointly with the unobserved row, which joins
        # either a different cluster or the same one.
        different_weights = total_weight - unobserved_weights
        different_weights[:, -1] = total_weight[:, 0] + discount * moments[:, -1, 1 + empty_sample]
        incremented_urn_weights = self.urn_weights + 1.0
        incremented_urn_weights[-1] = 1.0 - discount
        same_cluster_weights = self.urn_weights * incremented_urn_weights * moments[:, :, 3]
        observed_weights[:] = observed_weights * different_weights + same_cluster_weights
        join_weights /= total_weight[:, :, None]
        return np.log(total_weight[:, 0])

    @cached_property
    def _quadrature(self) -> Quadrature:
        log_size_1, log_size_2 = np.log(self.counts.sum(axis=0) + 1.0 + self.prior["concentration"])
        return fit_quadrature(self._evaluate_integrand, log_size_1 - log_size_2)

    def compute_log_probability(self) -> float:
        """Return the log probability of one partition with these counts (the pEPPF)."""
        prior = self.prior
        partition_terms = _compute_log_partition_terms(
            prior["discount"], prior["concentration"], self.counts
        )
        return float(partition_terms + self._quadrature.log_integral - prior["log_normalizer"])

    def compute_predictive(self) -> np.ndarray:
        """Return the (cluster + 1, sample) probabilities that a sample's next row joins a cluster.

        The last row of the result is for a new cluster.
        """
        pair_weights = self._quadrature.weights @ self._quadrature.table[:, 1:]
        join_weights = pair_weights.reshape(-1, 2)[self.pair_indices]
        return join_weights / join_weights.sum(axis=0)

    def draw_states(
        self, draw_count: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield `draw_count` independent draws of u, as pairs of a state and its counts.

        The counts include the unobserved row of an empty sample, which may add a last cluster.
        """
        if self.empty_sample is None:
            u = draw_by_rejection(self._evaluate_integrand, self._quadrature, draw_count, rng)
            for state in build_records(self.prior, u)[:, None]:
                yield state, self.counts
            return
        probabilities = self.compute_predictive()[:, self.empty_sample]
        clusters = rng.choice(len(self.pair_indices), draw_count, p=probabilities)
        draws_by_cluster = {
            cluster: self._assign_unobserved_row(cluster).draw_states(cluster_draw_count, rng)
            for cluster, cluster_draw_count in Counter(clusters).items()
        }
        for cluster in clusters:
            yield next(draws_by_cluster[cluster])

    def _assign_unobserved_row(self, cluster: int) -> ConditionalPrior:
        """Return the prior conditioned on the counts with the unobserved row in `cluster`."""
        if cluster not in self._augmented_cache:
            counts = np.vstack([self.counts, [0, 0]])
            counts[cluster, self.empty_sample] = 1
            counts = counts[counts.any(axis=1)]
            self._augmented_cache[cluster] = ConditionalPrior(self.prior, counts)
        return self._augmented_cache[cluster]


def build_unconditioned_prior(prior: PriorRecord) -> ConditionalPrior:
    """Condition `prior` on one unobserved row, which carries no information on the weights."""
    return ConditionalPrior(prior, np.array([[1, 0]]))


def draw_states(
    prior: PriorRecord, counts: np.ndarray, draw_count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Call `ConditionalPrior.draw_states` for any `counts`, including a table with no clusters."""
    if len(counts) == 0:
        return build_unconditioned_prior(prior).draw_states(draw_count, rng)
    return ConditionalPrior(prior, counts).draw_states(draw_count, rng)
