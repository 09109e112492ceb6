"""Reads a whole call once for each answer to a question about the inputs' sizes.

Code often has a path of its own for a single step, on which its variables have other ranks. The two
paths cannot be merged where they part, but their results can.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...graph.builder import Builder
from ...graph.ir import Value
from ..imperative.flow import Flow, Variables

MOST_QUESTIONS = 3  # Each doubles the graph.


def asks_of_sizes(b: Builder, test: Value) -> bool:
    if node := test.made_by("dim"):
        return b.is_input(node.inputs[0])
    node = test.node
    if test.made_by("constant") or not node:
        return bool(node)
    return node.op.elementwise and all(asks_of_sizes(b, x) for x in node.inputs)


def in_each_case(
    flow: Flow, inputs: dict[str, Value], questions: Sequence[Value], run: Callable[[], Variables]
) -> Variables:
    """`questions` are from an earlier trace. The builder shares a copy with the code's own test."""
    if not questions:
        return run()

    def copied(value: Value) -> Value:
        if value.node is None:
            return inputs[value.name]
        if value.made_by("constant"):
            return flow.b.constant(value.constant)
        return flow.b(value.node.op.name, *map(copied, value.node.inputs), **value.node.attributes)

    def rest() -> Variables:
        return in_each_case(flow, inputs, questions[1:], run)

    return flow.branch(copied(questions[0]), rest, rest)
