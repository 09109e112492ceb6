"""Tells a module's own decisions on sizes from those that PyTorch's ops make as they are traced.

The ops ask if a size is 1 to choose their results' strides, which mean nothing here.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import mock

import torch

_SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
_INTERNAL = re.compile(r"torch\.(?!nn\.)|$")  # The code that it generates is in no module.


@contextmanager
def decisions_noted() -> Iterator[list[Any]]:
    """Yield a list that gains a condition whenever a module's own code relies on one."""
    from torch.fx.experimental import _config, symbolic_shapes

    conditions = []

    def noted(condition: Any) -> bool:
        holds, frame = condition.node.bool_(), sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in ("torch", __name__):
            frame = frame.f_back
        is_own = not _INTERNAL.match(frame.f_globals.get("__name__", ""))
        if is_own and not symbolic_shapes.has_free_unbacked_symbols(condition):
            conditions.append(condition.node.expr if holds else ~condition.node.expr)
        return holds

    # Without this setting, PyTorch simplifies sizes as if none could be 0 or 1.
    exact = _config.patch(backed_size_oblivious=True)
    with exact, mock.patch.multiple(torch.SymBool, __bool__=noted, __int__=lambda x: int(bool(x))):
        yield conditions


def _nodes(program: Any) -> Iterator[Any]:
    for part in program.graph_module.modules():
        nodes = part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ()
        yield from (node for node in nodes if node.op == "call_function")


def _free_dims(node: Any) -> dict[int, Any]:
    sizes = enumerate(getattr(getattr(node, "meta", {}).get("val"), "shape", ()))
    return {axis: x for axis, x in sizes if isinstance(x, torch.SymInt)}


def squeezed_sizes(program: Any) -> list[Any]:
    """Return the conditions under which each `squeeze` gives the rank that later code has seen."""
    from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

    conditions = []
    for node in _nodes(program):
        if str(node.target).startswith(("aten.squeeze.", "aten.squeeze_.")):
            rank = node.args[0].meta["val"].dim()
            dims = (*node.args[1:], node.kwargs.get("dim", range(rank)))[0]
            axes = {dim % (rank or 1) for dim in ([dims] if isinstance(dims, int) else dims)}
            sizes = (x for axis, x in _free_dims(node.args[0]).items() if axis in axes)
            conditions += [(x != 1).node.expr for x in sizes if not free_unbacked_symbols(x)]
    return [condition for condition in conditions if condition.free_symbols]


def unread_symbols(program: Any, sizes: Any, decisions: list[Any]) -> frozenset[Any]:
    """Return the sizes that only ops have seen, each of which checks or broadcasts them itself."""
    if not all(x.free_symbols for x in decisions):  # It compared sizes that an op had made equal.
        return frozenset()
    values = (node.meta.get("val") for node in _nodes(program))
    numbers = [x.node.expr for x in values if isinstance(x, _SYMBOLIC)]
    read = (sizes.replace(symbol) for x in (*numbers, *decisions) for symbol in x.free_symbols)
    return frozenset(sizes.var_to_sources).difference(*(x.free_symbols for x in read))


def broadcast_symbols(program: Any) -> set[Any]:
    """Return the sizes that two operands of an elementwise op have. Either could be 1."""
    found = set()
    for node in _nodes(program):
        if torch.Tag.pointwise in getattr(node.target, "tags", ()):
            each = ({x.node.expr for x in _free_dims(own).values()} for own in node.all_input_nodes)
            sizes = [x for own in each for x in own]
            found |= {x for x in sizes if sizes.count(x) > 1}
    return found


def has_collapsed(sizes: Any) -> bool:
    """Whether the trace holds only where a count, such as of frames, is 1 as in the trial."""
    from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

    for condition in (guard.expr for guard in sizes.guards):
        if getattr(condition, "rel_op", "") == "==" and 1 in condition.args:
            with suppress(AttributeError, LookupError, NotImplementedError, TypeError):
                long = dict.fromkeys(condition.free_symbols, ValueRanges(2**31, 2**32))
                if not bound_sympy(condition, long).upper:
                    return True
    return False


def keep_needed_guards(program: Any, sizes: Any, decisions: list[Any]) -> None:
    """`sizes` is the `ShapeEnv` that the program was traced in."""
    from torch.fx.experimental.symbolic_shapes import ShapeGuardPythonPrinter

    sources = sizes.var_to_sources
    text = ShapeGuardPythonPrinter(sources, lambda source: source.name, sources).doprint
    idle = {text(guard.expr) for guard in sizes.guards if _only_excludes_one(guard.expr)}
    needed = (guard for guard in program._guards_code if guard not in idle)
    program._guards_code = [*needed, *map(text, decisions)]


def _only_excludes_one(condition: Any) -> bool:
    from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

    if getattr(condition, "rel_op", "") == "!=" and 1 in condition.args:
        return True
    with suppress(AttributeError, LookupError, NotImplementedError, TypeError):
        larger = dict.fromkeys(condition.free_symbols, ValueRanges(2, sys.maxsize))
        return bool(bound_sympy(condition, larger).lower)
    return False


def differs_at_one(symbol: Any, decisions: list[Any]) -> bool:
    """Whether the module's code would take another path if this size were 1."""
    with suppress(ZeroDivisionError):
        return any(str(condition.subs(symbol, 1)) == "False" for condition in decisions)
    return False
