"""From a source to a program that is known to agree with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from . import frontends
from .backends import generate
from .backends.library.borrowing import borrowed, can_borrow
from .backends.library.example import Sample
from .base.errors import ModelError
from .deploy.model import Model
from .deploy.program import Program
from .frontends.checking import (
    BRIEF,
    THOROUGH,
    Converted,
    Effort,
    Judge,
    Verdict,
    as_inputs,
    pieces,
    units_in,
)
from .frontends.original import Capture, Mismatch, Named, Original
from .frontends.request import Request
from .frontends.streams import streamed
from .graph.ir import Graph
from .kernels.internals import converting
from .targets import SYSTEM, Target, supported_targets
from .transforms.copies import copy_for_each_rank

_MOST_PIECES = 64  # In an example, which must fit a small flash.
_ADVICE = "Give inputs that it takes, with example= (--data), or their shapes (--input)."


@dataclass
class Translation:
    capture: Capture
    graph: Graph  # The capture's, or the stream that was made of it.
    program: Program
    example: Named | None
    threads: int | None = None
    library: str | None = None
    opened: Model | None = None  # A fork could leave the lock of a `cached_property` held.

    @property
    def model(self) -> Model:
        if self.opened is None:
            self.opened = Model(self._runnable(), None, self.threads)
        return self.opened

    def _runnable(self) -> Program:
        """The program as it runs here: as NumPy, if a folder's machine code is for other CPUs."""
        if self.program.twin:
            return replace(self.program, machine=(self.program.twin.code,))
        codes = {code.target: code for code in self.program.machine if code.system == SYSTEM}
        own = [codes[target.name] for target in supported_targets() if target.name in codes][:1]
        if not self.library:
            return replace(self.program, machine=tuple(own))
        with converting, frontends.collector_paused():
            for code in filter(can_borrow, own):
                with suppress(RuntimeError):  # The temporary folder may not allow code to run.
                    return replace(self.program, machine=(borrowed(self.library, code),))
            return generate(self.graph, jit=True, readable=False)

    def judge(self, model: Converted, original: Original | None, effort: Effort) -> Judge:
        is_strict = self.capture.is_strict and effort is BRIEF
        ports, stream = self.program.inputs, self.program.stream
        return Judge(self.capture.graph, ports, model, original, effort, is_strict, stream)

    def check(self, model: Converted) -> Verdict:
        """Compare a written model with the source. It is an error if no call could be compared."""
        verdict = self.judge(model, self.capture.original(None), THOROUGH).compare(self.example)
        if not verdict.calls:
            raise ModelError(f"cannot check: no made-up input fits ({verdict.refusal}). {_ADVICE}")
        return verdict

    def inputs_near(self, size: int, steps: int) -> Named:
        """Return inputs that the model and its source both take. A stream's has `steps` or more."""
        judge = self.judge(self.model.clone(), self.capture.original(None), THOROUGH)
        if call := judge.find_call(None, size, steps):
            return call.inputs
        raise ModelError(f"no made-up input fits ({judge.verdict.refusal}). {_ADVICE}")

    def sampler(self, max_piece: int | None = None) -> Callable[[], list[Sample]]:
        """Open the model, and return a search for the calls of a library's example program."""
        judge = self.judge(self.model.clone(), None, BRIEF._replace(search=THOROUGH.search / 6))
        return partial(self._sample, judge, max_piece)

    def _sample(self, judge: Judge, max_piece: int | None) -> list[Sample]:
        call, stream = judge.find_call(self.example, 2), self.program.stream
        if call is None:
            return []
        errors = [*judge.leeway(call).values()]
        if not stream:
            return [Sample([*call.inputs.values()], [*call.outputs.values()], errors)]
        model, length = self.model.clone(), units_in(stream, call.inputs)
        most = max_piece // stream.units[next(iter(stream.inputs))] if max_piece else length + 1
        cuts = range(min(length // 3, most), length, most) if max_piece else [length // 3]
        samples = [
            Sample([*piece.values()], [*model.run(piece).values()], errors)
            for piece in pieces(stream, call.inputs, cuts)[:_MOST_PIECES]
        ]
        if len(cuts) >= _MOST_PIECES:
            return samples
        return [*samples, Sample(None, [*model._flush_named().values()], errors)]


def translate(
    source: Any,
    request: Request,
    *,
    jit: bool,
    targets: Sequence[str | Target] | None = None,
    threads: int | None = None,
    readable: bool = True,
    library: str | None = None,
) -> Translation:
    """Convert a source. A live one is read in the first way that gives what it gives."""
    captures, mismatch = frontends.captures(source, request), None
    program_of = partial(
        generate, jit=jit, fold=request.fold, targets=targets, readable=readable, library=library
    )
    while True:
        try:
            with converting, frontends.collector_paused():
                if (capture := next(captures, None)) is None:
                    break
                graph = streamed(capture.graph, request)
                program = program_of(graph)
                if library and program.on_host:  # A library cannot run any of it as NumPy.
                    program = program_of(copy_for_each_rank(graph, fold=request.fold))
        except ModelError as error:
            if mismatch is None:
                raise
            raise Mismatch(f"{mismatch}\n  Reading it in another way fails too: {error}") from None
        example = None if request.example is None else as_inputs(program.inputs, request.example)
        translation = Translation(capture, graph, program, example, threads, library)
        try:
            if capture.is_live:
                judge = translation.judge(translation.model.clone(), capture.original(None), BRIEF)
                judge.compare(example)
            elif graph.stream and graph.stream.special_lengths and not capture.graph.stream:
                translation.judge(translation.model.clone(), None, BRIEF).compare_with_graph(
                    example
                )
            return translation
        except Mismatch as error:
            mismatch = error
    assert mismatch
    raise mismatch
