"""End-to-end fits on unstandardized rows, against the exact posterior over all partitions."""

from functools import cache

import numpy as np
import pytest
from scipy.special import logsumexp

from tests.estimator.cases import fit_model
from tests.likelihoods import naive_gaussian
from tests.mcmc import cases
from tests.mcmc.enumeration import assert_frequencies_match, find_partition_indices
from tests.mcmc.exact_prior import compute_joint_prior, enumerate_partitions

PARTITION_PRIOR = {"discount": 0.3, "concentration": 0.5, "dependence": 0.7}
COLUMN_SCALES = np.array([1000.0, 0.01])
COLUMN_OFFSETS = np.array([-5000.0, 3.0])
ROWS = cases.ROWS[:5] * COLUMN_SCALES + COLUMN_OFFSETS
PRIOR_MEAN = cases.BASE["mean"] * COLUMN_SCALES + COLUMN_OFFSETS
PRIOR_SCALE = cases.BASE["scale"] * np.outer(COLUMN_SCALES, COLUMN_SCALES)
PRIOR_KAPPA = cases.BASE["kappa"]
PRIOR_DOF = cases.BASE["dof"]
MISSING_ROW = [np.nan, np.nan]
GROUP_LAYOUTS = {
    "first larger": (0, 1, 0, 0, 1),
    "second larger": (1, 1, 0, 1, 1),
    "second empty": (0, 0, 0, 0, 0),
    "no groups": None,
}
parametrize_covariance_type = pytest.mark.parametrize("covariance_type", ["full", "diag"])


@cache
def fit_cached_model(group, covariance_type, chain_count, draw_count):
    """Return a Gaussian model with fixed priors fitted to `ROWS`. `group` is a tuple or None."""
    return fit_model(
        ROWS,
        None if group is None else list(group),
        covariance_type=covariance_type,
        component_family="gaussian",
        fuse_components=False,
        mean_prior=PRIOR_MEAN,
        mean_precision_prior=PRIOR_KAPPA,
        degrees_of_freedom_prior=PRIOR_DOF,
        covariance_prior=PRIOR_SCALE if covariance_type == "full" else np.diag(PRIOR_SCALE),
        n_chains=chain_count,
        n_draws=draw_count,
        **PARTITION_PRIOR,
    )


def compute_log_marginal(rows, covariance_type):
    """Return the log marginal likelihood of `rows` as one cluster, ignoring missing rows."""
    rows = rows[~np.isnan(rows[:, 0])]
    column_blocks = [[0, 1]] if covariance_type == "full" else [[0], [1]]
    return sum(
        naive_gaussian.compute_log_marginal(
            rows[:, columns],
            PRIOR_MEAN[columns],
            PRIOR_KAPPA,
            PRIOR_DOF,
            PRIOR_SCALE[np.ix_(columns, columns)],
        )
        for columns in column_blocks
    )


def compute_log_joint(rows, group, covariance_type):
    """Return the log joint density of `rows` and each partition, given the labels `group`."""
    group_indices = (0,) * len(rows) if group is None else group
    group_count = 1 if group is None else 2
    prior_probabilities = compute_joint_prior(
        group_indices, group_count, *PARTITION_PRIOR.values()
    )[1][0]

    @cache
    def compute_cluster_log_marginal(members):
        return compute_log_marginal(rows[list(members)], covariance_type)

    return np.log(prior_probabilities) + [
        sum(
            compute_cluster_log_marginal(tuple(np.flatnonzero(labels == label)))
            for label in set(labels)
        )
        for labels in enumerate_partitions(len(rows))
    ]


def compute_posterior(rows, group, covariance_type):
    """Return the posterior probability of each partition of `rows`, given the labels `group`."""
    log_joints = compute_log_joint(rows, group, covariance_type)
    return np.exp(log_joints - logsumexp(log_joints))


@parametrize_covariance_type
@pytest.mark.parametrize("group", GROUP_LAYOUTS.values(), ids=GROUP_LAYOUTS)
def test_partition_frequencies_match_exact_posterior(group, covariance_type):
    if group is None or any(group):
        exact_posterior = compute_posterior(ROWS, group, covariance_type)
    else:
        # Represent the empty second group by one missing row, and marginalize out its label.
        extended_posterior = compute_posterior(
            np.vstack([ROWS, MISSING_ROW]), (*group, 1), covariance_type
        )
        exact_posterior = np.bincount(
            find_partition_indices(enumerate_partitions(6)[:, :-1]), extended_posterior
        )
    labels = fit_cached_model(group, covariance_type, 4, 10_000).partitions_
    assert_frequencies_match(labels.reshape(-1, len(ROWS)), exact_posterior)


@parametrize_covariance_type
@pytest.mark.parametrize("group", list(GROUP_LAYOUTS.values())[:2], ids=list(GROUP_LAYOUTS)[:2])
@pytest.mark.parametrize("group_index", [0, 1])
def test_predictive_density_and_novelty_match_enumeration(group, covariance_type, group_index):
    model = fit_cached_model(group, covariance_type, 4, 10_000)
    log_evidence = logsumexp(compute_log_joint(ROWS, group, covariance_type))
    is_singleton = enumerate_partitions(6)[:, -1] > enumerate_partitions(6)[:, :-1].max(axis=1)
    for point in np.array([[-0.8, -0.7], [1.1, 0.9], [3.0, -3.0]]) * COLUMN_SCALES + COLUMN_OFFSETS:
        log_joints = compute_log_joint(
            np.vstack([ROWS, point]), (*group, group_index), covariance_type
        )
        # Predictions average a few dozen draws, whose variance is high with only five rows.
        assert model.score_samples([point], group_index) == pytest.approx(
            logsumexp(log_joints) - log_evidence, abs=0.25
        )
        novelty_probability = np.exp(logsumexp(log_joints[is_singleton]) - logsumexp(log_joints))
        assert model.novelty_proba([point], group_index) == pytest.approx(
            novelty_probability, abs=0.07
        )


def compute_next_row_probabilities(group, true_labels, group_index, future_row_count=3):
    """Return the novelty probability of the next row, and the expected weight of each cluster.

    The observed rows have the groups `group` and the partition `true_labels`. The partitions of
    `future_row_count` further rows of group `group_index` are enumerated. A cluster's expected
    weight is the probability that the first non-novel row joins it. That is the mean of the
    normalized weights of the observed clusters, which differs from their normalized mean weights.
    """
    row_count = len(group)
    cluster_count = true_labels.max() + 1
    labels = enumerate_partitions(row_count + future_row_count)
    extended_group = group + (group_index,) * future_row_count
    prior_probabilities = compute_joint_prior(extended_group, 2, *PARTITION_PRIOR.values())[1][0]
    extends_true_partition = (labels[:, :row_count] == true_labels).all(axis=1)
    future_labels = labels[extends_true_partition, row_count:]
    joint_probabilities = prior_probabilities[extends_true_partition]
    probabilities = joint_probabilities / joint_probabilities.sum()
    join_probabilities = np.zeros((future_row_count, cluster_count))
    for step in range(future_row_count):
        are_previous_rows_novel = (future_labels[:, :step] >= cluster_count).all(axis=1)
        join_probabilities[step] = np.bincount(
            future_labels[are_previous_rows_novel, step], probabilities[are_previous_rows_novel]
        )[:cluster_count]
    # Sequences of only novel rows are rare. Distribute their probability as in the last step.
    remainder = (
        (1 - join_probabilities.sum()) * join_probabilities[-1] / join_probabilities[-1].sum()
    )
    return 1 - join_probabilities[0].sum(), join_probabilities.sum(axis=0) + remainder


@pytest.mark.parametrize("group", [(0, 1, 0, 0, 1), (1, 1, 0, 1, 1)], ids=str)
def test_weights_match_enumeration_when_partition_is_certain(group):
    """Check that `weights_` is each cluster's expected proportion among the occupied components."""
    true_labels = np.array([0, 0, 0, 1, 1])
    rows = 100.0 * true_labels[:, None] + 1e-3 * np.arange(5)[:, None]
    base_measure = {
        "mean_precision_prior": 1e-12,
        "degrees_of_freedom_prior": 50,
        "covariance_prior": [[50]],
    }
    options = {"component_family": "gaussian", "fuse_components": False, "n_draws": 5000}
    model = fit_model(rows, list(group), **base_measure, **options, **PARTITION_PRIOR)
    np.testing.assert_array_equal(model.labels_, true_labels)
    for group_index in (0, 1):
        novelty_probability, proportions = compute_next_row_probabilities(
            group, true_labels, group_index
        )
        assert model.novelty_proba([[np.nan]], group_index) == pytest.approx(
            novelty_probability, abs=0.01
        )
        np.testing.assert_allclose(model.weights_[:, group_index], proportions, atol=0.01)
