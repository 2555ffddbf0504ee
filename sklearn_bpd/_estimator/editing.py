"""The estimator's methods that cut, merge and rename the clusters of an existing fit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from sklearn_bpd._clustering.tree import cut_tree
from sklearn_bpd._estimator.attributes import FittedAttributesMixin
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._results.record import Cut, Record
from sklearn_bpd._utils.validation import check_count


class EditingMixin(FittedAttributesMixin):
    """Methods that return a new fitted model without sampling, and do not modify this one."""

    n_clusters: int | str

    def cut(self, n_clusters: int | str) -> Self:
        """Return a model whose clusters are another level of ``tree_``.

        The effects of :meth:`merge` and :meth:`rename` are discarded.

        Parameters
        ----------
        n_clusters : int or "auto"
            The number of clusters, up to ``len(tree_) + 1``. ``"auto"`` gives one cluster for each
            inferred population.

        Returns
        -------
        BivariatePDClustering
            A new fitted model. No sampling is done, and this model is not modified.
        """
        record = get_fitted_results(self).record
        cluster_count = check_count("n_clusters", n_clusters, 1, "auto")
        leaf_count = len(record.components)
        if cluster_count is not None and cluster_count > leaf_count:
            raise ValueError(
                f"n_clusters={cluster_count} exceeds the {leaf_count} leaves (finest clusters) of "
                f"tree_. Pass at most {leaf_count}, or fit again with n_clusters={cluster_count}."
            )
        model = self._clone_with_cut(build_cut(record, cluster_count))
        model.n_clusters = n_clusters
        return model

    def merge(self, clusters: Iterable[Iterable[Any]]) -> Self:
        """Return a model in which the specified clusters are merged.

        The clusters are renumbered by decreasing size, starting at 0. A merged cluster takes the
        name of its first listed member that has one.

        Parameters
        ----------
        clusters : list of lists of int or str
            The labels or names of the clusters to merge. Each inner list becomes one cluster, as
            in ``[[1, 4], [2, 7]]``.

        Returns
        -------
        BivariatePDClustering
            A new fitted model. No sampling is done, and this model is not modified.
        """
        results = get_fitted_results(self)
        index_lists = _parse_merge_lists(clusters, results.cut)
        return self._clone_with_cut(_merge_clusters(results.cut, index_lists, results.record))

    def rename(self, names: Mapping[Any, str]) -> Self:
        """Return a model in which the specified clusters have new names.

        The names replace the cluster numbers in all tables. ``labels_`` remains an array of
        integers, which index ``cluster_names_``.

        Parameters
        ----------
        names : dict
            A mapping from a cluster's label or current name to its new name, as in
            ``{0: "CD4 T"}``.

        Returns
        -------
        BivariatePDClustering
            A new fitted model. No sampling is done, and this model is not modified.
        """
        cut = get_fitted_results(self).cut
        is_mapping = hasattr(names, "items")
        if not (is_mapping and all(isinstance(name, str) and name for _, name in names.items())):
            raise ValueError(
                "rename takes a dict from clusters to non-empty strings, such as "
                f"names={{0: 'CD4 T'}}, got {names!r}."
            )
        new_names = list(cut.names)
        for cluster, name in names.items():
            new_names[cut.get_cluster_index(cluster)] = str(name)
        # A name must also differ from the number of every unnamed cluster.
        if duplicates := _find_duplicates([str(name) for name in new_names]):
            raise ValueError(
                f"Two clusters would be named {duplicates[0]!r}. Use distinct names, or merge "
                "the clusters."
            )
        return self._clone_with_cut(replace(cut, names=new_names))

    def _clone_with_cut(self, cut: Cut) -> Self:
        """Return a fitted clone of this model that has the clusters of `cut`."""
        model = clone(self)
        model._set_fitted_attributes(replace(self._results, cut=cut))
        return model


def build_cut(record: Record, cluster_count: int | None) -> Cut:
    """Cut the tree of `record` into `cluster_count` clusters, or into its populations if None.

    The result has fewer clusters if the tree has fewer than `cluster_count` leaves.
    """
    if cluster_count is None:
        leaf_labels = record.predictor.populations
    else:
        leaf_count = len(record.components)
        leaf_labels = cut_tree(record.tree, min(cluster_count, leaf_count))
    return Cut.from_labels(leaf_labels, record)


def _parse_merge_lists(clusters: Any, cut: Cut) -> list[list[int]]:
    """Validate the argument `clusters` of `merge`, and return it as cluster indices of `cut`."""
    cluster_lists = list(clusters) if isinstance(clusters, Iterable) else [clusters]
    for members in cluster_lists:
        if not isinstance(members, Iterable) or isinstance(members, str):
            raise ValueError(
                "merge takes a list of lists of clusters, such as clusters=[[1, 4], [2, 7]], got "
                f"{clusters!r}."
            )
    index_lists = [
        [cut.get_cluster_index(cluster) for cluster in members] for members in cluster_lists
    ]
    if duplicates := _find_duplicates([index for indices in index_lists for index in indices]):
        raise ValueError(
            f"clusters contains cluster {cut.names[duplicates[0]]!r} twice. List each cluster at "
            "most once."
        )
    return index_lists


def _merge_clusters(cut: Cut, index_lists: list[list[int]], record: Record) -> Cut:
    """Return a new cut in which each list of `index_lists` is merged into one cluster."""
    cluster_count = len(cut.names)
    merged_labels = np.arange(cluster_count)
    for indices in index_lists:
        if indices:
            merged_labels[indices] = indices[0]
    merged_cut = Cut.from_labels(merged_labels[cut.clusters], record)

    names = list(merged_cut.names)
    listed_indices = [index for indices in index_lists for index in indices]
    # A later assignment overwrites an earlier one, so the first listed name takes precedence.
    for index in [*range(cluster_count), *reversed(listed_indices)]:
        if isinstance(cut.names[index], str):
            merged_index = merged_cut.clusters[cut.clusters == index][0]
            names[merged_index] = cut.names[index]
    return replace(merged_cut, names=names)


def _find_duplicates[T](values: list[T]) -> list[T]:
    """Return the elements of `values` that occur more than once, in their original order."""
    return [value for value in values if values.count(value) > 1]
