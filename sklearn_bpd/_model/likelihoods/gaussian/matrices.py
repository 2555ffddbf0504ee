"""Small dense matrix algebra for the Gaussian likelihood. Only lower triangles are used.

A *packed* symmetric matrix is its lower triangle in row-major order. `i`, `j` and `k` are matrix
indices.
"""

import math

import numpy as np

from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inline, inner, summing
from sklearn_bpd._utils.simd import Lanes, load, store

# The lower bound on a pivot, which rounding could otherwise make zero or negative.
_MIN_PIVOT = 1e-100
# The lower bound on a Cholesky pivot, relative to its diagonal entry.
_MIN_RELATIVE_PIVOT = 1e-15


@inline
def get_packed_index(i: int, j: int) -> int:
    """Return the index of entry (`i`, `j`) in a packed symmetric matrix."""
    larger = max(i, j)
    return (larger * (larger + 1) >> 1) + min(i, j)


@summing
def factorize_cholesky(matrix: np.ndarray) -> float:
    """Replace `matrix` by its lower Cholesky factor, and return the original's log determinant."""
    log_determinant = 0.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            remainder = matrix[i, j]
            for k in range(j):
                remainder -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = remainder / matrix[j, j]
            else:
                pivot = max(remainder, _MIN_RELATIVE_PIVOT * abs(matrix[i, i]), _MIN_PIVOT)
                matrix[i, i] = math.sqrt(pivot)
                log_determinant += math.log(pivot)
    return log_determinant


@inner
def invert_lower_triangle(matrix: np.ndarray) -> None:
    """Invert the lower triangular `matrix` in place."""
    for i in range(len(matrix)):
        inverse_pivot = 1.0 / matrix[i, i]
        for k in range(i):
            factor = -inverse_pivot * matrix[i, k]
            matrix[i, k] = 0.0
            for j in range(k + 1):
                matrix[i, j] += factor * matrix[k, j]
        matrix[i, i] = inverse_pivot


@inner
def compute_gram_matrix(matrix: np.ndarray) -> None:
    """Replace the lower triangular `matrix` L by the lower triangle of L'L."""
    for i in range(len(matrix)):
        factor = matrix[i, i]
        for j in range(i + 1):
            matrix[i, j] *= factor
        for k in range(i + 1, len(matrix)):
            factor = matrix[k, i]
            for j in range(i + 1):
                matrix[i, j] += factor * matrix[k, j]


@inline
def find_missing_columns(rows: np.ndarray, row: int, missing_columns: np.ndarray) -> int:
    """Write the indices of the NaNs in `rows[row]` to `missing_columns`, and return their count."""
    missing_count = 0
    for column in range(rows.shape[1]):
        if math.isnan(rows[row, column]):
            missing_columns[missing_count] = column
            missing_count += 1
    return missing_count


def allocate_distance_workspace(column_count: int) -> np.ndarray:
    """Return the (entry, lane) scratch array of `compute_observed_distance`.

    It holds `column_count` deviations, then a packed matrix of order `column_count + 1`.
    """
    packed_count = (column_count + 1) * (column_count + 2) // 2
    return simd.allocate_aligned((column_count + packed_count, simd.WIDTH))


@inline
def compute_observed_distance(
    rows: np.ndarray,
    row: int,
    missing_columns: np.ndarray,
    missing_count: int,
    mean: np.ndarray,
    precision: np.ndarray,
    block: int,
    workspace: np.ndarray,
) -> tuple[Lanes, Lanes]:
    """Compute the squared Mahalanobis distance of the observed `rows[row]` from a `block` of slots.

    `missing_columns` and `missing_count` come from `find_missing_columns`. `mean` is (block,
    column, lane) and `precision` is (block, packed entry, lane). `workspace` is overwritten.

    Returns the squared distances, and the terms to add to the log determinants of the scale
    matrices to get those of their observed submatrices.
    """
    column_count = rows.shape[1]
    zero = simd.broadcast(0.0)
    for i in range(column_count):
        value = rows[row, i]
        store(workspace, (i,), zero if math.isnan(value) else value - load(mean, (block, i)))

    squared_distance = zero
    for i in range(column_count % 4):
        squared_distance += _compute_row_term(precision, block, workspace, i, 0, zero)
    # Unrolled over four matrix rows, which reuse each load and have independent accumulators.
    for i in range(column_count % 4, column_count, 4):
        sum_0 = sum_1 = sum_2 = sum_3 = zero
        for j in range(i):
            deviation = load(workspace, (j,))
            sum_0 += load(precision, (block, get_packed_index(i, 0) + j)) * deviation
            sum_1 += load(precision, (block, get_packed_index(i + 1, 0) + j)) * deviation
            sum_2 += load(precision, (block, get_packed_index(i + 2, 0) + j)) * deviation
            sum_3 += load(precision, (block, get_packed_index(i + 3, 0) + j)) * deviation
        squared_distance += _compute_row_term(precision, block, workspace, i, i, sum_0)
        squared_distance += _compute_row_term(precision, block, workspace, i + 1, i, sum_1)
        squared_distance += _compute_row_term(precision, block, workspace, i + 2, i, sum_2)
        squared_distance += _compute_row_term(precision, block, workspace, i + 3, i, sum_3)
    if missing_count == 0:
        return squared_distance, simd.broadcast(0.0)

    distance_reduction, log_determinant_correction = _eliminate_missing_columns(
        missing_columns, missing_count, precision, block, workspace, column_count
    )
    return simd.maximum(squared_distance - distance_reduction, 0.0), log_determinant_correction


@inline
def _compute_row_term(
    precision: np.ndarray, block: int, deviations: np.ndarray, i: int, start: int, cross_sum: Lanes
) -> Lanes:
    """Return the contribution of row `i` of the packed `precision` to the quadratic form.

    `cross_sum` is that row's dot product with the `deviations` before index `start`.
    """
    row_start = get_packed_index(i, 0)
    deviation = load(deviations, (i,))
    for j in range(start, i):
        cross_sum += load(precision, (block, row_start + j)) * load(deviations, (j,))
    return deviation * (cross_sum + cross_sum + load(precision, (block, row_start + i)) * deviation)


@inner
def _eliminate_missing_columns(
    missing_columns: np.ndarray,
    missing_count: int,
    precision: np.ndarray,
    block: int,
    workspace: np.ndarray,
    column_count: int,
) -> tuple[Lanes, Lanes]:
    """Marginalize the missing columns by a Schur complement of `precision`.

    `workspace[:column_count]` holds the deviations, with zeros where missing. The rest receives the
    packed precision of the missing columns after Gaussian elimination, with the right-hand side
    (precision times deviations) as an extra row. Imputation back-substitutes through it.

    Returns the reduction of the squared distance, and the log determinant of that submatrix.
    """
    matrix_start = column_count
    right_side_start = matrix_start + get_packed_index(missing_count, 0)
    for i in range(missing_count):
        right_side = simd.broadcast(0.0)
        for column in range(column_count):
            entry = get_packed_index(missing_columns[i], column)
            right_side += load(precision, (block, entry)) * load(workspace, (column,))
        store(workspace, (right_side_start + i,), right_side)
        for j in range(i + 1):
            entry = get_packed_index(missing_columns[i], missing_columns[j])
            target = (matrix_start + get_packed_index(i, j),)
            store(workspace, target, load(precision, (block, entry)))

    distance_reduction = log_determinant = simd.broadcast(0.0)
    for i in range(missing_count):
        pivot = simd.maximum(load(workspace, (matrix_start + get_packed_index(i, i),)), _MIN_PIVOT)
        inverse_pivot = 1.0 / pivot
        right_side = load(workspace, (right_side_start + i,))
        distance_reduction += right_side * right_side * inverse_pivot
        log_determinant += simd.log(pivot)
        for j in range(i + 1, missing_count + 1):
            multiplier = load(workspace, (matrix_start + get_packed_index(j, i),)) * inverse_pivot
            for k in range(i + 1, j + 1):
                target = (matrix_start + get_packed_index(j, k),)
                source = (matrix_start + get_packed_index(k, i),)
                reduced = load(workspace, target) - multiplier * load(workspace, source)
                store(workspace, target, reduced)
    return distance_reduction, log_determinant
