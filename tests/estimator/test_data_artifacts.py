"""Measurement and formatting artifacts neither mask true clusters nor create spurious ones."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd import BivariatePDClustering
from tests.estimator.cases import (
    SHORT_CHAIN_PARAMETERS,
    fit_model,
    fit_short_chains,
    make_numeric_data,
)

CENTERS = np.array([[20.0, 20, 20], [28, 20, 21], [21, 28, 19], [20, 21, 28]])


def make_blob_data(row_count=800, cluster_count=4, seed=0):
    """Return a (`row_count`, 3) frame, alternating group labels and the true cluster labels.

    The clusters are unit-variance Gaussians at the first `cluster_count` rows of `CENTERS`.
    """
    rng = np.random.default_rng(seed)
    true_labels = rng.integers(cluster_count, size=row_count)
    rows = CENTERS[true_labels] + rng.normal(size=(row_count, 3))
    return pd.DataFrame(rows, columns=["u", "v", "w"]), np.arange(row_count) % 2, true_labels


def assert_clusters_recovered(
    true_labels, X, group, scored_rows=slice(None), min_rand_index=0.98, **parameters
):
    """Fit `X` and `group` with `parameters`, and return the model.

    On `scored_rows`, the adjusted Rand index with `true_labels` must be at least `min_rand_index`.
    """
    model = fit_model(X, group, **parameters)
    rand_index = adjusted_rand_score(true_labels[scored_rows], model.labels_[scored_rows])
    assert rand_index >= min_rand_index
    return model


def assert_all_clusters_shared(model, cluster_count):
    assert model.summary()["status"].tolist() == ["shared"] * cluster_count


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.dictionaries(
        st.tuples(st.integers(0, 239), st.integers(0, 2)),
        st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([999.0, -1e5]),
        min_size=1,
        max_size=6,
    )
)
def test_corrupted_values_do_not_affect_labels_of_other_rows(corrupted_values):
    X, group, true_labels = make_blob_data(240)
    for position, value in corrupted_values.items():
        X.iloc[position] = value
    uncorrupted_rows = np.setdiff1d(np.arange(240), [row for row, _ in corrupted_values])
    assert_clusters_recovered(true_labels, X, group, uncorrupted_rows)


MEASUREMENT_ARTIFACTS = {
    "one group rounded": lambda X, group: X.mask(pd.Series(group == 1), (X / 2).round() * 2),
    "digit preference": lambda X, group: X.mask(pd.Series(X.index % 3 == 0), X.round()),
    "left censoring": lambda X, group: X.clip(lower=20.5),
    "right censoring": lambda X, group: X.clip(upper=28.3),
    "right censoring in one group": lambda X, group: X.mask(
        pd.Series(group == 1), X.clip(upper=28.2)
    ),
}


@pytest.mark.filterwarnings("error:.*are duplicates")
@pytest.mark.parametrize("cluster_count", [1, 4])
@pytest.mark.parametrize("name", MEASUREMENT_ARTIFACTS)
def test_rounding_and_censoring_create_no_clusters(name, cluster_count):
    X, group, true_labels = make_blob_data(2000, cluster_count)
    model = assert_clusters_recovered(true_labels, MEASUREMENT_ARTIFACTS[name](X, group), group)
    assert_all_clusters_shared(model, cluster_count)


def round_by_subject(X, subject):
    """Return `X` with each row rounded to a resolution that depends on its `subject`."""
    resolution = 0.1 + subject[:, None] % 4 / 3
    return (X / resolution).round() * resolution


def censor_by_subject(X, subject):
    """Return `X` with each row left-censored at a limit that depends on its `subject`."""
    return X.clip(lower=pd.Series(19.5 + subject % 3 / 2), axis=0)


SUBJECT_ARTIFACTS = {
    "rounding": round_by_subject,
    "left censoring": censor_by_subject,
    "constant column": lambda X, subject: X.assign(w=X["w"].mask(subject == 2, 20.0)),
    "missing column": lambda X, subject: X.assign(w=X["w"].mask(subject == 2)),
}


@pytest.mark.parametrize("name", SUBJECT_ARTIFACTS)
def test_subject_specific_artifacts_create_no_clusters(name):
    X, _, true_labels = make_blob_data(1200, 3)
    subject = np.arange(len(X)) % 9
    model = assert_clusters_recovered(
        true_labels, SUBJECT_ARTIFACTS[name](X, subject), subject % 3, subject=subject
    )
    assert_all_clusters_shared(model, 3)


@pytest.mark.parametrize("columns", [["u"], ["u", "v", "w"]], ids=str)
def test_point_mass_at_zero_is_separate_cluster(columns):
    X, group, _ = make_blob_data(cluster_count=1)
    true_labels = np.arange(len(X)) % 5 < 2
    X.loc[true_labels, columns] = 0.0
    model = assert_clusters_recovered(true_labels, X, group)
    np.testing.assert_allclose(model.weights_[1], 0.4, atol=0.01)


@pytest.mark.parametrize(("value", "sentinel_rate"), [(-999, 0.03), (99999, 0.4), (9999.9, 0.9)])
def test_rejects_frequent_sentinel_unless_column_is_declared_numeric(value, sentinel_rate):
    X, group, true_labels = make_blob_data()
    is_sentinel = np.random.default_rng(1).random(len(X)) < sentinel_rate
    X.loc[is_sentinel, "v"] = value
    with pytest.raises(ValueError, match=f"'v' contains {value} in {is_sentinel.sum()} rows.*NaN"):
        fit_model(X, group)
    assert_clusters_recovered(true_labels, X, group, ~is_sentinel, numeric_features=["v"])


def test_distant_population_does_not_mask_adjacent_clusters():
    X, group, true_labels = make_blob_data()
    is_distant = np.arange(len(X)) % 10 < 3
    assert_clusters_recovered(
        true_labels + 4 * is_distant, X.assign(u=X["u"] + 1e6 * is_distant), group
    )


def test_rows_duplicated_across_groups_create_no_clusters():
    rows = np.tile(np.random.default_rng(0).normal(size=(150, 8)), (2, 1))
    assert_all_clusters_shared(fit_model(rows, np.arange(300) // 150), 1)


def test_column_checks_use_all_observed_values():
    X, group, true_labels = make_blob_data(cluster_count=2)
    X = X.assign(u=np.where(true_labels, X["u"], 0.0), w=X["w"].mask(true_labels == 1))
    assert_clusters_recovered(true_labels, X, group)


def test_redundant_columns_impute_missing_values():
    X, group, true_labels = make_blob_data()
    row_phase = np.arange(len(X)) % 3
    X.insert(0, "inches", (X["u"] / 2.54).mask(row_phase == 0))
    assert_clusters_recovered(true_labels, X.assign(u=X["u"].mask(row_phase == 1)), group)


INDEX_COLUMN_GENERATORS = {
    "row index": lambda rng, size: np.arange(size) + 100,
    "shuffled and filtered row index": lambda rng, size: rng.permutation(4 * size)[:size],
    "row index within group": lambda rng, size: np.arange(size) // 2,
    "scaled row index": lambda rng, size: np.linspace(-1.7, 1.7, size),
    "timestamp": lambda rng, size: rng.exponential(size=size).cumsum(),
    "timestamp within file": lambda rng, size: (
        rng.exponential(size=(4, size // 4)).cumsum(axis=1).ravel()
    ),
    "decreasing timestamp": lambda rng, size: np.sort(rng.uniform(0, 90, size)).round()[::-1],
}


@pytest.mark.parametrize("name", INDEX_COLUMN_GENERATORS)
def test_rejects_index_like_column_unless_declared_numeric(name):
    X, group, _ = make_blob_data()
    X["t"] = INDEX_COLUMN_GENERATORS[name](np.random.default_rng(0), len(X))
    with pytest.raises(ValueError, match=r"Column 't' looks like.*numeric_features"):
        fit_model(X, group)
    assert "t" in fit_short_chains(X, group, numeric_features=["t"]).describe()


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_arrow], ids=["arrow", "polars"])
def test_rejects_stored_pandas_index(convert):
    X, group, _ = make_blob_data(12)
    table = pa.Table.from_pandas(X.set_axis([5, 3, 3, 9] * 3))
    with pytest.raises(ValueError, match="'__index_level_0__' is a stored pandas index"):
        fit_model(convert(table), group)


@pytest.mark.parametrize("sort_columns", [["u"], ["group", "w"]], ids=str)
def test_accepts_table_sorted_by_measurement(sort_columns):
    X, group, true_labels = make_blob_data()
    order = X.assign(group=group).sort_values(sort_columns).index
    assert_clusters_recovered(true_labels[order], X.iloc[order], group[order])


def test_status_is_uncertain_if_separating_column_is_missing_in_one_group():
    X, group, true_labels = make_blob_data(cluster_count=3)
    is_retained = (group == 0) | (true_labels != 2)
    X = X.assign(v=X["v"].mask(group == 1))[is_retained]
    group = group[is_retained]
    true_labels = true_labels[is_retained]
    model = fit_model(X, group)
    matched_clusters = [
        np.bincount(model.labels_[(true_labels == true_label) & (group == 0)]).argmax()
        for true_label in range(3)
    ]
    statuses = model.summary()["status"][matched_clusters]
    assert statuses.tolist() == ["uncertain", "shared", "uncertain"]
    assert model.describe(1)["v"].isna().all()
    assert model.describe(0)["v"].notna().all()


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray, pl.from_pandas])
@pytest.mark.parametrize("first_row_count", [100, 120])
def test_rejects_second_table_as_y(convert, first_row_count):
    X = make_blob_data(200)[0]
    with pytest.raises(ValueError, match=r"y has the columns of X.*Stack"):
        BivariatePDClustering().fit(convert(X[:first_row_count]), convert(X[first_row_count:]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_targets_without_columns_of_x_are_ignored():
    X, _, true_labels = make_blob_data(200)
    for target in (
        true_labels,
        X.add_prefix("next_"),
        np.eye(4)[true_labels][:, :3] * true_labels[:, None],
    ):
        assert BivariatePDClustering(**SHORT_CHAIN_PARAMETERS).fit(X, target).n_clusters_ == 4


def test_rejects_anndata():
    anndata = pytest.importorskip("anndata")
    with pytest.raises(ValueError, match="X is an AnnData"):
        fit_model(anndata.AnnData(make_blob_data()[0].to_numpy()))


@pytest.mark.parametrize(
    ("fit_columns", "predict_columns"), [([2, 1, 0], [0, 1, 2]), ([0, 1, 2], [1, 0, 2])]
)
def test_rejects_reordered_integer_column_names(fit_columns, predict_columns):
    X = pd.DataFrame(make_blob_data(100)[0].to_numpy())
    with pytest.raises(ValueError, match="same order"):
        fit_short_chains(X[fit_columns]).predict(X[predict_columns])


@pytest.mark.filterwarnings("error")
def test_warns_when_metadata_routing_omits_groups():
    X, group, _ = make_numeric_data()
    model = fit_short_chains(X, group)
    with config_context(enable_metadata_routing=True):
        with pytest.warns(UserWarning, match="predict got no groups.*group_column"):
            pooled_labels = model.predict(X)
        model.set_predict_request(sample_group=False)
        np.testing.assert_array_equal(model.predict(X), pooled_labels)


def test_sample_preserves_categorical_type_of_arrow_table_from_polars():
    X, group, _ = make_numeric_data()
    site = pl.Series(np.array(["north", "south"])[group], dtype=pl.Categorical)
    table = pl.from_pandas(X).with_columns(site=site).to_arrow()
    sampled_rows = fit_short_chains(table, group_column="site").sample(40)[0]
    assert sampled_rows.schema.field("site").type == table.schema.field("site").type
    assert set(sampled_rows["site"].to_pylist()) == {"north", "south"}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_rows_sampled_for_unobserved_group_have_its_label(convert):
    model = fit_short_chains(
        convert(make_numeric_data()[0].assign(site="north")), group_column="site"
    )
    assert np.asarray(model.sample(3, "south")[0]["site"]).tolist() == ["south"] * 3


@pytest.mark.parametrize("seed", range(2))
def test_digit_preference_creates_no_clusters(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal([120, 70], [10, 8], (1800, 2)).round(1)
    is_rounded = rng.random(1800) < 0.5
    X[is_rounded, 0] = X[is_rounded, 0].round(-1)
    assert fit_model(X, np.arange(1800) % 2).n_clusters_ == 1
