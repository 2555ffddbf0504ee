"""`describe`, `means_` and `covariances_` use the column names and units of the input."""

import numpy as np
import pandas as pd
import pytest

from tests.estimator.cases import fit_model, fit_short_chains, make_mixed_data, make_numeric_data


def test_describe_matches_empirical_cluster_moments():
    frame, group, _ = make_mixed_data()
    frame = frame[["visits", "x0", "colour", "x1"]]
    model = fit_model(frame, group, count_features=["visits"])
    table = model.describe()
    rows_by_cluster = frame.drop(columns="colour").groupby(model.labels_)
    category_columns = ["colour=blue", "colour=green", "colour=red"]
    assert table.columns.tolist() == ["visits", "x0", *category_columns, "x1"]
    np.testing.assert_allclose(model.means_, rows_by_cluster.mean(), atol=0.02)
    np.testing.assert_array_equal(table.drop(columns=category_columns), model.means_)
    covariances = rows_by_cluster.cov(ddof=0).to_numpy().reshape(3, 3, 3)
    np.testing.assert_allclose(model.covariances_, covariances, atol=0.05)
    is_red = (frame["colour"] == "red").groupby(model.labels_)
    np.testing.assert_allclose(table["colour=red"], is_red.mean(), atol=0.01)
    np.testing.assert_array_equal(model.describe(1)["x0"].isna(), model.cluster_counts_[:, 1] == 0)


def test_moments_are_unbiased_with_values_missing_at_random():
    covariance = [[1, 0.8], [0.8, 1]]
    X = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 3000)
    X[X[:, 0] > 0.3, 1] = np.nan
    assert np.nanmean(X[:, 1]) < -0.4
    model = fit_model(X)
    np.testing.assert_allclose(model.means_, [[0, 0]], atol=0.07)
    np.testing.assert_allclose(model.covariances_, [covariance], atol=0.1)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("outlier_value", [99999, -1e300])
def test_moments_are_robust_to_one_outlier(outlier_value, covariance_type):
    X = make_numeric_data()[0].to_numpy()
    clean_model = fit_model(X, covariance_type=covariance_type)
    contaminated_model = fit_model(
        np.vstack([X, [outlier_value, outlier_value]]), covariance_type=covariance_type
    )
    np.testing.assert_allclose(contaminated_model.means_, clean_model.means_, atol=0.05)
    np.testing.assert_allclose(contaminated_model.covariances_, clean_model.covariances_, atol=0.1)


@pytest.mark.parametrize("scale", [1e-150, 1e-9, 1e12, 1e150])
def test_results_are_scale_equivariant(scale):
    X, group, _ = make_numeric_data()
    unscaled_model = fit_short_chains(X, group)
    scaled_model = fit_short_chains(X * scale, group)
    np.testing.assert_allclose(scaled_model.means_ / scale, unscaled_model.means_, atol=0.01)
    np.testing.assert_allclose(
        scaled_model.covariances_ / scale**2, unscaled_model.covariances_, atol=0.02
    )
    np.testing.assert_allclose(
        unscaled_model.movement()["distance"], scaled_model.movement()["distance"], rtol=0.05
    )
    # The second term is the log Jacobian of scaling two columns.
    score = scaled_model.score(X * scale, sample_group=group) + 2 * np.log(scale)
    assert score == pytest.approx(unscaled_model.score(X, sample_group=group), abs=0.02)


def test_mean_includes_rare_large_counts():
    frame, group, _ = make_mixed_data(1000)
    frame = frame.drop(columns="visits").assign(claims=0)
    frame.loc[::50, "claims"] = np.tile([1, 1, 1, 12], 5)
    model = fit_short_chains(frame, group, count_features=["claims"])
    total = model.cluster_counts_.sum(axis=1) @ model.describe()["claims"]
    assert total == pytest.approx(frame["claims"].sum(), rel=0.05)


def test_moments_of_column_missing_in_alternate_rows_of_large_table():
    frame = make_numeric_data(30_000)[0].assign(
        extra=np.random.default_rng(0).normal(50, 2, 30_000)
    )
    frame.loc[::2, "extra"] = np.nan
    model = fit_short_chains(frame, n_draws=2)
    assert model.means_[0, -1] == pytest.approx(50, abs=0.2)
    assert model.covariances_[0, -1, -1] == pytest.approx(4, abs=0.3)


def test_describe_is_nan_for_columns_unobserved_in_cluster():
    rng = np.random.default_rng(0)
    is_employed = np.arange(500) < 300
    X = pd.DataFrame({"salary": rng.normal(50, 5, 500), "sector": rng.choice(["a", "b"], 500)})
    X = X.where(pd.Series(is_employed), axis=0)
    X["age"] = rng.normal(np.where(is_employed, 40, 75), 4)
    model = fit_model(X, np.arange(500) % 2)
    for table in (model.describe(), model.describe(1)):
        assert table.isna().to_numpy().tolist() == [[False] * 4, [True, True, True, False]]
    assert np.isnan(model.means_[1, 0])
    merged_mean = model.cut(1).describe().loc[0, "salary"]
    assert merged_mean == pytest.approx(X["salary"].mean(), abs=0.05)
