"""Normalization of text labels, which decides when two strings are one group, subject or level."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sklearn_bpd._utils.validation import warn_caller

# Leading or trailing whitespace, zero-width characters and byte order marks.
_PADDING_PATTERN = re.compile(
    r"\A[\s\u200b\u2060\ufeff]+|(?<![\s\u200b\u2060\ufeff])[\s\u200b\u2060\ufeff]+\Z"
)
# Bounds the number of sets of case variants that a warning lists.
_MAX_LISTED_VARIANT_COUNT = 5


def normalize_label(label: Any, normal_form: Any = "NFC") -> Any:
    """Return a text `label` without surrounding whitespace, in the Unicode `normal_form`.

    A tuple is normalized element by element. A label of any other type is returned unchanged.
    """
    if isinstance(label, tuple):
        return tuple(normalize_label(element, normal_form) for element in label)
    if not isinstance(label, str) or (label.isascii() and label == label.strip()):
        return label
    return _PADDING_PATTERN.sub("", unicodedata.normalize(normal_form, label))


def get_label_key(label: Any) -> Any:
    """Return the comparison key of `label`. Labels with equal keys are equivalent."""
    return normalize_label(label, "NFKC")


def deduplicate_labels(labels: Iterable[Any]) -> list[Any]:
    """Return the first of each set of equivalent `labels`, normalized."""
    label_by_key: dict[Any, Any] = {}
    for label in labels:
        label_by_key.setdefault(get_label_key(label), normalize_label(label))
    return list(label_by_key.values())


def find_label_indices(labels: Iterable[Any], known_labels: list[Any]) -> list[int]:
    """Return the index in `known_labels` of each of `labels`, or -1.

    An exact match takes precedence over an equivalent label.
    """
    index_by_label = {label: index for index, label in enumerate(known_labels)}
    index_by_key = {get_label_key(label): index for index, label in enumerate(known_labels)}
    return [
        index_by_label.get(label, index_by_key.get(get_label_key(label), -1)) for label in labels
    ]


def warn_case_variants(
    display_name: str, labels: list[Any], known_labels: Iterable[Any] = ()
) -> None:
    """Warn if one of `labels` differs only in case from another, or from one of `known_labels`.

    The warning refers to the column as `display_name`.
    """
    labels_by_folded_key = defaultdict(list)
    for label in (*labels, *known_labels):
        if isinstance(label, str):
            labels_by_folded_key[get_label_key(label).casefold()].append(label)
    variant_sets = [
        variants
        for variants in labels_by_folded_key.values()
        if len(variants) > 1 and variants[0] in labels
    ]
    if variant_sets:
        listing = "; ".join(
            " and ".join(map(repr, variants))
            for variants in variant_sets[:_MAX_LISTED_VARIANT_COUNT]
        )
        warn_caller(
            f"{display_name} has labels that differ only in case, and are treated as different: "
            f"{listing}. If they are the same label, convert them to one case, as with "
            ".str.lower()."
        )
