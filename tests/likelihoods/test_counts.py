"""The count likelihood against SciPy, and against the enumerated posterior."""

from itertools import product

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betaln, gammaln

from sklearn_bpd._model.likelihoods.counts.encoding import CountEncoding
from sklearn_bpd._model.likelihoods.counts.family import (
    CONCENTRATION,
    DISPERSION,
    TEMPERING_POWER,
    CountLikelihood,
)
from sklearn_bpd._model.likelihoods.counts.log_beta import compute_log_beta
from sklearn_bpd._model.likelihoods.counts.totals import estimate_totals, fit_profiles
from sklearn_bpd._utils import simd
from tests.likelihoods import chains
from tests.likelihoods.contract import (
    ROW_COUNT,
    UNASSIGNED_ROWS,
    Case,
    LikelihoodContract,
    build_populated_state,
)
from tests.mcmc.enumeration import record_run, start_run
from tests.mcmc.integration import draw_sobol_points

ROWS = np.array([[0, 7, 3], [1, np.nan, 4], [5, 2, 9], [9, 0, 8], [2, 12, 20]])


def simulate_counts(
    column_count, cluster_count, median_rate=5.0, dispersion=5.0, log_size_std=0.5, row_count=800
):
    """Return negative binomial counts with lognormal size factors, and their cluster labels."""
    rng = np.random.default_rng(0)
    true_labels = np.arange(row_count) % cluster_count
    means = median_rate * rng.lognormal(size=(cluster_count, column_count))[true_labels]
    means *= rng.lognormal(0, log_size_std, (row_count, 1))
    return rng.poisson(rng.gamma(dispersion, means / dispersion)).astype(float), true_labels


def compute_reference_log_marginal(likelihood, rows, dispersions):
    """Return the log marginal likelihood of `rows`, with all terms that depend on `dispersions`.

    The last axis of `dispersions` is the variable in the likelihood.
    """
    encoding = likelihood.encoding
    variables = slice(encoding.likelihood_variable_count)
    size_factors, counts = (array[:, variables] for array in encoding.encode_rows(rows))
    power = TEMPERING_POWER if encoding.has_size_factors else 1.0
    alpha = CONCENTRATION * (1 + dispersions / encoding.rates[variables])
    beta = CONCENTRATION * (1 + encoding.rates[variables] / dispersions)
    log_terms = betaln(
        alpha + power * dispersions * size_factors.sum(axis=0), beta + power * counts.sum(axis=0)
    )
    for size_factor, count in zip(size_factors, counts, strict=True):
        shape = np.where(size_factor > 0, dispersions * size_factor, 1.0)
        log_terms += power * (gammaln(shape + count) - gammaln(shape))
    return np.sum(log_terms - betaln(alpha, beta), axis=-1)


def make_case(column_count, median_rate=5.0) -> Case:
    """Return a case with missing values, a row of zeros and an entirely missing row."""
    rows, _ = simulate_counts(column_count, 2, median_rate, row_count=ROW_COUNT)
    assigned = slice(UNASSIGNED_ROWS[0])
    rows[assigned] = chains.insert_missing_values(rows[assigned], 0.2)
    rows[3] = 0.0
    rows[7] = np.nan
    likelihood = CountLikelihood.from_rows(rows)
    latents = likelihood.initialize_latents(rows)
    (base,) = latents
    dispersions = base[DISPERSION].ravel()[: likelihood.encoding.likelihood_variable_count]

    def compute_log_predictive(row, other_rows):
        joint_rows = rows[[*other_rows, row]]
        log_joint = compute_reference_log_marginal(likelihood, joint_rows, dispersions)
        return log_joint - compute_reference_log_marginal(likelihood, rows[other_rows], dispersions)

    return Case(likelihood, rows, latents, compute_log_predictive)


class TestContract(LikelihoodContract):
    @pytest.fixture(params=[1, 2, 4, 11])
    def case(self, request):
        return make_case(request.param)


def test_one_column_is_beta_negative_binomial():
    rows = np.array([[3.0], [0.0], [11.0]])
    likelihood = CountLikelihood.from_rows(rows)
    rate = likelihood.encoding.rates[0]
    dispersion = 2
    alpha = CONCENTRATION * (1 + dispersion / rate) + 2 * dispersion
    beta = CONCENTRATION * (1 + rate / dispersion) + 3
    expected = stats.betanbinom(dispersion, alpha, beta).logpmf(11)
    log_joint = compute_reference_log_marginal(likelihood, rows, dispersion)
    actual = log_joint - compute_reference_log_marginal(likelihood, rows[:2], dispersion)
    assert actual - gammaln(12) == pytest.approx(expected)


def test_log_beta_is_accurate_at_all_magnitudes():
    @numba.njit
    def compute_scalar_log_beta(a, b):
        return simd.reduce_max(compute_log_beta(simd.broadcast(a), simd.broadcast(b)))

    with mpmath.workdps(60):
        for a, b in product([1e-12, 0.1, 1.0, 7.5, 1e3, 1e9, 1e21], repeat=2):
            expected = float(mpmath.log(mpmath.beta(a, b)))
            assert compute_scalar_log_beta(a, b) == pytest.approx(expected, rel=1e-12, abs=1e-9)


def test_predictive_without_overdispersion_is_negative_multinomial():
    means = np.array([2.0, 3e6, 0.1])
    shape = 4.0
    rate = 3.0
    parameters = {
        "count_mean": means,
        "count_overdispersion": np.zeros(3),
        "size_shape": shape,
        "size_rate": rate,
    }
    densities = chains.build_densities(
        {name: np.array([value]) for name, value in parameters.items()}
    )
    rows = np.array([[0, 2_500_000, 1], [3, np.nan, 0]])
    log_densities = chains.compute_log_densities(densities, rows)[:, 0]
    for row, is_observed, actual in zip(rows, ~np.isnan(rows), log_densities, strict=True):
        total = row[is_observed].sum()
        mean = means[is_observed].sum()
        expected = stats.nbinom(shape, rate / (rate + mean)).logpmf(total)
        expected += stats.multinomial(total, means[is_observed] / mean).logpmf(row[is_observed])
        assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("column_count", [2, 3])
def test_predictive_is_normalized_and_matches_draws(column_count):
    densities = chains.build_case_densities(make_case(column_count, median_rate=0.7))
    support = np.indices([70] * column_count).reshape(column_count, -1).T
    # The base and the single-row component have tails beyond any finite grid.
    sums = np.exp(chains.compute_log_densities(densities, support)).sum(axis=0)
    assert sums[1] == pytest.approx(1, abs=1e-3)
    assert np.all((sums > 0.8) & (sums < 1 + 1e-9))
    chains.assert_draws_match_probabilities(densities, 1, support)


@pytest.mark.parametrize("column_count", [2, 4, 11])
def test_predictive_means_match_data_in_original_column_order(column_count):
    rows, _ = simulate_counts(column_count, 1, median_rate=20.0)
    likelihood = CountLikelihood.from_rows(rows)
    case = Case(likelihood, rows, likelihood.initialize_latents(rows), None)
    state = build_populated_state(case, {1: range(800)})
    densities = chains.build_densities(
        likelihood.extract_predictive_parameters(state, np.array([1]))
    )
    draws = densities.draw_rows(np.zeros(5000, dtype=int), np.random.default_rng(0))
    assert_allclose(draws.mean(axis=0), rows.mean(axis=0), rtol=0.1)


def test_clipping_size_factors_preserves_proportions():
    rows, _ = simulate_counts(10, 1, median_rate=50.0)
    rows[:, 0] = np.arange(len(rows)) % 50 == 0
    encoding = CountEncoding.from_rows(rows)
    totals = rows.sum(axis=1, keepdims=True)
    size_factors, counts = encoding.encode_rows(rows)
    proportions = rows[:, encoding.column_order] / totals
    assert_allclose(counts / size_factors, proportions * stats.gmean(totals))
    assert_allclose(size_factors[:, 0], totals[:, 0] / stats.gmean(totals))
    assert size_factors[:, 1:].max() == 0.5
    excluded_columns = encoding.column_order[encoding.likelihood_variable_count :]
    assert excluded_columns.tolist() == [rows.sum(axis=0).argmax()]


def test_missing_marker_column_does_not_bias_total():
    complete_rows, _ = simulate_counts(12, 3, median_rate=500.0, dispersion=1e9)
    rows = chains.insert_missing_values(complete_rows)
    assert_allclose(estimate_totals(rows, fit_profiles(rows)), complete_rows.sum(axis=1), rtol=0.1)


@pytest.mark.parametrize("column_count", [2, 3])
def test_posterior_is_exact_with_learned_dispersions(column_count):
    rows = ROWS[:, :column_count]
    likelihood = CountLikelihood.from_rows(rows)
    dispersions = stats.lognorm(3.0, scale=10.0).ppf(draw_sobol_points(2**13, column_count))
    chains.assert_exact_with_learned_parameters(
        chains.make_model(likelihood, rows),
        lambda members: compute_reference_log_marginal(likelihood, rows[members], dispersions),
        np.log(dispersions.T),
        lambda state: np.log(state.base[DISPERSION, 0, :column_count]),
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"column_count": 20},
        {"column_count": 6, "median_rate": 30.0, "dispersion": 1e9, "log_size_std": 0.0},
        {"column_count": 2, "median_rate": 3e6, "dispersion": 1e12, "log_size_std": 0.0},
        {"column_count": 200, "median_rate": 0.1},
    ],
    ids=["size factors", "Poisson", "large counts", "sparse"],
)
def test_recovers_clusters(settings):
    rows, true_labels = simulate_counts(cluster_count=3, **settings)
    chains.assert_recovers_labels(CountLikelihood.from_rows(rows), rows, true_labels)


@pytest.mark.parametrize("column_count", [1, 2, 4])
def test_total_separates_clusters_in_few_columns(column_count):
    true_labels = np.arange(600) % 3
    means = np.array([[2.0], [25], [150]])[true_labels]
    rows = np.random.default_rng(0).poisson(means, (600, column_count))
    chains.assert_recovers_labels(CountLikelihood.from_rows(1.0 * rows), rows, true_labels)


@pytest.mark.parametrize("column_count", [4, 20])
def test_noise_with_size_factors_is_one_cluster(column_count):
    rows, _ = simulate_counts(column_count, 1)
    chains.assert_one_cluster(CountLikelihood.from_rows(rows), rows, draw_count=400)


@pytest.mark.parametrize("column_count", [1, 3, 10])
@pytest.mark.parametrize("value", [0.0, np.nan, 1e300])
@pytest.mark.parametrize("index", [np.s_[:], np.s_[0], np.s_[:, 0], np.s_[0, 0]], ids=str)
def test_degenerate_values_give_finite_results(column_count, value, index):
    rows, _ = simulate_counts(column_count, 2, row_count=ROW_COUNT)
    rows[index] = value
    likelihood = CountLikelihood.from_rows(rows)
    run = start_run(chains.make_model(likelihood, rows))
    assert np.isfinite(record_run(run, 20).trace).all()
    for component in range(2):
        densities = chains.build_densities(
            {name: array[[component]] for name, array in run.take_snapshot().items()}
        )
        assert np.all(np.abs(chains.compute_log_densities(densities, rows)) < np.inf)
        assert np.all(densities.draw_rows(np.zeros(50, dtype=int), np.random.default_rng(0)) >= 0)
