"""The column layout of the training data, used to read new rows and to write generated rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sklearn_bpd._input.blocks import read_categorical_block, read_count_block, read_numeric_block
from sklearn_bpd._input.columns import make_object_array
from sklearn_bpd._input.containers import Source, open_source
from sklearn_bpd._input.design import Design, RowLabels, read_row_labels
from sklearn_bpd._input.index_alignment import align_to_rows
from sklearn_bpd._input.output_containers import LabelType, build_container
from sklearn_bpd._input.table import BlockPositions, Table
from sklearn_bpd._utils.validation import warn_caller

_ESTIMATOR_NAME = "BivariatePDClustering"
# Bounds the number of feature names under each heading of an error message.
_MAX_LISTED_NAME_COUNT = 5


class _ParsedRows(NamedTuple):
    """New rows that are not yet assigned to samples."""

    blocks: tuple[np.ndarray, np.ndarray, np.ndarray]  # numeric, categorical, counts
    group: RowLabels | None
    subject: RowLabels | None
    row_count: int


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns and the design of the training data.

    Attributes
    ----------
    names : list
        The feature names in the order of ``X``, without the group and subject columns: the column
        names of a frame, or ``x0``, ``x1``, ... by position in an array.
    numeric_columns, categorical_columns, count_columns : list of int
        The feature index of each column of the corresponding block of a `Table`.
    levels : list of list
        The observed values of each categorical column, in the order of its dtype or else sorted.
    design : Design
        The samples, with their groups and subjects.
    container : {"numpy", "pandas", "polars", "pyarrow"}
        The library of ``X``.
    input_names : list or None
        The names of all columns of ``X``, if it was a frame.
    roles : dict
        The positions in ``X`` of the "group" and "subject" columns, if it had them.
    label_types : dict
        The dtypes of the group, subject and categorical columns, by position in ``X``.
    """

    feature_names: list[Any]
    numeric_columns: list[int]
    categorical_columns: list[int]
    count_columns: list[int]
    levels: list[list[Any]]
    design: Design
    container: str
    input_names: list[Any] | None
    design_positions: dict[str, int]
    label_types: dict[int, LabelType]

    @property
    def n_features_in(self) -> int:
        """The number of columns of ``X``, including the group and subject columns."""
        return len(self.feature_names) + len(self.design_positions)

    @property
    def feature_names_in(self) -> np.ndarray | None:
        """The names of all columns of ``X`` if all are strings, else None."""
        if not _are_all_strings(self.input_names):
            return None
        return np.array(self.input_names, dtype=object)

    @property
    def tested_columns(self) -> list[int]:
        """The feature indices of the numeric, then the count, then the categorical columns."""
        return self.numeric_columns + self.count_columns + self.categorical_columns

    def get_feature_positions(self, design_positions: dict[str, int] | None = None) -> list[int]:
        """Return the position of each feature in an input.

        `design_positions` locates the input's group and subject columns. It defaults to their
        positions in the training data.
        """
        excluded = (
            self.design_positions if design_positions is None else design_positions
        ).values()
        column_count = len(self.feature_names) + len(excluded)
        return [position for position in range(column_count) if position not in excluded]

    def read_table(self, X: Any, sample_group: Any = None, sample_subject: Any = None) -> Table:
        """Return the new rows `X` as a table with the columns and samples of the training data.

        `X` may lack the group and subject columns. `sample_group` and `sample_subject` are either
        one label for all rows, or one label per row.
        """
        return self.read_table_and_missing_role(X, sample_group, sample_subject)[0]

    def read_table_and_missing_role(
        self, X: Any, sample_group: Any, sample_subject: Any
    ) -> tuple[Table, str | None]:
        """Return the table of `X`, `sample_group` and `sample_subject`, and the missing role.

        That is "group" or "subject" if those labels are needed to identify the samples and were not
        passed, else None.
        """
        rows = self._parse_rows(X, sample_group, sample_subject)
        row_samples = self.design.find_row_samples(rows.group, rows.subject, rows.row_count)
        return Table(*rows.blocks, row_samples), self.design.find_missing_role(
            rows.group, rows.subject
        )

    def read_new_samples(
        self, X: Any, sample_group: Any, sample_subject: Any
    ) -> tuple[Table, Design]:
        """Return `X` as a table, and a new design from `sample_group` and `sample_subject`."""
        rows = self._parse_rows(X, sample_group, sample_subject, are_new_samples=True)
        design, row_samples = Design.from_labels(rows.group, rows.subject, rows.row_count)
        return Table(*rows.blocks, row_samples), design

    def check_input_features(self, input_features: Any) -> None:
        """Validate `input_features` of `get_feature_names_out`, with scikit-learn's messages."""
        if self.feature_names_in is not None and list(input_features) != self.input_names:
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(input_features) != self.n_features_in:
            raise ValueError(
                "input_features should have length equal to number of features "
                f"({self.n_features_in}), got {len(input_features)}."
            )

    def export_table(self, table: Table, new_group_label: Any = None) -> Any:
        """Return `table` with the container type, column order and labels of the training data.

        If that was a list of rows, return an array. `new_group_label` is written for the empty
        second group, if fit did not determine its label.
        """
        columns = self._decode_features(table)
        label_types = dict(self.label_types)
        for role, position in self.design_positions.items():
            labels = self.design.get_labels(role).tolist()
            if None in labels and new_group_label not in labels:
                labels[labels.index(None)] = new_group_label
                # The dtype of the training data may be unable to represent that label.
                del label_types[position]
            label_indices = (
                self.design.sample_group if role == "group" else self.design.sample_subject
            )
            columns[position] = make_object_array(labels)[label_indices[table.sample]]
        positions = sorted(columns)
        return build_container(
            self.container,
            self.input_names or positions,
            [columns[position] for position in positions],
            [label_types.get(position) for position in positions],
        )

    def _decode_features(self, table: Table) -> dict[int, np.ndarray]:
        """Return the columns of `table` by position in ``X``, with labels instead of codes."""
        positions = self._get_block_positions(self.design_positions)
        columns = dict(zip(positions.numeric, table.numeric.T, strict=True))
        for position, values in zip(positions.counts, table.counts.T, strict=True):
            columns[position] = values if np.isnan(values).any() else values.astype(np.int64)
        for position, levels, codes in zip(
            positions.categorical, self.levels, table.categorical.T, strict=True
        ):
            columns[position] = make_object_array([*levels, None])[codes]
        return columns

    def _get_block_positions(self, design_positions: dict[str, int]) -> BlockPositions:
        """Return the positions of each block's columns in an input with `design_positions`."""
        positions = self.get_feature_positions(design_positions)
        return BlockPositions(
            numeric=[positions[index] for index in self.numeric_columns],
            categorical=[positions[index] for index in self.categorical_columns],
            counts=[positions[index] for index in self.count_columns],
        )

    def _parse_rows(
        self, X: Any, sample_group: Any, sample_subject: Any, are_new_samples: bool = False
    ) -> _ParsedRows:
        """Validate and convert `X`, `sample_group` and `sample_subject`.

        With `are_new_samples`, labels are accepted even if the model was fitted without them.
        """
        source = open_source(X)
        design_positions = self._match_columns(source)
        row_count = source.shape[0]
        if row_count == 0:
            raise ValueError(f"X has 0 samples (shape={source.shape}). Pass at least one row.")

        def read_role_labels(role: str, argument: Any) -> RowLabels | None:
            argument = align_to_rows(X, argument, f"sample_{role}")
            uses_fitted_labels = argument is not None and not are_new_samples
            known_labels = self.design.get_labels(role) if uses_fitted_labels else np.empty(0)
            position = design_positions.get(role)
            column = None if position is None else source.open_column(position)
            return read_row_labels(role, column, argument, row_count, known_labels)

        group = read_role_labels("group", sample_group)
        subject = read_role_labels("subject", sample_subject)
        positions = self._get_block_positions(design_positions)
        blocks = (
            read_numeric_block(source, positions.numeric),
            read_categorical_block(source, positions.categorical, self.levels),
            read_count_block(source, positions.counts),
        )
        return _ParsedRows(blocks, group, subject, row_count)

    def _match_columns(self, source: Source) -> dict[str, int]:
        """Validate the columns of `source`, and return the group and subject column positions."""
        fitted_names = self.input_names
        new_names = source.column_names
        if fitted_names is not None and new_names is not None:
            design_positions = self._match_columns_by_name(fitted_names, new_names)
            if design_positions is not None:
                return design_positions
        if _are_all_strings(new_names) and not _are_all_strings(fitted_names):
            warn_caller(
                f"X has feature names, but {_ESTIMATOR_NAME} was fitted without feature names"
            )
        elif _are_all_strings(fitted_names) and not _are_all_strings(new_names):
            warn_caller(
                f"X does not have valid feature names, but {_ESTIMATOR_NAME} was fitted with "
                "feature names"
            )
        column_count = source.shape[1]
        if column_count == self.n_features_in:
            return self.design_positions
        if column_count == len(self.feature_names):
            return {}
        raise ValueError(
            f"X has {column_count} features, but {_ESTIMATOR_NAME} is expecting "
            f"{self.n_features_in} features as input. Pass the columns that were passed to fit."
        )

    def _match_columns_by_name(
        self, fitted_names: list[Any], new_names: list[Any]
    ) -> dict[str, int] | None:
        """Return the positions in `new_names` of the group and subject columns of `fitted_names`.

        Return None if the names are not comparable, so that columns must be matched by position.
        Raise ValueError if they are comparable and the features differ.
        """
        if new_names == fitted_names:
            return self.design_positions
        design_positions = {
            role: new_names.index(fitted_names[position])
            for role, position in self.design_positions.items()
            if fitted_names[position] in new_names
        }
        new_feature_names = [
            name
            for position, name in enumerate(new_names)
            if position not in design_positions.values()
        ]
        if new_feature_names == self.feature_names:
            return design_positions
        # Default integer names carry no more information than the positions of an array.
        if new_names == list(range(len(new_names))) and set(new_names).isdisjoint(fitted_names):
            return None
        if _are_all_strings(new_names) and not _are_all_strings(fitted_names):
            return None
        raise ValueError(_format_name_mismatch(fitted_names, new_names, self.feature_names))


def _are_all_strings(names: list[Any] | None) -> bool:
    return names is not None and all(isinstance(name, str) for name in names)


def _format_name_mismatch(
    fitted_names: list[Any], new_names: list[Any], required_names: list[Any]
) -> str:
    """Return scikit-learn's error message for `new_names` that differ from `fitted_names`.

    Only `required_names` are reported as missing.
    """
    message_lines = []
    for heading, names in (
        ("Feature names unseen at fit time:", set(new_names) - set(fitted_names)),
        ("Feature names seen at fit time, yet now missing:", set(required_names) - set(new_names)),
    ):
        if names:
            listed_names = sorted(map(str, names))[:_MAX_LISTED_NAME_COUNT]
            if len(names) > _MAX_LISTED_NAME_COUNT:
                listed_names.append("...")
            message_lines += [heading, *(f"- {name}" for name in listed_names)]
    return "\n".join(
        [
            "The feature names should match those that were passed during fit.",
            *(message_lines or ["Feature names must be in the same order as they were in fit."]),
            "Pass the columns that were passed to fit, in the same order.",
        ]
    )
