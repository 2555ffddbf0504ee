"""Simulated two-sample sets whose populations are not Gaussian, or are rare.

Each simulator takes a random generator and returns ``(X, group, truth)``. There are two for each
family, and a set's name starts with that of its family.
"""

import numpy as np
from numpy.random import Generator
from scipy.stats import special_ortho_group

Simulation = tuple[np.ndarray, np.ndarray, np.ndarray]


def _draw_labels(rng: Generator, *counts: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled groups and populations, from each sample's row `counts` by population."""
    group = np.repeat(["A", "B"], np.sum(counts, axis=1))
    truth = np.concatenate([np.repeat(np.arange(len(sample)), sample) for sample in counts])
    order = rng.permutation(len(truth))
    return group[order], truth[order]


def _transform_noise(
    rng: Generator, noise: np.ndarray, truth: np.ndarray, distance: float
) -> np.ndarray:
    """Apply a random affine map to the `noise` rows of each population in `truth`.

    The smallest distance between two population centers is `distance`.
    """
    population_count = truth.max() + 1
    feature_count = noise.shape[1]
    centers = rng.normal(size=(population_count, feature_count))
    distances = np.linalg.norm(centers[:, None] - centers, axis=2)
    centers *= distance / distances[distances > 0].min()
    scales = rng.uniform(0.6, 1.4, (population_count, feature_count, 1))
    rotations = special_ortho_group.rvs(feature_count, size=population_count, random_state=rng)
    linear_maps = scales * rotations
    return centers[truth] + np.einsum("ni,nij->nj", noise, linear_maps[truth])


def simulate_curved_arcs(rng: Generator) -> Simulation:
    """Draw three arcs of 120 degrees in the plane, facing alternately up and down."""
    group, truth = _draw_labels(rng, [300, 200, 100], [100, 250, 250])
    angle = rng.uniform(-np.pi / 3, np.pi / 3, len(truth))
    orientation = np.array([1, -1, 1])[truth]
    arcs = np.column_stack([6 * np.sin(angle) + 6 * truth, orientation * (6 * np.cos(angle) - 1.5)])
    return arcs + rng.normal(scale=0.45, size=arcs.shape), group, truth


def simulate_parabolic_clusters(rng: Generator) -> Simulation:
    """Draw four Gaussians in five columns, each bent along a parabola."""
    group, truth = _draw_labels(rng, [400, 300, 200, 0], [150, 250, 300, 200])
    noise = rng.normal(scale=0.6, size=(len(truth), 5))
    position = rng.normal(size=len(truth))
    noise[:, 0] = 2 * position
    noise[:, 1] += 0.8 * (position**2 - 1)
    return _transform_noise(rng, noise, truth, distance=8), group, truth


def simulate_contaminated_gaussians(rng: Generator) -> Simulation:
    """Draw three Gaussians in three columns, with a tenth of the rows at four times the scale."""
    group, truth = _draw_labels(rng, [250, 100, 50], [80, 120, 200])
    scale = np.where(rng.random((len(truth), 1)) < 0.1, 4, 1)
    return (
        _transform_noise(rng, scale * rng.normal(size=(len(truth), 3)), truth, distance=7),
        group,
        truth,
    )


def simulate_student_clusters(rng: Generator) -> Simulation:
    """Draw four Student t populations in six columns, with 2.5 to 6 degrees of freedom."""
    group, truth = _draw_labels(rng, [500, 300, 200, 100], [200, 300, 0, 400])
    dof = np.array([3, 2.5, 4, 6])[truth, None]
    noise = rng.normal(size=(len(truth), 6)) / np.sqrt(rng.chisquare(dof) / dof)
    return _transform_noise(rng, noise, truth, distance=7), group, truth


def simulate_isolated_rare_clusters(rng: Generator) -> Simulation:
    """Draw two large and three rare Gaussians in eight columns; two rare ones are exclusive."""
    group, truth = _draw_labels(rng, [900, 555, 30, 15, 0], [600, 860, 15, 0, 25])
    return _transform_noise(rng, rng.normal(size=(len(truth), 8)), truth, distance=7), group, truth


def simulate_adjacent_rare_clusters(rng: Generator) -> Simulation:
    """Draw two large Gaussians in four columns, each 4.5 SDs from a rare, narrow one."""
    group, truth = _draw_labels(rng, [700, 460, 40, 0], [400, 545, 10, 45])
    centers = np.array([[0, 0, 0, 0], [4, 4, 2, 0], [0, -2.7, 0, 3.6], [7.6, 4, -0.7, 0]])
    scale = np.array([1, 1, 0.5, 0.5])[truth, None]
    return centers[truth] + scale * rng.normal(size=(len(truth), 4)), group, truth


def simulate_gamma_clusters(rng: Generator) -> Simulation:
    """Draw four populations in ten columns, each a rotation of independent gamma variables."""
    group, truth = _draw_labels(rng, [350, 250, 100, 50], [100, 150, 250, 250])
    shape = np.array([1, 1.5, 2, 4])[truth, None]
    noise = (rng.gamma(shape, size=(len(truth), 10)) - shape) / np.sqrt(shape)
    return _transform_noise(rng, noise, truth, distance=6), group, truth


def simulate_lognormal_clusters(rng: Generator) -> Simulation:
    """Draw three lognormal populations in four positive columns."""
    group, truth = _draw_labels(rng, [300, 150, 50], [100, 200, 200])
    log_values = _transform_noise(rng, rng.normal(size=(len(truth), 4)), truth, distance=6)
    return np.exp(0.4 * log_values), group, truth


# A set's name determines its seed and its collection, so renaming a key changes the data.
SIMULATORS = {
    "curved_arcs": simulate_curved_arcs,
    "curved_bananas": simulate_parabolic_clusters,
    "heavy_contaminated": simulate_contaminated_gaussians,
    "heavy_student": simulate_student_clusters,
    "rare_islands": simulate_isolated_rare_clusters,
    "rare_satellites": simulate_adjacent_rare_clusters,
    "skew_gamma": simulate_gamma_clusters,
    "skew_lognormal": simulate_lognormal_clusters,
}
