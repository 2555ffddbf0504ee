"""The held-out classifiers that bound the distance between two groups."""

import numpy as np
import pytest

from sklearn_bpd._comparison.classifier import cross_validate_youden_index
from sklearn_bpd._comparison.marginals import BIN_COUNT

ROW_COUNT = 2000
IS_FIRST_FOLD = np.arange(ROW_COUNT) % 2 == 0


@pytest.fixture
def binned_rows():
    return np.random.default_rng(0).integers(1, BIN_COUNT + 1, (ROW_COUNT, 3), dtype=np.uint8)


def test_trees_detect_interaction_without_marginal_difference(binned_rows):
    is_high = binned_rows > BIN_COUNT / 2
    is_second_group = is_high[:, 0] ^ is_high[:, 1]
    youden_index, _ = cross_validate_youden_index(binned_rows, is_second_group, IS_FIRST_FOLD, 3)
    assert youden_index > 0.9


def test_youden_index_of_identical_groups_is_near_zero_and_reproducible(binned_rows):
    arguments = binned_rows, np.arange(ROW_COUNT) < 400, IS_FIRST_FOLD, 3
    youden_index, standard_error = cross_validate_youden_index(*arguments)
    assert abs(youden_index) < 3 * standard_error
    assert cross_validate_youden_index(*arguments) == (youden_index, standard_error)


@pytest.mark.parametrize("second_group_size", [8, 10])
def test_constant_columns_and_small_groups_give_zero(second_group_size):
    binned_rows = np.ones((ROW_COUNT, 2), dtype=np.uint8)
    is_second_group = np.arange(ROW_COUNT) < second_group_size
    assert cross_validate_youden_index(binned_rows, is_second_group, IS_FIRST_FOLD, 1) == (0, 0)
