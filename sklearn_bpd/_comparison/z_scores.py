"""Test results as absolute z-scores, which stay distinct where their p-values would underflow.

NaN marks a test that was not performed.
"""

import numpy as np
from scipy.special import gammaln, ndtr, ndtri, stdtr

from sklearn_bpd._utils.numerics import TINY

# Fisher's exact test is used if the variance of a count is below this.
_MAX_EXACT_TEST_VARIANCE = 100
# The number of terms of the hypergeometric tail that it sums.
_TAIL_TERM_COUNT = 50
# Bounds the z-scores that are converted through p-values. Those of larger ones underflow.
_MAX_EXACT_Z_SCORE = 30
# From this many degrees of freedom, a t statistic is converted by a closed-form approximation.
_MIN_APPROXIMATION_DOF = 30


def convert_z_to_p(z_scores: np.ndarray) -> np.ndarray:
    """Return the two-sided p-values of `z_scores`."""
    return 2 * ndtr(-np.abs(z_scores))


def convert_p_to_z(p_values: np.ndarray) -> np.ndarray:
    """Return the absolute z-scores that have the two-sided `p_values`."""
    return np.abs(ndtri(np.clip(p_values, TINY, 1.0) / 2))


def convert_t_to_z(t_statistics: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """Return the absolute z-scores equivalent to `t_statistics` with `dof` degrees of freedom."""
    z_scores = np.sqrt((dof - 0.5) * np.log1p(t_statistics**2 / dof))
    is_exact = dof < _MIN_APPROXIMATION_DOF
    z_scores[is_exact] = convert_p_to_z(2 * stdtr(dof[is_exact], -np.abs(t_statistics[is_exact])))
    return z_scores


def compute_adjusted_max(
    z_scores: np.ndarray, axis: int, test_count: float | None = None
) -> np.ndarray:
    """Return the maximum of `z_scores` along `axis`, with the Šidák correction.

    `test_count` defaults to the number of z-scores that are not NaN.
    """
    test_counts = np.sum(~np.isnan(z_scores), axis=axis) if test_count is None else test_count
    max_z_scores = np.fmax.reduce(z_scores, axis=axis, initial=np.nan)
    return _apply_sidak_correction(max_z_scores, test_counts)


def compute_weighted_adjusted_max(*weighted_tests: tuple[np.ndarray, float]) -> np.ndarray:
    """Return the elementwise maximum of arrays of z-scores, with a weighted Šidák correction.

    Each of `weighted_tests` is an array and its fraction of the significance level. The fraction of
    a test that was not performed is redistributed to the others.
    """
    weight_sums = sum(weight * ~np.isnan(z_scores) for z_scores, weight in weighted_tests)
    adjusted = [
        _apply_sidak_correction(z_scores, weight_sums / weight)
        for z_scores, weight in weighted_tests
    ]
    return np.fmax.reduce(adjusted)


def _apply_sidak_correction(z_scores: np.ndarray, test_counts: np.ndarray | float) -> np.ndarray:
    """Return `z_scores`, adjusted for being the maximum of `test_counts` independent tests."""
    test_counts = np.maximum(test_counts, 1)
    with np.errstate(divide="ignore"):
        exact = convert_p_to_z(-np.expm1(test_counts * np.log1p(-convert_z_to_p(z_scores))))
    asymptotic = np.sqrt(np.maximum(z_scores**2 - 2 * np.log(test_counts), 0))
    return np.where(z_scores < _MAX_EXACT_Z_SCORE, exact, asymptotic)


def score_two_proportions(
    first_counts: np.ndarray,
    first_totals: np.ndarray,
    second_counts: np.ndarray,
    second_totals: np.ndarray,
) -> np.ndarray:
    """Return the z-scores of `first_counts / first_totals` against `second_counts / second_totals`.

    They come from Fisher's mid-p value for small counts, and the normal approximation otherwise.
    """
    first_counts, first_totals, second_counts, second_totals = np.broadcast_arrays(
        first_counts, first_totals, second_counts, second_totals
    )
    totals = first_totals + second_totals + TINY
    pooled = (first_counts + second_counts) / totals
    variances = pooled * np.maximum(1 - pooled, 0) * first_totals * second_totals / totals
    z_scores = np.array(np.abs(first_counts - pooled * first_totals) / np.sqrt(variances + 1e-9))

    is_exact = (variances < _MAX_EXACT_TEST_VARIANCE) & (z_scores > 1)
    contingency_tables = np.array(
        [first_counts, first_totals - first_counts, second_counts, second_totals - second_counts]
    )[:, is_exact]
    exact = convert_p_to_z(_compute_fisher_mid_p(*np.rint(np.maximum(contingency_tables, 0))))
    z_scores[is_exact] = np.where(
        exact < _MAX_EXACT_Z_SCORE, exact, np.maximum(exact, z_scores[is_exact])
    )
    return z_scores


def _compute_fisher_mid_p(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Return the two-sided mid-p value of each contingency table [[`a`, `b`], [`c`, `d`]].

    It is twice the smaller tail, which includes half of the probability of the observed table.
    """
    a, b, c, d = np.where(a * d < b * c, [a, b, c, d], [b, a, d, c])
    log_table_probabilities = (
        _compute_log_binomial(a + c, a)
        + _compute_log_binomial(b + d, b)
        - _compute_log_binomial(a + b + c + d, a + b)
    )
    steps = np.arange(_TAIL_TERM_COUNT)[:, None]
    term_ratios = np.maximum(a - steps, 0) * (d - steps) / ((b + 1 + steps) * (c + 1 + steps))
    return np.exp(log_table_probabilities) * (1 + 2 * np.cumprod(term_ratios, axis=0).sum(axis=0))


def _compute_log_binomial(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Return the logarithm of the binomial coefficient `n` choose `k`."""
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
