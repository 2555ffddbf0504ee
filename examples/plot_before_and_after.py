"""
Two tables, before and after
============================

Did anything change, in which columns, and in which cluster? One fit handles numeric, categorical
and count columns, and needs no imputation of missing values. Here the rows are simulated
visits to a clinic, before and after a change of policy.
"""

# %%
# Afterwards there are more video calls, and referred patients wait five days longer. Of all values,
# 5% are missing.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_bpd import BivariatePDClustering
from sklearn_bpd.plot import plot_changes, plot_comparison, plot_profiles

rng = np.random.default_rng(0)


def simulate_visits(proportions, extra_wait):
    """Draw 1,000 visits of three types in `proportions`. Referrals wait `extra_wait` more days."""
    visit_type = rng.choice(3, 1000, p=proportions)
    routes = np.array(["walk-in", "referral", "video"])
    visits = pd.DataFrame(
        {
            "age": rng.normal(np.array([30, 70, 45])[visit_type], 7).round(),
            "minutes": rng.normal(
                np.array([22, 40, 9])[visit_type], np.array([3, 5, 2])[visit_type]
            ),
            "days_waited": rng.normal(20 + extra_wait * (visit_type == 1), 5),
            "weight_kg": rng.normal(75, 12, 1000),
            "route": np.where(
                rng.random(1000) < 0.85, routes[visit_type], rng.choice(routes, 1000)
            ),
            "prescriptions": rng.poisson(np.array([1.0, 5.0, 0.3])[visit_type]),
        }
    )
    return visits.mask(rng.random(visits.shape) < 0.05)


before = simulate_visits([0.6, 0.3, 0.1], extra_wait=0)
after = simulate_visits([0.4, 0.3, 0.3], extra_wait=5)

# %%
# Did anything change?
# --------------------
# Text, boolean and category columns are treated as categorical. Count columns must be listed.
visits = pd.concat([before.assign(period="before"), after.assign(period="after")])
model = BivariatePDClustering(
    group_column="period",
    reference_group="before",
    count_features=["prescriptions"],
    random_state=0,
).fit(visits)
print(model.distance().round(3).to_string())

# %%
# In which cluster?
# -----------------
modal_route = model.describe().filter(like="route=").idxmax(axis=1).str.removeprefix("route=")
model = model.rename(modal_route.to_dict())
print(model.summary()[["weight_before", "weight_after", "direction", "changed_columns"]].round(2))
plot_profiles(model)
plot_comparison(model)

# %%
# In which columns?
# -----------------
# Visits got shorter only because more of them are by video: that change is ``from_weights``. The
# wait increased within one cluster: that change is ``from_within``.
print(model.changes()[["q_value", "difference", "from_weights", "from_within"]].round(2))
plot_changes(model)
plt.show()
