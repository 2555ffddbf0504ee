"""The diagonal-covariance likelihood against SciPy, and against the enumerated posterior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from sklearn_bpd._model.likelihoods.diagonal.family import DiagonalLikelihood
from sklearn_bpd._model.likelihoods.diagonal.posterior import BASE_SCALE
from sklearn_bpd._model.likelihoods.numeric_base import BaseSettings
from sklearn_bpd._model.likelihoods.student_t import MAX_INVERSE_DOF
from tests.likelihoods import chains
from tests.likelihoods import naive_gaussian as naive
from tests.likelihoods.contract import MEMBERS, ROW_COUNT, UNASSIGNED_ROWS, Case, LikelihoodContract
from tests.mcmc.enumeration import assert_exact_posterior
from tests.mcmc.integration import draw_sobol_points

ROWS = np.array([[-1.1, -0.6], [0.9, np.nan], [-0.5, -0.9], [np.nan, -2.5], [1.4, 0.5]])
BASE = {"mean": np.array([0.2, -0.1]), "kappa": 0.4, "dof": 2.5, "scale": np.array([1.2, 0.8])}


def compute_reference_log_marginal(rows, mean, kappa, dof, scale, weights=None):
    """Sum the one-dimensional log marginal likelihoods of the observed values of `rows`."""
    weights = np.ones(len(rows)) if weights is None else weights
    log_density = 0.0
    for column, is_observed in enumerate(~np.isnan(rows.T)):
        if is_observed.any():
            base = (mean[[column]], kappa, dof, scale[..., column, None, None])
            values = rows[is_observed, column, None]
            log_density += naive.compute_log_marginal(values, *base, weights[..., is_observed])
    return log_density


def make_case(
    column_count=11, has_missing=False, is_weighted=False, dof=2.5, heavy_tails=False
) -> Case:
    """Return a case of standard normal rows under a fixed base distribution."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(ROW_COUNT, column_count))
    if has_missing:
        assigned = slice(UNASSIGNED_ROWS[0])
        rows[assigned] = chains.insert_missing_values(rows[assigned], 0.4)
        rows[7] = np.nan
        rows[10, ::2] = np.nan
    mean = np.linspace(-0.3, 0.4, column_count)
    scale = np.linspace(0.5, 2, column_count)
    kappa = 0.3
    likelihood = DiagonalLikelihood(BaseSettings(mean, kappa, dof, scale, heavy_tails))
    latents = likelihood.initialize_latents(rows)
    row_weights = latents[0]
    if is_weighted:
        row_weights[:] = rng.gamma(2.0, 0.5, ROW_COUNT)

    def compute_log_predictive(row, other_rows):
        is_observed = ~np.isnan(rows[other_rows])
        values = np.nan_to_num(rows[other_rows])
        weights = is_observed * row_weights[other_rows, None]
        posterior_kappa = kappa + weights.sum(axis=0)
        df = dof + is_observed.sum(axis=0)
        location = (kappa * mean + np.sum(weights * values, axis=0)) / posterior_kappa
        scatter = np.sum(weights * (values - location) ** 2, axis=0)
        scatter += kappa * (location - mean) ** 2
        t_scale = np.sqrt((scale + scatter) / df * (1 / row_weights[row] + 1 / posterior_kappa))
        return np.nansum(stats.t.logpdf(rows[row], df, location, t_scale))

    return Case(likelihood, rows, latents, compute_log_predictive)


class TestContract(LikelihoodContract):
    @pytest.fixture(
        params=[
            {"column_count": 1},
            {"has_missing": True, "is_weighted": True},
            {"has_missing": True, "dof": 0.05},
        ],
        ids=str,
    )
    def case(self, request):
        return make_case(**request.param)


def test_predictive_is_student_t_in_each_observed_column():
    case = make_case(has_missing=True)
    expected = [
        [case.compute_log_predictive(row, rows) for rows in MEMBERS.values()]
        for row in UNASSIGNED_ROWS
    ]
    densities = chains.build_case_densities(case)
    assert_allclose(chains.compute_log_densities(densities, case.rows[UNASSIGNED_ROWS]), expected)


def test_heavy_tailed_predictive_with_known_parameters_is_multivariate_t():
    mean = np.array([0.3, -1.0, 2.0])
    variance = np.array([0.5, 1.0, 3.0])
    parameters = {
        "mean": mean,
        "variance": variance,
        "df": np.full(3, 1e12),
        "inverse_dof": 0.25,
    }
    densities = chains.build_densities(
        {name: np.array([value]) for name, value in parameters.items()}
    )
    rows = np.array([[4.0, 1.0, -3.0], [np.nan, 6.0, 2.5]])
    log_densities = chains.compute_log_densities(densities, rows)[:, 0]
    for row, is_observed, actual in zip(rows, ~np.isnan(rows), log_densities, strict=True):
        distribution = stats.multivariate_t(mean[is_observed], np.diag(variance[is_observed]), df=4)
        assert actual == pytest.approx(distribution.logpdf(row[is_observed]))


@pytest.mark.parametrize("heavy_tails", [False, True])
def test_predictive_is_normalized_and_matches_draws(heavy_tails):
    densities = chains.build_case_densities(make_case(2, heavy_tails=heavy_tails))
    # The midpoint rule after a sinh transform, which covers the tails.
    step = 0.05
    midpoints = np.arange(-12, 12, step) + step / 2
    grid = np.sinh(np.stack(np.meshgrid(midpoints, midpoints), axis=-1).reshape(-1, 2))
    areas = np.prod(step * np.hypot(1, grid), axis=1, keepdims=True)
    probabilities = np.exp(chains.compute_log_densities(densities, grid)) * areas
    assert_allclose(probabilities.sum(axis=0), 1, atol=1e-6)

    def is_in_positive_quadrant(points):
        return (points > 0).all(axis=1)

    def is_in_joint_tail(points):
        return (abs(points) > np.sinh(1.5)).all(axis=1)

    draws = densities.draw_rows(np.full(200_000, 1), np.random.default_rng(0))
    for is_in_event in (is_in_positive_quadrant, is_in_joint_tail):
        expected_count = len(draws) * probabilities[is_in_event(grid), 1].sum()
        assert abs(is_in_event(draws).sum() - expected_count) < 4 * expected_count**0.5


def test_posterior_is_exact_with_fixed_base():
    model = chains.make_model(DiagonalLikelihood(BaseSettings(**BASE)), ROWS)
    assert_exact_posterior(
        model, lambda members: compute_reference_log_marginal(ROWS[members], **BASE)
    )


def test_posterior_is_exact_with_learned_base():
    uniforms = draw_sobol_points(2**13, 4)
    kappa_prior = stats.lognorm(2.0, scale=0.1)
    kappa = kappa_prior.ppf(uniforms[:, 0] * kappa_prior.cdf(2 / 8))
    dof = 2 + stats.lognorm(1.5).ppf(uniforms[:, 1])
    scale = dof[:, None] * stats.expon.ppf(uniforms[:, 2:])

    def compute_cluster_log_marginal(members):
        return compute_reference_log_marginal(ROWS[members], BASE["mean"], kappa, dof, scale)

    def read_parameters(state):
        scales = state.base_moments[BASE_SCALE, 0, :2]
        return np.log([*state.base["kappa"], *state.base["dof"], *scales])

    model = chains.make_model(DiagonalLikelihood(BaseSettings(BASE["mean"])), ROWS)
    chains.assert_exact_with_learned_parameters(
        model, compute_cluster_log_marginal, np.log([kappa, dof, *scale.T]), read_parameters
    )


def test_posterior_is_exact_with_heavy_tails():
    inverse_dof = MAX_INVERSE_DOF * (np.arange(10) + 0.5) / 10
    half_df = 0.5 / inverse_dof[:, None, None]
    row_weights = stats.gamma.ppf(draw_sobol_points(2**12, 5), half_df) / half_df

    def integrate_row_weights(members):
        weights = row_weights[..., members]
        log_marginals = compute_reference_log_marginal(ROWS[members], **BASE, weights=weights)
        return logsumexp(log_marginals, axis=1, b=1 / log_marginals.shape[1])

    model = chains.make_model(DiagonalLikelihood(BaseSettings(**BASE, heavy_tails=True)), ROWS)
    chains.assert_exact_with_learned_parameters(
        model, integrate_row_weights, [inverse_dof], lambda state: state.base["inverse_dof"]
    )


@pytest.mark.parametrize("informative_count", [1000, 150])
def test_recovers_clusters_with_more_columns_than_rows(informative_count):
    rng = np.random.default_rng(0)
    true_labels = np.arange(120) % 3
    rows = rng.normal(size=(120, 1000))
    rows[:, :informative_count] += 1.2 * rng.normal(size=(3, informative_count))[true_labels]
    rows = chains.insert_missing_values(stats.zscore(rows))
    likelihood = DiagonalLikelihood(BaseSettings(np.zeros(1000)))
    chains.assert_recovers_labels(likelihood, rows, true_labels, draw_count=40)
