"""Comparing a chain on 5 to 7 rows with the exact posterior, which enumerates every partition.

To test a new likelihood, call `assert_exact_posterior`.
"""

from functools import cache

import numpy as np
from scipy.special import softmax

from sklearn_bpd._mcmc.chain import Model, start_chain
from sklearn_bpd._mcmc.recorder import Recorder
from sklearn_bpd._mcmc.run import Run
from sklearn_bpd._mcmc.stages import Recording
from sklearn_bpd._mcmc.step import Schedule
from sklearn_bpd._model.priors.compound.mixing import CompoundPrior
from tests.mcmc.exact_prior import compute_compound_prior, compute_joint_prior, enumerate_partitions

ALL_MOVES = Schedule(proposal_rate=1.0, likelihood_period=1, prior_parameter_period=1)
DRAW_COUNT = 60_000
# The probability that one comparison rejects a correct sampler.
_SIGNIFICANCE_LEVEL = 1e-4
# The number of batches whose means are treated as independent.
_BATCH_COUNT = 60
# Events with a lower expected count are pooled, because the distribution of their count is skewed.
_MIN_EXPECTED_COUNT = 2 * _BATCH_COUNT


def assert_exact_posterior(
    model, compute_log_marginal, schedule=ALL_MOVES, draw_count=DRAW_COUNT, skip_masks=0, seed=0
):
    """Assert that the partitions of a chain follow the exact posterior of `model`.

    `compute_log_marginal` takes a list of row indices. It may omit a term for each row.
    """
    labels = record_run(start_run(model, schedule, skip_masks, seed), draw_count).monitored_labels
    assert_frequencies_match(labels, compute_partition_posterior(model, compute_log_marginal))


def compute_joint_posterior(model: Model, compute_log_marginal, u=None):
    """Return the points (σ, θ, a) and the (point, partition) posterior probabilities of `model`.

    With a learned base distribution, `compute_log_marginal` returns an array, with an element for
    each of several equally probable parameter values. `u` conditions on the latent log(S/T).
    """
    parameters = model.prior.parameters
    row_samples = tuple(model.row_samples.tolist())
    if isinstance(model.prior, CompoundPrior):
        points = np.array([parameters])
        prior = compute_compound_prior(row_samples, *parameters)[None]
    else:
        points, prior = compute_joint_prior(row_samples, model.prior.sample_count, *parameters, u)
    joint = prior * _compute_likelihoods(len(row_samples), compute_log_marginal).sum(axis=1)
    return points, joint / joint.sum()


def compute_partition_posterior(model, compute_log_marginal, u=None):
    """Return the posterior probability of each partition of the rows of `model`."""
    return compute_joint_posterior(model, compute_log_marginal, u)[1].sum(axis=0)


def compute_marginal_posteriors(model, compute_log_marginal):
    """Return the marginal posteriors of the partition and of the base parameters of `model`.

    The second is over the parameter values for which `compute_log_marginal` returns an element.
    """
    prior = compute_partition_posterior(model, lambda members: 0.0)
    joint = prior[:, None] * _compute_likelihoods(len(model.rows), compute_log_marginal)
    return joint.sum(axis=1) / joint.sum(), joint.sum(axis=0) / joint.sum()


def _compute_likelihoods(row_count, compute_log_marginal):
    """Return the (partition, base parameter value) likelihoods, up to a constant factor."""

    @cache
    def compute_cluster_term(members):
        return np.atleast_1d(compute_log_marginal(list(members)))

    log_likelihoods = [
        sum(compute_cluster_term(tuple(np.flatnonzero(labels == label))) for label in set(labels))
        for labels in enumerate_partitions(row_count)
    ]
    return softmax(np.array(log_likelihoods))


def start_run(model: Model, schedule=ALL_MOVES, skip_masks=0, seed=0) -> Run:
    """Return a `Run` of `model` with `schedule` and `skip_masks`, after burn-in."""
    chain = start_chain(model, 2, np.random.default_rng(seed))
    run = Run(model, chain, lambda draw_count: None)
    run.schedule = schedule
    run.state.skip_masks[:] = skip_masks
    record_run(run, 500)
    return run


def allocate_full_recorder(run: Run, draw_count) -> Recorder:
    """Return a `Recorder` for `draw_count` draws of `run` that monitors every row."""
    recording = Recording(
        draw_count,
        monitored_rows=np.arange(len(run.model.rows)),
        thinning=draw_count,
        snapshot_draws=np.zeros(0),
    )
    return recording.allocate_recorder(run.model)


def record_run(run: Run, draw_count) -> Recorder:
    """Make `draw_count` draws in `run`, and return their `Recorder`."""
    return run.make_draws(0, draw_count, allocate_full_recorder(run, draw_count))


def record_base_parameters(run: Run, batch_count=3000, batch_size=20):
    """Return the labels of all draws of `run`, and the base parameters after each batch of draws.

    The parameters, which a `Recorder` does not store, are the scalar parameters as a record array
    and the (batch, column) variances.
    """
    batch_recorder = allocate_full_recorder(run, batch_size)
    label_draws = []
    base_draws = []
    variance_draws = []
    for _ in range(batch_count):
        batch_recorder = run.make_draws(0, batch_size, batch_recorder)
        base = run.likelihood_state.base.copy()
        label_draws.append(batch_recorder.monitored_labels.copy())
        base_draws.append(base)
        variance_draws.append(run.likelihood_state.base_moments.diagonal() / base["dof"])
    return np.concatenate(label_draws), np.concatenate(base_draws), np.array(variance_draws)


def find_partition_indices(labels):
    """Return the index of each partition in `labels` (draw, row) among all partitions."""
    keys = _encode_partitions(enumerate_partitions(labels.shape[1]))
    order = np.argsort(keys)
    return order[np.searchsorted(keys[order], _encode_partitions(labels))]


def assert_frequencies_match(labels, probabilities):
    """Assert that the partitions in `labels` (draw, row) occur with `probabilities`."""
    draw_count, row_count = labels.shape
    all_partitions = enumerate_partitions(row_count)
    batches = np.array_split(find_partition_indices(labels), _BATCH_COUNT)
    frequencies = [
        np.bincount(batch, minlength=len(all_partitions)) / len(batch) for batch in batches
    ]
    errors = np.array(frequencies) - probabilities
    total_variation = np.abs(errors.mean(axis=0)).sum() / 2

    # Pearson's statistic on partitions detects any error. The other two have much more power
    # against typical errors, which change the probabilities of many partitions slightly.
    indicators_by_name = {
        "partitions": np.eye(len(all_partitions)),
        "cluster counts": np.eye(row_count)[all_partitions.max(axis=1)],
        "co-clustered pairs": _find_coclustered_pairs(all_partitions),
    }
    for name, indicators in indicators_by_name.items():
        events = _pool_rare_events(indicators, probabilities, draw_count)
        event_probabilities = probabilities @ events
        variances = event_probabilities * (1 - event_probabilities) + 1 / draw_count
        p_value = _compute_sign_flip_p_value(errors @ events / np.sqrt(variances))
        assert p_value > _SIGNIFICANCE_LEVEL, (
            f"The frequencies of {name} differ from the exact probabilities: "
            f"p = {p_value:.1g}, total variation {total_variation:.4f}."
        )

    # A chain that mixes poorly passes the tests above, because its Monte Carlo error is large.
    iid_variation = np.sqrt(probabilities * (1 - probabilities) / (2 * np.pi * draw_count)).sum()
    assert total_variation < 5 * iid_variation, (
        f"The chain mixes poorly: total variation {total_variation:.4f}, "
        f"expected {iid_variation:.4f} for independent draws."
    )


def assert_mean_matches(draws, expected):
    """Assert that the autocorrelated series `draws` has the mean `expected`."""
    batch_means = np.array([batch.mean() for batch in np.array_split(draws, _BATCH_COUNT)])
    p_value = _compute_sign_flip_p_value((batch_means - expected)[:, None])
    assert p_value > _SIGNIFICANCE_LEVEL, (
        f"The mean is {np.mean(draws):.5g}, expected {expected:.5g}: p = {p_value:.1g}."
    )


def assert_uniform_moments(draws):
    """Assert that `draws` has the mean and the variance of the standard uniform distribution."""
    assert_mean_matches(draws, 1 / 2)
    assert_mean_matches((draws - 1 / 2) ** 2, 1 / 12)


def _find_coclustered_pairs(labels):
    """Return the (partition, pair of rows) indicators of equal `labels` (partition, row)."""
    first_rows, second_rows = np.triu_indices(labels.shape[1], 1)
    return labels[:, first_rows] == labels[:, second_rows]


def _encode_partitions(labels):
    """Return an integer key for each partition in `labels`, with one bit per pair of rows."""
    is_coclustered = _find_coclustered_pairs(labels)
    return is_coclustered @ 2 ** np.arange(is_coclustered.shape[1])


def _pool_rare_events(events, probabilities, draw_count):
    """Replace the rare `events` (partition, event) by their union, and drop that if it is rare."""
    is_rare = draw_count * probabilities @ events < _MIN_EXPECTED_COUNT
    events = np.column_stack([events[:, ~is_rare], events[:, is_rare].any(axis=1)])
    return events[:, draw_count * probabilities @ events >= _MIN_EXPECTED_COUNT]


def _compute_sign_flip_p_value(errors):
    """Test that `errors` (batch, event) has mean zero, by flipping the signs of entire batches.

    Long batches are nearly independent and normal, so the autocorrelation needs no estimate.
    """
    signs = _draw_signs()
    gram_matrix = errors @ errors.T
    null_statistics = np.einsum("ij,ij->i", signs @ gram_matrix, signs)
    return (1 + np.sum(null_statistics >= gram_matrix.sum())) / (1 + len(signs))


@cache
def _draw_signs():
    replicate_count = int(4 / _SIGNIFICANCE_LEVEL)
    return np.random.default_rng(0).choice([-1.0, 1.0], (replicate_count, _BATCH_COUNT))
