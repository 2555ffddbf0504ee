"""`sample`: rows drawn from the fitted model."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from tests.estimator.cases import fit_short_chains, make_numeric_data

CONTAINER_CONVERTERS = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.astype({"colour": "category", "site": "category"}),
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "objects": lambda frame: frame.to_numpy(),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("convert", CONTAINER_CONVERTERS.values(), ids=CONTAINER_CONVERTERS)
def test_sampled_rows_have_input_container_and_can_be_scored(mixed_frame, convert):
    X = convert(mixed_frame)
    model = fit_short_chains(X, group_column=4, count_features=[3])
    rows, labels = model.sample(400)
    assert type(rows) is type(X)
    assert rows.shape == (400, 5)
    assert np.mean(model.predict(rows) == labels) > 0.97
    assert model.score(rows) == pytest.approx(model.score(convert(mixed_frame.dropna())), abs=0.5)


@pytest.mark.parametrize("group_index", [0, 1])
def test_sampled_rows_match_group_distribution(mixed_model, group_index):
    rows, labels = mixed_model.sample(5000, mixed_model.groups_[group_index])
    assert set(rows["site"]) == {mixed_model.groups_[group_index]}
    proportions = np.bincount(labels, minlength=mixed_model.n_clusters_) / len(labels)
    np.testing.assert_allclose(proportions, mixed_model.weights_[:, group_index], atol=0.03)
    largest_cluster_rows = rows.loc[labels == proportions.argmax(), ["x0", "x1", "visits"]]
    np.testing.assert_allclose(
        largest_cluster_rows.mean(), mixed_model.means_[proportions.argmax()], atol=0.3, rtol=0.05
    )


def test_unmodeled_columns_are_reconstructed():
    X, group, _ = make_numeric_data()
    X = X.assign(total=X["x0"] + X["x1"], constant=7.0, flag=(np.arange(len(X)) % 3 > 0) * 5.0)
    rows = fit_short_chains(X, group).sample(100)[0]
    np.testing.assert_allclose(rows["total"], rows["x0"] + rows["x1"], atol=1e-8)
    assert set(rows["constant"]) == {7}
    assert set(rows["flag"]) == {0, 5}


def test_random_state_defaults_to_estimator_seed(mixed_model):
    assert mixed_model.sample(5)[0].equals(mixed_model.sample(5)[0])
    assert not mixed_model.sample(5)[0].equals(mixed_model.sample(5, random_state=1)[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0,), "n_samples"), ((2, "west"), "Unknown group"), ((2, np.array([0, 1])), "one label")],
)
def test_rejects_invalid_arguments(mixed_model, arguments, message):
    with pytest.raises(ValueError, match=message):
        mixed_model.sample(*arguments)
