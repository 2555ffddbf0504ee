"""The scikit-learn estimator, and the function that loads a saved one."""

import os
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from sklearn_bpd._clustering.run_length import run_inference
from sklearn_bpd._estimator.editing import EditingMixin, build_cut
from sklearn_bpd._estimator.fit_stages import (
    check_design,
    create_generator,
    select_input_parameters,
    warn_about_convergence,
    warn_about_duplicates,
)
from sklearn_bpd._estimator.reports import ReportsMixin, get_fitted_results
from sklearn_bpd._estimator.routing import FitFirstRequest
from sklearn_bpd._input.sample_weight import validate_sample_weight
from sklearn_bpd._input.settings import validate_settings
from sklearn_bpd._input.table import Table
from sklearn_bpd._input.target import check_not_second_table
from sklearn_bpd._input.training import read_training_data
from sklearn_bpd._io import storage
from sklearn_bpd._preprocessing.duplicates import select_replicates
from sklearn_bpd._preprocessing.problem import build_problem
from sklearn_bpd._results.building import build_record
from sklearn_bpd._results.results import Results
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.random_state import make_generator
from sklearn_bpd._utils.validation import check_count, warn_caller

# With metadata routing, the group and subject labels are requested by default.
_DEFAULT_METADATA_REQUEST = {"sample_group": True, "sample_subject": True}


class BivariatePDClustering(
    ReportsMixin, EditingMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    """Cluster several samples jointly, find their shared clusters, and test how groups differ.

    The rows of each sample are drawn from an infinite mixture. All mixtures have the same
    components, whose means may vary slightly between samples as random effects. The mixture weights
    are coupled by a Poisson-Dirichlet prior, which for two groups is the bivariate prior of Leisen
    and Lijoi (2010). The posterior is sampled with a marginal Gibbs sampler.

    Parameters
    ----------
    group_column : str or int, optional
        The name or index of the column of ``X`` that contains the group labels. The column is not
        used as a feature.
    subject_column : str or int, optional
        The name or index of the column of ``X`` that identifies the subject of each row. A sample
        is then one subject in one group, and the groups are compared with the subject as the
        statistical unit. If a subject occurs in several groups, the design is paired.
    reference_group : label, optional
        The group that is ordered first. Differences are computed relative to it.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The categorical columns. Columns of string, boolean or category dtype are categorical.
        Pass names, indices or a boolean mask to add other columns.
    count_features : array-like, optional
        The names, indices or boolean mask of the columns that contain counts.
    numeric_features : array-like, optional
        The names, indices or boolean mask of columns to accept as measurements even if they
        resemble a row index or a timestamp, or appear to contain a sentinel value such as 99999.
    n_clusters : int or "auto", default="auto"
        The number of clusters at which the cluster tree is cut. ``"auto"`` gives one cluster for
        each inferred population.
    max_rows : int, "auto" or None, default="auto"
        The maximum number of rows in the sampler's subsample, which is selected to retain rare
        populations. Labels and weights are always computed from all rows. ``"auto"`` uses 4,000 to
        30,000 rows, depending on the computational cost per row. None samples the exact posterior
        of all rows, without jitter.
    covariance_type : {"full", "diag"}, default="full"
        The covariance structure of the numeric columns within a component. ``"full"`` supports up
        to 500 numeric columns.
    component_family : {"student", "gaussian"}, default="student"
        The distribution of the numeric columns within a component. The degrees of freedom of the
        Student t distribution are inferred, and become large on Gaussian data.
    fuse_components : bool, default=True
        Whether to merge the components that describe one population into one cluster.
    min_weight : float or "auto", default="auto"
        The minimum weight at which a cluster is considered present in a group. ``"auto"`` uses 1%
        of the cluster's largest weight or the weight of three rows, whichever is greater, but at
        most one fifth of the largest weight.
    discount : float or "auto", default="auto"
        The discount parameter σ of the prior, from 0 to 0.99. A larger value favors more small
        components. ``"auto"`` infers it, with an upper bound of 0.25.
    concentration : float or "auto", default="auto"
        The concentration parameter θ of the prior. It must be greater than −σ for one sample,
        greater than −σ/2 for two samples, and at least 0.05 for more. A larger value favors more
        components. ``"auto"`` infers it.
    dependence : float or "auto", default="auto"
        The dependence parameter a of the prior, from 0.05 to 50. A small value favors components
        that are exclusive to a sample, and a large value favors equal weights across samples. The
        value 1 gives the closed form of Leisen and Lijoi (2010). ``"auto"`` infers it. If it is
        fixed, it also applies to the reported weights.
    shift_precision : float or "auto", default="auto"
        The precision τ of the random effects: the covariance of a component's mean across samples
        is 1/τ times the covariance of its rows. ``inf`` disables the random effects. ``"auto"``
        infers τ, or uses ``inf`` if ``covariance_prior`` is set.
    mean_prior : array-like of shape (n_numeric,), optional
        The prior mean of the component means, in the units of ``X``. The default is the center of
        the data.
    mean_precision_prior : float, optional
        The parameter κ of the normal-inverse-Wishart base measure. By default it is inferred.
    degrees_of_freedom_prior : float, optional
        The degrees of freedom ν of the base measure. By default they are inferred.
    covariance_prior : array-like of shape (n_numeric, n_numeric) or (n_numeric,), optional
        The scale matrix of the base measure, or its diagonal for ``covariance_type="diag"``, in the
        units of ``X``. By default it is inferred. If it is set, the numeric columns are modeled
        without preprocessing: no column is dropped and tied values are not jittered.
    n_chains : int, default=4
        The number of MCMC chains. They are initialized with different partitions.
    n_burnin : int or "auto", default="auto"
        The number of burn-in draws that each chain discards. The first of them are made on
        subsamples of increasing size.
    n_draws : int or "auto", default="auto"
        The number of draws that each chain retains. ``"auto"`` makes longer and longer runs until
        the cluster weights have converged or a computational budget is exhausted, and retains the
        last run.
    n_jobs : int, optional
        The number of chains to run in parallel. They run in threads unless a joblib backend is
        set. The result does not depend on this parameter.
    random_state : int, RandomState or Generator, optional
        The random seed or generator.
    verbose : bool or int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        The cluster of each row. Clusters are numbered by decreasing size, starting at 0. The labels
        equal the result of :meth:`predict` on the training rows.
    n_clusters_ : int
        The number of clusters.
    cluster_names_ : ndarray of shape (n_clusters,)
        The identifier of each cluster in the tables: its name from :meth:`rename`, or otherwise its
        number.
    tree_ : ndarray of shape (n_leaves - 1, 4)
        The cluster tree, as a SciPy linkage matrix. Its leaves are the finest clusters, and
        :meth:`cut` selects one of its levels.
    leaf_labels_ : ndarray of shape (n_rows,)
        The leaf of each row, numbered as in ``tree_``.
    confidence_ : ndarray of shape (n_rows,)
        The probability that each row belongs to its cluster in ``labels_``.
    component_labels_ : ndarray of shape (n_rows,)
        The mixture component of each row, before components are merged. Each component is
        contained in one cluster.
    groups_ : ndarray of shape (n_groups,)
        The group labels, in the order of every group axis.
    subjects_ : ndarray of shape (n_subjects,)
        The subject labels.
    cluster_counts_ : ndarray of shape (n_clusters, n_groups)
        The number of rows of each cluster in each group, or the sum of their ``sample_weight``.
    weights_ : ndarray of shape (n_clusters, n_groups)
        The posterior mean of the cluster weights or, with subjects, the mean cluster proportions.
        Each column sums to 1.
    weight_draws_ : ndarray of shape (n_chains, n_weight_draws, n_clusters, n_groups)
        Draws of the weights, from which an interval for any function of them can be computed.
    means_ : ndarray of shape (n_clusters, n_measured)
        The mean of each cluster in the numeric and count columns, in the order and units of ``X``.
    covariances_ : ndarray of shape (n_clusters, n_measured, n_measured)
        The covariance matrix of each cluster in the same columns. For ``covariance_type="diag"``,
        it contains only the variances and has the shape (n_clusters, n_measured).
    shared_proba_ : ndarray of shape (n_clusters,)
        The probability that each cluster is present in all groups.
    n_shared_clusters_ : int
        The number of clusters whose ``shared_proba_`` exceeds 0.5.
    correlation_ : float
        The posterior mean of the prior correlation between the random measures of the two samples.
        It is defined only for two groups without subjects.
    partitions_ : ndarray of shape (n_chains, n_kept, n_rows)
        The sampled component labels. All draws are stored up to 64 MB, and they are evenly thinned
        above that size. A row that is not in the sampler's subsample has the label -1.
    trace_ : dict of ndarray of shape (n_chains, n_draws)
        The MCMC traces of ``n_components``, ``n_clusters``, ``discount``, ``concentration`` and
        ``log_joint``. With groups, it also has ``n_shared`` and ``dependence``. With the bivariate
        prior, it also has ``correlation``, ``log_s`` and ``log_t``. ``n_clusters`` and ``n_shared``
        count the populations that a draw distinguishes.
    converged_ : bool
        Whether MCMC converged, in the sense that two halves of the chains give nearly the same
        clusters. If it is false, :meth:`fit` issued a ``ConvergenceWarning``.
    n_iter_ : int
        The number of draws that each chain made, including the discarded ones.
    n_features_in_ : int
        The number of columns of ``X``, including the group and subject columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names of ``X``. It is defined only if all of them are strings.

    Examples
    --------
    >>> from sklearn_bpd import BivariatePDClustering
    >>> from sklearn_bpd.datasets import make_two_samples
    >>> X, group, _ = make_two_samples(n_clusters=3, random_state=0)
    >>> model = BivariatePDClustering(random_state=0).fit(X, sample_group=group)
    >>> sorted(model.summary()["status"])
    ['only 0', 'only 1', 'shared']
    """

    __metadata_request__fit: ClassVar = _DEFAULT_METADATA_REQUEST
    __metadata_request__predict: ClassVar = _DEFAULT_METADATA_REQUEST
    __metadata_request__predict_proba: ClassVar = _DEFAULT_METADATA_REQUEST
    __metadata_request__transform: ClassVar = _DEFAULT_METADATA_REQUEST
    __metadata_request__score: ClassVar = _DEFAULT_METADATA_REQUEST

    def __init__(
        self,
        *,
        group_column: Any = None,
        subject_column: Any = None,
        reference_group: Any = None,
        categorical_features: Any = "from_dtype",
        count_features: Any = None,
        numeric_features: Any = None,
        n_clusters: int | str = "auto",
        max_rows: int | str | None = "auto",
        covariance_type: str = "full",
        component_family: str = "student",
        fuse_components: bool = True,
        min_weight: float | str = "auto",
        discount: float | str = "auto",
        concentration: float | str = "auto",
        dependence: float | str = "auto",
        shift_precision: float | str = "auto",
        mean_prior: Any = None,
        mean_precision_prior: float | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        n_chains: int = 4,
        n_burnin: int | str = "auto",
        n_draws: int | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.group_column = group_column
        self.subject_column = subject_column
        self.reference_group = reference_group
        self.categorical_features = categorical_features
        self.count_features = count_features
        self.numeric_features = numeric_features
        self.n_clusters = n_clusters
        self.max_rows = max_rows
        self.covariance_type = covariance_type
        self.component_family = component_family
        self.fuse_components = fuse_components
        self.min_weight = min_weight
        self.discount = discount
        self.concentration = concentration
        self.dependence = dependence
        self.shift_precision = shift_precision
        self.mean_prior = mean_prior
        self.mean_precision_prior = mean_precision_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.n_chains = n_chains
        self.n_burnin = n_burnin
        self.n_draws = n_draws
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_group: Any = None,
        sample_subject: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Sample the posterior distribution, and estimate the clusters.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows of all samples. They may contain missing values.
        y : ignored
            It is not used. Pass group labels as ``sample_group``.
        sample_group : array-like of shape (n_rows,), optional
            The group of each row, unless ``group_column`` is set.
        sample_subject : array-like of shape (n_rows,), optional
            The subject of each row, unless ``subject_column`` is set.
        sample_weight : array-like of shape (n_rows,), optional
            The frequency weight of each row: a weight of 3 gives the same fit as three duplicates
            of the row. A row of weight 0 is labeled, but does not affect the fit.

        Returns
        -------
        self
            The fitted estimator. If an error is raised, the estimator is not modified.
        """
        check_not_second_table(X, y)
        parameters = self.get_params(deep=False)
        schema, table = read_training_data(
            X, sample_group, sample_subject, sample_weight, **select_input_parameters(parameters)
        )
        settings = validate_settings(parameters, table, schema.design)
        check_design(schema.design, y)
        rng = create_generator(self.random_state)

        replicates = select_replicates(table, keep_all=settings.preprocessing_disabled)
        warn_about_duplicates(replicates, len(table))
        problem = build_problem(replicates, schema.design, settings)
        inference = run_inference(problem, settings, rng)

        level_counts = [len(levels) for levels in schema.levels]
        record = build_record(problem, inference, table, level_counts, settings, rng)
        warn_about_convergence(record, settings.n_clusters)
        cut = build_cut(record, settings.n_clusters)
        self._set_fitted_attributes(Results(schema, record, cut, settings.min_weight))
        return self

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        sample_group: Any = None,
        sample_subject: Any = None,
        sample_weight: Any = None,
    ) -> np.ndarray:
        """Fit the model, and return the cluster of each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows of all samples. They may contain missing values.
        y : ignored
            It is not used. Pass group labels as ``sample_group``.
        sample_group, sample_subject : array-like of shape (n_rows,), optional
            The group and the subject of each row, as in :meth:`fit`.
        sample_weight : array-like of shape (n_rows,), optional
            The frequency weight of each row, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The cluster labels, ``labels_``.
        """
        return self.fit(X, y, sample_group, sample_subject, sample_weight).labels_

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_group: Any = None,
        sample_subject: Any = None,
        sample_weight: Any = None,
    ) -> np.ndarray:
        """Fit the model, and return the result of :meth:`transform` on the training rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows of all samples. They may contain missing values.
        y : ignored
            It is not used. In a pipeline, it is the target of a later step.
        sample_group, sample_subject : array-like of shape (n_rows,), optional
            The group and the subject of each row, as in :meth:`fit`.
        sample_weight : array-like of shape (n_rows,), optional
            The frequency weight of each row, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            The cluster membership probabilities.
        """
        check_not_second_table(X, y)
        self.fit(X, None, sample_group, sample_subject, sample_weight)
        metadata = {"sample_group": sample_group, "sample_subject": sample_subject}
        if get_config()["enable_metadata_routing"]:
            # Omit the metadata that transform declines, because later calls will not receive it.
            requests = self.get_metadata_routing().transform.requests
            metadata = {
                name: value for name, value in metadata.items() if requests[name] is not False
            }
        return self.transform(X, **metadata)

    def predict(self, X: Any, sample_group: Any = None, sample_subject: Any = None) -> np.ndarray:
        """Return the most probable cluster of each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows, with the columns of the training data. The group and subject columns may be
            omitted.
        sample_group, sample_subject : label or array-like of shape (n_rows,), optional
            The group and the subject, as one label for all rows or one label per row. The pooled
            weights are used for a row that belongs to none of the training samples.

        Returns
        -------
        ndarray of shape (n_rows,)
            The cluster labels.
        """
        table = self._read_table("predict", X, sample_group, sample_subject)
        leaf_labels = self._results.record.predictor.predict_leaves(table)
        return self._results.cut.clusters[leaf_labels]

    def predict_proba(
        self, X: Any, sample_group: Any = None, sample_subject: Any = None
    ) -> np.ndarray:
        """Return the probability of each cluster, given that the row belongs to one of them.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows, with the columns of the training data.
        sample_group, sample_subject : label or array-like of shape (n_rows,), optional
            The group and the subject of the rows, as in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            The cluster membership probabilities. Each row sums to 1.
        """
        table = self._read_table("predict_proba", X, sample_group, sample_subject)
        return self._results.record.predictor.predict_cluster_probabilities(
            table, self._results.cut.clusters
        )

    def transform(self, X: Any, sample_group: Any = None, sample_subject: Any = None) -> np.ndarray:
        """Return the probabilities of :meth:`predict_proba` as features for a later pipeline step.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows, with the columns of the training data.
        sample_group, sample_subject : label or array-like of shape (n_rows,), optional
            The group and the subject of the rows, as in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            The cluster membership probabilities.
        """
        table = self._read_table("transform", X, sample_group, sample_subject)
        return self._results.record.predictor.predict_cluster_probabilities(
            table, self._results.cut.clusters
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns of :meth:`transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            The input column names. They are only validated against the training data.

        Returns
        -------
        ndarray of shape (n_clusters,)
            The name of each cluster, or ``cluster_<k>`` for an unnamed cluster with the label k.
        """
        results = get_fitted_results(self)
        if input_features is not None:
            results.schema.check_input_features(input_features)
        names = [name if isinstance(name, str) else f"cluster_{name}" for name in results.cut.names]
        return np.array(names, dtype=object)

    def novelty_proba(
        self, X: Any, sample_group: Any = None, sample_subject: Any = None
    ) -> np.ndarray:
        """Return the probability that each row belongs to none of the clusters.

        The probability exceeds 0.5 if the row is more likely to come from a new component than from
        an existing one, or if it is farther from the clusters than 99% of held-out training rows.
        If ``covariance_prior`` is set, it is only the posterior probability of a new component.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows, with the columns of the training data.
        sample_group, sample_subject : label or array-like of shape (n_rows,), optional
            The group and the subject of the rows, as in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The novelty probabilities.
        """
        table = get_fitted_results(self).schema.read_table(X, sample_group, sample_subject)
        return self._results.record.predictor.compute_novelty(table)

    def score_samples(
        self, X: Any, sample_group: Any = None, sample_subject: Any = None
    ) -> np.ndarray:
        """Return the log posterior predictive density of each row in its sample.

        The density is that of the row's observed values, in the units of ``X``. It excludes the
        columns that were constant, or determined by other columns, in the training data.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows, with the columns of the training data.
        sample_group, sample_subject : label or array-like of shape (n_rows,), optional
            The group and the subject of the rows, as in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log densities.
        """
        table = get_fitted_results(self).schema.read_table(X, sample_group, sample_subject)
        return self._compute_log_density(table)

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_group: Any = None,
        sample_subject: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """Return the mean log posterior predictive density of the rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows, with the columns of the training data.
        y : ignored
            It is not used.
        sample_group, sample_subject : label or array-like of shape (n_rows,), optional
            The group and the subject of the rows, as in :meth:`predict`.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row in the mean.

        Returns
        -------
        float
            The weighted mean of :meth:`score_samples`.
        """
        schema = get_fitted_results(self).schema
        table, missing_role = schema.read_table_and_missing_role(X, sample_group, sample_subject)
        if missing_role:
            warn_caller(
                f"score got no {missing_role}s, so it uses the pooled density of the samples. Pass "
                f"sample_{missing_role}. In a hyperparameter search, set {missing_role}_column or "
                "enable metadata routing."
            )
        row_weights = validate_sample_weight(X, sample_weight, len(table))
        return float(np.average(self._compute_log_density(table), weights=row_weights))

    def log_density_ratio(self, X: Any, *, group: Any = None, against: Any = None) -> np.ndarray:
        """Return the log ratio of the densities of two groups at each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows, with the columns of the training data.
        group : label, optional
            The group in the numerator. The default is the second group.
        against : label, optional
            The group in the denominator. The default is the first group.

        Returns
        -------
        ndarray of shape (n_rows,)
            The natural logarithm of the density of ``group`` divided by that of ``against``.
        """
        results = get_fitted_results(self, "log_density_ratio()")
        table = results.schema.read_table(X)
        design = results.design

        def compute_group_log_density(label: Any, default_index: int) -> np.ndarray:
            group_index = default_index if label is None else design.find_group_index(label)
            sample_indices = np.flatnonzero(design.sample_group == group_index)
            return self._compute_log_density(table, sample_indices)

        log_numerator = compute_group_log_density(group, default_index=1)
        log_denominator = compute_group_log_density(against, default_index=0)
        return log_numerator - log_denominator

    def sample(
        self,
        n_samples: int = 1,
        sample_group: Any = None,
        random_state: Any = None,
        sample_subject: Any = None,
    ) -> tuple[Any, np.ndarray]:
        """Draw rows from the posterior predictive distribution.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows to draw.
        sample_group : label, optional
            The group to draw from. By default, the group of each row is drawn with the proportions
            of the training data.
        random_state : int, RandomState or Generator, optional
            The random seed or generator. The default is the estimator's ``random_state``.
        sample_subject : label, optional
            The subject to draw from. By default, the subject of each row is drawn with the
            proportions of the training data.

        Returns
        -------
        X : array or data frame of shape (n_samples, n_features_in_)
            The rows, in the format of the training data. They include the group and subject columns
            if the training data had them.
        labels : ndarray of shape (n_samples,)
            The cluster of each row. A row from a new cluster gets its label from :meth:`predict`.
        """
        results = get_fitted_results(self)
        row_count = check_count("n_samples", n_samples, 1)
        rng = make_generator(self.random_state if random_state is None else random_state)
        is_selected = results.design.select_samples(sample_group, sample_subject)
        # TINY allows drawing from an empty sample if it is the only selected one.
        sample_sizes = (results.record.counts.sum(axis=1) + TINY) * is_selected
        sample_probabilities = sample_sizes / sample_sizes.sum()
        sample_indices = rng.choice(len(sample_sizes), row_count, p=sample_probabilities)
        table, leaf_labels = results.record.predictor.draw_rows(sample_indices, rng)
        return results.schema.export_table(table, sample_group), results.cut.clusters[leaf_labels]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that :func:`load` reads in this or any later version.

        The file contains no pickled objects, and only a few draws of ``partitions_``. A
        ``random_state`` that is not an integer is saved as None.

        Parameters
        ----------
        path : str or path-like
            The path of the file to write.
        """
        results = get_fitted_results(self)
        parameters = self.get_params(deep=False)
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            parameters["random_state"] = None
        storage.write_model(path, parameters, results)

    def get_metadata_routing(self) -> Any:
        """Return the metadata requests. ``fit_transform`` and ``fit_predict`` use ``fit``'s."""
        return FitFirstRequest(super().get_metadata_routing())

    def __sklearn_is_fitted__(self) -> bool:
        return "_results" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read_table(
        self, method_name: str, X: Any, sample_group: Any, sample_subject: Any
    ) -> Table:
        """Return `X`, `sample_group` and `sample_subject` as a validated table.

        Warn if `method_name` requests labels through metadata routing but did not receive them,
        because scorers and hyperparameter searches drop them.
        """
        schema = get_fitted_results(self).schema
        table, missing_role = schema.read_table_and_missing_role(X, sample_group, sample_subject)
        if missing_role and get_config()["enable_metadata_routing"]:
            parameter_name = f"sample_{missing_role}"
            if self.get_metadata_routing().consumes(method_name, [parameter_name]):
                warn_caller(
                    f"{method_name} got no {missing_role}s, so it uses the pooled weights of the "
                    f"samples. Scorers and GridSearchCV.{method_name} never pass {parameter_name}: "
                    f"set {missing_role}_column, or call "
                    f"best_estimator_.{method_name}(X, {parameter_name}=...). If pooling is "
                    f"intended, call set_{method_name}_request({parameter_name}=False)."
                )
        return table

    def _compute_log_density(
        self, table: Table, sample_indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the log posterior predictive density of each row of `table`.

        It is an equal-weight mixture of `sample_indices`, or else that of the row's sample.
        """
        return np.logaddexp(
            *self._results.record.predictor.compute_log_densities(table, sample_indices)
        )


def load(path: str | os.PathLike[str]) -> BivariatePDClustering:
    """Load a model that :meth:`BivariatePDClustering.save` wrote.

    No code from the file is executed.

    Parameters
    ----------
    path : str or path-like
        The path of the file to read.

    Returns
    -------
    BivariatePDClustering
        The fitted model.

    Raises
    ------
    ValueError
        If the file is truncated, contains inconsistent arrays, is not a saved model, or was written
        by a newer version.
    """
    parameters, results = storage.read_model(path, BivariatePDClustering().get_params())
    model = BivariatePDClustering(**parameters)
    model._set_fitted_attributes(results)
    return model
