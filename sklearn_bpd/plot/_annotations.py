"""Short text annotations of the test results in `summary()`."""

import pandas as pd

from sklearn_bpd.plot._text import wrap_text

# A smaller q-value is written as an inequality.
_MIN_DISPLAYED_Q_VALUE = 0.001
# The number of changed columns that an annotation lists.
_MAX_LISTED_COLUMNS = 3
# A fold change is clipped to 2 to this power.
_MAX_LOG2_FOLD_CHANGE = 20


def format_q_value(q_value: float) -> str:
    """Return `q_value` as text with two significant digits, such as "q = 0.047"."""
    if q_value < _MIN_DISPLAYED_Q_VALUE:
        return f"q < {_MIN_DISPLAYED_Q_VALUE}"
    return f"q = {q_value:#.2g}".replace("1.0", "1")


def flag_proportion_changes(summary: pd.DataFrame) -> list[bool]:
    """Return whether the proportion changed significantly, for each row of `summary`.

    Without groups, all are False.
    """
    if "direction" not in summary:
        return [False] * len(summary)
    return [direction != "unclear" for direction in summary["direction"]]


def format_proportion_change(summary_row: pd.Series) -> str:
    """Return the direction, fold change and q-value of `summary_row`, as far as they apply."""
    q_text = format_q_value(summary_row["q_value"])
    direction = summary_row["direction"]
    if direction == "unclear":
        return q_text
    if "log2_ratio" not in summary_row:
        return f"differs, {q_text}"
    arrow = "▲" if direction == "up" else "▼"
    if summary_row["status"].startswith("only ") or not summary_row.filter(regex="^n_").all():
        # The ratio is uninformative if one weight is near zero.
        return f"{arrow} {direction}, {q_text}"
    fold_change = 2 ** min(abs(summary_row["log2_ratio"]), _MAX_LOG2_FOLD_CHANGE)
    decimal_count = (fold_change < 1.1) + (fold_change < 10)
    return f"{arrow} {fold_change:,.{decimal_count}f}-fold {direction}, {q_text}"


def format_cluster_annotations(summary: pd.DataFrame, *, list_changed_columns: bool) -> list[str]:
    """Return a multiline annotation for each row of `summary`.

    It states the change in proportion, the group if the cluster is exclusive to one, and, if
    `list_changed_columns` is set, the columns that changed within the cluster.
    """
    annotations = []
    for _, summary_row in summary.iterrows():
        parts = [format_proportion_change(summary_row)]
        if summary_row["status"].startswith("only "):
            parts.append(wrap_text(summary_row["status"], 36, 2))
        if list_changed_columns and summary_row["changed_columns"]:
            column_list = _truncate_column_list(summary_row["changed_columns"])
            parts.append(wrap_text(f"within: {column_list}", 36, 2))
        annotations.append("\n".join(parts))
    return annotations


def _truncate_column_list(column_list: str) -> str:
    """Return the comma-separated `column_list`, with an ellipsis after `_MAX_LISTED_COLUMNS`."""
    names = column_list.split(", ")
    if len(names) <= _MAX_LISTED_COLUMNS:
        return column_list
    return ", ".join([*names[:_MAX_LISTED_COLUMNS], "…"])
