"""Accumulation curves and coverage."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bpd._species.pairs import count_distinct_pairs
from sklearn_bpd._species.rarefaction import compute_rarefied_richness
from tests.species.helpers import count_species, draw_counts, draw_subsample, fit_with_short_chains

CURVE_COLUMNS = ["mean", "low", "high"]


def enumerate_subsamples(site_counts, subsample_size):
    """Return the species counts of every subset of `subsample_size` individuals of one site."""
    individuals = np.arange(len(site_counts)).repeat(site_counts)
    return [
        np.bincount(np.array(subset, dtype=int), minlength=len(site_counts))
        for subset in combinations(individuals, subsample_size)
    ]


@pytest.mark.parametrize("subsample_sizes", [(0, 0), (2, 3), (6, 1), (0, 5), (6, 5)])
def test_rarefied_means_match_enumeration(subsample_sizes):
    counts = np.array([(3, 1), (1, 0), (1, 0), (1, 2), (0, 2)])
    subsamples = product(*map(enumerate_subsamples, counts.T, subsample_sizes, strict=True))
    expected = np.mean([count_species(np.column_stack(columns)) for columns in subsamples], axis=0)
    richness = compute_rarefied_richness(*count_distinct_pairs(counts), subsample_sizes, 0.95)
    assert_allclose(richness[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("effort", [0.05, 0.4, 0.9])
def test_rarefied_intervals_match_random_subsamples(lognormal_fit, effort):
    table = lognormal_fit.accumulation(effort, interval=0.8)
    subsample_sizes = table.iloc[0, :2].astype(int)
    rng = np.random.default_rng(0)
    richness = [
        count_species(draw_subsample(lognormal_fit.counts, subsample_sizes, rng))
        for _ in range(1500)
    ]
    assert_allclose(table["mean"], np.mean(richness, axis=0), atol=0.4)
    assert_allclose(table["high"] - table["low"], 2 * 1.2816 * np.std(richness, axis=0), rtol=0.08)


def test_curves_match_observed_richness_and_forecast(lognormal_fit):
    curves = lognormal_fit.accumulation([3, 0, 0.98, 1, 1.02], random_state=0)
    assert curves.loc["shared"].index.tolist() == [0, 0.98, 1, 1.02, 3]
    by_effort = dict(list(curves.groupby("effort")))
    observed = count_species(lognormal_fit.counts)
    assert not by_effort[0].to_numpy().any()
    assert_allclose(by_effort[1][CURVE_COLUMNS].T, [observed] * 3)
    assert by_effort[3].iloc[0, :2].tolist() == [2700, 1500]
    forecast = lognormal_fit.predict_species(1800, 1000, random_state=1).summary()[CURVE_COLUMNS]
    assert_allclose(by_effort[3][CURVE_COLUMNS], observed[:, None] + forecast, atol=3)
    means = [by_effort[effort]["mean"] for effort in (0.98, 1, 1.02)]
    rarefied_increase, forecast_increase = np.diff(means, axis=0)
    assert_allclose(forecast_increase, rarefied_increase, rtol=0.2)


def test_default_curves_increase_within_their_intervals(lognormal_fit):
    curves = lognormal_fit.accumulation(random_state=0)
    assert (curves["mean"].groupby("quantity").diff().dropna() > 0).all()
    assert curves["mean"].between(curves["low"], curves["high"]).all()


def test_coverage_equals_probability_of_no_new_species(lognormal_fit):
    coverage = lognormal_fit.coverage(random_state=0)["mean"]
    new_to_1 = lognormal_fit.predict_species(1, 0, 50_000, 0).draws["new_to_1"].mean()
    new_to_2 = lognormal_fit.predict_species(0, 1, 50_000, 0).draws["new_to_2"].mean()
    assert_allclose(1 - coverage, [new_to_1, new_to_2], rtol=0.06)


def test_coverage_posterior_is_calibrated():
    z_scores = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        abundances = rng.lognormal(0, 1.5, 3000) * rng.lognormal(0, 0.5, (2, 3000))
        counts = draw_counts(abundances, (600, 4000), rng)
        true_coverage = (abundances * (counts.T > 0)).sum(axis=1) / abundances.sum(axis=1)
        table = fit_with_short_chains(counts).coverage(random_state=0)
        z_scores.extend((table["mean"] - true_coverage) / table["sd"])
    assert 0.4 < np.sqrt(np.mean(np.square(z_scores))) < 1.7
