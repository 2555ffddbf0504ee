"""Merging the components that describe one population.

A mixture divides a skewed population into segments whose boundaries change from draw to draw,
whereas the boundary between two populations is stable. Components are therefore merged if the draws
confuse them, in order of decreasing confusion. The confusion of one cluster with another is the
proportion of its rows that a draw assigns to the other.

Each merge is tested on all rows of both clusters, which must show no density minimum and no
difference between the groups, so that merges do not chain across populations.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from sklearn_bpd._clustering.arrays import normalize_rows, renumber_labels
from sklearn_bpd._clustering.categorical_merging import find_pairs_differing_in_one_category
from sklearn_bpd._clustering.pair_tests import (
    ClusterPair,
    RowData,
    assign_nearest_labels,
    has_gaussian_copula,
)
from sklearn_bpd._utils.numerics import TINY

# A density minimum separates two clusters if it is below this fraction of the lower mode. A higher
# value separates more overlapping populations, and splits uniform ones more often.
_MAX_DENSITY_RATIO = 0.8
# The standard errors by which a minimum on the discriminant axis must lie below the modes.
_MIN_Z_SCORE = 2.0
# The same for a minimum in a single column, or in a uniform pair.
_MIN_COLUMN_Z_SCORE = 3.5
# The uniformity of a pair raises the required z-score only from this many rows.
_MIN_UNIFORM_ROW_COUNT = 60

# This confusion always suffices for a merge. Lower values lose the populations that no density
# minimum separates.
_SUFFICIENT_CONFUSION = 0.33
# In draws of k components, this value divided by k also suffices, because each boundary of a
# segment is then less confused.
_CONFUSION_SCALE = 2.0
# Half of that suffices within an isolated mode: a region with no density minimum whose confusion
# with all other rows is below this value.
_MAX_ISOLATED_CONFUSION = 0.05
_JITTERED_MAX_ISOLATED_CONFUSION = 0.015
# Fewer rows rarely show a density minimum, so all of them together count as an isolated mode only
# if they have a Gaussian copula.
_MIN_DENSITY_TEST_ROW_COUNT = 500
# Two clusters are adjacent above this confusion.
_MIN_ADJACENT_CONFUSION = 0.02
# Jitter confuses all neighbors, so a distance rule replaces `_CONFUSION_SCALE`: clusters that are
# adjacent by this confusion merge if their separation is below `_HALF_NORMAL_SEPARATION`.
_JITTERED_MIN_ADJACENT_CONFUSION = 0.08
# The distance between the two halves of a normal distribution, in their standard deviations.
_HALF_NORMAL_SEPARATION = 2.7
# Below this multiple of the minimum cluster size, the required confusion shrinks in proportion to
# the size, as most such clusters are outliers of a neighbor.
_SMALL_CLUSTER_FACTOR = 4.0

# Two clusters are one population that shifted between samples if each is depleted in the samples
# of the other. The maximum separation is interpolated from the relative abundance that remains.
_SHIFT_RELATIVE_ABUNDANCES = (0.05, 0.14, 0.35)
_SHIFT_MAX_SEPARATIONS = (3.4, 2.2, 1.5)

# Outliers remain a cluster if there are at least this many...
_MIN_SEPARATED_OUTLIER_COUNT = 5
# ...beyond a density minimum below this fraction of the lower mode.
_MAX_OUTLIER_DENSITY_RATIO = 0.1
# A fragment with at most this proportion of a unimodal pair is its tail, at any separation.
_MAX_TAIL_PROPORTION = 0.15


def compute_min_cluster_size(row_count: np.ndarray | float) -> np.ndarray:
    """Return the minimum size of a cluster among `row_count` rows. Smaller sets are outliers."""
    return np.minimum(2.0 + 0.5 * np.cbrt(row_count), np.maximum(np.divide(row_count, 8), 2.0))


def _is_outlier_set(sizes: np.ndarray, group_sizes: np.ndarray) -> np.ndarray:
    """Return whether (..., group) `sizes` are too small for a cluster, overall and per group."""
    is_small_in_each_group = (sizes < np.maximum(compute_min_cluster_size(group_sizes), 3.0)).all(
        axis=-1
    )
    return is_small_in_each_group & (
        sizes.sum(axis=-1) < compute_min_cluster_size(group_sizes.sum())
    )


class ComponentMerger:
    """Agglomerative merging that starts with one cluster per component.

    `labels` has the component of each of the `rows`, and `partitions` has their (draw, row) labels
    in the sampler. A cluster is identified by the index of one of its components.
    """

    def __init__(self, labels: np.ndarray, partitions: np.ndarray, rows: RowData) -> None:
        self._labels = labels
        self._rows = rows
        self._component_count = int(labels.max()) + 1
        self._draw_tables = [self._build_contingency_table(partition) for partition in partitions]
        # (component, component): the expected weight that goes from one to the other if each row
        # takes the label of a random row of its component in a random draw.
        self._component_confusion = np.mean(
            [table.T @ normalize_rows(table) for table in self._draw_tables], axis=0
        )
        self._component_sizes = self._build_contingency_table(rows.group).T  # (component, group)
        self._group_sizes = self._component_sizes.sum(axis=0)
        self._distinctness_cache: dict[tuple[bytes, bytes], bool] = {}
        # Components that are shifted versions of each other map to the same component.
        self.canonical_components = np.arange(self._component_count)
        self._reset_clusters()

    def merge_components(self, is_jittered: bool) -> np.ndarray:
        """Apply all merging rules, and return the cluster of each component."""
        min_confusion = self._compute_confusion_thresholds(is_jittered)
        if is_jittered:
            self._merge_confused_pairs(
                min_confusion, _JITTERED_MIN_ADJACENT_CONFUSION, _HALF_NORMAL_SEPARATION
            )
        else:
            self._merge_confused_pairs(min_confusion, _MIN_ADJACENT_CONFUSION)
        self._merge_shifted_pairs()
        self._merge_outliers()
        if self._rows.category_codes.size:
            self._merge_categorical_variants()
        return self._clusters

    def _compute_confusion_thresholds(self, is_jittered: bool) -> np.ndarray:
        """Return the (component, component) confusion that suffices for a merge."""
        # A trial pass merges all adjacent clusters that are not distinct, which leaves the modes.
        self._merge_confused_pairs(_MIN_ADJACENT_CONFUSION)
        modes = self._clusters
        max_confusion = _JITTERED_MAX_ISOLATED_CONFUSION if is_jittered else _MAX_ISOLATED_CONFUSION
        is_isolated = self._confusion.diagonal() > (1 - max_confusion) * self._sizes.sum(axis=1)
        if len(self._labels) < _MIN_DENSITY_TEST_ROW_COUNT and (modes == modes[0]).all():
            is_isolated &= has_gaussian_copula(self._rows.standardized_values)
        self._reset_clusters()

        min_size = 0.01 * self._group_sizes.sum()
        component_counts = [np.sum(table.sum(axis=1) > min_size) for table in self._draw_tables]
        scaled_threshold = _CONFUSION_SCALE / max(np.mean(component_counts), 1)
        default_threshold = _SUFFICIENT_CONFUSION if is_jittered else scaled_threshold
        is_same_isolated_mode = (modes[:, None] == modes) & is_isolated[modes]
        thresholds = np.where(is_same_isolated_mode, scaled_threshold / 2, default_threshold)
        return np.minimum(thresholds, _SUFFICIENT_CONFUSION)

    def _merge_confused_pairs(
        self,
        min_confusion: np.ndarray | float,
        min_adjacent_confusion: float = np.inf,
        max_separation: float = 0.0,
    ) -> None:
        """Merge the pairs that are not distinct, in order of decreasing confusion.

        A pair must exceed `min_confusion`, or else exceed `min_adjacent_confusion` and be uniform
        or have a separation below `max_separation`.
        """
        is_rejected = np.eye(self._component_count, dtype=bool)
        small_cluster_size = _SMALL_CLUSTER_FACTOR * compute_min_cluster_size(
            self._group_sizes.sum()
        )
        while True:
            sizes = self._sizes.sum(axis=1)
            confusion = self._confusion / (sizes[:, None] + TINY)
            size_factors = np.minimum(sizes / small_cluster_size, 1)[:, None]
            is_confused = confusion > min_confusion * size_factors
            is_adjacent = confusion > min_adjacent_confusion
            is_candidate = ~is_rejected & (is_confused | is_adjacent) & (sizes[:, None] <= sizes)
            small, large = divmod(int((is_candidate * confusion).argmax()), self._component_count)
            if not is_candidate[small, large]:
                return
            pair = self._build_pair(small, large)
            is_mergeable = (
                is_confused[small, large]
                or pair.is_uniform
                or (max_separation > 0 and pair.compute_separation() < max_separation)
            )
            if is_mergeable and not self._is_distinct(pair, small, large):
                self._merge_pair(small, large)
                # The merged cluster is tested again with every other one.
                is_rejected[large] = is_rejected[:, large] = False
                is_rejected[large, large] = True
            else:
                is_rejected[small, large] = is_rejected[large, small] = True

    def _merge_shifted_pairs(self) -> None:
        """Merge the clusters that are one population shifted between samples.

        The draws never confuse these, because a row's sample determines which one it belongs to.
        """
        is_rejected = np.eye(self._component_count, dtype=bool)
        while (shifted_pair := self._find_shifted_pair(is_rejected)) is not None:
            small, large = shifted_pair
            membership = self._clusters == [[small], [large]]
            largest_components = (membership * self._component_sizes.sum(axis=1)).argmax(axis=1)
            source, target = self.canonical_components[largest_components]
            self.canonical_components[self.canonical_components == source] = target
            self._merge_pair(small, large)

    def _find_shifted_pair(self, is_rejected: np.ndarray) -> tuple[int, int] | None:
        """Return the smaller and larger cluster of the nearest shifted pair, or None.

        Skips the pairs in the mask `is_rejected`, and adds those that fail the test.
        """
        rows = self._rows
        is_in_cluster = self._clusters[:, None] == np.arange(self._component_count)
        sample_table = self._build_contingency_table(rows.sample) @ is_in_cluster
        sizes = sample_table.sum(axis=0) + TINY
        # Element (i, j) is the abundance of cluster j in the samples of the rows of cluster i,
        # relative to its abundance in the samples of the rows of cluster j.
        abundances = (sample_table / sizes).T @ normalize_rows(sample_table)
        abundances /= abundances.diagonal() + TINY
        max_separations = np.interp(
            np.maximum(abundances, abundances.T),
            _SHIFT_RELATIVE_ABUNDANCES,
            _SHIFT_MAX_SEPARATIONS,
            right=0,
        )

        membership = csr_array(
            (rows.row_weights, (self._row_clusters, np.arange(len(rows.row_weights))))
        )
        membership.resize(self._component_count, len(rows.row_weights))
        means = membership @ rows.points / sizes[:, None]
        distance_ratios = (cdist(means, means) + 1e-3) / (max_separations + 1e-9)
        distance_ratios[is_rejected | (sizes[:, None] > sizes) | (sizes[:, None] < 1e-9)] = np.inf
        # The pooled covariance only approximates a pair's, so test up to twice the maximum.
        while distance_ratios.min() < 2:
            small, large = divmod(int(distance_ratios.argmin()), self._component_count)
            if self._build_pair(small, large).compute_separation() < max_separations[small, large]:
                return small, large
            is_rejected[small, large] = True
            distance_ratios[small, large] = np.inf
        return None

    def _merge_outliers(self) -> None:
        """Merge each cluster below the minimum size into a neighbor, unless they are distinct."""
        for small in np.argsort(self._sizes.sum(axis=1)):
            sizes = self._sizes.sum(axis=1)
            if (
                sizes[small]
                and np.count_nonzero(sizes) > 1
                and _is_outlier_set(self._sizes[small], self._group_sizes)
            ):
                large = self._find_neighbor(small, sizes)
                if not self._is_distinct(self._build_pair(small, large), small, large):
                    self._merge_pair(small, large)

    def _find_neighbor(self, cluster: int, sizes: np.ndarray) -> int:
        """Return the cluster most confused with `cluster`, or else the nearest one.

        `sizes` has the total weight of each cluster.
        """
        points = self._rows.points
        row_clusters = self._row_clusters
        center = points[row_clusters == cluster].mean(axis=0)
        weighted_distances = np.square(points - center).sum(axis=1) * self._rows.row_weights
        distance_sums = np.bincount(row_clusters, weighted_distances, self._component_count)
        affinities = (sizes + TINY) / (distance_sums + sizes + 1e-9)
        affinities += 1e3 * self._confusion[cluster] / sizes[cluster]
        affinities[sizes == 0] = -1
        affinities[cluster] = -1
        return int(affinities.argmax())

    def _merge_categorical_variants(self) -> None:
        """Merge the clusters that differ in one categorical column only."""
        while True:
            clusters, labels = np.unique(self._row_clusters, return_inverse=True)
            pairs = clusters[np.argwhere(find_pairs_differing_in_one_category(self._rows, labels))]
            if not len(pairs):
                return
            self._merge_pair(*pairs[0])

    def _is_distinct(self, pair: ClusterPair, small: int, large: int) -> bool:
        """Return the result of `_test_distinctness`, cached by the clusters' components."""
        key = (self._clusters == small).tobytes(), (self._clusters == large).tobytes()
        if key not in self._distinctness_cache:
            self._distinctness_cache[key] = self._test_distinctness(pair, small, large)
        return self._distinctness_cache[key]

    def _test_distinctness(self, pair: ClusterPair, small: int, large: int) -> bool:
        """Return whether a density minimum or a group difference separates `small` and `large`."""
        if _is_outlier_set(self._sizes[small], self._group_sizes):
            return (
                np.sum(~pair.is_in_large) >= _MIN_SEPARATED_OUTLIER_COUNT
                and pair.compute_density_ratio(_MIN_Z_SCORE) < _MAX_OUTLIER_DENSITY_RATIO
            )
        # A uniform population is segmented at its random density minima, so there a minimum is
        # weaker evidence.
        is_uniform = len(pair.is_in_large) >= _MIN_UNIFORM_ROW_COUNT and pair.is_uniform
        min_z_score = _MIN_COLUMN_Z_SCORE if is_uniform else _MIN_Z_SCORE
        return (
            pair.compute_density_ratio(min_z_score) < _MAX_DENSITY_RATIO
            or (len(self._group_sizes) > 1 and self._has_group_difference(pair, small, large))
            or pair.compute_column_density_ratio(_MIN_COLUMN_Z_SCORE) < _MAX_DENSITY_RATIO
        )

    def _has_group_difference(self, pair: ClusterPair, small: int, large: int) -> bool:
        """Return whether the group proportions differ between clusters `small` and `large`.

        They must differ in the rows of `pair` and also in all rows nearest to the two clusters,
        because a third cluster may contain one group's rows in that region.
        """
        is_outlier = _is_outlier_set(self._component_sizes, self._group_sizes)
        pair_count = max(np.sum(~is_outlier) - 1, 1)
        if not pair.has_group_difference(pair.rows, pair_count):
            return False
        is_near = np.isin(self._clusters[self._nearest_components], (small, large))
        near_rows = self._rows.select_rows(np.flatnonzero(is_near))
        return pair.has_group_difference(near_rows, pair_count)

    @cached_property
    def _nearest_components(self) -> np.ndarray:
        return assign_nearest_labels(self._rows.points, self._labels)

    @property
    def _row_clusters(self) -> np.ndarray:
        return self._clusters[self._labels]

    def _build_contingency_table(self, labels: np.ndarray) -> np.ndarray:
        """Return the row weights summed by (value of `labels`, component)."""
        shape = (int(labels.max()) + 1, self._component_count)
        flat_indices = labels.astype(np.intp) * self._component_count + self._labels
        return np.bincount(flat_indices, self._rows.row_weights, shape[0] * shape[1]).reshape(shape)

    def _build_pair(self, small: int, large: int) -> ClusterPair:
        return _select_pair(self._rows, self._row_clusters, small, large)

    def _reset_clusters(self) -> None:
        """Make every component a separate cluster."""
        self._clusters = np.arange(self._component_count)
        self._confusion = self._component_confusion.copy()
        self._sizes = self._component_sizes.copy()

    def _merge_pair(self, source: int, target: int) -> None:
        """Merge cluster `source` into cluster `target`."""
        self._clusters = np.where(self._clusters == source, target, self._clusters)
        for table in (self._sizes, self._confusion, self._confusion.T):
            table[target] += table[source]
            table[source] = 0.0


def merge_fragments(rows: RowData, labels: np.ndarray, fragments: np.ndarray) -> np.ndarray:
    """Merge each fragment of a split into a near cluster with which it forms a single mode.

    `labels` has the cluster of each of the `rows`, and `fragments` lists the labels that splits
    produced. Returns the new number of each label, from 0.
    """
    clusters = np.arange(max(labels.max(), fragments.max()) + 1)
    fragment_sizes = np.bincount(labels, minlength=len(clusters))[fragments]
    # Two passes, each from the smallest fragment to the largest.
    for fragment in np.tile(fragments[np.argsort(fragment_sizes)], 2):
        row_clusters = clusters[labels]
        occupied = np.unique(row_clusters)
        if fragment not in occupied:
            continue
        means = np.array([rows.points[row_clusters == label].mean(axis=0) for label in occupied])
        distances = cdist(means[occupied == fragment], means)[0]
        for neighbor in occupied[distances.argsort()[1:3]]:
            if _is_single_mode(_select_pair(rows, row_clusters, fragment, neighbor)):
                clusters[clusters == fragment] = neighbor
                break
    return renumber_labels(clusters)


def _is_single_mode(pair: ClusterPair) -> bool:
    """Return whether `pair` has no density minimum, and is close or a cluster and its tail."""
    is_tail = not _MAX_TAIL_PROPORTION < np.mean(pair.is_in_large) < 1 - _MAX_TAIL_PROPORTION
    return (
        (is_tail or pair.compute_separation() < _HALF_NORMAL_SEPARATION)
        and pair.compute_density_ratio(_MIN_Z_SCORE) > _MAX_DENSITY_RATIO
        and pair.compute_column_density_ratio(_MIN_COLUMN_Z_SCORE) > _MAX_DENSITY_RATIO
    )


def _select_pair(rows: RowData, row_clusters: np.ndarray, small: int, large: int) -> ClusterPair:
    """Return the pair of the `rows` whose `row_clusters` are `small` or `large`."""
    indices = np.flatnonzero((row_clusters == small) | (row_clusters == large))
    return ClusterPair(rows.select_rows(indices), row_clusters[indices] == large)
