"""A small Gaussian problem whose posterior gives substantial probability to many partitions."""

import numpy as np

from sklearn_bpd._mcmc.chain import Model
from sklearn_bpd._model.likelihoods.gaussian.family import GaussianLikelihood
from sklearn_bpd._model.likelihoods.numeric_base import BaseSettings
from sklearn_bpd._model.priors.bivariate.mixing import BivariatePrior
from sklearn_bpd._model.priors.compound.mixing import CompoundPrior
from sklearn_bpd._model.priors.hyperpriors import Parameters
from sklearn_bpd._model.priors.pitman_yor import PitmanYorPrior
from tests.likelihoods import naive_gaussian

ROWS = np.array([[-1.1, -0.6], [0.9, 1.2], [-0.5, -0.9], [0.2, 0.1], [1.4, 0.5], [-0.8, 0.7]])
ROW_SAMPLES = (0, 1, 0, 0, 1, 0)
BASE = {
    "mean": np.array([0.2, -0.1]),
    "kappa": 0.4,
    "dof": 3.5,
    "scale": np.array([[1.2, 0.4], [0.4, 0.8]]),
}


def make_prior(parameters, sample_count, force_compound=False):
    """Return the prior for `sample_count` samples, or the compound prior if `force_compound`.

    `parameters` is (σ, θ) or (σ, θ, a), with None for a learned parameter.
    """
    if force_compound or sample_count > 2:
        return CompoundPrior(Parameters(*parameters), sample_count)
    prior_class = PitmanYorPrior if sample_count == 1 else BivariatePrior
    return prior_class(Parameters(*parameters))


def make_gaussian_model(
    parameters=(0.3, 0.5, 1.0), rows=ROWS, row_samples=ROW_SAMPLES, force_compound=False, **settings
):
    """Return a Gaussian model of `rows`, in which `settings` override `BASE`."""
    likelihood = GaussianLikelihood(BaseSettings(**BASE | settings))
    prior = make_prior(parameters, max(row_samples) + 1, force_compound)
    return Model(likelihood, prior, np.array(rows), np.array(row_samples, dtype=np.int32))


def compute_gaussian_log_marginal(members):
    """Return the log marginal likelihood of the `ROWS` at the indices `members`, under `BASE`.

    An index beyond `ROWS` represents a row with no observed value.
    """
    observed_members = [row for row in members if row < len(ROWS)]
    return naive_gaussian.compute_log_marginal(ROWS[observed_members], **BASE)
