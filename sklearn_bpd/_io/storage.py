"""Writing and reading a fitted model as a zip archive of JSON and arrays. Reading runs no code."""

import json
import math
import os
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np

from sklearn_bpd._io.entries import FORMAT_VERSION, Entries
from sklearn_bpd._io.entry_validation import validate_entries
from sklearn_bpd._io.json_values import decode_value, encode_entry
from sklearn_bpd._io.migrations import migrate_index
from sklearn_bpd._io.reader import build_results
from sklearn_bpd._io.writer import flatten_results
from sklearn_bpd._results.results import Results

_PACKAGE_NAME = "sklearn-bpd"
_INDEX_MEMBER = "model.json"
# The highest ratio that the DEFLATE algorithm can reach.
_MAX_COMPRESSION_RATIO = 1032


def write_model(path: str | os.PathLike[str], parameters: dict[str, Any], results: Results) -> None:
    """Write the estimator's `parameters` and fitted `results` to `path`, atomically."""
    encoded_entries = {}
    arrays: dict[str, np.ndarray] = {}
    for name, value in ({"parameters": parameters} | flatten_results(results)).items():
        encoded_entries[name], entry_arrays = encode_entry(name, value)
        arrays |= entry_arrays
    index = {"package": _PACKAGE_NAME, "format": FORMAT_VERSION, "entries": encoded_entries}
    with (
        _open_atomically(Path(path).resolve()) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_INDEX_MEMBER, json.dumps(index))
        for member_name, array in arrays.items():
            with archive.open(member_name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_model(
    path: str | os.PathLike[str], parameter_names: Collection[str]
) -> tuple[dict[str, Any], Results]:
    """Return the estimator's parameters, which must be in `parameter_names`, and its state.

    Raise ValueError if the file at `path` is invalid or has a newer format.
    """
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            index = _read_index(archive, os.fstat(file.fileno()).st_size)
            format_version = index["format"]
            if format_version in range(1, FORMAT_VERSION + 1):
                entries = _read_entries(archive, migrate_index(index)["entries"], parameter_names)
                return entries["parameters"], build_results(entries)
        except MemoryError:
            raise
        # The zip, JSON and .npy parsers raise a dozen exception types on corrupt input.
        except Exception as error:
            raise ValueError(
                f"{os.fspath(path)} is not a model that save() wrote, or it is truncated or "
                f"corrupt ({error}). Open a pickle with pickle.load, in the version that wrote it."
            ) from error
    raise ValueError(
        f"{os.fspath(path)} has format {format_version!r}, and this version of sklearn-bpd reads "
        f"up to {FORMAT_VERSION}. Upgrade to a newer version to open it."
    )


def _read_index(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    """Return the JSON index of `archive`, which occupies `file_size` bytes on disk."""
    declared_size = sum(member.file_size for member in archive.infolist())
    if declared_size > _MAX_COMPRESSION_RATIO * file_size:
        raise ValueError(f"The members declare {declared_size} bytes in a file of {file_size}.")
    index = json.loads(archive.read(_INDEX_MEMBER))
    if index["package"] != _PACKAGE_NAME:
        raise ValueError(f"The package is {index['package']!r}, expected {_PACKAGE_NAME!r}.")
    return index


def _read_entries(
    archive: zipfile.ZipFile, encoded_entries: Entries, parameter_names: Collection[str]
) -> Entries:
    """Decode and validate `encoded_entries`, whose arrays are in `archive`."""
    # The first pass reads only the array headers, so that it allocates nothing.
    for has_data in (False, True):
        read_array = partial(_read_array if has_data else _read_placeholder, archive)
        entries = {name: decode_value(value, read_array) for name, value in encoded_entries.items()}
        validate_entries(entries, has_data=has_data)
        if unknown_names := entries["parameters"].keys() - set(parameter_names):
            raise ValueError(f"The parameters {sorted(unknown_names)} are unknown.")
    return entries


def _read_placeholder(archive: zipfile.ZipFile, member_name: str) -> np.ndarray:
    """Return an array that has the shape and dtype of `member_name` and occupies no memory."""
    with archive.open(member_name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        data_size = archive.getinfo(member_name).file_size - member.tell()
    if math.prod(shape) * dtype.itemsize != data_size:
        raise ValueError(f"{member_name} declares shape {shape}, but has {data_size} data bytes.")
    return np.broadcast_to(np.zeros((), dtype), shape)


def _read_array(archive: zipfile.ZipFile, member_name: str) -> np.ndarray:
    with archive.open(member_name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


@contextmanager
def _open_atomically(target: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file, which replaces `target` once it is complete and flushed to disk."""
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot save {target.name}: the directory {target.parent} does not exist."
        )
    temporary_path = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.is_file():
                temporary_path.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
