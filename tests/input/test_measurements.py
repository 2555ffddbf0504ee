"""Timestamps and sentinels are rejected in any design, and similar valid columns are accepted."""

import numpy as np
import pytest

from sklearn_bpd._input.training import read_training_data


def draw_timestamps(rng, shape):
    return rng.exponential(size=shape).cumsum(axis=1)


def insert_sentinel(values, code):
    """Return `values` with the sentinel `code` in every tenth row of each subject."""
    return np.where(np.arange(values.shape[1]) % 10 == 0, code, values)


# Each function returns a (subject, row) array.
REJECTED_CASES = {
    "timestamp": (draw_timestamps, "a timestamp"),
    "timestamps with different rates": (
        lambda rng, shape: draw_timestamps(rng, shape) * rng.lognormal(size=(shape[0], 1)),
        "a timestamp",
    ),
    "timestamp under arcsinh": (
        lambda rng, shape: np.arcsinh(20 * draw_timestamps(rng, shape)),
        "a timestamp",
    ),
    "nearly sorted timestamp": (
        lambda rng, shape: np.arange(shape[1]) + rng.normal(0, 0.7, shape),
        "a timestamp",
    ),
    "event numbers": (lambda rng, shape: rng.random(shape).argsort(axis=1), "row numbers"),
    "code in a scale": (
        lambda rng, shape: insert_sentinel(rng.integers(1, 6, shape), 99),
        "contains 99 in",
    ),
    "code in a flag": (
        lambda rng, shape: insert_sentinel(rng.integers(2, size=shape), -999),
        "contains -999 in",
    ),
    "extreme sentinel": (
        lambda rng, shape: insert_sentinel(rng.normal(size=shape), 32767),
        "contains 32767 in",
    ),
}
ACCEPTED_CASES = {
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape)),
    "sorted and skewed": lambda rng, shape: np.sort(rng.lognormal(size=shape)),
    "sorted incomes": lambda rng, shape: np.sort(50_000 * rng.lognormal(size=shape)),
    "sorted clusters": lambda rng, shape: np.sort(
        rng.normal(size=shape) + 8 * rng.integers(3, size=shape)
    ),
    "sorted integers": lambda rng, shape: np.sort(rng.normal(50, 15, shape).round()),
    "analog-to-digital converter levels": lambda rng, shape: rng.integers(2**18, size=shape),
    "doses": lambda rng, shape: rng.choice([0, 1, 2, 5, 10, 100], shape),
}
parametrize_designs = pytest.mark.parametrize("shape", [(2, 1000), (12, 300), (600, 200)], ids=str)


def read_generated_column(draw_values, shape):
    """Return the values from `draw_values` for `shape` (subject, row), and their table."""
    values = draw_values(np.random.default_rng(0), shape).reshape(-1, 1)
    return values, read_training_data(values, None, np.arange(shape[0]).repeat(shape[1]))[1]


@parametrize_designs
@pytest.mark.parametrize(("draw_values", "message"), REJECTED_CASES.values(), ids=REJECTED_CASES)
def test_rejects_timestamps_row_numbers_and_sentinels(draw_values, message, shape):
    with pytest.raises(ValueError, match=f"Column 0 .*{message}.*numeric_features"):
        read_generated_column(draw_values, shape)


@parametrize_designs
@pytest.mark.parametrize("draw_values", ACCEPTED_CASES.values(), ids=ACCEPTED_CASES)
def test_accepts_sorted_and_discrete_measurements(draw_values, shape):
    values, table = read_generated_column(draw_values, shape)
    np.testing.assert_array_equal(table.numeric, values)


def test_partially_sorted_measurement_is_not_a_timestamp():
    prices = np.sort(np.random.default_rng(0).lognormal(8, size=6000))
    blocks = np.hstack([prices[:600].reshape(60, -1), prices[600:].reshape(60, -1)])
    values = blocks.reshape(-1, 1)
    np.testing.assert_array_equal(read_training_data(values, None, None)[1].numeric, values)
