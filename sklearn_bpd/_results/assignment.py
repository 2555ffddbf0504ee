"""Assignment of all rows to leaves, and re-estimation of each sample's weights from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from scipy.sparse import csr_array

from sklearn_bpd._comparison.memberships import Memberships
from sklearn_bpd._input.table import Table
from sklearn_bpd._results.em import compute_sparse_responsibilities, estimate_weights
from sklearn_bpd._results.mixture import argsort_by_sample
from sklearn_bpd._results.predictor import Predictor

# Bounds the rows in one task of the thread pool.
_MAX_TASK_ROW_COUNT = 20_000
# EM shrinks a sample's weights toward the initial ones with this many pseudo-counts.
_PRIOR_ROW_COUNT = 5.0
# The number of times that EM updates the weights.
_EM_ITERATION_COUNT = 12
# Added to the initial weights, which are divisors.
_MIN_INITIAL_WEIGHT = 1e-12
# Bounds the membership entries that `sum_probability_products` reads.
_MAX_PRODUCT_ENTRY_COUNT = 1_000_000


@dataclass(frozen=True, eq=False)
class Assignment:
    """The leaf label of every row, and its non-negligible leaf probabilities."""

    leaves: np.ndarray  # (row,)
    memberships: Memberships

    @classmethod
    def from_batches(cls, batches: list[AssignedBatch]) -> Assignment:
        """Concatenate `batches`, which must contain every row of a table exactly once."""
        row_indices = np.concatenate([batch.row_indices for batch in batches])
        leaves = np.empty(len(row_indices), dtype=np.int16)
        leaves[row_indices] = np.concatenate([batch.leaves for batch in batches])
        arrays_by_field = zip(*(batch.memberships for batch in batches), strict=True)
        return cls(leaves, Memberships(*map(np.concatenate, arrays_by_field)))

    def compute_soft_counts(
        self, sample: np.ndarray, row_weights: np.ndarray | None, shape: tuple[int, int]
    ) -> np.ndarray:
        """Return the expected row counts, weighted by `row_weights`, in a (sample, leaf) `shape`.

        `sample` has each row's sample index.
        """
        rows, leaves, probabilities = self.memberships.apply_weights(row_weights)
        flat_indices = sample[rows] * shape[1] + leaves
        return np.bincount(flat_indices, probabilities, np.prod(shape)).reshape(shape)


class AssignedBatch(NamedTuple):
    """The part of an `Assignment` for one batch of rows."""

    row_indices: np.ndarray  # (batch row,): indices into the table
    leaves: np.ndarray  # (batch row,)
    memberships: Memberships  # with indices into the table, in narrow dtypes to save memory


def assign_batch(
    predictor: Predictor, row_indices: np.ndarray, memberships: Memberships
) -> AssignedBatch:
    """Label the rows at `row_indices`, given `memberships` whose rows index into that array."""
    rows, leaves, probabilities = memberships
    compact_memberships = Memberships(
        row_indices[rows].astype(np.int32),
        leaves.astype(np.int16),
        probabilities.astype(np.float32),
    )
    return AssignedBatch(row_indices, predictor.select_leaves(memberships), compact_memberships)


def assign_rows(predictor: Predictor, table: Table, n_jobs: int | None) -> Assignment:
    """Return the assignment of the training rows `table`, computed in up to `n_jobs` threads."""

    def run_task(row_indices: np.ndarray) -> list[AssignedBatch]:
        task_table = table if len(row_indices) == len(table) else table.take_rows(row_indices)
        return [
            assign_batch(predictor, row_indices[batch_indices], memberships)
            for batch_indices, memberships in predictor.iterate_memberships(task_table)
        ]

    task_count = 1 + len(table) // _MAX_TASK_ROW_COUNT
    # The rows stay in this process, even if the joblib backend reports remote cores.
    thread_count = min(effective_n_jobs(n_jobs), cpu_count(), task_count)
    task_rows = np.array_split(argsort_by_sample(table.sample), task_count)
    task_results = Parallel(thread_count, backend="threading")(
        delayed(run_task)(np.sort(row_indices)) for row_indices in task_rows
    )
    return Assignment.from_batches([batch for batches in task_results for batch in batches])


def refit_weights(
    assignment: Assignment,
    sample: np.ndarray,
    populations: np.ndarray,
    weights: np.ndarray,
    row_weights: np.ndarray | None = None,
) -> Assignment:
    """Return `assignment` with memberships under weights that EM fits to each sample's rows.

    `sample` has each row's sample index, and `populations` each leaf's population. `weights` has
    the (sample, population) weights with which the memberships were computed. The leaf labels are
    unchanged.
    """
    rows, leaves, probabilities = assignment.memberships
    weight_indices = (sample[rows] * weights.shape[1] + populations[leaves]).astype(np.int32)
    if row_weights is None:
        row_weights = np.ones(len(sample))
    initial_weights = weights + _MIN_INITIAL_WEIGHT
    responsibilities = np.empty_like(probabilities)

    # The probabilities already include the initial weights, so EM applies ratios to those.
    weight_ratios = np.ones(weights.shape)
    # The last pass only computes the responsibilities under the final weights.
    for _ in range(_EM_ITERATION_COUNT + 1):
        counts = compute_sparse_responsibilities(
            rows,
            probabilities,
            weight_indices,
            weight_ratios.ravel(),
            row_weights,
            responsibilities,
        )
        fitted_weights = estimate_weights(
            counts.reshape(weights.shape), initial_weights, _PRIOR_ROW_COUNT
        )
        weight_ratios = fitted_weights / initial_weights
    return Assignment(assignment.leaves, Memberships(rows, leaves, responsibilities))


def sum_probability_products(memberships: Memberships, leaf_count: int) -> np.ndarray:
    """Return the (leaf, leaf) products of the probabilities in `memberships`, summed over rows."""
    rows, leaves, probabilities = (array[:_MAX_PRODUCT_ENTRY_COUNT] for array in memberships)
    shape = rows.max() + 1, leaf_count
    matrix = csr_array((probabilities.astype(float), (rows, leaves)), shape=shape)
    return (matrix.T @ matrix).toarray()
