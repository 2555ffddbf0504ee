"""The updates of the bivariate prior that the mixture's sampler calls."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import gammaln, logsumexp
from scipy.stats import kstest

from sklearn_bpd import BivariatePD
from sklearn_bpd._model.priors.bivariate.joint import (
    compute_log_cluster_factor,
    compute_log_joint_density,
    compute_unoccupied_shape,
)
from sklearn_bpd._model.priors.bivariate.latent import (
    draw_log_odds,
    draw_log_s_t,
    update_log_odds,
    update_u,
)
from sklearn_bpd._model.priors.bivariate.parameters import update_learned_parameters
from sklearn_bpd._model.priors.bivariate.state import build_initial_state
from sklearn_bpd._model.priors.hyperpriors import Parameters
from sklearn_bpd._paper.conditional import build_records

from .reference import PARAMETERS, assert_means, compute_reference_log_density, discretize_log_odds


@numba.njit
def resample_labels(prior, samples, labels, counts, log_odds, rng):
    """Run one Gibbs sweep with no likelihood. Mutates `labels`, `counts` and `log_odds`."""
    weights = np.zeros(len(counts))
    for row, sample in enumerate(samples):
        counts[labels[row], sample] -= 1
        cluster_count = empty_slot = 0
        for slot in range(len(counts)):
            size = counts[slot, 0] + counts[slot, 1]
            weights[slot] = max(size - prior["discount"], 0.0)
            weights[slot] /= 1 + np.exp(log_odds[slot] * (2 * sample - 1))
            if size:
                cluster_count += 1
            else:
                empty_slot = slot
        mean_fraction = prior["moment_01"] if sample else prior["moment_10"]
        weights[empty_slot] = compute_unoccupied_shape(prior, cluster_count) * mean_fraction
        slot = 0
        position = rng.random() * weights.sum()
        while position > weights[slot]:
            position -= weights[slot]
            slot += 1
        if slot == empty_slot:
            log_odds[slot] = draw_log_odds(prior, 1 - sample, sample, rng)
        labels[row] = slot
        counts[slot, sample] += 1


@numba.njit
def record_chain(state, counts, samples, records, rng):
    """Fill `records` with a draw after each sweep. The rows of `samples` start in slot 0."""
    prior = state[0]
    labels = np.zeros_like(samples)
    log_odds = np.zeros(len(counts))
    for draw in range(len(records)):
        resample_labels(prior, samples, labels, counts, log_odds, rng)
        update_log_odds(prior, counts, log_odds, rng)
        update_u(prior, counts, log_odds, rng)
        update_learned_parameters(prior, counts, log_odds, rng)
        records[draw] = prior


def run_chain(parameters, samples, draw_count):
    """Return `draw_count` prior records from a chain with one row for each entry of `samples`."""
    rng = np.random.default_rng(0)
    state = build_initial_state(Parameters(*parameters), rng)
    counts = np.zeros((len(samples), 2), np.int64)
    counts[0] = np.bincount(samples, minlength=2)
    records = np.empty(draw_count, state.dtype)
    record_chain(state, counts, np.array(samples, np.int64), records, rng)
    return records


def compute_batch_means(values):
    return values.reshape(40, -1, *values.shape[1:]).mean(axis=1)


@pytest.mark.parametrize(
    ("samples", "concentration"),
    [((0, 0, 0, 1, 1), None), ((0, 1, 1), -0.1)],
)
def test_joint_distribution_recovers_hyperpriors(samples, concentration):
    """Geweke (2004): if the partition is resampled too, each parameter follows its hyperprior."""
    records = run_chain((None, concentration, None), samples, 60_000)
    min_discount = -2 * (concentration or 0)
    uniforms = [((1 - records["discount"]) / (1 - min_discount)) ** 4]
    if concentration is None:
        uniforms.append(np.exp(-records["concentration"]))
    uniforms.append((1 / (1 + records["dependence"]) - 1 / 51) / (1 / 1.05 - 1 / 51))
    centered = np.transpose(uniforms) - 0.5
    assert_means(compute_batch_means(centered), 0)
    products = centered[:, :, None] * centered[:, None]
    assert_means(compute_batch_means(products), np.eye(len(uniforms)) / 12)


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_cluster_factors_and_joint_density_match_peppf(parameters):
    public_prior = BivariatePD(*parameters)
    sigma, theta, a = parameters
    t, step = np.linspace(-6, 6, 61, retstep=True)
    records = build_records(public_prior._record, np.sinh(t))
    # The second slot is unused.
    counts = np.array([(2, 1), (0, 0), (0, 1)])
    occupied_slots = [0, 2]
    log_densities = []
    for prior in records:
        log_factors = sum(
            compute_log_cluster_factor(prior, n1, n2) for n1, n2 in counts[occupied_slots].tolist()
        )
        log_weight = np.log(compute_unoccupied_shape(prior, 1))
        log_densities.append(log_weight + log_factors - 2 * theta * prior["scaled_log_phi"])
    log_constant = -2 * np.log(theta + 1) - public_prior._record["log_normalizer"]
    log_integral = log_constant + logsumexp(log_densities, b=step * np.cosh(t))
    assert log_integral == pytest.approx(public_prior.log_peppf(counts[occupied_slots]), abs=1e-5)

    prior = records[35]
    log_odds = np.array([0.3, np.nan, -2.0])
    jump_terms = compute_reference_log_density(
        sigma, a, prior["u"], *counts[occupied_slots].T, log_odds[occupied_slots]
    ).sum()
    urn_terms = gammaln(3 - sigma) - gammaln(1 - sigma) + np.log(2 * theta + sigma)
    latent_terms = -(2 * theta + 2 * sigma) * prior["scaled_log_phi"]
    expected = log_constant + urn_terms + jump_terms + latent_terms
    assert compute_log_joint_density(prior, counts, log_odds) == pytest.approx(expected)


@pytest.mark.parametrize(
    "jump",
    [
        (0.0, 1.0, 0.0, 1, 0),
        (0.3, 0.05, -4.0, 1000, 0),
        (0.99, 50.0, 6.0, 0, 1),
        (0.99, 0.05, 20.0, 1, 1),
        (0.5, 3.0, -2.0, 600_000, 400_000),
    ],
)
def test_log_odds_draws_match_reference_distribution(jump):
    discount, dependence, u, n1, n2 = jump
    (prior,) = build_records(BivariatePD(discount, 1.0, dependence)._record, np.array([u]))
    rng = np.random.default_rng(0)
    draws = [draw_log_odds(prior, n1, n2, rng) for _ in range(2500)]
    y, probabilities, _ = discretize_log_odds(*jump)
    cdf = probabilities.cumsum() - probabilities / 2
    assert kstest(draws, lambda x: np.interp(x, y, cdf)).pvalue > 1e-3


def test_latent_pair_is_determined_by_u_at_zero_discount():
    (prior,) = build_records(BivariatePD(0.0, 1.0)._record, np.array([3.0]))
    assert_array_equal(draw_log_s_t(prior, 4, np.random.default_rng(0)), [1.5, -1.5])
