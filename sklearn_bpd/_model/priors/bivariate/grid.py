"""Trapezoid-rule nodes on the real line that are dense near two points and sparse elsewhere.

An integrand over a cluster's log odds y is a product of two factors. The log of each is linear
except near one *knot*, which has a center c and a width w. Equal steps in
t = asinh((y - c1)/w1) + asinh((y - c2)/w2) resolve both knots, and the node count grows only with
the logarithm of the distance between them.
"""

import math

from sklearn_bpd._model.priors.elementary import compute_exp_and_expm1
from sklearn_bpd._utils.jit import inline, inner
from sklearn_bpd._utils.simd import WIDTH

Resolution = tuple[float, float]
"""The maximum step in t, and the decrease of the log integrand at which the grid is truncated."""

COARSE_RESOLUTION: Resolution = (0.3, 25.0)
# For a product over hundreds of clusters, in which the errors accumulate.
FINE_RESOLUTION: Resolution = (0.22, 45.0)

Knots = tuple[float, float, float, float]
"""c1, w1, c2 and w2."""


@inner
def build_grid(
    knots: Knots, lower: float, upper: float, max_step: float
) -> tuple[float, float, int]:
    """Return the first t, the step and the node count of a grid over y in [`lower`, `upper`].

    The step in t is at most `max_step`.
    """
    center1, width1, center2, width2 = knots
    start = math.asinh((lower - center1) / width1) + math.asinh((lower - center2) / width2)
    stop = math.asinh((upper - center1) / width1) + math.asinh((upper - center2) / width2)
    # A multiple of the SIMD width, so that loops over the nodes have no scalar remainder.
    node_count = WIDTH * (int((stop - start) / (max_step * WIDTH)) + 1)
    step = (stop - start) / node_count
    return start + 0.5 * step, step, node_count


@inline
def compute_grid_node(knots: Knots, t: float) -> tuple[float, float]:
    """Return y and the Jacobian dy/dt at `t`, by inverting the transformation of `knots`."""
    center1, width1, center2, width2 = knots
    exp_t = compute_exp_and_expm1(t)[0]
    exp_minus_t = 1.0 / exp_t
    distance = center2 - center1
    cosh = 0.5 * (exp_t + exp_minus_t)
    sinh = 0.5 * (exp_t - exp_minus_t)
    denominator = width1 * width1 + width2 * width2 + 2.0 * width1 * width2 * cosh
    root = math.sqrt(distance * distance + denominator)
    offset = width1 * (distance * (width1 + width2 * cosh) + width2 * sinh * root) / denominator
    # dt/dy = 1 / radius1 + 1 / radius2.
    radius1 = math.sqrt(width1 * width1 + offset * offset)
    radius2 = math.sqrt(width2 * width2 + (offset - distance) * (offset - distance))
    return center1 + offset, radius1 * radius2 / (radius1 + radius2)
