"""Reading a pandas, Polars or Arrow column through Narwhals.

Factorization is the one step with an implementation per library. Narwhals has no such method, and
does not expose the codes that pandas categoricals and Arrow dictionaries already store.
"""

from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sklearn_bpd._input.columns import (
    ArrayColumn,
    Column,
    ColumnKind,
    Labels,
    declare_boolean_levels,
    factorize_values,
    make_object_array,
)

# Up to this row count, Polars and Arrow text is factorized faster as Python objects.
_MAX_OBJECT_FACTORIZATION_ROW_COUNT = 500


class SeriesColumn(Column):
    """A Narwhals series. Dtypes that Narwhals cannot classify are delegated to `ArrayColumn`."""

    def __init__(self, display_name: str, series: nw.Series) -> None:
        self.display_name = display_name
        self.series = series

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def _dtype(self) -> Any:
        """The Narwhals dtype, with corrections for pandas dtypes that it does not describe."""
        if self.series.implementation.is_pandas():
            native_dtype = self.series.to_native().dtype
            # Narwhals infers String from the first 100 elements of an object column.
            if pd.api.types.is_object_dtype(native_dtype):
                return nw.Object()
            # pandas treats decimals as Python objects, whose conversion is correctly rounded.
            if self.series.dtype == nw.Decimal:
                return nw.Object()
            if isinstance(native_dtype, pd.PeriodDtype):
                return nw.Date()
        return self.series.dtype

    @cached_property
    def _kind_from_dtype(self) -> ColumnKind | None:
        """The kind that the dtype implies, or None if the elements have to be inspected."""
        if self._dtype.is_numeric():
            return "number"
        if self._dtype.is_temporal():
            return "date"
        if self._dtype in (nw.Boolean, nw.Categorical, nw.Enum):
            return "category"
        return "text" if self._dtype == nw.String else None

    @cached_property
    def _array_column(self) -> ArrayColumn:
        """The same values in a NumPy array."""
        # For Polars and Arrow, `to_numpy` would change the types of dates and nested values.
        if self.series.implementation.is_pandas():
            return ArrayColumn(self.display_name, np.asarray(self.series.to_native()))
        return ArrayColumn(self.display_name, make_object_array(self.series.to_list()))

    @property
    def kind(self) -> ColumnKind:
        return self._kind_from_dtype or self._array_column.kind

    def _convert_numbers(self) -> np.ndarray:
        if self._kind_from_dtype is None:
            return self._array_column.read_numbers()
        # Integers are not cast: Arrow's checked cast rejects those above 2**53.
        series = self.series.cast(nw.Float64) if self._dtype == nw.Decimal else self.series
        return series.to_numpy()

    def read_labels(self) -> Labels:
        if self._kind_from_dtype is None:
            return self._array_column.read_labels()
        if self._dtype.is_float():
            # A nullable float column can contain both NaN and null. Both become NaN here.
            return ArrayColumn(self.display_name, self._convert_numbers()).read_labels()
        if self.series.implementation.is_pandas():
            labels = _factorize_pandas_series(self.series.to_native())
            return declare_boolean_levels(labels) if self._dtype == nw.Boolean else labels
        if self._dtype == nw.Boolean or self._dtype.is_integer():
            return self._factorize_non_null_values()
        if self._dtype in (nw.String, nw.Categorical, nw.Enum):
            return self._factorize_text()
        return self._array_column.read_labels()

    def _factorize_non_null_values(self) -> Labels:
        """Return the labels of integers or booleans, for which NumPy has no missing value."""
        labels = ArrayColumn(self.display_name, self.series.drop_nulls().to_numpy()).read_labels()
        codes = np.full(len(self.series), -1)
        codes[~self.series.is_null().to_numpy()] = labels.codes
        return labels._replace(codes=codes)

    def _factorize_text(self) -> Labels:
        """Return the labels of strings or categories, without a Python object for each row."""
        series = self.series
        is_declared = nw.is_ordered_categorical(series)
        if len(series) <= _MAX_OBJECT_FACTORIZATION_ROW_COUNT and not is_declared:
            return self._array_column.read_labels()
        if series.implementation.is_pyarrow():
            return _factorize_arrow_array(series.to_native())
        distinct = (
            series.cat.get_categories() if is_declared else series.unique(maintain_order=True)
        )
        values = [value for value in distinct.to_list() if value is not None]
        if not values:
            return Labels(np.full(len(series), -1), [])
        codes = series.replace_strict(values, list(range(len(values))), return_dtype=nw.Int64)
        return Labels(codes.fill_null(-1).to_numpy(), values, is_declared)


def _factorize_pandas_series(series: Any) -> Labels:
    """Return the labels of a pandas `series`. Unordered categories are also declared values."""
    values = series.array
    if isinstance(values, pd.Categorical):
        return Labels(values.codes.astype(np.intp), values.categories.tolist(), is_declared=True)
    if isinstance(values.dtype, pd.ArrowDtype) and is_arrow_dictionary(values.dtype.pyarrow_dtype):
        return _factorize_arrow_array(values.__arrow_array__())
    return factorize_values(series)


def is_arrow_dictionary(arrow_type: Any) -> bool:
    """Return whether `arrow_type` is a dictionary type."""
    import pyarrow as pa

    return pa.types.is_dictionary(arrow_type)


def _factorize_arrow_array(chunked_array: Any) -> Labels:
    """Return the labels of a `chunked_array` of strings, or of any dictionary type."""
    import pyarrow as pa

    if not is_arrow_dictionary(chunked_array.type):
        chunked_array = chunked_array.cast(pa.large_string()).dictionary_encode()
    # Arrow cannot unify dictionaries of string views, which Polars exports.
    code_by_value: dict[Any, int] = {None: -1}
    chunk_codes = [np.empty(0, dtype=np.intp)]
    for chunk in chunked_array.chunks:
        dictionary_codes = [
            code_by_value.setdefault(value, len(code_by_value) - 1)
            for value in chunk.dictionary.to_pylist()
        ]
        indices = chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        chunk_codes.append(np.array([*dictionary_codes, -1])[indices])
    values = list(code_by_value)[1:]
    # An unordered dictionary lists its values in order of appearance, which has no meaning.
    return Labels(np.concatenate(chunk_codes), values, is_declared=chunked_array.type.ordered)
