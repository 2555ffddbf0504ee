"""Labels, probabilities and densities of training rows and new rows."""

import numpy as np
import pandas as pd
import pytest

from tests.estimator.cases import add_missing_values, fit_short_chains, make_numeric_data

PREDICTION_METHODS = ["predict", "predict_proba", "score_samples", "novelty_proba"]


def test_predict_reproduces_training_labels(mixed_model, mixed_frame):
    np.testing.assert_array_equal(mixed_model.predict(mixed_frame), mixed_model.labels_)
    np.testing.assert_allclose(
        mixed_model.predict_proba(mixed_frame).max(axis=1), mixed_model.confidence_
    )
    np.testing.assert_array_equal(
        pd.crosstab(mixed_model.labels_, mixed_frame["site"]), mixed_model.cluster_counts_
    )
    assert (np.diff(mixed_model.cluster_counts_.sum(axis=1)) <= 0).all()


@pytest.mark.parametrize("method_name", PREDICTION_METHODS)
def test_prediction_is_independent_of_other_rows(mixed_model, mixed_frame, method_name):
    predict = getattr(mixed_model, method_name)
    single_row_outputs = np.concatenate([predict(mixed_frame.iloc[[row]]) for row in range(40)])
    # Enough rows for several batches.
    row_indices = np.random.default_rng(0).integers(40, size=6000)
    np.testing.assert_allclose(
        predict(mixed_frame.iloc[row_indices]), single_row_outputs[row_indices], rtol=1e-9
    )


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("component_family", ["student", "gaussian"])
def test_density_integrates_to_one(covariance_type, component_family):
    X, group, _ = make_numeric_data(60)
    options = {"covariance_type": covariance_type, "component_family": component_family}
    model = fit_short_chains(X.to_numpy() * [1000, 0.01], group, **options)
    sinh_arguments = np.linspace(-6, 6, 241)
    grid_coordinates = 3 * np.sinh(sinh_arguments)
    quadrature_weights = 3 * np.cosh(sinh_arguments) * (sinh_arguments[1] - sinh_arguments[0])
    grid = np.stack(np.meshgrid(1000 * grid_coordinates, 0.01 * grid_coordinates), axis=-1).reshape(
        -1, 2
    )
    for group_index in (0, 1):
        density = np.exp(model.score_samples(grid, group_index)).reshape(len(grid_coordinates), -1)
        # The factor 10 is the Jacobian of the column scales, 1000 * 0.01.
        assert 10 * quadrature_weights @ density @ quadrature_weights == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("column", "values", "step"),
    [
        ("x0", np.arange(-100, 100, 0.1), 0.1),
        ("colour", ["red", "green", "blue"], 1),
        ("visits", np.arange(2000), 1),
    ],
)
def test_missing_value_is_marginalized(mixed_model, mixed_frame, column, values, step):
    row = mixed_frame.dropna().iloc[[0]]
    completed_rows = row.iloc[[0] * len(values)].assign(**{column: values})
    marginal_density = step * np.exp(mixed_model.score_samples(completed_rows)).sum()
    row_with_missing_value = row.assign(**{column: np.nan})
    assert np.exp(mixed_model.score_samples(row_with_missing_value)) == pytest.approx(
        marginal_density, rel=1e-3
    )


def test_all_missing_row_gets_group_weights(mixed_model, mixed_frame):
    rows = add_missing_values(mixed_frame.iloc[:2], 1.0).assign(site=mixed_model.groups_)
    np.testing.assert_allclose(mixed_model.predict_proba(rows), mixed_model.weights_.T)
    np.testing.assert_allclose(mixed_model.score_samples(rows), 0, atol=1e-9)
    assert (mixed_model.novelty_proba(rows) < 0.05).all()


@pytest.mark.parametrize("method_name", PREDICTION_METHODS)
def test_unknown_category_is_treated_as_missing(mixed_model, mixed_frame, method_name):
    predict = getattr(mixed_model, method_name)
    np.testing.assert_array_equal(
        predict(mixed_frame.assign(colour="mauve")), predict(mixed_frame.assign(colour=None))
    )


@pytest.mark.parametrize("outlier_value", [1e3, 1e12, -1e308])
def test_outlier_is_novel_and_has_valid_probabilities(mixed_model, mixed_frame, outlier_value):
    rows = mixed_frame.dropna().assign(x0=outlier_value)
    assert np.median(mixed_model.novelty_proba(mixed_frame)) < 0.01
    assert mixed_model.novelty_proba(rows).min() > 0.5
    assert np.isfinite(mixed_model.score_samples(rows)).all()
    np.testing.assert_allclose(mixed_model.predict_proba(rows).sum(axis=1), 1)
