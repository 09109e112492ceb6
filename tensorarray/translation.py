"""From a source to a program that is known to agree with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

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
    rounding_errors,
    units_in,
)
from .frontends.original import Capture, Mismatch, Named, Original
from .frontends.request import Request
from .frontends.streams import streamed
from .graph.ir import Graph
from .kernels.internals import converting
from .lowering import is_claimed
from .targets import SYSTEM, Target, supported_targets
from .transforms.copies import copy_for_each_rank
from .transforms.narrowing import narrow_weights

_MOST_PIECES = 64  # In an example, which must fit a small flash.
_TYPICAL_SIZE = 16  # Of a free dim, for measuring what rounding does.
_ADVICE = "Give inputs that it takes, with example= (--data), or their shapes (--input)."


@dataclass
class Translation:
    capture: Capture
    graph: Graph  # The capture's, after it was streamed and its weights were narrowed.
    program: Program
    example: Named | None
    threads: int | None = None
    library: str | None = None
    exact: Callable[[], Translation] | None = None  # The same, before its weights were rounded.
    size_before: int = 0  # Of those weights, in bytes.
    opened: Model | None = None  # A fork could leave the lock of a `cached_property` held.

    @property
    def model(self) -> Model:
        if self.opened is None:
            self.opened = Model(self._runnable(), None, self.threads)
        return self.opened

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.exact:
            return self.program.notes
        before, after = (f"{x / 1e6:,.3f} MB" for x in (self.size_before, _size(self.graph)))
        return *self.program.notes, f"the weights took {before}, and now take {after}"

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
        graph, ends = self.capture.graph, self.capture.is_search
        return Judge(graph, ports, model, original, effort, is_strict, stream, always_ends=ends)

    def check(self, model: Converted) -> Verdict:
        """Compare a written model with the source. It is an error if no call could be compared."""
        verdict = self.compare(model, self.example)
        if not verdict.calls:
            raise ModelError(f"cannot check: no made-up input fits ({verdict.refusal}). {_ADVICE}")
        return verdict

    def compare(self, model: Converted, inputs: Named | None, *, once: bool = False) -> Verdict:
        """Rounding would hide a fault, so the model is judged without it, and then measured."""
        if not self.exact:
            judge = self.judge(model, self.capture.original(None), THOROUGH)
            return judge.compare(inputs, once=once)
        exact, original = self.exact(), self.capture.original(None)
        verdict = exact.compare(exact.model.clone(), inputs, once=once)
        if not (call := self.judge(model, None, THOROUGH).find_call(inputs, _TYPICAL_SIZE)):
            return replace(verdict, calls=0)
        try:
            expected = original.run(call.inputs)
        finally:
            original.restore()
        return replace(verdict, rounding=tuple(rounding_errors(expected, call.outputs)))

    def inputs_near(self, size: int, steps: int) -> Named:
        """Return inputs that the model and its source both take. A stream's has `steps` or more."""
        if self.exact:
            return self.exact().inputs_near(size, steps)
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
    build = partial(_built, request=request, jit=jit, threads=threads)
    finish = partial(build, targets=targets, readable=readable, library=library)
    while True:
        try:
            with converting, frontends.collector_paused():
                if (capture := next(captures, None)) is None:
                    break
                graph = streamed(capture.graph, request)
                translation = finish(capture, graph, request.weight_dtype)
        except ModelError as error:
            if mismatch is None:
                raise
            raise Mismatch(f"{mismatch}\n  Reading it in another way fails too: {error}") from None
        if request.weight_dtype:
            translation.exact = cache(partial(build, capture, graph, None))
            translation.size_before = _size(graph)
        try:
            _verify(translation)
            return translation
        except Mismatch as error:
            mismatch = error
    assert mismatch
    raise mismatch


def _built(
    capture: Capture,
    graph: Graph,
    weight_dtype: str | None,
    *,
    request: Request,
    jit: bool,
    threads: int | None,
    targets: Sequence[str | Target] | None = None,
    readable: bool = False,
    library: str | None = None,
) -> Translation:
    program_of = partial(
        generate, jit=jit, fold=request.fold, targets=targets, readable=readable, library=library
    )
    with converting, frontends.collector_paused():
        if not graph.unsupported():
            graph = narrow_weights(graph, weight_dtype, fold=request.fold, claims=is_claimed)
        program = program_of(graph)
        if library and program.on_host:  # A library cannot run any of it as NumPy.
            program = program_of(copy_for_each_rank(graph, fold=request.fold))
    example = None if request.example is None else as_inputs(program.inputs, request.example)
    return Translation(capture, graph, program, example, threads, library)


def _verify(translation: Translation) -> None:
    """Raise `Mismatch` where the reading of a source, or its stream, cannot be taken on trust."""
    capture, stream = translation.capture, translation.graph.stream
    if capture.is_live or (stream and stream.special_lengths and not capture.graph.stream):
        if translation.exact and capture.is_search and _gives_the_same_tokens(translation):
            return
        own = translation.exact() if translation.exact else translation
        if capture.is_live:
            judge = own.judge(own.model.clone(), capture.original(None), BRIEF)
            judge.compare(own.example, once=capture.is_search)
        else:
            own.judge(own.model.clone(), None, BRIEF).compare_with_graph(own.example)


def _gives_the_same_tokens(translation: Translation) -> bool:
    """If narrow weights do, the exact model need not be compiled only to be compared."""
    call = translation.judge(translation.model.clone(), None, BRIEF).find_call(
        translation.example, 3
    )
    original = translation.capture.original(None)
    try:
        expected = original.run(call.inputs) if call else {}
    except Exception:  # The judge knows what to make of a source that fails.
        return False
    finally:
        original.restore()
    return call is not None and all(np.array_equal(x, call.outputs[k]) for k, x in expected.items())


def _size(graph: Graph) -> int:
    """Return the bytes of its constants. Tied weights are views of one array."""
    arrays = (node.output.constant for node in graph.body.nodes if node.op.name == "constant")
    return sum(size for _, size in {(x.ctypes.data, x.nbytes) for x in arrays if x is not None})
