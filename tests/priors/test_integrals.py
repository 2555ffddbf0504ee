"""The quadratures and the Lévy quantities, compared with direct evaluation and closed forms."""

from itertools import product

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import dblquad, quad
from scipy.special import expit, gamma, logsumexp
from scipy.stats import kstest, norm

from sklearn_bpd import BivariatePD
from sklearn_bpd._model.priors.elementary import compute_exp_and_expm1, compute_unit_log1p
from sklearn_bpd._paper.tables import tabulate_moments
from sklearn_bpd._paper.unimodal import draw_by_rejection, fit_quadrature

from .reference import discretize_log_odds


def test_polynomial_approximations_match_numpy():
    x = np.concatenate([np.linspace(-50, 50, 401), [1e-12, -1e-30]])
    assert_allclose(
        [compute_exp_and_expm1(value) for value in x], np.c_[np.exp(x), np.expm1(x)], rtol=1e-14
    )
    x = np.append(np.linspace(0, 1, 101), 1e-20)
    assert_allclose([compute_unit_log1p(value) for value in x], np.log1p(x), rtol=1e-14)


@pytest.mark.parametrize("dependence", [0.05, 1.0, 50.0])
@pytest.mark.parametrize("discount", [0.01, 0.99])
def test_moments_match_dense_grid(discount, dependence):
    counts = [(0, 0), (1, 0), (1, 1), (0, 30), (10**6, 0), (10**6, 1), (500_000, 400_000)]
    for u, (n1, n2) in product([0.0, 2.0, -25.0], counts):
        y, probabilities, log_integral = discretize_log_odds(discount, dependence, u, n1, n2)
        actual = tabulate_moments(discount, dependence, u, n1, n2)
        assert actual[0] * (1 if n1 + n2 else discount) == pytest.approx(log_integral, abs=1e-7)
        expected_means = np.array([expit(y), expit(-y), expit(y) * expit(-y)]) @ probabilities
        assert_allclose(actual[1:], expected_means, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: -0.5 * ((x - 40) / 1e-2) ** 2,
        lambda x: -np.logaddexp(0, 200 * (x - 6)) - np.logaddexp(0, -200 * x) - 0.1 * x**2,
        lambda x: -0.2 * x - np.exp(np.minimum(-x, 50)),
    ],
    ids=["distant narrow peak", "steep edges", "long tail"],
)
def test_quadrature_is_accurate_for_extreme_densities(log_density):
    x, step = np.linspace(-10, 190, 400_001, retstep=True)
    quadrature = fit_quadrature(lambda points: log_density(points)[:, None], 0.0)
    assert quadrature.log_integral == pytest.approx(
        logsumexp(log_density(x)) + np.log(step), abs=1e-8
    )


def test_rejection_draws_match_normal_distribution():
    def evaluate_integrand(points):
        return norm.logpdf(points, 3, 0.1)[:, None]

    draws = draw_by_rejection(
        evaluate_integrand,
        fit_quadrature(evaluate_integrand, 0.0),
        50_000,
        np.random.default_rng(0),
    )
    assert kstest(draws, norm(3, 0.1).cdf).pvalue > 1e-3


@pytest.mark.parametrize("dependence", [0.5, 1.0, 3.0])
def test_intensity_tail_integral_matches_copula(dependence):
    prior = BivariatePD(0.6, dependence=dependence)

    def compute_density(x2, x1):
        return prior.levy_intensity(np.exp(x1), np.exp(x2)) * np.exp(x1 + x2)

    tail_integrals = np.array([0.5, 2.0, 3.0, 7.0]) ** -0.6 / gamma(0.4)
    corner_values = prior.copula(tail_integrals[[0, 1], None], tail_integrals[[2, 3]])
    rectangle_integral = dblquad(compute_density, *np.log([0.5, 2.0, 3.0, 7.0]))[0]
    assert rectangle_integral == pytest.approx(
        np.diff(np.diff(corner_values, axis=0)).item(), rel=1e-9
    )
    assert_allclose(prior.copula([0.0, 0.0, 2.0], [0.0, 1.0, 1e300]), [0.0, 0.0, 2.0])


def test_intensity_and_exponent_match_equations_15_and_16():
    prior = BivariatePD(0.3)
    s = np.array([1e-8, 0.5, 2.0, 1e9, 0.0])
    t = 1.5
    assert_allclose(prior.laplace_exponent(s, t), (t**1.3 - s**1.3) / (t - s), rtol=1e-9)
    assert prior.laplace_exponent(t, t) == pytest.approx(1.3 * t**0.3, rel=1e-9)
    assert_allclose(prior.levy_intensity(s[:4], t), 0.39 / gamma(0.7) * (s[:4] + t) ** -2.3)
    assert prior.clayton_parameter == pytest.approx(1 / 0.3)


@pytest.mark.parametrize(("q1", "q2"), [(1, 0), (2, 3), (500, 500), (0, 2000)])
def test_levy_moment_matches_hypergeometric_formula(q1, q2):
    sigma = mpmath.mpf(0.3)
    s = 2.0
    t = 1.2
    q = q1 + q2
    expected = (
        mpmath.beta(q1 + 1, q2 + 1)
        * sigma
        * (sigma + 1)
        * mpmath.rf(1 - sigma, q - 1)
        * s ** (sigma - q)
        * mpmath.hyp2f1(q2 + 1, q - sigma, q + 2, 1 - t / s)
    )
    actual = BivariatePD(0.3).log_levy_moment(q1, q2, s, t)
    assert actual == pytest.approx(float(mpmath.log(expected)), abs=1e-8)


def test_levy_moment_is_derivative_of_laplace_exponent():
    prior = BivariatePD(0.4, dependence=0.3)
    integral = quad(lambda s: np.exp(prior.log_levy_moment(1, 0, s, 2.0)), 0.5, 3.0)[0]
    assert integral == pytest.approx(np.diff(prior.laplace_exponent([0.5, 3.0], 2.0)).item())
