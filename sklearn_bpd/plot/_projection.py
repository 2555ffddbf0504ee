"""Two-dimensional coordinates of rows: two columns, principal components, or an embedding."""

from typing import Any

import numpy as np
from numpy.random import Generator

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._input.table import Table
from sklearn_bpd._utils.scaling import (
    SOFT_CLIP_THRESHOLD,
    estimate_location_scale,
    sort_observed_values,
)
from sklearn_bpd.plot._arguments import convert_to_list, find_feature_index


def read_embedding(embedding: Any, row_count: int) -> tuple[np.ndarray, list[Any]]:
    """Return `embedding` as a (`row_count`, 2) array, and its axis labels, or raise ValueError."""
    requirement = f"embedding must be numeric with shape ({row_count}, 2), one point per row of X"
    try:
        points = np.asarray(embedding, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{requirement}. To draw columns of X, use columns=.") from error
    if points.shape != (row_count, 2):
        raise ValueError(f"{requirement}, got shape {points.shape}.")
    return points, list(getattr(embedding, "columns", ["Embedding 1", "Embedding 2"]))


def project_rows(
    model: BivariatePDClustering, table: Table, labels: np.ndarray, columns: Any, rng: Generator
) -> tuple[np.ndarray, list[Any]]:
    """Return the (row, 2) coordinates of `table` in `columns`, and the axis labels.

    If `columns` is None, all numeric and count columns are used. More than two are reduced to
    principal components, with missing values imputed by the means of the clusters in `labels`. For
    a single column, y is uniform jitter from `rng` and has no label.
    """
    schema = get_fitted_results(model).schema
    features = schema.numeric_columns + schema.count_columns
    values = np.hstack([table.numeric, table.counts])[:, np.argsort(features)]
    features = sorted(features)
    if columns is not None:
        selected_features = [find_feature_index(schema, key) for key in convert_to_list(columns)]
    elif len(features) <= 2:
        selected_features = features
    else:
        imputed_values = np.where(np.isnan(values), model.means_[labels], values)
        return _compute_principal_components(imputed_values)

    selected_names = [schema.feature_names[feature] for feature in selected_features]
    if len(selected_features) not in (1, 2) or not set(selected_features) <= set(features):
        raise ValueError(
            f"The plot requires one or two numeric or count columns, got {selected_names}. Pass "
            "them in columns=, or pass embedding=."
        )
    points = values[:, [features.index(feature) for feature in selected_features]]
    if len(selected_features) == 1:
        points = np.column_stack([points, rng.random(len(points))])
    return points, selected_names


def _compute_principal_components(values: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return two principal components of the standardized (row, column) `values`, and labels."""
    locations, scales = np.transpose(
        [estimate_location_scale(sort_observed_values(column)) for column in values.T]
    )
    standardized = np.nan_to_num((values - locations) / np.where(scales > 0, scales, np.inf))
    # Without clipping, a single outlier could determine the first component.
    standardized = standardized.clip(-SOFT_CLIP_THRESHOLD, SOFT_CLIP_THRESHOLD)
    standardized -= standardized.mean(axis=0)

    # The eigenvalues are in ascending order.
    eigenvalues, eigenvectors = np.linalg.eigh(standardized.T @ standardized)
    variance_ratios = eigenvalues[:-3:-1] / (eigenvalues.sum() or 1.0)
    loadings = eigenvectors[:, :-3:-1]
    # The sign is arbitrary, so make each component's largest loading positive.
    largest_loadings = loadings[np.abs(loadings).argmax(axis=0), [0, 1]]
    loadings = loadings * np.sign(largest_loadings)
    axis_labels = [
        f"PC {number} ({abs(ratio):.0%} of variance)"
        for number, ratio in enumerate(variance_ratios, 1)
    ]
    return standardized @ loadings, axis_labels
