"""A SIMD vector of eight floats, with which compiled code evaluates eight components at once.

LLVM does not vectorize loops over a few components, nor `log` and `exp`. A `Lanes` value supports
`+ - * /` with another one or with a scalar, and compiles to the vector registers of the target CPU.
Functions of `Lanes` cannot be called from uncompiled Python.

A *blocked array* has the axes (block, ..., lane), and stores index i at `locate_lane(i)`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from sklearn_bpd._utils.jit import inline
from sklearn_bpd._utils.numerics import TINY

# The number of lanes in a vector.
WIDTH = 8
LOG_2 = math.log(2.0)
HALF_LOG_2_PI = 0.9189385332046728
Lanes = Any
# Callers omit the first argument of an intrinsic, which Numba's annotations do not express.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_FLOAT_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGER_VECTOR = ir.VectorType(ir.IntType(64), WIDTH)
_LANE_INDEX = ir.IntType(32)
_SHUFFLE_MASK = ir.VectorType(_LANE_INDEX, WIDTH)
# Two cache lines, as processors fetch them in pairs.
_ALIGNMENT_BYTES = 128
# The layout of an IEEE 754 double.
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
# Adding this to a float rounds it to an integer, which is then in the lowest bits of the sum.
_ROUNDING_CONSTANT = 1.5 * 2.0**_MANTISSA_BITS
# The lower bound on the argument of the exponential, which keeps the result a normal float.
_MIN_EXP_ARGUMENT = -700.0


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(
    lambda manager, lanes_type: models.PrimitiveModel(manager, lanes_type, _FLOAT_VECTOR)
)


@inline
def locate_lane(index: Any) -> tuple[Any, Any]:
    """Return the block and the lane of `index`, which is a slot, a column or an array of them."""
    return index // WIDTH, index % WIDTH


@inline
def get_lane(slot: int, block: int) -> int:
    """Return the lane of `slot` in `block`, which is out of range if `slot` is in another block."""
    return slot - block * WIDTH


@inline
def count_blocks(length: int) -> int:
    """Return the number of blocks that store `length` slots or columns."""
    return (length + WIDTH - 1) // WIDTH


def get_blocked_shape(slot_count: int, *slot_shape: int) -> tuple[int, ...]:
    """Return the shape of a blocked array with `slot_count` elements of shape `slot_shape`."""
    return count_blocks(slot_count), *slot_shape, WIDTH


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike = float) -> np.ndarray:
    """Return zeros of `shape` and `dtype` that are aligned to, and alone on, their cache lines.

    A vector that spans two cache lines is slow to load.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + 2 * _ALIGNMENT_BYTES, dtype=np.uint8)
    return np.ndarray(shape, dtype, buffer, offset=-buffer.ctypes.data % _ALIGNMENT_BYTES)


def allocate_blocks(slot_count: int, *slot_shape: int) -> np.ndarray:
    """Return a blocked array for `slot_count` elements of shape `slot_shape`.

    It is filled with ones, so that unused lanes are valid divisors and arguments of `log`.
    """
    blocks = allocate_aligned(get_blocked_shape(slot_count, *slot_shape))
    blocks.fill(1.0)
    return blocks


def pack_blocks(values: np.ndarray) -> np.ndarray:
    """Copy `values` (slot, ...) to a blocked array, with ones in the unused lanes."""
    blocks = allocate_blocks(*values.shape)
    block, lane = locate_lane(np.arange(len(values)))
    blocks[block, ..., lane] = values
    return blocks


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    """Emit a vector with the scalar `value` in every lane. A vector is returned unchanged."""
    if value_type == _LANES:
        return value
    scalar = context.cast(builder, value, value_type, types.float64)
    vector = builder.insert_element(_FLOAT_VECTOR(ir.Undefined), scalar, _LANE_INDEX(0))
    return builder.shuffle_vector(vector, vector, _SHUFFLE_MASK(None))


def _make_lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a Numba lowering that broadcasts its arguments and calls `emit(builder, *vectors)`."""

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            _emit_broadcast(context, builder, argument, argument_type)
            for argument, argument_type in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return lower_call


def _register_operator(python_operator: Any, instruction: str) -> None:
    """Implement the binary `python_operator` for `Lanes` with the LLVM `instruction`."""

    def infer_result_type(left: Any, right: Any) -> Any:
        return _LANES if _LANES in (left, right) else None

    def emit_instruction(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=["contract"])

    type_callable(python_operator)(lambda context: infer_result_type)
    for operand_types in [(_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)]:
        lower_builtin(python_operator, *operand_types)(_make_lowering(emit_instruction))


for _name, _instruction in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    _register_operator(getattr(operator, _name), _instruction)
    _register_operator(getattr(operator, f"i{_name}"), _instruction)


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a pointer to `array[*index, :]`, where `arguments` starts with `array` and `index`."""
    array_type, index_types = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index_values = cgutils.unpack_tuple(builder, arguments[1])
    indices = [
        context.cast(builder, value, value_type, types.intp)
        for value, value_type in zip(index_values, index_types, strict=True)
    ]
    first_lane = indices[0].type(0)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, [*indices, first_lane])
    return builder.bitcast(pointer, _FLOAT_VECTOR.as_pointer())


def _is_vector_index(array: Any, index: Any) -> bool:
    """Return whether the Numba types `array` and `index` select contiguous float64 values."""
    return array.dtype == types.float64 and array.layout == "C" and array.ndim == len(index) + 1


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Return `array[*index, :]` as a vector. The last axis must have length `WIDTH`."""

    def lower_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_vector_pointer(context, builder, signature, arguments), align=8)

    if not _is_vector_index(array, index):
        return None
    return _LANES(array, index), lower_load


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Write `value`, a vector or a scalar, to `array[*index, :]`."""

    def lower_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _emit_broadcast(context, builder, arguments[2], value)
        builder.store(vector, _emit_vector_pointer(context, builder, signature, arguments), align=8)

    if not _is_vector_index(array, index):
        return None
    return types.void(array, index, value), lower_store


@inline
def add_in_place(array: np.ndarray, index: tuple[int, ...], value: Lanes) -> None:
    """Add `value` to `array[*index, :]`."""
    store(array, index, load(array, index) + value)


@intrinsic
def broadcast(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    return _LANES(scalar), _make_lowering(lambda builder, vector: vector)


@intrinsic
def select_lane(typing_context: Any, lane: Any, selected: Any, default: Any) -> Any:
    """Return `selected` in `lane`, which may be out of range, and `default` in the other lanes."""

    def emit_select(builder: Any, lane: Any, selected: Any, default: Any) -> Any:
        lane_indices = _FLOAT_VECTOR([float(index) for index in range(WIDTH)])
        return builder.select(builder.fcmp_ordered("==", lane, lane_indices), selected, default)

    return _LANES(lane, selected, default), _make_lowering(emit_select)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@intrinsic
def maximum(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the elementwise maximum of `left` and `right`, and `right` where `left` is NaN."""
    return _LANES(left, right), _make_lowering(_emit_maximum)


def _make_reduction(emit_operation: Callable[..., Any]) -> Callable[..., Any]:
    """Return a Numba lowering that reduces a vector to a scalar with `emit_operation`."""

    def emit_reduction(builder: Any, vector: Any) -> Any:
        for stride in (4, 2, 1):
            mask = _SHUFFLE_MASK([lane ^ stride for lane in range(WIDTH)])
            vector = emit_operation(builder, vector, builder.shuffle_vector(vector, vector, mask))
        return builder.extract_element(vector, _LANE_INDEX(0))

    return _make_lowering(emit_reduction)


@intrinsic
def reduce_sum(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`."""
    return types.float64(vector), _make_reduction(ir.IRBuilder.fadd)


@intrinsic
def reduce_max(typing_context: Any, vector: Any) -> Any:
    """Return the maximum of the lanes of `vector`."""
    return types.float64(vector), _make_reduction(_emit_maximum)


@intrinsic
def _extract_exponent(typing_context: Any, vector: Any) -> Any:
    """Return, as floats, the integers e for which `vector / 2**e` lies in [√½, √2)."""

    def emit_exponent(builder: Any, vector: Any) -> Any:
        scaled = builder.fmul(vector, _FLOAT_VECTOR(math.sqrt(2)))
        scaled_bits = builder.bitcast(scaled, _INTEGER_VECTOR)
        biased_exponent = builder.lshr(scaled_bits, _INTEGER_VECTOR(_MANTISSA_BITS))
        # Writing an integer into the mantissa of 2**52 adds it to that float, with no conversion.
        offset = 2.0**_MANTISSA_BITS
        offset_bits = _INTEGER_VECTOR(int(np.float64(offset).view(np.int64)))
        shifted = builder.bitcast(builder.or_(biased_exponent, offset_bits), _FLOAT_VECTOR)
        return builder.fsub(shifted, _FLOAT_VECTOR(offset + _EXPONENT_BIAS))

    return _LANES(vector), _make_lowering(emit_exponent)


@intrinsic
def _scale_by_power_of_two(typing_context: Any, vector: Any, exponent: Any) -> Any:
    """Return `vector * 2**exponent`, for an integer-valued `exponent` and a normal result."""

    def emit_scaling(builder: Any, vector: Any, exponent: Any) -> Any:
        rounded = builder.fadd(exponent, _FLOAT_VECTOR(_ROUNDING_CONSTANT))
        rounded_bits = builder.bitcast(rounded, _INTEGER_VECTOR)
        exponent_bits = builder.shl(rounded_bits, _INTEGER_VECTOR(_MANTISSA_BITS))
        result_bits = builder.add(builder.bitcast(vector, _INTEGER_VECTOR), exponent_bits)
        return builder.bitcast(result_bits, _FLOAT_VECTOR)

    return _LANES(vector, exponent), _make_lowering(emit_scaling)


@inline
def sum_log_series(s: Any) -> Any:
    """Return log((1 + s) / (1 - s)) for a scalar or vector `s` with |s| up to 0.172."""
    s2 = s * s
    s4 = s2 * s2
    low = 2.0 + s2 * (2 / 3) + s4 * (2 / 5 + s2 * (2 / 7))
    high = 2 / 9 + s2 * (2 / 11) + s4 * (2 / 13 + s2 * (2 / 15) + s4 * (2 / 17 + s2 * (2 / 19)))
    return s * (low + s4 * s4 * high)


@inline
def sum_expm1_series(r: Any) -> Any:
    """Return exp(r) - 1 for a scalar or vector `r` with |r| up to 0.347."""
    r2 = r * r
    r4 = r2 * r2
    low = 1.0 + r * (1 / 2) + r2 * (1 / 6 + r * (1 / 24))
    middle = 1 / 120 + r * (1 / 720) + r2 * (1 / 5040 + r * (1 / 40320))
    high = 1 / 362880 + r * (1 / 3628800) + r2 * (1 / 39916800 + r * (1 / 479001600))
    return r * (low + r4 * (middle + r4 * high))


@inline
def log(x: Lanes) -> Lanes:
    """Return the logarithm of positive normal floats `x`, to about 1e-15, by the artanh series."""
    exponent = _extract_exponent(x)
    mantissa = _scale_by_power_of_two(x, 0.0 - exponent)
    return exponent * LOG_2 + sum_log_series((mantissa - 1.0) / (mantissa + 1.0))


@inline
def _decompose_exp(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return the integer e and the small f for which exp(`x`) = 2**e (1 + f).

    `x` is clipped from below at `_MIN_EXP_ARGUMENT`.
    """
    x = maximum(x, _MIN_EXP_ARGUMENT)
    exponent = (x * (1.0 / LOG_2) + _ROUNDING_CONSTANT) - _ROUNDING_CONSTANT
    return exponent, sum_expm1_series(x - exponent * LOG_2)


@inline
def exp(x: Lanes) -> Lanes:
    """Return the exponential of `x` up to 700, to about 1e-14. It is exactly zero below -700."""
    exponent, fraction = _decompose_exp(x)
    return maximum(_scale_by_power_of_two(1.0 + fraction, exponent), TINY) - TINY


@inline
def compute_one_minus_exp(x: Lanes) -> Lanes:
    """Return 1 - exp(-`x`), to full precision near zero."""
    exponent, fraction = _decompose_exp(0.0 - x)
    scale = _scale_by_power_of_two(broadcast(1.0), exponent)
    return (1.0 - scale) - scale * fraction


@inline
def lgamma(x: Lanes) -> Lanes:
    """Return log Γ of positive `x`, to about 1e-12, by Stirling's series at x + 8."""
    # The factors of x (x + 1) ... (x + 7) are multiplied in pairs, from the outermost inward.
    outer_pair = x * (x + 7.0)
    rising_factorial = outer_pair * (outer_pair + 6.0) * (outer_pair + 10.0) * (outer_pair + 12.0)
    z = x + 8.0
    inverse = 1.0 / z
    inverse_square = inverse * inverse
    high_terms = 1 / 1260 - inverse_square * (1 / 1680 - inverse_square * (1 / 1188))
    series = inverse * (1 / 12 - inverse_square * (1 / 360 - inverse_square * high_terms))
    return (z - 0.5) * log(z) - z + HALF_LOG_2_PI + series - log(rising_factorial)


@inline
def exponentiate_blocks(blocks: np.ndarray, block_count: int) -> tuple[float, float]:
    """Replace each x in the first `block_count` of `blocks` (block, lane) by exp(x - max x).

    Returns max x and the sum of the results.
    """
    lane_maxima = broadcast(-np.inf)
    for block in range(block_count):
        lane_maxima = maximum(load(blocks, (block,)), lane_maxima)
    max_value = reduce_max(lane_maxima)
    lane_sums = broadcast(0.0)
    for block in range(block_count):
        relative_values = exp(load(blocks, (block,)) - max_value)
        store(blocks, (block,), relative_values)
        lane_sums += relative_values
    return max_value, reduce_sum(lane_sums)
