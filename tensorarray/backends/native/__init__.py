"""A graph in, machine code out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...base.errors import ModelError
from ...deploy.machine_code import MachineCode, Target, Twin
from ...graph.ir import Graph
from ...graph.types import dtype_name
from ...kernels.internals import converting
from ...kernels.objects import archive
from ...loops.expressions import term_scope
from ...lowering.walk import Lowered, lower
from ...targets import supported_targets
from ...transforms.data_sizes import node_sized_by_data
from .bounds import most_slot_bytes
from .compiler import Compiler
from .module import SUPPORT, ModuleText
from .nests import Nests
from .units import Units


def compile_graph(
    graph: Graph,
    targets: Sequence[Target],
    weight_name: Callable[[np.ndarray], str],
    *,
    apart: bool,
    timed: bool,
    library: str | None,
) -> tuple[list[MachineCode], dict[str, set[str]]]:
    """Return an optimised graph's code for each target, and the ops that NumPy runs, by reason.

    With `apart`, no two buffers share memory, which lets a test put guard pages around each.
    With `timed`, the code counts the time that each node takes. With `library`, it is for an
    exported library of that name.
    """
    codes = []
    with converting, Compiler(library) as compiler:  # A fork waits for that lock.
        for target in targets:
            with term_scope():
                nests = Nests(Units(partial(compiler.submit, target), SUPPORT), target)
                lowered = lower(graph, target, nests.function_of)
                module = ModuleText(lowered, nests, target, apart=apart, timed=timed)
            codes.append(_described(lowered, module, target, weight_name))
    codes = [replace(x, code=archive(compiler.objects(t))) for x, t in zip(codes, targets)]
    return codes, lowered.on_host


def compile_with_twin(
    graph: Graph, target: Target, weight_name: Callable[[np.ndarray], str], library: str
) -> tuple[MachineCode, Twin, dict[str, set[str]]]:
    """For a target with no system. Only the twin packs weights, so that they can lie in flash."""
    if not supported_targets():
        raise ModelError(f"export for {target.name} runs code here, but there is none for this CPU")
    codes = []
    with converting, term_scope():
        lowered = lower(graph, target, lambda _: None)
        for own, name in ((target, library), (supported_targets()[0], None)):
            with Compiler(name) as compiler:
                nests = Nests(Units(partial(compiler.submit, own), SUPPORT), own)
                module = ModuleText(lowered, nests, own, apart=False, timed=False)
            code = _described(lowered, module, own, weight_name)
            codes.append(replace(code, code=archive(compiler.objects(own))))
        slot_bytes = most_slot_bytes(lowered.body, module.plan, only_fixed=bool(graph.stream))
    origin = node.origin if (node := node_sized_by_data(graph)) else None
    return codes[0], Twin(codes[1], slot_bytes, origin), lowered.on_host


def _described(
    lowered: Lowered, module: ModuleText, target: Target, weight_name: Callable[[np.ndarray], str]
) -> MachineCode:
    return MachineCode(
        target=target.name,
        code=b"",
        frame_bytes=module.frame_bytes,
        variables_start=module.variables_start,
        clocks=tuple(module.clocks.items()),
        partners=tuple(module.plan.partners),
        prepared_bytes=module.plan.prepared_bytes,
        regions={name: (module.offsets[name], count) for name, count in module.counts.items()},
        inputs=tuple(lowered.inputs),
        outputs=tuple(lowered.outputs),
        constants=tuple((weight_name(x), dtype_name(x.dtype), x.shape) for x in module.constants),
        objects=tuple((number, weight_name(x)) for number, x in lowered.objects.items()),
        steps=tuple(lowered.steps),
        faults=tuple(lowered.faults),
        weight_count=len(lowered.weights),
    )
