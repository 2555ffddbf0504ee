"""Means and scatter matrices of each leaf, which combine into those of any cluster."""

from dataclasses import dataclass

import numpy as np

from sklearn_bpd._comparison.division import divide_safely
from sklearn_bpd._comparison.imputation import impute_missing_values, mask_outliers
from sklearn_bpd._comparison.memberships import Memberships
from sklearn_bpd._input.table import Table
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.scaling import (
    estimate_location_scale,
    sort_observed_values,
    standardize_values,
)

# Bounds the subsample from which a column's center and scale are estimated.
_MAX_SCALING_ROW_COUNT = 20_000


@dataclass(frozen=True, eq=False)
class Description:
    """Moments of the standardized numeric and count columns, with missing values imputed."""

    center: np.ndarray  # (column,)
    scale: np.ndarray  # (column,)
    weight_sums: np.ndarray  # (group, leaf): the summed weighted memberships
    means: np.ndarray  # (group, leaf, column)
    scatter: np.ndarray  # (leaf, column, column) about those means, or only the diagonals

    def compute_means(
        self, cluster_indicators: np.ndarray, leaf_masks: np.ndarray, group: int | None
    ) -> np.ndarray:
        """Return the (cluster, column) means in input units, in `group` or in all rows if None.

        `cluster_indicators` has shape (leaf, cluster). Each column averages the leaves that the
        (leaf, column) `leaf_masks` select, or all of a cluster's leaves if none is selected.
        """
        groups = slice(None) if group is None else [group]
        leaf_weights = leaf_masks + 1e-12
        leaf_sums = (
            np.einsum("gl,glc->lc", self.weight_sums[groups], self.means[groups]) * leaf_weights
        )
        leaf_sizes = self.weight_sums[groups].sum(axis=0)[:, None] * leaf_weights
        cluster_sums = self.scale * (cluster_indicators.T @ leaf_sums)
        return self.center + divide_safely(cluster_sums, cluster_indicators.T @ leaf_sizes)

    def compute_covariances(
        self, cluster_indicators: np.ndarray, within_groups: bool = False
    ) -> np.ndarray:
        """Return the clusters' covariances in input units, or only the diagonals if `scatter` is.

        `cluster_indicators` has shape (leaf, cluster). Deviations are from each group's mean in the
        cluster if `within_groups` is set, and from the cluster's overall mean otherwise.
        """
        is_full_covariance = self.scatter.ndim == 3
        pooled_axes = 1 if within_groups else (0, 1)
        covariances = []
        for leaves in cluster_indicators.T.astype(bool):
            weights = self.weight_sums[:, leaves]
            leaf_means = self.means[:, leaves]
            sums = np.sum(weights[..., None] * leaf_means, axis=pooled_axes, keepdims=True)
            weight_sums = weights.sum(axis=pooled_axes, keepdims=True)[..., None]
            pooled_means = divide_safely(sums, weight_sums)
            deviations = (leaf_means - pooled_means) * np.sqrt(weights)[..., None]
            deviations = deviations.reshape(weights.size, leaf_means.shape[2])
            between_scatter = _compute_scatter(deviations, is_full_covariance)
            total_scatter = self.scatter[leaves].sum(axis=0) + between_scatter
            covariances.append(divide_safely(total_scatter, weights.sum()))
        row_scale = self.scale[:, None] if is_full_covariance else self.scale
        with np.errstate(over="ignore"):
            return np.array(covariances) * row_scale * self.scale


def stack_measured_columns(table: Table) -> np.ndarray:
    """Return the measured columns of `table`: the numeric and then the count columns."""
    return np.hstack([table.numeric, table.counts]) if table.counts.size else table.numeric


def describe_leaves(
    table: Table,
    row_groups: np.ndarray,
    memberships: Memberships,
    components: np.ndarray,
    group_count: int,
    is_full_covariance: bool,
) -> Description:
    """Return the moments of the measured columns of `table`, weighted by `memberships`.

    `row_groups` has each row's group, and `components` each leaf's component. Outliers are masked
    and missing values are imputed separately in each component.
    """
    values = stack_measured_columns(table)
    center, scale = np.reshape([_estimate_scaling(column) for column in values.T], (-1, 2)).T
    leaf_count = len(components)
    column_count = len(center)
    weight_sums = np.zeros((group_count, leaf_count))
    means = np.zeros((group_count, leaf_count, column_count))
    scatter_shape = (column_count, column_count) if is_full_covariance else (column_count,)
    scatter = np.zeros((leaf_count, *scatter_shape))

    for entries in _split_entries_by_component(memberships, components):
        rows, leaves, weights = (array[entries] for array in memberships)
        standardized = standardize_values(values[rows], center, np.where(scale > 0, scale, 1.0))
        # Count columns are excluded, because a rare large count is not a recording error.
        mask_outliers(standardized[:, : table.numeric.shape[1]], weights)
        if table.weights is not None:
            weights = weights * table.weights[rows]
        imputation_variances = impute_missing_values(
            standardized, weights / weights.sum(dtype=float), is_full_covariance
        )

        # A stratum is one leaf in one group.
        strata = leaves * np.intp(group_count) + row_groups[rows]
        for stratum in np.flatnonzero(np.bincount(strata)):
            leaf, group = divmod(stratum, group_count)
            is_in_stratum = strata == stratum
            stratum_values = standardized[is_in_stratum]
            stratum_weights = weights[is_in_stratum].astype(float)
            weight_sums[group, leaf] = stratum_weights.sum() + TINY
            means[group, leaf] = stratum_weights @ stratum_values / weight_sums[group, leaf]
            deviations = (stratum_values - means[group, leaf]) * np.sqrt(stratum_weights)[:, None]
            imputation_scatter = weight_sums[group, leaf] * imputation_variances
            if is_full_covariance:
                imputation_scatter = np.diag(imputation_scatter)
            scatter[leaf] += _compute_scatter(deviations, is_full_covariance) + imputation_scatter
    return Description(center, scale, weight_sums, means, scatter)


def _split_entries_by_component(
    memberships: Memberships, components: np.ndarray
) -> list[np.ndarray]:
    """Return the indices of the entries of `memberships` in each of the leaves' `components`."""
    entry_components = components.astype(np.int16)[memberships.leaves]
    order = np.argsort(entry_components, kind="stable")
    return np.split(order, 1 + np.flatnonzero(np.diff(entry_components[order])))


def _compute_scatter(deviations: np.ndarray, is_full_covariance: bool) -> np.ndarray:
    """Return the scatter matrix of `deviations` (row, column), or only its diagonal."""
    return deviations.T @ deviations if is_full_covariance else np.sum(deviations**2, axis=0)


def _estimate_scaling(column: np.ndarray) -> tuple[float, float]:
    """Return the center and scale of `column`, from a subsample unless that is constant."""
    stride = 1 + len(column) // _MAX_SCALING_ROW_COUNT
    center, scale = estimate_location_scale(sort_observed_values(column[::stride]))
    if scale > 0:
        return center, scale
    return estimate_location_scale(sort_observed_values(column))
