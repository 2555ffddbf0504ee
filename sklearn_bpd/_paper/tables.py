"""The moment integrals of the bivariate prior, evaluated over arrays."""

import numpy as np
from numpy.typing import ArrayLike

from sklearn_bpd._model.priors.bivariate.grid import FINE_RESOLUTION
from sklearn_bpd._model.priors.bivariate.integrals import (
    compute_jump_moments,
    compute_laplace_moments,
)
from sklearn_bpd._utils.jit import kernel

# The number of values that each of the two integrals returns.
_MOMENT_COUNT = 4


@kernel
def _fill_table(discount: float, dependence: float, table: np.ndarray) -> None:
    """Overwrite each row of `table`, which starts with u, n1 and n2, with its moments."""
    for row in range(table.shape[0]):
        u = table[row, 0]
        n1 = table[row, 1]
        n2 = table[row, 2]
        if n1 + n2 > 0.0:
            moments = compute_jump_moments((discount, dependence, u, n1, n2), FINE_RESOLUTION)
        else:
            moments = compute_laplace_moments(discount, dependence, u)
        for column in range(_MOMENT_COUNT):
            table[row, column] = moments[column]


def tabulate_moments(
    discount: float, dependence: float, u: ArrayLike, n1: ArrayLike, n2: ArrayLike
) -> np.ndarray:
    """Broadcast `u`, `n1` and `n2`, and return their four moments along a new last axis.

    They are from `compute_jump_moments`, or from `compute_laplace_moments` where n1 = n2 = 0.
    """
    table = np.empty((*np.broadcast(u, n1, n2).shape, _MOMENT_COUNT))
    table[..., 0] = u
    table[..., 1] = n1
    table[..., 2] = n2
    _fill_table(discount, dependence, table.reshape(-1, _MOMENT_COUNT))
    return table
