"""Reading the arguments of `compare_counts`, and rejecting tables that are not counts."""

import re
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from sklearn_bpd._input.column_errors import ColumnErrors
from sklearn_bpd._input.column_names import check_column_names, is_stored_index
from sklearn_bpd._input.columns import Column, Labels
from sklearn_bpd._input.containers import Source, open_source, open_vector
from sklearn_bpd._input.design import RowLabels
from sklearn_bpd._input.groups import is_single_label, read_required_labels
from sklearn_bpd._input.index_alignment import align_series
from sklearn_bpd._input.label_text import find_label_indices
from sklearn_bpd._input.selection import format_abbreviated_list
from sklearn_bpd._utils.validation import validate_positive_array

_LAYOUT_MESSAGE = "counts must have one row for each sample and one column for each cluster"
_TRANSPOSED_MESSAGE = f"counts looks transposed: {_LAYOUT_MESSAGE}. Pass counts.T."
_INDEX_NAME_PATTERN = re.compile(r"index|level_0|row[ _.]?(names?|n(umbe)?r|id)?", re.IGNORECASE)
_TOTAL_NAME_PATTERN = re.compile(
    r"(.*[ _.])?(total|sum)s?([ _.].*)?|all|n?[ _.]?cells", re.IGNORECASE
)
_COUNT_NAME_PATTERN = re.compile(
    r"(cell[ _.]?)?counts?|n|n[ _.]?cells|freq|value|size|len", re.IGNORECASE
)
# With fewer rows, the counts of a rare cluster can be 0, 1, 2, ... or all equal by coincidence.
_MIN_PATTERN_ROW_COUNT = 6
# The numeric columns of a long-format table are the cluster, the count, and possibly a proportion.
_MAX_LONG_FORMAT_COLUMN_COUNT = 3
# Without subjects, a cluster column of a long-format table repeats each value at least this often.
_MIN_LONG_FORMAT_SAMPLE_COUNT = 4


class CountTable(NamedTuple):
    """The validated arguments of `compare_counts`."""

    counts: np.ndarray  # (cluster, row of the input)
    cluster_names: list[Any]
    groups: RowLabels
    subjects: RowLabels | None


def read_count_table(counts: Any, group: Any, subject: Any) -> CountTable:
    """Return the validated arguments `counts`, `group` and `subject` of `compare_counts`.

    Raise ValueError unless `counts` is a table of counts with shape (sample, cluster).
    """
    source = open_source(counts, "counts")
    if group is None or 0 in source.shape:
        raise ValueError(f"compare_counts needs each sample's group, and {_LAYOUT_MESSAGE}.")
    groups, group_position = _read_sample_labels(counts, source, group, "group")
    subjects = None
    subject_position = None
    if subject is not None:
        subjects, subject_position = _read_sample_labels(counts, source, subject, "subject")
    label_positions = (group_position, subject_position)
    positions = [position for position in range(source.shape[1]) if position not in label_positions]
    column_names = source.column_names or range(source.shape[1])
    cluster_names = [column_names[position] for position in positions]
    columns = [source.open_column(position) for position in positions]
    _reject_long_format(columns, cluster_names, groups, subjects)

    errors = ColumnErrors()
    check_column_names(source, positions, errors)
    counts_by_position = {}
    for position, name in zip(positions, cluster_names, strict=True):
        with errors.collect_error(position):
            counts_by_position[position] = _read_count_column(source, position, name)
    _check_total_columns(source, counts_by_position, errors)
    errors.raise_errors()
    if len(positions) < 2:
        raise ValueError(f"{_LAYOUT_MESSAGE}, with two or more clusters. It has {len(positions)}.")
    cluster_counts = np.array(list(counts_by_position.values()))
    _reject_proportions(cluster_counts)
    _reject_total_row(counts, cluster_counts)
    return CountTable(cluster_counts, cluster_names, groups, subjects)


def _read_sample_labels(
    counts: Any, source: Source, argument: Any, role: str
) -> tuple[RowLabels, int | None]:
    """Read `argument`, the value of the parameter `role` ("group" or "subject").

    Return the labels, and their position if `argument` names a column of `counts`, else None.
    `source` is `counts`, opened.
    """
    row_count, column_count = source.shape
    column_names = source.column_names or []
    index_labels = counts.index.tolist() if is_pandas_dataframe(counts) else []
    if is_single_label(argument, []):
        (position,) = find_label_indices([argument], column_names)
        if position >= 0:
            column = source.open_column(position)
            return RowLabels(read_required_labels(column, role), column.display_name), position
        if argument in index_labels:
            raise ValueError(f"{role}={argument!r} is a row label, so {_TRANSPOSED_MESSAGE}")
        raise ValueError(
            f"{role}={argument!r} is not a column of counts. Pass one label for each row, or one "
            f"of the column names: {format_abbreviated_list(column_names, 20) or 'it has none'}."
        )
    if is_pandas_series(argument) and column_names and isinstance(column_names[-1], str):
        series_labels = set(argument.index)
        if series_labels.isdisjoint(index_labels) and len(series_labels & set(column_names)) > 1:
            raise ValueError(
                f"The index of {role} matches the column names, so {_TRANSPOSED_MESSAGE}"
            )
    column = open_vector(align_series(counts, argument, "counts", role), role)
    if len(column) != row_count:
        kinds = [source.open_column(position).kind for position in range(column_count)]
        hint = f"{_LAYOUT_MESSAGE}."
        if len(column) == kinds.count("number"):
            hint = f"It has {len(column)} numeric columns, so {_TRANSPOSED_MESSAGE}"
        raise ValueError(
            f"{role} has {len(column)} labels, but counts has {row_count} rows. {hint}"
        )
    return RowLabels(read_required_labels(column, role), role), None


def _reject_long_format(
    columns: list[Column], column_names: list[Any], groups: RowLabels, subjects: RowLabels | None
) -> None:
    """Raise ValueError if `columns` or `column_names` imply one row per sample and cluster."""
    if sum(column.kind == "number" for column in columns) > _MAX_LONG_FORMAT_COLUMN_COUNT:
        return
    long_format_names = [
        name for name in column_names if _COUNT_NAME_PATTERN.fullmatch(str(name)) and name != "N"
    ]
    for column, name in zip(columns, column_names, strict=True):
        if _is_cluster_column(column.read_labels(), groups, subjects):
            long_format_names.append(name)
    if long_format_names:
        raise ValueError(
            f"The column {long_format_names[0]!r} indicates that counts is in long format, but "
            f"{_LAYOUT_MESSAGE}. Reshape it with counts.pivot(index=[<sample>, <group>], "
            "columns=<cluster>, values=<count>).fillna(0).reset_index()."
        )


def _is_cluster_column(labels: Labels, groups: RowLabels, subjects: RowLabels | None) -> bool:
    """Return whether the samples of `groups` and `subjects` each list most `labels` once."""
    frequencies = labels.count_values()
    row_count = len(labels.codes)
    if len(frequencies) < 2 or row_count < 2 * _MIN_PATTERN_ROW_COUNT:
        return False
    if subjects is None:
        return bool(frequencies.min() == frequencies.max() >= _MIN_LONG_FORMAT_SAMPLE_COUNT)
    sample_codes = np.column_stack([groups.labels.codes, subjects.labels.codes])
    possible_pair_count = len(np.unique(sample_codes, axis=0)) * len(frequencies)
    observed_pair_count = len(np.unique(np.column_stack([sample_codes, labels.codes]), axis=0))
    # Pairs of a sample and a cluster with a count of zero are often omitted.
    return observed_pair_count == row_count and row_count > 0.5 * possible_pair_count


def _read_count_column(source: Source, position: int, name: Any) -> np.ndarray:
    """Return the non-negative values of the column `name`, at `position` in `source`.

    Raise ValueError if it is not numeric, or is a saved index.
    """
    column = source.open_column(position)
    display_name = f"{column.display_name} of counts"
    index_error = ValueError(f"{display_name} is a saved index, not a cluster. Drop it.")
    if is_stored_index(source, position) or _INDEX_NAME_PATTERN.fullmatch(str(name)):
        raise index_error
    if column.kind != "number":
        raise ValueError(
            f"{display_name} is not numeric. Drop it, or pass its name as group or subject. If it "
            "names the clusters, pivot or transpose the table so that each cluster is a column."
        )
    values = validate_positive_array(display_name, column.read_numbers(), allow_zero=True)
    if _are_row_numbers(values):
        raise index_error
    return values


def _are_row_numbers(values: np.ndarray) -> bool:
    """Return whether `values` are a permutation of consecutive numbers that start at 1 or less."""
    are_consecutive = (np.sort(values) - np.arange(len(values)) == values.min()).all()
    # Sorting a table permutes its row numbers, which then resemble counts unless there are more.
    are_increasing = (np.diff(values) > 0).all()
    min_row_count = _MIN_PATTERN_ROW_COUNT * (1 if are_increasing else 2)
    return bool(are_consecutive and values.min() <= 1 and len(values) >= min_row_count)


def _check_total_columns(
    source: Source, counts_by_position: dict[int, np.ndarray], errors: ColumnErrors
) -> None:
    """Record in `errors` each column that is the sum of the others, or is named as their total."""
    row_sums = sum(counts_by_position.values())
    for position, values in counts_by_position.items():
        other_sums = row_sums - values
        name = source.column_names[position] if source.column_names else ""
        is_named_total = _TOTAL_NAME_PATTERN.fullmatch(str(name)) and (values >= other_sums).all()
        is_sum = (
            len(counts_by_position) > 2
            and values.max() > 1
            and np.allclose(values, other_sums, rtol=1e-9)
        )
        if is_sum or is_named_total:
            errors.add_error(
                position,
                f"{source.format_column_name(position)} of counts is a total of the other columns, "
                "not a cluster. Drop it, or replace it with the number of rows that are in no "
                "cluster.",
            )


def _reject_total_row(counts: Any, cluster_counts: np.ndarray) -> None:
    """Raise ValueError if a row of `counts` is the sum of the other rows.

    `cluster_counts` has its values, with shape (cluster, row).
    """
    is_total = (2 * cluster_counts == cluster_counts.sum(axis=1, keepdims=True)).all(axis=0)
    if cluster_counts.any() and is_total.any() and cluster_counts.shape[1] > 2:
        row = int(is_total.argmax())
        label = counts.index[row] if is_pandas_dataframe(counts) else row
        raise ValueError(f"Row {label!r} of counts is the total of the other rows. Drop it.")


def _reject_proportions(cluster_counts: np.ndarray) -> None:
    """Raise ValueError if `cluster_counts` (cluster, row) are fractional or rounded percentages."""
    hint = "Pass the numbers of rows, such as cells, which determine the sampling variance."
    fractional_values = cluster_counts[cluster_counts % 1 > 0]
    if fractional_values.size:
        raise ValueError(
            f"counts has non-integer values such as {fractional_values[0]:g}, so it contains "
            f"proportions, percentages or normalized counts. {hint}"
        )
    row_sums = cluster_counts.sum(axis=0)
    # Three standard deviations of the sum of the rounding errors.
    tolerance = max(3 * np.sqrt(len(cluster_counts) / 12), 1)
    if np.ptp(row_sums) > 0 and (np.abs(row_sums - 100) <= tolerance).all():
        raise ValueError(f"Every row of counts sums to about 100, like rounded percentages. {hint}")
