"""Simulated data and fitted models for the tests of group comparisons."""

import numpy as np
from scipy.special import softmax

from sklearn_bpd import BivariatePDClustering
from sklearn_bpd._input.design import Design


def fit_model(X, group, subject=None, **parameters):
    """Return a model with a fixed seed and `parameters`, fitted to `X`."""
    model = BivariatePDClustering(random_state=0, **parameters)
    return model.fit(X, sample_group=group, sample_subject=subject)


def fit_blobs(centers, counts, **parameters):
    """Return a model fitted to 2D unit Gaussians with `centers` on the first axis.

    `counts` has the (cluster, group) numbers of rows.
    """
    rng = np.random.default_rng(0)
    counts = np.array(counts)
    group = np.tile(np.arange(counts.shape[1]), len(counts)).repeat(counts.ravel())
    X = rng.standard_normal((len(group), 2))
    X[:, 0] += np.repeat(centers, counts.sum(axis=1))
    return fit_model(X, group, **parameters)


def make_design(group, subject):
    """Return the design of samples that have the indices `group` and `subject`."""
    return Design(np.unique(group), np.unique(subject), group, subject)


def draw_proportions(rng, group_proportions, subject_count, sample_sd=0.3, subject_sd=0.0):
    """Return logistic-normal (sample, cluster) proportions, ordered by group.

    `group_proportions` has shape (group, cluster). Each group has `subject_count` samples, and the
    i-th samples of all groups have the same subject effect. `sample_sd` and `subject_sd` are the
    standard deviations of the effects on the log scale.
    """
    log_proportions = np.log(group_proportions)[:, None]
    group_count, _, cluster_count = log_proportions.shape
    sample_effects = sample_sd * rng.normal(size=(group_count, subject_count, cluster_count))
    subject_effects = subject_sd * rng.normal(size=(subject_count, cluster_count))
    logits = log_proportions + (sample_effects + subject_effects)
    return softmax(logits, axis=2).reshape(-1, cluster_count)


def draw_counts(rng, group_proportions, subject_count, depth=2000, **variation):
    """Return (sample, cluster) counts that sum to `depth`, and each sample's group.

    The other arguments are those of `draw_proportions`.
    """
    proportions = draw_proportions(rng, group_proportions, subject_count, **variation)
    group = np.arange(len(group_proportions)).repeat(subject_count)
    return rng.multinomial(depth, proportions), group


def is_covered(table, column, expected):
    """Return whether the intervals of `column` in `table` contain `expected`."""
    return np.asarray((table[f"{column}_low"] <= expected) & (expected <= table[f"{column}_high"]))
