"""The stages of `fit` that check its arguments or warn about its result."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_bpd._comparison.design_matrix import check_replication
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.target import has_two_values
from sklearn_bpd._preprocessing.duplicates import Replicates
from sklearn_bpd._results.record import Record
from sklearn_bpd._utils.random_state import make_generator
from sklearn_bpd._utils.validation import warn_caller


def select_input_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the subset of the estimator's `parameters` that specifies the columns and groups."""
    suffixes = ("_column", "_features", "_group")
    return {name: value for name, value in parameters.items() if name.endswith(suffixes)}


def check_design(design: Design, y: Any) -> None:
    """Raise ValueError if `design` has too few subjects. Warn if `y` may be group labels."""
    if design.has_subjects and design.has_multiple_groups:
        check_replication(design)
    if design.groups is None and has_two_values(y):
        warn_caller(
            "y has two values but is ignored, so no groups are compared. If it contains the "
            "group labels, call fit(X, sample_group=y)."
        )


def create_generator(random_state: Any) -> np.random.Generator:
    """Return a new generator that is seeded by one draw from `random_state`."""
    # The chains' generators are spawned from a seed, which ignores the state of a user's generator.
    return np.random.default_rng(make_generator(random_state).integers(2**63))


def warn_about_duplicates(replicates: Replicates, row_count: int) -> None:
    """Warn if too many of the `row_count` rows of X are duplicates."""
    if replicates.duplicate_count:
        warn_caller(
            f"{replicates.duplicate_count} of the {row_count} rows of X are duplicates of an "
            "earlier row, which is more than expected for independent rows. Each duplicate counts "
            "as an observation in the weights and tests. If they come from a join or from "
            "resampling, drop them, because they make the intervals too narrow."
        )


def warn_about_convergence(record: Record, cluster_count: int | None) -> None:
    """Warn if MCMC did not converge, or if `record` has fewer leaves than `cluster_count`."""
    agreement = record.chains.agreement
    if not agreement.converged:
        warn_caller(agreement.format_warning_message(), ConvergenceWarning)
    leaf_count = len(record.components)
    if cluster_count is not None and cluster_count > leaf_count:
        warn_caller(
            f"X has too few distinct rows for n_clusters={cluster_count}, so n_clusters_ is "
            f"{leaf_count}. Decrease n_clusters.",
            ConvergenceWarning,
        )
