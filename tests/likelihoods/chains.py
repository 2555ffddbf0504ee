"""Helpers that run the sampler and the predictive distributions on any likelihood."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd._mcmc.chain import Model, start_chain
from sklearn_bpd._mcmc.stages import run_burn_in
from sklearn_bpd._model.likelihoods.densities import Densities
from tests.likelihoods.contract import MEMBERS, Case, build_populated_state
from tests.mcmc.cases import make_prior
from tests.mcmc.enumeration import (
    allocate_full_recorder,
    assert_frequencies_match,
    assert_mean_matches,
    compute_marginal_posteriors,
    start_run,
)


def make_model(likelihood, rows) -> Model:
    """Return a model with a fixed prior, in which `rows` alternate between two samples."""
    row_samples = (np.arange(len(rows)) % 2).astype(np.int32)
    prior = make_prior((0.3, 0.5, 1.0), 2)
    return Model(likelihood, prior, np.ascontiguousarray(rows, dtype=float), row_samples)


def assert_exact_with_learned_parameters(
    model, compute_log_marginal, prior_points, read_parameters, batch_count=3000
):
    """Compare the partitions of five rows and the parameter means with the exact posterior.

    The columns of `prior_points` (parameter, point) have equal prior probability, and
    `compute_log_marginal` returns one value for each. `read_parameters` extracts the parameters
    from the likelihood state, after each of `batch_count` batches of draws.
    """
    run = start_run(model)
    batch_recorder = allocate_full_recorder(run, 20)
    label_draws = []
    parameter_draws = []
    for _ in range(batch_count):
        batch_recorder = run.make_draws(0, 20, batch_recorder)
        label_draws.append(batch_recorder.monitored_labels.copy())
        parameter_draws.append(np.array(read_parameters(run.likelihood_state)))
    partition_probabilities, point_probabilities = compute_marginal_posteriors(
        model, compute_log_marginal
    )
    assert_frequencies_match(np.concatenate(label_draws), partition_probabilities)
    for series, points in zip(np.transpose(parameter_draws), prior_points, strict=True):
        assert_mean_matches(series, point_probabilities @ points)


def sample_labels(likelihood, rows, center_count=8, draw_count=200):
    """Return the labels of `rows` after `draw_count` draws from `center_count` initial centers."""
    model = make_model(likelihood, rows)
    chain = start_chain(model, center_count, np.random.default_rng(0))
    return run_burn_in(model, chain, lambda _: None, draw_count).labels


def assert_recovers_labels(likelihood, rows, true_labels, **options):
    assert adjusted_rand_score(true_labels, sample_labels(likelihood, rows, **options)) > 0.9


def assert_one_cluster(likelihood, rows, **options):
    assert np.bincount(sample_labels(likelihood, rows, **options)).max() > 0.95 * len(rows)


def build_case_densities(case: Case) -> Densities:
    """Return the predictive distributions of the slots in `MEMBERS`, in order."""
    slots = np.array(list(MEMBERS))
    return build_densities(
        case.likelihood.extract_predictive_parameters(build_populated_state(case), slots)
    )


def build_densities(parameters) -> Densities:
    """Wrap `parameters` in `Densities`, which reads only the length of their `weight`."""
    return Densities(parameters | {"weight": next(iter(parameters.values()))})


def compute_log_densities(densities: Densities, rows):
    """Return the (row, component) log densities of `rows`."""
    relative_densities, log_maxima = densities.compute_relative_densities(
        np.asarray(rows, dtype=float)
    )
    with np.errstate(divide="ignore"):
        return np.log(relative_densities) + log_maxima[:, None]


def assert_draws_match_probabilities(densities: Densities, component, support):
    """Check the draw frequencies of the 20 most probable rows of `support` in `component`."""
    draw_count = 40_000
    draws = densities.draw_rows(np.full(draw_count, component), np.random.default_rng(0))
    probabilities = np.exp(compute_log_densities(densities, support)[:, component])
    for index in np.argsort(-probabilities)[:20]:
        expected_count = draw_count * probabilities[index]
        actual_count = np.all(draws == support[index], axis=1).sum()
        assert abs(actual_count - expected_count) < 5 * expected_count**0.5


def insert_missing_values(rows, fraction=0.1):
    """Return a copy of `rows` in which each value is NaN with probability `fraction`."""
    return np.where(np.random.default_rng(1).random(rows.shape) < fraction, np.nan, rows)
