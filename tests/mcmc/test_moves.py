"""The MCMC moves leave the posterior of the partition invariant, under each of the priors."""

import numpy as np
import pytest

from sklearn_bpd._mcmc.step import NEVER, Schedule
from sklearn_bpd._model.priors.compound.mixing import MIN_COMPOUND_CONCENTRATION
from tests.mcmc.cases import ROW_SAMPLES, ROWS, compute_gaussian_log_marginal, make_gaussian_model
from tests.mcmc.enumeration import (
    DRAW_COUNT,
    assert_exact_posterior,
    assert_frequencies_match,
    assert_mean_matches,
    assert_uniform_moments,
    compute_joint_posterior,
    compute_partition_posterior,
    find_partition_indices,
    record_run,
    start_run,
)
from tests.mcmc.exact_prior import enumerate_partitions

ONE_SAMPLE = (0,) * len(ROWS)
THREE_SAMPLES = (0, 1, 2, 0, 2, 0)
# A correct move can mask an incorrect one, so most tests run one move at a time.
parametrize_move = pytest.mark.parametrize(
    "schedule",
    [Schedule(proposal_rate=0.0), Schedule(proposal_rate=4.0, sweep_period=NEVER)],
    ids=["sweep", "split-merge"],
)


def compute_gaussian_posterior(model, u=None):
    """Return the partition posterior of a `model` of `ROWS`, given the latent `u` if not None."""
    return compute_partition_posterior(model, compute_gaussian_log_marginal, u)


@parametrize_move
@pytest.mark.parametrize(
    "parameters", [(0.5, -0.2, 1.0), (0.4, 0.0, 0.3), (0.25, 1.0, 4.0), (0.0, 0.7, 0.6)], ids=str
)
def test_exact_under_bivariate_prior(parameters, schedule):
    assert_exact_posterior(make_gaussian_model(parameters), compute_gaussian_log_marginal, schedule)


@parametrize_move
@pytest.mark.parametrize("parameters", [(0.6, -0.4), (0.0, 1.3)], ids=str)
def test_exact_under_pitman_yor_prior(parameters, schedule):
    model = make_gaussian_model(parameters, row_samples=ONE_SAMPLE)
    assert_exact_posterior(model, compute_gaussian_log_marginal, schedule)


@parametrize_move
@pytest.mark.parametrize(
    ("parameters", "row_samples"),
    [
        ((0.0, 1.0, 1.0), THREE_SAMPLES),
        ((0.25, 1.0, 0.4), THREE_SAMPLES),
        ((0.2, 3.0, 4.0), THREE_SAMPLES),
        ((0.6, 0.8, 0.7), ROW_SAMPLES),
    ],
    ids=str,
)
def test_exact_under_compound_prior(parameters, row_samples, schedule):
    model = make_gaussian_model(parameters, row_samples=row_samples, force_compound=True)
    assert_exact_posterior(model, compute_gaussian_log_marginal, schedule)


def test_compound_parameters_follow_their_priors_without_observed_values():
    # Geweke's (2004) joint distribution test.
    model = make_gaussian_model((None, None, None), np.full((6, 2), np.nan), THREE_SAMPLES)
    discount, concentration, dependence = record_run(start_run(model), DRAW_COUNT).trace[:, :3].T
    assert_uniform_moments((1 - (1 - discount) ** 4) / (1 - 0.75**4))
    assert_uniform_moments(np.exp(MIN_COMPOUND_CONCENTRATION - concentration))
    assert_uniform_moments((1 / (1 + dependence) - 1 / 51) / (1 / 1.05 - 1 / 51))


@pytest.mark.parametrize(
    ("parameters", "row_samples"),
    [
        ((0.3, 2.0), (0,) * 5),
        ((0.5, -0.2, 1.0), ROW_SAMPLES[:5]),
        ((0.0, 0.7, 0.3), ROW_SAMPLES[:5]),
        ((0.7, 0.5, 4.0), ROW_SAMPLES[:5]),
        ((0.25, 1.0, 0.6), (0, 1, 2, 0, 2)),
    ],
    ids=str,
)
def test_mean_weights_equal_the_predictive_probabilities(parameters, row_samples):
    draws = record_run(
        start_run(make_gaussian_model(parameters, ROWS[:5], row_samples)), DRAW_COUNT
    )
    first_entries = draws.offsets[:-1]
    unoccupied_weights = 1 - np.add.reduceat(draws.weights[: draws.offsets[-1]], first_entries)
    first_row_weights = draws.weights[first_entries + draws.monitored_labels[:, 0]]

    # The predictive probabilities are those of a sixth row with no observed value.
    def compute_log_marginal(members):
        return compute_gaussian_log_marginal([row for row in members if row < 5])

    extended_partitions = enumerate_partitions(6)
    is_new_cluster = extended_partitions[:, 5] > extended_partitions[:, :5].max(axis=1)
    joins_first_row = extended_partitions[:, 5] == extended_partitions[:, 0]
    for sample in set(row_samples):
        model = make_gaussian_model(parameters, row_samples=(*row_samples, sample))
        posterior = compute_partition_posterior(model, compute_log_marginal)
        assert_mean_matches(unoccupied_weights[:, sample], posterior[is_new_cluster].sum())
        assert_mean_matches(first_row_weights[:, sample], posterior[joins_first_row].sum())


@parametrize_move
def test_exact_given_fixed_latent_variables(schedule):
    model = make_gaussian_model((0.4, 0.3, 0.7))
    run = start_run(model)
    run.schedule = schedule._replace(prior_latent_period=NEVER, likelihood_period=NEVER)
    expected = compute_gaussian_posterior(model, u=float(run.prior_state.state["u"][0]))
    assert_frequencies_match(record_run(run, DRAW_COUNT).monitored_labels, expected)


def test_exact_with_unequal_row_update_rates():
    assert_exact_posterior(
        make_gaussian_model(),
        compute_gaussian_log_marginal,
        Schedule(proposal_rate=0.3),
        draw_count=2 * DRAW_COUNT,
        skip_masks=[0, 1, 3, 0, 15, 7],
    )


@pytest.mark.parametrize("parameters", [(0.5, -0.15, 1.0), (0.3, 0.8, 0.5)], ids=str)
def test_exact_with_empty_second_sample(parameters):
    rows = np.vstack([ROWS, [np.nan, np.nan]])
    model = make_gaussian_model(parameters, rows, (*ONE_SAMPLE, 1))
    observed_partitions = find_partition_indices(enumerate_partitions(len(rows))[:, :-1])
    expected = np.bincount(observed_partitions, weights=compute_gaussian_posterior(model))
    assert_frequencies_match(
        record_run(start_run(model), DRAW_COUNT).monitored_labels[:, :-1], expected
    )


@pytest.mark.parametrize(
    ("parameters", "row_samples"),
    [
        ((None, None, None), ROW_SAMPLES),
        ((0.2, 0.6, None), ROW_SAMPLES),
        ((None, None, 1.0), ONE_SAMPLE),
    ],
    ids=["all", "dependence", "one sample"],
)
def test_exact_with_learned_prior_parameters(parameters, row_samples):
    model = make_gaussian_model(parameters, row_samples=row_samples)
    points, joint = compute_joint_posterior(model, compute_gaussian_log_marginal)
    draws = record_run(start_run(model), DRAW_COUNT)
    assert_frequencies_match(draws.monitored_labels, joint.sum(axis=0))
    for index, name in enumerate(["discount", "concentration", "dependence"]):
        if parameters[index] is None and name in model.prior.trace_names:
            expected = np.log1p(points[:, index]) @ joint.sum(axis=1)
            assert_mean_matches(np.log1p(draws.trace[:, index]), expected)


@pytest.fixture(scope="module")
def label_draws():
    return record_run(start_run(make_gaussian_model((0.3, 0.5, 1.0))), DRAW_COUNT).monitored_labels


@pytest.mark.parametrize(
    "perturbed_parameters", [(0.32, 0.5, 1.0), (0.3, 0.55, 1.0), (0.3, 0.5, 1.15)], ids=str
)
def test_frequency_test_rejects_perturbed_posterior(label_draws, perturbed_parameters):
    posterior = compute_gaussian_posterior(make_gaussian_model((0.3, 0.5, 1.0)))
    assert_frequencies_match(label_draws, posterior)
    perturbed_posterior = compute_gaussian_posterior(make_gaussian_model(perturbed_parameters))
    with pytest.raises(AssertionError, match="differ from the exact probabilities"):
        assert_frequencies_match(label_draws, perturbed_posterior)


def test_frequency_test_rejects_poorly_mixing_chain(label_draws):
    repeated_draws = np.repeat(label_draws[:600], 100, axis=0)
    with pytest.raises(AssertionError):
        assert_frequencies_match(repeated_draws, compute_gaussian_posterior(make_gaussian_model()))
