"""The collections of labeled two-sample sets that accuracy is measured on.

``"shared"`` is twelve CSV files in a directory. ``"development"`` and ``"held_out"`` partition
`real_sets` and `simulated_sets`, by taking them alternately in alphabetical order. All three were
used to choose the defaults. ``"fresh"`` was not, so it measures generalization.

The sets with no natural group are split alternately at random and in a class-dependent way.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks import fresh_sets, real_sets, simulated_sets

# Returns a group for each row, given the true classes.
Splitter = Callable[[np.ndarray, Generator], np.ndarray]

COLLECTIONS = ("shared", "development", "held_out", "fresh")
SHARED_NAMES = (
    "penguins_sex",
    "penguins_island",
    "iris",
    "wine",
    "crabs",
    "thyroid",
    "hawks_missing",
    "biopsy_ordinal",
    "digits_pca",
    "pbmc_pca",
    "pbmc_counts",
    "hipc",
)


@dataclass(frozen=True, eq=False)
class LabeledSet:
    """Raw features, with each row's sample (`group`) and true class (`truth`)."""

    name: str
    X: pd.DataFrame
    group: np.ndarray
    truth: np.ndarray
    count_features: list[str] | None = None
    is_simulated: bool = False


def load_collection(
    collection: str, shared_directory: str | Path | None = None
) -> list[LabeledSet]:
    """Return the sets of `collection`. ``"shared"`` is read from data/ in `shared_directory`."""
    if collection not in COLLECTIONS:
        raise ValueError(f"collection must be one of {COLLECTIONS}, not {collection!r}.")
    if collection == "shared":
        if shared_directory is None:
            raise ValueError('collection="shared" requires shared_directory, which is None.')
        return [_read_shared_set(Path(shared_directory, "data"), name) for name in SHARED_NAMES]
    if collection == "fresh":
        splitters = cycle([_split_at_random])
        return [
            _build_real_set(name, load_dataset(), splitters)
            for name, load_dataset in fresh_sets.LOADERS.items()
        ]
    splitters = cycle([_split_at_random, _split_by_class])
    real = [
        _build_real_set(name, real_sets.LOADERS[name](), splitters)
        for name in _select_names(real_sets.LOADERS, collection)
    ]
    simulated_names = _select_names(simulated_sets.SIMULATORS, collection)
    return real + [_build_simulated_set(name) for name in simulated_names]


def _select_names(names: Iterable[str], collection: str) -> list[str]:
    """Return every other one of the sorted `names`, starting at an index set by `collection`."""
    start = 1 if collection == "held_out" else 0
    return sorted(names)[start::2]


def _make_generator(name: str) -> Generator:
    return np.random.default_rng(crc32(name.encode()))


def _read_shared_set(directory: Path, name: str) -> LabeledSet:
    X = pd.read_csv(directory / f"{name}.csv")
    group = X.pop("group").to_numpy(str)
    truth = X.pop("truth").to_numpy(str)
    return LabeledSet(name, X, group, truth, list(X) if name == "pbmc_counts" else None)


def _build_real_set(
    name: str, raw_dataset: real_sets.RawDataset, splitters: Iterator[Splitter]
) -> LabeledSet:
    """Return `raw_dataset` as a set. If it has no group, apply the next of `splitters`."""
    X = raw_dataset[0].reset_index(drop=True).rename(columns=str)
    truth = raw_dataset[1].to_numpy(str)
    if len(raw_dataset) == 3:
        group = raw_dataset[2].to_numpy(str)
    else:
        group = next(splitters)(truth, _make_generator(name))
    return LabeledSet(name, X, group, truth)


def _build_simulated_set(name: str) -> LabeledSet:
    X, group, truth = simulated_sets.SIMULATORS[name](_make_generator(name))
    return LabeledSet(name, pd.DataFrame(X).add_prefix("x"), group, truth, is_simulated=True)


def _split_at_random(truth: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.choice(["A", "B"], len(truth))


def _split_by_class(truth: np.ndarray, rng: Generator) -> np.ndarray:
    """Assign 65% to 90% of each class of `truth` to one group, alternately A and B."""
    classes = np.unique(truth)
    majority_proportions = np.linspace(0.65, 0.9, len(classes))
    group = np.empty(len(truth), dtype="U1")
    for label, proportion, (majority_group, minority_group) in zip(
        classes, majority_proportions, cycle(["AB", "BA"]), strict=False
    ):
        rows = rng.permutation(np.flatnonzero(truth == label))
        group[rows] = minority_group
        group[rows[: round(proportion * len(rows))]] = majority_group
    return group
