import numpy as np
import pytest

from sklearn_bpd._clustering.tree import cut_tree

EXPECTED_ROOT_IDS = {
    1: [8, 8, 8, 8, 8],
    2: [7, 7, 7, 5, 5],
    3: [6, 6, 2, 5, 5],
    4: [0, 1, 2, 5, 5],
    5: [0, 1, 2, 3, 4],
}


@pytest.mark.parametrize(
    "heights", [[1, 2, 3, 4], [1, 1, 1, 1], [3, 2, 1, 4]], ids=["increasing", "tied", "inverted"]
)
def test_cut_follows_the_order_of_merges(heights):
    linkage = np.column_stack([[3, 0, 2, 5], [4, 1, 6, 7], heights, [2, 2, 3, 5]]).astype(float)
    for cluster_count, expected in EXPECTED_ROOT_IDS.items():
        assert cut_tree(linkage, cluster_count).tolist() == expected


def test_single_leaf_is_one_cluster():
    assert cut_tree(np.zeros((0, 4)), 1).tolist() == [0]
