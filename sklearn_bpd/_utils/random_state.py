"""Conversion of a `random_state` parameter to a NumPy generator."""

import numpy as np
from sklearn.utils import check_random_state

type RandomState = int | np.random.Generator | np.random.RandomState | None


def make_generator(random_state: RandomState) -> np.random.Generator:
    """Return a generator for `random_state`: a seed, a generator or a legacy `RandomState`.

    As in scikit-learn, None uses NumPy's global state, which `np.random.seed` sets.
    """
    if random_state is None or isinstance(random_state, np.random.RandomState):
        seed = check_random_state(random_state).randint(2**31, size=4)
        return np.random.default_rng(seed)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be None, a non-negative integer, a Generator or a RandomState, "
            f"got {random_state!r}."
        ) from error
