"""Translates one method, once enough has been found out about its inputs."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ...base.errors import ModelError
from ...graph.builder import Builder
from ...graph.ir import Graph, Value, sources
from ...transforms import prune
from ..examples import examples
from ..imperative.flow import Flow, Variables
from ..imperative.state import require_inputs_kept, run_with_state
from ..imperative.values import WRONG_GUESS, DTypeNeeded, LengthNeeded, Place, Raises
from ..request import Request
from ..unsupported import Unsupported
from . import ops, outputs
from .dispatch import choose
from .dtypes import usual_dtype
from .files import open_method
from .hooks import with_hooks
from .inputs import Signature
from .interpreter import Interpreter
from .layouts import mark_layouts
from .nodes import read_graph
from .objects import Objects
from .ranks import Ranks, Search
from .weights import Weights, of_script

_LONGEST_GUESSED_LIST = 256


class Importer:
    def __init__(self, source: Any, request: Request, *, is_python: bool = False) -> None:
        """If `source` was scripted only to be read, Python's rules for numbers hold."""
        self.request, self.method = request, open_method(source, request)
        self.body = read_graph(self.method.function.graph)
        if self.method.has_hooks:
            self.body = with_hooks(self.body, self.method.owner)
        for node in self.body.walk():
            node.attributes["is_python"] = is_python
        tensors = dict(of_script(self.method.owner))
        mark_layouts(self.body, iter(tensors.values()))
        skipped = int(self.method.owner is not None)
        types = [variable.type for variable in self.body.parameters[skipped:]]
        self.signature = Signature(self.method.function.schema.arguments[skipped:], types, request)
        self.own_outputs: dict[str, Value] = {}
        self._arrays: dict[int, Any] = {}
        self._dtypes: dict[str, np.dtype] = {}
        self._usual_dtype = usual_dtype(tensors.values())
        self._weights = Weights(tensors.items() if request.replaceable else ())

    def translate(self) -> Graph:
        while True:
            try:
                return self._search()
            except DTypeNeeded as need:
                self._dtypes[self._blamed(need) or ""] = need.dtype
            except LengthNeeded as need:
                if need.length > _LONGEST_GUESSED_LIST:
                    raise ModelError(f"the length of input {need.name!r} is not fixed") from None
                lengths = self.signature.lengths | {need.name: need.length}
                self.signature = replace(self.signature, lengths=lengths)
            except Raises as error:
                raise ModelError(self._failure(error)) from None
            except RecursionError:
                raise ModelError("the model's blocks nest deeper than Python's limit") from None

    def _failure(self, error: Raises) -> str:
        is_open = any(leaf.shape is None for leaf in self.signature.leaves)
        kinds = {node.kind for node in self.body.walk() if not node.blocks}
        missing = sorted(kind for kind in kinds if not ops.is_known(kind))
        return (
            f"the model fails on {'every input tried' if is_open else 'such inputs'}: {error}"
            + ("\n  Give the inputs' shapes, as in inputs={'x': (None, 1, 8)}." if is_open else "")
            + (f"\n  It also has ops that are not supported: {missing!a}." if missing else "")
        )

    def _search(self) -> Graph:
        guesses, likeliest = Search(self.signature.leaves, lambda r: self._build([r])).run()
        graph: Graph | None = guesses[0].graph
        if len(guesses) > 1:
            try:
                graph = self._build([guess.ranks for guess in guesses])
            except ModelError:
                graph = None
            if graph is None or graph.unsupported():  # The copies' states do not fit together.
                graph = self._build([guess.ranks for guess in guesses], apart=True)
        assert graph
        hints = examples(likeliest.graph)
        graph.port_options = {
            name: options | hints[name] for name, options in self.signature.port_options().items()
        }
        return graph

    def _blamed(self, need: DTypeNeeded) -> str | None:
        """Return the input whose guessed dtype `need.value` has."""
        guessed = {leaf.name for leaf in self.signature.leaves if leaf.dtype is None}
        found = sources([need.value], lambda value: value.dtype == need.value.dtype)
        return next((x.name for x in found if x.name in guessed - self._dtypes.keys()), None)

    def _is_open(self, guess: Ranks, need: Unsupported) -> bool:
        if isinstance(need, DTypeNeeded):
            return self._blamed(need) is not None
        return any(x.shape is None and x.name not in guess for x in self.signature.leaves)

    def _build(self, guesses: list[Ranks], *, apart: bool = False) -> Graph:
        """Translate a copy for each guess. If they are `apart`, each has the module to itself."""
        b = Builder(
            self.method.function.name, fold=self.request.fold, replaceable=self.request.replaceable
        )
        shared = dict(reduce(lambda x, y: x & y, (set(ranks.items()) for ranks in guesses)))
        inputs = {}
        for leaf in self.signature.as_given:
            dtype = (
                self._dtypes.get(leaf.name, self._usual_dtype) if leaf.dtype is None else leaf.dtype
            )
            inputs[leaf.name] = b.input(leaf.name, leaf.type(dtype, shared.get(leaf.name)))
        inputs = {leaf.name: inputs[leaf.name] for leaf in self.signature.leaves}
        flow = Flow(b)
        is_open = partial(self._is_open, guesses[0])
        objects = partial(Objects, flow, self._arrays, self._weights)
        run = Interpreter(flow, objects(), list(inputs), is_open)
        modules = [objects() if apart else run.objects for _ in guesses]
        used = Place(-1, "copy", lasting=True)

        def call(copy: int, values: list[Value]) -> Variables:
            if apart:
                last = flow.scalar(flow.read(used))
                same = b("or", b("less", last, 0), b("equal", last, copy))
                flow.require(same, "the inputs' ranks must stay the same until the model is reset")
                flow.store(used, copy, "")
            run.objects = modules[copy]
            return self._call(run, copy, values)

        try:
            values = outputs.named(
                run_with_state(flow, lambda: choose(flow, inputs, guesses, call))
            )
        except Unsupported as error:
            if isinstance(error, WRONG_GUESS) and is_open(error):
                raise
            what = f"{error.kind!a} is not supported here"
            raise ModelError(
                f"{what if error.kind else 'the method is not supported'}: {error.reason}"
            ) from None
        self.own_outputs = values
        return prune(b.finish(outputs.picked(values, self.request)))

    def _call(self, run: Interpreter, copy: int, values: list[Value]) -> Variables:
        owner = [] if self.method.owner is None else [run.objects.item(self.method.owner, "")]
        items = self.signature.items(run.flow, run.objects, values)
        with run.copy(copy):
            (result,) = run.block(self.body, [*owner, *items], {})
        require_inputs_kept(run.flow, dict(zip(self.signature.parameters, items)), result)
        with run.b.at(f"result {copy}" if copy else "result"):
            return outputs.flatten(run.flow, result, self.body.results[0].type)
