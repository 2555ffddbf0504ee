"""Validation of the estimator's parameters, against each other and against the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from sklearn_bpd._input.design import Design
from sklearn_bpd._input.table import Table
from sklearn_bpd._mcmc.stages import MAX_MONITORED_ROW_COUNT
from sklearn_bpd._model.priors.compound.mixing import MIN_COMPOUND_CONCENTRATION
from sklearn_bpd._model.priors.hyperpriors import Parameters, check_parameters
from sklearn_bpd._utils.validation import check_count, check_number

# Bounds the number of numeric columns with covariance_type="full".
MAX_FULL_COVARIANCE_COLUMN_COUNT = 500
# Bounds the number of numeric and count columns with covariance_type="full". Count columns are
# modeled independently, but `covariances_` includes them in the matrix of each cluster.
_MAX_REPORTED_COVARIANCE_COLUMN_COUNT = 4000
# The lower bound of `max_rows`.
_MIN_SUBSAMPLE_ROW_COUNT = 10
# Bounds the memory for the draws of all chains.
_MAX_DRAW_MEMORY_BYTES = 4 * 2**30
# The approximate size of one draw, without the labels of its monitored rows.
_DRAW_OVERHEAD_BYTES = 1000


@dataclass(frozen=True, eq=False)
class Settings:
    """The validated parameters of the estimator.

    None means that the value is inferred from the data or chosen automatically.
    """

    prior_parameters: Parameters
    shift_precision: float | None
    has_full_covariance: bool  # covariance_type == "full"
    has_heavy_tails: bool  # component_family == "student"
    mean_prior: np.ndarray | None
    mean_precision_prior: float | None
    degrees_of_freedom_prior: float | None
    covariance_prior: np.ndarray | None
    merges_components: bool  # fuse_components
    n_clusters: int | None
    max_rows: float | None  # infinite to use all rows
    min_weight: float | None
    n_chains: int
    n_burnin: int | None
    n_draws: int | None
    n_jobs: int | None
    verbose: bool

    @property
    def preprocessing_disabled(self) -> bool:
        """Whether the numeric columns are modeled without preprocessing."""
        return self.covariance_prior is not None

    @property
    def allows_jitter(self) -> bool:
        """Whether jitter may be added to the rows, instead of sampling their exact posterior."""
        return not self.preprocessing_disabled and self.max_rows != math.inf


def validate_settings(parameters: dict[str, Any], table: Table, design: Design) -> Settings:
    """Return the estimator's `parameters`, validated for the training `table` and its `design`.

    Raise a ValueError that names the first invalid parameter and its valid values.
    """

    def read_number(
        name: str, number_type: type, expected: str, is_valid: Callable[[Any], bool], default: Any
    ) -> Any:
        return check_number(name, parameters[name], number_type, expected, is_valid, default)

    def read_option(name: str, *options: Any) -> Any:
        value = parameters[name]
        if not (np.isscalar(value) and value in options):
            raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}.")
        return value

    column_count = table.numeric.shape[1]
    is_full = read_option("covariance_type", "full", "diag") == "full"
    prior_values = [
        read_number(name, Real, "a number", lambda _: True, "auto")
        for name in ("discount", "concentration", "dependence")
    ]
    prior_parameters = Parameters(*prior_values)
    _check_prior_parameters(prior_parameters, design)
    dof_lower_bound = max(column_count - 1, 0) if is_full else 0
    covariance_prior = _validate_covariance_prior(
        parameters["covariance_prior"], column_count, is_full
    )
    verbose = _validate_verbose(parameters["verbose"])
    shift_precision = _validate_shift_precision(parameters["shift_precision"])
    if shift_precision is None and covariance_prior is not None:
        shift_precision = math.inf
    max_rows = math.inf
    if parameters["max_rows"] is not None:
        max_rows = check_count("max_rows", parameters["max_rows"], _MIN_SUBSAMPLE_ROW_COUNT, "auto")

    settings = Settings(
        prior_parameters=prior_parameters,
        shift_precision=shift_precision,
        has_full_covariance=is_full,
        has_heavy_tails=read_option("component_family", "student", "gaussian") == "student",
        mean_prior=_validate_array("mean_prior", parameters["mean_prior"], (column_count,)),
        mean_precision_prior=read_number(
            "mean_precision_prior", Real, "a positive number", lambda value: value > 0, None
        ),
        degrees_of_freedom_prior=read_number(
            "degrees_of_freedom_prior",
            Real,
            f"a number above {dof_lower_bound}",
            lambda value: value > dof_lower_bound,
            None,
        ),
        covariance_prior=covariance_prior,
        merges_components=bool(read_option("fuse_components", True, False)),
        n_clusters=check_count("n_clusters", parameters["n_clusters"], 1, "auto"),
        max_rows=max_rows,
        min_weight=read_number(
            "min_weight", Real, "a number in [0, 1)", lambda value: 0 <= value < 1, "auto"
        ),
        n_chains=check_count("n_chains", parameters["n_chains"], 1),
        n_burnin=check_count("n_burnin", parameters["n_burnin"], 0, "auto"),
        n_draws=check_count("n_draws", parameters["n_draws"], 1, "auto"),
        n_jobs=read_number("n_jobs", Integral, "a nonzero integer", lambda value: value != 0, None),
        verbose=verbose,
    )
    if is_full:
        _check_full_covariance_size(table)
    _check_draw_memory(settings, len(table))
    return settings


def _validate_verbose(verbose: Any) -> bool:
    """Return `verbose`, a boolean or a non-negative level, as a boolean."""
    if not isinstance(verbose, bool | np.bool_):
        expected = "True, False or a non-negative integer"
        check_number("verbose", verbose, Integral, expected, lambda value: value >= 0)
    return bool(verbose)


def _validate_shift_precision(shift_precision: Any) -> Any:
    """Return `shift_precision` as a number, which may be infinite, or None for "auto"."""
    if isinstance(shift_precision, Real) and shift_precision == math.inf:
        return shift_precision
    expected = "a number of at least 1e-06, inf"
    return check_number(
        "shift_precision", shift_precision, Real, expected, lambda value: value >= 1e-6, "auto"
    )


def _check_prior_parameters(prior_parameters: Parameters, design: Design) -> None:
    """Raise ValueError unless `prior_parameters` are valid for the prior that `design` implies."""
    is_bivariate = design.sample_count == 2 and design.subjects is None
    check_parameters(*prior_parameters, 2 if is_bivariate else 1)
    concentration = prior_parameters.concentration
    is_compound = design.sample_count > 1 and not is_bivariate
    if is_compound and concentration is not None and concentration < MIN_COMPOUND_CONCENTRATION:
        raise ValueError(
            f"concentration={concentration} is too small: with subjects, or three or more groups, "
            f"it must be at least {MIN_COMPOUND_CONCENTRATION}."
        )


def _validate_array(parameter_name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return `value`, the parameter `parameter_name`, as a finite array of `shape`, or None."""
    if value is None:
        return None
    requirement = (
        f"{parameter_name} must be finite numbers of shape {shape}, as X has {shape[0]} numeric "
        "columns"
    )
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{requirement}, not {value!r}.") from error
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{requirement}; it has shape {array.shape}.")
    return array


def _validate_covariance_prior(value: Any, column_count: int, is_full: bool) -> np.ndarray | None:
    """Return `value` as `column_count` variances or, if `is_full`, a covariance matrix; or None."""
    shape = (column_count, column_count) if is_full else (column_count,)
    covariance = _validate_array("covariance_prior", value, shape)
    if covariance is None:
        return None
    variances = np.diag(covariance) if is_full else covariance
    is_valid = bool((variances > 0).all())
    if is_valid and is_full:
        correlation = covariance / np.sqrt(variances) / np.sqrt(variances)[:, None]
        is_symmetric = np.allclose(correlation, correlation.T)
        is_valid = is_symmetric and all(np.linalg.eigvalsh(correlation) > 1e-14)
    if not is_valid:
        expected = "a symmetric, positive definite matrix" if is_full else "positive"
        raise ValueError(f"covariance_prior must be {expected}. Pass None to infer it from X.")
    return covariance


def _check_full_covariance_size(table: Table) -> None:
    """Raise ValueError if `table` has too many columns for full covariance matrices."""
    numeric_column_count = table.numeric.shape[1]
    if numeric_column_count > MAX_FULL_COVARIANCE_COLUMN_COUNT:
        raise ValueError(
            f"X has {numeric_column_count} numeric columns, and covariance_type='full' supports at "
            f"most {MAX_FULL_COVARIANCE_COLUMN_COUNT}. Use covariance_type='diag', or reduce them "
            "with PCA."
        )
    reported_column_count = numeric_column_count + table.counts.shape[1]
    if reported_column_count > _MAX_REPORTED_COVARIANCE_COLUMN_COUNT:
        raise ValueError(
            f"X has {reported_column_count} numeric and count columns, and covariance_type='full' "
            f"supports at most {_MAX_REPORTED_COVARIANCE_COLUMN_COUNT}. Use "
            "covariance_type='diag', which models counts in the same way."
        )


def _check_draw_memory(settings: Settings, row_count: int) -> None:
    """Raise ValueError if the draws of `settings` for `row_count` rows exceed the memory limit."""
    label_bytes = 4 * min(row_count, MAX_MONITORED_ROW_COUNT)
    bytes_per_draw = settings.n_chains * (_DRAW_OVERHEAD_BYTES + label_bytes)
    if bytes_per_draw * (settings.n_draws or 100) > _MAX_DRAW_MEMORY_BYTES:
        raise ValueError(
            f"n_chains={settings.n_chains} and n_draws={settings.n_draws or 'auto'} would require "
            f"over {_MAX_DRAW_MEMORY_BYTES // 2**30} GiB of memory. Use fewer chains, or at most "
            f"n_draws={_MAX_DRAW_MEMORY_BYTES // bytes_per_draw}. n_burnin requires no memory."
        )
