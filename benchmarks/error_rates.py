"""Measure type I error and power on unequal designs, and the detection of new populations.

    python -m benchmarks.error_rates --shared DIRECTORY [--studies proportions within novelty]

Prints Markdown. The directory has `count_designs.py`, `studies.py` and their data.
"""

import argparse
import importlib
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.report import append_mean_row, print_study
from sklearn_bpd import BivariatePDClustering
from sklearn_bpd._comparison.changes import Changes
from sklearn_bpd._comparison.memberships import Memberships
from sklearn_bpd._comparison.moments import (
    compute_normal_score_knots,
    compute_normal_scores,
    sum_moments,
)
from sklearn_bpd._comparison.p_values import compute_q_values
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.table import Table

FDR = 0.05
COLUMN_COUNT = 3
# The designs with real counts have no precision, and their subjects vary as with this one.
DEFAULT_PRECISION = 100
NOVELTY_STUDIES = ("wnv_brain", "hipc_yale", "levine_13dim", "scrna_baron_mouse", "bcrxl")


def measure_proportions(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the type I error of `compare_counts`, and its power for a halved cluster."""
    designs = importlib.import_module("count_designs")
    table = designs.score_test(designs.compute_package_q_values, options.replicates, options.seed)
    return append_mean_row(table)


def compute_within_q_values(
    values: np.ndarray, sample: np.ndarray, cluster: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """Return the `q_within` of `summary()` for known clusters, without MCMC.

    `sample` and `cluster` have an index for each row of `values`, and `group` one for each sample.
    """
    row_count = len(values)
    cluster_count = cluster.max() + 1
    no_columns = np.empty((row_count, 0))
    table = Table(values, no_columns, no_columns, sample)
    memberships = Memberships(
        np.arange(row_count, dtype=np.int32), cluster.astype(np.int16), np.ones(row_count, "f")
    )
    transformed = compute_normal_scores(values, compute_normal_score_knots(values))
    components = np.arange(cluster_count)
    scaling = SimpleNamespace(center=np.zeros(COLUMN_COUNT), scale=np.ones(COLUMN_COUNT))
    moments = sum_moments(table, transformed, memberships, components, scaling, [], len(group))
    counts = np.bincount(sample * cluster_count + cluster, None, len(group) * cluster_count)
    counts = counts.reshape(len(group), cluster_count)
    subject = np.arange(len(group))
    design = Design(np.unique(group), subject, group, subject)
    statistics = SimpleNamespace(
        design=design, moments=moments, components=components, counts=counts, soft_counts=counts
    )
    return compute_q_values(Changes(statistics, np.eye(cluster_count)).compute_cluster_p_values())


def measure_within_clusters(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the type I error within clusters, and the power for a shift of 0.5 SDs.

    Each sample's mean in each cluster and column varies with a variance of 4 over the design's
    Dirichlet precision.
    """
    designs = importlib.import_module("count_designs")
    rows = {}
    for name, (subject_counts, _, source) in designs.DESIGNS.items():
        rng = np.random.default_rng(options.seed)
        rejections = {"type_1_error": [], "power": []}
        precisions = [DEFAULT_PRECISION] * 2 if isinstance(source, str) else source
        sample_sds = np.sqrt(4 / np.repeat(precisions, subject_counts))
        for replicate in range(options.replicates):
            counts, labels, target = designs.make_count_table(name, rng)
            group = (labels == "b").astype(int)
            cluster_count = counts.shape[1]
            flat_indices = np.arange(counts.size).repeat(counts.ravel())
            sample, cluster = np.divmod(flat_indices, cluster_count)
            means = rng.normal(0, 3, (cluster_count, COLUMN_COUNT))
            means = rng.normal(means, sample_sds[:, None, None], (len(group), *means.shape))
            values = rng.normal(means[sample, cluster])
            null_q_values = compute_within_q_values(values, sample, cluster, group)
            rejections["type_1_error"].append(null_q_values.min() <= FDR)
            if replicate % 4 == 0:
                values[:, 0] += 0.5 * group[sample] * (cluster == target)
                shifted_q_values = compute_within_q_values(values, sample, cluster, group)
                rejections["power"].append(shifted_q_values[target] <= FDR)
        rows[name] = {title: np.mean(results) for title, results in rejections.items()}
        print(name, rows[name], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    return append_mean_row(table)


def measure_novelty(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the rate of `novelty_proba` > 0.5, with each of the largest populations held out."""
    studies = importlib.import_module("studies")
    records = []
    for name in NOVELTY_STUDIES:
        X, metadata = studies.load(name)
        rng = np.random.default_rng(options.seed)
        truth = metadata["truth"].sample(min(len(X), 30_000), random_state=rng)
        X = X.loc[truth.index]
        for population in truth.value_counts().index[:4]:
            is_novel = (truth == population).to_numpy()
            is_training = ~is_novel & (rng.random(len(X)) < 0.7)
            model = BivariatePDClustering(random_state=options.seed).fit(X[is_training])
            is_flagged = model.novelty_proba(X) > 0.5
            known_rate = is_flagged[~is_novel & ~is_training].mean()
            records.append(
                {"study": name, "Absent": is_flagged[is_novel].mean(), "Known": known_rate}
            )
    return pd.DataFrame(records).groupby("study", sort=False).mean()


STUDIES = {
    "proportions": measure_proportions,
    "within": measure_within_clusters,
    "novelty": measure_novelty,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, required=True)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    sys.path.append(str(options.shared))
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", ".*are duplicates")
    for name in options.studies:
        print_study(STUDIES[name], options)


if __name__ == "__main__":
    main()
