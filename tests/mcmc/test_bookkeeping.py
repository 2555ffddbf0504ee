"""Slot allocation, interruption and recording do not change the distribution of the chain."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_bpd._mcmc.chain import start_chain
from sklearn_bpd._mcmc.run import Run
from sklearn_bpd._mcmc.state import UNASSIGNED
from sklearn_bpd._mcmc.step import NEVER, Schedule
from sklearn_bpd._model.likelihoods.gaussian.family import GaussianLikelihood
from sklearn_bpd._utils.simd import WIDTH
from tests.mcmc.cases import ROW_SAMPLES, ROWS, compute_gaussian_log_marginal, make_gaussian_model
from tests.mcmc.enumeration import (
    assert_frequencies_match,
    assert_mean_matches,
    compute_partition_posterior,
    find_partition_indices,
    record_run,
    start_run,
)


class HighCostLikelihood(GaussianLikelihood):
    """A likelihood that makes `Run` return from compiled code after every few row updates."""

    block_cost_nanoseconds = 2e7


def test_interruptions_do_not_change_the_draws():
    rows = np.vstack([ROWS, [0.3, np.nan]])
    model = make_gaussian_model(
        (None, None, None), rows, (*ROW_SAMPLES, 1), scale=None, heavy_tails=True
    )
    reference_run = start_run(model, Schedule(proposal_rate=1.5), skip_masks=[0, 1, 0, 3, 0, 0, 1])
    high_cost_model = replace(model, likelihood=HighCostLikelihood(model.likelihood.settings))
    run = start_run(high_cost_model, reference_run.schedule, reference_run.state.skip_masks)
    interrupted_rows = set()
    run.report_progress = lambda _: interrupted_rows.add(int(run.state.counters["next_row"][0]))
    expected = record_run(reference_run, 300)
    actual = record_run(run, 300)
    assert len(interrupted_rows) > 2
    assert_array_equal(actual.monitored_labels, expected.monitored_labels)
    assert_array_equal(actual.trace, expected.trace)


@pytest.mark.parametrize(
    "schedule",
    [Schedule(proposal_rate=0.0), Schedule(proposal_rate=30.0, sweep_period=NEVER)],
    ids=["sweep", "split-merge"],
)
def test_moves_are_exact_with_components_in_several_blocks(schedule):
    # Rows with no observed value occupy slots, but do not affect the partition of the other rows.
    parameters = (0.5, 3.0)
    rows = np.vstack([ROWS[:5], np.full((19, 2), np.nan)])
    model = make_gaussian_model(parameters, rows, [0] * len(rows))
    draws = record_run(start_run(model, schedule._replace(likelihood_period=2)), 30_000)
    assert np.median(np.diff(draws.offsets)) > WIDTH
    observed_model = make_gaussian_model(parameters, ROWS[:5], [0] * 5)
    expected = compute_partition_posterior(observed_model, compute_gaussian_log_marginal)
    assert_frequencies_match(draws.monitored_labels[:, :5], expected)


def test_slot_capacity_grows_during_a_sweep():
    # One sweep over unassigned rows with no observed value is one draw from the Pólya urn.
    row_count = 150
    concentration = 100.0
    rng = np.random.default_rng(0)
    rows = np.full((row_count, 2), np.nan)
    model = make_gaussian_model((0.0, concentration), rows, [0] * row_count)
    component_counts = []
    for _ in range(600):
        chain = start_chain(model, 1, rng)
        chain.labels[1:] = UNASSIGNED
        run = Run(model, chain, lambda draw_count: None)
        run.schedule = Schedule(proposal_rate=0.0)
        initial_capacity = run.slot_capacity
        draws = record_run(run, 1)
        component_counts.append(run.chain.component_count)
        assert component_counts[-1] > initial_capacity
        sizes = draws.counts[: draws.offsets[1], 0]
        assert_array_equal(np.bincount(draws.monitored_labels[0]), sizes)
    expected = np.sum(concentration / (concentration + np.arange(row_count)))
    assert_mean_matches(np.array(component_counts), expected)


def test_recorded_counts_and_partitions_match_the_labels():
    draws = record_run(start_run(make_gaussian_model()), 200)
    for draw, labels in enumerate(draws.monitored_labels):
        expected = np.zeros((labels.max() + 1, 2))
        np.add.at(expected, (labels, ROW_SAMPLES), 1)
        assert_array_equal(draws.counts[draws.offsets[draw] : draws.offsets[draw + 1]], expected)
    assert_array_equal(draws.partitions, draws.monitored_labels[-1:])


def test_recorded_log_joint_is_the_log_posterior_up_to_a_constant():
    model = make_gaussian_model(row_samples=[0] * len(ROWS))
    draws = record_run(start_run(model), 500)
    posterior = compute_partition_posterior(model, compute_gaussian_log_marginal)
    differences = draws.trace[:, -1] - np.log(
        posterior[find_partition_indices(draws.monitored_labels)]
    )
    assert_allclose(differences, differences[0], atol=1e-9)
