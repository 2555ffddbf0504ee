"""Chains in threads and processes: reproducibility, the progress bar and KeyboardInterrupt."""

import re
import signal
import threading

import pytest
from joblib import parallel_config

from sklearn_bpd import BivariatePDClustering
from sklearn_bpd._mcmc.ensemble import ProgressReporter
from tests.estimator.cases import (
    add_missing_values,
    assert_fits_equal,
    fit_short_chains,
    make_numeric_data,
)

X, GROUP, _ = make_numeric_data()


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_backend_matches_serial_fit_and_completes_progress_bar(backend, capsys):
    rows = add_missing_values(X)
    expected_model = fit_short_chains(rows, GROUP, n_chains=3)
    assert capsys.readouterr() == ("", "")
    # With max_nbytes=0, every array reaches other processes as a read-only memory map.
    with parallel_config(backend, max_nbytes=0):
        assert_fits_equal(
            fit_short_chains(rows, GROUP, n_chains=3, n_jobs=2, verbose=True), expected_model
        )
    assert re.findall(r"(\d+/\d+) \[", capsys.readouterr().err)[-1] == "180/180"


def test_large_fit_is_independent_of_n_jobs():
    rows, group, _ = make_numeric_data(100_000)
    serial_model = fit_short_chains(rows, group, n_draws=5, n_jobs=None)
    parallel_model = fit_short_chains(rows, group, n_draws=5, n_jobs=-1)
    assert_fits_equal(serial_model, parallel_model)


@pytest.fixture
def default_sigint_handler():
    """Install Python's default SIGINT handler, because a background process ignores SIGINT."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.usefixtures("default_sigint_handler")
@pytest.mark.parametrize(("n_jobs", "column_count"), [(None, 2), (2, 2), (None, 120)])
def test_keyboard_interrupt_stops_every_chain(n_jobs, column_count, monkeypatch):
    report_progress = ProgressReporter.__call__
    # The lock is never released, so that only the first progress report sends SIGINT.
    interrupt_lock = threading.Lock()
    worker_threads = set()

    def interrupt_and_report_progress(self, draw_count):
        worker_threads.add(threading.current_thread())
        if interrupt_lock.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        report_progress(self, draw_count)

    monkeypatch.setattr(ProgressReporter, "__call__", interrupt_and_report_progress)
    model = BivariatePDClustering(n_burnin=10**6, n_jobs=n_jobs, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(make_numeric_data(100, column_count)[0])
    assert not hasattr(model, "labels_")
    for worker in worker_threads - {threading.current_thread()}:
        worker.join(timeout=20)
        assert not worker.is_alive()
