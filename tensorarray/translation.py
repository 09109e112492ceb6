"""From a source to a program that is known to agree with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import frontends
from .backends import generate
from .backends.library.example import Sample
from .base.errors import ModelError
from .deploy.model import Model
from .deploy.program import Program
from .frontends.checking import BRIEF, THOROUGH, Converted, Effort, Judge, Verdict, as_inputs
from .frontends.original import Capture, Mismatch, Named, Original
from .frontends.request import Request
from .kernels.internals import converting
from .targets import supported_targets

_ADVICE = "Give inputs that it takes, with example= (--data), or their shapes (--input)."


@dataclass
class Translation:
    capture: Capture
    program: Program
    example: Named | None
    threads: int | None = None
    _model: Model | None = None  # A fork could leave the lock of a `cached_property` held.

    @property
    def model(self) -> Model:
        """The program as it runs here: as NumPy, if its machine code is for other CPUs."""
        if self._model is None:
            own = {target.name for target in supported_targets()}
            runs = any(code.target in own for code in self.program.machine)
            program = self.program if runs else replace(self.program, machine=())
            self._model = Model(program, None, self.threads)
        return self._model

    def judge(self, model: Converted, original: Original | None, effort: Effort) -> Judge:
        return Judge(self.capture.graph, self.program.inputs, model, original, effort)

    def check(self, model: Converted) -> Verdict:
        """Compare a written model with the source. It is an error if no call could be compared."""
        verdict = self.judge(model, self.capture.original(None), THOROUGH).compare(self.example)
        if not verdict.calls:
            raise ModelError(f"cannot check: no made-up input fits ({verdict.refusal}). {_ADVICE}")
        return verdict

    def inputs_near(self, size: int) -> Named:
        """Return inputs that the model and its source both take."""
        judge = self.judge(self.model.clone(), self.capture.original(None), THOROUGH)
        if call := judge.find_call(None, size):
            return call.inputs
        raise ModelError(f"no made-up input fits ({judge.verdict.refusal}). {_ADVICE}")

    def sample(self) -> Sample | None:
        """Return a first call for a library's example program, if one can be found."""
        judge = self.judge(self.model.clone(), None, BRIEF._replace(search=THOROUGH.search / 6))
        call = judge.find_call(self.example, 2)
        if call is None:
            return None
        errors = judge.leeway(call)
        return Sample([*call.inputs.values()], [*call.outputs.values()], [*errors.values()])


def translate(
    source: Any,
    request: Request,
    *,
    jit: bool,
    targets: Sequence[str] | None = None,
    threads: int | None = None,
    readable: bool = True,
) -> Translation:
    """Convert a source. A live one is read in the first way that gives what it gives."""
    captures, mismatch = frontends.captures(source, request), None
    while True:
        try:
            with converting, frontends.collector_paused():
                if (capture := next(captures, None)) is None:
                    break
                program = generate(
                    capture.graph, jit=jit, fold=request.fold, targets=targets, readable=readable
                )
        except ModelError as error:
            if mismatch is None:
                raise
            raise Mismatch(f"{mismatch}\n  Reading it in another way fails too: {error}") from None
        example = None if request.example is None else as_inputs(program.inputs, request.example)
        translation = Translation(capture, program, example, threads)
        try:
            if capture.is_live:
                judge = translation.judge(translation.model.clone(), capture.original(None), BRIEF)
                judge.compare(example)
            return translation
        except Mismatch as error:
            mismatch = error
    assert mismatch
    raise mismatch
