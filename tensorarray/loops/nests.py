"""Tensors as formulas, and the vector loops that store and reduce them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..deploy.machine_code import Target
from ..graph.types import FLOAT32, FLOAT64, INT64, is_half
from ..runtime.reductions import extreme
from . import expressions as e
from .statements import Statement
from .templates import Templates
from .tensors import AXES, Tensor, own_index, packed, same
from .terms import (
    LIBRARY_COST,
    Scalar,
    Size,
    Term,
    as_term,
    constant,
    estimate,
    exact_quotient,
    number_of,
)
from .writer import Scope

Loop: TypeAlias = tuple[Any, Size]  # One of AXES, and its length.
Position: TypeAlias = dict[Any, Size]  # A value for some of AXES.
SHORT_SUM = 1024  # A float32 running sum this long is off by at most about 1e-5 of its value.
_SHORT_VECTOR = 16  # Items that are worth keeping in registers.


def merged(terms: Sequence[Scalar], loops: Sequence[Loop]) -> tuple[list[Scalar], list[Loop]]:
    """Join neighbouring loops through which all the terms step evenly."""
    terms, kept = list(terms), list[Loop]()
    for axis, length in loops:
        if same(length, 1):
            continue
        if kept:
            outer, count = kept[-1]
            joined = [e.substitute(x, {outer: 0}) for x in terms]
            back = {axis: outer * length + axis}
            if all(same(e.substitute(new, back), old) for new, old in zip(joined, terms)):
                terms, kept[-1] = joined, (axis, count * length)
                continue
        kept.append((axis, length))
    return terms, kept


def ceil(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


class Cut(NamedTuple):
    """A loop in `count` blocks. Each is `part` long, but the last may be shorter."""

    length: Size
    count: Size
    part: Size


class Nests(Templates):
    same = staticmethod(same)

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.preparation: list[Statement] = []
        self._prepared: dict[Any, Tensor] = {}

    def tensor(self, dims: Sequence[Size], element: Callable[..., Scalar]) -> Tensor:
        """Return the tensor whose element at an index is `element(*index)`."""
        dims = self.named(dims)
        return Tensor(dims, as_term(element(*own_index(dims))))

    def full(self, dims: Sequence[Size], number: Scalar, dtype: Any = None) -> Tensor:
        return Tensor(self.named(dims), as_term(number, dtype and np.dtype(dtype)))

    def vector(self, items: Sequence[Scalar], dtype: Any = INT64) -> Tensor:
        dtype = np.dtype(dtype)
        if len(items) > _SHORT_VECTOR:
            result = self.new(dtype, [len(items)])
            for position, item in enumerate(items):
                self.store(result[position], item)
            return result
        term = as_term(items[-1] if items else 0, dtype)
        for position, item in enumerate(items[:-1]):
            term = as_term(e.where(e.equal(AXES[0], position), as_term(item, dtype), term))
        return Tensor((len(items),), term)

    def items(self, vector: Any) -> list[Size]:
        """Return a vector's integers."""
        if not isinstance(vector, Tensor) or vector.rank != 1 or not isinstance(vector.count, int):
            raise NotImplementedError("an unknown rank")
        if vector.known is not None:
            return vector.known.tolist()
        return [self.let(e.cast(vector[k], INT64)) for k in range(vector.count)]

    def integer(self, x: Tensor) -> Size:
        self.check(e.equal(x.count, 1), "shape", "expected one integer, but got {}", x.dims)
        return self.let(e.cast(x[[0] * x.rank], INT64))

    def number(self, x: Scalar) -> Any:
        """Return a constant's value, or None."""
        return number_of(x)

    def axis(self, x: Tensor, axis: int, added: int = 0) -> int:
        """Return an axis counted from the front, where `added` more axes are about to be made."""
        rank = x.rank + added
        self.check(
            -rank <= axis < rank, "shape", "axis {} is out of range for {} dimensions", axis, rank
        )
        return axis % rank

    def count_of(self, dims: Iterable[Size]) -> Size:
        return math.prod(dims)

    def quotient(self, x: Size, y: Size) -> Size:
        """Divide sizes. The caller checks the result, since dividing by 0 is by 1."""
        exact = exact_quotient(x, y)
        return self.size(e.divide(x, y)[0] if exact is None else exact)

    def largest(self, tensors: Sequence[Tensor]) -> Tensor:
        return max(tensors, key=lambda x: (x.term.cost > 0, estimate(x.count)))

    def positions(self, dims: Sequence[Size], axis: int) -> Tensor:
        """Return each element's place along an axis."""
        return self.tensor(dims, lambda *i: i[axis])

    def pick(self, x: Tensor, axis: int, at: Size) -> Tensor:
        dims = (*x.dims[:axis], *x.dims[axis + 1 :])
        return self.tensor(dims, lambda *i: x[(*i[:axis], at, *i[axis:])])

    def first(self, x: Tensor, length: Size, axis: int = 0) -> Tensor:
        return x if same(length, x.dims[axis]) else self.along(x, axis, length, lambda k: k)

    def reinterpreted(self, x: Tensor, dtype: np.dtype, dims: Sequence[Size]) -> Tensor:
        return packed(self.copy(x, range(x.rank)).term.data, dtype, dims)

    def map(self, function: Callable[..., Scalar], *operands: Tensor) -> Tensor:
        """Apply a function of elements, with broadcasting."""
        dims = self.broadcast_dims(*(x.dims for x in operands))
        return Tensor(dims, as_term(function(*(self.broadcast(x, dims).term for x in operands))))

    def astype(self, x: Tensor, dtype: Any) -> Tensor:
        return x if x.dtype == dtype else Tensor(x.dims, as_term(e.cast(x.term, dtype)))

    def widened(self, x: Tensor) -> Tensor:
        return self.astype(x, FLOAT32) if is_half(x.dtype) else x

    def broadcast_dims(self, *shapes: Sequence[Size]) -> tuple[Size, ...]:
        dims = []
        for place in range(-max(map(len, shapes)), 0):
            size = 1
            for dim in (shape[place] for shape in shapes if len(shape) >= -place):
                fits = e.equal(size, dim) | e.equal(size, 1) | e.equal(dim, 1)
                self.check(fits, "shape", "dims {} and {} do not broadcast", size, dim)
                if same(size, 1) or (isinstance(dim, int) and dim != 1):
                    size = dim
                elif not isinstance(size, int) and not same(dim, 1):
                    size = self.size(e.where(e.equal(size, 1), dim, size))
            dims.append(size)
        return tuple(dims)

    def broadcast(self, x: Tensor, dims: Sequence[Size]) -> Tensor:
        if x.rank == len(dims) and all(map(same, x.dims, dims)):
            return x
        pairs = list(zip(x.dims, dims[len(dims) - x.rank :]))
        fits = x.rank <= len(dims) and e.every(e.equal(a, b) | e.equal(a, 1) for a, b in pairs)
        self.check(fits, "shape", "the shape {} does not broadcast to {}", x.dims, dims)
        if estimate(x.count) * 2 < estimate(math.prod(dims)):
            x = self.cheap(x)
        steps = [1 if same(a, b) else self.size(e.where(e.equal(a, 1), 0, 1)) for a, b in pairs]
        skipped = len(dims) - x.rank
        return self.tensor(dims, lambda *i: x[[at * k for at, k in zip(i[skipped:], steps)]])

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        places = [list(axes).index(axis) for axis in range(x.rank)]
        return self.tensor([x.dims[axis] for axis in axes], lambda *i: x[[i[k] for k in places]])

    def move_axis(self, x: Tensor, source: int, target: int) -> Tensor:
        axes = list(range(x.rank))
        axes.insert(target % x.rank, axes.pop(source))
        return self.transpose(x, axes)

    def along(self, x: Tensor, axis: int, length: Size, at: Callable[[Size], Size]) -> Tensor:
        """Return `length` places along one axis, of which the k-th is `at(k)`."""
        dims = (*x.dims[:axis], length, *x.dims[axis + 1 :])
        return self.tensor(dims, lambda *i: x[(*i[:axis], at(i[axis]), *i[axis + 1 :])])

    def reshape(self, x: Tensor, dims: Sequence[Size]) -> Tensor:
        """The caller makes sure that the count stays."""
        dims = self.named(dims)
        if (start := x.start()) is None:
            if (split := self._split_axes(x, dims)) is not None:
                return split
            x, start = self.copy(x, range(x.rank)), 0
        return packed(x.term.data, x.dtype, dims, offset=start)

    def _split_axes(self, x: Tensor, dims: Sequence[Size]) -> Tensor | None:
        """Reshape with no copy, if each old axis becomes a run of new ones."""
        rest, index = list(zip(own_index(dims), dims)), []
        for old in x.dims:
            position, length = 0, 1
            while not same(length, old):
                if not rest:
                    return None
                at, dim = rest.pop(0)
                position, length = position * dim + at, length * dim
            index.append(position)
        return Tensor(tuple(dims), as_term(x[index])) if all(same(d, 1) for _, d in rest) else None

    def copy(self, x: Tensor, order: Sequence[int] | None = None) -> Tensor:
        result = self.new(x.dtype, x.dims, x.order if order is None else order)
        self.assign(result, x)
        return result

    def stored(self, x: Tensor) -> Tensor:
        return x if x.is_view else self.copy(x)

    def cheap(self, x: Tensor) -> Tensor:
        """Return `x` in a form whose elements may be read many times."""
        return x if x.term.cost <= 2 else self.copy(x)

    def contiguous(self, x: Tensor) -> Tensor:
        return self.copy(x, range(x.rank)) if x.start() is None else x

    def lasts(self, x: Tensor) -> bool:
        """Whether `early` would store `x` less often than here."""
        return self._earliest(x) is not None

    def is_fixed(self, x: Tensor) -> bool:
        """Whether `early` would store `x` as the model is opened."""
        return (self._earliest(x) or (None, 0))[1] < 0

    def _earliest(self, x: Tensor) -> tuple[list[Statement], int] | None:
        leaves = x.term.free.union(*(dim.free for dim in x.dims if isinstance(dim, Term)))
        depth, before = max((leaf.depth for leaf in leaves), default=-1), self.scopes[-1].before
        if depth < 0:
            return self.preparation, -1
        return (before, self.depth - 1) if before is not None and depth < self.depth else None

    def early(self, x: Tensor) -> Tensor:
        """Store `x` in C order: as the model is opened, or ahead of the loop, if it can be.

        It must be safe to read there, so its indices must not come from data.
        """
        if (place := self._earliest(x)) is None:
            return self.copy(x, range(x.rank))
        key = (x.term, x.dims, id(place[0]))
        if key not in self._prepared:
            with self.ahead(*place):
                self._prepared[key] = self.copy(x, range(x.rank))
        return self._prepared[key]

    @contextmanager
    def ahead(self, statements: list[Statement], depth: int) -> Iterator[None]:
        here = self.scopes, self.depth
        self.scopes, self.depth = [Scope(statements)], depth
        try:
            yield
        finally:
            self.scopes, self.depth = here

    def width(self, *terms: Term) -> int:
        """Return how many elements one vector takes."""
        if any(term.cost >= LIBRARY_COST for term in terms):
            return 1
        itemsize = max(min(term.dtype.itemsize, 8) for term in terms)
        return self.target.vector_bytes // max(itemsize, 4)

    def work(self, count: Size, term: Term) -> Size:
        cycles = 40 if term.cost >= LIBRARY_COST else (2 + term.cost / 2) / self.width(term)
        return count * math.ceil(cycles * 64) // 64

    def in_vectors(self, length: Size, width: int, body: Callable[[Size, Any], None]) -> None:
        """Call `body(index, lanes)` to cover `length`. `lanes` is None for single elements."""
        if width == 1:
            with self.range(length) as at:
                return body(at, None)
        whole = length // width * width
        if self.target.has_masks and not same(whole, length):
            with self.range(length, 0, width) as at:
                return body(at + (tail := e.lanes(width, length - at)), tail)
        whole = self.size(whole)
        if not same(whole, 0):
            with self.range(whole, 0, width) as at:
                body(at + e.lanes(width), e.lanes(width))
        if not same(whole, length):
            with self.when(whole < length):
                body(whole + (tail := e.lanes(width, length - whole)), tail)
        return None

    def unravel(self, number: Size, lengths: Sequence[Size]) -> list[Size]:
        index = []
        for length in reversed(lengths[1:]):
            number, rest = map(self.size, e.divide(number, length))
            index.append(rest)
        return [number, *reversed(index)][: len(lengths)]

    @contextmanager
    def grid(self, lengths: Sequence[Size]) -> Iterator[list[Size]]:
        """Nested loops, in order."""
        with ExitStack() as stack:
            yield [stack.enter_context(self.range(length)) for length in lengths]

    def cut(self, lengths: Sequence[Size], most: Size | None) -> list[Cut]:
        """Cut nested loops into blocks of at most this many steps, equal ones if there are such."""
        cuts = []
        for length in reversed(lengths):
            if most is None or same(length, 0):
                cuts.append(Cut(length, 1, length))
                continue
            if isinstance(length, int) and isinstance(most, int):
                least = ceil(length, most)
                count = next((k for k in range(least, 2 * least) if length % k == 0), least)
                cuts.append(Cut(length, count, ceil(length, count)))
            else:
                count = self.size(self.maximum(e.divide(length + most - 1, most)[0], 1))
                cuts.append(Cut(length, count, most))
            most = self.size(self.maximum(e.divide(most, length)[0], 1))
        return cuts[::-1]

    @contextmanager
    def blocks(self, cuts: Sequence[Cut]) -> Iterator[tuple[list[Size], list[Size]]]:
        """Loop over the blocks, and yield where one starts in each loop, and its lengths."""
        with self.grid([cut.count for cut in cuts]) as numbers:
            starts = [self.size(k * cut.part) for k, cut in zip(numbers, cuts)]
            lengths = [
                part if same(count * part, length) else self.size(self.minimum(part, length - at))
                for (length, count, part), at in zip(cuts, starts)
            ]
            yield starts, lengths

    def each(
        self, loops: Sequence[Loop], work: Size, width: int, body: Callable[[Position, Any], None]
    ) -> None:
        """Call `body(position, lanes)` for independent elements, in vectors along the last loop."""
        axes, lengths = [axis for axis, _ in loops], [length for _, length in loops]
        if not loops:
            with self.nest(work):
                return body({}, None)
        *outer, last = lengths
        width, shared, block = narrowed(width, last), 0, None
        if self.may_share(work):
            # A task is a row, or several where rows are short, or a block of a lone row.
            shared = len(outer) - (len(outer) > 1 and isinstance(last, int) and last < 8 * width)
            block = None if outer else 16 * width
        tasks = (last + block - 1) // block if block else math.prod(outer[:shared])
        with self.nest(work, tasks) as task:
            index, start = self.unravel(task, outer[:shared]), task * block if block else 0
            last = self.size(self.minimum(last - start, block)) if block else last
            with self.grid(outer[shared:]) as rest:
                return self.in_vectors(
                    last,
                    width,
                    lambda at, lanes: body(dict(zip(axes, [*index, *rest, start + at])), lanes),
                )

    def assign(self, target: Tensor, x: Tensor) -> None:
        """Store `x` into a view of the same dims."""
        if same(target.count, 0):
            return
        if same(target.count, 1) and x.term.cost < 8:
            return self.store(target[[0] * x.rank], as_term(x[[0] * x.rank], x.dtype))
        write = partial(self._assign, target.order)
        return self.once(write, target.order, [target.term, x.term, *target.dims])

    def _assign(self, order: Sequence[int], place: Term, value: Scalar, *dims: Size) -> None:
        value = as_term(value, place.dtype)
        work, width = self.work(math.prod(dims), value), self.width(value)
        (place, value), loops = merged([place, value], [(AXES[k], dims[k]) for k in order])

        def body(position: Position, _lanes: Any) -> None:
            self.store(e.substitute(place, position), e.substitute(value, position))

        self.each(loops, work, width, body)

    def fold(self, op: str, x: Tensor, axes: Sequence[int], *, in_blocks: bool = False) -> Tensor:
        """Combine along `axes` by add, mul, minimum or maximum, and drop those axes.

        A long float32 sum is taken in float64. One that is `in_blocks` is taken as a matrix
        product's is, which is faster: in float32, a block at a time.
        """
        kept = [axis for axis in range(x.rank) if axis not in axes]
        order = [axis for axis in x.order if not same(x.dims[axis], 1)]
        layout = [kept.index(axis) for axis in x.order if axis in kept]
        result = self.new(x.dtype, [x.dims[axis] for axis in kept], layout)
        x, length = self.widened(x), math.prod(x.dims[axis] for axis in axes)
        if op == "add" and not in_blocks and not (isinstance(length, int) and length <= SHORT_SUM):
            x = self.astype(
                x, np.result_type(x.dtype, FLOAT64) if x.dtype.kind in "fc" else x.dtype
            )
        place, key = result[[own_index(x.dims)[k] for k in kept]], (op, tuple(axes), tuple(order))
        self.once(partial(self._fold, *key, x.dtype), (*key, x.dtype), [place, x.term, *x.dims])
        return result

    def _fold(
        self, op: str, axes: Any, order: Any, dtype: np.dtype, place: Term, term: Any, *dims: Size
    ) -> None:
        x, result = Tensor(dims, as_term(term, dtype)), place
        loops = [(axis in axes, (AXES[axis], x.dims[axis])) for axis in order]
        terms, outer = merged([place, x.term], [loop for is_inner, loop in loops if not is_inner])
        (place, value), inner = merged(terms, [loop for is_inner, loop in loops if is_inner])
        width, start = self.width(x.term), identity(op, x.dtype)
        is_along = bool(inner) and order[-1] in axes and x.dtype.kind != "c"
        is_along = is_along and not (outer and isinstance(inner[-1][1], int) and inner[-1][1] < 4)
        inner_width = narrowed(width, inner[-1][1]) if is_along else 1

        def step(total: Any, position: Position, at: Size, lanes: Any) -> None:
            item = as_term(
                e.substitute(value, position | {inner[-1][0]: at} if inner else position)
            )
            item = as_term(e.where(e.active(lanes), item, start)) if lanes else item
            if op == "add" and item.op == "mul" and item.dtype.kind == "f":
                return self.set(total, e.apply("fma", *item.args, total))
            return self.set(total, e.apply(op, total, item))

        def running(position: Position, lanes: Any, starts: list[Size], lengths: list[Size]) -> Any:
            total = self.variable(start, lanes)
            with self.grid(lengths[:-1]) as index:
                position = position | {x: k + at for (x, _), k, at in zip(inner, starts, index)}
                first, last = (starts[-1], lengths[-1]) if inner else (0, 1)
                if index and not outer:  # What broadcasts may be far larger than memory.
                    self.poll(last)
                self.in_vectors(
                    last, inner_width, lambda at, own: step(total, position, first + at, own)
                )
            return total

        def body(position: Position, lanes: Any) -> None:
            lanes = e.lanes(inner_width) if inner_width > 1 else lanes
            drifts = op == "add" and x.dtype in (FLOAT32, np.complex64)
            cuts = self.cut([n for _, n in inner], SHORT_SUM * inner_width if drifts else None)
            is_whole = all(same(cut.count, 1) for cut in cuts)
            total = None if is_whole else self.variable(start, lanes)
            with self.blocks(cuts) as block:
                part = running(position, lanes, *block)
                if total is None:
                    total = part
                else:
                    self.set(total, total + part)
            total = e.across(op, total) if inner_width > 1 else total
            self.store(e.substitute(place, position), e.cast(total, result.dtype))

        self.each(outer, self.work(x.count, x.term), 1 if is_along else width, body)

    def check_all(self, x: Tensor, kind: str, template: str, *details: Any) -> None:
        holds = self.fold("minimum", x, range(x.rank))[()] if x.rank else x[()]
        self.check(holds, kind, template, *details)


def narrowed(width: int, length: Size) -> int:
    while isinstance(length, int) and width >= 2 * max(length, 1):
        width //= 2
    return width


def identity(op: str, dtype: np.dtype) -> Term:
    """Return the number that `op` leaves any other as it is with."""
    if op in ("add", "mul"):
        return constant(int(op == "mul"), dtype)
    return constant(extreme(dtype, 1 if op == "minimum" else -1), dtype)
