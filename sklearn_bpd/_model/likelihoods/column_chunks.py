"""Array layouts of the likelihoods whose columns are independent within a component.

A row is evaluated against a *block* of `WIDTH` slots at once, but a slot's cache is recomputed for
a *chunk* of `WIDTH` columns at once. Statistics are therefore indexed [slot, statistic, chunk,
lane], and caches [block, column, term, lane].
"""

import numpy as np

from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.simd import WIDTH, load, store


def pack_chunks(values: np.ndarray, padding: float) -> np.ndarray:
    """Copy `values` (..., column) to a (..., chunk, lane) array; unused lanes hold `padding`."""
    *leading_shape, column_count = values.shape
    chunk_count = simd.count_blocks(column_count)
    padded = np.full((*leading_shape, chunk_count * WIDTH), padding)
    padded[..., :column_count] = values
    return padded.reshape(*leading_shape, chunk_count, WIDTH)


def unpack_chunks(chunks: np.ndarray, column_count: int) -> np.ndarray:
    """Return `chunks` (..., chunk, lane) as a (..., `column_count`) array, without the padding."""
    padded = chunks.reshape(*chunks.shape[:-2], chunks.shape[-2] * WIDTH)
    return padded[..., :column_count]


@inner
def clear_statistics(statistics: np.ndarray, slot: int) -> None:
    """Set `statistics[slot]` to zero."""
    for statistic in range(statistics.shape[1]):
        for chunk in range(statistics.shape[2]):
            store(statistics, (slot, statistic, chunk), 0.0)


@inner
def add_statistics(
    statistics: np.ndarray, first_slot: int, second_slot: int, target_slot: int
) -> None:
    """Set `statistics[target_slot]` to the sum of those of `first_slot` and `second_slot`."""
    for statistic in range(statistics.shape[1]):
        for chunk in range(statistics.shape[2]):
            first = load(statistics, (first_slot, statistic, chunk))
            second = load(statistics, (second_slot, statistic, chunk))
            store(statistics, (target_slot, statistic, chunk), first + second)


@inline
def write_cache(terms: np.ndarray, cache: np.ndarray, slot: int, chunk: int) -> None:
    """Copy `terms` (term, column of the chunk) to the `cache` entries of `slot` and `chunk`."""
    block, lane = simd.locate_lane(slot)
    first_column = chunk * WIDTH
    for column_lane in range(min(WIDTH, cache.shape[1] - first_column)):
        for term in range(len(terms)):
            cache[block, first_column + column_lane, term, lane] = terms[term, column_lane]


@inline
def read_cache(terms: np.ndarray, cache: np.ndarray, slot: int, chunk: int) -> None:
    """Copy the `cache` entries of `slot` and `chunk` to `terms`, padded with zeros."""
    block, lane = simd.locate_lane(slot)
    first_column = chunk * WIDTH
    for term in range(len(terms)):
        store(terms, (term,), 0.0)
        for column_lane in range(min(WIDTH, cache.shape[1] - first_column)):
            terms[term, column_lane] = cache[block, first_column + column_lane, term, lane]
