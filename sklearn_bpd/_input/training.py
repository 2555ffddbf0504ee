"""Reading the training data: deriving the design and inferring the kind of each column."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from sklearn_bpd._input.blocks import read_count_block, read_numeric_block, read_usable_block
from sklearn_bpd._input.column_checks import (
    check_level_count,
    check_not_identifiers,
    check_text_column,
)
from sklearn_bpd._input.column_errors import ColumnErrors
from sklearn_bpd._input.column_names import check_column_names, is_stored_index
from sklearn_bpd._input.columns import Column, Labels, make_date_error, parse_number
from sklearn_bpd._input.confounding import check_confounding
from sklearn_bpd._input.containers import Source, open_source
from sklearn_bpd._input.design import Design, RowLabels, read_row_labels
from sklearn_bpd._input.group_columns import check_constant_in_group, warn_complementary_columns
from sklearn_bpd._input.index_alignment import align_to_rows
from sklearn_bpd._input.label_text import warn_case_variants
from sklearn_bpd._input.numeric_checks import check_measurements
from sklearn_bpd._input.output_containers import LabelType
from sklearn_bpd._input.sample_weight import validate_sample_weight
from sklearn_bpd._input.schema import Schema
from sklearn_bpd._input.selection import find_column, find_columns
from sklearn_bpd._input.table import BlockPositions, Table


class _DeclaredPositions(NamedTuple):
    """The positions in `categorical_features`, `count_features` and `numeric_features`."""

    categorical: set[int]
    counts: set[int]
    numeric: set[int]


def read_training_data(
    X: Any,
    sample_group: Any = None,
    sample_subject: Any = None,
    sample_weight: Any = None,
    *,
    group_column: Any = None,
    subject_column: Any = None,
    reference_group: Any = None,
    categorical_features: Any = "from_dtype",
    count_features: Any = None,
    numeric_features: Any = None,
) -> tuple[Schema, Table]:
    """Validate the training data `X`, and return its schema and its rows as a table.

    The parameters are those of the estimator and its `fit`. NaN, None, NA, null and masked elements
    are missing values. Rows of weight 0 contribute no subject and no level. `X` is not mutated.
    """
    source = open_source(X)
    row_count, column_count = source.shape
    design_positions = _find_design_columns(source, group_column, subject_column)
    feature_positions = [
        position for position in range(column_count) if position not in design_positions.values()
    ]
    _check_shape(row_count, len(feature_positions))
    weights = validate_sample_weight(X, sample_weight, row_count)
    included_rows = _find_positive_weight_rows(weights)

    def read_role_labels(role: str, argument: Any) -> RowLabels | None:
        position = design_positions.get(role)
        column = None if position is None else source.open_column(position)
        aligned_argument = align_to_rows(X, argument, f"sample_{role}")
        return read_row_labels(role, column, aligned_argument, row_count)

    group = read_role_labels("group", sample_group)
    subject = read_role_labels("subject", sample_subject)
    design, row_samples = Design.from_labels(
        group, subject, row_count, reference_group, included_rows
    )

    declared = _find_declared_positions(
        source, feature_positions, categorical_features, count_features, numeric_features
    )
    errors = ColumnErrors()
    check_column_names(source, feature_positions, errors)
    candidate_positions = sorted(set(feature_positions) - declared.counts - declared.numeric)
    _check_stored_index(source, set(candidate_positions) - declared.categorical, errors)
    levels, categorical_block = _read_categorical_columns(
        source,
        [] if categorical_features is None else errors.select_usable(candidate_positions),
        declared.categorical,
        included_rows,
        errors,
    )
    remaining_positions = sorted(set(feature_positions).difference(declared.counts, levels))
    numeric_positions, numeric_block = read_usable_block(
        read_numeric_block, source, remaining_positions, errors
    )
    count_positions, count_block = read_usable_block(
        read_count_block, source, sorted(declared.counts), errors
    )
    table = Table(numeric_block, categorical_block, count_block, row_samples, weights)
    positions = BlockPositions(numeric_positions, list(levels), count_positions)
    exempt_positions = declared.categorical | declared.numeric
    _check_values(
        source, table.take_rows(included_rows), design, positions, exempt_positions, errors
    )
    errors.raise_errors()

    feature_indices = {position: index for index, position in enumerate(feature_positions)}
    schema = Schema(
        feature_names=[_get_feature_name(source, position) for position in feature_positions],
        numeric_columns=[feature_indices[position] for position in positions.numeric],
        categorical_columns=[feature_indices[position] for position in positions.categorical],
        count_columns=[feature_indices[position] for position in positions.counts],
        levels=list(levels.values()),
        design=design,
        container=source.container,
        input_names=source.column_names,
        design_positions=design_positions,
        label_types={
            position: LabelType.from_column(source.open_column(position))
            for position in (*positions.categorical, *design_positions.values())
        },
    )
    return schema, table


def _get_feature_name(source: Source, position: int) -> Any:
    return source.column_names[position] if source.column_names else f"x{position}"


def _find_design_columns(source: Source, group_column: Any, subject_column: Any) -> dict[str, int]:
    """Return the positions in `source` of `group_column` and `subject_column`, if set, by role."""
    keys = {"group": group_column, "subject": subject_column}
    positions = {
        role: find_column(source, key, f"{role}_column")
        for role, key in keys.items()
        if key is not None
    }
    if len(set(positions.values())) < len(positions):
        raise ValueError(
            "group_column and subject_column are the same column. If each group is one subject, "
            "omit subject_column."
        )
    return positions


def _check_shape(row_count: int, feature_count: int) -> None:
    """Raise ValueError unless `row_count` is at least 2 and `feature_count` at least 1."""
    if feature_count == 0:
        raise ValueError(
            f"Found 0 feature(s) (shape=({row_count}, 0)) while a minimum of 1 is required. "
            "Pass at least one column besides the groups."
        )
    if row_count < 2:
        raise ValueError(f"X has {row_count} sample(s). Pass at least 2 rows to cluster.")


def _find_positive_weight_rows(weights: np.ndarray | None) -> slice | np.ndarray:
    """Return an index of the rows with positive `weights`, which is a slice if that is all rows."""
    if weights is None or weights.all():
        return slice(None)
    if np.count_nonzero(weights) < 2:
        raise ValueError("sample_weight is positive for 1 sample. Pass at least 2 rows to cluster.")
    return np.flatnonzero(weights)


def _find_declared_positions(
    source: Source,
    feature_positions: list[int],
    categorical_features: Any,
    count_features: Any,
    numeric_features: Any,
) -> _DeclaredPositions:
    """Return those of `feature_positions` in `source` that each `*_features` parameter selects.

    Raise ValueError if two parameters select the same column.
    """
    if isinstance(categorical_features, str) and categorical_features == "from_dtype":
        categorical_features = None
    keys_by_parameter = {
        "categorical_features": categorical_features,
        "count_features": count_features,
        "numeric_features": numeric_features,
    }
    positions = {
        parameter_name: find_columns(source, keys, parameter_name, feature_positions)
        for parameter_name, keys in keys_by_parameter.items()
    }
    for first_name, second_name in combinations(positions, 2):
        if overlap := positions[first_name] & positions[second_name]:
            raise ValueError(
                f"{source.format_column_name(min(overlap))} is in both {first_name} and "
                f"{second_name}. Remove it from one of them."
            )
    return _DeclaredPositions(*positions.values())


def _check_stored_index(source: Source, positions: set[int], errors: ColumnErrors) -> None:
    """Record in `errors` each column of `source` at `positions` that is a stored pandas index."""
    for position in positions:
        if is_stored_index(source, position):
            errors.add_error(
                position,
                f"{source.format_column_name(position)} is a stored pandas index, which only "
                "identifies the rows. Drop it. If it is a feature, add it to numeric_features or "
                "categorical_features.",
            )


def _check_values(
    source: Source,
    table: Table,
    design: Design,
    positions: BlockPositions,
    declared_positions: set[int],
    errors: ColumnErrors,
) -> None:
    """Check the values of `table` against `design`, and record unusable columns in `errors`.

    `positions` locates the columns in `source`. Those in `declared_positions` skip most checks.
    """
    check_confounding(source, table, design, positions, declared_positions, errors)
    undeclared_columns = {
        position: values
        for position, values in zip(positions.numeric, table.numeric.T, strict=True)
        if position not in declared_positions
    }
    check_measurements(source, undeclared_columns, table.sample, errors)
    if design.has_multiple_groups:
        row_groups = design.sample_group[table.sample]
        group_rows = {
            name: np.flatnonzero(row_groups == index)
            for index, name in enumerate(design.group_names)
        }
        check_constant_in_group(source, undeclared_columns, group_rows, errors)
        names = [_get_feature_name(source, position) for block in positions for position in block]
        warn_complementary_columns(table, names, group_rows)


def _read_categorical_columns(
    source: Source,
    candidate_positions: list[int],
    declared_positions: set[int],
    included_rows: slice | np.ndarray,
    errors: ColumnErrors,
) -> tuple[dict[int, list[Any]], np.ndarray]:
    """Read the columns of `source` at `candidate_positions` that are categorical.

    Those in `declared_positions` always are, and the others are inferred from their types. Return
    the levels that occur in `included_rows`, by position, and the (row, column) block of codes.
    Record unusable columns in `errors`.
    """
    levels = {}
    code_columns = []
    is_string_array = source.array is not None and source.array.dtype.kind in "UST"
    for position in candidate_positions:
        column = source.open_column(position)
        is_declared = position in declared_positions
        with errors.collect_error(position):
            labels = column.read_labels() if is_declared else _infer_labels(column, is_string_array)
            if labels is None:
                continue
            check_level_count(column, labels)
            levels[position] = labels.take_rows(included_rows).list_observed_values()
            code_columns.append(labels.find_indices_in(levels[position]))
            if not is_declared:
                warn_case_variants(column.display_name, levels[position])
    if not code_columns:
        return levels, np.empty((source.shape[0], 0), dtype=np.int32)
    return levels, np.column_stack(code_columns)


def _infer_labels(column: Column, is_string_array: bool) -> Labels | None:
    """Return the labels of `column` if its type is categorical, or None if it is numeric.

    With `is_string_array`, text that parses as numbers is numeric, because a NumPy string array
    has no other representation of numbers.
    """
    if column.kind == "number":
        return None
    if column.kind == "date":
        raise make_date_error(column)
    labels = column.read_labels()
    if column.kind == "text":
        if is_string_array and None not in map(parse_number, labels.values):
            return None
        check_text_column(column, labels)
    check_not_identifiers(column, labels)
    return labels
