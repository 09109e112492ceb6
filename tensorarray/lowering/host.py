"""What passes between machine code and Python: inputs, outputs, and nodes that run as NumPy."""

from __future__ import annotations

from collections.abc import Sequence

from ..deploy.machine_code import HostStep, Place
from ..graph.expression import expression, tuple_source
from ..graph.ir import Node
from ..graph.types import ArrayType, Type, dtype_name
from ..loops.expressions import Buffer, as_term
from ..loops.statements import Call
from .context import Context
from .items import Array, Item, Opaque, is_opaque
from .records import describe, described, port


def place_for(n: Context, type_: Type) -> Place:
    """Return where the host puts a value of this type."""
    if is_opaque(type_.dtype):
        return Place("object", next(n.objects), "")
    if isinstance(type_, ArrayType):
        return Place("array", next(n.handles), dtype_name(type_.dtype))
    return Place("tensor", next(n.ports), dtype_name(type_.dtype))


def received(n: Context, place: Place, type_: Type) -> Item:
    if place.kind == "tensor":
        rank = None if type_.shape is None else len(type_.shape)
        return described(n, port(place.number), type_.dtype, rank)
    return Opaque(place.number) if place.kind == "object" else Array(place.number, type_.dtype)


def sent(n: Context, item: Item, reached: set[Buffer], kind: str = "tensor") -> Place:
    """Return where the host finds an item, and add its buffers to `reached`."""
    if isinstance(item, Opaque):
        return Place("object", item.number, "")
    if isinstance(item, Array):
        return Place("array", item.number, dtype_name(item.dtype))
    place = Place(kind, next(n.ports), dtype_name(item.dtype))
    reached |= describe(n, port(place.number), item)
    return place


def _call(n: Context, step: HostStep, reached: set[Buffer]) -> None:
    n.emit(Call("host", (as_term(len(n.steps)),), frozenset(reached)))
    n.steps.append(step)


def on_host(n: Context, node: Node, operands: Sequence[Item]) -> list[Item]:
    """Have the host compute a node by its NumPy form."""
    reached: set[Buffer] = set()
    given = tuple(
        sent(n, item, reached, "dims" if value.made_by("dims") else "tensor")
        for value, item in zip(node.inputs, operands)
    )
    taken = tuple(place_for(n, value.type) for value in node.outputs)
    source = expression(node, [f"_{position}" for position in range(len(given))])
    _call(n, HostStep(source if len(taken) > 1 else f"[{source}]", given, taken), reached)
    return [received(n, place, value.type) for place, value in zip(taken, node.outputs)]


def pass_objects(n: Context, holders: Sequence[Item], items: Sequence[Item]) -> None:
    reached: set[Buffer] = set()
    given, taken = (tuple(sent(n, x, reached) for x in side) for side in (items, holders))
    _call(n, HostStep(tuple_source([f"_{k}" for k in range(len(given))]), given, taken), reached)
