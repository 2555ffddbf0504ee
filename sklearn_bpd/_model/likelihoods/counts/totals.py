"""The total of a row of counts, which must be estimated if the row has missing values."""

import numpy as np

from sklearn_bpd._utils.batching import iterate_batches
from sklearn_bpd._utils.numerics import TINY

# Bounds the number of multinomial profiles.
_MAX_PROFILE_COUNT = 32
# Below that bound, there is one more profile per this many rows.
_ROWS_PER_PROFILE = 20
# Bounds the number of rows to which the profiles are fitted.
_MAX_FIT_ROW_COUNT = 2048
# Iterations of hard-assignment EM.
_ITERATION_COUNT = 8


def fit_profiles(rows: np.ndarray) -> np.ndarray:
    """Fit a multinomial mixture to `rows` by hard EM; return its (profile, column) proportions.

    With a single profile, a missing value in a column that is large in only one population would
    bias the estimated total, and the rows that lack it would become a separate component.
    """
    rows = rows[:: 1 + len(rows) // _MAX_FIT_ROW_COUNT]
    is_observed = ~np.isnan(rows)
    counts = np.nan_to_num(rows)
    mean_counts = (counts.sum(axis=0) + 0.5) / (is_observed.sum(axis=0) + 1.0)
    profiles = mean_counts[None] / mean_counts.sum()
    profile_count = min(_MAX_PROFILE_COUNT, 1 + len(rows) // _ROWS_PER_PROFILE)
    assignments = np.arange(len(rows)) % profile_count
    for _ in range(_ITERATION_COUNT):
        membership = np.eye(profile_count)[assignments].T
        totals = np.nan_to_num(estimate_totals(rows, profiles))
        # One pseudo-observation of the mean row keeps every proportion positive.
        count_sums = membership @ counts + mean_counts
        total_sums = (membership * totals) @ is_observed + mean_counts.sum()
        profiles = count_sums / total_sums
        profiles /= profiles.sum(axis=1, keepdims=True)
        assignments, _ = _assign_profiles(rows, profiles)
    return profiles


def estimate_totals(rows: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Return the total of each of `rows`, or NaN for a row without observed values.

    An incomplete row's observed total is divided by the proportion of its observed columns in the
    most likely of `profiles`.
    """
    totals = rows.sum(axis=1)
    incomplete = np.flatnonzero(np.isnan(totals) & ~np.isnan(rows).all(axis=1))
    for batch in iterate_batches(len(incomplete), rows.shape[1] + len(profiles)):
        indices = incomplete[batch]
        _, observed_proportions = _assign_profiles(rows[indices], profiles)
        totals[indices] = np.nansum(rows[indices], axis=1) / observed_proportions
    return totals


def _assign_profiles(rows: np.ndarray, profiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's most likely profile, and the proportion of its observed columns in it."""
    counts = np.nan_to_num(rows)
    observed_proportions = np.maximum(~np.isnan(rows) @ profiles.T, TINY)
    log_likelihoods = counts @ np.log(profiles).T
    log_likelihoods -= counts.sum(axis=1, keepdims=True) * np.log(observed_proportions)
    assignments = log_likelihoods.argmax(axis=1)
    return assignments, observed_proportions[np.arange(len(rows)), assignments]
