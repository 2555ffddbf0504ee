"""The columns of `summary()`, and the table of `changes()`."""

from typing import Any

import numpy as np
import pandas as pd

from sklearn_bpd._comparison.changes import Changes
from sklearn_bpd._comparison.effect_sizes import compute_effect_sizes
from sklearn_bpd._comparison.p_values import compute_q_values, label_directions, list_group_pairs
from sklearn_bpd._comparison.presence import Presence
from sklearn_bpd._comparison.proportions import Proportions
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.schema import Schema


def compute_weight_columns(
    design: Design, counts: np.ndarray, proportions: Proportions, interval: float
) -> dict[str, Any]:
    """Return the summary's columns of sizes and weights, with intervals at the level `interval`.

    `counts` has the (cluster, group) row counts.
    """
    suffixes = [f"_{name}" for name in design.group_names] or [""]
    lower, upper = proportions.compute_mean_intervals(interval)
    columns = {f"n{suffix}": counts[:, group] for group, suffix in enumerate(suffixes)}
    for group, suffix in enumerate(suffixes):
        columns[f"weight{suffix}"] = proportions.means[:, group]
        columns[f"weight{suffix}_low"] = lower[:, group]
        columns[f"weight{suffix}_high"] = upper[:, group]
    if design.group_count == 2:
        effects = proportions.estimate_effects(interval, include_relative=False)
        columns |= {name: values[:, 0] for name, values in effects.items()}
    return columns


def compute_test_columns(
    schema: Schema, proportions: Proportions, presence: Presence, changes: Changes, fdr: float
) -> dict[str, Any]:
    """Return the summary's columns that compare the groups, at the false discovery rate `fdr`."""
    presence_names = ["p_shared", *(f"p_only_{name}" for name in schema.design.group_names)]
    abundance_p_values = proportions.compute_cluster_p_values()
    abundance_q_values = compute_q_values(abundance_p_values)
    top_differences = proportions.select_top_differences(fdr)
    within_q_values = compute_q_values(changes.compute_cluster_p_values())
    column_names = np.array([str(schema.feature_names[column]) for column in schema.tested_columns])
    changed_columns = changes.find_changed_columns(within_q_values, fdr)
    return dict(zip(presence_names, presence.probabilities.T, strict=True)) | {
        "status": presence.statuses,
        "p_value": abundance_p_values,
        "q_value": abundance_q_values,
        "direction": label_directions(top_differences, abundance_q_values, fdr),
        "q_within": within_q_values,
        "changed_columns": [", ".join(column_names[indices]) for indices in changed_columns],
    }


def build_changes_table(
    schema: Schema, changes: Changes, cluster: int | None, interval: float
) -> pd.DataFrame:
    """Return a row for each column: its change within `cluster`, or overall if that is None.

    The rows are sorted by decreasing effect size. `interval` is the level of the intervals.
    """
    design = schema.design
    statistics = changes.statistics
    cluster_indicators = changes.cluster_indicators
    if cluster is not None:
        cluster_indicators = cluster_indicators[:, [cluster]]
    ranking = changes.rank_columns(cluster)
    effect_sizes = compute_effect_sizes(
        statistics, cluster_indicators, ranking.pair_indices, interval
    )
    column_levels: list[list[Any]] = [[]] * statistics.measured_column_count + schema.levels
    level_labels = [
        None if level_index < 0 else levels[level_index]
        for levels, level_index in zip(column_levels, effect_sizes.pop("level"), strict=True)
    ]
    columns = {
        "effect": ranking.effects,
        "p_value": ranking.p_values,
        "q_value": ranking.q_values,
        **effect_sizes,
        "level": pd.array(level_labels, object),
    }
    if design.group_count > 2:
        first, second = list_group_pairs(design.group_count)
        group_labels = design.get_labels("group")
        columns["group"] = group_labels[second[ranking.pair_indices]]
        columns["against"] = group_labels[first[ranking.pair_indices]]
    column_names = [schema.feature_names[column] for column in schema.tested_columns]
    table = pd.DataFrame(columns, pd.Index(column_names, name="column", tupleize_cols=False))
    return table.iloc[np.lexsort([np.array(schema.tested_columns), -ranking.effects])]
