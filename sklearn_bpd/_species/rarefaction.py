"""Species richness in a random subsample of each site's individuals, which needs no model."""

from statistics import NormalDist

import numpy as np
from scipy.special import gammaln


def _compute_absence_probabilities(
    counts: np.ndarray, sample_size: float, subsample_size: int
) -> np.ndarray:
    """Return the hypergeometric probability that each species is absent from a subsample.

    The subsample has `subsample_size` of `sample_size` individuals, and the species have `counts`.
    """
    is_always_present = sample_size - counts < subsample_size
    other_counts = np.maximum(sample_size - counts, subsample_size)
    log_probabilities = gammaln(other_counts + 1) - gammaln(sample_size + 1)
    log_probabilities -= gammaln(other_counts - subsample_size + 1) - gammaln(
        sample_size - subsample_size + 1
    )
    return np.where(is_always_present, 0.0, np.exp(np.minimum(log_probabilities, 0.0)))


def compute_rarefied_richness(
    pairs: np.ndarray, frequencies: np.ndarray, subsample_sizes: tuple[int, int], interval: float
) -> np.ndarray:
    """Return the exact mean and a normal interval of the richness over random subsamples.

    `pairs` (pair, 2) are the distinct rows of the count table, and `frequencies` their numbers of
    species. `subsample_sizes` has a number of individuals for each site, and `interval` is the
    probability of the interval. The result has a row (mean, low, high) for each of
    `RICHNESS_QUANTITIES`.
    """
    sample_sizes = frequencies @ pairs
    absence = [
        _compute_absence_probabilities(pairs[:, site], sample_sizes[site], subsample_sizes[site])
        for site in range(2)
    ]
    presence = [1.0 - probabilities for probabilities in absence]
    # The probability that a species counts toward each quantity.
    inclusion = np.array(
        [1.0 - absence[0] * absence[1], presence[0], presence[1], presence[0] * presence[1]]
    )
    means = inclusion @ frequencies

    # Start from the variance under independent Bernoulli sampling of the individuals. Conditioning
    # on a subsample's size removes the part that a regression on that size explains.
    variances = (inclusion * (1.0 - inclusion)) @ frequencies
    ones = np.ones(len(pairs))
    zeros = np.zeros(len(pairs))
    # For each site, the derivatives of `inclusion` with respect to the presence probability there.
    site_derivatives = np.array(
        [[absence[1], ones, zeros, presence[1]], [absence[0], zeros, ones, presence[0]]]
    )
    for site, derivatives in enumerate(site_derivatives):
        if 0 < subsample_sizes[site] < sample_sizes[site]:
            fraction = subsample_sizes[site] / sample_sizes[site]
            covariances = fraction * (derivatives * pairs[:, site] * absence[site]) @ frequencies
            variances -= covariances**2 / (subsample_sizes[site] * (1.0 - fraction))

    half_widths = NormalDist().inv_cdf(0.5 + 0.5 * interval) * np.sqrt(np.maximum(variances, 0.0))
    individual_counts = [sum(subsample_sizes), *subsample_sizes]
    max_richness = np.minimum(
        (inclusion > 0.0) @ frequencies, [*individual_counts, min(subsample_sizes)]
    )
    min_richness = np.minimum([*individual_counts, 0], 1)
    low, high = np.clip([means - half_widths, means + half_widths], min_richness, max_richness)
    return np.column_stack([np.clip(means, low, high), low, high])
