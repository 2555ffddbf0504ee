"""Adaptive quadrature and sampling for a unimodal univariate density, given its logarithm.

The density of u can be a peak of width 0.001, nearly constant between steep edges, or have a tail
hundreds of units long. So the grid has a knot on each side of the mode, and its step is halved
until the integral converges.

The *log decrease* at a point is the maximum log density minus the log density there.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_bpd._model.priors.bivariate.grid import Knots, build_grid, compute_grid_node
from sklearn_bpd._utils.jit import kernel

Integrand = Callable[[np.ndarray], np.ndarray]
"""Maps points to a table with a row for each: the log density, then positive values to average."""

# The log decrease at which the grid is truncated.
_MAX_LOG_DECREASE = 32.0
# The log decrease at the knots.
_KNOT_LOG_DECREASE = 1.0
# Bounds the step in t before any halving.
_MAX_INITIAL_STEP = 0.5
# Halving stops when the log integral changes by less than this. Each halving reduces the error by
# a large factor, so the remaining error is much smaller.
_TOLERANCE = 1e-7
# Bounds the number of halvings.
_MAX_HALVING_COUNT = 7
# Bounds the iterations of the search for the knots and tails.
_MAX_SEARCH_ITERATION_COUNT = 200
# Bound the error of an interpolated log density: as is, and weighted by the relative density.
_MAX_INTERPOLATION_ERROR = 0.1
_MAX_WEIGHTED_INTERPOLATION_ERROR = 1e-8
# Bounds the proposals in one round of rejection sampling. Changing it changes seeded draws.
_MAX_PROPOSAL_COUNT = 256
# Lagrange weights for the midpoint of eight equally spaced values, and of the middle six.
_EIGHT_POINT_WEIGHTS = np.array([-5, 49, -245, 1225, 1225, -245, 49, -5]) / 2048
_SIX_POINT_WEIGHTS = np.array([0, 3, -25, 150, 150, -25, 3, 0]) / 256


class Quadrature(NamedTuple):
    """A quadrature rule that is fitted to a density."""

    points: np.ndarray  # (node,), increasing
    table: np.ndarray  # (node, column): the integrand at `points`
    weights: np.ndarray  # (node,): the probability of each point
    log_integral: float


def _bracket_density(integrand: Integrand, start: float) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted points that cover both tails and resolve both knots, and their log decreases.

    The search expands outward from `start`, and then bisects the intervals that contain a knot.
    """
    points = start + np.array([-1.0, 0.0, 1.0])
    log_densities = integrand(points)[:, 0]
    for _ in range(_MAX_SEARCH_ITERATION_COUNT):
        log_decreases = log_densities.max() - log_densities
        extended_endpoints = start + 3.0 * (points[[0, -1]] - start)
        new_points = extended_endpoints[log_decreases[[0, -1]] < _MAX_LOG_DECREASE]
        if not new_points.size:
            new_points = _bisect_unresolved_intervals(points, log_decreases)
        if not new_points.size:
            return points, log_decreases
        indices = np.searchsorted(points, new_points)
        points = np.insert(points, indices, new_points)
        log_densities = np.insert(log_densities, indices, integrand(new_points)[:, 0])
    raise FloatingPointError(
        f"The search for the mode of the latent variable u did not converge in "
        f"{_MAX_SEARCH_ITERATION_COUNT} iterations from u={start:g}."
    )


def _bisect_unresolved_intervals(points: np.ndarray, log_decreases: np.ndarray) -> np.ndarray:
    """Return the midpoints of the intervals of `points` near the mode that are steep or wide."""
    min_decreases = np.minimum(log_decreases[:-1], log_decreases[1:])
    max_decreases = np.maximum(log_decreases[:-1], log_decreases[1:])
    peak_width = np.ptp(points[log_decreases < 3.0 * _KNOT_LOG_DECREASE])
    is_wide = np.diff(points) > 0.6 * peak_width
    is_steep = max_decreases > 3.0 * _KNOT_LOG_DECREASE
    is_unresolved = (min_decreases < _KNOT_LOG_DECREASE) & (is_steep | is_wide)
    return 0.5 * (points[:-1] + points[1:])[is_unresolved]


def _locate_knot(points: np.ndarray, log_decreases: np.ndarray) -> tuple[float, float, float]:
    """Return the center and width of the first knot along `points`, and the end of its tail."""
    inner_index = int(np.argmax(log_decreases < _KNOT_LOG_DECREASE))
    outer_index = inner_index - 1
    spacing = points[inner_index] - points[outer_index]
    inverse_slope = spacing / (log_decreases[outer_index] - log_decreases[inner_index])
    center = points[inner_index] - inverse_slope * (_KNOT_LOG_DECREASE - log_decreases[inner_index])
    tail_end = points[np.argmax(log_decreases < _MAX_LOG_DECREASE) - 1]
    return center, 2.0 * abs(inverse_slope), tail_end


@kernel
def _compute_nodes(knots: Knots, t: np.ndarray, out: np.ndarray) -> None:
    """Write the point and the Jacobian at each `t` to `out`, of shape (2, node)."""
    for node in range(t.shape[0]):
        out[0, node], out[1, node] = compute_grid_node(knots, t[node])


def _compute_midpoint_table(
    integrand: Integrand, table: np.ndarray, midpoints: np.ndarray
) -> np.ndarray:
    """Return the integrand at the `midpoints` between the rows of `table`.

    It is interpolated where that is accurate, and `integrand` is evaluated elsewhere.
    """
    windows = np.lib.stride_tricks.sliding_window_view(table, 8, axis=0)
    midpoint_table = np.pad(windows @ _EIGHT_POINT_WEIGHTS, ((3, 3), (0, 0)))
    midpoint_table[:, 1:] = np.maximum(midpoint_table[:, 1:], 0.0)
    errors = np.abs(windows[:, 0] @ (_EIGHT_POINT_WEIGHTS - _SIX_POINT_WEIGHTS))
    relative_densities = np.exp(windows[:, 0].max(axis=1) - table[:, 0].max())
    is_inaccurate = errors * relative_densities > _MAX_WEIGHTED_INTERPOLATION_ERROR
    is_inaccurate |= errors > _MAX_INTERPOLATION_ERROR
    # The three midpoints at each end have no complete window.
    needs_evaluation = np.pad(is_inaccurate, 3, constant_values=True)
    midpoint_table[needs_evaluation] = integrand(midpoints[needs_evaluation])
    return midpoint_table


def fit_quadrature(integrand: Integrand, start: float) -> Quadrature:
    """Fit a trapezoid rule to the density of `integrand`, searching for its mode from `start`."""
    search_points, log_decreases = _bracket_density(integrand, start)
    left_center, left_width, lower = _locate_knot(search_points, log_decreases)
    right_center, right_width, upper = _locate_knot(search_points[::-1], log_decreases[::-1])
    knots = (left_center, left_width, right_center, right_width)
    first_t, step, node_count = build_grid(knots, lower, upper, _MAX_INITIAL_STEP)
    t = first_t + step * np.arange(-1, node_count + 1)
    table = np.empty(0)
    log_integral = np.inf
    for halving_count in range(_MAX_HALVING_COUNT + 1):
        nodes = np.empty((2, len(t)))
        _compute_nodes(knots, t, nodes)
        points, jacobians = nodes
        if halving_count == 0:
            table = integrand(points)
        else:
            midpoint_table = _compute_midpoint_table(integrand, table, points[1::2])
            table = np.insert(table, np.arange(1, len(table)), midpoint_table, axis=0)
        log_peak = table[:, 0].max()
        weights = step * jacobians * np.exp(table[:, 0] - log_peak)
        previous_log_integral = log_integral
        log_integral = float(log_peak + np.log(weights.sum()))
        # The second term allows for rounding error in a large log density.
        if abs(log_integral - previous_log_integral) < _TOLERANCE + 1e-14 * abs(log_peak):
            break
        t = np.linspace(t[0], t[-1], 2 * len(t) - 1)
        step = 0.5 * step
    return Quadrature(points, table, weights / weights.sum(), log_integral)


def draw_by_rejection(
    integrand: Integrand, quadrature: Quadrature, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `draw_count` exact draws from the log-concave density of `integrand`.

    The rejection envelope is constant on each interval between the nodes of `quadrature`.
    """
    points = quadrature.points
    log_densities = quadrature.table[:, 0]
    widths = np.diff(points)
    log_envelope = np.maximum(log_densities[:-1], log_densities[1:])
    # The mode is in one of the two intervals next to the highest node. On each, concavity bounds
    # the log density by the extended chord of the other interval.
    peak_index = int(log_densities.argmax())
    log_peak = log_densities[peak_index]
    left_decrease = log_peak - log_densities[peak_index - 1]
    right_decrease = log_peak - log_densities[peak_index + 1]
    log_envelope[peak_index] += left_decrease * widths[peak_index] / widths[peak_index - 1]
    log_envelope[peak_index - 1] += right_decrease * widths[peak_index - 1] / widths[peak_index]
    areas = widths * np.exp(log_envelope - log_peak)
    draws = np.empty(0)
    while len(draws) < draw_count:
        proposal_count = min(draw_count - len(draws), _MAX_PROPOSAL_COUNT)
        intervals = rng.choice(len(areas), proposal_count, p=areas / areas.sum())
        proposals = points[intervals] + widths[intervals] * rng.random(proposal_count)
        log_envelope_ratios = log_envelope[intervals] - integrand(proposals)[:, 0]
        is_accepted = rng.exponential(size=proposal_count) > log_envelope_ratios
        draws = np.concatenate([draws, proposals[is_accepted]])
    return draws
