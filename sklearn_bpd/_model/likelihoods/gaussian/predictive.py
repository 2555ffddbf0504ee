"""The multivariate Student t predictive distributions of full-covariance components."""

from copy import copy

import numpy as np
from numpy.random import Generator
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from sklearn_bpd._model.likelihoods.gaussian.matrices import (
    allocate_distance_workspace,
    compute_observed_distance,
    find_missing_columns,
)
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._model.likelihoods.student_t import compute_t_log_kernel, draw_t_scale_factors
from sklearn_bpd._utils.jit import kernel
from sklearn_bpd._utils.simd import add_in_place, load, locate_lane, pack_blocks


class StudentPredictive:
    """The `Predictive` of parameters `mean`, packed `precision`, `log_determinant` and `df`."""

    def __init__(self, parameters: PredictiveParameters, in_new_sample: bool = False) -> None:
        mean = parameters["mean"]
        df = parameters["df"]
        column_count = mean.shape[1]
        inflation = np.ones((len(df), 1))
        if in_new_sample:
            inflation = parameters.get("new_sample_inflation", inflation)
        precision = parameters["precision"] / inflation
        log_determinant = parameters["log_determinant"] + column_count * np.log(inflation[:, 0])

        # One normalizing constant for each possible number of observed values.
        observed_counts = np.arange(column_count + 1)
        half_df = df[:, None] / 2
        log_constants = gammaln(half_df + observed_counts / 2) - gammaln(half_df)
        log_constants -= (
            observed_counts / 2 * np.log(2 * np.pi * half_df) + log_determinant[:, None] / 2
        )
        self.mean = pack_blocks(mean)
        self.precision = pack_blocks(precision)
        self.log_constants = pack_blocks(log_constants)
        self.df = pack_blocks(df)

    def add_random_effects(self, random_effects: np.ndarray) -> StudentPredictive:
        """Return a copy with `random_effects` (component, column) added to the means."""
        result = copy(self)
        # Adding in place preserves the alignment of the new array.
        result.mean = pack_blocks(random_effects)
        result.mean += self.mean
        return result

    def add_log_density(self, rows: np.ndarray, out: np.ndarray) -> None:
        column_count = rows.shape[1]
        missing_columns = np.zeros(column_count, dtype=np.int64)
        workspace = allocate_distance_workspace(column_count)
        parameters = (self.mean, self.precision, self.log_constants, self.df)
        _add_log_density(rows, *parameters, missing_columns, workspace, out)

    def draw_rows(self, components: np.ndarray, rng: Generator) -> np.ndarray:
        column_count = self.mean.shape[1]
        rows = rng.standard_normal((len(components), column_count))
        rows *= draw_t_scale_factors(self.df.ravel()[components], rng)[:, None]

        # Group the rows by component, to factorize each precision matrix once.
        order = np.argsort(components, kind="stable")
        unique_components, starts = np.unique(components[order], return_index=True)
        precision = np.zeros((column_count, column_count))
        lower_triangle = np.tril_indices(column_count)
        for component, members in zip(unique_components, np.split(order, starts[1:]), strict=True):
            block, lane = locate_lane(component)
            precision[lower_triangle] = self.precision[block, :, lane]
            cholesky_factor = np.linalg.cholesky(precision)
            deviations = solve_triangular(
                cholesky_factor, rows[members].T, lower=True, trans="T", check_finite=False
            )
            rows[members] = self.mean[block, :, lane] + deviations.T
        return rows


@kernel
def _add_log_density(
    rows: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    log_constants: np.ndarray,
    df: np.ndarray,
    missing_columns: np.ndarray,
    workspace: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` (row, block, lane) the t log densities of the observed values of `rows`.

    The parameters are in blocks of components. `missing_columns` and `workspace` are scratch.
    """
    # With blocks in the outer loop, a block's precisions stay in the CPU cache for all rows.
    for block in range(len(mean)):
        for row in range(len(rows)):
            missing_count = find_missing_columns(rows, row, missing_columns)
            observed_count = rows.shape[1] - missing_count
            if observed_count == 0:
                continue
            squared_distance, log_determinant_correction = compute_observed_distance(
                rows, row, missing_columns, missing_count, mean, precision, block, workspace
            )
            log_constant = load(log_constants, (block, observed_count))
            log_constant -= 0.5 * log_determinant_correction
            log_kernel = compute_t_log_kernel(squared_distance, load(df, (block,)), observed_count)
            add_in_place(out, (row, block), log_constant + log_kernel)
