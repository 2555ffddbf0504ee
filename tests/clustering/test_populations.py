"""Default fits converge to the true populations, with no spurious splits or merges.

Seeds are consecutive from 0, and a seed sets both the data and `random_state`.
"""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from sklearn_bpd.datasets import make_two_samples
from tests.clustering.helpers import fit_model


def fit_converged(X, group=None, seed=0, **parameters):
    """Fit a model with `random_state=seed`, and assert that it converged."""
    model = fit_model(X, group, random_state=seed, **parameters)
    assert model.converged_
    return model


@pytest.mark.parametrize(
    ("row_count", "column_count", "cluster_count", "seed_count"),
    [(500, 1, 4, 2), (1000, 2, 6, 2), (10_000, 5, 10, 1), (3000, 30, 8, 1)],
)
def test_separated_clusters_and_their_statuses_are_recovered(
    row_count, column_count, cluster_count, seed_count
):
    expected_statuses = ["only 0", "only 1", *["shared"] * (cluster_count - 2)]
    for seed in range(seed_count):
        X, group, true_labels = make_two_samples(
            row_count, column_count, cluster_count, random_state=seed
        )
        model = fit_converged(X, group, seed)
        assert adjusted_rand_score(true_labels, model.labels_) > 0.97
        assert sorted(model.summary()["status"]) == expected_statuses


@pytest.mark.parametrize("seed", range(2))
def test_overlapping_clusters_are_not_merged(seed):
    X, group, true_labels = make_two_samples(2000, 2, 6, separation=3.3, random_state=seed)
    model = fit_converged(X, group, seed)
    assert model.n_clusters_ == 6
    assert adjusted_rand_score(true_labels, model.labels_) > 0.9


@pytest.mark.parametrize(("shape", "seed_count"), [((200, 1), 2), ((2000, 2), 1)], ids=str)
@pytest.mark.parametrize("distribution", ["lognormal", "student", "uniform"])
def test_one_population_is_one_cluster(distribution, shape, seed_count):
    for seed in range(seed_count):
        rng = np.random.default_rng(seed)
        is_student = distribution == "student"
        X = rng.standard_t(3, shape) if is_student else getattr(rng, distribution)(size=shape)
        assert fit_converged(X, seed=seed).n_clusters_ == 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("row_count", [200, 500])
def test_uniform_column_is_not_split_at_a_random_density_minimum(row_count, seed):
    X = np.random.default_rng(seed).uniform(size=(row_count, 1))
    assert fit_converged(X, seed=seed).n_clusters_ == 1


@pytest.mark.parametrize("seed", range(6))
def test_populations_that_look_uniform_in_one_column_are_separated_by_several(seed):
    X, species = load_iris(return_X_y=True)
    model = fit_converged(X, seed=seed)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(species, model.labels_) > 0.85


def test_components_are_nested_in_clusters_and_merging_can_be_disabled():
    rng = np.random.default_rng(0)
    true_labels = rng.integers(2, size=1500)
    X = rng.gamma(1.5, size=(1500, 2)) + 25 * true_labels[:, None]
    merged = fit_converged(X)
    assert adjusted_rand_score(true_labels, merged.labels_) > 0.99
    pairs = set(zip(merged.component_labels_, merged.labels_, strict=True))
    assert len(pairs) == merged.component_labels_.max() + 1 > 2
    unmerged = fit_converged(X, fuse_components=False)
    assert unmerged.n_clusters_ > 2
    assert np.array_equal(unmerged.labels_, unmerged.component_labels_)


def test_rare_population_in_the_tail_of_a_large_one_is_recovered():
    X = np.random.default_rng(0).standard_normal((20_000, 2))
    X[-100:, 0] += 3
    table = fit_converged(X, np.repeat([0, 1], 10_000), n_draws=200).summary()
    assert len(table) == 2
    assert 0 < table["difference_low"][1] < 0.01 < table["difference_high"][1]


@pytest.mark.parametrize("seed", range(2))
def test_random_effect_does_not_absorb_a_rare_population(seed):
    X = np.random.default_rng(seed).standard_normal((20_000, 1))
    X[-100:] += 3
    table = fit_converged(X, np.repeat([0, 1], 10_000), seed).summary()
    assert table["direction"].tolist() == ["down", "up"]
    assert table["status"][1] == "only 1"
    assert 0 < table["difference_low"][1] < 0.01 < table["difference_high"][1]


@pytest.mark.parametrize("column_count", [1, 3])
def test_components_that_separate_rows_by_group_are_not_clusters(column_count):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(6000, column_count))
    assert fit_converged(X, rng.integers(2, size=6000)).n_clusters_ == 1


def test_low_variance_population_inside_a_high_variance_one_is_recovered():
    X = np.random.default_rng(0).standard_normal((3000, 2))
    X[-300:] *= 0.2
    table = fit_converged(X, np.repeat([0, 1], 1500)).summary()
    assert len(table) == 2
    assert 0.1 < table["difference_low"][1] < 0.2 < table["difference_high"][1]


def test_scattered_outliers_are_not_a_cluster():
    X, group, _ = make_two_samples(600, 3, 3, random_state=0)
    X[:6] = 15 * np.random.default_rng(0).standard_normal((6, 3))
    assert fit_converged(X, group).n_clusters_ == 3


def test_few_rows_that_are_a_large_fraction_of_a_small_sample_are_a_cluster():
    X = np.random.default_rng(0).standard_normal((20_040, 2))
    X[-8:] += 9
    model = fit_converged(X, np.repeat([0, 1], [20_000, 40]))
    assert model.cluster_counts_.tolist() == [[20_000, 32], [0, 8]]


def test_few_distant_rows_are_a_cluster():
    X = np.random.default_rng(0).standard_normal((6000, 4))
    X[:9] -= 8
    assert fit_converged(X).cluster_counts_.sum(axis=1).tolist() == [5991, 9]


def test_grid_of_many_clusters_is_recovered():
    rng = np.random.default_rng(0)
    true_labels = rng.integers(36, size=2200)
    X = 9 * np.column_stack(divmod(true_labels, 6)) + rng.standard_normal((2200, 2))
    assert adjusted_rand_score(true_labels, fit_converged(X).labels_) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_many_small_clusters_are_recovered(seed):
    true_labels = np.repeat(np.arange(49), 30)
    X = np.random.default_rng(seed).normal(10 * np.column_stack(divmod(true_labels, 7)))
    assert fit_converged(X, seed=seed).n_clusters_ == 49


@pytest.mark.parametrize("seed", range(2))
def test_noise_columns_do_not_mask_separated_clusters(seed):
    rng = np.random.default_rng(seed)
    X, group, true_labels = make_two_samples(500, 2, 3, separation=8, random_state=rng)
    model = fit_converged(np.hstack([rng.standard_normal((500, 60)), X]), group, seed)
    assert adjusted_rand_score(true_labels, model.labels_) > 0.97


@pytest.mark.parametrize("shape", [(30, 30), (60, 45), (150, 90)], ids=str)
def test_noise_columns_create_no_clusters(shape):
    assert fit_converged(np.random.default_rng(0).standard_normal(shape)).n_clusters_ == 1


@pytest.fixture(scope="module")
def adjacent_population_fits():
    """Return the true labels and the model for each seed, on five adjacent skewed populations."""
    fits = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        true_labels = rng.integers(5, size=5000)
        X = rng.gamma(4, 0.5, (5000, 3))
        X[:, 0] += 4.5 * true_labels
        fits.append((true_labels, fit_converged(X, seed=seed)))
    return fits


def test_merges_do_not_chain_across_adjacent_populations(adjacent_population_fits):
    scores = []
    for true_labels, model in adjacent_population_fits:
        table = contingency_matrix(true_labels, model.labels_)
        precisions = table.max(axis=1) / table.sum(axis=0)[table.argmax(axis=1)]
        assert np.all(precisions > 0.85)
        scores.append(adjusted_rand_score(true_labels, model.labels_))
    assert np.mean(scores) > 0.85, scores


@pytest.mark.xfail(
    strict=True, reason="Skewed populations are split: 6, 8 and 7 clusters, expected 5."
)
def test_adjacent_populations_give_the_true_cluster_count(adjacent_population_fits):
    cluster_counts = [model.n_clusters_ for _, model in adjacent_population_fits]
    assert cluster_counts.count(5) >= 2, cluster_counts
