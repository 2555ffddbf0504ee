"""The public API of the bivariate prior."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from sklearn_bpd._model.priors.bivariate.state import TILT_COUNT, PriorRecord, build_initial_state
from sklearn_bpd._model.priors.hyperpriors import (
    MAX_DEPENDENCE,
    MIN_DEPENDENCE,
    Parameters,
    check_parameters,
)
from sklearn_bpd._model.priors.partition import compute_log_eppf
from sklearn_bpd._paper.conditional import ConditionalPrior, build_unconditioned_prior, draw_states
from sklearn_bpd._paper.future import count_discoveries, draw_future_counts
from sklearn_bpd._paper.levy import (
    compute_latent_log_density,
    compute_log_laplace_exponent,
    compute_log_levy_intensity,
    compute_log_levy_moment,
    draw_log_latents,
    draw_unscaled_log_jumps,
)
from sklearn_bpd._paper.measures import RandomMeasures, draw_measures
from sklearn_bpd._paper.parameter_fit import PARAMETER_NAMES, fit_parameters
from sklearn_bpd._species.count_fit import (
    CountFit,
    get_site_names,
    validate_additional_sizes,
    validate_species_counts,
    warn_if_unconverged,
)
from sklearn_bpd._species.summaries import CountDistribution
from sklearn_bpd._utils.random_state import RandomState, make_generator
from sklearn_bpd._utils.validation import (
    check_count,
    check_fraction,
    validate_count_array,
    validate_count_table,
    validate_finite_array,
    validate_positive_array,
)

# The rounding error that is allowed in the probability masses of `mixed_moment`.
_MASS_TOLERANCE = 1e-12


@dataclass(frozen=True)
class BivariatePD:
    """The bivariate Poisson-Dirichlet prior on two random probability measures.

    This is the joint distribution of Leisen and Lijoi (2010), normalized, for any Lévy-Clayton
    copula. Equation and theorem numbers refer to that paper. Instances are immutable.

    In all methods, `counts` has shape (k, 2): the number of rows of each cluster, or of individuals
    of each species, in each sample. `random_state` is a seed or a NumPy generator.

    Parameters
    ----------
    discount : float
        σ, from 0 to 0.99. A larger value gives more small clusters. Zero is the limit of the
        formulas; the Lévy measure and the latent (S, T) are undefined there.
    concentration : float, default=0.0
        θ, above -σ/2 and at most 1000. A larger value gives more clusters.
    dependence : float, default=1.0
        a = λσ, from 0.05 to 50. A small value favors clusters that occur in one sample only, and a
        large value equal weights in both. The paper's closed form is a = 1.

    Examples
    --------
    >>> from sklearn_bpd import BivariatePD
    >>> prior = BivariatePD(discount=0.25, concentration=1.0)
    >>> round(prior.correlation(), 4)
    0.6605
    >>> round(prior.log_peppf([(2, 1), (1, 0), (0, 3)]), 4)
    -7.1305
    """

    discount: float
    concentration: float = 0.0
    dependence: float = 1.0

    def __post_init__(self) -> None:
        for name in PARAMETER_NAMES:
            if getattr(self, name) is None:
                raise ValueError(f"{name} must be a number, not None; to learn it, use fit_counts.")
        check_parameters(self.discount, self.concentration, self.dependence, TILT_COUNT)
        for name in PARAMETER_NAMES:
            object.__setattr__(self, name, float(getattr(self, name)))

    @cached_property
    def _record(self) -> PriorRecord:
        parameters = Parameters(self.discount, self.concentration, self.dependence)
        return build_initial_state(parameters)[0]

    @cached_property
    def _unconditioned_prior(self) -> ConditionalPrior:
        return build_unconditioned_prior(self._record)

    def _get_levy_record(self) -> PriorRecord:
        """Return the prior record. Raise ValueError if the Lévy measure is undefined."""
        if self.discount == 0.0:
            raise ValueError(
                "discount=0 is a limit in which the Lévy measure and the latent (S, T) are "
                "undefined; choose a positive discount for this quantity."
            )
        return self._record

    @classmethod
    def from_correlation(
        cls, correlation: float, discount: float, concentration: float = 0.0
    ) -> Self:
        """Return the prior with this `correlation`, by solving for its `dependence`."""
        target = check_fraction("correlation", correlation)

        def compute_correlation(dependence: float) -> float:
            return cls(discount, concentration, dependence).correlation()

        min_correlation = compute_correlation(MIN_DEPENDENCE)
        max_correlation = compute_correlation(MAX_DEPENDENCE)
        if not min_correlation <= target <= max_correlation:
            raise ValueError(
                f"correlation={correlation} is outside the attainable range, {min_correlation:.6g} "
                f"to {max_correlation:.6g}, for discount={discount} and "
                f"concentration={concentration}. A larger concentration allows a lower correlation."
            )
        dependence = brentq(
            lambda value: compute_correlation(value) - target, MIN_DEPENDENCE, MAX_DEPENDENCE
        )
        return cls(discount, concentration, dependence)

    @property
    def clayton_parameter(self) -> float:
        """λ of equation (13), which is `dependence / discount`."""
        return self.dependence / float(self._get_levy_record()["discount"])

    def copula(self, x1: ArrayLike, x2: ArrayLike) -> np.ndarray:
        """Evaluate the Lévy-Clayton copula, equation (13). `x1` and `x2` broadcast."""
        x1 = validate_positive_array("x1", x1, True)
        x2 = validate_positive_array("x2", x2, True)
        smaller = np.minimum(x1, x2)
        larger = np.maximum(x1, x2)
        ratio = smaller / np.where(larger > 0.0, larger, 1.0)
        power = self.clayton_parameter
        return smaller * (1.0 + ratio**power) ** (-1.0 / power)

    def levy_intensity(self, y1: ArrayLike, y2: ArrayLike) -> np.ndarray:
        """Evaluate the Lévy intensity ν, equations (14) and (15). Jumps `y1` and `y2` broadcast."""
        log_y1 = np.log(validate_positive_array("y1", y1))
        log_y2 = np.log(validate_positive_array("y2", y2))
        return np.exp(compute_log_levy_intensity(self._get_levy_record(), log_y1, log_y2))

    def laplace_exponent(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        """Evaluate ψ(s, t), which is equation (16) at `dependence=1`. `s` and `t` broadcast."""
        s = validate_positive_array("s", s, True)
        t = validate_positive_array("t", t, True)
        is_interior = (s > 0.0) & (t > 0.0)
        log_s = np.log(np.where(is_interior, s, 1.0))
        log_t = np.log(np.where(is_interior, t, 1.0))
        interior_psi = np.exp(compute_log_laplace_exponent(self._get_levy_record(), log_s, log_t))
        boundary_psi = np.maximum(s, t) ** self.discount
        return np.where(is_interior, interior_psi, boundary_psi)[()]

    def log_levy_moment(
        self, q1: ArrayLike, q2: ArrayLike, s: ArrayLike, t: ArrayLike
    ) -> np.ndarray:
        """Evaluate log g(q1, q2; s, t), equation (10), for q1 + q2 >= 1. Arguments broadcast."""
        q1 = validate_count_array("q1", q1)
        q2 = validate_count_array("q2", q2)
        if (q1 + q2 == 0).any():
            raise ValueError("g(0, 0) is infinite; q1 + q2 must be at least 1.")
        log_s = np.log(validate_positive_array("s", s))
        log_t = np.log(validate_positive_array("t", t))
        return compute_log_levy_moment(self._get_levy_record(), q1, q2, log_s, log_t)

    def log_eppf(self, sizes: ArrayLike) -> float:
        """Return the log probability of a partition of one sample under PD(σ, θ), equation (1).

        `sizes` has the row count of each cluster. This is the marginal distribution of each sample
        only when θ = 0; for the marginal at any θ, pass counts with a zero column to `log_peppf`.
        """
        sizes = validate_count_array("sizes", sizes)
        if sizes.ndim != 1 or not sizes.all():
            raise ValueError("sizes must be a 1-D array with a positive count for each cluster.")
        return compute_log_eppf(self.discount, self.concentration, sizes[:, None])

    def sample_sticks(self, n_sticks: int, random_state: RandomState = None) -> np.ndarray:
        """Draw the first `n_sticks` stick-breaking weights of PD(σ, θ), equation (2)."""
        stick_numbers = np.arange(1, check_count("n_sticks", n_sticks) + 1)
        shapes = self.concentration + self.discount * stick_numbers
        proportions = make_generator(random_state).beta(1.0 - self.discount, shapes)
        remaining_masses = np.cumprod(np.append(1.0, 1.0 - proportions))[:-1]
        return proportions * remaining_masses

    def log_peppf(self, counts: ArrayLike) -> float:
        """Return the log probability of one partition of labeled rows: Theorems 1 and 3."""
        table = validate_count_table(counts)
        if len(table) == 0:
            return 0.0
        return ConditionalPrior(self._record, table).compute_log_probability()

    def predictive(self, counts: ArrayLike) -> np.ndarray:
        """Return the probability of each cluster for the next row of each sample, given `counts`.

        Returns
        -------
        ndarray of shape (k + 1, 2)
            A column for each sample. The last row is for a new cluster.
        """
        table = validate_count_table(counts)
        if len(table) == 0:
            return np.ones((1, 2))
        return ConditionalPrior(self._record, table).compute_predictive()

    def correlation(self) -> float:
        """Return the correlation of p1(B) and p2(B), for any set B: Theorem 2, equation (18)."""
        return float(self._record["correlation"])

    def mixed_moment(
        self, mass_a: ArrayLike, mass_b: ArrayLike, mass_both: ArrayLike
    ) -> np.ndarray:
        """Return E[p1(A) p2(B)] of Theorem 2.

        `mass_a`, `mass_b` and `mass_both` are the probabilities of A, B and A ∩ B under the base
        distribution.
        """
        mass_a = validate_positive_array("mass_a", mass_a, True)
        mass_b = validate_positive_array("mass_b", mass_b, True)
        mass_both = validate_positive_array("mass_both", mass_both, True)
        is_intersection_invalid = mass_both > np.minimum(mass_a, mass_b) + _MASS_TOLERANCE
        is_union_invalid = mass_a + mass_b - mass_both > 1 + _MASS_TOLERANCE
        if (is_intersection_invalid | is_union_invalid).any():
            raise ValueError(
                "mass_a, mass_b and mass_both are inconsistent: mass_both must be at most mass_a "
                "and mass_b, and mass_a + mass_b - mass_both at most 1."
            )
        tie_probability = math.exp(self.log_peppf([(1, 1)]))
        return mass_a * mass_b + (mass_both - mass_a * mass_b) * tie_probability

    def latent_logpdf(self, counts: ArrayLike, log_s: ArrayLike, log_t: ArrayLike) -> np.ndarray:
        """Return the log density of (log S, log T) given `counts`: equation (19), normalized.

        S and T themselves overflow when the discount is small. Subtract `log_s + log_t` for the
        log density of (S, T). `log_s` and `log_t` broadcast.
        """
        table = self._validate_latent_counts(counts)
        log_s = validate_finite_array("log_s", log_s)
        log_t = validate_finite_array("log_t", log_t)
        record = self._get_levy_record()
        return compute_latent_log_density(record, table, self.log_peppf(table), log_s, log_t)

    def sample_latent(
        self, counts: ArrayLike, n_draws: int = 1, random_state: RandomState = None
    ) -> np.ndarray:
        """Draw independent (log S, log T) from equation (19), with shape (`n_draws`, 2)."""
        table = self._validate_latent_counts(counts)
        draw_count = check_count("n_draws", n_draws, 1)
        record = self._get_levy_record()
        return draw_log_latents(record, table, draw_count, make_generator(random_state))

    def _validate_latent_counts(self, counts: ArrayLike) -> np.ndarray:
        """Return `counts` as an array. Raise ValueError unless equation (19) is integrable."""
        table = validate_count_table(counts)
        if self.concentration <= 0.0 and not table.any(axis=0).all():
            raise ValueError(
                "Equation (19) has no finite integral when a sample is empty and "
                f"concentration={self.concentration} is not positive; pass counts with at least "
                "one row in each sample."
            )
        return table

    def sample_log_jumps(
        self,
        counts: ArrayLike,
        log_s: ArrayLike,
        log_t: ArrayLike,
        random_state: RandomState = None,
    ) -> np.ndarray:
        """Draw (log M1, log M2) of each cluster from equation (20), once for each (log S, log T).

        Returns
        -------
        ndarray of shape (..., k, 2)
            The leading axes are those of `log_s` and `log_t`, broadcast.
        """
        log_s = validate_finite_array("log_s", log_s)
        log_t = validate_finite_array("log_t", log_t)
        rng = make_generator(random_state)
        record = self._get_levy_record()
        return draw_unscaled_log_jumps(record, validate_count_table(counts), log_s, log_t, rng)

    def sample_measures(
        self,
        counts: ArrayLike | None = None,
        n_draws: int = 1,
        *,
        tol: float = 1e-3,
        max_new_atoms: int = 10_000,
        random_state: RandomState = None,
    ) -> list[RandomMeasures]:
        """Draw `n_draws` independent pairs of measures, a priori or given `counts`: Theorem 5.

        Atoms are added until the bound on the truncation error is below `tol` in both samples, or
        until there are `max_new_atoms`. The mass that remains after n atoms decreases as
        n^(1 - 1/σ), so above σ = 0.5 `max_new_atoms` is usually reached first. Each draw reports
        its `error_bound`.
        """
        table = validate_count_table(counts)
        rng = make_generator(random_state)
        tol = check_fraction("tol", tol)
        max_new_atoms = check_count("max_new_atoms", max_new_atoms)
        states = draw_states(self._record, table, check_count("n_draws", n_draws, 1), rng)
        return [
            draw_measures(state, augmented_counts, tol, max_new_atoms, rng)
            for state, augmented_counts in states
        ]

    def sample_partition(self, n1: int, n2: int, random_state: RandomState = None) -> np.ndarray:
        """Draw the labels of `n1 + n2` rows, sample 1 first, numbered in order of appearance."""
        sample_sizes = check_count("n1", n1), check_count("n2", n2)
        rng = make_generator(random_state)
        state, unobserved_counts = next(self._unconditioned_prior.draw_states(1, rng))
        counts = draw_future_counts(state, unobserved_counts, sample_sizes, rng)
        clusters = np.arange(len(counts))
        labels = np.concatenate(
            [rng.permutation(clusters.repeat(sample_counts)) for sample_counts in counts.T]
        )
        _, first_indices, labels = np.unique(labels, return_index=True, return_inverse=True)
        appearance_ranks = first_indices.argsort().argsort()
        return appearance_ranks[labels]

    def cluster_numbers(
        self, n1: int, n2: int, n_draws: int = 2000, random_state: RandomState = None
    ) -> CountDistribution:
        """Simulate the prior distribution of the number of clusters among `n1` and `n2` rows.

        The quantities of the result are `total`, `shared`, `only_1` and `only_2`.
        """
        sample_sizes = check_count("n1", n1), check_count("n2", n2)
        draws = self.predict_species([], *sample_sizes, n_draws, random_state).draws
        shared_counts = draws["newly_shared"]
        return CountDistribution(
            {
                "total": draws["new"],
                "shared": shared_counts,
                "only_1": draws["new_to_1"] - shared_counts,
                "only_2": draws["new_to_2"] - shared_counts,
            }
        )

    def predict_species(
        self,
        counts: ArrayLike,
        m1: int,
        m2: int,
        n_draws: int = 2000,
        random_state: RandomState = None,
    ) -> CountDistribution:
        """Simulate the species that `m1` and `m2` additional observations discover.

        Rows of zeros in `counts` are ignored. The quantities of the result are numbers of species:
        `new`, previously observed in neither sample; `new_to_1` and `new_to_2`, observed in that
        sample for the first time; and `newly_shared`, observed in both samples afterward but not
        before, whether new or not.

        This is the paper's forecast, which assumes infinitely many species and known parameters.
        For real data, use the `predict_species` method of the result of `fit_counts`.
        """
        table = validate_count_table(counts, drop_empty=True)
        rng = make_generator(random_state)
        future_sizes = validate_additional_sizes(m1, m2)
        states = draw_states(self._record, table, check_count("n_draws", n_draws, 1), rng)
        return CountDistribution(count_discoveries(states, table, future_sizes, rng))

    @staticmethod
    def fit_counts(
        counts: ArrayLike,
        *,
        discount: float | Literal["auto"] = "auto",
        concentration: float | Literal["auto"] = "auto",
        dependence: float | Literal["auto"] = "auto",
        concentration_scale: float = 50.0,
        n_chains: int = 4,
        n_burnin: int = 200,
        n_draws: int = 1000,
        random_state: RandomState = None,
    ) -> CountFit:
        """Fit a table of counts, to forecast species and to estimate the three parameters.

        The forecasts, accumulation curves and coverage of the result use an abundance distribution
        that is learned from the table. The arguments below control the three parameters, so they
        affect only the forecasts of `prior` and of `predict_species(..., law="paper")`.

        Parameters
        ----------
        counts : array-like of shape (k, 2)
            The number of individuals of each species in each sample. Rows of zeros are ignored.
        discount, concentration, dependence : float or "auto", default="auto"
            A number fixes the parameter. Otherwise σ is Beta(1, 4), θ is exponential and
            a / (1 + a) is uniform, each truncated to its supported range.
        concentration_scale : float, default=50.0
            The mean of θ under its prior.
        n_chains, n_burnin, n_draws : int, default=4, 200, 1000
            The number of chains, and the numbers of draws that each discards and retains. A
            `ConvergenceWarning` is issued if they are insufficient.
        random_state : int, Generator or None, default=None
            The seed or random number generator.
        """
        table = validate_species_counts(counts)
        rng = make_generator(random_state)
        parameters = Parameters(*map(_parse_parameter, (discount, concentration, dependence)))
        concentration_scale = float(
            validate_positive_array("concentration_scale", concentration_scale)
        )
        burnin_count = check_count("n_burnin", n_burnin)
        draw_count = check_count("n_draws", n_draws, 4)
        chain_count = check_count("n_chains", n_chains, 2)
        # Drawn first, so that the MCMC settings do not affect the forecasts.
        forecast_seed = int(rng.integers(2**63))
        state = build_initial_state(parameters, rng, concentration_scale)
        draws = fit_parameters(state, table, chain_count, burnin_count, draw_count, rng)
        medians = [float(np.median(draws.records[name])) for name in PARAMETER_NAMES]
        fit = CountFit(table, BivariatePD(*medians), get_site_names(counts), draws, forecast_seed)
        warn_if_unconverged(fit)
        return fit


def _parse_parameter(value: float | Literal["auto"]) -> float | None:
    """Return None, which marks a learned parameter, for "auto", and otherwise `value`."""
    return None if isinstance(value, str) and value == "auto" else value
