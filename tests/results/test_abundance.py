"""The novelty warning of `abundance(X)`, for a model that has sample offsets."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sklearn_bpd import load
from tests.storage.archives import get_fixture_directory

MODEL_PATH = get_fixture_directory(2) / "sample_offsets.bpd"
# The cluster centers of the training data of that model, whose noise is standard normal.
CENTERS = 9 * np.eye(3, 2)
NOVELTY_MESSAGE = "outliers relative to the training rows"


@pytest.fixture(scope="module")
def model():
    return load(MODEL_PATH)


def make_sample(cluster_sizes):
    """Return a new sample with a large offset, and `cluster_sizes` rows around `CENTERS`."""
    centers = CENTERS.repeat(cluster_sizes, axis=0)
    noise = np.random.default_rng(0).standard_normal(centers.shape)
    values = centers + noise + np.array([12.0, -7.0])
    return pd.DataFrame(values, columns=["u", "v"]).assign(arm="a", who="new")


def count_predicted_rows(model, rows):
    return np.bincount(model.predict(rows), minlength=model.n_clusters_)


@pytest.mark.filterwarnings("error")
def test_few_training_rows_are_not_novel(model):
    rows = pd.read_csv(MODEL_PATH.with_suffix(".csv")).query("who == 's0' and arm == 'a'")
    assert_array_equal(model.abundance(rows)["n"], count_predicted_rows(model, rows))


@pytest.mark.filterwarnings("error")
def test_sample_with_different_proportions_is_not_novel(model):
    cluster_sizes = [40, 125, 35]
    counts = model.abundance(make_sample(cluster_sizes))["n"]
    assert sorted(counts) == pytest.approx(sorted(cluster_sizes), abs=2)


def test_rescaled_sample_is_novel(model):
    rows = make_sample([100, 60, 40])
    rows[["u", "v"]] *= 3
    with pytest.warns(UserWarning, match=NOVELTY_MESSAGE):
        model.abundance(rows)


def test_misaligned_sample_is_never_reported_without_a_warning(model):
    # Four of these five rows are in one cluster, so their mean is far from the sample's offset.
    rows = pd.read_csv(MODEL_PATH.with_suffix(".csv")).query("who == 's2' and arm == 'b'")
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        counts = model.abundance(rows)["n"]
    has_warning = any(NOVELTY_MESSAGE in str(warning.message) for warning in caught_warnings)
    assert has_warning or np.array_equal(counts, count_predicted_rows(model, rows))
