"""Reading and ordering group labels."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_bpd._input.groups import MAX_GROUP_COUNT
from sklearn_bpd._input.training import read_training_data

X = np.arange(8.0).reshape(4, 2)
LABELS = ["b", "a", "a", "b"]


@pytest.mark.parametrize(
    "make_vector", [list, tuple, np.array, pd.Series, pd.Index, pl.Series, pa.array]
)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("NA", "None"),
        ("01", "1"),
        (9, 10),
        (2**60, 2**60 + 1),
        (-0.5, 2.0),
        (False, True),
        (datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)),
    ],
)
def test_labels_keep_their_type_and_are_sorted(first, second, make_vector):
    labels = make_vector([second, first, first, second])
    schema, table = read_training_data(X, labels)
    assert repr(schema.design.groups.tolist()) == repr([first, second])
    assert table.sample.tolist() == schema.read_table(X, labels).sample.tolist() == [1, 0, 0, 1]
    assert schema.read_table(X, second).sample.tolist() == [1] * 4
    assert schema.design.find_group_index(first) == 0


@pytest.mark.parametrize(("first", "second"), [(("a", 1), ("a", 2)), ("x", 1)])
def test_accepts_any_hashable_labels(first, second):
    schema, table = read_training_data(X, [second, first, first, second])
    assert table.sample.tolist() == [1, 0, 0, 1]
    assert schema.read_table(X[:2], second).sample.tolist() == [1, 1]


@pytest.mark.parametrize(
    "labels",
    [
        pd.Categorical(LABELS, categories=["z", "b", "a"]),
        pl.Series(LABELS, dtype=pl.Enum(["z", "b", "a"])),
    ],
)
def test_categorical_keeps_its_order_without_unused_levels(labels):
    assert read_training_data(X, labels)[0].design.groups.tolist() == ["b", "a"]
    schema, table = read_training_data(X, labels, reference_group="a")
    assert schema.design.groups.tolist() == ["a", "b"]
    assert table.sample.tolist() == [1, 0, 0, 1]


def test_accepts_column_vector_of_labels():
    assert read_training_data(X, pd.DataFrame({"g": LABELS}))[1].sample.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("labels", "reference", "groups"),
    [
        (["b"] * 4, None, ["b", None]),
        (["b"] * 4, "b", ["b", None]),
        (["b"] * 4, "a", ["b", "a"]),
        (pd.Categorical(["b"] * 4, categories=["a", "b"]), None, ["b", "a"]),
    ],
)
def test_single_label_adds_an_empty_second_sample(labels, reference, groups):
    schema, table = read_training_data(X, labels, reference_group=reference)
    assert schema.design.groups.tolist() == groups
    assert not table.sample.any()
    assert schema.read_table(X, LABELS).sample.tolist() == [0, 1, 1, 0]
    with pytest.raises(ValueError, match=r"nknown group.*'c'"):
        schema.read_table(X, ["a", "b", "c", "a"])


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "b", None, "a"], {}, "missing group label in row 2"),
        (["a", "a", "", "a"], {}, "missing group label in row 2"),
        (np.array([0, 1, np.nan, 0]), {}, "missing group label in row 2"),
        (pd.array([0, 1, pd.NA, 0]), {}, "missing group label in row 2"),
        (pl.Series([0, 1, np.nan, 0], dtype=float), {}, "missing group label in row 2"),
        (["a", "b"], {}, "2 labels, but X has 4 rows"),
        ("site", {}, "pass its name as group_column"),
        (np.ones((4, 2)), {}, "one label for each row"),
        (LABELS, {"group_column": 0}, "given twice"),
        (LABELS, {"reference_group": "c"}, "'c' is not one of the groups. Use one of 'a', 'b'"),
        (LABELS, {"reference_group": ["a"]}, "must be one label"),
        (None, {"reference_group": "a"}, "there are no groups"),
        (None, {"group_column": "site"}, "columns without names"),
        (None, {"group_column": 2}, "index below 2"),
        (None, {"group_column": LABELS}, "labels to fit"),
    ],
)
def test_rejects_invalid_groups(labels, options, message):
    with pytest.raises(ValueError, match=message):
        read_training_data(X, labels, **options)


def test_reordered_index_warns():
    frame, labels = pd.DataFrame(X), pd.Series(LABELS)
    shuffled = frame.iloc[[1, 0, 2, 3]]
    with pytest.warns(UserWarning, match="by position"):
        schema, table = read_training_data(shuffled, labels)
    assert table.sample.tolist() == [1, 0, 0, 1]
    with pytest.warns(UserWarning, match="by position"):
        schema.read_table(shuffled, labels)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("index", [[0, 1, 2, 3], [7, 1, 5, 3]])
def test_equal_or_unrelated_index_does_not_warn(index):
    read_training_data(pd.DataFrame(X, index=index), pd.Series(LABELS))


def test_group_count_is_limited():
    schema, table = read_training_data(X, ["c", "a", "b", "a"], reference_group="b")
    assert schema.design.groups.tolist() == ["b", "a", "c"]
    assert table.sample.tolist() == [2, 1, 0, 1]
    rows = np.random.default_rng(0).normal(size=(MAX_GROUP_COUNT + 1, 2))
    assert (
        read_training_data(rows[1:], np.arange(MAX_GROUP_COUNT))[0].design.group_count
        == MAX_GROUP_COUNT
    )
    with pytest.raises(ValueError, match=r"101 groups.*sample_subject"):
        read_training_data(rows, np.arange(len(rows)))
