"""The entries of the current file format, with the shape, dtype and index range of each array.

Entry names are independent of the names in the code. Any change to this table requires a new
`FORMAT_VERSION` and a migration: see docs/file_format.md.
"""

from dataclasses import dataclass
from typing import Any

FORMAT_VERSION = 3

# Maps the name of each entry to its value.
type Entries = dict[str, Any]


@dataclass(frozen=True)
class JsonEntry:
    """A value of type `value_type`, stored in the JSON index."""

    value_type: Any
    optional_group: str | None = None


@dataclass(frozen=True)
class ArrayEntry:
    """An array, or a collection of arrays.

    Attributes
    ----------
    axes : str
        For each axis, a length or a dimension of `entry_validation._infer_dimensions`.
    dtype_kinds : str
        The allowed values of `numpy.dtype.label_class`.
    index_into : str or None
        For an array of indices, the dimension that they index.
    min_index : int
        The lower bound of those indices.
    varying_dimension : str or None
        If set, the entry is a list or dict of arrays, which differ in this dimension.
    optional_group : str or None
        If set, the entry may be None. The entries of a group are all present or all None.
    """

    axes: str
    dtype_kinds: str = "f"
    index_into: str | None = None
    min_index: int = 0
    varying_dimension: str | None = None
    optional_group: str | None = None


type EntryTable = dict[str, JsonEntry | ArrayEntry]


def _declare_scaling(columns: str) -> EntryTable:
    """Return the entries that standardize `columns`, which is both a dimension and a prefix."""
    return {
        f"{columns}/centers": ArrayEntry(columns),
        f"{columns}/scales": ArrayEntry(columns),
        f"{columns}/clip_threshold": JsonEntry(float | int),
        # By column: the end points of its empty intervals, before and after they are shortened.
        f"{columns}/knots": ArrayEntry("2 knot", varying_dimension="knot"),
    }


def _declare_mixture(prefix: str, optional_group: str | None) -> EntryTable:
    """Return the entries of a predictive mixture. A term is a component of one posterior draw."""

    def declare_parameter(axes: str, block: str | None = None) -> ArrayEntry:
        group = f"{prefix} {block}" if block else optional_group
        return ArrayEntry(f"{prefix}_term {axes}", "if", optional_group=group)

    return {
        # The last component represents all new components.
        f"{prefix}/component_proportions": ArrayEntry(
            f"{prefix}_term component+1", optional_group=optional_group
        ),
        f"{prefix}/weight_factors": ArrayEntry("sample component+1", optional_group=optional_group),
        f"{prefix}/sample_sizes": ArrayEntry("sample", "if", optional_group=optional_group),
        f"{prefix}/sample_offsets": ArrayEntry(
            "sample continuous", optional_group=f"{prefix} sample offsets"
        ),
        f"{prefix}/terms/weights": declare_parameter("sample"),
        f"{prefix}/terms/draw_indices": declare_parameter(""),
        f"{prefix}/terms/means": declare_parameter("continuous", "Student t"),
        f"{prefix}/terms/dof": declare_parameter(f"{prefix}_dof_column", "Student t"),
        f"{prefix}/terms/packed_precisions": declare_parameter("triangle", "full covariance"),
        f"{prefix}/terms/log_determinants": declare_parameter("", "full covariance"),
        f"{prefix}/terms/variances": declare_parameter("continuous", "diagonal covariance"),
        f"{prefix}/terms/inverse_dof": declare_parameter("", "diagonal covariance"),
        f"{prefix}/terms/random_effects": declare_parameter("sample continuous", "random effects"),
        f"{prefix}/terms/random_effect_precisions": declare_parameter("", "random effects"),
        # The factor on the variance in a sample that was not observed in fit.
        f"{prefix}/terms/variance_inflation": declare_parameter(
            f"{prefix}_inflation_column", "random effects"
        ),
        f"{prefix}/terms/count_means": declare_parameter("count_column", "counts"),
        f"{prefix}/terms/count_dispersions": declare_parameter("count_column", "counts"),
        f"{prefix}/terms/size_factor_shapes": declare_parameter("", "counts"),
        f"{prefix}/terms/size_factor_rates": declare_parameter("", "counts"),
        f"{prefix}/terms/level_probabilities": ArrayEntry(
            f"{prefix}_term modeled_level",
            "if",
            varying_dimension="modeled_level",
            optional_group=optional_group,
        ),
    }


ENTRIES: EntryTable = {
    # The estimator's parameters, by their public names.
    "parameters": JsonEntry(dict),
    # The columns of X. The three lists of columns index `schema/feature_names`.
    "schema/feature_names": JsonEntry(list),
    "schema/numeric_columns": JsonEntry(list),
    "schema/categorical_columns": JsonEntry(list),
    "schema/count_columns": JsonEntry(list),
    "schema/category_levels": JsonEntry(list),
    "schema/container": JsonEntry(str),
    "schema/input_names": JsonEntry(list, optional_group="input names"),
    # The index in X of the group column and of the subject column.
    "schema/design_columns": JsonEntry(dict),
    # By index in X: [dtype name, categories, whether ordered, Arrow types].
    "schema/label_dtypes": JsonEntry(dict),
    # The samples. Each is one subject in one group.
    "design/groups": ArrayEntry("group", "biufO", optional_group="groups"),
    "design/subjects": ArrayEntry("subject", "biufO", optional_group="subjects"),
    "design/sample_groups": ArrayEntry("sample", "iu", index_into="group"),
    "design/sample_subjects": ArrayEntry("sample", "iu", index_into="subject"),
    # The current cut of the tree.
    "clusters/names": JsonEntry(list),
    "clusters/min_weight": JsonEntry(float | int, optional_group="min weight"),
    "leaves/clusters": ArrayEntry("leaf", "iu", index_into="cluster"),
    # The leaves of the tree, which are the finest clusters.
    "leaves/default_clusters": ArrayEntry("leaf", "iu", index_into="default_cluster"),
    "leaves/components": ArrayEntry("leaf", "iu", index_into="component"),
    "leaves/linkage": ArrayEntry("merge 4"),
    "leaves/counts": ArrayEntry("sample leaf", "if"),
    "leaves/expected_counts": ArrayEntry("sample leaf", "if"),
    "leaves/probability_products": ArrayEntry("leaf leaf"),
    "leaves/relative_size_draws": ArrayEntry("chain weight_draw leaf"),
    "leaves/weight_draws": ArrayEntry("chain weight_draw leaf group", optional_group="weights"),
    "leaves/depends_on_missing_column": ArrayEntry("leaf", "b"),
    # The training rows. Each uncertain row has 3 candidate leaves, with probabilities in 255ths.
    "rows/leaf_labels": ArrayEntry("row", "iu", index_into="leaf"),
    "rows/confidence": ArrayEntry("row"),
    "rows/uncertain_indices": ArrayEntry("uncertain_row", "iu", index_into="row"),
    "rows/candidate_leaves": ArrayEntry("uncertain_row 3", "iu", index_into="leaf"),
    "rows/candidate_probabilities": ArrayEntry("uncertain_row 3", "u"),
    # The MCMC output.
    "chains/partitions": ArrayEntry("chain saved_draw sampled_row", "i"),
    "chains/partition_indices": ArrayEntry("row", "iu", index_into="sampled_row", min_index=-1),
    "chains/cluster_is_distinct": ArrayEntry("chain draw default_cluster", "b"),
    "chains/extra_cluster_counts": ArrayEntry("examined_draw 2", "i"),
    "chains/move_counts": ArrayEntry("2 3", "i"),
    "chains/cluster_stability": ArrayEntry("default_cluster"),
    "chains/iteration_count": JsonEntry(int),
    "convergence/adjusted_rand_index": JsonEntry(float | int),
    "convergence/draw_count": JsonEntry(int),
    "convergence/reached_target": JsonEntry(bool),
    "trace/discount": ArrayEntry("chain draw", "if"),
    "trace/concentration": ArrayEntry("chain draw", "if"),
    "trace/dependence": ArrayEntry("chain draw", "if", optional_group="dependence"),
    "trace/correlation": ArrayEntry("chain draw", "if", optional_group="bivariate prior"),
    "trace/log_s": ArrayEntry("chain draw", "if", optional_group="bivariate prior"),
    "trace/log_t": ArrayEntry("chain draw", "if", optional_group="bivariate prior"),
    "trace/log_joint": ArrayEntry("chain draw", "if"),
    "trace/component_count": ArrayEntry("chain draw", "if"),
    "trace/cluster_count": ArrayEntry("chain draw", "if"),
    # Sufficient statistics of the columns, for the tables and tests.
    "description/centers": ArrayEntry("quantitative"),
    "description/scales": ArrayEntry("quantitative"),
    "description/weight_sums": ArrayEntry("group leaf"),
    "description/means": ArrayEntry("group leaf quantitative"),
    "description/scatter": ArrayEntry("leaf quantitative scatter_column"),
    "moments/power_sums": ArrayEntry("sample leaf quantitative 7"),
    "moments/level_counts": ArrayEntry("sample leaf level", varying_dimension="level"),
    "moments/column_pairs": ArrayEntry("paired_component pair 2", "iu", index_into="quantitative"),
    "moments/product_sums": ArrayEntry("sample paired_component pair 3"),
    "marginals/bin_edges": ArrayEntry("quantitative 128"),
    "marginals/histograms": ArrayEntry("group fold quantitative 129"),
    "marginals/binned_rows": ArrayEntry("binned_row feature", "u"),
    "marginals/binned_row_samples": ArrayEntry("binned_row", "iu", index_into="sample"),
    # Preprocessing. A numeric column is continuous, binary, redundant or noise.
    "numeric/centers": ArrayEntry("numeric"),
    "numeric/scales": ArrayEntry("numeric"),
    "continuous/columns": ArrayEntry("continuous", "iu", index_into="numeric"),
    **_declare_scaling("continuous"),
    # The first axis is (lower limit, upper limit).
    "censoring/limits": ArrayEntry("2 continuous"),
    "censoring/interval_edges": ArrayEntry("2 continuous"),
    "censoring/proportions": ArrayEntry("2 continuous"),
    "censoring/tail_scales": ArrayEntry("2 continuous"),
    "censoring/max_tail_scales": ArrayEntry("2 continuous"),
    "binary/columns": ArrayEntry("binary", "iu", index_into="numeric"),
    "binary/values": ArrayEntry("2 binary"),
    "redundant/columns": ArrayEntry("redundant", "iu", index_into="numeric"),
    "redundant/coefficients": ArrayEntry("regressor+1 redundant"),
    "noise/columns": ArrayEntry("noise", "iu", index_into="numeric"),
    "noise/quantiles": ArrayEntry("noise 5"),
    **_declare_scaling("noise"),
    "categorical/modeled_columns": ArrayEntry("modeled_category", "iu", index_into="categorical"),
    "categorical/level_counts": ArrayEntry("discrete", "i"),
    # The column that each column duplicates, or itself, and the map between their codes.
    "categorical/source_columns": ArrayEntry("categorical", "iu", index_into="categorical"),
    "categorical/code_maps": ArrayEntry(
        "level+1", "iu", index_into="level", min_index=-1, varying_dimension="level"
    ),
    "counts/column_count": JsonEntry(int),
    # Prediction. A fit to jittered rows has a second mixture, for densities.
    **_declare_mixture("mixture", optional_group=None),
    **_declare_mixture("unjittered_mixture", optional_group="unjittered mixture"),
    # The hyperplanes that divide components into leaves.
    "splits/source_leaves": ArrayEntry("split", "iu", index_into="split_leaf"),
    "splits/hyperplanes": ArrayEntry("split encoded+1"),
    "splits/component_centers": ArrayEntry("component encoded"),
    "splits/tree_leaves": ArrayEntry("split_leaf", "iu", index_into="leaf"),
    # A Gaussian mixture for `novelty_proba`. A model that was fitted for format 1 has none.
    "novelty/weights": ArrayEntry("novelty_leaf", optional_group="novelty"),
    "novelty/means": ArrayEntry("novelty_leaf novelty_feature", optional_group="novelty"),
    "novelty/scales": ArrayEntry("novelty_leaf", optional_group="novelty"),
    "novelty/covariance": ArrayEntry("novelty_feature novelty_column", optional_group="novelty"),
    "novelty/threshold": JsonEntry(float | int, optional_group="novelty"),
}
