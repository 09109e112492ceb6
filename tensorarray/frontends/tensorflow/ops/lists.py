"""TensorList ops, whose lists are values."""

from __future__ import annotations

from typing import Any

from ....base.dtypes import FLOAT32, INT32
from ....base.errors import DTypeError
from ....graph.ir import Value
from ....graph.ops.arrays import array_type
from ....graph.types import dtype_name
from ...table import OpTable
from ..call import Call
from ..protos import VARIANT
from ..resources import ListDeclaration

op = OpTable()
VECTOR = " (vector)"  # Ends the origin of an array that stands for a vector of variants.


def _declared(c: Call, array: Value, shape: Value, limit: Value | None = None) -> Value:
    limit = None if limit is None or limit.as_dim == -1 else limit
    c.context.lists[c.b.origin] = ListDeclaration(c.b.blocks[-1], shape, limit)
    return array


def _declaration(c: Call, array: Value) -> ListDeclaration | None:
    """Return how a list was created, if all that it may be agree and the values are at hand."""
    first, *others = (c.context.lists.get(name) for name in sorted(array_type(array).origins))
    if first is None or any(not other or other.shape is not first.shape for other in others):
        return None
    is_constant = all(x is None or x.made_by("constant") for x in (first.shape, first.limit))
    return first if is_constant or first.block in c.b.blocks else None


def _holds_variants(c: Call) -> bool:
    """A variant is a list, or a ragged tensor. Its type here is not the scalar that is declared."""
    return c.node.raw("element_dtype").type == VARIANT


def _own(c: Call, shape: Value) -> Value:
    return c.b.constant(-1) if _holds_variants(c) else shape


def _new(c: Call, size: Any, shape: Value, limit: Value | None = None) -> Value:
    array = c("new_array", size, _own(c, shape), dtype=c["element_dtype"])
    return _declared(c, array, shape, limit)


def _bounded(c: Call, array: Value) -> Value:
    found = _declaration(c, array)
    return c("bounded", array, found.limit) if found and found.limit else array


def _typed(c: Call, array: Value) -> Value:
    """Return the list, which must hold what the op expects."""
    own, wanted = array_type(array), c["element_dtype"]
    if own.dtype == wanted or _holds_variants(c):
        return array
    raise DTypeError(f"the op expects {dtype_name(wanted)} elements, but the list is {own}")


def _rows(c: Call, value: Value, shape: Value) -> Value:
    """Check that the rows of `value` fit an element shape."""
    dims = c.b.scalars(shape)
    return value if dims is None else c("ensure_shape", value, [-1, *dims])


def _flat(c: Call, indices: Value) -> Value:
    return indices if indices.rank == 1 else c("reshape", indices, [-1])


op("EmptyTensorList")(lambda c, shape, limit: _new(c, 0, shape, limit))
op("TensorListReserve")(lambda c, shape, size: _new(c, c.scalar(size), shape))
op("TensorListLength")(lambda c, array: c.cast(c("size", array), INT32))
op("TensorListResize")(lambda c, array, size: c("resize", array, c.scalar(size)))
op("TensorListPushBack")(lambda c, array, x: _bounded(c, c("append", _typed(c, array), x)))
op("TensorListPopBack")(lambda c, array, shape: c("pop", _typed(c, array), _own(c, shape)))


@op("TensorListFromTensor")
def _from_tensor(c: Call, value: Value, shape: Value) -> Value:
    if value.is_array:
        return value
    return _declared(c, c("unstack", _rows(c, value, shape), axis=0), shape)


@op("TensorListGetItem")
def _get_item(c: Call, array: Value, index: Value, shape: Value) -> Value:
    return c("read", _typed(c, array), c.scalar(index), _own(c, shape))


@op("TensorListSetItem")
def _set_item(c: Call, array: Value, index: Value, value: Value) -> Value:
    grow = c["resize_if_index_out_of_bounds"]
    result = c("write", _typed(c, array), c.scalar(index), value, grow=grow)
    return _bounded(c, result) if grow else result


@op("TensorListStack")
def _stack(c: Call, array: Value, shape: Value) -> Value:
    if _holds_variants(c):
        return array  # A vector of variants is kept as a list of them.
    result = c("stack_array", _typed(c, array), shape, axis=0)
    if c["num_elements"] < 0 or not result.rank:
        return result
    return c("ensure_shape", result, [c["num_elements"], *[-1] * (result.rank - 1)])


@op("TensorListGather")
def _gather(c: Call, array: Value, indices: Value, shape: Value) -> Value:
    return c("gather", _typed(c, array), _flat(c, indices), shape)


@op("TensorListScatter TensorListScatterV2")
def _scatter(
    c: Call, value: Value, indices: Value, shape: Value, size: Value | None = None
) -> Value:
    if size is None or size.as_dim == -1:
        return c("scatter", _new(c, 0, shape), _flat(c, indices), value, grow=True)
    indices = _flat(c, indices)
    if size.as_dim is None:
        needed = c("add", c("maximum", c.reduce("max", indices, 0), -1), 1)
        size = c("where", c("less", size, 0), needed, size)
    return c("scatter", _new(c, size, shape), indices, value)


@op("TensorListScatterIntoExistingList")
def _scatter_into(c: Call, array: Value, value: Value, indices: Value) -> Value:
    return _bounded(c, c("scatter", _typed(c, array), _flat(c, indices), value, grow=True))


@op("TensorListSplit")
def _split(c: Call, value: Value, shape: Value, lengths: Value) -> Value:
    return _declared(c, c("split_array", value, lengths, axis=0), shape)


def concatenated(c: Call, array: Value, shape: Value) -> list[Value]:
    return [c("concat_array", array, shape, axis=0), c("element_lengths", array, shape)]


def _any_length(c: Call, shape: Value) -> Value:
    dims = c.b.scalars(shape)
    return c("dims", -1, *dims[1:]) if dims else shape


@op("TensorListConcat")
def _concat(c: Call, array: Value) -> list[Value]:
    return concatenated(c, _typed(c, array), c.b.shape_of_dims(c["element_shape"]))


@op("TensorListConcatV2")
def _concat_v2(c: Call, array: Value, shape: Value, lengths: Value) -> list[Value]:
    array = _typed(c, array)
    if lengths.shape != (0,):
        array, shape = c("fill_holes", array, lengths, shape), _any_length(c, shape)
    return concatenated(c, array, shape)


@op("TensorListElementShape")
def _element_shape(c: Call, array: Value) -> Value:
    found = _declaration(c, array)
    if found:
        return c.cast(found.shape, c["shape_type"])
    dims = array_type(array).declared
    shape = c.b.constant(-1) if dims is None else c.vector(*map(c.b.dim_value, dims))
    return c.cast(shape, c["shape_type"])


@op("TensorListConcatLists")
def _concat_lists(c: Call, first: Value, second: Value) -> Value:
    if array_type(first).item and array_type(second).item and not c["element_dtype"].hasobject:
        return map_lists(c, first, lambda i, one: c("join_arrays", one, c("read", second, i)))
    return c("join_arrays", _typed(c, first), _typed(c, second))


@op("TensorListPushBackBatch")
def _push_back_batch(c: Call, lists: Value, rows: Value) -> Value:
    count = c("equal", c("size", lists), c.b.dim(rows, 0))
    c("assert", count, message=f"{c.b.origin!r} needs one row for each list")
    return map_lists(c, lists, lambda i, one: c("append", _typed(c, one), c.b.index(rows, i)))


def map_lists(c: Call, lists: Value, change: Any) -> Value:
    """Change each list of a vector of lists, which is kept as a list of lists."""

    def body(index: Value, done: Value) -> list[Any]:
        return [True, c("append", done, change(index, c("read", lists, index)))]

    return c.b.loop(body, [packed(c, [])], trips=c("size", lists))[0]


def packed(c: Call, items: list[Value]) -> Value:
    array = c("new_array", 0, dtype=items[0].dtype if items else FLOAT32)
    for item in items:
        array = c("append", array, item)
    return array
