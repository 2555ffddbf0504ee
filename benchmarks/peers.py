"""The scikit-learn methods that the accuracy benchmark compares against.

Each takes a raw array, imputes its missing values with column means and standardizes it.
"""

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.impute import SimpleImputer
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

SEEDS = (0, 1, 2)


def _make_standardizer() -> Pipeline:
    return make_pipeline(SimpleImputer(), StandardScaler())


def _fit_bgm(standardized: np.ndarray, seed: int) -> BayesianGaussianMixture:
    # One sample of a training fold can have fewer than 20 rows.
    component_count = min(20, len(standardized))
    model = BayesianGaussianMixture(n_components=component_count, max_iter=1000, random_state=seed)
    return model.fit(standardized)


def _fit_lowest_bic(standardized: np.ndarray, seed: int) -> GaussianMixture:
    """Fit `standardized` with 1 to 15 components and each covariance type; keep the lowest BIC."""
    models = (
        GaussianMixture(component_count, covariance_type=covariance_type, random_state=seed)
        for component_count in range(1, 16)
        for covariance_type in ("full", "tied", "diag", "spherical")
    )
    return min(models, key=lambda model: model.fit(standardized).bic(standardized))


def cluster_with_bgm(X: np.ndarray) -> list[np.ndarray]:
    """Return labels of `X` from a variational Dirichlet process mixture, for each seed."""
    standardized = _make_standardizer().fit_transform(X)
    return [_fit_bgm(standardized, seed).predict(standardized) for seed in SEEDS]


def cluster_with_bic_search(X: np.ndarray) -> list[np.ndarray]:
    """Return labels of `X` from the Gaussian mixture with the lowest BIC, for each seed."""
    standardized = _make_standardizer().fit_transform(X)
    return [_fit_lowest_bic(standardized, seed).predict(standardized) for seed in SEEDS]


def cluster_with_hdbscan(X: np.ndarray) -> list[np.ndarray]:
    """Return labels of `X` from HDBSCAN, which takes no seed. Its noise points form one cluster."""
    standardized = _make_standardizer().fit_transform(X)
    model = HDBSCAN(min_cluster_size=max(5, len(X) // 50), copy=True)
    return [model.fit_predict(standardized)]


def compute_pooled_log_density(
    X_train: np.ndarray, group_train: np.ndarray, X_test: np.ndarray, group_test: np.ndarray
) -> np.ndarray:
    """Return the log density of `X_test`, in its units, under one BGM of all of `X_train`."""
    standardizer = _make_standardizer().fit(X_train)
    mixture = _fit_bgm(standardizer.transform(X_train), SEEDS[0])
    log_jacobian = -np.log(standardizer[-1].scale_).sum()
    return mixture.score_samples(standardizer.transform(X_test)) + log_jacobian


def compute_separate_log_density(
    X_train: np.ndarray, group_train: np.ndarray, X_test: np.ndarray, group_test: np.ndarray
) -> np.ndarray:
    """Return the log density of `X_test` under a separate BGM for each group of `X_train`."""
    log_density = np.empty(len(X_test))
    for label in np.unique(group_test):
        is_train = group_train == label
        is_test = group_test == label
        log_density[is_test] = compute_pooled_log_density(
            X_train[is_train], group_train[is_train], X_test[is_test], group_test[is_test]
        )
    return log_density


CLUSTERERS = {
    "BGM": cluster_with_bgm,
    "GMM-BIC": cluster_with_bic_search,
    "HDBSCAN": cluster_with_hdbscan,
}
DENSITY_ESTIMATORS = {
    "Pooled BGM": compute_pooled_log_density,
    "Separate BGMs": compute_separate_log_density,
}
