"""Dequantization restores the distribution of rounded and censored columns."""

import numpy as np
import pytest
from scipy.stats import kstest

from sklearn_bpd._preprocessing.censoring import CensoringLimits
from sklearn_bpd._preprocessing.ties import dequantize_ties

GAUSSIAN_ROWS = np.random.default_rng(0).normal(size=(4000, 2))
ALTERNATING_SAMPLE = np.arange(len(GAUSSIAN_ROWS)) % 2
IS_SECOND_SAMPLE = ALTERNATING_SAMPLE == 1


def dequantize_copy(rows, sample=None, seed=1):
    """Return a dequantized copy of `rows`, which form one sample if `sample` is None."""
    rows = rows.copy()
    if sample is None:
        sample = np.zeros(len(rows), dtype=int)
    dequantize_ties(
        rows, sample, CensoringLimits.from_standardized(rows), np.random.default_rng(seed)
    )
    return rows


def test_rounding_intervals_are_estimated_per_sample():
    grid_steps = np.where(IS_SECOND_SAMPLE, 1.5, 0.01)[:, None]
    rounded = np.round(GAUSSIAN_ROWS / grid_steps) * grid_steps
    rows = dequantize_copy(rounded, ALTERNATING_SAMPLE)
    assert np.quantile(np.abs(rows - rounded) / grid_steps, 0.995) <= 0.5
    assert kstest(rows[IS_SECOND_SAMPLE, 0], "norm").pvalue > 0.01


def test_correlation_of_coarsely_rounded_sample_is_preserved():
    correlated = GAUSSIAN_ROWS @ [[1, 0.9], [0, 0.19**0.5]]
    rounded = np.where(IS_SECOND_SAMPLE[:, None], correlated.round(), correlated)
    rows = dequantize_copy(rounded, ALTERNATING_SAMPLE)[IS_SECOND_SAMPLE]
    assert np.corrcoef(rows.T)[0, 1] == pytest.approx(0.9, abs=0.03)


def test_constant_sample_uses_grid_of_other_samples_or_becomes_missing():
    rows = np.column_stack([GAUSSIAN_ROWS[:, 0].round(), GAUSSIAN_ROWS[:, 1]])
    rows[IS_SECOND_SAMPLE] = 1.0
    dequantized = dequantize_copy(rows, ALTERNATING_SAMPLE)
    rounded_column, continuous_column = dequantized[IS_SECOND_SAMPLE].T
    assert kstest(rounded_column - 0.5, "uniform").statistic < 0.05
    assert np.isnan(continuous_column).all()


def test_tied_outliers_leave_other_rows_unchanged():
    rows = np.vstack([GAUSSIAN_ROWS, np.full((3, 2), 500.0)])
    np.testing.assert_array_equal(dequantize_copy(rows)[:-3], GAUSSIAN_ROWS)


@pytest.mark.parametrize("limit", [-2.0, -0.5, 0.0])
def test_censored_values_are_drawn_from_the_tail(limit):
    left_censored = np.maximum(GAUSSIAN_ROWS[:, 0], limit)
    right_censored = np.minimum(GAUSSIAN_ROWS[:, 1], -limit)
    censored = np.column_stack([left_censored, right_censored])
    is_uncensored = censored == GAUSSIAN_ROWS
    rows = dequantize_copy(censored)
    np.testing.assert_array_equal(rows[is_uncensored], GAUSSIAN_ROWS[is_uncensored])
    assert max(kstest(column, "norm").statistic for column in rows.T) < 0.04


@pytest.mark.parametrize("counts", [(3900, 4100, 4000), (2000, 4000, 4200, 3000)], ids=str)
def test_column_with_few_levels_has_no_spurious_boundary_modes(counts):
    rounded = np.arange(len(counts), dtype=float).repeat(counts)[:, None]
    rows = dequantize_copy(rounded, seed=0)
    bins_per_level = 5
    histogram, _ = np.histogram(rows, bins_per_level * len(counts), (-0.5, len(counts) - 0.5))
    assert bins_per_level * histogram.max() < 1.15 * max(counts)
