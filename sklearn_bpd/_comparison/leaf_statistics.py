"""Sums over the rows of each leaf, from which any clusters of whole leaves are compared."""

from dataclasses import dataclass

import numpy as np

from sklearn_bpd._comparison.description import Description, describe_leaves, stack_measured_columns
from sklearn_bpd._comparison.marginals import Marginals, compute_marginals
from sklearn_bpd._comparison.memberships import Memberships
from sklearn_bpd._comparison.moments import (
    Moments,
    compute_normal_score_knots,
    compute_normal_scores,
    sum_moments,
)
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.table import Table


@dataclass(frozen=True, eq=False)
class LeafStatistics:
    """The input of the comparisons. A leaf is one of the finest clusters, from any method."""

    design: Design
    tree: np.ndarray  # a SciPy linkage of the leaves
    components: np.ndarray  # (leaf,): leaves with equal labels are one elliptical cluster
    counts: np.ndarray  # (sample, leaf): the summed weights of the rows that have that label
    soft_counts: np.ndarray  # (sample, leaf): the summed weighted memberships
    description: Description
    moments: Moments
    marginals: Marginals

    @property
    def measured_column_count(self) -> int:
        """The number of numeric and count columns."""
        return len(self.description.scale)


def compute_column_statistics(
    table: Table,
    memberships: Memberships,
    design: Design,
    *,
    components: np.ndarray,
    level_counts: list[int],
    is_full_covariance: bool,
    shuffled_rows: np.ndarray,
) -> tuple[Description, Moments, Marginals]:
    """Return the fields of `LeafStatistics` that summarize the columns of `table`.

    `components` has each leaf's component, and `level_counts` each categorical column's number of
    levels. `shuffled_rows` has row indices in random order, repeated in proportion to their weight.
    """
    row_groups = design.sample_group[table.sample]
    description = describe_leaves(
        table, row_groups, memberships, components, design.group_count, is_full_covariance
    )
    values = stack_measured_columns(table)
    scores = compute_normal_scores(values, compute_normal_score_knots(values))
    moments = sum_moments(
        table, scores, memberships, components, description, level_counts, design.sample_count
    )
    return description, moments, compute_marginals(table, scores, design, shuffled_rows)
