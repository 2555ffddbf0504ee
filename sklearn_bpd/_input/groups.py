"""Reading group and subject labels, and converting group labels to indices."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from sklearn_bpd._input.columns import Column, Labels, make_object_array
from sklearn_bpd._input.containers import open_vector
from sklearn_bpd._input.label_text import deduplicate_labels, find_label_indices, normalize_label
from sklearn_bpd._input.selection import format_abbreviated_list

# Bounds the number of distinct group labels.
MAX_GROUP_COUNT = 100
# The tolerance for matching float labels, relative to their range. A transformer may round a scaled
# group column differently in fit and in transform.
_FLOAT_LABEL_TOLERANCE = 1e-6


def is_single_label(argument: Any, known_labels: list[Any]) -> bool:
    """Return whether `argument` is one label, as opposed to a sequence of labels.

    A tuple is one label only if it is in `known_labels`.
    """
    if isinstance(argument, tuple):
        return argument in known_labels
    return isinstance(argument, str | bytes | frozenset) or not hasattr(argument, "__len__")


def open_labels(labels: Any, row_count: int, role: str) -> Column:
    """Open `labels`, the argument `sample_<role>`. Raise ValueError unless it has `row_count`."""
    if is_single_label(labels, []):
        raise ValueError(
            f"sample_{role} must contain a label for each row, but is {labels!r}. If the labels "
            f"are a column of X, pass its name as {role}_column."
        )
    column = open_vector(labels, f"sample_{role}")
    if len(column) != row_count:
        raise ValueError(
            f"sample_{role} has {len(column)} labels, but X has {row_count} rows. Pass one label "
            f"for each row, or use {role}_column, which stays aligned when rows are split or "
            "filtered."
        )
    return column


def read_required_labels(column: Column, role: str) -> Labels:
    """Return the "group" or "subject" (`role`) labels in `column`. Reject missing labels."""
    labels = column.read_labels()
    blank_codes = [code for code, value in enumerate(labels.values) if normalize_label(value) == ""]
    if blank_codes:
        # Otherwise a blank string in a column with one label would become a second group.
        is_blank = np.isin(labels.codes, blank_codes)
        labels = labels._replace(codes=np.where(is_blank, -1, labels.codes))
    if labels.codes.min() < 0:
        raise ValueError(
            f"{column.display_name} has a missing {role} label in row {labels.find_first_row(-1)} "
            f"({np.count_nonzero(labels.codes < 0)} in total). Fill in the labels or drop the rows."
        )
    return labels


def order_groups(
    labels: Labels, display_name: str, reference_group: Any, add_empty_group: bool
) -> np.ndarray:
    """Return the distinct groups in `labels`, with `reference_group` first.

    With `add_empty_group`, a single observed group stays first and is followed by an empty second
    group, whose label may be None. Error messages refer to the labels as `display_name`.
    """
    groups = labels.list_observed_values()
    if len(groups) > MAX_GROUP_COUNT:
        parameter_name = "subject" if display_name == "group" else "sample_subject"
        raise ValueError(
            f"{display_name} has {len(groups)} groups ({format_abbreviated_list(groups)}), and "
            f"the limit is {MAX_GROUP_COUNT}. Merge groups, or pass subjects as {parameter_name}."
        )
    if not isinstance(reference_group, Hashable):
        raise ValueError(f"reference_group must be one label, such as {groups[0]!r}.")
    (reference_index,) = find_label_indices([reference_group], groups)
    if len(groups) == 1 and add_empty_group:
        if reference_group is not None and reference_index < 0:
            groups.append(normalize_label(reference_group))
        else:
            unused_labels = deduplicate_labels(labels.find_unknown_values(groups))
            groups.append(unused_labels[0] if len(unused_labels) == 1 else None)
    elif reference_group is not None:
        if reference_index < 0:
            raise ValueError(
                f"reference_group={reference_group!r} is not one of the groups. Use one of "
                f"{format_abbreviated_list(groups)}, or None."
            )
        groups.insert(0, groups.pop(reference_index))
    return make_label_array(groups)


def make_label_array(labels: list[Any]) -> np.ndarray:
    """Return `labels` as a numeric array if all have one numeric type, else as an object array."""
    if set(map(type, labels)) not in ({bool}, {int}, {float}):
        return make_object_array(labels)
    array = np.array(labels)
    # NumPy rounds integers to floats if one fits only int64 and another only uint64.
    is_rounded = isinstance(labels[0], int) and array.dtype.kind == "f"
    return make_object_array(labels) if is_rounded else array


def _find_group_index(groups: list[Any], label: Any) -> int | None:
    """Return the index of `label` in `groups`, or None if it matches no group.

    Floats match within a tolerance. A last group of None matches any other non-missing label.
    """
    if label is not None and (index := find_label_indices([label], groups)[0]) >= 0:
        return index
    if isinstance(label, float) and isinstance(groups[0], float):
        float_groups = np.array([group for group in groups if isinstance(group, float)])
        distances = np.abs(float_groups - label)
        if distances.min() <= _FLOAT_LABEL_TOLERANCE * (np.ptp(float_groups) or 1.0):
            return int(distances.argmin())
    is_missing = label is None or (isinstance(label, float) and np.isnan(label))
    return len(groups) - 1 if groups[-1] is None and not is_missing else None


def find_group_indices(labels: Labels, display_name: str | None, groups: list[Any]) -> np.ndarray:
    """Return the index into `groups` of each row of `labels`.

    Raise ValueError for an unknown group. The message refers to the labels as `display_name`.
    """
    index_by_code = [0] * len(labels.values)
    # The labels that match the empty second group, if its label is None.
    new_labels: list[Any] = []
    for code in labels.find_observed_codes():
        label = labels.values[code]
        index = _find_group_index(groups, label)
        if index is None:
            location = ""
            if display_name and len(labels.values) > 1:
                location = f" {display_name} has it in row {labels.find_first_row(code)}."
            raise ValueError(
                f"Unknown group {label!r}.{location} Use the groups observed in fit: "
                f"{format_abbreviated_list([group for group in groups if group is not None])}."
            )
        index_by_code[code] = index
        if groups[index] is None:
            new_labels = deduplicate_labels([*new_labels, label])
        if len(new_labels) > 1:
            raise ValueError(
                f"{display_name} has the unknown groups {format_abbreviated_list(new_labels)}. "
                f"Only {groups[0]!r} was observed in fit, so use a single other label for the "
                "second sample."
            )
    return labels.map_codes(index_by_code, -1, np.int32)
