"""Runs a function in JAX itself, to check a conversion against."""

from __future__ import annotations

from collections.abc import Iterator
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
from ..undo import Saved, package_of, snapshot
from .call import is_key
from .function import Function, outputs_of
from .importer import read


def captures(source: Any, request: Request) -> Iterator[Capture]:
    restore = snapshot(source, _save)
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
    """The judge is not compiled, since that would lose the same state as tracing does."""
    if timing:
        return compiled(source, request)
    function = Function(source, request)
    # A compiled loop cannot be interrupted.
    mode = jax.disable_jit if open_loops(graph) else nullcontext

    def run(given: Named) -> Named:
        args, named = function.arguments(*(jnp.array(given[x.name]) for x in function.inputs))
        with mode():
            results = _named(source(*args, **named))
        if missing := [name for name in graph.outputs if name not in results]:
            raise Mismatch(f"the source gives no output {missing[0]!r}")
        return results

    return Original(run, snapshot(source, _save))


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
