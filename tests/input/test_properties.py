"""In every container, a table is either rejected with a column name or read without loss."""

import datetime
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_bpd._input.training import read_training_data

from .helpers import assert_tables_equal

ELEMENT_STRATEGIES = [
    st.floats(),
    st.floats(-10, 10),
    st.integers(-(2**40), 2**40),
    st.booleans(),
    st.sampled_from(["a", "b", "NA", "", " ", "é"]),
    st.sampled_from(["1", "2.5", "3,5", "n/a"]),
    st.just(datetime.date(2020, 1, 1)),
]


@st.composite
def draw_table(draw):
    """Return a dict of columns: a group, a measurement, and up to four of random types."""
    row_count = draw(st.sampled_from([2, 3, 7, 20]))
    strategies = draw(st.lists(st.sampled_from(ELEMENT_STRATEGIES), min_size=1, max_size=4))

    def draw_column(strategy):
        return draw(st.lists(strategy, min_size=row_count, max_size=row_count))

    features = {
        f"c{index}": draw_column(strategy | st.none()) for index, strategy in enumerate(strategies)
    }
    # The libraries infer different dtypes for a column that has only missing values.
    typed_features = {name: values for name, values in features.items() if pd.notna(values).any()}
    return {
        "group": draw_column(st.sampled_from("xy")),
        "size": [row * 7 % 5 for row in range(row_count)],
        **typed_features,
    }


def read_or_get_error(X):
    """Return the schema and table of `X`, or the error message if it is rejected."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return read_training_data(X, group_column="group")
    except ValueError as error:
        return str(error)


@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(draw_table())
def test_containers_agree_and_round_trip(data):
    expected = read_or_get_error(pd.DataFrame(data))
    if isinstance(expected, str):
        assert re.match(r"(\d columns are unusable:\n- )?Column 'c", expected)
        assert (
            read_or_get_error(pl.DataFrame(data)) == read_or_get_error(pa.table(data)) == expected
        )
        return
    assert not np.isinf(expected[1].numeric).any()
    for X in (pd.DataFrame(data), pl.DataFrame(data), pa.table(data)):
        schema, table = read_or_get_error(X)
        assert_tables_equal(table, expected[1])
        assert_tables_equal(schema.read_table(schema.export_table(table)), table)
        assert_tables_equal(schema.read_table(X[1:2]), table.take_rows(slice(1, 2)))
