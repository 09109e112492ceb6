"""Loops and branches, and the variables and buffers in which values pass through them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from ..graph.ir import Block, Node, Value
from ..graph.types import BOOL, INT64, ArrayType
from . import expressions as e
from .host import Host, is_opaque
from .ownership import slowest_first
from .statements import Assign, Call, Nest, Poll, Statement, Swap, While, walk
from .tensors import Array, Item, Opaque, Rankless, Tensor, packed, same
from .terms import Buffer, Term, Variable, as_term
from .writer import NeverPasses, Scope

_CALL_CYCLES = 2**15  # What a kernel's call counts for toward a poll; it may copy any amount.


def _fixed_cycles(statements: list[Statement]) -> int:
    """Return the work that is known ahead. A nest whose work varies counts that for itself."""
    cycles = 0
    for statement in walk(statements):
        if isinstance(statement, Nest) and statement.work.op == "const":
            cycles += statement.work.data
        else:
            cycles += _CALL_CYCLES if isinstance(statement, Call) else 1
    return min(cycles, 2**40)


def _growing_axis(carried: Value, result: Value) -> int | None:
    """Return the axis along which each step joins more to a tensor, as to a key/value cache."""

    def source(value: Value) -> Value:
        return (
            source(value.node.inputs[0]) if value.node and value.made_by("ensure_shape") else value
        )

    join = source(result).made_by("concat")
    if not join or not carried.rank or source(join.inputs[0]) is not carried:
        return None
    return join.attributes["axis"] % carried.rank


class Control(Host):
    def block(self, block: Block, parameters: Sequence[Item], holders: Sequence[Item]) -> None:
        """Lower a block, and put its results in the holders."""
        raise NotImplementedError

    def hoist(self, body: Block) -> None:
        raise NotImplementedError

    def _holder(self, value: Value, slowest: int | None = None) -> Item:
        if is_opaque(type_ := value.type):
            return self.opaque()
        if isinstance(type_, ArrayType):
            return self.handle(type_.dtype)
        if type_.shape == () and type_.dtype.kind != "c":
            return Tensor((), Variable(type_.dtype, self.depth))
        if type_.shape is None:
            return Rankless(self._buffered(type_.dtype, [None]), self._buffered(INT64, [None]))
        order = None if slowest is None else slowest_first(range(len(type_.shape)), slowest)
        return self._buffered(type_.dtype, self.sizes_of(value), order)

    def _buffered(self, dtype: Any, dims: Sequence[Any], order: Any = None) -> Tensor:
        buffer = Buffer("scratch", None, self.depth, moves=True)
        holder = packed(buffer, dtype, self.size_variables(dims), order)
        holder.order = order or tuple(range(len(dims)))
        self.free_dims.update(size for size, dim in zip(holder.dims, dims) if dim is None)
        return holder

    def hand_over(
        self, holders: Sequence[Item], items: Sequence[Item], kept: Collection[Value] = ()
    ) -> None:
        """Give each holder its item, all at once. Memory that no one else needs is traded."""
        tensors: list[tuple[Any, Any]] = []
        arrays, others = [], []
        for holder, item in zip(holders, items, strict=True):
            if holder is item:
                continue
            if isinstance(holder, Opaque) or isinstance(item, Opaque):
                others.append((holder, item))
            elif isinstance(holder, Array):
                is_held = any(item is other for other in holders)
                arrays.append(
                    (holder, self.changed("copy", holder.dtype, item) if is_held else item)
                )
            elif isinstance(holder, Rankless):
                loose = self.rankless(item)  # type: ignore[arg-type]
                tensors += [(holder.items, loose.items), (holder.shape, loose.shape)]
            else:
                tensors.append((holder, self.ranked(item, holder.rank)))  # type: ignore[arg-type]
        taken = {holder.term.data for holder, _ in tensors}
        taken |= {holder.term.data for holder in holders if isinstance(holder, Tensor)}
        last = [step for pair in tensors for step in self._moves(*pair, taken, kept)]
        for step in last:
            self.emit(step)
        for holder, item in arrays:
            self.kernel("copy", holder, item)
        if others:
            self.pass_objects(*zip(*others))

    def _moves(
        self, holder: Tensor, item: Tensor, taken: set[Any], kept: Collection[Value]
    ) -> list[Assign | Swap]:
        """Do all that reads the item, and return the statements that change the holder."""
        if isinstance(holder.term, Variable):
            return [Assign(holder.term, self.variable(item.term))]
        pairs = [(old, new) for old, new in zip(holder.dims, item.dims) if not same(old, new)]
        self.check_dims(
            item.dims, [n if o in self.free_dims else o for o, n in zip(holder.dims, item.dims)]
        )
        steps: list[Any] = [Assign(o, self.variable(n)) for o, n in pairs if o in self.free_dims]
        if item.is_packed(holder.order) and item.term.data is holder.term.data:
            return steps
        buffer = self.own_buffer(item, holder.order)
        if not buffer or buffer in taken or self.needing(buffer, kept):
            buffer = self.copy(item, holder.order).term.data
        buffer.moves = True
        taken.add(buffer)
        return [*steps, Swap(holder.term.data, buffer)]

    def branch(self, node: Node, condition: Tensor) -> list[Item]:
        holders = [self._holder(value) for value in node.outputs]
        with self.when(self.ranked(condition, 0)[()]):
            self.block(node.blocks[0], [], holders)
        with self.otherwise():
            self.block(node.blocks[1], [], holders)
        return holders

    def loop(self, node: Node, trips: Tensor, proceed: Tensor, *initial: Item) -> list[Item]:
        (body,), count = node.blocks, trips[()]
        holders = [
            self._holder(old, _growing_axis(old, new))
            for old, new in zip(body.parameters[1:], body.results[1:])
        ]
        captured = {value for inner in body.nodes for value in inner.uses()} | {*body.results}
        self.hand_over(holders, initial, captured)
        with self.when((count > 0) & proceed[()]):  # What is hoisted must not run otherwise.
            self.hoist(body)
            step = Variable(INT64, self.depth + 1, is_size=True)
            again = Variable(BOOL, self.depth + 1, changes=True)
            self.emit(Assign(step, as_term(0)))
            self.emit(Assign(again, as_term(True)))
            scope, outer_step = Scope([], before=self.scopes[-1].statements), self.step
            self._enter(holders, 1)
            self.step = step
            try:
                with self.inside(scope), suppress(NeverPasses):
                    self.block(body, [Tensor((), step), *holders], [Tensor((), again), *holders])
                    self.emit(Assign(step, e.apply("add", step, 1)))
                    self.emit(Poll(as_term(_fixed_cycles(scope.statements))))
            finally:
                self.step = outer_step
                self._enter(holders, -1)
            self.emit(While(as_term(again & (step < count)), scope.statements))
        return holders

    def _enter(self, holders: Sequence[Item], levels: int) -> None:
        """While its body is lowered, what a loop carries belongs to that body."""
        self.depth += levels
        for holder in holders:
            for part in (holder.items, holder.shape) if isinstance(holder, Rankless) else (holder,):
                if isinstance(part, Tensor):
                    own = part.term if isinstance(part.term, Variable) else part.term.data
                    dims: Any = (
                        d for d in part.dims if isinstance(d, Term) and d in self.free_dims
                    )
                    for leaf in (own, *dims):
                        leaf.depth = self.depth
