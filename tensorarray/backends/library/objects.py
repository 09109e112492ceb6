"""A library's object files: the kernels with Python cut away, and the weights."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import binding

from ...kernels import prebuilt, systems
from ...kernels.binding import FAMILIES
from ...kernels.building import bitcode_of
from ...kernels.faults import RECORDS_WORDS
from ...kernels.machine import Machine
from ...kernels.objects import target_machine
from ...kernels.threads import Pool
from ...targets import ARCHITECTURE, Target
from ...targets.systems import BARE_METAL
from . import heap
from .description import Description
from .narrowing import narrowed

_WITH_HEAP = {
    "PyMem_RawMalloc": heap.take,
    "PyMem_RawCalloc": heap.take_zeroed,
    "PyMem_RawFree": heap.give,
    "NRT_MemInfo_alloc_dtor": heap.new_meminfo,
    "NRT_MemInfo_data": heap.meminfo_data,
    "NRT_MemInfo_release": heap.release_meminfo,
}
_WITHOUT_HEAP = {"PyMem_RawMalloc": "malloc", "PyMem_RawCalloc": "calloc", "PyMem_RawFree": "free"}
# The kernels are built for this machine. What stands for its instructions on another:
_X86_ONLY = {"llvm.x86.sse2.pause": "", "llvm.x86.sse.sfence": "fence seq_cst"}
_POOL = [int(k in (Pool.offsets["limit"], Pool.offsets["threads"])) for k in range(Pool.words)]
_MEMORY = f"""
@tensorarray.faults = global [{RECORDS_WORDS} x i64] zeroinitializer
@tensorarray.zeros = global [48 x i64] zeroinitializer
@tensorarray.interleaves = constant i64 0
@tensorarray.addresses = global i64 0
@tensorarray.pool = global [{Pool.words} x i64] [{", ".join(f"i64 {x}" for x in _POOL)}], align 128
define i64 @tensorarray.PyThread_get_thread_ident() {{
  ret i64 0
}}
"""


def _machine(target: Target) -> str:
    facts = {"pointer_bytes": target.pointer_bytes, "is_bare": int(target.system == BARE_METAL)}
    words = ", ".join(f"i64 {facts[name]}" for name in Machine.offsets)
    return f"@tensorarray.machine = constant [{Machine.words} x i64] [{words}]"


def _slots(modules: Iterable[str]) -> str:
    """Kernels find each other through slots, which here are filled from the start."""
    lines = []
    for family in (family for name in modules for family in FAMILIES[name]):
        symbols = [prebuilt.symbol_for(family.name, k) for k in range(family.count)]
        lines += [f"declare void @{symbol}()" for symbol in symbols]
        items = ", ".join(f"i64 ptrtoint (ptr @{symbol} to i64)" for symbol in symbols)
        lines.append(f"@tensorarray.{family.name} = constant [{family.count} x i64] [{items}]")
    return "\n".join(lines)


def _symbols(module: Any) -> list[Any]:
    return [*module.functions, *module.global_variables]


def _define(module: Any, lines: list[str]) -> None:
    module.link_in(_parsed("\n".join(lines), module))


def _parsed(text: str, like: Any) -> Any:
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = like.triple, like.data_layout
    return module


def _optimise(module: Any, machine: Any, kept: list[str]) -> None:
    for item in _symbols(module):
        if not item.is_declaration and item.name not in kept and item.linkage.name != "private":
            item.linkage = "internal"
    passes = binding.create_new_module_pass_manager()
    for name in ("global_opt", "ipsccp", "simplify_cfg", "global_dead_code_eliminate"):
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions(1)))


def runtime_object(
    description: Description, target: Target, has_arrays: bool
) -> Callable[[], bytes]:
    """Return a function that compiles it, in one call to LLVM."""
    machine = target_machine(target, is_shared=True)
    module = binding.parse_assembly(f"{description}\n{_MEMORY}\n{_machine(target)}")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    linked, wanted = list[str](), [heap.__name__]
    while wanted:
        part = binding.parse_bitcode(bitcode_of(wanted[0]))
        part.triple, part.data_layout = module.triple, module.data_layout
        module.link_in(part)
        linked.append(wanted[0])
        lacking = " ".join(x.name for x in _symbols(module) if x.is_declaration)
        wanted = [name for name in FAMILIES if name not in linked and f"{name}." in lacking]
    _define(module, [_slots(linked)])
    kept = [*description.public, *description.linked, *description.hooks]
    _replace_python(module, target, has_arrays)
    _optimise(module, machine, kept)
    if target.pointer_bytes == 4:
        module = narrowed(module, machine, target)
    for name in description.linked:
        module.get_function(name).visibility = "hidden"
    return lambda: machine.emit_object(module)


def _replace_python(module: Any, target: Target, has_arrays: bool) -> None:
    """Give each outside name its meaning in C. Numba's way to raise is never taken."""
    lines = []
    for item in _symbols(module):
        name = item.name.removeprefix("tensorarray.")
        if not item.is_declaration:
            continue
        if name in _WITH_HEAP and has_arrays:
            count = len(_WITH_HEAP[name].function(0).__annotations__) - 1
            lines.append(_calling(item.name, prebuilt.symbol_for(_WITH_HEAP[name].name, 0), count))
        elif name in _X86_ONLY and target.architecture != ARCHITECTURE:
            item.name = name.replace("llvm.", "instead.")
            lines.append(f"define void @{item.name}() {{\n{_X86_ONLY[name]}\nret void\n}}")
        elif name in _WITHOUT_HEAP:
            count = len(systems.FUNCTIONS[_WITHOUT_HEAP[name]].split())
            lines.append(_calling(item.name, systems.PREFIX + _WITHOUT_HEAP[name], count))
        elif name.removeprefix("system.") in systems.ADDRESS_SPACE:
            lines.append(systems.define(name.removeprefix("system.")))
        elif name.startswith(("Py", "_Py", "NRT_", "resolve")):
            lines.append(f"define void @{item.name}() {{\ncall void @llvm.trap()\nunreachable\n}}")
    _define(module, lines)


def _calling(name: str, callee: str, count: int) -> str:
    words = ", ".join(f"i64 %w{k}" for k in range(count))
    call = f"i64 @{callee}({words})"
    return f"declare {call}\ndefine i64 @{name}({words}) {{\n%word = call {call}\nret i64 %word\n}}"
