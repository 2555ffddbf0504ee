"""`cut`, `merge` and `rename` update every table and prediction consistently."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import cut_tree, is_valid_linkage
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd import BivariatePDClustering
from tests.estimator.cases import (
    SHORT_CHAIN_PARAMETERS,
    assert_fits_equal,
    fit_short_chains,
    make_numeric_data,
)


@pytest.fixture(
    params=[("mixed_model", "mixed_frame"), ("study_model", "study_frame")],
    ids=["groups", "subjects"],
)
def model_and_rows(request):
    """Return a model with three clusters, and its training rows."""
    return tuple(map(request.getfixturevalue, request.param))


def assert_outputs_consistent(model, rows):
    """Assert that the attributes and tables of `model` match its predictions on training `rows`."""
    cluster_count = model.n_clusters_
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    np.testing.assert_array_equal(model.cluster_counts_.sum(axis=1), np.bincount(model.labels_))
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    probabilities = model.predict_proba(rows)[np.arange(len(rows)), model.labels_]
    np.testing.assert_allclose(model.confidence_, probabilities, atol=0.02)
    np.testing.assert_allclose(model.weights_.sum(axis=0), 1)
    assert (
        len(model.means_)
        == len(model.covariances_)
        == model.weight_draws_.shape[2]
        == cluster_count
    )
    names = model.cluster_names_.tolist()
    for table in (model.summary(), model.describe(), model.movement(), model.diagnostics()):
        assert table.index.tolist() == names
    for table in (model.compare(), model.abundance(), model.abundance(rows[:50])):
        assert table["cluster"][:cluster_count].tolist() == names
    assert model.sample(50)[1].max() < cluster_count


def test_cuts_are_nested_and_match_tree(model_and_rows):
    model, rows = model_and_rows
    assert is_valid_linkage(model.tree_)
    finest_model = model.cut(len(model.tree_) + 1)
    for cluster_count in (1, 2, 3, 7, finest_model.n_clusters_):
        cut_model = model.cut(cluster_count)
        assert cut_model.n_clusters_ == cut_model.get_params()["n_clusters"] == cluster_count
        assert_outputs_consistent(cut_model, rows)
        assert (pd.Series(cut_model.labels_).groupby(finest_model.labels_).nunique() == 1).all()
        expected_leaf_counts = np.bincount(cut_tree(model.tree_, cluster_count).ravel())
        leaf_counts = pd.Series(finest_model.labels_).groupby(cut_model.labels_).nunique()
        assert sorted(leaf_counts) == sorted(expected_leaf_counts)
    assert_fits_equal(finest_model.cut("auto"), model)
    assert_fits_equal(model.cut(3), model)


def test_n_clusters_parameter_equals_cut():
    X, group, true_labels = make_numeric_data()
    model = fit_short_chains(X, group, n_clusters=5)
    assert model.n_clusters_ == 5
    assert_fits_equal(model, fit_short_chains(X, group).cut(5))
    assert adjusted_rand_score(true_labels, model.cut("auto").labels_) > 0.97


def test_warns_when_n_clusters_exceeds_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="too few distinct rows for n_clusters=50"):
        model = BivariatePDClustering(n_clusters=50, **SHORT_CHAIN_PARAMETERS).fit(
            make_numeric_data(20)[0]
        )
    assert model.n_clusters_ == len(model.tree_) + 1 <= 20


def test_merge_sums_probabilities_and_weights(model_and_rows):
    model, rows = model_and_rows
    original_summary = model.summary()
    merged_model = model.merge([[0, 2]])
    assert_outputs_consistent(merged_model, rows)
    np.testing.assert_array_equal(merged_model.labels_, model.labels_ == 1)
    merge_matrix = np.array([[1, 0, 1], [0, 1, 0]])
    np.testing.assert_allclose(
        merged_model.predict_proba(rows), model.predict_proba(rows) @ merge_matrix.T
    )
    np.testing.assert_allclose(merged_model.weights_, merge_matrix @ model.weights_, atol=0.005)
    np.testing.assert_array_equal(merged_model.score_samples(rows), model.score_samples(rows))
    pd.testing.assert_frame_equal(model.summary(), original_summary)


def test_rename_changes_only_cluster_names(model_and_rows):
    model, rows = model_and_rows
    renamed_model = model.rename({0: "CD4 T", 2: "B"}).rename({"B": "NK"})
    assert renamed_model.cluster_names_.tolist() == ["CD4 T", 1, "NK"]
    assert model.cluster_names_.tolist() == [0, 1, 2]
    assert_outputs_consistent(renamed_model, rows)
    np.testing.assert_array_equal(renamed_model.labels_, model.labels_, strict=True)
    pd.testing.assert_frame_equal(
        renamed_model.summary().set_axis(model.summary().index), model.summary()
    )
    pd.testing.assert_frame_equal(renamed_model.changes("NK"), model.changes(2))


def test_merge_preserves_names_and_cut_resets_them(study_model):
    renamed_model = study_model.rename({0: "T", 1: "B", 2: "NK"})
    assert renamed_model.merge([["NK", "T"]]).cluster_names_.tolist() == ["NK", "B"]
    assert study_model.rename({2: "NK"}).merge([[0, 2]]).cluster_names_.tolist() == ["NK", 1]
    assert renamed_model.cut(2).cluster_names_.tolist() == [0, 1]


def test_edited_model_has_independent_output_configuration(study_model, study_frame):
    first_model = study_model.cut(2).set_output(transform="pandas")
    second_model = first_model.cut(3)
    assert isinstance(second_model.transform(study_frame), pd.DataFrame)
    second_model.set_output(transform="default")
    assert isinstance(first_model.transform(study_frame), pd.DataFrame)


@pytest.mark.parametrize(
    ("method_name", "argument", "message"),
    [
        ("cut", 0, "n_clusters must be"),
        ("cut", 2.0, "n_clusters must be"),
        ("cut", 10_000, "finest clusters"),
        ("merge", [0, 1], "list of lists"),
        ("merge", ["01"], "list of lists"),
        ("merge", [[0, 3]], "3 is not a cluster. Use one of 0, 1, 2"),
        ("merge", [[0, -1]], "-1 is not a cluster"),
        ("merge", [[0, 1], [1, 2]], "cluster 1 twice"),
        ("rename", ["T", "B"], "takes a dict"),
        ("rename", {0: 5}, "to non-empty strings"),
        ("rename", {"T": "B"}, "'T' is not a cluster"),
        ("rename", {0: "T", 1: "T"}, "named 'T'.*merge"),
        ("rename", {0: "1"}, "named '1'"),
    ],
)
def test_rejects_invalid_edits(mixed_model, method_name, argument, message):
    with pytest.raises(ValueError, match=message):
        getattr(mixed_model, method_name)(argument)
    with pytest.raises(NotFittedError):
        getattr(BivariatePDClustering(), method_name)(argument)


def test_leaf_labels_map_rows_to_tree_leaves(mixed_model):
    assert set(mixed_model.leaf_labels_) == set(range(len(mixed_model.tree_) + 1))
    for cluster_count in (2, 5):
        labels = cut_tree(mixed_model.tree_, cluster_count)[mixed_model.leaf_labels_, 0]
        assert adjusted_rand_score(labels, mixed_model.cut(cluster_count).labels_) == 1
