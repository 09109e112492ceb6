"""Tensors that are others seen differently. Few of these write any loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..base.dtypes import INT64
from . import expressions as e
from .builder import Builder
from .expressions import Scalar, Size, as_term
from .indices import count_of, estimate, same
from .nests import cheap, copy
from .tensors import AXES, Tensor, in_layout, own_index, packed

_SHORT_VECTOR = 16  # Items that are worth keeping in registers.


def vector(n: Builder, items: Sequence[Scalar], dtype: np.dtype = INT64) -> Tensor:
    if len(items) > _SHORT_VECTOR:
        result = n.new(dtype, [len(items)])
        for position, item in enumerate(items):
            n.store(result[position], item)
        return result
    term = as_term(items[-1] if items else 0, dtype)
    for position, item in enumerate(items[:-1]):
        term = as_term(e.where(e.equal(AXES[0], position), as_term(item, dtype), term))
    return Tensor((len(items),), term)


def integers(n: Builder, x: Tensor) -> list[Size]:
    """Return the items of a vector whose length is known. A scalar counts as one item."""
    length = x.count
    assert isinstance(length, int) and x.rank < 2
    if x.known is not None:
        return x.known.reshape(-1).tolist()
    return [n.let(e.cast(x[[k] * x.rank], INT64)) for k in range(length)]


def integer(n: Builder, x: Tensor) -> Size:
    n.check(e.equal(x.count, 1), "shape", "expected one integer, but got {}", x.dims)
    return n.let(e.cast(x[[0] * x.rank], INT64))


def checked_axis(n: Builder, rank: int, axis: int) -> int:
    """Return an axis counted from the front."""
    n.check(-rank <= axis < rank, "shape", "axis {} is out of range for {} dimensions", axis, rank)
    return axis % rank


def quotient(n: Builder, x: Size, y: Size) -> Size:
    """Divide sizes. The caller checks the result, since dividing by 0 is by 1."""
    exact = e.exact_quotient(x, y)
    return n.size(e.divide(x, y)[0] if exact is None else exact)


def positions(n: Builder, dims: Sequence[Size], axis: int) -> Tensor:
    """Return each element's place along an axis."""
    return n.tensor(dims, lambda *i: i[axis])


def pick(n: Builder, x: Tensor, axis: int, at: Size) -> Tensor:
    dims = (*x.dims[:axis], *x.dims[axis + 1 :])
    return n.tensor(dims, lambda *i: x[(*i[:axis], at, *i[axis:])])


def expand_dims(n: Builder, x: Tensor, axis: int) -> Tensor:
    axis = checked_axis(n, x.rank + 1, axis)
    return n.tensor((*x.dims[:axis], 1, *x.dims[axis:]), lambda *i: x[i[:axis] + i[axis + 1 :]])


def along(n: Builder, x: Tensor, axis: int, length: Size, at: Callable[[Size], Size]) -> Tensor:
    """Return `length` places along one axis, of which the k-th is `at(k)`."""
    dims = (*x.dims[:axis], length, *x.dims[axis + 1 :])
    return n.tensor(dims, lambda *i: x[(*i[:axis], at(i[axis]), *i[axis + 1 :])])


def sliced(n: Builder, x: Tensor, axis: int, start: Size, length: Size) -> Tensor:
    return along(n, x, axis, length, lambda k: start + k)


def head(n: Builder, x: Tensor, length: Size, axis: int = 0) -> Tensor:
    return x if same(length, x.dims[axis]) else sliced(n, x, axis, 0, length)


def transpose(n: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    places = [list(axes).index(axis) for axis in range(x.rank)]
    return n.tensor([x.dims[axis] for axis in axes], lambda *i: x[[i[k] for k in places]])


def move_axis(n: Builder, x: Tensor, source: int, target: int) -> Tensor:
    axes = list(range(x.rank))
    axes.insert(target % x.rank, axes.pop(source))
    return transpose(n, x, axes)


def broadcast_dims(n: Builder, *shapes: Sequence[Size]) -> tuple[Size, ...]:
    dims = []
    for place in range(-max(map(len, shapes)), 0):
        size: Size = 1
        for dim in (shape[place] for shape in shapes if len(shape) >= -place):
            if same(size, dim) or same(dim, 1):
                continue
            fits = e.equal(size, dim) | e.equal(size, 1) | e.equal(dim, 1)
            n.check(fits, "shape", "dims {} and {} do not broadcast", size, dim)
            if same(size, 1) or isinstance(dim, int):
                size = dim
            elif not isinstance(size, int):
                size = n.size(e.where(e.equal(size, 1), dim, size))
        dims.append(size)
    return tuple(dims)


def broadcast(n: Builder, x: Tensor, dims: Sequence[Size]) -> Tensor:
    if x.rank == len(dims) and all(map(same, x.dims, dims)):
        return x
    pairs = list(zip(x.dims, dims[len(dims) - x.rank :]))
    fits = x.rank <= len(dims) and e.every(e.equal(a, b) | e.equal(a, 1) for a, b in pairs)
    n.check(fits, "shape", "the shape {} does not broadcast to {}", x.dims, dims)
    if estimate(x.count) * 2 < estimate(count_of(dims)):  # Each element is read several times.
        x = cheap(n, x)
    steps = [1 if same(a, b) else n.size(e.where(e.equal(a, 1), 0, 1)) for a, b in pairs]
    skipped = len(dims) - x.rank
    return n.tensor(dims, lambda *i: x[[at * k for at, k in zip(i[skipped:], steps)]])


def mapped(n: Builder, function: Callable[..., Scalar], *operands: Tensor) -> Tensor:
    """Apply a function of elements, with broadcasting."""
    dims = broadcast_dims(n, *(x.dims for x in operands))
    return Tensor(dims, as_term(function(*(broadcast(n, x, dims).term for x in operands))))


def reinterpreted(n: Builder, x: Tensor, dtype: np.dtype, dims: Sequence[Size]) -> Tensor:
    return packed(copy(n, x, range(x.rank)).buffer, dtype, dims)


def reshape(n: Builder, x: Tensor, dims: Sequence[Size]) -> Tensor:
    """The caller makes sure that the count stays."""
    dims = n.named(dims)
    if (start := x.start()) is None:
        if (split := _split_axes(x, dims) or _repeated(x, dims)) is not None:
            return split
        x, start = copy(n, x, range(x.rank)), 0
    return packed(x.buffer, x.dtype, dims, offset=start)


def _repeated(x: Tensor, dims: Sequence[Size]) -> Tensor | None:
    """Reshape with no copy, if it only repeats rows: a broadcast axis joins the one before it."""
    for axis in range(1, x.rank - 1) if x.is_view and len(dims) == x.rank - 1 else ():
        before, count, after = x.dims[: axis - 1], x.dims[axis], x.dims[axis + 1 :]
        if isinstance(count, int) and count > 1 and AXES[axis] not in x.term.free:
            if all(map(same, dims, (*before, x.dims[axis - 1] * count, *after))):
                *index, source = own_index(dims)[:axis]
                place = (*index, e.divide(source, count)[0], 0, *own_index(dims)[axis:])
                return in_layout(Tensor(tuple(dims), x[place]), range(len(dims)))
    return None


def _split_axes(x: Tensor, dims: Sequence[Size]) -> Tensor | None:
    """Reshape with no copy, if each old axis becomes a run of new ones."""
    rest, index = list(zip(own_index(dims), dims)), []
    for old in x.dims:
        position: Size = 0
        length: Size = 1
        while not same(length, old):
            if not rest:
                return None
            at, dim = rest.pop(0)
            position, length = position * dim + at, length * dim
        index.append(position)
    return Tensor(tuple(dims), x[index]) if all(same(d, 1) for _, d in rest) else None
