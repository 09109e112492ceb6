"""A graph as data: compressed JSON, which names its larger constants and does not hold them.

Only the types of the inputs and the state are stored. The others are inferred again.

A node is `[op, origin, inputs, outputs, attributes, blocks]`, and a block is `[parameters, nodes,
results]`. A value is `[number, name]` where it is made, and its number where it is read.
"""

from __future__ import annotations

import gzip
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any

import numpy as np

from ..base.dtypes import as_dtype
from ..base.shape import Symbol
from ..base.streams import Stream
from .builder import Builder
from .ir import Block, Graph, Node, Value
from .names import hint_for
from .ops.indexing import Operand
from .types import ArrayType, TensorType, Type

_INLINE_BYTES = 128  # A constant this small takes less room than its entry among the weights.
_RECORDS: dict[str, Any] = {"operand": Operand, "tensor_type": TensorType, "array_type": ArrayType}
_DECODERS: dict[str, Callable[..., Any]] = {
    **_RECORDS,
    "tuple": lambda *items: items,
    "set": lambda *items: frozenset(items),
    "dict": lambda *pairs: dict(pairs),
    "slice": slice,
    "ellipsis": lambda: ...,
    "complex": complex,
    "bytes": bytes.fromhex,
    "dtype": as_dtype,
    "array": lambda shape, dtype, data: np.ndarray(shape, dtype, data).copy(),
    "scalar": lambda array: array[()],
}


def _encoded(item: Any) -> Any:
    """What JSON lacks becomes `{kind: arguments}`, for `_DECODERS`."""

    def tagged(kind: str, *arguments: Any) -> dict[str, Any]:
        return {kind: list(map(_encoded, arguments))}

    match item:
        case np.generic() if not isinstance(item, str | bytes):
            return tagged("scalar", np.asarray(item))
        case None | int() | float() | str():
            return item
        case Symbol():
            return None
        case list():
            return list(map(_encoded, item))
        case tuple():
            return tagged("tuple", *item)
        case frozenset():
            return tagged("set", *sorted(item))
        case dict():
            return tagged("dict", *map(list, item.items()))
        case slice():
            return tagged("slice", item.start, item.stop, item.step)
        case complex():
            return tagged("complex", item.real, item.imag)
        case bytes():
            return tagged("bytes", item.hex())
        case np.dtype():
            return tagged("dtype", item.name)
        case np.ndarray() if not item.dtype.hasobject:
            return tagged("array", list(item.shape), item.dtype, item.tobytes())
    if item is ...:
        return tagged("ellipsis")
    for kind, record in _RECORDS.items():
        if type(item) is record:
            return tagged(kind, *(getattr(item, field.name) for field in fields(record)))
    raise TypeError(f"an attribute cannot be a {type(item).__name__}")


def _decoded(tagged: dict[str, Any]) -> Any:
    ((kind, arguments),) = tagged.items()
    return _DECODERS[kind](*arguments)


def store_graph(graph: Graph, weight_name: Callable[[np.ndarray, str], str]) -> bytes:
    """`weight_name(contents, hint)` keeps a constant. The state's contents are not stored."""
    numbers: dict[Value, int] = {}

    def made(values: Iterable[Value]) -> list[Any]:
        return [(numbers.setdefault(value, len(numbers)), value.name) for value in values]

    def block(x: Block) -> list[Any]:
        return [made(x.parameters), list(map(node, x.nodes)), [numbers[v] for v in x.results]]

    def node(x: Node) -> list[Any]:
        attributes = x.attributes
        if x.op.name == "constant":
            contents = x.output.constant
            assert contents is not None
            if contents.nbytes > _INLINE_BYTES or contents.dtype.hasobject:
                attributes = {"weight": weight_name(contents, hint_for(x.output))}
            else:
                attributes = {"contents": contents}
        elif x.op.name == "weight":
            attributes = {"weight": weight_name(attributes["contents"], x.output.name)}
        pairs = [(name, _encoded(item)) for name, item in attributes.items()]
        inputs = [numbers[value] for value in x.inputs]
        return [x.op.name, x.origin, inputs, made(x.outputs), pairs, list(map(block, x.blocks))]

    types = [value.type for value in graph.body.parameters]
    head = [graph.name, graph.inputs, graph.outputs, list(graph.state), types]
    whole = [*_encoded([*head, graph.port_options, graph.output_paths]), block(graph.body)]
    whole += [_encoded(asdict(graph.stream))] if graph.stream else []
    return gzip.compress(json.dumps(whole, separators=(",", ":")).encode(), 1, mtime=0)


def rebuild_graph(
    data: bytes,
    weights: Mapping[str, np.ndarray],
    state: Sequence[np.ndarray],
    input_type: Callable[[str, Type], Type] = lambda _name, type_: type_,
    replaceable: Mapping[str, str] | None = None,
) -> Graph:
    """`input_type(name, stored)` may give an input a more exact type.

    The weights become constants, unless `replaceable` gives the key of each source name.
    """
    stored = json.loads(gzip.decompress(data), object_hook=_decoded)
    name, inputs, outputs, variables, types, port_options, output_paths, body, *rest = stored
    b, values = Builder(name), dict[int, Value]()
    if replaceable is not None:
        b.weights = {name: weights[key] for name, key in replaceable.items()}

    def bind(places: list[Any], made: Sequence[Value]) -> None:
        for (number, hint), value in zip(places, made, strict=True):
            values[number], value.name = value, value.name or hint

    def block(x: list[Any], *parameters: Value) -> list[Value]:
        bind(x[0], parameters)
        for op, origin, operands, places, attributes, blocks in x[1]:
            with b.at(origin):
                made = node(op, [values[k] for k in operands], dict(attributes), blocks, places)
            bind(places, [made] if isinstance(made, Value) else made)
        return [values[number] for number in x[2]]

    def node(
        op: str, operands: list[Value], given: dict[str, Any], blocks: list[Any], places: list[Any]
    ) -> Value | Sequence[Value]:
        inner = [partial(block, x) for x in blocks]
        if op == "constant":
            contents = weights[given["weight"]] if "weight" in given else given["contents"]
            return b.constant(contents, name=places[0][1])
        if op == "weight":
            return b.weight(places[0][1], weights[given["weight"]])
        if op == "loop":
            return b.loop(inner[0], operands[2:], trips=operands[0], proceed=operands[1])
        return b.branch(operands[0], *inner) if op == "if" else b(op, *operands, **given)

    parameters = [b.input(x, input_type(x, type_)) for x, type_ in zip(inputs, types)]
    parameters += map(b.state, variables, state, types[len(inputs) :])
    results = block(body, *parameters)
    b.cells.update(zip(variables, results[len(outputs) :]))
    graph = b.finish(dict(zip(outputs, results)))
    stream = Stream(**rest[0]) if rest else None
    return replace(graph, port_options=port_options, output_paths=output_paths, stream=stream)
