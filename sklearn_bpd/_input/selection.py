"""Resolving the column names, indices and masks in the estimator's parameters to positions."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from sklearn_bpd._input.containers import Source


def find_column(source: Source, key: Any, parameter_name: str) -> int:
    """Return the position in `source` of the column whose name or index is `key`.

    Raise a ValueError that names `parameter_name` unless exactly one column matches.
    """
    column_names = source.column_names
    column_count = source.shape[1]
    if isinstance(key, bool | np.bool_) or not (np.isscalar(key) or isinstance(key, tuple)):
        raise ValueError(
            f"{parameter_name} must be a column name or index, not a {type(key).__name__}. "
            "Pass per-row labels to fit(X, sample_group=...) or sample_subject."
        )
    positions = {position for position, name in enumerate(column_names or []) if name == key}
    if isinstance(key, Integral) and -column_count <= int(key) < column_count:
        positions.add(int(key) % column_count)
    if len(positions) == 1:
        return positions.pop()
    if positions:
        raise ValueError(
            f"{parameter_name} has {key!r}, which is ambiguous: it matches the columns at "
            f"positions {sorted(positions)}. Give the columns of X distinct string names."
        )
    if column_names is not None:
        raise ValueError(
            f"{parameter_name} has {key!r}, which is not a column of X. Use an index below "
            f"{column_count} or one of {format_abbreviated_list(column_names, 20)}."
        )
    raise ValueError(
        f"{parameter_name} has {key!r}, but X has {column_count} columns without names. Use an "
        f"index below {column_count} or pass a data frame. A Pipeline preserves the names after "
        "set_output(transform='pandas')."
    )


def find_columns(
    source: Source, keys: Any, parameter_name: str, feature_positions: list[int]
) -> set[int]:
    """Return those of `feature_positions` in `source` that `keys` selects.

    `keys`, the value of `parameter_name`, is None, one or more names or indices, or a boolean mask
    over either all columns or only the features.
    """
    if keys is None:
        return set()
    keys = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]
    is_mask = bool(keys) and all(isinstance(key, bool | np.bool_) for key in keys)
    if not is_mask:
        positions = {find_column(source, key, parameter_name) for key in keys}
        return positions.intersection(feature_positions)
    column_count = source.shape[1]
    mask = [keys[position] for position in feature_positions] if len(keys) == column_count else keys
    if len(mask) != len(feature_positions):
        raise ValueError(
            f"{parameter_name} is a mask of length {len(mask)}, but X has {column_count} columns. "
            "Pass one entry for each column, or a list of names or indices."
        )
    return {
        position
        for position, is_selected in zip(feature_positions, mask, strict=True)
        if is_selected
    }


def format_abbreviated_list(values: list[Any], max_count: int = 5) -> str:
    """Return the first `max_count` of `values` as comma-separated text for an error message."""
    ellipsis = ", ..." if len(values) > max_count else ""
    return ", ".join(map(repr, values[:max_count])) + ellipsis
