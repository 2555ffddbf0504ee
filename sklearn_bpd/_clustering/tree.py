"""The cluster hierarchy: a SciPy linkage of the leaves, in which the estimate is one level.

Leaves of one component merge below height 1, and components of one cluster below height 2. Within
a level the order is Ward's, on the square roots of the sizes, so that rare populations are not
merged first.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, leaders

# A component with fewer rows consists of outliers of its cluster, and is merged first.
_MIN_COMPONENT_SIZE = 10


def build_tree(
    means: np.ndarray, sizes: np.ndarray, components: np.ndarray, clusters: np.ndarray
) -> np.ndarray:
    """Return the linkage matrix of the leaves.

    `means` has the whitened (leaf, axis) means, and `sizes`, `components` and `clusters` have each
    leaf's row count, component and cluster.
    """
    leaf_count = len(sizes)
    is_large = np.bincount(components, sizes)[components] >= _MIN_COMPONENT_SIZE
    is_distinct_component = (components[:, None] != components) & is_large[:, None] & is_large
    levels = np.where(clusters[:, None] == clusters, is_distinct_component, 2)

    # Each active subtree is stored at the index of one of its leaves.
    weights = np.sqrt(sizes + 1.0) * np.where(is_large, 1.0, 1e-3)
    means = means.copy()
    node_ids = np.arange(leaf_count)
    subtree_sizes = np.ones(leaf_count)

    def compute_heights(index: int) -> np.ndarray:
        """Return the height at which subtree `index` would merge with each other subtree."""
        squared_distances = np.square(means - means[index]).sum(axis=1)
        ward_costs = squared_distances * weights * weights[index] / (weights + weights[index])
        merge_heights = levels[index] + 1 - 1 / (1 + np.log1p(ward_costs))
        is_candidate = (subtree_sizes > 0) & (np.arange(leaf_count) != index)
        return np.where(is_candidate, merge_heights, np.inf)

    heights = np.array([compute_heights(leaf) for leaf in range(leaf_count)])
    linkage = np.zeros((leaf_count - 1, 4))
    for step in range(leaf_count - 1):
        target, source = divmod(int(heights.argmin()), leaf_count)
        merged_size = subtree_sizes[target] + subtree_sizes[source]
        linkage[step] = (*sorted(node_ids[[target, source]]), heights[target, source], merged_size)

        weight_sum = weights[target] + weights[source]
        means[target] += (means[source] - means[target]) * weights[source] / weight_sum
        weights[target] = np.hypot(weights[target], weights[source])
        node_ids[target] = leaf_count + step
        subtree_sizes[target] = merged_size
        subtree_sizes[source] = 0
        levels[target] = levels[:, target] = np.maximum(levels[target], levels[source])
        heights[source] = heights[:, source] = np.inf
        heights[target] = heights[:, target] = compute_heights(target)
    linkage[:, 2] = np.maximum.accumulate(linkage[:, 2])
    return linkage


def cut_tree(linkage: np.ndarray, cluster_count: int) -> np.ndarray:
    """Cut `linkage` into exactly `cluster_count` subtrees, and return each leaf's root node ID.

    The IDs determine the order of clusters of equal size.
    """
    leaf_count = len(linkage) + 1
    if cluster_count == leaf_count:
        # This includes a single leaf, whose empty linkage SciPy rejects.
        return np.arange(leaf_count)
    # Heights can be tied, so the cut is by the order of the merges.
    merge_order = np.arange(1.0, leaf_count)
    labels = fcluster(linkage, leaf_count - cluster_count, "monocrit", monocrit=merge_order)
    root_ids, root_labels = leaders(linkage, labels)
    return root_ids[np.argsort(root_labels)][labels - 1]


def rank_labels_by_size(labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each label's rank by the sum of its `sizes`, with rank 0 for the largest."""
    return np.argsort(np.argsort(-np.bincount(labels, sizes), kind="stable"))
