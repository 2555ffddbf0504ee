"""Convergence diagnostics of MCMC traces."""

import math

import numpy as np
from arviz_stats.base import array_stats

# With fewer draws per chain, R-hat is infinite and the effective sample size is zero.
_MIN_DRAW_COUNT = 8
# Longer chains are thinned to at most this many draws.
_MAX_DRAW_COUNT = 2000
# A quantity whose range is at most this is constant.
_CONSTANT_TOLERANCE = 1e-12


def compute_rhat_and_ess(traces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the R-hat and the effective sample size of `traces` (chain, draw, ...), from ArviZ.

    R-hat covers both the bulk and the tails. A single chain is split into halves. A constant
    quantity has an R-hat of 1, and all of its draws are effective.
    """
    if len(traces) == 1:
        half_length = traces.shape[1] // 2
        traces = np.stack([traces[0, :half_length], traces[0, half_length : 2 * half_length]])
    chain_count, draw_count, *quantity_shape = traces.shape
    if draw_count < _MIN_DRAW_COUNT:
        return np.full(quantity_shape, np.inf), np.zeros(quantity_shape)

    thinning = math.ceil(draw_count / _MAX_DRAW_COUNT)
    traces = traces[:, ::thinning].astype(float)
    rhat = np.ones(quantity_shape)
    ess = np.full(quantity_shape, float(chain_count * traces.shape[1]))
    is_varying = np.ptp(traces, axis=(0, 1)) > _CONSTANT_TOLERANCE
    if is_varying.any():
        varying_traces = traces[:, :, is_varying]
        with np.errstate(all="ignore"):
            rhat[is_varying] = array_stats.rhat(varying_traces, chain_axis=0, draw_axis=1)
            ess[is_varying] = array_stats.ess(varying_traces, chain_axis=0, draw_axis=1)
    return np.nan_to_num(rhat, nan=1.0, posinf=np.inf), np.nan_to_num(ess)
