"""The normal-inverse-Wishart base distribution of the numeric likelihoods, and its hyperprior.

On d standardized columns the scale matrix is ν diag(c). The hyperprior is c ~ Exp(1) in each
column, log(ν − d − 1) ~ N(log d, 1.5²), and log κ ~ N(log 0.1, 2²) truncated at
`compute_max_kappa`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods import random_effects
from sklearn_bpd._model.likelihoods.student_t import INITIAL_INVERSE_DOF
from sklearn_bpd._utils.jit import inline, inner

# The lower bound on c.
_MIN_VARIANCE = 1e-12
# The median of κ before truncation.
_MEDIAN_KAPPA = 0.1
# Metropolis steps in one update, including step 0, which only evaluates the current point.
_STEP_COUNT = 5
# The default ratio of the largest to the smallest Metropolis step size, as a logarithm.
LOG_STEP_RANGE = 3.0
# κ, ν, and a factor on the scale matrix.
BasePoint = tuple[float, float, float]

# The scalar parameters of a chain. `shift_precision` and `warm_up` are explained in
# `random_effects`, and the inverse degrees of freedom in `student_t`.
BASE_DTYPE = np.dtype(
    [
        ("kappa", "f8"),
        ("dof", "f8"),
        ("inverse_dof", "f8"),
        ("max_kappa", "f8"),
        ("shift_precision", "f8"),
        ("min_shift_precision", "f8"),
        ("warm_up", "i8"),
        ("warm_up_weight_sum", "f8"),
        ("learn_shift_precision", "?"),
        ("learn_kappa", "?"),
        ("learn_dof", "?"),
        ("learn_scale", "?"),
    ],
    align=True,
)


@dataclass(frozen=True)
class BaseSettings:
    """The base parameters that the user fixed, on standardized columns. None means learned."""

    mean: np.ndarray
    kappa: float | None = None
    dof: float | None = None
    scale: np.ndarray | None = None
    heavy_tails: bool = False
    effect_sample_count: int = 0  # the number of samples with random effects; 0 disables them
    shift_precision: float | None = None

    def build_initial_record(self, dimension: int, row_count: int, weight_sum: int) -> np.ndarray:
        """Return the one-element `BASE_DTYPE` array that a chain starts from.

        `dimension` is the number of columns per covariance matrix. `weight_sum` is the total
        weight of the `row_count` rows, summed over the covariance matrices.
        """
        column_count = len(self.mean)
        max_kappa = compute_max_kappa(column_count)
        min_precision = random_effects.compute_min_shift_precision(
            column_count, max(self.effect_sample_count, 2)
        )
        initial_precision = random_effects.INITIAL_PRECISION_FACTOR * min_precision

        base = np.zeros(1, BASE_DTYPE)
        base["kappa"] = self.kappa or max(_MEDIAN_KAPPA, 0.5 * max_kappa)
        base["dof"] = self.dof or 2.0 * dimension + 1.0
        base["inverse_dof"] = INITIAL_INVERSE_DOF if self.heavy_tails else 0.0
        base["max_kappa"] = self.kappa or max_kappa
        base["shift_precision"] = self.shift_precision or initial_precision
        base["min_shift_precision"] = min_precision
        if self.effect_sample_count == 2:
            base["warm_up"] = random_effects.choose_warm_up_length(row_count)
        base["warm_up_weight_sum"] = random_effects.compute_warm_up_weight(row_count, weight_sum)
        base["learn_shift_precision"] = self.shift_precision is None
        base["learn_kappa"] = self.kappa is None
        base["learn_dof"] = self.dof is None
        base["learn_scale"] = self.scale is None
        return base


def compute_max_kappa(column_count: int) -> float:
    """Return the upper bound on a learned κ for d = `column_count` columns.

    The prior distance between two components is about √(2d/κ) standard deviations. The bound keeps
    it at least 4, and larger in many columns. With a larger κ, dozens of coincident components fit
    as well as one, and a chain with one component cannot create a second away from the center.
    """
    return min(column_count / 8, math.sqrt(column_count / 20))


@inner
def resample_base_parameters(
    likelihood_state: Any, slot_count: int, dimension: int, log_step_range: float, rng: Generator
) -> float:
    """Update κ and ν in `likelihood_state.base` by Metropolis steps, jointly with the scales.

    Returns a factor by which the caller must multiply all scales. The component parameters are
    integrated out, because a large ν mixes slowly when conditioned on them. `dimension` is the
    number of columns per covariance matrix. Step sizes range from exp(−`log_step_range`) to 1.
    """
    base = likelihood_state.base[0]
    point = (base["kappa"], base["dof"], 1.0)
    current_log_density = -np.inf
    is_learned = base["learn_kappa"] or base["learn_dof"] or base["learn_scale"]
    for step_index in range(_STEP_COUNT if is_learned else 0):
        step = math.exp(-log_step_range * rng.random()) * rng.standard_normal()
        kappa, dof, scale_factor = _propose_point(base, step_index, point, dimension, step)
        log_density = _compute_log_hyperprior(kappa, dof, base, dimension)
        log_density += likelihood_state.compute_base_log_terms(slot_count, kappa, dof, scale_factor)
        if math.log(rng.random()) < log_density - current_log_density:
            point = (kappa, dof, scale_factor)
            current_log_density = log_density
    base["kappa"], base["dof"], scale_factor = point
    return scale_factor


@inner
def compute_scale_log_prior(variance: float) -> float:
    """Return the log prior density of log c at c = `variance`, for one column."""
    return math.log(variance) - variance if variance > _MIN_VARIANCE else -np.inf


@inline
def resample_scale(
    scale: float, dof: float, component_count: int, precision_sum: float, rng: Generator
) -> float:
    """Draw one column's scale ν c from its conditional distribution, at ν = `dof`.

    `precision_sum` is the sum of the drawn precisions of `component_count` components in that
    column. A draw below the bound on c is rejected, and the current `scale` is returned.
    """
    shape = 1.0 + 0.5 * component_count * dof
    variance = rng.standard_gamma(shape) / (1.0 + 0.5 * dof * precision_sum)
    return dof * variance if variance > _MIN_VARIANCE else scale


@inner
def _propose_point(
    base: np.record, step_index: int, point: BasePoint, dimension: int, step: float
) -> BasePoint:
    """Return `point` with one coordinate changed by `step` on a log scale, if it is learned.

    `step_index` selects the coordinate: 0 none, 1 κ, 2 the scale factor, and above that ν.
    """
    kappa, dof, scale_factor = point
    if step_index == 1 and base["learn_kappa"]:
        return kappa * math.exp(2.0 * step), dof, scale_factor
    if step_index == 2 and base["learn_scale"]:
        return kappa, dof, scale_factor * math.exp(step)
    if step_index > 2 and base["learn_dof"]:
        new_dof = dimension + 1 + (dof - dimension - 1) * math.exp(2.0 * step)
        # A learned scale ν c changes with ν, so that c is constant.
        new_factor = scale_factor * new_dof / dof if base["learn_scale"] else scale_factor
        return kappa, new_dof, new_factor
    return point


@inner
def _compute_log_hyperprior(kappa: float, dof: float, base: np.record, dimension: int) -> float:
    """Return the log prior density of log κ and log(ν − d − 1), up to a constant."""
    log_density = -0.5 * (math.log(kappa / _MEDIAN_KAPPA) / 2.0) ** 2
    if kappa > base["max_kappa"]:
        return -np.inf
    if base["learn_dof"]:
        log_density -= 0.5 * (math.log((dof - dimension - 1) / dimension) / 1.5) ** 2
    return log_density
