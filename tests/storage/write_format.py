"""Write the small models that every later release must load, and their expected outputs.

    python -m tests.storage.write_format

Run it once for each new format. It fails if the format's directory exists, because the files of a
released format must never be overwritten.
"""

import json

import numpy as np
import pandas as pd
import polars as pl

from sklearn_bpd._io.entries import FORMAT_VERSION
from tests.estimator.cases import (
    STUDY_COLUMNS,
    add_missing_values,
    fit_short_chains,
    make_mixed_data,
    make_numeric_data,
    make_study_data,
)
from tests.storage.archives import get_fixture_directory
from tests.storage.outputs import compute_outputs, convert_to_json_columns

PREDICTION_ROW_COUNT = 30
# The table of the training rows is stored only up to this length.
MAX_STORED_ROWS = 500
STORED_TABLES = (
    "rows",
    "predictions",
    "tree",
    "describe",
    "summary",
    "abundance",
    "new abundance",
    "compare",
)


def make_paired_study(rows_per_sample, offset_scale, is_skewed):
    """Return three clusters in six samples, whose offsets have the deviation `offset_scale`."""
    rng = np.random.default_rng(1)
    shape = rows_per_sample, 2
    samples = []
    for arm, proportions in {"a": [0.5, 0.4, 0.1], "b": [0.5, 0.2, 0.3]}.items():
        for subject in ("s0", "s1", "s2"):
            labels = rng.choice(3, rows_per_sample, p=proportions)
            noise = rng.gamma(2, 0.8, shape) if is_skewed else rng.normal(size=shape)
            values = 9 * np.eye(3, 2)[labels] + noise + rng.normal(0, offset_scale, 2)
            samples.append(pd.DataFrame(values, columns=["u", "v"]).assign(arm=arm, who=subject))
    return pd.concat(samples, ignore_index=True)


def select_rows(frame):
    return frame[:: len(frame) // PREDICTION_ROW_COUNT]


def select_rows_with_new_subject(frame):
    return pd.concat([select_rows(frame), frame[:10].assign(who="new")])


def iterate_models():
    """Yield a name, a fitted model, and a pandas frame of rows to predict."""
    columns, group, _ = make_mixed_data(120)
    frame = add_missing_values(columns, 0.05).assign(site=np.array(["north", "south"])[group])
    model = fit_short_chains(pl.from_pandas(frame), group_column="site", count_features=["visits"])
    yield "two_groups", model, select_rows(frame)

    frame = make_study_data("abc", paired=True, subject_count=3, rows_per_sample=40)[0]
    days = pd.Categorical(frame["arm"].map({"a": 0, "b": 7, "c": 28}), [28, 7, 0], ordered=True)
    frame = frame.assign(arm=days)
    yield (
        "study",
        fit_short_chains(frame, **STUDY_COLUMNS).cut(4).rename({0: "CD4 T"}),
        select_rows(frame),
    )

    # Censored values, an outlier, a sum, a constant and noise columns are encoded differently.
    frame = make_numeric_data(120)[0]
    frame["x0"] = frame["x0"].clip(lower=frame["x0"].quantile(0.15))
    frame.loc[0, "x1"] = 1e4
    frame = frame.assign(total=frame.sum(axis=1), constant=1.0)
    noise = np.random.default_rng(0).normal(size=(120, 8))
    frame = frame.join(pd.DataFrame(noise).add_prefix("noise"))
    yield "one_sample", fit_short_chains(frame, covariance_type="diag"), select_rows(frame)

    # More than 2,000 rows in skewed clusters are jittered.
    frame = make_paired_study(500, offset_scale=0.2, is_skewed=True)
    pooled_frame = frame.drop(columns="who")
    model = fit_short_chains(pooled_frame, group_column="arm", max_rows=1000, n_draws=8)
    yield "jitter_two_groups", model, select_rows(pooled_frame)
    model = fit_short_chains(frame, **STUDY_COLUMNS, max_rows=1000, n_draws=8)
    yield "jitter_study", model, select_rows_with_new_subject(frame)

    frame = make_paired_study(40, offset_scale=8.0, is_skewed=False)
    model = fit_short_chains(frame, **STUDY_COLUMNS, n_draws=8)
    yield "sample_offsets", model, select_rows_with_new_subject(frame)


def write_fixtures(directory):
    """Create `directory`, and write each model, its prediction rows and its outputs to it."""
    directory.mkdir()
    for name, model, rows in iterate_models():
        model.save(directory / f"{name}.bpd")
        rows.to_csv(directory / f"{name}.csv", index=False)
        tables = compute_outputs(model, pd.read_csv(directory / f"{name}.csv"))
        expected = {
            title: convert_to_json_columns(table)
            for title, table in tables.items()
            if title in STORED_TABLES and len(table) <= MAX_STORED_ROWS
        }
        (directory / f"{name}.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_fixtures(get_fixture_directory(FORMAT_VERSION))
