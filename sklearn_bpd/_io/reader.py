"""Construction of the fitted state from validated entries of the current file format."""

import numpy as np

from sklearn_bpd._clustering.convergence import Agreement
from sklearn_bpd._clustering.splitting import Splits
from sklearn_bpd._comparison.description import Description
from sklearn_bpd._comparison.marginals import Marginals
from sklearn_bpd._comparison.moments import Moments
from sklearn_bpd._input.design import Design
from sklearn_bpd._input.output_containers import LabelType
from sklearn_bpd._input.schema import Schema
from sklearn_bpd._io.array_keys import LEVEL_KEY_PREFIX, PREDICTIVE_PARAMETER_ENTRIES, TRACE_ENTRIES
from sklearn_bpd._io.entries import Entries
from sklearn_bpd._preprocessing.censoring import CensoringLimits
from sklearn_bpd._preprocessing.encoding import Encoding
from sklearn_bpd._preprocessing.noise_columns import NoiseDistribution
from sklearn_bpd._preprocessing.numeric import NumericEncoding
from sklearn_bpd._results.chains import ChainRecord
from sklearn_bpd._results.mixture import Mixture
from sklearn_bpd._results.novelty import NoveltyDetector
from sklearn_bpd._results.predictor import Predictor
from sklearn_bpd._results.record import Cut, Record
from sklearn_bpd._results.results import Results
from sklearn_bpd._results.rows import RowRecord
from sklearn_bpd._utils.scaling import Scaling


def build_results(entries: Entries) -> Results:
    """Return the fitted state that `entries` store. This is the inverse of `flatten_results`."""
    return Results(
        schema=_build_schema(entries),
        record=_build_record(entries),
        cut=Cut(clusters=entries["leaves/clusters"], names=entries["clusters/names"]),
        min_weight=entries["clusters/min_weight"],
    )


def _build_schema(entries: Entries) -> Schema:
    label_dtypes = entries["schema/label_dtypes"]
    return Schema(
        feature_names=entries["schema/feature_names"],
        numeric_columns=entries["schema/numeric_columns"],
        categorical_columns=entries["schema/categorical_columns"],
        count_columns=entries["schema/count_columns"],
        levels=entries["schema/category_levels"],
        container=entries["schema/container"],
        input_names=entries["schema/input_names"],
        design_positions=entries["schema/design_columns"],
        label_types={
            column: LabelType(
                dtype_name=name, categories=categories, ordered=is_ordered, arrow_type_names=arrow
            )
            for column, (name, categories, is_ordered, arrow) in label_dtypes.items()
        },
        design=Design(
            groups=entries["design/groups"],
            subjects=entries["design/subjects"],
            sample_group=entries["design/sample_groups"],
            sample_subject=entries["design/sample_subjects"],
        ),
    )


def _build_record(entries: Entries) -> Record:
    return Record(
        predictor=_build_predictor(entries),
        chains=_build_chains(entries),
        tree=entries["leaves/linkage"],
        components=entries["leaves/components"],
        counts=entries["leaves/counts"],
        soft_counts=entries["leaves/expected_counts"],
        probability_products=entries["leaves/probability_products"],
        size_factors=entries["leaves/relative_size_draws"],
        weights=entries["leaves/weight_draws"],
        is_unidentifiable=entries["leaves/depends_on_missing_column"],
        rows=RowRecord(
            leaves=entries["rows/leaf_labels"],
            confidence=entries["rows/confidence"],
            uncertain_indices=entries["rows/uncertain_indices"],
            candidate_leaves=entries["rows/candidate_leaves"],
            candidate_probabilities=entries["rows/candidate_probabilities"],
        ),
        description=Description(
            center=entries["description/centers"],
            scale=entries["description/scales"],
            weight_sums=entries["description/weight_sums"],
            means=entries["description/means"],
            scatter=entries["description/scatter"],
        ),
        moments=Moments(
            power_sums=entries["moments/power_sums"],
            level_sums=entries["moments/level_counts"],
            column_pairs=entries["moments/column_pairs"],
            product_sums=entries["moments/product_sums"],
        ),
        marginals=Marginals(
            bin_edges=entries["marginals/bin_edges"],
            histograms=entries["marginals/histograms"],
            binned_rows=entries["marginals/binned_rows"],
            binned_row_samples=entries["marginals/binned_row_samples"],
        ),
    )


def _build_chains(entries: Entries) -> ChainRecord:
    return ChainRecord(
        trace=_collect_arrays(entries, TRACE_ENTRIES),
        partitions=entries["chains/partitions"],
        partition_indices=entries["chains/partition_indices"],
        is_resolved=entries["chains/cluster_is_distinct"],
        extra_cluster_counts=entries["chains/extra_cluster_counts"],
        move_counts=entries["chains/move_counts"],
        stability=entries["chains/cluster_stability"],
        iteration_count=entries["chains/iteration_count"],
        agreement=Agreement(
            adjusted_rand_index=entries["convergence/adjusted_rand_index"],
            draw_count=entries["convergence/draw_count"],
            reached_targets=entries["convergence/reached_target"],
        ),
    )


def _build_predictor(entries: Entries) -> Predictor:
    is_jittered = entries["unjittered_mixture/component_proportions"] is not None
    has_detector = entries["novelty/threshold"] is not None
    return Predictor(
        encoding=_build_encoding(entries),
        mixture=_build_mixture(entries, "mixture"),
        unjittered_mixture=_build_mixture(entries, "unjittered_mixture") if is_jittered else None,
        splits=Splits(
            sources=entries["splits/source_leaves"],
            planes=entries["splits/hyperplanes"],
            centers=entries["splits/component_centers"],
        ),
        leaf_indices=entries["splits/tree_leaves"],
        populations=entries["leaves/default_clusters"],
        novelty_detector=_build_novelty_detector(entries) if has_detector else None,
    )


def _build_novelty_detector(entries: Entries) -> NoveltyDetector:
    return NoveltyDetector(
        weights=entries["novelty/weights"],
        means=entries["novelty/means"],
        scales=entries["novelty/scales"],
        covariance=entries["novelty/covariance"],
        threshold=entries["novelty/threshold"],
    )


def _build_encoding(entries: Entries) -> Encoding:
    return Encoding(
        numeric=NumericEncoding(
            center=entries["numeric/centers"],
            scale=entries["numeric/scales"],
            continuous_columns=entries["continuous/columns"],
            binary_columns=entries["binary/columns"],
            binary_values=entries["binary/values"],
            redundant_columns=entries["redundant/columns"],
            redundancy_coefficients=entries["redundant/coefficients"],
            scaling=_build_scaling(entries, "continuous"),
            censoring_limits=CensoringLimits(
                value=entries["censoring/limits"],
                tail_start=entries["censoring/interval_edges"],
                tail_probability=entries["censoring/proportions"],
                tail_scale=entries["censoring/tail_scales"],
                max_tail_scale=entries["censoring/max_tail_scales"],
            ),
            noise_distribution=NoiseDistribution(
                columns=entries["noise/columns"],
                quantiles=entries["noise/quantiles"],
                scaling=_build_scaling(entries, "noise"),
            ),
        ),
        modeled_categorical_columns=entries["categorical/modeled_columns"],
        level_counts=entries["categorical/level_counts"],
        original_columns=entries["categorical/source_columns"],
        code_mappings=entries["categorical/code_maps"],
        count_column_count=entries["counts/column_count"],
    )


def _build_scaling(entries: Entries, prefix: str) -> Scaling:
    return Scaling(
        center=entries[f"{prefix}/centers"],
        scale=entries[f"{prefix}/scales"],
        soft_clip_threshold=entries[f"{prefix}/clip_threshold"],
        knots=entries[f"{prefix}/knots"],
    )


def _build_mixture(entries: Entries, prefix: str) -> Mixture:
    entry_names = {key: f"{prefix}/{name}" for key, name in PREDICTIVE_PARAMETER_ENTRIES.items()}
    parameters = _collect_arrays(entries, entry_names)
    for column, probabilities in enumerate(entries[f"{prefix}/terms/level_probabilities"]):
        parameters[f"{LEVEL_KEY_PREFIX}{column}"] = probabilities
    return Mixture(
        predictive_parameters=parameters,
        component_proportions=entries[f"{prefix}/component_proportions"],
        weight_factors=entries[f"{prefix}/weight_factors"],
        sample_sizes=entries[f"{prefix}/sample_sizes"],
        sample_offsets=entries[f"{prefix}/sample_offsets"],
    )


def _collect_arrays(entries: Entries, entry_names: dict[str, str]) -> dict[str, np.ndarray]:
    """Return the entries that are not None, under the keys that `entry_names` maps to them."""
    return {key: entries[name] for key, name in entry_names.items() if entries[name] is not None}
