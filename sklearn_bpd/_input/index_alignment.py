"""Aligning a pandas series with the rows of a pandas frame.

`narwhals.maybe_align_index` cannot do this: it neither normalizes labels nor allows duplicates in
the index of the frame.
"""

from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from sklearn_bpd._input.columns import make_object_array
from sklearn_bpd._input.label_text import get_label_key
from sklearn_bpd._input.selection import format_abbreviated_list
from sklearn_bpd._utils.validation import warn_caller

# A leading or trailing space, or a character outside printable ASCII. Other text is its own key.
_UNNORMALIZED_TEXT_PATTERN = "^ | $|[^ -~]"


def align_to_rows(X: Any, values: Any, parameter_name: str) -> Any:
    """Return `values`, the estimator's per-row argument `parameter_name`, in the row order of `X`.

    A default index (0, 1, ...) on either side identifies no row, so rows then match by position.
    """
    if not (is_pandas_dataframe(X) and is_pandas_series(values)) or len(X) != len(values):
        return values
    if not (_is_default_index(X.index) or _is_default_index(values.index)):
        return align_series(X, values, "X", parameter_name)
    if not X.index.equals(values.index) and X.index.isin(values.index).all():
        warn_caller(
            f"{parameter_name} has the index of X in a different order, and is matched to the rows "
            f"by position. Pass {parameter_name}.loc[X.index] to match by index, or "
            f"{parameter_name}.to_numpy() if the order is correct."
        )
    return values


def align_series(frame: Any, values: Any, frame_name: str, parameter_name: str) -> Any:
    """Return the series `values` reindexed like `frame`. Return any other `values` unchanged.

    Raise ValueError if the indexes overlap only partially, or are disjoint sets of text labels.
    The message refers to the two arguments as `frame_name` and `parameter_name`.
    """
    if not (is_pandas_dataframe(frame) and is_pandas_series(values)):
        return values
    if frame.index.equals(values.index):
        return values
    positions, has_duplicates = _match_indexes(frame.index, values.index)
    is_unmatched = positions < 0
    are_text = all(isinstance(label, str) for label in (*frame.index[:1], *values.index[:1]))
    if is_unmatched.all() and not are_text:
        return values
    hint = f"Correct the index, or pass {parameter_name}.to_numpy() to match by position."
    if is_unmatched.any():
        unmatched_labels = frame.index[is_unmatched].tolist()
        raise ValueError(
            f"The index of {parameter_name} lacks {len(unmatched_labels)} of the {len(frame)} "
            f"index labels of {frame_name}: {format_abbreviated_list(unmatched_labels)}. {hint}"
        )
    if has_duplicates:
        raise ValueError(
            f"The index of {parameter_name} has duplicate labels and differs from the index of "
            f"{frame_name}, so the rows cannot be matched. {hint}"
        )
    return values.iloc[positions]


def _match_indexes(row_index: Any, series_index: Any) -> tuple[np.ndarray, bool]:
    """Look up the labels of `row_index` in `series_index`, by their keys.

    Return each label's position or -1, and whether `series_index` has duplicate keys.
    """
    row_keys = _compute_index_keys(row_index)
    series_keys = _compute_index_keys(series_index)
    # Unlike `get_indexer`, this allows duplicates, and does not match a number to an interval.
    codes, distinct_keys = series_keys.append(row_keys).factorize(use_na_sentinel=False)
    series_codes, row_codes = np.split(codes, [len(series_keys)])
    position_by_code = np.full(len(distinct_keys), -1)
    position_by_code[series_codes] = np.arange(len(series_keys))
    has_duplicates = bool(np.count_nonzero(position_by_code >= 0) < len(series_keys))
    positions = position_by_code[row_codes]
    if "f" in (row_keys.dtype.kind, series_keys.dtype.kind):
        # A floating-point NaN is unequal to every label, including itself.
        positions[row_keys.isna()] = -1
    return positions, has_duplicates


def _compute_index_keys(index: Any) -> Any:
    """Return a flat index with the `get_label_key` of each label of `index`."""
    if index.dtype.kind in "biufmM":
        return index
    if isinstance(index.dtype, pd.StringDtype) or index.dtype.kind == "U":
        matches = index.str.contains(_UNNORMALIZED_TEXT_PATTERN, na=False)
        needs_key = np.asarray(matches, dtype=bool)
        if not needs_key.any():
            return index
    else:
        # Objects, categories and the tuples of a MultiIndex can contain text at any depth.
        needs_key = np.ones(len(index), dtype=bool)
    keys = index.to_numpy(dtype=object, copy=True)
    keys[needs_key] = make_object_array([get_label_key(label) for label in keys[needs_key]])
    return pd.Index(keys, dtype=object, tupleize_cols=False)


def _is_default_index(index: Any) -> bool:
    return index.equals(pd.RangeIndex(len(index)))
