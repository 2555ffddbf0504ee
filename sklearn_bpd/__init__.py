"""Bayesian clustering of several samples, with shared clusters and tests of group differences."""

from sklearn_bpd._comparison.counts import compare_counts
from sklearn_bpd._estimator.anndata import cluster_anndata
from sklearn_bpd._estimator.estimator import BivariatePDClustering, load
from sklearn_bpd._paper.bivariate_pd import BivariatePD
from sklearn_bpd._paper.measures import RandomMeasures
from sklearn_bpd._species.count_fit import CountFit
from sklearn_bpd._species.summaries import CountDistribution

__all__ = [
    "BivariatePD",
    "BivariatePDClustering",
    "CountDistribution",
    "CountFit",
    "RandomMeasures",
    "cluster_anndata",
    "compare_counts",
    "load",
]
