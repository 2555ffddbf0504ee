"""Assignment of a new sample's rows, with an offset and random effects estimated from them."""

import numpy as np

from sklearn_bpd._input.table import POOLED, Table
from sklearn_bpd._model.likelihoods.densities import Densities
from sklearn_bpd._preprocessing.sample_offsets import compute_sample_means, subtract_sample_offsets
from sklearn_bpd._results.assignment import Assignment, assign_batch
from sklearn_bpd._results.em import (
    compute_responsibilities,
    estimate_random_effects,
    estimate_weights,
)
from sklearn_bpd._results.mixture import Mixture
from sklearn_bpd._results.predictor import MIN_MEMBERSHIP_PROBABILITY, Predictor
from sklearn_bpd._utils.numerics import TINY

# Bounds the rows from which the offset and the random effects are estimated.
_MAX_SUBSAMPLE_ROW_COUNT = 4000
# The number of times that EM updates the random effects.
_EM_ITERATION_COUNT = 6
# A correction of the offset is accepted if at most this fraction of the rows is then novel.
_MAX_CORRECTED_NOVEL_FRACTION = 0.05


def assign_new_sample(predictor: Predictor, table: Table) -> tuple[Assignment, float]:
    """Return the assignment of `table`, which has the rows of one new sample.

    Also return the fraction of the rows whose novelty probability exceeds one half.
    """
    mixture = predictor.mixture
    encoding = predictor.encoding
    stride = 1 + len(table) // _MAX_SUBSAMPLE_ROW_COUNT
    subsample = table.take_rows(slice(None, None, stride))
    subsample_rows, _ = encoding.encode(subsample)
    offset = _estimate_offset(mixture, subsample_rows[:, encoding.blocks[0]])
    aligned_rows = _subtract_offset(subsample_rows, offset)
    densities = _fit_random_effects(mixture, aligned_rows)

    def compute_weighted_densities(rows: np.ndarray) -> np.ndarray:
        relative_densities, _ = densities.compute_relative_densities(rows)
        return relative_densities @ mixture.compute_joint_weights(POOLED)

    weighted_densities = compute_weighted_densities(aligned_rows)
    is_novel = 2 * weighted_densities[:, -1] > weighted_densities.sum(axis=1)
    is_novel |= _detect_novel_rows(predictor, subsample, aligned_rows, densities)

    batches = []
    for row_indices, batch_table in predictor.iterate_table_batches(table):
        rows = _subtract_offset(encoding.encode(batch_table)[0], offset)
        memberships = predictor.compute_memberships(
            rows, compute_weighted_densities(rows) + TINY, MIN_MEMBERSHIP_PROBABILITY
        )
        batches.append(assign_batch(predictor, row_indices, memberships))
    return Assignment.from_batches(batches), float(is_novel.mean())


def _estimate_offset(mixture: Mixture, standardized: np.ndarray) -> np.ndarray | None:
    """Return the (1, continuous column) offset of a sample that has the values `standardized`.

    It is the mean in the columns in which most training samples have an offset, and otherwise 0.
    Return None if `mixture` has no sample offsets.
    """
    if mixture.sample_offsets is None:
        return None
    column_mask = np.median(mixture.sample_offsets != 0, axis=0).round()
    sample = np.zeros(len(standardized), dtype=np.intp)
    return column_mask * compute_sample_means(standardized, sample, 1)


def _subtract_offset(rows: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    """Return the encoded `rows` of one sample minus its (1, continuous column) `offset`."""
    return subtract_sample_offsets(rows, np.zeros(len(rows), dtype=np.intp), offset)


def _fit_random_effects(mixture: Mixture, rows: np.ndarray) -> Densities:
    """Return the densities of `mixture` with random effects that EM fits to one sample's `rows`.

    The `rows` are encoded, and the sample's offset has been subtracted.
    """
    densities = mixture.new_sample_densities
    if not mixture.has_random_effects:
        return densities
    parameters = mixture.predictive_parameters
    means = parameters["mean"]
    standardized = rows[:, : means.shape[1]]
    is_observed = ~np.isnan(standardized)
    observed_values = np.where(is_observed, standardized, 0.0)
    draw_count = parameters["draw"].max() + 1
    joint_weights = mixture.pooled_joint_weights[:, :-1]
    initial_weights = joint_weights.sum(axis=0) + TINY

    # The sample's component weights, relative to `initial_weights`.
    weight_ratios = np.ones(len(initial_weights))
    for _ in range(_EM_ITERATION_COUNT):
        relative_densities, _ = densities.compute_relative_densities(rows)
        distribution_weights = joint_weights @ weight_ratios
        responsibilities = compute_responsibilities(relative_densities * distribution_weights)

        # The draws divide each row's responsibility, but every draw is a model of all rows.
        observed_counts = draw_count * (responsibilities.T @ is_observed)
        residual_sums = (
            draw_count * (responsibilities.T @ observed_values) - observed_counts * means
        )
        random_effects = estimate_random_effects(
            residual_sums, observed_counts, parameters["shift_precision"][:, None]
        )
        densities = mixture.densities.add_random_effects(random_effects)

        proportions = joint_weights * weight_ratios / (distribution_weights[:, None] + TINY)
        component_counts = responsibilities.sum(axis=0, keepdims=True) @ proportions
        weight_ratios = estimate_weights(component_counts)[0] / initial_weights
    return densities


def _detect_novel_rows(
    predictor: Predictor, table: Table, aligned_rows: np.ndarray, densities: Densities
) -> np.ndarray:
    """Return a mask of the rows of one sample, `table`, that the novelty detector flags.

    `aligned_rows` are its encoded rows minus its offset, and `densities` has its random effects.
    """
    mixture = predictor.mixture
    if mixture.sample_offsets is not None:
        # The offset is the sample's mean, which also depends on its cluster proportions. The random
        # effects absorb that error, but the detector has none, so it needs a corrected offset.
        residuals = _compute_residuals(mixture, densities, aligned_rows)
        corrected_rows = _subtract_offset(aligned_rows, _estimate_offset(mixture, residuals))
        is_novel = predictor.detect_novelty(table, corrected_rows) > 0.5
        # If more rows remain novel, the correction may have aligned a cluster with the wrong one.
        if is_novel.mean() <= _MAX_CORRECTED_NOVEL_FRACTION:
            return is_novel
    return predictor.detect_novelty(table, aligned_rows) > 0.5


def _compute_residuals(mixture: Mixture, densities: Densities, rows: np.ndarray) -> np.ndarray:
    """Return the continuous values of the encoded `rows` minus their expected means in `mixture`.

    The responsibilities come from `densities`, but the means do not include its random effects.
    """
    means = mixture.predictive_parameters["mean"]
    relative_densities, _ = densities.compute_relative_densities(rows)
    distribution_weights = mixture.pooled_joint_weights[:, :-1].sum(axis=1)
    responsibilities = compute_responsibilities(relative_densities * distribution_weights)
    return rows[:, : means.shape[1]] - responsibilities @ means
