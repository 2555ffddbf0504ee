"""Stratified subsampling of the rows to draw."""

import numpy as np
from numpy.random import Generator

# The number of rows of each stratum that a subsample is guaranteed to include, at most.
_MAX_RESERVED_ROWS_PER_STRATUM = 50


def subsample_rows(strata: np.ndarray, max_rows: int, rng: Generator) -> np.ndarray:
    """Return at most `max_rows` row indices, in random order.

    `strata` has an integer for each row. Up to half of `max_rows` is reserved in equal parts for
    the strata, with at least one row each. The remainder is a simple random sample.
    """
    rows = rng.permutation(len(strata))
    if len(rows) <= max_rows:
        return rows
    stratum_sizes = np.bincount(strata)
    stratum_starts = np.cumsum(stratum_sizes) - stratum_sizes
    stratum_order = np.argsort(strata[rows], kind="stable")
    ranks_in_stratum = np.empty_like(rows)
    ranks_in_stratum[stratum_order] = np.arange(len(rows)) - stratum_starts.repeat(stratum_sizes)
    quota = max_rows // (2 * np.count_nonzero(stratum_sizes))
    is_reserved = ranks_in_stratum < np.clip(quota, 1, _MAX_RESERVED_ROWS_PER_STRATUM)
    selected_indices = np.argsort(~is_reserved, kind="stable")[:max_rows]
    return rows[np.sort(selected_indices)]


def format_row_count(plotted_count: int, total_count: int) -> str:
    """Return a caption such as "400 of 1,000 rows", or "400 rows" if the counts are equal."""
    if plotted_count == total_count:
        return f"{total_count:,} rows"
    return f"{plotted_count:,} of {total_count:,} rows"
