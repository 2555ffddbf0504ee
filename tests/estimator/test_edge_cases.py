"""Edge cases: very few rows, unbalanced groups and data with no cluster structure."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd.datasets import make_two_samples
from tests.estimator.cases import fit_model, make_numeric_data

parametrize_covariance_type = pytest.mark.parametrize("covariance_type", ["full", "diag"])


@parametrize_covariance_type
@pytest.mark.parametrize("group", [None, [0, 1], [0, 0]], ids=str)
def test_two_rows_give_one_cluster_and_finite_output(group, covariance_type):
    model = fit_model([[0.0, 1.0], [2.0, 5.0]], group, covariance_type=covariance_type)
    summary = model.summary()
    assert model.n_clusters_ == 1
    assert group is None or not summary["status"].str.startswith("only").any()
    assert np.isfinite(summary.select_dtypes("number")).all(axis=None)
    assert np.isfinite(model.score_samples([[1.0, 3.0]]))


def test_single_row_group_reports_no_absent_cluster():
    X, _, true_labels = make_numeric_data()
    model = fit_model(X, np.arange(len(X)) == 0)
    assert adjusted_rand_score(true_labels, model.labels_) > 0.97
    assert not model.summary()["status"].str.startswith("only").any()


def test_recovers_clusters_with_group_sizes_50_and_50_000():
    X, group, true_labels, weights = make_two_samples(
        50_050, second_share=50 / 50_050, separation=8, return_weights=True, random_state=0
    )
    model = fit_model(X, group)
    assert model.n_clusters_ == 4
    assert adjusted_rand_score(true_labels[group == 1], model.labels_[group == 1]) > 0.95
    matched_true_labels = [
        np.bincount(true_labels[model.labels_ == label]).argmax() for label in range(4)
    ]
    np.testing.assert_allclose(model.weights_[:, 0], weights[matched_true_labels, 0], atol=0.01)
    assert model.summary()["status"].iloc[-1] == "only 1"


@parametrize_covariance_type
@pytest.mark.parametrize("row_count", [2, 10, 200])
def test_identical_rows_give_one_cluster(row_count, covariance_type):
    X = np.tile([3.0, -1e9], (row_count, 1))
    model = fit_model(X, np.arange(row_count) % 2, covariance_type=covariance_type)
    assert model.summary()["status"].tolist() == ["shared"]
    np.testing.assert_array_equal(model.means_, X[:1])
    np.testing.assert_array_equal(model.sample(2)[0], X[:2])


@parametrize_covariance_type
def test_recovers_clusters_with_more_columns_than_rows(covariance_type):
    true_labels = np.arange(60) // 30
    X = np.random.default_rng(0).normal(size=(60, 200)) + 3 * true_labels[:, None]
    model = fit_model(X, np.arange(60) % 2, covariance_type=covariance_type, n_chains=2)
    assert adjusted_rand_score(true_labels, model.labels_) == 1


@parametrize_covariance_type
@pytest.mark.parametrize("shape", [(30, 1), (100, 20), (300, 3)], ids=str)
@pytest.mark.parametrize("distribution", ["normal", "uniform"])
def test_numeric_noise_gives_one_cluster(distribution, shape, covariance_type):
    X = getattr(np.random.default_rng(0), distribution)(size=shape)
    model = fit_model(X, np.arange(len(X)) % 2, covariance_type=covariance_type)
    assert model.summary()["status"].tolist() == ["shared"]


def test_categorical_and_count_noise_gives_one_cluster():
    frame, group, _ = make_numeric_data()
    rng = np.random.default_rng(0)
    frame = frame.assign(
        x0=rng.normal(size=300), x1=rng.choice(list("abc"), 300), x2=rng.poisson(4, 300)
    )
    assert fit_model(frame, group, count_features=["x2"]).n_clusters_ == 1
