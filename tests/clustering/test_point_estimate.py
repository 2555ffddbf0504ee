import numpy as np
import pytest
from scipy.special import entr
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd._clustering.point_estimate import (
    minimize_expected_vi,
    restore_overlapping_clusters,
)
from tests.mcmc.exact_prior import enumerate_partitions


def compute_reference_vi(first, second):
    labelings = 10 * first + second, first, second
    joint, *margins = (entr(np.bincount(labels) / len(labels)).sum() for labels in labelings)
    return 2 * joint - sum(margins)


def make_noisy_draws(true_labels, noise_rate, draw_count, rng):
    draws = np.tile(true_labels, (draw_count, 1))
    is_relabeled = rng.random(draws.shape) < noise_rate
    draws[is_relabeled] = rng.integers(true_labels.max() + 2, size=is_relabeled.sum())
    return np.array([rng.permutation(true_labels.max() + 2)[labels] for labels in draws])


@pytest.mark.parametrize(
    "row_weights", [[1] * 6, [1, 4, 1, 2, 3, 1]], ids=["unweighted", "weighted"]
)
@pytest.mark.parametrize("seed", range(3))
def test_search_finds_the_global_minimum(seed, row_weights):
    draws = make_noisy_draws(np.array([0, 0, 0, 1, 1, 2]), 0.3, 6, np.random.default_rng(seed))

    def compute_loss(labels):
        return np.mean(
            [
                compute_reference_vi(draw.repeat(row_weights), np.repeat(labels, row_weights))
                for draw in draws
            ]
        )

    min_loss = min(map(compute_loss, enumerate_partitions(6)))
    assert compute_loss(
        minimize_expected_vi(draws, np.array(row_weights, dtype=float))
    ) == pytest.approx(min_loss)


def test_many_clusters_are_recovered_from_noisy_draws():
    true_labels = np.arange(400) % 19
    draws = make_noisy_draws(true_labels, 0.15, 40, np.random.default_rng(0))
    assert max(adjusted_rand_score(true_labels, labels) for labels in draws) < 0.9
    assert adjusted_rand_score(true_labels, minimize_expected_vi(draws, np.ones(400))) == 1


@pytest.mark.parametrize(("draw_proportion", "expected_count"), [(1.0, 3), (0.5, 1)])
def test_uncertain_clusters_are_restored_if_most_draws_have_them(draw_proportion, expected_count):
    rng = np.random.default_rng(0)
    probabilities = np.zeros((2, 2000))
    row_weights = np.ones(2000)
    probabilities[0, :20] = probabilities[1, 200:220] = 0.7
    probabilities[0, 20:200] = probabilities[1, 220:400] = 0.2
    draws = (rng.random((60, 2, 2000)) < probabilities).swapaxes(1, 2) @ [1, 2]
    draws[round(60 * draw_proportion) :] = 0
    merged = minimize_expected_vi(draws, row_weights)
    assert merged.max() == 0
    assert restore_overlapping_clusters(merged, draws, row_weights).max() + 1 == expected_count
