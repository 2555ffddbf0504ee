"""Rejecting label columns that would fit without an error, but give a meaningless result."""

import math
import re

import numpy as np

from sklearn_bpd._input.columns import Column, Labels, make_date_error, parse_number

# Bounds the number of levels of a categorical column.
MAX_LEVEL_COUNT = 1000
# Up to this many distinct integers or dates in text format are accepted as category names.
_MAX_CATEGORY_CODE_COUNT = 20
# A column of identifiers has at least this many distinct values.
_MIN_IDENTIFIER_COUNT = 10
# A column with more distinct values per row is a column of identifiers.
_MAX_DISTINCT_FRACTION = 0.9

_FORMATTED_NUMBER_PATTERN = re.compile(r"[-+−<>$€£ ]*\d[\d.,'’\s]*([eE][-+]?\d+)?[%$€£ ]*")
_DATE_PATTERN = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?")
_MISSING_MARKERS = {"", "-", "--", ".", "?", "#n/a", "missing", "n.a.", "n/a", "na", "nan", "null"}


def check_text_column(column: Column, labels: Labels) -> None:
    """Raise ValueError if the text `labels` of `column` are formatted measurements or dates."""
    # A column with more levels is rejected anyway, and these are enough to determine the cause.
    texts = [str(value).strip() for value in labels.values[:MAX_LEVEL_COUNT]]
    if len(texts) > _MAX_CATEGORY_CODE_COUNT and all(map(_DATE_PATTERN.fullmatch, texts)):
        raise make_date_error(column)
    if not _are_formatted_measurements(texts):
        return
    unparsable_codes = (
        code for code, value in enumerate(labels.values) if parse_number(value) is None
    )
    example_code = next(unparsable_codes, 0)
    raise ValueError(
        f"{column.display_name} is text, but looks like numbers: row "
        f"{labels.find_first_row(example_code)} contains {labels.values[example_code]!r}. Convert "
        "it with pandas.to_numeric(errors='coerce'), or, if it has decimal commas, read the file "
        "with decimal=','. If the values are categories, add the column to categorical_features. "
        "If they are identifiers, drop it."
    )


def _are_formatted_measurements(texts: list[str]) -> bool:
    """Return whether `texts` are mostly numbers, and not a small set of integer category codes."""
    numeric_texts = {text for text in texts if _is_numeric_text(text)}
    other_texts = {text.lower() for text in texts if text not in numeric_texts}
    if len(numeric_texts) < max(2, len(other_texts)):
        return False
    has_fractions = any("." in text or "," in text for text in numeric_texts)
    others_are_missing = bool(other_texts) and other_texts <= _MISSING_MARKERS
    return has_fractions or len(numeric_texts) > _MAX_CATEGORY_CODE_COUNT or others_are_missing


def _is_numeric_text(text: str) -> bool:
    """Return whether `text` is a finite number, possibly with separators or a unit symbol."""
    number = parse_number(text)
    if number is None:
        return bool(_FORMATTED_NUMBER_PATTERN.fullmatch(text))
    return math.isfinite(number)


def check_not_identifiers(column: Column, labels: Labels) -> None:
    """Raise ValueError if nearly all `labels` of `column` are distinct."""
    frequencies = labels.count_values()
    level_count = np.count_nonzero(frequencies)
    row_count = frequencies.sum()
    if level_count >= _MIN_IDENTIFIER_COUNT and level_count > _MAX_DISTINCT_FRACTION * row_count:
        raise ValueError(
            f"{column.display_name} looks like unique identifiers: it has {level_count} distinct "
            f"values in {row_count} rows. Drop it or make it the index, or add it to "
            "categorical_features to keep it."
        )


def check_level_count(column: Column, labels: Labels) -> None:
    """Raise ValueError if the `labels` of `column` have more than `MAX_LEVEL_COUNT` levels."""
    level_count = np.count_nonzero(labels.count_values())
    if level_count > MAX_LEVEL_COUNT:
        raise ValueError(
            f"{column.display_name} has {level_count} categories, and the limit is "
            f"{MAX_LEVEL_COUNT}. Merge the rare categories, or drop the column."
        )
