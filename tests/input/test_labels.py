"""Normalization of text labels, and alignment of pandas series by index."""

import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_bpd._input.index_alignment import align_series
from sklearn_bpd._input.training import read_training_data

DESIGN_COLUMNS = {"group_column": "arm", "subject_column": "donor"}
NORMALIZED_FRAME = pd.DataFrame(
    {
        "x": np.random.default_rng(0).normal(size=600),
        "color": np.resize(["blé", "rouge", "vert"], 600),
        "arm": np.repeat(["témoin", "5 μg"], 300),
        "donor": np.resize(["Zoë", "Al", "Bo", "Cy"], 600),
    }
)
PERTURBATIONS = {
    "spaces": lambda text: f" {text}\t",
    "no-break space": lambda text: f"{text}\xa0",
    "byte order mark": lambda text: f"\ufeff{text}",
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}
FRAME_CONVERTERS = {
    "pandas": lambda frame: frame,
    "category": lambda frame: frame.astype(dict.fromkeys(["color", "arm", "donor"], "category")),
    "polars": pl.from_pandas,
    "arrow": pa.table,
}


def perturb_labels(frame, transform):
    """Return a copy of `frame` with `transform` applied to the labels of every seventh row."""
    frame = frame.copy()
    frame.iloc[::7, 1:] = frame.iloc[::7, 1:].map(transform)
    return frame


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("container", FRAME_CONVERTERS)
@pytest.mark.parametrize("name", PERTURBATIONS)
def test_equivalent_labels_are_merged(name, container):
    X = FRAME_CONVERTERS[container](perturb_labels(NORMALIZED_FRAME, PERTURBATIONS[name]))
    schema, table = read_training_data(X, **DESIGN_COLUMNS)
    expected_schema, _ = read_training_data(NORMALIZED_FRAME, **DESIGN_COLUMNS)
    assert sorted(schema.levels[0]) == expected_schema.levels[0]
    assert sorted(schema.design.groups) == expected_schema.design.groups.tolist()
    assert sorted(schema.design.subjects) == expected_schema.design.subjects.tolist()
    for rows in (X, FRAME_CONVERTERS[container](NORMALIZED_FRAME)):
        np.testing.assert_array_equal(schema.read_table(rows).sample, table.sample)
        np.testing.assert_array_equal(schema.read_table(rows).categorical, table.categorical)
    np.testing.assert_array_equal(
        schema.read_table(schema.export_table(table)).sample, table.sample
    )


def test_label_arguments_are_normalized():
    schema, _ = read_training_data(NORMALIZED_FRAME, reference_group="témoin ", **DESIGN_COLUMNS)
    assert schema.design.groups.tolist() == ["témoin", "5 μg"]
    assert schema.design.select_samples("5 \N{MICRO SIGN}g", " Al").sum() == 1


def test_whitespace_label_is_missing():
    with pytest.raises(ValueError, match="missing group label in row 2"):
        read_training_data(np.eye(4), ["a", "b", "  ", "a"])


@pytest.mark.parametrize(
    ("column", "pair"),
    [("arm", "'TÉMOIN' and 'témoin'"), ("donor", "'AL' and 'Al'"), ("color", "'VERT' and 'vert'")],
)
def test_labels_that_differ_in_case_are_reported(column, pair):
    frame = NORMALIZED_FRAME.assign(**{column: perturb_labels(NORMALIZED_FRAME, str.upper)[column]})
    with pytest.warns(UserWarning, match=f"'{column}' has labels that differ only in case.*{pair}"):
        read_training_data(frame, **DESIGN_COLUMNS)
    schema, _ = read_training_data(NORMALIZED_FRAME, **DESIGN_COLUMNS)
    with pytest.warns(UserWarning, match=pair):
        schema.read_table(frame)


@pytest.mark.parametrize("argument", ["sample_group", "sample_subject", "sample_weight"])
def test_series_is_aligned_by_index_or_rejected(argument):
    X = pd.DataFrame(np.eye(4), list("pqrs"))
    series = pd.Series([1, 2, 2, 2], X.index)
    expected, actual = (
        read_training_data(X, **{argument: values})[1] for values in (series, series[::-1])
    )
    np.testing.assert_array_equal(actual.sample, expected.sample)
    np.testing.assert_array_equal(actual.weights, expected.weights)
    with pytest.raises(ValueError, match=f"index of {argument} lacks 1 of the 4 .* 'q'"):
        read_training_data(X, **{argument: series.rename({"q": "q1"})})


@pytest.mark.parametrize(
    ("row_index", "series_index"),
    [
        (pd.Index([7, 5, 7]), pd.Index([5.0, 9.0, 7.0])),
        (pd.Index(["é", "b", "é"]), pd.Index(["b\n", "c", "e\u0301"])),
        (pd.Index(["a", "b", "a"], dtype=object), pd.CategoricalIndex([" b", "c", "a"])),
        (
            pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("a", 1)]),
            pd.MultiIndex.from_tuples([("a ", 2), ("b", 1), ("a", 1)]),
        ),
    ],
    ids=["numbers", "strings", "categories", "tuples"],
)
def test_alignment_matches_equivalent_index_labels(row_index, series_index):
    series = pd.Series([0, 1, 2], series_index)
    assert align_series(pd.DataFrame(index=row_index), series, "X", "y").tolist() == [2, 0, 2]


def test_alignment_rejects_equivalent_duplicates_in_the_series_index():
    series = pd.Series([0, 1, 2], ["b", "a", "a "])
    with pytest.raises(ValueError, match="index of y has duplicate labels"):
        align_series(pd.DataFrame(index=["a", "b"]), series, "X", "y")
