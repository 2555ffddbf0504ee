"""Compiled callees, and tuples and generators that are passed by reference."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.structs import pass_by_reference


@inner
def halve_number(number):
    if number < 0:
        raise ValueError("negative")
    return number // 2


@inline
def quarter_number(number):
    return halve_number(halve_number(number))


def test_callee_serves_several_types_and_callers():
    first = numba.njit(lambda x: halve_number(x))
    second = numba.njit(lambda x: quarter_number(x))
    assert (first(9), second(9), halve_number(9)) == (4, 2, 4)
    assert second(2.0**80) == 2.0**78
    with pytest.raises(ValueError, match="negative"):
        second(-1)


class Scale(NamedTuple):
    factor: float
    offset: int


class Matrices(NamedTuple):
    source: np.ndarray
    scale: Scale
    target: np.ndarray


@pass_by_reference
@numba.njit
def scale_matrix(matrices):
    for row in range(matrices.source.shape[0]):
        for column in range(matrices.source.shape[1]):
            scaled = matrices.source[row, column] * matrices.scale.factor
            matrices.target[row, column] = scaled + matrices.scale.offset
    return matrices.source.size


@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
def test_reference_shares_arrays_and_keeps_scalars(step):
    source = np.arange(24, dtype=np.int32).reshape(4, 6)[::step, ::step]
    matrices = Matrices(source, Scale(0.5, -3), np.zeros(source.shape))
    assert scale_matrix(matrices) == source.size
    np.testing.assert_array_equal(matrices.target, source * 0.5 - 3)


def draw_variates(rng):
    return rng.random(), rng.standard_normal(), rng.standard_exponential(), rng.standard_gamma(3)


@pytest.mark.parametrize("bit_generator", [np.random.PCG64, np.random.MT19937])
def test_generator_gives_the_numpy_stream_and_advances_its_state(bit_generator):
    compiled_rng, reference_rng = (np.random.Generator(bit_generator(0)) for _ in range(2))
    draw_compiled = pass_by_reference(numba.njit(draw_variates))
    assert draw_compiled(compiled_rng) == draw_variates(reference_rng)
    assert compiled_rng.random() == reference_rng.random()
