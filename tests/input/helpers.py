import numpy as np
import pandas as pd


def assert_tables_equal(actual, expected):
    """Assert that the tables `actual` and `expected` have equal blocks and samples."""
    for name in ("numeric", "categorical", "counts"):
        block = getattr(actual, name)
        np.testing.assert_array_equal(block, getattr(expected, name), strict=True)
        assert block.flags.c_contiguous
    np.testing.assert_array_equal(actual.sample, expected.sample, strict=True)


def make_frame(values, row_count=40):
    """Return `row_count` rows of a numeric "size" and a column "tested" of cycled `values`."""
    cycled_values = [values[row % len(values)] for row in range(row_count)]
    return pd.DataFrame({"size": np.sin(np.arange(row_count)), "tested": cycled_values})
