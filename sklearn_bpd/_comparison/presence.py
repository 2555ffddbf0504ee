"""The groups in which each cluster is present, and the resulting `status` column."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammainc

from sklearn_bpd._comparison.proportions import PRIOR_PSEUDOCOUNT
from sklearn_bpd._input.design import Design

# The posterior probability that is required to report a status, or presence in a subject.
_MIN_PROBABILITY = 0.9
# By default a cluster is always absent where its weight is below this fraction of its maximum,
_MIN_THRESHOLD_RATIO = 0.01
# and always present where its weight is at least this fraction of its maximum.
_MAX_THRESHOLD_RATIO = 0.2
# In between, the threshold is the weight of this many rows, which could be outliers.
_OUTLIER_ROW_COUNT = 3.0
# Labels depend on each group's weights, and so overstate a difference where clusters overlap. A low
# label count implies absence only where the weight is below this fraction of its maximum.
_MAX_ABSENT_WEIGHT_RATIO = 0.6
# A cluster is present in a group if it is present in more than this fraction of the subjects.
_MAX_ABSENT_SUBJECT_FRACTION = 0.1
# The number of presence draws with subjects.
_DRAW_COUNT = 1000


class Presence(NamedTuple):
    """The posterior of the groups in which each cluster is present."""

    draws: np.ndarray  # (draw, cluster, group), boolean
    probabilities: np.ndarray  # (cluster, 1 + group): present in all groups, then only in each
    statuses: np.ndarray  # (cluster,)


def summarize_presence(
    draws: np.ndarray, counts: np.ndarray, is_hidden: np.ndarray, group_names: list[str]
) -> Presence:
    """Summarize the (draw, cluster, group) presence `draws`, given (cluster, group) row `counts`.

    `is_hidden` marks the clusters that are identified by a column that is missing in a group.
    """
    probabilities = classify_presence(draws).mean(axis=0)
    return Presence(draws, probabilities, _label_statuses(draws, counts, is_hidden, group_names))


def draw_presence_without_subjects(
    weight_draws: np.ndarray, counts: np.ndarray, min_weight: float | None
) -> np.ndarray:
    """Return (draw, cluster, group) presence draws for a design without subjects.

    A cluster is present where `weight_draws` is at least `min_weight`. If that is None, presence
    depends mainly on the (cluster, group) label `counts`, so that statuses agree with those counts.
    """
    if min_weight is not None:
        return weight_draws >= min_weight
    rng = np.random.default_rng(0)
    gamma_draws = rng.standard_gamma(counts + PRIOR_PSEUDOCOUNT, weight_draws.shape) + 1e-30
    proportions = gamma_draws / gamma_draws.sum(axis=1, keepdims=True)
    max_proportions = proportions.max(axis=2, keepdims=True)
    has_rows = proportions >= _compute_thresholds(max_proportions, counts.sum(axis=0), None)
    max_weights = weight_draws.max(axis=2, keepdims=True)
    return has_rows | (weight_draws >= _MAX_ABSENT_WEIGHT_RATIO * max_weights)


def draw_presence_with_subjects(
    counts: np.ndarray, mean_proportions: np.ndarray, design: Design, min_weight: float | None
) -> np.ndarray:
    """Return (draw, cluster, group) presence draws for a design with subjects.

    `counts` has shape (cluster, sample), and `mean_proportions` (cluster, group). `min_weight`
    overrides the default threshold.

    A cluster is absent from a group if it is absent from the pooled rows, and nearly no subject has
    it with high probability. It must then occur in the majority of the subjects of every other
    group. Otherwise the draw is inconclusive, and is False in all groups.
    """
    group_indicators = design.group_indicators
    subject_counts = group_indicators.sum(axis=0)
    sample_sizes = counts.sum(axis=0)
    group_sizes = sample_sizes @ group_indicators
    max_proportions = mean_proportions.max(axis=1, keepdims=True)

    rng = np.random.default_rng(0)
    gamma_shapes = counts @ group_indicators + PRIOR_PSEUDOCOUNT
    gamma_draws = rng.standard_gamma(gamma_shapes, (_DRAW_COUNT, *mean_proportions.shape))
    group_thresholds = _compute_thresholds(max_proportions, group_sizes, min_weight)
    is_present = gamma_draws / group_sizes >= group_thresholds

    min_row_counts = sample_sizes * _compute_thresholds(max_proportions, sample_sizes, min_weight)
    is_in_sample = gammainc(counts + PRIOR_PSEUDOCOUNT, min_row_counts) < 1 - _MIN_PROBABILITY
    is_present |= is_in_sample @ group_indicators > _MAX_ABSENT_SUBJECT_FRACTION * subject_counts

    is_in_majority = (counts >= 1) @ group_indicators > subject_counts / 2
    is_conclusive = is_present.all(axis=2) | (is_in_majority | ~is_present).all(axis=2)
    return is_present & is_conclusive[..., None]


def classify_presence(is_present: np.ndarray) -> np.ndarray:
    """Return (..., 1 + group) indicators of presence in all groups, then only in each group.

    `is_present` has shape (..., group).
    """
    is_shared = is_present.all(axis=-1, keepdims=True)
    is_exclusive = is_present & (is_present.sum(axis=-1, keepdims=True) == 1)
    return np.concatenate([is_shared, is_exclusive], axis=-1)


def _compute_thresholds(
    max_weights: np.ndarray, row_counts: np.ndarray, min_weight: float | None
) -> np.ndarray:
    """Return the weight from which a cluster is present in samples with `row_counts` rows.

    It is `min_weight`, or if that is None, relative to the clusters' `max_weights` over groups.
    """
    if min_weight is not None:
        return np.full(np.broadcast(max_weights, row_counts).shape, min_weight)
    outlier_weights = _OUTLIER_ROW_COUNT / np.maximum(row_counts, 1)
    return np.clip(
        outlier_weights, _MIN_THRESHOLD_RATIO * max_weights, _MAX_THRESHOLD_RATIO * max_weights
    )


def _label_statuses(
    draws: np.ndarray, counts: np.ndarray, is_hidden: np.ndarray, group_names: list[str]
) -> np.ndarray:
    """Return "shared", "only <groups>" or "uncertain" for each cluster.

    The arguments are those of `summarize_presence`. A status must follow from the data, not from
    the prior: the cluster has rows where it is present, and at its maximum proportion it would have
    `_OUTLIER_ROW_COUNT` rows where it is absent.
    """
    is_present = draws.mean(axis=0) > 0.5
    group_sizes = counts.sum(axis=0)
    max_proportions = (counts / np.maximum(group_sizes, 1)).max(axis=1, keepdims=True)
    is_detectable = max_proportions * group_sizes >= _OUTLIER_ROW_COUNT
    is_supported = np.where(is_present, counts > 0, is_detectable).all(axis=1)
    is_probable = (draws == is_present).all(axis=2).mean(axis=0) >= _MIN_PROBABILITY
    statuses = [
        "shared" if group_mask.all() else "only " + ", ".join(np.array(group_names)[group_mask])
        for group_mask in is_present
    ]
    is_reported = is_probable & is_supported & is_present.any(axis=1) & ~is_hidden
    return np.where(is_reported, np.array(statuses, dtype=object), "uncertain")
