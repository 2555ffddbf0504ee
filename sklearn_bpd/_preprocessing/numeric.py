"""Classification of numeric columns as continuous, binary, redundant, constant or noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sklearn_bpd._preprocessing.censoring import CensoringLimits
from sklearn_bpd._preprocessing.noise_columns import (
    NoiseDistribution,
    find_noise_columns,
    is_sensitive_to_noise,
)
from sklearn_bpd._preprocessing.redundancy import find_linear_basis, impute_from_redundant_columns
from sklearn_bpd._utils.scaling import (
    Scaling,
    estimate_location_scale,
    sort_observed_values,
    standardize_values,
)

# A column with fewer observed values is never treated as binary.
_MIN_BINARY_ROW_COUNT = 10


@dataclass(frozen=True, eq=False)
class NumericEncoding:
    """The encoding of a table's numeric block. The index arrays refer to that block's columns."""

    center: np.ndarray  # of every column; NaN if it has no observed value
    scale: np.ndarray  # of every column; 0 if it is constant
    continuous_columns: np.ndarray  # the indices of the continuous columns
    scaling: Scaling  # of the continuous columns
    censoring_limits: CensoringLimits  # of their standardized values
    binary_columns: np.ndarray  # the indices of the binary columns
    binary_values: np.ndarray  # (2, binary column): the lower and the upper value
    redundant_columns: np.ndarray  # the indices of the redundant columns
    # (1 + basis column, redundant column): the intercepts and slopes, on standardized values.
    redundancy_coefficients: np.ndarray
    noise_distribution: NoiseDistribution

    @classmethod
    def from_values(
        cls,
        values: np.ndarray,
        preprocessing_disabled: bool,
        build_covariates: Callable[[], np.ndarray],
    ) -> NumericEncoding:
        """Fit the encoding to `values` (row, column).

        If `preprocessing_disabled` is set, every column is continuous and is mapped affinely.
        `build_covariates` returns the table's other variables as a (row, covariate) array, and is
        called only if the columns are tested for noise.
        """
        center, scale, is_binary, extremes = _summarize_columns(values)
        if preprocessing_disabled:
            center[np.isnan(center)] = 0.0
            scale[scale == 0] = 1.0
            is_binary[:] = False

        varying_columns = np.flatnonzero(scale)
        # If all columns are binary, their association is the only structure to cluster by.
        if preprocessing_disabled or is_binary[varying_columns].all():
            is_basis = np.ones(len(varying_columns), dtype=bool)
            coefficients = np.zeros((1 + len(varying_columns), 0))
        else:
            is_basis, coefficients = find_linear_basis(
                _standardize_columns(values, varying_columns, center, scale)
            )
        binary_columns = varying_columns[is_basis & is_binary[varying_columns]]
        continuous_columns = varying_columns[is_basis & ~is_binary[varying_columns]]

        is_noise = np.zeros(len(continuous_columns), dtype=bool)
        if not preprocessing_disabled and is_sensitive_to_noise(len(values), len(is_noise)):
            indicators = values[:, binary_columns] == extremes[0, binary_columns]
            covariates = np.hstack([indicators, build_covariates()])
            is_noise = find_noise_columns(values[:, continuous_columns], covariates)
        noise_distribution = NoiseDistribution.from_values(values, continuous_columns[is_noise])
        continuous_columns = continuous_columns[~is_noise]

        scaling = Scaling.from_values(values[:, continuous_columns], preprocessing_disabled)
        # An empty array has no censoring limits.
        limit_rows = values[:0] if preprocessing_disabled else values
        standardized, _ = scaling.transform(limit_rows[:, continuous_columns])
        return cls(
            center=center,
            scale=scale,
            continuous_columns=continuous_columns,
            scaling=scaling,
            censoring_limits=CensoringLimits.from_standardized(standardized),
            binary_columns=binary_columns,
            binary_values=extremes[:, binary_columns],
            redundant_columns=varying_columns[~is_basis],
            redundancy_coefficients=coefficients,
            noise_distribution=noise_distribution,
        )

    @property
    def basis_columns(self) -> np.ndarray:
        """The sorted indices of the columns that are neither constant nor redundant."""
        return np.sort(
            np.concatenate(
                [self.continuous_columns, self.binary_columns, self.noise_distribution.columns]
            )
        )

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Encode `values` (row, column).

        Returns the standardized continuous columns, a correction for each row's log density, and
        the binary codes. The correction is the log Jacobian plus the noise columns' log density.
        """
        if len(self.redundant_columns) and np.isnan(values[:, self.basis_columns]).any():
            values = self._impute_basis_columns(values)
        # A binary code is that of the nearer of the column's two values.
        midpoints = (self.binary_values / 2).sum(axis=0)
        binary_codes = np.heaviside(values[:, self.binary_columns] - midpoints, 0.0)
        continuous_values = values.take(self.continuous_columns, axis=1)
        standardized, log_density_correction = self.scaling.transform(continuous_values)
        if len(self.noise_distribution.columns):
            log_density_correction += self.noise_distribution.compute_log_density(values)
        return standardized, log_density_correction, binary_codes

    def decode(
        self, standardized: np.ndarray, binary_codes: np.ndarray, rng: Generator
    ) -> np.ndarray:
        """Return all numeric columns, from the `standardized` continuous ones and `binary_codes`.

        The noise columns are drawn with `rng`.
        """
        row_count = len(standardized)
        # The constant columns keep this value.
        values = np.tile(self.center, (row_count, 1))
        censored = np.clip(standardized, *self.censoring_limits.value)
        values[:, self.continuous_columns] = self.scaling.inverse_transform(censored)
        values[:, self.binary_columns] = np.where(
            binary_codes, self.binary_values[1], self.binary_values[0]
        )
        values[:, self.noise_distribution.columns] = self.noise_distribution.draw_values(
            row_count, rng
        )
        basis = _standardize_columns(values, self.basis_columns, self.center, self.scale)
        redundant = self.redundancy_coefficients[0] + basis @ self.redundancy_coefficients[1:]
        values[:, self.redundant_columns] += redundant * self.scale[self.redundant_columns]
        return values

    def _impute_basis_columns(self, values: np.ndarray) -> np.ndarray:
        """Return a copy of `values` with the missing values that redundant columns determine."""
        columns = self.basis_columns
        basis = _standardize_columns(values, columns, self.center, self.scale)
        redundant = _standardize_columns(values, self.redundant_columns, self.center, self.scale)
        impute_from_redundant_columns(basis, redundant, self.redundancy_coefficients)
        imputed_values = self.center[columns] + basis * self.scale[columns]
        original_values = values[:, columns]
        result = values.copy()
        result[:, columns] = np.where(np.isnan(original_values), imputed_values, original_values)
        return result


def _summarize_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the center and scale of each column of `values`, a binary mask, and the extremes.

    The extremes (2, column) are the minima and maxima, or 0 with too few rows to be binary.
    """
    column_count = values.shape[1]
    center = np.zeros(column_count)
    scale = np.zeros(column_count)
    is_binary = np.zeros(column_count, dtype=bool)
    extremes = np.zeros((2, column_count))
    for column_index, column in enumerate(values.T):
        sorted_values = sort_observed_values(column)
        center[column_index], scale[column_index] = estimate_location_scale(sorted_values)
        if len(sorted_values) >= _MIN_BINARY_ROW_COUNT:
            is_binary[column_index] = _has_two_values(sorted_values)
            extremes[:, column_index] = sorted_values[[0, -1]]
    return center, scale, is_binary, extremes


def _has_two_values(sorted_values: np.ndarray) -> bool:
    """Return whether `sorted_values` has exactly two distinct values."""
    next_index = np.searchsorted(sorted_values, sorted_values[0], "right")
    return bool(next_index < len(sorted_values) and sorted_values[next_index] == sorted_values[-1])


def _standardize_columns(
    values: np.ndarray, columns: np.ndarray, center: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Return the given `columns` of `values`, standardized by their `center` and `scale`."""
    return standardize_values(values[:, columns], center[columns], scale[columns])
