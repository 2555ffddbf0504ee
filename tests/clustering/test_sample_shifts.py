"""A population that differs between samples is one cluster, and two populations stay two."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd.datasets import load_penguins
from tests.clustering.helpers import fit_model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
GROUP = np.arange(1200) % 2
CHANGES = {
    "mean": lambda X: X + np.array([0, 2.5, 0]),
    "variance": lambda X: X * [1, 1, 3.5],
    "correlation": lambda X: X @ [[1, 0.95, 0], [0, 0.3, 0], [0, 0, 1]],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_population_is_one_cluster(change):
    X = np.random.default_rng(0).standard_normal((1200, 3))
    X[GROUP == 1] = CHANGES[change](X[GROUP == 1])
    table = fit_model(X, GROUP).summary()
    assert table["status"].tolist() == ["shared"]
    assert table["q_within"][0] < 1e-6


def test_populations_with_swapped_proportions_are_not_merged():
    rng = np.random.default_rng(0)
    group = np.arange(4000) % 2
    true_labels = rng.random(4000) < np.where(group, 0.88, 0.12)
    table = fit_model(rng.standard_normal((4000, 2)) + 2.1 * true_labels[:, None], group).summary()
    assert sorted(table["difference"]) == pytest.approx([-0.76, 0.76], abs=0.05)


@pytest.mark.parametrize(
    "species", [["Gentoo", "Chinstrap"], ["Gentoo", "Chinstrap", "Adelie"]], ids=len
)
def test_species_confounded_with_groups_are_not_merged_as_one_shifted_population(species):
    penguins = load_penguins().dropna().query("species in @species")
    model = fit_model(penguins.filter(regex="_mm$|_g$"), penguins["species"])
    assert adjusted_rand_score(penguins["species"], model.labels_) > 0.97


def make_batch_effect_data(rng, subject_count):
    """Return X, subjects and true labels, with three rows per subject from six populations.

    A subject's offset is about as large as the spacing of the populations.
    """
    subject, true_labels = np.divmod(np.arange(18 * subject_count), 18)
    centers = 6 * np.column_stack([*np.divmod(true_labels % 6, 3), 0 * true_labels])
    sample_offsets = 4 * rng.standard_normal((subject_count, 3))
    return (
        centers + sample_offsets[subject] + rng.standard_normal((len(true_labels), 3)),
        subject,
        true_labels % 6,
    )


def test_samples_with_offsets_are_aligned():
    rng = np.random.default_rng(0)
    X, subject, true_labels = make_batch_effect_data(rng, 50)
    model = fit_model(X, subject=subject)
    assert adjusted_rand_score(true_labels, model.labels_) > 0.95
    assert np.array_equal(model.predict(X, sample_subject=subject), model.labels_)
    simulated = model.sample(2000, sample_subject=7, random_state=0)[0]
    assert simulated.mean(axis=0) == pytest.approx(X[subject == 7].mean(axis=0), abs=1)
    new_rows, subject, _ = make_batch_effect_data(rng, 10)
    assert np.mean(model.abundance(new_rows, sample_subject=subject)["n"] == 3) > 0.85


def test_batch_effect_in_one_sample_creates_no_clusters():
    rng = np.random.default_rng(0)
    subject = np.arange(3000) % 8
    true_labels = rng.integers(3, size=3000)
    X = (
        8 * np.eye(3, 4)[true_labels]
        + rng.standard_normal((3000, 4))
        + 3.5 * (subject == 5)[:, None]
    )
    assert adjusted_rand_score(true_labels, fit_model(X, subject=subject).labels_) > 0.99


def test_single_population_subjects_are_not_aligned():
    subject = np.arange(600) // 20
    X = np.random.default_rng(0).standard_normal((600, 2)) + 8 * np.eye(3, 2)[subject % 3]
    assert adjusted_rand_score(subject % 3, fit_model(X, subject=subject).labels_) > 0.99
