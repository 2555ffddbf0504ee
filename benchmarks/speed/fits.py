"""The time of default fits: against scikit-learn's mixtures, at scale, and on two cores."""

import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.labeled_sets import load_collection
from benchmarks.speed.inputs import WORKLOADS, InputGenerator, Workload
from benchmarks.timing import measure_min_wall_time, measure_wall_time
from sklearn_bpd import BivariatePDClustering

# The numbers of rows and of subjects.
_STUDY_SHAPES = (200_000, 20), (200_000, 200), (200_000, 2000), (1_000_000, 100)


def fit_model(X: Any, group: np.ndarray, **parameters: Any) -> BivariatePDClustering:
    return BivariatePDClustering(random_state=0, **parameters).fit(X, sample_group=group)


def load_compiled_code(inputs: InputGenerator) -> None:
    """Run a small fit, so that later times exclude compilation and cache loading."""
    fit_model(*inputs.draw_unlabeled("univariate"))


def cluster_with_bgm(X: np.ndarray) -> np.ndarray:
    return BayesianGaussianMixture(n_components=30, max_iter=1000, random_state=0).fit_predict(X)


def cluster_with_bic_search(X: np.ndarray, max_component_count: int) -> np.ndarray:
    """Return the labels of `X` from the lowest-BIC mixture of up to `max_component_count`."""
    models = (
        GaussianMixture(component_count, random_state=0).fit(X)
        for component_count in range(1, max_component_count + 1)
    )
    return min(models, key=lambda model: model.bic(X)).predict(X)


def time_against_peers(inputs: InputGenerator) -> pd.DataFrame:
    """Time a fit against BayesianGaussianMixture (BGM) and a BIC search up to twice the true K."""
    datasets = {
        name: inputs.draw_mixture(workload)
        for name, workload in WORKLOADS.items()
        if workload.row_count >= 5000
    }
    if inputs.shared_directory is not None:
        frame = pd.read_csv(inputs.shared_directory / "data" / "hipc_full.csv.gz")
        group = frame.pop("group").to_numpy()
        truth = frame.pop("truth").to_numpy()
        datasets["hipc_full"] = frame.to_numpy(), group, truth
    rows = {}
    for name, (X, group, truth) in datasets.items():
        model, our_seconds = measure_wall_time(fit_model, X, group)
        rows[name] = {
            "Ours, s": our_seconds,
            "Converged": model.converged_,
            "Our ARI": adjusted_rand_score(truth, model.labels_),
        }
        peers = {
            "BGM": cluster_with_bgm,
            "BIC": partial(cluster_with_bic_search, max_component_count=2 * len(set(truth))),
        }
        for peer_name, peer in peers.items():
            labels, peer_seconds = measure_wall_time(peer, X)
            rows[name][f"{peer_name}, times ours"] = peer_seconds / our_seconds
            rows[name][f"{peer_name} ARI"] = adjusted_rand_score(truth, labels)
    return pd.DataFrame.from_dict(rows, orient="index")


def time_small_fits(inputs: InputGenerator) -> pd.DataFrame:
    """Time default fits of up to 1,000 rows, in seconds."""
    seconds = {
        name: measure_min_wall_time(partial(fit_model, *inputs.draw_unlabeled(name)))
        for name in ("univariate", "small")
    }
    datasets = load_collection("shared", inputs.shared_directory) if inputs.shared_directory else []
    for dataset in datasets:
        if len(dataset.X) <= 1000:
            fit = partial(
                fit_model, dataset.X, dataset.group, count_features=dataset.count_features
            )
            seconds[dataset.name] = measure_min_wall_time(fit, 2)
    return pd.Series(seconds).to_frame("s")


def _get_peak_memory_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _time_fit_with_rare_population(inputs: InputGenerator, row_count: int) -> dict[str, Any]:
    """Return the time, peak memory and accuracy of a fit of `row_count` rows."""
    threadpool_limits(1)
    load_compiled_code(inputs)
    X, group, truth = inputs.draw_mixture(Workload(row_count, 5, 20, 6.0))
    second_rows = np.flatnonzero(group == 1)
    rare_rows = second_rows[: len(second_rows) // 1000]
    # The rare population is six standard deviations beyond the last cluster in the first column.
    means = [X[:50_000][truth[:50_000] == cluster].mean(axis=0) for cluster in range(20)]
    rare_mean = max(means, key=lambda mean: mean[0]) + 6 * np.eye(5)[0]
    rng = np.random.default_rng(inputs.seed)
    X[rare_rows] = rare_mean + rng.standard_normal((len(rare_rows), 5))
    truth[rare_rows] = 20

    model, seconds = measure_wall_time(fit_model, X, group)
    peak_memory = _get_peak_memory_gib()
    is_predicted_rare = model.labels_ == np.bincount(model.labels_[rare_rows]).argmax()
    rare_f1 = 2 * is_predicted_rare[rare_rows].sum() / (is_predicted_rare.sum() + len(rare_rows))
    return {
        "s": seconds,
        "Peak GiB": peak_memory,
        "Converged": model.converged_,
        "ARI": adjusted_rand_score(truth, model.labels_),
        "F1 of the rare population": rare_f1,
    }


def _run_in_new_processes(job: Callable[[Any], dict], arguments: dict[str, Any]) -> pd.DataFrame:
    """Return a row from `job` for each of `arguments`. New processes isolate the peak memory."""
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(job, arguments.values()))
    return pd.DataFrame(rows, list(arguments))


def time_large_fits(inputs: InputGenerator) -> pd.DataFrame:
    """Time fits of five columns and 20 clusters, plus a 21st that is 0.1% of one sample."""
    row_counts = {f"{row_count:,} rows": row_count for row_count in (100_000, 1_000_000)}
    return _run_in_new_processes(partial(_time_fit_with_rare_population, inputs), row_counts)


def time_ten_million_rows(inputs: InputGenerator) -> pd.DataFrame:
    """Time a fit of ten million rows, five columns and 20 clusters, plus a rare 21st."""
    row_counts = {"10,000,000 rows": 10_000_000}
    return _run_in_new_processes(partial(_time_fit_with_rare_population, inputs), row_counts)


def _time_fit_with_subjects(inputs: InputGenerator, shape: tuple[int, int]) -> dict[str, Any]:
    """Return the times of fits with and without subjects. `shape` is (rows, subjects)."""
    threadpool_limits(1)
    X, _, subject = inputs.draw_study(*shape)
    row = {}
    for title, sample_subject in (("Pooled, s", None), ("With subjects, s", subject)):
        model = BivariatePDClustering(random_state=0)
        # A small fit loads the compiled code.
        model.fit(X[:200], sample_subject=None if sample_subject is None else np.arange(200) % 3)
        _, row[title] = measure_wall_time(model.fit, X, sample_subject=sample_subject)
    return row | {"Peak GiB": _get_peak_memory_gib(), "Clusters": model.n_clusters_}


def time_subject_fits(inputs: InputGenerator) -> pd.DataFrame:
    """Time fits of five columns and ten clusters, by the number of samples."""
    shapes = {
        f"{row_count:,} rows, {sample_count:,} samples": (row_count, sample_count)
        for row_count, sample_count in _STUDY_SHAPES
    }
    return _run_in_new_processes(partial(_time_fit_with_subjects, inputs), shapes)


def time_two_cores(inputs: InputGenerator) -> pd.DataFrame:
    """Time a default fit with n_jobs=1 and n_jobs=2."""
    rows = {}
    for name in ("medium", "large"):
        fit = partial(fit_model, *inputs.draw_unlabeled(name))
        serial_seconds = measure_min_wall_time(partial(fit, n_jobs=1), 2)
        parallel_seconds = measure_min_wall_time(partial(fit, n_jobs=2), 2)
        rows[name] = {
            "One, s": serial_seconds,
            "Two, s": parallel_seconds,
            "Ratio": serial_seconds / parallel_seconds,
        }
    return pd.DataFrame.from_dict(rows, orient="index")
