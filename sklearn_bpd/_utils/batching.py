"""Splitting rows into batches, so that temporary arrays have a bounded size."""

from collections.abc import Iterator

# About 1 MB of float64, which fits in a core's cache.
BATCH_ELEMENT_COUNT = 1 << 17
# With fewer rows, the Python overhead of a batch would dominate on wide tables.
_MIN_BATCH_ROW_COUNT = 16


def iterate_batches(row_count: int, elements_per_row: float) -> Iterator[slice]:
    """Yield consecutive slices that cover `range(row_count)`.

    A batch has about `BATCH_ELEMENT_COUNT / elements_per_row` rows.
    """
    batch_size = max(int(BATCH_ELEMENT_COUNT / max(elements_per_row, 1)), _MIN_BATCH_ROW_COUNT)
    for start in range(0, row_count, batch_size):
        yield slice(start, min(start + batch_size, row_count))
