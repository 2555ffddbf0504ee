"""Duplicate rows and frequency weights: how many replicates of each distinct row are modeled.

Rows that are tied because values are rounded carry information about the density, and all go to
the sampler. Replicates of an isolated row, which has no neighbor on the grid of values, would form
a component with zero variance, so most are omitted. In both cases the replicates carry the row's
total weight into every estimate and test.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from sklearn_bpd._input.table import Table
from sklearn_bpd._preprocessing.neighbors import has_no_duplicates, hash_rows, sum_neighbor_weights

# Large weights are scaled down to about this many replicates, or to the number of rows of X.
MAX_REPLICATE_COUNT = 200_000
# Fewer distinct rows are the levels of a design, and are not thinned.
_MIN_DISTINCT_ROW_COUNT = 20
# Bounds a row's replicates per unit of neighbor weight, if the table has duplicates.
_NEIGHBOR_FACTOR_WITH_DUPLICATES = 0.5
# The corresponding factor if random ties explain the repeated rows.
_NEIGHBOR_FACTOR_WITHOUT_DUPLICATES = 8.0
# A row may keep this many replicates regardless of its neighbors, if the table has duplicates.
_MIN_LIMIT_WITH_DUPLICATES = 1.0
# The corresponding number if random ties explain the repeated rows.
_MIN_LIMIT_WITHOUT_DUPLICATES = 3.0
# The typical number of duplicates is estimated from at least this many isolated rows.
_MIN_ISOLATED_ROW_COUNT = 10
# A row's weight is compared with this quantile of the weights of all rows.
_REFERENCE_WEIGHT_QUANTILE = 0.9
# Bounds the probability that an isolated row is repeated at random.
_MAX_TIE_PROBABILITY = 0.2
# The level of the binomial test for duplicates.
_SIGNIFICANCE_LEVEL = 1e-4


class Replicates(NamedTuple):
    """The rows that are modeled, and their relation to the rows of X."""

    table: Table  # its weights sum to those of X, and are None if all are 1
    indices: np.ndarray  # for each row of X, a row of `table`, or -1 if its weight is 0
    # For each row of `table`, its index, or that of the equal row of another sample that represents
    # it in the sampler.
    representatives: np.ndarray
    duplicate_count: int  # the rows of X that repeat an earlier one, or 0 if the ties are random


class _Entries(NamedTuple):
    """The rows of X with positive weight, grouped into entries: one distinct row in one sample."""

    table: Table  # one unweighted row per entry
    distinct_ids: np.ndarray  # ascending from 0, and equal for equal rows of different samples
    weights: np.ndarray  # the summed weight of each entry
    row_counts: np.ndarray  # the number of rows of X in each entry
    row_indices: np.ndarray  # the indices of those rows, concatenated over the entries

    @property
    def distinct_count(self) -> int:
        """The number of distinct rows over all samples."""
        return int(self.distinct_ids[-1] + 1)


def select_replicates(table: Table, keep_all: bool) -> Replicates:
    """Return the replicates of the rows of `table`, which are thinned unless `keep_all` is set.

    Repeating a row and giving it an integer weight lead to the same replicates.
    """
    weights = np.ones(len(table)) if table.weights is None else table.weights
    hashes = hash_rows(table.list_columns())
    if (weights == 1).all() and has_no_duplicates(hashes):
        row_indices = np.arange(len(table))
        return Replicates(replace(table, weights=None), row_indices, row_indices, 0)

    entries = _group_into_entries(table, hashes, weights)
    if keep_all or entries.distinct_count < _MIN_DISTINCT_ROW_COUNT:
        target_counts = entries.weights
        is_isolated = np.zeros(len(entries.table), dtype=bool)
        duplicate_count = 0
    else:
        target_counts, is_isolated, duplicate_count = _thin_entries(entries)
    scale_factor = min(max(MAX_REPLICATE_COUNT, len(table)) / target_counts.sum(), 1.0)
    replicate_counts = np.maximum(np.rint(target_counts * scale_factor), 1).astype(np.intp)
    return Replicates(
        _repeat_entries(entries, replicate_counts),
        _assign_rows_to_replicates(entries, replicate_counts, len(table)),
        _find_representatives(entries.distinct_ids, replicate_counts, is_isolated),
        duplicate_count,
    )


def _group_into_entries(table: Table, hashes: np.ndarray, weights: np.ndarray) -> _Entries:
    """Group the rows of `table` that have positive `weights` by their `hashes` and samples."""
    # Sorting by hash makes the result independent of the order of the rows of X.
    order = np.lexsort([table.sample, hashes])
    order = order[weights[order] > 0]
    is_new_row = np.append(True, np.diff(hashes[order]) != 0)
    is_new_sample = np.append(True, np.diff(table.sample[order]) != 0)
    starts = np.flatnonzero(is_new_row | is_new_sample)
    return _Entries(
        table=replace(table.take_rows(order[starts]), weights=None),
        distinct_ids=np.cumsum(is_new_row)[starts] - 1,
        weights=np.add.reduceat(weights[order], starts),
        row_counts=np.diff(starts, append=len(order)),
        row_indices=order,
    )


def _thin_entries(entries: _Entries) -> tuple[np.ndarray, np.ndarray, int]:
    """Test `entries` for duplicates, and limit their replicates.

    Returns each entry's fractional replicate count, a mask of the isolated entries (all False if
    the ties are random), and the number of duplicate rows in X.
    """
    distinct_ids = entries.distinct_ids
    relative_weights = entries.weights / min(np.median(entries.weights), 1.0)
    neighbor_weights = _compute_neighbor_weights(entries.table, distinct_ids, relative_weights)
    is_isolated = neighbor_weights == 0
    duplicate_count = 0
    if _has_excess_ties(distinct_ids, entries.row_counts, is_isolated):
        duplicate_count = len(entries.row_indices) - entries.distinct_count
    has_duplicates = _has_excess_ties(distinct_ids, relative_weights, is_isolated)
    target_counts = _compute_target_counts(
        distinct_ids, relative_weights, neighbor_weights, has_duplicates
    )
    return target_counts, is_isolated & has_duplicates, duplicate_count


def _compute_neighbor_weights(
    entry_table: Table, distinct_ids: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return, for each row of `entry_table`, the summed `weights` of the rows one grid step away.

    The result is infinite for a row that is plausible without neighbors.
    """
    distinct_table = entry_table.take_rows(np.flatnonzero(np.diff(distinct_ids, prepend=-1)))
    distinct_weights = np.bincount(distinct_ids, weights)
    neighbor_weights = sum_neighbor_weights(distinct_table, distinct_weights)

    # The repeated rows may be rounded to a coarser grid than the others.
    is_repeated = distinct_weights > 1
    if 1 < np.count_nonzero(is_repeated) < len(distinct_table):
        subset_weights = sum_neighbor_weights(
            distinct_table.take_rows(is_repeated), distinct_weights[is_repeated]
        )
        neighbor_weights[is_repeated] = np.maximum(neighbor_weights[is_repeated], subset_weights)
    neighbor_weights = neighbor_weights[distinct_ids]

    # So may the rows of one sample.
    if np.ptp(entry_table.sample) > 0:
        is_unexplained = (neighbor_weights == 0) & (weights > 2)
        for sample_index in np.unique(entry_table.sample[is_unexplained]):
            rows = np.flatnonzero(entry_table.sample == sample_index)
            subset_weights = sum_neighbor_weights(entry_table.take_rows(rows), weights[rows])
            neighbor_weights[rows] = np.maximum(neighbor_weights[rows], subset_weights)
    return np.where(_is_interior(entry_table), neighbor_weights, np.inf)


def _is_interior(table: Table) -> np.ndarray:
    """Return False for the rows of `table` that are 0, minimal or maximal in every column.

    Any number of such rows can be equal without being duplicates.
    """
    values = np.hstack([table.numeric, table.counts])
    if not values.size:
        return np.ones(len(table), dtype=bool)
    minima = np.fmin.reduce(values)
    maxima = np.fmax.reduce(values)
    return ((values > minima) & (values < maxima) & (values != 0)).any(axis=1)


def _has_excess_ties(distinct_ids: np.ndarray, counts: np.ndarray, is_isolated: np.ndarray) -> bool:
    """Return whether the `counts` of the isolated entries exceed 1 significantly often."""
    is_isolated_in_all_samples = np.bincount(distinct_ids, ~is_isolated) == 0
    isolated_counts = np.bincount(distinct_ids, counts)[is_isolated_in_all_samples]
    if np.sum(np.maximum(isolated_counts - 1, 0)) < 2:
        return False
    # A tie is less probable than a neighbor, because a row has several adjacent grid points.
    neighbor_fraction = 1 - len(isolated_counts) / (distinct_ids[-1] + 1)
    tie_probability = min(neighbor_fraction, _MAX_TIE_PROBABILITY)
    repeated_count = np.count_nonzero(isolated_counts > 1.5)
    p_value = bdtrc(repeated_count - 1, len(isolated_counts), tie_probability)
    return bool(p_value < _SIGNIFICANCE_LEVEL)


def _compute_target_counts(
    distinct_ids: np.ndarray,
    weights: np.ndarray,
    neighbor_weights: np.ndarray,
    has_duplicates: bool,
) -> np.ndarray:
    """Return each entry's fractional replicate count: `weights`, limited by `neighbor_weights`."""
    if has_duplicates:
        neighbor_factor = _NEIGHBOR_FACTOR_WITH_DUPLICATES
        min_limit = _MIN_LIMIT_WITH_DUPLICATES
    else:
        neighbor_factor = _NEIGHBOR_FACTOR_WITHOUT_DUPLICATES
        min_limit = _MIN_LIMIT_WITHOUT_DUPLICATES
    total_weights = np.bincount(distinct_ids, weights)[distinct_ids]
    is_isolated = neighbor_weights == 0
    typical_weight = reference_weight = 1.0
    if has_duplicates and np.count_nonzero(is_isolated) >= _MIN_ISOLATED_ROW_COUNT:
        typical_weight = np.median(weights[is_isolated])
        reference_weight = np.quantile(total_weights, _REFERENCE_WEIGHT_QUANTILE)
    # With the square root, a distant row with a far larger weight than the others can be a cluster.
    limits = np.maximum(np.floor(np.sqrt(total_weights / reference_weight)), min_limit)
    limits = np.maximum(limits, neighbor_factor * neighbor_weights / typical_weight)
    return weights * np.minimum(limits / total_weights, 1 / typical_weight)


def _repeat_entries(entries: _Entries, replicate_counts: np.ndarray) -> Table:
    """Return a table with `replicate_counts` rows per entry, which divide its weight equally."""
    entry_indices = np.arange(len(replicate_counts)).repeat(replicate_counts)
    weights = (entries.weights / replicate_counts)[entry_indices]
    is_unweighted = (weights == 1).all()
    return replace(
        entries.table.take_rows(entry_indices), weights=None if is_unweighted else weights
    )


def _assign_rows_to_replicates(
    entries: _Entries, replicate_counts: np.ndarray, row_count: int
) -> np.ndarray:
    """Return a replicate index for each of the `row_count` rows of X, or -1 if its weight is 0.

    The rows of an entry are assigned to its replicates in round-robin order.
    """
    row_counts = entries.row_counts
    first_rows = _compute_start_indices(row_counts).repeat(row_counts)
    first_replicates = _compute_start_indices(replicate_counts).repeat(row_counts)
    ranks = np.arange(len(entries.row_indices)) - first_rows
    indices = np.full(row_count, -1)
    indices[entries.row_indices] = first_replicates + ranks % replicate_counts.repeat(row_counts)
    return indices


def _find_representatives(
    distinct_ids: np.ndarray, replicate_counts: np.ndarray, is_isolated: np.ndarray
) -> np.ndarray:
    """Return the index of the replicate that represents each replicate in the sampler.

    If a row is isolated in several samples, the first replicates of those entries have a common
    representative. Every other replicate represents itself.
    """
    first_replicates = _compute_start_indices(replicate_counts)
    is_shared = is_isolated & (np.bincount(distinct_ids, is_isolated)[distinct_ids] > 1)
    first_entries = np.searchsorted(distinct_ids, distinct_ids[is_shared])
    representatives = np.arange(replicate_counts.sum())
    representatives[first_replicates[is_shared]] = first_replicates[first_entries]
    return representatives


def _compute_start_indices(lengths: np.ndarray) -> np.ndarray:
    """Return the start index of each of consecutive segments with the given `lengths`."""
    return np.cumsum(lengths) - lengths
