"""The Numba type of a pointer to a struct, with the machine code for its fields and methods.

A struct is a sequence of 64-bit words: a function address and a `self` pointer for each method,
then each field. An array is its data pointer, shape and strides. Other fields take one word.
"""

import hashlib
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

WORDS_PER_METHOD = 2
_WORD = ir.IntType(64)

type Members = tuple[tuple[str, Any], ...]


class StructType(types.Type):
    """A pointer to `methods`, as (name, signature) pairs, and `fields`, as (name, type) pairs."""

    def __init__(self, class_name: str, methods: Members, fields: Members) -> None:
        self.methods, self.fields = dict(methods), dict(fields)
        # Numba compares types by name.
        digest = hashlib.sha256(str((methods, fields)).encode()).hexdigest()[:16]
        super().__init__(name=f"{class_name}_{digest}")
        for method_name in self.methods:
            _register_method_name(method_name)

    def find_field_offset(self, name: str) -> int:
        """Return the index of the first word of the field `name`."""
        earlier_types = list(self.fields.values())[: list(self.fields).index(name)]
        word_counts = (1 + 2 * getattr(field_type, "ndim", 0) for field_type in earlier_types)
        return WORDS_PER_METHOD * len(self.methods) + sum(word_counts)


register_model(StructType)(
    lambda manager, struct_type: models.PrimitiveModel(manager, struct_type, _WORD.as_pointer())
)


class Reference:
    """A Python object that a kernel receives as a pointer to `words`, of type `numba_type`."""

    def __init__(self, numba_type: StructType, words: np.ndarray, referents: Any) -> None:
        self.numba_type = numba_type
        self.address = words.ctypes.data
        self._kept_alive = words, referents


typeof_impl.register(Reference)(lambda reference, _: reference.numba_type)


@unbox(StructType)
def _unbox_reference(_: StructType, reference: Any, unboxer: Any) -> NativeValue:
    address = unboxer.pyapi.object_getattr_string(reference, "address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(unboxer.builder.bitcast(pointer, _WORD.as_pointer()))


def encode_field(field: np.ndarray | Reference | int | float) -> tuple[int, ...]:
    """Return the words that `_lower_field` reads as `field`."""
    if isinstance(field, np.ndarray):
        return field.ctypes.data, *field.shape, *field.strides
    if isinstance(field, Reference):
        return (field.address,)
    return (int(np.array(field).view(np.int64)),)


@infer_getattr
class _StructAttributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:  # type: ignore[override]
        """Return the type of the field or bound method `name`, or None if there is none."""
        if name not in struct_type.methods:
            return struct_type.fields.get(name)
        signature = struct_type.methods[name].replace(recvr=struct_type)
        members = {"key": (StructType, name), "generic": lambda *_: signature}
        return types.BoundFunction(type("Method", (AbstractTemplate,), members), struct_type)


@lower_getattr_generic(StructType)
def _lower_field(context: Any, builder: Any, struct_type: Any, pointer: Any, name: str) -> Any:
    """Emit the loads of the field `name`. An array is a view with no reference count."""
    field_type, offset = struct_type.fields[name], struct_type.find_field_offset(name)
    if not isinstance(field_type, types.Array):
        return _load_words(builder, pointer, offset, context.get_value_type(field_type))
    array = cgutils.create_struct_proxy(field_type)(context, builder)
    element_type = context.get_data_type(field_type.dtype)
    shape_type = ir.ArrayType(_WORD, field_type.ndim)
    array.data = _load_words(builder, pointer, offset, element_type.as_pointer())
    array.shape = shape = _load_words(builder, pointer, offset + 1, shape_type)
    array.strides = _load_words(builder, pointer, offset + 1 + field_type.ndim, shape_type)
    array.itemsize = _WORD(context.get_abi_sizeof(element_type))
    element_count = _WORD(1)
    for axis in range(field_type.ndim):
        element_count = builder.mul(element_count, builder.extract_value(shape, axis))
    array.nitems = element_count
    return array._getvalue()


@cache
def _register_method_name(name: str) -> None:
    lower = partial(_lower_method_call, name)
    lower_builtin((StructType, name), StructType, types.VarArg(types.Any))(lower)


def _lower_method_call(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit an indirect call of the method `name`, with the C calling convention."""
    pointer, *arguments = values
    offset = WORDS_PER_METHOD * list(signature.args[0].methods).index(name)
    arguments.insert(0, _load_words(builder, pointer, offset + 1, pointer.type))
    return_type = context.get_value_type(signature.return_type)
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = _load_words(builder, pointer, offset, function_type.as_pointer())
    return builder.call(function, arguments)


def _load_words(builder: Any, pointer: Any, offset: int, value_type: Any) -> Any:
    """Emit a load of a `value_type` that starts `offset` words after `pointer`."""
    address = builder.bitcast(builder.gep(pointer, [_WORD(offset)]), value_type.as_pointer())
    value = builder.load(address)
    # The words never change, so LLVM may move this load past stores to the arrays.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value
