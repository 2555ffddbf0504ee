"""Opening arrays, lists and data frames for access by column."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import (
    get_pyarrow,
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_dataframe,
    is_polars_series,
    is_pyarrow_chunked_array,
    is_pyarrow_table,
)
from scipy.sparse import issparse

from sklearn_bpd._input.columns import ArrayColumn, Column, make_object_array
from sklearn_bpd._input.series_column import SeriesColumn

# Up to this row count, converting a whole frame to objects is faster than opening each column.
_MAX_OBJECT_CONVERSION_ROW_COUNT = 16


class Source(NamedTuple):
    """A two-dimensional input that is open for reading."""

    container: str  # "numpy", "pandas", "polars" or "pyarrow"
    shape: tuple[int, ...]
    open_column: Callable[[int], Column]  # takes a column position
    column_names: list[Any] | None = None  # None for an array
    array: np.ndarray | None = None  # all elements; None for a frame, unless it has few rows
    stored_index_names: Sequence[Any] = ()  # the columns that were a pandas index

    def format_column_name(self, position: int) -> str:
        """Return the name that error messages use for the column at `position`."""
        return _format_column_name(self.column_names[position] if self.column_names else position)


def open_source(X: Any, parameter_name: str = "X") -> Source:
    """Open `X`, a 2-D array, list of rows or data frame. Error messages use `parameter_name`."""
    if isinstance(X, np.ndarray):
        return _open_frame(pd.DataFrame(X)) if X.dtype.names else _open_array(X, parameter_name)
    if (pa := get_pyarrow()) is not None and isinstance(X, pa.RecordBatch):
        X = pa.Table.from_batches([X])
    if is_pandas_dataframe(X) or is_polars_dataframe(X) or is_pyarrow_table(X):
        return _open_frame(X)
    if type(X).__module__.partition(".")[0] == "anndata" and parameter_name == "X":
        raise ValueError(
            "X is an AnnData. Fit it with sklearn_bpd.cluster_anndata, or pass its cells as a "
            "table, such as adata.to_df() or adata.obsm['X_pca'], with sample_group=adata.obs[...]."
        )
    if issparse(X):
        raise ValueError(
            f"Sparse input is not supported. Pass {parameter_name}.toarray(), or reduce it to a "
            "few dense columns first, for example with sklearn.decomposition.TruncatedSVD."
        )
    if isinstance(X, list | tuple):
        # The object dtype preserves the element types of each column.
        return _open_array(np.array(X, dtype=object), parameter_name)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(
            f"{parameter_name} is a lazy frame. Load it first, with .collect() or .compute()."
        )
    if isinstance(frame, nw.DataFrame):
        return _open_frame(frame.to_pandas())
    return _open_array(np.asarray(X), parameter_name)


def open_vector(values: Any, parameter_name: str) -> Column:
    """Open `values`, a series, list or array with one value per row, as a column."""
    # Narwhals accepts a series or a chunked array, but not the libraries' other 1-D containers.
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        values = pd.Series(values, dtype=values.dtype, copy=False)
    elif (pa := get_pyarrow()) is not None and isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    if is_pandas_series(values) or is_polars_series(values) or is_pyarrow_chunked_array(values):
        return SeriesColumn(parameter_name, nw.from_native(values, series_only=True))
    if isinstance(values, Sequence):
        return ArrayColumn(parameter_name, make_object_array(values))
    array = _fill_masked_elements(np.asanyarray(values))
    if array.ndim == 0 or array.size != len(array):
        raise ValueError(
            f"{parameter_name} must contain one label for each row, but is a "
            f"{type(values).__name__} of shape {array.shape}. Pass a list, a series or a "
            "one-dimensional array."
        )
    return ArrayColumn(parameter_name, array.reshape(-1))


def _open_frame(X: Any) -> Source:
    """Open the pandas, Polars or Arrow frame `X` through Narwhals, without copying its columns."""
    if is_pandas_dataframe(X):
        column_names = X.columns.tolist()
        # pandas allows duplicate and non-string names, so Narwhals gets positions as names.
        renamed = X.copy(deep=False)
        renamed.columns = pd.RangeIndex(len(column_names))
        frame = nw.from_native(renamed, eager_only=True)
    else:
        frame = nw.from_native(X, eager_only=True)
        column_names = frame.columns
    column_keys = frame.columns

    def open_column(position: int) -> Column:
        series = frame.get_column(column_keys[position])
        return SeriesColumn(_format_column_name(column_names[position]), series)

    has_few_rows = len(frame) <= _MAX_OBJECT_CONVERSION_ROW_COUNT
    return Source(
        container=frame.implementation.value,
        shape=frame.shape,
        open_column=open_column,
        column_names=column_names,
        array=_convert_to_objects(frame) if has_few_rows else None,
        stored_index_names=_get_stored_index_names(frame),
    )


def _convert_to_objects(frame: nw.DataFrame) -> np.ndarray:
    """Return the elements of `frame` as a (row, column) object array."""
    if frame.implementation.is_pandas():
        # For pandas, `rows` would open each column.
        return frame.to_native().to_numpy(dtype=object)
    return make_object_array(list(chain.from_iterable(frame.rows()))).reshape(frame.shape)


def _get_stored_index_names(frame: nw.DataFrame) -> Sequence[Any]:
    """Return the columns of `frame` that Arrow's metadata marks as a pandas index."""
    if not frame.implementation.is_pyarrow():
        return ()
    return (frame.to_native().schema.pandas_metadata or {}).get("index_columns", ())


def _open_array(X: np.ndarray, parameter_name: str) -> Source:
    """Open the array `X`. Raise ValueError unless it is two-dimensional."""
    array = _fill_masked_elements(X)
    if array.ndim != 2:
        raise ValueError(
            f"{parameter_name} must be a table with rows of equal length, but has shape "
            f"{array.shape}. Reshape your data: {parameter_name}.reshape(-1, 1) or "
            f"{parameter_name}.to_frame() for a single feature, {parameter_name}.reshape(1, -1) "
            f"for a single row, pandas.DataFrame({parameter_name}) for a dict or records."
        )

    def open_column(position: int) -> Column:
        return ArrayColumn(_format_column_name(position), array[:, position])

    return Source("numpy", array.shape, open_column, array=array)


def _format_column_name(name: Any) -> str:
    return f"Column {name!r}"


def _fill_masked_elements(array: np.ndarray) -> np.ndarray:
    """Return `array` as a base ndarray, with NaN or None for any masked elements."""
    values = np.asarray(array)
    if not np.ma.is_masked(array):
        return values
    missing_value: Any = np.nan if values.dtype.kind in "fiu" else None
    return np.where(np.ma.getmaskarray(array), missing_value, values)
