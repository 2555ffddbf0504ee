"""The partition probabilities, predictive probabilities and correlation of `BivariatePD`."""

from itertools import permutations, product

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import hyp2f1, logsumexp, poch

from sklearn_bpd import BivariatePD

from .reference import PARAMETERS, add_row, enumerate_labelings, tabulate_labels


@pytest.mark.parametrize(
    ("parameters", "correlation", "log_peppf"),
    [
        ((0.5, 0, 1), 0.836798305, -7.248293396),
        ((0.25, 1, 1), 0.660497496, -7.130467972),
        ((0.5, -0.2, 1), 0.956424307, -8.127600397),
        ((0.1, 5, 0.2), 0.110896835, -10.169620193),
        ((0.7, 0.5, 4), 0.962780098, -8.905359400),
    ],
)
def test_values_match_independent_implementation(parameters, correlation, log_peppf):
    prior = BivariatePD(*parameters)
    assert prior.correlation() == pytest.approx(correlation, abs=1e-8)
    assert prior.log_peppf([(2, 1), (1, 0), (0, 3)]) == pytest.approx(log_peppf, abs=1e-8)


@pytest.mark.parametrize("sigma", [0.01, 0.1, 0.5, 0.9, 0.99])
def test_correlation_matches_equation_18(sigma):
    def evaluate_integrand(z):
        return mpmath.hyp2f1(2 - sigma, 2, 4, 1 - z) / mpmath.hyp2f1(-sigma, 1, 2, 1 - z)

    expected = quad(lambda z: float(evaluate_integrand(z)), 0, 1, epsabs=1e-10)[0] / 3
    assert BivariatePD(sigma).correlation() == pytest.approx(expected, abs=1e-8)


def evaluate_equation_17(sigma, theta, counts):
    """Evaluate (17) for `counts`, without the factor σ / Γ(θ/σ)² that normalization removes."""
    n1, n2 = np.transpose(counts)
    sizes = n1 + n2
    k = len(counts)
    weight = np.prod(poch(1, n1) * poch(1, n2) / poch(1, sizes + 1))

    def compute_sample_term(z, sample_counts):
        ratios = hyp2f1(sample_counts + 1, sizes - sigma, sizes + 2, 1 - z) / hyp2f1(
            1, -sigma, 2, 1 - z
        )
        return z ** (theta + sample_counts.sum() - 1) * weight * ratios.prod()

    def evaluate_integrand(z):
        tilt = ((1 - z) / (1 - z ** (sigma + 1))) ** (2 * theta / sigma)
        return tilt * (compute_sample_term(z, n1) + compute_sample_term(z, n2))

    constant = sigma**k * poch(2 * theta / sigma + 1, k - 1) * poch(1 - sigma, sizes - 1).prod()
    constant /= poch(theta + 1, n1.sum() - 1) * poch(theta + 1, n2.sum() - 1)
    return constant * quad(evaluate_integrand, 0, 1, epsabs=0, epsrel=1e-9)[0]


@pytest.mark.parametrize(("sigma", "theta"), [(0.5, 0.0), (0.25, 1.0), (0.6, -0.1), (0.8, 3.0)])
def test_peppf_matches_normalized_equation_17(sigma, theta):
    total = evaluate_equation_17(sigma, theta, [(1, 1)]) + evaluate_equation_17(
        sigma, theta, [(1, 0), (0, 1)]
    )
    for counts in ([(2, 1), (1, 0), (0, 3)], [(4, 4)], [(3, 2), (1, 5)]):
        expected = np.log(evaluate_equation_17(sigma, theta, counts) / total)
        assert BivariatePD(sigma, theta).log_peppf(counts) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("samples", [(0, 0, 1, 1), (0, 1, 1, 1), (0, 0, 0), (1, 1, 1)])
@pytest.mark.parametrize("parameters", PARAMETERS)
def test_partition_probabilities_sum_to_one(parameters, samples):
    prior = BivariatePD(*parameters)
    log_probabilities = [
        prior.log_peppf(tabulate_labels(labels, samples))
        for labels in enumerate_labelings(len(samples))
    ]
    assert logsumexp(log_probabilities) == pytest.approx(0, abs=1e-8)


COUNT_TABLES = [
    [(1, 0)],
    [(2, 1), (1, 0), (1, 0)],
    [(500_000, 0), (0, 500_000)],
    [(490_000, 10_000), (3_000, 497_000)],
    [(0, 1_000_000), (0, 3), (0, 1)],
]


@pytest.mark.parametrize("dependence", [0.05, 1.0, 50.0])
@pytest.mark.parametrize("concentration_margin", [1e-4, 999.0])
@pytest.mark.parametrize("discount", [0.0, 0.01, 0.99])
def test_peppf_is_consistent_over_parameter_range(discount, concentration_margin, dependence):
    prior = BivariatePD(discount, concentration_margin - discount / 2, dependence)
    assert prior.log_peppf([(1, 0)]) == pytest.approx(0, abs=1e-7)
    for counts in COUNT_TABLES:
        log_probabilities = [
            prior.log_peppf(add_row(counts, cluster, sample))
            for cluster, sample in product(range(len(counts) + 1), range(2))
        ]
        ratios = np.exp(np.reshape(log_probabilities, (-1, 2)) - prior.log_peppf(counts))
        assert_allclose(ratios.sum(axis=0), 1, atol=1e-7, rtol=0)
        assert_allclose(prior.predictive(counts), ratios, atol=1e-7, rtol=0)


def test_predictive_matches_peppf_ratio_for_many_large_clusters():
    counts = np.random.default_rng(0).integers(0, 3, (200, 2)) * np.arange(200)[:, None] * 25
    counts[:, 0] += ~counts.any(axis=1)
    prior = BivariatePD(0.3, 2.0, 0.4)
    predictive = prior.predictive(counts)
    for cluster, sample in product([0, 57, 199, 200], range(2)):
        log_ratio = prior.log_peppf(add_row(counts, cluster, sample)) - prior.log_peppf(counts)
        assert np.log(predictive[cluster, sample]) == pytest.approx(log_ratio, abs=1e-6)


def test_peppf_has_symmetries_of_corollary_4():
    prior = BivariatePD(0.4, 1.5, 0.7)
    counts = [(2, 1), (4, 0), (0, 3)]
    log_probability = prior.log_peppf(counts)
    predictive = prior.predictive(counts)
    for order in permutations(range(3)):
        permuted_counts = np.take(counts, order, axis=0)
        assert prior.log_peppf(permuted_counts) == pytest.approx(log_probability, abs=1e-12)
        assert_allclose(prior.predictive(permuted_counts), predictive[[*order, 3]])
    assert prior.log_peppf(np.fliplr(counts)) == pytest.approx(log_probability, abs=1e-9)
    # Counts may be permuted within_sample_tie one sample only when no cluster is shared.
    disjoint_log_probability = prior.log_peppf([(1, 0), (5, 0), (0, 2), (0, 3)])
    assert prior.log_peppf([(5, 0), (1, 0), (0, 2), (0, 3)]) == pytest.approx(
        disjoint_log_probability
    )
    assert abs(prior.log_peppf([(4, 1), (2, 0), (0, 3)]) - log_probability) > 0.1


def test_marginals_are_poisson_dirichlet_only_at_zero_concentration():
    stable = BivariatePD(0.25, 0.0, 0.3)
    tilted = BivariatePD(0.25, 1.0)
    assert stable.log_peppf([(3, 0), (1, 0), (2, 0)]) == pytest.approx(stable.log_eppf([3, 1, 2]))
    assert np.exp(tilted.log_eppf([2])) == pytest.approx(0.375)
    assert np.exp(tilted.log_peppf([(2, 0)])) == pytest.approx(0.2819, abs=1e-4)


def test_eppf_sums_to_one():
    prior = BivariatePD(0.3, 2.0)
    log_probabilities = [prior.log_eppf(np.bincount(labels)) for labels in enumerate_labelings(5)]
    assert logsumexp(log_probabilities) == pytest.approx(0, abs=1e-12)
    assert prior.log_eppf([]) == 0


def test_prior_is_continuous_at_zero_discount():
    limit = BivariatePD(0, 2.0, 0.5)
    near_limit = BivariatePD(1e-8, 2.0, 0.5)
    counts = [(3, 1), (0, 2)]
    assert limit.log_peppf(counts) == pytest.approx(near_limit.log_peppf(counts), abs=1e-6)
    assert limit.correlation() == pytest.approx(near_limit.correlation(), abs=1e-6)


def test_empty_counts_have_probability_one():
    prior = BivariatePD(0.5)
    assert prior.log_peppf([]) == 0
    assert_allclose(prior.predictive(np.zeros((0, 2))), [[1, 1]])


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_correlation_is_tie_probability_ratio_of_example_1(parameters):
    prior = BivariatePD(*parameters)
    within_sample_tie, between_sample_tie = prior.predictive([(1, 0)])[0]
    assert prior.correlation() == pytest.approx(between_sample_tie / within_sample_tie, abs=1e-8)
    assert prior.mixed_moment(0.3, 0.5, 0.25) == pytest.approx(0.15 + 0.1 * between_sample_tie)


@pytest.mark.parametrize("correlation", [0.1, 0.5, 0.99])
def test_from_correlation_attains_target_correlation(correlation):
    prior = BivariatePD.from_correlation(correlation, 0.3, 2.0)
    assert (prior.discount, prior.concentration) == (0.3, 2.0)
    assert prior.correlation() == pytest.approx(correlation, abs=1e-9)
