"""Welch's variance of a difference between two means, with the row as the unit."""

from typing import NamedTuple

import numpy as np

# Added to the variance of each mean, so that constant values have defined degrees of freedom.
_MIN_VARIANCE = 1e-100


class WelchVariance(NamedTuple):
    """The sampling variance of a difference, and its Satterthwaite degrees of freedom."""

    variance: np.ndarray
    degrees_of_freedom: np.ndarray


def compute_welch_variance(
    first_variance: np.ndarray,
    first_dof: np.ndarray,
    second_variance: np.ndarray,
    second_dof: np.ndarray,
) -> WelchVariance:
    """Return the variance of the difference between the means of two independent groups.

    `first_variance` and `second_variance` are the groups' mean squared deviations, with the divisor
    n. `first_dof` and `second_dof` are n - 1, or n for the large-sample approximation.
    """
    first_term = first_variance / first_dof + _MIN_VARIANCE
    second_term = second_variance / second_dof + _MIN_VARIANCE
    variance = first_term + second_term
    first_fraction = first_term / variance
    inverse_dof = first_fraction**2 / first_dof + (1 - first_fraction) ** 2 / second_dof
    return WelchVariance(variance, 1 / inverse_dof)
