"""Compatibility with scikit-learn: estimator checks, pipelines, model selection and pickling."""

import pickle

import joblib
import numpy as np
import pytest
from sklearn import clone, config_context
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_bpd import BivariatePDClustering
from tests.estimator.cases import (
    SHORT_CHAIN_PARAMETERS,
    assert_fits_equal,
    fit_short_chains,
    make_numeric_data,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, GROUP, TRUE_LABELS = make_numeric_data()


@pytest.mark.filterwarnings("ignore:y has two values")
@parametrize_with_checks([BivariatePDClustering()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_dataframe_column_names_are_consistent():
    check_dataframe_column_names_consistency("BivariatePDClustering", BivariatePDClustering())


def test_accepts_standardized_group_column():
    rows = np.column_stack([X, GROUP])
    pipeline = make_pipeline(
        StandardScaler(), BivariatePDClustering(group_column=-1, **SHORT_CHAIN_PARAMETERS)
    )
    labels = pipeline.fit_predict(rows)
    assert adjusted_rand_score(TRUE_LABELS, labels) > 0.97
    np.testing.assert_array_equal(pipeline.predict(rows), labels)
    np.testing.assert_array_equal(pipeline[-1].cluster_counts_.sum(axis=0), np.bincount(GROUP))


def test_pipeline_routes_groups():
    standardized_rows = StandardScaler().fit_transform(X)
    direct_model = fit_short_chains(standardized_rows, GROUP)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), BivariatePDClustering(**SHORT_CHAIN_PARAMETERS))
        np.testing.assert_array_equal(
            pipeline.fit_predict(X, sample_group=GROUP), direct_model.labels_
        )
        assert pipeline.score(X, sample_group=GROUP) == direct_model.score(
            standardized_rows, sample_group=GROUP
        )
        np.testing.assert_array_equal(
            pipeline.predict_proba(X, sample_group=GROUP),
            direct_model.predict_proba(standardized_rows, GROUP),
        )


def compute_fold_scores(**parameters):
    """Return the test score of each of two folds, from direct fits with `parameters`."""
    return [
        fit_short_chains(X.iloc[train], GROUP[train], **parameters).score(
            X.iloc[test], None, GROUP[test]
        )
        for train, test in KFold(2).split(X)
    ]


@pytest.mark.parametrize("is_routed", [False, True], ids=["group_column", "sample_group"])
def test_cross_validation_scores_rows_with_their_groups(is_routed):
    estimator = BivariatePDClustering(
        group_column=None if is_routed else "site", **SHORT_CHAIN_PARAMETERS
    )
    rows, metadata = (X, {"sample_group": GROUP}) if is_routed else (X.assign(site=GROUP), {})
    grid = {"discount": [0, 0.3]}
    options = {"cv": 2, "n_jobs": 2, "error_score": "raise"}
    with config_context(enable_metadata_routing=is_routed):
        scores = cross_val_score(estimator, rows, params=metadata, **options)
        search = GridSearchCV(estimator, grid, **options).fit(rows, **metadata)
    np.testing.assert_allclose(scores, compute_fold_scores())
    expected = [np.mean(compute_fold_scores(discount=discount)) for discount in grid["discount"]]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)


def test_clone_is_unfitted_and_reproduces_fit(mixed_model, mixed_frame):
    model_copy = clone(mixed_model)
    assert not hasattr(model_copy, "labels_")
    assert_fits_equal(model_copy.fit(mixed_frame), mixed_model)


def test_fitted_attributes_are_stored_on_instance(mixed_model):
    property_names = {"leaf_labels_", "component_labels_", "partitions_"}
    for fitted_model in (
        mixed_model,
        mixed_model.cut(2),
        mixed_model.rename({0: "first"}),
        mixed_model.merge([[0, 1]]),
    ):
        names = {
            name for name in dir(fitted_model) if name.endswith("_") and not name.startswith("_")
        }
        assert names - vars(fitted_model).keys() == property_names
        assert (
            fitted_model.n_clusters_ == len(fitted_model.weights_) == fitted_model.labels_.max() + 1
        )
    assert not any(hasattr(clone(mixed_model), name) for name in names)


def round_trip_pickle(model, directory):
    return pickle.loads(pickle.dumps(model))


def round_trip_read_only_buffers(model, directory):
    """Return an unpickled copy of `model` whose arrays are views of read-only buffers."""
    buffers = []
    stream = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(stream, buffers=[bytes(buffer.raw()) for buffer in buffers])


def round_trip_memory_map(model, directory):
    """Return a copy of `model` whose arrays are read-only memory maps of a file in `directory`."""
    joblib.dump(model, directory / "model")
    return joblib.load(directory / "model", mmap_mode="r")


@pytest.mark.parametrize(
    "round_trip", [round_trip_pickle, round_trip_read_only_buffers, round_trip_memory_map]
)
def test_deserialized_model_reproduces_outputs(mixed_model, mixed_frame, round_trip, tmp_path):
    model_copy = round_trip(mixed_model, tmp_path)
    for method_name in ("predict", "predict_proba", "score_samples", "novelty_proba"):
        np.testing.assert_array_equal(
            getattr(model_copy, method_name)(mixed_frame),
            getattr(mixed_model, method_name)(mixed_frame),
        )
    for table_name in ("summary", "describe", "movement", "distance", "diagnostics"):
        assert getattr(model_copy, table_name)().equals(getattr(mixed_model, table_name)())
    assert model_copy.sample(50)[0].equals(mixed_model.sample(50)[0])


@pytest.mark.filterwarnings("error:.*got no groups")
def test_pipeline_can_disable_group_routing_after_fit():
    direct_model = fit_short_chains(X, GROUP)
    with config_context(enable_metadata_routing=True):
        step = BivariatePDClustering(**SHORT_CHAIN_PARAMETERS).set_transform_request(
            sample_group=False
        )
        pipeline = clone(make_pipeline(step, FunctionTransformer()))
        features = pipeline.fit_transform(X, sample_group=GROUP)
        np.testing.assert_array_equal(pipeline.transform(X), features)
        assert_fits_equal(pipeline[0], direct_model)

        step = BivariatePDClustering(**SHORT_CHAIN_PARAMETERS).set_predict_request(
            sample_group=False
        )
        pipeline = make_pipeline(FunctionTransformer(), step)
        np.testing.assert_array_equal(
            pipeline.fit_predict(X, sample_group=GROUP), direct_model.labels_
        )
        labels = pipeline.predict(X)
    np.testing.assert_array_equal(features, direct_model.transform(X))
    np.testing.assert_array_equal(labels, direct_model.predict(X))


def test_pipeline_routes_requested_sample_weight():
    weights = 1 + TRUE_LABELS
    with config_context(enable_metadata_routing=True):
        step = BivariatePDClustering(**SHORT_CHAIN_PARAMETERS).set_fit_request(sample_weight=True)
        make_pipeline(step, FunctionTransformer()).fit(X, sample_weight=weights)
    assert step.cluster_counts_.sum() == weights.sum()
