"""Times a model beside its source framework, and finds the nodes that cost the most."""

from __future__ import annotations

import os
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .backends import generate
from .base.errors import ModelError
from .deploy.model import Model
from .frontends.arrays import by_position
from .frontends.checking import as_inputs, pieces, units_in
from .frontends.original import Named, Timing
from .frontends.request import Request
from .kernels.internals import converting
from .translation import translate

_SIZE = 16
_PIECE, _PIECES = 64, 8  # A stream's steps in a call, and its calls in a made-up clip.
_THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "PJRT_NPROC", "NPROC")
_SECONDS = 0.1  # Of each of five rounds.


def _seconds(work: Callable[[], object]) -> float:
    work()
    count = max(int(_SECONDS / timeit.timeit(work, number=1)), 1)
    return min(timeit.repeat(work, number=count, repeat=5)) / count


def _shown(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


@contextmanager
def _frameworks_limited(threads: int | None) -> Iterator[None]:
    """TensorFlow and XLA size their pools once, as they start, so this comes before all else."""
    before = {name: os.environ.get(name) for name in _THREAD_VARIABLES if threads}
    os.environ.update(dict.fromkeys(before, str(threads)))
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def report(
    source: Any,
    request: Request,
    data: Named | None,
    threads: int | None,
    most: int,
    piece: int | None,
) -> Iterator[str]:
    """Yield each line as it is known. With no `data` the inputs are made up.

    A stream takes its clip in pieces of `piece` steps, and the source takes it whole.
    """
    if piece is not None and piece < 1:
        raise ModelError(f"a piece must have 1 step or more, but --piece is {piece}")
    with _frameworks_limited(threads):
        yield from _report(source, request, data, threads, most, piece)


def _report(
    source: Any,
    request: Request,
    data: Named | None,
    threads: int | None,
    most: int,
    piece: int | None,
) -> Iterator[str]:
    translation = translate(source, request, jit=True, threads=threads, readable=False)
    capture, program, model = translation.capture, translation.program, translation.model
    stream = program.stream
    if piece and not stream:
        raise ModelError("--piece is for a stream; name its time axis with --stream NAME=AXIS")
    piece = piece or _PIECE
    if data is None:
        inputs = translation.inputs_near(_SIZE, piece * _PIECES)
    else:
        inputs = as_inputs(program.inputs, by_position(data, model.inputs))
    shapes = (f"{name} {list(np.shape(x))}" for name, x in inputs.items() if hasattr(x, "shape"))
    yield f"inputs: {', '.join(shapes) or 'none'}"
    yield f"the results agree: {translation.compare(model, inputs, once=True)}"
    calls, peer = [list(inputs.values())], capture.original(Timing(threads))
    if stream:
        unit = next(stream.units[name] for name in stream.inputs)
        units = -(-piece // unit)
        cuts = range(units, units_in(stream, inputs), units)
        calls = [list(own.values()) for own in pieces(stream, inputs, cuts)]

    def run(model: Model) -> None:
        for values in calls:
            model(*values)
        if stream:
            model.flush()

    try:
        ours, theirs = _seconds(lambda: run(model)), _seconds(lambda: peer.run(inputs))
    finally:
        peer.restore()
    yield f"tensorarray: {_shown(ours)}, {theirs / ours:.2f} times as fast"
    if stream:
        each = _shown(ours / (len(calls) + 1))
        yield f"  in {len(calls)} piece(s) of {units * unit} steps and a flush: {each} for each"
    yield f"the source framework: {_shown(theirs)}"
    yield from translation.notes[1:]
    with converting:
        program = generate(
            translation.graph, jit=True, fold=request.fold, readable=False, timed=True
        )
    timed = Model(program, threads=1)
    _seconds(lambda: run(timed))
    ticks = timed._native.ticks() if timed._native else {}
    yield "the costliest nodes, on one thread (each with the cheap ones that were fused into it):"
    for name in sorted(ticks, key=ticks.__getitem__, reverse=True)[:most]:
        yield f"{ticks[name] / max(sum(ticks.values()), 1):7.1%}  {ascii(name)[1:-1]}"
