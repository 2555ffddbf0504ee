"""Differential abundance with subjects, through `compare_counts`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logit

from sklearn_bpd import compare_counts
from tests.comparison.helpers import draw_counts, draw_proportions, is_covered

BASELINE = np.array([0.3, 0.25, 0.2, 0.1, 0.1, 0.05])
NULL_PROPORTIONS = [BASELINE, BASELINE]
LAST_CLUSTER_TRIPLED = [BASELINE, BASELINE * [1, 1, 1, 1, 1, 3]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("is_paired", [False, True])
@pytest.mark.parametrize("subject_count", [3, 20, 60])
def test_interval_coverage_and_type_1_error(rng, subject_count, is_paired):
    variation = {"sample_sd": 0.3, "subject_sd": 0.5 * is_paired}
    subject = np.arange(2 * subject_count) % subject_count if is_paired else None
    population = draw_proportions(rng, LAST_CLUSTER_TRIPLED, 50_000, **variation)
    first, second = population.reshape(2, -1, 6).mean(axis=1)
    expected_effects = {
        "difference": second - first,
        "log2_ratio": np.log2(second / first),
        "log2_relative": np.log2([1, 1, 1, 1, 1, 3]),
    }
    alternative_tables, null_tables = (
        [
            compare_counts(*draw_counts(rng, proportions, subject_count, **variation), subject)
            for _ in range(70)
        ]
        for proportions in (LAST_CLUSTER_TRIPLED, NULL_PROPORTIONS)
    )
    for name, expected in expected_effects.items():
        assert (
            0.91
            < np.mean([is_covered(table, name, expected) for table in alternative_tables])
            < 0.99
        ), name
    assert np.mean([table["q_value"].min() <= 0.05 for table in null_tables]) <= 0.1


@pytest.mark.parametrize("is_paired", [False, True])
def test_moderation_has_more_power_than_separate_t_tests(rng, is_paired):
    t_test = stats.ttest_rel if is_paired else stats.ttest_ind
    subject = [0, 1, 2] * 2 if is_paired else None
    moderated_detection_count = 0
    t_test_detection_count = 0
    for _ in range(50):
        counts, group = draw_counts(rng, LAST_CLUSTER_TRIPLED, 3, subject_sd=0.5 * is_paired)
        table = compare_counts(counts, group, subject)
        moderated_detection_count += table["direction"].iloc[-1] == "up"
        logits = logit((counts + 0.5) / 2001)
        p_values = t_test(logits[:3], logits[3:]).pvalue
        t_test_detection_count += stats.false_discovery_control(p_values)[-1] <= 0.05
    assert moderated_detection_count > 1.2 * t_test_detection_count


def test_low_depth_does_not_bias_log_ratio(rng):
    tables = [
        compare_counts(*draw_counts(rng, LAST_CLUSTER_TRIPLED, 100, 20, sample_sd=0))
        for _ in range(30)
    ]
    expected = np.log2(np.array([1, 1, 1, 1, 1, 3]) / 1.1)
    assert np.mean([is_covered(table, "log2_ratio", expected)[-1] for table in tables]) >= 0.9


def test_difference_weights_samples_equally(rng):
    proportions = draw_proportions(rng, NULL_PROPORTIONS, 5)
    counts = rng.multinomial([50, 200, 20_000, 900, 4000] * 2, proportions)[:8]
    table = compare_counts(counts, list("aaaaabbb"))
    observed = counts / counts.sum(axis=1, keepdims=True)
    expected = observed[5:].mean(axis=0) - observed[:5].mean(axis=0)
    assert table["difference"].to_numpy() == pytest.approx(expected)
    assert is_covered(table, "difference", table["difference"]).all()


@pytest.mark.parametrize("subject_count", [8, 50])
def test_pairing_removes_between_subject_variation(rng, subject_count):
    proportions = [BASELINE, BASELINE * [1, 1, 1, 1, 1, 1.3]]
    counts, group = draw_counts(
        rng, proportions, subject_count, 20_000, sample_sd=0.05, subject_sd=1.0
    )
    subject = np.arange(2 * subject_count) % subject_count
    assert compare_counts(counts, group)["direction"].iloc[-1] == "unclear"
    assert compare_counts(counts, group, subject)["direction"].iloc[-1] == "up"
    partly_paired = compare_counts(counts[1:-1], group[1:-1], subject[1:-1]).iloc[-1]
    assert partly_paired["direction"] == "up"
    assert partly_paired["log2_relative"] == pytest.approx(np.log2(1.3), abs=0.2)


@pytest.mark.parametrize("subject_count", [6, 40])
def test_one_outlier_sample_causes_no_false_positive_or_negative(rng, subject_count):
    false_positives = []
    detections = []
    for _ in range(20):
        counts, group = draw_counts(rng, NULL_PROPORTIONS, subject_count, sample_sd=0.15)
        counts[0, -1] *= 30
        false_positives.append(compare_counts(counts, group)["q_value"].min() <= 0.05)
        counts, group = draw_counts(rng, LAST_CLUSTER_TRIPLED, subject_count, sample_sd=0.15)
        counts[-1, -1] = 0
        detections.append(compare_counts(counts, group)["direction"].iloc[-1] == "up")
    assert np.mean(false_positives) <= 0.1
    assert np.mean(detections) >= 0.9


@pytest.mark.parametrize("factors", [[0.5, 1, 2], [1, 1, 1, 1, 1, 10]])
def test_relative_log_ratio_of_unchanged_cluster_is_zero(rng, factors):
    uniform = np.ones(len(factors))
    table = compare_counts(*draw_counts(rng, [uniform, factors], 8, 50_000, sample_sd=0.05))
    assert table["log2_relative"].to_numpy() == pytest.approx(np.log2(factors), abs=0.12)


def test_covariate_adjustment_removes_confounding(rng):
    group = np.repeat(["a", "b"], 15)
    adjusted_rows = []
    for _ in range(20):
        age = np.append(rng.normal(40, 9, 15), rng.normal(55, 9, 15))
        proportions = draw_proportions(rng, NULL_PROPORTIONS, 15, sample_sd=0.1)
        proportions[:, -1] *= np.exp(0.05 * (age - 50))
        counts = rng.multinomial(5000, proportions / proportions.sum(axis=1, keepdims=True))
        covariates = pd.DataFrame({"age": age, "sex": rng.choice(["f", "m"], 30)})[::-1]
        adjusted_rows.append(compare_counts(counts, group, covariates=covariates).iloc[-1])
        assert compare_counts(counts, group)["log2_ratio"].iloc[-1] > 0.4
    assert compare_counts(counts, group)["direction"].iloc[-1] == "up"
    table = pd.DataFrame(adjusted_rows)
    assert set(table["direction"]) == {"unclear"}
    assert abs(table["log2_ratio"].mean()) < 0.05
    assert table["log2_ratio"].std() < 0.12


def test_table_has_row_for_each_pair_of_groups(rng):
    counts, group = draw_counts(rng, [BASELINE, *LAST_CLUSTER_TRIPLED], 6, sample_sd=0.15)
    frame = pd.DataFrame(counts, columns=list("uvwxyz")).assign(dose=np.array(list("abc"))[group])
    table = compare_counts(frame, "dose").set_index(["cluster", "group", "against"])
    assert len(table) == 18
    assert table.loc["z", "direction"].to_dict() == {
        ("b", "a"): "unclear",
        ("c", "a"): "up",
        ("c", "b"): "up",
    }


def test_empty_samples_and_clusters_do_not_affect_estimates(rng):
    counts, group = draw_counts(rng, LAST_CLUSTER_TRIPLED, 4)
    table = compare_counts(np.pad(counts, [(0, 1), (0, 1)]), [*group, 1])
    expected = compare_counts(counts, group)
    assert table["difference"].tolist() == pytest.approx([*expected["difference"], 0])
    assert table["q_value"].iloc[-1] == 1
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"group": list("aaaaab")}, "Group 'b' has one subject"),
        ({"subject": list("pqrsss")}, "Group 'b' has one subject"),
        ({"group": list("aaaaaa")}, "only one label, 'a'"),
        ({"subject": [*"pqrst", None]}, "subject"),
        (
            {"covariates": pd.DataFrame({"site": list("xxxyyy")})},
            "'site' is collinear with the group",
        ),
        ({"covariates": pd.DataFrame({"age": [1, 2, 3, 4, 5]})}, "no row for the subject 5"),
        ({"covariates": pd.DataFrame({"age": [1, None, 3, 4, 5, 9]})}, "'age' is missing"),
        ({"covariates": pd.DataFrame({"lot": list("pqrpst")})}, "'lot' .* 6 terms for 6 samples"),
        ({"covariates": np.arange(6)}, "indexed by subject"),
        ({"counts": np.full((6, 4), 0.25)}, "contains proportions"),
        ({"counts": -np.ones((6, 4))}, "of counts"),
    ],
)
def test_rejects_invalid_design(rng, arguments, message):
    valid_arguments = {"counts": draw_counts(rng, NULL_PROPORTIONS, 3)[0], "group": list("aaabbb")}
    with pytest.raises(ValueError, match=message):
        compare_counts(**valid_arguments | arguments)
