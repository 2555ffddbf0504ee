"""Session-scoped data sets and fitted models. Tests must not mutate them."""

import pytest

from tests.estimator.cases import (
    STUDY_COLUMNS,
    add_missing_values,
    fit_model,
    make_mixed_data,
    make_numeric_data,
    make_study_data,
)


@pytest.fixture(scope="session")
def mixed_frame():
    """Return numeric, categorical and count columns with missing values. "site" is the group."""
    measurements, group, _ = make_mixed_data()
    return add_missing_values(measurements, 0.05).assign(
        site=[["north", "south"][group_index] for group_index in group]
    )


@pytest.fixture(scope="session")
def mixed_model(mixed_frame):
    return fit_model(mixed_frame, group_column="site", count_features=["visits"])


@pytest.fixture(scope="session")
def one_sample_model():
    return fit_model(make_numeric_data()[0])


@pytest.fixture(scope="session")
def study_frame():
    """Return a study with five subjects in each of two arms."""
    return make_study_data()[0]


@pytest.fixture(scope="session")
def study_model(study_frame):
    return fit_model(study_frame, **STUDY_COLUMNS)
