"""Conversion of the fitted state to the entries of the current file format."""

from sklearn_bpd._clustering.draws import select_evenly_spaced_indices
from sklearn_bpd._input.schema import Schema
from sklearn_bpd._io.array_keys import LEVEL_KEY_PREFIX, PREDICTIVE_PARAMETER_ENTRIES, TRACE_ENTRIES
from sklearn_bpd._io.entries import ENTRIES, Entries
from sklearn_bpd._preprocessing.encoding import Encoding
from sklearn_bpd._results.chains import ChainRecord
from sklearn_bpd._results.mixture import Mixture
from sklearn_bpd._results.predictor import Predictor
from sklearn_bpd._results.record import Record
from sklearn_bpd._results.results import Results
from sklearn_bpd._utils.scaling import Scaling

# The partitions are thinned to about this many labels, over all chains and draws.
_MAX_PARTITION_LABELS = 500_000


def flatten_results(results: Results) -> Entries:
    """Return every entry but the parameters. An entry that `results` does not have is None."""
    record = results.record
    cut = results.cut
    return {
        **{name: None for name, entry in ENTRIES.items() if entry.optional_group},
        "clusters/min_weight": results.min_weight,
        "leaves/clusters": cut.clusters,
        "clusters/names": cut.names,
        **_flatten_schema(results.schema),
        **_flatten_leaves_and_rows(record),
        **_flatten_chains(record.chains),
        **_flatten_column_statistics(record),
        **_flatten_predictor(record.predictor),
    }


def _flatten_schema(schema: Schema) -> Entries:
    design = schema.design
    return {
        "schema/feature_names": schema.feature_names,
        "schema/numeric_columns": schema.numeric_columns,
        "schema/categorical_columns": schema.categorical_columns,
        "schema/count_columns": schema.count_columns,
        "schema/category_levels": schema.levels,
        "schema/container": schema.container,
        "schema/input_names": schema.input_names,
        "schema/design_columns": schema.design_positions,
        "schema/label_dtypes": {
            column: [dtype.dtype_name, dtype.categories, dtype.ordered, dtype.arrow_type_names]
            for column, dtype in schema.label_types.items()
        },
        "design/groups": design.groups,
        "design/subjects": design.subjects,
        "design/sample_groups": design.sample_group,
        "design/sample_subjects": design.sample_subject,
    }


def _flatten_leaves_and_rows(record: Record) -> Entries:
    rows = record.rows
    return {
        "leaves/linkage": record.tree,
        "leaves/components": record.components,
        "leaves/counts": record.counts,
        "leaves/expected_counts": record.soft_counts,
        "leaves/probability_products": record.probability_products,
        "leaves/relative_size_draws": record.size_factors,
        "leaves/weight_draws": record.weights,
        "leaves/depends_on_missing_column": record.is_unidentifiable,
        "rows/leaf_labels": rows.leaves,
        "rows/confidence": rows.confidence,
        "rows/uncertain_indices": rows.uncertain_indices,
        "rows/candidate_leaves": rows.candidate_leaves,
        "rows/candidate_probabilities": rows.candidate_probabilities,
    }


def _flatten_chains(chains: ChainRecord) -> Entries:
    """Return the entries of `chains`, with the partitions thinned."""
    max_draw_count = _MAX_PARTITION_LABELS // chains.partitions[:, 0].size
    saved_draws = select_evenly_spaced_indices(chains.partitions.shape[1], max_draw_count)
    agreement = chains.agreement
    return {
        "chains/partitions": chains.partitions[:, saved_draws],
        "chains/partition_indices": chains.partition_indices,
        "chains/cluster_is_distinct": chains.is_resolved,
        "chains/extra_cluster_counts": chains.extra_cluster_counts,
        "chains/move_counts": chains.move_counts,
        "chains/cluster_stability": chains.stability,
        "chains/iteration_count": chains.iteration_count,
        "convergence/adjusted_rand_index": agreement.adjusted_rand_index,
        "convergence/draw_count": agreement.draw_count,
        "convergence/reached_target": agreement.reached_targets,
        **{TRACE_ENTRIES[key]: draws for key, draws in chains.trace.items()},
    }


def _flatten_column_statistics(record: Record) -> Entries:
    description = record.description
    moments = record.moments
    marginals = record.marginals
    return {
        "description/centers": description.center,
        "description/scales": description.scale,
        "description/weight_sums": description.weight_sums,
        "description/means": description.means,
        "description/scatter": description.scatter,
        "moments/power_sums": moments.power_sums,
        "moments/level_counts": moments.level_sums,
        "moments/column_pairs": moments.column_pairs,
        "moments/product_sums": moments.product_sums,
        "marginals/bin_edges": marginals.bin_edges,
        "marginals/histograms": marginals.histograms,
        "marginals/binned_rows": marginals.binned_rows,
        "marginals/binned_row_samples": marginals.binned_row_samples,
    }


def _flatten_predictor(predictor: Predictor) -> Entries:
    splits = predictor.splits
    entries = {
        "splits/tree_leaves": predictor.leaf_indices,
        "leaves/default_clusters": predictor.populations,
        "splits/source_leaves": splits.sources,
        "splits/hyperplanes": splits.planes,
        "splits/component_centers": splits.centers,
        **_flatten_encoding(predictor.encoding),
        **_flatten_mixture(predictor.mixture, "mixture"),
    }
    if predictor.unjittered_mixture is not None:
        entries |= _flatten_mixture(predictor.unjittered_mixture, "unjittered_mixture")
    detector = predictor.novelty_detector
    if detector is not None:
        entries |= {
            "novelty/weights": detector.weights,
            "novelty/means": detector.means,
            "novelty/scales": detector.scales,
            "novelty/covariance": detector.covariance,
            "novelty/threshold": detector.threshold,
        }
    return entries


def _flatten_encoding(encoding: Encoding) -> Entries:
    numeric = encoding.numeric
    limits = numeric.censoring_limits
    noise = numeric.noise_distribution
    return {
        "numeric/centers": numeric.center,
        "numeric/scales": numeric.scale,
        "continuous/columns": numeric.continuous_columns,
        "binary/columns": numeric.binary_columns,
        "binary/values": numeric.binary_values,
        "redundant/columns": numeric.redundant_columns,
        "redundant/coefficients": numeric.redundancy_coefficients,
        "censoring/limits": limits.value,
        "censoring/interval_edges": limits.tail_start,
        "censoring/proportions": limits.tail_probability,
        "censoring/tail_scales": limits.tail_scale,
        "censoring/max_tail_scales": limits.max_tail_scale,
        "noise/columns": noise.columns,
        "noise/quantiles": noise.quantiles,
        "categorical/modeled_columns": encoding.modeled_categorical_columns,
        "categorical/level_counts": encoding.level_counts,
        "categorical/source_columns": encoding.original_columns,
        "categorical/code_maps": encoding.code_mappings,
        "counts/column_count": encoding.count_column_count,
        **_flatten_scaling(numeric.scaling, "continuous"),
        **_flatten_scaling(noise.scaling, "noise"),
    }


def _flatten_scaling(scaling: Scaling, prefix: str) -> Entries:
    return {
        f"{prefix}/centers": scaling.center,
        f"{prefix}/scales": scaling.scale,
        f"{prefix}/clip_threshold": scaling.soft_clip_threshold,
        f"{prefix}/knots": scaling.knots,
    }


def _flatten_mixture(mixture: Mixture, prefix: str) -> Entries:
    """Return the entries under `prefix`. Raise KeyError for a parameter that the format lacks."""
    parameters = dict(mixture.predictive_parameters)
    discrete_count = sum(key.startswith(LEVEL_KEY_PREFIX) for key in parameters)
    level_probabilities = [
        parameters.pop(f"{LEVEL_KEY_PREFIX}{column}") for column in range(discrete_count)
    ]
    return {
        f"{prefix}/component_proportions": mixture.component_proportions,
        f"{prefix}/weight_factors": mixture.weight_factors,
        f"{prefix}/sample_sizes": mixture.sample_sizes,
        f"{prefix}/sample_offsets": mixture.sample_offsets,
        f"{prefix}/terms/level_probabilities": level_probabilities,
        **{
            f"{prefix}/{PREDICTIVE_PARAMETER_ENTRIES[key]}": array
            for key, array in parameters.items()
        },
    }
