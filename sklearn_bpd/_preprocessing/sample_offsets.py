"""Sample offsets: a translation of each sample, common to all components, for large batch effects.

A component's random effect cannot absorb a batch effect of many standard deviations, nor one in
samples with only one or two rows per component. But a sample's mean also depends on its cluster
proportions, and a sample that consists of one distinct population has no batch effect. So sample
means are used as offsets only if subtracting them aligns several populations across samples.
"""

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from sklearn_bpd._input.table import POOLED
from sklearn_bpd._utils.density_minima import find_column_density_minima
from sklearn_bpd._utils.scaling import EPSILON, center_columns

# With fewer samples, populations may align by coincidence.
MIN_OFFSET_SAMPLE_COUNT = 3
# Bounds the rows on which offsets are tested. The tests compute all pairwise distances.
MAX_OFFSET_TEST_ROW_COUNT = 1200
# The fraction of the pairs of rows from different samples that are defined as neighbors.
_NEIGHBOR_FRACTION = 0.02
# Subtracting the offsets must increase the fraction of neighbors by at least this factor.
_MIN_NEIGHBOR_GAIN = 2.0
# A column is multimodal if it has a density minimum with a lower density ratio.
_MAX_DENSITY_RATIO = 0.7
# That minimum must have at least this fraction of the rows on either side.
_MIN_SIDE_FRACTION = 0.1
# In the pooled rows, it must be this many standard errors below the modes.
_MIN_POOLED_Z_SCORE = 3.0
# The corresponding threshold in the rows of one sample.
_MIN_SINGLE_SAMPLE_Z_SCORE = 2.0
# Bounds the standardized values in means and standard deviations, to limit the effect of outliers.
_MAX_ABSOLUTE_VALUE = 6.0
# A sample with fewer tested rows is never treated as an outlier.
_MIN_OUTLIER_SAMPLE_SIZE = 20


def compute_sample_means(
    standardized: np.ndarray, sample: np.ndarray, sample_count: int
) -> np.ndarray:
    """Return the (sample, column) means of `standardized`, or 0 where no value is observed.

    `sample` has each row's sample index. The values are clipped first.
    """
    row_count = len(sample)
    membership = csr_array((np.ones(row_count), (sample, np.arange(row_count))))
    membership.resize(sample_count, row_count)
    sums = membership @ np.nan_to_num(standardized).clip(-_MAX_ABSOLUTE_VALUE, _MAX_ABSOLUTE_VALUE)
    observed_counts = membership @ (~np.isnan(standardized)).astype(float)
    return sums / np.maximum(observed_counts, 1)


def subtract_sample_offsets(
    rows: np.ndarray, sample: np.ndarray, offsets: np.ndarray | None
) -> np.ndarray:
    """Return the encoded `rows` minus the `offsets` (sample, continuous column) of their samples.

    A row whose `sample` is `POOLED` is unchanged. If `offsets` is None, `rows` is not copied.
    """
    if offsets is None:
        return rows
    aligned_rows = rows.copy()
    aligned_rows[:, : offsets.shape[1]] -= offsets[sample] * (sample != POOLED)[:, None]
    return aligned_rows


def select_sample_offsets(
    standardized: np.ndarray, sample: np.ndarray, sample_means: np.ndarray, rng: Generator
) -> np.ndarray | None:
    """Return offsets for all samples, or for the outlier samples only, or None.

    The candidates, `sample_means` (sample, column), are tested on the random rows `standardized`.
    """
    if len(np.unique(sample)) < 2:
        return None
    if _has_offsets_in_all_samples(standardized, sample, sample_means, rng):
        return sample_means
    offsets = sample_means - np.median(sample_means, axis=0)
    offsets[~_find_outlier_samples(standardized, sample, offsets)] = 0.0
    return offsets if offsets.any() else None


def _has_offsets_in_all_samples(
    standardized: np.ndarray, sample: np.ndarray, sample_means: np.ndarray, rng: Generator
) -> bool:
    """Return whether subtracting `sample_means` aligns several populations across the samples."""
    aligned = standardized - sample_means[sample]
    if not _is_multimodal(aligned, _MIN_POOLED_Z_SCORE):
        return False
    # Centering small samples reduces distances even without offsets. A permutation measures that.
    permuted_sample = rng.permutation(sample)
    permuted_means = compute_sample_means(standardized, permuted_sample, len(sample_means))
    null_aligned = standardized - permuted_means[permuted_sample]

    scale = _compute_clipped_std(aligned)
    is_between_samples = sample[:, None] != sample

    def compute_distances(values: np.ndarray) -> np.ndarray:
        points = center_columns(values) / scale
        return cdist(points, points)[is_between_samples]

    radius = np.quantile(compute_distances(aligned), _NEIGHBOR_FRACTION)
    return all(
        _MIN_NEIGHBOR_GAIN * np.mean(compute_distances(baseline) <= radius) < _NEIGHBOR_FRACTION
        for baseline in (standardized, null_aligned)
    )


def _find_outlier_samples(
    standardized: np.ndarray, sample: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return a mask of the multimodal samples that overlap the others only after alignment.

    Their rows have few neighbors in other samples, and a typical number once `offsets` are
    subtracted.
    """
    sample_count = len(offsets)
    sample_sizes = np.bincount(sample, minlength=sample_count)
    scale = _compute_clipped_std(standardized)
    points = center_columns(standardized) / scale
    distances = cdist(points, points)
    is_between_samples = sample[:, None] != sample
    radius = np.quantile(distances[is_between_samples], _NEIGHBOR_FRACTION)

    neighbor_counts = np.sum((distances <= radius) & is_between_samples, axis=1)
    row_fractions = neighbor_counts / is_between_samples.sum(axis=1)
    sample_fractions = np.bincount(sample, row_fractions, sample_count) / sample_sizes.clip(1)
    has_few_neighbors = sample_fractions < _NEIGHBOR_FRACTION / _MIN_NEIGHBOR_GAIN**2

    is_outlier = has_few_neighbors & (sample_sizes >= _MIN_OUTLIER_SAMPLE_SIZE)
    for sample_index in np.flatnonzero(is_outlier):
        is_member = sample == sample_index
        aligned_points = points[is_member] - offsets[sample_index] / scale
        aligned_fraction = np.mean(cdist(aligned_points, points[~is_member]) <= radius)
        is_aligned = aligned_fraction > _NEIGHBOR_FRACTION / _MIN_NEIGHBOR_GAIN
        is_outlier[sample_index] = is_aligned and _is_multimodal(
            standardized[is_member], _MIN_SINGLE_SAMPLE_Z_SCORE
        )
    return is_outlier


def _is_multimodal(standardized: np.ndarray, min_z_score: float) -> bool:
    """Return whether any column of `standardized` has a density minimum at `min_z_score`."""
    row_weights = np.ones(len(standardized))
    minima = find_column_density_minima(standardized, row_weights, min_z_score, _MIN_SIDE_FRACTION)
    return any(minimum.density_ratio < _MAX_DENSITY_RATIO for minimum in minima)


def _compute_clipped_std(standardized: np.ndarray) -> np.ndarray:
    """Return a positive standard deviation for each column of `standardized`, after clipping."""
    deviations = center_columns(standardized).clip(-_MAX_ABSOLUTE_VALUE, _MAX_ABSOLUTE_VALUE)
    return deviations.std(axis=0) + EPSILON
