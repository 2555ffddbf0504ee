"""Measure the tests of subjects on real studies: type I error, power and published results.

    python -m benchmarks.subjects --shared DIRECTORY [--studies permutations spike_ins published]

Prints Markdown. The directory has `studies.py` and `data/counts`. The peer needs flowsom and
scanpro; --no-peer omits it.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.cytometry import cluster_with_flowsom, import_studies
from benchmarks.report import print_study
from sklearn_bpd import BivariatePDClustering, compare_counts

FDR = 0.05
MULTI_SAMPLE_STUDIES = (
    "bcrxl",
    "covid_cd8",
    "flow_covid_icu_ward",
    "hipc_yale",
    "itn",
    "scrna_stephenson_covid",
    "vowels_h95",
    "wnv_brain",
)
PUBLISHED_COUNT_TABLES = (
    "haber",
    "kang",
    "chikungunya",
    "liao_covid",
    "heart",
    "damond_t1d",
    "sccomp_breast",
)


def relabel_groups(model: BivariatePDClustering, group: pd.Series) -> BivariatePDClustering:
    """Return a copy of the unpaired `model` in which the subjects have the labels in `group`.

    The clustering does not depend on the groups, so `summary` equals that of a new fit.
    """
    results = model._results
    codes = pd.factorize(group[model.subjects_], sort=True)[0][results.design.sample_subject]
    schema = replace(results.schema, design=replace(results.design, sample_group=codes))
    relabeled = BivariatePDClustering()
    relabeled._set_fitted_attributes(replace(results, schema=schema))
    return relabeled


def measure_type_1_error(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the proportion of sample permutations with any cluster significant at 5%.

    A stratified permutation is balanced within each condition. An unstratified one ignores them.
    """
    studies = import_studies(options.shared)
    rows = {}
    for name in MULTI_SAMPLE_STUDIES:
        X, metadata = studies.load(name)
        rng = np.random.default_rng(options.seed)
        model = BivariatePDClustering(random_state=options.seed)
        model.fit(X, sample_group=studies.deal(metadata, rng), sample_subject=metadata["sample"])
        samples = (
            metadata.drop_duplicates("sample").set_index("sample", drop=False).rename_axis(None)
        )
        rows[name] = {"Samples": len(samples), "Clusters": model.n_clusters_}
        schemes = {"Stratified": samples, "Unstratified": samples.assign(condition=0)}
        for scheme, strata in schemes.items():
            groups = [studies.deal(strata, rng) for _ in range(options.n_permutations)]
            tables = [relabel_groups(model, group).summary() for group in groups]
            for title, column in (("proportion", "q_value"), ("within", "q_within")):
                is_rejected = [table[column].min() <= FDR for table in tables]
                rows[name][f"{scheme}: {title}"] = np.mean(is_rejected)
    table = pd.DataFrame.from_dict(rows, orient="index")
    table = table.astype({"Samples": object, "Clusters": object})
    return pd.concat([table, table.iloc[:, 2:].mean().to_frame("Mean").T])


def flag_decreased_rows(labels: np.ndarray, subject: pd.Series, group: pd.Series) -> np.ndarray:
    """Return a mask of the rows whose cluster in `labels` decreases, by `compare_counts`."""
    counts = pd.crosstab(subject.to_numpy(), labels)
    table = compare_counts(counts, group.groupby(subject).first(), fdr=FDR)
    return np.isin(labels, table["cluster"][table["direction"] == "down"])


def flag_decreased_rows_with_propeller(
    labels: np.ndarray, subject: pd.Series, group: pd.Series
) -> np.ndarray:
    """Return a mask of the rows whose cluster in `labels` decreases, by propeller on logits."""
    from scanpro import scanpro

    names = np.char.add("c", labels.astype(str))
    cells = pd.DataFrame({"cluster": names, "sample": subject.array, "group": group.array})
    table = scanpro(cells, "cluster", "group", samples_col="sample", verbosity=0).results
    is_lower = table["mean_props_treated"] < table["mean_props_control"]
    return np.isin(names, table.index[is_lower & (table["adjusted_p_values"] <= FDR)])


def measure_power(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the mean detection F1 of a population that is downsampled to 25% in one group."""
    studies = import_studies(options.shared)
    records = []
    for name in studies.SPIKED:
        X, metadata = studies.load(name)
        for population in studies.populations(metadata):
            for seed in range(options.n_seeds):
                cells, subject, group, target = studies.spike_in(X, metadata, population, seed)
                model = BivariatePDClustering(random_state=seed)
                table = model.fit(cells, sample_group=group, sample_subject=subject).summary()
                truth = metadata["truth"][cells.index].fillna("ungated").to_numpy(str)
                flagged = {
                    "Ours": (table["direction"] == "down").to_numpy()[model.labels_],
                    "True labels, our test": flag_decreased_rows(truth, subject, group),
                }
                if options.peer:
                    labels = cluster_with_flowsom(cells, seed)
                    flagged["FlowSOM, propeller"] = flag_decreased_rows_with_propeller(
                        labels, subject, group
                    )
                    flagged["FlowSOM, our test"] = flag_decreased_rows(labels, subject, group)
                scores = {title: studies.detection(target, mask) for title, mask in flagged.items()}
                records.append({"study": name} | scores)
    means = pd.DataFrame(records).groupby("study", sort=False).mean().T
    return means.assign(Mean=means.mean(axis=1))


def compare_published_counts(options: argparse.Namespace) -> pd.DataFrame:
    """Run `compare_counts` on published tables, and list the clusters with the lowest q-values."""
    rows = {}
    for name in PUBLISHED_COUNT_TABLES:
        frame = pd.read_csv(options.shared / "data" / "counts" / f"{name}.csv", index_col="sample")
        counts = frame.drop(columns=["condition", "subject", "sex"], errors="ignore")
        table = compare_counts(counts, frame["condition"], frame.get("subject"))
        q_values = table.groupby("cluster")["q_value"].min().sort_values(kind="stable")
        rows[name] = {
            "Significant": f"{(q_values <= FDR).sum()} of {len(q_values)}",
            "First": ", ".join(f"{cluster} {value:.2g}" for cluster, value in q_values[:5].items()),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


STUDIES = {
    "published": compare_published_counts,
    "permutations": measure_type_1_error,
    "spike_ins": measure_power,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, required=True)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--no-peer", dest="peer", action="store_false")
    parser.add_argument("--n-permutations", type=int, default=200)
    parser.add_argument("--n-seeds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, study in STUDIES.items():
        if name in options.studies:
            print_study(study, options)


if __name__ == "__main__":
    main()
