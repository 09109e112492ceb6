"""Sequences, which become tensor arrays."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

from ....base.dtypes import FLOAT32
from ....base.errors import DTypeError, ShapeError
from ....graph.ir import Value
from ....graph.ops.arrays import array_type
from ....graph.ops.rules import with_dim
from ...table import OpTable
from ..call import Call
from ..optionals import unwrap
from .control import collectors, common_length, require_outputs

op = OpTable()

op("SequenceEmpty")(lambda c: c("new_array", 0, dtype=c.dtype("dtype", FLOAT32)))
op("SequenceLength")(lambda c, array: c("size", array))


@op("SequenceConstruct")
def _construct(c: Call, *elements: Value) -> Value:
    return reduce(partial(c, "append"), elements, c("new_array", 0, dtype=elements[0].dtype))


def _position(c: Call, array: Value, position: Value) -> Value:
    return c.from_front(c.scalar(position), c("size", array))


def _require_elements(array: Value) -> None:
    if array_type(array).size == 0:
        raise ShapeError("expected a sequence with elements, but it is empty")


@op("SequenceInsert")
def _insert(c: Call, array: Value, x: Value, position: Value | None = None) -> Value:
    if x.dtype != array.dtype:
        raise DTypeError(f"cannot insert {x.type} into {array.type}; both must have one dtype")
    size = c("size", array)
    index = size if position is None else _position(c, array, position)
    if index is size:
        return c("append", array, x)
    if index.constant is not None and index.as_dim == 0 and size.constant is None:
        return c("insert", array, index, x)
    return c.b.branch(  # Inserting may copy the array, which would make a loop quadratic.
        c("equal", index, size),
        lambda: [c("append", array, x)],
        lambda: [c("insert", array, index, x)],
    )[0]


@op("SequenceErase")
def _erase(c: Call, array: Value, position: Value | None = None) -> Value:
    if position is None or position.as_dim == -1:
        return c("pop", array)[0]
    return c("erase", array, _position(c, array, position))


@op("SequenceAt")
def _at(c: Call, array: Value, position: Value) -> Value:
    _require_elements(array)
    return c("read", array, _position(c, array, position))


@op("ConcatFromSequence")
def _concat(c: Call, array: Value) -> Value:
    _require_elements(array)
    message = "ConcatFromSequence needs at least one element, but the sequence is empty"
    c("assert", c("greater", c("size", array), 0), message=message)
    axis, shape = c["axis"], array.shape
    if c["new_axis"]:
        return c("stack_array", array, axis=axis)
    # onnxruntime skips an empty element, whatever its other dims.
    agree = shape is not None and None not in with_dim(shape, c.axis(array, axis))
    return c("concat_array" if agree else "concat_filled", array, axis=axis)


@op("SplitToSequence")
def _split(c: Call, x: Value, lengths: Value | None = None) -> Value:
    axis, keep = c.axis(x, c["axis"]), c["keepdims"]
    if lengths is None or (lengths.rank == 0 and lengths.as_dim == 1):
        # The standard ignores `keepdims` when lengths are given. But PyTorch writes `unbind` as a
        # split of 1 with keepdims=0, and the rest of its graph relies on the axis being dropped.
        keep = keep or (lengths is not None and c.producer != "pytorch")
        return c("unstack", c("expand_dims", x, axis=axis + 1) if keep else x, axis=axis)
    lengths = c.cast(lengths)
    if c.rank(lengths) == 0:
        c("assert", c("greater", lengths, 0), message="a scalar split must be positive")
        total = c.b.dim(x, axis)
        lengths = c("minimum", c("sub", total, c("range", 0, total, lengths)), lengths)
    return c("split_array", x, lengths, axis=axis)


@op("SequenceMap")
def _map(c: Call, *inputs: Value) -> list[Value]:
    graph = c["body"]
    require_outputs(c, graph, 0)
    sizes = [c("size", x) for x in inputs if x.is_array]
    steps = common_length(c, sizes, "the sequences of a SequenceMap")

    def body(step: Value, *arrays: Value) -> list[Any]:
        results = c.run(graph, [c("read", x, step) if x.is_array else x for x in inputs])
        return [True, *(c("append", a, unwrap(c.b, y)) for a, y in zip(arrays, results))]

    return c.b.loop(body, collectors(c, graph, graph.outputs, 0), trips=steps)
