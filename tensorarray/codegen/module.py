"""Writes a graph as a module, with its weights and the description of its inputs and outputs."""

from __future__ import annotations

import re
import textwrap

from ..errors import ModelError
from ..graph.ir import Graph, Value
from ..graph.names import Namespace, hint_for
from ..graph.passes import finalize
from ..graph.types import dtype_name
from ..runtime.program import Port, Program
from ..shape import without_symbols
from .function import FunctionWriter, indented

RESERVED = ("np", "rt", "w", "TensorArray", "unstack", "split", "forward", "prepare")


def generate(graph: Graph, *, jit: bool, fold: bool = True) -> Program:
    """Return the program that computes a simplified graph."""
    if missing := graph.unsupported(reasons=True):
        raise ModelError(
            f"the model needs ops that are not supported: {', '.join(map(ascii, missing))}.\n"
            "  Choose inputs and outputs that avoid them; `inspect --graph` shows where they are."
        )
    graph = finalize(graph, fold=fold)
    body = graph.body
    namespace, weight_names = Namespace(RESERVED), Namespace()
    names = {value: namespace.claim(hint_for(value)) for value in body.parameters}
    signature = ", ".join(["w", *names.values()])
    weights = {}
    for node in body.nodes:
        if node.op.name == "constant" and node.output.rank:
            name = weight_names.claim(hint_for(node.output))
            names[node.output], weights[name] = f"w.{name}", node.output.constant
    lines = list(FunctionWriter(body, namespace, names).lines())
    takes, gives = (", ".join(str(v.type) for v in vs) for vs in (body.parameters, body.results))
    summary = f'"""({takes}) -> {gives}"""'
    docstring = textwrap.wrap(summary, 96, break_long_words=False, break_on_hyphens=False)
    code = "\n".join([f"def forward({signature}):", *indented([*docstring, *lines])])
    used = set(re.findall(r"\bw\.(\w+)", code))
    return Program(
        source=_header(code) + code + "\n",
        weights={name: data for name, data in weights.items() if name in used and data is not None},
        inputs=tuple(map(_port, graph.inputs, body.parameters)),
        outputs=tuple(map(_port, graph.outputs, body.results)),
        state=tuple(graph.state.values()),
    )


def _header(code: str) -> str:
    library = [
        name
        for name in ("TensorArray", "split", "unstack")
        if re.search(rf"(?<![\w.]){name}\(", code)
    ]
    lines = [
        '"""Converted by tensorarray. `forward` takes the weights, the inputs and any state."""',
        "",
    ]
    lines += ["import numpy as np", ""] if "np." in code else []
    lines += [f"from tensorarray import {', '.join(library)}"] if library else []
    lines += ["from tensorarray import runtime as rt"] if "rt." in code else []
    return "\n".join(lines).rstrip() + "\n\n\n"


def _port(name: str, value: Value) -> Port:
    shape = without_symbols(value.shape)
    return Port(name, dtype_name(value.dtype), shape, "array" if value.is_array else "tensor")
