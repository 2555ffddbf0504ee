"""Formatting and printing of the benchmarks' tables."""

from collections.abc import Callable

import numpy as np
import pandas as pd


def _format_value(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    return format(value, ",.0f" if abs(value) >= 100 else ".3f")


def format_markdown(table: pd.DataFrame) -> str:
    """Return `table` in Markdown, with its index as the first column."""
    rows = [["", *table], ["---", *["---:"] * table.shape[1]]]
    rows += [list(map(_format_value, row)) for row in table.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def append_mean_row(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with a last row, "Mean", of its column means."""
    return pd.concat([table, table.mean().to_frame("Mean").T])


def average_by_column(records: list[dict], column: str) -> pd.DataFrame:
    """Return the means of `records` for each value of `column`, and overall in the row "All"."""
    table = pd.DataFrame(records).set_index(column)
    return pd.concat([table.groupby(column, sort=False).mean(), table.mean().to_frame("All").T])


def print_study[T](study: Callable[[T], pd.DataFrame], argument: T) -> None:
    """Print the table `study(argument)`, with the first line of `study`'s docstring as heading."""
    heading = study.__doc__.splitlines()[0].removesuffix(".")
    print(f"## {heading}\n\n{format_markdown(study(argument))}\n", flush=True)
