"""Data sets with known clusters, and helpers that fit the estimator to them."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from sklearn_bpd import BivariatePDClustering
from sklearn_bpd.datasets import load_penguins, make_two_samples

SHORT_CHAIN_PARAMETERS = {"n_chains": 2, "n_burnin": 40, "n_draws": 20, "random_state": 0}
STUDY_COLUMNS = {"group_column": "arm", "subject_column": "who"}
# In arm "c", population 1 decreases and population 2 increases. Population 0 is unchanged.
ARM_PROPORTIONS = {"a": [0.5, 0.4, 0.1], "b": [0.5, 0.4, 0.1], "c": [0.5, 0.15, 0.35]}


def fit_model(X, group=None, subject=None, **parameters):
    """Return an estimator with `parameters` fitted to `X`, by default with `random_state=0`.

    `group` and `subject` label the rows. ConvergenceWarning is suppressed, so a test that depends
    on convergence must check `converged_`.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = BivariatePDClustering(**{"random_state": 0, **parameters})
        return model.fit(X, sample_group=group, sample_subject=subject)


def fit_short_chains(X, group=None, subject=None, **parameters):
    """Call `fit_model` with `SHORT_CHAIN_PARAMETERS` as the defaults of `parameters`."""
    return fit_model(X, group, subject, **{**SHORT_CHAIN_PARAMETERS, **parameters})


def make_numeric_data(row_count=300, column_count=2):
    """Return a (`row_count`, `column_count`) frame, its group labels and its true cluster labels.

    There are two groups and three well-separated clusters. The columns are "x0", "x1", ...
    """
    X, group, true_labels = make_two_samples(
        row_count, column_count, 3, separation=8, random_state=0
    )
    return pd.DataFrame(X).add_prefix("x"), group, true_labels


def make_mixed_data(row_count=300):
    """Return a frame of `row_count` rows, its group labels and its true cluster labels.

    The frame has two numeric columns, the categorical column "colour" and the count column
    "visits". All four depend on the cluster.
    """
    frame, group, true_labels = make_numeric_data(row_count)
    rng = np.random.default_rng(0)
    has_cluster_category = rng.random(row_count) < 0.8
    category_codes = np.where(has_cluster_category, true_labels, rng.integers(3, size=row_count))
    frame["colour"] = np.array(["red", "green", "blue"])[category_codes]
    frame["visits"] = rng.poisson(np.array([2, 6, 15])[true_labels])
    return frame, group, true_labels


def make_study_data(arms="ac", paired=False, subject_count=5, rows_per_sample=100, seed=0):
    """Return a frame of three well-separated populations, and each row's true population.

    Each of `arms`, which are keys of `ARM_PROPORTIONS`, has `subject_count` samples of
    `rows_per_sample` rows. If `paired`, all arms have the same subjects. The columns are the
    measurements "u" and "v", the group "arm" and the subject "who".
    """
    rng = np.random.default_rng(seed)
    sample_frames = []
    sample_labels = []
    for arm, subject_index in product(arms, range(subject_count)):
        # The counts vary deterministically, so that no test depends on their sampling error.
        deviations = 0.01 * (subject_index % 3 - 1) * np.array([2, -1, -1])
        proportions = ARM_PROPORTIONS[arm] + deviations
        counts = np.rint(rows_per_sample * proportions).astype(int)
        true_labels = rng.permutation(np.repeat(np.arange(3), counts))
        centers = 12 * np.eye(3, 2) + rng.normal(0, 0.2, 2)
        frame = pd.DataFrame(rng.normal(centers[true_labels]), columns=["u", "v"])
        subject_prefix = "s" if paired else arm
        sample_frames.append(frame.assign(arm=arm, who=f"{subject_prefix}{subject_index}"))
        sample_labels.append(true_labels)
    return pd.concat(sample_frames, ignore_index=True), np.concatenate(sample_labels)


def load_penguin_data():
    """Return the penguins' measurements, their group (Biscoe Island or other) and their species."""
    penguins = load_penguins()
    group = np.where(penguins["island"] == "Biscoe", "Biscoe", "other")
    return penguins.filter(regex="_mm|_g"), group, penguins["species"].to_numpy()


def load_iris_data():
    return _load_with_alternating_groups(load_iris)


def load_wine_data():
    return _load_with_alternating_groups(load_wine)


def _load_with_alternating_groups(load_dataset):
    """Return the frame of `load_dataset`, the group labels 0, 1, 0, ... and the class labels."""
    frame, true_labels = load_dataset(return_X_y=True, as_frame=True)
    return frame, np.arange(len(frame)) % 2, true_labels.to_numpy()


def add_missing_values(frame, missing_rate=0.1):
    """Return a copy of `frame` in which each value is missing with probability `missing_rate`."""
    return frame.mask(np.random.default_rng(1).random(frame.shape) < missing_rate)


def assert_fits_equal(first_model, second_model):
    """Assert that the two models have equal partition draws, labels and summary tables."""
    np.testing.assert_array_equal(first_model.partitions_, second_model.partitions_)
    np.testing.assert_array_equal(first_model.labels_, second_model.labels_)
    pd.testing.assert_frame_equal(first_model.summary(), second_model.summary())
