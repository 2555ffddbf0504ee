"""The time of the estimator's other calls, and of startup."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from scipy.sparse import csr_matrix
from sklearn.mixture import BayesianGaussianMixture

from benchmarks.speed.inputs import InputGenerator
from benchmarks.timing import measure_min_wall_time
from sklearn_bpd import BivariatePDClustering, cluster_anndata, compare_counts, load

_FIRST_FIT_SCRIPT = """
from time import perf_counter
start = perf_counter()
import sklearn.base
sklearn_imported = perf_counter()
from sklearn_bpd import datasets
from sklearn_bpd import BivariatePDClustering
package_imported = perf_counter()
X, group, _ = datasets.make_two_samples(200, random_state=0)
BivariatePDClustering(random_state=0).fit(X, sample_group=group)
fitted = perf_counter()
print(sklearn_imported - start, package_imported - sklearn_imported, fitted - package_imported)
"""
_ROW_COUNTS = (1000, 1_000_000)
# A call that takes longer than this is timed only once.
_MAX_REPEATED_SECONDS = 0.5
_Calls = dict[str, Callable[[], object]]
_make_model = partial(BivariatePDClustering, group_column=-2, subject_column=-1, random_state=0)


def _build_containers(X: np.ndarray, group: np.ndarray, subject: np.ndarray) -> dict[str, Any]:
    """Return `X`, `group` and `subject` in each container type. Data frames have string labels."""
    columns = {f"x{index}": column for index, column in enumerate(X.T)}
    labels = {"group": np.array(["before", "after"])[group], "subject": np.char.mod("p%d", subject)}
    return {
        "NumPy": np.column_stack([X, group, subject]),
        "pandas": pd.DataFrame(columns | labels),
        "Polars": pl.DataFrame(columns | labels),
    }


def _build_row_calls(data: Any) -> _Calls:
    """Return the calls that read or write rows, whose time depends on the container `data`."""
    model = _make_model().fit(data)
    return {
        "fit": partial(_make_model().fit, data),
        "predict": partial(model.predict, data),
        "predict, 1 row": partial(model.predict, data[:1]),
        "transform": partial(model.transform, data),
        "score": partial(model.score, data),
        "abundance of new samples": partial(model.abundance, data),
        "sample": partial(model.sample, len(data)),
    }


def _build_anndata_calls(frame: pd.DataFrame) -> _Calls:
    """Return calls of `cluster_anndata` on dense and sparse copies of `frame`."""
    obs = frame[["group", "subject"]].astype("category").rename(index=str)
    cells = frame.drop(columns=obs.columns).to_numpy(np.float32)
    fit = partial(cluster_anndata, group_key="group", subject_key="subject", random_state=0)
    return {
        "cluster_anndata": partial(fit, AnnData(cells, obs)),
        "cluster_anndata, sparse": partial(fit, AnnData(csr_matrix(cells), obs)),
    }


def _build_model_calls(model: BivariatePDClustering, path: Path) -> _Calls:
    """Return the calls of `model` that read no rows. The model is saved to `path`."""

    def compute_table(name: str) -> object:
        # A model caches its tables, so each call uses a new cut.
        return getattr(model.cut("auto"), name)()

    model.save(path)
    counts = model.abundance().pivot(index=["group", "subject"], columns="cluster", values="n")
    labels = map(counts.index.get_level_values, ("group", "subject"))
    table_names = ("summary", "compare", "abundance", "changes", "distance", "describe")
    return {name: partial(compute_table, name) for name in table_names} | {
        "cut, with labels_": lambda: model.cut(5).labels_,
        "save": partial(model.save, path),
        "load": partial(load, path),
        "pickle and unpickle": lambda: pickle.loads(pickle.dumps(model)),
        "compare_counts": partial(compare_counts, counts, *labels),
    }


def _measure_milliseconds(calls: _Calls) -> dict[str, float]:
    """Return the wall time of each of `calls` in milliseconds; the minimum of five if fast."""
    seconds = {name: measure_min_wall_time(call, 1) for name, call in calls.items()}
    for name, call in calls.items():
        if seconds[name] <= _MAX_REPEATED_SECONDS:
            seconds[name] = measure_min_wall_time(call, 5)
    return {name: 1e3 * value for name, value in seconds.items()}


def time_calls(inputs: InputGenerator) -> pd.DataFrame:
    """Time each call in milliseconds: five columns, ten clusters and 20 subjects in two groups."""
    tables = {}
    for row_count in _ROW_COUNTS:
        X, *labels = inputs.draw_study(row_count)
        containers = _build_containers(X, *labels)
        times = {
            name: _measure_milliseconds(_build_row_calls(data)) for name, data in containers.items()
        }
        times["AnnData"] = _measure_milliseconds(_build_anndata_calls(containers["pandas"]))
        with TemporaryDirectory() as directory:
            model = _make_model().fit(containers["pandas"])
            times["pandas"] |= _measure_milliseconds(
                _build_model_calls(model, Path(directory, "model.bpd"))
            )
        peer = BayesianGaussianMixture(n_components=30, random_state=0).fit(X[:10_000])
        times["NumPy"] |= _measure_milliseconds({"BGM's predict": partial(peer.predict, X)})
        tables |= {f"{name}, {row_count:,} rows": values for name, values in times.items()}
    return pd.DataFrame(tables)


def time_startup(inputs: InputGenerator) -> pd.DataFrame:
    """Time a new process in seconds, up to the end of a first fit of 200 rows."""
    with TemporaryDirectory() as cache_directory:
        run_script = partial(
            subprocess.check_output,
            [sys.executable, "-c", _FIRST_FIT_SCRIPT],
            env=os.environ | {"NUMBA_CACHE_DIR": cache_directory},
        )
        rows = [list(map(float, run_script().split())) for _ in range(2)]
    columns = ["Import scikit-learn", "Import this package", "First fit"]
    return pd.DataFrame(rows, ["Empty cache", "Filled cache"], columns)
