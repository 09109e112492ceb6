"""Searches for sizes of the free dims that a model takes.

The graph says which dims must be equal, and which numbers matter to it. Trying finds the rest.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from ...base.shape import Axis, Symbol
from ...deploy.program import Port
from ...graph.ir import Graph
from ..examples import equal_dims
from .samples import Shapes

Sizes = tuple[int, ...]  # One for each group of equal dims.
_LADDER = (8, 16, 32, 64, 128, 256, 512, 2048, 16_000)
_SWEPT = 300
_MOST_ELEMENTS = 2**22  # By which the free dims may multiply an input.
_HIGHEST_RANK = 4


class FreeDims:
    """A model's free dims, in groups that take one size. An input of unknown rank has `rank`."""

    def __init__(
        self, graph: Graph, ports: Sequence[Port], rank: int = 0, example: Shapes | None = None
    ) -> None:
        self._graph, self._dims = graph, {port.name: _dims(port, rank) for port in ports}
        for port in ports:
            if example and port.name in example:
                self._dims[port.name] = example[port.name] if port.shape is None else port.shape
        axes = [
            Axis(x, k) for x, dims in self._dims.items() for k, d in enumerate(dims) if d is None
        ]
        groups = {axis: [axis] for axis in axes}
        self._fixed: dict[Axis, int] = {}
        for free, other in equal_dims(graph) if axes else ():
            first, second = _axis(free), _axis(other)
            if first in groups and second in groups and groups[first] is not groups[second]:
                joined = groups[first] + groups[second]
                groups.update(dict.fromkeys(joined, joined))
            elif first in groups and isinstance(other, int) and other > 1 and not example:
                self._fixed.setdefault(first, other)
        for axis, size in list(self._fixed.items()):
            self._fixed = dict.fromkeys(groups[axis], size) | self._fixed
        self.groups = list({id(x): x for a, x in groups.items() if a not in self._fixed}.values())

    def shapes(self, sizes: Sizes) -> Shapes:
        known = self._fixed | {x: size for group, size in zip(self.groups, sizes) for x in group}
        return {
            name: tuple(known[Axis(name, k)] if d is None else d for k, d in enumerate(dims))
            for name, dims in self._dims.items()
        }

    def sizes_in(self, shapes: Shapes) -> Sizes:
        return tuple(shapes.get(x.input, (1,) * 64)[x.position] for x, *_ in self.groups)

    def likely(self, size: int) -> Iterator[Sizes]:
        """Yield sizes near `size`, if it is small first with no two alike, to show swapped axes."""
        count = len(self.groups)
        if size >= _LADDER[0]:  # One that was asked for.
            yield (size,) * count
        yield tuple(size + k for k in range(count))
        yield tuple(size + group[0].position for group in self.groups)
        yield from ((own,) * count for own in (size, size + 1, 2, 1))

    def unlikely(self) -> Iterator[Sizes]:
        """Yield the sizes that windows, strides and reshapes may call for."""
        if not self.groups:
            return
        for size in dict.fromkeys([*_LADDER, *self._numbers(), *range(5, _SWEPT)]):
            options = [tuple(size if x[0].position else 2 for x in self.groups)]
            for rest, k in itertools.product((1, 2), reversed(range(len(self.groups)))):
                options.append(_changed((rest,) * len(self.groups), [k], size))
            yield from filter(self._is_small, [*options, (size,) * len(self.groups)])

    def vary(self, base: Sizes, takes: Callable[[Sizes], bool]) -> Iterator[None]:
        """Try each dim at 1, odd, even and unlike the others. It pauses after each step."""
        every = range(len(base))
        takes((1,) * len(base))
        yield
        moved = takes(tuple(size + 1 for size in base))
        yield
        if len(set(base)) < len(base) or not moved:
            places = [[k for k in every if self.groups[k][0].position == p] for p in range(8)]
            for chosen in [*([k] for k in every), *(x for x in places if len(x) > 1)]:
                own = base[chosen[0]]
                any(takes(_changed(base, chosen, x)) for x in (own + 1, own + 2, 2 * own))
                yield
        others = [_changed(base, [k], 1) for k in every]
        others += [(2,) * len(base), (max(base, default=1),) * len(base)]
        others += [_changed(base, [k], x) for x in (16, 33) for k in every if x > base[k]]
        for sizes in filter(self._is_small, others):
            takes(sizes)
            yield

    def _is_small(self, sizes: Sizes) -> bool:
        least = self.shapes((1,) * len(sizes))
        counts = ((math.prod(x), math.prod(least[name])) for name, x in self.shapes(sizes).items())
        return all(count <= max(_MOST_ELEMENTS, 4 * fewest) for count, fewest in counts)

    def _numbers(self) -> list[int]:
        """Return the sizes that the graph's constants have or hold."""
        found: set[int] = set()
        for node in self._graph.body.walk():
            if node.op.name == "constant" and (x := node.output.constant) is not None:
                found.update(
                    x.shape, x.ravel().tolist() if x.dtype.kind == "i" and x.size < 9 else ()
                )
        return sorted(x for x in found if 1 < x <= _MOST_ELEMENTS)


def for_each_rank(graph: Graph, ports: Sequence[Port]) -> list[FreeDims]:
    is_open = any(port.shape is None and port.example_shape is None for port in ports)
    return [FreeDims(graph, ports, rank) for rank in range(_HIGHEST_RANK * is_open + 1)]


def _dims(port: Port, rank: int) -> tuple[int | None, ...]:
    known = (x for x in (port.example_shape, port.shape) if x is not None)
    return next(known, (None,) * rank)


def _axis(dim: object) -> Axis:
    is_one_axis = isinstance(dim, Symbol) and dim.scale == 1 and len(dim.axes) == 1
    return dim.axes[0] if isinstance(dim, Symbol) and is_one_axis else Axis("", -1)


def _changed(sizes: Sizes, chosen: Sequence[int], size: int) -> Sizes:
    return tuple(size if k in chosen else own for k, own in enumerate(sizes))
