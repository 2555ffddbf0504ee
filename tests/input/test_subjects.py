"""Assigning rows to samples by their subject and group."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_bpd._input.design import MAX_SAMPLE_COUNT
from sklearn_bpd._input.table import POOLED
from sklearn_bpd._input.training import read_training_data

from .helpers import make_frame

# Ann is in both groups, and the others in one.
STUDY = pd.DataFrame(
    {
        "donor": ["cy", "ann", "ann", "bo", "ann"],
        "size": [0.5, 1.5, 2.5, 0.7, 0.1],
        "arm": ["b", "b", "a", "a", "b"],
    }
)
DESIGN_COLUMNS = {"group_column": "arm", "subject_column": "donor"}
SCHEMA, TABLE = read_training_data(STUDY, **DESIGN_COLUMNS)
SIZES = STUDY[["size"]]


@pytest.mark.parametrize("convert_frame", [pd.DataFrame, pl.from_pandas, pa.table, np.asarray])
def test_sample_is_a_subject_in_a_group(convert_frame):
    schema, table = read_training_data(convert_frame(STUDY), subject_column=0, group_column=-1)
    design = schema.design
    assert design.subjects[design.sample_subject].tolist() == ["ann", "ann", "bo", "cy"]
    assert design.groups[design.sample_group].tolist() == ["a", "b", "a", "b"]
    assert table.sample.tolist() == [3, 1, 0, 2, 1]
    assert np.asarray(schema.export_table(table)).tolist() == STUDY.to_numpy().tolist()


def test_label_columns_and_arguments_can_be_combined():
    for X, group, subject, options in [
        (SIZES, STUDY["arm"], STUDY["donor"], {}),
        (STUDY[["size", "arm"]], None, STUDY["donor"], {"group_column": "arm"}),
        (STUDY[["donor", "size"]], STUDY["arm"], None, {"subject_column": "donor"}),
    ]:
        for table in (
            read_training_data(X, group, subject, **options)[1],
            SCHEMA.read_table(X, group, subject),
        ):
            np.testing.assert_array_equal(table.sample, TABLE.sample)


@pytest.mark.parametrize(
    ("group", "subject", "sample", "missing_role"),
    [
        ("b", "ann", 1, None),
        ("b", "bo", POOLED, None),
        ("a", "new", POOLED, None),
        ("new", "ann", POOLED, None),
        (None, "bo", 2, "group"),
        (None, "ann", POOLED, "group"),
        ("a", None, POOLED, "subject"),
    ],
)
def test_new_rows_are_assigned_to_a_sample_or_pooled(group, subject, sample, missing_role):
    table, role = SCHEMA.read_table_and_missing_role(SIZES, group, subject)
    assert (table.sample.tolist(), role) == ([sample] * 5, missing_role)


def test_unpaired_subjects_need_no_group():
    schema, table = read_training_data(SIZES, list("aabba"), list("pqrrp"))
    reread_table, role = schema.read_table_and_missing_role(SIZES, None, list("pqrrp"))
    assert (reread_table.sample.tolist(), role) == (table.sample.tolist(), None)


def test_single_group_with_subjects_is_not_padded():
    design = read_training_data(SIZES, ["a"] * 5, STUDY["donor"])[0].design
    assert (design.groups.tolist(), design.sample_count) == (["a"], 3)


@pytest.mark.parametrize(
    ("X", "subject", "options", "message"),
    [
        (
            STUDY.assign(donor=["cy", None, "", "bo", "ann"]),
            None,
            DESIGN_COLUMNS,
            r"'donor'.*subject.*\(2 in",
        ),
        (SIZES, [1, 2, np.nan, 2, 1], {}, "missing subject label in row 2"),
        (SIZES, ["ann"], {}, "sample_subject has 1 labels, but X has 5 rows"),
        (SIZES, "donor", {}, "pass its name as subject_column"),
        (STUDY, STUDY["donor"], DESIGN_COLUMNS, "subjects are given twice"),
        (STUDY, None, {"subject_column": "donors"}, "subject_column has 'donors'"),
        (STUDY, None, {"subject_column": 2, "group_column": "arm"}, "the same column"),
    ],
)
def test_rejects_invalid_subjects(X, subject, options, message):
    with pytest.raises(ValueError, match=message):
        read_training_data(X, None, subject, **options)


def test_rejects_subjects_if_fitted_without_subjects():
    with pytest.raises(ValueError, match="fitted without subjects"):
        read_training_data(SIZES, STUDY["arm"])[0].read_table(SIZES, "a", "ann")


def test_sample_count_is_limited():
    rows = np.random.default_rng(0).normal(size=(MAX_SAMPLE_COUNT + 1, 1))
    assert (
        read_training_data(rows[1:], None, np.arange(MAX_SAMPLE_COUNT))[0].design.sample_count
        == 5000
    )
    with pytest.raises(ValueError, match="5001 samples, and the limit is 5000"):
        read_training_data(rows, None, np.arange(len(rows)))


@pytest.mark.parametrize(
    ("values", "parameter"), [([31, 64, 47, 58], "numeric"), (["f", "m"], "categorical")]
)
def test_subject_level_column_is_rejected_unless_declared(values, parameter):
    frame, subject = make_frame(values, 32), list("pqrs") * 8
    with pytest.raises(ValueError, match=r"'tested' is confounded with the sample.*covariates"):
        read_training_data(frame, None, subject)
    schema, _ = read_training_data(frame, None, subject, **{f"{parameter}_features": ["tested"]})
    assert schema.feature_names == ["size", "tested"]
