"""The choice of the prior and the likelihood, from the design, the columns and the settings."""

from dataclasses import replace

import numpy as np

from sklearn_bpd._input.design import Design
from sklearn_bpd._input.settings import Settings
from sklearn_bpd._model.likelihoods.categorical.family import CategoricalLikelihood
from sklearn_bpd._model.likelihoods.counts.family import CountLikelihood
from sklearn_bpd._model.likelihoods.diagonal.family import DiagonalLikelihood
from sklearn_bpd._model.likelihoods.gaussian.family import GaussianLikelihood
from sklearn_bpd._model.likelihoods.interface import Likelihood
from sklearn_bpd._model.likelihoods.numeric_base import BaseSettings
from sklearn_bpd._model.likelihoods.product import combine_likelihoods
from sklearn_bpd._model.priors.bivariate.mixing import BivariatePrior
from sklearn_bpd._model.priors.compound.mixing import CompoundPrior
from sklearn_bpd._model.priors.interface import Prior
from sklearn_bpd._model.priors.pitman_yor import PitmanYorPrior
from sklearn_bpd._preprocessing.encoding import Encoding

# Bounds the distance of `mean_prior` from the center of the data, in standard deviations.
_MAX_MEAN_PRIOR_DISTANCE = 1e12
# Bounds the rows from which the categorical and count likelihoods set their hyperparameters.
_MAX_HYPERPARAMETER_ROW_COUNT = 50_000


def choose_prior(design: Design, settings: Settings) -> Prior:
    """Return the partition prior for the samples of `design`, with the parameters in `settings`."""
    if design.sample_count == 1:
        return PitmanYorPrior(settings.prior_parameters)
    if design.sample_count == 2 and design.subjects is None:
        return BivariatePrior(settings.prior_parameters)
    return CompoundPrior(settings.prior_parameters, design.sample_count)


def choose_likelihoods(
    rows: np.ndarray, order: np.ndarray, encoding: Encoding, design: Design, settings: Settings
) -> tuple[Likelihood, Likelihood]:
    """Return the likelihood of the encoded `rows`, and the likelihood for the pilot chain.

    `order` has the indices of the modeled rows in random order. The pilot's likelihood has no
    random effects, because the pilot measures the shapes of the components in the pooled rows.
    """
    random_rows = rows[order[:_MAX_HYPERPARAMETER_ROW_COUNT]]
    base_settings = _build_base_settings(encoding, design, settings)
    pilot_base_settings = replace(base_settings, effect_sample_count=0)
    return (
        _build_likelihood(random_rows, encoding, base_settings, settings.has_full_covariance),
        _build_likelihood(random_rows, encoding, pilot_base_settings, settings.has_full_covariance),
    )


def _build_likelihood(
    rows: np.ndarray, encoding: Encoding, base_settings: BaseSettings, has_full_covariance: bool
) -> Likelihood:
    """Return the product of the likelihoods for the blocks of the encoded `rows`."""
    standardized, codes, counts = (rows[:, block] for block in encoding.blocks)
    numeric_class = GaussianLikelihood if has_full_covariance else DiagonalLikelihood
    factors: list[tuple[Likelihood, int]] = [(numeric_class(base_settings), standardized.shape[1])]
    if codes.size:
        factors.append(
            (CategoricalLikelihood.from_rows(codes, encoding.level_counts), codes.shape[1])
        )
    if counts.size:
        factors.append((CountLikelihood.from_rows(counts), counts.shape[1]))
    return combine_likelihoods(factors)


def _build_base_settings(encoding: Encoding, design: Design, settings: Settings) -> BaseSettings:
    """Return the base measure's parameters from `settings`, on the scale of the encoded columns."""
    has_random_effects = design.sample_count > 1 and settings.shift_precision != np.inf
    return BaseSettings(
        mean=_standardize_mean_prior(encoding, settings),
        kappa=settings.mean_precision_prior,
        dof=settings.degrees_of_freedom_prior,
        scale=_standardize_covariance_prior(encoding, settings),
        heavy_tails=settings.has_heavy_tails,
        effect_sample_count=design.sample_count if has_random_effects else 0,
        shift_precision=settings.shift_precision if has_random_effects else None,
    )


def _standardize_mean_prior(encoding: Encoding, settings: Settings) -> np.ndarray:
    """Return the standardized `mean_prior` of the continuous columns, or zeros if it is None."""
    columns = encoding.numeric.continuous_columns
    scaling = encoding.numeric.scaling
    if settings.mean_prior is None:
        return np.zeros(len(columns))
    mean_prior = settings.mean_prior[columns]
    # Dividing the distance, instead of multiplying the scale, prevents overflow.
    if (np.abs(mean_prior - scaling.center) / _MAX_MEAN_PRIOR_DISTANCE > scaling.scale).any():
        raise ValueError(
            f"mean_prior is more than {_MAX_MEAN_PRIOR_DISTANCE:g} standard deviations from the "
            "center of X. Specify it in the units of X, or pass None to use the center of X."
        )
    unclipped_scaling = replace(scaling, soft_clip_threshold=_MAX_MEAN_PRIOR_DISTANCE)
    standardized, _ = unclipped_scaling.transform(mean_prior[None])
    return standardized[0]


def _standardize_covariance_prior(encoding: Encoding, settings: Settings) -> np.ndarray | None:
    """Return `covariance_prior` on the scale of the standardized columns, or None if it is None."""
    if settings.covariance_prior is None:
        return None
    scale = encoding.numeric.scaling.scale
    return (
        settings.covariance_prior
        / scale
        / (scale[:, None] if settings.has_full_covariance else scale)
    )
