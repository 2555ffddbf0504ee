"""Validation of frequency weights."""

from typing import Any

import numpy as np

from sklearn_bpd._input.index_alignment import align_to_rows
from sklearn_bpd._utils.validation import MAX_ROW_COUNT, validate_positive_array


def validate_sample_weight(X: Any, sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Return `sample_weight` as a non-negative float array of shape (`row_count`,), or None.

    A pandas series is aligned with the index of `X`, and a scalar is repeated for each row.
    """
    if sample_weight is None:
        return None
    aligned_weights = align_to_rows(X, sample_weight, "sample_weight")
    weights = validate_positive_array("sample_weight", aligned_weights, allow_zero=True)
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected ({row_count},).")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for all rows. At least one weight must be positive."
        )
    if weights.max() > MAX_ROW_COUNT:
        raise ValueError(
            f"sample_weight has the value {weights.max():g}, and the limit is "
            f"{MAX_ROW_COUNT:.0e}. A weight is the number of times that a row was observed."
        )
    return weights
