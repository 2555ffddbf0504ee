"""Detection of the populations that are not identifiable in a group because of missing columns."""

import numpy as np

from sklearn_bpd._input.table import POOLED, Table
from sklearn_bpd._results.predictor import Predictor

# A column is missing in a group if its observed fraction is lower, relative to the highest group's.
_MIN_OBSERVED_RATIO = 0.1
# A population is unidentifiable if masking those columns exchanges a larger fraction of its rows
# with other populations.
_MAX_REASSIGNED_FRACTION = 0.2


def find_unidentifiable_populations(
    predictor: Predictor, table: Table, row_groups: np.ndarray
) -> np.ndarray:
    """Return a mask of the populations whose identification needs columns missing in a group.

    The predictions for the other groups' rows of `table` are compared with and without those
    columns. `row_groups` has each row's group index.
    """
    populations = predictor.populations
    groups = np.unique(row_groups)
    is_observed = np.hstack(
        [~np.isnan(table.numeric), table.categorical >= 0, ~np.isnan(table.counts)]
    )
    observed_fractions = np.array(
        [is_observed[row_groups == group].mean(axis=0) for group in groups]
    )
    missing_masks = observed_fractions < _MIN_OBSERVED_RATIO * observed_fractions.max(axis=0)

    is_unidentifiable = np.zeros(populations.max() + 1, dtype=bool)
    for group, is_missing in zip(groups, missing_masks, strict=True):
        if not is_missing.any():
            continue
        other_rows = table.take_rows(row_groups != group)
        pooled_sample = np.full(len(other_rows), POOLED)
        unmasked_table = Table(
            other_rows.numeric, other_rows.categorical, other_rows.counts, pooled_sample
        )
        masked_table = _mask_columns(unmasked_table, is_missing)
        unmasked_probabilities = predictor.predict_cluster_probabilities(
            unmasked_table, populations
        )
        masked_probabilities = predictor.predict_cluster_probabilities(masked_table, populations)
        # An exchange counts twice: once for the row that leaves, and once for the one that enters.
        total_changes = np.abs(masked_probabilities - unmasked_probabilities).sum(axis=0)
        population_sizes = unmasked_probabilities.sum(axis=0)
        is_unidentifiable |= total_changes > 2 * _MAX_REASSIGNED_FRACTION * population_sizes
    return is_unidentifiable


def _mask_columns(table: Table, is_masked: np.ndarray) -> Table:
    """Return `table` with missing values in the columns where `is_masked` is true.

    `is_masked` covers the numeric, the categorical and the count columns, in that order.
    """
    block_starts = np.cumsum([table.numeric.shape[1], table.categorical.shape[1]])
    numeric_mask, categorical_mask, count_mask = np.split(is_masked, block_starts)
    return Table(
        np.where(numeric_mask, np.nan, table.numeric),
        np.where(categorical_mask, -1, table.categorical),
        np.where(count_mask, np.nan, table.counts),
        table.sample,
    )
