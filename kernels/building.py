"""Compiles a module's kernels into one module of LLVM's IR, which needs nothing of numba."""

from __future__ import annotations

import ctypes
import re

from llvmlite import binding

from . import prebuilt
from .binding import FAMILIES, compile_function
from .objects import target_machine
from .systems.own import own_target

# Numba's wrapper takes the GIL to report a failure, through two helpers of its own.
_GIL = """
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
define linkonce_odr void @numba_gil_ensure(ptr %state) {
  %held = call i32 @PyGILState_Ensure()
  store i32 %held, ptr %state
  ret void
}
define linkonce_odr void @numba_gil_release(ptr %state) {
  %held = load i32, ptr %state
  call void @PyGILState_Release(i32 %held)
  ret void
}
"""


def text_of(module: str, number: int, variant: int) -> str:
    """Return the IR of one kernel, in which it alone is visible."""
    family = FAMILIES[module][number]
    compiled = compile_function(family.function(variant), caches=False)
    parsed = binding.parse_assembly(compiled.inspect_llvm())
    for item in (*parsed.functions, *parsed.global_variables):
        if item.name == compiled.native_name:
            item.name = prebuilt.symbol_for(family.name, variant)
        elif not item.is_declaration:
            item.linkage = "internal"
    return _giving_a_word(str(parsed))


def _giving_a_word(text: str) -> str:
    """Numba's None is a pointer, but every caller expects a word, and WebAssembly checks that."""

    def changed(found: re.Match[str]) -> str:
        body = re.sub(r"^  ret ptr .*", "  ret i64 0", found[1], flags=re.MULTILINE)
        return f"define i64 {body}"

    return re.sub(
        r"^define (?!internal)[^@\n]*\bptr (@(?s:.*?)^})", changed, text, flags=re.MULTILINE
    )


def joined(texts: list[str]) -> binding.ModuleRef:
    whole = binding.parse_assembly(texts[0])
    for text in (*texts[1:], _GIL):
        whole.link_in(binding.parse_assembly(text))
    passes = binding.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    tuning = binding.PipelineTuningOptions()
    passes.run(whole, binding.create_pass_builder(target_machine(own_target()), tuning))
    needed = [function.name for function in whole.functions if function.is_declaration]
    # Loading would abort on a symbol that only numba has. It comes with code that may raise.
    if missing := [x for x in needed if "llvm." not in x and not hasattr(ctypes.pythonapi, x)]:
        users = [f.name for f in whole.functions if not f.is_declaration and missing[0] in str(f)]
        raise RuntimeError(f"the kernels {users} need {missing}, which only numba has")
    return whole


def kernels_of(module: str) -> list[tuple[str, int, int]]:
    families = enumerate(FAMILIES[module])
    return [(module, number, k) for number, family in families for k in range(family.count)]


def bitcode_of(module: str) -> bytes:
    if (path := prebuilt.path_for(module)).is_file():
        return path.read_bytes()
    return joined([text_of(*kernel) for kernel in kernels_of(module)]).as_bitcode()
