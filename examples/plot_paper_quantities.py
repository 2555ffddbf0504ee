"""
Properties of the prior
=======================

:class:`~sklearn_bpd.BivariatePD` computes the quantities of Leisen and Lijoi (2010). Here they
show what ``dependence`` means, which helps in choosing a value.
"""

# %%
# The correlation and the shared clusters
# ---------------------------------------
# Each column varies one parameter, and the dots mark the given prior, which has the paper's closed
# form. Other values of ``dependence`` reach almost any correlation.
import matplotlib.pyplot as plt
import numpy as np

from sklearn_bpd import BivariatePD
from sklearn_bpd.plot import plot_prior

plot_prior(BivariatePD(discount=0.25, concentration=1.0, dependence=1.0))

# %%
# Draws of the measures, and the number of shared clusters
# --------------------------------------------------------
# The top row shows the largest atoms of one draw, with sample 1 upwards and sample 2 downwards.
# The bottom row shows the distribution of the number of clusters among 200 rows of each sample.
figure, axes = plt.subplots(2, 3, figsize=(10, 5.5), sharey="row", layout="constrained")
for (upper, lower), correlation in zip(axes.T, [0.2, 0.6, 0.95], strict=True):
    prior = BivariatePD.from_correlation(correlation, discount=0.25, concentration=2.0)
    (measures,) = prior.sample_measures(random_state=0)
    weights = measures.weights[np.argsort(-measures.weights.sum(axis=1))[:15]]
    upper.bar(range(len(weights)), weights[:, 0])
    upper.bar(range(len(weights)), -weights[:, 1])
    upper.set(title=f"correlation {correlation}, dependence {prior.dependence:.2f}", xlabel="atom")

    pmf = prior.cluster_numbers(200, 200, random_state=0).pmf()
    for name, color in [("shared", "C2"), ("only_1", "C0"), ("total", "black")]:
        lower.step(pmf.index, pmf[name], where="mid", color=color, label=name)
    lower.set(xlabel="clusters", xlim=(0, 70))
axes[0, 0].set_ylabel("weight")
axes[1, 0].set_ylabel("probability")
axes[1, 0].legend()

# %%
# The predictive distribution
# ---------------------------
# Example 1 of the paper: after one row of sample 1, the probability that the next row of each
# sample ties with it, and that it does not.
print(BivariatePD(discount=0.5).predictive([(1, 0)]))
plt.show()
