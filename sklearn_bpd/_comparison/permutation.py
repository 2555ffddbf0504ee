"""A model-free permutation test of any difference between the groups."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
from scipy.special import gammaln, logsumexp

from sklearn_bpd._comparison.marginals import BIN_COUNT, BIN_SCORES, Marginals
from sklearn_bpd._input.design import Design

# All arrangements are enumerated if there are at most this many.
_MAX_ENUMERATED_COUNT = 2000
# Otherwise this many are drawn at random.
_PERMUTATION_COUNT = 199
# Bounds the features that are products of two columns.
_MAX_PRODUCT_COUNT = 200
# Bounds the columns from which those products are taken.
_MAX_PRODUCT_COLUMN_COUNT = 50
# Bounds the levels of a categorical column that have an indicator feature.
_MAX_LEVEL_COUNT = 20
# A feature is used if at least this many rows differ from its most frequent value.
_MIN_MINORITY_COUNT = 5
# The thresholds of the tail indicators, in bins.
_BIN_THRESHOLDS = BIN_COUNT * np.array([1 / 16, 1 / 4, 1 / 2, 3 / 4, 15 / 16])


def compute_permutation_p_value(
    marginals: Marginals, measured_column_count: int, design: Design
) -> float:
    """Return the p-value from permuting the groups of the binned rows of `marginals`.

    If `design` has subjects, the groups of whole samples are permuted. The columns after
    `measured_column_count` are categorical.
    """
    features = _build_features(np.ascontiguousarray(marginals.binned_rows.T), measured_column_count)
    if design.has_subjects:
        groups = design.sample_group
        # All subjects with one sample are block 0. Every other subject is a separate block.
        has_several_samples = design.subject_sample_counts[design.subject_codes] > 1
        blocks = np.where(has_several_samples, design.subject_codes + 1, 0)
        features = _average_by_label(features, marginals.binned_row_samples, len(groups))
        features -= _average_by_label(features, blocks, int(blocks.max()) + 1)[:, blocks]
    else:
        groups = marginals.binned_row_samples.astype(np.int16)
        blocks = np.zeros(len(groups), dtype=np.intp)
    features -= features.mean(axis=1, keepdims=True)
    variances = np.einsum("fr,fr->f", features, features) / len(groups)
    features /= np.sqrt(variances)[:, None] + 1e-6

    assignments = list_assignments(groups, blocks)
    p_value = _compute_rank_p_value(_sum_between_squares(features, assignments, np.float32(1)))
    if not design.has_subjects or blocks.all():
        return p_value
    return max(p_value, _compute_sign_flip_p_value(features, design))


def _compute_sign_flip_p_value(features: np.ndarray, design: Design) -> float:
    """Return the p-value from flipping the signs of each subject's residuals of `features`.

    `features` has shape (feature, sample). Samples of unequal depth or variance are not
    exchangeable between groups of unequal size, but sign flips keep each variance in its group.
    """
    groups = design.sample_group
    # The center is mainly that of the largest groups, which a small variable group cannot shift.
    sample_weights = np.bincount(groups)[groups] ** 2
    residuals = features - np.average(features, axis=1, weights=sample_weights, keepdims=True)
    signs = _list_signs(len(design.subject_sample_counts))[:, design.subject_codes]
    return _compute_rank_p_value(_sum_between_squares(residuals, groups[None], signs))


def _compute_rank_p_value(chi_squares: np.ndarray) -> float:
    """Return the p-value of the first row of the (arrangement, feature) `chi_squares`."""
    # A mean of Bayes factors has power against one large change, and against many small ones.
    statistics = logsumexp(0.4 * chi_squares, axis=1)
    return float(np.mean(statistics >= statistics[0] - 1e-4))


def _list_signs(subject_count: int) -> np.ndarray:
    """Return (arrangement, subject) signs: all ones, then all other rows or a random subset."""
    if 2**subject_count <= _MAX_ENUMERATED_COUNT:
        return np.array(list(product([1.0, -1.0], repeat=subject_count)))
    signs = np.random.default_rng(0).choice([1.0, -1.0], (_PERMUTATION_COUNT + 1, subject_count))
    signs[0] = 1.0
    return signs


def list_assignments(groups: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Return `groups`, then all its other permutations within `blocks` or a random subset."""
    block_indices = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    log_arrangement_count = sum(
        gammaln(len(indices) + 1) - gammaln(np.bincount(groups[indices]) + 1).sum()
        for indices in block_indices
    )
    if log_arrangement_count > np.log(_MAX_ENUMERATED_COUNT):
        rng = np.random.default_rng(0)
        assignments = np.tile(groups, (_PERMUTATION_COUNT + 1, 1))
        for indices in block_indices:
            assignments[1:, indices] = rng.permuted(assignments[1:, indices], axis=1)
        return assignments
    arrangements = product(*(_enumerate_arrangements(groups[indices]) for indices in block_indices))
    sorted_by_block = np.array([np.concatenate(arrangement) for arrangement in arrangements])
    assignments = sorted_by_block[:, np.argsort(np.concatenate(block_indices))]
    return np.vstack([groups, assignments[(assignments != groups).any(axis=1)]])


def _enumerate_arrangements(labels: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each distinct permutation of `labels` once."""
    other_labels = labels[labels != labels[0]]
    if not len(other_labels):
        yield labels
        return
    for positions in combinations(range(len(labels)), len(other_labels)):
        for arrangement in _enumerate_arrangements(other_labels):
            permuted = np.full_like(labels, labels[0])
            permuted[list(positions)] = arrangement
            yield permuted


def _sum_between_squares(
    features: np.ndarray, assignments: np.ndarray, signs: np.ndarray | np.float32
) -> np.ndarray:
    """Return (arrangement, feature) sums of squares between groups, of `features` times `signs`.

    `features` has shape (feature, n), for n rows or samples. `assignments` and `signs` broadcast to
    (arrangement, n).
    """
    totals = np.zeros((1, len(features)))
    squares = np.zeros((1, len(features)))
    for group, group_size in zip(*np.unique_counts(assignments[0]), strict=True):
        group_sums = ((assignments == group) * signs) @ features.T
        totals = totals + group_sums
        squares = squares + group_sums.astype(float) ** 2 / group_size
    return squares - totals**2 / assignments.shape[1]


def _average_by_label(features: np.ndarray, labels: np.ndarray, label_count: int) -> np.ndarray:
    """Return the (feature, label) means of `features` by `labels`, with 0 for an unused label."""
    sums = np.array([np.bincount(labels, feature, label_count) for feature in features])
    return (sums / np.bincount(labels, minlength=label_count).clip(1)).astype(np.float32)


def _build_features(binned_columns: np.ndarray, measured_column_count: int) -> np.ndarray:
    """Return the (feature, row) test features of `binned_columns` (column, row).

    They are the normal scores of the first `measured_column_count` columns, their squares and
    products, and indicators of tails, missing values and levels.
    """
    row_count = binned_columns.shape[1]
    bins = binned_columns[:measured_column_count]
    indicator_blocks = [bins > threshold for threshold in _BIN_THRESHOLDS]
    indicator_blocks.append(binned_columns == 0)
    for codes in binned_columns[measured_column_count:]:
        frequent_codes = np.argsort(-np.bincount(codes), kind="stable")[:_MAX_LEVEL_COUNT]
        indicator_blocks.append(codes == frequent_codes[:, None])
    indicators = np.vstack(indicator_blocks)

    # A feature that distinguishes only one or two rows would dominate every permutation equally.
    min_minority_count = min(_MIN_MINORITY_COUNT, row_count // 4)
    positive_counts = np.count_nonzero(indicators, axis=1)
    minority_counts = np.minimum(positive_counts, row_count - positive_counts)
    indicators = indicators[minority_counts >= min_minority_count]
    is_variable = [row_count - np.bincount(column).max() >= min_minority_count for column in bins]
    scores = BIN_SCORES[bins[np.array(is_variable, dtype=bool)]]

    first, second = np.tril_indices(min(len(scores), _MAX_PRODUCT_COLUMN_COUNT), -1)
    products = scores[first[:_MAX_PRODUCT_COUNT]] * scores[second[:_MAX_PRODUCT_COUNT]]
    # A constant feature ensures that there is at least one.
    constant = np.zeros((1, row_count))
    return np.vstack([scores, scores**2, products, indicators, constant], dtype=np.float32)
