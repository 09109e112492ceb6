"""Every import from the modules of numba and llvmlite that they do not promise to keep.

pyproject.toml bounds both to the versions that these are tested on. Each is imported on use, since
importing numba takes longer than all else that a short program does.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from llvmlite.binding import ffi
from llvmlite.ir.instructions import StoreAtomicInstr

_HOMES = {
    "numba.core": "caching cgutils ir",
    "numba.core.analysis": "compute_cfg_from_blocks compute_live_map compute_use_defs",
    "numba.core.ccallback": "CFunc",
    "numba.core.compiler_lock": "global_compiler_lock",
    "numba.core.errors": "TypingError",
    "numba.core.imputils": """RefType impl_ret_borrowed iternext_impl lower_builtin
        lower_getattr_generic lower_setattr_generic""",
    "numba.core.ir_utils": "replace_var_names",
    "numba.core.registry": "cpu_target",
    "numba.core.rewrites": "Rewrite register_rewrite",
    "numba.core.runtime": "rtsys",
    "numba.core.typeconv": "Conversion",
    "numba.core.typing.templates": "AbstractTemplate AttributeTemplate builtin_registry signature",
    "numba.core.typing.typeof": "Purpose",
    "numba.np.arrayobj": "populate_array",
    "numba.np.numpy_support": "as_dtype from_dtype",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.__import__(_HOME_OF[name], fromlist=[name]), name)


def _runtime() -> Any:
    """Load numba's reference counting, a C extension that needs nothing else of numba."""
    name = "numba.core.runtime._nrt_python"
    if name not in sys.modules:
        folder = Path(importlib.util.find_spec("numba").origin).parent / "core" / "runtime"  # type: ignore[arg-type, union-attr]
        spec: Any = importlib.machinery.PathFinder.find_spec(name, [str(folder)])
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
        sys.modules[name].memsys_use_cpython_allocator()  # As numba does, before any allocation.
    return sys.modules[name]


MemInfo, new_meminfo, RUNTIME_FUNCTIONS = (
    getattr(_runtime(), name) for name in ("_MemInfo", "meminfo_new", "c_helpers")
)


def store_atomically(builder: Any, value: Any, target: Any, ordering: str) -> None:
    """The builder's own method refuses opaque pointers."""
    builder._insert(StoreAtomicInstr(builder.block, value, target, ordering, 8))


def emit_unlocked(machine: Any, module: Any) -> Any:
    """Start `machine.emit_object(module)`, without the lock that llvmlite holds around each call.

    No other thread may use the machine or the module's context. `emitted_bytes` takes the result.
    """
    error = ctypes.c_char_p()
    emit = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
    return emit(machine, module, True, ctypes.byref(error)), error


def emitted_bytes(emitted: Any) -> bytes:
    buffer, error = emitted
    if not buffer:
        raise RuntimeError(error.value.decode())
    start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
    code = ctypes.string_at(start, size)
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


@functools.cache
def _safe_cache() -> Any:
    caching = __getattr__("caching")

    class SafeCache(caching.FunctionCache):  # type: ignore[name-defined]
        """Never fails: a damaged entry is compiled again, and a full disk only costs time."""

        def load_overload(self, sig: Any, target_context: Any) -> Any:
            # Numba would first load its whole compiler, which takes longer than importing it.
            __getattr__("rtsys").initialize(target_context)
            try:
                return self._load_overload(sig, target_context)
            except Exception:
                with contextlib.suppress(OSError):
                    self.flush()
                return None

        def save_overload(self, sig: Any, data: Any) -> None:
            with contextlib.suppress(OSError):
                super().save_overload(sig, data)

    return SafeCache


def use_cache(compiled: Any, function: Callable[..., Any], digest: str) -> None:
    """Have numba cache a function under `digest`, since its own stamp sees only one file."""
    with contextlib.suppress(RuntimeError, OSError):  # No folder can be written.
        cache = _safe_cache()(function)
        cache._cache_file._source_stamp = digest
        compiled._cache = cache


def guard_cached_code(digest: Callable[[], str]) -> None:
    """Have numba compile again a cached function that another release of this library is part of.

    Its own check sees only the user's file, and stale code would misread the array's memory.
    """
    files = __getattr__("caching").IndexDataCacheFile
    index, load, dump, mention = files._load_index, files._load_data, files._dump, b"tensorarray."

    def load_index(self: Any) -> Any:
        try:
            return index(self)
        except (ImportError, AttributeError):  # A signature names a class that has moved.
            if mention not in Path(self._index_path).read_bytes():
                raise
            return {}

    def load_data(self: Any, name: str) -> Any:
        data = Path(self._data_path(name)).read_bytes()
        if mention in data and not data.endswith(digest().encode()):
            raise FileNotFoundError(name)
        return load(self, name)

    def dump_marked(self: Any, value: Any) -> bytes:
        data = dump(self, value)
        return data + digest().encode() if mention in data else data  # Pickle ignores the rest.

    files._load_index, files._load_data, files._dump = load_index, load_data, dump_marked


def emit_raise(context: Any, builder: Any, kind: type, *arguments: Any) -> None:
    context.call_conv.return_user_exc(builder, kind, arguments)


def emit_overload(context: Any, builder: Any, function: Any, kinds: Any, values: Any) -> Any:
    """Call an overloaded function while lowering. Return its result's type and a new reference."""
    callee = context.typing_context.resolve_value_type(function)
    sig = callee.get_call_type(context.typing_context, tuple(kinds), {})
    values = [context.cast(builder, *triple) for triple in zip(values, kinds, sig.args)]
    return sig.return_type, context.get_function(callee, sig)(builder, values)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Code on raw memory cannot be interpreted, so it compiles even where the user's does not."""
    from numba import config

    with __getattr__("global_compiler_lock"):
        disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
        try:
            yield
        finally:
            config.DISABLE_JIT = disabled


converting = threading.RLock()  # Held while a model is read and compiled.
_held_over_fork: list[Any] = []


def lock_compilers() -> None:
    """A child forked while another thread compiles would inherit locks that no one releases."""
    numba = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    for lock in filter(None, (converting, numba and numba._lock, ffi.lib._lock._lock)):
        lock.acquire()
        _held_over_fork.append(lock)


def unlock_compilers() -> None:
    for lock in [_held_over_fork.pop() for _ in range(len(_held_over_fork))]:
        lock.release()
