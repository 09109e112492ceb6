"""Lets a stream stand for a whole-clip model: it cuts a clip into pieces, and joins the results."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ...base.streams import Stream
from ..original import Named

_RANDOM_CUTS = 3


class Converted(Protocol):
    """A loaded model or an exported library."""

    def run(self, inputs: Mapping[str, Any]) -> Named: ...
    def reset(self) -> None: ...
    def _flush_named(self) -> Named: ...


def units_in(stream: Stream, clip: Mapping[str, Any]) -> int:
    """Return the length of a clip, in the units by which all its streamed inputs keep pace."""
    return min(np.shape(clip[x])[axis] // stream.units[x] for x, axis in stream.inputs.items())


def pieces(stream: Stream, clip: Mapping[str, Any], cuts: Iterable[int]) -> list[Named]:
    """Cut a clip before each of these units. The last piece has all the rest."""

    def part(name: str, start: int, stop: int | None) -> np.ndarray:
        unit, before = stream.units[name], (slice(None),) * stream.inputs[name]
        return clip[name][(*before, slice(start * unit, stop and stop * unit))].copy()

    bounds = [0, *cuts]
    return [
        {**clip, **{name: part(name, start, stop) for name in stream.inputs}}
        for start, stop in zip(bounds, [*bounds[1:], None])
    ]


def joined(stream: Stream, results: Sequence[Named]) -> Named:
    """The last result is that of the flush, which has the value of an output with no time axis."""
    return {
        name: last
        if (axis := stream.outputs[name]) is None
        else np.concatenate([result[name] for result in results], axis)
        for name, last in results[-1].items()
    }


class WholeClips:
    """Each clip is cut in another way, into uneven pieces of which some have 0 units and 1."""

    def __init__(self, model: Converted, stream: Stream) -> None:
        self._model, self._stream, self._seeds = model, stream, itertools.count()

    def run(self, inputs: Mapping[str, Any]) -> Named:
        random, length = np.random.default_rng(next(self._seeds)), units_in(self._stream, inputs)
        cuts = random.integers(length + 1, size=_RANDOM_CUTS).tolist()
        cuts += [cuts[0], min(cuts[1] + 1, length), min(int(random.integers(3)), length)]
        try:
            results = list(map(self._model.run, pieces(self._stream, inputs, sorted(cuts))))
            return joined(self._stream, [*results, self._model._flush_named()])
        except Exception:
            self._model.reset()
            raise

    def reset(self) -> None:
        self._model.reset()
