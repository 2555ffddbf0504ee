"""Conversion between the values of entries and JSON.

None, booleans, finite numbers, strings and lists are stored as they are. Any other value is an
object with one key, which names its type. An array is a reference to a `.npy` member.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_bpd._input.columns import make_object_array
from sklearn_bpd._input.json_labels import get_label_codecs

_BASIC_DECODERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "dict": dict,
    "objects": make_object_array,
}


def encode_entry(name: str, entry_value: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Return `entry_value` as JSON, and the arrays that the JSON refers to, by member name."""
    arrays: dict[str, np.ndarray] = {}

    def add_array(array: np.ndarray) -> str:
        member_name = f"{name}.npy" if array is entry_value else f"{name}/{len(arrays)}.npy"
        arrays[member_name] = array
        return member_name

    return _encode_value(entry_value, add_array), arrays


def _encode_value(value: Any, add_array: Callable[[np.ndarray], str]) -> Any:
    """Return `value` as JSON. `add_array` stores an array and returns its member name."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        value = value.item()
    if type(value) is float and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list):
        return [_encode_value(element, add_array) for element in value]
    if isinstance(value, dict):
        return {"dict": [_encode_value(list(item), add_array) for item in value.items()]}
    for type_name, label_codec in get_label_codecs().items():
        if isinstance(value, label_codec.label_class):
            return {type_name: _encode_value(label_codec.encode(value), add_array)}
    if not hasattr(value, "__array__"):
        raise ValueError(
            f"{value!r} has type {type(value).__name__}, which cannot be saved. Fit with labels "
            "that are strings, numbers or dates, and with lists as parameters."
        )
    array = np.asarray(value)
    if array.dtype.hasobject:
        return {"objects": _encode_value(array.tolist(), add_array)}
    return {"array": add_array(array)}


def decode_value(encoded: Any, read_array: Callable[[str], np.ndarray]) -> Any:
    """Return the value of the JSON `encoded`. `read_array` reads a member by name."""
    if isinstance(encoded, list):
        return [decode_value(element, read_array) for element in encoded]
    if not isinstance(encoded, dict):
        return encoded
    ((type_name, payload),) = encoded.items()
    if type_name == "array":
        return read_array(payload)
    decode_payload = _BASIC_DECODERS.get(type_name) or get_label_codecs()[type_name].decode
    return decode_payload(decode_value(payload, read_array))
