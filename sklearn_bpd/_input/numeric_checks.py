"""Rejecting numeric columns that are row indices or timestamps, or contain sentinel values."""

import re
from itertools import product

import numpy as np

from sklearn_bpd._input.column_errors import ColumnErrors
from sklearn_bpd._input.columns import drop_missing_values
from sklearn_bpd._input.containers import Source
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.scaling import find_empty_intervals, sort_observed_values

_KEEP_COLUMN_HINT = "If it is a measurement, add it to numeric_features."

# Bounds the number of rows that are inspected.
_MAX_INSPECTED_ROW_COUNT = 8192
# The approximate number of samples that are inspected individually in a large table.
_INSPECTED_SAMPLE_COUNT = 40

# The time channel and event counters of the FCS standard.
_ACQUISITION_NAME_PATTERN = re.compile(
    r"\s*(time|hdr-t|event[ _.]?(#|no|num(ber)?)?)\s*", re.IGNORECASE
)
# Channel names that identify a table as cytometry events.
_CHANNEL_NAME_PATTERN = re.compile(r"[FS]SC\b|(Cell|Event)_length|.*[\d)]D[di]$|(.*[ _])?CD\d")
# A time column with fewer distinct values is the time point of a study.
_MIN_ACQUISITION_VALUE_COUNT = 200

# Distinct integers are row numbers if independent draws would have at least this many ties.
_MIN_EXPECTED_TIE_COUNT = 12.0

# A sorted run with fewer distinct values is ignored.
_MIN_RUN_LENGTH = 20
# A nearly sorted column is exactly sorted at one of these strides.
_STRIDES = (1, 4, 16)
# Bounds the range of the logarithms of timestamps.
_MAX_LOG_TIMESTAMP_RANGE = 50.0
# Bounds the excess over 1 of a timestamp's quantile spacing in either tail, relative to the typical
# spacing. Sorted measurements exceed it.
_MAX_TAIL_SPACING_EXCESS = 1.5
# Bounds the excess over 1 of the product of the relative spacings in the two tails.
_MAX_TAIL_PRODUCT_EXCESS = 1.4

# A sentinel value occurs in at least this many of the inspected rows.
_MIN_SENTINEL_COUNT = 10
# It also occurs in at least this fraction of them.
_MIN_SENTINEL_FRACTION = 0.01
# The minimum distance of a sentinel from the other values, in multiples of their range.
_MIN_SENTINEL_DISTANCE = 100.0
# The same distance for a conventional missing-value code.
_MIN_MISSING_CODE_DISTANCE = 8.0
# Conventional missing-value codes: negative numbers, 99, 9.9, 998, 88, 77 and similar.
_MISSING_CODE_PATTERN = re.compile(r"-.*|(9\.?[789]|88|77).*")
# More distinct values than this are a population, however far they are from the other values.
_MAX_ISOLATED_VALUE_COUNT = 3


def check_measurements(
    source: Source, columns: dict[int, np.ndarray], row_samples: np.ndarray, errors: ColumnErrors
) -> None:
    """Record in `errors` the columns that are row numbers or timestamps, or contain a sentinel.

    `columns` maps positions in `source` to numeric values. `row_samples` has each row's sample.
    """
    if not columns:
        return
    row_stride = 1 + len(row_samples) // _MAX_INSPECTED_ROW_COUNT
    sample_rows, sample_starts = _subsample_rows_by_sample(row_samples, row_stride)
    acquisition_positions = _find_acquisition_columns(source)
    for position, column in columns.items():
        values = column[::row_stride]
        sorted_values = sort_observed_values(values)
        sample_values = list(map(drop_missing_values, np.split(column[sample_rows], sample_starts)))
        # Pauses in acquisition or shuffled events hide a timestamp's pattern, so the name is used.
        if (
            position in acquisition_positions
            and len(np.unique(sorted_values)) >= _MIN_ACQUISITION_VALUE_COUNT
        ):
            problem = (
                "looks like a cytometer's acquisition time or event number, not a marker. "
                f"Drop it. {_KEEP_COLUMN_HINT}"
            )
        elif _are_row_numbers([sorted_values]) or _are_row_numbers(sample_values):
            problem = (
                "looks like row numbers: its values are closely spaced integers without "
                f"duplicates. Drop it or make it the index. {_KEEP_COLUMN_HINT}"
            )
        elif _is_timestamp(drop_missing_values(values)) or _is_timestamp(
            np.concatenate(sample_values)
        ):
            problem = (
                "looks like a timestamp or row index: it changes monotonically with near-constant "
                f"increments. Drop it. {_KEEP_COLUMN_HINT}"
            )
        elif (sentinel := _find_sentinel(sorted_values)) is not None:
            problem = (
                f"contains {sentinel:.15g} in {np.sum(column == sentinel)} rows, far from all its "
                "other values. If that is a missing-value code, replace it with NaN. If it is a "
                "valid value, add the column to numeric_features."
            )
        else:
            continue
        errors.add_error(position, f"{source.format_column_name(position)} {problem}")


def _find_acquisition_columns(source: Source) -> set[int]:
    """Return the positions of time and event-counter names, if `source` has cytometry channels."""
    names = [str(name) for name in source.column_names or []]
    if not any(map(_CHANNEL_NAME_PATTERN.match, names)):
        return set()
    return {
        position for position, name in enumerate(names) if _ACQUISITION_NAME_PATTERN.fullmatch(name)
    }


def _subsample_rows_by_sample(
    row_samples: np.ndarray, row_stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """Select about one row in `row_stride`, evenly spaced within a subset of `row_samples`.

    Return the row indices, sorted by sample, and the offset of each sample after the first.
    """
    rows = np.arange(0, len(row_samples), row_stride)
    if row_stride > 1 and row_samples.max() > 0:
        # Striding over all samples would leave too few rows in each to detect an ordering.
        sample_stride = min(1 + row_samples.max() // _INSPECTED_SAMPLE_COUNT, row_stride)
        rows = np.flatnonzero(row_samples % sample_stride == 0)
    rows = rows[np.argsort(row_samples[rows].astype(np.int16), kind="stable")]
    rows = rows[:: 1 + len(rows) // _MAX_INSPECTED_ROW_COUNT]
    sample_starts = 1 + np.flatnonzero(np.diff(row_samples[rows]))
    return rows, sample_starts


def _are_row_numbers(subsets: list[np.ndarray]) -> bool:
    """Return whether each of `subsets` has distinct integers, although many ties are expected."""
    expected_tie_count = 0.0
    for values in subsets:
        if len(values) <= 1:
            continue
        if values[0] % 1 or (values % 1).any():
            return False
        # Halving and clipping prevent overflow.
        spacings = 2 * np.diff(np.sort(values) / 2).clip(max=1e300)
        if not spacings.all():
            return False
        expected_tie_count += len(spacings) / 2 / np.median(spacings)
    return expected_tie_count >= _MIN_EXPECTED_TIE_COUNT


def _is_timestamp(values: np.ndarray) -> bool:
    """Return whether `values` consist of long monotonic runs that are about uniformly distributed.

    Sorted measurements also are monotonic, but their distributions have tails of low density.
    """
    for stride, sign in product(_STRIDES, (1, -1)):
        # Halving prevents overflow in differences.
        runs = _find_sorted_runs(values[::stride] / 2 * sign)
        if not runs:
            continue
        # Runs with increasing medians are segments of a longer run, and any short segment of a
        # distribution is about uniform.
        run_medians = np.array([run[len(run) // 2] for run in runs])
        runs = _find_sorted_runs(run_medians) or runs
        if _has_uniform_spacing(runs):
            return True
        # A timestamp may have been transformed by log or arcsinh together with the other columns.
        may_be_logarithm = sign > 0 and all(
            run[-1] - run[0] < _MAX_LOG_TIMESTAMP_RANGE / 2 for run in runs
        )
        return may_be_logarithm and _has_uniform_spacing(
            [np.exp(2 * (run - run[-1])) for run in runs]
        )
    return False


def _find_sorted_runs(values: np.ndarray) -> list[np.ndarray]:
    """Return the long non-decreasing runs of `values` if they cover over half of it, else []."""
    run_starts = np.flatnonzero(values[1:] < values[:-1]) + 1
    if (len(run_starts) + 1) * _MIN_RUN_LENGTH > len(values):
        return []
    runs = [run for run in np.split(values, run_starts) if len(np.unique(run)) >= _MIN_RUN_LENGTH]
    return runs if sum(map(len, runs)) > len(values) / 2 else []


def _has_uniform_spacing(runs: list[np.ndarray]) -> bool:
    """Return whether the quantile spacing of `runs` is not much larger in the tails than inside."""
    run_lengths = np.array([len(run) for run in runs])
    probabilities = np.linspace(0.005, 0.995, 21)
    run_spacings = np.diff([np.quantile(run, probabilities) for run in runs])
    # The sum is zero for a run whose values are tied between the outermost quantiles.
    spacings = run_lengths @ (run_spacings / (run_spacings.sum(axis=1, keepdims=True) + TINY))
    # With few rows, a timestamp's spacings vary randomly, so the reference is their median. With
    # many rows it is a lower quantile, which excludes the empty intervals between clusters.
    standard_error = 1 / np.sqrt(run_lengths.sum())
    typical_spacing = np.quantile(spacings, min(0.2 + 3 * standard_error, 0.5))
    tolerance_factor = max(1.0, 12 * standard_error)
    lower_ratio, upper_ratio = spacings[[0, -1]] / max(typical_spacing, 1e-9)
    return (
        max(lower_ratio, upper_ratio) < 1 + _MAX_TAIL_SPACING_EXCESS * tolerance_factor
        and lower_ratio * upper_ratio < 1 + _MAX_TAIL_PRODUCT_EXCESS * tolerance_factor
    )


def _find_sentinel(sorted_values: np.ndarray) -> float | None:
    """Return a frequent value that is far from the other `sorted_values`, or None.

    Zero is a valid quantity, and is never a sentinel.
    """
    row_count = len(sorted_values)
    is_first_occurrence = np.append(True, sorted_values[1:] > sorted_values[:-1])[:row_count]
    first_indices = np.flatnonzero(is_first_occurrence)
    values = sorted_values[first_indices]
    frequencies = np.diff(first_indices, append=row_count)
    min_frequency = max(_MIN_SENTINEL_COUNT, _MIN_SENTINEL_FRACTION * row_count)
    is_candidate = (frequencies >= min_frequency) & (values != 0)
    if not is_candidate.any():
        return None
    sentinel_intervals, _ = find_empty_intervals(values, _MIN_SENTINEL_DISTANCE)
    code_intervals, _ = find_empty_intervals(
        values, _MIN_MISSING_CODE_DISTANCE, min_spacing_count=1
    )
    is_at_sentinel_distance = _flag_isolated_values(len(values), sentinel_intervals)
    is_at_code_distance = _flag_isolated_values(len(values), code_intervals)
    for index in np.flatnonzero(is_candidate & (is_at_sentinel_distance | is_at_code_distance)):
        if is_at_sentinel_distance[index] or _MISSING_CODE_PATTERN.fullmatch(f"{values[index]:g}"):
            return float(values[index])
    return None


def _flag_isolated_values(value_count: int, empty_intervals: np.ndarray) -> np.ndarray:
    """Return a mask of the `value_count` sorted distinct values that are in small segments.

    `empty_intervals` has the index of the value before each empty interval between segments.
    """
    segment_indices = np.searchsorted(empty_intervals, np.arange(value_count))
    segment_sizes = np.bincount(segment_indices)
    is_small = (segment_sizes <= _MAX_ISOLATED_VALUE_COUNT) & (segment_sizes < segment_sizes.max())
    return is_small[segment_indices]
