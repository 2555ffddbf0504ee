import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from sklearn_bpd._comparison.marginals import compute_marginals
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.table import Table
from sklearn_bpd.plot import plot_density
from sklearn_bpd.plot._histogram import Histogram
from tests.plot.helpers import fit_model, get_band_bounds


def assert_densities_match_ecdfs(model, values, groups, column):
    """Assert that the densities of `column` integrate to the ECDFs of `values` by `groups`."""
    lines = plot_density(model, column).artists["lines"]
    for line, group in zip(lines, model.groups_, strict=False):
        x, density = line.get_data()
        ecdf = stats.ecdf(values[groups == group].dropna()).cdf.evaluate(x)
        assert_allclose(cumulative_trapezoid(density, x, initial=0), ecdf - ecdf[0], atol=0.05)
    group_count = len(model.groups_)
    assert len(lines) == 2 * group_count - 1
    for group_line, difference_line in zip(lines[1:group_count], lines[group_count:], strict=True):
        assert_allclose(difference_line.get_ydata(), group_line.get_ydata() - lines[0].get_ydata())


@pytest.mark.parametrize(
    ("fixture_name", "group_column", "column"),
    [
        ("penguins", "location", "body_mass_g"),
        ("mixed_types", "location", "bill_depth_mm"),
        ("study", "condition", "CD69"),
        ("three_groups", "condition", "CD56"),
    ],
)
def test_densities_match_the_empirical_distributions(request, fixture_name, group_column, column):
    model, frame = request.getfixturevalue(fixture_name)
    assert_densities_match_ecdfs(model, frame[column], frame[group_column], column)


def test_detects_one_shifted_column_in_a_wide_table():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 40)))
    groups = np.arange(600) % 2
    frame[7] += 2 * groups
    model = fit_model(frame, groups, covariance_type="diag", n_chains=1)
    assert_densities_match_ecdfs(model, frame[7], groups, 7)
    artists = plot_density(model, 7).artists
    lower, upper = get_band_bounds(artists["bands"][2])
    x = artists["lines"][2].get_xdata()
    assert (upper[abs(x) < 0.4] < 0).all()
    assert (lower[abs(x - 2) < 0.4] > 0).all()


def simulate_null_band(rng, subject_count, paired):
    """Return the 80% band of the density difference between two identically distributed groups.

    Each group has 1,200 rows of `subject_count` subjects, whose random effects have SD 0.5.
    """
    group, subject = np.divmod(np.arange(2 * subject_count), subject_count)
    subject += (not paired) * subject_count * group
    sample = np.arange(len(group)).repeat(1200 // subject_count)
    values = rng.normal(size=(len(sample), 1))
    if subject_count > 1:
        values[:, 0] += rng.normal(0, 0.5, 2 * subject_count)[subject[sample]]
    subjects = np.unique(subject) if subject_count > 1 else None
    no_columns = np.zeros((len(sample), 0), dtype=int)
    marginals = compute_marginals(
        Table(values, no_columns, no_columns, sample),
        values,
        Design(np.arange(2), subjects, group, subject),
        rng.permutation(len(sample)),
    )
    histogram = Histogram(marginals.bin_edges[0], marginals.histograms[:, :, 0].astype(float))
    draws = histogram.bootstrap_proportions(rng) @ histogram.compute_kernels(
        np.linspace(-1.5, 1.5, 7), 1.0
    )
    return np.quantile(draws[:, 1] - draws[:, 0], [0.1, 0.9], axis=0)


@pytest.mark.parametrize(("subject_count", "paired"), [(1, False), (6, True), (20, False)])
def test_bands_have_nominal_coverage_under_the_null(subject_count, paired):
    rng = np.random.default_rng(0)
    lower, upper = np.stack(
        [simulate_null_band(rng, subject_count, paired) for _ in range(100)], axis=1
    )
    assert np.mean((lower < 0) & (upper > 0)) == pytest.approx(0.8, abs=0.07)


def test_default_limits_exclude_outliers(penguin_frame):
    frame = penguin_frame.copy()
    frame.loc[:2, "bill_depth_mm"] = 1e9
    lower, upper = (
        plot_density(fit_model(frame, group_column="location"), "bill_depth_mm").axes[0].get_xlim()
    )
    assert 0 < lower < 13
    assert 21 < upper < 40


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_group_with_only_missing_values_has_no_curve(penguin_frame):
    frame = penguin_frame.assign(
        body_mass_g=penguin_frame["body_mass_g"].where(penguin_frame["location"] == "Biscoe")
    )
    with warnings.catch_warnings(action="ignore"):
        model = fit_model(frame, group_column="location")
    lines = plot_density(model, "body_mass_g").artists["lines"]
    assert [np.isnan(line.get_ydata()).mean() for line in lines] == [0, 1, 1]
