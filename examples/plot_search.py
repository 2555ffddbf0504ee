"""
A pipeline with a cross-validated search
========================================

``score`` is the mean log density of held-out rows given their sample, so scikit-learn's searches
can compare models with no labels. With ``group_column`` the groups are a column of ``X``, and need
no configuration in the splitter or the scorer.
"""

# %%
# The data are skewed, so the pipeline takes their logarithms and passes the group column through.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_bpd import BivariatePDClustering
from sklearn_bpd.datasets import make_two_samples
from sklearn_bpd.plot import plot_samples

X, group, _ = make_two_samples(n_rows=600, n_features=3, random_state=0)
frame = pd.DataFrame(np.exp(X / 3), columns=["zinc", "lead", "copper"])
frame["site"] = np.where(group, "downstream", "upstream")

log_transform = make_column_transformer(
    (FunctionTransformer(np.log), make_column_selector(dtype_include="number")),
    remainder="passthrough",
    verbose_feature_names_out=False,
).set_output(transform="pandas")
clustering = BivariatePDClustering(group_column="site", reference_group="upstream", random_state=0)
pipeline = Pipeline([("log", log_transform), ("clustering", clustering)])

# %%
# Search over the model's parameters only. A density depends on the units of its columns, so scores
# cannot be compared between different transforms or numbers of columns.
parameter_grid = {
    "clustering__covariance_type": ["full", "diag"],
    "clustering__component_family": ["student", "gaussian"],
}
search = GridSearchCV(pipeline, parameter_grid, cv=KFold(3, shuffle=True, random_state=0)).fit(
    frame
)
scores = pd.DataFrame(search.cv_results_["params"]).assign(
    score=search.cv_results_["mean_test_score"]
)
print(scores.round(3))

# %%
# Tables and plots come from the last step, which was fitted to the transformed rows.
best_pipeline = search.best_estimator_
print(best_pipeline[-1].summary()[["weight_upstream", "weight_downstream", "status"]].round(2))
plot_samples(best_pipeline[-1], best_pipeline[:-1].transform(frame))
plt.show()
