"""Study designs: subjects, paired samples, and more than two groups."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_bpd import BivariatePDClustering
from tests.estimator.cases import (
    ARM_PROPORTIONS,
    SHORT_CHAIN_PARAMETERS,
    STUDY_COLUMNS,
    assert_fits_equal,
    fit_model,
    fit_short_chains,
    make_study_data,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STUDY_FRAME, TRUE_LABELS = make_study_data()
X = STUDY_FRAME[["u", "v"]]
ARM = STUDY_FRAME["arm"].to_numpy()
SUBJECT = STUDY_FRAME["who"].to_numpy()
METADATA = {"sample_group": ARM, "sample_subject": SUBJECT}
PREDICTION_METHODS = ["predict", "predict_proba", "transform", "score_samples", "novelty_proba"]


def test_study_recovers_populations_and_differential_abundance(study_model):
    np.testing.assert_array_equal(study_model.labels_, TRUE_LABELS)
    np.testing.assert_array_equal(study_model.predict(STUDY_FRAME), TRUE_LABELS)
    assert study_model.subjects_.tolist() == sorted(set(SUBJECT))
    np.testing.assert_allclose(
        study_model.weights_.T, [ARM_PROPORTIONS["a"], ARM_PROPORTIONS["c"]], atol=0.02
    )
    assert study_model.summary()["direction"].tolist() == ["unclear", "down", "up"]


@pytest.mark.parametrize("design", ["no subjects", "unpaired", "paired", "partly paired"])
def test_three_groups_recover_proportions_and_pairwise_differences(design):
    frame, true_labels = make_study_data("abc", paired=design in ("paired", "partly paired"))
    # Except in the paired design, subject "s0" is kept only in arm "b".
    is_retained = ((frame["who"] != "s0") | (frame["arm"] == "b") | (design == "paired")).to_numpy()
    subject = None if design == "no subjects" else frame["who"][is_retained]
    model = fit_model(frame[["u", "v"]][is_retained], frame["arm"][is_retained], subject)
    np.testing.assert_array_equal(model.labels_, true_labels[is_retained])
    np.testing.assert_allclose(model.weights_.T, list(ARM_PROPORTIONS.values()), atol=0.02)
    assert model.weight_draws_.shape[2:] == (3, 3)
    significant_comparisons = model.compare().query("direction != 'unclear'")
    assert sorted(
        significant_comparisons[["cluster", "group", "against", "direction"]].to_numpy().tolist()
    ) == [
        [1, "c", "a", "down"],
        [1, "c", "b", "down"],
        [2, "c", "a", "up"],
        [2, "c", "b", "up"],
    ]
    centers = pd.DataFrame(12 * np.eye(3, 2), columns=["u", "v"])
    assert np.abs(model.log_density_ratio(centers)).max() < 0.3
    unchanged_log_ratio, decreased_log_ratio, increased_log_ratio = model.log_density_ratio(
        centers, group="c", against="b"
    )
    assert -decreased_log_ratio > 0.4 > abs(unchanged_log_ratio)
    assert increased_log_ratio > 0.4


def test_unpaired_clustering_is_independent_of_group_labels():
    # These populations overlap, so that any other draws would give other labels.
    rows = X + np.random.default_rng(0).normal(0, 3, X.shape)
    subject_codes = pd.factorize(SUBJECT)[0]
    first_model, *other_models = (
        fit_short_chains(rows, arm, SUBJECT)
        for arm in (ARM, subject_codes % 2, subject_codes % 3, None)
    )
    assert first_model.n_clusters_ > 1
    for model in other_models:
        np.testing.assert_array_equal(model.partitions_, first_model.partitions_)
        np.testing.assert_array_equal(model.labels_, first_model.labels_)


def test_fit_is_invariant_to_subject_names():
    named_model, numbered_model = (
        fit_short_chains(X, ARM, subject) for subject in (SUBJECT, -pd.factorize(SUBJECT)[0])
    )
    np.testing.assert_array_equal(named_model.partitions_, numbered_model.partitions_)
    np.testing.assert_allclose(named_model.weights_, numbered_model.weights_, atol=0.005)


def test_subjects_without_groups_are_clustered_and_not_tested():
    model = fit_short_chains(X, None, SUBJECT)
    assert model.summary().columns.tolist() == ["n", "weight", "weight_low", "weight_high"]
    assert model.abundance().groupby("subject")["n"].sum().tolist() == [100] * 10
    with pytest.raises(ValueError, match="without groups"):
        model.compare()


def test_rejects_group_with_one_subject():
    with pytest.raises(ValueError, match="'c' has one subject"):
        fit_short_chains(X, ARM, np.where(ARM == "c", "only", SUBJECT))


@pytest.mark.parametrize("method_name", PREDICTION_METHODS)
def test_unknown_subject_gets_pooled_weights(study_model, method_name):
    predict = getattr(study_model, method_name)
    is_new = np.arange(len(X)) % 2 == 0
    outputs = predict(STUDY_FRAME.assign(who=np.where(is_new, "new", SUBJECT)))
    np.testing.assert_allclose(outputs[is_new], predict(X)[is_new])
    np.testing.assert_allclose(outputs[~is_new], predict(X, ARM, SUBJECT)[~is_new])


def test_all_missing_row_gets_subject_or_pooled_weights(study_model):
    missing_row = X[:1] * np.nan
    for subject, proportions in [
        ("a1", ARM_PROPORTIONS["a"]),
        ("c1", ARM_PROPORTIONS["c"]),
        ("new", np.bincount(TRUE_LABELS) / 1e3),
    ]:
        np.testing.assert_allclose(
            study_model.predict_proba(missing_row, None, subject)[0], proportions, atol=0.06
        )


def test_abundance_of_new_sample_is_independent_of_its_labels(study_model):
    frame, true_labels = make_study_data("c", subject_count=1, rows_per_sample=500, seed=1)
    rows = frame[["u", "v"]]
    tables = [
        study_model.abundance(rows, *design_labels)
        for design_labels in [(), ("a", "a0"), ("z", "new")]
    ]
    for table in tables:
        np.testing.assert_allclose(table["weight"], np.bincount(true_labels) / 500, atol=0.005)
    assert tables[2][["subject", "group"]].iloc[0].tolist() == ["new", "z"]


def test_sampled_rows_match_subject_distribution(study_model):
    rows, labels = study_model.sample(4000, sample_subject="c1")
    assert rows[["arm", "who"]].drop_duplicates().to_numpy().tolist() == [["c", "c1"]]
    np.testing.assert_allclose(np.bincount(labels) / 4000, ARM_PROPORTIONS["c"], atol=0.07)
    assert set(study_model.sample(400, "a")[0]["who"]) == set(SUBJECT[ARM == "a"])
    with pytest.raises(ValueError, match="no sample of the subject 'c1' in the group 'a'"):
        study_model.sample(1, "a", sample_subject="c1")
    with pytest.raises(ValueError, match="sample_subject must be one label"):
        study_model.sample(2, sample_subject=SUBJECT[:2])


def test_pipeline_passes_subjects_by_column_or_routing():
    direct_model = fit_short_chains(StandardScaler().fit_transform(X), ARM, SUBJECT)
    scaler = make_column_transformer(
        (StandardScaler(), ["u", "v"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    pipeline = make_pipeline(
        scaler, BivariatePDClustering(**STUDY_COLUMNS, **SHORT_CHAIN_PARAMETERS)
    ).fit(STUDY_FRAME)
    np.testing.assert_array_equal(pipeline[-1].partitions_, direct_model.partitions_)
    with config_context(enable_metadata_routing=True):
        routed_pipeline = make_pipeline(
            StandardScaler(), BivariatePDClustering(**SHORT_CHAIN_PARAMETERS)
        )
        routed_pipeline.fit(X, **METADATA)
        assert_fits_equal(routed_pipeline[-1], direct_model)
        assert routed_pipeline.score(X, **METADATA) == pytest.approx(pipeline.score(STUDY_FRAME))
        np.testing.assert_allclose(
            routed_pipeline.transform(X, **METADATA), pipeline.transform(STUDY_FRAME)
        )


@pytest.mark.filterwarnings("error:.*got no")
@pytest.mark.parametrize("held_out", ["rows", "subjects"])
@pytest.mark.parametrize("is_routed", [False, True], ids=["columns", "routing"])
def test_cross_validation_scores_rows_with_their_subjects(is_routed, held_out):
    if held_out == "rows":
        folds = list(KFold(2, shuffle=True, random_state=0).split(X))
    else:
        folds = list(StratifiedGroupKFold(2).split(X, ARM, SUBJECT))
    expected = [
        fit_short_chains(STUDY_FRAME.iloc[train], **STUDY_COLUMNS).score(STUDY_FRAME.iloc[test])
        for train, test in folds
    ]
    estimator = BivariatePDClustering(
        **SHORT_CHAIN_PARAMETERS, **({} if is_routed else STUDY_COLUMNS)
    )
    rows, metadata = (X, METADATA) if is_routed else (STUDY_FRAME, {})
    options = {"cv": folds, "error_score": "raise"}
    with config_context(enable_metadata_routing=is_routed):
        scores = cross_val_score(estimator, rows, params=metadata, **options)
        grid = {"shift_precision": ["auto", 1e-3]}
        search = GridSearchCV(estimator, grid, **options).fit(rows, **metadata)
    np.testing.assert_allclose(scores, expected)
    assert search.best_score_ == pytest.approx(np.mean(expected))
    assert adjusted_rand_score(TRUE_LABELS, search.best_estimator_.labels_) == 1


@pytest.mark.filterwarnings("error")
def test_warns_when_subjects_are_omitted(study_model):
    with pytest.warns(
        UserWarning, match="score got no subjects.*subject_column"
    ) as warning_records:
        study_model.score(X, sample_group=ARM)
    assert warning_records[0].filename == __file__
    with config_context(enable_metadata_routing=True):
        with pytest.warns(UserWarning, match="transform got no subjects") as warning_records:
            study_model.transform(X)
        assert warning_records[0].filename == __file__
        study_model.predict(X, sample_subject="new")
