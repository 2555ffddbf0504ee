"""Building an array or data frame of the same type as the training data."""

from contextlib import suppress
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sklearn_bpd._input.columns import (
    ArrayColumn,
    Column,
    has_only_python_numbers,
    make_object_array,
)
from sklearn_bpd._input.label_text import find_label_indices
from sklearn_bpd._input.series_column import SeriesColumn, is_arrow_dictionary


class LabelType(NamedTuple):
    """A serializable description of the dtype of a label column.

    Narwhals dtypes omit pandas' storage backend and unordered categories, and Arrow's string and
    index widths. To restore those, pandas and Arrow types are recorded by their native names.
    """

    dtype_name: str  # of the NumPy or pandas dtype; of the Narwhals dtype for Polars and Arrow
    categories: list[Any] | None = None
    ordered: bool = False
    arrow_type_names: list[str] | None = (
        None  # Arrow's value type and, for a dictionary, its index type
    )

    @classmethod
    def from_column(cls, column: Column) -> LabelType:
        """Describe the dtype of `column`."""
        if isinstance(column, ArrayColumn):
            return cls(str(column.values.dtype))
        assert isinstance(column, SeriesColumn)
        series = column.series
        if series.implementation.is_pandas():
            pandas_dtype = series.to_native().dtype
            if isinstance(pandas_dtype, pd.CategoricalDtype):
                return cls("category", pandas_dtype.categories.tolist(), bool(pandas_dtype.ordered))
            return cls(str(pandas_dtype))
        dtype = series.dtype
        dtype_name = type(dtype).__name__
        if not series.implementation.is_pyarrow():
            return cls(dtype_name, list(dtype.categories) if isinstance(dtype, nw.Enum) else None)
        arrow_type = series.to_native().type
        if not is_arrow_dictionary(arrow_type):
            return cls(dtype_name, arrow_type_names=[str(arrow_type)])
        categories = column.read_labels().values if arrow_type.ordered else None
        type_names = [str(arrow_type.value_type), str(arrow_type.index_type)]
        return cls(dtype_name, categories, arrow_type.ordered, type_names)


def build_container(
    container: Any,
    column_names: list[Any],
    columns: list[np.ndarray],
    label_types: list[LabelType | None],
) -> Any:
    """Return `columns` as an array or frame of the library `container`.

    None and NaN are missing values. `label_types` has one entry per column: its dtype, or None if
    the dtype is to be inferred. An array has no `column_names`.
    """
    if container == "numpy":
        return np.column_stack([_unbox_numbers(values) for values in columns])
    is_pandas = container == "pandas"
    # pandas allows duplicate and non-string names, so Narwhals gets positions as names.
    column_keys = map(str, range(len(columns))) if is_pandas else column_names
    first_series, *other_series = (
        _build_series(values, label_type, container).alias(key)
        for key, values, label_type in zip(column_keys, columns, label_types, strict=True)
    )
    # `nw.from_dict` would convert a Polars Enum to a Categorical.
    frame = first_series.to_frame().with_columns(*other_series).to_native()
    return frame.set_axis(column_names, axis=1) if is_pandas else frame


def _build_series(values: np.ndarray, label_type: LabelType | None, backend: Any) -> nw.Series:
    """Return `values` as a series of the library `backend`, with the dtype `label_type`."""
    if values.dtype != object:
        # The copy keeps the frame from sharing memory with the table.
        series = nw.new_series("", values.copy(), backend=backend)
        # NaN already is the missing value of pandas.
        needs_nulls = values.dtype.kind == "f" and backend != "pandas"
        return series.fill_nan(None) if needs_nulls else series
    if label_type is not None and label_type.categories is not None:
        # Labels were normalized on input, and may differ from the categories of the dtype.
        category_indices = find_label_indices(values, label_type.categories)
        values = make_object_array([*label_type.categories, None])[category_indices]
    if backend == "pandas":
        return nw.from_native(_build_pandas_labels(values, label_type), series_only=True)
    if label_type is not None and label_type.arrow_type_names is not None:
        return nw.from_native(_build_arrow_labels(values.tolist(), label_type), series_only=True)
    series = nw.new_series("", values.tolist(), backend=backend)
    return series if label_type is None else _cast_labels(series, label_type)


def _cast_labels(series: nw.Series, label_type: LabelType) -> nw.Series:
    """Return `series` with the Narwhals dtype `label_type`, where inference does not yield it."""
    if label_type.categories is not None:
        return series.cast(nw.Enum(label_type.categories))
    dtype = getattr(nw, label_type.dtype_name)
    is_categorical = dtype == nw.Categorical and series.dtype == nw.String
    if is_categorical or dtype.is_integer() or dtype.is_float():
        return series.cast(dtype)
    return series


def _build_pandas_labels(values: np.ndarray, label_type: LabelType | None) -> Any:
    """Return the object array `values` as a pandas series, of `label_type` if they fit it."""
    if label_type is not None and label_type.categories is not None:
        return pd.Series(pd.Categorical(values, label_type.categories, label_type.ordered))
    series = pd.Series(values, dtype=object)
    # The non-nullable bool dtype would convert a missing value to False.
    if label_type is not None and not (label_type.dtype_name == "bool" and series.hasnans):
        with suppress(TypeError, ValueError, NotImplementedError):
            return series.astype(label_type.dtype_name)
    return series


def _build_arrow_labels(values: list[Any], label_type: LabelType) -> Any:
    """Return `values` as a chunked array of the Arrow type in `label_type`."""
    import pyarrow as pa

    def build_array(elements: list[Any], type_name: str) -> Any:
        # A type with parameters, such as a time zone, has no alias, and is inferred.
        with suppress(ValueError):
            return pa.array(elements, pa.type_for_alias(type_name))
        return pa.array(elements)

    value_type, *index_types = label_type.arrow_type_names or []
    if not index_types:
        return pa.chunked_array([build_array(values, value_type)])
    levels = label_type.categories or [
        value for value in dict.fromkeys(values) if value is not None
    ]
    index_by_level = {level: index for index, level in enumerate(levels)}
    indices = build_array(list(map(index_by_level.get, values)), index_types[0])
    dictionary = build_array(levels, value_type)
    array = pa.DictionaryArray.from_arrays(indices, dictionary, ordered=label_type.ordered)
    return pa.chunked_array([array])


def _unbox_numbers(values: np.ndarray) -> np.ndarray:
    """Return `values` with a numeric dtype if possible, so that the stacked array is numeric."""
    if values.dtype != object or not has_only_python_numbers(values):
        return values
    numbers = values.tolist()
    return np.array(numbers, dtype=np.float64 if None in numbers else None)
