"""Chains and grid searches on a real Dask cluster, with worker processes on loopback."""

from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import Parallel, parallel_config
from sklearn.model_selection import GridSearchCV

from sklearn_bpd import BivariatePDClustering
from sklearn_bpd._mcmc import dask_transfer, ensemble
from sklearn_bpd._mcmc.chain import Model
from sklearn_bpd._mcmc.ensemble import Ensemble, ProgressReporter
from tests.estimator.cases import (
    SHORT_CHAIN_PARAMETERS,
    STUDY_COLUMNS,
    assert_fits_equal,
    fit_short_chains,
    make_numeric_data,
)

X, GROUP, _ = make_numeric_data()


@pytest.fixture(scope="module")
def client():
    """Yield the client of a local cluster of two workers with two threads each."""
    cluster_options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    # The scheduler serves its health page even with no dashboard, by default on a fixed port.
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, scheduler_kwargs=scheduler_options, **cluster_options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def install_unpickle_counter():
    """Make this process count the models that it unpickles."""

    def restore_state(self, state):
        Model.unpickle_count += 1
        vars(self).update(state)

    Model.unpickle_count = 0
    Model.__setstate__ = restore_state


def test_chains_match_local_fit_and_transfer_model_once_per_worker(client, capsys, monkeypatch):
    expected_model = fit_short_chains(X, GROUP, n_chains=8)
    reported_draw_counts = []
    report_progress = ProgressReporter.__call__

    def log_and_report_progress(self, draw_count):
        reported_draw_counts.append(draw_count)
        report_progress(self, draw_count)

    monkeypatch.setattr(ProgressReporter, "__call__", log_and_report_progress)
    client.run(install_unpickle_counter)
    with parallel_config("dask"):
        assert_fits_equal(fit_short_chains(X, GROUP, n_chains=8, verbose=True), expected_model)
    # Burn-in has two stages, because chains with a low log joint density restart from the best one.
    first_stage_length = reported_draw_counts[0]
    second_stage_length = SHORT_CHAIN_PARAMETERS["n_burnin"] - first_stage_length
    recording_length = SHORT_CHAIN_PARAMETERS["n_draws"]
    expected_counts = [first_stage_length] * 8 + [second_stage_length] * 8 + [recording_length] * 8
    assert reported_draw_counts == expected_counts
    assert "480/480" in capsys.readouterr().err
    # Of the 24 jobs, only the first on each worker fetches the model.
    assert sorted(client.run(lambda: Model.unpickle_count).values()) == [1, 1]
    assert not any(client.run(lambda: len(dask_transfer._model_cache)).values())


@pytest.mark.usefixtures("client")
def test_fit_with_subjects_matches_local_fit(study_frame):
    local_result = fit_short_chains(study_frame, **STUDY_COLUMNS)
    with parallel_config("dask"):
        assert_fits_equal(fit_short_chains(study_frame, n_jobs=-1, **STUDY_COLUMNS), local_result)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_grid_search_matches_local_search(client):
    def run_grid_search():
        estimator = BivariatePDClustering(group_column="site", **SHORT_CHAIN_PARAMETERS)
        grid_search = GridSearchCV(
            estimator, {"discount": [0, 0.2, 0.4]}, cv=2, error_score="raise"
        )
        return grid_search.fit(X.assign(site=GROUP))

    local_result = run_grid_search()
    with parallel_config("dask"):
        dask_result = run_grid_search()
    np.testing.assert_array_equal(
        local_result.cv_results_["mean_test_score"], dask_result.cv_results_["mean_test_score"]
    )
    assert_fits_equal(local_result.best_estimator_, dask_result.best_estimator_)


def test_fit_completes_after_all_workers_restart(client, monkeypatch):
    expected_model = fit_short_chains(X, GROUP)
    record_draws = Ensemble.record_chains

    def restart_and_record(self, recording):
        client.restart_workers(list(client.nthreads()), timeout=120)
        return record_draws(self, recording)

    monkeypatch.setattr(Ensemble, "record_chains", restart_and_record)
    # The timeout turns a fit that waits for lost data into a failure.
    with parallel_config("dask"):
        monkeypatch.setattr(ensemble, "Parallel", partial(Parallel, timeout=300))
        assert_fits_equal(fit_short_chains(X, GROUP), expected_model)
