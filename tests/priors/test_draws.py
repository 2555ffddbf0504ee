"""The random draws of `BivariatePD`, compared with their exact distributions."""

from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import poch
from scipy.stats import kstest

from sklearn_bpd import BivariatePD
from sklearn_bpd._paper.conditional import draw_states
from sklearn_bpd._paper.future import draw_future_counts

from .reference import (
    PARAMETERS,
    assert_frequencies,
    assert_means,
    enumerate_labelings,
    tabulate_labels,
)

COUNTS = np.array([(3, 1), (2, 0), (0, 1)])


@pytest.mark.parametrize("parameters", [(0.5, -0.2, 0.3), (0.0, 0.7, 2.0)])
def test_partition_frequencies_match_peppf(parameters):
    prior = BivariatePD(*parameters)
    rng = np.random.default_rng(0)
    samples = (0, 0, 0, 1)
    expected = {
        labels: np.exp(prior.log_peppf(tabulate_labels(labels, samples)))
        for labels in enumerate_labelings(4)
    }
    assert_frequencies([tuple(prior.sample_partition(3, 1, rng)) for _ in range(2500)], expected)


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_future_count_frequencies_match_peppf(parameters):
    prior = BivariatePD(*parameters)
    rng = np.random.default_rng(1)
    counts = np.array([(1, 1), (1, 0)])
    samples = (0, 1, 0, 0, 0, 0, 1, 1)

    def encode_outcome(table):
        """Return `table` as a tuple that does not depend on the order of the new clusters."""
        return (*map(tuple, table[:2].tolist()), *sorted(map(tuple, table[2:].tolist())))

    outcome_probabilities = defaultdict(float)
    partition_probabilities = {}
    for labels in enumerate_labelings(5, prefix=(0, 0, 1)):
        table = tabulate_labels(labels, samples)
        outcome = encode_outcome(table)
        if outcome not in partition_probabilities:
            log_probability = prior.log_peppf(table) - prior.log_peppf(counts)
            partition_probabilities[outcome] = np.exp(log_probability)
        outcome_probabilities[outcome] += partition_probabilities[outcome]
    total = sum(outcome_probabilities.values())
    expected = {outcome: value / total for outcome, value in outcome_probabilities.items()}

    draws = []
    for state, _ in draw_states(prior._record, counts, 6000, rng):
        table = draw_future_counts(state, counts, (3, 2), rng)
        table[:2] += counts
        draws.append(encode_outcome(table))
    assert_frequencies(draws, expected)


@pytest.mark.parametrize("counts", [[], [(2, 0), (1, 0)], [(1, 1), (0, 1), (1, 0)]])
def test_species_forecast_frequencies_match_peppf(counts):
    prior = BivariatePD(0.4, -0.1, 0.6)
    counts = np.reshape(counts, (-1, 2)).astype(int)
    rows = [index for index, count in np.ndenumerate(counts) for _ in range(count)]
    observed_labels = [cluster for cluster, _ in rows]
    samples = [sample for _, sample in rows] + [0, 1, 1]
    expected = defaultdict(float)
    for labels in enumerate_labelings(3, prefix=observed_labels):
        table = tabulate_labels(labels, samples)
        new_count = len(table) - len(counts)
        is_present = table > 0
        was_present = np.pad(counts, ((0, new_count), (0, 0))) > 0
        new_counts_by_sample = (is_present & ~was_present).sum(axis=0)
        newly_shared_count = (is_present.all(axis=1) & ~was_present.all(axis=1)).sum()
        outcome = (new_count, *new_counts_by_sample, newly_shared_count)
        expected[outcome] += np.exp(prior.log_peppf(table) - prior.log_peppf(counts))
    draws = prior.predict_species(counts, 1, 2, n_draws=3000, random_state=0).draws
    assert list(draws) == ["new", "new_to_1", "new_to_2", "newly_shared"]
    assert_frequencies(zip(*draws.values(), strict=True), expected)


def test_cluster_numbers_match_known_means_at_zero_concentration():
    """At θ = 0 each marginal is PD(σ, 0), whose mean cluster count has a closed form."""
    distribution = BivariatePD(0.3, 0.0, 0.5).cluster_numbers(10**6, 300, 1500, random_state=0)
    total, shared, only_1, only_2 = distribution.draws.values()
    assert_array_equal(total, shared + only_1 + only_2)
    expected = poch(np.array([10**6, 300]), 0.3) / poch(1, 0.3)
    assert_means(np.c_[shared + only_1, shared + only_2], expected)
    pmf = distribution.pmf()
    summary = distribution.summary(0.5)
    assert_allclose(pmf.index @ pmf, summary["mean"])
    low, high = summary.loc["total", ["low", "high"]]
    assert np.mean((low < total) & (total < high)) <= 0.5 <= pmf.loc[low:high, "total"].sum()
    assert "only_2" in repr(distribution)


@pytest.mark.parametrize("sample_sizes", [(0, 0), (0, 5), (100_000, 1)])
@pytest.mark.parametrize("parameters", [(0.99, -0.4949, 0.05), (0, 1e-6, 0.05), (0.01, 1000, 50)])
def test_partitions_are_valid_at_extreme_parameters(parameters, sample_sizes):
    labels = BivariatePD(*parameters).sample_partition(*sample_sizes, random_state=0)
    assert labels.shape == (sum(sample_sizes),)
    assert_array_equal(list(dict.fromkeys(labels)), np.arange(len(set(labels))))


def test_stick_means_match_equation_2():
    prior = BivariatePD(0.3, 2.0)
    rng = np.random.default_rng(0)
    draws = [prior.sample_sticks(2, rng) for _ in range(3000)]
    assert_means(draws, [0.7 / 3, 2.3 / 3 * 0.7 / 3.3])


@pytest.mark.parametrize("counts", [COUNTS, [(2, 0)], []])
def test_latent_draws_match_latent_logpdf(counts):
    prior = BivariatePD(0.6, 1.2, 0.7)
    grid, step = np.linspace(-25, 12, 149, retstep=True)
    density = np.exp(prior.latent_logpdf(counts, grid[:, None], grid)) * step**2
    assert density.sum() == pytest.approx(1, abs=1e-7)
    log_s, log_t = prior.sample_latent(counts, 4000, random_state=0).T
    expected = [density.sum(axis=1) @ grid, density.sum(axis=0) @ grid, grid @ density @ grid]
    assert_means(np.c_[log_s, log_t, log_s * log_t], expected)


def test_jump_moments_match_equation_20():
    prior = BivariatePD(0.4, dependence=0.6)
    s = 3.0
    t = 0.5
    jumps = np.exp(prior.sample_log_jumps(COUNTS, np.full(5000, np.log(s)), np.log(t), 0))
    log_denominator = prior.log_levy_moment(*COUNTS.T, s, t)
    for powers in [(1, 0), (0, 1), (1, 1)]:
        log_numerator = prior.log_levy_moment(*(COUNTS + powers).T, s, t)
        assert_means((jumps**powers).prod(axis=2), np.exp(log_numerator - log_denominator))


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_posterior_measure_means_match_predictive(parameters):
    prior = BivariatePD(*parameters)
    draws = prior.sample_measures(COUNTS, 2500, max_new_atoms=20, random_state=0)
    assert_means([draw.weights[:3] for draw in draws], prior.predictive(COUNTS)[:3])
    assert_allclose([draw.weights.sum(axis=0) + draw.remainder for draw in draws], 1)
    assert all((draw.remainder <= draw.error_bound).all() for draw in draws)


@pytest.mark.parametrize("parameters", [(0.25, 1.0, 1.0), (0.3, -0.1, 0.3)])
def test_prior_measure_tie_probabilities_match_predictive(parameters):
    prior = BivariatePD(*parameters)
    draws = prior.sample_measures(n_draws=2500, random_state=0)
    tie_probabilities = [draw.weights[:, 0] @ draw.weights for draw in draws]
    assert_means(tie_probabilities, prior.predictive([(1, 0)])[0])
    assert np.mean([draw.error_bound.max() <= 1e-3 for draw in draws]) > 0.9


def test_truncation_at_max_new_atoms_is_reported_in_error_bound():
    (draw,) = BivariatePD(0.95).sample_measures(COUNTS, max_new_atoms=50, random_state=0)
    assert draw.weights.shape == (53, 2)
    assert (draw.error_bound > 1e-3).all()


def test_first_weight_is_beta_distributed_at_zero_concentration():
    prior = BivariatePD(0.3, 0.0, 0.5)
    draws = prior.sample_measures([(1, 0)], 2000, random_state=np.random.default_rng(0))
    first_weights = [draw.weights[0, 0] for draw in draws]
    assert kstest(first_weights, "beta", (0.7, 0.3)).pvalue > 1e-3


@pytest.mark.parametrize("make_random_state", [int, np.random.default_rng, np.random.RandomState])
def test_random_state_makes_draws_reproducible(make_random_state):
    prior = BivariatePD(0.5, 3.0)
    labels, same_seed_labels, other_seed_labels = (
        prior.sample_partition(30, 20, make_random_state(seed)) for seed in (0, 0, 1)
    )
    assert_array_equal(labels, same_seed_labels)
    assert (labels != other_seed_labels).any()
