"""Metropolis steps on a positive parameter of each column, under a lognormal prior.

Given the partition the columns are independent, so one pass over the data evaluates a proposal for
every column.
"""

import math

import numpy as np
from numpy.random import Generator

from sklearn_bpd._utils.jit import inner
from sklearn_bpd._utils.simd import WIDTH

# First index of the (2, chunk of columns, lane) workspace. The caller stores in
# LOG_LIKELIHOOD_RATIO the log likelihood of each PROPOSAL minus that of the current value.
PROPOSAL, LOG_LIKELIHOOD_RATIO = range(2)
# Bounds the change of a value's logarithm in one step.
_MAX_STEP_SIZE = 4.0
# The prior is truncated this many standard deviations from its median, to prevent overflow.
_MAX_Z_SCORE = 7.0


@inner
def draw_proposals(
    values: np.ndarray, workspace: np.ndarray, min_step_size: float, rng: Generator
) -> None:
    """Store in `workspace` a random walk step on the logarithm of `values` (chunk, lane).

    The posterior's scale is unknown, so the step size is log-uniform from `min_step_size` to
    `_MAX_STEP_SIZE`. The log likelihood ratios are reset to zero.
    """
    step_size = _MAX_STEP_SIZE * (min_step_size / _MAX_STEP_SIZE) ** rng.random()
    for chunk in range(len(values)):
        for lane in range(WIDTH):
            factor = math.exp(step_size * (2.0 * rng.random() - 1.0))
            workspace[PROPOSAL, chunk, lane] = values[chunk, lane] * factor
            workspace[LOG_LIKELIHOOD_RATIO, chunk, lane] = 0.0


@inner
def accept_proposals(
    values: np.ndarray,
    workspace: np.ndarray,
    prior_median: float,
    prior_log_std: float,
    rng: Generator,
) -> None:
    """Accept or reject each proposal in `workspace`, and copy the accepted ones to `values`.

    The prior of a value's logarithm is N(log `prior_median`, `prior_log_std`²).
    """
    for chunk in range(len(values)):
        for lane in range(WIDTH):
            current_z = math.log(values[chunk, lane] / prior_median) / prior_log_std
            proposed_z = math.log(workspace[PROPOSAL, chunk, lane] / prior_median) / prior_log_std
            log_prior_ratio = 0.5 * (current_z * current_z - proposed_z * proposed_z)
            log_ratio = workspace[LOG_LIKELIHOOD_RATIO, chunk, lane] + log_prior_ratio
            if abs(proposed_z) < _MAX_Z_SCORE and -rng.standard_exponential() < log_ratio:
                values[chunk, lane] = workspace[PROPOSAL, chunk, lane]
