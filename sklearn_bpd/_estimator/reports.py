"""The estimator's methods that return the result tables of a fitted model."""

from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sklearn_bpd._comparison import cluster_means, distance, tables
from sklearn_bpd._comparison.design_matrix import encode_covariates
from sklearn_bpd._results import abundance, profiles
from sklearn_bpd._results.density_distance import simulate_density_distances
from sklearn_bpd._results.results import Results, count_cluster_rows, estimate_proportions
from sklearn_bpd._utils.validation import check_fraction


def get_fitted_results(model: Any, comparison_name: str | None = None) -> Results:
    """Return the fitted state of `model`. Raise NotFittedError if it has none.

    A caller that compares groups passes its name as `comparison_name`, such as "compare()". Then
    a model that was fitted without groups raises ValueError.
    """
    check_is_fitted(model)
    results: Results = model._results
    if comparison_name and not results.design.has_multiple_groups:
        raise ValueError(
            f"{comparison_name} needs at least two groups, but the model was fitted without "
            "groups. Set group_column, or call fit(X, sample_group=groups)."
        )
    return results


class ReportsMixin:
    """Methods that compute tables from the fitted state, and do not modify it."""

    _results: Results

    def summary(self, interval: float = 0.95, fdr: float = 0.05) -> pd.DataFrame:
        """Return the size, weights and differential abundance test of each cluster.

        With subjects, a weight is the group's mean proportion, and the subject is the statistical
        unit of every interval and q-value.

        Parameters
        ----------
        interval : float, default=0.95
            The probability of the equal-tailed intervals.
        fdr : float, default=0.05
            The false discovery rate at which ``direction`` and ``changed_columns`` are reported.

        Returns
        -------
        pandas.DataFrame
            One row per cluster. ``<g>`` stands for the label of each group, and each estimate has
            its interval in two columns with the suffixes ``_low`` and ``_high``. Without groups,
            the table has only ``n`` and ``weight``.

            - ``n_<g>``, ``weight_<g>``: the cluster's number of rows and its weight in the group.
            - ``difference``, ``log2_ratio``: the weight in the second group compared with that in
              the first. They are present only if there are two groups.
            - ``p_shared``, ``p_only_<g>``: the probability that the cluster is present in all
              groups, or only in that group. ``status`` summarizes these probabilities.
            - ``p_value``, ``q_value``, ``direction``: the test for a change in the cluster's
              proportion. With three or more groups, ``direction`` is that of the most significant
              change from the first group or, if none is significant, that of the most significant
              pair of groups.
            - ``q_within``, ``changed_columns``: the test for a change among the rows of the
              cluster (differential state), and the columns that changed.
        """
        results = get_fitted_results(self)
        interval = check_fraction("interval", interval)
        fdr = check_fraction("fdr", fdr)
        columns = tables.compute_weight_columns(
            results.design, count_cluster_rows(results), results.proportions, interval
        )
        if results.design.has_multiple_groups:
            columns |= tables.compute_test_columns(
                results.schema, results.proportions, results.presence, results.changes, fdr
            )
        return pd.DataFrame(columns, index=results.cut.index)

    def compare(
        self, covariates: Any = None, interval: float = 0.95, fdr: float = 0.05
    ) -> pd.DataFrame:
        """Return the change in each cluster's proportion for each pair of groups.

        Parameters
        ----------
        covariates : pandas.DataFrame, optional
            The numeric or categorical covariates to adjust for, indexed by subject.
        interval : float, default=0.95
            The probability of the equal-tailed intervals.
        fdr : float, default=0.05
            The false discovery rate at which ``direction`` is reported. All rows of the table are
            one family of tests.

        Returns
        -------
        pandas.DataFrame
            One row per cluster and pair of groups. Each estimate has its interval in two columns
            with the suffixes ``_low`` and ``_high``.

            - ``cluster``, ``group``, ``against``: the cluster and the two groups.
            - ``difference``, ``log2_ratio``: the proportion in ``group`` compared with that in
              ``against``.
            - ``log2_relative``: the log ratio relative to the unchanged clusters.
            - ``p_value``, ``q_value``, ``direction``: the test for a change in the proportion.
        """
        results = get_fitted_results(self, "compare()")
        interval = check_fraction("interval", interval)
        fdr = check_fraction("fdr", fdr)
        if covariates is None:
            proportions = results.proportions
        elif results.design.subjects is None:
            raise ValueError(
                "covariates are indexed by subject, but the model was fitted without subjects. Set "
                "subject_column, or pass sample_subject to fit."
            )
        else:
            covariate_matrix = encode_covariates(results.design, covariates)
            proportions = estimate_proportions(results, covariate_matrix)
        group_labels = results.design.get_labels("group").tolist()
        return proportions.build_table(results.cut.names, group_labels, interval, fdr)

    def abundance(
        self,
        X: Any = None,
        sample_group: Any = None,
        sample_subject: Any = None,
        *,
        interval: float = 0.95,
    ) -> pd.DataFrame:
        """Return the proportion of each cluster in each sample.

        Parameters
        ----------
        X : array-like or data frame, optional
            The rows of new samples. Each sample's weights and shifts are estimated from that
            sample's rows, regardless of its labels. A warning names any sample in which most rows
            are unlike the training rows. By default, the training samples are reported.
        sample_group, sample_subject : label or array-like of shape (n_rows,), optional
            The group and the subject of the rows of ``X``, unless ``X`` has columns for them.
        interval : float, default=0.95
            The probability of the intervals. Each interval describes a single sample.

        Returns
        -------
        pandas.DataFrame
            One row per sample and cluster.

            - ``subject``, ``group``, ``cluster``: the sample and the cluster.
            - ``n``: the number of rows.
            - ``weight``, ``weight_low``, ``weight_high``: the proportion and its interval.
        """
        results = get_fitted_results(self)
        interval = check_fraction("interval", interval)
        if X is not None:
            table, design = results.schema.read_new_samples(X, sample_group, sample_subject)
            return abundance.build_new_abundance_table(results, table, design, interval)
        if sample_group is not None or sample_subject is not None:
            raise ValueError(
                "sample_group and sample_subject label the rows of X, but X is None. Pass X, or "
                "filter the table that abundance() returns."
            )
        return abundance.build_abundance_table(results, interval)

    def changes(self, cluster: Any = None, *, interval: float = 0.95) -> pd.DataFrame:
        """Return the columns of ``X``, ranked by how much they differ between the groups.

        Parameters
        ----------
        cluster : int or str, optional
            The label or name of a cluster, to test only its rows. By default, the columns are
            tested on all rows and within every cluster.
        interval : float, default=0.95
            The probability of the interval for ``difference``.

        Returns
        -------
        pandas.DataFrame
            One row per column of ``X``. With three or more groups, each row describes the two
            groups that differ most, which are named in ``group`` and ``against``.

            - ``effect``: the mean shift, in standard deviations, that would be as detectable as
              the column's largest change of any kind. ``p_value`` and ``q_value`` test that change.
            - ``difference``: the difference in means. For a categorical column, it is the
              difference in the proportion of ``level``, the level that changed most.
            - ``from_weights``, ``from_within``: the parts of ``difference`` that are due to the
              cluster weights and to changes within clusters. They sum to ``difference``.
            - ``spread_ratio``: the ratio of the standard deviations.
            - ``gaps_difference``: the difference in the proportion of missing values.
        """
        results = get_fitted_results(self, "changes()")
        cluster_index = None if cluster is None else results.cut.get_cluster_index(cluster)
        interval = check_fraction("interval", interval)
        return tables.build_changes_table(results.schema, results.changes, cluster_index, interval)

    def describe(self, sample_group: Any = None) -> pd.DataFrame:
        """Return the profile of each cluster, with the column names and units of ``X``.

        Parameters
        ----------
        sample_group : label, optional
            The label of a group, to describe only its rows. A cluster that has no rows in the
            group has NaN in every column.

        Returns
        -------
        pandas.DataFrame
            One row per cluster. The table has the mean of each numeric or count column, and the
            proportion of each level of a categorical column, named ``"<column>=<level>"``. A value
            is NaN if the column has only missing values in that cluster.
        """
        results = get_fitted_results(self)
        group_index = (
            None if sample_group is None else results.design.find_group_index(sample_group)
        )
        cut = results.cut
        table = cluster_means.build_description_table(
            results.schema, results.statistics, cut.indicator_matrix, group_index
        )
        return table.set_axis(cut.index)

    def movement(self) -> pd.DataFrame:
        """Return the distance from each cluster to its counterpart in another group.

        The counterpart of a cluster that is present in several groups is the cluster itself, and
        the distance is the maximum between its means in two of those groups. The counterpart of
        any other cluster is the nearest cluster that is present in another group. A distance of a
        few standard deviations suggests that a population has shifted, and a large distance that
        it is absent.

        Returns
        -------
        pandas.DataFrame
            One row per cluster. If a cluster has no counterpart, ``counterpart`` and ``distance``
            are missing values.

            - ``status``: the status of the cluster, as in :meth:`summary`.
            - ``counterpart``: the label or name of the counterpart.
            - ``distance``: the Mahalanobis distance in the numeric and count columns, under the
              within-group covariance.
        """
        return profiles.build_movement_table(get_fitted_results(self, "movement()"))

    def distance(self, interval: float = 0.95) -> pd.Series:
        """Return the total variation distance between the groups, and a test for any difference.

        The distance is the proportion of one group's probability mass that would have to be moved
        to match the other group: 0 for equal densities and 1 for disjoint ones. Sampling noise
        biases the estimate upward, so it is never exactly 0. With three or more groups, the
        distance is that between the two groups whose weights differ most.

        Parameters
        ----------
        interval : float, default=0.95
            The probability of the equal-tailed interval.

        Returns
        -------
        pandas.Series
            The estimate ``distance``, its interval ``distance_low`` and ``distance_high``, and the
            ``p_value`` for any difference between any groups.
        """
        results = get_fitted_results(self, "distance()")
        interval = check_fraction("interval", interval)
        density_distances = None
        if not results.design.has_subjects:
            mixture = results.record.predictor.density_mixture
            first_group, second_group = distance.find_most_different_groups(results.proportions)
            density_distances = simulate_density_distances(mixture, first_group, second_group)
        return distance.estimate_distance(
            results.proportions, results.changes, density_distances, interval
        )

    def cluster_number_proba(self) -> pd.DataFrame:
        """Return the posterior distribution of the number of clusters.

        The clusters are counted in each MCMC draw, so there may be more or fewer than in
        :meth:`summary`.

        Returns
        -------
        pandas.DataFrame
            The probabilities, indexed by the number of clusters. Each column sums to 1. The column
            ``clusters`` counts all clusters. With groups, ``shared`` counts those that are present
            in all groups, and ``only_<g>`` those that are present only in the group ``<g>``.
        """
        return profiles.build_cluster_count_table(get_fitted_results(self))

    def diagnostics(self, moves: bool = False) -> pd.DataFrame:
        """Return the MCMC convergence diagnostics of each cluster.

        Parameters
        ----------
        moves : bool, default=False
            Whether to return the acceptance statistics instead: how often each type of MCMC move
            was ``proposed`` and ``accepted`` in the retained draws, and the acceptance ``rate``.

        Returns
        -------
        pandas.DataFrame
            One row per cluster, unless ``moves`` is true.

            - ``r_hat``, ``ess``: the R-hat and the effective sample size of the cluster's weights.
            - ``stability``: the F1 score with which each half of the chains recovers the cluster,
              for the half where it is lower.
            - ``agreement``: the adjusted Rand index between the two halves on all rows, on which
              ``converged_`` is based.
        """
        results = get_fitted_results(self)
        return (
            profiles.build_move_table(results)
            if moves
            else profiles.build_diagnostics_table(results)
        )
