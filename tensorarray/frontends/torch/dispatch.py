"""Chooses, as a model runs, the copy that was made for its inputs' ranks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from ...graph.builder import Builder
from ...graph.ir import Value
from ..imperative.flow import Flow, Variables
from ..imperative.values import Raises
from .ranks import Ranks


def choose(
    flow: Flow,
    inputs: dict[str, Value],
    guesses: list[Ranks],
    call: Callable[[int, list[Value]], Variables],
    first: int = 0,
) -> Variables:
    """Run `call(copy, inputs)` for the first guess that fits."""
    if first == len(guesses):
        tried = " or ".join(map(str, guesses))
        raise Raises(f"the inputs must have the ranks {tried}; for others, pin their shapes")
    b, ranks = flow.b, {name: r for name, r in guesses[first].items() if inputs[name].rank is None}
    tests = (_has_rank(b, inputs[name], rank) for name, rank in ranks.items())
    return flow.branch(
        reduce(partial(b, "and"), tests, b.constant(True)),
        lambda: call(first, [_with_rank(b, x, ranks.get(n), first) for n, x in inputs.items()]),
        lambda: choose(flow, inputs, guesses, call, first + 1),
    )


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
