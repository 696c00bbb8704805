"""Decorators and helpers for numba kernels that allocate nothing."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.core.cgutils import alloca_once
from numba.extending import intrinsic

from taskrec.data.arrays import Array

Function = TypeVar("Function", bound=Callable[..., object])

CACHE_LINE = 64
"""In bytes. A vector that lies across two takes twice as long to load."""


def kernel(**options: Any) -> Callable[[Function], Function]:
    """These kernels count no references, which would cost more than their work."""
    usual: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "arcp"},
        "_nrt": False,
    }
    return cast("Callable[[Function], Function]", numba.njit(**usual | options))


subroutine = kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""A kernel that only other kernels call."""
stage = kernel(inline="always")
"""A kernel that is compiled as part of its one caller, so that its own callees are optimised once less."""
inlined = kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


def _scratch(_: Any, size: Any, dtype: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None
    array = types.Array(dtype.instance_type, 1, "C")

    def build(context: Any, builder: Any, *_: Any) -> Any:
        element, result = context.get_data_type(array.dtype), context.make_array(array)(context, builder)
        data = alloca_once(builder, element, size.literal_value)  # type: ignore[no-untyped-call]
        data.align = CACHE_LINE
        width = context.get_abi_sizeof(element)
        shape, stride = ([context.get_constant(types.intp, number)] for number in (size.literal_value, width))
        context.populate_array(result, data=data, shape=shape, strides=stride, itemsize=width, meminfo=None)
        return result._getvalue()

    return array(size, dtype), build


scratch = cast("Callable[[int, type], Array]", intrinsic(prefer_literal=True)(_scratch))
"""`scratch(size, dtype)`: an unset array of a constant size on a kernel's stack. It must not be returned."""


def _release_gil(_: Any) -> Any:
    def build(context: Any, builder: Any, *_: Any) -> Any:
        return context.get_python_api(builder).save_thread()

    return types.voidptr(), build


def _take_gil(_: Any, state: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        context.get_python_api(builder).restore_thread(arguments[0])
        return context.get_dummy_value()

    return types.void(state), build


release_gil = cast("Callable[[], object]", intrinsic(_release_gil))
"""Lets one compiled kernel choose at run time. It must pass the result to `take_gil`, and raise nothing."""
take_gil = cast("Callable[[object], None]", intrinsic(_take_gil))


def without_dispatch(function: Function) -> Function:
    """The kernel's one compiled version, for arguments of the very types that it has been called with.

    On each call numba spells out the type of every array and the name of every field to find that version.
    """
    versions = list(cast(Any, function).overloads.values())
    return cast(Function, versions[0].entry_point) if len(versions) == 1 else function


def fingerprint(*modules: ModuleType) -> int:
    """A checksum of the modules, and of every module whose kernels they can call.

    Numba's cache overlooks a change to a callee in another file, but not to a value in a kernel's closure.
    """
    found, waiting = dict[str, bytes](), list(modules)
    while waiting:
        module = waiting.pop()
        if module.__name__.startswith("taskrec.") and module.__name__ not in found:
            found[module.__name__] = Path(str(module.__file__)).read_bytes()
            for value in vars(module).values():
                if isinstance(value, ModuleType):
                    waiting.append(value)
                elif isinstance(value, numba.core.dispatcher.Dispatcher):
                    waiting.append(sys.modules[value.py_func.__module__])
    return zlib.crc32(b"".join(found[name] for name in sorted(found)))
