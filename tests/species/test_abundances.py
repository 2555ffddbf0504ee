"""The flexible abundance model's likelihood and sampler, against reference implementations."""

from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import poisson

from sklearn_bpd._species.abundances import AbundanceModel
from sklearn_bpd._species.grid import RateGrid
from sklearn_bpd._species.pairs import count_distinct_pairs
from sklearn_bpd._species.posterior import draw_coefficients
from tests.species.helpers import make_zipf_counts

COUNTS = np.array([(1, 0)] * 5 + [(0, 1), (0, 1), (2, 1), (1, 1), (0, 4), (7, 5), (3, 0)])


def test_likelihood_matches_zero_truncated_poisson_mixture():
    model = AbundanceModel(RateGrid(*count_distinct_pairs(COUNTS)))
    coefficients = 0.5 * np.random.default_rng(0).standard_normal((model.coefficient_count, 4))
    intensity = model.compute_intensity(coefficients)
    rates_1, rates_2 = model.grid.site_rates
    assert_allclose(np.tensordot(-np.expm1(-rates_1 - rates_2), intensity), 1.0)
    probabilities = [
        np.tensordot(poisson.pmf(count_1, rates_1) * poisson.pmf(count_2, rates_2), intensity)
        for count_1, count_2 in COUNTS
    ]
    expected = np.log(probabilities).sum(axis=0)
    actual, _ = model.compute_log_likelihood(coefficients)
    assert_allclose(actual - actual[0], expected - expected[0], atol=1e-6)


def test_gradient_matches_finite_differences():
    model = AbundanceModel(RateGrid(*count_distinct_pairs(COUNTS)))
    perturbations = 1e-6 * np.eye(model.coefficient_count)
    for point in 0.7 * np.random.default_rng(0).standard_normal((5, model.coefficient_count, 1)):
        forward, _ = model.compute_log_likelihood(point + perturbations)
        backward, _ = model.compute_log_likelihood(point - perturbations)
        _, gradient = model.compute_log_likelihood(point)
        assert_allclose(gradient[:, 0], (forward - backward) / 2e-6, atol=1e-5, rtol=1e-5)


def test_binning_compresses_large_table_and_preserves_zeros():
    counts = make_zipf_counts(50_000, (10**7, 10**7), 0)
    counts = counts[counts.any(axis=1)]
    pairs, frequencies = count_distinct_pairs(counts)
    grid = RateGrid(pairs, frequencies)
    assert len(grid.binned_pairs) < len(pairs) / 3
    assert grid.bin_frequencies.sum() == len(counts)
    assert_allclose(grid.bin_frequencies @ (grid.binned_pairs == 0), (counts == 0).sum(axis=0))


def test_sampler_matches_moments_of_skewed_posterior():
    """Each coefficient is the log mean of one Poisson count."""
    counts = np.array([[0.0], [1.0], [40.0]])

    def compute_log_likelihood(log_means):
        return (counts * log_means - np.exp(log_means)).sum(axis=0), counts - np.exp(log_means)

    model = SimpleNamespace(
        coefficient_count=3, variance_blocks=[], compute_log_likelihood=compute_log_likelihood
    )
    draws = np.hstack([draw_coefficients(model, np.random.default_rng(seed)) for seed in range(4)])
    nodes = np.linspace(-7, 6, 2000)
    density = np.exp(counts * nodes - np.exp(nodes) - nodes**2 / 2)
    density /= density.sum(axis=1, keepdims=True)
    expected_mean = density @ nodes
    expected_sd = np.sqrt(density @ nodes**2 - expected_mean**2)
    assert_allclose((draws.mean(axis=1) - expected_mean) / expected_sd, 0, atol=0.08)
    assert_allclose(draws.std(axis=1), expected_sd, rtol=0.06)
