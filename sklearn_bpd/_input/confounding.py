"""Detecting features that identify the sample, and so confine each cluster to one sample."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from sklearn_bpd._input.column_errors import ColumnErrors
from sklearn_bpd._input.containers import Source
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.table import BlockPositions, Table
from sklearn_bpd._utils.validation import warn_caller

# Bounds the probability that any column that is independent of the samples is reported.
_FAMILYWISE_ERROR_RATE = 1e-3
# The approximate size of the subsample that rules out most columns before the full check.
_SCREENING_ROW_COUNT = 256


def check_confounding(
    source: Source,
    table: Table,
    design: Design,
    positions: BlockPositions,
    declared_positions: set[int],
    errors: ColumnErrors,
) -> None:
    """Check the columns of `table` for confounding with the samples of `design`.

    Record in `errors` each column that is constant within every sample, and warn about categories
    that are nested in the samples. `positions` locates the columns in `source`. Columns in
    `declared_positions` are exempt from the warning and, if there are subjects, from the error.
    """
    if design.sample_count == 1:
        return
    # A Bonferroni correction for the number of columns.
    log_threshold = math.log(source.shape[1] / _FAMILYWISE_ERROR_RATE)
    has_subjects = design.subjects is not None
    if has_subjects:
        unit_name = "sample"
        hint = (
            "Drop it, and pass subject-level variables to compare(covariates=...). To cluster on "
            "it anyway, add it to categorical_features or numeric_features."
        )
    else:
        unit_name = "group"
        hint = "Drop it, or make it the group_column."

    blocks = (table.numeric, table.categorical, table.counts)
    for block, block_positions in zip(blocks, positions, strict=True):
        for block_column in _find_sample_level_columns(block, table.sample, log_threshold):
            position = block_positions[block_column]
            if not (has_subjects and position in declared_positions):
                errors.add_error(
                    position,
                    f"{source.format_column_name(position)} is confounded with the {unit_name}: it "
                    f"is constant within each sample, so no cluster could span samples. {hint}",
                )
    for codes, position in zip(table.categorical.T, positions.categorical, strict=True):
        if position in declared_positions or not errors.is_usable(position):
            continue
        if _is_nested_in_samples(codes, table.sample, log_threshold):
            warn_caller(
                f"{source.format_column_name(position)} is nested in the {unit_name}: none of its "
                "categories occurs in two samples, so few clusters will span samples. Make it the "
                "subject_column if it is a donor, drop it if it is a site or batch, or add it to "
                "categorical_features to keep it."
            )


def _find_sample_level_columns(
    block: np.ndarray, row_samples: np.ndarray, log_threshold: float
) -> Iterator[int]:
    """Yield the indices of the columns of `block` that are constant within each sample.

    `row_samples` has each row's sample. A column is yielded only if a random permutation of its
    values would have this property with a probability below `exp(-log_threshold)`.
    """
    for block_column in _screen_columns(block, row_samples):
        values = _convert_missing_to_nan(block[:, block_column])
        is_observed = ~np.isnan(values)
        values = values[is_observed]
        samples = row_samples[is_observed]
        sample_values = np.full(row_samples.max() + 1, np.nan)
        sample_values[samples] = values
        if not (sample_values[samples] == values).all():
            continue
        rows_per_value = np.unique_counts(values).counts
        samples_per_value = np.unique_counts(sample_values[~np.isnan(sample_values)]).counts
        log_row_permutations = _compute_log_multinomial_coefficient(rows_per_value)
        log_sample_permutations = _compute_log_multinomial_coefficient(samples_per_value)
        if log_row_permutations - log_sample_permutations > log_threshold:
            yield int(block_column)


def _screen_columns(block: np.ndarray, row_samples: np.ndarray) -> np.ndarray:
    """Return the columns of `block` that do not vary within `row_samples` in a row subsample."""
    rows = np.arange(0, len(block), max(len(block) // _SCREENING_ROW_COUNT, 1))
    rows = rows[np.argsort(row_samples[rows], kind="stable")]
    # Halving prevents overflow in the differences.
    differences = np.diff(_convert_missing_to_nan(block[rows]) / 2, axis=0)
    is_same_sample = np.diff(row_samples[rows]) == 0
    varies_within_sample = (np.abs(differences[is_same_sample]) > 0).any(axis=0)
    return np.flatnonzero(~varies_within_sample)


def _is_nested_in_samples(codes: np.ndarray, row_samples: np.ndarray, log_threshold: float) -> bool:
    """Return whether each level in `codes` occurs in only one of `row_samples`.

    The probability of this under a random permutation must also be below `exp(-log_threshold)`.
    """
    is_observed = codes >= 0
    codes = codes[is_observed]
    samples = row_samples[is_observed]
    level_samples = np.zeros(codes.max(initial=0) + 1, dtype=samples.dtype)
    level_samples[codes] = samples
    if not (level_samples[codes] == samples).all():
        return False
    sample_sizes = np.bincount(samples)
    log_nesting_count = len(level_samples) * math.log(np.count_nonzero(sample_sizes) or 1)
    return _compute_log_multinomial_coefficient(sample_sizes) > log_threshold + log_nesting_count


def _compute_log_multinomial_coefficient(counts: np.ndarray) -> float:
    return gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()


def _convert_missing_to_nan(values: np.ndarray) -> np.ndarray:
    """Return float `values` unchanged, and categorical codes with NaN for the code -1."""
    return values if values.dtype.kind == "f" else np.where(values < 0, np.nan, values)
