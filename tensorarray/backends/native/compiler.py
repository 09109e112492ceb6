"""Compiles LLVM's IR to an object file, and keeps that in the user's cache."""

from __future__ import annotations

import hashlib
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import llvmlite
from llvmlite import binding

from ...deploy.cache import cache_folder
from ...kernels.objects import target_machine
from ...targets import SYSTEM, Target

# The loops come fused and in vectors, so little is left to do, and each pass costs time.
_PASSES = ("always_inliner", "sroa", "simplify_cfg", "loop_rotate", "global_dead_code_eliminate")
_SLOW_BYTES = 2_000_000  # From here the wait is worth a word.


def compile_text(text: str, target: Target, library: str | None) -> bytes:
    """An entry is named by all that it was made from, and starts with a digest of its contents."""
    key = repr((text, target, library, SYSTEM, _PASSES, llvmlite.__version__)).encode()
    entry = cache_folder() / f"{hashlib.sha256(key).hexdigest()[:32]}.o"
    with suppress(OSError):
        stored = entry.read_bytes()
        if stored[:32] == hashlib.sha256(key + stored[32:]).digest():
            return stored[32:]
    is_shown, start = len(text) > _SLOW_BYTES and sys.stderr and sys.stderr.isatty(), time.time()
    if is_shown:
        print(f"tensorarray: compiling for {target.name} ...", end="", file=sys.stderr, flush=True)
    code = _compile(text, target, library)
    if is_shown:
        print(f" {time.time() - start:.1f} s", file=sys.stderr)
    with suppress(OSError):  # A full or read-only disk only costs time.
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            Path(scratch, "new").write_bytes(hashlib.sha256(key + code).digest() + code)
            Path(scratch, "new").replace(entry)
    return code


def model_symbol(library: str, target: str, function: str) -> str:
    return f"{library}.{target}.{function}"


def _name_apart(module: binding.ModuleRef, target: Target, library: str) -> None:
    """So that two libraries link into one program."""
    for function in module.functions:
        if function.name in ("run", "prepare"):
            function.name = model_symbol(library, target.name, function.name)
        elif function.name.startswith("tensorarray_"):
            function.name = f"{library}.{function.name.removeprefix('tensorarray_')}"
        else:
            continue
        function.visibility = "hidden"


def _compile(text: str, target: Target, library: str | None) -> bytes:
    machine = target_machine(target, is_shared=bool(library))
    # A context of its own, so that its types and constants are freed with it.
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if library:
            _name_apart(module, target, library)
        passes = binding.create_new_module_pass_manager()
        for name in _PASSES:
            getattr(passes, f"add_{name}_pass")()
        with binding.create_pass_builder(machine, binding.PipelineTuningOptions(1)) as builder:
            passes.run(module, builder)
            passes.close()
        return machine.emit_object(module)
