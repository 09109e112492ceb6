"""A graph in, a program out: readable Python, and the same as machine code."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..base.errors import ModelError
from ..base.shape import static_shape, without_symbols
from ..deploy.machine_code import MachineCode
from ..deploy.program import Port, Program
from ..graph.ir import Graph, Value
from ..graph.stored import rebuild_graph, store_graph
from ..graph.types import dtype_name
from ..lowering import is_claimed, is_native
from ..targets import TARGETS, Target, supported_targets
from ..targets.systems import BARE_METAL
from ..transforms import finalize, optimize, simplify
from ..transforms.declare import declare_arrays
from ..transforms.expansion import expand_composites
from .python import write_source
from .weights import Weights


def generate(
    graph: Graph,
    *,
    jit: bool,
    fold: bool = True,
    readable: bool = True,
    apart: bool = False,
    timed: bool = False,
    library: str | None = None,
    targets: Sequence[str | Target] | None = None,
) -> Program:
    """Return the program that computes a simplified graph, by default for this CPU.

    Unless it is to be `readable` or has no machine code, its Python is written only when wanted.
    """
    if missing := graph.unsupported(reasons=True):
        raise ModelError(
            f"the model needs ops that are not supported: {', '.join(map(ascii, missing))}.\n"
            "  Choose inputs and outputs that avoid them; `inspect --graph` shows where they are."
        )
    weights = Weights(replaceable=graph.weights)
    replaceable = {name: weights.name(x) for name, x in (graph.weights or {}).items()}
    machine, on_host, twin = list[MachineCode](), dict[str, set[str]](), None
    _make_contiguous(graph)
    stored = store_graph(graph, weights.name)
    graph = expand_composites(graph, fold=fold, claims=is_claimed)
    wanted = supported_targets()[:1] if targets is None else targets
    chosen = [TARGETS[x] if isinstance(x, str) else x for x in wanted]
    readable = readable or not (jit and chosen)
    ports = (*graph.body.parameters, *graph.body.results)
    is_settled = all(not x.is_array and static_shape(x.shape) is not None for x in ports)
    plain = graph
    if readable or not is_settled:  # What is proven about the arrays may tell more of a port.
        plain = (finalize if readable else declare_arrays)(graph, fold=fold)
    source = write_source(plain, weights) if readable else ""
    if jit and not chosen:
        message = "there is no machine code for this CPU, so the model runs as NumPy"
        warnings.warn(message, stacklevel=2)
    elif jit:
        from .native import compile_graph, compile_with_twin

        optimized = optimize(graph, is_claimed, is_native, fold=fold)
        if library and chosen[0].system == BARE_METAL:
            code, twin, on_host = compile_with_twin(optimized, chosen[0], weights.name, library)
            machine = [code]
        else:
            machine, on_host = compile_graph(
                optimized, chosen, weights.name, apart=apart, timed=timed, library=library
            )
        machine = [
            code if target.is_own else replace(code, system=target.system.name)
            for code, target in zip(machine, chosen)
        ]
    return Program(
        source=source,
        weights=weights.arrays,
        inputs=tuple(
            replace(_port(name, value), **graph.port_options.get(name, {}))
            for name, value in zip(graph.given_inputs, plain.body.parameters)
        ),
        outputs=tuple(
            replace(_port(name, value), path=graph.output_paths.get(name, ()))
            for name, value in zip(graph.outputs, plain.body.results)
        ),
        state=tuple(graph.state.values()),
        state_ports=tuple(map(_port, graph.state, plain.body.parameters[len(graph.inputs) :])),
        on_host=tuple((why, tuple(sorted(on_host[why]))) for why in sorted(on_host)),
        machine=tuple(machine),
        graph=stored,
        stream=graph.stream,
        replaceable=None if graph.weights is None else replaceable,
        writer=None if readable else with_source,
        twin=twin,
    )


def _make_contiguous(graph: Graph) -> None:
    """Stored weights are contiguous, so a transposed view would keep a second copy alive."""
    for node in graph.body.nodes:
        if node.op.name == "constant":
            node.output.constant = np.asarray(node.output.constant, order="C")


def with_source(program: Program) -> Program:
    """Add the Python of a program that was generated without it."""
    stored = program.graph, program.weights, program.state
    graph = simplify(rebuild_graph(*stored, replaceable=program.replaceable))
    weights = Weights(program.weights, graph.weights)
    source = write_source(finalize(graph), weights)
    return replace(program, source=source, weights=weights.arrays, writer=None)


def _port(name: str, value: Value) -> Port:
    shape = without_symbols(value.shape)
    return Port(name, dtype_name(value.dtype), shape, "array" if value.is_array else "tensor")
