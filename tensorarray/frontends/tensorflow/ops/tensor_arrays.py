"""TensorArray and Stack ops, whose arrays are resources that change in place.

An array's contents live in the builder's cell for its handle. Nodes are translated in an order that
respects data and control edges, so the `flow` tensors carry nothing and are all one constant.
"""

from __future__ import annotations

from typing import Any

from ....base.dtypes import FLOAT32, INT32
from ....base.errors import ModelError
from ....graph.ir import Value
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from ..resources import ArrayHandle, GradientHandle
from .lists import concatenated

op = OpTable()
Handle = ArrayHandle | GradientHandle


def _versions(name: str) -> str:
    return f"TensorArray{name} TensorArray{name}V2 TensorArray{name}V3"


def _flow(c: Call) -> Value:
    return c.b.constant(0, FLOAT32)


def _held(c: Call, handle: Any) -> Value:
    if not isinstance(handle, Handle) or handle not in c.b.cells:
        raise ModelError(
            f"cannot tell which array node {c.b.origin!r} acts on, or in which order: "
            "its handle is computed at run time, or has left the loop that made it"
        )
    return c.b.cells[handle]


def _contents(c: Call, handle: Handle) -> Value:
    """Return all the elements. A gradient has zeros, shaped as in its forward array, for holes."""
    array = _held(c, handle)
    if isinstance(handle, ArrayHandle):
        return array
    forward = _held(c, handle.forward)
    if handle.prefix:

        def body(index: Value, filled: Value) -> list[Any]:
            return [True, c("append", filled, _read(c, handle, index, _flow(c)))]

        return c.b.loop(body, [c("new_array", 0, dtype=array.dtype)], trips=c("size", forward))[0]
    return c("add_arrays", c("resize", array, c("size", forward)), c("zero_array", forward))


def _update(c: Call, handle: Handle, name: str, *operands: Any, **attributes: Any) -> Value:
    c.b.cells[handle] = c(name, _held(c, handle), *operands, **attributes)
    return _flow(c)


@op(_versions(""))
def _create(c: Call, size: Value) -> list[Any]:
    handle = ArrayHandle(c["dynamic_size"])
    shape = c.b.shape_of_dims(c["element_shape"])
    c.b.cells[handle] = c("new_array", c.scalar(size), shape, dtype=c["dtype"])
    for source in c.context.gradient_sources:  # A gradient loop finds them already there.
        with c.b.at(f"{c.b.origin}@{source}"):
            c.b.cells[GradientHandle(handle, source)] = c("new_array", 0, dtype=c["dtype"])
    return [handle, _flow(c)]


@op(f"{_versions('Grad')} TensorArrayGradWithShape")
def _gradient(c: Call, handle: Handle, _flow_in: Value, prefix: Value | None = None) -> list[Any]:
    _held(c, handle)
    if isinstance(handle, GradientHandle):
        raise Unsupported("the gradient of a gradient array")
    return [GradientHandle(handle, c["source"], prefix and c.cast(prefix)), _flow(c)]


@op(_versions("Write"))
def _write(c: Call, handle: Handle, index: Value, value: Value, _flow_in: Value) -> Value:
    index = c.scalar(index)
    if isinstance(handle, GradientHandle):
        return _update(c, handle, "accumulate", c.vector(index), c.expand(value, 0))
    _held(c, handle)
    return _update(c, handle, "write", index, value, grow=handle.grows)


@op(_versions("Scatter"))
def _scatter(c: Call, handle: Handle, indices: Value, value: Value, _flow_in: Value) -> Value:
    if isinstance(handle, GradientHandle):
        return _update(c, handle, "accumulate", indices, value)
    _held(c, handle)
    return _update(c, handle, "scatter", indices, value, grow=handle.grows)


@op("TensorArrayUnpack")
def _unpack(c: Call, handle: Handle, value: Value, flow: Value) -> Value:
    return _scatter(c, handle, c.arange(c.b.dim(value, 0)), value, flow)


@op(_versions("Split"))
def _split(c: Call, handle: Handle, value: Value, lengths: Value, _flow_in: Value) -> Value:
    size = c("size", _held(c, handle))
    if isinstance(handle, GradientHandle):
        pieces = c("split_array", value, lengths, axis=0)
        _update(c, handle, "resize", c("size", pieces))
        return _update(c, handle, "add_arrays", pieces)
    fits = c("less_equal" if handle.grows else "equal", size, c.b.dim(lengths, 0))
    c("assert", fits, message=f"{c.b.origin!r} must give one piece to each slot of its array")
    with c.b.at(min(_held(c, handle).type.origins)):  # type: ignore[union-attr]
        c.b.cells[handle] = c("split_array", value, lengths, axis=0)
    return _flow(c)


@op(_versions("Read"))
def _read(c: Call, handle: Handle, index: Value, _flow_in: Value) -> Value:
    array, index = _held(c, handle), c.scalar(index)
    if isinstance(handle, ArrayHandle):
        return c("read", array, index)
    shape = c("shape", c("read", _held(c, handle.forward), index))
    shape = c("concat", handle.prefix, shape, axis=0) if handle.prefix else shape
    return c("read_or", array, index, c("fill", shape, c.like(array, 0)))


@op(_versions("Gather"))
def _gather(c: Call, handle: Handle, indices: Value, _flow_in: Value) -> Value:
    return c("gather", _contents(c, handle), indices, c.b.shape_of_dims(c["element_shape"]))


@op("TensorArrayPack")
def _pack(c: Call, handle: Handle, _flow_in: Value) -> Value:
    return c("stack_array", _contents(c, handle), c.b.shape_of_dims(c["element_shape"]), axis=0)


@op(_versions("Concat"))
def _concat(c: Call, handle: Handle, _flow_in: Value) -> list[Value]:
    rest = c["element_shape_except0"]
    shape = c.b.shape_of_dims(None if rest is None else (None, *rest))
    return concatenated(c, _contents(c, handle), shape)


@op(_versions("Size"))
def _size(c: Call, handle: Handle, _flow_in: Value) -> Value:
    array = _held(c, handle.forward if isinstance(handle, GradientHandle) else handle)
    return c.cast(c("size", array), INT32)


op(f"{_versions('Close')} StackClose StackCloseV2")(lambda c, handle: None)


@op("Stack StackV2")
def _stack(c: Call, _limit: Value | None = None) -> ArrayHandle:
    handle = ArrayHandle(grows=True)
    c.b.cells[handle] = c("new_array", 0, dtype=c["elem_type"])
    return handle


@op("StackPush StackPushV2")
def _push(c: Call, handle: ArrayHandle, value: Any) -> Any:
    if not isinstance(value, Value):
        raise Unsupported("a stack of resources")
    _update(c, handle, "append", value)
    return value


@op("StackPop StackPopV2")
def _pop(c: Call, handle: ArrayHandle) -> Value:
    c.b.cells[handle], value = c("pop", _held(c, handle))
    return value
