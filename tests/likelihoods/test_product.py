"""The product of the likelihoods of several column types."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_bpd._model.likelihoods.categorical.family import CategoricalLikelihood
from sklearn_bpd._model.likelihoods.counts.family import DISPERSION, CountLikelihood
from sklearn_bpd._model.likelihoods.diagonal.family import DiagonalLikelihood
from sklearn_bpd._model.likelihoods.gaussian.family import GaussianLikelihood
from sklearn_bpd._model.likelihoods.numeric_base import BaseSettings
from sklearn_bpd._model.likelihoods.product import combine_likelihoods
from tests.likelihoods import chains, test_categorical, test_counts, test_diagonal, test_gaussian
from tests.likelihoods import naive_gaussian as naive
from tests.likelihoods.contract import Case, LikelihoodContract
from tests.mcmc.cases import BASE, ROWS
from tests.mcmc.enumeration import assert_exact_posterior
from tests.mcmc.integration import draw_sobol_points

CASE_FACTORIES = {
    "full, categorical, counts": lambda: [
        test_gaussian.make_case(),
        test_categorical.make_case(has_missing=True),
        test_counts.make_case(4),
    ],
    "diagonal, counts": lambda: [
        test_diagonal.make_case(has_missing=True),
        test_counts.make_case(2),
    ],
    "categorical, counts": lambda: [test_categorical.make_case(), test_counts.make_case(11)],
}


def combine_cases(cases: list[Case]) -> Case:
    """Return the product of `cases`. Its likelihood has been pickled and unpickled."""
    likelihood = combine_likelihoods([(case.likelihood, case.rows.shape[1]) for case in cases])
    rows = np.hstack([case.rows for case in cases])

    def compute_log_predictive(row, other_rows):
        return sum(case.compute_log_predictive(row, other_rows) for case in cases)

    unpickled = pickle.loads(pickle.dumps(likelihood))
    return Case(unpickled, rows, likelihood.initialize_latents(rows), compute_log_predictive)


@pytest.fixture(params=CASE_FACTORIES)
def cases(request):
    return CASE_FACTORIES[request.param]()


class TestContract(LikelihoodContract):
    @pytest.fixture
    def case(self, cases):
        return combine_cases(cases)


def test_predictive_and_embedding_match_factors(cases: list[Case]):
    combined = combine_cases(cases)
    joint_densities = chains.build_case_densities(combined)
    factor_densities = [chains.build_case_densities(case) for case in cases]
    expected = sum(
        chains.compute_log_densities(densities, case.rows)
        for densities, case in zip(factor_densities, cases, strict=True)
    )
    actual = chains.compute_log_densities(joint_densities, combined.rows)
    assert_allclose(actual, expected, atol=1e-12)

    components = np.arange(8) % 4
    rng = np.random.default_rng(0)
    expected_draws = np.hstack([factor.draw_rows(components, rng) for factor in factor_densities])
    assert_allclose(joint_densities.draw_rows(components, np.random.default_rng(0)), expected_draws)

    expected_points = np.hstack([case.likelihood.embed_rows(case.rows) for case in cases])
    assert_array_equal(combined.likelihood.embed_rows(combined.rows), expected_points)


def test_single_factor_is_not_wrapped():
    likelihood = GaussianLikelihood(BaseSettings(**BASE))
    assert combine_likelihoods([(likelihood, 2), (CategoricalLikelihood(()), 0)]) is likelihood


def test_posterior_without_columns_is_prior():
    likelihood = combine_likelihoods([(DiagonalLikelihood(BaseSettings(np.zeros(0))), 0)])
    assert_exact_posterior(chains.make_model(likelihood, np.zeros((5, 0))), lambda members: 0.0)


def test_posterior_is_exact_with_mixed_types_missing_values_and_learned_parameters():
    numeric_rows = ROWS[:5]
    codes = test_categorical.ROWS[:, :1]
    counts = test_counts.ROWS[:, 1:2]
    gaussian_likelihood = GaussianLikelihood(BaseSettings(**{**BASE, "kappa": None}))
    categorical_likelihood = CategoricalLikelihood.from_rows(codes, [2])
    count_likelihood = CountLikelihood.from_rows(counts)

    uniforms = draw_sobol_points(2**13, 4)
    kappa_prior = stats.lognorm(2.0, scale=0.1)
    kappa = kappa_prior.ppf(uniforms[:, 0] * kappa_prior.cdf(2 / 8))
    concentration = stats.lognorm(2.0).ppf(uniforms[:, 1])
    prior_shapes = test_categorical.compute_prior_shapes(categorical_likelihood.frequencies[0])
    base_mean = stats.beta(*prior_shapes).ppf(uniforms[:, 2]).clip(1e-12, 1 - 1e-12)
    pseudo_counts = np.transpose(2 * concentration * [base_mean, 1 - base_mean])
    dispersion = stats.lognorm(3.0, scale=10.0).ppf(uniforms[:, 3])

    def compute_cluster_log_marginal(members):
        return (
            naive.compute_log_marginal(numeric_rows[members], **{**BASE, "kappa": kappa})
            + test_categorical.compute_reference_log_marginal(codes[members], [pseudo_counts])
            + test_counts.compute_reference_log_marginal(
                count_likelihood, counts[members], dispersion[:, None]
            )
        )

    def read_parameters(state):
        return np.log(
            [
                *state.numeric.base["kappa"],
                state.categorical.concentrations[0, 0],
                state.counts.base[DISPERSION, 0, 0],
            ]
        )

    likelihood = combine_likelihoods(
        [(gaussian_likelihood, 2), (categorical_likelihood, 1), (count_likelihood, 1)]
    )
    model = chains.make_model(likelihood, np.hstack([numeric_rows, codes, counts]))
    prior_points = np.log([kappa, concentration, dispersion])
    chains.assert_exact_with_learned_parameters(
        model, compute_cluster_log_marginal, prior_points, read_parameters
    )
