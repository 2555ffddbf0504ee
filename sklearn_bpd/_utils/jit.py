"""The decorators that compile functions with Numba."""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, cast

import numba
from numba import types
from numba.extending import lower_builtin, type_callable

from sklearn_bpd._utils.compile_cache import CACHE_ERRORS, compile_cached

# No "nnan" or "ninf" among the flags: NaN marks a missing value and -inf a zero probability.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "arcp", "nsz"}}
# Reference counting would cost more than the arithmetic on a row.
INNER_OPTIONS: dict[str, Any] = {**OPTIONS, "_nrt": False}
# Threads wait for each other here, which is faster than polling the lock file.
COMPILE_LOCK = threading.RLock()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an entry point that Python calls. It is cached on disk and releases the GIL.

    It must not allocate or return an array.
    """
    return _wrap_kernel(function, INNER_OPTIONS)


def allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, with the reference counting that creating arrays needs."""
    return _wrap_kernel(function, OPTIONS)


def _wrap_kernel[Function: Callable[..., Any]](function: Function, options: Any) -> Function:
    """Return a function that compiles or loads `function` on its first call, and then calls it."""
    options = options | {"nogil": True, "no_cfunc_wrapper": True}
    dispatcher = None

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        nonlocal dispatcher
        if dispatcher is None:
            with COMPILE_LOCK:
                dispatcher = dispatcher or _compile_kernel(function, arguments, options)
        try:
            return dispatcher(*arguments)
        except CACHE_ERRORS:
            # Numba itself turns to the cache for new argument types, before the kernel starts.
            dispatcher = _compile_kernel(function, arguments, options)
            return dispatcher(*arguments)

    return cast(Function, call_kernel)


def _compile_kernel(function: Callable[..., Any], arguments: tuple[Any, ...], options: Any) -> Any:
    """Return a Numba dispatcher of `function` that is compiled for the types of `arguments`."""

    def compile_dispatcher(source_function: Any, use_cache: bool) -> Any:
        dispatcher: Any = numba.njit(source_function, cache=use_cache, **options)
        dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return dispatcher

    return compile_cached(function, compile_dispatcher)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call `function`, which must not allocate. It stays plain Python too."""
    return _register_callee(function, forceinline=False)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inner`, for a small function in a hot loop."""
    return _register_callee(function, forceinline=True)


def summing[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inner`, for a function whose sums may be reordered, so that they vectorize."""
    return _register_callee(function, forceinline=False, fastmath=OPTIONS["fastmath"] | {"reassoc"})


def _register_callee[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Declare `function` to Numba, to be compiled once for each tuple of argument types.

    `register_jitable` would compile it again for each set of its callers' options, and `njit` for
    each constant argument. `options` are added to `INNER_OPTIONS`.
    """
    options = INNER_OPTIONS | options | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(function, **options)

    def make_typer(context: Any) -> Callable[..., Any]:
        @cache
        @wraps(function)
        def resolve_signature(*argument_types: Any) -> Any:
            argument_types = tuple(map(types.unliteral, argument_types))
            return context.resolve_function_type(numba.typeof(dispatcher), argument_types, {})

        return resolve_signature

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        implementation = context.get_function(numba.typeof(dispatcher), signature)
        return implementation(builder, arguments)

    type_callable(function)(cache(make_typer))  # type: ignore[type-var]
    lower_builtin(function, types.VarArg(types.Any))(lower_call)
    return function
