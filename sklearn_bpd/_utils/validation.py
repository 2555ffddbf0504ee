"""Validation of the scalar and array arguments that users pass, and warnings about them."""

import math
import sys
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# Above this count, rounding error in a log probability invalidates the integral over u.
MAX_ROW_COUNT = 10**10
# Warnings skip the stack frames of these modules. `sklearn.utils` wraps `transform`.
_INTERNAL_MODULE_PREFIXES = ("sklearn_bpd.", "sklearn.utils.")


def validate_finite_array(parameter_name: str, values: ArrayLike) -> np.ndarray:
    """Return `values` as a float64 array. Raise ValueError unless all are finite numbers."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{parameter_name} must contain only numbers, in rows of equal length. Move any labels "
            "to the index."
        ) from error
    if not np.isfinite(array).all():
        raise ValueError(
            f"{parameter_name} must be finite. Replace its missing or infinite values."
        )
    return array


def validate_positive_array(
    parameter_name: str, values: ArrayLike, allow_zero: bool = False
) -> np.ndarray:
    """Return `values` as a float64 array. Raise ValueError unless all are finite and positive.

    If `allow_zero` is set, zero is valid too.
    """
    array = validate_finite_array(parameter_name, values)
    is_invalid = array < 0.0 if allow_zero else array <= 0.0
    if is_invalid.any():
        requirement = "zero or positive" if allow_zero else "positive"
        raise ValueError(f"{parameter_name} must be {requirement}, got {array.min():g}.")
    return array


def validate_count_array(parameter_name: str, values: ArrayLike) -> np.ndarray:
    """Return `values` as an int64 array. Raise ValueError unless all are non-negative integers."""
    array = validate_finite_array(parameter_name, values)
    if (array < 0.0).any():
        raise ValueError(
            f"{parameter_name} has the negative value {array.min():g}. Pass non-negative row "
            "counts."
        )
    fractional_values = array[array != np.floor(array)]
    if fractional_values.size:
        raise ValueError(
            f"{parameter_name} has the fractional value {fractional_values[0]}. Pass integer row "
            "counts, not proportions or weights."
        )
    if (array > MAX_ROW_COUNT).any():
        raise ValueError(
            f"{parameter_name} has a value above {MAX_ROW_COUNT:.0e}, got {array.max():g}. Use a "
            "subsample."
        )
    return np.array(array, dtype=np.int64, order="C")


def validate_count_table(counts: ArrayLike | None, drop_empty: bool = False) -> np.ndarray:
    """Return `counts` as a (cluster, 2) int64 array with no empty cluster. None has no clusters.

    A row of zeros is removed if `drop_empty` is set, and otherwise raises ValueError.
    """
    table = validate_count_array("counts", [] if counts is None else counts)
    if table.shape == (0,):
        return table.reshape(0, 2)
    if table.ndim != 2 or table.shape[1] != 2:
        raise ValueError(
            f"counts has shape {table.shape}. Pass shape (k, 2), with a row for each cluster and "
            "a column for each sample."
        )
    is_nonempty = table.any(axis=1)
    if not drop_empty and not is_nonempty.all():
        raise ValueError(
            f"counts has only zeros in row {is_nonempty.argmin()}, but a cluster cannot be empty. "
            "Remove the rows of zeros."
        )
    return table[is_nonempty]


def check_number(
    parameter_name: str,
    value: Any,
    number_type: type,
    requirement: str,
    is_valid: Callable[[Any], bool],
    default: Any = ...,
) -> Any:
    """Return `value` as a built-in int or float, or None if it is `default`, such as "auto".

    Raise ValueError unless it is a finite instance of `number_type` that satisfies `is_valid`.
    `requirement` describes the valid values in the error message.
    """
    if type(value) is type(default) and value == default:
        return None
    is_number = isinstance(value, number_type) and not isinstance(value, bool)
    if not (is_number and _is_finite(value) and is_valid(value)):
        alternative = "" if default is ... else f" or {default!r}"
        raise ValueError(f"{parameter_name} must be {requirement}{alternative}, got {value!r}.")
    return int(value) if number_type is Integral else float(value)


def check_count(parameter_name: str, value: Any, minimum: int = 0, default: Any = ...) -> Any:
    """Return `value` as an int from `minimum` to `MAX_ROW_COUNT`, or None if it is `default`."""
    return check_number(
        parameter_name,
        value,
        Integral,
        f"an integer from {minimum} to {MAX_ROW_COUNT:.0e}",
        lambda count: minimum <= count <= MAX_ROW_COUNT,
        default,
    )


def check_fraction(parameter_name: str, value: Any) -> float:
    """Return `value` as a float strictly between 0 and 1, such as an interval's probability."""
    return check_number(
        parameter_name, value, Real, "between 0 and 1, exclusive", lambda number: 0 < number < 1
    )


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue the warning `message`, attributed to the first stack frame outside this package."""
    frame: Any = sys._getframe()
    stack_level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(_INTERNAL_MODULE_PREFIXES):
        frame = frame.f_back
        stack_level += 1
    warnings.warn(message, category, stacklevel=stack_level)


def _is_finite(value: float) -> bool:
    """Return whether `value` is finite. An integer that overflows a float is not."""
    try:
        return math.isfinite(value)
    except OverflowError:
        return False
