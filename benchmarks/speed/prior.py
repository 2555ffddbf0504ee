"""The time of the methods of BivariatePD."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.speed.inputs import InputGenerator
from benchmarks.timing import measure_min_wall_time
from sklearn_bpd import BivariatePD

INDICES = np.arange(200)
IS_ODD = (INDICES % 2 == 1)[:, None]
# No two clusters of a table have the same counts, so no integral can be reused.
COUNT_TABLES = {
    "small counts": np.c_[INDICES // 14 + 1, INDICES % 14],
    "a million rows, shared": np.c_[25 * INDICES + 1, 25 * INDICES[::-1] + 1],
    "a million rows, exclusive": (50 * INDICES[:, None] + 1) * np.where(IS_ODD, [1, 0], [0, 1]),
    "two opposed blocks": np.where(IS_ODD, [4500, 450], [450, 4500]) + INDICES[:, None],
    "one sample empty": np.c_[50 * INDICES + 1, 0 * INDICES],
}
# Combinations of discount, concentration and dependence.
PRIOR_PARAMETERS = list(product([0.01, 0.5, 0.99], [0.0, 1.0, 1000.0], [0.05, 1.0, 50.0]))


def time_prior_tables(inputs: InputGenerator) -> pd.DataFrame:
    """Time tables of 200 clusters in milliseconds, over 27 priors."""
    priors = [BivariatePD(*parameters) for parameters in PRIOR_PARAMETERS]
    rows = {}
    for (name, counts), method in product(COUNT_TABLES.items(), ("log_peppf", "predictive")):
        times = [
            1e3 * measure_min_wall_time(partial(getattr(prior, method), counts), 2)
            for prior in priors
        ]
        row = {f"{method}, median": np.median(times), f"{method}, max": max(times)}
        rows.setdefault(name, {}).update(row)
    return pd.DataFrame.from_dict(rows, orient="index")


def time_prior_calls(inputs: InputGenerator) -> pd.DataFrame:
    """Time the other calls of BivariatePD, in milliseconds."""
    prior = BivariatePD(0.25, 5.0, 2.0)
    counts = COUNT_TABLES["small counts"]
    calls: dict[str, Callable[[], object]] = {
        "correlation of a new prior": lambda: BivariatePD(0.25, 5.0, 2.0).correlation(),
        "from_correlation": lambda: BivariatePD.from_correlation(0.5, 0.25, 5.0),
        "sample_partition, a million rows": lambda: prior.sample_partition(500_000, 500_000, 0),
        "sample_measures, 100 draws": lambda: prior.sample_measures(counts, 100, random_state=0),
        "cluster_numbers, 1,000 rows": lambda: prior.cluster_numbers(500, 500, random_state=0),
        "predict_species, 20,000 rows": lambda: prior.predict_species(counts, 10**4, 10**4),
        "fit_counts, 200 species": lambda: BivariatePD.fit_counts(counts, random_state=0),
        "fit_counts and its forecast": lambda: BivariatePD.fit_counts(
            counts, random_state=0
        ).predict_species(10**4, 10**4),
    }
    milliseconds = {name: 1e3 * measure_min_wall_time(call) for name, call in calls.items()}
    return pd.Series(milliseconds).to_frame("ms")
