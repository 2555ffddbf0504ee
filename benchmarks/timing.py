"""Measurement of the time that a call takes."""

import time
import timeit
from collections.abc import Callable
from typing import Any


def measure_cpu_time[T](function: Callable[..., T], *args: Any) -> tuple[T, float]:
    """Return the result of `function(*args)`, and its CPU time in seconds."""
    start = time.process_time()
    result = function(*args)
    return result, time.process_time() - start


def measure_wall_time[T](function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    """Return the result of `function(*args, **kwargs)`, and its wall time in seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def measure_min_wall_time(function: Callable[[], object], run_count: int = 3) -> float:
    """Return the minimum wall time of `run_count` calls of `function`, in seconds."""
    return min(timeit.repeat(function, number=1, repeat=run_count))
