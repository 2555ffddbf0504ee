"""Copying columns into the blocks of a `Table`, and validating their elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_bpd._input.column_errors import ColumnErrors
from sklearn_bpd._input.columns import NUMBER_TYPES, Column, Labels, has_only_python_numbers
from sklearn_bpd._input.containers import Source
from sklearn_bpd._input.label_text import warn_case_variants
from sklearn_bpd._utils.batching import iterate_batches

# Bounds the column count from which the batch size is computed when a block is filled. Each column
# of a batch is one NumPy call, whose overhead would dominate in the short batches of a wide table.
_MAX_BATCH_COLUMN_COUNT = 128


def read_usable_block(
    read_block: Callable[[Source, list[int]], np.ndarray],
    source: Source,
    positions: list[int],
    errors: ColumnErrors,
) -> tuple[list[int], np.ndarray]:
    """Return those of `positions` in `source` that `read_block` accepts, and their block.

    Record the error of each rejected column in `errors`.
    """
    positions = errors.select_usable(positions)
    try:
        return positions, read_block(source, positions)
    except ValueError:
        for position in positions:
            with errors.collect_error(position):
                read_block(source, [position])
    positions = errors.select_usable(positions)
    return positions, read_block(source, positions)


def read_numeric_block(source: Source, positions: list[int]) -> np.ndarray:
    """Return the columns of `source` at `positions` as a float64 block. Reject infinite values."""
    block = _gather_numbers(source, positions)
    hint = (
        "Infinity is not supported: replace it with NaN, which marks a missing value, or with a "
        "finite value."
    )
    _check_elements(np.isinf, block, source, positions, hint)
    return block


def read_count_block(source: Source, positions: list[int]) -> np.ndarray:
    """Return the columns of `source` at `positions` as a float64 block of non-negative integers."""
    block = read_numeric_block(source, positions)
    hint = (
        "A count cannot be negative or fractional: pass raw counts with NaN for missing values, or "
        "remove the column from count_features."
    )
    _check_elements(_is_invalid_count, block, source, positions, hint)
    return block


def read_categorical_block(
    source: Source, positions: list[int], levels: list[list[Any]]
) -> np.ndarray:
    """Return the columns of `source` at `positions` as an int32 block of indices into `levels`.

    `levels` has the levels of each column in fit. A missing or unknown value gets the index -1.
    """
    block = np.empty((source.shape[0], len(positions)), dtype=np.int32)
    for block_column, (position, column_levels) in enumerate(zip(positions, levels, strict=True)):
        column = source.open_column(position)
        labels = column.read_labels()
        block[:, block_column] = labels.find_indices_in(column_levels)
        warn_case_variants(
            column.display_name, labels.find_unknown_values(column_levels), column_levels
        )
        if column_levels and block[:, block_column].max() < 0:
            _check_label_type(column, labels, column_levels)
    return block


def _check_label_type(column: Column, labels: Labels, levels: list[Any]) -> None:
    """Raise ValueError if `labels` are numeric and the fitted `levels` are not, or the reverse.

    Otherwise "1" would be treated as an unknown level of a `column` that had 1 in fit.
    """
    values = labels.list_observed_values()
    levels_are_numbers = {isinstance(level, NUMBER_TYPES) for level in levels}
    values_are_numbers = {isinstance(value, NUMBER_TYPES) for value in values}
    if values and levels_are_numbers.isdisjoint(values_are_numbers):
        raise ValueError(
            f"{column.display_name} contains values such as {values[0]!r}, but in fit it had "
            f"categories such as {levels[0]!r}. Convert it to the type that it had in fit."
        )


def _gather_numbers(source: Source, positions: list[int]) -> np.ndarray:
    """Return the columns of `source` at `positions` as a C-ordered float64 array.

    If the input already is that array, return a read-only view. Otherwise copy in batches of rows,
    which stay in the CPU cache.
    """
    row_count, column_count = source.shape
    array = source.array
    if not positions:
        return np.empty((row_count, 0))
    batches = iterate_batches(row_count, min(len(positions), _MAX_BATCH_COLUMN_COUNT))
    if array is not None and array.dtype.kind in "fiub":
        has_all_columns = len(positions) == column_count
        if has_all_columns and array.dtype == np.float64 and array.flags.c_contiguous:
            view = array.view()
            view.flags.writeable = False
            return view
        block = np.empty((row_count, len(positions)))
        for batch in batches:
            block[batch] = array[batch, positions]
        return block
    if array is not None and array.dtype == object:
        elements = array.take(positions, axis=1)
        if has_only_python_numbers(elements):
            return elements.astype(np.float64, order="C")
    columns = [source.open_column(position).read_numbers() for position in positions]
    block = np.empty((row_count, len(positions)))
    for batch in batches:
        for block_column, values in enumerate(columns):
            block[batch, block_column] = values[batch]
    return block


def _is_invalid_count(values: np.ndarray) -> np.ndarray:
    return (values < 0) | (np.floor(values) < values)


def _check_elements(
    is_invalid: Callable[[np.ndarray], np.ndarray],
    block: np.ndarray,
    source: Source,
    positions: list[int],
    hint: str,
) -> None:
    """Raise ValueError with `hint` for the first element of `block` that `is_invalid` flags.

    `block` contains the columns of `source` at `positions`.
    """
    for batch in iterate_batches(*block.shape):
        invalid_mask = is_invalid(block[batch])
        if invalid_mask.any():
            batch_row, block_column = np.argwhere(invalid_mask)[0]
            row = batch.start + batch_row
            display_name = source.format_column_name(positions[block_column])
            raise ValueError(
                f"{display_name} contains {block[row, block_column]} in row {row}. {hint}"
            )
