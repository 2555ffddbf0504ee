"""The fit of a species count table: forecasts, accumulation curves, coverage and parameters."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from sklearn_bpd._mcmc.diagnostics import compute_rhat_and_ess
from sklearn_bpd._species.abundances import AbundanceModel
from sklearn_bpd._species.forecast import UnobservedSpecies
from sklearn_bpd._species.grid import RateGrid
from sklearn_bpd._species.pairs import count_distinct_pairs
from sklearn_bpd._species.posterior import draw_coefficients
from sklearn_bpd._species.rarefaction import compute_rarefied_richness
from sklearn_bpd._species.summaries import (
    RICHNESS_QUANTITIES,
    CountDistribution,
    compute_richness,
    summarize_draws,
)
from sklearn_bpd._utils.random_state import RandomState, make_generator
from sklearn_bpd._utils.validation import (
    MAX_ROW_COUNT,
    check_count,
    check_fraction,
    validate_count_table,
    validate_positive_array,
)

# A parameter has converged if its R-hat is below this.
_MAX_R_HAT = 1.05
# It also needs at least this effective sample size.
_MIN_ESS = 100.0
# Dense near zero, where the accumulation curves have the highest curvature.
_DEFAULT_EFFORTS = np.append(np.linspace(0.0, 1.0, 21) ** 2, np.linspace(1.2, 3.0, 10))
_CURVE_COLUMNS = ["mean", "low", "high"]


class PaperFit(Protocol):
    """Posterior draws of the paper's three parameters."""

    @property
    def learned(self) -> tuple[str, ...]:
        """The names of the parameters that are not fixed."""

    @property
    def trace(self) -> dict[str, np.ndarray]:
        """The draws of each parameter and of the correlation, of shape (chain, draw)."""

    def draw_discoveries(
        self, additional_sizes: tuple[int, int], draw_count: int, rng: np.random.Generator, /
    ) -> dict[str, np.ndarray]:
        """Return `draw_count` draws of each forecast quantity, given `additional_sizes`."""


def get_site_names(counts: Any) -> tuple[str, str]:
    """Return the two column names of `counts` if they are strings, or else default names."""
    names = list(getattr(counts, "columns", ()))
    if len(names) == 2 and all(isinstance(name, str) for name in names):
        return names[0], names[1]
    return "site 1", "site 2"


def validate_species_counts(counts: ArrayLike) -> np.ndarray:
    """Return `counts` as an integer array of shape (species, 2), without its rows of zeros.

    Raise ValueError if a column sums to zero or the values are boolean.
    """
    table = validate_count_table(counts, drop_empty=True)
    if not table.any(axis=0).all():
        raise ValueError(
            f"counts has an empty sample: its column sums are {table.sum(axis=0).tolist()}. "
            "Pass at least one individual in each column."
        )
    if np.asarray(counts).dtype == bool:
        raise ValueError(
            "counts has dtype bool. With presences and absences, every species would be treated "
            "as rare. Pass the number of individuals of each species."
        )
    return table


def _validate_additional_size(parameter_name: str, size: Any) -> int:
    if isinstance(size, float | np.floating) and size.is_integer():
        size = int(size)
    return check_count(parameter_name, size)


def validate_additional_sizes(m1: Any, m2: Any) -> tuple[int, int]:
    """Return the additional sample sizes `m1` and `m2` as integers, or raise ValueError.

    Integer-valued floats are accepted, such as 1e4 or the column sums of a table of floats.
    """
    return _validate_additional_size("m1", m1), _validate_additional_size("m2", m2)


def validate_efforts(efforts: ArrayLike | None, counts: np.ndarray) -> np.ndarray:
    """Return the sorted distinct `efforts`, which are multiples of the column sums of `counts`.

    None selects the default efforts. Raise ValueError for invalid ones.
    """
    if efforts is None:
        efforts = _DEFAULT_EFFORTS
    values = validate_positive_array("efforts", efforts, allow_zero=True)
    if values.ndim > 1 or not values.size:
        raise ValueError(
            "efforts must be a non-empty one-dimensional list, such as [0.5, 1, 2], but has shape "
            f"{values.shape}."
        )
    if values.max() > 1.0 + MAX_ROW_COUNT / counts.sum(axis=0).max():
        raise ValueError(
            f"efforts contains {values.max():g}, which requires more than {MAX_ROW_COUNT:.0e} "
            "additional individuals; pass multiples of the sample sizes, such as [0.5, 1, 2]."
        )
    return np.unique(values)


def _compute_diagnostics(trace: np.ndarray) -> tuple[float, float]:
    """Return R-hat and the effective sample size of `trace` (chain, draw); NaN if constant."""
    if not np.ptp(trace):
        return np.nan, np.nan
    r_hat, ess = compute_rhat_and_ess(trace[..., None])
    return float(r_hat[0]), float(ess[0])


def _forecast_richness_increase(
    unobserved: UnobservedSpecies,
    additional_sizes: tuple[int, int],
    interval: float,
    draw_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return (mean, low, high) for the increase of each of `RICHNESS_QUANTITIES`.

    The bounds are the central `interval` of `draw_count` simulations, each of which detects
    `unobserved` species with `additional_sizes` individuals.
    """
    expected = unobserved.compute_expected_discoveries(additional_sizes)
    discoveries = unobserved.draw_discoveries(expected, additional_sizes, draw_count, rng)
    table = summarize_draws(discoveries.compute_increments(), interval)[_CURVE_COLUMNS]
    # The mean of the simulations would add Monte Carlo noise to the curve.
    table["mean"] = [values.mean() for values in expected.compute_increments().values()]
    return table.to_numpy()


@dataclass(frozen=True, eq=False, repr=False)
class CountFit:
    """The result of `BivariatePD.fit_counts`.

    `predict_species`, `accumulation` and `coverage` use a flexible species abundance distribution,
    which is fitted at the first call of any of them. `prior`, `trace`, `converged` and `summary`
    describe the paper's three parameters.

    Attributes
    ----------
    counts : ndarray of shape (k, 2)
        The table that was fitted, without its rows of zeros.
    prior : BivariatePD
        The prior at the posterior median of each parameter.
    sites : pair of str
        The names of the table's columns, or else "site 1" and "site 2".
    """

    counts: np.ndarray
    prior: Any
    sites: tuple[str, str]
    _paper_fit: PaperFit
    _seed: int

    @property
    def trace(self) -> dict[str, np.ndarray]:
        """Arrays of shape (chain, draw): the three parameters and the `correlation`."""
        return self._paper_fit.trace

    @property
    def converged(self) -> bool:
        """Whether each learned parameter has R-hat below 1.05 and at least 100 effective draws."""
        diagnostics = (_compute_diagnostics(self.trace[name]) for name in self._paper_fit.learned)
        return all(r_hat < _MAX_R_HAT and ess >= _MIN_ESS for r_hat, ess in diagnostics)

    def summary(self, interval: float = 0.95) -> pd.DataFrame:
        """Summarize each entry of `trace`: `mean`, `sd`, `median`, `low`, `high`, `r_hat`, `ess`.

        `low` and `high` bound the central interval whose probability is `interval`.
        """
        table = summarize_draws(self.trace, interval)
        table[["r_hat", "ess"]] = [_compute_diagnostics(trace) for trace in self.trace.values()]
        return table

    @cached_property
    def _abundance_posterior(self) -> tuple[AbundanceModel, np.ndarray]:
        """The flexible model, and posterior draws of its coefficients."""
        model = AbundanceModel(RateGrid(*count_distinct_pairs(self.counts)))
        return model, draw_coefficients(model, np.random.default_rng(self._seed))

    def predict_species(
        self,
        m1: int,
        m2: int,
        n_draws: int = 2000,
        random_state: RandomState = None,
        *,
        law: Literal["flexible", "paper"] = "flexible",
    ) -> CountDistribution:
        """Forecast the species that `m1` and `m2` additional individuals will contain.

        The forecast includes the posterior uncertainty about the abundance distribution.

        Parameters
        ----------
        m1, m2 : int
            The number of additional individuals at each site. Either may be zero.
        n_draws : int, default=2000
            The number of simulated outcomes.
        random_state : int, Generator or None, default=None
            The source of randomness.
        law : {"flexible", "paper"}, default="flexible"
            The species abundance distribution. The flexible one suits finite and infinite species
            pools. The paper's is that of `BivariatePD`, averaged over `trace`.

        Returns
        -------
        CountDistribution
            With the quantities of `BivariatePD.predict_species`. Far beyond the sample size the
            draws are skewed, and their median is a better summary than their mean.
        """
        additional_sizes = validate_additional_sizes(m1, m2)
        rng = make_generator(random_state)
        draw_count = check_count("n_draws", n_draws, 1)
        if not isinstance(law, str) or law not in ("flexible", "paper"):
            raise ValueError(f"law must be 'flexible' or 'paper', not {law!r}.")
        if law == "paper":
            draws = self._paper_fit.draw_discoveries(additional_sizes, draw_count, rng)
            return CountDistribution(draws)
        unobserved = UnobservedSpecies(*self._abundance_posterior, rng)
        expected = unobserved.compute_expected_discoveries(additional_sizes)
        discoveries = unobserved.draw_discoveries(expected, additional_sizes, draw_count, rng)
        return CountDistribution(discoveries.compute_increments())

    def accumulation(
        self,
        efforts: ArrayLike | None = None,
        interval: float = 0.95,
        n_draws: int = 2000,
        random_state: RandomState = None,
    ) -> pd.DataFrame:
        """Compute the number of species at either site, at each and at both, by sampling effort.

        Up to an effort of one the curves are rarefied: they describe a random subsample of the
        observed individuals. Beyond it they add the forecast of `predict_species`. The intervals
        are prediction intervals for such a sample, so their width is zero at an effort of one.

        Parameters
        ----------
        efforts : array-like, optional
            Multiples of both sample sizes. By default 31 values from 0 to 3.
        interval : float, default=0.95
            The probability of the intervals.
        n_draws : int, default=2000
            The number of simulated outcomes at each effort above one.
        random_state : int, Generator or None, default=None
            The source of randomness.

        Returns
        -------
        DataFrame
            A row for each quantity (`total`, `site_1`, `site_2`, `shared`) and effort, with the
            numbers of individuals `n1` and `n2`, and the species' `mean`, `low` and `high`.
        """
        efforts = validate_efforts(efforts, self.counts)
        interval = check_fraction("interval", interval)
        rng = make_generator(random_state)
        draw_count = check_count("n_draws", n_draws, 1)
        sample_sizes = self.counts.sum(axis=0)
        sizes_by_effort = np.rint(np.outer(efforts, sample_sizes)).astype(np.int64)

        pairs, frequencies = count_distinct_pairs(self.counts)
        richness_by_effort = [
            compute_rarefied_richness(pairs, frequencies, (n1, n2), interval)
            for n1, n2 in sizes_by_effort[efforts <= 1.0]
        ]
        if efforts[-1] > 1.0:
            observed_richness = np.array(compute_richness(self.counts > 0))
            unobserved = UnobservedSpecies(*self._abundance_posterior, rng)
            for m1, m2 in sizes_by_effort[efforts > 1.0] - sample_sizes:
                increase = _forecast_richness_increase(
                    unobserved, (m1, m2), interval, draw_count, rng
                )
                richness_by_effort.append(observed_richness[:, None] + increase)

        index = pd.MultiIndex.from_product(
            [RICHNESS_QUANTITIES, efforts], names=["quantity", "effort"]
        )
        sizes_by_row = np.tile(sizes_by_effort, (len(RICHNESS_QUANTITIES), 1))
        curves = pd.DataFrame(sizes_by_row, index, ["n1", "n2"])
        curves[_CURVE_COLUMNS] = np.stack(richness_by_effort, axis=1).reshape(len(index), -1)
        return curves

    def coverage(
        self, interval: float = 0.95, n_draws: int = 2000, random_state: RandomState = None
    ) -> pd.DataFrame:
        """Estimate the proportion of each site's individuals whose species was observed there.

        Its complement is the probability that the next individual is of a species new to the site.

        Parameters
        ----------
        interval : float, default=0.95
            The probability of the intervals.
        n_draws : int, default=2000
            The number of simulated outcomes.
        random_state : int, Generator or None, default=None
            The source of randomness.

        Returns
        -------
        DataFrame
            The rows `site_1` and `site_2`, with `mean`, `sd`, `median`, `low` and `high`.
        """
        interval = check_fraction("interval", interval)
        rng = make_generator(random_state)
        draw_count = check_count("n_draws", n_draws, 1)
        unobserved = UnobservedSpecies(*self._abundance_posterior, rng)
        draws = {
            f"site_{site + 1}": unobserved.draw_coverage(site, draw_count, rng) for site in range(2)
        }
        return summarize_draws(draws, interval)

    def __repr__(self) -> str:
        heading = f"CountFit of {len(self.counts)} species, with 95% intervals:"
        return f"{heading}\n{self.summary().round(3)}"


def warn_if_unconverged(fit: CountFit) -> None:
    """Issue a ConvergenceWarning at the caller of `fit_counts` unless `fit` has converged."""
    if not fit.converged:
        warnings.warn(
            "MCMC did not converge, so the parameters' intervals are unreliable: expected r_hat "
            f"below {_MAX_R_HAT} and ess of at least {_MIN_ESS:g} for each learned parameter in "
            "summary(). Increase n_draws and n_burnin.",
            ConvergenceWarning,
            stacklevel=3,
        )
