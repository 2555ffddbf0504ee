"""The entry name for each key of the fitted state's dicts of arrays.

The keys follow the code and may be renamed. The entry names are fixed by the file format.
"""

# Relative to the prefix of a mixture.
PREDICTIVE_PARAMETER_ENTRIES = {
    "weight": "terms/weights",
    "draw": "terms/draw_indices",
    "mean": "terms/means",
    "df": "terms/dof",
    "precision": "terms/packed_precisions",
    "log_determinant": "terms/log_determinants",
    "variance": "terms/variances",
    "inverse_dof": "terms/inverse_dof",
    "shift": "terms/random_effects",
    "shift_precision": "terms/random_effect_precisions",
    "new_sample_inflation": "terms/variance_inflation",
    "count_mean": "terms/count_means",
    "count_overdispersion": "terms/count_dispersions",
    "size_shape": "terms/size_factor_shapes",
    "size_rate": "terms/size_factor_rates",
}
# This prefix and a column index form the key of each array of `terms/level_probabilities`.
LEVEL_KEY_PREFIX = "levels_"

# In the order of `trace_`.
TRACE_ENTRIES = {
    "discount": "trace/discount",
    "concentration": "trace/concentration",
    "dependence": "trace/dependence",
    "correlation": "trace/correlation",
    "log_s": "trace/log_s",
    "log_t": "trace/log_t",
    "log_joint": "trace/log_joint",
    "n_components": "trace/component_count",
    "n_clusters": "trace/cluster_count",
}
