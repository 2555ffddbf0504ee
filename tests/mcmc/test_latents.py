"""The sampler is exact with missing values, Student t components and learned base parameters."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from sklearn_bpd._mcmc.step import NEVER, Schedule
from sklearn_bpd._model.likelihoods.student_t import MAX_INVERSE_DOF
from tests.likelihoods import naive_gaussian
from tests.mcmc.cases import BASE, ROWS, make_gaussian_model
from tests.mcmc.enumeration import (
    ALL_MOVES,
    assert_exact_posterior,
    assert_frequencies_match,
    assert_mean_matches,
    assert_uniform_moments,
    compute_marginal_posteriors,
    compute_partition_posterior,
    record_base_parameters,
    start_run,
)
from tests.mcmc.integration import draw_sobol_points, impute_rows, make_log_kappa_prior

PARAMETERS = (0.3, 0.5)
ROW_SAMPLES = (0,) * 5
INCOMPLETE_ROWS = np.array(
    [[-1.1, np.nan, 0.3], [0.9, 1.2, -0.4], [np.nan, -0.9, np.nan], [-0.7, -0.5, np.nan], [2, 1, 0]]
)
THREE_COLUMN_BASE = {"mean": np.zeros(3), "kappa": 0.4, "dof": 5.0, "scale": 0.7 * np.eye(3) + 0.8}


@pytest.mark.parametrize(
    "schedule",
    [
        Schedule(proposal_rate=0.0, likelihood_period=NEVER),
        Schedule(proposal_rate=4.0, sweep_period=NEVER, likelihood_period=1),
        ALL_MOVES,
    ],
    ids=["sweep", "split-merge", "all"],
)
def test_exact_with_missing_values(schedule):
    imputed_rows, log_weights = impute_rows(INCOMPLETE_ROWS, draw_sobol_points(2**13, 4))

    def compute_log_marginal(members):
        log_terms = naive_gaussian.compute_log_marginal(
            imputed_rows[:, members], **THREE_COLUMN_BASE
        )
        return logsumexp(log_terms + log_weights[:, members].sum(axis=1), b=1 / len(log_terms))

    model = make_gaussian_model(PARAMETERS, INCOMPLETE_ROWS, ROW_SAMPLES, **THREE_COLUMN_BASE)
    assert_exact_posterior(model, compute_log_marginal, schedule)


def test_exact_for_student_t_components_with_a_missing_value_and_an_outlier():
    rows = np.array([[-1.1, -0.6], [0.9, np.nan], [-0.5, -0.9], [3.5, -2.5], [1.4, 0.5]])
    uniforms = draw_sobol_points(2**12, 6)
    imputed_rows, log_weights = impute_rows(rows, uniforms[:, 5:])
    inverse_dof = MAX_INVERSE_DOF * (np.arange(10) + 0.5) / 10
    half_dof = 0.5 / inverse_dof[:, None, None]
    row_weights = stats.gamma.ppf(uniforms[:, :5], half_dof) / half_dof

    def compute_log_marginal(members):
        log_terms = naive_gaussian.compute_log_marginal(
            imputed_rows[:, members], **BASE, weights=row_weights[..., members]
        )
        log_terms = log_terms + log_weights[:, members].sum(axis=1)
        return logsumexp(log_terms, axis=1, b=1 / len(imputed_rows))

    model = make_gaussian_model(PARAMETERS, rows, ROW_SAMPLES, heavy_tails=True)
    labels, base_draws, _ = record_base_parameters(start_run(model))
    partition_probabilities, point_probabilities = compute_marginal_posteriors(
        model, compute_log_marginal
    )
    assert_frequencies_match(labels, partition_probabilities)
    assert_mean_matches(base_draws["inverse_dof"], point_probabilities @ inverse_dof)


@pytest.mark.parametrize("learned", [("kappa", "dof", "scale"), ("dof",), ("scale",)], ids=str)
def test_exact_with_learned_base_parameters(learned):
    rows = ROWS[:5]
    uniforms = draw_sobol_points(2**13, 4)
    base = dict(BASE)
    if "kappa" in learned:
        base["kappa"] = 0.1 * np.exp(make_log_kappa_prior(2).ppf(uniforms[:, 0]))
    if "dof" in learned:
        base["dof"] = 3 + stats.lognorm(1.5, scale=2.0).ppf(uniforms[:, 1])
    variances = stats.expon.ppf(uniforms[:, 2:])
    if "scale" in learned:
        base["scale"] = (base["dof"] * variances.T).T[..., None] * np.eye(2)

    model = make_gaussian_model(PARAMETERS, rows, ROW_SAMPLES, **dict.fromkeys(learned))
    labels, base_draws, variance_draws = record_base_parameters(start_run(model))
    partition_probabilities, point_probabilities = compute_marginal_posteriors(
        model, lambda members: naive_gaussian.compute_log_marginal(rows[members], **base)
    )
    assert_frequencies_match(labels, partition_probabilities)
    for name in ("kappa", "dof"):
        if name in learned:
            assert_mean_matches(np.log(base_draws[name]), point_probabilities @ np.log(base[name]))
        else:
            assert np.all(base_draws[name] == BASE[name])
    if "scale" in learned:
        for column in range(2):
            expected = point_probabilities @ np.log(variances[:, column])
            assert_mean_matches(np.log(variance_draws[:, column]), expected)


def test_learned_parameters_follow_their_priors_without_observed_values():
    # Geweke's (2004) joint distribution test, in which the sampler's imputation resamples the data.
    settings = {"kappa": None, "dof": None, "scale": None, "heavy_tails": True, "mean": np.zeros(3)}
    rows = np.full((5, 3), np.nan)
    model = make_gaussian_model((None, None, None), rows, (0, 1, 0, 1, 0), **settings)
    labels, base_draws, variance_draws = record_base_parameters(start_run(model), batch_count=6000)
    assert_frequencies_match(labels, compute_partition_posterior(model, lambda members: 0.0))
    for prior_cdf_values in (
        make_log_kappa_prior(3).cdf(np.log(base_draws["kappa"] / 0.1)),
        stats.lognorm(1.5, scale=3.0).cdf(base_draws["dof"] - 4),
        *stats.expon.cdf(variance_draws.T),
        base_draws["inverse_dof"] / MAX_INVERSE_DOF,
    ):
        assert_uniform_moments(prior_cdf_values)
