"""Indexing and slicing by scalars."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

from ...base.errors import ShapeError
from ...base.limits import MAX_DIM
from ...base.shape import Dim, dim_of, same_dim
from ...base.symbols import Formula, is_size, positive
from ..emitter import Emitter
from ..ir import Axes, Node, Op, Value
from ..types import TensorType
from .rules import common_dtype, require_index, same_type, with_dim, without_cast
from .sizes import is_stacked

WHOLE = slice(None)
UPDATES = ("set_index", "scatter_nd")  # The ops that a back end may do in place.


@dataclass(frozen=True)
class Operand:
    """In an index key, stands for the node's operand at `position`."""

    position: int

    def __repr__(self) -> str:
        return f"${self.position}"


Key: TypeAlias = tuple[int | slice | Operand | EllipsisType | None, ...]


def index(b: Emitter, x: Value, key: Sequence[Any]) -> Value:
    operands, parts = _lifted(x, key)
    return b("index", *operands, key=parts)


def set_index(b: Emitter, x: Value, key: Sequence[Any], value: Value) -> Value:
    (_, *bounds), parts = _lifted(x, key)
    return b("set_index", x, value, *bounds, key=parts)


def _lifted(x: Value, key: Sequence[Any]) -> tuple[list[Value], tuple[Any, ...]]:
    """Return the operands and the key of an `index` node, which holds no values in its key."""
    operands = [x]

    def lift(part: Any) -> Any:
        if isinstance(part, slice):
            start, stop, step = lift(part.start), lift(part.stop), lift(part.step)
            if step is None or step == 1:
                far = isinstance(stop, int) and stop >= MAX_DIM
                return slice(start or None, None if far else stop)
            return slice(start, stop, step)
        if not isinstance(part, Value):
            return part if part is None or part is Ellipsis else int(part)
        require_index(part)
        if part.constant is not None:
            return part.as_dim
        operands.append(without_cast(part))
        return Operand(len(operands) - 1)

    parts = [lift(part) for part in key]
    if parts.count(Ellipsis) > 1:
        raise ShapeError("an index has more than one ellipsis")
    return operands, completed(parts, x.rank)


def completed(key: Sequence[Any], rank: int | None) -> tuple[Any, ...]:
    """Return `key` with an entry for every axis, if the rank is known."""
    if rank is None:
        return tuple(key)
    spare = rank - sum(part is not None and part is not Ellipsis for part in key)
    if spare < 0:
        raise ShapeError(f"too many indices for {rank} dimensions")
    at = key.index(Ellipsis) if Ellipsis in key else len(key)
    return (*key[:at], *[WHOLE] * spare, *key[at + 1 :])


def resolved(key: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """Return `key` with each `Operand` replaced by the item of `operands` that it stands for."""

    def resolve(part: Any) -> Any:
        if isinstance(part, slice):
            return slice(resolve(part.start), resolve(part.stop), resolve(part.step))
        return operands[part.position] if isinstance(part, Operand) else part

    return [resolve(part) for part in key]


def _slice_length(part: slice, dim: Dim) -> Dim:
    if part == WHOLE:
        return dim
    bounds = (part.start, part.stop, part.step)
    if part.step == 0:
        raise ShapeError("a slice's step cannot be 0")
    if isinstance(dim, int) and not any(isinstance(bound, Value) for bound in bounds):
        return len(range(*part.indices(dim)))
    if part.start is None and part.stop is None and part.step == -1:
        return dim
    step = 1 if part.step is None else part.step
    if dim is None or not isinstance(step, int) or step < 0:
        return None
    start, stop = _place(part.start, dim, 0), _place(part.stop, dim, dim)
    if start is None or stop is None:
        return None
    if not is_size(start) or not is_size(dim - stop):  # It may be cut short.
        return None
    return dim_of((positive(stop - start) + step - 1) // step)


def _place(bound: int | Value | None, length: Formula, default: Formula) -> Formula | None:
    """Return a slice's bound as counted from the front."""
    at = bound.as_dim if isinstance(bound, Value) else default if bound is None else bound
    return length + at if isinstance(at, int) and at < 0 else at


def _index_type(x: Value, *operands: Value, key: Key) -> TensorType:
    if x.shape is None:
        return TensorType(common_dtype(x), None)
    dims = iter(x.shape)
    shape: list[Dim] = []
    key = completed(key, x.rank)
    for part in resolved(key, (x, *operands)) if operands else key:
        dim = 1 if part is None else next(dims)
        if part is None or isinstance(part, slice):
            shape.append(1 if part is None else _slice_length(part, dim))
    return TensorType(common_dtype(x), tuple(shape))


def _simplify_index(b: Emitter, x: Value, *operands: Value, key: Key) -> Value | None:
    plain = [without_cast(operand) for operand in operands]
    if plain != list(operands) or completed(key, x.rank) != key:
        return b("index", x, *plain, key=completed(key, x.rank))
    if x.shape is None:
        return None
    if all(isinstance(part, slice) and part.step is None for part in key):
        shape = _index_type(x, *operands, key=key).shape or ()
        if all(p == WHOLE or same_dim(*dims) for p, *dims in zip(key, x.shape, shape)):
            return x
    if (first := _first_in_order(b, x, key)) is not None:
        return first
    if x.rank == 0 and key == (None,):
        return b("stack", x, axis=0)
    if is_stacked(x) and len(key) == 1 and not operands:
        values = b.scalars(x) or []
        if isinstance(key[0], slice):
            picked = values[key[0]]
            return b("stack", *picked, axis=0) if picked else b.constant([], x.dtype)
        if isinstance(key[0], int) and -len(values) <= key[0] < len(values):
            return values[key[0]]
    return None


def _first_in_order(b: Emitter, x: Value, key: Key) -> Value | None:
    """The first few of a sort need no full sort."""
    if not (sort := x.made_by("top_k")) or not x.shape or len(key) != len(x.shape):
        return None
    axis = sort.attributes["axis"] % len(key)
    count, length = getattr(key[axis], "stop", None), x.shape[axis]
    if not isinstance(count, int) or not isinstance(length, int) or not 0 < count < length:
        return None
    if key != with_dim((WHOLE,) * len(key), axis, slice(count)):
        return None
    first: Value = b("top_k", sort.inputs[0], count, **sort.attributes)[sort.outputs.index(x)]
    return first


def key_source(parts: Sequence[Any]) -> str:
    def text(part: Any) -> str:
        if not isinstance(part, slice):
            return "..." if part is Ellipsis else str(part)
        bounds = (
            (part.start, part.stop) if part.step is None else (part.start, part.stop, part.step)
        )
        return ":".join("" if bound is None else str(bound) for bound in bounds)

    parts = list(parts)
    while len(parts) > 1 and parts[-1] == WHOLE and Ellipsis not in parts:
        parts.pop()
    return ", ".join(map(text, parts)) or "()"


def _index_source(node: Node, *operands: str) -> str:
    x = operands[0] if node.inputs[0].rank else f"np.asarray({operands[0]})"
    return f"{x}[{key_source(resolved(node.attributes['key'], operands))}]"


def _set_index_source(node: Node, x: str, value: str, *bounds: str) -> str:
    key = key_source(resolved(node.attributes["key"], ("", *bounds)))
    return f"rt.set_index({x}, np.s_[{key}], {value})"


def _index_axes(node: Node, axis: int) -> Axes | None:
    key = node.attributes["key"]
    place = [k for k, part in enumerate(key) if part is None or isinstance(part, slice)][axis]
    return [sum(part is not None for part in key[:place])] if key[place] == WHOLE else None


OPS = [
    # Made by `Builder.index`. Once the rank is known, `key` has an entry for every axis.
    Op("index", "x *bounds", _index_type, _index_source, _simplify_index, axes=_index_axes),
    # A copy of `x` with `x[key] = value`. `key` and `bounds` are those of an `index` node.
    Op("set_index", "x value *bounds", same_type, _set_index_source),
]
