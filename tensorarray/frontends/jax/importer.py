"""From a JAX function and a request to a graph, or to JAX's own answers."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from ...base.errors import ModelError
from ...graph.builder import Builder
from ...graph.ir import Graph, Value
from ...graph.types import TensorType
from ..request import Request
from ..results import chosen
from .function import Function, outputs_of
from .sizes import Sizes
from .tracing import Trace, free_axes, readable, traces
from .translator import Translator


def read(source: Any, request: Request) -> Graph:
    function = Function(source, request)
    cases = traces(function)
    b = Builder(function.name, fold=request.fold, replaceable=request.replaceable)
    traced = cases[0]
    inputs = {
        leaf.name: b.input(leaf.name, TensorType(np.dtype(aval.dtype), leaf.shape))
        for leaf, aval in zip(function.inputs, traced.jaxpr.in_avals[len(function.variables) :])
    }
    try:
        values = _translate(b, cases, function, inputs)
    except RecursionError:
        raise ModelError("the function's calls, loops and branches nest too deeply") from None
    outputs = outputs_of(traced.result)
    results = {output.name: value for output, value in zip(outputs, values, strict=True)}
    graph = b.finish(chosen(results, request))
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
    b: Builder, cases: list[Trace], function: Function, inputs: dict[str, Value]
) -> list[Value]:
    """A variable that a call changes is state, and any other is a weight."""
    axes = reversed(free_axes(function).items())
    size = Sizes(b, {name: b.dim(inputs[axis.input], axis.position) for axis, name in axes})
    variables = function.variables
    translator, names, held = Translator(b, size), sorted(variables), []
    count = len(cases[0].jaxpr.out_avals) - len(names)
    for position, name in enumerate(names):
        before = cases[0].jaxpr.in_avals[position]
        value, is_changed = translator.constant(variables[name], before, name), False
        for jaxpr in (case.jaxpr.jaxpr for case in cases):
            after = jaxpr.outvars[count + position]
            is_changed |= after is not jaxpr.invars[position]
            if (before.dtype, before.shape) != (after.aval.dtype, after.aval.shape):
                raise ModelError(
                    f"a call changes the variable {name!r} from {before.str_short()} to "
                    f"{after.aval.str_short()}; create it with the type that it keeps"
                )
        is_state = is_changed and b.fix(value) is not None
        held.append(b.state(name, np.asarray(value.constant)) if is_state else value)
    kept = [name for name in names if name in b.cells]

    def run(number: int) -> list[Value]:
        with b.at("inputs"):
            given = _checked(b, cases[number], size, inputs)
        results = translator.run(cases[number].jaxpr, [*held, *given], str(number or ""))
        return [*results[:count], *(results[count + names.index(name)] for name in kept)]

    def choose(number: int) -> list[Value]:
        tests = [b("equal", *map(size.parse, pair)) for pair in cases[number].equal]
        if not tests:
            return run(number)
        holds = reduce(partial(b, "and"), tests)
        return b.branch(holds, lambda: run(number), lambda: choose(number - 1))

    results = choose(len(cases) - 1)
    b.cells.update(zip(kept, results[count:]))
    return results[:count]


def _checked(b: Builder, traced: Trace, size: Sizes, inputs: dict[str, Value]) -> list[Value]:
    """Check all that the trace assumes of the free dims, and give equal ones a single symbol."""

    def require(condition: Value, rule: str) -> None:
        b("assert", condition, message=f"the inputs must have {rule}")

    for axis, name in traced.variables.items():
        length, own = b.dim(inputs[axis.input], axis.position), readable(name, {axis: name})
        if (first := readable(name, traced.variables)) != own:
            first_axis = next(x for x, other in traced.variables.items() if other == name)
            same = b("equal", length, b.dim(inputs[first_axis.input], first_axis.position))
            require(same, f"{own} == {first}")
        else:
            require(b("greater", length, 0), f"{own} >= 1, as JAX assumes of a free dim")
    rules = [("greater_equal", ">=", *x[:2]) for x in traced.bounds]
    for op, sign, left, right in [*rules, *(("not_equal", "!=", *x) for x in traced.unequal)]:
        rule = readable(f"{left} {sign} {right}", traced.variables)
        require(
            b(op, size.parse(left), size.parse(right)),
            f"{rule}, which JAX needed to trace the function. For another size, pin that dim",
        )
    avals = traced.jaxpr.in_avals[len(traced.jaxpr.in_avals) - len(inputs) :]
    pairs = zip(inputs.values(), avals)
    return [b("ensure_shape", x, list(map(size, aval.shape))) for x, aval in pairs]
