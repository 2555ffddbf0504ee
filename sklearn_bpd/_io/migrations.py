"""Migrations of the JSON index from each earlier format to the next.

The strings in this module are the names in released files, and never follow renames in the code.
So it imports nothing from the package. Arrays stay in their members, which the index refers to.
"""

from collections import defaultdict
from typing import Any

type JsonObject = dict[str, Any]


def migrate_index(index: JsonObject) -> JsonObject:
    """Return `index`, the content of model.json, in the current format. It may be mutated."""
    while index["format"] in _MIGRATIONS:
        index = _MIGRATIONS[index["format"]](index)
    return index


def _migrate_1_to_2(index: JsonObject) -> JsonObject:
    """Remove the mask of observed columns, which the moments imply, and add no novelty detector."""
    record = dict(index["content"]["dict"])["results"]["Results"]["record"]["Record"]
    del record["description"]["Description"]["has_cells"]
    record["predictor"]["Predictor"]["novelty_detector"] = None
    return index | {"format": 2}


def _migrate_2_to_3(index: JsonObject) -> JsonObject:
    """Flatten the nested `{class name: {field name: value}}` objects into named entries."""
    content = dict(index["content"]["dict"])
    results = content["results"]["Results"]
    record = results["record"]["Record"]
    cut = results["cut"]["Cut"]
    entries = {
        "parameters": content["parameters"],
        "clusters/min_weight": results["min_weight"],
        "leaves/clusters": cut["clusters"],
        "clusters/names": cut["names"],
        **_convert_schema(results["schema"]["Schema"]),
        **_convert_record(record),
        **_convert_chains(record["chains"]["ChainRecord"]),
        **_convert_predictor(record["predictor"]["Predictor"]),
    }
    return {"package": index["package"], "format": 3, "entries": entries}


def _convert_schema(schema: JsonObject) -> JsonObject:
    design = schema["design"]["Design"]
    dtype_fields = ("name", "categories", "ordered", "arrow")
    label_dtypes = [
        [column, [label_type["LabelType"][field] for field in dtype_fields]]
        for column, label_type in schema["label_types"]["dict"]
    ]
    return {
        "schema/feature_names": schema["names"],
        "schema/numeric_columns": schema["numeric_columns"],
        "schema/categorical_columns": schema["categorical_columns"],
        "schema/count_columns": schema["count_columns"],
        "schema/category_levels": schema["levels"],
        "schema/container": schema["container"],
        "schema/input_names": schema["input_names"],
        "schema/design_columns": schema["roles"],
        "schema/label_dtypes": {"dict": label_dtypes},
        "design/groups": design["groups"],
        "design/subjects": design["subjects"],
        "design/sample_groups": design["sample_group"],
        "design/sample_subjects": design["sample_subject"],
    }


def _convert_record(record: JsonObject) -> JsonObject:
    rows = record["rows"]["RowRecord"]
    description = record["description"]["Description"]
    moments = record["moments"]["Moments"]
    marginals = record["margins"]["Margins"]
    return {
        "leaves/linkage": record["tree"],
        "leaves/components": record["components"],
        "leaves/counts": record["counts"],
        "leaves/expected_counts": record["soft_counts"],
        "leaves/probability_products": record["overlap"],
        "leaves/relative_size_draws": record["borders"],
        "leaves/weight_draws": record["weights"],
        "leaves/depends_on_missing_column": record["hidden"],
        "rows/leaf_labels": rows["leaves"],
        "rows/confidence": rows["confidence"],
        "rows/uncertain_indices": rows["doubtful"],
        "rows/candidate_leaves": rows["rivals"],
        "rows/candidate_probabilities": rows["chances"],
        "description/centers": description["centre"],
        "description/scales": description["scale"],
        "description/weight_sums": description["masses"],
        "description/means": description["means"],
        "description/scatter": description["scatter"],
        "moments/power_sums": moments["powers"],
        "moments/level_counts": moments["levels"],
        "moments/column_pairs": moments["pairs"],
        "moments/product_sums": moments["products"],
        "marginals/bin_edges": marginals["edges"],
        "marginals/histograms": marginals["histograms"],
        "marginals/binned_rows": marginals["probes"],
        "marginals/binned_row_samples": marginals["probe_samples"],
    }


def _convert_chains(chains: JsonObject) -> JsonObject:
    agreement = chains["agreement"]["Agreement"]
    trace = _default_to_null(chains["trace"]["dict"])
    return {
        "chains/partitions": chains["partitions"],
        "chains/partition_indices": chains["positions"],
        "chains/cluster_is_distinct": chains["apart"],
        "chains/extra_cluster_counts": chains["extra"],
        "chains/move_counts": chains["moves"],
        "chains/cluster_stability": chains["stability"],
        "chains/iteration_count": chains["n_iterations"],
        "convergence/adjusted_rand_index": agreement["labels"],
        "convergence/draw_count": agreement["n_draws"],
        "convergence/reached_target": agreement["reached_aim"],
        "trace/discount": trace["discount"],
        "trace/concentration": trace["concentration"],
        "trace/dependence": trace["dependence"],
        "trace/correlation": trace["correlation"],
        "trace/log_s": trace["log_s"],
        "trace/log_t": trace["log_t"],
        "trace/log_joint": trace["log_joint"],
        "trace/component_count": trace["n_components"],
        "trace/cluster_count": trace["n_clusters"],
    }


def _convert_predictor(predictor: JsonObject) -> JsonObject:
    splits = predictor["splits"]["Splits"]
    detector = _unwrap_optional(predictor["novelty_detector"], "NoveltyDetector")
    return {
        "splits/tree_leaves": predictor["leaf_numbers"],
        "leaves/default_clusters": predictor["populations"],
        "splits/source_leaves": splits["sources"],
        "splits/hyperplanes": splits["planes"],
        "splits/component_centers": splits["centres"],
        "novelty/weights": detector["weights"],
        "novelty/means": detector["means"],
        "novelty/scales": detector["scales"],
        "novelty/covariance": detector["covariance"],
        "novelty/threshold": detector["threshold"],
        **_convert_encoding(predictor["encoding"]["Encoding"]),
        **_convert_mixture(predictor["mixture"]["Mixture"], "mixture"),
        **_convert_mixture(_unwrap_optional(predictor["sharp"], "Mixture"), "unjittered_mixture"),
    }


def _convert_encoding(encoding: JsonObject) -> JsonObject:
    numeric = encoding["numeric"]["NumericCoding"]
    limits = numeric["limits"]["Limits"]
    noise = numeric["background"]["Background"]
    return {
        "numeric/centers": numeric["centre"],
        "numeric/scales": numeric["scale"],
        "continuous/columns": numeric["measured"],
        "binary/columns": numeric["flags"],
        "binary/values": numeric["flag_values"],
        "redundant/columns": numeric["implied"],
        "redundant/coefficients": numeric["relation"],
        "censoring/limits": limits["value"],
        "censoring/interval_edges": limits["edge"],
        "censoring/proportions": limits["share"],
        "censoring/tail_scales": limits["scale"],
        "censoring/max_tail_scales": limits["longest"],
        "noise/columns": noise["columns"],
        "noise/quantiles": noise["quantiles"],
        "categorical/modeled_columns": encoding["categories"],
        "categorical/level_counts": encoding["n_levels"],
        "categorical/source_columns": encoding["originals"],
        "categorical/code_maps": encoding["translations"],
        "counts/column_count": encoding["n_counts"],
        **_convert_scaling(numeric["scaling"]["Scaling"], "continuous"),
        **_convert_scaling(noise["scaling"]["Scaling"], "noise"),
    }


def _convert_scaling(scaling: JsonObject, prefix: str) -> JsonObject:
    return {
        f"{prefix}/centers": scaling["centre"],
        f"{prefix}/scales": scaling["scale"],
        f"{prefix}/clip_threshold": scaling["fence"],
        f"{prefix}/knots": scaling["knots"],
    }


def _convert_mixture(mixture: JsonObject, prefix: str) -> JsonObject:
    is_present = mixture["laws"] is not None
    parameters = _default_to_null(mixture["laws"]["dict"] if is_present else [])
    discrete_count = sum(key.startswith("levels_") for key in parameters)
    level_probabilities = [parameters[f"levels_{column}"] for column in range(discrete_count)]
    return {
        f"{prefix}/component_proportions": mixture["shares"],
        f"{prefix}/weight_factors": mixture["factors"],
        f"{prefix}/sample_sizes": mixture["sizes"],
        f"{prefix}/sample_offsets": mixture["offsets"],
        f"{prefix}/terms/weights": parameters["weight"],
        f"{prefix}/terms/draw_indices": parameters["draw"],
        f"{prefix}/terms/means": parameters["mean"],
        f"{prefix}/terms/dof": parameters["df"],
        f"{prefix}/terms/packed_precisions": parameters["precision"],
        f"{prefix}/terms/log_determinants": parameters["log_determinant"],
        f"{prefix}/terms/variances": parameters["variance"],
        f"{prefix}/terms/inverse_dof": parameters["heaviness"],
        f"{prefix}/terms/random_effects": parameters["shift"],
        f"{prefix}/terms/random_effect_precisions": parameters["shift_precision"],
        f"{prefix}/terms/variance_inflation": parameters["widening"],
        f"{prefix}/terms/count_means": parameters["count_mean"],
        f"{prefix}/terms/count_dispersions": parameters["count_noise"],
        f"{prefix}/terms/size_factor_shapes": parameters["size_shape"],
        f"{prefix}/terms/size_factor_rates": parameters["size_rate"],
        f"{prefix}/terms/level_probabilities": level_probabilities if is_present else None,
    }


def _unwrap_optional(encoded: JsonObject | None, class_name: str) -> JsonObject:
    """Return the fields of the `class_name` object `encoded`. If it is None, each field is None."""
    return _default_to_null([]) if encoded is None else encoded[class_name]


def _default_to_null(items: list[Any]) -> JsonObject:
    """Return a dict of the (key, value) `items`, in which any other key maps to None."""
    return defaultdict(lambda: None, items)


# By the format that each migration reads.
_MIGRATIONS = {1: _migrate_1_to_2, 2: _migrate_2_to_3}
