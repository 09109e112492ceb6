"""Fits a library's kernels, which were built for this machine, to one with 32-bit pointers.

They keep addresses in 64-bit words there too. Little-endian, a word is its pointer and then zeros.
"""

from __future__ import annotations

import re
from typing import Any

from llvmlite import binding

from ...targets import Target

# Such machines care for size, and with these each call becomes direct and each constant is folded.
_PASSES = [
    "instruction_combine",
    "simplify_cfg",
    "ipsccp",
    "global_opt",
    "global_dead_code_eliminate",
]
_TABLE = re.compile(
    r"^(@\S+ = [a-z_ ]*)(?:\[\d+ x i64\] \[(.*ptrtoint.*)\]|(i64 ptrtoint .* to i64\)))",
    re.MULTILINE,
)
_ITEM = re.compile(r"i64 (?:ptrtoint \((ptr .*?) to i64\)|(-?\d+))")


def _in_halves(table: re.Match[str]) -> str:
    """No object file can hold an address in a word that is wider than a pointer."""
    items = _ITEM.findall(table[2] or table[3])
    kinds = ", ".join("ptr, i32" if address else "i64" for address, _ in items)
    values = ", ".join(f"{address}, i32 0" if address else f"i64 {x}" for address, x in items)
    aligned = "" if table.string.startswith(", align", table.end()) else ", align 8"
    return f"{table[1]}<{{{kinds}}}> <{{{values}}}>{aligned}"


def narrowed(module: Any, machine: Any, target: Target) -> Any:
    passes = binding.create_new_module_pass_manager()
    for name in _PASSES * 2:
        getattr(passes, f"add_{name}_pass")()
    for function in module.functions:
        function.add_function_attribute("nounwind")  # Or 32-bit ARM would need an unwinder.
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions(1)))
    return binding.parse_assembly(_TABLE.sub(_in_halves, str(module)))
