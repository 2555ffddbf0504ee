"""The interface for reading one column as numbers or as labels, and its NumPy implementation."""

import datetime
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from sklearn_bpd._input.label_text import deduplicate_labels, find_label_indices

# "category" is a boolean or categorical dtype. "text" is any other kind of label.
ColumnKind = Literal["number", "category", "text", "date"]

NUMBER_TYPES = (Real, Decimal, np.bool_)
_DATE_TYPES = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    np.datetime64,
    np.timedelta64,
    pd.Period,
)
# The keys are values of `numpy.dtype.label_class`.
_COLUMN_KIND_BY_DTYPE_KIND: dict[str, ColumnKind] = {
    **dict.fromkeys("fiu", "number"),
    **dict.fromkeys("mM", "date"),
    **dict.fromkeys("US", "text"),
    "b": "category",
}
# The only representations of a missing value in a NumPy string array.
_MISSING_STRINGS = ("", "nan", b"", b"nan")


class Labels(NamedTuple):
    """A factorized column: `codes` has each row's index into `values`, or -1 if it is missing.

    If `is_declared`, the dtype defines `values`: their order is meaningful, and they may include
    values that no row has.
    """

    codes: np.ndarray
    values: list[Any]
    is_declared: bool = False

    def count_values(self) -> np.ndarray:
        """Return the number of rows that have each of `values`."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def find_observed_codes(self) -> list[int]:
        """Return the codes that occur in at least one row."""
        return np.flatnonzero(self.count_values()).tolist()

    def list_observed_values(self) -> list[Any]:
        """Return the distinct normalized values that occur, in the declared order or sorted."""
        observed_values = [self.values[code] for code in self.find_observed_codes()]
        if self.is_declared:
            return deduplicate_labels(observed_values)
        # The first sort makes the choice among equivalent labels independent of the row order.
        return _sort_labels(deduplicate_labels(_sort_labels(observed_values)))

    def take_rows(self, rows: slice | np.ndarray) -> Labels:
        """Return the labels of the rows that `rows` selects."""
        return self._replace(codes=self.codes[rows])

    def find_unknown_values(self, known_labels: list[Any]) -> list[Any]:
        """Return those of `values` that are not in `known_labels`."""
        indices = find_label_indices(self.values, known_labels)
        return [value for value, index in zip(self.values, indices, strict=True) if index < 0]

    def find_first_row(self, code: int) -> int:
        """Return the index of the first row that has `code`."""
        return int(np.argmax(self.codes == code))

    def find_indices_in(self, known_labels: list[Any]) -> np.ndarray:
        """Return each row's index into `known_labels`, or -1 if it is missing or unknown."""
        return self.map_codes(find_label_indices(self.values, known_labels), -1, np.int32)

    def map_codes(
        self, replacements: Sequence[float], missing_value: float, dtype: type
    ) -> np.ndarray:
        """Return `replacements[code]` for each row, and `missing_value` where the code is -1."""
        return np.array([*replacements, missing_value], dtype=dtype)[self.codes]


class Column(ABC):
    """A column of `X`, or a per-row argument such as `sample_group`.

    `display_name` is its name in error messages, such as "Column 'size'".
    """

    display_name: str

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def kind(self) -> ColumnKind:
        """The kind of values in the column."""

    @abstractmethod
    def read_labels(self) -> Labels:
        """Return the column as codes and distinct values."""

    @abstractmethod
    def _convert_numbers(self) -> np.ndarray:
        """Return a column of kind "number" as a real array, with NaN for missing values."""

    def read_numbers(self) -> np.ndarray:
        """Return the column as a real array, with NaN for missing values.

        Raise ValueError for dates, and for labels that cannot be parsed as numbers.
        """
        if self.kind == "number":
            return self._convert_numbers()
        if self.kind == "date":
            raise make_date_error(self)
        labels = self.read_labels()
        numbers = [np.nan] * len(labels.values)
        for code in labels.find_observed_codes():
            number = parse_number(labels.values[code])
            if number is None:
                raise ValueError(
                    f"{self.display_name} is read as numeric, but row "
                    f"{labels.find_first_row(code)} contains {labels.values[code]!r}. Replace it "
                    "with a number or NaN, or add the column to categorical_features and fit "
                    "again."
                )
            numbers[code] = number
        return labels.map_codes(numbers, np.nan, np.float64)


class ArrayColumn(Column):
    """A one-dimensional NumPy array of any dtype, including object."""

    def __init__(self, display_name: str, values: np.ndarray) -> None:
        self.display_name = display_name
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def kind(self) -> ColumnKind:
        dtype_kind = self.values.dtype.kind
        if dtype_kind == "c":
            raise _make_complex_error(self)
        return _COLUMN_KIND_BY_DTYPE_KIND.get(dtype_kind) or self._infer_object_kind()

    def _infer_object_kind(self) -> ColumnKind:
        """Return the kind that the types of the non-missing elements imply."""
        elements = np.asarray(self.values, dtype=object)
        # If all elements are missing, the inferred dtype is "empty", not "string".
        if pd.api.types.infer_dtype(elements) == "string":
            return "text"
        element_types = set(map(type, elements[~pd.isna(elements)]))
        if not all(issubclass(element_type, Hashable) for element_type in element_types):
            row = [isinstance(element, Hashable) for element in elements].index(False)
            raise TypeError(
                f"{self.display_name} contains a {type(elements[row]).__name__} in row {row}. Each "
                "element of the argument must be a string or a number: split the column into one "
                "column per value."
            )
        complex_types = (complex, np.complexfloating)
        if any(issubclass(element_type, complex_types) for element_type in element_types):
            raise _make_complex_error(self)
        if any(issubclass(element_type, _DATE_TYPES) for element_type in element_types):
            return "date"
        if element_types and element_types <= {bool, np.bool_}:
            return "category"
        if all(issubclass(element_type, NUMBER_TYPES) for element_type in element_types):
            return "number"
        return "text"

    def _convert_numbers(self) -> np.ndarray:
        if self.values.dtype != object:
            return self.values
        return np.where(pd.isna(self.values), np.nan, self.values).astype(np.float64)

    def read_labels(self) -> Labels:
        # This comes first, because `kind` rejects complex and unhashable elements.
        is_boolean = self.kind == "category"
        values: Any = self.values
        dtype = values.dtype
        if dtype.kind == "f":
            values = values.astype(np.float64, copy=False)
        elif dtype.kind in "mM":
            # NumPy's `tolist` would convert nanosecond timestamps to integers.
            values = pd.array(values)
        elif not dtype.isnative:
            values = values.astype(dtype.newbyteorder())
        labels = factorize_values(values)
        if is_boolean:
            return declare_boolean_levels(labels)
        return _mask_missing_strings(labels) if dtype.kind in "US" else labels


def factorize_values(values: Any) -> Labels:
    """Return the labels of `values`, a NumPy array or a pandas array or series."""
    codes, distinct_values = pd.factorize(values)
    return Labels(codes, [_convert_numpy_scalar(value) for value in distinct_values.tolist()])


def declare_boolean_levels(labels: Labels) -> Labels:
    """Return boolean `labels` with the declared values False and True, even if one is unused."""
    return Labels(labels.map_codes(labels.values, -1, np.intp), [False, True], is_declared=True)


def make_object_array(values: Sequence[Any]) -> np.ndarray:
    """Return `values` as a one-dimensional object array, even if they are tuples."""
    return np.fromiter(values, dtype=object, count=len(values))


def has_only_python_numbers(elements: np.ndarray) -> bool:
    """Return whether the object array `elements` contains only float, int and None."""
    return set(map(type, elements.flat)) <= {float, int, type(None)}


def drop_missing_values(values: np.ndarray) -> np.ndarray:
    """Return the elements of `values` that are not NaN, in their original order."""
    return values[~np.isnan(values)]


def parse_number(value: Any) -> float | None:
    """Return `float(value)`, or None if the conversion fails."""
    try:
        return float(value)
    except TypeError, ValueError:
        return None


def make_date_error(column: Column) -> ValueError:
    """Return the exception that rejects a `column` of dates."""
    return ValueError(
        f"{column.display_name} contains dates, times or durations. Drop it, convert it to a "
        "number such as days since a start date, or add it to categorical_features if each value "
        "is a batch."
    )


def _make_complex_error(column: Column) -> ValueError:
    return ValueError(
        f"Complex data not supported. {column.display_name} is complex: pass its real and "
        "imaginary parts as two columns."
    )


def _convert_numpy_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def _sort_labels(values: list[Any]) -> list[Any]:
    """Return `values` sorted, by their `repr` if they have no total order (sets, mixed types)."""
    sorted_by_repr = sorted(values, key=repr)
    try:
        return sorted(sorted_by_repr)
    except TypeError:
        return sorted_by_repr


def _mask_missing_strings(labels: Labels) -> Labels:
    """Return the `labels` of a NumPy string array, with `_MISSING_STRINGS` coded as missing."""
    is_present = np.array([value not in _MISSING_STRINGS for value in labels.values], dtype=bool)
    new_codes = np.where(is_present, np.cumsum(is_present) - 1, -1)
    present_values = [value for value in labels.values if value not in _MISSING_STRINGS]
    return Labels(labels.map_codes(new_codes.tolist(), -1, np.intp), present_values)
