"""The type I error when groups differ in depth or variance, and agreement with the intervals."""

import math

import numpy as np
import pytest

from sklearn_bpd import compare_counts
from sklearn_bpd._comparison.marginals import BIN_COUNT, Marginals
from sklearn_bpd._comparison.p_values import compute_q_values, list_group_pairs
from sklearn_bpd._comparison.permutation import compute_permutation_p_value, list_assignments
from sklearn_bpd._comparison.regression import fit_linear_model
from tests.comparison.helpers import draw_counts, fit_blobs, fit_model, make_design

PROPORTIONS = np.array([0.35, 0.25, 0.15, 0.1, 0.07, 0.04, 0.02, 0.012, 0.008])
# name: for each group, the number of subjects, the depth and the Dirichlet precision
DESIGNS = {
    "shallow group": ((12, 12), (80, 4000), (1500, 1500)),
    "variable group": ((8, 8), (2500, 2500), (60, 900)),
    "small variable group": ((4, 18), (2500, 2500), (60, 900)),
    "small shallow group": ((4, 18), (100, 5000), (900, 900)),
}
REPLICATE_COUNT = 150
# The 99th percentile of the rejection rate of a test of level 0.05.
MAX_REJECTION_RATE = 0.095


def expand_design(name):
    """Return the group, depth and precision of each sample of the design `name`."""
    sizes, depths, precisions = DESIGNS[name]
    return (np.repeat(values, sizes) for values in ([0, 1], depths, precisions))


@pytest.mark.parametrize("name", DESIGNS)
def test_type_1_error_of_proportions_is_controlled(name):
    rng = np.random.default_rng(0)
    group, depths, precisions = expand_design(name)
    rejections = []
    for _ in range(REPLICATE_COUNT):
        proportions = [rng.dirichlet(precision * PROPORTIONS) for precision in precisions]
        table = compare_counts(rng.multinomial(depths, proportions), group)
        rejections.append(table["q_value"].min() <= 0.05)
    assert np.mean(rejections) <= MAX_REJECTION_RATE


@pytest.mark.parametrize("name", DESIGNS)
def test_type_1_error_within_clusters_is_controlled(name):
    rng = np.random.default_rng(0)
    group, depths, precisions = expand_design(name)
    design = make_design(group, np.arange(len(group)))
    sampling_variances = np.tile(10 / depths, (12, 1))
    rejections = []
    detections = []
    for _ in range(REPLICATE_COUNT):
        values = rng.normal(0, np.sqrt(sampling_variances + 3 / precisions))
        for shift, results in ((0, rejections), (1, detections)):
            values[0] += shift * group
            estimates = fit_linear_model(design, values, sampling_variances)
            p_values = estimates.compute_differences(*list_group_pairs(2)).compute_p_values()
            results.append(compute_q_values(p_values).min() <= 0.05)
    assert np.mean(rejections) <= MAX_REJECTION_RATE
    assert np.mean(detections) > 0.8


@pytest.mark.parametrize("name", ["small variable group", "small shallow group"])
def test_permutation_test_is_valid_under_unequal_variances(name):
    rng = np.random.default_rng(0)
    group, depths, precisions = expand_design(name)
    design = make_design(group, np.arange(len(group)))
    samples = np.arange(len(group)).repeat(np.minimum(depths // 10, 150))
    rejections = []
    for _ in range(REPLICATE_COUNT):
        effects = rng.normal(0, np.sqrt(6 / precisions)[:, None], (len(group), 3))
        values = effects[samples] + rng.normal(size=(len(samples), 3))
        bins = 1 + values.argsort(axis=0).argsort(axis=0) * BIN_COUNT // len(samples)
        marginals = Marginals(None, None, bins.astype(np.uint8), samples)
        rejections.append(compute_permutation_p_value(marginals, 3, design) <= 0.05)
    assert np.mean(rejections) <= MAX_REJECTION_RATE


@pytest.mark.parametrize(
    ("group", "blocks", "expected_count"),
    [
        ([0, 0, 0, 1, 1, 1], [0] * 6, math.comb(6, 3)),
        ([0, 1, 2, 0, 1, 2], [0] * 6, 90),
        ([0] * 5 + [1] * 5, [1, 2, 3, 4, 5] * 2, 2**5),
        ([0, 1, 0, 0, 1, 1, 0], [1, 1, 0, 2, 2, 0, 0], 2 * 2 * 3),
    ],
)
def test_permutations_of_small_design_are_enumerated(group, blocks, expected_count):
    group = np.array(group)
    blocks = np.array(blocks)
    assignments = list_assignments(group, blocks)
    assert len(assignments) == len(np.unique(assignments, axis=0)) == expected_count
    np.testing.assert_array_equal(assignments[0], group)
    assert (np.sort(3 * blocks + assignments) == np.sort(3 * blocks + group)).all()


def test_min_permutation_p_value_with_three_subjects_per_group():
    rng = np.random.default_rng(0)
    subject = np.arange(6).repeat(60)
    X = rng.normal(size=(360, 2)) + (subject >= 3)[:, None]
    results = fit_model(X, subject // 3, subject)._results
    p_value = compute_permutation_p_value(results.record.marginals, 2, results.design)
    assert p_value == pytest.approx(2 / 20)


def assert_intervals_agree(table, level):
    """Assert that the intervals of `table` agree with its tests at the significance `level`."""
    for name in ("difference", "log2_ratio"):
        low, estimate, high = (table[name + suffix] for suffix in ("_low", "", "_high"))
        assert ((low <= estimate) & (estimate <= high)).all()
        assert (((low > 0) | (high < 0)) == (table["p_value"] <= level)).all(), name
        assert (low[table["direction"] == "up"] > 0).all()
        assert (high[table["direction"] == "down"] < 0).all()


@pytest.mark.parametrize("level", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("is_paired", [False, True])
def test_intervals_p_values_and_directions_agree(is_paired, level):
    rng = np.random.default_rng(0)
    subject = np.arange(12) % 4 if is_paired else None
    for _ in range(15):
        proportions = PROPORTIONS**2 * rng.lognormal(0, 0.7, (3, len(PROPORTIONS)))
        counts, group = draw_counts(rng, proportions, 4, 500, sample_sd=0.5, subject_sd=is_paired)
        table = compare_counts(counts, group, subject, interval=1 - level, fdr=level)
        assert_intervals_agree(table, level)


def test_intervals_agree_without_subjects():
    model = fit_blobs([0, 10, 20, 30, 40], [(300, 250), (6, 0), (3, 11), (40, 58), (0, 30)])
    for level in (0.01, 0.05, 0.2):
        assert_intervals_agree(model.summary(1 - level, level), level)


@pytest.mark.parametrize("carrier_count", [1, 2, 3])
@pytest.mark.parametrize("subject_count", [9, 30])
def test_subject_specific_cluster_is_not_significant(subject_count, carrier_count):
    rng = np.random.default_rng(0)
    counts, group = draw_counts(rng, [PROPORTIONS] * 2, subject_count)
    clone_counts = rng.poisson(0.3, len(group))
    clone_counts[-carrier_count:] += rng.integers(300, 900, carrier_count)
    row = compare_counts(np.column_stack([counts, clone_counts]), group).iloc[-1]
    assert row["direction"] == "unclear"
    assert row["log2_ratio_low"] <= 0
