"""Compiling an entry point through Numba's disk cache, in one process at a time."""

import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Any

import numba
from filelock import FileLock
from numba.core import event

from sklearn_bpd._utils.source_digest import compute_source_digest

COMPILING_MESSAGE = (
    "sklearn-bpd is compiling its kernels for this machine. This takes under a minute, and the "
    "result is cached."
)
# What a full disk or a corrupt cache file raises.
CACHE_ERRORS = OSError, EOFError, UnpicklingError
# Processes that share a cache do not repeat the message within this time.
_MESSAGE_INTERVAL_SECONDS = 120
# A waiting process polls slowly, so that the one that compiles also gets the next kernel.
_POLL_INTERVAL_SECONDS = 0.5


def compile_cached(function: Any, compile_function: Callable[[Any, bool], Any]) -> Any:
    """Return `compile_function(function, use_cache)`, loaded from the cache if it is there.

    Numba names a cache file after the function, and checks only the file that defines it. With
    the source digest in the name, a file that other sources wrote is never opened.
    """
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__qualname__}_{compute_source_digest(function.__module__)}"
    with event.install_listener("numba:run_pass", _MESSAGE_PRINTER), _pause_garbage_collection():
        # An unwritable, full or damaged cache costs only time.
        with (
            suppress(RuntimeError, *CACHE_ERRORS),
            FileLock(_get_cache_directory() / "lock", poll_interval=_POLL_INTERVAL_SECONDS),
        ):
            return compile_function(renamed, True)
        return compile_function(renamed, False)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Numba creates millions of objects, and collections would take a twentieth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _get_cache_directory() -> Path:
    """Return Numba's cache directory for this module. Raise RuntimeError if none is writable."""
    return Path(str(numba.njit(cache=True)(lambda: None).stats.cache_path))


class _MessagePrinter(event.Listener):
    """Prints `COMPILING_MESSAGE` at the first compiler pass. A cache hit runs no pass."""

    has_compiled = False

    def on_start(self, _: event.Event) -> None:
        if self.has_compiled:
            return
        self.has_compiled = True
        with suppress(RuntimeError, OSError):
            marker = _get_cache_directory() / "announced"
            if marker.exists() and time.time() < marker.stat().st_mtime + _MESSAGE_INTERVAL_SECONDS:
                return
            marker.touch()
        print(COMPILING_MESSAGE, file=sys.stderr, flush=True)

    def on_end(self, _: event.Event) -> None:
        pass


_MESSAGE_PRINTER = _MessagePrinter()
