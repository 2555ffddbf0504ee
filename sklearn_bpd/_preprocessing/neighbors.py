"""Detection of equal rows, and of rows that are adjacent on the grid of rounded values."""

import numpy as np

from sklearn_bpd._input.table import Table

# A column with at most this many distinct values is a grid of levels, if any value is repeated.
_MAX_LEVEL_COUNT = 12
# Any other grid has at least this many distinct values.
_MIN_GRID_VALUE_COUNT = 5
# Bounds the median ratio of the consecutive spacings of such a grid.
_MAX_SPACING_RATIO = 1.3
# The increment of the SplitMix64 generator.
_SPLITMIX_INCREMENT = 0x9E3779B97F4A7C15
# The shift and the multiplier of each round of the SplitMix64 finalizer.
_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def hash_rows(columns: list[np.ndarray]) -> np.ndarray:
    """Return a 64-bit hash of each row of `columns`: the sum of the hashes of the row's values."""
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column_index, column in enumerate(columns):
        hashes += _hash_values(column, column_index)
    return hashes


def has_no_duplicates(hashes: np.ndarray) -> bool:
    """Return whether no two of `hashes` are equal."""
    return bool(np.diff(np.sort(hashes)).all())


def sum_neighbor_weights(table: Table, weights: np.ndarray) -> np.ndarray:
    """Return, for each of the distinct rows of `table`, the summed `weights` of its neighbors.

    A neighbor differs by one grid step in one column. Columns that the others determine, such as
    a total or a unit conversion, are ignored, because they change with every step.
    """
    columns = table.list_columns()
    # Adding 0.0 converts -0.0 to 0.0, and category codes to floats.
    grids = [np.unique(column[~np.isnan(column)] + 0.0) for column in columns]
    hashes, key_columns = _find_key_columns(columns, grids)
    order = np.argsort(hashes)
    sorted_hashes = hashes[order]

    neighbor_weights = np.zeros(len(table))
    for column_index in key_columns:
        column = columns[column_index]
        grid = grids[column_index]
        if not _is_regular_grid(grid, len(table)):
            continue
        # Each pair of neighbors is found once, from the row with the lower value.
        next_grid_indices = np.searchsorted(grid, column) + 1
        rows = np.flatnonzero(next_grid_indices < len(grid))
        partial_hashes = hashes - _hash_values(column, column_index)
        next_values = grid[next_grid_indices[rows]]
        query_hashes = partial_hashes[rows] + _hash_values(next_values, column_index)
        matches = order[np.minimum(np.searchsorted(sorted_hashes, query_hashes), len(hashes) - 1)]
        is_found = hashes[matches] == query_hashes
        lower_rows = rows[is_found]
        upper_rows = matches[is_found]
        neighbor_weights[lower_rows] += weights[upper_rows]
        neighbor_weights[upper_rows] += weights[lower_rows]
    return neighbor_weights


def _find_key_columns(
    columns: list[np.ndarray], grids: list[np.ndarray]
) -> tuple[np.ndarray, list[int]]:
    """Find a minimal subset of `columns` that distinguishes all rows.

    Columns with more distinct values in `grids` are eliminated first. Returns the row hashes over
    the subset, and its column indices.
    """
    hashes = hash_rows(columns)
    key_columns = []
    for column_index in sorted(range(len(columns)), key=lambda index: -len(grids[index])):
        partial_hashes = hashes - _hash_values(columns[column_index], column_index)
        if has_no_duplicates(partial_hashes):
            hashes = partial_hashes
        else:
            key_columns.append(column_index)
    return hashes, key_columns


def _is_regular_grid(grid: np.ndarray, row_count: int) -> bool:
    """Return whether `grid` has levels, or even steps up to a smooth transformation.

    `grid` has the sorted distinct values of a column of `row_count` rows.
    """
    if len(grid) <= min(_MAX_LEVEL_COUNT, row_count - 1):
        return True
    if len(grid) < _MIN_GRID_VALUE_COUNT:
        return False
    # The columns are in the user's units, so a spacing may be far smaller than `TINY`.
    log_spacings = np.log(np.diff(grid / 2) + np.finfo(float).tiny)
    return bool(np.median(np.abs(np.diff(log_spacings))) < np.log(_MAX_SPACING_RATIO))


def _hash_values(column: np.ndarray, salt: int) -> np.ndarray:
    """Return the SplitMix64 hash of each value of `column`, seeded by `salt`.

    0.0 and -0.0 have the same hash, and so do all missing values.
    """
    bits = np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64)
    bits += np.uint64((salt + 1) * _SPLITMIX_INCREMENT % 2**64)
    for shift, multiplier in _SPLITMIX_ROUNDS:
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(multiplier)
    return bits
