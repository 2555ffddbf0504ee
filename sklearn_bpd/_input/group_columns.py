"""Checks for columns that were not measured in the same way in every group."""

import math

import numpy as np

from sklearn_bpd._input.column_errors import ColumnErrors
from sklearn_bpd._input.columns import drop_missing_values
from sklearn_bpd._input.containers import Source
from sklearn_bpd._input.selection import format_abbreviated_list
from sklearn_bpd._input.table import Table
from sklearn_bpd._utils.validation import warn_caller

# A constant is reported if the other groups' values would produce it with a lower probability.
_SIGNIFICANCE_LEVEL = 1e-6
# A group with fewer observed values is not checked.
_MIN_GROUP_ROW_COUNT = 30
# A column with fewer distinct values is a flag or a rating, which can be constant in one group.
_MIN_DISTINCT_VALUE_COUNT = 10
# The number of leading rows of a group that rule out most columns before the full check.
_SCREENING_ROW_COUNT = 64


def check_constant_in_group(
    source: Source,
    columns: dict[int, np.ndarray],
    group_rows: dict[str, np.ndarray],
    errors: ColumnErrors,
) -> None:
    """Report numeric `columns`, keyed by position in `source`, that are constant in one group only.

    `group_rows` maps each group's name to its row indices. A constant inside the range of the other
    groups is modeled as missing, with a warning. A constant at or beyond the limits of that range,
    such as 0, may be a real measurement, so it is recorded in `errors`.
    """
    for position, values in columns.items():
        for group_name, rows in group_rows.items():
            # Halving prevents overflow in the differences.
            leading_differences = np.diff(values[rows[:_SCREENING_ROW_COUNT]] / 2)
            if len(rows) < _MIN_GROUP_ROW_COUNT or (np.abs(leading_differences) > 0).any():
                continue
            group_values = drop_missing_values(values[rows])
            other_values = drop_missing_values(np.delete(values, rows))
            if not _is_implausible_constant(group_values, other_values):
                continue
            constant = group_values[0]
            message = (
                f"{source.format_column_name(position)} is {constant:g} in every row of the group "
                f"{group_name!r}, and varies in the other groups."
            )
            if other_values.min() < constant < other_values.max():
                warn_caller(f"{message} If it was not measured there, replace that value with NaN.")
            else:
                errors.add_error(
                    position,
                    f"{message} If it was not measured there, replace that value with NaN or drop "
                    "the column. If the value is valid, add the column to numeric_features.",
                )


def _is_implausible_constant(group_values: np.ndarray, other_values: np.ndarray) -> bool:
    """Return whether `group_values` are constant, and that is improbable given `other_values`."""
    if len(group_values) < _MIN_GROUP_ROW_COUNT or group_values.min() < group_values.max():
        return False
    if len(np.unique(other_values)) < _MIN_DISTINCT_VALUE_COUNT:
        return False
    frequency = (np.count_nonzero(other_values == group_values[0]) + 1) / (len(other_values) + 1)
    # The smaller of the two sets limits the evidence, as in Fisher's exact test.
    log_probability = min(len(group_values), len(other_values)) * math.log(frequency)
    return log_probability < math.log(_SIGNIFICANCE_LEVEL)


def warn_complementary_columns(
    table: Table, column_names: list[object], group_rows: dict[str, np.ndarray]
) -> None:
    """Warn about pairs of columns that no group has both of, as when one marker has two names.

    `column_names` lists the numeric, then the categorical, then the count columns of `table`.
    `group_rows` maps each group's name to its row indices.
    """
    is_observed = np.hstack(
        [~np.isnan(table.numeric), table.categorical >= 0, ~np.isnan(table.counts)]
    )
    if is_observed.all():
        return
    group_has_column = np.array([is_observed[rows].any(axis=0) for rows in group_rows.values()])
    partial_columns = np.flatnonzero(group_has_column.any(axis=0) & ~group_has_column.all(axis=0))
    group_has_partial = group_has_column[:, partial_columns]
    are_disjoint = ~(group_has_partial.T @ group_has_partial)
    column_pairs = partial_columns[np.argwhere(np.triu(are_disjoint))]
    name_pairs = [(column_names[first], column_names[second]) for first, second in column_pairs]
    if name_pairs:
        warn_caller(
            "No group has values in both columns of these pairs: "
            f"{format_abbreviated_list(name_pairs, 10)}. They are modeled as different features, "
            "which can split a population by group. If a pair is one feature under two names, "
            "combine it into one column."
        )
