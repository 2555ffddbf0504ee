"""Columns that would give a meaningless fit are rejected, and similar valid ones are accepted."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_bpd._input.column_checks import MAX_LEVEL_COUNT
from sklearn_bpd._input.training import read_training_data
from sklearn_bpd.datasets import load_penguins

from .helpers import make_frame

pytestmark = pytest.mark.filterwarnings("error")
parametrize_libraries = pytest.mark.parametrize(
    "convert_frame", [pd.DataFrame, pl.from_pandas, pa.table]
)
DAYS = pd.date_range("2020-01-01", periods=25)


@parametrize_libraries
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, 2.0, np.inf], "inf in row 2.*NaN"),
        (DAYS, "dates.*convert it"),
        (DAYS.tz_localize("UTC"), "dates"),
        (DAYS - DAYS[0], "durations"),
        ([datetime.date(2020, 1, 1), None], "dates"),
        (DAYS.strftime("%d/%m/%Y"), "dates"),
        (["1.5", "2.5", "n/a"], "row 2 contains 'n/a'.*to_numeric"),
        (["1", "2", "3", "?"], r"row 3 contains '\?'"),
        (["1,5", "2,25"], "row 0 contains '1,5'.*decimal=','"),
        (["0.5", "<0.1", "0.7"], "row 1 contains '<0.1'"),
        (["$1,200.50", "$30.00"], "looks like numbers"),
        ([f"cell-{index}" for index in range(40)], "unique identifiers.*Drop it"),
    ],
)
def test_rejects_unusable_columns(values, message, convert_frame):
    with pytest.raises(ValueError, match=f"Column 'tested'.*{message}"):
        read_training_data(convert_frame(make_frame(values)))


def test_rejects_text_among_numeric_objects():
    with pytest.raises(ValueError, match=r"'tested'.*row 2 contains 'n/a'"):
        read_training_data(make_frame([1.5, 2, "n/a"]))


@parametrize_libraries
@pytest.mark.parametrize(
    "values",
    [["01", "02", "1"], ["1", "2", "3+"], ["NA", "None", "nan"], ["0-9", "10-19"], ["ä", "猫"]],
)
def test_text_categories_are_not_parsed(values, convert_frame):
    assert read_training_data(convert_frame(make_frame(values)))[0].levels == [values]


@pytest.mark.parametrize(
    "values", [["1.5", "2.5"], DAYS, [f"cell-{index:02}" for index in range(40)]]
)
def test_declared_column_is_categorical(values):
    schema, _ = read_training_data(make_frame(values), categorical_features=["tested"])
    assert schema.levels == [list(values)]


def test_categorical_features_none_reads_all_columns_as_numeric():
    _, table = read_training_data(make_frame([True, False]), categorical_features=None)
    assert table.numeric[:2, 1].tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"'tested'.*row 0 contains 'red'.*categorical_features"):
        read_training_data(make_frame(["red"]), categorical_features=None)


@pytest.mark.parametrize("dtype", [float, object, "Int64", "string", "boolean", "category"])
def test_accepts_column_of_missing_values(dtype):
    frame = make_frame([None]).astype({"tested": dtype})
    schema, table = read_training_data(frame, [0, 1] * 20)
    assert np.isnan(table.numeric).sum() + (table.categorical < 0).sum() == 40
    assert schema.export_table(table)["tested"].isna().all()


def test_level_count_is_limited():
    names = [f"level{index}" for index in range(MAX_LEVEL_COUNT + 1)]
    assert len(read_training_data(make_frame(names[1:], 3000))[0].levels[0]) == MAX_LEVEL_COUNT
    with pytest.raises(ValueError, match=r"'tested' has 1001 categories.*Merge"):
        read_training_data(make_frame(names, 3000))


@pytest.mark.parametrize("invalid_count", [-1, 0.5, np.inf])
def test_counts_must_be_non_negative_integers(invalid_count):
    with pytest.raises(ValueError, match=f"'tested' contains {float(invalid_count)} in row 2"):
        read_training_data(make_frame([0, np.nan, invalid_count]), count_features=["tested"])


@pytest.mark.parametrize("keys", ["reads", ["reads"], [2], -1, [False, True], [False, False, True]])
def test_selects_columns_by_name_index_or_mask(keys):
    frame = pd.DataFrame({"site": ["a", "b"], "size": [0.5, 1.5], "reads": [3, 4]})
    schema, table = read_training_data(frame, group_column="site", count_features=keys)
    assert schema.count_columns == [1]
    assert table.counts.tolist() == [[3], [4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count_features": ["sise"]}, "'sise', which is not a column.*'size'"),
        ({"categorical_features": [True]}, "mask of length 1"),
        ({"categorical_features": [1], "count_features": [1]}, "'tested' is in both"),
    ],
)
def test_rejects_invalid_column_selection(options, message):
    with pytest.raises(ValueError, match=message):
        read_training_data(make_frame([1, 2]), **options)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["ill", "well"], {}),
        ([0.3, -7.0, np.nan, -7.0], {}),
        ([0, 1], {"count_features": [1]}),
        ([0, 1], {"categorical_features": [1]}),
    ],
)
def test_rejects_column_confounded_with_the_group(values, options):
    with pytest.raises(ValueError, match=r"'tested' is confounded with the group.*Drop it"):
        read_training_data(make_frame(values), ["a", "b"] * 20, **options)


def test_accepts_partial_or_insignificant_confounding():
    read_training_data(make_frame([0, 1], 6), [0, 1] * 3)
    read_training_data(make_frame([5]), [0, 1] * 20)
    frame = make_frame([0, 1], 2000)
    frame.loc[1001, "tested"] = 0
    read_training_data(frame, [0, 1] * 1000)


def test_categories_nested_in_the_group_warn():
    frame = load_penguins()
    with pytest.warns(UserWarning, match="'island' is nested in the group"):
        read_training_data(frame, frame.island == "Biscoe")
    read_training_data(frame, frame.island == "Biscoe", categorical_features=["island"])
    read_training_data(frame.drop(columns="island"), frame.island == "Biscoe")
