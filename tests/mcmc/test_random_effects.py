"""The sampler is exact with per-sample random effects, and with all of its defaults combined."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from sklearn_bpd._mcmc.step import NEVER, Schedule
from sklearn_bpd._model.likelihoods.diagonal.family import DiagonalLikelihood
from sklearn_bpd._model.likelihoods.numeric_base import BaseSettings
from sklearn_bpd._model.likelihoods.random_effects import (
    PRECISION_RANGE,
    compute_min_shift_precision,
)
from sklearn_bpd._model.likelihoods.student_t import MAX_INVERSE_DOF
from tests.likelihoods import naive_gaussian
from tests.mcmc.cases import BASE, ROWS, make_gaussian_model
from tests.mcmc.enumeration import (
    assert_exact_posterior,
    assert_frequencies_match,
    assert_mean_matches,
    compute_marginal_posteriors,
    record_base_parameters,
    start_run,
)
from tests.mcmc.integration import draw_sobol_points, impute_rows, make_log_kappa_prior

ROW_SAMPLES = np.array([0, 1, 2, 0, 2])
INCOMPLETE_ROWS = np.array([[-1.1, -0.6], [0.9, np.nan], [-0.5, -0.9], [2.5, -1.5], [1.4, 0.5]])
DIAGONAL_BASE = {**BASE, "scale": np.diag(BASE["scale"])}
parametrize_covariance_type = pytest.mark.parametrize("covariance_type", ["full", "diag"])


def make_random_effect_model(
    covariance_type, rows, row_samples=ROW_SAMPLES, parameters=(0.25, 1.0, 0.6), **settings
):
    """Return a model of `rows` with random effects, in which `settings` override `BASE`."""
    settings["effect_sample_count"] = row_samples.max() + 1
    model = make_gaussian_model(parameters, rows, row_samples, **settings)
    if covariance_type == "full":
        return model
    return replace(model, likelihood=DiagonalLikelihood(BaseSettings(**DIAGONAL_BASE | settings)))


def compute_random_effect_log_marginal(
    covariance_type, rows, row_samples, precision, row_weights=None, **base
):
    """Return the log marginal likelihood of complete `rows`, with random effects of `precision`.

    `base` overrides `BASE`. It, `precision` and `row_weights` may have a leading batch axis.
    """
    base = BASE | base
    is_same_sample = row_samples[:, None] == row_samples
    effect_covariance = is_same_sample / np.asarray(precision)[..., None, None]
    independent_column_sets = [[0, 1]] if covariance_type == "full" else [[0], [1]]
    return sum(
        naive_gaussian.compute_log_marginal(
            rows[..., columns],
            base["mean"][columns],
            base["kappa"],
            base["dof"],
            base["scale"][..., columns, :][..., columns],
            row_weights,
            effect_covariance,
        )
        for columns in independent_column_sets
    )


@parametrize_covariance_type
@pytest.mark.parametrize(
    "schedule",
    [
        Schedule(proposal_rate=0.0, likelihood_period=NEVER),
        Schedule(proposal_rate=4.0, sweep_period=NEVER),
    ],
    ids=["sweep", "split-merge"],
)
def test_exact_with_a_missing_value(covariance_type, schedule):
    imputed_rows, log_weights = impute_rows(INCOMPLETE_ROWS, draw_sobol_points(2**11, 1))

    def compute_log_marginal(members):
        log_terms = compute_random_effect_log_marginal(
            covariance_type, imputed_rows[:, members], ROW_SAMPLES[members], 0.7
        )
        return logsumexp(log_terms + log_weights[:, members].sum(axis=1), b=1 / len(log_terms))

    model = make_random_effect_model(covariance_type, INCOMPLETE_ROWS, shift_precision=0.7)
    assert_exact_posterior(model, compute_log_marginal, schedule)


@parametrize_covariance_type
def test_exact_with_learned_precision_and_student_t_components(covariance_type):
    rows = ROWS[:5] + [4.0, 0.0] * (ROW_SAMPLES[:, None] == 2)
    precision = compute_min_shift_precision(2, 3) * PRECISION_RANGE ** ((np.arange(24) + 0.5) / 24)
    uniforms = draw_sobol_points(2**11, 6)
    half_dof = 0.5 / (MAX_INVERSE_DOF * uniforms[:, 5:])
    row_weights = stats.gamma.ppf(uniforms[:, :5], half_dof) / half_dof
    model = make_random_effect_model(covariance_type, rows, heavy_tails=True)

    def compute_log_marginal(members):
        return compute_random_effect_log_marginal(
            covariance_type,
            rows[members],
            ROW_SAMPLES[members],
            precision[:, None],
            row_weights[:, members],
        ).ravel()

    labels, base_draws, _ = record_base_parameters(start_run(model))
    partition_probabilities, point_probabilities = compute_marginal_posteriors(
        model, compute_log_marginal
    )
    assert_frequencies_match(labels, partition_probabilities)
    expected = point_probabilities.reshape(len(precision), -1).sum(axis=1) @ np.log(precision)
    assert_mean_matches(np.log(base_draws["shift_precision"]), expected)


def test_exact_with_default_schedule_and_all_parameters_learned():
    """Combine Student t components, random effects, skipped rows and the default periods."""
    rows = ROWS[:5]
    row_samples = np.array([0, 1, 0, 0, 1])
    uniforms = draw_sobol_points(2**15, 11)
    half_dof = 0.5 / (MAX_INVERSE_DOF * uniforms[:, 5:6])
    row_weights = stats.gamma.ppf(uniforms[:, :5], half_dof) / half_dof
    dof = 3 + stats.lognorm(1.5, scale=2.0).ppf(uniforms[:, 6])
    base = {
        "kappa": 0.1 * np.exp(make_log_kappa_prior(2).ppf(uniforms[:, 7])),
        "dof": dof,
        "scale": (dof[:, None] * stats.expon.ppf(uniforms[:, 8:10]))[..., None] * np.eye(2),
    }
    precision = compute_min_shift_precision(2, 2) * PRECISION_RANGE ** uniforms[:, 10]
    model = make_random_effect_model(
        "full", rows, row_samples, (None, None, None), heavy_tails=True, **dict.fromkeys(base)
    )

    def compute_log_marginal(members):
        return compute_random_effect_log_marginal(
            "full", rows[members], row_samples[members], precision, row_weights[:, members], **base
        )

    run = start_run(model, Schedule(proposal_rate=0.8), skip_masks=[0, 1, 3, 0, 7])
    labels, base_draws, _ = record_base_parameters(run, batch_count=3000, batch_size=48)
    partition_probabilities, point_probabilities = compute_marginal_posteriors(
        model, compute_log_marginal
    )
    assert_frequencies_match(labels[::4], partition_probabilities)
    assert_mean_matches(np.log(base_draws["kappa"]), point_probabilities @ np.log(base["kappa"]))
    assert_mean_matches(
        np.log(base_draws["shift_precision"]), point_probabilities @ np.log(precision)
    )
    assert_mean_matches(base_draws["inverse_dof"], point_probabilities @ (0.5 / half_dof[:, 0]))
