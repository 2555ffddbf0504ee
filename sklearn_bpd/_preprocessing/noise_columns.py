"""Noise columns: unimodal columns that are independent of the other columns and of the sample.

Each would add a row to every component's covariance matrix, and enough of them mask any clusters.
So they have one distribution for all components, and are excluded from the sampler.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import bdtrc, betaln, chdtrc, ndtr, ndtri, stdtrit

from sklearn_bpd._preprocessing.row_order import select_order_invariant_rows
from sklearn_bpd._utils.density_minima import find_column_density_minima
from sklearn_bpd._utils.scaling import Scaling, center_columns, interpolate_piecewise_linear

# The model is robust to fewer noise columns than this.
_MIN_NOISE_COLUMN_COUNT = 5
# It is also robust with more rows than this per element of the covariance matrix.
_MAX_ROWS_PER_COVARIANCE_ELEMENT = 10
# Tables with more continuous columns are not tested.
_MAX_COLUMN_COUNT = 2000
# The tests use a subsample of about this many elements at most.
_MAX_TESTED_ELEMENT_COUNT = 2_000_000
# The level of each test. It is liberal, because excluding an informative column is far worse than
# keeping a noise column.
_SIGNIFICANCE_LEVEL = 0.01
# The test for a density minimum uses this multiple of the level.
_DENSITY_MINIMUM_LEVEL_FACTOR = 2.3
# About this fraction of pure noise columns is significant in at least one test at that level.
_FALSE_POSITIVE_RATE = 0.06
# Signed values are bounded by a tanh with this scale, to limit the influence of outliers.
_SIGNED_VALUE_SCALE = 3
# Bounds absolute values, for the same reason.
_MAX_ABSOLUTE_VALUE = 4
# Added to the standard deviation of a variable that may be constant.
_STD_EPSILON = 1e-12
# The degrees of freedom of the Student t distribution of a noise column.
_STUDENT_DOF = 8.0
# The probabilities at which that distribution is matched to the column's quantiles.
_KNOT_PROBABILITIES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_STUDENT_QUANTILES = stdtrit(_STUDENT_DOF, _KNOT_PROBABILITIES)


@dataclass(frozen=True, eq=False)
class NoiseDistribution:
    """The distributions of the noise columns.

    Each is a Student t under a piecewise linear map that matches the column's quantiles.
    """

    columns: np.ndarray  # indices into the numeric block
    scaling: Scaling
    quantiles: np.ndarray  # (column, knot), of the standardized values

    @classmethod
    def from_values(cls, values: np.ndarray, columns: np.ndarray) -> NoiseDistribution:
        """Fit the distributions of the given `columns` of the numeric block `values`."""
        scaling = Scaling.from_values(values[:, columns])
        standardized, _ = scaling.transform(values[:, columns])
        empirical_quantiles = np.reshape(
            [np.nanquantile(column, _KNOT_PROBABILITIES) for column in standardized.T],
            (-1, len(_KNOT_PROBABILITIES)),
        )
        # Shrinkage keeps the quantiles strictly increasing if values are tied.
        quantiles = 0.98 * empirical_quantiles + 0.02 * _STUDENT_QUANTILES
        return cls(columns, scaling, quantiles)

    def compute_log_density(self, values: np.ndarray) -> np.ndarray:
        """Return the log density of the observed noise values in each row of `values`.

        `values` is the full numeric block, and the density is in its units.
        """
        standardized, log_density = self.scaling.transform(values[:, self.columns])
        log_normalizer = -betaln(_STUDENT_DOF / 2, 0.5) - np.log(_STUDENT_DOF) / 2
        for column, knots in zip(standardized.T, self.quantiles, strict=True):
            slopes = np.pad(np.diff(_STUDENT_QUANTILES) / np.diff(knots), 1, constant_values=1)
            log_slopes = np.log(slopes[np.searchsorted(knots, column)])
            t_values = interpolate_piecewise_linear(column, knots, _STUDENT_QUANTILES)
            log_kernel = -(_STUDENT_DOF + 1) / 2 * np.log1p(t_values**2 / _STUDENT_DOF)
            log_density += np.where(np.isnan(column), 0.0, log_normalizer + log_slopes + log_kernel)
        return log_density

    def draw_values(self, row_count: int, rng: Generator) -> np.ndarray:
        """Draw `row_count` rows of the noise columns, in the user's units."""
        standardized = rng.standard_t(_STUDENT_DOF, (row_count, len(self.columns)))
        for column, knots in zip(standardized.T, self.quantiles, strict=True):
            column[:] = interpolate_piecewise_linear(column, _STUDENT_QUANTILES, knots)
        return self.scaling.inverse_transform(standardized)


def is_sensitive_to_noise(row_count: int, column_count: int) -> bool:
    """Return whether `column_count` is large enough, given `row_count`, to test for noise."""
    return (
        _MIN_NOISE_COLUMN_COUNT <= column_count <= _MAX_COLUMN_COUNT
        and row_count <= _MAX_ROWS_PER_COVARIANCE_ELEMENT * column_count**2
    )


def find_noise_columns(values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return a mask of the noise columns among the continuous `values` (row, column).

    `covariates` (row, covariate) encodes the samples and the columns that are not continuous.
    """
    column_count = values.shape[1]
    standardized, _ = Scaling.from_values(values).transform(values)
    rows = select_order_invariant_rows(standardized, 1 + values.size // _MAX_TESTED_ELEMENT_COUNT)
    standardized = standardized[rows]
    p_values = _test_independence(standardized, covariates[rows])

    is_noise = _is_uninformative(standardized, p_values, _SIGNIFICANCE_LEVEL)
    # Among many columns a few are false positives, and alone they would produce spurious clusters.
    count_p_value = bdtrc(np.sum(~is_noise) - 1, column_count, _FALSE_POSITIVE_RATE)
    if count_p_value > _SIGNIFICANCE_LEVEL:
        bonferroni_level = _SIGNIFICANCE_LEVEL / column_count
        if _is_uninformative(standardized, p_values, bonferroni_level).all():
            return np.ones(column_count, dtype=bool)
    return is_noise & (is_noise.sum() >= _MIN_NOISE_COLUMN_COUNT)


def _test_independence(standardized: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return, for each column of `standardized`, the smallest p-value of the correlation tests.

    Its signed and absolute values are tested against those of the other columns, and against
    `covariates`.
    """
    row_count, column_count = standardized.shape
    signed = _compute_z_scores(np.tanh(standardized / _SIGNED_VALUE_SCALE))
    absolute = _compute_z_scores(np.minimum(np.abs(standardized), _MAX_ABSOLUTE_VALUE))
    p_values = []
    pairs = ((signed, signed), (absolute, absolute), (absolute, signed), (signed, absolute))
    for tested, other in pairs:
        statistics = (tested.T @ other) ** 2 / row_count
        np.fill_diagonal(statistics, 0.0)
        p_values.append(_combine_statistics(statistics, column_count - 1))

    covariate_count = covariates.shape[1]
    if covariate_count:
        covariate_z_scores = _compute_z_scores(covariates)
        for tested in (signed, absolute):
            statistics = (tested.T @ covariate_z_scores) ** 2 / row_count
            p_values.append(_combine_statistics(statistics, covariate_count))
    return np.min(p_values, axis=0)


def _is_uninformative(standardized: np.ndarray, p_values: np.ndarray, level: float) -> np.ndarray:
    """Return a mask of the unimodal columns of `standardized` whose `p_values` exceed `level`."""
    min_z_score = -ndtri(_DENSITY_MINIMUM_LEVEL_FACTOR * level)
    minima = find_column_density_minima(standardized, np.ones(len(standardized)), min_z_score)
    is_unimodal = [minimum.density_ratio == 1 for minimum in minima]
    return (p_values > level) & is_unimodal


def _compute_z_scores(values: np.ndarray) -> np.ndarray:
    """Return the columns of `values` with mean 0 and variance 1, and 0 for missing values."""
    deviations = center_columns(values)
    return deviations / (deviations.std(axis=0) + _STD_EPSILON)


def _combine_statistics(statistics: np.ndarray, test_count: int) -> np.ndarray:
    """Return a p-value for each row of `statistics`, which has `test_count` squared z-scores.

    The tests of their maximum and of their sum are combined with a Bonferroni correction.
    """
    max_p_values = 2 * ndtr(-np.sqrt(statistics.max(axis=1))) * test_count
    sum_p_values = chdtrc(test_count, statistics.sum(axis=1))
    return 2 * np.minimum(max_p_values, sum_p_values)
