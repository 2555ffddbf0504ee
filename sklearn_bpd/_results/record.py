"""The record of a fit, and a partition of its leaves into clusters."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sklearn_bpd._clustering.arrays import renumber_labels
from sklearn_bpd._clustering.tree import rank_labels_by_size
from sklearn_bpd._comparison.description import Description
from sklearn_bpd._comparison.marginals import Marginals
from sklearn_bpd._comparison.moments import Moments
from sklearn_bpd._input.selection import format_abbreviated_list
from sklearn_bpd._results.chains import ChainRecord
from sklearn_bpd._results.predictor import Predictor
from sklearn_bpd._results.rows import RowRecord

# The lower bound on a cluster's reliability.
_MIN_RELIABILITY = 0.1
# Added to both terms of a reliability, so that it is 1 for a cluster that has all rows.
_MIN_VARIATION = 1e-6


@dataclass(frozen=True, eq=False)
class Record:
    """The input of all tables, cuts, plots and predictions. Leaves are the finest clusters."""

    predictor: Predictor
    tree: np.ndarray  # the linkage matrix of the leaves
    components: np.ndarray  # (leaf,)
    rows: RowRecord
    chains: ChainRecord
    counts: np.ndarray  # (sample, leaf): the summed weights of the rows that have that label
    soft_counts: np.ndarray  # (sample, leaf): the expected row counts
    probability_products: np.ndarray  # (leaf, leaf): the summed products of the memberships
    # (chain, draw, leaf): the leaf's proportion of all rows, relative to its mean over the draws
    size_factors: np.ndarray
    weights: np.ndarray | None  # (chain, draw, leaf, group), unless there are subjects
    # (leaf,): whether its identification needs a column that is missing in a group
    is_unidentifiable: np.ndarray
    description: Description
    moments: Moments
    marginals: Marginals


@dataclass(frozen=True, eq=False)
class Cut:
    """A partition of the leaves into clusters, which are indexed in order of decreasing size."""

    clusters: np.ndarray  # (leaf,)
    names: list[Any]  # (cluster,): its name, or else its index

    @classmethod
    def from_labels(cls, labels: np.ndarray, record: Record) -> Cut:
        """Return the cut that groups the leaves by `labels`, with cluster sizes from `record`."""
        labels = renumber_labels(labels)
        ranks = rank_labels_by_size(labels, record.counts.sum(axis=0))
        return cls(ranks[labels], list(range(len(ranks))))

    @cached_property
    def indicator_matrix(self) -> np.ndarray:
        """The (leaf, cluster) matrix that sums leaves into clusters."""
        return np.eye(len(self.names), dtype=np.int64)[self.clusters]

    @property
    def is_numbered(self) -> bool:
        """Whether no cluster has a name."""
        return not any(isinstance(name, str) for name in self.names)

    @property
    def index(self) -> Any:
        """The index of a table of clusters."""
        return pd.Index(range(len(self.names)) if self.is_numbered else self.names, name="cluster")

    def get_cluster_index(self, cluster: Any) -> int:
        """Return the index of `cluster`, given by name or index. Raise ValueError if unknown."""
        name_strings = [str(name) for name in self.names]
        if isinstance(cluster, str) and cluster in name_strings:
            return name_strings.index(cluster)
        is_integer = isinstance(cluster, Integral) and not isinstance(cluster, bool)
        if is_integer and 0 <= int(cluster) < len(self.names):
            return int(cluster)
        raise ValueError(
            f"{cluster!r} is not a cluster. Use one of {format_abbreviated_list(self.names, 20)}."
        )


def estimate_reliabilities(
    probability_products: np.ndarray, indicator_matrix: np.ndarray
) -> np.ndarray:
    """Return the fraction of the true labels' variance that each cluster's memberships explain.

    `probability_products` is (leaf, leaf), and `indicator_matrix` is (leaf, cluster).
    """
    probability_sums = probability_products.sum(axis=0) @ indicator_matrix
    square_sums = np.einsum(
        "lc,lm,mc->c", indicator_matrix, probability_products, indicator_matrix, optimize=True
    )
    # The sums of squares if every row had the same probabilities.
    null_square_sums = probability_sums**2 / probability_products.sum()
    explained_variation = square_sums - null_square_sums + _MIN_VARIATION
    total_variation = probability_sums - null_square_sums + _MIN_VARIATION
    return np.clip(explained_variation / total_variation, _MIN_RELIABILITY, 1.0)
