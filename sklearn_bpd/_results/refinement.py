"""Refinement of a mixture that was fitted to jittered rows, to one distribution per component.

The decision boundaries of the draws depend on the realized jitter. A few EM iterations on the
unjittered rows, with the jitter's variance as a covariance floor, make them independent of the
seed.
"""

import numpy as np
from scipy.sparse import csr_array

from sklearn_bpd._clustering.draws import MonitoredRows
from sklearn_bpd._model.likelihoods.interface import PredictiveParameters
from sklearn_bpd._preprocessing.subsample import Subsample
from sklearn_bpd._results.em import (
    compute_responsibilities,
    estimate_random_effects,
    estimate_weights,
)
from sklearn_bpd._results.mixture import Mixture

# The number of times that EM updates the parameters.
_EM_ITERATION_COUNT = 8
# At full jitter strength, a covariance is shrunk toward the pooled one by this fraction. That keeps
# a wide component from growing around its neighbors.
_COVARIANCE_SHRINKAGE = 0.7
# This multiple of the jitter's variance is added to each component's variances.
_VARIANCE_FLOOR_FACTOR = 1.25
# A sample's weights are shrunk toward the pooled weights with this many pseudo-counts.
_PRIOR_ROW_COUNT = 100.0
# The degrees of freedom of the refined Student t distributions.
_DEGREES_OF_FREEDOM = 60.0
# A row with at most this weighted responsibility is left out of a component's mean and scatter.
_MIN_RESPONSIBILITY = 1e-3
# Added to each component's expected row count, to keep it positive.
_MIN_COMPONENT_SIZE = 1e-9


def refine_mixture(
    mixture: Mixture, rows: np.ndarray, monitored: MonitoredRows, subsample: Subsample
) -> Mixture:
    """Return a mixture with one distribution for each component of `mixture`, refitted by EM.

    `rows` are the encoded `monitored` rows without the jitter that `subsample` describes. Only the
    weights and the parameters of the continuous columns are refitted.
    """
    component_count = mixture.component_count
    sample_count = mixture.sample_count
    parameters = _select_dominant_distributions(mixture)
    parameters["draw"] = np.zeros(component_count + 1, dtype=np.int64)
    novel_weight = mixture.pooled_joint_weights[:, -1].sum()
    standardized = rows[:, : len(subsample.jitter_std)]
    row_weights = monitored.row_weights / monitored.row_weights.mean()
    sample_matrix = _build_sample_matrix(monitored.sample, np.ones(len(rows)), sample_count)

    for _ in range(_EM_ITERATION_COUNT):
        weighted_densities, _ = mixture.compute_weighted_densities(rows, monitored.sample)
        responsibilities = compute_responsibilities(weighted_densities[:, :-1])
        responsibilities *= row_weights[:, None]
        sizes = responsibilities.sum(axis=0) + _MIN_COMPONENT_SIZE

        scatters = []
        for component in range(component_count):
            members = np.flatnonzero(responsibilities[:, component] > _MIN_RESPONSIBILITY)
            member_weights = responsibilities[members, component]
            residuals = _update_location(
                parameters,
                component,
                standardized[members],
                member_weights,
                monitored.sample[members],
            )
            scatters.append((residuals.T * member_weights) @ residuals)
        _set_covariances(parameters, _estimate_covariances(np.array(scatters), sizes, subsample))

        weights = estimate_weights(
            sample_matrix @ responsibilities, sizes / sizes.sum(), _PRIOR_ROW_COUNT
        )
        parameters["weight"] = np.vstack(
            [(1 - novel_weight) * weights.T, np.full(sample_count, novel_weight)]
        )
        proportions = np.eye(component_count + 1)
        weight_factors = np.ones((sample_count, component_count + 1))
        mixture = Mixture(dict(parameters), proportions, weight_factors, mixture.sample_sizes)
    return mixture


def _select_dominant_distributions(mixture: Mixture) -> PredictiveParameters:
    """Return a copy of the parameters of each component's highest-weight distribution."""
    indices = mixture.pooled_joint_weights.argmax(axis=0)
    parameters = {name: values[indices] for name, values in mixture.predictive_parameters.items()}
    if mixture.has_random_effects:
        parameters["shift_precision"][:] = np.median(
            mixture.predictive_parameters["shift_precision"]
        )
    return parameters


def _build_sample_matrix(
    sample: np.ndarray, row_weights: np.ndarray, sample_count: int
) -> csr_array:
    """Return the (sample, row) matrix that sums rows by `sample`, weighted by `row_weights`."""
    row_count = len(sample)
    return csr_array((row_weights, (sample, np.arange(row_count))), (sample_count, row_count))


def _update_location(
    parameters: PredictiveParameters,
    component: int,
    standardized: np.ndarray,
    responsibilities: np.ndarray,
    sample: np.ndarray,
) -> np.ndarray:
    """Update the mean and the random effects of `component` in `parameters`, in place.

    `standardized` has its (row, continuous column) values, and `responsibilities` and `sample` are
    (row,) arrays. A missing value is imputed with the previous mean. Return the rows' residuals.
    """
    residuals = np.nan_to_num(standardized - parameters["mean"][component])
    mean_change = responsibilities @ residuals / (responsibilities.sum() + 1)
    parameters["mean"][component] += mean_change
    residuals -= mean_change
    if "shift" in parameters:
        sample_matrix = _build_sample_matrix(sample, responsibilities, parameters["shift"].shape[1])
        parameters["shift"][component] = estimate_random_effects(
            sample_matrix @ residuals,
            sample_matrix.sum(axis=1)[:, None],
            parameters["shift_precision"][component],
        )
        residuals -= parameters["shift"][component, sample]
    return residuals


def _estimate_covariances(
    scatters: np.ndarray, sizes: np.ndarray, subsample: Subsample
) -> np.ndarray:
    """Return regularized covariances for the (component, column, column) `scatters`.

    `sizes` has each component's expected row count, and `subsample` describes the jitter.
    """
    pooled_covariance = scatters.sum(axis=0) / sizes.sum()
    # The pooled covariance is a prior with one pseudo-count for each column.
    prior_row_count = len(subsample.jitter_std)
    total_counts = (sizes + prior_row_count)[:, None, None]
    covariances = (scatters + prior_row_count * pooled_covariance) / total_counts
    shrinkage = _COVARIANCE_SHRINKAGE * subsample.jitter_strength
    covariance_floor = np.diag(_VARIANCE_FLOOR_FACTOR * subsample.jitter_std**2)
    covariances += shrinkage * (pooled_covariance - covariances) + covariance_floor
    return covariances


def _set_covariances(parameters: PredictiveParameters, covariances: np.ndarray) -> None:
    """Store `covariances` in `parameters`, for all distributions but the last, the base measure."""
    parameters["df"][:-1] = _DEGREES_OF_FREEDOM
    if "precision" in parameters:
        lower_triangle = np.tril_indices(covariances.shape[1])
        parameters["precision"][:-1] = np.linalg.inv(covariances)[:, *lower_triangle]
        parameters["log_determinant"][:-1] = np.linalg.slogdet(covariances).logabsdet
    else:
        parameters["variance"][:-1] = np.diagonal(covariances, axis1=1, axis2=2)
        parameters["inverse_dof"][:-1] = 0.0
