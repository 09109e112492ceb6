"""Compiles units of LLVM's IR to object files on all cores, and keeps those in the user's cache."""

from __future__ import annotations

import hashlib
import sys
import threading
import time
import weakref
from collections import deque
from contextlib import ExitStack, suppress

import llvmlite
from llvmlite import binding

from ...deploy.cache import cache_folder, mark_used, store
from ...kernels.internals import emit_unlocked, emitted_bytes
from ...kernels.objects import target_machine
from ...kernels.threads import most_threads
from ...targets import SYSTEM, Target

# The loops come fused and in vectors, so little is left to do, and each pass costs time.
_PASSES = ("always_inliner", "sroa", "simplify_cfg", "loop_rotate", "global_dead_code_eliminate")
_SLOW_BYTES = 2_000_000  # From here the wait is worth a word.
_MOST_WAITING = 32  # Units. Each holds about a megabyte, so past this the caller compiles one.


class Compiler:
    """Other threads make the machine code, while the caller writes further units.

    Leaving its `with` block finishes the units, or drops them after an error. No thread is left.
    """

    def __init__(self, library: str | None) -> None:
        self._library = library
        self._units: list[tuple[Target, _Unit]] = []
        self._queue = deque[_Unit]()
        self._emitted = deque[_Unit]()
        self._threads: list[threading.Thread] = []
        self._bytes, self._start, self._is_shown = 0, time.time(), False

    def submit(self, target: Target, text: str, is_quick: bool) -> None:
        self._bytes += len(text)
        if self._bytes > _SLOW_BYTES and not self._is_shown and sys.stderr and sys.stderr.isatty():
            self._is_shown = True
            print("tensorarray: compiling ...", end="", file=sys.stderr, flush=True)
        unit = _Unit(text, target, 0 if is_quick else 2, self._library)
        self._units.append((target, unit))
        if not unit.code:
            self._queue.append(unit)
        self._collect()
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if self._queue and len(self._threads) < most_threads() - 1:
            self._threads.append(threading.Thread(target=self._work, name="tensorarray compiler"))
            with suppress(RuntimeError):  # With no thread to be had, the caller does it all.
                self._threads[-1].start()
        if len(self._queue) > _MOST_WAITING:
            self._emit_next()

    def objects(self, target: Target) -> list[bytes]:
        return [unit.code for own, unit in self._units if own is target]

    def _emit_next(self) -> bool:
        try:
            unit = self._queue.popleft()
        except IndexError:
            return False
        unit.emit()
        self._emitted.append(unit)
        return True

    def _work(self) -> None:
        while self._emit_next():
            pass

    def _collect(self) -> None:
        while self._emitted:
            self._emitted.popleft().finish()

    def __enter__(self) -> Compiler:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            while not error and self._emit_next():
                self._collect()
        finally:
            self._queue.clear()
            for thread in filter(threading.Thread.is_alive, self._threads):
                thread.join()
            if self._is_shown:
                print(f" {time.time() - self._start:.1f} s", file=sys.stderr)
        self._collect()


class _Unit:
    """Its entry in the cache is named by all that it was made from, and starts with a digest.

    Only `emit` is for another thread, which would wait for the GIL after each further call to LLVM.
    """

    def __init__(self, text: str, target: Target, level: int, library: str | None) -> None:
        self._key = hashlib.sha256(
            repr((target, level, library, SYSTEM, _PASSES, llvmlite.__version__)).encode()
            + text.encode()
        ).digest()
        self._entry, self.code = cache_folder() / f"{self._key.hex()[:32]}.o", b""
        with suppress(OSError):
            stored = self._entry.read_bytes()
            if stored[:32] == hashlib.sha256(self._key + stored[32:]).digest():
                self.code = stored[32:]
                mark_used(self._entry)
                return
        # Whatever stops a compilation, the module must be freed ahead of its context.
        self._free = weakref.finalize(self, (stack := ExitStack()).close)
        self._free.atexit = False
        # With a context and a machine of its own, it shares nothing with another thread.
        self._machine = stack.enter_context(target_machine(target, level, is_shared=bool(library)))
        context = stack.enter_context(binding.create_context())
        self._module = stack.enter_context(binding.parse_assembly(text, context))
        if library:
            _name_apart(self._module, target, library)
        _optimise(self._module, self._machine)

    def emit(self) -> None:
        self._buffer = emit_unlocked(self._machine, self._module)

    def finish(self) -> None:
        self.code = emitted_bytes(self._buffer)
        self._free()
        digest = hashlib.sha256(self._key + self.code).digest()
        store(self._entry, lambda path: path.write_bytes(digest + self.code))


def model_symbol(library: str, target: str, function: str) -> str:
    return f"{library}.{target}.{function}"


def _name_apart(module: binding.ModuleRef, target: Target, library: str) -> None:
    """So that two libraries link into one program."""
    for function in module.functions:
        if function.visibility == binding.Visibility.hidden:
            function.name = model_symbol(library, target.name, function.name)
        elif function.name.startswith("tensorarray_"):
            function.name = f"{library}.{function.name.removeprefix('tensorarray_')}"
            function.visibility = "hidden"


def _optimise(module: binding.ModuleRef, machine: binding.TargetMachine) -> None:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = binding.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    with binding.create_pass_builder(machine, binding.PipelineTuningOptions(1)) as builder:
        passes.run(module, builder)
        passes.close()
