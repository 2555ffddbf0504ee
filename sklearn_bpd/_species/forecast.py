"""Forecasts of the species in additional samples, from posterior draws of an `AbundanceModel`."""

from typing import NamedTuple

import numpy as np

from sklearn_bpd._species.abundances import AbundanceModel
from sklearn_bpd._species.summaries import FORECAST_QUANTITIES
from sklearn_bpd._utils.numerics import TINY

# Bounds a species' relative abundance, so that the logarithm of its complement is finite.
_MAX_RELATIVE_ABUNDANCE = 1.0 - 1e-12
# Keeps the parameters of a gamma distribution positive. Unlike `TINY`, its square is not zero.
_MIN_RATE_MOMENT = 1e-100


class Discoveries(NamedTuple):
    """The numbers of species that additional samples detect. New species were at neither site."""

    new_at_1: np.ndarray
    new_at_both: np.ndarray  # A subset of `new_at_1`.
    new_only_at_2: np.ndarray
    known_at_1: np.ndarray  # Detected at site 1, and previously observed at site 2 only.
    known_at_2: np.ndarray  # Detected at site 2, and previously observed at site 1 only.

    def compute_increments(self) -> dict[str, np.ndarray]:
        """Return the four quantities of a forecast, keyed by `FORECAST_QUANTITIES`."""
        new = self.new_at_1 + self.new_only_at_2
        new_to_1 = self.new_at_1 + self.known_at_1
        new_to_2 = self.new_at_both + self.new_only_at_2 + self.known_at_2
        newly_shared = self.new_at_both + self.known_at_1 + self.known_at_2
        return dict(zip(FORECAST_QUANTITIES, (new, new_to_1, new_to_2, newly_shared), strict=True))


def _sum_product_over_nodes(*factors: np.ndarray) -> np.ndarray:
    """Multiply `factors` (total rate, log odds, draw), and return the sum for each draw."""
    return np.einsum(",".join(["rod"] * len(factors)) + "->d", *factors)


def _draw_binomial(
    trial_counts: np.ndarray,
    expected_successes: np.ndarray,
    expected_trials: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw successes in `trial_counts`, with probability `expected_successes / expected_trials`."""
    probabilities = expected_successes / np.maximum(expected_trials, TINY)
    return rng.binomial(trial_counts, np.clip(probabilities, 0.0, 1.0))


class UnobservedSpecies:
    """The expected number of species at each node that a site has not observed.

    There is one such intensity for each column of `coefficients`, the posterior draws of `model`.
    """

    def __init__(
        self, model: AbundanceModel, coefficients: np.ndarray, rng: np.random.Generator
    ) -> None:
        grid = model.grid
        draw_count = coefficients.shape[1]
        expected_species_counts = rng.gamma(grid.bin_frequencies.sum(), size=draw_count)
        intensity = model.compute_intensity(coefficients) * expected_species_counts
        self._site_rates = grid.site_rates[..., None]
        # The species that neither site has observed.
        self._new_intensity = intensity * np.exp(-self._site_rates.sum(axis=0))

        # For each site, the species that only the other site has observed, and their number.
        bin_weights = grid.bin_frequencies[:, None] / grid.sum_over_nodes(intensity)
        is_absent = grid.binned_pairs.T == 0
        self._other_site_intensities = [
            intensity * grid.sum_over_bins(bin_weights * is_absent_at_site[:, None])
            for is_absent_at_site in is_absent
        ]
        self._other_site_counts = (is_absent @ grid.bin_frequencies).astype(np.int64)

        # The grid is too coarse to sum the rates of common species. By the Good-Turing estimate,
        # the total rate of a site's observed species is its sample size minus its singletons.
        gamma_shapes = grid.sample_sizes - grid.singleton_counts + 1.0
        self._observed_rates = rng.gamma(gamma_shapes[:, None], size=(2, draw_count))
        self._unobserved_rates = np.array([self._sum_rate_powers(site, 1) for site in range(2)])

    def _sum_rate_powers(self, site: int, power: int) -> np.ndarray:
        """Return the expected sum of `rate**power` over the species unobserved at `site`."""
        intensity = self._new_intensity + self._other_site_intensities[site]
        return _sum_product_over_nodes(intensity, self._site_rates[site] ** power)

    def _compute_detection_probabilities(self, site: int, additional_size: int) -> np.ndarray:
        """Return each node's detection probability in `additional_size` individuals of `site`."""
        total_rates = self._observed_rates[site] + self._unobserved_rates[site]
        abundances = np.minimum(self._site_rates[site] / total_rates, _MAX_RELATIVE_ABUNDANCE)
        return -np.expm1(additional_size * np.log1p(-abundances))

    def compute_expected_discoveries(self, additional_sizes: tuple[int, int]) -> Discoveries:
        """Return the means after `additional_sizes` individuals, for each posterior draw."""
        detection_1 = self._compute_detection_probabilities(0, additional_sizes[0])
        detection_2 = self._compute_detection_probabilities(1, additional_sizes[1])
        new_intensity = self._new_intensity
        return Discoveries(
            new_at_1=_sum_product_over_nodes(new_intensity, detection_1),
            new_at_both=_sum_product_over_nodes(new_intensity, detection_1, detection_2),
            new_only_at_2=_sum_product_over_nodes(new_intensity, 1.0 - detection_1, detection_2),
            known_at_1=_sum_product_over_nodes(self._other_site_intensities[0], detection_1),
            known_at_2=_sum_product_over_nodes(self._other_site_intensities[1], detection_2),
        )

    def draw_discoveries(
        self,
        expected: Discoveries,
        additional_sizes: tuple[int, int],
        draw_count: int,
        rng: np.random.Generator,
    ) -> Discoveries:
        """Draw `draw_count` integer outcomes, cycling through the posterior draws in `expected`.

        Each number is binomial. Its trials are the remaining species or the remaining individuals
        of `additional_sizes`, whichever number is smaller. That satisfies every bound, at a cost
        that is independent of the sizes. It slightly overstates the variance, since the species
        have unequal detection probabilities.
        """
        means = Discoveries(*(np.resize(values, draw_count) for values in expected))
        size_1, size_2 = additional_sizes
        max_known_1, max_known_2 = np.minimum(additional_sizes, self._other_site_counts)
        known_at_1 = _draw_binomial(max_known_1, means.known_at_1, max_known_1, rng)
        known_at_2 = _draw_binomial(max_known_2, means.known_at_2, max_known_2, rng)
        new_at_1 = _draw_binomial(
            size_1 - known_at_1, means.new_at_1, size_1 - means.known_at_1, rng
        )

        remaining_2 = size_2 - known_at_2
        mean_remaining_2 = size_2 - means.known_at_2
        both_by_species = _draw_binomial(new_at_1, means.new_at_both, means.new_at_1, rng)
        both_by_individuals = _draw_binomial(remaining_2, means.new_at_both, mean_remaining_2, rng)
        new_at_both = np.where(
            means.new_at_1 < mean_remaining_2,
            np.minimum(both_by_species, remaining_2),
            np.minimum(both_by_individuals, new_at_1),
        )
        new_only_at_2 = _draw_binomial(
            remaining_2 - new_at_both,
            means.new_only_at_2,
            mean_remaining_2 - means.new_at_both,
            rng,
        )
        return Discoveries(new_at_1, new_at_both, new_only_at_2, known_at_1, known_at_2)

    def draw_coverage(self, site: int, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `draw_count` draws of the relative abundance of all species observed at `site`."""
        means = np.resize(self._unobserved_rates[site], draw_count) + _MIN_RATE_MOMENT
        variances = np.resize(self._sum_rate_powers(site, 2), draw_count) + _MIN_RATE_MOMENT
        observed_rates = np.resize(self._observed_rates[site], draw_count) + _MIN_RATE_MOMENT
        # The set of unobserved species is random. A gamma matches the moments of its total rate.
        unobserved_rates = rng.gamma(means**2 / variances, variances / means)
        return observed_rates / (observed_rates + unobserved_rates)
