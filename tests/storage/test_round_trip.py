"""A loaded model has the state and the outputs of the model that was saved."""

import dataclasses
import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_bpd import load
from sklearn_bpd._input.columns import make_object_array
from tests.estimator.cases import (
    STUDY_COLUMNS,
    add_missing_values,
    fit_short_chains,
    make_mixed_data,
    make_numeric_data,
    make_study_data,
)
from tests.storage.outputs import compute_outputs

CONTAINER_CONVERTERS = {
    "numpy": lambda frame: frame.to_numpy(),
    "pandas": lambda frame: frame.astype({"colour": "category"}).convert_dtypes(),
    "polars": lambda frame: pl.from_pandas(frame).cast(
        {"colour": pl.Categorical, "site": pl.Enum(["south", "north"])}
    ),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
PARIS = ZoneInfo("Europe/Paris")
LABELS_BY_TYPE = {
    "string": ["é/猫", "nan"],
    "integer": [2**70, -1],
    "float": [0.1, np.inf],
    "boolean": [True, False],
    "mixed": [1, "1"],
    "bytes": [b"\xff", b"a"],
    "tuple": [("a", 1), ("a", None)],
    "frozenset": [frozenset("a"), frozenset([1])],
    "Decimal": [Decimal("0.10"), Decimal(2)],
    "UUID": [UUID(int=1), UUID(int=2)],
    "date": [dt.date(2020, 1, 1), dt.date(1, 1, 1)],
    "time": [dt.time(8), dt.time(20, 0, 0, 1)],
    "datetime": [dt.datetime(2020, 1, 1, tzinfo=PARIS), dt.datetime(2020, 7, 1, tzinfo=PARIS)],
    "timedelta": [dt.timedelta(-1), dt.timedelta(0, 1, 1)],
    "Timestamp": pd.date_range("2020-03-28", periods=2, freq="25h1ns", tz=PARIS, unit="ns"),
    "named zone": pd.date_range("2020-03-28", periods=2, freq="2D", tz="Europe/Paris"),
    "Timedelta": pd.to_timedelta([1, 7], unit="D").as_unit("s"),
    "Period": pd.period_range("2020", periods=2, freq="Q"),
    "Interval": pd.interval_range(0, 1.0, 2),
    "datetime64": np.array(["2020-01", "2020-02"], dtype="M8[M]"),
}


def iterate_fitted_models():
    """Yield a name, a fitted model and its training rows."""
    columns, group, _ = make_mixed_data()
    frame = add_missing_values(columns, 0.05).assign(site=np.array(["north", "south"])[group])
    for name, convert in CONTAINER_CONVERTERS.items():
        rows = convert(frame)
        yield name, fit_short_chains(rows, group_column=4, count_features=[3]), rows
    study_rows = make_study_data("abc", paired=True, subject_count=3)[0]
    model = fit_short_chains(study_rows, **STUDY_COLUMNS)
    yield "edited study", model.cut(5).merge([[0, 4]]).rename({1: "B"}), study_rows
    X = make_numeric_data()[0]
    rng = np.random.default_rng(0)
    X = X.clip(lower=X.quantile(0.15), axis=1)
    degenerate = X.assign(total=X.sum(axis=1), constant=1.0)
    degenerate = degenerate.join(pd.DataFrame(rng.normal(size=(300, 12))))
    yield "one sample", fit_short_chains(degenerate, covariance_type="diag"), degenerate


@pytest.fixture(scope="module")
def fitted_models():
    return list(iterate_fitted_models())


def save_and_load(model, directory):
    model.save(directory / "model.bpd")
    return load(directory / "model.bpd")


def assert_same_state(actual, expected, path):
    """Assert that two fitted states are equal, field by field. `path` labels the failure."""
    if dataclasses.is_dataclass(expected):
        assert type(actual) is type(expected), path
        for field in dataclasses.fields(expected):
            name = field.name
            assert_same_state(getattr(actual, name), getattr(expected, name), f"{path}.{name}")
    elif isinstance(expected, dict | list):
        assert len(actual) == len(expected), path
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same_state(actual[key], expected[key], f"{path}[{key!r}]")
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, err_msg=path, strict=True)
    else:
        assert actual == expected, path


def test_every_field_of_the_fitted_state_is_saved(fitted_models, tmp_path):
    for name, model, _ in fitted_models:
        loaded = save_and_load(model, tmp_path)
        assert_same_state(loaded._results, model._results, name)
        assert list(loaded.trace_) == list(model.trace_)


def is_identical(first, second):
    return type(first) is type(second) and (
        first.equals(second) if hasattr(first, "equals") else np.array_equal(first, second)
    )


def test_new_process_gives_identical_tables_and_predictions(fitted_models, tmp_path):
    expected = {}
    for name, model, rows in fitted_models:
        model.save(tmp_path / f"{name}.bpd")
        (tmp_path / f"{name}.rows").write_bytes(pickle.dumps(rows))
        expected[name] = compute_outputs(model, rows), model.sample(20)[0]
    command = [sys.executable, "-m", "tests.storage.outputs", tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    for name, (expected_tables, expected_rows) in expected.items():
        actual_tables, actual_rows = pickle.loads((tmp_path / f"{name}.outputs").read_bytes())
        assert actual_tables.keys() == expected_tables.keys()
        for title, table in expected_tables.items():
            pd.testing.assert_frame_equal(
                actual_tables[title], table, check_exact=True, obj=(name, title)
            )
        assert is_identical(actual_rows, expected_rows), name


@pytest.mark.parametrize("label_type", LABELS_BY_TYPE)
def test_labels_keep_their_type(label_type, tmp_path):
    frame, group, true_labels = make_mixed_data(60)
    labels = make_object_array(list(LABELS_BY_TYPE[label_type]))
    frame = frame.assign(colour=labels[true_labels % 2], site=labels[group])
    options = {"categorical_features": ["colour"], "count_features": ["visits"], "n_draws": 4}
    model = fit_short_chains(frame, group_column="site", reference_group=labels[1], **options)
    loaded = save_and_load(model, tmp_path)
    assert repr(loaded.groups_.tolist()) == repr(model.groups_.tolist())
    assert repr(loaded.reference_group) == repr(labels[1])
    np.testing.assert_array_equal(loaded.score_samples(frame), model.score_samples(frame))
    pd.testing.assert_frame_equal(loaded.abundance(), model.abundance())
    pd.testing.assert_frame_equal(loaded.sample(9)[0], model.sample(9)[0])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_loaded_model_keeps_parameters_and_refits_identically(tmp_path):
    X, group, _ = make_numeric_data()
    options = {"mean_prior": np.zeros(2), "numeric_features": X.columns[:1], "max_rows": None}
    model = fit_short_chains(X, group, shift_precision=np.inf, discount=np.float64(0.1), **options)
    loaded = save_and_load(model, tmp_path)
    np.testing.assert_array_equal(loaded.partitions_, model.partitions_)
    for name, value in model.get_params().items():
        np.testing.assert_array_equal(getattr(loaded, name), value)
    np.testing.assert_array_equal(loaded.fit(X, None, group).partitions_, model.partitions_)


def test_random_generator_is_saved_as_none(tmp_path):
    model = fit_short_chains(make_numeric_data()[0], random_state=np.random.default_rng(0))
    assert save_and_load(model, tmp_path).random_state is None


def test_files_and_pickles_of_many_rows_are_small(tmp_path):
    X, group, _ = make_numeric_data(65_000, 5)
    model = fit_short_chains(X, group, n_chains=4)
    np.testing.assert_array_equal(save_and_load(model, tmp_path).labels_, model.labels_)
    model.summary()
    assert (tmp_path / "model.bpd").stat().st_size < 2e6
    assert len(pickle.dumps(model)) < 8e6
