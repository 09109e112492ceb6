"""Runs a function in JAX itself, to check a conversion against."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...graph.ir import Graph
from ..checking.dependence import open_loops
from ..original import Capture, Mismatch, Named, Original, Timing
from ..request import Request
from ..snapshot import Saved, Undo, package_of
from .call import is_key
from .function import Function, outputs_of
from .importer import read

_QUICKLY = {"xla_backend_optimization_level": 0}


def captures(source: Any, request: Request) -> Iterator[Capture]:
    restore = Undo(source, _save).restore
    try:
        graph = read(source, request)
    finally:
        restore()  # Tracing runs the function, which may keep a count or a tracer.
    yield Capture(graph, partial(_original, source, request, graph), is_live=True)


def compiled(source: Any, request: Request) -> Original:
    function = Function(source, request)
    jitted, variables = jax.jit(function), dict(function.variables)

    def run(given: Named) -> Named:
        result, after = jitted(variables, *(given[leaf.name] for leaf in function.inputs))
        variables.update(after)
        return _named(result)

    return Original(run, partial(variables.update, function.variables))


def _original(source: Any, request: Request, graph: Graph, timing: Timing | None) -> Original:
    if timing:
        return compiled(source, request)
    caller = _Caller(source, Function(source, request), graph)
    return Original(caller.run, caller.restore)


class _Caller:
    """Runs the function's own Python at each call, so that state which it keeps there shows.

    An eager call compiles each op anew for each shape, which is slow. So a call is traced at its
    real shapes and compiled whole, until the function turns out to keep arrays.
    """

    def __init__(self, source: Any, function: Function, graph: Graph) -> None:
        self._source, self._function, self._outputs = source, function, graph.outputs
        self._undo = Undo(source, _save).restore
        self._has_open_loops = bool(open_loops(graph))  # If compiled, one cannot be interrupted.
        self._is_eager = self._has_open_loops or bool(graph.state)
        self._traced_calls: list[list[Any]] = []
        self._compiled: dict[str, Callable[..., Any]] = {}

    def restore(self) -> None:
        self._traced_calls.clear()
        self._undo()

    def run(self, given: Named) -> Named:
        tensors = [jnp.array(given[leaf.name]) for leaf in self._function.inputs]
        results = _named(self._eagerly(tensors) if self._is_eager else self._traced(tensors))
        if missing := [name for name in self._outputs if name not in results]:
            raise Mismatch(f"the source gives no output {missing[0]!r}")
        return results

    def _call(self, *tensors: Any) -> Any:
        positional, named = self._function.arguments(*tensors)
        return self._source(*positional, **named)

    def _eagerly(self, tensors: list[Any]) -> Any:
        with jax.disable_jit() if self._has_open_loops else nullcontext():
            return self._call(*tensors)

    def _traced(self, tensors: list[Any]) -> Any:
        try:  # JAX remembers traces by function, so each call has a new one.
            traced, shapes = jax.make_jaxpr(lambda *x: self._call(*x), return_shape=True)(*tensors)
            if (text := str(traced.jaxpr)) not in self._compiled:
                run = partial(jax.core.eval_jaxpr, traced.jaxpr)
                self._compiled[text] = jax.jit(run, compiler_options=_QUICKLY)
            leaves = self._compiled[text](traced.consts, *tensors)
        except Exception:  # It may have met a tracer that an earlier call left.
            earlier = list(self._traced_calls)
            self.restore()
            *_, result = map(self._eagerly, [*earlier, tensors])
            self._is_eager = True
            return result
        self._traced_calls.append(tensors)
        return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


def _named(result: Any) -> Named:
    """Tracing gives JAX's dtypes to the numbers and NumPy arrays that are returned."""

    def plain(x: Any) -> Any:
        return np.asarray(jax.random.key_data(x) if is_key(x) else x)

    leaves = (x if isinstance(x, jax.Array) else jnp.asarray(x) for x in jax.tree.leaves(result))
    return {output.name: plain(x) for output, x in zip(outputs_of(result), leaves)}


def _save(item: Any) -> Saved | None:
    if package_of(item) not in ("jax", "jaxlib") or issubclass(type(item), partial):
        return None
    if type(item).__name__ == "Ref":  # A mutable array.
        return Saved(partial(item.__setitem__, ..., item[...]))
    return Saved(parts=[getattr(item, "__wrapped__", None)])
