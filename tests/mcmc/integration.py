"""Quasi-Monte Carlo integration over missing values and the parameters of the base distribution."""

import numpy as np
from scipy import stats


def draw_sobol_points(point_count, dimension):
    """Return (`point_count`, `dimension`) scrambled Sobol points in the unit cube."""
    return stats.qmc.Sobol(dimension, seed=0).random(point_count)


def impute_rows(rows, uniforms):
    """Impute the missing values of `rows` once for each point of `uniforms` (point, missing value).

    Returns the imputed rows (point, row, column) and their log importance weights (point, row).
    """
    is_missing = np.isnan(rows)
    proposal = stats.t(3)
    imputed_rows = np.tile(rows, (len(uniforms), 1, 1))
    imputed_rows[:, is_missing] = proposal.ppf(uniforms)
    return imputed_rows, -np.sum(proposal.logpdf(imputed_rows) * is_missing, axis=2)


def make_log_kappa_prior(column_count):
    """Return the prior distribution of log(κ / 0.1), for a `column_count` of up to three."""
    return stats.truncnorm(-np.inf, np.log(10 * column_count / 8) / 2, scale=2.0)
