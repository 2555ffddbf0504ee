"""A lower bound on the total variation distance between two groups, from held-out classification.

Youden's J statistic of any classifier, its true positive rate minus its false positive rate, is at
most the total variation distance in expectation.
"""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from sklearn_bpd._comparison.marginals import BIN_COUNT

_TREE_COUNT = 24
_MAX_TREE_DEPTH = 3
_LEARNING_RATE = 0.5
# In rows. It shrinks the values of the trees' leaves, and the target encoding of levels.
_L2_PENALTY = 2.0
# Bounds the training rows in a leaf of a tree.
_MIN_LEAF_ROW_COUNT = 5
# Bounds the training rows of each group in each fold.
_MIN_TRAINING_ROW_COUNT = 5
# About sqrt(2 / pi), the expected absolute value of a standard normal variable.
_HALF_NORMAL_MEAN = 0.8


def cross_validate_youden_index(
    binned_rows: np.ndarray,
    is_second_group: np.ndarray,
    is_first_fold: np.ndarray,
    measured_column_count: int,
) -> tuple[float, float]:
    """Return the larger Youden's J of two classifiers, and its standard error.

    The classifiers are the histogram of the most discriminative column, and gradient-boosted trees.
    They predict `is_second_group` from `binned_rows` (row, column), in a two-fold cross-validation
    that `is_first_fold` defines. The columns after `measured_column_count` are categorical. Both
    results are 0 if a fold has too few rows of a group.
    """
    predictions = np.zeros((2, len(binned_rows)), dtype=bool)
    for is_training in (is_first_fold, ~is_first_fold):
        group_sizes = np.bincount(is_second_group[is_training], minlength=2)
        if group_sizes.min() < _MIN_TRAINING_ROW_COUNT or is_training.all():
            return 0.0, 0.0
        # The groups have equal total weight, and the mean weight of a training row is 1.
        signed_fractions = np.where(is_second_group, 1 / group_sizes[1], -1 / group_sizes[0])
        signed_weights = is_training * signed_fractions * group_sizes.mean()
        bins = _encode_levels(binned_rows, signed_weights, measured_column_count)
        is_held_out = ~is_training
        predictions[0, is_held_out] = _predict_with_histogram(bins, signed_weights)[is_held_out]
        predictions[1, is_held_out] = _predict_with_trees(bins, signed_weights)[is_held_out]

    true_positive_rates = predictions[:, is_second_group].mean(axis=1)
    false_positive_rates = predictions[:, ~is_second_group].mean(axis=1)
    youden_indices = true_positive_rates - false_positive_rates
    variances = true_positive_rates * (1 - true_positive_rates) / np.sum(is_second_group)
    variances += false_positive_rates * (1 - false_positive_rates) / np.sum(~is_second_group)
    best_classifier = youden_indices.argmax()
    return float(youden_indices[best_classifier]), float(np.sqrt(variances[best_classifier]))


def _encode_levels(
    binned_rows: np.ndarray, signed_weights: np.ndarray, measured_column_count: int
) -> np.ndarray:
    """Return (column, row) bins from 0 to `BIN_COUNT`, with levels ranked by target encoding.

    `signed_weights` is negative in the first group, positive in the second, and 0 if held out.
    """
    bins = np.array(binned_rows.T, order="C")
    for codes in bins[measured_column_count:]:
        level_weights = np.bincount(codes, np.abs(signed_weights))
        target_means = np.bincount(codes, signed_weights) / (level_weights + _L2_PENALTY)
        level_ranks = np.argsort(np.argsort(target_means, kind="stable"))
        level_bins = level_ranks * (BIN_COUNT + 1) // len(target_means)
        codes[:] = level_bins[codes]
    return bins


def _predict_with_histogram(bins: np.ndarray, signed_weights: np.ndarray) -> np.ndarray:
    """Return whether the second group dominates each row's bin of the most discriminative column.

    `bins` and `signed_weights` are as in `_encode_levels`.
    """
    coarse_bins = (bins + 1) // 2
    differences = np.array(
        [np.bincount(column, signed_weights, BIN_COUNT) for column in coarse_bins]
    )
    standard_errors = np.sqrt(
        [np.bincount(column, signed_weights**2, BIN_COUNT) for column in coarse_bins]
    )
    debiased_distances = np.sum(np.abs(differences) - _HALF_NORMAL_MEAN * standard_errors, axis=1)
    best_column = debiased_distances.argmax()
    return differences[best_column, coarse_bins[best_column]] > 0


def _predict_with_trees(bins: np.ndarray, signed_weights: np.ndarray) -> np.ndarray:
    """Return whether gradient-boosted trees assign each row to the second group.

    `bins` and `signed_weights` are as in `_encode_levels`.
    """
    classifier = HistGradientBoostingClassifier(
        learning_rate=_LEARNING_RATE,
        max_iter=_TREE_COUNT,
        max_depth=_MAX_TREE_DEPTH,
        min_samples_leaf=_MIN_LEAF_ROW_COUNT,
        l2_regularization=_L2_PENALTY,
        early_stopping=False,
        random_state=0,
    )
    is_training = signed_weights != 0
    training_weights = signed_weights[is_training]
    # The table is small, and OpenMP threads are far slower than one if they compete for cores.
    with threadpool_limits(1, user_api="openmp"):
        classifier.fit(
            bins.T[is_training], training_weights > 0, sample_weight=np.abs(training_weights)
        )
        return classifier.predict(bins.T)
