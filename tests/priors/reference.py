"""Unoptimized reference implementations of the prior's quantities, and helpers for its tests."""

from collections import Counter

import numpy as np
from scipy.special import log_expit, logsumexp
from scipy.stats import chisquare

# Discount, concentration and dependence.
PARAMETERS = [
    (0.25, 1.0, 1.0),  # the paper's closed form
    (0.5, -0.2, 1.0),  # negative θ
    (0.1, 5.0, 0.2),  # weak dependence
    (0.7, 0.5, 4.0),  # strong dependence
    (0.0, 0.7, 0.5),  # the limit σ = 0
]


def enumerate_labelings(row_count, prefix=()):
    """Return all extensions of the labels `prefix` by `row_count` rows, in order of appearance."""
    labelings = [tuple(prefix)]
    for _ in range(row_count):
        labelings = [
            (*labels, label) for labels in labelings for label in range(len(set(labels)) + 1)
        ]
    return labelings


def tabulate_labels(labels, samples):
    """Return the (cluster, 2) counts of rows with these cluster `labels` and `samples`."""
    counts = np.zeros((max(labels) + 1, 2), np.int64)
    np.add.at(counts, (list(labels), list(samples)), 1)
    return counts


def add_row(counts, cluster, sample):
    """Return `counts` with one more row of `sample` in `cluster`, which may be a new one."""
    new_counts = np.vstack([counts, [0, 0]])
    new_counts[cluster, sample] += 1
    return new_counts[new_counts.any(axis=1)]


def compute_reference_log_density(discount, dependence, u, n1, n2, y):
    """Return log(φ(u) π_u(y - u) v^n1 (1 - v)^n2) at the log odds `y`, from its definition."""
    log_p = log_expit(dependence * (y - u))
    log_q = log_expit(dependence * (u - y))
    log_tilt = discount * np.logaddexp(u / 2 + log_p / dependence, log_q / dependence - u / 2)
    count_terms = n1 * log_expit(y) + n2 * log_expit(-y)
    return np.log(dependence + discount) + log_p + log_q + log_tilt + count_terms


def discretize_log_odds(discount, dependence, u, n1, n2):
    """Return a uniform grid of log odds, the probability of each point, and the log integral."""
    step = min(0.1, 0.4 / dependence, 0.5 * np.sqrt(1 / max(n1, 1) + 1 / max(n2, 1)))
    half_range = 3.0 if min(n1, n2) > 1000 else 40 / dependence + 40 + abs(u)
    y = step * np.arange(-int(half_range / step), int(half_range / step))
    log_densities = compute_reference_log_density(discount, dependence, u, n1, n2, y)
    log_total = logsumexp(log_densities)
    return y, np.exp(log_densities - log_total), log_total + np.log(step)


def assert_frequencies(draws, probabilities):
    """Assert that hashable `draws` pass a chi-square test against the dict `probabilities`.

    Rare outcomes are pooled.
    """
    frequencies = Counter(draws)
    assert set(frequencies) <= set(probabilities)
    expected = frequencies.total() * np.array(list(probabilities.values()))
    observed = np.array([frequencies[outcome] for outcome in probabilities])
    is_rare = expected < 5
    if is_rare.any():
        expected = np.append(expected[~is_rare], expected[is_rare].sum())
        observed = np.append(observed[~is_rare], observed[is_rare].sum())
    assert chisquare(observed, expected).pvalue > 1e-3


def assert_means(draws, expected):
    """Assert that the means of independent `draws` are within 4 standard errors of `expected`."""
    draws = np.asarray(draws, dtype=float)
    standard_error = draws.std(axis=0) / np.sqrt(len(draws))
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - expected), 4 * standard_error + 1e-12)
