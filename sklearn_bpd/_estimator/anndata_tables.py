"""Conversion of the result tables to data frames that `AnnData.write_h5ad` accepts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def make_hdf5_compatible(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `table` with string labels, as in `adata.obs`, and escaped column names."""
    index = pd.Index(convert_to_strings(table.index), name=table.index.name)
    escaped_names = _escape_slashes(table.columns)
    columns = {}
    for escaped_name, (name, column) in zip(escaped_names, table.items(), strict=True):
        # Cluster numbers are labels, so they become strings too.
        is_numeric = name != "cluster" and column.dtype.kind in "biuf"
        values = column.to_numpy() if is_numeric else convert_to_strings(column)
        columns[escaped_name] = pd.Series(values, index=index)
    return pd.DataFrame(columns)


def convert_to_strings(labels: Iterable[Any]) -> np.ndarray:
    """Return `labels` as an object array of strings. None becomes the empty string."""
    return np.array(["" if label is None else str(label) for label in labels], dtype=object)


def _escape_slashes(column_names: pd.Index) -> list[str]:
    """Return `column_names` without "/", which is the path separator of HDF5.

    It is replaced with "|", or percent-encoded if two names would then be equal.
    """
    escaped_names = [name.replace("/", "|") for name in column_names]
    if len(set(escaped_names)) == len(escaped_names):
        return escaped_names
    return [name.replace("%", "%25").replace("/", "%2F") for name in column_names]
