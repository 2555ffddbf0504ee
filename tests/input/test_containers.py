"""Every container of the same data gives the same table."""

import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from sklearn_bpd._input.table import Table
from sklearn_bpd._input.training import read_training_data

from .helpers import assert_tables_equal

COLUMNS = {
    "size": [1.5, None, -2.0, 4.0],
    "color": ["red", "NA", None, "red"],
    "site": ["west", "east", "west", "east"],
    "reads": [3, 0, None, 7],
    "alive": [True, None, False, False],
    "code": [30, 10, 10, None],
}
COLUMN_PARAMETERS = {"group_column": 2, "count_features": [3], "categorical_features": [5]}
EXPECTED = Table(
    np.array([[1.5], [np.nan], [-2.0], [4.0]]),
    np.array([[1, 1, 1], [0, -1, 0], [-1, 0, 0], [1, 0, -1]], dtype=np.int32),
    np.array([[3.0], [0.0], [np.nan], [7.0]]),
    np.array([1, 0, 1, 0], dtype=np.int32),
)
CONTAINER_FACTORIES = {
    "lists": lambda data: [list(row) for row in zip(*data.values(), strict=True)],
    "objects": lambda data: np.array(list(data.values()), dtype=object).T,
    "records": lambda data: pd.DataFrame(data).to_records(index=False),
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object).fillna(pd.NA),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas category": lambda data: pd.DataFrame(data).astype(
        dict.fromkeys(["color", "site", "reads", "alive", "code"], "category")
    ),
    "polars": pl.DataFrame,
    "polars category": lambda data: pl.DataFrame(data).cast(
        {"color": pl.Categorical, "site": pl.Enum(["east", "north", "west"])}
    ),
    "polars narrow": lambda data: pl.DataFrame(data).cast(
        {"size": pl.Decimal(5, 1), "reads": pl.Float32, "code": pl.UInt8}
    ),
    "arrow": pa.table,
    "arrow dictionary": lambda data: pa.table(
        data | {name: pa.array(data[name]).dictionary_encode() for name in ("color", "site")}
    ),
}
parametrize_containers = pytest.mark.parametrize(
    "make_container", CONTAINER_FACTORIES.values(), ids=CONTAINER_FACTORIES
)


@parametrize_containers
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("repeat_count", [1, 10, 200])
def test_reads_mixed_columns_with_missing_values(make_container, repeat_count):
    X = make_container({name: values * repeat_count for name, values in COLUMNS.items()})
    original_repr = repr(X)
    schema, table = read_training_data(X, **COLUMN_PARAMETERS)
    assert_tables_equal(table, EXPECTED.take_rows(np.tile(np.arange(4), repeat_count)))
    assert schema.levels == [["NA", "red"], [False, True], [10, 30]]
    assert schema.design.groups.tolist() == ["east", "west"]
    assert schema.numeric_columns == [0]
    assert schema.categorical_columns == [1, 3, 4]
    assert schema.count_columns == [2]
    assert_tables_equal(pickle.loads(pickle.dumps(schema)).read_table(X), table)
    assert repr(X) == original_repr


@parametrize_containers
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_single_row_matches_the_full_table(make_container):
    X = make_container(COLUMNS)
    schema, _ = read_training_data(X, **COLUMN_PARAMETERS)
    for row in range(4):
        assert_tables_equal(schema.read_table(X[row : row + 1]), EXPECTED.take_rows([row]))


@parametrize_containers
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_assembled_rows_round_trip(make_container):
    schema, table = read_training_data(make_container(COLUMNS), **COLUMN_PARAMETERS)
    assert_tables_equal(schema.read_table(schema.export_table(table)), EXPECTED)


def test_assemble_restores_the_frame():
    frame = pd.DataFrame(
        {
            "site": pd.Categorical(["b", "a", "b"], categories=["b", "z", "a"]),
            "reads": [1, 0, 5],
            "alive": [True, False, True],
            "size": [0.5, np.nan, 2.0],
        }
    )
    schema, table = read_training_data(frame, group_column="site", count_features="reads")
    pd.testing.assert_frame_equal(schema.export_table(table), frame)
    reread_table = schema.read_table(frame.drop(columns="site"), frame["site"])
    pd.testing.assert_frame_equal(schema.export_table(reread_table), frame)


def test_assemble_restores_the_types_of_an_arrow_table():
    grades = pd.Categorical(["low", None, "high"], ["low", "mid", "high"], ordered=True)
    arrow_table = pa.table(
        {
            "size": [0.5, None, 2.0],
            "grade": pa.array(grades),
            "word": pa.array(["b", "a", None], pa.large_string()),
            "code": pa.array([7, 7, 9], pa.uint8()),
            "day": pa.array([0, 1, 0], pa.timestamp("us", "UTC")),
        }
    )
    schema, table = read_training_data(arrow_table, categorical_features=["code", "day"])
    assert schema.export_table(table).equals(arrow_table)


@pytest.mark.parametrize(
    "column_names", [[3, 1, 2], [("a", 1), ("a", 2), ("b", 1)], ["a", 0.5, "a"]]
)
def test_assemble_restores_non_string_and_duplicate_names(column_names):
    frame = pd.DataFrame({"size": [0.5, np.nan], "color": ["red", "blue"], "site": ["x", "y"]})
    frame = frame.set_axis(column_names, axis=1)
    schema, table = read_training_data(frame, group_column=-1)
    pd.testing.assert_frame_equal(schema.export_table(table), frame)
    assert frame.columns.tolist() == column_names


def test_object_column_kind_depends_on_all_rows():
    # Narwhals infers the dtype of an object column from its first 100 elements.
    values = pd.Series([None] * 150 + [1.5, 2], dtype=object)
    _, table = read_training_data(values.to_frame("size"))
    np.testing.assert_array_equal(table.numeric[:, 0], [np.nan] * 150 + [1.5, 2])


def test_assemble_keeps_an_array_of_numbers_numeric():
    X = np.array([[0.5, 7, 0], [1.5, np.nan, 1], [2.5, 9, 1]])
    schema, table = read_training_data(X, group_column=2, categorical_features=[1])
    np.testing.assert_array_equal(schema.export_table(table), X, strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", "g", "i1", ">i4", "u8", "O", "U4"])
def test_reads_arrays_of_any_dtype_and_order(dtype, order):
    X = np.arange(12).reshape(4, 3)
    _, table = read_training_data(X.astype(dtype, order=order))
    np.testing.assert_array_equal(table.numeric, X.astype(float), strict=True)
    assert table.numeric.flags.c_contiguous
    assert table.categorical.shape == table.counts.shape == (4, 0)
    assert table.sample.tolist() == [0] * 4


def test_reads_masked_elements_and_decimals():
    expected = [[1.0, np.nan], [3.0, 4.0]]
    for X in (np.ma.masked_equal([[1, -9], [3, 4]], -9), [[Decimal(1), None], [3, Decimal(4)]]):
        np.testing.assert_array_equal(read_training_data(X)[1].numeric, expected)


def test_reads_string_array_of_mixed_rows():
    schema, table = read_training_data(np.array([[1.5, "a"], [np.nan, "b"], [2.5, np.nan]]))
    np.testing.assert_array_equal(table.numeric[:, 0], [1.5, np.nan, 2.5])
    assert table.categorical[:, 0].tolist() == [0, 1, -1]
    assert schema.levels == [["a", "b"]]


def test_read_only_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.ones((500_000, 2)))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    tracemalloc.start()
    _, table = read_training_data(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(table.numeric, X)
    assert peak_bytes - table.sample.nbytes < X.nbytes / 10


def test_view_of_the_input_is_read_only():
    X = np.ones((3, 2))
    _, table = read_training_data(X)
    assert X.flags.writeable
    assert not table.numeric.flags.writeable


@pytest.mark.parametrize("make_container", [np.asfortranarray, pd.DataFrame, pl.DataFrame])
def test_reads_and_validates_rows_after_the_first_batch(make_container):
    X = np.random.default_rng(0).normal(size=(70_001, 2))
    np.testing.assert_array_equal(read_training_data(make_container(X))[1].numeric, X)
    X[69_000, 1] = -np.inf
    with pytest.raises(ValueError, match=r"1'? contains -inf in row 69000"):
        read_training_data(make_container(X))


def test_rejects_duplicate_column_names():
    frame = pd.DataFrame(np.eye(20, 2), columns=["a", "a"])
    with pytest.raises(ValueError, match="'a' at position 1 has a duplicate name"):
        read_training_data(frame)
    with pytest.raises(ValueError, match="distinct string names"):
        read_training_data(frame, group_column="a")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (sparse.eye_array(3), r"Sparse input.*toarray"),
        (pl.LazyFrame({"a": [1, 2]}), r"lazy frame.*collect"),
        (pd.Series([1.0, 2.0]), r"to_frame"),
        ([[1, 2], [3]], "rows of equal length"),
        ({"a": [1, 2]}, r"DataFrame\(X\) for a dict"),
        (np.ones((1, 3)), "at least 2 rows"),
        (pl.DataFrame(), "at least one column"),
    ],
)
def test_rejects_non_tabular_input(X, message):
    with pytest.raises(ValueError, match=message):
        read_training_data(X)


def test_optional_libraries_are_not_imported_for_an_array():
    script = (
        "import sys; sys.modules.update(polars=None, pyarrow=None, anndata=None)\n"
        "import numpy, sklearn_bpd.datasets, sklearn_bpd._input.training\n"
        "sklearn_bpd._input.training.read_training_data(numpy.eye(3))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
