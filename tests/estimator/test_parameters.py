"""The effect and the validation of each estimator parameter."""

import warnings

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd import BivariatePDClustering
from tests.estimator.cases import (
    SHORT_CHAIN_PARAMETERS,
    assert_fits_equal,
    fit_model,
    fit_short_chains,
    make_numeric_data,
)

X, GROUP, _ = make_numeric_data()
INVALID_VALUES = {
    "group_column": ["nowhere", 7],
    "subject_column": ["nowhere", 7, [0, 1]],
    "reference_group": [2, [0]],
    "categorical_features": [["nowhere"], [9]],
    "count_features": [["nowhere"], [True]],
    "numeric_features": [["nowhere"], [True]],
    "n_clusters": [0, 2.5, True, None, "3"],
    "max_rows": [0, 9, 0.5, np.inf, "all"],
    "shift_precision": [0, -1, -np.inf, np.nan, None, "inf"],
    "covariance_type": ["tied", None],
    "component_family": ["t", ["gaussian"]],
    "fuse_components": ["yes", None],
    "min_weight": [-0.1, 1, None],
    "discount": [-0.1, 1, np.nan, True, None, 10**400],
    "concentration": [-5, np.inf, "1"],
    "dependence": [0, 1e6],
    "mean_prior": [[0], [0, np.nan], "zero", [1e300, 0]],
    "mean_precision_prior": [0, "auto"],
    "degrees_of_freedom_prior": [1, np.array([3, 4])],
    "covariance_prior": [[1, 1], [[1, 2], [2, 1]], [[1, 0.5], [0, 1]]],
    "n_chains": [0, 2.0, 10**30],
    "n_burnin": [-1, 0.5, None],
    "n_draws": [0, "many", 10**9],
    "n_jobs": [0, 1.5],
    "random_state": [-1, "seed", 0.5],
    "verbose": [-1, "yes"],
}


@pytest.mark.parametrize("name", BivariatePDClustering().get_params())
def test_invalid_value_error_names_parameter(name):
    for value in INVALID_VALUES[name]:
        with pytest.raises(ValueError, match=name):
            fit_short_chains(X, None if name == "group_column" else GROUP, **{name: value})


@pytest.mark.parametrize(("numeric_column_count", "count_column_count"), [(501, 1), (1, 4000)])
def test_rejects_too_many_columns_for_full_covariance(numeric_column_count, count_column_count):
    rng = np.random.default_rng(0)
    noncategorical_column_count = numeric_column_count + count_column_count
    counts = rng.poisson(3, (12, count_column_count))
    numeric_values = rng.normal(size=(12, numeric_column_count))
    rows = np.column_stack([counts, numeric_values, np.arange(12) % 3])
    group = np.arange(12) % 2
    options = {
        "count_features": np.arange(count_column_count),
        "categorical_features": [-1],
        "n_burnin": 2,
    }
    with pytest.raises(ValueError, match="Use covariance_type='diag'"):
        fit_short_chains(rows, group, **options)
    model = fit_short_chains(rows, group, covariance_type="diag", n_draws=2, **options)
    assert model.covariances_.shape == (model.n_clusters_, noncategorical_column_count)


@pytest.mark.parametrize("row_count", [40, 5000])
@pytest.mark.parametrize(
    ("n_chains", "n_burnin", "n_draws"), [(1, 0, 1), (4, 0, 2), (1, 1, 9), (3, 7, 1), (70, 3, 3)]
)
def test_output_shapes_match_chain_parameters(row_count, n_chains, n_burnin, n_draws):
    rows, group, _ = make_numeric_data(row_count)
    model = fit_short_chains(rows, group, n_chains=n_chains, n_burnin=n_burnin, n_draws=n_draws)
    assert model.n_iter_ == n_burnin + n_draws
    assert model.partitions_.shape == (n_chains, n_draws, row_count)
    assert model.partitions_.min() == 0
    assert {values.shape for values in model.trace_.values()} == {(n_chains, n_draws)}
    np.testing.assert_array_equal(model.partitions_.max(axis=2) + 1, model.trace_["n_components"])
    np.testing.assert_array_equal(model.predict(rows, group), model.labels_)


def test_warns_when_draws_are_too_few():
    with pytest.warns(ConvergenceWarning, match="n_draws="):
        model = BivariatePDClustering(n_draws=3, random_state=0).fit(X)
    assert model.converged_ is False


def test_numeric_hyperparameter_is_fixed_and_auto_is_sampled():
    trace = fit_short_chains(X, GROUP, discount=0, dependence=np.float32(2)).trace_
    assert (trace["discount"] == 0).all()
    assert (trace["dependence"] == 2).all()
    assert np.ptp(trace["concentration"]) > 0


def test_chains_mix_on_well_separated_data():
    model = fit_model(X, GROUP, n_draws=2000)
    assert model.converged_
    for name in ("discount", "concentration", "dependence", "log_s", "log_t", "log_joint"):
        assert array_stats.rhat(model.trace_[name]) < 1.05, name
        assert array_stats.ess(model.trace_[name]) > 100, name


def test_max_rows_limits_subsample_but_all_rows_are_labeled():
    rows, group, true_labels = make_numeric_data(5000)
    for max_rows, min_sampled_count, max_sampled_count in [(300, 270, 300), (None, 5000, 5000)]:
        model = fit_short_chains(rows, group, max_rows=max_rows)
        assert min_sampled_count <= np.sum(model.partitions_[0, 0] >= 0) <= max_sampled_count
        assert adjusted_rand_score(true_labels, model.labels_) > 0.99
        np.testing.assert_allclose(model.weights_, model.cluster_counts_ / 2500, atol=0.005)


@pytest.mark.parametrize(("shift_precision", "expected_slope"), [(0.01, 0.3), (np.inf, 0.0)])
def test_shift_precision_controls_random_effect_size(shift_precision, expected_slope):
    # A shift of 0.3 is too small for a second component. It is the slope of the log density ratio.
    normal_quantiles = stats.norm.ppf((np.arange(100) + 0.5) / 100)
    rows = np.add.outer([0, 0.3], normal_quantiles).reshape(-1, 1)
    model = fit_model(rows, np.arange(200) // 100, shift_precision=shift_precision)
    log_ratios = model.log_density_ratio([[-0.35], [0.65]])
    assert log_ratios[1] - log_ratios[0] == pytest.approx(expected_slope, abs=0.1)


def test_negative_concentration_is_accepted_only_by_bivariate_prior():
    options = {"discount": 0.5, "concentration": -0.1}
    assert (fit_short_chains(X, GROUP, **options).trace_["concentration"] == -0.1).all()
    with pytest.raises(ValueError, match=r"concentration=-0\.1 is too small.*at least 0\.05"):
        fit_short_chains(X, np.arange(len(X)) % 3, **options)


@pytest.mark.parametrize("make_random_state", [int, np.random.RandomState, np.random.default_rng])
def test_random_state_makes_fit_reproducible(make_random_state):
    model = fit_short_chains(X, GROUP, random_state=make_random_state(1))
    same_seed_model = fit_short_chains(X, GROUP, random_state=make_random_state(1))
    other_seed_model = fit_short_chains(X, GROUP, random_state=make_random_state(2))
    assert_fits_equal(model, same_seed_model)
    assert not np.array_equal(model.weights_, other_seed_model.weights_)


def test_failed_fit_leaves_estimator_unchanged():
    model = BivariatePDClustering(**SHORT_CHAIN_PARAMETERS | {"n_draws": 2})
    with pytest.raises(ValueError, match="Infinity"):
        model.fit(X.assign(x0=np.inf))
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, sample_group=GROUP)
    original_attributes = dict(vars(model))
    with warnings.catch_warnings(action="error"), pytest.raises(ConvergenceWarning):
        model.fit(X[["x0"]].to_numpy())
    assert vars(model).keys() == original_attributes.keys()
    assert all(getattr(model, name) is value for name, value in original_attributes.items())


@pytest.mark.parametrize(
    "method_name",
    [
        "sample",
        "summary",
        "compare",
        "abundance",
        "changes",
        "describe",
        "movement",
        "distance",
        "cluster_number_proba",
        "diagnostics",
    ],
)
def test_unfitted_model_raises_not_fitted_error(method_name):
    with pytest.raises(NotFittedError):
        getattr(BivariatePDClustering(), method_name)()
