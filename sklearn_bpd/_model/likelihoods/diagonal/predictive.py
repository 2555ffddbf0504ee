"""The predictive distributions of components with independent numeric columns.

For Gaussian components each value is exactly Student t. With heavy tails the values of a row also
depend on its common latent weight, so the density is a product of conditionals: each column's scale
depends on the deviations in the preceding columns. That density is exactly normalized, and is the
multivariate t when the component's parameters are known.
"""

import math
from copy import copy
from typing import Any

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._model.likelihoods.student_t import compute_t_log_kernel, draw_t_scale_factors
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner, kernel
from sklearn_bpd._utils.simd import Lanes, load, pack_blocks, store

# Terms of `DiagonalPredictive.column_parameters`.
MEAN, VARIANCE, DF = range(3)


class DiagonalPredictive:
    """The `Predictive` of each column's `mean`, `variance` and `df`, and a row-level 1/df."""

    def __init__(self, parameters: PredictiveParameters, in_new_sample: bool = False) -> None:
        inflation = parameters.get("new_sample_inflation", 1.0) if in_new_sample else 1.0
        variance = parameters["variance"] * inflation
        # (component, column, term)
        self.column_parameters = np.stack([parameters["mean"], variance, parameters["df"]], axis=2)
        self.inverse_dof = parameters["inverse_dof"]
        self.parameter_blocks = pack_blocks(self.column_parameters)
        self.inverse_dof_blocks = pack_blocks(self.inverse_dof)

    def add_random_effects(self, random_effects: np.ndarray) -> DiagonalPredictive:
        """Return a copy with `random_effects` (component, column) added to the means."""
        result = copy(self)
        result.column_parameters = self.column_parameters.copy()
        result.column_parameters[..., MEAN] += random_effects
        result.parameter_blocks = pack_blocks(result.column_parameters)
        return result

    def add_log_density(self, rows: np.ndarray, out: np.ndarray) -> None:
        log_constants = simd.allocate_blocks(*self.column_parameters.shape[:2])
        _add_log_density(rows, self.parameter_blocks, self.inverse_dof_blocks, log_constants, out)

    def draw_rows(self, components: np.ndarray, rng: Generator) -> np.ndarray:
        inverse_dof = self.inverse_dof[components]
        square_sum = np.zeros(len(components))
        rows = rng.standard_normal((len(components), self.column_parameters.shape[1]))
        for column, values in enumerate(rows.T):
            mean, variance, column_df = self.column_parameters[components, column].T
            variance_factor, df = _compute_conditional(column_df, inverse_dof, square_sum, column)
            values *= draw_t_scale_factors(df, rng)
            square_sum += variance_factor * _shrink_squared_distance(values**2, column_df)
            values[:] = mean + values * np.sqrt(variance * variance_factor)
        return rows


@inline
def _compute_conditional(
    column_df: Any, inverse_dof: Any, square_sum: Any, observed_count: int
) -> tuple[Any, Any]:
    """Return the factor on a column's squared scale, and its conditional degrees of freedom.

    The condition is `observed_count` preceding values whose squared standardized deviations add up
    to `square_sum`. The other arguments are arrays or SIMD vectors.
    """
    prior_fraction = 1.0 / (1.0 + inverse_dof * observed_count)
    variance_factor = (1.0 + inverse_dof * square_sum) * prior_fraction
    df = 1.0 / (1.0 / column_df + inverse_dof * prior_fraction)
    return variance_factor, df


@inline
def _shrink_squared_distance(squared_distance: Any, column_df: Any) -> Any:
    """Return the part of `squared_distance` not explained by the column's uncertain scale."""
    return squared_distance * (column_df + 1.0) / (column_df + squared_distance)


@inner
def _compute_log_constant(df: Lanes, variance: Lanes) -> Lanes:
    """Return the log normalizing constant of a t with `df` and the squared scale `variance`."""
    log_gamma_ratio = simd.lgamma(0.5 * (df + 1.0)) - simd.lgamma(0.5 * df)
    return log_gamma_ratio - 0.5 * simd.log(math.pi * df * variance)


@kernel
def _add_log_density(
    rows: np.ndarray,
    parameters: np.ndarray,
    inverse_dofs: np.ndarray,
    log_constants: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` (row, block, lane) the log densities of the observed values of `rows`.

    `parameters` is (block, column, term, lane) and `inverse_dofs` is (block, lane).
    `log_constants` (block, column, lane) is scratch.
    """
    for block in range(len(parameters)):
        inverse_dof = load(inverse_dofs, (block,))
        # These constants are valid up to a row's first missing value.
        for column in range(rows.shape[1]):
            column_df = load(parameters, (block, column, DF))
            df = _compute_conditional(column_df, inverse_dof, 0.0, column)[1]
            variance = load(parameters, (block, column, VARIANCE))
            store(log_constants, (block, column), _compute_log_constant(df, variance))

        for row in range(len(rows)):
            log_density = load(out, (row, block))
            square_sum = simd.broadcast(0.0)
            observed_count = 0
            for column in range(rows.shape[1]):
                if math.isnan(rows[row, column]):
                    continue
                column_df = load(parameters, (block, column, DF))
                variance = load(parameters, (block, column, VARIANCE))
                variance_factor, df = _compute_conditional(
                    column_df, inverse_dof, square_sum, observed_count
                )
                deviation = rows[row, column] - load(parameters, (block, column, MEAN))
                squared_distance = deviation * deviation / (variance * variance_factor)
                if observed_count == column:
                    log_density += load(log_constants, (block, column))
                else:
                    log_density += _compute_log_constant(df, variance)
                log_kernel = compute_t_log_kernel(squared_distance, df, 1)
                log_density += log_kernel - 0.5 * simd.log(variance_factor)
                shrunken_distance = _shrink_squared_distance(squared_distance, column_df)
                square_sum += variance_factor * shrunken_distance
                observed_count += 1
            store(out, (row, block), log_density)
