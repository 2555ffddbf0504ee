import numpy as np
import pytest

from sklearn_bpd._clustering.draws import Draws, MonitoredRows
from sklearn_bpd._clustering.matching import match_components

CLUSTERS = np.repeat([0, 1], [180, 20])


def compute_cluster_weights(components, weights):
    """Return the cluster weights and which clusters are resolved, for one draw of one sample."""
    weights = np.array(weights)[:, None]
    ones = np.ones(200)
    monitored_rows = MonitoredRows(np.arange(200), ones, ones, np.zeros(200, dtype=np.int32))
    labels = components[None].astype(np.int16)
    draws = Draws(1, np.array([0, len(weights)]), weights, weights, monitored_rows, labels, {}, {})
    proportions, is_resolved, _ = match_components(draws, 0, 1, CLUSTERS, np.arange(2))
    cluster_weights = weights[:, 0] @ proportions[..., 0]
    return cluster_weights / cluster_weights.sum(), is_resolved[0].tolist()


def test_component_is_assigned_entirely_to_its_majority_cluster():
    weights, is_resolved = compute_cluster_weights(
        np.repeat([2, 0, 1], [100, 74, 26]), [0.3, 0.2, 0.5]
    )
    assert weights == pytest.approx([0.8, 0.2])
    assert is_resolved == [True, True]


def test_component_is_reassigned_to_an_unresolved_minority_cluster():
    weights, is_resolved = compute_cluster_weights(np.repeat([0, 1], [150, 50]), [0.75, 0.25])
    assert weights == pytest.approx([0.75, 0.25])
    assert is_resolved == [True, True]


def test_cluster_without_a_component_gets_its_proportion():
    weights, is_resolved = compute_cluster_weights(np.zeros(200), [1.0])
    assert weights == pytest.approx([0.9, 0.1])
    assert is_resolved == [True, False]


def test_component_without_monitored_rows_is_ignored():
    weights, _ = compute_cluster_weights(CLUSTERS, [0.6, 0.2, 0.2])
    assert weights == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(("nearest_clusters", "expected"), [(None, 0.0), (CLUSTERS, 1.0)])
def test_component_displaced_in_one_sample_counts_for_the_nearest_cluster(
    nearest_clusters, expected
):
    # Component 1 has 40 rows of cluster 0 in sample 0, and 3 rows of cluster 1 in sample 1.
    labels = np.repeat([0, 0, 1, 1, 2], [70, 70, 40, 3, 17])[None].astype(np.int16)
    sample = np.repeat([0, 1, 0, 1, 1], [70, 70, 40, 3, 17]).astype(np.int32)
    monitored_rows = MonitoredRows(np.arange(200), np.ones(200), np.ones(200), sample)
    weights = np.ones((3, 2))
    draws = Draws(1, np.array([0, 3]), weights, weights, monitored_rows, labels, {}, {})
    proportions, _, _ = match_components(draws, 0, 1, CLUSTERS, np.arange(2), nearest_clusters)
    assert proportions[1, 1] == pytest.approx([0.0, expected], abs=0.05)
