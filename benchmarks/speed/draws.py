"""The time of one draw, measured through `fit`, so it includes recording and summarizing."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture

from benchmarks.speed.inputs import WORKLOADS, InputGenerator, Workload
from benchmarks.timing import measure_min_wall_time
from sklearn_bpd import BivariatePDClustering


def time_one_draw(X: Any, group: np.ndarray, **parameters: Any) -> tuple[float, float]:
    """Return the seconds per draw and the effective samples per draw of a fit of `X`.

    The time is the slope between two run lengths. `parameters` are those of the estimator.
    """
    short_length = int(np.clip(5e6 / X.size, 50, 1000))
    long_length = 5 * short_length
    models = [
        BivariatePDClustering(n_chains=1, n_draws=draw_count, random_state=0, **parameters)
        for draw_count in (short_length, long_length)
    ]
    short_seconds, long_seconds = (
        measure_min_wall_time(partial(model.fit, X, sample_group=group), 2) for model in models
    )
    draw_seconds = (long_seconds - short_seconds) / (long_length - short_length)
    return draw_seconds, models[1].diagnostics()["ess"].min() / long_length


def time_one_em_iteration(X: np.ndarray, component_count: int) -> float:
    """Return the seconds per EM iteration on `X`, as the slope between two run lengths."""
    short_length = int(np.clip(1e5 / X.size, 2, 50))
    long_length = 4 * short_length
    models = [
        GaussianMixture(component_count, tol=0, max_iter=iteration_count, random_state=0)
        for iteration_count in (short_length, long_length)
    ]
    short_seconds, long_seconds = (measure_min_wall_time(partial(model.fit, X)) for model in models)
    return (long_seconds - short_seconds) / (long_length - short_length)


def time_draws(inputs: InputGenerator) -> pd.DataFrame:
    """Time a draw against an EM iteration of GaussianMixture at the true K; medians of 3 seeds."""
    rows = {}
    for name, workload in WORKLOADS.items():
        records = []
        for seed in range(inputs.seed, inputs.seed + 3):
            X, group = replace(inputs, seed=seed).draw_unlabeled(name)
            draw_seconds, ess_per_draw = time_one_draw(X, group)
            em_seconds = time_one_em_iteration(X, workload.cluster_count)
            records.append(
                {
                    "Draw, ms": 1e3 * draw_seconds,
                    "EM, ms": 1e3 * em_seconds,
                    "Ratio": draw_seconds / em_seconds,
                    "Effective samples per second": ess_per_draw / draw_seconds,
                }
            )
        runs = pd.DataFrame(records)
        rows[name] = runs.median(skipna=False).to_dict() | {"Max ratio": runs["Ratio"].max()}
    return pd.DataFrame.from_dict(rows, orient="index")


def time_likelihoods(inputs: InputGenerator) -> pd.DataFrame:
    """Time a draw of each likelihood, relative to complete full-covariance data of equal shape."""
    rows: dict[str, dict[str, float]] = {}
    for row_count, column_count in ((1_000, 5), (50_000, 10)):
        X, group, truth = inputs.draw_mixture(Workload(row_count, column_count, 6, 7.0))
        rng = np.random.default_rng(inputs.seed)
        columns = list(range(column_count))
        # Each column type gets six clusters with a similar separation. In each column, every
        # cluster has a different level from 0 to 5.
        levels = rng.permuted(np.tile(np.arange(6), (column_count, 1)), axis=1).T[truth]
        codes = np.where(rng.random(X.shape) < 0.9, levels, rng.integers(6, size=X.shape))
        counts = rng.negative_binomial(20, 20 / (20 + 2.0 ** (levels + 2)))
        uncorrelated = 4.0 * levels + rng.standard_normal(X.shape)
        cases: dict[str, tuple[np.ndarray, dict[str, Any]]] = {
            "10% missing": (np.where(rng.random(X.shape) < 0.1, np.nan, X), {}),
            "diagonal": (uncorrelated, {"covariance_type": "diag"}),
            "categorical": (codes, {"categorical_features": columns}),
            "counts": (counts, {"count_features": columns}),
        }
        baseline_seconds, _ = time_one_draw(X, group)
        for name, (values, parameters) in cases.items():
            seconds, _ = time_one_draw(values, group, **parameters)
            title = f"{row_count:,} × {column_count}"
            rows.setdefault(name, {})[title] = seconds / baseline_seconds
    return pd.DataFrame.from_dict(rows, orient="index")


def time_parameter_learning(inputs: InputGenerator) -> pd.DataFrame:
    """Time a fit of 500 rows that learns the prior's parameters, against one with them fixed."""
    X, group, _ = inputs.draw_mixture(Workload(500, 4, 4, 6.0))
    learned = BivariatePDClustering(n_draws=1000, random_state=0).fit(X, sample_group=group)
    names = ("discount", "concentration", "dependence")
    medians = {name: float(np.median(learned.trace_[name])) for name in names}
    fixed = BivariatePDClustering(n_draws=1000, random_state=0, **medians)
    learned_seconds, fixed_seconds = (
        measure_min_wall_time(partial(model.fit, X, sample_group=group), 5)
        for model in (learned, fixed)
    )
    row = [learned_seconds, fixed_seconds, learned_seconds / fixed_seconds]
    return pd.DataFrame([row], ["500 × 4"], ["Learned, s", "Fixed, s", "Ratio"])
