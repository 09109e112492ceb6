"""Keeps what a call changes in its module for the next call.

Calls follow each other as a loop's steps do, so they are settled as a loop, and what it would carry
becomes the graph's state. A list is kept stacked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...base.errors import ModelError
from ...base.shape import without_symbols
from ...graph.builder import Builder
from ...graph.ir import Node, Value, sources
from ...graph.names import Namespace
from ...graph.ops import OPS
from ...graph.types import TensorType
from ..unsupported import UnknownRank, Unsupported
from .flow import Flow, Variables
from .values import Choice, Dict, List, Place, Tensor, leaves


def run_with_state(flow: Flow, call: Callable[[], Variables]) -> Variables:
    b = flow.b
    block, outputs = flow.attempt(call)
    if not flow.read_at_start.isdisjoint(flow.changes):
        latest = []

        def step(_index: Value, _variables: Variables) -> tuple[Value, Variables]:
            latest.append(call())
            return b.constant(True), ()

        flow.changes, flow.within_a_call = {}, False
        _, block, initial = flow.settle((), step)
        outputs = latest[-1]
        carried = zip(block.parameters[1:], initial, block.results[1:], strict=True)
        names = Namespace()
        keepers = [_keep(b, names.claim(values[0].name or "state"), *values) for values in carried]
        b.blocks[-1].nodes += block.nodes
        for keep in keepers:
            keep()
        return outputs
    b.blocks[-1].nodes += block.nodes
    return outputs


def require_inputs_kept(flow: Flow, inputs: dict[str, Any], result: Any) -> None:
    """Refuse a method that keeps something in an input, since a caller's array never changes.

    Nothing is lost if it returns the input, or only reworks its first one, as `relu_` does.
    """
    returned = list(_places(flow, result))
    for position, (name, item) in enumerate(inputs.items()):
        for place in _places(flow, item):
            if place not in flow.changes or place in returned:
                continue
            now = flow.changes[place]
            is_first = not position and item is place and isinstance(place, Tensor)
            if not is_first or not _origins(flow, now) <= _origins(flow, place.initial):
                raise ModelError(
                    f"a call changes its input {name!r} in place, which the caller would not see; "
                    "change a clone() of it, and return that if it is needed again"
                )


def _origins(flow: Flow, contents: Any) -> set[Value]:
    found = sources([contents] if isinstance(contents, Value) else [], lambda _: True)
    return set(found).intersection(flow.b.blocks[0].parameters)


def _places(flow: Flow, item: Any) -> Iterator[Place]:
    for leaf in leaves(item):
        if isinstance(leaf, Place):
            yield leaf
        if isinstance(leaf, Choice):
            yield from _places(flow, leaf.options)
        elif isinstance(leaf, List | Dict):
            yield from _places(flow, flow.peek(leaf))


def _keep(b: Builder, name: str, carried: Value, first: Value, last: Value) -> Callable[[], None]:
    """Define `carried` from a new variable, and return what stores `last` in that variable."""
    shape = without_symbols(carried.shape)
    if shape is None:
        raise UnknownRank(last)
    contents = _contents(b, first)
    if carried.is_array:
        if len({item.shape for item in contents}) > 1:
            raise Unsupported("a list that the module keeps holds tensors of different shapes")
        empty = np.zeros([0, *(dim or 0 for dim in shape)], carried.dtype)
        contents = np.stack(contents) if contents else empty
    type_ = TensorType(carried.dtype, (None, *shape) if carried.is_array else shape)
    variable = b.state(name, contents, type_)
    variable.name = carried.name or "state"
    with b.at(name):
        op, more = ("unstack", {"axis": 0}) if carried.is_array else ("ensure_shape", {})
        operands = (variable,) if carried.is_array else (variable, b.shape_of_dims(shape))
        node = Node(OPS[op], operands, more, b.origin, (carried,))
        carried.node = node
        b.blocks[-1].nodes.append(node)

    def keep() -> None:
        stacked = last.is_array and b("stack_array", last, b.shape_of_dims(shape), axis=0)
        b.cells[name] = stacked or last

    return keep


def _contents(b: Builder, value: Value) -> Any:
    """Return what a module's first state is, as an ndarray or a list of them."""
    if (contents := b.first_contents(value)) is not None:
        return contents
    if node := value.made_by("fill"):
        return np.full(_contents(b, node.inputs[0]), _contents(b, node.inputs[1]), value.dtype)
    if node := value.made_by("append"):
        return [*_contents(b, node.inputs[0]), _contents(b, node.inputs[1])]
    return []
