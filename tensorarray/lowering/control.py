"""A model's own loops and branches."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from ..base.dtypes import BOOL, INT64
from ..graph.ir import Block, Node, Value
from ..loops.builder import NeverPasses, Scope
from ..loops.expressions import Variable, as_term
from ..loops.statements import Assign, Call, Nest, Poll, Statement, While, walk
from ..loops.tensors import Tensor
from .context import Context
from .holders import hand_over, holder_for, set_depth, state_holder
from .items import Item, ranked

_CALL_CYCLES = 2**15  # What a kernel's call counts for toward a poll; it may copy any amount.


class Walker(Protocol):
    """Lowers what lies inside a loop or a branch."""

    def node(self, node: Node) -> None: ...
    def hoisted(self, body: Block) -> None: ...
    def block(self, block: Block, parameters: Sequence[Item], holders: Sequence[Item]) -> None: ...


def lower_branch(n: Context, walker: Walker, node: Node, condition: Item) -> list[Item]:
    holders: list[Item] = []
    for value in node.outputs:
        holders.append(state_holder(n, value, holders) or holder_for(n, value))
    with n.when(ranked(n, condition, 0).term):
        walker.block(node.blocks[0], [], holders)
    with n.otherwise():
        walker.block(node.blocks[1], [], holders)
    return holders


def lower_loop(n: Context, walker: Walker, node: Node, initial: Sequence[Item]) -> list[Item]:
    (body,), (trips, proceed) = node.blocks, (n.tensor_of(x).term for x in node.inputs[:2])
    captured = {value for inner in body.nodes for value in inner.uses()} | {*body.results}
    holders: list[Item] = []
    for value, old, new in zip(node.outputs, body.parameters[1:], body.results[1:]):
        own = state_holder(n, value, holders, captured)
        holders.append(own or holder_for(n, old, _growing_axis(old, new)))
    hand_over(n, holders, initial, captured)
    with n.when((trips > 0) & proceed):  # What is hoisted must not run otherwise.
        walker.hoisted(body)
        step = Variable(INT64, n.depth + 1, is_size=True)
        again = Variable(BOOL, n.depth + 1, changes=True)
        n.emit(Assign(step, as_term(0)))
        n.emit(Assign(again, as_term(True)))
        scope, outer_step = Scope([], before=n.scopes[-1].statements), n.step
        set_depth(n, holders, n.depth + 1)
        n.step = step
        with n.inside(scope), suppress(NeverPasses):
            walker.block(body, [Tensor((), step), *holders], [Tensor((), again), *holders])
            n.emit(Assign(step, as_term(step + 1)))
            n.emit(Poll(as_term(_fixed_cycles(scope.statements))))
        n.step = outer_step
        set_depth(n, holders, n.depth - 1)
        n.emit(While(as_term(again & (step < trips)), scope.statements))
    return holders


def _growing_axis(carried: Value, result: Value) -> int | None:
    """Return the axis along which each step joins more to a tensor, as to a key/value cache."""

    def source(value: Value) -> Value:
        step = value.made_by("ensure_shape", "set_index")
        return source(step.inputs[0]) if step else value

    join = source(result).made_by("concat", "recall")
    if not join or not carried.rank or source(join.inputs[0]) is not carried:
        return None
    return join.attributes["axis"] % carried.rank


def _fixed_cycles(statements: list[Statement]) -> int:
    """Return the work that is known ahead. A nest whose work varies counts that for itself."""
    cycles = 0
    for statement in walk(statements):
        if isinstance(statement, Nest) and statement.work.op == "const":
            cycles += statement.work.number
        else:
            cycles += _CALL_CYCLES if isinstance(statement, Call) else 1
    return min(cycles, 2**40)
