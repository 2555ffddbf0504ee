"""Detection of columns that other columns determine.

They add no information, and the likelihood would count the same evidence twice.
"""

import numpy as np

from sklearn_bpd._preprocessing.affine_relations import (
    MIN_RESIDUAL_DOF,
    find_rounded_relation,
    is_relation_satisfied,
    iterate_exact_relations,
    list_candidate_column_sets,
)

# Tables with more numeric columns are not searched for affine relations.
_MAX_COLUMN_COUNT = 1000
# With fewer rows, two categorical columns may define the same partition by coincidence.
_MIN_CATEGORICAL_ROW_COUNT = 2 * MIN_RESIDUAL_DOF


def find_linear_basis(standardized: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Select the columns of `standardized` that are not affine functions of other columns.

    Columns with fewer missing values are preferred, then earlier ones. A relation is proposed from
    the complete rows of a column set, and must hold in all rows where its columns are observed.
    A rounded mean or unit conversion of coarsely rounded columns also counts as affine.

    Returns a mask of the basis columns, and the (1 + basis column, redundant column) matrix of
    intercepts and slopes.
    """
    column_count = standardized.shape[1]
    is_basis = np.ones(column_count, dtype=bool)
    if column_count > _MAX_COLUMN_COUNT:
        return is_basis, np.zeros((1 + column_count, 0))
    coefficients = np.zeros((1 + column_count, column_count))

    def eliminate_column(column: int, relation: np.ndarray) -> None:
        is_basis[column] = False
        coefficients[:, column] = relation
        # Substitute the new relation into the earlier relations that use this column.
        coefficients[:] += np.outer(relation, coefficients[1 + column])

    for column_set in list_candidate_column_sets(standardized):
        columns = column_set[is_basis[column_set]]
        for index, subset_relation in iterate_exact_relations(standardized[:, columns]):
            relation = np.zeros(1 + column_count)
            relation[np.append(0, 1 + columns)] = subset_relation
            if is_relation_satisfied(standardized, columns[index], relation):
                eliminate_column(columns[index], relation)
    while rounded_relation := find_rounded_relation(standardized, is_basis):
        eliminate_column(*rounded_relation)
    return is_basis, coefficients[np.append(True, is_basis)][:, ~is_basis]


def impute_from_redundant_columns(
    basis: np.ndarray, redundant: np.ndarray, coefficients: np.ndarray
) -> None:
    """Fill, in place, each missing value of `basis` that a column of `redundant` determines.

    Both arrays are standardized, and `coefficients` is the matrix from `find_linear_basis`.
    """
    for redundant_column, relation in zip(redundant.T, coefficients.T, strict=True):
        predictors = np.flatnonzero(relation[1:])
        slopes = relation[1 + predictors]
        is_missing = np.isnan(basis[:, predictors])
        # One equation determines one unknown.
        rows = np.flatnonzero(is_missing.sum(axis=1) == 1)
        _, missing_indices = np.nonzero(is_missing[rows])
        observed_terms = np.nan_to_num(basis[np.ix_(rows, predictors)]) @ slopes
        missing_terms = redundant_column[rows] - relation[0] - observed_terms
        basis[rows, predictors[missing_indices]] = missing_terms / slopes[missing_indices]


def find_original_columns(codes: np.ndarray) -> np.ndarray:
    """Return, for each column of category `codes`, the first with the same row partition."""
    row_count, column_count = codes.shape
    original_columns = np.arange(column_count)
    if row_count < _MIN_CATEGORICAL_ROW_COUNT or column_count < 2:
        return original_columns
    column_by_partition: dict[bytes, int] = {}
    for column_index, column in enumerate(codes.T):
        # Relabeling each level by its first row makes equal partitions equal arrays.
        first_rows = np.zeros(column.max() + 2, dtype=np.int32)
        first_rows[column[::-1]] = np.arange(row_count)[::-1]
        first_rows[-1] = -1  # the missing code
        partition = first_rows[column].tobytes()
        original_columns[column_index] = column_by_partition.setdefault(partition, column_index)
    return original_columns
