"""The design matrix of a regression on the samples, and checks that it can be estimated."""

from typing import Any

import numpy as np
import pandas as pd

from sklearn_bpd._comparison.division import divide_safely
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.label_text import (
    deduplicate_labels,
    find_label_indices,
    get_label_key,
    warn_case_variants,
)


def check_replication(design: Design) -> None:
    """Raise ValueError unless every group of `design` has at least two subjects."""
    for index, name in enumerate(design.group_names):
        subject_count = len(np.unique(design.sample_subject[design.sample_group == index]))
        if subject_count < 2:
            raise ValueError(
                f"Group {name!r} has {'one subject' if subject_count else 'no rows'}, expected at "
                "least 2 subjects. The group effect is confounded with the variation between "
                "subjects. Drop or merge the group, or fit BivariatePDClustering without subjects "
                "to compare only these samples."
            )


def encode_covariates(design: Design, covariates: Any) -> np.ndarray:
    """Return the standardized (sample, term) matrix of `covariates`, a frame indexed by subject.

    Raise ValueError if a covariate's effect cannot be estimated together with those of the groups.
    """
    subjects = design.get_labels("subject")[design.sample_subject].tolist()
    matrix = build_design_matrix(design)
    for name, terms in _read_covariate_terms(covariates, subjects):
        standardized_terms = divide_safely(terms - terms.mean(axis=0), terms.std(axis=0))
        matrix = np.hstack([matrix, standardized_terms])
        if np.linalg.matrix_rank(matrix, tol=1e-8) < min(matrix.shape):
            raise ValueError(
                f"The covariate {name!r} is collinear with the group or with earlier covariates, "
                "so its effect is not identifiable. Drop it from covariates."
            )
        if matrix.shape[1] >= design.sample_count:
            raise ValueError(
                f"With the covariate {name!r} the model has {matrix.shape[1]} terms for "
                f"{design.sample_count} samples, and no residual degrees of freedom. Drop it from "
                "covariates."
            )
    return matrix[:, design.group_count :]


def build_design_matrix(design: Design, covariates: np.ndarray | None = None) -> np.ndarray:
    """Return the (sample, term) matrix of an indicator for each group, then the `covariates`."""
    indicators = design.group_indicators.astype(float)
    return indicators if covariates is None else np.hstack([indicators, covariates])


def _read_covariate_terms(covariates: Any, subjects: list[Any]) -> list[tuple[Any, np.ndarray]]:
    """Return the name and the (sample, term) values of each non-constant column of `covariates`.

    `subjects` has each sample's subject label. A categorical covariate is dummy-coded.
    """
    if covariates is None:
        return []
    frame = covariates.to_frame() if isinstance(covariates, pd.Series) else covariates
    if not isinstance(frame, pd.DataFrame) or len(deduplicate_labels(frame.index)) < len(frame):
        raise ValueError(
            "covariates must be a pandas DataFrame with one row per subject, indexed by subject."
        )
    rows = find_label_indices(subjects, frame.index.tolist())
    missing_subjects = [subject for subject, row in zip(subjects, rows, strict=True) if row < 0]
    if missing_subjects:
        raise ValueError(
            f"covariates has no row for the subject {missing_subjects[0]!r}. Index it by subject."
        )
    named_terms = []
    for name, column in frame.iloc[rows].items():
        is_missing = (column.isna() | column.isin([np.inf, -np.inf])).to_numpy()
        if is_missing.any():
            raise ValueError(
                f"The covariate {name!r} is missing or infinite for the subject "
                f"{subjects[is_missing.argmax()]!r}. Impute the value, or drop the covariate."
            )
        codes, levels = pd.factorize(column.astype(object).map(get_label_key))
        warn_case_variants(f"The covariate {name!r}", levels.tolist())
        if not codes.any():
            continue
        if pd.api.types.is_numeric_dtype(column):
            named_terms.append((name, column.to_numpy(float)[:, None]))
        else:
            named_terms.append((name, np.eye(codes.max() + 1)[codes, 1:]))
    return named_terms
