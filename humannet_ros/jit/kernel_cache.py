"""A content-addressed disk cache for compiled kernels.

It replaces numba's own cache, which tracks only the file that defines a kernel and raises on a
truncated cache file. Here the key covers everything that is compiled into the kernel.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import is_jitted

from humannet_ros.atomic import write_atomically
from humannet_ros.cache import get_cache_directory

JITABLE_FUNCTIONS: set[Callable[..., Any]] = set()
"""Plain Python functions whose code is compiled into the kernels that call them."""

_TOOLCHAIN = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_TOOLCHAIN_PACKAGES = ("math", "numba", "numpy")
_LITERAL_TYPES = (int, float, complex, str, bytes, slice, Enum, np.generic, np.dtype)
_CLASS_ATTRIBUTES = ("__name__", "_fields", "_field_defaults", "__members__")
_DIGEST_BYTES = hashlib.sha256().digest_size


def get_kernel_directory() -> Path:
    """Return the directory of compiled kernels. `NUMBA_CACHE_DIR` overrides the default."""
    configured = numba.config.CACHE_DIR  # type: ignore[attr-defined]  # set at import
    return Path(configured or get_cache_directory() / "kernels")


class KernelCache(NullCache):
    """Stores each compiled signature of one kernel in a file, prefixed by its SHA-256."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compiled kernel, or None if its file is missing or corrupt."""
        target_context.refresh()
        try:
            content = self._get_path(sig).read_bytes()
        except OSError:
            return None
        digest, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() != digest:
            return None
        return CompileResult._rebuild(target_context, *pickle.loads(payload))  # noqa: SLF001

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store the compiled kernel, unless it holds addresses that only this process can use."""
        if cres.library.has_dynamic_globals or cres.fndesc.modname not in sys.modules:
            return
        path, payload = self._get_path(sig), dumps(cres._reduce())  # noqa: SLF001
        with suppress(OSError):  # on a read-only or full disk, each start compiles again
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, hashlib.sha256(payload).digest() + payload)

    def _get_path(self, argument_types: Any) -> Path:
        cpu = self._dispatcher.targetctx.codegen().magic_tuple()
        key = (_TOOLCHAIN, cpu, tuple(argument_types), self._dispatcher)
        digest = hashlib.sha256("\0".join(_describe_value(key, set())).encode()).hexdigest()
        return get_kernel_directory() / f"{self._dispatcher.__name__}-{digest[:24]}.nbc"


def _describe_value(value: Any, visited: set[Any]) -> Iterator[str]:
    """Yield strings that identify `value` as the compiler sees it, in any process."""
    yield type(value).__name__
    if is_jitted(value):
        yield repr(sorted(value.targetoptions.items()))
        yield from _describe_function(value.py_func, visited)
    elif isinstance(value, FunctionType) and value in JITABLE_FUNCTIONS:
        yield from _describe_function(value, visited)
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_varnames))
        yield from _describe_value(value.co_consts, visited)
    elif isinstance(value, tuple):
        yield repr((len(value), getattr(value, "_fields", None)))
        for item in value:
            yield from _describe_value(item, visited)
    elif isinstance(value, numba.types.Type):  # the name omits a NamedTuple's field names
        yield repr((value.name, getattr(value, "fields", None)))
        yield from _describe_value(getattr(value, "types", None), visited)
    else:
        yield repr(_describe_constant(value))


def _describe_constant(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, _LITERAL_TYPES):
        return value
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, type):  # a NamedTuple or an Enum
        return [getattr(value, name, None) for name in _CLASS_ATTRIBUTES]
    return getattr(value, "__name__", None)  # a library function or module


def _describe_function(function: Any, visited: set[Any]) -> Iterator[str]:
    """Describe the bytecode of `function` and, transitively, the globals that it may read."""
    yield f"{function.__module__}.{function.__qualname__}"
    if function in visited:
        return
    visited.add(function)
    closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
    yield from _describe_value((function.__code__, function.__defaults__, closure), visited)
    names = sorted(_collect_names(function.__code__))
    namespaces = [function.__globals__]
    for namespace in namespaces:  # grows by each module in `module.CONSTANT`
        for name in filter(namespace.__contains__, names):
            value = namespace[name]
            yield from _describe_value((name, value), visited)
            if _is_project_module(value) and not any(vars(value) is n for n in namespaces):
                namespaces.append(vars(value))


def _is_project_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and value.__name__.split(".")[0] not in _TOOLCHAIN_PACKAGES


def _collect_names(code: CodeType) -> set[str]:
    """Return the global and attribute names in `code` and its nested functions."""
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_collect_names, nested))
