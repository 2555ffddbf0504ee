"""Clustering the cells of an AnnData, with the conventions of Scanpy's tools."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from sklearn_bpd._estimator.anndata_tables import convert_to_strings, make_hdf5_compatible
from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._input.selection import format_abbreviated_list
from sklearn_bpd._input.settings import MAX_FULL_COVARIANCE_COLUMN_COUNT

# The number of matrix elements per read: 64 MB of float64. The batches of `iterate_batches` are
# too small for a compressed file, as each read decompresses every HDF5 chunk that it overlaps.
# On a dense matrix of 100,000 by 20,000, they would decompress each chunk about 25 times.
_READ_BATCH_ELEMENT_COUNT = 1 << 23
# The maximum number of valid keys or column names that an error message lists.
_MAX_LISTED_NAME_COUNT = 20


def cluster_anndata(
    adata: Any,
    group_key: str | None,
    subject_key: str | None = None,
    use_rep: str | None = None,
    key_added: str = "bpd",
    *,
    layer: str | None = None,
    markers: Any = None,
    **params: Any,
) -> BivariatePDClustering:
    """Cluster the cells of an AnnData, compare its groups, and store the results in it.

    Parameters
    ----------
    adata : anndata.AnnData
        The annotated data matrix. It may be dense or sparse, and in memory, backed, or opened with
        ``anndata.experimental.read_lazy``.
    group_key : str or None
        The column of ``adata.obs`` that contains each cell's group.
    subject_key : str, optional
        The column of ``adata.obs`` that contains each cell's subject.
    use_rep : str, optional
        The representation to cluster: a key of ``adata.obsm``, such as ``"X_pca"``, or of
        ``adata.layers``. The default is ``adata.X``.
    key_added : str, default="bpd"
        The key under which the results are stored. The cluster labels are written to
        ``obs[key_added]``, and their probabilities to ``obs[key_added + "_confidence"]``.
        ``uns[key_added]`` contains ``params`` and the tables ``summary`` and ``abundance``. With
        groups, it also contains the tables ``compare`` and ``changes``.
    layer : str, optional
        The key of the matrix in ``adata.layers`` to use instead of ``adata.X``.
    markers : list of str, boolean mask or str, optional
        The ``var_names`` to cluster on, a mask that selects them, or the name of a boolean column
        of ``adata.var``. By default, all columns are used.
    **params
        The parameters of :class:`BivariatePDClustering`.

    Returns
    -------
    BivariatePDClustering
        The fitted model. New cells must come from the same matrix: pass them as
        ``adata[:, markers].to_df(layer=layer)`` or ``adata.obsm[use_rep]``. If ``use_rep`` named a
        layer, use that name as ``layer``.
    """
    _check_anndata(adata)
    model = BivariatePDClustering(**params)
    sample_group = _read_labels(adata, "group_key", group_key)
    sample_subject = _read_labels(adata, "subject_key", subject_key)
    if key_added in (group_key, subject_key):
        raise ValueError(
            f"key_added={key_added!r} would overwrite the group or subject labels in adata.obs. "
            "Use another key."
        )

    matrix, column_names, has_column_names = _select_matrix(adata, use_rep, layer)
    column_indices = _select_columns(adata, column_names, markers)
    selected_names = column_names[column_indices]
    if isinstance(matrix, pd.DataFrame):
        X = matrix.iloc[:, column_indices]
    else:
        values = _read_dense_columns(matrix, column_indices)
        X = pd.DataFrame(values, index=adata.obs_names, columns=selected_names, copy=False)

    model.fit(X, sample_group=sample_group, sample_subject=sample_subject)
    if not has_column_names:
        # The tables keep the generated column names, but new cells are passed as an array.
        schema = replace(model._results.schema, container="numpy", input_names=None)
        model._set_fitted_attributes(replace(model._results, schema=schema))

    arguments = {
        "group_key": group_key,
        "subject_key": subject_key,
        "use_rep": use_rep,
        "layer": layer,
        **params,
    }
    stored_parameters: dict[str, Any] = {
        name: value for name, value in arguments.items() if np.isscalar(value)
    }
    if markers is not None:
        stored_parameters["markers"] = convert_to_strings(selected_names)
    _write_results(adata, key_added, model, stored_parameters)
    return model


def _check_anndata(adata: Any) -> None:
    """Raise ValueError unless `adata` is an AnnData in which results can be stored."""
    if not hasattr(adata, "obs_names"):
        raise ValueError(
            f"adata must be an AnnData, got {type(adata).__name__}. For an array or a data frame, "
            "use BivariatePDClustering."
        )
    if adata.is_view and adata.isbacked:
        raise ValueError(
            "adata is a view of a backed file, so the results cannot be written to it. Pass "
            "adata.to_memory(), or the AnnData of the whole file."
        )


def _check_key(adata: Any, attribute_name: str, parameter_name: str, key: Any) -> None:
    """Raise ValueError about `parameter_name` unless `key` is in `adata.<attribute_name>`."""
    mapping = getattr(adata, attribute_name)
    if np.isscalar(key) and key in mapping:
        return
    argument = f"{parameter_name}={key!r}" if np.isscalar(key) else parameter_name
    valid_keys = format_abbreviated_list(list(mapping), _MAX_LISTED_NAME_COUNT) or "no keys"
    raise ValueError(f"{argument} is not a key of adata.{attribute_name}, which has {valid_keys}.")


def _read_labels(adata: Any, parameter_name: str, key: str | None) -> pd.Series | None:
    """Return the column `key` of `adata.obs`, or None if `key` is None."""
    if key is None:
        return None
    _check_key(adata, "obs", parameter_name, key)
    return _load_frame(adata.obs[[key]])[key]


def _load_frame(frame: Any) -> Any:
    """Return `frame` as a pandas data frame if it is a lazily read table, and else unchanged."""
    is_lazy_frame = hasattr(frame, "to_memory") and hasattr(frame, "iloc")
    return frame.to_memory() if is_lazy_frame else frame


def _select_matrix(
    adata: Any, use_rep: str | None, layer: str | None
) -> tuple[Any, pd.Index, bool]:
    """Return the (cell, column) matrix of `adata` that `use_rep` or `layer` selects.

    Also return its column names, and whether `adata` has them. If not, they are generated.
    """
    if use_rep is None or use_rep == "X":
        if layer is not None:
            _check_key(adata, "layers", "layer", layer)
        matrix = adata.X if layer is None else adata.layers[layer]
        if matrix is None:
            raise ValueError(
                "adata.X is None. Set layer to a key of adata.layers, or use_rep to a key of "
                "adata.obsm."
            )
        return matrix, adata.var_names, True
    if layer is not None:
        raise ValueError(
            f"use_rep={use_rep!r} and layer={layer!r} are mutually exclusive. Pass one of them."
        )
    if use_rep in adata.layers and use_rep not in adata.obsm:
        return adata.layers[use_rep], adata.var_names, True

    key = str(use_rep)
    _check_key(adata, "obsm", "use_rep", key)
    matrix = _load_frame(adata.obsm[key])
    if isinstance(matrix, pd.DataFrame):
        return matrix, matrix.columns, True
    generated_names = [f"{use_rep}_{index + 1}" for index in range(matrix.shape[1])]
    return matrix, pd.Index(generated_names), False


def _select_columns(adata: Any, column_names: pd.Index, markers: Any) -> np.ndarray:
    """Return the indices of the columns to cluster: those of `markers`, or all if it is None."""
    if markers is None:
        column_indices = np.arange(len(column_names))
    else:
        column_indices = _find_marker_indices(adata, column_names, markers)
    if len(column_indices) > MAX_FULL_COVARIANCE_COLUMN_COUNT:
        raise ValueError(
            f"{len(column_indices)} genes or columns are selected, expected at most "
            f"{MAX_FULL_COVARIANCE_COLUMN_COUNT}. Cluster principal components instead: run "
            "scanpy.pp.pca on the normalized counts, and set use_rep='X_pca'. Or select fewer "
            "columns with markers."
        )
    return column_indices


def _find_marker_indices(adata: Any, column_names: pd.Index, markers: Any) -> np.ndarray:
    """Return the indices in `column_names` of `markers`.

    `markers` is one name, several names, a mask, or the name of a boolean column of `adata.var`.
    """
    if isinstance(markers, str):
        annotations = _load_frame(adata.var)
        is_mask_column = markers in annotations and annotations[markers].dtype.kind == "b"
        markers = annotations[markers] if is_mask_column else [markers]
    markers = list(markers)

    if markers and all(isinstance(marker, bool | np.bool_) for marker in markers):
        if len(markers) != len(column_names):
            raise ValueError(
                f"markers is a mask of length {len(markers)}, but the matrix has "
                f"{len(column_names)} columns. Pass a mask of that length, or column names."
            )
        return np.flatnonzero(markers)

    if unknown_markers := [marker for marker in markers if marker not in column_names]:
        valid_names = format_abbreviated_list(list(column_names), _MAX_LISTED_NAME_COUNT)
        raise ValueError(
            f"markers has unknown column names: {format_abbreviated_list(unknown_markers)}. The "
            f"columns are {valid_names}."
        )
    return column_names.get_indexer_for(markers)


def _read_dense_columns(matrix: Any, column_indices: np.ndarray) -> np.ndarray:
    """Return `matrix[:, column_indices]` as a dense array in memory.

    A sparse or backed `matrix` is never converted to a dense array as a whole.
    """
    is_dask_array = hasattr(matrix, "compute")
    if is_dask_array:
        return _convert_to_dense(matrix[:, column_indices].compute())
    # A backed CSC matrix is not a SciPy matrix, but it also reads single columns efficiently.
    if issparse(matrix) or getattr(matrix, "format", None) == "csc":
        return matrix[:, column_indices].toarray()

    row_count, column_count = matrix.shape
    batch_size = max(_READ_BATCH_ELEMENT_COUNT // column_count, 1)
    values = np.empty((row_count, len(column_indices)))
    for start in range(0, row_count, batch_size):
        batch = slice(start, start + batch_size)
        values[batch] = _convert_to_dense(matrix[batch][:, column_indices])
    return values


def _convert_to_dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if issparse(matrix) else matrix


def _write_results(
    adata: Any, key_added: str, model: BivariatePDClustering, parameters: dict[str, Any]
) -> None:
    """Store the labels and tables of `model`, and `parameters`, in `adata` under `key_added`."""
    tables = {"summary": model.summary(), "abundance": model.abundance()}
    if model._results.design.has_multiple_groups:
        tables["compare"] = model.compare()
        tables["changes"] = model.changes()
    stored_tables = {name: make_hdf5_compatible(table) for name, table in tables.items()}

    categories = convert_to_strings(model.cluster_names_)
    adata.obs[key_added] = pd.Categorical.from_codes(model.labels_, categories)
    adata.obs[f"{key_added}_confidence"] = model.confidence_
    adata.uns[key_added] = {"params": parameters, **stored_tables}
