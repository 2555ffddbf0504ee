"""Convergence diagnostics that compare the clusters from two halves of the chains.

They estimate whether another seed would give the same clusters.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_bpd._clustering.arrays import build_indicator_matrix
from sklearn_bpd._clustering.draws import Draws
from sklearn_bpd._clustering.estimate import Estimate, estimate_from_draws
from sklearn_bpd._clustering.matching import MatchedDraws
from sklearn_bpd._mcmc.diagnostics import compute_rhat_and_ess
from sklearn_bpd._utils.numerics import TINY

# Sampling continues until it reaches these three targets or exhausts its budget.
_TARGET_RHAT = 1.05
_TARGET_ESS = 150.0
TARGET_AGREEMENT = 0.9
# The adjusted Rand index that counts as converged. It is below the target, because a half has
# half the chains, so two halves differ by more than two seeds do.
MIN_AGREEMENT = 0.8
# Shorter chains never count as converged.
_MIN_DRAW_COUNT = 8


@dataclass(frozen=True, eq=False)
class Agreement:
    """The agreement between the clusters from two halves of the chains."""

    adjusted_rand_index: float  # the adjusted Rand index between the halves
    draw_count: int  # per chain
    reached_targets: bool  # whether all targets are met, so that more draws are unnecessary

    @property
    def converged(self) -> bool:
        """Whether the chains are long enough to compare, and their halves agree."""
        return self.adjusted_rand_index >= MIN_AGREEMENT and self.draw_count >= _MIN_DRAW_COUNT

    def format_warning_message(self) -> str:
        """Return the text of the `ConvergenceWarning`: the cause and the parameters to change."""
        if self.draw_count < _MIN_DRAW_COUNT:
            cause = (
                f"the chains are too short to compare, expected at least {_MIN_DRAW_COUNT} draws"
            )
        else:
            # Rounded down, so that a failing value is never shown as the threshold.
            shown_index = self.adjusted_rand_index // 0.01 / 100
            cause = (
                f"the adjusted Rand index between two halves of the chains is {shown_index:.2f}, "
                f"expected at least {MIN_AGREEMENT}"
            )
        suggested_length = max(5 * self.draw_count, 500)
        return (
            f"MCMC did not converge: {cause}. Increase n_draws (now {self.draw_count}). Try "
            f"n_burnin={suggested_length} and n_draws={suggested_length}, a larger n_chains, or "
            "fewer columns. Another random_state may give different clusters; diagnostics() shows "
            "which clusters are affected."
        )


def estimate_halves(
    estimate: Estimate, draws: Draws, merge_components: bool, is_jittered: bool
) -> list[Estimate]:
    """Recompute `estimate` from each half of the chains, or of the draws of a single chain."""
    draw_indices = estimate.draw_indices
    draws_per_chain = len(draw_indices) // draws.chain_count
    first_half_size = draws_per_chain * (draws.chain_count // 2) or len(draw_indices) // 2
    halves = np.split(draw_indices, [first_half_size]) if first_half_size else [draw_indices] * 2
    return [
        estimate_from_draws(estimate.rows, draws, half, merge_components, is_jittered)
        for half in halves
    ]


def assess_convergence(
    estimate: Estimate, draws: Draws, halves: list[Estimate], matched: MatchedDraws
) -> Agreement:
    """Compare the labels of the two `halves`, and the chains' cluster weights in `matched`."""
    row_weights = estimate.rows.row_weights
    weights = matched.weights.swapaxes(1, 2) @ build_indicator_matrix(estimate.clusters)
    if weights.shape[2] == 1:
        # The weight of a single cluster is always 1, so monitor its largest component instead.
        weights = np.maximum.reduceat(draws.weights, draws.offsets[:-1]).clip(max=0.998)
    traces = np.maximum(weights, 1 / row_weights.sum()).reshape(
        draws.chain_count, -1, weights[0].size
    )
    label_agreement = compute_adjusted_rand_index(
        halves[0].row_clusters, halves[1].row_clusters, row_weights
    )
    meets_targets = label_agreement >= TARGET_AGREEMENT and _has_target_precision(traces)
    return Agreement(label_agreement, traces.shape[1], meets_targets)


def _has_target_precision(traces: np.ndarray) -> bool:
    """Return whether all (chain, draw, quantity) `traces` meet the R-hat and ESS targets."""
    rhat, ess = compute_rhat_and_ess(traces)
    return bool(rhat.max() <= _TARGET_RHAT and ess.min() >= _TARGET_ESS)


def compute_cluster_stability(
    labels: np.ndarray, half_labelings: list[np.ndarray], row_weights: np.ndarray
) -> np.ndarray:
    """Return each cluster's F1 score with its best match, minimized over `half_labelings`."""
    best_f1_scores = []
    for half_labeling in half_labelings:
        table = _build_contingency_table(labels, half_labeling, row_weights)
        size_sums = table.sum(axis=0) + table.sum(axis=1, keepdims=True)
        best_f1_scores.append(np.max(2 * table / (size_sums + TINY), axis=1))
    return np.min(best_f1_scores, axis=0)


def compute_adjusted_rand_index(
    first_labels: np.ndarray, second_labels: np.ndarray, row_weights: np.ndarray
) -> float:
    """Return the adjusted Rand index between two labelings of rows with `row_weights`.

    The denominator has a lower bound. Without it, a few outliers beside one large cluster would
    make the index 0.
    """
    table = _build_contingency_table(first_labels, second_labels, row_weights)
    # The proportions of row pairs that are in one cluster in both labelings, and in each.
    joint_pairs = np.sum(table**2)
    second_pairs = np.sum(table.sum(axis=0) ** 2)
    first_pairs = np.sum(table.sum(axis=1) ** 2)
    mean_pairs = (second_pairs + first_pairs) / 2
    denominator = max(mean_pairs - second_pairs * first_pairs, 0.2 * min(second_pairs, first_pairs))
    return float(1 - (mean_pairs - joint_pairs) / denominator)


def _build_contingency_table(
    first_labels: np.ndarray, second_labels: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Return the proportion of `row_weights` for each (first label, second label)."""
    table = np.zeros((first_labels.max() + 1, second_labels.max() + 1))
    np.add.at(table, (first_labels, second_labels), row_weights / row_weights.sum())
    return table
