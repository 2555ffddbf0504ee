"""The factors of the partition probability that are common to the priors.

σ is the discount, θ the concentration, k the component count and (x)_m the rising factorial.
"""

import math

import numpy as np

from sklearn_bpd._utils.jit import inline, inner


@inline
def compute_log_size_factor(discount: float, size: int) -> float:
    """Return log (1 − σ)_(n − 1), the factor of a component with n = `size` rows."""
    return math.lgamma(size - discount) - math.lgamma(1.0 - discount)


@inner
def compute_log_urn_terms(discount: float, total_concentration: float, counts: np.ndarray) -> float:
    """Return the log of ∏ (`total_concentration` + iσ), for 0 < i < k, times all size factors.

    `counts` has shape (slot, sample). Slots with no rows are skipped.
    """
    total = 0.0
    component_count = 0
    for slot in range(len(counts)):
        size = 0
        for sample in range(counts.shape[1]):
            size += counts[slot, sample]
        if size > 0:
            new_component_weight = total_concentration + component_count * discount
            log_weight = math.log(new_component_weight) if component_count else 0.0
            total += math.lgamma(size - discount) + log_weight
            component_count += 1
    return total - component_count * math.lgamma(1.0 - discount)


@inner
def compute_log_sample_factor(concentration: float, row_count: int) -> float:
    """Return −log (θ + 1)_(`row_count` − 1). An empty sample counts as one unobserved row."""
    return math.lgamma(concentration + 1.0) - math.lgamma(concentration + max(row_count, 1))


@inner
def compute_log_eppf(discount: float, concentration: float, counts: np.ndarray) -> float:
    """Return the log Pitman-Yor probability of a partition with `counts` of shape (slot, 1).

    This is the exchangeable partition probability function (EPPF), equation (1) of the paper.
    """
    row_count = 0
    for slot in range(len(counts)):
        row_count += counts[slot, 0]
    log_urn_terms = compute_log_urn_terms(discount, concentration, counts)
    return log_urn_terms + compute_log_sample_factor(concentration, row_count)
