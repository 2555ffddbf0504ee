"""Construction of the posterior to be sampled, from a table and the user's settings."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from sklearn_bpd._input.design import Design
from sklearn_bpd._input.settings import Settings
from sklearn_bpd._input.table import Table
from sklearn_bpd._mcmc.chain import Model
from sklearn_bpd._mcmc.stages import MAX_RECORDED_SAMPLE_COUNT
from sklearn_bpd._preprocessing.duplicates import Replicates
from sklearn_bpd._preprocessing.encoding import Encoding
from sklearn_bpd._preprocessing.jitter import add_jitter
from sklearn_bpd._preprocessing.model_builder import ModelBuilder
from sklearn_bpd._preprocessing.model_choice import choose_likelihoods, choose_prior
from sklearn_bpd._preprocessing.row_order import compute_canonical_order
from sklearn_bpd._preprocessing.sample_offsets import (
    MAX_OFFSET_TEST_ROW_COUNT,
    MIN_OFFSET_SAMPLE_COUNT,
    compute_sample_means,
    select_sample_offsets,
    subtract_sample_offsets,
)
from sklearn_bpd._preprocessing.subsample import Subsample, select_subsample

# Preprocessing has a fixed seed, so that every value of `random_state` samples the same posterior.
_PREPROCESSING_SEED = 0


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, and the relation of its rows and samples to the user's."""

    replicates: Replicates
    design: Design
    encoding: Encoding
    model: Model
    subsample: Subsample
    unjittered_rows: np.ndarray  # the model's rows before jitter is added
    shuffled_indices: np.ndarray  # all row indices of `table`, in the canonical random order
    sample_ranks: np.ndarray  # the model's index for each sample of the design
    sample_offsets: (
        np.ndarray | None
    )  # (sample, continuous column), subtracted from the model's rows

    @property
    def table(self) -> Table:
        """The replicates of the user's rows."""
        return self.replicates.table

    @property
    def table_indices(self) -> np.ndarray:
        """The index in `table` of each of the model's rows, or -1 for a placeholder row."""
        return self.subsample.indices

    @property
    def is_jittered(self) -> bool:
        """Whether jitter was added to the model's rows."""
        return self.subsample.is_jittered

    @property
    def has_sampled_weights(self) -> bool:
        """Whether the draws include each sample's weights, given all rows and no jitter."""
        has_all_rows = bool(np.sum(self.table_indices >= 0) == len(self.table))
        records_samples = self.design.sample_count <= MAX_RECORDED_SAMPLE_COUNT
        return has_all_rows and not self.is_jittered and records_samples

    def encode_for_prediction(self, positions: np.ndarray) -> np.ndarray:
        """Return the model's rows at `positions`, encoded without dequantization or jitter."""
        table = self.table.take_rows(self.table_indices[positions])
        rows, _ = self.encoding.encode(table)
        return subtract_sample_offsets(rows, table.sample, self.sample_offsets)


def build_problem(replicates: Replicates, design: Design, settings: Settings) -> Problem:
    """Return the posterior to sample for the rows `replicates`, given `design` and `settings`."""
    table = replicates.table
    rng = np.random.default_rng(_PREPROCESSING_SEED)

    # Encode and shuffle the rows.
    encoding = Encoding.from_table(table, settings.preprocessing_disabled)
    rows, _ = encoding.encode(table)
    shuffled, sample_ranks = compute_canonical_order(rows, table.sample, design.sample_count, rng)
    order = _drop_cross_sample_duplicates(shuffled, replicates.representatives)

    # Choose the model.
    prior = choose_prior(design, settings)
    likelihood, pilot_likelihood = choose_likelihoods(rows, order, encoding, design, settings)
    pilot_model = Model(pilot_likelihood, prior, rows, sample_ranks[table.sample])
    builder = ModelBuilder(pilot_model, encoding, settings.preprocessing_disabled, rng)

    # Align the samples, and select the sampler's rows.
    offsets = _estimate_sample_offsets(builder, order, design, settings, rng)
    builder = replace(builder, offsets=offsets)
    subsample = select_subsample(builder, order, settings, rng)

    # Dequantize and jitter those rows.
    unjittered_model, positions = builder.build_model(subsample.indices, subsample.is_jittered)
    model = replace(unjittered_model, likelihood=likelihood)
    if subsample.is_jittered:
        model = replace(model, rows=add_jitter(model.rows, subsample.jitter_std, rng))
        encoding = encoding.shorten_tails()

    return Problem(
        replicates=replicates,
        design=design,
        encoding=encoding,
        model=model,
        subsample=subsample.reorder_rows(positions),
        unjittered_rows=unjittered_model.rows,
        shuffled_indices=shuffled,
        sample_ranks=sample_ranks,
        sample_offsets=None if offsets is None else offsets[sample_ranks],
    )


def _drop_cross_sample_duplicates(order: np.ndarray, representatives: np.ndarray) -> np.ndarray:
    """Return the row indices `order`, keeping the first of those with equal `representatives`."""
    if (representatives == np.arange(len(representatives))).all():
        return order
    _, first_positions = np.unique(representatives[order], return_index=True)
    return order[np.sort(first_positions)]


def _estimate_sample_offsets(
    builder: ModelBuilder, order: np.ndarray, design: Design, settings: Settings, rng: Generator
) -> np.ndarray | None:
    """Return the (sample rank, continuous column) offsets, or None if there are none.

    They are tested on the first rows of `order`, and only if `settings` leaves the precision of
    the random effects to be learned.
    """
    continuous = builder.continuous_block
    has_enough_samples = design.sample_count >= MIN_OFFSET_SAMPLE_COUNT
    if not (has_enough_samples and settings.shift_precision is None and continuous.stop):
        return None
    full_model = builder.full_model
    means = compute_sample_means(
        full_model.rows[:, continuous], full_model.row_samples, design.sample_count
    )
    # A detection limit is the same in every sample, so a censored column has no offset.
    is_uncensored = np.isinf(builder.encoding.numeric.censoring_limits.value).all(axis=0)
    test_model, _ = builder.build_model(order[:MAX_OFFSET_TEST_ROW_COUNT])
    return select_sample_offsets(
        test_model.rows[:, continuous], test_model.row_samples, is_uncensored * means, rng
    )
