"""Fits with two groups, with one, and with none."""

import numpy as np
import pytest

from sklearn_bpd import BivariatePDClustering
from tests.estimator.cases import fit_model, fit_short_chains, make_numeric_data

X, GROUP, TRUE_LABELS = make_numeric_data()


def test_reference_group_only_reverses_group_order():
    default_model = fit_short_chains(X, GROUP, reference_group=None)
    reversed_model = fit_short_chains(X, GROUP, reference_group=1)
    assert reversed_model.groups_.tolist() == [1, 0]
    np.testing.assert_array_equal(reversed_model.labels_, default_model.labels_)
    np.testing.assert_allclose(reversed_model.weights_, default_model.weights_[:, ::-1])
    np.testing.assert_allclose(
        reversed_model.summary()["difference"], -default_model.summary()["difference"]
    )
    np.testing.assert_allclose(
        reversed_model.log_density_ratio(X), -default_model.log_density_ratio(X), atol=1e-9
    )


@pytest.mark.parametrize(
    "attribute_name", ["groups_", "shared_proba_", "n_shared_clusters_", "correlation_"]
)
def test_two_sample_attributes_exist_only_with_groups(
    one_sample_model, mixed_model, attribute_name
):
    assert hasattr(mixed_model, attribute_name)
    with pytest.raises(AttributeError, match=attribute_name):
        getattr(one_sample_model, attribute_name)


def test_fit_without_groups_has_only_one_sample_outputs(one_sample_model):
    summary = one_sample_model.summary()
    assert summary.columns.tolist() == ["n", "weight", "weight_low", "weight_high"]
    assert summary["n"].tolist() == sorted(np.bincount(TRUE_LABELS), reverse=True)
    assert "BivariatePDClustering" in one_sample_model._repr_html_()
    assert {"labels_", "groups_"} & set(dir(one_sample_model)) == {"labels_"}
    for method in (one_sample_model.movement, one_sample_model.distance):
        with pytest.raises(ValueError, match="needs at least two groups"):
            method()
    with pytest.raises(ValueError, match="without groups"):
        one_sample_model.predict(X, GROUP)


def test_refit_resets_fitted_attributes():
    model = fit_model(X, GROUP)
    model.labels_ = "relabelled"
    assert model.fit(X.to_numpy()).labels_.shape == (len(X),)
    assert not hasattr(model, "groups_")
    assert not hasattr(model, "feature_names_in_")


def test_warns_when_groups_are_passed_as_y():
    with pytest.warns(UserWarning, match="sample_group=y"):
        BivariatePDClustering(random_state=0).fit(X, GROUP)


@pytest.mark.filterwarnings("error")
def test_ragged_y_is_ignored(one_sample_model):
    ragged_target = [[0] * (1 + row % 3) for row in range(len(X))]
    labels = BivariatePDClustering(random_state=0).fit_predict(X, ragged_target)
    np.testing.assert_array_equal(labels, one_sample_model.labels_)


@pytest.mark.parametrize("observed_group", [0, 1])
def test_single_group_label_implies_empty_second_group(observed_group):
    # A cross-validation fold can contain only one of the two groups.
    rows = X.assign(site=GROUP)
    model = fit_model(rows[observed_group == GROUP], group_column="site")
    assert model.cluster_counts_.sum(axis=0).tolist() == [150, 0]
    assert not model.summary()["status"].str.startswith("only").any()
    # The cluster that occurs only in the unobserved group is novel.
    novelty = model.novelty_proba(rows)
    assert (
        novelty[2 - observed_group == TRUE_LABELS].mean() > 0.5 > novelty[TRUE_LABELS == 0].mean()
    )


def test_scoring_without_groups_warns_and_pools(mixed_model, mixed_frame):
    rows = mixed_frame.drop(columns="site")
    with pytest.warns(UserWarning, match="pooled"):
        score = mixed_model.score(rows)
    densities = [np.exp(mixed_model.score_samples(rows, site)) for site in mixed_model.groups_]
    assert score == pytest.approx(np.log(np.mean(densities, axis=0)).mean())
