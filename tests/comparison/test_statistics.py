"""The test statistics and the regression, against reference implementations."""

import numpy as np
import pytest
from scipy import stats

from sklearn_bpd._comparison.p_values import list_group_pairs
from sklearn_bpd._comparison.regression import fit_linear_model
from sklearn_bpd._comparison.welch import compute_welch_variance
from sklearn_bpd._comparison.z_scores import (
    compute_adjusted_max,
    convert_t_to_z,
    convert_z_to_p,
    score_two_proportions,
)
from tests.comparison.helpers import make_design


@pytest.mark.parametrize("table", [(0, 30, 9, 40), (12, 1000, 31, 900), (95, 100, 70, 90)])
def test_small_counts_use_fisher_mid_p(table):
    first_count, first_total, second_count, second_total = table
    distribution = stats.hypergeom(
        first_total + second_total, first_count + second_count, first_total
    )
    smaller_tail = min(distribution.cdf(first_count), distribution.sf(first_count - 1))
    expected = 2 * smaller_tail - distribution.pmf(first_count)
    z_scores = score_two_proportions(*np.array(table)[:, None])
    assert convert_z_to_p(z_scores) == pytest.approx([expected])


@pytest.mark.parametrize("dof", [3.0, 12.0, 400.0])
def test_t_to_z_conversion_preserves_p_value(dof):
    t_statistics = np.array([0.5, 2.0, 5.0])
    z_scores = convert_t_to_z(t_statistics, np.full(3, dof))
    assert convert_z_to_p(z_scores) == pytest.approx(2 * stats.t.sf(t_statistics, dof), rel=0.02)


def test_welch_variance_matches_scipy():
    rng = np.random.default_rng(0)
    first = rng.normal(0, 1, 7)
    second = rng.normal(1, 3, 20)
    welch = compute_welch_variance(first.var(), len(first) - 1, second.var(), len(second) - 1)
    expected = stats.ttest_ind(first, second, equal_var=False)
    statistic = (first.mean() - second.mean()) / np.sqrt(welch.variance)
    assert (statistic, welch.degrees_of_freedom) == pytest.approx((expected.statistic, expected.df))


def test_adjusted_max_of_null_z_scores_has_uniform_p_value():
    z_scores = np.abs(np.random.default_rng(0).normal(size=(2000, 12)))
    z_scores[::2, 5:] = np.nan
    p_values = convert_z_to_p(compute_adjusted_max(z_scores, axis=1))
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


@pytest.mark.parametrize("is_paired", [False, True])
def test_regression_matches_t_test_with_many_subjects(is_paired):
    rng = np.random.default_rng(0)
    group = np.repeat([0, 1], 50)
    subject = np.arange(100) % 50 if is_paired else np.arange(100)
    values = rng.normal(size=(8, 100)) + 2 * rng.normal(size=(8, 100))[:, subject] + 0.4 * group
    design = make_design(group, subject)
    estimates = fit_linear_model(design, values, np.full(values.shape, 0.01))
    p_values = estimates.compute_differences(*list_group_pairs(2)).compute_p_values()
    t_test = stats.ttest_rel if is_paired else stats.ttest_ind
    expected = t_test(values[:, :50], values[:, 50:], axis=1).pvalue
    assert np.log(p_values[:, 0]) == pytest.approx(np.log(expected), abs=0.2)
