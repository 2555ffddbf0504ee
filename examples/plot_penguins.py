"""
Penguins at two locations
=========================

Which clusters of penguins occur on Biscoe island, which on Dream and Torgersen, and which at both
locations? The model receives four measurements of each bird and its location, but not its species.
"""

# %%
# Fit
# ---
# ``group_column`` names the column that identifies the two samples. The others are clustered
# directly, in their original units and with their missing values.
import matplotlib.pyplot as plt
import pandas as pd

from sklearn_bpd import BivariatePDClustering
from sklearn_bpd.datasets import load_penguins
from sklearn_bpd.plot import plot_comparison, plot_density, plot_profiles, plot_samples

penguins = load_penguins()
birds = penguins[["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]].assign(
    location=penguins["island"].where(penguins["island"] == "Biscoe", "elsewhere")
)
print("Fitting. The first run compiles the sampler, which takes about half a minute.\n", flush=True)
model = BivariatePDClustering(group_column="location", random_state=0).fit(birds)

# %%
# The table
# ---------
# A weight is the proportion of a location's penguins that are in a cluster. One cluster occurs at
# both locations, and each location has one exclusive cluster. They match the three species.
summary = model.summary()


def format_with_interval(column):
    values = summary[[column, f"{column}_low", f"{column}_high"]].to_numpy()
    return ["{:.0%} ({:.0%} to {:.0%})".format(*row) for row in values]


table = pd.DataFrame(
    {
        "status": summary["status"],
        "Biscoe": format_with_interval("weight_Biscoe"),
        "elsewhere": format_with_interval("weight_elsewhere"),
        "difference": format_with_interval("difference"),
        "majority": pd.crosstab(model.labels_, penguins["species"]).idxmax(axis=1),
    }
)
print("Each cluster's weight, with its 95% interval:")
print(table.rename_axis(index=None, columns="cluster").to_string())

# %%
# Plot the same comparison, and the individual birds.
plot_comparison(model)
plot_samples(model, birds, columns=["bill_length_mm", "flipper_length_mm"])

# %%
# What distinguishes the clusters
# -------------------------------
plot_profiles(model)
plot_density(model, "flipper_length_mm")
plt.show()
