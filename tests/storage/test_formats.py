"""Files of every format load and give their stored outputs, and a format never changes."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from sklearn_bpd import load
from sklearn_bpd._io.entries import ENTRIES, FORMAT_VERSION
from tests.storage.archives import get_fixture_directory, read_entries
from tests.storage.outputs import compute_outputs, convert_to_json_columns

FIXTURE_PATHS = sorted(Path(__file__).parent.glob("format_*/*.bpd"))
CURRENT_PATHS = sorted(get_fixture_directory(FORMAT_VERSION).glob("*.bpd"))
# These tables are deterministic functions of the file.
DETERMINISTIC_TABLES = ("rows", "predictions", "tree", "describe")
# The other tables are Monte Carlo estimates, and their hypothesis tests may improve between
# releases. So only their labels, counts and weights are compared, with a larger tolerance.
STABLE_COLUMNS = re.compile(r"cluster|subject|group|against|n(_.*)?|weight.*|difference|status")


def format_test_id(path):
    return f"{path.parent.name}/{path.stem}"


def test_every_format_has_fixtures():
    expected = {f"format_{version}" for version in range(1, FORMAT_VERSION + 1)}
    assert {path.parent.name for path in FIXTURE_PATHS} == expected


def test_fixtures_have_a_value_for_every_entry():
    present_names = {
        name
        for path in CURRENT_PATHS
        for name, value in read_entries(path).items()
        if value is not None
    }
    # The two mixtures are written and read by the same code.
    present_names |= {f"unjittered_{name}" for name in present_names}
    assert ENTRIES.keys() - present_names == {"clusters/min_weight"}


@pytest.mark.parametrize("path", FIXTURE_PATHS, ids=format_test_id)
def test_entry_names_change_only_with_the_format_version(path, tmp_path):
    load(path).save(tmp_path / "model.bpd")
    entries = read_entries(tmp_path / "model.bpd")
    assert entries.keys() == read_entries(CURRENT_PATHS[0]).keys(), "See docs/file_format.md."
    is_jittered = entries["unjittered_mixture/component_proportions"] is not None
    assert is_jittered == path.stem.startswith("jitter")
    assert (entries["mixture/sample_offsets"] is not None) == (path.stem == "sample_offsets")


@pytest.mark.parametrize("path", FIXTURE_PATHS, ids=format_test_id)
def test_saved_model_gives_its_stored_outputs(path):
    model = load(path)
    rows = pd.read_csv(path.with_suffix(".csv"))
    tables = compute_outputs(model, rows)
    for title, columns in json.loads(path.with_suffix(".json").read_text("utf-8")).items():
        actual = convert_to_json_columns(tables[title])
        is_deterministic = title in DETERMINISTIC_TABLES
        tolerance = {"abs": 1e-6, "rel": 1e-6} if is_deterministic else {"abs": 0.03}
        for name in columns if is_deterministic else filter(STABLE_COLUMNS.fullmatch, columns):
            expected = [
                pytest.approx(value, **tolerance) if isinstance(value, float) else value
                for value in columns[name]
            ]
            assert actual[name] == expected, (title, name)
    assert model.sample(5)[0].shape == (5, rows.shape[1])
