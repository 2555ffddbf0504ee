"""Differential state within clusters, the ranking of the columns, and the distance."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.comparison.helpers import fit_blobs, fit_model

ROW_COUNT = 600
IS_SECOND_GROUP = np.arange(ROW_COUNT) >= ROW_COUNT // 2


def shift_location(frame, rng):
    frame["x"] += 0.5 * IS_SECOND_GROUP


def increase_variance(frame, rng):
    frame["x"] *= 1 + IS_SECOND_GROUP


def reverse_correlation(frame, rng):
    frame["y"] = np.where(IS_SECOND_GROUP, -0.6, 0.6) * frame["x"] + 0.8 * frame["y"]


def add_level(frame, rng):
    frame.loc[IS_SECOND_GROUP & (rng.random(ROW_COUNT) < 0.2), "channel"] = "app"


def add_missing_values(frame, rng):
    frame.loc[IS_SECOND_GROUP & (rng.random(ROW_COUNT) < 0.2), "z"] = np.nan


def make_null_frame(rng):
    """Return three normal columns and a categorical one, without a group difference."""
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=list("xyz"))
    return frame.assign(channel=rng.choice(["web", "shop"], ROW_COUNT))


@pytest.mark.parametrize(
    ("apply_change", "expected_columns", "effect_name", "expected_effect"),
    [
        (shift_location, {"x"}, "from_within", 0.5),
        (increase_variance, {"x"}, "spread_ratio", 2),
        (reverse_correlation, {"x", "y"}, "spread_ratio", 1),
        (add_level, {"channel"}, "difference", 0.2),
        (add_missing_values, {"z"}, "gaps_difference", 0.2),
    ],
)
def test_each_type_of_change_is_detected(
    apply_change, expected_columns, effect_name, expected_effect
):
    rng = np.random.default_rng(0)
    frame = make_null_frame(rng)
    apply_change(frame, rng)
    model = fit_model(frame, IS_SECOND_GROUP)
    changes = model.changes()
    assert set(model.summary()["changed_columns"][0].split(", ")) == expected_columns
    assert set(changes.index[: len(expected_columns)]) == expected_columns
    assert set(changes.index[changes["q_value"] <= 0.05]) == expected_columns
    assert changes.iloc[0][effect_name] == pytest.approx(expected_effect, rel=0.3)
    assert model.distance()["p_value"] < 0.001


@pytest.mark.parametrize("seed", range(1, 6))
def test_new_level_alone_does_not_create_cluster(seed):
    rng = np.random.default_rng(seed)
    frame = make_null_frame(rng)
    add_level(frame, rng)
    assert fit_model(frame, IS_SECOND_GROUP).summary()["changed_columns"].tolist() == ["channel"]


def test_new_level_with_shifted_rows_creates_cluster():
    rng = np.random.default_rng(0)
    frame = make_null_frame(rng)
    add_level(frame, rng)
    is_new = frame["channel"] == "app"
    frame["x"] += 1.5 * is_new
    assert np.mean(fit_model(frame, IS_SECOND_GROUP).labels_ == is_new) > 0.97


def test_random_split_of_skewed_and_sparse_columns_is_not_significant():
    null_results = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        sparse_counts = rng.poisson(0.03, (150, 6))
        model = fit_model(
            np.hstack([rng.lognormal(size=(150, 2)), sparse_counts]), np.arange(150) % 2
        )
        table = model.summary()
        q_value_columns = table["q_value"], table["q_within"], model.changes()["q_value"]
        null_results.append([*map(min, q_value_columns), model.distance()["p_value"]])
    assert (np.sum(np.array(null_results) <= 0.05, axis=0) <= 1).all()
    assert stats.kstest(np.array(null_results)[:, -1], "uniform").pvalue > 0.01


def test_difference_is_decomposed_into_weights_and_within():
    rng = np.random.default_rng(0)
    is_second_cluster = np.arange(ROW_COUNT) % 10 < np.where(IS_SECOND_GROUP, 6, 2)
    frame = pd.DataFrame(
        {
            "income": 10 * is_second_cluster + IS_SECOND_GROUP + rng.normal(size=ROW_COUNT),
            "y": 10 * is_second_cluster,
        }
    )
    frame["y"] += rng.normal(size=ROW_COUNT)
    row = fit_model(frame, IS_SECOND_GROUP).changes().loc["income"]
    group_incomes = frame["income"][IS_SECOND_GROUP], frame["income"][~IS_SECOND_GROUP]
    assert row["difference"] == pytest.approx(
        group_incomes[0].mean() - group_incomes[1].mean(), rel=1e-3
    )
    assert row[["from_weights", "from_within"]].tolist() == pytest.approx([4, 1], abs=0.2)
    expected_interval = stats.ttest_ind(*group_incomes, equal_var=False).confidence_interval()
    assert row[["difference_low", "difference_high"]].tolist() == pytest.approx(
        expected_interval, rel=1e-3
    )


def test_opposite_changes_in_merged_clusters_do_not_cancel():
    rng = np.random.default_rng(0)
    frame = make_null_frame(rng)
    cluster_sign = rng.choice([-1, 1], ROW_COUNT)
    frame["x"] += 5 * cluster_sign
    frame["z"] += 0.4 * cluster_sign * np.where(IS_SECOND_GROUP, 1, -1)
    model = fit_model(frame, IS_SECOND_GROUP)
    assert stats.ks_2samp(frame["z"][IS_SECOND_GROUP], frame["z"][~IS_SECOND_GROUP]).pvalue > 0.05
    assert model.changes().index[0] == "z"
    differences = [model.changes(cluster).loc["z", "difference"] for cluster in (0, 1)]
    assert sorted(differences) == pytest.approx([-0.8, 0.8], abs=0.3)
    assert "z" in model.merge([[0, 1]]).summary()["changed_columns"][0]


def test_change_in_one_cluster_is_not_attributed_to_its_marker_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 3))
    is_second_cluster = rng.random(ROW_COUNT) < 0.4
    X[is_second_cluster, :2] += 8
    X[is_second_cluster & IS_SECOND_GROUP, 2] += 1.5
    changes = fit_model(X, IS_SECOND_GROUP).changes()
    assert changes.index[changes["q_value"] <= 0.05].tolist() == ["x2"]


def test_change_in_subgroup_is_detected():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 8))).add_prefix("x")
    frame["z"] = (
        frame.sum(axis=1)
        + rng.normal(size=ROW_COUNT)
        + 1.2 * (IS_SECOND_GROUP & (frame["x0"] > 0.6))
    )
    changes = fit_model(frame, IS_SECOND_GROUP).changes()
    assert stats.ks_2samp(frame["z"][IS_SECOND_GROUP], frame["z"][~IS_SECOND_GROUP]).pvalue > 0.05
    assert changes.index[0] == "z"
    assert changes.loc["z", "q_value"] < 0.05


def test_small_shift_is_reported_in_means_and_distance():
    model = fit_blobs([0, 2], [(600, 0), (0, 600)])
    assert model.n_clusters_ == 1
    assert (model.describe(1) - model.describe(0)).loc[0].tolist() == pytest.approx([2, 0], abs=0.2)
    assert model.movement()["distance"][0] == pytest.approx(2, abs=0.2)
    assert (model.changes()["q_value"] <= 0.05).tolist() == [True, False]
    _, low, high, _ = model.distance(0.99)
    assert low < 2 * stats.norm.cdf(1) - 1 < high < low + 0.2
    assert model.log_density_ratio([[0.5, 0], [1.5, 0]]) == pytest.approx([-1, 1], abs=0.3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_distance_includes_shift_that_model_cannot_represent():
    X = np.random.default_rng(0).normal(size=(ROW_COUNT, 12))
    X[:, 3] += 2 * IS_SECOND_GROUP
    model = fit_model(
        X, IS_SECOND_GROUP, shift_precision=np.inf, dependence=50, n_burnin=5, n_draws=5
    )
    assert model.distance()["distance"] > 0.55
