"""The translation of each op, by family. The in-place and `out=` forms are derived here."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ....base.errors import DTypeError
from ....base.shape import merge, same_shape
from ....graph.ir import Value
from ...imperative.values import Choice, Dict, List, Number, Rows, Tensor, View
from ...table import Entry, OpTable
from ...unsupported import Unsupported
from ..call import Call
from ..dtypes import category
from ..nodes import SourceNode
from . import (
    activations,
    arithmetic,
    attention,
    creation,
    dicts,
    fourier,
    indexing,
    joining,
    layout,
    linalg,
    lists,
    logic,
    norms,
    primitives,
    quantized,
    recurrent,
    reductions,
    sets,
    solving,
    upsampling,
    windows,
)
from .arguments import translated


def _qualified(*tables: OpTable) -> dict[str, Entry]:
    """Join tables. A name without a namespace is one of aten's."""
    entries = (pair for table in tables for pair in table.items())
    return {name if "::" in name else f"aten::{name}": entry for name, entry in entries}


_FAMILIES = (
    *(activations, arithmetic, attention, creation, fourier, indexing, joining, layout, linalg),
    *(logic, norms, primitives, quantized, recurrent, reductions, sets, solving, upsampling),
    windows,
)
_GENERAL = _qualified(*(family.op for family in _FAMILIES))
_LAYOUT = _qualified(layout.op)
# Ops whose meaning depends on the type of their first argument.
_BY_RECEIVER = (
    (List, _qualified(lists.op)),
    (Dict, _qualified(dicts.op)),
    ((str, tuple), _qualified(primitives.on_constants)),
)
_NAMES = {*_GENERAL, *(name for _, table in _BY_RECEIVER for name in table)}
_AUGMENTED = {f"aten::__i{name}__": f"aten::__{name}__" for name in ("and", "or", "xor")}


def names() -> set[str]:
    return _NAMES


def _plain_form(kind: str) -> str | None:
    """Return the op whose result the in-place op `kind` stores."""
    plain = _AUGMENTED.get(kind, kind.removesuffix("_"))
    return plain if plain != kind and plain in _GENERAL else None


def is_known(kind: str) -> bool:
    return kind in _NAMES or _plain_form(kind) is not None


def _entry(node: SourceNode, items: Sequence[Any]) -> Entry | None:
    first = items[0] if items else None
    for receiver, table in _BY_RECEIVER:
        if isinstance(first, receiver) and node.kind in table:
            return table[node.kind]
    return _GENERAL.get(node.kind) or _GENERAL.get(_plain_form(node.kind) or "")


def read_items(node: SourceNode, items: Sequence[Any]) -> Sequence[Any]:
    """Return the arguments that the op looks at, and so must be told apart if they are choices."""
    entry = _entry(node, items)
    return items[: entry.reads] if entry else items[:1]


def reads_into_lists(node: SourceNode, items: Sequence[Any]) -> bool:
    entry = _entry(node, items)
    return entry is not None and not entry.raw


def apply(c: Call) -> tuple[Any, ...]:
    node, items = c.node, c.given
    entry = _entry(node, items)
    if entry is None:
        raise Unsupported(f"on a {type(items[0]).__name__.lower()}")
    if entry.raw:
        result = translated(entry, c, items)
    elif _plain_form(node.kind) in _LAYOUT:
        c.flow.rearrange(result := items[0], partial(_applied_to, c, entry), node.kind)
    else:
        result = _wrapped(_applied_to(c, entry, *items[:1]), c.b.origin)
        written = [(a.name, item) for a, item in zip(node.arguments, items) if a.is_written]
        if len(written) > 1:
            raise Unsupported("with several results given as `out`")
        for name, target in written:
            result = _stored(c, target, result, resizes=name == "out")
    return (result,) if len(node.outputs) == 1 else tuple(result or ())


def _applied_to(c: Call, entry: Entry, *first: Any) -> Any:
    c = Call(c.run, c.node, [*first, *c.given[1:]])
    return translated(entry, c, [_opened(c, item) for item in c.given])


def with_dim_chosen(c: Call) -> list[Any] | None:
    """If `dim` is known only at run time, return the arguments with a choice of axes for it."""
    node, items = c.node, c.given
    for position, (argument, dim) in enumerate(zip(node.arguments, items)):
        if argument.name == "dim" and isinstance(dim, List | Number) and not c.run.short_counters:
            dims = _opened(c, dim)
            only = dims[0] if isinstance(dims, list) and len(dims) == 1 else dims
            if not isinstance(only, Number):
                continue
            x = _opened(c, items[0])
            x = x.arrays[0] if isinstance(x, Rows) else x[0] if isinstance(x, list) else x
            count = c.rank(x) + node.kind.endswith(("::stack", "::unsqueeze"))
            axes = tuple(axis if only is dim else List((axis,)) for axis in range(max(count, 1)))
            tag = primitives.position_in(c, only.value, c.as_int(len(axes)), "the dim")
            return [*items[:position], Choice(tag, axes), *items[position + 1 :]]
    return None


def _opened(c: Call, item: Any) -> Any:
    if isinstance(item, Tensor | View | List):
        contents = c.flow.read(item)
        return [_opened(c, x) for x in contents] if isinstance(contents, tuple) else contents
    if isinstance(item, Choice):
        raise Unsupported("an item of a nested list is of different kinds on different paths")
    return item


def _wrapped(result: Any, name: str) -> Any:
    if isinstance(result, tuple | list):
        parts = tuple(_wrapped(part, name) for part in result)
        return parts if isinstance(result, tuple) else List(parts, name)
    return Tensor(result) if isinstance(result, Value) else result


def _stored(c: Call, target: Any, result: Any, *, resizes: bool) -> Any:
    if not isinstance(target, Tensor | View):
        raise Unsupported("in place on a list")
    if result is target:
        return target
    old, new = c.flow.read(target), c.flow.read(result)
    if category(new.dtype) > category(old.dtype):
        raise DTypeError(f"a result of {new.dtype} cannot be stored in a tensor of {old.dtype}")
    new = c.value(new, old.dtype)
    if not same_shape(old.shape, new.shape) and not (resizes and old.shape == (0,)):
        merge(old.shape, new.shape)
        new = c("ensure_shape", new, c("shape", old))
    c.flow.write(target, new, c.node.kind)
    return target
