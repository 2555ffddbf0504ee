"""
A study in an AnnData, and a figure for the paper
=================================================

Eight patients each gave a control and a treated sample. This example needs ``pip install anndata``.
"""

# %%
# This study is simulated. For your data, use ``anndata.read_h5ad(path)``.
import matplotlib.pyplot as plt
import pandas as pd
from anndata import AnnData

from sklearn_bpd import cluster_anndata
from sklearn_bpd.datasets import make_study
from sklearn_bpd.plot import plot_abundance, plot_changes, plot_tree

cells, truth = make_study(random_state=0)
cells.index = cells.index.astype(str)
adata = AnnData(cells.select_dtypes("number"), obs=cells[["patient", "condition"]])

# %%
# Fit
# ---
# The labels are stored in ``adata.obs["bpd"]`` and the tables in ``adata.uns["bpd"]``. For
# single-cell RNA, pass ``use_rep="X_pca"``.
model = cluster_anndata(adata, "condition", "patient", random_state=0)
print(adata.uns["bpd"]["compare"][["cluster", "log2_ratio", "q_value", "direction"]].round(3))

# %%
# The simulation returns each cell's true population. Name each cluster after its most frequent one.
model = model.rename(pd.crosstab(model.labels_, truth).idxmax(axis=1).to_dict())
adata.obs["population"] = pd.Categorical.from_codes(model.labels_, model.cluster_names_)
print(model.summary()[["direction", "changed_columns"]])

# %%
# One figure
# ----------
# Every plot draws on the axes that it is given.
plt.rc("axes.spines", top=False, right=False)
figure = plt.figure(figsize=(10, 3.4), layout="constrained")
left, right = figure.subfigures(1, 2, width_ratios=[4, 1], wspace=0.03)
plot_tree(model, ax=left.subplots(1, 3, width_ratios=[1, 5, 4]))
plot_abundance(model, clusters="NK", ax=right.subplots())

# %%
# Differential state within one population
# ----------------------------------------
plot_changes(model, "CD8 T")
plt.show()
