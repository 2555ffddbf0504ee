"""`transform`: membership probabilities as features for a later pipeline step."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from sklearn_bpd import BivariatePDClustering
from tests.estimator.cases import SHORT_CHAIN_PARAMETERS, fit_short_chains, make_numeric_data

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, GROUP, TRUE_LABELS = make_numeric_data()


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check_name",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
@pytest.mark.filterwarnings("ignore:y has two values")
def test_feature_name_and_set_output_checks(check_name):
    getattr(estimator_checks, check_name)(
        "BivariatePDClustering", BivariatePDClustering(**SHORT_CHAIN_PARAMETERS)
    )


def test_output_frame_has_input_index_and_cluster_names(mixed_model, mixed_frame):
    rows = mixed_frame[::-3]
    renamed_model = mixed_model.rename({1: "mild"})
    table = renamed_model.set_output(transform="pandas").transform(rows)
    columns = ["cluster_0", "mild", "cluster_2"]
    expected = pd.DataFrame(mixed_model.predict_proba(rows), rows.index, columns)
    pd.testing.assert_frame_equal(table, expected, check_column_type=False)
    table = renamed_model.set_output(transform="polars").transform(rows)
    assert isinstance(table, pl.DataFrame)
    assert table.columns == columns


@pytest.mark.parametrize("is_routed", [False, True], ids=["group_column", "sample_group"])
def test_intermediate_pipeline_step_receives_groups(is_routed):
    rows, metadata = (X, {"sample_group": GROUP}) if is_routed else (X.assign(site=GROUP), {})
    step = BivariatePDClustering(
        group_column=None if is_routed else "site", **SHORT_CHAIN_PARAMETERS
    )
    with config_context(enable_metadata_routing=is_routed):
        pipeline = make_pipeline(step, LogisticRegression()).fit(rows, TRUE_LABELS, **metadata)
        probabilities = pipeline.predict_proba(rows, **metadata)
    features = fit_short_chains(X, GROUP).predict_proba(X, GROUP)
    expected = LogisticRegression().fit(features, TRUE_LABELS).predict_proba(features)
    np.testing.assert_allclose(probabilities, expected)


@pytest.mark.filterwarnings("error:y has two values")
def test_binary_target_in_pipeline_does_not_warn():
    pipeline = make_pipeline(BivariatePDClustering(**SHORT_CHAIN_PARAMETERS), LogisticRegression())
    assert pipeline.fit(X, TRUE_LABELS == 0).score(X, TRUE_LABELS == 0) > 0.98
    assert pipeline[:-1].get_feature_names_out().tolist() == ["cluster_0", "cluster_1", "cluster_2"]


def test_fit_transform_rejects_second_table_as_y():
    with pytest.raises(ValueError, match="y has the columns of X"):
        BivariatePDClustering().fit_transform(X[:100], X[100:])
