"""The search for exact and rounded affine relations among standardized columns.

A relation is an array with an intercept, then one slope for each column.
"""

from collections.abc import Iterator

import numpy as np

from sklearn_bpd._preprocessing.row_order import select_order_invariant_rows
from sklearn_bpd._utils.batching import iterate_batches
from sklearn_bpd._utils.scaling import EPSILON

# A relation needs this many more rows than coefficients. Otherwise it may be a coincidence.
MIN_RESIDUAL_DOF = 10
# Bounds the residual variance of an exact relation in the rows that it is fitted to.
_MAX_RESIDUAL_VARIANCE = 1e-8
# Bounds its mean squared relative error in all rows.
_MAX_VALIDATION_ERROR = 10 * _MAX_RESIDUAL_VARIANCE
# Smaller coefficients of an exact relation are set to zero.
_MIN_EXACT_COEFFICIENT = 1e-5
# In the Gram matrix, a row is scaled down to at most this mean square.
_MAX_ROW_MEAN_SQUARE = 9
# Bounds the standardized values from which covariances are computed.
_MAX_ABSOLUTE_VALUE = 1e6
# Pairwise correlations are computed on a subsample of about this many elements at most.
_MAX_CORRELATION_ELEMENT_COUNT = 1 << 20
# Two columns with a larger squared correlation are tested for an exact relation.
_MIN_SQUARED_CORRELATION = 0.9999
# Rounded relations are fitted to a subsample of at most this many rows.
_MAX_ROUNDED_ROW_COUNT = 5000
# A column is coarse if it has at least this many rows per distinct value.
_MIN_ROWS_PER_VALUE = 3
# The variance inflation factor of a rounded relation: it explains 99% of its column's variance.
_MIN_INFLATION_FACTOR = 100.0
# Columns with a smaller standardized slope are excluded from a rounded relation.
_MIN_ROUNDED_SLOPE = 0.03


def list_candidate_column_sets(standardized: np.ndarray) -> list[np.ndarray]:
    """Return sets of column indices of `standardized` to search for exact relations.

    These are nested sets of the columns with the fewest missing values, then the pairs of almost
    perfectly correlated columns. Each set is sorted by the number of missing values.
    """
    is_observed = ~np.isnan(standardized)
    order = np.argsort(-is_observed.sum(axis=0), kind="stable")
    if is_observed.all():
        return [order]
    # A set ends wherever the next column would take the complete rows past another halving.
    complete_counts = np.logical_and.accumulate(is_observed[:, order], axis=1).sum(axis=0)
    halving_counts = np.ceil(np.log2(len(standardized) / (complete_counts + EPSILON)))
    last_indices = np.flatnonzero(np.diff(halving_counts, append=np.inf))
    nested_sets = [order[: last_index + 1] for last_index in last_indices]

    stride = 1 + standardized.size // _MAX_CORRELATION_ELEMENT_COUNT
    return nested_sets + list(order[_find_collinear_pairs(standardized[::stride, order])])


def iterate_exact_relations(standardized: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index and relation of each column that is an affine function of earlier ones.

    Only the complete rows of `standardized` are used.
    """
    gram, row_count = _compute_gram_matrix(standardized)
    # Index 0 is the intercept. Each pivot of the elimination is a residual sum of squares.
    residual_gram = gram.copy()
    is_independent = np.ones(len(gram), dtype=bool)
    for index in range(len(gram)):
        if is_independent[:index].sum() + MIN_RESIDUAL_DOF > row_count:
            break
        pivot = residual_gram[index, index]
        is_independent[index] = index == 0 or pivot > _MAX_RESIDUAL_VARIANCE * row_count
        if is_independent[index]:
            remaining = slice(index, None)
            residual_gram[remaining, remaining] -= np.outer(
                residual_gram[remaining, index], residual_gram[index, remaining] / pivot
            )
        else:
            basis = np.flatnonzero(is_independent[:index])
            relation = np.zeros(len(gram))
            relation[basis] = np.linalg.solve(gram[np.ix_(basis, basis)], gram[basis, index])
            yield index - 1, np.where(np.abs(relation) > _MIN_EXACT_COEFFICIENT, relation, 0.0)


def is_relation_satisfied(standardized: np.ndarray, column: int, relation: np.ndarray) -> bool:
    """Return whether `relation` reproduces `column` in the rows where its columns are observed."""
    predictors = np.flatnonzero(relation[1:])
    terms = standardized[:, predictors] * relation[1 + predictors]
    residuals = standardized[:, column] - relation[0] - terms.sum(axis=1)
    relative_errors = residuals / (1 + np.abs(terms).sum(axis=1))
    mean_squared_error = np.nanmean(np.minimum(np.abs(relative_errors), 1.0) ** 2)
    return bool(mean_squared_error <= _MAX_VALIDATION_ERROR)


def find_rounded_relation(
    standardized: np.ndarray, is_basis: np.ndarray
) -> tuple[int, np.ndarray] | None:
    """Return a column that is a rounded affine function of coarse columns, and its relation.

    Only the columns in the mask `is_basis` are searched, and None means that there is no such
    column. Dequantizing it along with its predictors would produce a lattice of spurious clusters.
    """
    coarse_columns, rows = _subsample_coarse_columns(standardized, is_basis)
    coarse_count = len(coarse_columns)
    if coarse_count < 2 or len(rows) < coarse_count + MIN_RESIDUAL_DOF:
        return None
    covariance = np.cov(rows.T)
    ridge = EPSILON * (1 + covariance.max())
    precision = np.linalg.inv(covariance + ridge * np.eye(coarse_count))
    inflation_factors = np.diag(precision) * np.diag(covariance)
    candidates = np.flatnonzero(inflation_factors >= _MIN_INFLATION_FACTOR)

    # The derived column is the one with the smallest spacing, and its values are unevenly spaced.
    spacings = np.diff(np.sort(rows[:, candidates], axis=0), axis=0)
    min_spacings = spacings.min(axis=0, initial=np.inf, where=spacings > 0)
    for target in candidates[np.argsort(min_spacings)]:
        slopes = -precision[target] / precision[target, target]
        predictors = np.setdiff1d(np.flatnonzero(np.abs(slopes) > _MIN_ROUNDED_SLOPE), target)
        predictor_columns = coarse_columns[predictors]
        target_column = int(coarse_columns[target])
        if len(predictors) and _is_functionally_dependent(
            standardized[:, predictor_columns], standardized[:, target_column]
        ):
            design_matrix = np.column_stack([np.ones(len(rows)), rows[:, predictors]])
            solution = np.linalg.lstsq(design_matrix, rows[:, target])[0]
            relation = np.zeros(1 + standardized.shape[1])
            relation[np.append(0, 1 + predictor_columns)] = solution
            return target_column, relation
    return None


def _find_collinear_pairs(standardized: np.ndarray) -> np.ndarray:
    """Return the (pair, 2) indices of the almost perfectly correlated columns of `standardized`.

    Each correlation uses the rows in which both columns are observed.
    """
    values = np.clip(standardized, -_MAX_ABSOLUTE_VALUE, _MAX_ABSOLUTE_VALUE)
    observed_indicators = 1.0 - np.isnan(values)
    values = np.nan_to_num(values)
    row_counts = observed_indicators.T @ observed_indicators
    sums = values.T @ observed_indicators
    # Both are multiplied by the squared row counts, which cancel in the correlation.
    variances = row_counts * ((values**2).T @ observed_indicators) - sums**2
    covariances = row_counts * (values.T @ values) - sums * sums.T
    is_collinear = covariances**2 > _MIN_SQUARED_CORRELATION * variances * variances.T
    return np.argwhere(np.triu(is_collinear & (row_counts > MIN_RESIDUAL_DOF), 1))


def _compute_gram_matrix(standardized: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the Gram matrix of an intercept and `standardized`, and the number of complete rows.

    Incomplete rows are ignored. Rows with a large norm are scaled down, which preserves exact
    relations and prevents outliers from dominating.
    """
    term_count = 1 + standardized.shape[1]
    gram = np.zeros((term_count, term_count))
    complete_count = 0
    for batch in iterate_batches(len(standardized), term_count):
        rows = standardized[batch]
        squared_norms = np.einsum("ij,ij->i", rows, rows)
        is_complete = np.isfinite(squared_norms)
        design_matrix = np.column_stack([np.ones(len(rows)), rows])[is_complete]
        norm_ratios = squared_norms[is_complete] / (_MAX_ROW_MEAN_SQUARE * term_count)
        design_matrix /= np.sqrt(np.maximum(norm_ratios, 1))[:, None]
        gram += design_matrix.T @ design_matrix
        complete_count += len(design_matrix)
    return gram, complete_count


def _subsample_coarse_columns(
    standardized: np.ndarray, is_basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the coarse columns in `is_basis`, and their complete rows."""
    stride = 1 + len(standardized) // _MAX_ROUNDED_ROW_COUNT
    rows = standardized
    if stride > 1:
        rows = standardized[select_order_invariant_rows(standardized, stride)]
    distinct_counts = 1 + np.sum(np.diff(np.sort(rows, axis=0), axis=0) > 0, axis=0)
    coarse_columns = np.flatnonzero(is_basis & (_MIN_ROWS_PER_VALUE * distinct_counts <= len(rows)))
    rows = rows[:, coarse_columns]
    complete_rows = rows[~np.isnan(rows).any(axis=1)]
    return coarse_columns, complete_rows.clip(-_MAX_ABSOLUTE_VALUE, _MAX_ABSOLUTE_VALUE)


def _is_functionally_dependent(predictors: np.ndarray, target: np.ndarray) -> bool:
    """Return whether most rows repeat earlier `predictors`, and always with the same `target`."""
    order = np.lexsort(predictors.T)
    is_repeated = (np.diff(predictors[order], axis=0) == 0).all(axis=1)
    differences = np.diff(target[order])[is_repeated]
    # A missing target gives a NaN difference, which is neither a match nor a conflict.
    match_count = np.sum(differences == 0)
    has_conflict = (np.abs(differences) > 0).any()
    return bool(match_count > len(target) / 2 and not has_conflict)
