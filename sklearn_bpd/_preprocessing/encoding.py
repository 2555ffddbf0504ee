"""The map between a table and the single float array that a likelihood reads."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from sklearn_bpd._input.table import Table
from sklearn_bpd._preprocessing.numeric import NumericEncoding
from sklearn_bpd._preprocessing.redundancy import find_original_columns

# Bounds the indicator covariates for the samples, and for each categorical column.
_MAX_INDICATOR_COUNT = 12


@dataclass(frozen=True, eq=False)
class Encoding:
    """An encoded row has the continuous values, the binary and category codes, then the counts."""

    numeric: NumericEncoding
    modeled_categorical_columns: (
        np.ndarray
    )  # the indices of the categorical columns that are modeled
    level_counts: np.ndarray  # of the binary columns, then of the modeled categorical columns
    original_columns: (
        np.ndarray
    )  # for each categorical column, the one that it duplicates, or itself
    code_mappings: list[np.ndarray]  # for each categorical column, its code by the original's code
    count_column_count: int

    @classmethod
    def from_table(cls, table: Table, preprocessing_disabled: bool) -> Encoding:
        """Fit the encoding to the training `table`.

        If `preprocessing_disabled` is set, every numeric column is modeled as continuous.
        """
        numeric = NumericEncoding.from_values(
            table.numeric, preprocessing_disabled, lambda: _build_covariates(table)
        )
        codes = table.categorical
        column_indices = np.arange(codes.shape[1])
        level_counts = codes.max(axis=0) + 1
        count_column_count = table.counts.shape[1]

        # If all columns are categorical, their association is the only structure to cluster by.
        is_all_categorical = len(numeric.continuous_columns) + count_column_count == 0
        original_columns = column_indices if is_all_categorical else find_original_columns(codes)
        code_mappings = []
        for column_index, original_index in enumerate(original_columns):
            # The extra last element is for the missing code, -1.
            code_mapping = np.full(level_counts[original_index] + 1, -1, dtype=np.int32)
            code_mapping[codes[:, original_index]] = codes[:, column_index]
            code_mappings.append(code_mapping)

        modeled_columns = np.flatnonzero((original_columns == column_indices) & (level_counts > 1))
        modeled_level_counts = np.concatenate(
            [np.full(len(numeric.binary_columns), 2), level_counts[modeled_columns]]
        )
        return cls(
            numeric,
            modeled_columns,
            modeled_level_counts,
            original_columns,
            code_mappings,
            count_column_count,
        )

    @property
    def blocks(self) -> tuple[slice, slice, slice]:
        """The slices of an encoded row that have the continuous values, codes and counts."""
        code_start = len(self.numeric.continuous_columns)
        count_start = code_start + len(self.level_counts)
        count_stop = count_start + self.count_column_count
        return slice(0, code_start), slice(code_start, count_start), slice(count_start, count_stop)

    def shorten_tails(self) -> Encoding:
        """Return a copy with the shorter censored tails that jittered rows use."""
        numeric = replace(
            self.numeric, censoring_limits=self.numeric.censoring_limits.shorten_tails()
        )
        return replace(self, numeric=numeric)

    def encode(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Return the encoded rows of `table` in a new array, and a correction for each row.

        Adding the correction to an encoded row's log density gives that in the user's units.
        """
        rows, log_density_correction, binary_codes = self.numeric.encode(table.numeric)
        self.numeric.censoring_limits.impute_tail_medians(rows)
        if len(self.level_counts) or self.count_column_count:
            codes = table.categorical[:, self.modeled_categorical_columns]
            category_codes = np.where(codes < 0, np.nan, codes)
            rows = np.hstack([rows, binary_codes, category_codes, table.counts])
        return np.ascontiguousarray(rows), log_density_correction

    def decode(self, rows: np.ndarray, sample: np.ndarray, rng: Generator) -> Table:
        """Return a table with every training column, from encoded `rows` without missing values.

        `sample` has each row's sample index. The noise columns are drawn with `rng`.
        """
        standardized, codes, counts = (rows[:, block] for block in self.blocks)
        binary_codes, category_codes = np.hsplit(codes, [len(self.numeric.binary_columns)])
        categorical = np.zeros((len(rows), len(self.original_columns)), dtype=np.int32)
        categorical[:, self.modeled_categorical_columns] = category_codes
        categorical = categorical[:, self.original_columns]
        for column, code_mapping in zip(categorical.T, self.code_mappings, strict=True):
            column[:] = code_mapping[column]
        numeric = self.numeric.decode(standardized, binary_codes, rng)
        return Table(numeric, categorical, counts, sample)

    def compute_split_features(self, rows: np.ndarray) -> np.ndarray:
        """Return encoded `rows` with log-transformed counts, as input to splitting hyperplanes."""
        if not self.count_column_count:
            return rows
        count_start = self.blocks[2].start
        return np.hstack([rows[:, :count_start], np.log1p(rows[:, count_start:])])

    def extract_continuous_features(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """Return the continuous values and log counts of `rows`, and the noise columns of `table`.

        `rows` are the encoded rows of `table`. The noise columns are standardized.
        """
        standardized, _, counts = (rows[:, block] for block in self.blocks)
        noise = self.numeric.noise_distribution
        standardized_noise, _ = noise.scaling.transform(table.numeric[:, noise.columns])
        return np.hstack([standardized, np.log1p(counts), standardized_noise])


def _build_covariates(table: Table) -> np.ndarray:
    """Return the log counts of `table`, and indicators of its most frequent samples and levels."""
    covariates = [np.log1p(table.counts)]
    for codes in (table.sample, *table.categorical.T):
        # Adding 1 makes the missing code, -1, a level.
        level_sizes = np.bincount(codes + 1)
        # One level is omitted, because the other indicators determine it.
        indicator_count = min(np.count_nonzero(level_sizes) - 1, _MAX_INDICATOR_COUNT)
        frequent_levels = np.argsort(-level_sizes, kind="stable")[:indicator_count]
        covariates.append(codes[:, None] + 1 == frequent_levels)
    return np.hstack(covariates)
