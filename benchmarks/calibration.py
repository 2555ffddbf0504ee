"""Measure the interval coverage, false positive rates and power of default fits.

    python -m benchmarks.calibration --shared DIRECTORY [--studies coverage rare ...]

Prints Markdown. Without --shared, the studies of real data are skipped.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.labeled_sets import load_collection
from benchmarks.report import average_by_column, print_study
from sklearn_bpd import BivariatePDClustering, compare_counts
from sklearn_bpd.datasets import make_two_samples

FDR = 0.05
DISTRIBUTIONS = {
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "Student t(3)": lambda rng, shape: rng.standard_t(3, size=shape),
    "uniform": lambda rng, shape: rng.random(shape),
}


def fit_model(X: object, group: np.ndarray, seed: int) -> BivariatePDClustering:
    return BivariatePDClustering(random_state=seed).fit(X, sample_group=group)


def is_covered(table: pd.DataFrame | pd.Series, name: str, truth: np.ndarray | float) -> np.ndarray:
    """Return whether the intervals of the quantity `name` in `table` contain `truth`."""
    return np.asarray((table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"]))


def format_design(group_size: int, is_paired: bool) -> str:
    return f"{group_size} against {group_size}{', paired' if is_paired else ''}"


def measure_one_population(options: argparse.Namespace) -> pd.DataFrame:
    """Count the clusters found in one population, in 1, 2 and 5 columns."""
    rows: dict[str, dict[str, str]] = {name: {} for name in DISTRIBUTIONS}
    for name, draw_values in DISTRIBUTIONS.items():
        for row_count in (200, 2_000, 50_000):
            cluster_counts = []
            for column_count in (1, 2, 5):
                rng = np.random.default_rng([options.seed, row_count, column_count])
                X = draw_values(rng, (row_count, column_count))
                group = rng.integers(2, size=row_count)
                cluster_counts.append(fit_model(X, group, 0).n_clusters_)
            rows[name][f"{row_count:,} rows"] = ", ".join(map(str, cluster_counts))
    return pd.DataFrame(rows).T


def measure_rare_population(options: argparse.Namespace) -> pd.DataFrame:
    """Detect 1% of one sample, shifted by 3 standard deviations, in five sets of 20,000 rows."""
    outcome_names = ["Two clusters, and a difference above 0", "Interval covers 1%"]
    group = np.repeat([0, 1], 10_000)
    rows = {}
    for column_count in (1, 2, 5, 10):
        outcomes = []
        for seed in range(options.seed, options.seed + 5):
            X = np.random.default_rng([seed, column_count]).standard_normal((20_000, column_count))
            X[-100:, 0] += 3
            table = fit_model(X, group, seed).summary()
            low, high = table.iloc[-1][["difference_low", "difference_high"]]
            is_detected = len(table) == 2 and low > 0
            outcomes.append((is_detected, low < 0.01 < high))
        rates = np.mean(outcomes, axis=0)
        rows[f"{column_count} columns"] = dict(zip(outcome_names, rates, strict=True))
    return pd.DataFrame(rows).T


def measure_coverage(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the coverage of 95% intervals: four shared clusters, 600 rows against 200 to 300.

    Clusters are matched to the true ones by overlap. An unmatched true cluster is not covered.
    """
    records = []
    for seed in range(options.seed, options.seed + options.n_simulations):
        second_proportion = (0.25, 1 / 3)[seed % 2]
        X, group, truth, weights = make_two_samples(
            n_rows=round(600 / (1 - second_proportion)),
            n_features=2 + seed % 3,
            n_clusters=4,
            separation=3.5,
            n_exclusive=(0, 0),
            second_share=second_proportion,
            return_weights=True,
            random_state=seed,
        )
        model = fit_model(X, group, seed)
        overlaps = contingency_matrix(truth, model.labels_)
        true_clusters, fitted_clusters = linear_sum_assignment(overlaps, maximize=True)
        table = model.summary().iloc[fitted_clusters]
        first, second = weights[true_clusters].T
        true_values = {"weight_0": first, "weight_1": second, "difference": second - first}
        record = {"four clusters": model.n_clusters_ == 4, "converged": model.converged_}
        for name, values in true_values.items():
            record[name] = is_covered(table, name, values).sum() / 4
        records.append(record)
    return pd.DataFrame(records).astype(float).mean().to_frame("Proportion").T


def measure_one_changed_cluster(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the coverage for one changed cluster of 10, 20 or 40, in 1,000 rows against 1,000.

    It is matched to the fitted cluster that has the largest overlap with it.
    """
    changes = {"Absent, to 3%": (0.0, 0.03), "1% to 3%": (0.01, 0.03), "10% to 20%": (0.1, 0.2)}
    records = []
    for change_index, (title, (before, after)) in enumerate(changes.items()):
        for seed in range(options.seed, options.seed + options.n_simulations // 3):
            rng = np.random.default_rng([seed, change_index])
            cluster_count = (10, 20, 40)[seed % 3]
            sample_labels = []
            for weight in (before, after):
                other_weights = np.full(cluster_count - 1, (1 - weight) / (cluster_count - 1))
                weights = np.append(weight, other_weights)
                sample_labels.append(rng.choice(cluster_count, 1000, p=weights))
            truth = np.concatenate(sample_labels)
            X = 15 * rng.normal(size=(cluster_count, 5))[truth] + rng.normal(size=(2000, 5))
            model = fit_model(X, np.repeat([0, 1], 1000), seed)
            row = model.summary().iloc[np.bincount(model.labels_[truth == 0]).argmax()]
            records.append(
                {
                    "change": title,
                    "difference": is_covered(row, "difference", after - before).item(),
                    "weight_1": is_covered(row, "weight_1", after).item(),
                    "Significant increase": row["direction"] == "up",
                }
            )
    return average_by_column(records, "change")


def draw_proportions(
    rng: np.random.Generator,
    log_weights: np.ndarray,
    noise_sd: float,
    group_size: int,
    is_paired: bool,
) -> np.ndarray:
    """Draw proportions (2, `group_size`, cluster) around `log_weights` (2, cluster).

    The log weights get normal noise of `noise_sd`, or twice that in odd-numbered clusters. If
    `is_paired`, they also get a subject effect that both groups have in common.
    """
    cluster_count = log_weights.shape[1]
    cluster_sds = noise_sd * (1 + np.arange(cluster_count) % 2)
    noise = cluster_sds * rng.normal(size=(2, group_size, cluster_count))
    subject_effects = 0.5 * is_paired * rng.normal(size=(group_size, cluster_count))
    return softmax(log_weights[:, None] + subject_effects + noise, axis=2)


def score_count_study(
    rng: np.random.Generator, group_size: int, is_paired: bool, has_effect: bool
) -> dict[str, float]:
    """Simulate one count table, and return the coverage and the outcome of `compare_counts`.

    Each group has `group_size` subjects. If `has_effect`, the first cluster's weight changes.
    """
    cluster_count = rng.choice([4, 8, 16])
    noise_sd = rng.choice([0.0, 0.1, 0.2, 0.4])
    log_weights = np.tile(np.log(rng.dirichlet(np.full(cluster_count, 2.0)) + 0.004), (2, 1))
    log_weights[1, 0] += has_effect * rng.choice([-1, 1])
    first, second = draw_proportions(rng, log_weights, noise_sd, 4000, is_paired).mean(axis=1)
    sample_sizes = rng.choice([300, 3000]) * rng.lognormal(0, 0.4, (2, group_size))
    proportions = draw_proportions(rng, log_weights, noise_sd, group_size, is_paired)
    counts = rng.multinomial(sample_sizes.astype(int), proportions).reshape(-1, cluster_count)
    subject = np.arange(2 * group_size) % group_size if is_paired else None
    table = compare_counts(counts, np.repeat([0, 1], group_size), subject)
    true_values = {
        "difference": second - first,
        "log2_ratio": np.log2(second / first),
        "log2_relative": (log_weights[1] - log_weights[0]) / np.log(2),
    }
    record = {name: is_covered(table, name, values).mean() for name, values in true_values.items()}
    is_significant = (table["direction"] != "unclear").to_numpy()
    if has_effect:
        return record | {"Power": is_significant[0]}
    return record | {"Type I error": is_significant.any()}


def measure_subject_counts(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the coverage of 95% intervals, type I error and power on count tables of subjects.

    Tables have 4 to 16 clusters and about 300 or 3,000 rows per sample. Log weights are normal,
    with standard deviations from 0 to 0.8. In every other table, one changes by 1.
    """
    rows = {}
    for is_paired, group_size in product((False, True), (3, 6, 20)):
        rng = np.random.default_rng([options.seed, is_paired, group_size])
        records = [
            score_count_study(rng, group_size, is_paired, has_effect=index % 2 == 1)
            for index in range(2 * options.n_simulations)
        ]
        rows[format_design(group_size, is_paired)] = pd.DataFrame(records).astype(float).mean()
    return pd.DataFrame(rows).T


def measure_subject_fits(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the coverage in full fits of subjects: four clusters with random effects.

    The clusters are separated by 4 standard deviations, and each sample has 150 rows.
    """
    log_weights = np.log([[0.4, 0.3, 0.2, 0.1], [0.3, 0.3, 0.2, 0.2]])
    rows = {}
    for is_paired, group_size in product((False, True), (3, 20)):
        rng = np.random.default_rng([options.seed, is_paired, group_size])
        first, second = draw_proportions(rng, log_weights, 0.2, 100_000, is_paired).mean(axis=1)
        true_values = {"weight_0": first, "weight_1": second, "difference": second - first}
        sample = np.arange(2 * group_size).repeat(150)
        subject = sample % group_size if is_paired else sample
        records = []
        for seed in range(options.n_simulations // 5):
            proportions = draw_proportions(rng, log_weights, 0.2, group_size, is_paired)
            truth = np.concatenate(
                [rng.choice(4, 150, p=weights) for weights in proportions.reshape(-1, 4)]
            )
            centers = 4 * np.eye(4, 3) + 0.2 * rng.normal(size=(2 * group_size, 4, 3))
            X = centers[sample, truth] + rng.normal(size=(len(truth), 3))
            model = BivariatePDClustering(random_state=seed)
            model.fit(X, sample_group=sample // group_size, sample_subject=subject)
            table = model.summary().iloc[contingency_matrix(truth, model.labels_).argmax(axis=1)]
            record = {
                name: is_covered(table, name, values).mean() for name, values in true_values.items()
            }
            records.append(record | {"Type I error within": table["q_within"].min() <= FDR})
        rows[format_design(group_size, is_paired)] = pd.DataFrame(records).mean()
    return pd.DataFrame(rows).T


def measure_random_splits(options: argparse.Namespace) -> pd.DataFrame:
    """Count the false positives in five uniformly random splits of each real set."""
    rows = {}
    for dataset in load_collection("shared", options.shared)[1:]:
        summaries = []
        for seed in range(options.seed, options.seed + 5):
            group = np.random.default_rng(seed).integers(2, size=len(dataset.X))
            model = BivariatePDClustering(count_features=dataset.count_features, random_state=seed)
            summaries.append(model.fit(dataset.X, sample_group=group).summary())
        table = pd.concat(summaries)
        rows[dataset.name] = {
            "Intervals": len(table),
            "Exclude zero": ((table["difference_low"] > 0) | (table["difference_high"] < 0)).sum(),
            "Significant": (table["direction"] != "unclear").sum(),
            "Significant within": (table["q_within"] <= FDR).sum(),
            "Exclusive": table["status"].str.startswith("only").sum(),
        }
    result = pd.DataFrame(rows).T
    return pd.concat([result, result.sum().to_frame("All").T])


def measure_known_populations(options: argparse.Namespace) -> pd.DataFrame:
    """Report the cluster that best matches a gated population, with the true values in brackets."""
    hipc = pd.read_csv(options.shared / "data" / "hipc_full.csv.gz")
    gvhd = pd.read_csv(options.shared / "data" / "gvhd.csv.gz")
    populations = {
        "hipc_full: CD8 effector": (hipc, hipc.pop("truth") == "CD8 Effector"),
        "gvhd: CD3+ CD4+ CD8b+": (gvhd, (gvhd[["CD3", "CD4", "CD8b"]] > 280).all(axis=1)),
    }
    rows = {}
    for name, (frame, is_member) in populations.items():
        model = BivariatePDClustering(group_column="group", random_state=options.seed).fit(frame)
        true_positives = np.bincount(model.labels_, is_member)
        f1_scores = 2 * true_positives / (np.bincount(model.labels_) + is_member.sum())
        best_cluster = f1_scores.argmax()
        true_proportions = is_member.groupby(frame["group"]).mean()
        rows[name] = {
            "Clusters": model.n_clusters_,
            "F1": f1_scores[best_cluster],
            "Converged": model.converged_,
        }
        for title, weight, true_proportion in zip(
            ("First", "Second"), model.weights_[best_cluster], true_proportions, strict=True
        ):
            rows[name][title] = f"{weight:.1%} ({true_proportion:.1%})"
    return pd.DataFrame.from_dict(rows, orient="index")


SIMULATED_STUDIES = {
    "one_population": measure_one_population,
    "rare": measure_rare_population,
    "coverage": measure_coverage,
    "one_of_many": measure_one_changed_cluster,
    "subjects": measure_subject_counts,
    "fitted_subjects": measure_subject_fits,
}
REAL_STUDIES = {"random_split": measure_random_splits, "cytometry": measure_known_populations}


def main() -> None:
    all_studies = SIMULATED_STUDIES | REAL_STUDIES
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, help="the directory whose data/ has the real sets")
    parser.add_argument("--studies", nargs="+", choices=all_studies, default=list(all_studies))
    parser.add_argument("--n-simulations", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, study in (all_studies if options.shared else SIMULATED_STUDIES).items():
        if name in options.studies:
            print_study(study, options)


if __name__ == "__main__":
    main()
