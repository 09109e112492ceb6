"""A graph in, machine code out."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...deploy.machine_code import MachineCode, Target
from ...graph.ir import Graph
from ...graph.types import dtype_name
from ...loops.expressions import term_scope
from ...lowering.walk import lower
from .compiler import compile_text
from .module import ModuleText


def compile_graph(
    graph: Graph,
    target: Target,
    weight_name: Callable[[np.ndarray], str],
    *,
    apart: bool,
    timed: bool,
    library: str | None,
) -> tuple[MachineCode, list[str]]:
    """Return the code of an optimised graph, and a line for each kind of work that NumPy does.

    With `apart`, no two buffers share memory, which lets a test put guard pages around each.
    With `timed`, the code counts the time that each node takes. With `library`, it is for an
    exported library of that name.
    """
    with term_scope():
        lowered = lower(graph, target)
        module = ModuleText(lowered, target, apart=apart, timed=timed)
    code = MachineCode(
        target=target.name,
        code=compile_text(str(module), target, library),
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
    )
    reasons = sorted(lowered.on_host.items())
    return code, [f"NumPy: {', '.join(sorted(ops))}, because of {why}" for why, ops in reasons]
