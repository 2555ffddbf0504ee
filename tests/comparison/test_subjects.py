"""The tables of a fit with subjects."""

import numpy as np
import pandas as pd
import pytest

from sklearn_bpd import BivariatePDClustering, compare_counts
from sklearn_bpd.datasets import make_study
from tests.comparison.helpers import fit_model, is_covered


def fit_study(**arguments):
    """Return a model of `make_study(**arguments)` with the true cluster names, and the cells."""
    cells, true_labels = make_study(random_state=0, **arguments)
    model = BivariatePDClustering(
        group_column="condition", subject_column="patient", random_state=0
    ).fit(cells)
    return model.rename(pd.crosstab(model.labels_, true_labels).idxmax(axis=1).to_dict()), cells


@pytest.fixture(scope="module")
def study():
    return fit_study(n_cells=250, fold_change=2.5)


def draw_blobs(rng, counts, spacing=8.0):
    """Return Gaussian rows with the (sample, cluster) `counts`, and each row's sample.

    `spacing` is the distance between the centers of adjacent clusters.
    """
    sample, cluster = np.divmod(np.arange(counts.size).repeat(counts.ravel()), counts.shape[1])
    return rng.normal(size=(len(cluster), 2)) + spacing * np.outer(cluster, [1, 0]), sample


def test_summary_detects_differential_abundance_and_state(study):
    model, _ = study
    table = model.summary()
    assert table.index[table["direction"] == "up"].tolist() == ["NK"]
    assert table["changed_columns"][table["q_within"] <= 0.01].to_dict() == {"CD8 T": "CD69"}
    row = model.changes("CD8 T").iloc[0]
    assert row.name == "CD69"
    assert is_covered(row, "difference", 0.6)
    assert model.distance()["p_value"] < 0.05


def test_weight_is_mean_of_subject_proportions(study):
    model, _ = study
    means = model.abundance().groupby(["cluster", "group"])["weight"].mean().unstack()
    assert model.weights_ == pytest.approx(means.loc[model.cluster_names_].to_numpy())
    assert model.weight_draws_.mean(axis=(0, 1)) == pytest.approx(model.weights_, abs=0.01)


def test_compare_matches_compare_counts_and_accepts_covariates(study):
    model, cells = study
    counts = pd.crosstab([cells["patient"], cells["condition"]], model.labels_)
    subject, group = map(counts.index.get_level_values, (0, 1))
    table = model.compare()
    expected = compare_counts(counts, group, subject)
    assert table["direction"].tolist() == expected["direction"].tolist()
    assert table["log2_ratio"].to_numpy() == pytest.approx(expected["log2_ratio"], abs=0.05)
    # A covariate that is constant within subjects does not affect a paired difference.
    adjusted = model.compare(pd.DataFrame({"age": np.arange(8)}, model.subjects_))
    assert adjusted["difference"].to_numpy() == pytest.approx(table["difference"])


def test_between_subject_variation_is_not_significant():
    cells, _ = make_study(
        6, 200, conditions=["a", "b"], paired=False, fold_change=1, shift=0, random_state=0
    )
    model = fit_model(
        cells.drop(columns=["patient", "condition"]), cells["condition"], cells["patient"]
    )
    assert model.summary()[["q_value", "q_within"]].min(axis=None) > 0.05
    assert model.changes()["q_value"].min() > 0.05
    assert model.distance()["p_value"] > 0.05


def test_intervals_are_centered_with_many_small_samples():
    rng = np.random.default_rng(0)
    X, sample = draw_blobs(rng, rng.multinomial(15, [0.7, 0.22, 0.08], 160))
    table = fit_model(X, sample % 2, sample // 2).summary()
    low, weight, high = (table[f"weight_0{suffix}"] for suffix in ("_low", "", "_high"))
    assert ((weight - low) / (high - low)).between(0.35, 0.65).all()
    assert is_covered(table, "weight_0", [0.7, 0.22, 0.08]).all()


@pytest.mark.parametrize(
    ("row_counts", "expected_status"), [([30, 40, 25, 35], "only 1"), ([0, 0, 0, 130], "uncertain")]
)
def test_exclusive_status_requires_majority_of_subjects(row_counts, expected_status):
    X, sample = draw_blobs(np.random.default_rng(0), np.array([[150] * 8, [0] * 4 + row_counts]).T)
    assert fit_model(X, sample // 4, sample).summary()["status"].tolist() == [
        "shared",
        expected_status,
    ]


def test_weights_of_new_sample_are_estimated_from_its_rows():
    rng = np.random.default_rng(0)
    X, sample = draw_blobs(rng, np.tile([250, 150], (6, 1)), spacing=3.5)
    model = fit_model(X, sample // 3, sample)
    new_rows, _ = draw_blobs(rng, np.array([[3840, 160]]), spacing=3.5)
    first, second = (model.abundance(new_rows, group, "new") for group in (0, 1))
    assert first["weight"].tolist() == pytest.approx([0.96, 0.04], abs=0.012)
    assert first["weight"].equals(second["weight"])
    assert first["n"].sum() == 4000


def test_fit_rejects_group_with_one_subject():
    X, sample = draw_blobs(np.random.default_rng(0), np.full((3, 1), 20))
    with pytest.raises(ValueError, match="Group '1' has one subject"):
        fit_model(X, sample // 2, sample)


def test_covariates_require_subjects():
    X, sample = draw_blobs(np.random.default_rng(0), np.full((2, 1), 20))
    with pytest.raises(ValueError, match="subject_column"):
        fit_model(X, sample).compare(pd.DataFrame({"age": [1, 2]}))
