"""Subsampling, jitter and the tree, on skewed populations with values censored at zero."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd._preprocessing.subsample import select_rows_by_priority
from tests.clustering.helpers import fit_model

PROPORTIONS = [0.45, 0.3, 0.15, 0.098, 0.002]


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    true_labels = rng.choice(5, 60_000, p=PROPORTIONS)
    signal = 2 + 150 * np.eye(6)[true_labels]
    counts = rng.poisson(signal * rng.gamma(3, 1 / 3, signal.shape))
    return np.arcsinh(counts * rng.uniform(0.8, 1.2, counts.shape) / 5), true_labels


@pytest.fixture(scope="module")
def model(cells):
    return fit_model(cells[0])


def test_skewed_populations_are_not_split_and_the_rare_one_is_recovered(cells, model):
    true_labels = cells[1]
    assert adjusted_rand_score(true_labels, model.labels_) > 0.98
    is_in_rare_cluster = model.labels_ == np.bincount(model.labels_[true_labels == 4]).argmax()
    f1_score = (
        2
        * is_in_rare_cluster[true_labels == 4].sum()
        / (is_in_rare_cluster.sum() + np.sum(true_labels == 4))
    )
    assert f1_score > 0.9
    assert model.converged_


def test_sampler_uses_a_subsample_and_weights_use_all_rows(model):
    assert np.mean(model.partitions_[0, 0] >= 0) < 0.5
    observed_proportions = model.cluster_counts_ / model.cluster_counts_.sum(axis=0)
    assert model.weights_ == pytest.approx(observed_proportions, abs=2e-3)


def test_simulated_rows_have_the_unjittered_variance_of_their_cluster(cells, model):
    simulated, labels = model.sample(20_000, random_state=0)
    cluster_rows = cells[0][model.labels_ == 0]
    assert simulated[labels == 0].std(axis=0) == pytest.approx(cluster_rows.std(axis=0), rel=0.15)


@pytest.mark.xfail(
    strict=True, reason="Column 0 has a simulated standard deviation of 0.77, expected 0.65."
)
def test_simulated_rows_have_the_variance_of_the_true_population(cells, model):
    X, true_labels = cells
    simulated, labels = model.sample(20_000, random_state=0)
    expected = X[true_labels == 0].std(axis=0)
    assert simulated[labels == 0].std(axis=0) == pytest.approx(expected, rel=0.15)


def test_cuts_of_the_tree_are_nested_around_the_default(model):
    assert is_valid_linkage(model.tree_)
    assert is_monotonic(model.tree_)
    assert np.array_equal(model.cut(model.n_clusters_).labels_, model.labels_)
    levels = [model.cut(cluster_count).labels_ for cluster_count in (2, model.n_clusters_, 20, 40)]
    for coarse, fine in pairwise(levels):
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine)) > len(set(coarse))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("max_rows", "expected"), [(None, 5000), (1500, 1500)])
def test_max_rows_bounds_the_subsample(cells, max_rows, expected):
    model = fit_model(cells[0][:5000], max_rows=max_rows, n_burnin=20, n_draws=10, n_chains=2)
    assert np.sum(model.partitions_[0, 0] >= 0) == pytest.approx(expected, rel=0.01)


def test_inverse_probability_weights_are_unbiased():
    rng = np.random.default_rng(0)
    priorities = rng.uniform(1, 8, size=50) ** 1.5
    totals = np.zeros(50)
    for _ in range(4000):
        selected, probabilities = select_rows_by_priority(priorities, 20, rng)
        totals[selected] += 1 / probabilities
    assert totals / 4000 == pytest.approx(np.ones(50), abs=0.15)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("separation", "min_rand_index"), [(2.0, 0.9), (4.0, 0.98)])
def test_jitter_preserves_density_minima_between_populations_of_unequal_variance(
    separation, min_rand_index
):
    rng = np.random.default_rng(0)
    true_labels = rng.integers(4, size=12_000)
    X = np.exp(separation * np.eye(4)[true_labels] + 0.5 * rng.standard_normal((12_000, 4)))
    assert adjusted_rand_score(true_labels, fit_model(X).labels_) > min_rand_index
