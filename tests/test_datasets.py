"""The bundled and simulated data sets."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from sklearn_bpd.datasets import load_penguins, make_study, make_two_samples


def test_penguins_have_documented_shape_and_missing_values():
    frame = load_penguins()
    assert frame.shape == (344, 8)
    assert frame.species.value_counts().to_dict() == {"Adelie": 152, "Gentoo": 124, "Chinstrap": 68}
    assert frame.body_mass_g.isna().sum() == 2
    assert frame.sex.isna().sum() == 11


@pytest.mark.parametrize("n_features", [1, 2, 10])
def test_two_samples_follow_documented_mixture(n_features):
    X, group, truth, weights = make_two_samples(
        100_000,
        n_features,
        6,
        separation=5,
        n_exclusive=(2, 1),
        second_share=0.3,
        return_weights=True,
        random_state=0,
    )
    assert X.shape == (100_000, n_features)
    assert group.sum() == 30_000
    assert (weights > 0).T.tolist() == [[1, 1, 1, 1, 1, 0], [1, 1, 1, 0, 0, 1]]
    proportions = [
        np.bincount(truth[group == sample], minlength=6) / np.sum(group == sample)
        for sample in (0, 1)
    ]
    np.testing.assert_allclose(np.transpose(proportions), weights, atol=0.01)

    clusters = [X[truth == cluster] for cluster in range(6)]
    distances = squareform(pdist([rows.mean(axis=0) for rows in clusters]))
    np.testing.assert_allclose(np.sort(distances)[:, 1], 5, atol=0.1)
    for rows in clusters:
        axis_sds = np.sqrt(np.linalg.eigvalsh(np.atleast_2d(np.cov(rows.T))))
        assert 0.45 < axis_sds.min() <= axis_sds.max() < 1.05


def test_two_samples_use_explicit_weights():
    _, group, truth = make_two_samples(n_clusters=2, weights=[[3, 0], [0, 5]], random_state=0)
    np.testing.assert_array_equal(truth, group)


@pytest.mark.parametrize("make_random_state", [int, np.random.default_rng, np.random.RandomState])
def test_random_state_determines_rows(make_random_state):
    first, same_seed, other_seed = (
        make_two_samples(random_state=make_random_state(seed))[0] for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


def test_weights_do_not_depend_on_row_count():
    small, large = (
        make_two_samples(row_count, return_weights=True, random_state=0)[3]
        for row_count in (5, 500)
    )
    np.testing.assert_array_equal(small, large)


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_rows": 0},
        {"second_share": 1.5},
        {"separation": np.nan},
        {"n_exclusive": (3, 2)},
        {"n_exclusive": (4, 0)},
        {"n_exclusive": 1},
        {"n_exclusive": (0.5, 1)},
        {"weights": np.ones((3, 2))},
        {"weights": [[1, 0]] * 4},
    ],
)
def test_two_samples_error_names_invalid_argument(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        make_two_samples(**arguments)


def test_study_has_only_the_two_documented_effects():
    cells, truth = make_study(
        200, 400, conditions=[0, 7, 14], fold_change=4, shift=1, random_state=0
    )
    counts = cells.groupby([truth, "condition"], observed=True).size().unstack()
    ratios = counts / counts.loc["CD4 T"]
    fold_changes = ratios.div(ratios[0], axis=0)
    np.testing.assert_allclose(fold_changes.loc["NK"], [1, 2, 4], rtol=0.08)
    np.testing.assert_allclose(fold_changes.drop("NK"), 1, rtol=0.08)
    means = cells.drop(columns="patient").groupby(["condition", truth], observed=True).mean()
    change = means.loc[14] - means.loc[0]
    change.loc["CD8 T", "CD69"] -= 1
    np.testing.assert_allclose(change, 0, atol=0.04)


@pytest.mark.parametrize(("paired", "expected_patient_count"), [(True, 3), (False, 6)])
def test_study_has_requested_design(paired, expected_patient_count):
    cells, truth = make_study(3, 10, paired=paired, random_state=0)
    assert cells["patient"].nunique() == expected_patient_count
    assert cells.groupby(["patient", "condition"], observed=True).size().tolist() == [10] * 6
    assert len(truth) == 60
    assert cells.equals(make_study(3, 10, paired=paired, random_state=0)[0])


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_patients": 0},
        {"n_cells": 1.5},
        {"conditions": "ab"},
        {"conditions": [1, 1]},
        {"fold_change": 0},
        {"shift": np.nan},
    ],
)
def test_study_rejects_invalid_arguments(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must"):
        make_study(**arguments)
