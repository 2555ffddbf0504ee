"""Mode finding and exact sampling for a univariate log-concave density.

A density is given by two functions and the `parameters` that are passed to them.
`compute_log_density(parameters, x)` returns the log density up to a constant, and
`compute_derivatives(parameters, x)` returns its slope and its curvature (the negated second
derivative).
"""

import math
from collections.abc import Callable
from typing import Any

from numpy.random import Generator

from sklearn_bpd._utils.jit import inner

LogDensityFunction = Callable[[Any, float], float]
DerivativesFunction = Callable[[Any, float], tuple[float, float]]
ModeEstimate = tuple[float, float, float]
"""A point near the mode, the slope there, and the width of the peak: 1 / √curvature."""

# Added to a curvature, so that the width of a flat density stays finite.
MIN_CURVATURE = 1e-6
# The search for the mode stops at this slope² / curvature, or at a step below `_MIN_STEP`.
_MAX_SQUARED_NEWTON_DECREMENT = 0.02
_MIN_STEP = 1e-9
# The distance from the mode to the tangent points of the rejection envelope, in peak widths.
_TANGENT_DISTANCE = 1.4


@inner
def find_mode(
    compute_derivatives: DerivativesFunction, parameters: Any, x: float, lower: float, upper: float
) -> ModeEstimate:
    """Search for the mode between `lower` and `upper` by Newton's method, starting from `x`."""
    previous_step = upper - lower
    while True:
        slope, curvature = compute_derivatives(parameters, x)
        # The negated comparison also ends the loop on NaN.
        if (
            not slope * slope > _MAX_SQUARED_NEWTON_DECREMENT * curvature
            or previous_step < _MIN_STEP
        ):
            return x, slope, 1.0 / math.sqrt(curvature)
        if slope > 0.0:
            lower = x
        else:
            upper = x
        step = slope / curvature
        # Bisect if the Newton step leaves the bracket or fails to shrink.
        if not lower < x + step < upper or abs(step) > 1.5 * previous_step:
            step = 0.5 * (lower + upper) - x
        x += step
        previous_step = abs(step)


@inner
def intersect_tangent(
    compute_log_density: LogDensityFunction,
    compute_derivatives: DerivativesFunction,
    parameters: Any,
    mode: float,
    offset: float,
    level: float,
) -> tuple[float, float]:
    """Return the x at which a tangent to the log density equals `level`, and the tangent's slope.

    The tangent is taken at `mode + offset`. `offset` is doubled until the tangent is steep enough.
    """
    while True:
        slope = compute_derivatives(parameters, mode + offset)[0]
        if not slope * offset > -0.5:
            x = mode + offset
            return x + (level - compute_log_density(parameters, x)) / slope, slope
        offset *= 2.0


@inner
def draw_log_concave(
    compute_log_density: LogDensityFunction,
    compute_derivatives: DerivativesFunction,
    parameters: Any,
    mode_estimate: ModeEstimate,
    rng: Generator,
) -> float:
    """Draw from the density by rejection sampling, given the `mode_estimate` from `find_mode`.

    The log of the envelope is constant around the mode, and follows a tangent in each tail.
    """
    mode, mode_slope, width = mode_estimate
    log_peak = compute_log_density(parameters, mode)
    offset = _TANGENT_DISTANCE * width
    left, left_slope = intersect_tangent(
        compute_log_density, compute_derivatives, parameters, mode, -offset, log_peak
    )
    right, right_slope = intersect_tangent(
        compute_log_density, compute_derivatives, parameters, mode, offset, log_peak
    )
    # The mode is approximate, so raise the constant segment until it bounds the tangent there.
    log_margin = max(mode_slope * (right - mode), mode_slope * (left - mode), 0.0)
    left += log_margin / left_slope
    right += log_margin / right_slope
    center_area = right - left
    while True:
        # The areas are ordered: center, left tail, right tail.
        position = rng.random() * (center_area + 1.0 / left_slope - 1.0 / right_slope)
        x = left + position
        log_tail_decay = 0.0
        if position > center_area:
            log_tail_decay = math.log(1.0 - rng.random())
            if position < center_area + 1.0 / left_slope:
                x = left + log_tail_decay / left_slope
            else:
                x = right + log_tail_decay / right_slope
        uniform = rng.random()
        log_acceptance = compute_log_density(parameters, x) - log_peak - log_margin - log_tail_decay
        if not uniform > math.exp(log_acceptance):
            return x
