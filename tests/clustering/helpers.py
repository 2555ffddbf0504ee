import numpy as np

from sklearn_bpd import BivariatePDClustering


def fit_model(X, group=None, subject=None, **parameters):
    """Fit with `random_state=0` by default. With no `group` or `subject`, groups alternate."""
    if group is None and subject is None:
        group = np.arange(len(X)) % 2
    model = BivariatePDClustering(**{"random_state": 0} | parameters)
    return model.fit(X, sample_group=group, sample_subject=subject)
