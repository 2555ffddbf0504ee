"""The clusters' means, variances and standardized means."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._input.schema import Schema
from sklearn_bpd._utils.validation import check_count
from sklearn_bpd.plot._arguments import convert_to_list, find_feature_index

# A variable is constant if the range of its cluster means is at most this fraction of their size.
_CONSTANT_TOLERANCE = 1e-12


def get_cluster_variances(model: BivariatePDClustering) -> np.ndarray:
    """Return the (cluster, column) variances of the numeric and count columns of `model`."""
    covariances = model.covariances_
    return covariances if covariances.ndim == 2 else covariances.diagonal(axis1=1, axis2=2)


@dataclass(frozen=True, eq=False)
class ClusterProfiles:
    """The table of `describe()`, with variances.

    A variable is a column of that table: a numeric or count feature, or the indicator of one level
    of a categorical feature.
    """

    schema: Schema
    variable_names: list[Any]  # (variable,)
    feature_indices: np.ndarray  # (variable,): the index in `schema.feature_names`
    is_proportion: np.ndarray  # (variable,)
    means: np.ndarray  # (cluster, variable)
    variances: np.ndarray  # (cluster, variable)
    overall_stds: np.ndarray  # (variable,): the standard deviation over all rows
    standardized_means: np.ndarray  # (cluster, variable): 0 for a constant or all-missing column

    @classmethod
    def from_model(cls, model: BivariatePDClustering) -> ClusterProfiles:
        """Compute the profiles of the fitted `model`."""
        schema = get_fitted_results(model).schema
        description = model.describe()
        means = description.to_numpy()

        variable_counts = np.ones(len(schema.feature_names), dtype=int)
        variable_counts[schema.categorical_columns] = [len(levels) for levels in schema.levels]
        feature_indices = np.arange(len(variable_counts)).repeat(variable_counts)
        is_proportion = np.isin(feature_indices, schema.categorical_columns)

        # An indicator has the Bernoulli variance.
        variances = means * (1 - means * is_proportion)
        variances[:, ~is_proportion] = get_cluster_variances(model)
        cluster_proportions = model.cluster_counts_.sum(axis=1) / model.cluster_counts_.sum()
        centered_means = means - cluster_proportions @ means
        overall_stds = np.sqrt(cluster_proportions @ (variances + centered_means**2))
        is_varying = np.ptp(means, axis=0) > _CONSTANT_TOLERANCE * np.abs(means).max(axis=0)
        standardized_means = np.divide(
            centered_means, overall_stds, out=np.zeros_like(centered_means), where=is_varying
        )
        return cls(
            schema=schema,
            variable_names=list(description),
            feature_indices=feature_indices,
            is_proportion=is_proportion,
            means=means,
            variances=variances,
            overall_stds=overall_stds,
            standardized_means=standardized_means,
        )

    def select_variables(
        self, columns: Any, max_columns: Any, is_prioritized: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the indices of the variables of `columns`, or by default the top `max_columns`.

        The top variables are each cluster's largest absolute standardized mean, then each cluster's
        second largest, and so on, so that every cluster is represented. Variables where
        `is_prioritized` is set have the first rank too.
        """
        max_columns = check_count("max_columns", max_columns, 1)
        if columns is None:
            magnitudes = np.abs(self.standardized_means)
            best_ranks = np.argsort(-magnitudes, axis=1).argsort(axis=1).min(axis=0)
            if is_prioritized is not None:
                best_ranks = np.where(is_prioritized, 0, best_ranks)
            order = np.lexsort([-magnitudes.max(axis=0), best_ranks])
            return np.sort(order[:max_columns])
        features = [find_feature_index(self.schema, column) for column in convert_to_list(columns)]
        variables = [
            variable
            for feature in features
            for variable in np.flatnonzero(self.feature_indices == feature)
        ]
        if not variables:
            raise ValueError(
                f"columns selects nothing, got {columns!r}. Pass at least one column, or omit "
                "columns to draw all."
            )
        return np.array(variables)

    def find_variable(self, feature_name: Any, level: Any) -> int | None:
        """Return the index of the variable of `feature_name` and, if it is categorical, `level`.

        Return None for a categorical feature that has no observed level.
        """
        schema = self.schema
        feature = schema.feature_names.index(feature_name)
        variables = np.flatnonzero(self.feature_indices == feature)
        if not len(variables):
            return None
        levels_by_feature = dict(zip(schema.categorical_columns, schema.levels, strict=True))
        levels = levels_by_feature.get(feature, [])
        return int(variables[levels.index(level) if level in levels else 0])

    def format_selection_caption(self, variables: np.ndarray) -> str:
        """Return a caption that counts the selected `variables`, or "" if all are selected."""
        if len(variables) == len(self.variable_names):
            return ""
        return f"Top {len(variables)} of {len(self.variable_names):,} variables"
