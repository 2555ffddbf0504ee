"""The map between the user's columns and the rows that the likelihoods model."""

import numpy as np
import pytest

from sklearn_bpd._input.training import read_training_data
from sklearn_bpd._preprocessing.encoding import Encoding
from sklearn_bpd._utils.scaling import Scaling, estimate_location_scale
from tests.estimator.cases import make_mixed_data


@pytest.fixture
def table():
    """Return a table with redundant, constant, binary and duplicate categorical columns."""
    frame = make_mixed_data()[0]
    frame = frame.assign(
        total=2 * frame["x0"] - frame["x1"] + 1,
        constant=4.0,
        binary=np.arange(len(frame)) % 2 - 3.0,
        last_letter=frame["colour"].str[-1],
    )
    return read_training_data(frame, count_features=["visits"])[1]


def test_redundant_and_constant_columns_are_not_modeled(table):
    encoding = Encoding.from_table(table, preprocessing_disabled=False)
    assert encoding.numeric.continuous_columns.tolist() == [0, 1]
    assert encoding.level_counts.tolist() == [2, 3]
    affine_encoding = Encoding.from_table(table, preprocessing_disabled=True)
    assert affine_encoding.numeric.continuous_columns.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("preprocessing_disabled", [False, True])
def test_decode_inverts_encode(table, preprocessing_disabled):
    encoding = Encoding.from_table(table, preprocessing_disabled)
    rows, _ = encoding.encode(table)
    decoded = encoding.decode(rows, table.sample, np.random.default_rng(0))
    np.testing.assert_allclose(decoded.numeric, table.numeric, atol=1e-9)
    np.testing.assert_array_equal(decoded.categorical, table.categorical)
    np.testing.assert_array_equal(decoded.counts, table.counts)


def test_empty_intervals_and_outliers_are_compressed_with_correct_jacobian():
    inliers = np.random.default_rng(0).normal(size=500)
    scaling = Scaling.from_values(np.concatenate([inliers, inliers[:99] + 1e4, [-1e9]])[:, None])
    values = np.array([[-5e3], [-1.0], [2.0], [5e3], [1e4], [10_100.0], [1e5]])
    standardized, log_jacobian = scaling.transform(values)
    perturbed, _ = scaling.transform(values + 1e-3)
    finite_differences = (perturbed - standardized)[:, 0] / 1e-3

    assert np.abs(standardized).max() < 70
    assert standardized[2] - standardized[1] > 0.3
    np.testing.assert_allclose(np.exp(log_jacobian), finite_differences, rtol=1e-2)
    np.testing.assert_allclose(scaling.inverse_transform(standardized), values)


def test_location_and_scale_are_robust_to_an_outlier():
    sorted_values = np.sort(np.random.default_rng(0).normal(size=200))
    contaminated_values = np.append(sorted_values, 1e300)
    np.testing.assert_allclose(
        estimate_location_scale(contaminated_values),
        estimate_location_scale(sorted_values),
        atol=0.03,
    )
