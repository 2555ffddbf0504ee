"""Every Python block of the README and the manual runs, and prints the output shown below it.

The examples are seeded, so their output is compared to the printed precision.
"""

import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pytest

ROOT_DIRECTORY = Path(__file__).parents[1]
README_PATH = ROOT_DIRECTORY / "README.md"
MANUAL_PATHS = sorted(ROOT_DIRECTORY.glob("docs/*.md"))
# A Python block, and optionally the text block with its expected output.
EXAMPLE_PATTERN = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(\n```text\n(?P<output>.*?)^```$)?", re.MULTILINE | re.DOTALL
)
# Integers do not match: they are labels or counts, and must be equal.
FLOAT_PATTERN = re.compile(r"-?\d+(\.\d+(e[-+]\d+)?|e[-+]\d+)")
# The labels of p-values and q-values.
P_VALUE_LABELS = {"p_value", "q_value", "q_within"}
# This allows one unit in the second significant digit, so print a p-value with at least two.
P_VALUE_RELATIVE_TOLERANCE = Decimal("0.1")


class Token(NamedTuple):
    """A whitespace-delimited part of an output, and whether it is a p-value or q-value."""

    text: str
    is_p_value: bool


def tokenize_output(output):
    """Return the tokens of `output`, marking those in a row or column of `P_VALUE_LABELS`."""
    tokens = []
    # pandas right-aligns a column, so its values end at the same offset as its label.
    label_end_offsets = set()
    for line in output.splitlines():
        follows_label = False
        for match in re.finditer(r"\S+", line):
            tokens.append(Token(match[0], follows_label or match.end() in label_end_offsets))
            follows_label = match[0] in P_VALUE_LABELS
            if follows_label:
                label_end_offsets.add(match.end())
    return tokens


def is_matching_token(actual, expected):
    """Return whether the tokens `actual` and `expected` are equal up to rounding.

    Floats may differ by one unit in the last printed digit, because another processor can round a
    value the other way. P-values must also agree within `P_VALUE_RELATIVE_TOLERANCE`.
    """
    if not (FLOAT_PATTERN.fullmatch(actual.text) and FLOAT_PATTERN.fullmatch(expected.text)):
        return actual.text == expected.text
    # Decimal keeps the printed precision, and makes a difference of exactly one unit exact.
    values = Decimal(actual.text), Decimal(expected.text)
    # pandas omits trailing zeros, so the longer of the two has the true precision.
    tolerance = Decimal(10) ** min(value.as_tuple().exponent for value in values)
    if expected.is_p_value:
        tolerance = min(tolerance, P_VALUE_RELATIVE_TOLERANCE * max(values))
    return abs(values[0] - values[1]) <= tolerance


def is_matching_output(actual, expected):
    """Return whether the outputs `actual` and `expected` are equal up to spacing and rounding."""
    actual_tokens = tokenize_output(actual)
    expected_tokens = tokenize_output(expected)
    return len(actual_tokens) == len(expected_tokens) and all(
        map(is_matching_token, actual_tokens, expected_tokens, strict=True)
    )


def format_relative_path(path):
    return path.relative_to(ROOT_DIRECTORY).as_posix()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page_path", [README_PATH, *MANUAL_PATHS], ids=format_relative_path)
def test_page_prints_expected_output(page_path, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    text = page_path.read_text(encoding="utf-8")
    if "import anndata" in text:
        pytest.importorskip("anndata")
    examples = list(EXAMPLE_PATTERN.finditer(text))
    assert len(examples) == text.count("```python"), "A Python block is indented or not closed."

    namespace = {"__name__": "__main__"}
    for example in examples:
        # The padding gives a traceback the line numbers of the page.
        padding = "\n" * text.count("\n", 0, example.start("code"))
        exec(compile(padding + example["code"], page_path, "exec"), namespace)
        actual = capsys.readouterr().out
        expected = example["output"]
        if expected is not None:
            assert is_matching_output(actual, expected), (
                f"{example['code']}\nprinted\n{actual}\nexpected\n{expected}"
            )


def test_readme_shows_output():
    examples = EXAMPLE_PATTERN.finditer(README_PATH.read_text(encoding="utf-8"))
    assert any(example["output"] for example in examples)


def test_readme_links_every_page():
    links = set(re.findall(r"\]\(([^)#:]+)[)#]", README_PATH.read_text(encoding="utf-8")))
    assert [link for link in links if not (ROOT_DIRECTORY / link).exists()] == []
    unlinked_pages = set(map(format_relative_path, MANUAL_PATHS)) - links
    # These two contain only directives for Sphinx.
    assert unlinked_pages == {"docs/api.md", "docs/index.md"}


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("0  0.27 shared", "0 0.26 shared"),
        ("-0.00", "0.00"),
        ("0.3", "0.31"),
        ("p_value 0.021", "p_value 0.020"),
        ("p_value 9.9e-31", "p_value 1.0e-30"),
        ("  weight q_value\n0   0.02   0.020", "  weight q_value\n0   0.01   0.020"),
    ],
)
def test_comparison_accepts_rounding_differences(actual, expected):
    assert is_matching_output(actual, expected)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("0.02", "0.06"),
        ("0.28", "0.26"),
        ("0.39", "0.3"),
        ("5240.0", "5200.0"),
        ("1 0.26 shared", "0 0.26 shared"),
        ("0 0.36 shared", "0 0.26 shared"),
        ("0 0.26 uncertain", "0 0.26 shared"),
        ("0 0.26", "0 0.26 shared"),
        ("q_value 0.02", "q_value 0.06"),
        ("p_value 0.01", "p_value 0.00"),
        ("p_value 1.2e-30", "p_value 1.2e-20"),
        ("  weight q_value\n0   0.01    0.02", "  weight q_value\n0   0.01    0.01"),
    ],
)
def test_comparison_rejects_different_output(actual, expected):
    assert not is_matching_output(actual, expected)
