"""Fixtures for the plots. Each model fixture returns the fitted model and its training frame."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from sklearn_bpd import load
from sklearn_bpd.datasets import load_penguins, make_study, make_two_samples
from tests.plot.helpers import (
    EDGE_CASE_CLUSTER_NAMES,
    EDGE_CASE_COLUMN_NAMES,
    EDGE_CASE_GROUP_NAMES,
    fit_model,
)

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def penguin_frame():
    """Return the four penguin measurements, with the group column "location"."""
    penguins = load_penguins()
    location = penguins["island"].where(penguins["island"] == "Biscoe", "other")
    return pd.concat([location.rename("location"), penguins.iloc[:, 2:6]], axis=1)


@pytest.fixture(scope="session")
def penguins(penguin_frame):
    return fit_model(penguin_frame, group_column="location"), penguin_frame


@pytest.fixture(scope="session")
def one_sample(penguin_frame):
    frame = penguin_frame.drop(columns="location")
    return fit_model(frame), frame


@pytest.fixture(scope="session")
def mixed_types(penguin_frame):
    """Fit a frame whose first columns have no density, so that indices and positions differ."""
    extra_columns = load_penguins()[["sex", "year"]].assign(constant=7.0, empty=np.nan)
    extra_columns["year"] -= 2007
    frame = pd.concat([extra_columns, penguin_frame], axis=1)
    return fit_model(frame, group_column="location", count_features=["year"]), frame


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Fit paired subjects, then rename the clusters, and save and load the model."""
    cells, true_labels = make_study(6, 300, random_state=0)
    model = fit_model(cells, group_column="condition", subject_column="patient", max_rows=1500)
    cluster_names = pd.crosstab(model.labels_, true_labels).idxmax(axis=1).to_dict()
    path = tmp_path_factory.mktemp("study") / "model.bpd"
    model.rename(cluster_names).save(path)
    return load(path), cells


@pytest.fixture(scope="session")
def three_groups():
    """Fit unpaired subjects, with edge case names for two groups, two clusters and four columns."""
    conditions = ["none", *EDGE_CASE_GROUP_NAMES]
    cells, _ = make_study(
        4, 200, conditions=conditions, paired=False, fold_change=5, random_state=0
    )
    cells = cells.rename(columns=dict(zip(cells.columns, EDGE_CASE_COLUMN_NAMES, strict=False)))
    model = fit_model(cells, group_column="condition", subject_column="patient")
    return model.rename(dict(zip([0, 4], EDGE_CASE_CLUSTER_NAMES, strict=True))), cells


def fit_with_edge_case_names(row_count, cluster_count, exclusive_counts):
    """Return a model and its frame of two simulated groups, with edge case names."""
    X, groups, _ = make_two_samples(
        row_count, 4, cluster_count, n_exclusive=exclusive_counts, separation=8, random_state=0
    )
    frame = pd.DataFrame(X, columns=EDGE_CASE_COLUMN_NAMES)
    frame["group"] = np.take(EDGE_CASE_GROUP_NAMES, groups)
    model = fit_model(frame, group_column="group")
    assert model.n_clusters_ == cluster_count
    return model, frame


@pytest.fixture(scope="session")
def two_clusters():
    return fit_with_edge_case_names(300, 2, (0, 1))


@pytest.fixture(scope="session")
def forty_clusters():
    return fit_with_edge_case_names(6000, 40, (5, 5))
