"""Searches for sizes of the free dims that a model takes.

The graph says which dims must be equal, and which numbers matter to it. Trying finds the rest.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...base.streams import Stream
from ...base.symbols import Axis, Symbol
from ...deploy.program import Port
from ...graph.ir import Graph
from ..examples import equal_dims
from .samples import Shapes

Sizes = tuple[int, ...]  # One for each free dim.
# Sizes that strides divide, and a second of speech. After them each small size is tried in turn.
_USUAL_SIZES = (8, 16, 32, 64, 128, 256, 512, 2048, 16_000)
_LONGEST_SWEEP = 300  # Past the usual image sides, 224 and 299.
_MOST_ELEMENTS = 2**22  # By which the free dims may multiply an input.
_CLIP_UNITS = 13  # Past a stream's delay: enough for several pieces with some steps in them.
_HIGHEST_RANK = 4  # A batch of images.


class Clips(NamedTuple):
    """A stream's clips must be longer than its delay, or they may give no output."""

    stream: Stream
    steps: int  # By at least this many.

    def lengths(self, sizes: Mapping[Axis, int]) -> dict[Axis, int]:
        """Return lengths of the streamed axes that keep pace with each other.

        A short size is multiplied and not added to, since the model may need a multiple of it.
        """
        units = {Axis(x, axis): self.stream.units[x] for x, axis in self.stream.inputs.items()}
        first, unit = next(iter(units.items()))
        size, least = max(sizes[first], 1), self.stream.delay + max(self.steps, _CLIP_UNITS * unit)
        count = math.ceil(size * math.ceil(least / size) / unit)
        return {axis: count * own for axis, own in units.items()}


class FreeDims:
    """A model's free dims. An input of unknown rank has that of its example, or else `rank`."""

    def __init__(
        self,
        graph: Graph,
        ports: Sequence[Port],
        rank: int = 0,
        example: Shapes | None = None,
        clips: Clips | None = None,
    ) -> None:
        self._graph, self._clips = graph, clips
        self._dims = {x.name: _dims(x, (example or {}).get(x.name), rank) for x in ports}
        self._axes = [
            Axis(x, k) for x, dims in self._dims.items() for k, d in enumerate(dims) if d is None
        ]
        self._traced = {x.name: x.example_shape for x in ports if x.example_shape}
        numbers = {axis: number for number, axis in enumerate(self._axes)}
        groups = {number: [number] for number in numbers.values()}
        wanted: dict[int, int] = {}
        for free, other in equal_dims(graph) if numbers else ():
            first, second = numbers.get(_axis(free)), numbers.get(_axis(other))
            if first is not None and second is not None and second not in groups[first]:
                joined = groups[first] + groups[second]
                groups.update(dict.fromkeys(joined, joined))
            elif first is not None and isinstance(other, int) and other > 1:
                wanted.setdefault(first, other)
        # Dims that seem to need one size, and those that seem to need each other's.
        self._wanted = {k: size for first, size in reversed(wanted.items()) for k in groups[first]}
        self._groups = list({id(x): x for k, x in groups.items() if k not in self._wanted}.values())
        self._loose = [k for group in self._groups for k in group]

    def shapes(self, sizes: Sizes) -> Shapes:
        known = dict(zip(self._axes, sizes))
        if self._clips:
            known |= self._clips.lengths(known)
        return {
            name: tuple(known[Axis(name, k)] if d is None else d for k, d in enumerate(dims))
            for name, dims in self._dims.items()
        }

    def sizes_in(self, shapes: Mapping[str, Sequence[int | None]]) -> Sizes:
        return tuple((x.input in shapes and shapes[x.input][x.position]) or 2 for x in self._axes)

    def likely(self, size: int) -> Iterator[Sizes]:
        """Yield sizes near `size`. A small one first has no two alike, to show swapped axes."""
        if size >= _USUAL_SIZES[0]:
            yield self._grouped(itertools.repeat(size))
        yield self._grouped(itertools.count(size))
        yield self._grouped(size + self._position(group) for group in self._groups)
        yield from (self._grouped(itertools.repeat(own)) for own in (size, size + 1))
        yield self.sizes_in(self._traced)
        yield from (self._grouped(itertools.repeat(own)) for own in (2, 1))
        yield (size,) * len(self._axes)

    def unlikely(self) -> Iterator[Sizes]:
        """Yield the sizes that windows, strides and reshapes may call for."""
        groups = self._groups
        for size in dict.fromkeys(
            [*_USUAL_SIZES, *self._numbers(), *range(5, _LONGEST_SWEEP)] * bool(groups)
        ):
            options = [self._grouped(size if self._position(x) else 2 for x in groups)]
            for rest, group in itertools.product((1, 2), reversed(groups)):
                options.append(_changed(self._grouped(itertools.repeat(rest)), group, size))
            options.append(self._grouped(itertools.repeat(size)))
            yield from filter(self._is_small, dict.fromkeys(options))

    def vary(self, base: Sizes, takes: Callable[[Sizes], bool]) -> Iterator[None]:
        """Try each dim at 1, odd, even and unlike the others. It pauses after each step."""
        groups, loose = self._groups, self._loose
        takes(_changed(base, loose, 1))
        yield
        moved = takes(tuple(size + (k in loose) for k, size in enumerate(base)))
        yield
        for sizes in (*(_changed(base, group, 1) for group in groups), _changed(base, loose, 2)):
            takes(sizes)
            yield
        if len({base[group[0]] for group in groups}) < len(groups) or not moved:
            places = ([k for k in loose if self._axes[k].position == p] for p in range(8))
            for chosen in [*groups, *filter(None, places)]:
                own = base[chosen[0]]
                any(takes(_changed(base, chosen, x)) for x in (own + 1, own + 2, 2 * own))
                yield

    def vary_further(self, base: Sizes, takes: Callable[[Sizes], bool]) -> Iterator[None]:
        """Try equal dims, long ones, and those that seemed to be bound."""
        groups, loose, every = self._groups, self._loose, range(len(base))
        others = [_changed(base, loose, max(base, default=1))]
        others += [_changed(base, [k], x) for k in every for x in (1, base[k] + 1)]
        others += [_changed(base, group, x) for x in (16, 33) for group in groups]
        for sizes in filter(self._is_small, others):
            takes(sizes)
            yield

    def _grouped(self, sizes: Iterable[int]) -> Sizes:
        """Return the sizes that give each group one of these."""
        known = self._wanted | {k: size for group, size in zip(self._groups, sizes) for k in group}
        return tuple(known[k] for k in range(len(self._axes)))

    def _position(self, group: list[int]) -> int:
        return self._axes[group[0]].position

    def _is_small(self, sizes: Sizes) -> bool:
        least = self.shapes((1,) * len(sizes))
        counts = ((math.prod(x), math.prod(least[name])) for name, x in self.shapes(sizes).items())
        return all(count <= max(_MOST_ELEMENTS, 4 * fewest) for count, fewest in counts)

    def _numbers(self) -> list[int]:
        """Return the sizes that the graph's constants have or hold."""
        found: set[int] = set()
        for node in self._graph.body.walk():
            if node.op.name == "weight":
                found.update(node.attributes["contents"].shape)
            elif node.op.name == "constant" and (x := node.output.constant) is not None:
                found.update(
                    x.shape, x.ravel().tolist() if x.dtype.kind == "i" and x.size < 9 else ()
                )
        return sorted(x for x in found if 1 < x <= _MOST_ELEMENTS)


def for_each_rank(graph: Graph, ports: Sequence[Port], clips: Clips | None) -> list[FreeDims]:
    is_open = any(port.shape is None and port.example_shape is None for port in ports)
    return [
        FreeDims(graph, ports, rank, clips=clips) for rank in range(_HIGHEST_RANK * is_open + 1)
    ]


def _dims(port: Port, example: tuple[int, ...] | None, rank: int) -> tuple[int | None, ...]:
    known = (x for x in (port.shape, example, port.example_shape) if x is not None)
    return next(known, (None,) * rank)


def _axis(dim: object) -> Axis:
    return (dim.axis if isinstance(dim, Symbol) else None) or Axis("", -1)


def _changed(sizes: Sizes, chosen: Sequence[int], size: int) -> Sizes:
    return tuple(size if k in chosen else own for k, own in enumerate(sizes))
