"""Validation of the column names of a data frame."""

import math
import re
from collections.abc import Iterable
from typing import Any

from sklearn_bpd._input.column_errors import ColumnErrors
from sklearn_bpd._input.containers import Source
from sklearn_bpd._input.label_text import get_label_key

# The names of an index that pandas writes to Arrow or Parquet, or reads back from a CSV file.
_STORED_INDEX_PATTERN = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")


def check_column_names(source: Source, positions: Iterable[int], errors: ColumnErrors) -> None:
    """Record in `errors` each column of `source` at `positions` with an empty or duplicate name."""
    if not source.column_names:
        return
    first_positions: dict[Any, int] = {}
    for position in positions:
        name = source.column_names[position]
        key = get_label_key(name)
        if _is_empty_name(key):
            errors.add_error(
                position,
                f"The column at position {position} has the empty name {name!r}. Name it, or drop "
                "it if it is a saved index or an unused channel.",
            )
        elif first_positions.setdefault(key, position) != position:
            errors.add_error(
                position,
                f"Column {name!r} at position {position} has a duplicate name: it is also at "
                f"position {first_positions[key]}. Rename or drop one of them.",
            )


def _is_empty_name(name: Any) -> bool:
    if isinstance(name, float):
        return math.isnan(name)
    return name is None or (isinstance(name, str) and not name)


def is_stored_index(source: Source, position: int) -> bool:
    """Return whether the column of `source` at `position` is a pandas index by name or metadata."""
    if not source.column_names:
        return False
    name = source.column_names[position]
    return name in source.stored_index_names or bool(_STORED_INDEX_PATTERN.fullmatch(str(name)))
