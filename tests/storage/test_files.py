"""Saving is atomic, and loading rejects an invalid file."""

import enum
import io
import json
import pickle
import shutil
import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from sklearn_bpd import BivariatePDClustering, load
from sklearn_bpd._io.entries import FORMAT_VERSION
from tests.estimator.cases import fit_short_chains, make_numeric_data
from tests.storage.archives import (
    encode_array,
    get_fixture_directory,
    read_member,
    replace_member,
)

X, GROUP, _ = make_numeric_data(60)
INVALID_FILE_MESSAGE = r"model\.bpd is not a model that save\(\) wrote, or it is truncated"


@pytest.fixture(scope="module")
def model():
    return fit_short_chains(X, GROUP)


@pytest.fixture
def path(model, tmp_path):
    model.save(str(tmp_path / "model.bpd"))
    return tmp_path / "model.bpd"


def replace_index_text(path, old, new):
    index = read_member(path, "model.json").decode()
    assert old in index
    replace_member(path, "model.json", index.replace(old, new))


def test_file_contains_only_json_and_numeric_arrays(path):
    with np.load(path, allow_pickle=False) as members:
        index = json.loads(members["model.json"], parse_constant=pytest.fail)
        dtype_kinds = {members[name].dtype.kind for name in members if name != "model.json"}
    assert (index["package"], index["format"]) == ("sklearn-bpd", 3)
    assert dtype_kinds <= set("biuf")


@pytest.mark.parametrize("failure", [OSError("No space left"), KeyboardInterrupt()], ids=repr)
def test_failed_save_keeps_the_existing_file(model, path, failure, monkeypatch):
    def raise_failure(*args, **kwargs):
        raise failure

    original_bytes = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", raise_failure)
    with pytest.raises(type(failure)):
        model.cut(1).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == original_bytes


def test_overwriting_keeps_the_file_permissions(model, path):
    path.chmod(0o600)
    mode = path.stat().st_mode
    model.cut(1).save(path)
    assert (load(path).n_clusters_, path.stat().st_mode) == (1, mode)


def test_rejected_save_creates_no_file(model, tmp_path):
    with pytest.raises(NotFittedError):
        BivariatePDClustering().save(tmp_path / "model.bpd")
    with pytest.raises(FileNotFoundError, match=r"directory .*missing does not exist"):
        model.save(tmp_path / "missing" / "model.bpd")
    arms = list(enum.Enum("Arm", "A B"))
    with pytest.raises(ValueError, match="Arm, which cannot be saved"):
        fit_short_chains(X, [arms[group] for group in GROUP]).save(tmp_path / "model.bpd")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "model.bpd")


def test_rejects_truncated_file(path):
    original_bytes = path.read_bytes()
    for length in (0, 3, 100, len(original_bytes) // 2, len(original_bytes) - 1):
        path.write_bytes(original_bytes[:length])
        with pytest.raises(ValueError, match=INVALID_FILE_MESSAGE):
            load(path)


def test_corrupt_byte_is_detected_or_has_no_effect(model, path):
    original_bytes = path.read_bytes()
    error_messages = []
    for byte_index in np.linspace(0, len(original_bytes) - 1, 60).astype(int):
        corrupt_bytes = bytearray(original_bytes)
        corrupt_bytes[byte_index] ^= 0xFF
        path.write_bytes(corrupt_bytes)
        try:
            loaded = load(path)
        except ValueError as error:
            error_messages.append(str(error))
        else:
            np.testing.assert_array_equal(loaded.score_samples(X), model.score_samples(X))
    assert len(error_messages) > 30
    assert all("truncated or corrupt" in message for message in error_messages)


@pytest.mark.parametrize(
    "write_file",
    [
        lambda file, model: pickle.dump(model, file),
        lambda file, model: np.savez(file, labels=model.labels_),
        lambda file, model: model.summary().to_csv(file),
    ],
    ids=["pickle", "npz", "csv"],
)
def test_rejects_other_file_types(model, path, write_file):
    with path.open("wb") as file:
        write_file(file, model)
    with pytest.raises(ValueError, match=INVALID_FILE_MESSAGE):
        load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 3', '"format": 4', "has format 4.*reads up to 3. Upgrade"),
        ('"sklearn-bpd"', '"other"', f"{INVALID_FILE_MESSAGE}.*package is 'other'"),
        ('"n_chains"', '"n_walkers"', f"{INVALID_FILE_MESSAGE}.*'n_walkers'. are unknown"),
        ('"rows/confidence"', '"rows/other"', f"{INVALID_FILE_MESSAGE}.*missing or unknown"),
        ('{"array": "rows/confidence.npy"}', '{"Path": "/"}', INVALID_FILE_MESSAGE),
        ('{"array": "rows/confidence.npy"}', "null", "rows/confidence is null"),
        ('{"array": "novelty/scales.npy"}', "null", "novelty/scales is null"),
        ('"schema/container": "pandas"', '"schema/container": 1', "container has type int"),
    ],
)
def test_rejects_newer_or_invalid_index(path, old, new, message):
    replace_index_text(path, old, new)
    with pytest.raises(ValueError, match=message):
        load(path)


@pytest.mark.parametrize("format_version", [1, 2])
def test_rejects_unknown_class_in_earlier_format(format_version, tmp_path):
    path = tmp_path / "model.bpd"
    shutil.copy(get_fixture_directory(format_version) / "study.bpd", path)
    replace_index_text(path, '"Schema"', '"Path"')
    with pytest.raises(ValueError, match=INVALID_FILE_MESSAGE):
        load(path)


def test_parameter_missing_from_the_file_gets_its_default(path):
    replace_index_text(path, '["n_chains", 2], ', "")
    assert load(path).n_chains == BivariatePDClustering().n_chains != 2


class PrintsWhenUnpickled:
    def __reduce__(self):
        return print, ("unpickled",)


def test_object_array_is_never_unpickled(path, capsys):
    replace_member(path, "rows/confidence.npy", encode_array(np.array([PrintsWhenUnpickled()])))
    with pytest.raises(ValueError, match=INVALID_FILE_MESSAGE):
        load(path)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "name", ["two_groups", "study", "one_sample", "jitter_study", "sample_offsets"]
)
def test_length_of_every_array_is_validated(name, tmp_path):
    fixture_path = get_fixture_directory(FORMAT_VERSION) / f"{name}.bpd"
    with np.load(fixture_path) as members:
        arrays = {key: members[key] for key in members if key != "model.json"}
    path = tmp_path / "model.bpd"
    for key, array in arrays.items():
        shutil.copy(fixture_path, path)
        longer_array = np.zeros((len(array) + 1, *array.shape[1:]), array.dtype)
        replace_member(path, f"{key}.npy", encode_array(longer_array))
        with pytest.raises(ValueError, match=INVALID_FILE_MESSAGE):
            load(path)


@pytest.mark.parametrize("has_data", [False, True])
def test_rejects_oversized_array_before_allocation(path, has_data):
    length = 10**7 if has_data else 10**13
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (length,)}
    )
    replace_member(path, "rows/confidence.npy", header.getvalue() + bytes(8 * length * has_data))
    tracemalloc.start()
    with pytest.raises(ValueError, match=INVALID_FILE_MESSAGE):
        load(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10**7


@pytest.mark.parametrize(
    "name",
    ["rows/leaf_labels", "splits/source_leaves", "splits/tree_leaves", "leaves/default_clusters"],
)
def test_rejects_index_out_of_range(path, name):
    with np.load(path) as members:
        indices = members[name]
    replace_member(path, f"{name}.npy", encode_array(indices + 99))
    with pytest.raises(ValueError, match=f"{name} has an index outside"):
        load(path)
