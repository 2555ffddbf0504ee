"""
Forecasting new species at two sites
====================================

An ecologist has counted 400 individuals at one site and 250 at another. How complete are the two
species lists, and what will additional sampling add? The only input is the table of counts.
"""

# %%
# Simulate a pool of 200 species, whose abundances at the two sites are related.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_bpd import BivariatePD
from sklearn_bpd.plot import plot_accumulation

rng = np.random.default_rng(0)
abundances = rng.lognormal(0, 1.3, 200) * rng.lognormal(0, 0.7, (2, 200))
proportions = abundances / abundances.sum(axis=1, keepdims=True)
counts = pd.DataFrame(rng.multinomial([400, 250], proportions).T, columns=["north", "south"])

# %%
# The coverage is the proportion of a site's individuals whose species is already on its list.
fit = BivariatePD.fit_counts(counts, random_state=0)
print(fit.coverage(random_state=0).round(2))

# %%
# Forecast the species in additional samples of twice the size, then simulate those samples.
forecast = fit.predict_species(800, 500, random_state=0).summary()

present_before = counts > 0
present_after = present_before | (rng.multinomial([800, 500], proportions).T > 0)
forecast["actual"] = [
    present_after.any(axis=1).sum() - present_before.any(axis=1).sum(),
    *(present_after.sum() - present_before.sum()),
    present_after.all(axis=1).sum() - present_before.all(axis=1).sum(),
]
print(forecast.round(1))

# %%
# The accumulation curves are rarefied up to the dots, and forecast beyond them.
plot_accumulation(fit)
plt.show()

# %%
# The fit also holds the paper's three parameters, which describe the table as a whole.
print(fit)
