"""Builds loops and branches, and finds the types that hold on every path through them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from ..base.dtypes import BOOL, INT64
from ..base.errors import ModelError
from ..base.limits import MAX_LOOP_DEPTH
from ..base.shape import total
from .emitter import Emitter
from .ir import Block, Node, Value
from .ops import OPS
from .types import ArrayType, TensorType, Type, join_types


@dataclass(frozen=True)
class _Position:
    """The key of an explicitly carried value, among the keys of cells."""

    number: int


@dataclass
class LoopMemory:
    """Where an inner loop settled last time; starting there keeps deep nesting cheap."""

    path: tuple[Hashable, ...] = ()
    visits: Counter[str] = field(default_factory=Counter)
    changing: dict[Hashable, dict[Hashable, Type]] = field(default_factory=dict)


class Tracer(Emitter, Protocol):
    """What loops and branches need of the builder besides."""

    cells: dict[Hashable, Any]
    loop_memory: LoopMemory

    def append(self, node: Node, types: Sequence[Type]) -> tuple[Value, ...]: ...
    def block(self, parameters: Sequence[Value] = ()) -> AbstractContextManager[Block]: ...


def covers(general: Type, particular: Type) -> bool:
    return join_types(general, particular) == general


def _scalar(b: Tracer, value: Any, dtype: np.dtype) -> Value:
    value = value if isinstance(value, Value) else b.constant(value)
    return b("cast", value if value.rank == 0 else b("reshape", value, ()), dtype=dtype)


def _with_cells(b: Tracer, values: Sequence[Any]) -> dict[Hashable, Any]:
    positions: dict[Hashable, Any] = {_Position(i): value for i, value in enumerate(values)}
    return positions | b.cells


def _restore(b: Tracer, bindings: dict[Hashable, Any]) -> list[Any]:
    """Put the cells among `bindings` in place and return the rest."""
    b.cells = {key: value for key, value in bindings.items() if not isinstance(key, _Position)}
    return [value for key, value in bindings.items() if isinstance(key, _Position)]


def _differs(a: Any, b: Any) -> bool:
    return a is not b and (isinstance(a, Value) or isinstance(b, Value) or a != b)


def _require_values(b: Tracer, *values: Any) -> None:
    if not all(isinstance(value, Value) for value in values):
        raise ModelError(
            f"node {b.origin!r} chooses between resources or objects at run time; "
            "only tensors and tensor arrays may change in a loop or a branch"
        )


def loop(
    b: Tracer,
    body: Callable[..., Sequence[Any]],
    initial: Sequence[Any],
    trips: Value,
    proceed: Value,
) -> list[Any]:
    memory = b.loop_memory
    if len(memory.path) >= MAX_LOOP_DEPTH:
        raise ModelError(f"loops nest deeper than the limit of {MAX_LOOP_DEPTH}")
    trips, proceed = _scalar(b, trips, INT64), _scalar(b, proceed, BOOL)
    before = _with_cells(b, initial)
    memory.visits[b.origin] += 1
    outer = memory.path, memory.visits
    memory.path += ((b.origin, memory.visits[b.origin]),)
    try:
        block, types = _settle(b, body, before)
    finally:
        memory.path, memory.visits = outer
    node = Node(OPS["loop"], (trips, proceed, *(before[key] for key in types)), {}, b.origin)
    node.blocks = (block,)
    final = [_final_type(node, position) for position in range(len(types))]
    return _restore(b, before | dict(zip(types, b.append(node, final))))


def _settle(
    b: Tracer, body: Callable[..., Sequence[Any]], before: dict[Hashable, Any]
) -> tuple[Block, dict[Hashable, Type]]:
    """Trace `body`, at first as if nothing changed, loosening types until they hold."""
    memory = b.loop_memory
    types = {
        key: _joined(before[key].type, type_)
        for key, type_ in memory.changing.get(memory.path, {}).items()
        if isinstance(before.get(key), Value)
    }
    while True:
        memory.visits = Counter()
        carried = {key: Value(type_, before[key].name) for key, type_ in types.items()}
        index = Value(TensorType(INT64, ()), "step", is_counter=True)
        with b.block([index, *carried.values()]) as block:
            proceed, *results = body(index, *_restore(b, before | carried))
            proceed = _scalar(b, proceed, BOOL)
        after = _with_cells(b, results)
        wider = {}
        for key, value in before.items():
            if key in types or _differs(value, after[key]):
                _require_values(b, value, after[key])
                wider[key] = join_types(types.get(key, value.type), after[key].type)
        if wider == types:
            block.results = [proceed, *(after[key] for key in types)]
            memory.changing[memory.path] = types
            return block, types
        types = wider


def _joined(initial: Type, remembered: Type) -> Type:
    same_kind = type(initial) is type(remembered) and initial.dtype == remembered.dtype
    return join_types(initial, remembered) if same_kind else initial


def _final_type(node: Node, position: int) -> Type:
    """An array that gains one element at each of a known number of steps has a known size."""
    trips, proceed, *initial = node.inputs
    (body,) = node.blocks
    carried, result = body.parameters[position + 1], body.results[position + 1]
    start, count = initial[position].type, trips.as_dim
    if not isinstance(carried.type, ArrayType) or not isinstance(start, ArrayType):
        return carried.type
    endless = all(
        flag.constant is not None and flag.constant for flag in (proceed, body.results[0])
    )
    step = result.made_by("append", "write")
    if not endless or not step or step.inputs[0] is not carried:
        return carried.type
    count = max(count, 0) if isinstance(count, int) else count
    if step.op.name == "append":
        return replace(carried.type, size=total([start.size, count]))
    if step.attributes.get("grow") and step.inputs[1] is body.parameters[0] and start.size == 0:
        return replace(carried.type, size=count)
    return carried.type


def branch(
    b: Tracer,
    condition: Value,
    then: Callable[[], Sequence[Any]],
    otherwise: Callable[[], Sequence[Any]],
) -> list[Any]:
    condition = _scalar(b, condition, BOOL)
    if condition.made_by("constant"):
        return list(then() if condition.constant else otherwise())
    cells = b.cells
    blocks, sides = [], []
    for side in (then, otherwise):
        b.cells = dict(cells)
        with b.block() as block:
            sides.append(_with_cells(b, side()))
        blocks.append(block)
    after = sides[0] | sides[1]
    changed = [key for key in after if _differs(sides[0].get(key), sides[1].get(key))]
    types = []
    for key in list(changed):
        first, second = sides[0].get(key), sides[1].get(key)
        given: Any = second if first is None else first
        if (first is None or second is None) and not isinstance(given, Value):
            after[key] = given
            changed.remove(key)
            continue
        pair = [
            _stand_in(b, block, given.type) if value is None else value
            for block, value in zip(blocks, (first, second))
        ]
        _require_values(b, *pair)
        types.append(join_types(pair[0].type, pair[1].type))
        for block, value in zip(blocks, pair):
            block.results.append(value)
    node = Node(OPS["if"], (condition,), {}, b.origin, blocks=tuple(blocks))
    return _restore(b, after | dict(zip(changed, b.append(node, types))))


def _stand_in(b: Tracer, side: Block, type_: Type) -> Value:
    """Make a value of `type_` for the side of a branch that leaves it undefined."""
    with b.block() as block:
        value = placeholder(b, type_)
    side.nodes += block.nodes
    return value


def placeholder(b: Emitter, type_: Type) -> Value:
    """Return zeros, or an empty array, of this type."""
    if isinstance(type_, ArrayType):
        with b.at(min(type_.origins, default=b.origin)):  # Arrays of one origin count as one.
            return b("new_array", 0, dtype=type_.dtype)
    dims = [0 if dim is None else dim for dim in type_.shape or ()]
    return b("fill", b.shape_of_dims(dims), b.constant(np.zeros((), type_.dtype)))
