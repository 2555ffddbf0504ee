"""Simulated species count tables, of shape (species, 2), and reference computations on them."""

import numpy as np

from sklearn_bpd import BivariatePD


def fit_with_short_chains(counts, random_state=0):
    """Fit `counts` with short chains, which do not affect the default forecast."""
    return BivariatePD.fit_counts(
        counts, n_chains=2, n_burnin=60, n_draws=200, random_state=random_state
    )


def draw_counts(abundances, sample_sizes, rng):
    """Draw `sample_sizes` individuals in proportion to `abundances` (2, species)."""
    return rng.multinomial(sample_sizes, abundances / abundances.sum(axis=1, keepdims=True)).T


def make_lognormal_counts(species_count, sample_sizes, seed):
    """Draw counts of `species_count` species whose log abundances have a correlation of 0.8."""
    rng = np.random.default_rng(seed)
    log_abundances = rng.multivariate_normal([0, 0], [[2.0, 1.6], [1.6, 2.0]], species_count)
    return draw_counts(np.exp(log_abundances.T), sample_sizes, rng)


def make_zipf_counts(species_count, sample_sizes, seed):
    """Draw counts of `species_count` species whose abundances are a noisy power of their rank."""
    rng = np.random.default_rng(seed)
    ranks = np.arange(1.0, species_count + 1)
    abundances = ranks**-1.2 * rng.lognormal(0, 0.5, (2, species_count))
    return draw_counts(abundances, sample_sizes, rng)


def draw_subsample(counts, subsample_sizes, rng):
    """Draw `subsample_sizes` individuals from the columns of `counts`, without replacement."""
    columns = map(rng.multivariate_hypergeometric, counts.T, subsample_sizes, strict=True)
    return np.column_stack(list(columns))


def count_species(counts):
    """Return the number of species of `counts` at either site, site 1, site 2 and both."""
    is_present = counts > 0
    return np.array(
        [is_present.any(axis=1).sum(), *is_present.sum(axis=0), is_present.all(axis=1).sum()]
    )
