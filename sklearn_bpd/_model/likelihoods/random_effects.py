"""Random effects of the samples on the component means, for both numeric likelihoods.

In each sample a component's mean is N(μ, Σ / τ) about its overall mean μ, and is integrated out.
The rows of that sample, of total weight W, are then as informative about μ as one row at their mean
with the effective weight h = W τ / (W + τ). A learned τ is log-uniform, from
`compute_min_shift_precision` to `PRECISION_RANGE` times that.

With two samples, a warm-up fixes τ during the first updates:

1. τ starts high. Otherwise two populations that exchange their proportions would be fitted as two
   that exchange their locations.
2. The countdown pauses until the chain contains enough rows to distinguish those two cases.
3. τ is low for the remaining updates, so that the two components of a population whose location
   differs between the samples can merge.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from sklearn_bpd._utils.jit import inline, inner

# The ratio of the upper to the lower bound on a learned τ.
PRECISION_RANGE = 1e6
# Metropolis steps in one update of τ.
_STEP_COUNT = 4
# The initial τ, as a multiple of its lower bound.
INITIAL_PRECISION_FACTOR = 300.0
# τ in the last phase of the warm-up, as a multiple of its lower bound.
_LOW_PRECISION_FACTOR = 2.0
# The warm-up pauses until the chain contains this fraction of the rows.
_WARM_UP_ROW_FRACTION = 0.55
# Bounds the row count to which that fraction applies.
_MAX_WARM_UP_ROW_COUNT = 3000
# The countdown, in updates, at the start of a full warm-up.
_START_COUNTDOWN = 21
# The countdown at which the warm-up pauses.
_PAUSE_COUNTDOWN = 9
# The countdown at which τ is lowered.
_LOW_PRECISION_COUNTDOWN = 7
# Bounds the row count of the tables that get a full warm-up.
_MAX_FULL_WARM_UP_ROW_COUNT = 1000
# Columns of the array that `resample_shift_precision` reads.
SUMMARY_WEIGHT, SUMMARY_DISTANCE = range(2)


def choose_warm_up_length(row_count: int) -> int:
    """Return the number of warm-up updates for a table of `row_count` rows.

    A large table has a short burn-in, and already pauses until its subsample has grown.
    """
    if row_count <= _MAX_FULL_WARM_UP_ROW_COUNT:
        return _START_COUNTDOWN
    return _PAUSE_COUNTDOWN + 1


def compute_min_shift_precision(column_count: int, sample_count: int) -> float:
    """Return the lower bound on a learned τ, for `column_count` columns and `sample_count` samples.

    It allows a distance of about three standard deviations between two samples. Larger random
    effects would merge distinct populations of different samples, an error that is only
    identifiable with more samples.
    """
    return column_count / 5 / (sample_count - 1)


def compute_warm_up_weight(row_count: int, weight_sum: int) -> float:
    """Return the part of `weight_sum`, the total of `row_count` rows, that ends the pause."""
    return _WARM_UP_ROW_FRACTION * weight_sum * min(_MAX_WARM_UP_ROW_COUNT / max(row_count, 1), 1)


@inline
def compute_effective_weight(weight_sum: Any, shift_precision: float) -> Any:
    """Return h for W = `weight_sum`, a scalar or a SIMD vector, and τ = `shift_precision`."""
    return weight_sum * shift_precision / (weight_sum + shift_precision)


@inner
def resample_shift_precision(
    base: np.record, summaries: np.ndarray, dimension: int, rng: Generator
) -> None:
    """Update τ in `base` by Metropolis steps on log τ, or advance the warm-up.

    `summaries` has a row for each nonempty pair of a component and a sample. It holds W, and the
    squared Mahalanobis distance of the sample's mean from μ in `dimension` columns, under drawn
    component parameters.
    """
    if base["learn_shift_precision"] and base["warm_up"]:
        weight_sum = 0.0
        for index in range(len(summaries)):
            weight_sum += summaries[index, SUMMARY_WEIGHT]
        if base["warm_up"] != _PAUSE_COUNTDOWN or weight_sum >= base["warm_up_weight_sum"]:
            base["warm_up"] -= 1
        if base["warm_up"] == _LOW_PRECISION_COUNTDOWN:
            base["shift_precision"] = _LOW_PRECISION_FACTOR * base["min_shift_precision"]
        return

    min_precision = base["min_shift_precision"]
    current_log_density = -np.inf
    # Step 0 only evaluates the current value.
    for step_index in range(1 + _STEP_COUNT if base["learn_shift_precision"] else 0):
        step = rng.standard_normal() * math.exp(1.0 - 4.0 * rng.random()) if step_index else 0.0
        proposal = base["shift_precision"] * math.exp(step)
        if min_precision <= proposal <= PRECISION_RANGE * min_precision:
            log_density = 0.0
            for index in range(len(summaries)):
                weight = compute_effective_weight(summaries[index, SUMMARY_WEIGHT], proposal)
                squared_distance = summaries[index, SUMMARY_DISTANCE]
                log_density += 0.5 * (dimension * math.log(weight) - weight * squared_distance)
            if -rng.standard_exponential() < log_density - current_log_density:
                base["shift_precision"] = proposal
                current_log_density = log_density


def compute_predictive_effects(
    mean: np.ndarray,
    kappa: np.ndarray,
    weight_sums: np.ndarray,
    sample_means: np.ndarray,
    shift_precision: float,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Compute the predictive variance of a new row and its random effect in each sample.

    The posterior `mean` and `kappa` have shape (component, column) or (component, 1).
    `weight_sums` and `sample_means` have a sample axis before the last.

    Returns the predictive covariance as a multiple of Σ, averaged over the samples by weight, and
    a dict of predictive parameters, which is empty without random effects. It holds the (component,
    sample, column) random effects, τ, and the variance ratio of a new sample to that average.
    """
    if weight_sums.shape[1] == 0:
        return 1 + 1 / kappa, {}
    shrinkage = shift_precision / (weight_sums + shift_precision)
    variance_factors = 1 + shrinkage / shift_precision + shrinkage**2 / kappa[:, None]
    # The constant defines the average for a component without rows.
    mean_variance_factor = np.average(variance_factors, axis=1, weights=weight_sums + 1e-9)
    effects = (1 - shrinkage) * (sample_means - mean[:, None])
    return mean_variance_factor, {
        "shift": effects.astype(np.float32),
        "shift_precision": np.full(len(mean), shift_precision),
        "new_sample_inflation": (1 + 1 / shift_precision + 1 / kappa) / mean_variance_factor,
    }
