"""Splitting components by hyperplanes into the leaves of the tree.

A clearly bimodal cluster is split at its density minimum into two clusters. Further splits only add
finer levels to the tree, for users who need more clusters than there are populations.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_bpd._clustering.hyperplanes import (
    find_bisection,
    find_column_plane,
    find_group_plane,
    is_on_positive_side,
)
from sklearn_bpd._clustering.merging import merge_fragments
from sklearn_bpd._clustering.pair_tests import RowData
from sklearn_bpd._utils.jit import kernel


@dataclass(frozen=True, eq=False)
class Splits:
    """A sequence of splits. The first leaves are the components, and each split adds a leaf."""

    sources: np.ndarray  # (split,): the leaf that it divides
    planes: np.ndarray  # (split, feature + 1), intercept last: the positive side is the new leaf
    centers: np.ndarray  # (component, feature): the means, which replace missing values

    @property
    def leaf_count(self) -> int:
        """The number of leaves."""
        return len(self.centers) + len(self.sources)

    @property
    def components(self) -> np.ndarray:
        """The component of each leaf."""
        components = list(range(len(self.centers)))
        for source in self.sources:
            components.append(components[source])
        return np.array(components)

    def assign_leaves(
        self, features: np.ndarray, rows: np.ndarray, components: np.ndarray
    ) -> np.ndarray:
        """Return the leaf of each of the `rows` of `features`, given its entry in `components`."""
        component_count = len(self.centers)
        split_components = self.components[component_count:]
        split_order = np.argsort(split_components, kind="stable")
        offsets = np.searchsorted(split_components[split_order], np.arange(component_count + 1))
        leaves = components.astype(np.int64)
        # Writable copies, so that read-only arrays do not need another compiled signature.
        _apply_splits(
            np.ascontiguousarray(features),
            rows.astype(np.int64),
            split_order,
            offsets,
            np.array(self.sources),
            np.array(self.planes),
            np.array(self.centers),
            leaves,
        )
        return leaves


@kernel
def _apply_splits(
    features: np.ndarray,
    rows: np.ndarray,
    split_order: np.ndarray,
    offsets: np.ndarray,
    sources: np.ndarray,
    planes: np.ndarray,
    component_means: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Replace each row's component in `leaves` with its leaf.

    The splits of component c are `split_order[offsets[c] : offsets[c + 1]]`.
    """
    for index in range(len(rows)):
        component = leaves[index]
        for split in split_order[offsets[component] : offsets[component + 1]]:
            if sources[split] == leaves[index]:
                margin = planes[split, -1]
                for column in range(features.shape[1]):
                    value = features[rows[index], column]
                    value = component_means[component, column] if np.isnan(value) else value
                    margin += planes[split, column] * value
                if margin > 0.0:
                    leaves[index] = len(component_means) + split


class Splitter:
    """A builder of `Splits` from the monitored rows.

    `features` is (row, feature) and starts with the numeric columns. `labels` has each row's
    component, and `clusters` each component's cluster.
    """

    def __init__(
        self,
        features: np.ndarray,
        row_weights: np.ndarray,
        labels: np.ndarray,
        clusters: np.ndarray,
    ) -> None:
        self.leaves = labels.copy()  # the leaf of each row
        self.clusters = list(clusters)  # the cluster of each leaf
        self._row_weights = row_weights
        is_observed = ~np.isnan(features)
        membership = labels == np.arange(len(clusters))[:, None]
        observed_counts = membership @ is_observed.astype(float)
        self._component_means = membership @ np.nan_to_num(features) / observed_counts.clip(1)
        self._features = np.where(is_observed, features, self._component_means[labels])
        self._sources: list[int] = []
        self._planes: list[np.ndarray] = []

    @property
    def _row_clusters(self) -> np.ndarray:
        return np.take(self.clusters, self.leaves)

    def build_splits(self) -> tuple[Splits, np.ndarray]:
        """Return the splits, and the cluster of each leaf."""
        planes = np.reshape(self._planes, (len(self._planes), self._features.shape[1] + 1))
        sources = np.array(self._sources, dtype=np.int64)
        return Splits(sources, planes, self._component_means), np.array(self.clusters)

    def split_at_density_minima(self, rows: RowData, censoring_limits: np.ndarray) -> None:
        """Split every clearly bimodal cluster of the monitored `rows`, recursively.

        `censoring_limits` is (lower or upper, column). A minimum beside a limit must be lower.
        """
        pending_clusters = np.unique(self._row_clusters).tolist()
        fragments = set()
        while pending_clusters:
            cluster = pending_clusters.pop()
            plane = self._find_cluster_plane(cluster, rows, censoring_limits)
            if plane is not None:
                new_cluster = max(self.clusters) + 1
                for leaf in np.flatnonzero(np.equal(self.clusters, cluster)).tolist():
                    self._split_leaf(leaf, plane, new_cluster)
                pending_clusters += [cluster, new_cluster]
                fragments |= {cluster, new_cluster}
        if fragments:
            merged_clusters = merge_fragments(rows, self._row_clusters, np.array(sorted(fragments)))
            self.clusters = merged_clusters[self.clusters].tolist()

    def _find_cluster_plane(
        self, cluster: int, rows: RowData, censoring_limits: np.ndarray
    ) -> np.ndarray | None:
        """Return a hyperplane that splits `cluster` in a column or between groups, or None."""
        indices = np.flatnonzero(self._row_clusters == cluster)
        weights = self._row_weights[indices]
        values = rows.standardized_values[indices]
        plane = find_column_plane(values, weights, censoring_limits, self._features.shape[1])
        if plane is None:
            return find_group_plane(self._features[indices], weights, rows.group[indices])
        return plane

    def subdivide_leaves(self, target_leaf_count: int) -> None:
        """Bisect the leaf with the largest gain until `target_leaf_count` leaves have rows."""
        if target_leaf_count <= len(self.clusters):
            return
        blocks = [self._features[self.leaves == leaf] for leaf in np.unique(self.leaves)]
        within_deviations = np.sqrt(np.mean([block.var(axis=0) for block in blocks], axis=0))
        scales = np.sqrt((within_deviations + 1e-3) * (self._features.std(axis=0) + 1e-3))
        bisections = [self._find_leaf_bisection(leaf, scales) for leaf in range(len(self.clusters))]
        while len(np.unique(self.leaves)) < target_leaf_count:
            leaf = int(np.argmax([gain for gain, _ in bisections]))
            gain, plane = bisections[leaf]
            if gain == 0:
                return
            new_leaf = len(bisections)
            self._split_leaf(leaf, plane, self.clusters[leaf])
            bisections[leaf] = self._find_leaf_bisection(leaf, scales)
            bisections.append(self._find_leaf_bisection(new_leaf, scales))

    def _find_leaf_bisection(self, leaf: int, scales: np.ndarray) -> tuple[float, np.ndarray]:
        is_in_leaf = self.leaves == leaf
        return find_bisection(self._features[is_in_leaf], self._row_weights[is_in_leaf], scales)

    def _split_leaf(self, leaf: int, plane: np.ndarray, cluster: int) -> None:
        """Move the rows of `leaf` on the positive side of `plane` to a new leaf of `cluster`."""
        is_moved = (self.leaves == leaf) & is_on_positive_side(self._features, plane)
        self.leaves[is_moved] = len(self.clusters)
        self._sources.append(leaf)
        self._planes.append(plane)
        self.clusters.append(cluster)
