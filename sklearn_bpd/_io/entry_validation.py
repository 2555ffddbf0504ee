"""Validation of a file's entries against `ENTRIES`.

Compiled code does not check bounds, so a model with inconsistent arrays must never be returned.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from sklearn_bpd._input.column_checks import MAX_LEVEL_COUNT
from sklearn_bpd._io.entries import ENTRIES, ArrayEntry, Entries, JsonEntry
from sklearn_bpd._preprocessing.duplicates import MAX_REPLICATE_COUNT

# Maps each dimension to one of:
# - its length;
# - the range of allowed lengths, which the first array with that dimension narrows to one;
# - a list with the length for each array of a collection;
# - None, if arrays omit the axis.
type Dimensions = dict[str, Any]


def validate_entries(entries: Entries, *, has_data: bool) -> None:
    """Raise ValueError unless `entries` conform to `ENTRIES` and are consistent with each other.

    If `has_data` is False, the arrays are placeholders, and only shapes and dtypes are checked.
    """
    _validate_presence(entries)
    dimensions = _infer_dimensions(entries, has_data)
    for name, declaration in ENTRIES.items():
        value = entries[name]
        if value is None:
            continue
        if isinstance(declaration, JsonEntry):
            if not isinstance(value, declaration.value_type):
                raise ValueError(
                    f"{name} has type {type(value).__name__}, expected {declaration.value_type}."
                )
            continue
        for array, array_dimensions in _iterate_arrays(value, declaration, dimensions):
            _validate_shape_and_dtype(name, array, declaration, array_dimensions)
            if has_data:
                _validate_indices(name, array, declaration, array_dimensions)
    _validate_parameter_sizes(entries)


def _validate_presence(entries: Entries) -> None:
    """Raise ValueError for an unknown entry, a missing one, or an incomplete optional group."""
    if mismatched_names := entries.keys() ^ ENTRIES.keys():
        raise ValueError(f"The entries {sorted(mismatched_names)} are missing or unknown.")
    present_groups = {
        ENTRIES[name].optional_group for name, value in entries.items() if value is not None
    }
    for name, declaration in ENTRIES.items():
        if entries[name] is None and declaration.optional_group in {None, *present_groups}:
            raise ValueError(f"{name} is null, expected a value.")


def _infer_dimensions(entries: Entries, has_data: bool) -> Dimensions:
    """Return the dimensions that `ENTRIES` refers to, as `entries` determine or bound them."""
    return _infer_fit_dimensions(entries) | _infer_column_dimensions(entries, has_data)


def _infer_fit_dimensions(entries: Entries) -> Dimensions:
    """Return the dimensions that count rows, samples, clusters and draws."""
    row_count = len(entries["rows/leaf_labels"])
    sample_count = len(entries["design/sample_groups"])
    leaf_count = len(entries["leaves/components"])
    component_count = len(entries["splits/component_centers"])
    split_count = len(entries["splits/hyperplanes"])
    chain_count, draw_count, default_cluster_count = entries["chains/cluster_is_distinct"].shape
    if not 1 <= default_cluster_count <= leaf_count:
        raise ValueError(f"There are {default_cluster_count} clusters of {leaf_count} leaves.")
    max_replicate_count = max(row_count, MAX_REPLICATE_COUNT)
    return {
        "row": row_count,
        "uncertain_row": range(row_count + 1),
        # Rounding can add one replicate to each row, and an empty sample adds one row.
        "sampled_row": range(1, max_replicate_count + row_count + 2),
        "binned_row": range(10_000),
        "knot": range(2, 2 * max_replicate_count, 2),
        "sample": sample_count,
        "group": 1 if entries["design/groups"] is None else range(1, sample_count + 1),
        "subject": 1 if entries["design/subjects"] is None else range(1, sample_count + 1),
        # One fold, or eight with subjects.
        "fold": range(1, 9, 7),
        "cluster": len(entries["clusters/names"]),
        "default_cluster": default_cluster_count,
        "leaf": leaf_count,
        "novelty_leaf": range(1, leaf_count + 1),
        "merge": leaf_count - 1,
        "component": component_count,
        "paired_component": range(1, component_count + 1),
        "split": split_count,
        "split_leaf": component_count + split_count,
        "mixture_term": range(sys.maxsize),
        "unjittered_mixture_term": range(sys.maxsize),
        "chain": chain_count,
        "draw": draw_count,
        "saved_draw": range(1, draw_count + 1),
        "examined_draw": range(1, chain_count * draw_count + 1),
        "weight_draw": range(draw_count, 2000 + 2 * draw_count, draw_count),
    }


def _infer_column_dimensions(entries: Entries, has_data: bool) -> Dimensions:
    """Return the dimensions that count columns and their levels."""
    numeric_count = len(entries["schema/numeric_columns"])
    categorical_count = len(entries["schema/categorical_columns"])
    quantitative_count = numeric_count + len(entries["schema/count_columns"])
    continuous_count = len(entries["continuous/columns"])
    binary_count = len(entries["binary/columns"])
    noise_count = len(entries["noise/columns"])
    discrete_count = binary_count + len(entries["categorical/modeled_columns"])
    count_column_count = entries["counts/column_count"]
    novelty_feature_count = continuous_count + noise_count + count_column_count
    dimensions = {
        "feature": len(entries["schema/feature_names"]),
        "numeric": numeric_count,
        "categorical": categorical_count,
        "count_column": count_column_count,
        "quantitative": quantitative_count,
        **dict.fromkeys(("continuous", "binary", "redundant", "noise"), range(numeric_count + 1)),
        "regressor": continuous_count + binary_count + noise_count,
        "modeled_category": range(categorical_count + 1),
        "discrete": discrete_count,
        "encoded": continuous_count + discrete_count + count_column_count,
        "triangle": continuous_count * (continuous_count + 1) // 2,
        "pair": range(7),
        "level": [len(levels) for levels in entries["schema/category_levels"]],
        "modeled_level": (
            entries["categorical/level_counts"].tolist()
            if has_data
            else range(2, MAX_LEVEL_COUNT + 1)
        ),
        "novelty_feature": novelty_feature_count,
        # These two matrices may be stored as diagonals.
        "scatter_column": quantitative_count if entries["description/scatter"].ndim == 3 else None,
        "novelty_column": (
            novelty_feature_count if np.ndim(entries["novelty/covariance"]) == 2 else None
        ),
    }
    for prefix in ("mixture", "unjittered_mixture"):
        is_diagonal = entries[f"{prefix}/terms/packed_precisions"] is None
        dimensions[f"{prefix}_dof_column"] = continuous_count if is_diagonal else None
        dimensions[f"{prefix}_inflation_column"] = continuous_count if is_diagonal else 1
    return dimensions


def _iterate_arrays(
    value: Any, declaration: ArrayEntry, dimensions: Dimensions
) -> Iterator[tuple[np.ndarray, Dimensions]]:
    """Yield each array of the entry `value`, with the dimensions that apply to it."""
    if declaration.varying_dimension is None:
        yield value, dimensions
        return
    if not isinstance(value, list | dict):
        raise ValueError(f"Found a {type(value).__name__}, expected a list or dict of arrays.")
    arrays = value.values() if isinstance(value, dict) else value
    lengths = dimensions[declaration.varying_dimension]
    if isinstance(lengths, range):
        lengths = [lengths] * len(arrays)
    for array, length in zip(arrays, lengths, strict=True):
        yield array, dimensions | {declaration.varying_dimension: length}


def _validate_shape_and_dtype(
    name: str, array: np.ndarray, declaration: ArrayEntry, dimensions: Dimensions
) -> None:
    """Raise ValueError unless `array` matches `declaration`. Narrow the ranges in `dimensions`."""
    axes = [axis for axis in declaration.axes.split() if _get_length(axis, dimensions) is not None]
    for axis, length in zip(axes, array.shape, strict=False):
        allowed_lengths = _get_length(axis, dimensions)
        if isinstance(allowed_lengths, range) and length in allowed_lengths:
            dimensions[axis] = length
    expected_shape = tuple(_get_length(axis, dimensions) for axis in axes)
    if array.shape != expected_shape or array.dtype.kind not in declaration.dtype_kinds:
        raise ValueError(
            f"{name} has shape {array.shape} and dtype {array.dtype}, expected shape "
            f"{expected_shape} and a dtype of kind {declaration.dtype_kinds!r}."
        )


def _get_length(axis: str, dimensions: Dimensions) -> int | range | None:
    """Return the length of an `axis` such as "2", "leaf" or "component+1"."""
    if axis.isdigit():
        return int(axis)
    if axis.endswith("+1"):
        return dimensions[axis.removesuffix("+1")] + 1
    return dimensions[axis]


def _validate_indices(
    name: str, array: np.ndarray, declaration: ArrayEntry, dimensions: Dimensions
) -> None:
    """Raise ValueError if `array` is an array of indices, and one is out of range."""
    if declaration.index_into is None or array.size == 0:
        return
    valid_indices = range(declaration.min_index, dimensions[declaration.index_into])
    if int(array.min()) not in valid_indices or int(array.max()) not in valid_indices:
        raise ValueError(f"{name} has an index outside {valid_indices}.")


def _validate_parameter_sizes(entries: Entries) -> None:
    """Raise ValueError for a parameter that is larger than a covariance matrix of X."""
    column_count = len(entries["schema/feature_names"]) + len(entries["schema/design_columns"])
    for name, value in entries["parameters"].items():
        if isinstance(value, np.ndarray) and value.size > column_count**2:
            raise ValueError(
                f"The parameter {name} has {value.size} values, expected at most {column_count**2}."
            )
