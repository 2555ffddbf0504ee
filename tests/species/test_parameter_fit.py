"""The posterior of the paper's three parameters, given a species count table."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kstest
from sklearn.exceptions import ConvergenceWarning

from sklearn_bpd import BivariatePD
from tests.priors.reference import assert_means, tabulate_labels

PARAMETER_NAMES = ["discount", "concentration", "dependence"]


def draw_prior_counts(prior, sample_size, rng):
    """Draw a count table from `prior`, with `sample_size` individuals at each site."""
    labels = prior.sample_partition(sample_size, sample_size, rng)
    return tabulate_labels(labels, [0] * sample_size + [1] * sample_size)


@pytest.mark.parametrize(
    ("name", "grid", "prior_density"),
    [
        ("discount", np.linspace(0.3, 0.85, 60), lambda value: (1 - value) ** 3),
        ("concentration", np.linspace(0.0, 30.0, 90), lambda value: np.exp(-value / 5)),
        ("dependence", np.linspace(0.2, 2.0, 90), lambda value: (1 + value) ** -2),
    ],
)
def test_posterior_matches_quadrature_of_the_peppf(name, grid, prior_density):
    truth = {"discount": 0.6, "concentration": 4.0, "dependence": 0.6}
    counts = draw_prior_counts(BivariatePD(**truth), 100, np.random.default_rng(0))
    log_likelihoods = np.array(
        [BivariatePD(**truth | {name: value}).log_peppf(counts) for value in grid]
    )
    weights = np.exp(log_likelihoods - log_likelihoods.max()) * prior_density(grid)
    fit = BivariatePD.fit_counts(
        counts, **truth | {name: "auto"}, concentration_scale=5, n_draws=2000, random_state=0
    )
    batches = fit.trace[name].reshape(40, -1, 1)
    expected = np.average(grid[:, None] ** [1, 2], axis=0, weights=weights)
    assert_means((batches ** [1, 2]).mean(axis=1), expected)
    fixed_names = [other for other in PARAMETER_NAMES if other != name]
    assert_allclose(fit.summary().loc[fixed_names, "low"], [truth[other] for other in fixed_names])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_intervals_cover_the_parameters_and_the_new_species():
    """With parameters drawn from their priors, the rank of each true value is uniform."""
    rng = np.random.default_rng(0)
    ranks = []
    for _ in range(100):
        uniform = rng.uniform(1 / 51, 1 / 1.05)
        truth = BivariatePD(rng.beta(1, 4), rng.exponential(4), 1 / uniform - 1)
        labels = truth.sample_partition(120, 120, rng).reshape(2, 2, 60)
        observed = tabulate_labels(labels[:, 0].ravel(), [0] * 60 + [1] * 60)
        fit = BivariatePD.fit_counts(
            observed, concentration_scale=4, n_chains=2, n_burnin=50, n_draws=200, random_state=rng
        )
        true_new_count = len(np.setdiff1d(labels[:, 1], labels[:, 0]))
        errors = fit.predict_species(60, 60, 60, rng, law="paper").draws["new"] - true_new_count
        # Ties are broken at random, so that the rank of an integer is uniform too.
        species_rank = np.mean(errors < 0) + rng.random() * np.mean(errors == 0)
        parameter_ranks = [
            np.mean(fit.trace[name] < getattr(truth, name)) for name in PARAMETER_NAMES
        ]
        ranks.append([*parameter_ranks, species_rank])
    for column in np.transpose(ranks):
        assert 0.81 <= np.mean(np.abs(column - 0.5) < 0.45) <= 0.98
        assert kstest(column, "uniform").pvalue > 1e-3


def test_fits_data_frame_and_ignores_zero_rows():
    frame = pd.DataFrame({"west": [9, 0, 4, 0, 1], "east": [7, 0, 0, 2, 1]}, index=list("abcde"))
    fit = BivariatePD.fit_counts(frame, random_state=0)
    array_fit = BivariatePD.fit_counts(frame.drop("b").to_numpy(), random_state=0)
    summary = fit.summary(0.8)
    pd.testing.assert_frame_equal(summary, array_fit.summary(0.8))
    assert fit.converged
    assert fit.trace["discount"].shape == (4, 1000)
    assert fit.prior.dependence == pytest.approx(summary.loc["dependence", "median"], rel=0.01)
    assert np.mean(fit.trace["discount"] < summary.loc["discount", "low"]) == pytest.approx(
        0.1, abs=0.002
    )
    assert "4 species" in repr(fit)
    assert not fit.predict_species(0, 0, 5).summary().to_numpy().any()


def test_short_chains_warn():
    with pytest.warns(ConvergenceWarning, match="Increase n_draws"):
        fit = BivariatePD.fit_counts([(3, 1), (1, 0)], n_burnin=0, n_draws=8, random_state=0)
    assert not fit.converged


@pytest.mark.parametrize(
    "counts",
    [[(1, 1)], [(1, 0)] * 150 + [(3, 0)] * 40 + [(9, 1)], [(1, 0), (0, 1)] * 5000 + [(2, 1)] * 40],
    ids=["one species", "one individual at a site", "nearly all singletons"],
)
def test_converges_on_degenerate_tables(counts):
    assert BivariatePD.fit_counts(counts, random_state=0).converged


def test_paper_forecast_with_fixed_parameters_matches_prior_forecast():
    prior = BivariatePD(0.5, -0.2, 0.3)
    counts = draw_prior_counts(prior, 30, np.random.default_rng(1))
    fit = BivariatePD.fit_counts(counts, **asdict(prior), random_state=0)
    assert fit.prior == prior
    fit_draws = fit.predict_species(80, 20, 1500, 0, law="paper").draws
    prior_draws = prior.predict_species(counts, 80, 20, 1500, 1).draws
    assert_means(np.transpose([fit_draws[name] - prior_draws[name] for name in fit_draws]), 0.0)
