"""Averaging of several draws' predictive distributions into one mixture."""

import numpy as np

from sklearn_bpd._clustering.draws import Draws, select_evenly_spaced_indices
from sklearn_bpd._clustering.estimate import Estimate
from sklearn_bpd._clustering.matching import match_components
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._results.mixture import Mixture
from sklearn_bpd._utils.numerics import TINY

# The number of averaged draws is this constant divided by the square root of the row count.
_DRAW_COUNT_SCALE = 1200
# The lower bound on that quotient.
_MIN_DRAW_COUNT = 8
# The corresponding upper bound.
_MAX_DRAW_COUNT = 32
# Bounds the distributions of all averaged draws.
_MAX_DISTRIBUTION_COUNT = 600
# Bounds the elements of their random effects, or of their weights if there are no random effects.
_MAX_ELEMENT_COUNT = 4e6
# Added to each distribution's weight, to keep it positive.
_MIN_DISTRIBUTION_WEIGHT = 1e-200
# The lower bound on the weight of the new components in a sample.
_MIN_NOVEL_WEIGHT = 1e-12
# The corresponding upper bound. It leaves a positive weight for the clusters in an empty sample.
_MAX_NOVEL_WEIGHT = 1 - 1e-9
# If the sampler had only a subsample, each sample's weights are shrunk toward the pooled weights by
# this fraction.
_WEIGHT_SHRINKAGE = 0.2


def select_predictive_draws(draws: Draws, row_count: int) -> list[int]:
    """Return the indices of the `draws` whose snapshots are averaged, equally many in each chain.

    With a larger `row_count` the snapshots are more similar, so fewer are needed.
    """
    snapshot_draws = np.array(list(draws.snapshots)).reshape(draws.chain_count, -1)
    snapshot = draws.snapshots[snapshot_draws[0, 0]]
    draw_count = min(
        np.clip(_DRAW_COUNT_SCALE / np.sqrt(row_count), _MIN_DRAW_COUNT, _MAX_DRAW_COUNT),
        _MAX_DISTRIBUTION_COUNT / len(snapshot["weight"]),
        _MAX_ELEMENT_COUNT / snapshot.get("shift", snapshot["weight"]).size,
    )
    draws_per_chain = round(draw_count / draws.chain_count)
    selected = select_evenly_spaced_indices(snapshot_draws.shape[1], draws_per_chain)
    return snapshot_draws[:, selected].ravel().tolist()


def average_snapshots(
    draws: Draws,
    snapshots: dict[int, PredictiveParameters],
    estimate: Estimate,
    sample_sizes: np.ndarray,
    mean_weights: np.ndarray | None,
) -> Mixture:
    """Combine `snapshots`, by index in `draws`, into a mixture of the components of `estimate`.

    `sample_sizes` has each sample's row count. If the (component, sample) `mean_weights` over all
    draws are given, the components are scaled to them, because they have a much lower variance.
    """
    draw_proportions = []
    draw_parameters = []
    for index, (draw, snapshot) in enumerate(snapshots.items()):
        proportions, mean_row_weights = _match_distributions(draws, draw, estimate)
        # A row of the subsample represents more input rows in some components than in others.
        multipliers = np.append(1, np.maximum(mean_row_weights, 1))
        weights = snapshot["weight"] * multipliers[:, None] + _MIN_DISTRIBUTION_WEIGHT
        weights /= weights.sum(axis=0)
        if mean_weights is None:
            pooled_weights = weights @ sample_sizes / sample_sizes.sum()
            weights += _WEIGHT_SHRINKAGE * (pooled_weights[:, None] - weights)
        draw_proportions.append(proportions)
        draw_parameters.append(
            snapshot | {"weight": weights / len(snapshots), "draw": np.full(len(weights), index)}
        )

    parameters = {
        name: np.concatenate([snapshot[name] for snapshot in draw_parameters])
        for name in draw_parameters[0]
    }
    proportions = np.concatenate(draw_proportions)
    if mean_weights is None:
        weight_factors = np.ones((len(sample_sizes), proportions.shape[1]))
    else:
        snapshot_weights = parameters["weight"].T @ proportions + TINY
        weight_factors = _append_novel_weight(draws, mean_weights) / snapshot_weights
    return Mixture(parameters, proportions, weight_factors, sample_sizes)


def _match_distributions(
    draws: Draws, draw: int, estimate: Estimate
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (distribution, component) proportions of `draw` in the components of `estimate`.

    The first distribution is the base measure, and the last component represents new components.
    Also return, for each other distribution, the mean number of input rows that a row represents.
    """
    sample_proportions, _, mean_row_weights = match_components(
        draws, draw, draw + 1, estimate.labels, estimate.clusters
    )
    counts = draws.counts[draws.get_entry_slice(draw)]
    sample_fractions = counts / counts.sum(axis=1, keepdims=True)
    proportions = np.einsum("lcs,ls->lc", sample_proportions, sample_fractions)
    proportions = np.pad(proportions, [(1, 0), (0, 1)])
    # The sum is 0 for the base measure and for a distribution with no monitored row, otherwise 1.
    proportions[:, -1] = proportions.sum(axis=1) < 0.5
    return proportions, mean_row_weights


def _append_novel_weight(draws: Draws, mean_weights: np.ndarray) -> np.ndarray:
    """Return (sample, component) weights: the rescaled `mean_weights`, then the new components'."""
    # The base measure's weight is small and skewed, so it too is averaged over all draws.
    known_weights = np.add.reduceat(draws.weights, draws.offsets[:-1]).mean(axis=0)
    novel_weights = np.clip(1 - known_weights, _MIN_NOVEL_WEIGHT, _MAX_NOVEL_WEIGHT)[:, None]
    return np.hstack([mean_weights.T * (1 - novel_weights), novel_weights])
