"""Real and simulated data with groups to compare."""

from collections.abc import Sequence
from importlib.resources import files
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sklearn_bpd._utils.random_state import RandomState, make_generator
from sklearn_bpd._utils.validation import check_count, check_number

__all__ = ["load_penguins", "make_study", "make_two_samples"]

# Rows are drawn in batches, so that temporary arrays stay small relative to the result. The batch
# size determines the order of the random draws, so it is fixed here instead of by
# `iterate_batches`: changing it would change the data that a seed generates.
_BATCH_ROW_COUNT = 1 << 16

_MARKERS = ("CD3", "CD4", "CD8", "CD19", "CD56", "CD14", "HLA-DR", "CD69")
# The mean of a marker that a population does not express, on an arcsinh scale.
_BACKGROUND_EXPRESSION = 0.5
# The standard deviation of a marker within a population.
_MARKER_SD = 0.4
# The standard deviation of a population's log weight between patients.
_LOG_WEIGHT_SD = 0.25
# The standard deviation of a population's marker mean between patients.
_MARKER_MEAN_SD = 0.08
# Each population's baseline proportion, and the means of the markers that it expresses.
_POPULATIONS = {
    "CD4 T": (0.42, {"CD3": 4.0, "CD4": 3.8}),
    "CD8 T": (0.25, {"CD3": 3.9, "CD8": 4.3}),
    "Monocytes": (0.17, {"CD4": 1.6, "CD14": 4.2, "HLA-DR": 3.3}),
    "B": (0.11, {"CD19": 3.7, "HLA-DR": 4.1}),
    "NK": (0.05, {"CD8": 1.4, "CD56": 3.5}),
}


def load_penguins() -> pd.DataFrame:
    """Load the 344 Palmer penguins.

    Returns
    -------
    pandas.DataFrame of shape (344, 8)
        The columns ``species``, ``island``, ``bill_length_mm``, ``bill_depth_mm``,
        ``flipper_length_mm``, ``body_mass_g``, ``sex`` and ``year``. Two birds have no
        measurements and eleven have no recorded sex.

    Notes
    -----
    Kristen Gorman and the Palmer Station Long Term Ecological Research Program collected the
    data (Gorman, Williams and Fraser 2014, PLoS ONE 9(3): e90081). Allison Horst, Alison Hill
    and Kristen Gorman published it in the palmerpenguins package, under the CC0 license.

    Examples
    --------
    >>> from sklearn_bpd.datasets import load_penguins
    >>> load_penguins().shape
    (344, 8)
    """
    with (files("sklearn_bpd") / "data" / "penguins.csv").open("rb") as file:
        return pd.read_csv(file)


def make_study(
    n_patients: int = 8,
    n_cells: int = 500,
    *,
    conditions: Sequence[Any] = ("control", "treated"),
    paired: bool = True,
    fold_change: float = 2.0,
    shift: float = 0.6,
    random_state: RandomState = None,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Simulate a cytometry study of blood, with five populations and two changes.

    From the first condition to the last, in equal steps, the proportion of NK cells and the CD69
    expression of CD8 T cells increase. Population proportions and marker means vary between
    patients, and less between the samples of one patient.

    Parameters
    ----------
    n_patients : int, default=8
        The number of patients in each condition.
    n_cells : int, default=500
        The number of cells in each sample.
    conditions : sequence of labels, default=("control", "treated")
        The conditions.
    paired : bool, default=True
        Whether each patient gives a sample in every condition, or in only one.
    fold_change : float, default=2.0
        The fold change of NK cells relative to the other populations. 1 is no change.
    shift : float, default=0.6
        The increase of CD69 in CD8 T cells. A marker's standard deviation within a population
        is 0.4.
    random_state : int, numpy.random.Generator or RandomState, optional
        The seed.

    Returns
    -------
    cells : pandas.DataFrame
        A row for each cell: eight markers on an arcsinh scale, ``patient`` and ``condition``.
    truth : ndarray of shape (n_rows,)
        The name of each cell's population.

    Examples
    --------
    >>> from sklearn_bpd.datasets import make_study
    >>> cells, truth = make_study(random_state=0)
    >>> cells.shape, sorted(set(truth))
    ((8000, 10), ['B', 'CD4 T', 'CD8 T', 'Monocytes', 'NK'])
    """
    check_count("n_patients", n_patients, 1)
    check_count("n_cells", n_cells, 1)
    check_number(
        "fold_change", fold_change, Real, "a finite number above 0", lambda value: value > 0
    )
    check_number("shift", shift, Real, "a finite number", np.isfinite)
    condition_labels = list(conditions) if np.ndim(conditions) == 1 else []
    if not condition_labels or len(set(condition_labels)) < len(condition_labels):
        raise ValueError(
            f"conditions must list distinct labels, such as ('a', 'b'), not {conditions!r}."
        )
    rng = make_generator(random_state)

    sample_count = len(condition_labels) * n_patients
    sample_conditions = np.arange(len(condition_labels)).repeat(n_patients)
    sample_patients = np.arange(sample_count) % (n_patients if paired else sample_count)
    doses = sample_conditions / max(len(condition_labels) - 1, 1)

    population_names = list(_POPULATIONS)
    weights, means = _draw_population_parameters(sample_patients, rng)
    weights[:, population_names.index("NK")] *= fold_change**doses
    means[:, population_names.index("CD8 T"), _MARKERS.index("CD69")] += shift * doses

    cell_samples = np.arange(sample_count).repeat(n_cells)
    cell_populations = np.concatenate(
        [
            rng.choice(len(population_names), n_cells, p=sample_weights / sample_weights.sum())
            for sample_weights in weights
        ]
    )
    expression = rng.normal(means[cell_samples, cell_populations], _MARKER_SD)
    cells = pd.DataFrame(expression, columns=_MARKERS)
    digit_count = len(str(sample_patients.max() + 1))
    patient_labels = np.array([f"P{patient + 1:0{digit_count}}" for patient in sample_patients])
    cells["patient"] = patient_labels[cell_samples]
    cells["condition"] = pd.Categorical.from_codes(
        sample_conditions[cell_samples], condition_labels
    )
    return cells, np.array(population_names, dtype=object)[cell_populations]


def _draw_population_parameters(
    sample_patients: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw unnormalized weights (sample, population) and means (sample, population, marker).

    `sample_patients` has the patient index of each sample. No condition effect is included.
    """
    baseline_proportions, expressed_markers = zip(*_POPULATIONS.values(), strict=True)
    baseline_means = np.array(
        [
            [marker_means.get(marker, _BACKGROUND_EXPRESSION) for marker in _MARKERS]
            for marker_means in expressed_markers
        ]
    )
    log_proportions = np.log(baseline_proportions)
    log_weights = _add_random_effects(log_proportions, _LOG_WEIGHT_SD, sample_patients, rng)
    means = _add_random_effects(baseline_means, _MARKER_MEAN_SD, sample_patients, rng)
    return np.exp(log_weights), means


def _add_random_effects(
    baseline: np.ndarray, patient_sd: float, sample_patients: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return `baseline` plus a patient effect and a sample effect, for each of `sample_patients`.

    The effects are normal, with standard deviations of `patient_sd` and a third of it.
    """
    shape = (2, len(sample_patients), *baseline.shape)
    patient_effects, sample_effects = rng.normal(0, patient_sd, shape)
    return baseline + patient_effects[sample_patients] + sample_effects / 3


def make_two_samples(
    n_rows: int = 1000,
    n_features: int = 2,
    n_clusters: int = 4,
    *,
    separation: float = 6.0,
    n_exclusive: tuple[int, int] = (1, 1),
    second_share: float = 0.5,
    weights: ArrayLike | None = None,
    return_weights: bool = False,
    random_state: RandomState = None,
) -> tuple[np.ndarray, ...]:
    """Draw two samples from Gaussian mixtures that share some of their clusters.

    Each cluster has a random orientation, and standard deviations between 0.5 and 1 along its
    axes. The clusters and their weights do not depend on ``n_rows`` or ``second_share``.

    Parameters
    ----------
    n_rows : int, default=1000
        The number of rows in both samples together.
    n_features : int, default=2
        The number of columns.
    n_clusters : int, default=4
        The number of clusters in both samples together.
    separation : float, default=6.0
        The distance from each cluster's mean to the nearest other mean.
    n_exclusive : pair of int, default=(1, 1)
        How many clusters are only in the first sample, and only in the second. The shared
        clusters are numbered first, then these in that order.
    second_share : float, default=0.5
        The proportion of the rows that is in the second sample.
    weights : array-like of shape (n_clusters, 2), optional
        The weight of each cluster in each sample; each column is scaled to sum to 1. Its zeros
        override ``n_exclusive``. By default the weights are random, and differ by at
        most a factor of three among the clusters of a sample.
    return_weights : bool, default=False
        Whether to return the weights too.
    random_state : int, numpy.random.Generator or RandomState, optional
        The seed.

    Returns
    -------
    X : ndarray of shape (n_rows, n_features)
        The rows, in random order.
    group : ndarray of shape (n_rows,)
        The sample of each row, 0 or 1.
    truth : ndarray of shape (n_rows,)
        The cluster of each row.
    weights : ndarray of shape (n_clusters, 2)
        The true weights, if ``return_weights`` is set.

    Examples
    --------
    >>> from sklearn_bpd.datasets import make_two_samples
    >>> X, group, truth = make_two_samples(random_state=0)
    >>> sorted(set(truth[group == 1].tolist()))
    [0, 1, 3]
    """
    check_count("n_rows", n_rows, 1)
    check_count("n_features", n_features, 1)
    check_count("n_clusters", n_clusters, 1)
    check_number(
        "separation", separation, Real, "a finite non-negative number", lambda value: value >= 0
    )
    check_number("second_share", second_share, Real, "from 0 to 1", lambda value: 0 <= value <= 1)
    rng = make_generator(random_state)

    means = separation * _draw_unit_spaced_points(n_clusters, n_features, rng)
    rotations = np.linalg.qr(rng.standard_normal((n_clusters, n_features, n_features))).Q
    covariance_factors = rng.uniform(0.5, 1.0, (n_clusters, n_features, 1)) * rotations
    if weights is None:
        weights = _draw_weights(n_clusters, n_exclusive, rng)
    proportions = _normalize_weights(weights, n_clusters)

    second_row_count = round(n_rows * second_share)
    group = np.repeat([0, 1], [n_rows - second_row_count, second_row_count])
    rng.shuffle(group)
    X = np.empty((n_rows, n_features))
    truth = np.empty(n_rows, dtype=np.int64)
    for start in range(0, n_rows, _BATCH_ROW_COUNT):
        batch = slice(start, start + _BATCH_ROW_COUNT)
        for sample, sample_proportions in enumerate(proportions.T):
            rows = np.flatnonzero(group[batch] == sample)
            truth[batch][rows] = rng.choice(n_clusters, len(rows), p=sample_proportions)
        for cluster in range(n_clusters):
            rows = np.flatnonzero(truth[batch] == cluster)
            noise = rng.standard_normal((len(rows), n_features))
            X[batch][rows] = means[cluster] + noise @ covariance_factors[cluster]
    return (X, group, truth, proportions) if return_weights else (X, group, truth)


def _draw_unit_spaced_points(
    point_count: int, feature_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return centered points (`point_count`, `feature_count`), each 1 from its nearest neighbor."""
    points = np.zeros((point_count, feature_count))
    for index in range(1, point_count):
        # Follow a random ray from an earlier point. The new point is the ray's last intersection
        # with the unit spheres around the earlier points.
        direction = rng.standard_normal(feature_count)
        direction /= np.linalg.norm(direction)
        origin = points[rng.integers(index)]
        displacements = points[:index] - origin
        projections = displacements @ direction
        discriminants = 1 - (np.square(displacements).sum(axis=1) - projections**2)
        is_intersected = discriminants >= 0
        distance = np.max(projections[is_intersected] + np.sqrt(discriminants[is_intersected]))
        points[index] = origin + distance * direction
    return rng.permutation(points - points.mean(axis=0))


def _draw_weights(
    cluster_count: int, exclusive_counts: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Draw unnormalized weights of shape (`cluster_count`, 2).

    `exclusive_counts` has the number of clusters that are only in each sample. They come last.
    """
    if (
        np.shape(exclusive_counts) != (2,)
        or not all(isinstance(count, Integral) and count >= 0 for count in exclusive_counts)
        or sum(exclusive_counts) > cluster_count
        or max(exclusive_counts) == cluster_count
    ):
        raise ValueError(
            f"n_exclusive={exclusive_counts!r} must be two non-negative integers that sum to at "
            f"most n_clusters={cluster_count} and leave each sample a cluster, such as (0, 0)."
        )
    first_only_start = cluster_count - sum(exclusive_counts)
    second_only_start = cluster_count - exclusive_counts[1]
    weights = rng.uniform(1.0, 3.0, (cluster_count, 2))
    weights[first_only_start:second_only_start, 1] = 0
    weights[second_only_start:, 0] = 0
    return weights


def _normalize_weights(weights: ArrayLike, cluster_count: int) -> np.ndarray:
    """Validate `weights` (`cluster_count`, 2), and return them with columns that sum to 1."""
    values = np.asarray(weights, dtype=np.float64)
    if values.shape != (cluster_count, 2):
        raise ValueError(
            f"weights has shape {values.shape}, but n_clusters={cluster_count} requires "
            f"({cluster_count}, 2): a row for each cluster and a column for each sample."
        )
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any(axis=0).all()):
        raise ValueError(
            "weights must be finite and non-negative, with a positive value in each column."
        )
    return values / values.sum(axis=0)
