"""Copying a chain's arrays so that they are private to the process and thread that run it."""

from typing import Any

import numpy as np

from sklearn_bpd._utils.simd import allocate_aligned

# The size up to which an array is copied to prevent false sharing.
_MAX_ISOLATED_BYTES = 1 << 18


def ensure_writable(array: np.ndarray) -> np.ndarray:
    """Return `array`, or a copy if it is read-only, as joblib's arrays are in other processes."""
    return np.require(array, requirements=["C", "W", "E"])


def isolate_array(array: np.ndarray) -> np.ndarray:
    """Return a copy of a small `array` on exclusive cache lines, or a large `array` made writable.

    NumPy allocates small arrays adjacently, which causes false sharing between chains in threads.
    """
    if array.nbytes > _MAX_ISOLATED_BYTES:
        return ensure_writable(array)
    copy = allocate_aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


def isolate_nested_arrays(value: Any, *shared_arrays: np.ndarray) -> Any:
    """Apply `isolate_array` to the arrays in `value`, which may be a nested named tuple.

    Arrays that overlap `shared_arrays` are not copied, so that writes to them reach the chain.
    """
    if isinstance(value, tuple):
        return type(value)(*(isolate_nested_arrays(field, *shared_arrays) for field in value))
    if not isinstance(value, np.ndarray):
        return value
    is_shared = any(np.may_share_memory(value, array) for array in shared_arrays)
    return value if is_shared else isolate_array(value)
