"""
From FCS files to named populations
===================================

Eight patients each gave blood before and after a treatment. Which populations changed? This example
reads the files with FlowIO, and needs ``pip install flowio``.
"""

# %%
# Write simulated FCS files and a sample sheet. A ninth patient is held out for the last section.
from pathlib import Path
from tempfile import TemporaryDirectory

import flowio
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_bpd import BivariatePDClustering, load
from sklearn_bpd.datasets import make_study
from sklearn_bpd.plot import plot_abundance, plot_tree

temporary_directory = TemporaryDirectory()
data_directory = Path(temporary_directory.name)
study, _ = make_study(9, random_state=0)
samples = []
for (patient, condition), sample_cells in study.groupby(["patient", "condition"], observed=True):
    file_name = f"{patient}_{condition}.fcs"
    samples.append({"file_name": file_name, "patient": patient, "condition": condition})
    intensities = 5 * np.sinh(sample_cells.select_dtypes("number"))
    with (data_directory / file_name).open("wb") as file:
        flowio.create_fcs(file, intensities.to_numpy().ravel(), list(intensities))
pd.DataFrame(samples).query("patient != 'P9'").to_csv(data_directory / "samples.csv", index=False)

# %%
# Read and fit
# ------------
# The cofactor of the arcsinh is usually 5 for mass cytometry and 150 for flow cytometry. Flow files
# must be compensated already, and debris, doublets and dead cells gated out. Some programs write
# a data offset that is off by one byte, which FlowIO rejects without ``ignore_offset_error``.
markers = ["CD3", "CD4", "CD8", "CD19", "CD56", "CD14", "HLA-DR", "CD69"]


def read_sample(file_name, **labels):
    """Return the arcsinh-transformed markers in `file_name`, and a column for each of `labels`."""
    fcs = flowio.FlowData(data_directory / file_name, ignore_offset_error=True)
    names = [
        stain or channel for stain, channel in zip(fcs.pns_labels, fcs.pnn_labels, strict=True)
    ]
    return np.arcsinh(pd.DataFrame(fcs.as_array(), columns=names)[markers] / 5).assign(**labels)


sample_sheet = pd.read_csv(data_directory / "samples.csv")
cells = pd.concat(
    [read_sample(**sample) for sample in sample_sheet.to_dict("records")], ignore_index=True
)
model = BivariatePDClustering(group_column="condition", subject_column="patient", random_state=0)
model.fit(cells)

# %%
# Name the populations
# --------------------
# Here each population is the cluster with the highest mean of one marker. With your data, look at
# ``plot_tree`` first, and ``merge`` or ``cut`` the clusters until they are your populations.
population_names = {"CD4": "CD4 T", "CD8": "CD8 T", "CD19": "B", "CD56": "NK", "CD14": "Monocytes"}
highest_cluster = model.describe().idxmax()
model = model.rename({highest_cluster[marker]: name for marker, name in population_names.items()})

# %%
# What changed
# ------------
# The q-values have the patient as their unit, and use the pairing. NK cells became more
# abundant, and CD69 increased in CD8 T cells.
columns = ["weight_control", "weight_treated", "q_value", "direction", "changed_columns"]
print(model.summary()[columns].round(3).to_string())
plot_tree(model)
plot_abundance(model)

# %%
# A new sample
# ------------
# A saved model assigns the cells of a new sample to the same populations.
model.save(data_directory / "panel.bpd")
new_cells = read_sample("P9_treated.fcs", patient="P9", condition="treated")
print(load(data_directory / "panel.bpd").abundance(new_cells).round(3).to_string())
temporary_directory.cleanup()
plt.show()
