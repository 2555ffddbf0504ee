"""Columns that cannot be used as they are, and Arrow and Polars types."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_bpd._input.training import read_training_data

GROUP = np.repeat(["a", "b"], 300)


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(600, 3)).clip(min=0)
    return pd.DataFrame(values, columns=["CD3", "CD4", "CD8"])


@pytest.mark.parametrize("value", [0, -1, 9])
def test_channel_that_is_constant_in_one_group_is_rejected_unless_declared(frame, value):
    frame.loc[GROUP == "b", "CD4"] = value
    with pytest.raises(ValueError, match=f"'CD4' is {value} in every row of the group 'b'"):
        read_training_data(frame, GROUP)
    assert read_training_data(frame, GROUP, numeric_features=["CD4"])[0].numeric_columns == [
        0,
        1,
        2,
    ]


def test_imputed_channel_is_reported(frame):
    frame.loc[GROUP == "a", "CD4"] = 0.4
    with pytest.warns(UserWarning, match=r"'CD4' is 0\.4 in every row of the group 'a'"):
        read_training_data(frame, GROUP)


@pytest.mark.filterwarnings("error")
def test_flags_and_rare_values_may_be_constant_in_a_group(frame):
    is_rare = (np.arange(600) < 11).astype(float)
    read_training_data(
        frame.assign(
            flag=(frame["CD3"] > 0) * (GROUP == "a") * 1,
            rare=is_rare * (1 + frame["CD3"] + np.sqrt(np.arange(600))),
        ),
        GROUP,
    )


def test_one_feature_under_two_names_is_reported(frame):
    frame = frame.assign(CD8a=frame["CD8"].where(GROUP == "b"), CD8=frame["CD8"].mask(GROUP == "b"))
    with pytest.warns(UserWarning, match=r"\('CD8', 'CD8a'\)"):
        read_training_data(frame, GROUP)


@pytest.mark.parametrize(
    ("name", "message"),
    [("", "empty name"), (" ", "empty name"), (None, "empty name"), ("CD3 ", "duplicate name")],
)
def test_empty_or_duplicate_name_is_rejected(frame, name, message):
    with pytest.raises(ValueError, match=f"position 2 has (the|a) {message}"):
        read_training_data(frame.set_axis(["CD3", "CD4", name], axis=1))


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_acquisition_time_with_pauses_is_rejected(frame, is_shuffled):
    time = np.random.default_rng(0).lognormal(0, 2.5, 600).cumsum()
    events = frame.assign(Time=np.arcsinh(time / 5))
    with pytest.raises(ValueError, match="'Time' looks like a cytometer's acquisition time"):
        read_training_data(events.sample(frac=1, random_state=0) if is_shuffled else events)


def test_time_point_or_a_duration_is_accepted(frame):
    rng = np.random.default_rng(0)
    assert (
        len(read_training_data(frame.assign(Time=rng.choice([0, 2, 24], 600)))[0].feature_names)
        == 4
    )
    durations = frame.set_axis(list("xyz"), axis=1).assign(Time=rng.exponential(size=600))
    assert len(read_training_data(durations)[0].feature_names) == 4


def test_one_error_lists_all_unusable_columns(frame):
    unusable = {
        "id": np.arange(600),
        "date": pd.Timestamp("2025-01-01"),
        "price": [f"{value:.2f}".replace(".", ",") for value in frame["CD3"]],
        "ratio": frame["CD4"].replace(0, np.inf),
        "reads": -1,
        "code": frame["CD8"].mask(frame.index % 9 == 0, 99999),
        "arm": GROUP,
    }
    with pytest.raises(ValueError, match="7 columns are unusable") as exception_info:
        read_training_data(frame.assign(**unusable), GROUP, count_features=["reads"])
    assert [line.split("'")[1] for line in str(exception_info.value).splitlines()[1:]] == list(
        unusable
    )


@pytest.mark.parametrize("row_count", [10, 600])
@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["web", "shop"])], ids=str)
def test_polars_categories_keep_their_type_and_pass_through_arrow(frame, dtype, row_count):
    channels = np.resize(np.array(["web", "shop", None]), row_count).tolist()
    X = pl.from_pandas(frame[:row_count]).with_columns(channel=pl.Series(channels, dtype=dtype))
    schema, table = read_training_data(X)
    assert schema.export_table(table).schema == X.schema
    schema, table = read_training_data(pa.concat_tables([pa.table(X[:3]), pa.table(X[3:])]))
    assert schema.export_table(table)["channel"].to_pylist() == channels


def test_record_batch_keeps_its_names(frame):
    schema, _ = read_training_data(pa.RecordBatch.from_pandas(frame))
    assert schema.feature_names == list(frame)
    with pytest.raises(ValueError, match="same order"):
        schema.read_table(pa.RecordBatch.from_pandas(frame.iloc[:, ::-1]))


@pytest.mark.parametrize("make_table", [pa.table, pl.DataFrame])
def test_reads_integers_above_2_to_the_53(make_table):
    amounts = [2**60 + 2**52 * value for value in range(7)] + [None]
    subjects = [2**60 + value % 4 for value in range(40)]
    X = make_table({"amount": amounts * 5, "donor": subjects})
    schema, table = read_training_data(X, subject_column="donor")
    np.testing.assert_array_equal(table.numeric[:8, 0], np.array(amounts, dtype=float))
    assert schema.design.subjects.tolist() == subjects[:4]
