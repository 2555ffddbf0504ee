"""The experimental design: each row's sample, and each sample's group and subject."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sklearn_bpd._input.columns import Column, Labels
from sklearn_bpd._input.groups import (
    find_group_indices,
    is_single_label,
    make_label_array,
    open_labels,
    order_groups,
    read_required_labels,
)
from sklearn_bpd._input.label_text import find_label_indices, warn_case_variants
from sklearn_bpd._input.selection import format_abbreviated_list
from sklearn_bpd._input.table import POOLED

# Bounds the samples of a design with subjects.
MAX_SAMPLE_COUNT = 5000
_ALL_ROWS = slice(None)


class RowLabels(NamedTuple):
    """Each row's group or subject, and the name of their source in error messages."""

    labels: Labels
    display_name: str


def read_row_labels(
    role: str,
    column: Column | None,
    argument: Any,
    row_count: int,
    known_labels: np.ndarray | None = None,
) -> RowLabels | None:
    """Return the rows' labels from a `column` of X or from an `argument`, or None without either.

    `role` is "group" or "subject". If `known_labels` from a fit are given, `argument` may be one
    label for all `row_count` rows.
    """
    if column is not None and argument is not None:
        raise ValueError(
            f"The {role}s are given twice, by {role}_column and by sample_{role}. Use only one "
            "of them."
        )
    if column is None:
        if argument is None:
            return None
        if known_labels is not None and is_single_label(argument, known_labels.tolist()):
            labels = Labels(np.zeros(row_count, dtype=np.intp), [argument])
            return RowLabels(labels, f"sample_{role}")
        column = open_labels(argument, row_count, role)
    return RowLabels(read_required_labels(column, role), column.display_name)


@dataclass(frozen=True, eq=False)
class Design:
    """The samples. Each is one subject in one group; without subjects, a group; else all rows.

    If the training data has one group and no subjects, there is a second, empty sample. Its label
    is None unless the dtype or `reference_group` supplies it.
    """

    groups: np.ndarray | None  # the group labels
    subjects: np.ndarray | None  # the subject labels
    sample_group: np.ndarray  # (sample,): an index into `groups`, or 0
    sample_subject: np.ndarray  # (sample,): an index into `subjects`, or 0

    @classmethod
    def from_labels(
        cls,
        group: RowLabels | None,
        subject: RowLabels | None,
        row_count: int,
        reference_group: Any = None,
        included_rows: slice | np.ndarray = _ALL_ROWS,
    ) -> tuple[Design, np.ndarray]:
        """Return the design of the rows' `group` and `subject` labels, and each row's sample.

        `reference_group` becomes the first group. Only `included_rows`, those with a positive
        weight, define samples. A row that is in none of them has the sample `POOLED`.
        """
        groups, row_groups = _encode_groups(
            group, row_count, reference_group, included_rows, add_empty_group=subject is None
        )
        group_count = 1 if groups is None else len(groups)
        if subject is None:
            sample_subjects = np.zeros(group_count, dtype=np.intp)
            return cls(groups, None, np.arange(group_count), sample_subjects), row_groups

        subjects = make_label_array(subject.labels.take_rows(included_rows).list_observed_values())
        # A key is the flat index of a (subject, group) combination.
        row_keys = group_count * _find_row_indices(subject, subjects) + row_groups
        sample_keys = np.flatnonzero(np.bincount(row_keys[included_rows]))
        if len(sample_keys) > MAX_SAMPLE_COUNT:
            raise ValueError(
                f"{subject.display_name} defines {len(sample_keys)} samples, and the limit is "
                f"{MAX_SAMPLE_COUNT}. Use a subset of the subjects, or fit without subjects if "
                "each has only one or two rows."
            )
        warn_case_variants(subject.display_name, subjects.tolist())
        # The last `group_count` entries are for subjects without included rows, whose index is -1.
        samples_by_key = np.full((len(subjects) + 1) * group_count, POOLED, dtype=np.int32)
        samples_by_key[sample_keys] = np.arange(len(sample_keys))
        design = cls(groups, subjects, sample_keys % group_count, sample_keys // group_count)
        return design, samples_by_key[row_keys]

    @property
    def sample_count(self) -> int:
        """The length of every sample axis."""
        return len(self.sample_group)

    @property
    def group_count(self) -> int:
        """The length of every group axis: 1 without groups."""
        return 1 if self.groups is None else len(self.groups)

    @property
    def has_multiple_groups(self) -> bool:
        """Whether there are at least two groups."""
        return self.group_count > 1

    @property
    def has_subjects(self) -> bool:
        """Whether the unit of replication is the subject, instead of the row."""
        return self.subjects is not None

    @cached_property
    def group_indicators(self) -> np.ndarray:
        """The (sample, group) indicator matrix, which sums samples into groups."""
        return np.eye(self.group_count, dtype=np.int64)[self.sample_group]

    @cached_property
    def group_mean_weights(self) -> np.ndarray:
        """The (sample, group) matrix that averages the samples of each group."""
        return self.group_indicators / self.group_indicators.sum(axis=0)

    @property
    def ranks_in_group(self) -> np.ndarray:
        """Each sample's zero-based position among the samples of its group."""
        return self.group_indicators.cumsum(axis=0)[self.group_indicators > 0] - 1

    @cached_property
    def group_names(self) -> list[str]:
        """The group labels as text for column names, quoted if two column names would collide."""
        labels = [] if self.groups is None else self.groups.tolist()
        names = ["other" if label is None else str(label) for label in labels]
        column_names = [name + suffix for name in names for suffix in ("", "_low", "_high")]
        has_collision = len(set(column_names)) < len(column_names)
        return list(map(repr, labels)) if has_collision else names

    @cached_property
    def subject_codes(self) -> np.ndarray:
        """Each sample's subject, numbered consecutively among the subjects that have samples."""
        return np.unique(self.sample_subject, return_inverse=True)[1]

    @cached_property
    def subject_sample_counts(self) -> np.ndarray:
        """The number of samples of each subject, indexed by `subject_codes`."""
        return np.bincount(self.subject_codes)

    @property
    def is_paired(self) -> bool:
        """Whether any subject has several samples."""
        return len(self.subject_sample_counts) < self.sample_count

    @property
    def is_partly_paired(self) -> bool:
        """Whether the design is paired, and any subject is missing from a group."""
        return self.is_paired and self.subject_sample_counts.min() < self.group_count

    def sum_by_subject(self, values: np.ndarray) -> np.ndarray:
        """Return the (..., subject code) sums of `values` (..., sample)."""
        sample_counts = self.subject_sample_counts
        order = np.argsort(self.subject_codes, kind="stable")
        starts = np.cumsum(sample_counts) - sample_counts
        sums = values.take(order[starts], axis=-1)
        for rank in range(1, sample_counts.max()):
            has_sample = sample_counts > rank
            terms = values.take(order[np.where(has_sample, starts + rank, 0)], axis=-1)
            terms[..., ~has_sample] = 0
            sums += terms
        return sums

    def get_labels(self, role: str) -> np.ndarray:
        """Return the labels of `role`, "group" or "subject". Raise ValueError if there are none."""
        labels = self.groups if role == "group" else self.subjects
        if labels is None:
            raise ValueError(
                f"The model was fitted without {role}s. Omit sample_{role}, or refit with "
                f"{role}_column or sample_{role}."
            )
        return labels

    def find_group_index(self, label: Any) -> int:
        """Return the index of `label` in `groups`. Raise ValueError unless it is a known label."""
        groups = self.get_labels("group").tolist()
        if not is_single_label(label, groups):
            raise ValueError(f"sample_group must be one label here, such as {groups[0]!r}.")
        labels = Labels(np.zeros(1, dtype=np.intp), [label])
        return int(find_group_indices(labels, None, groups)[0])

    def select_samples(self, group: Any, subject: Any) -> np.ndarray:
        """Return the mask of the samples with the labels `group` and `subject`. None matches all.

        Raise ValueError if no sample matches.
        """
        is_selected = np.ones(self.sample_count, dtype=bool)
        if group is not None:
            is_selected &= self.sample_group == self.find_group_index(group)
        if subject is not None:
            subjects = self.get_labels("subject").tolist()
            if not is_single_label(subject, subjects):
                raise ValueError(f"sample_subject must be one label here, such as {subjects[0]!r}.")
            is_selected &= self.sample_subject == find_label_indices([subject], subjects)[0]
        if not is_selected.any():
            group_clause = "" if group is None else f" in the group {group!r}"
            raise ValueError(
                f"The training data has no sample of the subject {subject!r}{group_clause}. "
                "abundance() lists the samples."
            )
        return is_selected

    def find_missing_role(self, group: RowLabels | None, subject: RowLabels | None) -> str | None:
        """Return "group" or "subject" if that argument is None but needed to identify samples."""
        if self.subjects is None:
            return "group" if group is None and self.has_multiple_groups else None
        if subject is None:
            return "subject" if self.sample_count > 1 else None
        return "group" if group is None and self.sample_count > len(self.subjects) else None

    def find_row_samples(
        self, group: RowLabels | None, subject: RowLabels | None, row_count: int
    ) -> np.ndarray:
        """Return the sample of each of `row_count` new rows, from their `group` and `subject`.

        It is `POOLED` where the labels do not identify a training sample.
        """
        if self.subjects is None and group is not None:
            return find_group_indices(*group, self.get_labels("group").tolist())
        if self.subjects is None or subject is None:
            return np.full(row_count, POOLED if self.sample_count > 1 else 0, dtype=np.int32)
        for row_labels, known_labels in ((group, self.groups), (subject, self.subjects)):
            if row_labels is not None and known_labels is not None:
                unknown_labels = row_labels.labels.find_unknown_values(known_labels.tolist())
                warn_case_variants(row_labels.display_name, unknown_labels, known_labels)

        # The last row and column are for unknown labels, whose index is -1.
        sample_lookup = np.full(
            (len(self.subjects) + 1, self.group_count + 1), POOLED, dtype=np.int32
        )
        sample_lookup[self.sample_subject, self.sample_group] = np.arange(self.sample_count)
        row_subjects = _find_row_indices(subject, self.subjects)
        if group is not None:
            return sample_lookup[row_subjects, _find_row_indices(group, self.get_labels("group"))]
        has_one_sample = (sample_lookup != POOLED).sum(axis=1) == 1
        subject_samples = np.where(has_one_sample, sample_lookup.max(axis=1), POOLED)
        return subject_samples[row_subjects].astype(np.int32)


def _encode_groups(
    group: RowLabels | None,
    row_count: int,
    reference_group: Any,
    included_rows: slice | np.ndarray,
    add_empty_group: bool,
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the ordered labels of `group`, or None, and each row's index into them.

    Raise ValueError if a group has rows, but none in `included_rows`.
    """
    if group is None:
        if reference_group is not None:
            raise ValueError(
                f"reference_group={reference_group!r} is set, but there are no groups. Set "
                "group_column, or pass sample_group to fit."
            )
        return None, np.zeros(row_count, dtype=np.int32)

    groups = order_groups(*group, reference_group, add_empty_group=add_empty_group)
    row_groups = find_group_indices(*group, groups.tolist())
    warn_case_variants(group.display_name, groups.tolist())
    has_zero_weight = np.bincount(row_groups, minlength=len(groups)) > 0
    has_zero_weight[row_groups[included_rows]] = False
    if has_zero_weight.any():
        raise ValueError(
            "sample_weight is 0 in every row of the groups "
            f"{format_abbreviated_list(groups[has_zero_weight].tolist())}. Drop those rows."
        )
    return groups, row_groups


def _find_row_indices(row_labels: RowLabels, known_labels: np.ndarray) -> np.ndarray:
    """Return the index of each of `row_labels` in `known_labels`, or -1 if it is unknown."""
    return row_labels.labels.find_indices_in(known_labels.tolist()).astype(np.intp)
