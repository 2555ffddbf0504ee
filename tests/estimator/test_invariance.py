"""Default fits are invariant to transforms that carry no information about the clusters."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.estimator.cases import (
    add_missing_values,
    fit_model,
    load_iris_data,
    load_penguin_data,
    load_wine_data,
    make_mixed_data,
    make_numeric_data,
)

# Each loader, and its estimator parameters. No row is ambiguous, so all seeds agree.
SEPARATED_DATASETS = {
    "penguins": (load_penguin_data, {}),
    "numeric": (make_numeric_data, {}),
    "mixed": (make_mixed_data, {"count_features": ["visits"]}),
    "diag": (make_numeric_data, {"covariance_type": "diag"}),
    "mixed diag": (make_mixed_data, {"count_features": ["visits"], "covariance_type": "diag"}),
}
# The classes of iris and wine overlap, so the labels of a few rows depend on the seed.
DATASETS = SEPARATED_DATASETS | {"iris": (load_iris_data, {}), "wine": (load_wine_data, {})}
parametrize_dataset = pytest.mark.parametrize("dataset_name", DATASETS)


@cache
def fit_reference_model(dataset_name):
    """Return the untransformed frame of `dataset_name`, its group labels and the fitted model."""
    load_dataset, parameters = DATASETS[dataset_name]
    frame, group, _ = load_dataset()
    return frame, group, fit_model(frame, group, **parameters)


def fit_transformed_data(dataset_name, frame, group):
    """Return a model fitted to `frame` and `group` with the parameters of `dataset_name`."""
    return fit_model(frame, group, **DATASETS[dataset_name][1])


def make_float_column_transform(transform):
    """Return a function that applies `transform` to each float column of a frame."""
    return lambda frame: frame.apply(
        lambda column: transform(column) if column.dtype == float else column
    )


def assert_same_clusters(dataset_name, model, labels, min_rand_index=0.97):
    """Assert that `model` has the cluster count of the reference fit of `dataset_name`.

    The adjusted Rand index of `labels` and the reference labels must be at least `min_rand_index`.
    """
    reference_model = fit_reference_model(dataset_name)[2]
    rand_index = adjusted_rand_score(reference_model.labels_, labels)
    assert model.n_clusters_ == reference_model.n_clusters_, rand_index
    assert rand_index >= min_rand_index


# Each transform, and the minimum adjusted Rand index with the reference fit. Preprocessing undoes
# these up to rounding error, so the sampler makes the same draws.
NEUTRAL_TRANSFORMS = {
    "scaled by 1e-9": (make_float_column_transform(lambda column: column * 1e-9), 0.97),
    "scaled by 1e12": (make_float_column_transform(lambda column: column * 1e12), 0.97),
    "constant columns": (lambda frame: frame.assign(extra=0.1, word="same"), 1),
    "duplicate column": (lambda frame: frame.assign(extra=frame.iloc[:, 0]), 1),
    "sum column": (lambda frame: frame.assign(extra=frame.iloc[:, 0] + frame.iloc[:, 1]), 1),
}
# These transforms change the input of the sampler. The last two lose information.
PERTURBING_TRANSFORMS = {
    "negated": (make_float_column_transform(lambda column: -column), 0.97),
    "epoch seconds": (make_float_column_transform(lambda column: column * 60 + 1.7e9), 0.97),
    "0/1 noise": (
        lambda frame: frame.assign(extra=np.random.default_rng(0).choice([0.0, 1.0], len(frame))),
        0.95,
    ),
    "coarse grid": (
        make_float_column_transform(lambda column: (2 * column / column.std()).round()),
        0.93,
    ),
    "missing values": (add_missing_values, 0.9),
}


DATASET_TRANSFORM_PAIRS = [
    *product(DATASETS, NEUTRAL_TRANSFORMS),
    *product(SEPARATED_DATASETS, PERTURBING_TRANSFORMS),
]
# Only this pair would compile that combination of column types, and "mixed diag" covers it.
DATASET_TRANSFORM_PAIRS.remove(("diag", "0/1 noise"))


@pytest.mark.parametrize(("dataset_name", "transform_name"), DATASET_TRANSFORM_PAIRS)
def test_clusters_are_invariant_to_column_transform(dataset_name, transform_name):
    frame, group, _ = fit_reference_model(dataset_name)
    transform, min_rand_index = (NEUTRAL_TRANSFORMS | PERTURBING_TRANSFORMS)[transform_name]
    model = fit_transformed_data(dataset_name, transform(frame), group)
    assert_same_clusters(dataset_name, model, model.labels_, min_rand_index)


@pytest.mark.parametrize("transform_name", PERTURBING_TRANSFORMS)
def test_separable_classes_of_overlapping_data_stay_separated_after_transform(transform_name):
    transform = PERTURBING_TRANSFORMS[transform_name][0]
    frame, group, species = load_iris_data()
    labels = fit_model(transform(frame), group).labels_
    assert adjusted_rand_score(species == 0, labels == labels[0]) > 0.95
    # Of the three cultivars, the second lies between the others.
    frame, group, cultivar = load_wine_data()
    counts = pd.crosstab(fit_model(transform(frame), group).labels_, cultivar)
    assert counts[[0, 2]].min(axis=1).sum() <= 2
    assert counts.max(axis=1).sum() > 0.88 * len(frame)


def append_outlier(frame):
    """Return `frame` with a copy of its first row appended, with 99999 in each float column."""
    outlier_row = make_float_column_transform(lambda column: 0 * column + 99999)(frame.iloc[:1])
    return pd.concat([frame, outlier_row])


RECOVERY_TRANSFORMS = {
    transform_name: transform for transform_name, (transform, _) in PERTURBING_TRANSFORMS.items()
} | {"outlier": append_outlier}
# With two of the three classes merged, the adjusted Rand index is below 0.6.
MIN_MEAN_RAND_INDEX = {"iris": 0.85, "wine": 0.7}
KNOWN_FAILURES = {
    ("iris", "coarse grid"): "Rounding merges versicolor and virginica: 2 clusters, ARI 0.57.",
    ("iris", "missing values"): (
        "Missing values merge versicolor and virginica: 2 clusters, ARI 0.57."
    ),
    ("wine", "0/1 noise"): "A binary noise column adds a cluster: 4, 4 and 3 clusters, expected 3.",
}


@pytest.mark.parametrize(
    ("dataset_name", "transform_name"),
    [
        pytest.param(*pair, marks=pytest.mark.xfail(strict=True, reason=KNOWN_FAILURES[pair]))
        if pair in KNOWN_FAILURES
        else pair
        for pair in product(MIN_MEAN_RAND_INDEX, RECOVERY_TRANSFORMS)
    ],
)
def test_true_classes_are_recovered_after_transform(dataset_name, transform_name):
    frame, group, true_labels = DATASETS[dataset_name][0]()
    transformed = RECOVERY_TRANSFORMS[transform_name](frame)
    group = np.resize(group, len(transformed))
    models = [fit_model(transformed, group, random_state=seed) for seed in range(3)]
    cluster_counts = [model.n_clusters_ for model in models]
    rand_indices = [
        adjusted_rand_score(true_labels, model.labels_[: len(frame)]) for model in models
    ]
    assert np.median(cluster_counts) == 3, (cluster_counts, rand_indices)
    assert np.mean(rand_indices) > MIN_MEAN_RAND_INDEX[dataset_name], (cluster_counts, rand_indices)


@pytest.mark.xfail(strict=True, reason="P(3 clusters) is 0.03, expected more than 0.1.")
def test_third_iris_species_keeps_posterior_probability_with_missing_values():
    frame, group, _ = load_iris_data()
    model = fit_model(add_missing_values(frame), group, n_draws=3000)
    assert model.cluster_number_proba()["clusters"][3] > 0.1


@parametrize_dataset
def test_clusters_are_invariant_to_row_order(dataset_name):
    frame, group, _ = fit_reference_model(dataset_name)
    order = np.argsort(frame.iloc[:, 0].to_numpy())
    model = fit_transformed_data(dataset_name, frame.iloc[order], group[order])
    assert_same_clusters(dataset_name, model, model.labels_[np.argsort(order)])


@parametrize_dataset
def test_clusters_are_invariant_to_swapping_groups(dataset_name):
    frame, group, reference_model = fit_reference_model(dataset_name)
    model = fit_transformed_data(dataset_name, frame, group == reference_model.groups_[0])
    np.testing.assert_array_equal(model.labels_, reference_model.labels_)
    np.testing.assert_allclose(model.weights_, reference_model.weights_[:, ::-1])


@pytest.mark.filterwarnings("ignore:.*are duplicates")
@parametrize_dataset
def test_clusters_are_invariant_to_repeating_rows(dataset_name):
    frame, group, _ = fit_reference_model(dataset_name)
    model = fit_transformed_data(dataset_name, pd.concat([frame] * 3), np.tile(group, 3))
    assert_same_clusters(dataset_name, model, model.labels_[: len(frame)])


@pytest.mark.parametrize("dataset_name", SEPARATED_DATASETS)
def test_clusters_are_robust_to_one_outlier(dataset_name):
    frame, group, _ = fit_reference_model(dataset_name)
    model = fit_transformed_data(dataset_name, append_outlier(frame), np.append(group, group[0]))
    assert_same_clusters(dataset_name, model, model.labels_[:-1], 0.95)
