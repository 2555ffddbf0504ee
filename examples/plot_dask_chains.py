"""
Chains on a Dask cluster
========================

Chains run through joblib, so any of its backends can distribute them over machines. Each chain
holds all the rows, so a Dask cluster runs more chains in the same time but does not allow more
data. This example needs ``pip install distributed``.
"""

# %%
# The cluster here runs in this process and listens on the loopback address only. For a real one,
# pass its scheduler's address to ``Client``, and install this package on every worker.
import joblib
import matplotlib.pyplot as plt
import numpy as np
from distributed import Client, LocalCluster
from sklearn.base import clone

from sklearn_bpd import BivariatePDClustering
from sklearn_bpd.datasets import make_two_samples
from sklearn_bpd.plot import plot_coclustering, plot_diagnostics

X, group, _ = make_two_samples(n_rows=2000, separation=4.5, random_state=0)
model = BivariatePDClustering(n_chains=4, n_jobs=-1, random_state=0)

# A first fit compiles the sampler and fills the cache, which workers on this machine then load.
serial_model = clone(model).set_params(n_jobs=1).fit(X, sample_group=group)

with (
    LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster,
    Client(cluster),
    joblib.parallel_config(backend="dask"),
):
    model.fit(X, sample_group=group)

# %%
# The result depends on ``random_state`` only, not on where the chains ran.
print("The same draws as on one core:", np.array_equal(model.partitions_, serial_model.partitions_))

# %%
# Convergence diagnostics
# -----------------------
print("Converged:", model.converged_)
print(model.diagnostics().round(2))
plot_diagnostics(model)
plot_coclustering(model)
plt.show()
