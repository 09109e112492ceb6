"""Makes the same calls on a converted model and on its source, and judges the results."""

from __future__ import annotations

import itertools
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import ModelError
from ...base.streams import Stream
from ...deploy.ports import bind
from ...deploy.program import Port
from ...graph.ir import Graph
from ..comparison import difference, is_inexact
from ..original import Mismatch, Named, Original
from . import noise
from .clips import Converted, WholeClips
from .deadline import within
from .dependence import draws, open_loops, outputs_after
from .samples import Shapes, Values, made_up, resized, shown
from .sizes import Clips, FreeDims, Sizes, for_each_rank
from .trial import Endless, Interpreter, Trial, Watched

_DRAWS = 16  # Two sets of this many from one distribution lie apart once in 3 * 10^8.
_MOST_ENDLESS = 3  # Calls that may time out, each at the cost of its whole allowance.
_SOURCE_SECONDS = 10  # Its first call may compile.


class Effort(NamedTuple):
    """Seconds of processor time, so that a busy machine checks as much as an idle one."""

    usual: float  # After this, only the calls that every comparison needs are made.
    most: float  # After this, only the first four are.
    search: float  # For finding sizes, if the likely ones do not fit.
    # Whether the model itself runs on inputs that a loop with no bound has been seen to end on.
    runs_open_loops: bool


BRIEF = Effort(usual=0.5, most=4, search=1, runs_open_loops=False)
THOROUGH = Effort(usual=5, most=30, search=30, runs_open_loops=True)


class Call(NamedTuple):
    inputs: Named
    outputs: Named


@dataclass
class Verdict:
    calls: int = 0
    largest: float = 0.0  # The largest absolute difference.
    unchecked: frozenset[str] = frozenset()  # Outputs whose values no call could judge.
    refusal: str = ""  # Why the first inputs that were skipped could not be used.
    rounding: tuple[str, ...] = ()  # What narrow weights then did to each output.

    def __str__(self) -> str:
        text = f"the largest difference in {self.calls} call(s) is {self.largest:.3g}"
        if self.unchecked:
            text += (
                f". The values of {sorted(self.unchecked)!a} could not be compared one by one: "
                "they are random or NaN, or rounding decides them"
            )
        if self.rounding:
            text = "\n  ".join([f"before rounding, {text}. With narrow weights:", *self.rounding])
        return text


class Judge:
    """With no `original` it only finds inputs that the model takes.

    If the model is a `stream`, each call here is a whole clip, from the first state on both sides.
    """

    def __init__(
        self,
        graph: Graph,
        ports: Sequence[Port],
        model: Converted,
        original: Original | None,
        effort: Effort,
        is_strict: bool = False,
        stream: Stream | None = None,
        *,
        always_ends: bool = False,
    ) -> None:
        self._graph, self._ports, self._stream = graph, ports, stream
        self._model = WholeClips(model, stream) if stream else model
        self._has_state = bool(graph.state) and not stream  # That lasts from one call to the next.
        self._original, self._effort, self._is_strict = original, effort, is_strict
        self._interpreter = Interpreter(graph)
        self._has_open_loops = not always_ends and bool(open_loops(graph))
        self._scout: Trial | None = None
        self._example: Named | None = None
        self._values = list(Values)[1:]
        self._seeds, self._start, self._endless = itertools.count(), 0.0, 0
        self.history: list[Call] = []  # Since both sides were last in their first state.
        self.verdict = Verdict(unchecked=frozenset(graph.outputs))

    def compare(self, example: Named | None, *, once: bool = False) -> Verdict:
        """Raise `Mismatch` unless the model agrees with its source, which is left as it was."""
        with self._session():
            found = self._first_call(example)
            if found and self._stream:
                self._try_special_lengths(self._stream, found[0].shapes(found[1]))
            if found and not once:
                self._go_on(*found)
        return self.verdict

    def compare_with_graph(self, example: Named | None) -> None:
        """Compare a stream's short clips with the graph that it was made of, with no framework."""

        def run(inputs: Named) -> Named:
            return Trial(self._interpreter, self._effort.most).run(bind(self._ports, (), inputs))

        self._original = Original(run)
        self.compare(example, once=True)

    def find_call(self, example: Named | None, size: int, steps: int = 0) -> Call | None:
        """Return a first call that works: on the example, or with free dims near `size`.

        A stream's made-up clip has at least `steps` past its delay.
        """
        with self._session():
            return self.history[-1] if self._first_call(example, size, steps) else None

    def leeway(self, call: Call) -> dict[str, float | None]:
        """Return how far each output of a first call may be off where it is rounded otherwise."""
        seconds = self._effort.usual if self._endless < _MOST_ENDLESS else -1
        arguments = bind(self._ports, (), call.inputs)
        return noise.leeway(self._interpreter, arguments, call.outputs, seconds)

    @contextmanager
    def _session(self) -> Iterator[None]:
        self._start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            try:
                yield
            finally:
                self._restart()

    # Which calls to make.

    def _first_call(
        self, example: Named | None, size: int = 3, steps: int = 0
    ) -> tuple[FreeDims, Sizes] | None:
        """Call with the example, or else with free dims near `size`, and return the sizes taken."""
        if example is not None:
            self._example = inputs = example
            if not self._call(inputs):
                raise ModelError(f"the model fails on the example: {self.verdict.refusal}")
            shapes = {name: x.shape for name, x in inputs.items() if isinstance(x, np.ndarray)}
            dims = FreeDims(self._graph, self._ports, example=shapes, clips=self._clips(0))
            return dims, dims.sizes_in(shapes)
        ranks = for_each_rank(self._graph, self._ports, self._clips(steps))
        likely = ((dims, sizes) for dims in ranks for sizes in dict.fromkeys(dims.likely(size)))
        # Optional inputs may need ranks or sizes that fit the others, so at last they are left out.
        kinds = [*self._values, *[Values.WIDE] * any(port.optional for port in self._ports)]
        if found := self._search(likely, kinds, self._effort.most):
            return found
        rows = itertools.zip_longest(*(zip(itertools.repeat(x), x.unlikely()) for x in ranks))
        has_integers = any(port.numpy_dtype.kind in "iu" for port in self._ports)
        kinds = [Values.POSITIVE, *[Values.ONES] * has_integers]
        limit = time.process_time() - self._start + self._effort.search
        return self._search(filter(None, itertools.chain.from_iterable(rows)), kinds, limit)

    def _clips(self, steps: int) -> Clips | None:
        return Clips(self._stream, steps) if self._stream else None

    def _search(
        self, options: Iterator[tuple[FreeDims, Sizes]], kinds: list[Values], seconds: float
    ) -> tuple[FreeDims, Sizes] | None:
        for dims, sizes in options:
            for values in kinds:
                if self._is_past(seconds):
                    return None
                if self._takes(dims.shapes(sizes), values):
                    if values is not kinds[0]:
                        self._values = kinds[kinds.index(values) :]
                    return dims, sizes
        return None

    def _try_special_lengths(self, stream: Stream, shapes: Shapes) -> None:
        """A stream treats every clip as a long one, where its source may not."""
        for length in stream.special_lengths:
            short = {
                name: (*shapes[name][:axis], length * stream.units[name], *shapes[name][axis + 1 :])
                for name, axis in stream.inputs.items()
            }
            try:
                self._takes({**shapes, **short}, self._values[0])
            except Mismatch as error:
                raise Mismatch(
                    f"{error}\n  The model treats a clip this short in another way than a long "
                    "one, and a stream cannot know that its clip will be short. Remove that case."
                ) from None

    def _go_on(self, dims: FreeDims, base: Sizes) -> None:
        """Call again at the same sizes, which shows lost state, and then at others."""
        shapes, (usual, *tamer), tried = dims.shapes(base), self._values, {base: True}

        def takes(sizes: Sizes) -> bool:
            if sizes not in tried:
                kinds = (
                    [usual] if self._example else [usual, *(x for x in tamer if x is Values.ONES)]
                )
                tried[sizes] = any(self._takes(dims.shapes(sizes), kind) for kind in kinds)
            return tried[sizes]

        def steps() -> Iterator[None]:
            for values in (*tamer[:1], usual, Values.WIDE):
                self._takes(shapes, values)
                yield
            yield from dims.vary_further(base, takes)
            for _ in range(4):
                self._takes(shapes, usual)
                yield

        self._takes(shapes, usual)
        needed = dims.vary(base, takes)
        for plan, limit in (
            (itertools.islice(needed, 2), math.inf),
            (needed, self._effort.most),
            (steps(), self._effort.usual),
        ):
            while not self._is_past(limit) and next(plan, "done") is None:
                pass
        if draws(self._graph) and not self._graph.state and self.history:
            self._compare_draws(self.history[-1].inputs)

    def _is_past(self, seconds: float) -> bool:
        return self._endless >= _MOST_ENDLESS or time.process_time() - self._start > seconds

    def _takes(self, shapes: Shapes, values: Values) -> bool:
        if self._example:
            return self._call(resized(self._example, shapes), is_made_up=True)
        return self._call(made_up(self._ports, shapes, values, next(self._seeds)), is_made_up=True)

    # One call.

    def _call(self, inputs: Named, *, is_made_up: bool = False) -> bool:
        """Return whether both sides take the inputs.

        The model goes first, so that the source gets no input on which a loop does not end. If the
        model raises an error, that is no wrong value.
        """
        has_run = False
        try:
            actual = self._run(inputs, is_made_up)
            has_run = True
            if is_made_up and self._is_degenerate(inputs, actual):
                raise ModelError("an axis is shorter than a window")
            expected = self._run_source(inputs, is_made_up)
        except Mismatch as error:
            raise self._mismatch(str(error), inputs) from None
        except Exception as error:  # Each framework has its own errors.
            is_refused = not has_run and not isinstance(error, Endless)
            if self._is_strict and is_refused and self._source_takes(inputs):
                raise self._mismatch(f"it refuses what the source takes: {error}", inputs) from None
            self.verdict.refusal = self.verdict.refusal or " ".join(str(error).split())[:300]
            is_endless = isinstance(error, Endless)
            self._endless += is_endless * (_MOST_ENDLESS if has_run else 1)
            had_state = bool(self.history and self._has_state)
            if has_run or had_state:  # The state may have the last call's sizes.
                self._restart()
            return had_state and not is_endless and self._call(inputs, is_made_up=is_made_up)
        self.history.append(Call(inputs, actual))
        self.verdict.calls += 1
        if expected is not None:
            self._judge(expected, actual)
        return True

    def _source_takes(self, inputs: Named) -> bool:
        try:
            self._run_source(inputs, is_made_up=True)
        except Exception:
            self._restart()  # It may have changed some of its state.
            return False
        return True

    def _run(self, inputs: Named, is_made_up: bool) -> Named:
        if self._has_open_loops and is_made_up:
            self._scout = self._scout if not self._stream else None
            self._scout = self._scout or self._replayed(Trial(self._interpreter, self._effort.most))
            outputs = self._scout.run(bind(self._ports, (), inputs))
            if not self._effort.runs_open_loops:
                return outputs
        return self._model.run(inputs)

    def _run_source(self, inputs: Named, is_made_up: bool) -> Named | None:
        if self._original is None:
            return None
        work = partial(self._original.run, inputs)
        if not is_made_up:
            return work()
        return within(max(_SOURCE_SECONDS, self._effort.most), work, self._original.cancel)

    def _restart(self) -> None:
        self.history, self._scout = [], None
        self._model.reset()
        if self._original:
            self._original.restore()

    def _replayed(self, trial: Trial, calls: Sequence[Call] | None = None) -> Trial:
        """Bring a new trial to the state that these calls leave."""
        for call in (self.history if calls is None else calls) if self._has_state else ():
            trial.run(bind(self._ports, (), call.inputs))
        return trial

    def _is_degenerate(self, inputs: Named, outputs: Named) -> bool:
        if all(x.size for x in outputs.values() if isinstance(x, np.ndarray)):
            return False
        watched = Watched(self._interpreter, self._effort.most)
        self._replayed(watched).run(bind(self._ports, (), inputs))
        return watched.has_empty_window

    # What a difference means.

    def _judge(self, expected: Named, actual: Named) -> None:
        undefined = {x for x in actual if _is_all_nan(expected.get(x))}
        expected = {x: _with_nan_filled(expected[x], actual[x]) for x in actual if x in expected}
        found = {name: difference(x, actual[name]) for name, x in expected.items()}
        wrong = {name: own for name, own in found.items() if own.excess > 1}
        if wrong and self._original and self._original.is_defined:
            seconds = self._effort.usual, self._effort.most
            left, noisy = noise.explain(self._interpreter, self._repeat, wrong, expected, *seconds)
            for name in left:
                raise self._mismatch(f"output {name!r} {wrong[name].text}")
            wrong = {name: own for name, own in wrong.items() if name not in noisy}
        right = [own.absolute for name, own in found.items() if name not in wrong]
        self.verdict.largest = max([self.verdict.largest, *right])
        self.verdict.unchecked -= found.keys() - wrong.keys() - undefined

    def _repeat(self, trial: Trial) -> Named:
        """Make the calls so far in a trial, and return the last one's outputs."""
        *earlier, last = self.history
        return self._replayed(trial, earlier).run(bind(self._ports, (), last.inputs))

    def _compare_draws(self, inputs: Named) -> None:
        """The draws themselves cannot agree, but the ranges of what follows from them must meet."""
        if self._original is None or self._has_open_loops:
            return
        names = self.verdict.unchecked & outputs_after(self._graph, draws(self._graph))
        sides: tuple[list[Named], list[Named]] = [], []
        runs: tuple[Callable[[Named], Named], ...] = self._model.run, self._original.run
        for count in range(1, _DRAWS + 1):
            if not names or self._is_past(self._effort.most):
                return
            try:
                for side, run in zip(sides, runs):
                    side.append(run(inputs))
                if count > 1:
                    names = frozenset(x for x in names if noise.lie_apart(x, *sides))
            except Exception:  # A draw may decide a shape, or whether a check passes.
                return
        for name in names:
            raise self._mismatch(
                f"random output {name!r} has another range than the source's", inputs
            )

    def _mismatch(self, problem: str, inputs: Named | None = None) -> Mismatch:
        number = len(self.history) + (inputs is not None)
        earlier = "\n  The calls before it agreed, so a call may change state that is not kept."
        inputs = self.history[-1].inputs if inputs is None else inputs
        first = self.history[0].inputs if self.history else {}
        is_alike = all(np.shape(x) == np.shape(first.get(name, ())) for name, x in inputs.items())
        return Mismatch(
            f"check failed: the converted model does not match its source: {problem}.\n"
            f"  That is in call {number}, on{shown(inputs) or ' no inputs'}"
            + earlier
            * (number == 2 and is_alike and not self._stream)
        )


def _is_all_nan(x: Any) -> bool:
    return (
        isinstance(x, np.ndarray) and is_inexact(x.dtype) and x.size > 0 and bool(np.isnan(x).all())
    )


def _with_nan_filled(expected: Any, actual: Any) -> Any:
    """NaN is a source's way to reject an input, such as a row that is all masked."""
    if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
        return expected
    is_alike = (expected.shape, expected.dtype) == (actual.shape, actual.dtype)
    if not is_alike or not is_inexact(actual.dtype):
        return expected
    return np.where(np.isnan(expected), actual, expected)
