"""Duplicate rows and `sample_weight`: every row is counted, and duplicates create no cluster."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd import BivariatePDClustering, load
from tests.estimator.cases import (
    SHORT_CHAIN_PARAMETERS,
    STUDY_COLUMNS,
    fit_model,
    make_mixed_data,
    make_numeric_data,
    make_study_data,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
ROW_COUNT = 1200
GROUP = np.arange(ROW_COUNT) % 2


def make_ratings_with_mean(rng, true_labels):
    """Return three ratings from 1 to 5 and their rounded mean, for each of `true_labels`."""
    ratings = np.clip(
        rng.normal(1.5 + 3 * true_labels[:, None], 0.6, (len(true_labels), 3)).round(), 1, 5
    )
    return np.column_stack([ratings, ratings.mean(axis=1).round(1)])


def make_rounded_conversion(rng, true_labels):
    """Return one distance in two units, both rounded, for each of `true_labels`."""
    kilometers = rng.normal(15 + 25 * true_labels, 3).round()
    return np.column_stack([kilometers, (kilometers / 0.55).round()])


def make_catalog(rng, true_labels):
    """Return, for each of `true_labels`, one of the 20 distinct rows of that cluster."""
    products = rng.normal(np.repeat([10, 25], 20)[:, None], 1, (40, 3))
    return products[20 * true_labels + rng.integers(20, size=len(true_labels))]


def make_point_mass(rng, true_labels):
    """Return the point (20, 20) where `true_labels` is 1, and rounded normal values elsewhere."""
    return np.where(true_labels[:, None], 20, rng.normal([5, 35], 2, (len(true_labels), 2))).round()


TIED_TABLE_FACTORIES = [
    make_ratings_with_mean,
    make_rounded_conversion,
    make_catalog,
    make_point_mass,
]


@pytest.mark.filterwarnings("ignore:.*are duplicates")
@pytest.mark.parametrize("make_table", TIED_TABLE_FACTORIES)
def test_cluster_weights_include_all_tied_rows(make_table):
    rng = np.random.default_rng(0)
    true_labels = (rng.random(ROW_COUNT) < np.where(GROUP, 0.55, 0.25)).astype(int)
    X = make_table(rng, true_labels)
    model = fit_model(X, GROUP)
    assert adjusted_rand_score(true_labels, model.labels_) > 0.97
    expected = pd.crosstab(model.labels_, GROUP, normalize="columns").to_numpy()
    np.testing.assert_allclose(model.weights_, expected, atol=0.01)
    assert set(model.summary()["direction"]) == {"up", "down"}
    missing_rows = np.full((2, X.shape[1]), np.nan)
    np.testing.assert_allclose(model.predict_proba(missing_rows, [0, 1]), expected.T, atol=0.03)


REPEAT_COUNT_GENERATORS = {
    "join": lambda rng: rng.integers(1, 6, 250),
    "heavy tail": lambda rng: np.minimum(rng.zipf(2, 250), 80),
    "bootstrap": lambda rng: rng.poisson(3, 250),
}


@pytest.mark.parametrize(("column_count", "decimals"), [(1, 9), (2, 1), (4, 9), (8, 0)])
@pytest.mark.parametrize("repeat_pattern", REPEAT_COUNT_GENERATORS)
def test_duplicates_create_no_cluster_and_are_reported(repeat_pattern, column_count, decimals):
    rng = np.random.default_rng(0)
    rows = np.arange(250).repeat(REPEAT_COUNT_GENERATORS[repeat_pattern](rng))
    X = rng.normal(size=(250, column_count)).round(decimals)[rows]
    duplicate_count = pd.DataFrame(X).duplicated().sum()
    with pytest.warns(UserWarning, match=f"{duplicate_count} of the {len(X)} rows"):
        model = fit_model(X, rows % 2)
    assert model.summary()["status"].tolist() == ["shared"]


@pytest.mark.filterwarnings("error:.*are duplicates")
@pytest.mark.parametrize(("column_count", "decimals"), [(1, 2), (2, 0), (3, 1), (6, 0)])
def test_ties_from_rounding_are_sampled_without_warning(column_count, decimals):
    X = np.random.default_rng(0).normal(size=(ROW_COUNT, column_count)).round(decimals)
    assert pd.DataFrame(X).duplicated().any()
    model = BivariatePDClustering(**SHORT_CHAIN_PARAMETERS).fit(X, sample_group=GROUP)
    assert model.cluster_counts_.sum() == ROW_COUNT
    assert model._results.record.chains.partitions.shape[2] > 0.99 * ROW_COUNT


@pytest.mark.filterwarnings("ignore:.*are duplicates")
@pytest.mark.parametrize("has_subjects", [False, True])
def test_integer_weights_equal_repeated_rows(has_subjects):
    if has_subjects:
        frame = make_study_data(subject_count=3)[0]
        options = STUDY_COLUMNS
    else:
        frame, group, _ = make_mixed_data()
        frame = frame.assign(site=group)
        options = {"group_column": "site"}
    weights = np.random.default_rng(0).integers(4, size=len(frame))
    repeated_rows = frame.loc[frame.index.repeat(weights)]
    weighted_model = BivariatePDClustering(**SHORT_CHAIN_PARAMETERS, **options).fit(
        frame, sample_weight=weights
    )
    repeated_model = BivariatePDClustering(**SHORT_CHAIN_PARAMETERS, **options).fit(repeated_rows)
    for method_name in ("summary", "describe", "changes", "abundance"):
        pd.testing.assert_frame_equal(
            getattr(weighted_model, method_name)(), getattr(repeated_model, method_name)()
        )
    pd.testing.assert_series_equal(weighted_model.distance(), repeated_model.distance())
    np.testing.assert_array_equal(weighted_model.labels_, repeated_model.predict(frame))
    assert weighted_model.score(frame, sample_weight=weights) == pytest.approx(
        repeated_model.score(repeated_rows)
    )
    assert (weighted_model.partitions_[..., weights == 0] == -1).all()


@pytest.mark.filterwarnings("error:.*are duplicates")
@pytest.mark.parametrize("scale", [0.3, 1, 1e6])
def test_proportions_and_means_use_sample_weight(scale, tmp_path):
    X, group, true_labels = make_numeric_data()
    weights = scale * np.random.default_rng(0).uniform(1, 2, len(X)) * np.where(X["x0"] > 0, 4, 1)
    model = BivariatePDClustering(**SHORT_CHAIN_PARAMETERS).fit(
        X, sample_group=group, sample_weight=weights
    )
    assert adjusted_rand_score(true_labels, model.labels_) > 0.97
    counts = pd.crosstab(model.labels_, group, weights, aggfunc="sum").fillna(0).to_numpy()
    np.testing.assert_allclose(model.cluster_counts_, counts)
    np.testing.assert_allclose(model.weights_, counts / counts.sum(axis=0), atol=0.01)
    for cluster, mean in model.describe()["x1"].items():
        is_member = model.labels_ == cluster
        expected_mean = np.average(X["x1"][is_member], weights=weights[is_member])
        assert mean == pytest.approx(expected_mean, abs=0.01)
    first_mean = np.average(X["x0"], weights=weights * (group == 0))
    second_mean = np.average(X["x0"], weights=weights * (group == 1))
    assert model.changes().loc["x0", "difference"] == pytest.approx(
        second_mean - first_mean, abs=0.01
    )
    model.save(tmp_path / "model.bpd")
    pd.testing.assert_frame_equal(load(tmp_path / "model.bpd").summary(), model.summary())


def test_subject_with_zero_weight_is_excluded():
    frame = make_study_data(subject_count=3)[0]
    model = BivariatePDClustering(**SHORT_CHAIN_PARAMETERS, **STUDY_COLUMNS)
    model.fit(frame, sample_weight=frame["who"] != "a0")
    assert "a0" not in model.subjects_
    np.testing.assert_array_equal(model.labels_, model.predict(frame))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[-1, np.ones(299)], "sample_weight must be zero or positive"),
        (np.r_[np.nan, np.ones(299)], "sample_weight must be finite"),
        (np.ones(299), r"shape \(299,\), expected \(300,\)"),
        (np.zeros(300), "zero for all rows"),
        (np.full(300, 1e11), "the limit is"),
        (make_numeric_data()[1], "0 in every row of the groups 0"),
    ],
)
def test_rejects_invalid_sample_weight(weights, message):
    X, group, _ = make_numeric_data()
    with pytest.raises(ValueError, match=message):
        BivariatePDClustering().fit(X, sample_group=group, sample_weight=weights)
