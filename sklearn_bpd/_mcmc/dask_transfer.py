"""Sending the model to each worker of a Dask cluster once.

A fit makes several joblib calls, and joblib would send the rows with each of them. Scattered data
is lost with the worker that stores it, so the model is published as a dataset, which the scheduler
stores, and each worker caches a copy.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from joblib.parallel import get_active_backend

from sklearn_bpd._mcmc.chain import Model

# What a job receives: the name of a Dask dataset, or with other backends the model itself.
type ModelHandle = Model | str

# This process's copies of the models of running fits, by dataset name.
_model_cache: dict[str, Model] = {}
# Prevents the threads of a worker from fetching one model concurrently.
_fetch_lock = threading.Lock()


@contextmanager
def publish_model(model: Model) -> Iterator[ModelHandle]:
    """Yield a handle to `model` for the jobs of the active joblib backend."""
    client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        yield model
        return

    name = f"sklearn-bpd-{uuid4().hex}"
    client.publish_dataset(model, name=name)
    # If the cluster has one thread, joblib runs the jobs in this process.
    _model_cache[name] = model
    try:
        yield name
    finally:
        _evict_model(name)
        client.unpublish_dataset(name)
        client.run(_evict_model, name, on_error="ignore")


def fetch_model(handle: ModelHandle) -> Model:
    """Return the model of `handle`. A Dask worker downloads it in its first job."""
    if isinstance(handle, Model):
        return handle
    # Dask is an optional dependency.
    from distributed import get_client

    with _fetch_lock:
        if handle not in _model_cache:
            _model_cache[handle] = get_client().get_dataset(handle)
        return _model_cache[handle]


def _evict_model(name: str) -> None:
    _model_cache.pop(name, None)
