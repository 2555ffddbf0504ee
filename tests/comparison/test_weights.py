"""Weights and statuses, where each group is one sample."""

import numpy as np
import pytest

from sklearn_bpd._comparison.presence import draw_presence_without_subjects, summarize_presence
from tests.comparison.helpers import fit_blobs, fit_model, is_covered


def make_sorted_labels(cluster_count, first_proportion):
    """Return about 600 labels: `first_proportion` of them 0, and the rest evenly divided."""
    other_proportions = np.full(cluster_count - 1, (1 - first_proportion) / (cluster_count - 1))
    proportions = np.append(first_proportion, other_proportions)
    return np.arange(cluster_count).repeat(np.rint(600 * proportions).astype(int))


def compute_first_status(weight_draws, counts):
    """Return the status of the first of two clusters, given (cluster, group) `counts`."""
    presence_draws = draw_presence_without_subjects(weight_draws, counts, None)
    is_hidden = np.zeros(2, dtype=bool)
    return summarize_presence(presence_draws, counts, is_hidden, ["a", "b"]).statuses[0]


def test_one_change_among_unchanged_clusters_is_not_shrunk():
    # (number of clusters, the first cluster's proportion in each of the two groups)
    cases = [(10, 0, 0.04), (20, 0.01, 0.05), (20, 0.1, 0.2)] * 2
    outcomes = []
    for seed, (cluster_count, before, after) in enumerate(cases):
        rng = np.random.default_rng(seed)
        true_labels = np.concatenate(
            [make_sorted_labels(cluster_count, proportion) for proportion in (before, after)]
        )
        group = np.append(0, np.cumsum(np.diff(true_labels) < 0))
        centers = 15 * rng.normal(size=(cluster_count, 5))
        model = fit_model(centers[true_labels] + rng.normal(size=(len(true_labels), 5)), group)
        table = model.summary()
        row = table.iloc[np.bincount(model.labels_[true_labels == 0]).argmax()]
        assert row["difference"] == pytest.approx(after - before, rel=0.1)
        assert is_covered(row, "difference", after - before)
        assert (table["direction"] != "unclear").sum() == 1
        outcomes.append((row["status"], row["direction"]))
    assert outcomes == [("only 1", "up"), ("shared", "up"), ("shared", "up")] * 2


@pytest.mark.parametrize(
    ("row_counts", "group_sizes", "expected_status"),
    [
        ((14, 5849), (6809, 9083), "only b"),
        ((0, 28), (1000, 1000), "only b"),
        ((4, 125), (6809, 9083), "uncertain"),
        ((20, 125), (6809, 9083), "shared"),
        ((0, 20), (50, 50), "only b"),
        ((1, 2), (500, 500), "uncertain"),
    ],
)
def test_status_agrees_with_counts(row_counts, group_sizes, expected_status):
    counts = np.array([row_counts, np.subtract(group_sizes, row_counts)])
    weight_draws = np.broadcast_to(counts / group_sizes, (2000, 2, 2))
    assert compute_first_status(weight_draws, counts) == expected_status


def test_zero_label_count_does_not_imply_absence_with_similar_weights():
    counts = np.array([[0, 60], [1000, 940]])
    weight_draws = np.tile([[0.09, 0.11], [0.91, 0.89]], (500, 1, 1))
    assert compute_first_status(weight_draws, counts) == "uncertain"


def test_min_weight_sets_presence_threshold():
    counts = [(300, 300), (200, 12)]
    assert fit_blobs([0, 10], counts).summary()["status"][1] == "shared"
    assert fit_blobs([0, 10], counts, min_weight=0.1).summary()["status"][1] == "only 0"


@pytest.mark.parametrize(
    ("second_row_count", "expected_status"), [(6, "uncertain"), (300, "only 0")]
)
def test_exclusive_status_requires_enough_rows_in_other_group(second_row_count, expected_status):
    table = fit_blobs([0, 10], [(300, second_row_count), (60, 0)]).summary()
    assert table["status"].tolist() == ["shared", expected_status]


def test_nothing_is_significant_against_empty_group():
    model = fit_blobs([0, 10], [(100, 0), (60, 0)])
    table = model.summary()
    assert set(table["status"]) == {"uncertain"}
    assert set(table["direction"]) == {"unclear"}
    assert (model.changes()["q_value"] == 1).all()
    assert model.distance()["p_value"] == 1


def test_intervals_include_label_uncertainty():
    def compute_interval_width(distance):
        table = fit_blobs([0, distance], [(700, 300), (300, 700)]).summary()
        assert len(table) == 2
        return (table["weight_0_high"] - table["weight_0_low"])[0]

    binomial_width = 2 * 1.96 * np.sqrt(0.3 * 0.7 / 1000)
    assert compute_interval_width(12) == pytest.approx(binomial_width, rel=0.12)
    assert compute_interval_width(2.7) > 1.3 * binomial_width


def test_movement_distinguishes_shifted_from_absent_cluster():
    model = fit_blobs([0, 20, 26, 60], [(400, 400), (300, 0), (0, 250), (150, 0)])
    movement = model.movement()
    assert movement["status"].tolist() == ["shared", "only 0", "only 1", "only 0"]
    assert movement["counterpart"].tolist() == [0, 2, 1, 2]
    assert movement["distance"].to_numpy() == pytest.approx([0, 6, 6, 34], rel=0.1, abs=0.25)
    probabilities = model.cluster_number_proba()
    assert probabilities.idxmax().to_dict() == {
        "clusters": 4,
        "shared": 1,
        "only_0": 2,
        "only_1": 1,
    }


def test_three_groups_have_overall_and_pairwise_tests():
    model = fit_blobs([0, 10], [(200, 200, 200), (100, 100, 0)])
    table = model.summary()
    assert table["status"].tolist() == ["shared", "only 0, 1"]
    assert table["direction"].tolist() == ["up", "down"]
    assert model.compare()["direction"].tolist()[3:] == ["unclear", "down", "down"]


def test_direction_with_three_groups_is_relative_to_reference_group():
    table = fit_blobs([0, 10], [(300, 300, 300), (80, 0, 130)]).summary()
    assert table.loc[1, ["status", "direction"]].tolist() == ["only 0, 2", "down"]


def test_weight_draws_match_intervals_and_sum_under_merge():
    model = fit_blobs([0, 10, 20], [(300, 200), (100, 200), (50, 50)])
    draws = model.weight_draws_
    expected_bounds = np.quantile(draws[..., 1] - draws[..., 0], [0.025, 0.975], axis=(0, 1))
    intervals = model.summary()[["difference_low", "difference_high"]].to_numpy()
    assert intervals == pytest.approx(expected_bounds.T)
    merged_draws = model.merge([[1, 2]]).weight_draws_
    assert merged_draws[:, :, 1] == pytest.approx(draws[:, :, 1:].sum(axis=2))


def test_group_labels_are_quoted_if_column_names_collide():
    X = np.random.default_rng(0).normal(size=(40, 2))
    table = fit_model(X, np.repeat(["a", "a_low"], 20)).summary()
    assert {"weight_'a'_low", "weight_'a_low'"} <= set(table)
