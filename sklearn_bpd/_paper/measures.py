"""Draws of the pair of random probability measures: Theorem 5."""

from typing import NamedTuple

import numpy as np

from sklearn_bpd._model.priors.bivariate.joint import compute_unoccupied_shape
from sklearn_bpd._model.priors.bivariate.weights import break_stick, draw_remainder_fractions
from sklearn_bpd._paper.future import draw_occupied_log_jumps
from sklearn_bpd._utils.jit import allocating_kernel


class RandomMeasures(NamedTuple):
    """One draw of the weights of both measures. The atoms' locations can have any distribution.

    Attributes
    ----------
    weights : ndarray of shape (n_atoms, 2)
        The weight of each atom in each sample. The observed clusters come first, in their order.
    remainder : ndarray of shape (2,)
        The probability mass of the infinitely many atoms that were not drawn; with `weights` it
        sums to one. Its split between the samples is drawn from a beta distribution with the exact
        mean and variance, which is the only approximation.
    error_bound : ndarray of shape (2,)
        A deterministic bound on the total variation distance between each untruncated measure and
        its `weights`, whether or not they are rescaled to sum to one.
    """

    weights: np.ndarray
    remainder: np.ndarray
    error_bound: np.ndarray


@allocating_kernel
def _break_sticks(
    state: np.ndarray, atom_count: int, jumps: np.ndarray, tol: float, rng: np.random.Generator
) -> tuple[int, float, tuple[float, float]]:
    """Append new atoms to `jumps` (atom, 2), whose first `atom_count` rows are filled.

    Stop when `jumps` is full or the error bound is at most `tol`. Return the number of filled rows,
    the remaining mass, and the fractions of that mass in the two samples.
    """
    prior = state[0]
    remaining_mass = rng.standard_gamma(compute_unoccupied_shape(prior, atom_count))
    total_1 = jumps[:atom_count, 0].sum()
    total_2 = jumps[:atom_count, 1].sum()
    while atom_count < jumps.shape[0] and remaining_mass > tol * (
        remaining_mass + min(total_1, total_2)
    ):
        shape = compute_unoccupied_shape(prior, atom_count + 1)
        jumps[atom_count, 0], jumps[atom_count, 1], remaining_mass = break_stick(
            prior, shape, remaining_mass, rng
        )
        total_1 += jumps[atom_count, 0]
        total_2 += jumps[atom_count, 1]
        atom_count += 1
    shape = compute_unoccupied_shape(prior, atom_count)
    return atom_count, remaining_mass, draw_remainder_fractions(prior, shape, rng)


def draw_measures(
    state: np.ndarray, counts: np.ndarray, tol: float, max_new_atoms: int, rng: np.random.Generator
) -> RandomMeasures:
    """Draw both measures given `state` and `counts`.

    New atoms are added until the error bound is at most `tol`, or there are `max_new_atoms`.
    """
    cluster_count = len(counts)
    jumps = np.empty((cluster_count + max_new_atoms, 2))
    jumps[:cluster_count] = np.exp(draw_occupied_log_jumps(state, counts, rng))
    atom_count, remaining_mass, fractions = _break_sticks(state, cluster_count, jumps, tol, rng)
    jumps = jumps[:atom_count]
    drawn_masses = jumps.sum(axis=0)
    remainder = remaining_mass * np.array(fractions)
    total_masses = drawn_masses + remainder
    return RandomMeasures(
        weights=jumps / total_masses,
        remainder=remainder / total_masses,
        error_bound=remaining_mass / (remaining_mass + drawn_masses),
    )
