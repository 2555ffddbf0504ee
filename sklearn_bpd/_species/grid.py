"""The quadrature grid over a species' rates, and the likelihood of its counts at each node.

A rate is an expected count in the observed samples. A node of the grid is a total rate and the log
odds of site 1 within that total. Arrays over the grid have the axes (total rate, log odds, draw).
"""

import math

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from sklearn_bpd._species.pairs import count_distinct_pairs

# The log total rates are `LOG_RATE_CENTER + _LOG_RATE_SCALE * sinh(t)` for evenly spaced t. They
# are densest around two individuals, where the counts are most informative about the distribution.
LOG_RATE_CENTER = 0.7
_LOG_RATE_SCALE = 3.0
# The spacing of t.
_RATE_COORDINATE_STEP = 0.1
# A species at this log rate stays unobserved after the largest additional sample allowed.
_MIN_LOG_RATE = -25.0

# The log odds are the log ratio of the sample sizes plus `sinh(t)`, with this spacing of t. They
# are densest at equal relative abundance, where the species of two similar sites concentrate.
_ODDS_COORDINATE_STEP = 0.28
# The number of log odds nodes on each side of the central one.
_ODDS_NODES_PER_SIDE = 13

# Larger counts are rounded, so that any table has few distinct pairs.
_MAX_EXACT_COUNT = 12
# The spacing of the rounded counts on the log scale, which is finer than that of the grid.
_LOG_ROUNDING_STEP = 0.15

# Binomial likelihoods up to this fraction of their maximum are set to zero.
_BINOMIAL_THRESHOLD = 1e-12
# The same threshold for Poisson likelihoods.
_POISSON_THRESHOLD = _BINOMIAL_THRESHOLD**3


def _build_rate_coordinates(max_total: float) -> np.ndarray:
    """Return the values of t whose rates cover every total count up to `max_total`."""
    max_log_rate = math.log(max_total + 3.0 * max_total**0.5 + 5.0)
    log_rate_bounds = np.array([_MIN_LOG_RATE, max_log_rate])
    coordinate_bounds = np.arcsinh((log_rate_bounds - LOG_RATE_CENTER) / _LOG_RATE_SCALE)
    first_index, last_index = np.ceil(coordinate_bounds / _RATE_COORDINATE_STEP)
    return _RATE_COORDINATE_STEP * np.arange(first_index, last_index + 1)


def _round_counts(counts: np.ndarray) -> np.ndarray:
    """Round the `counts` above `_MAX_EXACT_COUNT` to a geometric sequence."""
    log_excess = np.log(np.maximum(counts / _MAX_EXACT_COUNT, 1.0))
    step_counts = np.round(log_excess / _LOG_ROUNDING_STEP)
    return np.minimum(counts, _MAX_EXACT_COUNT) * np.exp(_LOG_ROUNDING_STEP * step_counts)


def _bin_pairs(
    pairs: np.ndarray, frequencies: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Round `pairs` (pair, 2) and sum the `frequencies` of those that become equal.

    Return each bin's total count, its count at site 1 and its number of species.
    """
    totals = _round_counts(pairs.sum(axis=1))
    # Rounding the smaller count of a pair keeps zeros exact.
    smaller_counts = np.minimum(_round_counts(pairs.min(axis=1)), 0.5 * totals)
    site_1_counts = np.where(pairs[:, 0] < pairs[:, 1], smaller_counts, totals - smaller_counts)
    bins, bin_frequencies = count_distinct_pairs(
        np.column_stack([totals, site_1_counts]), frequencies
    )
    return bins[:, 0], bins[:, 1], bin_frequencies


def _compute_relative_likelihoods(log_likelihoods: np.ndarray) -> np.ndarray:
    """Exponentiate `log_likelihoods` (count, node), scaled so that each row's maximum is one.

    A large count, whose likelihood is narrower than the grid, then selects its nearest node.
    """
    return np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))


def _build_binomial_matrix(
    binned_pairs: np.ndarray, total_indices: np.ndarray, log_odds: np.ndarray
) -> sparse.csr_array:
    """Return the relative binomial likelihoods, of shape (bin, distinct total × log odds).

    The row of a bin of `binned_pairs` is nonzero only in the block of its total, whose index among
    the distinct totals is in `total_indices`. A block has a column for each of `log_odds`.
    """
    likelihoods = _compute_relative_likelihoods(binned_pairs @ log_expit([log_odds, -log_odds]))
    bin_indices, odds_indices = np.nonzero(likelihoods > _BINOMIAL_THRESHOLD)
    column_indices = total_indices[bin_indices] * len(log_odds) + odds_indices
    return sparse.csr_array(
        (likelihoods[bin_indices, odds_indices], (bin_indices, column_indices)),
        shape=(len(binned_pairs), (total_indices.max() + 1) * len(log_odds)),
    )


class RateGrid:
    """The nodes for one count table, and the likelihood of each bin of species at each node.

    A bin is a pair of rounded counts. Its likelihood factors into a Poisson total and a binomial
    split, so no array of bins by nodes is formed.

    Parameters
    ----------
    pairs : ndarray of shape (pair, 2)
        The distinct rows of the table.
    frequencies : ndarray of shape (pair,)
        The number of species with each pair.

    Attributes
    ----------
    sample_sizes, singleton_counts : ndarray of shape (2,)
        The number of individuals, and of species observed exactly once, at each site.
    log_rates, log_widths : ndarray of shape (total rate,)
        The log total rates, and the logarithms of their quadrature weights up to a constant.
    detection_probabilities : ndarray of shape (total rate,)
        The probability that a species is observed at either site.
    odds_coordinates : ndarray of shape (log odds,)
        The evenly spaced values of t that define the log odds.
    site_rates : ndarray of shape (2, total rate, log odds)
        The rate at each site.
    binned_pairs : ndarray of shape (bin, 2)
        The rounded counts at each site.
    bin_frequencies : ndarray of shape (bin,)
        The number of species in each bin.
    """

    def __init__(self, pairs: np.ndarray, frequencies: np.ndarray) -> None:
        self.sample_sizes = frequencies @ pairs
        self.singleton_counts = frequencies @ (pairs == 1)

        rate_coordinates = _build_rate_coordinates(pairs.sum(axis=1).max())
        self.log_rates = LOG_RATE_CENTER + _LOG_RATE_SCALE * np.sinh(rate_coordinates)
        self.log_widths = np.log(np.cosh(rate_coordinates))
        total_rates = np.exp(self.log_rates)
        self.detection_probabilities = -np.expm1(-total_rates)

        odds_indices = np.arange(-_ODDS_NODES_PER_SIDE, _ODDS_NODES_PER_SIDE + 1)
        self.odds_coordinates = _ODDS_COORDINATE_STEP * odds_indices
        log_size_ratio = math.log(self.sample_sizes[0] / self.sample_sizes[1])
        log_odds = log_size_ratio + np.sinh(self.odds_coordinates)
        self.site_rates = np.stack(
            [np.outer(total_rates, expit(log_odds)), np.outer(total_rates, expit(-log_odds))]
        )
        self.shape = self.site_rates.shape[1:]

        totals, site_1_counts, self.bin_frequencies = _bin_pairs(pairs, frequencies)
        self.binned_pairs = np.column_stack([site_1_counts, totals - site_1_counts])
        distinct_totals, total_indices = np.unique(totals, return_inverse=True)
        log_poisson = np.outer(distinct_totals, self.log_rates) - total_rates
        poisson = _compute_relative_likelihoods(log_poisson)
        self._poisson = np.where(poisson > _POISSON_THRESHOLD, poisson, 0.0)
        self._binomial = _build_binomial_matrix(self.binned_pairs, total_indices, log_odds)
        self._binomial_transposed = self._binomial.T.tocsr()

    def sum_over_nodes(self, intensity: np.ndarray) -> np.ndarray:
        """Sum the likelihoods over the nodes, weighted by `intensity` (total rate, log odds, draw).

        Return the marginal likelihoods, of shape (bin, draw).
        """
        sums_by_total = self._poisson @ intensity.reshape(len(intensity), -1)
        return self._binomial @ sums_by_total.reshape(-1, intensity.shape[2])

    def sum_over_bins(self, bin_weights: np.ndarray) -> np.ndarray:
        """Sum the likelihoods over the bins, weighted by `bin_weights` (bin, draw).

        This is the adjoint of `sum_over_nodes`. Return shape (total rate, log odds, draw).
        """
        sums_by_total = (self._binomial_transposed @ bin_weights).reshape(len(self._poisson), -1)
        return (self._poisson.T @ sums_by_total).reshape(*self.shape, -1)
