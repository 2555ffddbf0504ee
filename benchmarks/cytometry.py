"""Measure accuracy and time on gated studies, against FlowSOM and Scanpy's Leiden, on one core.

    python -m benchmarks.cytometry {gated,samples,rare,million,warning} --shared DIRECTORY

The directory has `studies.py`, which loads and scores the studies.
"""

import argparse
import importlib.util
import warnings
from itertools import combinations
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from benchmarks.report import append_mean_row, format_markdown
from benchmarks.timing import measure_cpu_time
from sklearn_bpd import BivariatePDClustering

SEEDS = (0, 1, 2)


def import_studies(shared_directory: Path) -> ModuleType:
    """Import and return `studies.py` from `shared_directory`."""
    spec = importlib.util.spec_from_file_location("studies", Path(shared_directory) / "studies.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def cluster_with_flowsom(X: Any, seed: int) -> np.ndarray:
    """Return the labels of `X` from FlowSOM's 20 metaclusters of a 10 x 10 map."""
    from anndata import AnnData
    from flowsom import FlowSOM

    cells = AnnData(np.array(X, dtype=float))
    columns = list(range(X.shape[1]))
    model = FlowSOM(cells, cols_to_use=columns, xdim=10, ydim=10, n_clusters=20, seed=seed)
    return np.asarray(model.metacluster_labels)


def cluster_with_leiden(X: Any, seed: int) -> np.ndarray:
    """Return the labels of `X` from Scanpy's Leiden: resolution 1, 15 neighbors, all columns."""
    import scanpy

    scanpy.settings.n_jobs = 1
    cells = scanpy.AnnData(np.array(X, dtype=np.float32))
    scanpy.pp.neighbors(cells, use="X", rng=seed)
    scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2, rng=seed)
    return cells.obs["leiden"].cat.codes.to_numpy()


def fit_model(X: Any, seed: int, subject: Any = None) -> BivariatePDClustering:
    return BivariatePDClustering(random_state=seed).fit(X, sample_subject=subject)


def score_runs(studies: ModuleType, truth: Any, runs: list[tuple[np.ndarray, float]]) -> dict:
    """Return the mean scores of the (labels, seconds) `runs`, and the ARI between runs."""
    labelings, seconds = zip(*runs, strict=True)
    ari, f1 = np.mean([studies.agreement(truth, labels) for labels in labelings], axis=0)
    scores = {"ARI": ari, "F1": f1, "s": np.mean(seconds)}
    if len(labelings) > 1:
        pairs = zip(labelings, labelings[1:] + labelings[:1], strict=True)
        scores["seeds"] = np.mean([adjusted_rand_score(*pair) for pair in pairs])
    return scores


def format_with_mean(rows: dict[str, dict]) -> str:
    return format_markdown(append_mean_row(pd.DataFrame(rows).T))


def report_gated_studies(studies: ModuleType) -> None:
    """Print the scores of default fits with no groups. Leiden is slow, and runs with one seed."""
    method_rows: dict[str, dict] = {"Ours": {}, "FlowSOM": {}, "Leiden": {}}
    for name in studies.GATED:
        X, metadata = studies.load(name)
        truth = metadata["truth"]
        timed_fits = [measure_cpu_time(fit_model, X, seed) for seed in SEEDS]
        models = [model for model, _ in timed_fits]
        our_runs = [(model.labels_, seconds) for model, seconds in timed_fits]
        cut_labelings = [model.cut(20).labels_ for model in models]
        method_rows["Ours"][name] = score_runs(studies, truth, our_runs) | {
            "F1 at 20": np.mean([studies.agreement(truth, labels)[1] for labels in cut_labelings]),
            "clusters": np.mean([model.n_clusters_ for model in models]),
            "no warning": np.mean([model.converged_ for model in models]),
        }
        flowsom_runs = [measure_cpu_time(cluster_with_flowsom, X, seed) for seed in SEEDS]
        method_rows["FlowSOM"][name] = score_runs(studies, truth, flowsom_runs)
        leiden_runs = [measure_cpu_time(cluster_with_leiden, X, 0)]
        method_rows["Leiden"][name] = score_runs(studies, truth, leiden_runs)
    for method_name, rows in method_rows.items():
        print(f"{method_name}\n\n{format_with_mean(rows)}\n")


def report_sample_effects(studies: ModuleType) -> None:
    """Print scores and times with pooled samples, and with fixed components or random effects."""
    rows = {}
    for name in studies.GATED:
        X, metadata = studies.load(name)
        rows[name] = {}
        for title, precision, subject in (
            ("pooled", "auto", None),
            ("fixed", np.inf, metadata.get("sample")),
            ("random effects", "auto", metadata.get("sample")),
        ):
            models = [
                BivariatePDClustering(shift_precision=precision, random_state=seed)
                for seed in SEEDS
            ]
            runs = [measure_cpu_time(model.fit_predict, X, None, None, subject) for model in models]
            scores = score_runs(studies, metadata["truth"], runs)
            rows[name] |= {f"{key}, {title}": scores[key] for key in ("ARI", "F1", "s")}
    print(format_with_mean(rows))


def report_rare_population(studies: ModuleType) -> None:
    """Print the F1 of the best cluster for the rarest population of flow_nilsson_rare."""
    X, metadata = studies.load("flow_nilsson_rare")
    is_rare = (metadata["truth"] == metadata["truth"].value_counts().idxmin()).to_numpy()
    methods = {
        "Ours": lambda X, seed: fit_model(X, seed).labels_,
        "Ours, cut at 40": lambda X, seed: fit_model(X, seed).cut(40).labels_,
        "FlowSOM": cluster_with_flowsom,
        "Leiden": cluster_with_leiden,
    }
    for title, method in methods.items():
        f1_scores = [
            np.max(2 * np.bincount(labels, is_rare) / (np.bincount(labels) + is_rare.sum()))
            for labels in (method(X, seed) for seed in SEEDS)
        ]
        print(f"{title}: F1 {np.mean(f1_scores):.2f}, for {is_rare.sum()} of {len(X)} cells")


def report_million_cells(studies: ModuleType) -> None:
    """Print the scores on hipc_yale enlarged to a million cells, pooled and as 100 subjects."""
    X, metadata = studies.load("hipc_yale")
    X, source_rows = studies.enlarge(X, 1_000_000)
    truth = metadata["truth"].to_numpy()[source_rows]
    sample = pd.factorize(metadata["sample"])[0][source_rows]
    # Each subject is a random subset of one real sample.
    sample_count = sample.max() + 1
    subset_counts = (99 - sample) // sample_count + 1
    subject = sample + sample_count * np.random.default_rng(0).integers(subset_counts)
    runs = {
        "Ours": measure_cpu_time(lambda: fit_model(X, 0).labels_),
        "Ours, 100 subjects": measure_cpu_time(lambda: fit_model(X, 0, subject).labels_),
        "FlowSOM": measure_cpu_time(cluster_with_flowsom, X, 0),
    }
    rows = {title: score_runs(studies, truth, [run]) for title, run in runs.items()}
    print(format_markdown(pd.DataFrame(rows).T))


def report_convergence_warnings(studies: ModuleType) -> None:
    """Print whether default fits warn, and the ARI of their labels with those of other seeds."""
    names = sorted(path.name.split(".")[0] for path in studies.FOLDER.glob("*.csv.gz"))
    tables = {name: studies.load(name)[0] for name in names}
    for path in sorted(studies.FOLDER.parent.glob("*.csv*")):
        frame = pd.read_csv(path)
        if len(frame) > 1000 and "group" in frame:
            name = path.name.split(".")[0]
            tables[name] = frame.drop(columns=["group", "truth"], errors="ignore")
    rows = {}
    for name, X in tables.items():
        models = [fit_model(X, seed) for seed in SEEDS]
        pairs = combinations([model.labels_ for model in models], 2)
        # With different input rows, the chains run on a different subsample.
        subset_labels = fit_model(X.sample(frac=0.98, random_state=0), 0).predict(X)
        rows[name] = {
            "No warning": np.mean([model.converged_ for model in models]),
            "Halves": np.mean([model.diagnostics()["agreement"].iloc[0] for model in models]),
            "Seeds": np.mean([adjusted_rand_score(*pair) for pair in pairs]),
            "98% of rows": adjusted_rand_score(models[0].labels_, subset_labels),
        }
    print(format_with_mean(rows))


REPORTS = {
    "gated": report_gated_studies,
    "samples": report_sample_effects,
    "rare": report_rare_population,
    "million": report_million_cells,
    "warning": report_convergence_warnings,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("reports", nargs="+", choices=REPORTS)
    parser.add_argument("--shared", type=Path, required=True)
    options = parser.parse_args()
    studies = import_studies(options.shared)
    warnings.simplefilter("ignore")
    # Every method compiles on its first call, which is not timed.
    X = studies.load("hipc_yale")[0].iloc[::10]
    for method in (fit_model, cluster_with_flowsom, cluster_with_leiden):
        method(X, 0)
    fit_model(X, 0, np.arange(len(X)) % 4)
    with threadpool_limits(1):
        for name in options.reports:
            REPORTS[name](studies)


if __name__ == "__main__":
    main()
