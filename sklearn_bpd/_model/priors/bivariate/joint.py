"""The joint density of the partition, u and the log odds, and its factors for the MCMC updates.

`counts` has shape (slot, 2) and `log_odds` has shape (slot,). Slots with no rows are skipped.
"""

import math

import numpy as np

from sklearn_bpd._model.priors.bivariate.grid import COARSE_RESOLUTION
from sklearn_bpd._model.priors.bivariate.integrals import compute_jump_moments
from sklearn_bpd._model.priors.bivariate.jumps import compute_log_jump_density
from sklearn_bpd._model.priors.bivariate.state import PriorRecord
from sklearn_bpd._model.priors.partition import (
    compute_log_sample_factor,
    compute_log_size_factor,
    compute_log_urn_terms,
)
from sklearn_bpd._utils.jit import inline, inner


@inline
def compute_unoccupied_shape(prior: PriorRecord, cluster_count: int) -> float:
    """Return 2θ + kσ for k = `cluster_count`: the gamma shape of the unoccupied atoms' mass."""
    return 2.0 * prior["concentration"] + cluster_count * prior["discount"]


@inner
def compute_log_cluster_factor(prior: PriorRecord, n1: int, n2: int) -> float:
    """Return log((1-σ)_(n1+n2-1) m_u(`n1`, `n2`)), a cluster's factor with y integrated out."""
    discount = prior["discount"]
    log_size_factor = compute_log_size_factor(discount, n1 + n2)
    jump = (discount, prior["dependence"], prior["u"], float(n1), float(n2))
    log_moment = compute_jump_moments(jump, COARSE_RESOLUTION)[0]
    return log_size_factor + log_moment - discount * prior["scaled_log_phi"]


@inner
def count_clusters(counts: np.ndarray) -> int:
    """Return the number of slots of `counts` that have rows."""
    cluster_count = 0
    for slot in range(counts.shape[0]):
        if counts[slot, 0] + counts[slot, 1] > 0:
            cluster_count += 1
    return cluster_count


@inner
def compute_log_partition_terms(discount: float, concentration: float, counts: np.ndarray) -> float:
    """Return the terms of the log joint density of `counts` that involve neither u nor Z."""
    row_count_1 = row_count_2 = 0
    for slot in range(len(counts)):
        row_count_1 += counts[slot, 0]
        row_count_2 += counts[slot, 1]
    return (
        compute_log_urn_terms(discount, 2.0 * concentration, counts)
        + compute_log_sample_factor(concentration, row_count_1)
        + compute_log_sample_factor(concentration, row_count_2)
    )


@inner
def compute_log_jump_terms(
    discount: float,
    dependence: float,
    u: float,
    counts: np.ndarray,
    log_odds: np.ndarray,
    scale: float,
    shift: float,
) -> float:
    """Sum log(φ(u) π_u(x) v^n1 (1-v)^n2) over `counts`, at y = `scale * log_odds + shift`."""
    total = 0.0
    log_constant = math.log(dependence + discount)
    for slot in range(counts.shape[0]):
        n1 = float(counts[slot, 0])
        n2 = float(counts[slot, 1])
        if n1 + n2 > 0.0:
            jump = (discount, dependence, u, n1, n2)
            total += log_constant + compute_log_jump_density(jump, scale * log_odds[slot] + shift)
    return total


@inner
def compute_log_joint_density(
    prior: PriorRecord, counts: np.ndarray, log_odds: np.ndarray
) -> float:
    """Return the log density of the partition, u and `log_odds`, given `prior`'s parameters."""
    discount = prior["discount"]
    total = compute_log_partition_terms(discount, prior["concentration"], counts)
    total += compute_log_jump_terms(
        discount, prior["dependence"], prior["u"], counts, log_odds, 1.0, 0.0
    )
    unoccupied_shape = compute_unoccupied_shape(prior, count_clusters(counts))
    return total - unoccupied_shape * prior["scaled_log_phi"] - prior["log_normalizer"]
