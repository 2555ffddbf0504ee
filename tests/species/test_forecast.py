"""The default forecast, against held-out individuals and the invariants of any forecast."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_bpd import BivariatePD
from tests.species.helpers import (
    count_species,
    draw_subsample,
    fit_with_short_chains,
    make_lognormal_counts,
    make_zipf_counts,
)


def make_bivariate_pd_counts(seed):
    """Draw a count table from the paper's prior, with 4,000 individuals at each site."""
    labels = BivariatePD(0.4, 10.0, 0.7).sample_partition(4000, 4000, seed).reshape(2, -1)
    return np.column_stack(
        [np.bincount(site_labels, minlength=labels.max() + 1) for site_labels in labels]
    )


CENSUS_GENERATORS = {
    "finite pool": lambda seed: make_lognormal_counts(300, (5000, 5000), seed),
    "power law": lambda seed: make_zipf_counts(100_000, (10_000, 10_000), seed),
    "one small site": lambda seed: make_lognormal_counts(1500, (500, 30_000), seed),
    "paper": make_bivariate_pd_counts,
}


@pytest.mark.parametrize("name", CENSUS_GENERATORS)
def test_intervals_cover_held_out_individuals(name):
    """The fit uses one fifth of each census."""
    is_covered = []
    relative_widths = []
    for seed in range(3):
        census = CENSUS_GENERATORS[name](seed)
        observed = draw_subsample(census, census.sum(axis=0) // 5, np.random.default_rng(seed))
        held_out_sizes = (census - observed).sum(axis=0)
        table = (
            fit_with_short_chains(observed)
            .predict_species(*held_out_sizes, random_state=0)
            .summary()
        )
        truth = count_species(census) - count_species(observed)
        is_covered.extend((table["low"] <= truth) & (truth <= table["high"]))
        relative_widths.extend((table["high"] - table["low"]) / truth)
    assert sum(is_covered) >= 10
    assert np.median(relative_widths) < 1.2


def test_flexible_forecast_detects_exhausted_pool_unlike_paper_forecast():
    census = make_lognormal_counts(150, (20_000, 20_000), 0)
    count_fit = fit_with_short_chains(census)
    unobserved_count = 150 - count_species(census)[0]
    flexible = count_fit.predict_species(10**6, 10**6, random_state=0).summary().loc["new"]
    paper = count_fit.predict_species(10**6, 10**6, 200, 0, law="paper").summary().loc["new"]
    assert flexible["low"] <= unobserved_count <= flexible["high"] < paper["low"]


def test_doubling_two_million_individuals_matches_good_toulmin_estimate():
    counts = make_zipf_counts(50_000, (700_000, 1_300_000), 0)
    count_fit = BivariatePD.fit_counts(
        counts, discount=0.5, concentration=1, dependence=1, n_burnin=0, n_draws=4, random_state=0
    )
    means = count_fit.predict_species(700_000, 1_300_000, random_state=0).summary()["mean"]
    for name, species_sizes in {"new": counts.sum(axis=1), "new_to_1": counts[:, 0]}.items():
        signs = -((-1.0) ** species_sizes[species_sizes > 0])
        assert abs(means[name] - signs.sum()) < 3 * np.sqrt(len(signs))


def assert_draws_are_feasible(draws, counts, m1, m2):
    """Assert that `draws` satisfy the bounds that `counts` and the sizes `m1` and `m2` imply."""
    new, new_to_1, new_to_2, newly_shared = draws.values()
    _, richness_1, richness_2, shared_richness = count_species(counts)
    assert_array_equal(newly_shared, new_to_1 + new_to_2 - new)
    assert all(values.dtype.kind == "i" and values.min() >= 0 for values in draws.values())
    assert (new_to_1 <= np.minimum(m1, new + richness_2 - shared_richness)).all()
    assert (new_to_2 <= np.minimum(m2, new + richness_1 - shared_richness)).all()


@pytest.mark.parametrize("sizes", [(0, 0), (1, 0), (0, 3), (2, 500), (10**10, 1), (10**10, 10**10)])
def test_draws_are_feasible_at_any_size(lognormal_fit, sizes):
    draws = lognormal_fit.predict_species(*sizes, random_state=0).draws
    assert_draws_are_feasible(draws, lognormal_fit.counts, *sizes)


@pytest.mark.parametrize(
    ("counts", "min_median", "max_median"),
    [
        ([(1, 1)], 0, 3),
        ([(1, 0)] * 300 + [(0, 1)] * 300, 185, 200),
        ([(40, 55), (70, 31), (25, 0)] * 20, 0, 0.5),
        ([(10**10, 3), (5, 10**10), (1, 0)], 0, 0.5),
    ],
    ids=["one species", "only singletons", "no singletons", "maximum counts"],
)
def test_forecasts_degenerate_tables(counts, min_median, max_median):
    count_fit = fit_with_short_chains(counts)
    forecast = count_fit.predict_species(100, 100, random_state=0)
    assert_draws_are_feasible(forecast.draws, count_fit.counts, 100, 100)
    assert min_median <= np.median(forecast.draws["new"]) <= max_median


def test_accepts_integer_valued_floats_as_counts_and_sizes(lognormal_fit):
    frame = pd.DataFrame(lognormal_fit.counts, columns=["north", "south"], dtype=float)
    count_fit = fit_with_short_chains(frame)
    assert count_fit.sites == ("north", "south")
    assert_array_equal(
        [*count_fit.predict_species(*frame.sum(), random_state=0).draws.values()],
        [*lognormal_fit.predict_species(900, 500, random_state=0).draws.values()],
    )


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([(3, 0), (1, 0)], "empty sample"),
        (pd.DataFrame({"north": [True, True], "south": [True, False]}), "presences and absences"),
        (pd.DataFrame({"name": ["oak"], "north": [3], "south": [1]}), "labels to the index"),
        ([(0.75, 0.5), (0.25, 0.5)], "not proportions"),
    ],
)
def test_rejects_invalid_tables(counts, message):
    with pytest.raises(ValueError, match=message):
        fit_with_short_chains(counts)


def test_swapping_sites_swaps_forecast(lognormal_fit):
    table = lognormal_fit.predict_species(2000, 300, random_state=0).summary()
    swapped_fit = fit_with_short_chains(lognormal_fit.counts[:, ::-1])
    swapped = swapped_fit.predict_species(300, 2000, random_state=1).summary()
    assert_allclose(swapped.iloc[[0, 2, 1, 3]][["mean", "sd"]], table[["mean", "sd"]], rtol=0.15)


def test_forecast_is_invariant_to_row_order_earlier_calls_and_pickling(lognormal_fit):
    expected = lognormal_fit.predict_species(50, 70, 100, 3).draws
    reversed_fit = fit_with_short_chains(lognormal_fit.counts[::-1])
    reversed_fit.coverage(random_state=5)
    for count_fit in (reversed_fit, pickle.loads(pickle.dumps(lognormal_fit))):
        actual = count_fit.predict_species(50, 70, 100, 3).draws
        assert_array_equal([*actual.values()], [*expected.values()])


@pytest.mark.parametrize(
    ("method_name", "arguments", "message"),
    [
        ("predict_species", {"m1": -1, "m2": 2}, "m1 must be"),
        ("predict_species", {"m1": 1, "m2": 2.5}, "m2 must be"),
        ("predict_species", {"m1": 1, "m2": np.inf}, "m2 must be"),
        ("predict_species", {"m1": 1, "m2": 2, "n_draws": 0}, "n_draws must be"),
        ("predict_species", {"m1": 1, "m2": 2, "law": "chao"}, "law must be 'flexible' or 'paper'"),
        ("accumulation", {"efforts": [-1]}, "efforts must be zero or positive"),
        ("accumulation", {"efforts": []}, "efforts must be a non-empty one-dimensional list"),
        ("accumulation", {"efforts": [[1, 2]]}, "efforts must be a non-empty one-dimensional list"),
        ("accumulation", {"efforts": [1e9]}, "pass multiples of the sample sizes"),
        ("accumulation", {"interval": 95}, "interval must be"),
        ("coverage", {"interval": 0}, "interval must be"),
    ],
)
def test_rejects_invalid_arguments(lognormal_fit, method_name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(lognormal_fit, method_name)(**arguments)
