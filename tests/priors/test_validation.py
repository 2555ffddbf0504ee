"""Input validation and immutability of `BivariatePD`."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

from sklearn_bpd import BivariatePD
from sklearn_bpd._model.priors.hyperpriors import check_parameters

PRIOR = BivariatePD(0.5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ((-0.1,), "discount=-0.1 is outside"),
        ((1.0,), "discount=1.0 is outside"),
        ((np.nan,), "discount must be a finite number"),
        (("auto",), "discount must be a finite number"),
        ((None,), "discount must be a number"),
        ((0.5, -0.25), "concentration=-0.25 does not define a probability distribution"),
        ((0.0, 0.0), "Choose a concentration above 0"),
        ((0.5, 1001), "concentration=1001 is outside"),
        ((0.5, 1, 0.01), "dependence=0.01 is outside"),
        ((0.5, 1, 51), "dependence=51 is outside"),
        ((0.5, 1, True), "dependence must be a finite number"),
    ],
)
def test_rejects_invalid_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        BivariatePD(*parameters)


def test_concentration_bound_depends_on_sample_count():
    check_parameters(0.5, -0.4, None, 1)
    with pytest.raises(ValueError, match="-discount/2 with two samples"):
        check_parameters(0.5, -0.4, None, 2)
    with pytest.raises(ValueError, match="discount is at most"):
        check_parameters(None, -0.99, None, 1)


@pytest.mark.parametrize("method", ["log_peppf", "predictive", "sample_measures", "fit_counts"])
@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([(1, -1)], "counts has the negative value -1"),
        ([(1, 0.5)], "counts has the fractional value 0.5"),
        ([(1, np.nan)], "counts must be finite"),
        ([(1, 1e30)], "counts has a value above"),
        ([("oak", 1)], "counts must contain only numbers"),
        ([(1, 2), (3,)], "counts must contain only numbers"),
        ([1, 2], r"counts has shape \(2,\)"),
        ([(1, 2, 3)], r"counts has shape \(1, 3\)"),
    ],
)
def test_rejects_invalid_counts(method, counts, message):
    with pytest.raises(ValueError, match=message):
        getattr(PRIOR, method)(counts)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PRIOR.log_peppf([(1, 1), (0, 0)]), "only zeros in row 1"),
        (lambda: PRIOR.log_eppf([2, 0]), "sizes must be"),
        (lambda: PRIOR.sample_partition(-1, 2), "n1 must be an integer"),
        (lambda: PRIOR.sample_partition(1, 2, "seed"), "random_state must be"),
        (lambda: PRIOR.cluster_numbers(1, 2.5), "n2 must be an integer"),
        (lambda: PRIOR.predict_species([(1, 1)], 1, 1, n_draws=0), "n_draws must be"),
        (lambda: PRIOR.cluster_numbers(1, 1, 5).summary(95), "interval must be"),
        (lambda: PRIOR.sample_measures(tol=0), "tol must be"),
        (lambda: PRIOR.sample_latent([(2, 0)]), "no finite integral"),
        (lambda: PRIOR.levy_intensity(0, 1), "y1 must be positive"),
        (lambda: PRIOR.laplace_exponent(1, -1), "t must be zero or positive"),
        (lambda: PRIOR.log_levy_moment(0, 0, 1, 1), "at least 1"),
        (lambda: PRIOR.mixed_moment(0.2, 0.3, 0.25), "mass_both are inconsistent"),
        (lambda: PRIOR.mixed_moment(0.8, 0.8, 0.1), "mass_both are inconsistent"),
        (lambda: BivariatePD(0, 1).laplace_exponent(1, 1), "choose a positive discount"),
        (lambda: BivariatePD.from_correlation(0.001, 0.5), "outside the attainable range"),
        (lambda: BivariatePD.fit_counts([(3, 0)]), "empty sample"),
        (lambda: BivariatePD.fit_counts([(3, 1)], discount="learn"), "discount must be"),
        (lambda: BivariatePD.fit_counts([(3, 1)], n_chains=1), "n_chains must be"),
        (lambda: BivariatePD.fit_counts([(3, 1)], concentration_scale=0), "concentration_scale"),
    ],
)
def test_rejects_invalid_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_prior_is_immutable_hashable_and_picklable():
    prior = BivariatePD(np.float32(0.5), 1)
    labels = prior.sample_partition(5, 5, 0)
    restored = pickle.loads(pickle.dumps(prior))
    assert {restored} == {BivariatePD(0.5, 1.0, 1.0)}
    assert (restored.sample_partition(5, 5, 0) == labels).all()
    with pytest.raises(FrozenInstanceError):
        prior.discount = 0.2
