"""A reference implementation of the normal-inverse-Wishart model, from the textbook formulas."""

import numpy as np
from scipy import stats
from scipy.special import multigammaln


def compute_posterior(rows, weights, mean, kappa, dof, scale):
    """Return the posterior mean, κ, ν and scale, given complete `rows` of covariance Σ / weight."""
    posterior_kappa = kappa + weights.sum()
    posterior_mean = (kappa * mean + weights @ rows) / posterior_kappa
    deviations = rows - posterior_mean
    prior_deviation = mean - posterior_mean
    scatter = (weights * deviations.T) @ deviations
    posterior_scale = scale + scatter + kappa * np.outer(prior_deviation, prior_deviation)
    return posterior_mean, posterior_kappa, dof + len(rows), posterior_scale


def compute_predictive(weight, mean, kappa, dof, scale):
    """Return the location, shape and degrees of freedom of the t of a new row with `weight`."""
    df = dof + 1 - len(mean)
    return mean, scale * (1 / weight + 1 / kappa) / df, df


def compute_t_log_density(row, location, shape, df):
    """Return the multivariate t log density of the observed values of `row`."""
    is_observed = ~np.isnan(row)
    if not is_observed.any():
        return 0.0
    observed_shape = shape[np.ix_(is_observed, is_observed)]
    return stats.multivariate_t(location[is_observed], observed_shape, df).logpdf(row[is_observed])


def compute_log_marginal(rows, mean, kappa, dof, scale, weights=None, effect_covariance=0.0):
    """Return the log density of the complete `rows`, which is a matrix t.

    All arguments but `mean` may have leading axes, which are broadcast. `effect_covariance` is the
    covariance between the rows, relative to Σ, that is due to the random effects of their samples.
    """
    row_count, column_count = rows.shape[-2:]
    weights = np.ones(row_count) if weights is None else weights
    row_covariance = np.eye(row_count) / weights[..., None] + 1 / np.asarray(kappa)[..., None, None]
    row_covariance = row_covariance + effect_covariance
    scatter = (rows - mean).mT @ np.linalg.inv(row_covariance) @ (rows - mean)
    return (
        multigammaln((dof + row_count) / 2, column_count)
        - multigammaln(dof / 2, column_count)
        - column_count / 2 * np.linalg.slogdet(np.pi * row_covariance)[1]
        + dof / 2 * np.linalg.slogdet(scale)[1]
        - (dof + row_count) / 2 * np.linalg.slogdet(scale + scatter)[1]
    )
