"""Fits a library's kernels, which were built for this machine, to one with 32-bit pointers.

They keep addresses in 64-bit words there too. Little-endian, a word is its pointer and then zeros.
"""

from __future__ import annotations

import re
from typing import Any

from llvmlite import binding

from ...targets import Target
from ...targets.systems import BARE_METAL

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
# A Cortex-M has no 64-bit atomics. Only the lock is contended, and its value fits the low half.
_ATOMICS = {
    r"load atomic (i64, ptr \S+) (?:acquire|monotonic)": r"load volatile \2",
    r"store atomic (i64 \S+ ptr \S+) release": r"call void @store_release(\2)",
    r"atomicrmw (add|or) (ptr \S+ i64 \S+) seq_cst": r"call i64 @fetch_\2(\3)",
    r"cmpxchg (ptr \S+ i64 \S+ i64 \S+) seq_cst": r"call {i64, i1} @compare_and_swap(\2)",
}
_PLAIN_ATOMICS = """
define internal void @store_release(i64 %value, ptr %at) nounwind {
  fence release
  store volatile i64 %value, ptr %at
  ret void
}
define internal {i64, i1} @compare_and_swap(ptr %at, i64 %expected, i64 %value) nounwind {
  %old = load volatile i64, ptr %at
  %is_same = icmp eq i64 %old, %expected
  br i1 %is_same, label %low, label %done
low:
  %wanted = trunc i64 %expected to i32
  %half = trunc i64 %value to i32
  %outcome = cmpxchg ptr %at, i32 %wanted, i32 %half seq_cst seq_cst
  %has_won = extractvalue {i32, i1} %outcome, 1
  br i1 %has_won, label %whole, label %done
whole:
  store volatile i64 %value, ptr %at
  br label %done
done:
  %is_swapped = phi i1 [false, %0], [false, %low], [true, %whole]
  %first = insertvalue {i64, i1} poison, i64 %old, 0
  %both = insertvalue {i64, i1} %first, i1 %is_swapped, 1
  ret {i64, i1} %both
}
""" + "".join(
    f"""define internal i64 @fetch_{op}(ptr %at, i64 %amount) nounwind {{
  %old = load i64, ptr %at
  %new = {op} i64 %old, %amount
  store i64 %new, ptr %at
  ret i64 %old
}}
"""
    for op in ("add", "or")
)


def _in_halves(table: re.Match[str]) -> str:
    """No object file can hold an address in a word that is wider than a pointer."""
    items = _ITEM.findall(table[2] or table[3])
    kinds = ", ".join("ptr, i32" if address else "i64" for address, _ in items)
    values = ", ".join(f"{address}, i32 0" if address else f"i64 {x}" for address, x in items)
    aligned = "" if table.string.startswith(", align", table.end()) else ", align 8"
    return f"{table[1]}<{{{kinds}}}> <{{{values}}}>{aligned}"


def _without_wide_atomics(text: str) -> str:
    for pattern, plain in _ATOMICS.items():
        text = re.sub(f"^(  (?:%\\S+ = )?){pattern}.*", rf"\1{plain}", text, flags=re.MULTILINE)
    return text + _PLAIN_ATOMICS


def narrowed(module: Any, machine: Any, target: Target) -> Any:
    passes = binding.create_new_module_pass_manager()
    for name in _PASSES * 2:
        getattr(passes, f"add_{name}_pass")()
    is_bare = target.system == BARE_METAL
    for function in module.functions:
        if is_bare and not function.is_declaration:
            function.add_function_attribute("minsize")
        function.add_function_attribute("nounwind")  # Or 32-bit ARM would need an unwinder.
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions(1)))
    text = _TABLE.sub(_in_halves, str(module))
    return binding.parse_assembly(_without_wide_atomics(text) if is_bare else text)
