"""`cluster_anndata`, with each storage format of an AnnData."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sklearn_bpd import cluster_anndata
from sklearn_bpd._estimator import anndata as _anndata
from tests.estimator.cases import (
    SHORT_CHAIN_PARAMETERS,
    assert_fits_equal,
    fit_short_chains,
    make_study_data,
)

anndata = pytest.importorskip("anndata")
pytestmark = [
    pytest.mark.filterwarnings("error:X (has|does not have valid) feature names"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
STUDY_FRAME = make_study_data(subject_count=3)[0]
MARKERS = STUDY_FRAME[["u", "v"]]
MARKERS_WITH_TIME = np.column_stack(
    [STUDY_FRAME["u"], np.arange(len(STUDY_FRAME)), STUDY_FRAME["v"]]
)


def make_anndata(X=MARKERS_WITH_TIME, **slots):
    """Return an AnnData of the study with the matrix `X` and `slots` such as layers and obsm."""
    obs = STUDY_FRAME[["arm", "who"]].astype("category").rename(index=str)
    var = pd.DataFrame({"lineage": [True, False, True]}, ["u", "Time", "v"])
    return anndata.AnnData(X, obs, var, **slots)


def run_clustering(adata, **options):
    return cluster_anndata(adata, "arm", "who", **SHORT_CHAIN_PARAMETERS, **options)


@pytest.fixture(scope="module")
def expected_model():
    return fit_short_chains(MARKERS, STUDY_FRAME["arm"], STUDY_FRAME["who"])


@pytest.mark.parametrize("backed", [None, "r"])
@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_accepts_dense_and_sparse_matrices_in_memory_or_backed(
    matrix_type, backed, expected_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(_anndata, "_READ_BATCH_ELEMENT_COUNT", 750)
    make_anndata(matrix_type(MARKERS_WITH_TIME)).write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad", backed=backed)
    assert_fits_equal(run_clustering(adata, markers=["u", "v"]), expected_model)
    np.testing.assert_array_equal(adata.obs["bpd"].cat.codes, expected_model.labels_)
    adata.file.close()


@pytest.mark.parametrize(
    "options",
    [
        {"layer": "asinh", "markers": "lineage"},
        {"use_rep": "asinh", "markers": [True, False, True]},
        {"use_rep": "frame"},
    ],
    ids=str,
)
def test_reads_layer_or_obsm_frame(options, expected_model):
    adata = make_anndata(
        None, layers={"asinh": MARKERS_WITH_TIME}, obsm={"frame": MARKERS.rename(index=str)}
    )
    model = run_clustering(adata, **options)
    assert_fits_equal(model, expected_model)
    np.testing.assert_array_equal(model.predict(MARKERS), expected_model.labels_)


def test_principal_components_are_named_in_tables_and_predicted_from_array(expected_model):
    adata = make_anndata(obsm={"X_pca": MARKERS.to_numpy()})
    model = run_clustering(adata, use_rep="X_pca")
    assert model.describe().columns.tolist() == ["X_pca_1", "X_pca_2"]
    np.testing.assert_array_equal(model.predict(adata.obsm["X_pca"]), expected_model.labels_)


@pytest.mark.parametrize(
    ("arms", "subject_key"),
    [(["CD3/CD28", "none"], "who"), ([1, 2, 3], None), ([False, True], "who"), (None, None)],
    ids=str,
)
def test_results_round_trip_through_h5ad(arms, subject_key, tmp_path):
    adata = make_anndata()
    group_key = None if arms is None else "arm"
    if arms is not None:
        adata.obs["arm"] = np.array(arms)[adata.obs["who"].cat.codes % len(arms)]
    options = {"markers": ["u", "v"], "key_added": "types", "n_jobs": None}
    model = cluster_anndata(adata, group_key, subject_key, **options, **SHORT_CHAIN_PARAMETERS)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    reloaded = anndata.read_h5ad(tmp_path / "cells.h5ad")

    assert reloaded.obs["types"].tolist() == list(map(str, model.labels_))
    np.testing.assert_array_equal(reloaded.obs["types_confidence"], model.confidence_)
    stored = dict(reloaded.uns["types"])
    stored_parameters = stored.pop("params")
    assert (stored_parameters["n_draws"], stored_parameters["markers"].tolist()) == (
        SHORT_CHAIN_PARAMETERS["n_draws"],
        ["u", "v"],
    )
    assert stored.keys() == {"summary", "abundance"} | ({"compare", "changes"} if arms else set())
    for name, table in stored.items():
        pd.testing.assert_frame_equal(table, adata.uns["types"][name])
        float_columns = getattr(model, name)().select_dtypes(float)
        np.testing.assert_array_equal(table.select_dtypes(float), float_columns)
    assert stored["summary"].index.tolist() == reloaded.obs["types"].cat.categories.tolist()


def test_rejects_raw_counts_and_suggests_pca():
    counts = sparse.random_array((len(STUDY_FRAME), 3000), density=0.01, format="csr").ceil()
    adata = anndata.AnnData(counts, make_anndata().obs)
    with pytest.raises(ValueError, match=r"3000 genes.*principal components.*use_rep='X_pca'"):
        run_clustering(adata)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_key": "day"}, "group_key='day' is not a key of adata.obs, which has 'arm', 'who'"),
        ({"group_key": STUDY_FRAME["arm"]}, "group_key is not a key"),
        ({"subject_key": "donor"}, "subject_key='donor'"),
        ({"use_rep": "X_pca"}, "use_rep='X_pca' is not a key of adata.obsm, which has no keys"),
        ({"key_added": "arm"}, "would overwrite"),
        ({"layer": "raw"}, "layer='raw'"),
        ({"layer": "raw", "use_rep": "X_pca"}, "Pass one of them"),
        ({"markers": ["u", "CD4"]}, "markers has unknown column names: 'CD4'"),
        ({"markers": [True]}, "mask of length 1"),
        ({"markers": []}, "at least one column"),
        ({}, "'Time' looks like"),
    ],
)
def test_rejects_invalid_arguments_without_modifying_adata(options, message):
    adata = make_anndata()
    with pytest.raises(ValueError, match=message):
        cluster_anndata(adata, **{"group_key": "arm"} | options)
    assert (list(adata.obs), list(adata.uns)) == (["arm", "who"], [])


def test_rejects_view_of_backed_file_before_fitting(tmp_path):
    make_anndata().write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    with pytest.raises(ValueError, match=r"view of a backed file.*to_memory"):
        run_clustering(adata[:500])
    adata.file.close()


def test_rejects_data_frame():
    with pytest.raises(ValueError, match="must be an AnnData"):
        run_clustering(STUDY_FRAME)


@pytest.mark.parametrize(
    "options",
    [{"markers": "lineage"}, {"layer": "dense", "markers": ["u", "v"]}, {"use_rep": "frame"}],
    ids=str,
)
def test_accepts_lazily_read_file(options, expected_model, tmp_path):
    slots = {"layers": {"dense": MARKERS_WITH_TIME}, "obsm": {"frame": MARKERS.rename(index=str)}}
    make_anndata(sparse.csr_matrix(MARKERS_WITH_TIME), **slots).write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.experimental.read_lazy(tmp_path / "cells.h5ad")
    assert_fits_equal(run_clustering(adata, **options), expected_model)
    np.testing.assert_array_equal(adata.to_memory().obs["bpd"].cat.codes, expected_model.labels_)


def test_docstring_expression_selects_fitted_layer_and_markers():
    adata = make_anndata(np.sinh(MARKERS_WITH_TIME / 100), layers={"asinh": MARKERS_WITH_TIME})
    options = {"layer": "asinh", "markers": ["v", "u"]}
    model = run_clustering(adata, **options)
    (expression,) = re.findall(r"``(adata[^`]*to_df[^`]*)``", cluster_anndata.__doc__)
    new_cells = eval(expression, {"adata": adata} | options)
    labels = model.predict(new_cells, adata.obs["arm"], adata.obs["who"])
    np.testing.assert_array_equal(labels, model.labels_)


def test_escaping_slashes_keeps_group_columns_distinct(tmp_path):
    adata = make_anndata()
    adata.obs["arm"] = adata.obs["arm"].map({"a": "a/b", "c": "a|b"})
    summary = run_clustering(adata, markers="lineage").summary()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    stored = anndata.read_h5ad(tmp_path / "cells.h5ad").uns["bpd"]["summary"]
    assert stored.shape == summary.shape
    np.testing.assert_array_equal(stored[["n_a%2Fb", "n_a|b"]], summary[["n_a/b", "n_a|b"]])
