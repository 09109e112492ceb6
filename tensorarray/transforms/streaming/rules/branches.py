"""Branches: on the input's length, or on something that has no time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ....graph.builder import Builder
from ....graph.ir import Block, Node, Value
from ....graph.ops import OPS
from ....graph.types import join_types
from .. import numbers
from ..counts import Count, choose
from ..values import Extent, Settled, Streamed, Timed
from ..views import resized
from ..walk import WHOLE_LENGTH, Rules, Unstreamable, Walk, paced_by

rule = Rules()


@rule("if")
def _if(w: Walk, condition: Streamed) -> Sequence[Streamed]:
    then, otherwise = w.node.blocks
    if isinstance(condition, Value):
        if condition.constant is None:
            return _on_a_flag(w, condition)
        return w.block(then if condition.constant else otherwise)
    assert isinstance(condition, Settled)  # It is a scalar.
    if condition.count is None:
        if any(isinstance(w.found.get(x), Timed) for x in w.node.uses()):
            w.refuse(condition)
        return w.replayed()
    if all(map(_is_light, w.node.blocks)):
        with w.attempt(Unstreamable):
            return _merged(w, condition, condition.count)
    reason = "which way it goes depends on the whole input's length"
    return w.block(then if w.fixed(condition.count, reason) else otherwise)


def _is_light(block: Block) -> bool:
    """Whether a block only works out lengths, checks them, and pads or cuts."""
    return all(
        node.op.name in ("assert", "dim", "dims", "pad", "index")
        or (node.op.elementwise and not node.output.rank)
        for node in block.nodes
    )


def _guarded(w: Walk, block: Block, is_then: bool) -> Block:
    """Return a side of the branch that can always be run."""
    b, (condition,) = Builder.beside(w.graph), w.node.inputs
    for node in block.nodes:
        if node.op.name != "assert":
            b.blocks[0].nodes.append(node)
            continue
        with b.at(node.origin):
            is_skipped = b("not", condition) if is_then else condition
            b("assert", b("or", is_skipped, node.inputs[0]), **node.attributes)
    return Block([], b.blocks[0].nodes, block.results)


def _merged(w: Walk, condition: Settled, holds: Count) -> list[Streamed]:
    """Sides that differ only in how they pad or cut a value's end are one value of one length."""
    sides = [w.block(_guarded(w, x, not k)) for k, x in enumerate(w.node.blocks)]
    results: list[Streamed] = []
    for old, *pair in zip(w.node.outputs, *sides):
        first, second = pair
        if first is second:
            results.append(first)
        elif isinstance(first, Timed) and isinstance(second, Timed):
            bases = [x for x in (first, first.base) if x and x in (second, second.base)]
            if not bases:
                w.refuse(WHOLE_LENGTH)
            length = choose(holds, *(w.time_of(x)[1].total for x in (first, second)))
            results.append(resized(w, bases[0], length, w.b.constant(0, old.dtype)))
        else:
            counts = [x.count if isinstance(x, Settled) else _number(x) for x in pair]
            if counts[0] is None or counts[1] is None:
                w.refuse(WHOLE_LENGTH)
            count = choose(holds, counts[0], counts[1])
            length_like = w.measured(count, condition.inputs)
            value = w.b("cast", length_like.value, dtype=old.dtype)
            is_fixed = count.constant is not None
            results.append(value if is_fixed else replace(length_like, value=value))
    return results


def _number(x: Streamed) -> Count | None:
    return numbers.of_constant(x) if isinstance(x, Value) and x.shape == () else None


def _on_a_flag(w: Walk, condition: Value) -> list[Streamed]:
    """Each side keeps histories of its own, and both must give their steps at the same times."""
    call, b, blocks, sides, states = w.call, w.b, [], [], []
    for side in w.node.blocks:
        earlier = set(call.next_state)
        with b.block() as block:
            sides.append(w.block(side))
            block.results = [_piece(w, x) for x in sides[-1]]
        blocks.append(block)
        states.append([name for name in call.next_state if name not in earlier])
    names = [*states[0], *states[1]]
    for block, own in zip(blocks, states):
        block.results += [call.next_state[name] if name in own else b.cells[name] for name in names]
    node = Node(OPS["if"], (condition,), {}, b.origin, blocks=tuple(blocks))
    types = [join_types(x.type, y.type) for x, y in zip(*(block.results for block in blocks))]
    values = b.append(node, types)
    call.next_state.update(zip(names, values[len(w.node.outputs) :]))
    return [_either(w, value, pair) for value, *pair in zip(values, *sides)]


def _piece(w: Walk, x: Streamed) -> Value:
    if isinstance(x, Timed):
        return w.call.read(x, w.time_of(x)[1].span)
    return x.value if isinstance(x, Settled) else x


def _either(w: Walk, value: Value, pair: list[Streamed]) -> Streamed:
    timed = [x for x in pair if isinstance(x, Timed)]
    if not timed:
        settled = [x for x in pair if isinstance(x, Settled)]
        if len(settled) == 2 and settled[0].count == settled[1].count:
            return replace(w.settled(value, pair), count=settled[0].count)
        return w.settled(value, pair) if settled else value
    if len(timed) < 2 or timed[0].spans != timed[1].spans:
        w.refuse("its two sides give their steps at different times")
    ((axis, span),) = timed[0].spans.items()
    return w.call.kept(value, axis, Extent(span.ready, span.total), paced_by(pair))
