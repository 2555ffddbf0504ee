"""The supported ranges and the weakly informative hyperpriors of the prior's three parameters.

The parameters are the discount σ, the concentration θ and the dependence (a or α). The survival
function of a hyperprior maps its parameter to a uniform variable, on which the samplers operate.

`tilt_count` is the number of total masses that θ tilts, so that the weight of a new component is
`tilt_count` θ + kσ. It is 2 for the bivariate prior and 1 for the others.
"""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._utils.jit import inner
from sklearn_bpd._utils.validation import check_number

# Indices into `Parameters`, and into arrays of parameter values.
DISCOUNT = 0
CONCENTRATION = 1
DEPENDENCE = 2
PARAMETER_COUNT = 3

# The supported ranges.
MAX_DISCOUNT = 0.99
MAX_CONCENTRATION = 1000.0
MIN_DEPENDENCE = 0.05
MAX_DEPENDENCE = 50.0
# The width of the range of a learned σ in a mixture. The number of components grows as n**σ, so
# with a larger σ a chain on unstructured data can assign every row to a singleton component. That
# explains nothing and takes time quadratic in the row count.
DISCOUNT_SPAN = 0.25
# A slice sampler keeps the current value once its bracket has shrunk to this (relative) width.
MIN_SLICE_WIDTH = 1e-12


@inner
def compute_survival(parameter: int, value: float, concentration_scale: float) -> float:
    """Return the hyperprior probability that `parameter` exceeds `value`, before truncation.

    σ is Beta(1, 4), θ is exponential with mean `concentration_scale`, and a / (1 + a) is uniform.
    """
    if parameter == DISCOUNT:
        squared_complement = (1.0 - value) * (1.0 - value)
        return squared_complement * squared_complement
    if parameter == CONCENTRATION:
        return math.exp(-value / concentration_scale)
    return 1.0 / (1.0 + value)


@inner
def invert_survival(parameter: int, survival: float, concentration_scale: float) -> float:
    """Return the value of `parameter` at which `compute_survival` equals `survival`."""
    if parameter == DISCOUNT:
        return 1.0 - math.sqrt(math.sqrt(survival))
    if parameter == CONCENTRATION:
        return -concentration_scale * math.log(survival)
    return 1.0 / survival - 1.0


@inner
def compute_learned_range(
    parameter: int, concentration: float, tilt_count: int, discount_span: float
) -> tuple[float, float]:
    """Return the minimum and maximum of `parameter` when it is learned.

    A fixed negative `concentration` bounds σ from below, and the range of σ is at most
    `discount_span` wide.
    """
    if parameter == DISCOUNT:
        min_discount = max(-tilt_count * concentration, 0.0)
        return min_discount, min(min_discount + discount_span, MAX_DISCOUNT)
    if parameter == CONCENTRATION:
        return 0.0, MAX_CONCENTRATION
    return MIN_DEPENDENCE, MAX_DEPENDENCE


class Parameters(NamedTuple):
    """The fixed values of σ, θ and the dependence. A parameter that is None is learned."""

    discount: float | None = None
    concentration: float | None = None
    dependence: float | None = None

    def compute_ranges(self, tilt_count: int, discount_span: float = DISCOUNT_SPAN) -> np.ndarray:
        """Return a (parameter, 2) array of minima and maxima, which are equal if it is fixed."""
        ranges = [
            compute_learned_range(parameter, self.concentration or 0.0, tilt_count, discount_span)
            if value is None
            else (value, value)
            for parameter, value in enumerate(self)
        ]
        return np.array(ranges, dtype=float)


def draw_initial_values(
    ranges: np.ndarray, rng: Generator | None, concentration_scale: float = 1.0
) -> np.ndarray:
    """Return a value for each row of `ranges`, drawn from the central 80% of its hyperprior.

    `rng` may be None if all parameters are fixed.
    """
    values = ranges[:, 0].copy()
    for parameter in np.flatnonzero(ranges[:, 0] < ranges[:, 1]).tolist():
        min_value, max_value = ranges[parameter]
        max_survival = compute_survival(parameter, min_value, concentration_scale)
        min_survival = compute_survival(parameter, max_value, concentration_scale)
        fraction = np.random.default_rng(rng).uniform(0.1, 0.9)
        survival = min_survival + (max_survival - min_survival) * fraction
        values[parameter] = invert_survival(parameter, survival, concentration_scale)
    return values


@inner
def slice_sample_parameters(
    prior_state: Any, components: Any, slot_count: int, rng: Generator
) -> None:
    """Update the learned entries of `prior_state.parameter_values` in place, by slice sampling.

    `prior_state` must also have `parameter_ranges` and `compute_log_conditional`, which is called
    with `components` and `slot_count`.
    """
    values = prior_state.parameter_values
    log_density = prior_state.compute_log_conditional(components, slot_count)
    for parameter in range(PARAMETER_COUNT):
        min_value, max_value = prior_state.parameter_ranges[parameter]
        current_value = values[parameter]
        if min_value == max_value:
            continue
        # The bracket starts as the full range of the hyperprior, so there is no step size to tune.
        lower = compute_survival(parameter, max_value, 1.0)
        upper = compute_survival(parameter, min_value, 1.0)
        current_survival = compute_survival(parameter, current_value, 1.0)
        slice_level = log_density - rng.standard_exponential()
        while upper - lower > MIN_SLICE_WIDTH * upper:
            survival = lower + (upper - lower) * rng.random()
            values[parameter] = invert_survival(parameter, survival, 1.0)
            proposed_log_density = prior_state.compute_log_conditional(components, slot_count)
            if min_value < values[parameter] < max_value and proposed_log_density >= slice_level:
                log_density = proposed_log_density
                break
            values[parameter] = current_value
            if survival < current_survival:
                lower = survival
            else:
                upper = survival


def check_parameters(
    discount: float | None, concentration: float | None, dependence: float | None, tilt_count: int
) -> None:
    """Raise ValueError unless `discount`, `concentration` and `dependence` are supported.

    A parameter that is None is learned, and is not checked.
    """
    values = {"discount": discount, "concentration": concentration, "dependence": dependence}
    for name, value in values.items():
        check_number(name, value, Real, "a finite number", lambda _: True, None)
    if discount is not None and not 0.0 <= discount <= MAX_DISCOUNT:
        raise ValueError(
            f"discount={discount} is outside the supported range; choose a value from 0 to "
            f"{MAX_DISCOUNT}."
        )
    if dependence is not None and not MIN_DEPENDENCE <= dependence <= MAX_DEPENDENCE:
        raise ValueError(
            f"dependence={dependence} is outside the supported range; choose a value from "
            f"{MIN_DEPENDENCE} (nearly independent samples) to {MAX_DEPENDENCE:g} (nearly equal "
            "weights)."
        )
    if concentration is not None:
        _check_concentration(concentration, discount, tilt_count)


def _check_concentration(concentration: float, discount: float | None, tilt_count: int) -> None:
    """Raise ValueError unless `concentration` is supported and above -`discount` / `tilt_count`."""
    if concentration > MAX_CONCENTRATION:
        raise ValueError(
            f"concentration={concentration} is outside the supported range; choose a value of "
            f"at most {MAX_CONCENTRATION:g}."
        )
    max_discount = MAX_DISCOUNT if discount is None else discount
    # Subtracting from zero avoids "-0" in the message.
    lower_bound = 0.0 - max_discount / tilt_count
    if concentration <= lower_bound:
        rule = "-discount with one sample" if tilt_count == 1 else "-discount/2 with two samples"
        cause = f"discount is at most {MAX_DISCOUNT}" if discount is None else f"{discount=!s}"
        raise ValueError(
            f"concentration={concentration} does not define a probability distribution: it must "
            f"exceed {rule}, and {cause}. Choose a concentration above {lower_bound:g}."
        )
