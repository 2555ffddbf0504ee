"""The total variation distance between two groups, and the global test of any difference.

The model-based distance omits differences that the model cannot represent. So a held-out
classifier provides a lower bound.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sklearn_bpd._comparison.changes import Changes
from sklearn_bpd._comparison.classifier import cross_validate_youden_index
from sklearn_bpd._comparison.leaf_statistics import LeafStatistics
from sklearn_bpd._comparison.p_values import (
    compute_equal_tailed_interval,
    compute_simes_p_value,
    list_group_pairs,
)
from sklearn_bpd._comparison.permutation import compute_permutation_p_value
from sklearn_bpd._comparison.proportions import Proportions

# The permutation test uses a subsample, and its p-value has a lower bound. The tests of the summary
# table supplement it. Their p-value is multiplied by this, to keep the minimum nearly uniform.
_SUMMARY_P_VALUE_FACTOR = 50


def find_most_different_groups(proportions: Proportions) -> tuple[int, int]:
    """Return the indices of the two groups whose cluster `proportions` differ most."""
    pair = np.abs(proportions.differences).sum(axis=0).argmax()
    first, second = list_group_pairs(proportions.means.shape[1])
    return int(first[pair]), int(second[pair])


def estimate_distance(
    proportions: Proportions,
    changes: Changes,
    density_distances: np.ndarray | None,
    interval: float,
) -> pd.Series:
    """Return the most different groups' distance, its `interval`, and the global p-value.

    `density_distances` has draws of the distance between the densities of the two groups of
    `find_most_different_groups`. If it is None, the distance is between their `proportions`.
    """
    first, second = find_most_different_groups(proportions)
    # The multiples of a standard error that give (estimate, lower bound, upper bound).
    normal_quantiles = ndtri((1 + interval) / 2) * np.array([0, -1, 1])
    if density_distances is None:
        differences = proportions.draws[..., second] - proportions.draws[..., first]
        distance_draws = np.abs(differences).sum(axis=1) / 2
        estimate = np.array(
            [distance_draws.mean(), *compute_equal_tailed_interval(distance_draws, interval)]
        )
    else:
        mean_distance = density_distances.mean()
        soft_counts = changes.statistics.soft_counts @ changes.cluster_indicators
        group_sizes = soft_counts.sum(axis=1)[[first, second]] + 1
        # Few draws can underestimate the uncertainty, which is at least the rows' sampling error.
        sampling_error = np.sqrt(max(1 - mean_distance**2, 0) * np.sum(1 / group_sizes)) / 2
        estimate = mean_distance + max(density_distances.std(), sampling_error) * normal_quantiles

    classifier_distance, standard_error = _estimate_classifier_distance(
        changes.statistics, first, second
    )
    if classifier_distance - standard_error > estimate[0]:
        estimate = classifier_distance + standard_error * normal_quantiles
    values = [*estimate.clip(0, 1), _compute_global_p_value(proportions, changes)]
    return pd.Series(values, ["distance", "distance_low", "distance_high", "p_value"])


def _compute_global_p_value(proportions: Proportions, changes: Changes) -> float:
    """Return the p-value for any difference between any of the groups."""
    statistics = changes.statistics
    abundance_p_value = compute_simes_p_value(proportions.p_values.ravel())
    state_p_value = compute_simes_p_value(changes.compute_cluster_p_values())
    summary_p_value = float(min(abundance_p_value, state_p_value))
    permutation_p_value = compute_permutation_p_value(
        statistics.marginals, statistics.measured_column_count, statistics.design
    )
    return min(permutation_p_value, _SUMMARY_P_VALUE_FACTOR * summary_p_value)


def _estimate_classifier_distance(
    statistics: LeafStatistics, first: int, second: int
) -> tuple[float, float]:
    """Return the held-out Youden's J of group `first` against `second`, and its standard error."""
    design = statistics.design
    marginals = statistics.marginals
    row_groups = design.sample_group[marginals.binned_row_samples]
    rows = np.flatnonzero((row_groups == first) | (row_groups == second))
    if design.subjects is None:
        fold_keys = rows
    else:
        # A subject is in one fold only. Otherwise the classifier could memorize its group.
        subject_ranks = np.zeros(len(design.subjects), dtype=np.intp)
        subject_ranks[design.sample_subject] = design.ranks_in_group + 1
        fold_keys = subject_ranks[design.sample_subject[marginals.binned_row_samples[rows]]]
    return cross_validate_youden_index(
        marginals.binned_rows[rows],
        is_second_group=row_groups[rows] == second,
        is_first_fold=fold_keys % 2 == 0,
        measured_column_count=statistics.measured_column_count,
    )
