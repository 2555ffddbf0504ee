"""Multiple testing corrections of p-values, and the intervals and directions reported with them."""

from functools import cache

import numpy as np
from scipy.stats import false_discovery_control


@cache
def list_group_pairs(group_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and the higher group index of every pair. This defines each `pair` axis."""
    first, second = np.triu_indices(group_count, 1)
    return first, second


def compute_q_values(p_values: np.ndarray) -> np.ndarray:
    """Return the Benjamini-Hochberg q-values, with all entries of `p_values` as one family."""
    if not p_values.size:
        return p_values
    return false_discovery_control(np.clip(p_values, 0, 1).ravel()).reshape(p_values.shape)


def compute_simes_p_value(p_values: np.ndarray) -> np.ndarray:
    """Return Simes's p-value for any effect along the last axis of `p_values`, ignoring NaN."""
    test_counts = np.sum(~np.isnan(p_values), axis=-1, keepdims=True)
    adjusted = np.sort(p_values, axis=-1) * test_counts / np.arange(1, p_values.shape[-1] + 1)
    return np.fmin.reduce(adjusted, axis=-1, initial=1.0)


def label_directions(
    differences: np.ndarray, adjusted_p_values: np.ndarray, fdr: float
) -> np.ndarray:
    """Return "up" or "down" for `differences`, or "unclear" where `adjusted_p_values` > `fdr`."""
    directions = np.where(differences > 0, "up", "down")
    return np.where(adjusted_p_values <= fdr, directions, "unclear").astype(object)


def compute_equal_tailed_interval(draws: np.ndarray, interval: float) -> np.ndarray:
    """Return the (2, ...) equal-tailed bounds of `draws` (draw, ...) at the level `interval`."""
    return np.quantile(draws, [(1 - interval) / 2, (1 + interval) / 2], axis=0)


def extend_interval(endpoints: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the (2, ...) `endpoints` of intervals, extended to include `means`.

    The mean of a very skewed distribution can be outside its equal-tailed interval.
    """
    return np.array([np.minimum(endpoints[0], means), np.maximum(endpoints[1], means)])
