"""Division by a count or weight sum that is zero for an empty sample, leaf or cluster."""

import numpy as np

from sklearn_bpd._utils.numerics import TINY


def divide_safely(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator` for a non-negative `denominator`, with 0 for 0 / 0."""
    return numerator / (denominator + TINY)
