"""Validation of the count tables that are passed to `compare_counts`."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_bpd import compare_counts
from tests.comparison.helpers import draw_counts

CLUSTERS = ["T", "B", "NK", "Mono", "DC"]
PROPORTIONS = np.array([0.4, 0.25, 0.2, 0.1, 0.05])
COUNTS = pd.DataFrame(
    draw_counts(np.random.default_rng(0), [PROPORTIONS, PROPORTIONS * [1, 1, 1, 1, 3]], 4)[0],
    [f"s{number}" for number in range(8)],
    CLUSTERS,
)
GROUP = pd.Series(np.repeat(["ctrl", "stim"], 4), COUNTS.index)
TABLE = COUNTS.assign(arm=GROUP, donor=list("pqrs") * 2)
LONG_TABLE = TABLE.melt(["arm", "donor"], var_name="type", value_name="events")
FRACTIONS = COUNTS / 2000
# name: (counts, group, subject, message)
MALFORMED_CASES = {
    "proportions": (FRACTIONS.iloc[:, 1:], GROUP, None, "contains proportions"),
    "per million": (FRACTIONS * 1e6 / 3, GROUP, None, "contains proportions"),
    "rounded percentages": ((100 * FRACTIONS).round(), GROUP, None, "rounded percentages"),
    "total": (COUNTS.assign(events=2000), GROUP, None, "'events' of counts is a total"),
    "larger total": (COUNTS.assign(Total=2100), GROUP, None, "'Total' of counts is a total"),
    "total row": (
        pd.concat([COUNTS, COUNTS.sum().to_frame("All").T]),
        [*GROUP, "stim"],
        None,
        "Row 'All' of counts is the total",
    ),
    "named index": (COUNTS.assign(index=np.arange(8) * 3), GROUP, None, "'index' .* saved index"),
    "row numbers": (COUNTS.assign(X=np.arange(1, 9)), GROUP, None, "'X' .* saved index"),
    "duplicate name": (COUNTS.rename(columns={"B": "T"}), GROUP, None, "duplicate name"),
    "long": (LONG_TABLE, "arm", "donor", "long format.*pivot"),
    "long with numbers": (
        LONG_TABLE.assign(type=LONG_TABLE.index // 8),
        "arm",
        "donor",
        "long format",
    ),
    "long without zeros": (
        LONG_TABLE.assign(type=LONG_TABLE.index // 8)[:-3],
        "arm",
        "donor",
        "long format",
    ),
    "long without subject": (
        LONG_TABLE.assign(donor=LONG_TABLE.index // 8).drop(columns="type"),
        "arm",
        None,
        "long format",
    ),
    "transposed": (COUNTS.T, GROUP.to_numpy(), None, "8 labels, .* 5 rows.*transposed"),
    "transposed square": (COUNTS.T.iloc[:, :5], GROUP[:5], None, "transposed"),
    "transposed labels": (TABLE.T, "arm", None, "transposed"),
    "unknown column": (TABLE, "condition", None, "group='condition' is not a column of counts"),
    "short subject": (COUNTS, GROUP, list("pqr"), "subject has 3 labels"),
    "one dimension": (np.arange(8), GROUP, None, "counts must be a table"),
    "mistyped index": (COUNTS, GROUP.rename({"s3": "s03"}), None, "lacks 1 of the 8 .*'s3'"),
    "unrelated index": (COUNTS, GROUP.rename(str.upper), None, "lacks 8 of the 8"),
}


@pytest.mark.parametrize("name", MALFORMED_CASES)
def test_malformed_table_error_names_the_parameters(name):
    *arguments, message = MALFORMED_CASES[name]
    with pytest.raises(ValueError, match=message) as exception_info:
        compare_counts(*arguments)
    assert not re.search(
        r"(?<!')\bX\b|sample_group|sample_subject|_column", str(exception_info.value)
    )


@pytest.mark.filterwarnings("error")
def test_equivalent_tables_give_equal_results():
    expected = compare_counts(TABLE, "arm", "donor")
    padded = TABLE.assign(donor=[*"pqrs", "p ", " q", "r", "s\n"], arm=GROUP + [" ", ""] * 4)
    for arguments in (
        (padded, "arm", "donor"),
        (pl.from_pandas(TABLE), "arm", "donor"),
        (COUNTS, GROUP[::-1].rename("{} ".format), TABLE["donor"].sort_values()),
    ):
        pd.testing.assert_frame_equal(compare_counts(*arguments), expected)


def test_array_is_matched_by_position():
    expected = compare_counts(COUNTS.to_numpy(), GROUP.to_numpy())
    actual = compare_counts(COUNTS.to_numpy(), GROUP.set_axis(range(7, -1, -1)))
    pd.testing.assert_frame_equal(actual, expected)


def test_covariate_labels_are_normalized():
    sexes = pd.DataFrame({"sex": list("fmfmmmff")}, COUNTS.index)
    padded = sexes.assign(sex=sexes["sex"] + ["", "", " ", ""] * 2).rename(" {}".format)
    pd.testing.assert_frame_equal(
        *(compare_counts(COUNTS, GROUP, None, covariates) for covariates in (padded, sexes))
    )
