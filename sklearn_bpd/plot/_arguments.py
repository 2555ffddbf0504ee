"""Validation of the plots' arguments, and the names that the plots read from a model."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._input.schema import Schema
from sklearn_bpd._input.selection import format_abbreviated_list
from sklearn_bpd.plot._text import wrap_text


def validate_model(model: Any) -> None:
    """Raise ValueError unless `model` is a BivariatePDClustering, or NotFittedError if unfitted."""
    if not isinstance(model, BivariatePDClustering):
        raise ValueError(
            f"model must be a fitted BivariatePDClustering, got a {type(model).__name__}. For a "
            "Pipeline, pass the last step, pipeline[-1]. For a search, pass its best_estimator_."
        )
    get_fitted_results(model)


def validate_scale(scale: Any) -> None:
    """Raise ValueError unless `scale` is "linear" or "log"."""
    if not (isinstance(scale, str) and scale in ("linear", "log")):
        raise ValueError(f"scale must be 'linear' or 'log', got {scale!r}.")


def validate_choices(parameter_name: str, value: Any, options: list[str]) -> list[str]:
    """Return `value` as a list. Raise ValueError unless it is one or more of `options`."""
    choices = convert_to_list(value)
    if not choices or not all(isinstance(choice, str) and choice in options for choice in choices):
        raise ValueError(f"{parameter_name} must be one or more of {options}, got {value!r}.")
    return choices


def convert_to_list(value: Any) -> list[Any]:
    """Return the elements of `value`, or `[value]` if it is a string or a scalar."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    return list(value) if is_collection else [value]


def find_feature_index(schema: Schema, column: Any) -> int:
    """Return the index in `schema.feature_names` of `column`: a name, or else a position in X."""
    if isinstance(column, Iterable) and not isinstance(column, str | tuple):
        raise ValueError(f"A column must be one name or position, got a {type(column).__name__}.")
    if not isinstance(column, bool):
        if column in schema.feature_names:
            return schema.feature_names.index(column)
        positions = schema.get_feature_positions()
        if isinstance(column, Integral) and column in positions:
            return positions.index(int(column))
    raise ValueError(
        f"{column!r} is not a column that the model clusters on. Use one of "
        f"{format_abbreviated_list(schema.feature_names, 20)}, or its position in X."
    )


def get_compared_group_names(model: BivariatePDClustering) -> list[str]:
    """Return the group names of `model`, or an empty list if it compares no groups."""
    design = get_fitted_results(model).design
    return design.group_names if design.has_multiple_groups else []


def get_weight_columns(model: BivariatePDClustering) -> list[str]:
    """Return the names of the columns of `model.summary()` that contain the groups' weights."""
    return [f"weight_{name}" for name in get_fitted_results(model).design.group_names] or ["weight"]


def wrap_cluster_names(model: BivariatePDClustering, width: int, max_lines: int = 2) -> list[str]:
    """Return `model.cluster_names_`, wrapped to `width` characters and `max_lines` lines."""
    return [wrap_text(name, width, max_lines) for name in model.cluster_names_]
