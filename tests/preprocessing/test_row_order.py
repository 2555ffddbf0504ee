"""The canonical order of the rows and samples."""

import numpy as np
import pytest

from sklearn_bpd._preprocessing.row_order import compute_canonical_order


def reorder_rows(rows, sample):
    """Return `rows` in canonical order, with the rank of each row's `sample` as the last column."""
    rng = np.random.default_rng(0)
    order, sample_ranks = compute_canonical_order(rows, sample, sample.max() + 1, rng)
    return np.column_stack([rows, sample_ranks[sample]])[order]


@pytest.mark.parametrize("sample_sizes", [(39, 1), (20, 20), (10, 30), (10, 10, 15, 5)], ids=str)
def test_order_is_invariant_to_input_order_and_sample_labels(sample_sizes):
    rows = np.random.default_rng(0).normal(size=(40, 2))
    sample = np.repeat(np.arange(len(sample_sizes)), sample_sizes)
    expected = reorder_rows(rows, sample)
    assert np.bincount(expected[:, -1].astype(int)).tolist() == sorted(sample_sizes, reverse=True)
    np.testing.assert_array_equal(reorder_rows(rows[::-1], sample.max() - sample[::-1]), expected)
