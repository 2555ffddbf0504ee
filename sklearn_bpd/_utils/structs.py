"""Named tuples that compiled code takes by reference, and protocols that it calls by address.

Numba passes a tuple of arrays as hundreds of scalars, and compiles a function again for each
combination of argument types, along with everything that it calls. Here a tuple is one pointer.
The methods of a protocol are compiled separately for each class that implements it, and are
called through a table of addresses, so their callers are compiled once for all classes.
"""

import ctypes
import inspect
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Annotated, Any, cast, get_args, get_origin

import numba
import numpy as np
from numba import types
from numpy.random import Generator

from sklearn_bpd._utils.compile_cache import compile_cached
from sklearn_bpd._utils.jit import COMPILE_LOCK, INNER_OPTIONS
from sklearn_bpd._utils.struct_types import (
    WORDS_PER_METHOD,
    Members,
    Reference,
    StructType,
    encode_field,
)

# An array in a protocol states its Numba type, as methods are compiled before they are called.
Int32Vector = Annotated[np.ndarray, types.int32[::1]]
IntVector = Annotated[np.ndarray, types.int64[::1]]
IntMatrix = Annotated[np.ndarray, types.int64[:, ::1]]
FloatVector = Annotated[np.ndarray, types.float64[::1]]
FloatMatrix = Annotated[np.ndarray, types.float64[:, ::1]]
FloatTensor = Annotated[np.ndarray, types.float64[:, :, ::1]]

# NumPy exports the C functions behind these methods of `Generator`, so they need no compiling.
# See "Extending via CFFI" in the manual of numpy.random.
_NUMPY_RANDOM = ctypes.CDLL(inspect.getfile(Generator))
_GENERATOR_METHODS = (
    ("random", types.float64(), "random_standard_uniform"),
    ("standard_normal", types.float64(), "random_standard_normal"),
    ("standard_exponential", types.float64(), "random_standard_exponential"),
    ("standard_gamma", types.float64(types.float64), "random_standard_gamma"),
)
_GENERATOR_TYPE = StructType("Generator", tuple(method[:2] for method in _GENERATOR_METHODS), ())
_GENERATOR_ADDRESSES = [
    ctypes.cast(_NUMPY_RANDOM[symbol], ctypes.c_void_p).value for *_, symbol in _GENERATOR_METHODS
]

_SIMPLE_TYPES = {
    int: types.int64,
    float: types.float64,
    None: types.none,
    Generator: _GENERATOR_TYPE,
}
_protocol_by_class: dict[type, Any] = {}
_struct_type_by_key: dict[tuple[Any, ...], StructType] = {}


def implements[Class: type](protocol: Any) -> Callable[[Class], Class]:
    """Declare that compiled code may call the methods of a `NamedTuple` through `protocol`.

    The methods must not allocate or raise. Their types come from the annotations of `protocol`.
    """

    def register_class(cls: Class) -> Class:
        _protocol_by_class[cls] = protocol
        return cls

    return register_class


def pass_by_reference[Function: Callable[..., Any]](compiled_function: Function) -> Function:
    """Make `compiled_function` receive each named tuple and `Generator` as a pointer."""

    @wraps(compiled_function)
    def call_with_references(*arguments: Any) -> Any:
        return compiled_function(*map(make_reference, arguments))

    return cast(Function, call_with_references)


def make_reference(value: Any) -> Any:
    """Return a `Reference` to a named tuple or a `Generator`, and any other `value` unchanged."""
    if isinstance(value, tuple):
        return _make_tuple_reference(value)
    if isinstance(value, Generator):
        state_address = value.bit_generator.ctypes.bit_generator.value
        words = [(address, state_address) for address in _GENERATOR_ADDRESSES]
        return Reference(_GENERATOR_TYPE, np.array(words, dtype=np.int64), value)
    return value


def _make_tuple_reference(named_tuple: Any) -> Reference:
    """Return a `Reference` that shares the arrays of `named_tuple`.

    If its class `implements` a protocol, the methods are compiled or loaded now, and callers see
    only the methods of that protocol.
    """
    cls: Any = type(named_tuple)
    fields = list(map(make_reference, named_tuple))
    # `numba.typeof` on every call would take as long as the draws of a small table.
    type_key = cls, *map(_get_type_key, fields)
    if type_key not in _struct_type_by_key:
        field_types = tuple(zip(cls._fields, map(numba.typeof, fields), strict=True))
        _struct_type_by_key[type_key] = _get_struct_type(cls, field_types)
    struct_type = _struct_type_by_key[type_key]
    method_word_count = WORDS_PER_METHOD * len(struct_type.methods)
    field_words = [word for field in fields for word in encode_field(field)]
    words = np.array([0] * method_word_count + field_words, dtype=np.int64)
    if cls not in _protocol_by_class:
        return Reference(struct_type, words, fields)
    with COMPILE_LOCK:
        callbacks = _compile_methods(cls, struct_type)
    method_table = words[:method_word_count].reshape(-1, WORDS_PER_METHOD)
    method_table[:, 0] = [callback.address for callback in callbacks]
    method_table[:, 1] = words.ctypes.data
    return Reference(_get_struct_type(_protocol_by_class[cls], ()), words, fields)


def _get_type_key(field: Any) -> Any:
    """Return a hashable value that determines the Numba type of `field`."""
    if isinstance(field, np.ndarray):
        return field.dtype, field.ndim, field.flags.num
    return field.numba_type if isinstance(field, Reference) else type(field)


@cache
def _compile_methods(cls: Any, struct_type: StructType) -> list[Any]:
    """Return a C callback for each method of `struct_type`, which describes instances of `cls`."""

    def compile_callback(signature: Any, method: Any, use_cache: bool) -> Any:
        signature_with_self = signature.return_type(struct_type, *signature.args)
        return numba.cfunc(signature_with_self, cache=use_cache, **INNER_OPTIONS)(method)

    return [
        compile_cached(getattr(cls, name), partial(compile_callback, signature))
        for name, signature in struct_type.methods.items()
    ]


@cache
def _get_struct_type(cls: Any, fields: Members) -> StructType:
    return StructType(cls.__name__, tuple(_convert_methods(cls).items()), fields)


def _convert_methods(cls: Any) -> dict[str, Any]:
    """Return the Numba signatures of the public methods of `cls`, those of its protocol first."""
    signatures = _convert_methods(_protocol_by_class[cls]) if cls in _protocol_by_class else {}
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_") and name not in signatures:
            signature = inspect.signature(method)
            _, *parameters = signature.parameters.values()
            parameter_types = [_convert_annotation(item.annotation) for item in parameters]
            signatures[name] = _convert_annotation(signature.return_annotation)(*parameter_types)
    return signatures


def _convert_annotation(annotation: Any) -> Any:
    """Return the Numba type of a scalar, a `Generator`, an annotated array or a named tuple."""
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if annotation in _SIMPLE_TYPES:
        return _SIMPLE_TYPES[annotation]
    fields = inspect.get_annotations(annotation).items()
    field_types = tuple((name, _convert_annotation(field)) for name, field in fields)
    return _get_struct_type(annotation, field_types)
