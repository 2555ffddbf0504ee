"""Operations on label and weight arrays that the clustering modules share."""

import numpy as np

from sklearn_bpd._utils.numerics import TINY


def renumber_labels(labels: np.ndarray) -> np.ndarray:
    """Map `labels` to consecutive integers from 0, preserving their order."""
    return np.unique(labels, return_inverse=True)[1]


def build_indicator_matrix(labels: np.ndarray) -> np.ndarray:
    """Return the (element, label) one-hot encoding of `labels`."""
    return np.eye(labels.max() + 1)[labels]


def normalize_rows(weights: np.ndarray) -> np.ndarray:
    """Scale `weights` to sum to 1 along axis 1. An all-zero row stays zero."""
    return weights / (weights.sum(axis=1, keepdims=True) + TINY)
