"""Model-free summaries of the rows: each column's histograms, and a binned subsample."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from sklearn_bpd._comparison.description import stack_measured_columns
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.table import Table
from sklearn_bpd._utils.scaling import sort_observed_values

# A histogram has this many edges at quantiles, and this many equally spaced ones.
_EDGE_COUNT = 64
# Bounds the subsample from which the edges are computed.
_MAX_EDGE_ROW_COUNT = 5000
# Bounds the subsample of the histograms, per group.
_MAX_HISTOGRAM_GROUP_ROW_COUNT = 20_000
# Bounds the elements of that subsample,
_MAX_HISTOGRAM_ELEMENT_COUNT = 1_000_000
# unless it would then have fewer rows than this.
_MIN_HISTOGRAM_ROW_COUNT = 2000
# The number of folds into which each group's subjects are divided.
_FOLD_COUNT = 8
# Bounds the rows of the binned subsample.
_MAX_BINNED_ROW_COUNT = 4000
# Bounds its elements,
_MAX_BINNED_ELEMENT_COUNT = 400_000
# unless it would then have fewer rows than this.
_MIN_BINNED_ROW_COUNT = 200
# Bounds a level's code, so that it fits in uint8.
_MAX_LEVEL_CODE = 250
# The number of quantile bins of a measured column in the binned subsample.
BIN_COUNT = 32
# The normal score of each bin. Bin 0 is for missing values, and has the score 0.
BIN_SCORES = np.append(0, ndtri((np.arange(BIN_COUNT) + 0.5) / BIN_COUNT)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Marginals:
    """Histograms for density plots, and a subsample for the model-free tests.

    Subjects are divided into folds, from which the variation between them can be estimated. Without
    subjects there is one fold.
    """

    bin_edges: np.ndarray  # (measured column, edge): sorted, and possibly with duplicates
    # (group, fold, measured column, bin): the first and last bins are beyond the edges
    histograms: np.ndarray
    # (row, column): a bin for each measured column, then a level for each categorical one. Both
    # start at 1, and 0 is a missing value.
    binned_rows: np.ndarray
    binned_row_samples: np.ndarray  # (row,): the sample of each binned row


def compute_marginals(
    table: Table, normal_scores: np.ndarray, design: Design, shuffled_rows: np.ndarray
) -> Marginals:
    """Return the histograms and the binned subsample of `table`.

    `normal_scores` has shape (row, measured column). `shuffled_rows` has row indices in random
    order.
    """
    values = stack_measured_columns(table)
    bin_edges = _compute_bin_edges(values[shuffled_rows[:_MAX_EDGE_ROW_COUNT]])
    histograms = _compute_histograms(values, table.sample, bin_edges, design, shuffled_rows)

    column_count = values.shape[1] + table.categorical.shape[1]
    row_count = 0
    if design.has_multiple_groups:
        row_count = max(_MAX_BINNED_ELEMENT_COUNT // column_count, _MIN_BINNED_ROW_COUNT)
        row_count = min(row_count, _MAX_BINNED_ROW_COUNT)
    rows = _select_balanced_rows(table.sample, shuffled_rows, row_count, design.sample_count)
    bins = np.nan_to_num(1 + np.minimum(ndtr(normal_scores[rows]) * BIN_COUNT, BIN_COUNT - 1))
    level_codes = np.minimum(table.categorical[rows] + 1, _MAX_LEVEL_CODE)
    binned_rows = np.hstack([bins, level_codes]).astype(np.uint8)
    return Marginals(bin_edges, histograms, binned_rows, table.sample[rows])


def _compute_bin_edges(values: np.ndarray) -> np.ndarray:
    """Return the (column, edge) quantiles of `values`, merged with equally spaced edges."""
    bin_edges = np.zeros((values.shape[1], 2 * _EDGE_COUNT))
    for column_index, column in enumerate(values.T):
        # Halving first prevents overflow.
        sorted_values = sort_observed_values(column / 2)
        if not len(sorted_values):
            continue
        quantiles = np.quantile(sorted_values, np.linspace(0, 1, _EDGE_COUNT), method="nearest")
        # The equally spaced edges exclude extreme outliers.
        lower, upper = quantiles[[2, -3]]
        padding = 3 * (upper - lower)
        start = max(sorted_values[0], lower - padding)
        stop = min(sorted_values[-1], upper + padding)
        uniform_edges = np.linspace(start, stop, _EDGE_COUNT)
        bin_edges[column_index] = 2 * np.sort(np.append(quantiles, uniform_edges))
    return bin_edges


def _compute_histograms(
    values: np.ndarray,
    row_samples: np.ndarray,
    bin_edges: np.ndarray,
    design: Design,
    shuffled_rows: np.ndarray,
) -> np.ndarray:
    """Return the (group, fold, column, bin) counts of a subsample of `values` (row, column).

    `row_samples` has each row's sample, and `bin_edges` has shape (column, edge).
    """
    column_count = values.shape[1]
    row_count = max(_MAX_HISTOGRAM_ELEMENT_COUNT // max(column_count, 1), _MIN_HISTOGRAM_ROW_COUNT)
    row_count = min(row_count, _MAX_HISTOGRAM_GROUP_ROW_COUNT * design.group_count)
    rows = _select_balanced_rows(row_samples, shuffled_rows, row_count, design.sample_count)
    samples = row_samples[rows]
    if design.has_subjects:
        fold_count = _FOLD_COUNT
        # Every sample has the same total weight.
        sample_sizes = np.bincount(samples, minlength=design.sample_count).clip(1)
        row_weights = (sample_sizes.mean() / sample_sizes)[samples]
    else:
        fold_count = 1
        row_weights = np.ones(len(rows))

    bin_count = bin_edges.shape[1] + 1
    sample_histograms = design.sample_group * fold_count + design.ranks_in_group % fold_count
    bin_offsets = sample_histograms[samples] * bin_count
    histogram_count = design.group_count * fold_count
    histograms = np.zeros((histogram_count, column_count, bin_count), dtype=np.float32)
    for column_index, column in enumerate(values[rows].T):
        column_edges = bin_edges[column_index]
        # A value on the last edge is not counted as beyond it.
        bins = np.searchsorted(column_edges, column, "right") - (column == column_edges[-1])
        observed_weights = row_weights * ~np.isnan(column)
        counts = np.bincount(bin_offsets + bins, observed_weights, histogram_count * bin_count)
        histograms[:, column_index] = counts.reshape(-1, bin_count)
    return histograms.reshape(design.group_count, fold_count, column_count, bin_count)


def _select_balanced_rows(
    row_samples: np.ndarray, shuffled_rows: np.ndarray, row_count: int, sample_count: int
) -> np.ndarray:
    """Return about `row_count` of `shuffled_rows`, with equal numbers per sample where possible.

    `row_samples` has each row's sample. The result is sorted by sample.
    """
    sample_sizes = np.bincount(row_samples[shuffled_rows], minlength=sample_count)
    quota = row_count / sample_count
    # Redistribute the unused quota of the small samples to the large ones.
    for _ in range(5):
        is_large = sample_sizes > quota
        if is_large.any():
            quota = (row_count - sample_sizes[~is_large].sum()) / is_large.sum()
    order = np.argsort(row_samples.astype(np.int16)[shuffled_rows], kind="stable")
    sample_starts = np.cumsum(sample_sizes) - sample_sizes
    ranks_in_sample = np.arange(len(shuffled_rows)) - sample_starts.repeat(sample_sizes)
    return shuffled_rows[order][ranks_in_sample < quota]
