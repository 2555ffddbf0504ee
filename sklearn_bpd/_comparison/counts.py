"""Differential abundance analysis of a count table from any clustering method."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sklearn_bpd._comparison.design_matrix import check_replication, encode_covariates
from sklearn_bpd._comparison.subject_proportions import estimate_subject_proportions
from sklearn_bpd._input.columns import Labels
from sklearn_bpd._input.count_table import read_count_table
from sklearn_bpd._input.design import Design, RowLabels
from sklearn_bpd._input.label_text import deduplicate_labels
from sklearn_bpd._utils.validation import check_fraction


def compare_counts(
    counts: Any,
    group: Any,
    subject: Any = None,
    covariates: Any = None,
    *,
    interval: float = 0.95,
    fdr: float = 0.05,
) -> pd.DataFrame:
    """Test which cluster proportions differ between groups, with subjects as replicates.

    This is :meth:`BivariatePDClustering.compare`, for the counts of any other tool.

    Parameters
    ----------
    counts : data frame or array-like of shape (n_samples, n_clusters)
        The integer number of rows, such as cells, of each sample in each cluster. A sample with
        no rows is excluded.
    group : array-like of shape (n_samples,), or a column of ``counts``
        Each sample's group. A pandas series is matched by index, unless its index has nothing in
        common with that of ``counts``. An index that matches only in part is an error.
    subject : array-like of shape (n_samples,), or a column of ``counts``, optional
        Each sample's subject. By default each sample is a separate subject. A subject in several
        groups makes the design paired, and a subject's samples in one group are summed.
    covariates : pandas.DataFrame, optional
        Indexed by subject, or without subjects as ``counts`` is.
    interval : float, default=0.95
        The confidence level of the intervals.
    fdr : float, default=0.05
        The false discovery rate at which ``direction`` is given.

    Returns
    -------
    pandas.DataFrame
        A row for each cluster and pair of groups, with the columns of ``compare``.
    """
    interval = check_fraction("interval", interval)
    fdr = check_fraction("fdr", fdr)
    count_table = read_count_table(counts, group, subject)
    row_count = count_table.counts.shape[1]
    subjects = count_table.subjects
    if subjects is None:
        subjects = _read_index_as_subjects(counts, row_count, has_covariates=covariates is not None)

    design, row_samples = Design.from_labels(count_table.groups, subjects, row_count)
    group_labels = design.get_labels("group").tolist()
    if not design.has_multiple_groups:
        raise ValueError(
            f"group has only one label, {group_labels[0]!r}. A comparison needs at least 2 groups."
        )
    cluster_counts = np.array(
        [np.bincount(row_samples, column, design.sample_count) for column in count_table.counts]
    )
    is_nonempty = cluster_counts.any(axis=0)
    design = replace(
        design,
        sample_group=design.sample_group[is_nonempty],
        sample_subject=design.sample_subject[is_nonempty],
    )
    check_replication(design)
    proportions = estimate_subject_proportions(
        cluster_counts[:, is_nonempty], design, encode_covariates(design, covariates)
    )
    return proportions.build_table(count_table.cluster_names, group_labels, interval, fdr)


def _read_index_as_subjects(counts: Any, row_count: int, has_covariates: bool) -> RowLabels:
    """Return a separate subject for each row of `counts`, labeled by its index if that is unique.

    Raise ValueError if the index has duplicates and `has_covariates` is set.
    """
    index = counts.index if isinstance(counts, pd.DataFrame) else pd.RangeIndex(row_count)
    labels = index.tolist()
    if len(deduplicate_labels(labels)) < row_count:
        if has_covariates:
            raise ValueError(
                "The index of counts has duplicate labels, so covariates cannot be matched to its "
                "rows. Pass subject, or make the index unique."
            )
        labels = list(range(row_count))
    return RowLabels(Labels(np.arange(row_count), labels), "The index of counts")
