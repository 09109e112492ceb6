"""Indexing and slicing by scalars."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...base.errors import ShapeError
from ...base.limits import MAX_DIM
from ...base.shape import Dim, Symbol, same_dim
from ..emitter import Emitter
from ..ir import Node, Op, Value
from ..types import TensorType
from .rules import Loops, Tensor, common_dtype, require_index, same_type, without_cast
from .sizes import is_stacked

_HUGE = 2**61  # Beyond any dim, and far from overflowing.
WHOLE = slice(None)
OUTSIDE = "index {} is out of range for an axis of length {}"


@dataclass(frozen=True)
class Operand:
    """In an index key, stands for the node's operand at `position`."""

    position: int

    def __repr__(self) -> str:
        return f"${self.position}"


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
    return operands, _completed(parts, x.rank)


def _completed(key: Sequence[Any], rank: int | None) -> tuple[Any, ...]:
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
    bounds = (part.start, part.stop, part.step)
    if part.step == 0:
        raise ShapeError("a slice's step cannot be 0")
    if isinstance(dim, int) and not any(isinstance(bound, Value) for bound in bounds):
        return len(range(*part.indices(dim)))
    stop = part.stop.as_dim if isinstance(part.stop, Value) else part.stop
    if part.start is None and part.step in (None, -1) and part.stop is None:
        return dim
    if part.start is None and part.step is None and isinstance(dim, Symbol):
        return dim if same_dim(stop, dim) else None
    return None


def _index_type(x: Value, *operands: Value, key: tuple[Any, ...]) -> TensorType:
    if x.shape is None:
        return TensorType(common_dtype(x), None)
    dims = iter(x.shape)
    shape: list[Dim] = []
    for part in resolved(_completed(key, x.rank), (x, *operands)):
        dim = 1 if part is None else next(dims)
        if part is None or isinstance(part, slice):
            shape.append(1 if part is None else _slice_length(part, dim))
    return TensorType(common_dtype(x), tuple(shape))


def _simplify_index(b: Emitter, x: Value, *operands: Value, key: tuple[Any, ...]) -> Value | None:
    plain = [without_cast(operand) for operand in operands]
    if plain != list(operands) or _completed(key, x.rank) != key:
        return b("index", x, *plain, key=_completed(key, x.rank))
    if x.shape is None:
        return None
    shape = _index_type(x, *operands, key=key).shape or ()
    forward = all(isinstance(part, slice) and part.step is None for part in key)
    if forward and all(p == WHOLE or same_dim(*dims) for p, *dims in zip(key, x.shape, shape)):
        return x
    if x.rank == 0 and key == (None,):
        return b("stack", x, axis=0)
    if is_stacked(x) and len(key) == 1 and not operands:
        values = b.scalars(x) or []
        if isinstance(key[0], slice):
            picked = values[key[0]]
            return b("stack", *picked, axis=0) if picked else b.constant([], x.dtype)
        return values[key[0]] if -len(values) <= key[0] < len(values) else None
    return None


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


def checked_index(n: Loops, at: Any, length: Any, wrap: bool) -> Any:
    """Return an index that is sure to lie on an axis."""
    inside = n.let(n.where(at < 0, at + length, at)) if wrap else at
    n.check(n.apply("below", inside, length), "range", OUTSIDE, at, length)
    return inside


def _span(n: Loops, part: slice, length: Any) -> tuple[Any, Any, Any]:
    """Return the first place, the step and the count of a slice, by Python's rules."""
    step = 1 if part.step is None else n.let(n.maximum(n.minimum(part.step, _HUGE), -_HUGE))
    n.check(n.not_(n.equal(step, 0)), "shape", "a slice's step cannot be 0")
    is_back = step < 0
    low, high = n.where(is_back, -1, 0), n.where(is_back, length - 1, length)

    def bound(given: Any, default: Any) -> Any:
        if given is None:
            return n.let(default)
        given = max(min(given, _HUGE), -_HUGE) if isinstance(given, int) else given
        return n.let(n.where(given < 0, n.maximum(given + length, low), n.minimum(given, high)))

    first = bound(part.start, n.where(is_back, high, low))
    gap = bound(part.stop, n.where(is_back, low, high)) - first
    gap, stride = n.where(is_back, -gap, gap), n.where(is_back, -step, step)
    return first, step, n.size(n.divide(n.maximum(gap, 0) + stride - 1, stride)[0])


def _index_loops(n: Loops, x: Tensor, *bounds: Tensor, key: tuple[Any, ...]) -> Tensor:
    parts = resolved(_completed(key, x.rank), [None, *map(n.integer, bounds)])
    lengths, dims, lines = iter(x.dims), list[Any](), []
    for part in parts:
        if isinstance(part, slice):
            first, step, count = _span(n, part, next(lengths))
            lines.append((first, step, len(dims)))
            dims.append(count)
        elif part is None:
            dims.append(1)
        else:
            lines.append((checked_index(n, part, next(lengths), True), 0, -1))
    return n.tensor(dims, lambda *i: x[[start + step * (*i, 0)[k] for start, step, k in lines]])


def _set_index_loops(n: Loops, x: Tensor, value: Tensor, *bounds: Tensor, key: Any) -> Tensor:
    x, value = n.writable(x, n.astype(value, x.dtype))
    target = _index_loops(n, x, *bounds, key=key)
    while value.rank > target.rank:  # NumPy drops leading dims of 1.
        value = n.pick(n.broadcast(value, (1, *value.dims[1:])), 0, 0)
    n.assign(target, n.broadcast(value, target.dims))
    return x


OPS = [
    # Made by `Builder.index`. Once the rank is known, `key` has an entry for every axis.
    Op("index", "x *bounds", _index_type, _index_source, _simplify_index, loops=_index_loops),
    # A copy of `x` with `x[key] = value`. `key` and `bounds` are those of an `index` node.
    Op("set_index", "x value *bounds", same_type, _set_index_source, loops=_set_index_loops),
]
