"""Decorators that compile loops with numba, for steps dominated by NumPy's per-call overhead.

A `kernel` accepts only its annotated types and is compiled when its module is imported, so no frame
waits for the compiler. A `lazy_kernel` is compiled at its first call. Both are cached on disk.
"""

import logging
from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Annotated, Any, TypeVar

import numpy as np
from numba import boolean, float32, float64, int64, njit, types
from numba.extending import register_jitable

from humannet_ros.jit.kernel_cache import JITABLE_FUNCTIONS, KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Float64Array1D = Annotated[np.ndarray, float64[:]]
Float64Array2D = Annotated[np.ndarray, float64[:, :]]
Float64Array3D = Annotated[np.ndarray, float64[:, :, :]]
Float64Array4D = Annotated[np.ndarray, float64[:, :, :, :]]
# float32 arrays are the large ones, so they must be C-contiguous for loops to vectorize.
Float32Array1D = Annotated[np.ndarray, float32[::1]]
Float32Array2D = Annotated[np.ndarray, float32[:, ::1]]
Float32Array3D = Annotated[np.ndarray, float32[:, :, ::1]]
IndexArray = Annotated[np.ndarray, int64[:]]
BoolArray = Annotated[np.ndarray, boolean[:]]
_SCALAR_TYPES = {float: float64, int: int64, bool: boolean}


def kernel(function: Function) -> Function:
    """Compile `function` for its annotated types: scalars, the array aliases and NamedTuples."""
    return _compile_annotated(function)


def fastmath_kernel(function: Function) -> Function:
    """Compile like `kernel`, assuming finite values so that reductions vectorize."""
    return _compile_annotated(function, fastmath=True)


def lazy_kernel(**options: Any) -> Callable[[Any], Any]:
    """Compile a function with numba's `options` at its first call, for any argument types."""

    def decorate(function: Any) -> Any:
        dispatcher = njit(**options)(function)
        dispatcher._cache = KernelCache(dispatcher)  # noqa: SLF001
        return dispatcher

    return decorate


def jitable(function: Function) -> Function:
    """Make `function` callable from kernels. For other callers it remains plain Python."""
    JITABLE_FUNCTIONS.add(function)
    return register_jitable(error_model="numpy")(function)


def _compile_annotated(function: Any, **options: Any) -> Any:
    parameters = signature(function).parameters.values()
    dispatcher = lazy_kernel(error_model="numpy", **options)(function)
    dispatcher.compile(tuple(_to_numba_type(parameter.annotation) for parameter in parameters))
    dispatcher.disable_compile()
    if dispatcher.stats.cache_misses:
        _log_compilation_once()
    return dispatcher


def _to_numba_type(annotation: Any) -> Any:
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0]
    if hasattr(annotation, "_fields"):
        field_types = [_to_numba_type(field) for field in annotation.__annotations__.values()]
        return types.BaseTuple.from_types(field_types, annotation)
    return _SCALAR_TYPES[annotation]


@cache
def _log_compilation_once() -> None:
    logging.getLogger(__name__).warning("Compiling the numba kernels; this happens once.")
