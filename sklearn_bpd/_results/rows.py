"""The stored labels of the input rows: a few bytes per row, which suffice for every cut."""

from dataclasses import dataclass

import numpy as np

from sklearn_bpd._comparison.memberships import Memberships
from sklearn_bpd._results.assignment import Assignment
from sklearn_bpd._results.predictor import MIN_MEMBERSHIP_PROBABILITY

# Bounds the candidate leaves that are stored for a row.
_MAX_CANDIDATE_COUNT = 3
# Their probabilities are stored as uint8, in which this value represents 1.
_PROBABILITY_SCALE = 255


@dataclass(frozen=True, eq=False)
class RowRecord:
    """The rows' leaf labels, and their uncertainty."""

    leaves: np.ndarray  # (row,)
    confidence: np.ndarray  # (row,): the probability of its population
    uncertain_indices: (
        np.ndarray
    )  # (uncertain row,): the indices of the rows that may be in several leaves
    candidate_leaves: np.ndarray  # (uncertain row, rank): its most probable leaves
    candidate_probabilities: (
        np.ndarray
    )  # (uncertain row, rank): their probabilities, in units of 1/255


def record_rows(assignment: Assignment, populations: np.ndarray, indices: np.ndarray) -> RowRecord:
    """Return the record of the input rows.

    `indices` has, for each input row, the index of an equal row in `assignment`. `populations` has
    each leaf's population.
    """
    labels = assignment.leaves
    rows, leaves, probabilities = assignment.memberships
    is_in_labeled_population = populations[leaves] == populations[labels[rows]]
    confidence = np.bincount(rows, probabilities * is_in_labeled_population, len(labels))

    is_uncertain = probabilities < 1 - MIN_MEMBERSHIP_PROBABILITY
    uncertain_memberships = Memberships(*(array[is_uncertain] for array in assignment.memberships))
    candidate_leaves, candidate_probabilities = _select_candidates(
        uncertain_memberships, len(labels)
    )
    uncertain_indices = np.flatnonzero(candidate_probabilities[indices, 0]).astype(np.int32)
    assignment_indices = indices[uncertain_indices]
    return RowRecord(
        leaves=labels[indices],
        confidence=confidence.astype(np.float32)[indices],
        uncertain_indices=uncertain_indices,
        candidate_leaves=candidate_leaves[assignment_indices],
        candidate_probabilities=candidate_probabilities[assignment_indices],
    )


def _select_candidates(memberships: Memberships, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the most probable leaves in `memberships`, and their quantized probabilities.

    Both arrays are (`row_count`, rank), and are padded with zeros.
    """
    rows, leaves, probabilities = memberships
    quantized = np.rint(_PROBABILITY_SCALE * probabilities).astype(np.uint8)
    # One integer key sorts by row, and then by decreasing probability.
    order = np.argsort(rows * np.int64(_PROBABILITY_SCALE + 1) - quantized, kind="stable")
    sorted_rows = rows[order]
    row_starts = np.flatnonzero(np.diff(sorted_rows, prepend=-1))
    entry_counts = np.diff(row_starts, append=len(rows))
    ranks = np.arange(len(rows)) - row_starts.repeat(entry_counts)

    is_candidate = ranks < _MAX_CANDIDATE_COUNT
    source_entries = order[is_candidate]
    target_indices = sorted_rows[is_candidate], ranks[is_candidate]
    candidate_leaves = np.zeros((row_count, _MAX_CANDIDATE_COUNT), dtype=np.int16)
    candidate_probabilities = np.zeros((row_count, _MAX_CANDIDATE_COUNT), dtype=np.uint8)
    candidate_leaves[target_indices] = leaves[source_entries]
    candidate_probabilities[target_indices] = quantized[source_entries]
    return candidate_leaves, candidate_probabilities
