"""The inputs of the speed benchmark."""

import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sklearn_bpd.datasets import make_two_samples


class Workload(NamedTuple):
    """The dimensions of a simulated input."""

    row_count: int
    column_count: int
    cluster_count: int
    separation: float  # The distance between neighboring clusters.


WORKLOADS = {
    "univariate": Workload(500, 1, 4, 5.0),
    "small": Workload(1_000, 2, 6, 5.0),
    "overlap": Workload(2_000, 2, 6, 3.0),
    "medium": Workload(10_000, 5, 10, 6.0),
    "wide": Workload(5_000, 30, 8, 8.0),
    "large": Workload(100_000, 10, 20, 7.0),
    "other": Workload(30_000, 15, 5, 6.0),
}


@dataclass(frozen=True)
class InputGenerator:
    """Data from `workloads.py` in `shared_directory`, or from `make_two_samples` if it is None."""

    shared_directory: Path | None
    seed: int

    def draw_mixture(self, workload: Workload) -> tuple[np.ndarray, ...]:
        """Return `X`, `group` and `truth`, with the dimensions of `workload`."""
        if self.shared_directory is None:
            return make_two_samples(
                workload.row_count,
                workload.column_count,
                workload.cluster_count,
                separation=workload.separation,
                random_state=self.seed,
            )
        draw_workload = runpy.run_path(str(self.shared_directory / "workloads.py"))["draw"]
        return draw_workload(*workload, self.seed)

    def draw_study(self, row_count: int, subject_count: int = 20) -> tuple[np.ndarray, ...]:
        """Return `X`, `group` and `subject` for `row_count` rows, five columns and ten clusters.

        Each of `subject_count` subjects has rows in both groups.
        """
        X, group, _ = self.draw_mixture(Workload(row_count, 5, 10, 6.0))
        rng = np.random.default_rng(self.seed)
        order = rng.permutation(row_count)
        subject = rng.integers(subject_count, size=row_count)
        shifts = rng.normal(0, 0.2, (subject_count, X.shape[1]))
        return X[order] + shifts[subject], group[order], subject

    def draw_unlabeled(self, name: str) -> tuple[np.ndarray, ...]:
        """Return `X` and `group` for the entry `name` of `WORKLOADS`."""
        return self.draw_mixture(WORKLOADS[name])[:2]
