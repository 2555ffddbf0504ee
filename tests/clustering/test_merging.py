import numpy as np
import pytest

from sklearn_bpd._clustering.merging import ComponentMerger
from sklearn_bpd._clustering.pair_tests import RowData


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("right_proportion", "expected"), [(0.5, False), (0.9, True)])
def test_group_difference_is_tested_on_all_nearby_rows(right_proportion, expected, seed):
    # Component 0 is the left half, and components 1 and 2 are the groups of the right half. The
    # groups of components 0 and 1 always differ, but those of the halves need not.
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((2000, 2))
    is_right = points[:, 0] > 0
    group = 1 * (rng.random(2000) < np.where(is_right, right_proportion, 0.5))
    labels = np.where(is_right, 2 - group, 0)
    no_columns = np.zeros((2000, 0))
    rows = RowData(points, points, np.ones(2000), group, group, no_columns, no_columns)
    merger = ComponentMerger(labels, labels[None], rows)
    pair = merger._build_pair(1, 0)
    assert pair.has_group_difference(pair.rows, 2)
    assert merger._has_group_difference(pair, 1, 0) == expected
