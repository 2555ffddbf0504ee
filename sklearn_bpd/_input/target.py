"""Detecting misuse of `y`. The estimator ignores it, because a pipeline may pass any target."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sklearn_bpd._input.columns import drop_missing_values
from sklearn_bpd._input.containers import Source, open_source


def check_not_second_table(X: Any, y: Any) -> None:
    """Raise ValueError if `y` has the columns of `X`, as in `fit(first_table, second_table)`."""
    if y is None:
        return
    feature_source = open_source(X)
    try:
        target_source = open_source(y)
    except TypeError, ValueError:
        return
    if _have_same_columns(feature_source, target_source):
        raise ValueError(
            "y has the columns of X, but y is ignored: fit takes one table with the rows of all "
            "samples. Stack the two, as with pandas.concat([first, second]), and pass each row's "
            "group in sample_group, or in a column named by group_column."
        )


def has_two_values(y: Any) -> bool:
    """Return whether `y` has exactly two distinct values, and so may be intended as the groups."""
    with suppress(TypeError, ValueError):
        return len(pd.unique(np.asarray(y).ravel())) == 2
    return False


def _have_same_columns(first: Source, second: Source) -> bool:
    """Return whether `first` and `second` appear to be tables of the same variables."""
    column_count = first.shape[1]
    if second.shape[1] != column_count:
        return False
    has_default_names = first.column_names == list(range(column_count))
    if first.column_names and second.column_names and not has_default_names:
        return set(first.column_names) == set(second.column_names)
    if first.shape[0] != second.shape[0]:
        return True
    # A multi-output target can have the shape of X by coincidence, but not also similar values.
    with suppress(ValueError):
        return column_count > 1 and all(
            _have_similar_values(
                first.open_column(position).read_numbers(),
                second.open_column(position).read_numbers(),
            )
            for position in range(column_count)
        )
    return False


def _have_similar_values(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether `first` and `second` have overlapping ranges and similar cardinalities."""
    first = np.unique(drop_missing_values(first))
    second = np.unique(drop_missing_values(second))
    is_within_factor_two = 0 < len(first) <= 2 * len(second) <= 4 * len(first)
    return is_within_factor_two and first[0] <= second[-1] and second[0] <= first[-1]
