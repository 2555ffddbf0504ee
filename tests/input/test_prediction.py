"""New rows are read with the schema of the training rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_bpd._input.table import POOLED
from sklearn_bpd._input.training import read_training_data

from .helpers import assert_tables_equal

FRAME = pd.DataFrame({"size": [0.5, 1.5, 2.5], "site": ["a", "b", "a"], "code": [7, 8, 9]})
SCHEMA, TABLE = read_training_data(FRAME, group_column="site", categorical_features=["code"])


def test_schema_records_feature_names():
    assert SCHEMA.feature_names == ["size", "code"]
    assert SCHEMA.n_features_in == 3
    assert SCHEMA.feature_names_in.tolist() == ["size", "site", "code"]
    schema, _ = read_training_data(np.eye(3), group_column=1)
    assert schema.feature_names == ["x0", "x2"]
    assert schema.feature_names_in is None


def test_frame_may_reorder_or_omit_the_group_column():
    features = FRAME.drop(columns="site")
    assert_tables_equal(SCHEMA.read_table(features.assign(site=FRAME.site)), TABLE)
    assert_tables_equal(SCHEMA.read_table(features, FRAME.site), TABLE)
    assert SCHEMA.read_table(features).sample.tolist() == [POOLED] * 3


def test_array_may_omit_the_group_column():
    X = np.array([[0, 1.5, 2.5], [1, 3.5, 4.5]])
    schema, table = read_training_data(X, group_column=0)
    assert_tables_equal(schema.read_table(X[:, 1:], X[:, 0]), table)
    assert schema.read_table(X[:, 1:]).sample.tolist() == [POOLED] * 2


def test_accepts_another_container_or_dtype():
    assert_tables_equal(SCHEMA.read_table(pl.from_pandas(FRAME)), TABLE)
    assert_tables_equal(SCHEMA.read_table(FRAME.astype({"code": float, "size": str})), TABLE)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_tables_equal(SCHEMA.read_table(FRAME.to_numpy()), TABLE)


def test_categories_match_by_value_and_unknown_ones_are_missing():
    codes = pd.Categorical([9, 100, 7], categories=[100, 9, 7])
    assert SCHEMA.read_table(FRAME.assign(code=codes)).categorical[:, 0].tolist() == [2, -1, 0]


@pytest.mark.parametrize(
    ("X", "sample_group", "message"),
    [
        (FRAME.assign(site=["a", "c", "a"]), None, "Unknown group 'c'.*'site'.*row 1.*'a', 'b'"),
        (FRAME.assign(site=["a", None, "a"]), None, "missing group label in row 1"),
        (FRAME.assign(size=[1, np.inf, 2]), None, "'size' contains inf in row 1"),
        (FRAME.assign(size=["1", "1,5", "2"]), None, "'size'.*row 1 contains '1,5'"),
        (FRAME.assign(size=pd.Timestamp(0)), None, "'size' contains dates"),
        (FRAME.astype({"code": str}), None, "'code'.*the type that it had in fit"),
        (FRAME.assign(extra=1), None, "unseen at fit time:\n- extra"),
        (FRAME.drop(columns="size"), None, "now missing:\n- size"),
        (FRAME.iloc[:, ::-1], None, "same order"),
        (FRAME[:0], None, "at least one row"),
        (FRAME, "a", "given twice"),
        (FRAME.drop(columns="site"), ["a"], "1 labels, but X has 3 rows"),
    ],
)
def test_rejects_invalid_rows(X, sample_group, message):
    with pytest.raises(ValueError, match=message):
        SCHEMA.read_table(X, sample_group)


def test_rejects_groups_if_fitted_without_groups():
    schema, _ = read_training_data(np.eye(2))
    assert schema.design.groups is None
    with pytest.raises(ValueError, match="fitted without groups"):
        schema.read_table(np.eye(2), [0, 1])
