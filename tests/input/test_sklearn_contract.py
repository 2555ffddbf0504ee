"""The errors and warnings of the input layer are those that scikit-learn's checks expect."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from sklearn.utils.validation import check_is_fitted

from sklearn_bpd._input.training import read_training_data
from sklearn_bpd.datasets import load_penguins, make_two_samples


class BivariatePDClustering(BaseEstimator):
    """A stub that only reads its input. The checks expect this class name in the messages."""

    def __init__(self, group_column=None):
        self.group_column = group_column

    def fit(self, X, y=None):
        self.schema_, _ = read_training_data(X, group_column=self.group_column)
        self.n_features_in_ = self.schema_.n_features_in
        if self.schema_.feature_names_in is not None:
            self.feature_names_in_ = self.schema_.feature_names_in
        return self

    def predict(self, X):
        check_is_fitted(self)
        table = self.schema_.read_table(X)
        return np.nansum(table.numeric, axis=1) if self.group_column is None else table.sample

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@parametrize_with_checks([BivariatePDClustering()])
def test_passes_estimator_checks(estimator, check):
    check(estimator)


def test_passes_column_names_check():
    check_dataframe_column_names_consistency("BivariatePDClustering", BivariatePDClustering())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler])
def test_scaled_group_column_matches_the_fitted_groups(scaler, dtype):
    X, group, _ = make_two_samples(101, second_share=0.3, random_state=0)
    rows = np.column_stack([X, group])
    pipeline = make_pipeline(scaler(), BivariatePDClustering(group_column=-1))
    assert pipeline.fit(rows.astype(dtype)).predict(rows).tolist() == group.tolist()


def test_text_groups_pass_through_a_column_transformer():
    frame = load_penguins().query("island != 'Dream'")
    steps = (StandardScaler(), ["bill_length_mm", "body_mass_g"]), ("passthrough", ["island"])
    pipeline = make_pipeline(make_column_transformer(*steps), BivariatePDClustering(group_column=2))
    assert pipeline.fit(frame).predict(frame).tolist() == (frame.island == "Torgersen").tolist()
    assert pipeline[-1].schema_.numeric_columns == [0, 1]
