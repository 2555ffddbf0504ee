"""The SIMD vector functions match NumPy and SciPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammaln

from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import OPTIONS, inline


def apply_compiled(function, values):
    """Map `function`, which takes `Lanes`, over `values`, with the package's compiler options."""

    @numba.njit(**OPTIONS)
    def map_blocks(blocks):
        for block in range(len(blocks)):
            simd.store(blocks, (block,), function(simd.load(blocks, (block,))))

    blocks = simd.pack_blocks(np.asarray(values, dtype=float))
    map_blocks(blocks)
    return blocks.ravel()[: len(values)]


def test_log_matches_numpy():
    range_boundaries = np.nextafter(np.sqrt([[0.5], [2.0]]), [0.0, 9.0]).ravel()
    near_one = 1 + np.outer([-1, 1], np.geomspace(1e-15, 0.5, 500)).ravel()
    x = np.concatenate([np.geomspace(1e-307, 1e308, 5000), near_one, range_boundaries, [1.0]])
    assert_allclose(apply_compiled(simd.log, x), np.log(x), rtol=3e-15)


def test_exp_matches_numpy():
    x = np.concatenate([np.linspace(-650, 700, 5001), np.linspace(-1, 1, 1001)])
    assert_allclose(apply_compiled(simd.exp, x), np.exp(x), rtol=1e-13)


def test_exp_is_zero_for_underflow_and_nan():
    assert_array_equal(apply_compiled(simd.exp, [-700.5, -1e300, -np.inf, np.nan]), 0.0)


def test_lgamma_matches_scipy():
    x = np.concatenate([np.geomspace(1e-300, 1e15, 3000), np.linspace(0.01, 20, 2000)])
    assert_allclose(apply_compiled(simd.lgamma, x), gammaln(x), rtol=1e-14, atol=1e-12)


def evaluate_operators(x):
    y = (2 - x) * x / (x + 0.5) - 3 / x
    y += x
    y *= 2
    return y


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (evaluate_operators, evaluate_operators),
        (lambda x: simd.reduce_sum(x), np.sum),
        (lambda x: simd.reduce_max(x), np.max),
        (lambda x: simd.maximum(x, 0.25), lambda x: np.maximum(x, 0.25)),
        (lambda x: simd.select_lane(5, x, 9.0), lambda x: np.where(np.arange(8) == 5, x, 9.0)),
        (lambda x: simd.select_lane(-3, 9.0, x) + simd.select_lane(8, 9.0, x), lambda x: 2 * x),
    ],
    ids=["operators", "sum", "max", "elementwise max", "select", "select out of range"],
)
def test_operations_match_numpy(function, reference):
    # The blocks are rotations of one vector, so that each lane has the maximum once.
    vector = np.random.default_rng(0).normal(size=simd.WIDTH)
    blocks = np.array([np.roll(vector, shift) for shift in range(simd.WIDTH)])
    expected = [np.broadcast_to(reference(block), simd.WIDTH) for block in blocks]
    assert_allclose(
        apply_compiled(inline(function), blocks.ravel()), np.ravel(expected), rtol=1e-13
    )


def test_blocked_array_splits_the_slot_axis_into_block_and_lane():
    values = np.arange(30.0).reshape(10, 3)
    blocks = simd.pack_blocks(values)
    assert blocks.shape == (2, 3, simd.WIDTH)
    assert_array_equal(blocks[1, :, 1], values[9])
    assert_array_equal(blocks[1, :, 2:], 1.0)


@pytest.mark.parametrize(
    "array", [np.ones((2, 8), np.float32), np.ones((2, 8), order="F"), np.ones((2, 2, 8))]
)
def test_load_rejects_wrong_dtype_layout_or_dimension(array):
    with pytest.raises(numba.TypingError):
        numba.njit(lambda array: simd.reduce_sum(simd.load(array, (0,))))(array)
