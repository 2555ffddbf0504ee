"""Reading and editing the zip archives of saved models."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np


def get_fixture_directory(format_version):
    return Path(__file__).with_name(f"format_{format_version}")


def read_member(path, member_name):
    with zipfile.ZipFile(path) as archive:
        return archive.read(member_name)


def read_entries(path):
    """Return the JSON value of each entry of the file at `path`, by name."""
    return json.loads(read_member(path, "model.json"))["entries"]


def replace_member(path, member_name, content):
    """Replace the bytes of the existing member `member_name` with `content`."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert member_name in members
    with zipfile.ZipFile(path, "w") as archive:
        for name, member_content in (members | {member_name: content}).items():
            archive.writestr(name, member_content)


def encode_array(array):
    """Return `array` as the bytes of a .npy file."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=True)
    return buffer.getvalue()
