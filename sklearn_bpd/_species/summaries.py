"""The reported measures of species richness, and tables that summarize their draws."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sklearn_bpd._utils.validation import check_fraction

# The numbers of species that `compute_richness` returns.
RICHNESS_QUANTITIES = ("total", "site_1", "site_2", "shared")
# The increase of each of them after additional sampling.
FORECAST_QUANTITIES = ("new", "new_to_1", "new_to_2", "newly_shared")


def compute_richness(is_present: np.ndarray) -> list[int]:
    """Count the rows of `is_present` (species, 2) true at either site, site 1, site 2 and both."""
    is_at_1, is_at_2 = is_present.T
    masks = (is_at_1 | is_at_2, is_at_1, is_at_2, is_at_1 & is_at_2)
    return [int(np.count_nonzero(mask)) for mask in masks]


def summarize_draws(draws: Mapping[str, np.ndarray], interval: float) -> pd.DataFrame:
    """Return the mean, standard deviation, median and central `interval` of each of `draws`."""
    tail_probability = 0.5 * (1.0 - check_fraction("interval", interval))
    values = np.array([quantity_draws.ravel() for quantity_draws in draws.values()])
    # This method does not interpolate, so the quantiles of integer draws are integers.
    low, median, high = np.quantile(
        values, [tail_probability, 0.5, 1.0 - tail_probability], axis=1, method="inverted_cdf"
    )
    columns = {
        "mean": values.mean(axis=1),
        "sd": values.std(axis=1),
        "median": median,
        "low": low,
        "high": high,
    }
    return pd.DataFrame(columns, index=list(draws))


@dataclass(frozen=True, eq=False, repr=False)
class CountDistribution:
    """The joint distribution of several numbers of clusters or species, as simulated draws.

    Attributes
    ----------
    draws : dict of str to ndarray of shape (n_draws,)
        Elements with the same index belong to the same draw.
    """

    draws: dict[str, np.ndarray]

    def summary(self, interval: float = 0.95) -> pd.DataFrame:
        """Return a row for each quantity, with its `mean`, `sd`, `median`, `low` and `high`.

        The last two bound the central interval whose probability is `interval`.
        """
        return summarize_draws(self.draws, interval)

    def pmf(self) -> pd.DataFrame:
        """Return the proportion of draws with each value (row), for each quantity (column)."""
        proportions = {
            name: pd.Series(values).value_counts(normalize=True)
            for name, values in self.draws.items()
        }
        return pd.DataFrame(proportions).fillna(0.0).sort_index()

    def __repr__(self) -> str:
        return f"CountDistribution, with 95% intervals:\n{self.summary().round(2)}"
