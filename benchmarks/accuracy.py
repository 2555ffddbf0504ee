"""Compare BivariatePDClustering, with its defaults on raw columns, against scikit-learn's methods.

    python -m benchmarks.accuracy --shared DIRECTORY --collections shared development --density

Prints Markdown. Scores are adjusted Rand indices (ARI) against the true classes.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import StratifiedKFold

from benchmarks import peers
from benchmarks.labeled_sets import COLLECTIONS, LabeledSet, load_collection
from benchmarks.report import format_markdown
from sklearn_bpd import BivariatePDClustering

# `fit_model` with bound parameters. Where it is None, the tables omit our estimator.
FitFunction = Callable[..., BivariatePDClustering]

# The report lists the sets on which a peer's ARI exceeds ours by more than this.
MAX_ARI_DEFICIT = 0.05
DENSITY_NOTE = """\
Nats per row, in the units of the columns, over five folds. Every method fits and scores the same
values. Rows with missing values are dropped, as imputation would disadvantage the peers. Each value
is jittered uniformly over its column's rounding step, as the density at tied values is unbounded.
Counts are also jittered and fitted as continuous, as a probability mass is not comparable to a
density.
"""


def fit_model(
    X: pd.DataFrame,
    group: np.ndarray,
    seed: int,
    count_features: list[str] | None,
    **parameters: Any,
) -> BivariatePDClustering:
    model = BivariatePDClustering(random_state=seed, count_features=count_features, **parameters)
    return model.fit(X, sample_group=group)


def compute_mean_ari(truth: np.ndarray, labelings: list[np.ndarray]) -> float:
    return float(np.mean([adjusted_rand_score(truth, labels) for labels in labelings]))


def convert_to_array(X: pd.DataFrame) -> np.ndarray:
    """Return `X` as C-ordered floats, since joblib's cache key depends on layout and dtype."""
    return np.ascontiguousarray(X, dtype=float)


def score_our_model(dataset: LabeledSet, fit: FitFunction, seed_count: int) -> dict[str, Any]:
    """Return our columns of the accuracy table, from `seed_count` calls of `fit` on `dataset`."""
    fit = partial(fit, dataset.X, count_features=dataset.count_features)
    models = [fit(dataset.group, seed) for seed in range(seed_count)]
    labelings = [model.labels_ for model in models]
    shuffled_labelings = [
        fit(np.random.default_rng(seed).permutation(dataset.group), seed).labels_
        for seed in range(seed_count)
    ]
    pairwise_aris = [adjusted_rand_score(*pair) for pair in combinations(labelings, 2)]
    return {
        "Our K": ", ".join(str(model.n_clusters_) for model in models),
        "Ours": compute_mean_ari(dataset.truth, labelings),
        "Groups shuffled": compute_mean_ari(dataset.truth, shuffled_labelings),
        "Between seeds": np.mean(pairwise_aris) if pairwise_aris else np.nan,
        "Converged": f"{sum(bool(model.converged_) for model in models)}/{seed_count}",
    }


def score_clusterings(
    dataset: LabeledSet, fit: FitFunction | None, seed_count: int, memory: Memory
) -> dict[str, Any]:
    """Return the accuracy table's row for `dataset`. The peers' labels are cached in `memory`."""
    row: dict[str, Any] = {
        "Rows x columns": "{} x {}".format(*dataset.X.shape),
        "True K": str(len(set(dataset.truth))),
    }
    if fit:
        row |= score_our_model(dataset, fit, seed_count)
    for name, peer in peers.CLUSTERERS.items():
        row[name] = compute_mean_ari(dataset.truth, memory.cache(peer)(convert_to_array(dataset.X)))
    return row


def jitter_values(X: pd.DataFrame) -> pd.DataFrame:
    """Add uniform noise to `X`, as wide as the median spacing of each column's distinct values."""
    rounding_steps = np.array([np.median(np.diff(np.unique(X[column]))) for column in X])
    return X + rounding_steps * np.random.default_rng(0).uniform(-0.5, 0.5, X.shape)


def score_densities(dataset: LabeledSet, fit: FitFunction | None, memory: Memory) -> pd.Series:
    """Return each method's cross-validated mean log density on `dataset`. See `DENSITY_NOTE`."""
    is_complete = dataset.X.notna().all(axis=1).to_numpy()
    X = jitter_values(dataset.X[is_complete])
    group = dataset.group[is_complete]
    fold_scores = []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, group):
        X_train = X.iloc[train]
        X_test = X.iloc[test]
        scores = {}
        if fit:
            model = fit(X_train, group[train], 0, count_features=None)
            scores["Ours"] = model.score_samples(X_test, sample_group=group[test]).sum()
        arrays = convert_to_array(X_train), group[train], convert_to_array(X_test), group[test]
        for name, peer in peers.DENSITY_ESTIMATORS.items():
            scores[name] = memory.cache(peer)(*arrays).sum()
        fold_scores.append(scores)
    return pd.DataFrame(fold_scores).sum(skipna=False) / len(X)


def format_accuracy_report(
    datasets: list[LabeledSet], fit: FitFunction | None, seed_count: int, memory: Memory
) -> str:
    """Return the ARI table of `datasets`, and our margins over the peers, in Markdown."""
    rows = {
        dataset.name: score_clusterings(dataset, fit, seed_count, memory) for dataset in datasets
    }
    table = pd.DataFrame.from_dict(rows, orient="index")
    is_simulated = np.array([dataset.is_simulated for dataset in datasets])
    subsets = {"all": table}
    if 0 < is_simulated.sum() < len(datasets):
        subsets = {"real": table[~is_simulated], "simulated": table[is_simulated]} | subsets
    means = pd.DataFrame(
        {name: subset.mean(numeric_only=True, skipna=False) for name, subset in subsets.items()}
    ).T
    lines = [format_markdown(pd.concat([table, means.rename("**Mean, {}**".format)])), ""]
    if fit:
        for subset_name, mean in means.iterrows():
            best_peer = mean[list(peers.CLUSTERERS)].idxmax()
            margin = mean["Ours"] - mean[best_peer]
            lines.append(f"- Margin over {best_peer}, {subset_name} sets: {margin:+.3f}")
        deficits = table[list(peers.CLUSTERERS)].max(axis=1) - table["Ours"]
        large_deficits = ", ".join(
            f"{name} ({deficit:.3f})"
            for name, deficit in deficits.items()
            if deficit > MAX_ARI_DEFICIT
        )
        lines += [f"- A peer is higher by over {MAX_ARI_DEFICIT}: {large_deficits or 'none'}", ""]
    return "\n".join(lines)


def format_density_report(
    datasets: list[LabeledSet], fit: FitFunction | None, memory: Memory
) -> str:
    """Return the table of cross-validated log densities of `datasets`, in Markdown."""
    table = pd.DataFrame(
        {dataset.name: score_densities(dataset, fit, memory) for dataset in datasets}
    ).T
    means = table.mean(skipna=False).to_frame("**Mean**").T
    lines = [DENSITY_NOTE, format_markdown(pd.concat([table, means])), ""]
    if fit:
        is_highest = table["Ours"] > table[list(peers.DENSITY_ESTIMATORS)].max(axis=1)
        lines += [f"- Ours is highest on {is_highest.sum()} of {len(datasets)} sets.", ""]
    return "\n".join(lines)


def parse_options() -> argparse.Namespace:
    """Parse and validate the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_argument = parser.add_argument
    add_argument("--shared", metavar="DIRECTORY", help='its data/ has the "shared" collection')
    add_argument(
        "--collections",
        nargs="+",
        choices=COLLECTIONS,
        help="default: development, and shared if --shared is given",
    )
    add_argument("--sets", nargs="+", metavar="NAME", help="run these sets only")
    add_argument(
        "--seeds", type=int, default=3, metavar="N", help="use seeds 0 to N-1 (default: 3)"
    )
    add_argument("--cache", metavar="DIRECTORY", help="cache the peers' results here")
    add_argument("--component-family", metavar="NAME", help="our component_family")
    add_argument("--no-merging", action="store_true", help="fit with fuse_components=False")
    add_argument("--density", action="store_true", help="also cross-validate the density (seed 0)")
    add_argument("--peers-only", action="store_true", help="omit BivariatePDClustering")
    options = parser.parse_args()
    if not options.collections:
        options.collections = ["shared", "development"] if options.shared else ["development"]
    if "shared" in options.collections and not options.shared:
        parser.error('the "shared" collection requires --shared DIRECTORY')
    if options.shared and not Path(options.shared, "data").is_dir():
        parser.error(f"--shared {options.shared} has no data/ with the shared collection's files")
    if options.seeds < 1:
        parser.error(f"--seeds is the number of seeds and must be at least 1, not {options.seeds}")
    return options


def main() -> None:
    options = parse_options()
    parameters: dict[str, Any] = {"fuse_components": False} if options.no_merging else {}
    if options.component_family:
        parameters["component_family"] = options.component_family
    fit = None if options.peers_only else partial(fit_model, **parameters)
    memory = Memory(options.cache, verbose=0)
    collections = {name: load_collection(name, options.shared) for name in options.collections}
    known_names = {dataset.name for datasets in collections.values() for dataset in datasets}
    if unknown_names := set(options.sets or ()) - known_names:
        raise SystemExit(
            f"--sets has names that are not in {' or '.join(collections)}: "
            f"{', '.join(sorted(unknown_names))}"
        )
    # The table has a column for convergence.
    warnings.simplefilter("ignore", ConvergenceWarning)
    for collection_name, datasets in collections.items():
        if options.sets:
            datasets = [dataset for dataset in datasets if dataset.name in options.sets]
        if not datasets:
            continue
        print(f"## {collection_name}: adjusted Rand index\n")
        print(format_accuracy_report(datasets, fit, options.seeds, memory), flush=True)
        if options.density:
            print(f"## {collection_name}: cross-validated mean log density\n")
            print(format_density_report(datasets, fit, memory), flush=True)


if __name__ == "__main__":
    main()
