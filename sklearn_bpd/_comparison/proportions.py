"""Differential abundance: the clusters' proportions in each group, and their differences."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sklearn_bpd._comparison.p_values import (
    compute_equal_tailed_interval,
    compute_q_values,
    compute_simes_p_value,
    extend_interval,
    label_directions,
    list_group_pairs,
)
from sklearn_bpd._comparison.z_scores import convert_z_to_p, score_two_proportions

# The number of draws of the mean proportions in a design with subjects.
PROPORTION_DRAW_COUNT = 4000
# The prior pseudocount of each population in each group, in rows.
PRIOR_PSEUDOCOUNT = 1 / 3
# Bounds the proportions in a ratio, which is therefore at most about 2**40.
_MIN_PROPORTION = 1e-12
# A reference cluster's log ratio is within this many standard errors of the median log ratio.
_MAX_REFERENCE_Z_SCORE = 2.0


@dataclass(frozen=True, eq=False)
class Proportions:
    """Each cluster's proportion of each group, and the tests between pairs of groups."""

    means: np.ndarray  # (cluster, group)
    draws: np.ndarray  # (draw, cluster, group)
    p_values: np.ndarray  # (cluster, pair)

    @property
    def differences(self) -> np.ndarray:
        """The (cluster, pair) differences of the means."""
        first, second = list_group_pairs(self.means.shape[1])
        return self.means[:, second] - self.means[:, first]

    def compute_cluster_p_values(self) -> np.ndarray:
        """Return each cluster's p-value for a difference between any two groups."""
        return compute_simes_p_value(self.p_values)

    def compute_mean_intervals(self, interval: float) -> np.ndarray:
        """Return the (2, cluster, group) bounds of the means, with the probability `interval`."""
        return extend_interval(compute_equal_tailed_interval(self.draws, interval), self.means)

    def select_top_differences(self, fdr: float) -> np.ndarray:
        """Return each cluster's difference with the smallest p-value.

        Pairs with the reference group take precedence if they are significant at `fdr`.
        """
        first, _ = list_group_pairs(self.means.shape[1])
        is_preferred = (first == 0) & (compute_q_values(self.p_values) <= fdr)
        is_candidate = is_preferred | ~is_preferred.any(axis=1, keepdims=True)
        pair_indices = np.where(is_candidate, self.p_values, np.inf).argmin(axis=1)
        return self.differences[np.arange(len(pair_indices)), pair_indices]

    def estimate_pair_effects(self, pair: int, interval: float) -> dict[str, np.ndarray]:
        """Return the difference and the log2 ratio for the pair of groups with the index `pair`.

        Each is a (3, cluster) array of the estimate and its bounds at the level `interval`.
        """
        first, second = (groups[pair] for groups in list_group_pairs(self.means.shape[1]))
        endpoints = compute_equal_tailed_interval(
            self.draws[..., second] - self.draws[..., first], interval
        )
        return {
            "difference": np.array([self.means[:, second] - self.means[:, first], *endpoints]),
            "log2_ratio": _summarize_draws(self._compute_log_ratios(first, second), interval),
        }

    def estimate_effects(
        self, interval: float, include_relative: bool = True
    ) -> dict[str, np.ndarray]:
        """Return the (cluster, pair) effects and their bounds at `interval`, by column name.

        If `include_relative` is set, they include log2_relative.
        """
        columns: dict[str, list[np.ndarray]] = {}
        # There may be thousands of pairs, so only one has its draws in memory at a time.
        for pair, groups in enumerate(zip(*list_group_pairs(self.means.shape[1]), strict=True)):
            effects = self.estimate_pair_effects(pair, interval)
            # An interval excludes 0 only where the test does, which may use more evidence.
            includes_zero = self.p_values[:, pair] > 1 - interval
            for estimate, lower, upper in effects.values():
                lower[:], upper[:] = extend_interval(np.array([lower, upper]), estimate)
                lower[includes_zero & (lower > 0)] = 0.0
                upper[includes_zero & (upper < 0)] = 0.0
            if include_relative:
                relative_draws = _subtract_reference_mean(self._compute_log_ratios(*groups))
                effects["log2_relative"] = _summarize_draws(relative_draws, interval)
            for name, effect in effects.items():
                for suffix, values in zip(("", "_low", "_high"), effect, strict=True):
                    columns.setdefault(name + suffix, []).append(values)
        return {name: np.column_stack(values) for name, values in columns.items()}

    def _compute_log_ratios(self, first: int, second: int) -> np.ndarray:
        """Return the (draw, cluster) log2 ratios of the group `second` to the group `first`."""
        proportions = np.maximum(self.draws[..., [first, second]], _MIN_PROPORTION)
        return np.log2(proportions[..., 1] / proportions[..., 0])

    def build_table(
        self, cluster_names: list[Any], group_labels: list[Any], interval: float, fdr: float
    ) -> pd.DataFrame:
        """Return the table of `compare()`, with a row for each cluster and pair of groups.

        `interval` is the level of the intervals, and `fdr` the threshold for a direction.
        """
        first, second = list_group_pairs(len(group_labels))
        key_columns = {
            "cluster": [name for name in cluster_names for _ in first],
            "group": [group_labels[group] for group in second] * len(cluster_names),
            "against": [group_labels[group] for group in first] * len(cluster_names),
        }
        columns = self.estimate_effects(interval)
        columns["p_value"] = self.p_values
        columns["q_value"] = compute_q_values(self.p_values)
        columns["direction"] = label_directions(self.differences, columns["q_value"], fdr)
        return pd.DataFrame(
            key_columns | {name: values.ravel() for name, values in columns.items()}
        )


def estimate_sample_proportions(weight_draws: np.ndarray, soft_counts: np.ndarray) -> Proportions:
    """Return the proportions and their tests for a design in which each group is one sample.

    A difference must be significant both in the (draw, cluster, group) `weight_draws`, which
    include the uncertainty of the labels, and in an exact test of the (cluster, group)
    `soft_counts`, which is valid for small counts.
    """
    first, second = list_group_pairs(weight_draws.shape[2])
    group_sizes = soft_counts.sum(axis=0)
    count_z_scores = score_two_proportions(
        soft_counts[:, first], group_sizes[first], soft_counts[:, second], group_sizes[second]
    )
    p_values = convert_z_to_p(np.minimum(_score_draws(weight_draws), count_z_scores))

    # The draws may be skewed, and their intervals must exclude 0 wherever the test does.
    for pair, (first_group, second_group) in enumerate(zip(first, second, strict=True)):
        clusters = np.flatnonzero(p_values[:, pair] < 0.5)
        if len(clusters):
            first_draws = weight_draws[:, clusters, first_group]
            second_draws = weight_draws[:, clusters, second_group]
            tail_probabilities = 1 - np.abs(np.sign(second_draws - first_draws).mean(axis=0))
            tail_probabilities += (tail_probabilities > 0) * 2 / len(weight_draws)
            p_values[clusters, pair] = np.maximum(p_values[clusters, pair], tail_probabilities)
    return Proportions(weight_draws.mean(axis=0), weight_draws, np.minimum(p_values, 1.0))


def _score_draws(weight_draws: np.ndarray) -> np.ndarray:
    """Return the (cluster, pair) z-scores of `weight_draws`, on the arcsine square root scale."""
    first, second = list_group_pairs(weight_draws.shape[2])
    angles = np.arcsin(np.sqrt(np.minimum(weight_draws, 1.0)))
    means = angles.mean(axis=0)
    deviations = np.moveaxis(angles - means, 0, 2)
    covariances = deviations @ deviations.mT / len(weight_draws)
    variance_sums = covariances[:, first, first] + covariances[:, second, second]
    variances = variance_sums - 2 * covariances[:, first, second]
    return np.abs(means[:, second] - means[:, first]) / (np.sqrt(np.abs(variances)) + 1e-6)


def _summarize_draws(draws: np.ndarray, interval: float) -> np.ndarray:
    """Return the median of `draws` (draw, ...), and its equal-tailed bounds at `interval`."""
    return np.quantile(draws, [0.5, (1 - interval) / 2, (1 + interval) / 2], axis=0)


def _subtract_reference_mean(log_ratios: np.ndarray) -> np.ndarray:
    """Return `log_ratios` (draw, cluster) minus their weighted mean over the reference clusters.

    The reference clusters are those whose log ratio is consistent with the median.
    """
    lower, upper = compute_equal_tailed_interval(log_ratios, 0.68)
    estimates = (lower + upper) / 2
    standard_errors = (upper - lower) / 2 + 1e-9
    distances = np.abs(estimates - np.median(estimates))
    max_distances = np.maximum(_MAX_REFERENCE_Z_SCORE * standard_errors, distances.min() + 1e-9)
    is_reference = distances <= max_distances
    # Inverse-variance weights are capped at the median, so that no cluster dominates.
    weights = is_reference / np.maximum(standard_errors, np.median(standard_errors)) ** 2
    return log_ratios - (log_ratios @ (weights / weights.sum()))[:, None]
