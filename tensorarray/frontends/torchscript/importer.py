"""Translates one method, once enough has been found out about its inputs."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import torch

from ...errors import ModelError
from ...graph.builder import Builder
from ...graph.ir import Graph, Value
from ...graph.passes import prune
from ...graph.types import FLOAT32
from ..request import Request
from . import ops, outputs
from .dtypes import to_numpy
from .examples import examples
from .files import open_method
from .flow import Flow, Variables
from .inputs import Signature
from .interpreter import Interpreter
from .nodes import read_graph
from .objects import Objects
from .ranks import Ranks, Search, sources
from .state import run_with_state
from .values import DTypeNeeded, InputNeeded, LengthNeeded, Raises, Unsupported

_LONGEST_GUESSED_LIST = 256


def read(source: Any, request: Request) -> Graph:
    return Importer(source, request).translate()


class Importer:
    def __init__(self, source: Any, request: Request) -> None:
        self.request, self.method = request, open_method(source, request)
        self.body = read_graph(self.method.function.inlined_graph)
        skipped = int(self.method.owner is not None)
        types = [variable.type for variable in self.body.parameters[skipped:]]
        self.signature = Signature(self.method.function.schema.arguments[skipped:], types, request)
        self.own_outputs: dict[str, Value] = {}
        self._arrays: dict[int, Any] = {}
        self._dtypes: dict[str, np.dtype] = {}
        self._usual_dtype = _usual_dtype(self.method.owner)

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
        graph = guesses[0].graph
        if len(guesses) > 1:
            with suppress(InputNeeded):  # The copies' states may not fit together.
                graph = self._build([guess.ranks for guess in guesses])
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

    def _is_open(self, guess: Ranks, need: InputNeeded) -> bool:
        if isinstance(need, DTypeNeeded):
            return self._blamed(need) is not None
        return any(x.shape is None and x.name not in guess for x in self.signature.leaves)

    def _build(self, guesses: list[Ranks]) -> Graph:
        b = Builder(self.method.function.name, fold=self.request.fold)
        shared = dict(reduce(lambda x, y: x & y, (set(ranks.items()) for ranks in guesses)))
        inputs = {}
        for leaf in self.signature.leaves:
            dtype = (
                self._dtypes.get(leaf.name, self._usual_dtype) if leaf.dtype is None else leaf.dtype
            )
            inputs[leaf.name] = b.input(leaf.name, leaf.type(dtype, shared.get(leaf.name)))
        flow = Flow(b)
        is_open = partial(self._is_open, guesses[0])
        run = Interpreter(flow, Objects(flow, self._arrays), list(inputs), is_open)
        try:
            values = outputs.named(run_with_state(flow, lambda: self._choose(run, inputs, guesses)))
        except (Unsupported, InputNeeded) as error:
            if isinstance(error, InputNeeded) and is_open(error):
                raise
            why = error.refusal() if isinstance(error, InputNeeded) else error
            what = (
                f"{why.kind!a} is not supported here" if why.kind else "the method is not supported"
            )
            raise ModelError(f"{what}: {why.reason}") from None
        self.own_outputs, results = values, list(values.values())
        picked = outputs.positions(list(values), self.request.outputs)
        return prune(b.finish({name: results[position] for name, position in picked.items()}))

    def _choose(
        self, run: Interpreter, inputs: dict[str, Value], guesses: list[Ranks], first: int = 0
    ) -> Variables:
        """Run the first copy whose ranks the inputs have."""
        b, rest = run.b, guesses[first:]
        if not rest:
            tried = " or ".join(map(str, guesses))
            raise Raises(f"the inputs must have the ranks {tried}; for others, pin their shapes")
        ranks = {name: rank for name, rank in rest[0].items() if inputs[name].rank is None}

        def call() -> Variables:
            values = [_with_rank(b, x, ranks.get(name), first) for name, x in inputs.items()]
            owner = [] if self.method.owner is None else [run.objects.item(self.method.owner, "")]
            items = self.signature.items(run.flow, run.objects, values)
            with run.copy(first):
                results = run.block(self.body, [*owner, *items], {})
            with b.at(f"result {first}" if first else "result"):
                return tuple(
                    pair
                    for item, variable in zip(results, self.body.results)
                    for pair in outputs.flatten(run.flow, item, variable.type)
                )

        tests = (_has_rank(b, inputs[name], rank) for name, rank in ranks.items())
        fits = reduce(partial(b, "and"), tests, b.constant(True))
        return run.flow.branch(fits, call, lambda: self._choose(run, inputs, guesses, first + 1))


def _has_rank(b: Builder, x: Value, rank: int) -> Value:
    if not x.is_array:
        return b("equal", b.dim(b("shape", x), 0), rank)
    is_empty = b("equal", b("size", x), 0)
    return b.branch(
        is_empty, lambda: [b.constant(True)], lambda: [_has_rank(b, b("read", x, 0), rank)]
    )[0]


def _with_rank(b: Builder, x: Value, rank: int | None, copy: int) -> Value:
    if rank is None:
        return x
    if not x.is_array:
        ranked = b("ensure_shape", x, [-1] * rank)
        ranked.name = x.name
        return ranked

    def step(index: Value, array: Value) -> list[Any]:
        return [True, b("append", array, b("ensure_shape", b("read", x, index), [-1] * rank))]

    with b.at(f"{x.name} ({copy})"):
        empty = b("new_array", 0, [-1] * rank, dtype=x.dtype)
        return b.loop(step, [empty], trips=b("size", x))[0]


def _usual_dtype(module: Any) -> np.dtype:
    """Return the dtype that most of a module's weights have, as its inputs likely do too."""
    counts, pending = Counter[Any](), [] if module is None else [module]
    while pending:
        module = pending.pop()
        pending += [child for _, child in torch._C.ModuleDict(module).items()]
        weights = [*torch._C.ParameterDict(module).items(), *torch._C.BufferDict(module).items()]
        for _, weight in weights:
            if weight is not None and weight.is_floating_point():
                counts[weight.dtype] += weight.numel()
    return to_numpy(torch.zeros(0, dtype=counts.most_common(1)[0][0])).dtype if counts else FLOAT32
