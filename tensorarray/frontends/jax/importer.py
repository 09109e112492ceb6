"""From a JAX function and a request to a graph, or to JAX's own answers."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...base.errors import ModelError
from ...base.shape import Axis
from ...deploy.ports import unknown_name
from ...graph.builder import Builder
from ...graph.ir import Graph, Value
from ...graph.types import TensorType
from ..request import Request
from .function import Function, outputs_of
from .sizes import Sizes
from .tracing import Trace, readable, trace
from .translator import Translator
from .variables import Variables


def read(source: Any, request: Request) -> Graph:
    function = Function(source, request)
    traced, b = trace(function), Builder(function.name, fold=request.fold)
    inputs = {
        leaf.name: b.input(leaf.name, TensorType(np.dtype(aval.dtype), leaf.shape))
        for leaf, aval in zip(function.inputs, traced.jaxpr.in_avals[len(function.variables) :])
    }
    with b.at("inputs"):
        size = _free_dims(b, traced, inputs)
    try:
        values = _translate(b, Translator(b, size), traced.jaxpr, function.variables, inputs)
    except RecursionError:
        raise ModelError("the function's calls, loops and branches nest too deeply") from None
    outputs = outputs_of(traced.result)
    results = {output.name: value for output, value in zip(outputs, values, strict=True)}
    for name in request.outputs or ():
        if name not in results:
            raise unknown_name("output", name, results)
    graph = b.finish({name: results[name] for name in request.outputs or results})
    graph.port_options = {
        leaf.name: {"argument": leaf.argument, "path": leaf.path}
        for leaf in function.inputs
        if leaf.path
    }
    paths = [output.path for output in outputs]
    is_flat = paths == [()] or (len(paths) > 1 and paths == [(i,) for i in range(len(paths))])
    if not is_flat and not request.outputs:
        graph.output_paths = dict(outputs)
    return graph


def _translate(
    b: Builder, translator: Translator, jaxpr: Any, variables: Variables, inputs: dict[str, Value]
) -> list[Value]:
    """A variable that a call changes is state, and any other is a constant."""
    names, held = sorted(variables), []
    count = len(jaxpr.out_avals) - len(names)
    for name, before, after in zip(names, jaxpr.jaxpr.invars, jaxpr.jaxpr.outvars[count:]):
        value = translator.constant(variables[name], before.aval, name)
        if (before.aval.dtype, before.aval.shape) != (after.aval.dtype, after.aval.shape):
            raise ModelError(
                f"a call changes the variable {name!r} from {before.aval.str_short()} to "
                f"{after.aval.str_short()}; create it with the type that it keeps"
            )
        is_state = before is not after and value.constant is not None
        held.append(b.state(name, np.asarray(value.constant)) if is_state else value)
    results = translator.run(jaxpr, [*held, *inputs.values()])
    b.cells.update((name, x) for name, x in zip(names, results[count:]) if name in b.cells)
    return results[:count]


def _free_dims(b: Builder, traced: Trace, inputs: dict[str, Value]) -> Sizes:
    """Check all that the trace assumes of the free dims, and give equal ones a single symbol."""
    variables: dict[str, Value] = {}

    def require(condition: Value, rule: str) -> None:
        b("assert", condition, message=f"the inputs must have {rule}")

    for axis, name in traced.variables.items():
        length, own = b.dim(inputs[axis.input], axis.position), readable(name, {axis: name})
        if name in variables:
            first = readable(name, traced.variables)
            require(b("equal", length, variables[name]), f"{own} == {first}")
        else:
            require(b("greater", length, 0), f"{own} >= 1, as JAX assumes of a free dim")
            variables[name] = length
    size = Sizes(b, variables)
    for left, right, _ in traced.bounds:
        rule = readable(f"{left} >= {right}", traced.variables)
        require(
            b("greater_equal", size.parse(left), size.parse(right)),
            f"{rule}, which JAX needed to trace the function. For another size, pin that dim",
        )
    for name, x in inputs.items():
        own_names = (traced.variables.get(Axis(name, i)) for i in range(x.rank or 0))
        dims = [variables[v] if v else b.dim(x, i) for i, v in enumerate(own_names)]
        inputs[name] = b("ensure_shape", x, dims)
    return size
