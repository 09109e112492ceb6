"""Ops on lists. One of known length is a tuple of items; any other is `Rows`, of tensor arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from ....base.dtypes import BOOL, INT64
from ....graph.ir import Value
from ...imperative.memory import held_by
from ...imperative.values import (
    Choice,
    GuessedList,
    LengthNeeded,
    List,
    NotConstant,
    Number,
    Raises,
    Rows,
    known,
    leaves,
    number,
)
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .primitives import from_front, position_in

op = OpTable()


def _size(c: Call, contents: Any) -> Value:
    if not isinstance(contents, Rows):
        return c.as_int(len(contents))
    cut = contents.arrays[0].made_by("unstack")
    return c.b.dim(cut.inputs[0], cut.attributes["axis"]) if cut else c("size", contents.arrays[0])


def _store(c: Call, items: List, contents: Any) -> List:
    c.flow.store(items, contents, c.node.kind)
    return items


def _each(rows: Rows, change: Callable[[Value], Value]) -> Rows:
    return Rows(rows.form, tuple(map(change, rows.arrays)))


def _read(c: Call, array: Value, position: Value) -> Value:
    if cut := array.made_by("unstack"):
        return c("take", cut.inputs[0], position, axis=cut.attributes["axis"])
    return c("read", array, position)


def _checked(items: List, contents: tuple[Any, ...], index: int) -> int:
    if not -len(contents) <= index < len(contents):
        if isinstance(items, GuessedList):
            raise LengthNeeded(items.name, max(index + 1, -index))
        raise Raises("list index out of range")
    return index % len(contents)


def _as_rows(c: Call, items: List, index: Number) -> Rows:
    """Return a list in the form that an index known only at run time needs."""
    contents = c.flow.read(items)
    if isinstance(contents, tuple) and _follows(index.value, c.run.short_counters):
        raise NotConstant("a list's index is known only at run time")
    if contents == ():
        raise Raises("list index out of range")
    return c.flow.rows(contents, items)


def _follows(index: Value, counters: set[Value]) -> bool:
    node = index.made_by("add", "sub", "mul")
    return index in counters or bool(node and any(_follows(x, counters) for x in node.inputs))


def _with_item(c: Call, items: List, rows: Rows, item: Any, how: str, *index: Value) -> None:
    if choice := next((leaf for leaf in leaves(item) if isinstance(leaf, Choice)), None):

        def case(which: int) -> tuple[()]:
            _with_item(c, items, rows, _replaced(item, choice, choice.options[which]), how, *index)
            return ()

        c.flow.switch(choice.tag, len(choice.options), case)
    else:
        _store(c, items, c.flow.with_item(rows, item, items, how, *index))


def _replaced(item: Any, old: Any, new: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(_replaced(part, old, new) for part in item)
    return new if item is old else item


@op("len", raw=True)
def length(c: Call, items: List, /) -> Any:
    return number(_size(c, c.flow.read(items)))


@op("Bool", raw=True)
def is_filled(c: Call, items: List, /) -> Any:
    return number(c("greater", _size(c, c.flow.read(items)), 0))


@op("__getitem__ select", raw=True)
def get_item(c: Call, items: List, index: Any, /) -> Any:
    contents = c.flow.read(items)
    if isinstance(contents, tuple) and isinstance(index, int):
        return contents[_checked(items, contents, index)]
    if isinstance(contents, tuple) and contents and not _fits_arrays(c, contents):
        if not _follows(index.value, c.run.short_counters):
            position = position_in(c, index.value, _size(c, contents))
            return c.flow.switch(position, len(contents), lambda i: (contents[i],))[0]
    rows = _as_rows(c, items, index)
    position = from_front(c, c.as_int(index), _size(c, rows))
    return c.flow.item(rows.form, (_read(c, array, position) for array in rows.arrays), items)


def _fits_arrays(c: Call, contents: tuple[Any, ...]) -> bool:
    try:
        return all(rank is not None for _, rank in c.flow.kinds(contents)[1])
    except NotConstant:
        return False


@op("prim::ListUnpack", raw=True)
def unpack(c: Call, items: List, /) -> Any:
    count = len(c.node.outputs)
    if isinstance(items, GuessedList):
        get_item(c, items, count - 1)
    c.require(c("equal", _size(c, c.flow.read(items)), count), f"expected a list of {count} items")
    parts = tuple(get_item(c, items, index) for index in range(count))
    return parts[0] if count == 1 else parts


@op("_set_item", raw=True, reads=2)
def set_item(c: Call, items: List, index: Any, item: Any, /) -> List:
    contents = c.flow.read(items)
    if isinstance(contents, tuple) and isinstance(index, int):
        at = _checked(items, contents, index)
        return _store(c, items, (*contents[:at], item, *contents[at + 1 :]))
    rows = _as_rows(c, items, index)
    _with_item(c, items, rows, item, "write", position_in(c, c.as_int(index), _size(c, rows)))
    return items


@op("append", raw=True, reads=1)
def append(c: Call, items: List, item: Any, /) -> List:
    contents = c.flow.read(items)
    if isinstance(contents, tuple):
        return _store(c, items, (*contents, item))
    _with_item(c, items, contents, item, "append")
    return items


@op("insert", raw=True, reads=2)
def insert(c: Call, items: List, index: Any, item: Any, /) -> None:
    contents = c.flow.read(items)
    if isinstance(contents, tuple) and (isinstance(index, int) or not contents):
        at = index if contents else 0
        _store(c, items, (*contents[:at], item, *contents[at:]))
        return
    rows = _as_rows(c, items, index)
    _with_item(c, items, rows, item, "insert", _clamped(c, index, _size(c, rows), 0))


def _clamped(c: Call, index: Any, size: Value, least: int) -> Value:
    position = from_front(c, c.as_int(index), size)
    return c("minimum", c("maximum", position, least), c("add", size, least))


@op("pop Delete", raw=True)
def pop(c: Call, items: List, index: Any, /) -> Any:
    contents = c.flow.read(items)
    if isinstance(contents, tuple) and isinstance(index, int):
        at = _checked(items, contents, index)
        item, rest = contents[at], contents[:at] + contents[at + 1 :]
        _store(c, items, rest)
    elif index == -1:
        arrays, values = zip(*(c("pop", array) for array in contents.arrays))
        item = c.flow.item(contents.form, iter(values), items)
        _store(c, items, Rows(contents.form, arrays))
    else:
        rows = _as_rows(c, items, index)
        position = position_in(c, c.as_int(index), _size(c, rows))
        item = c.flow.item(rows.form, (_read(c, x, position) for x in rows.arrays), items)
        _store(c, items, _each(rows, lambda array: c("erase", array, position)))
    return item if c.node.outputs else None


@op("clear", raw=True)
def clear(c: Call, items: List, /) -> None:
    _store(c, items, ())


def _copy_rows(c: Call, onto: Rows, rows: Rows, start: Value, count: Value, step: int) -> Rows:
    """Append `count` of `rows`, from `start` on."""

    def body(index: Value, *arrays: Value) -> list[Any]:
        at = c("add", start, c("mul", index, step))
        return [True, *(c("append", x, _read(c, y, at)) for x, y in zip(arrays, rows.arrays))]

    return Rows(rows.form, tuple(c.b.loop(body, onto.arrays, trips=count)))


def _empty_like(c: Call, rows: Rows) -> Rows:
    return c.flow.empty_rows(rows.form, list(map(held_by, rows.arrays)))


def _derived(c: Call, contents: Any, *sources: List) -> List:
    """Return a new list that holds tensors of `sources`."""
    result = List(contents, c.b.origin)
    if isinstance(contents, Rows):
        for source in sources:
            c.flow.share_items(result, source)
    return result


@op("extend add_", raw=True)
def extend(c: Call, items: List, other: List, /) -> Any:
    contents, more = c.flow.read(items), c.flow.read(other)
    if isinstance(more, tuple):
        for item in more:
            append(c, items, item)
    else:
        with c.b.at(items.name or c.b.origin):
            rows = _empty_like(c, more) if contents == () else c.flow.rows(contents, items)
        c.flow.share_items(items, other)
        _store(c, items, _copy_rows(c, rows, more, c.as_int(0), _size(c, more), 1))
    return items if c.node.outputs else None


@op("copy list", raw=True)
def copy(c: Call, items: List, /) -> List:
    return _derived(c, c.flow.read(items), items)


@op("add", raw=True)
def add(c: Call, items: List, other: List, /) -> List:
    return extend(c, copy(c, items), other)


@op("mul", raw=True)
def repeat(c: Call, items: List, count: Any, /) -> List:
    contents, result = c.flow.read(items), List((), c.b.origin)
    if isinstance(contents, tuple) and isinstance(count, int):
        return List(contents * count, c.b.origin)

    def step(_index: Value, _carried: Any) -> tuple[Value, tuple[()]]:
        extend(c, result, items)
        return c.value(True), ()

    c.flow.loop(c.as_int(count), c.value(True), (), step)
    return result


@op("slice", raw=True)
def slice_of(c: Call, items: List, /, start: Any = None, end: Any = None, step: Any = 1) -> List:
    contents, step = c.flow.read(items), known(step, "the step")
    is_known = not isinstance(start, Number) and not isinstance(end, Number)
    if isinstance(contents, tuple) and (is_known or not contents):
        return List(contents[start:end:step] if contents else (), c.b.origin)
    rows = c.flow.rows(contents, items)
    size, least = _size(c, rows), min(step, 0) and -1
    ends = [c.as_int(least), c("add", size, least)][:: 1 if step > 0 else -1]
    first, stop = (
        e if x is None else _clamped(c, x, size, least) for x, e in zip((start, end), ends)
    )
    count = c("neg", c("floor_div", c("sub", first, stop), step))
    return _derived(c, _copy_rows(c, _empty_like(c, rows), rows, first, count, step), items)


@op("reverse", raw=True)
def reverse(c: Call, items: List, /) -> None:
    _store(c, items, c.flow.read(slice_of(c, items, step=-1)))


def _numbers(c: Call, items: List) -> list[Value] | Value:
    """Return a list of numbers as scalars, or as a vector if its length is not known."""
    contents = c.flow.read(items)
    if isinstance(contents, Rows):
        if contents.form is not Number:
            raise Unsupported("on a list of tensors")
        return c("stack_array", contents.arrays[0], axis=0)
    return [c.value(item) for item in contents]


def _combined(pairwise: str, whole: str, start: Any, c: Call, items: List, /) -> Any:
    values = _numbers(c, items)
    if start is None:
        c.require(c("greater", _size(c, c.flow.read(items)), 0), "the list is empty")

    def converted(x: Value) -> Value:
        if whole in ("any", "all"):
            return c.cast(x, BOOL)
        return c.cast(x, INT64) if whole == "sum" and x.dtype == BOOL else x

    if isinstance(values, Value):
        return number(c(whole, converted(values), axes=None, keepdims=False))
    return number(reduce(partial(c, pairwise), map(converted, values))) if values else start


for _name, *_how in (
    ("prim::min", "minimum", "min", None),
    ("prim::max", "maximum", "max", None),
    ("sum", "add", "sum", 0),
    ("any", "or", "any", False),
    ("all", "and", "all", True),
):
    op(_name, raw=True)(partial(_combined, *_how))


@op("__contains__", raw=True)
def contains(c: Call, items: List, item: Any, /) -> Any:
    if type(item) is str:
        return item in c.flow.read(items)
    values = _numbers(c, items)
    if isinstance(values, Value):
        return number(c("any", c("equal", values, c.value(item)), axes=None, keepdims=False))
    tests = (c("equal", c.value(item), value) for value in values)
    return number(reduce(partial(c, "or"), tests, c.value(False)))


@op("eq ne", raw=True)
def equal(c: Call, items: List, other: List, /) -> Any:
    first, second = _numbers(c, items), _numbers(c, other)
    if isinstance(first, Value) or isinstance(second, Value):
        raise NotConstant("the length of a list is known only at run time")
    tests = (c("equal", x, y) for x, y in zip(first, second))
    same = reduce(partial(c, "and"), tests, c.value(len(first) == len(second)))
    return number(same if c.node.kind == "aten::eq" else c("not", same))


@op("count", raw=True)
def count_equal(c: Call, items: List, item: Any, /) -> Any:
    values = _numbers(c, items)
    if not isinstance(values, Value):
        values = c("stack", *values, axis=0) if values else c.b.constant([], c.value(item).dtype)
    found = c.value(c("equal", values, c.value(item)), INT64)
    return number(c("sum", found, axes=None, keepdims=False))
