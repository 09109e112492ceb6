"""Long stretches on several threads: each takes some rows, or one loop of a pair."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from ..deploy.machine_code import Target
from ..graph.ir import Node, Value
from ..graph.passes.chains import FEW_SCORES, Chain
from ..graph.passes.independence import independent_rows, products_of, weight_count
from ..graph.types import INT64
from . import expressions as e
from .control import Control
from .nests import ceil
from .statements import Call, If, Region, Statement, walk
from .tensors import Item, Tensor
from .terms import Size, Variable, as_term
from .writer import NeverPasses

_TILE_ROWS = 24  # A multiple of every tile's height.
_LEAST_WORK = 2**19  # Multiply-adds that pay for waking a thread.
_CACHED_WEIGHTS = 2**17  # Past this, threads had better share the weights than a few rows,
_ROWS_FOR_STREAMED = 12  # unless each has enough rows to hide reading them all.


class Regions(Control):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.partial: dict[Node, tuple[int, list[int | None]]] = {}  # Those that do some rows.
        self.result_axes: list[int | None] = []
        self._span: tuple[Size, Size] = 0, 0
        self._batch: Size = 0
        self._is_inside = False

    def _sliced(self, value: Value, item: Any, axis: int | None) -> Item:
        if axis is None or value in self.lane_rows:
            return item
        first, count = self._span
        return self.along(item, axis, count, lambda k: first + k)

    def lane_operands(self, node: Node, operands: list[Any]) -> list[Any]:
        if node not in self.partial:
            return operands
        axis, axes = self.partial[node]
        if node.op.name == "ensure_shape" and operands[1].rank:
            wanted, batch = self.items(operands[1]), self._batch
            if axis < len(wanted):
                fits = e.equal(wanted[axis], -1) | e.equal(wanted[axis], batch)
                self.check(fits, "shape", "expected the shape {}, but got {} rows", wanted, batch)
                operands[1] = self.vector([*wanted[:axis], -1, *wanted[axis + 1 :]])
        return list(map(self._sliced, node.inputs, operands, axes))

    def _final_dims(self, loop: Node, position: int) -> list[Size | None]:
        """An array that gains a row at each step has a length that its type does not give."""
        (body,), dims = loop.blocks, self.sizes_of(loop.outputs[position])
        carried, write = (
            body.parameters[position + 1],
            body.results[position + 1].made_by("write_row"),
        )
        if write and dims[0] is None and write.inputs[0] is carried:
            given: Any = [self.items_of[loop.inputs[k]] for k in (0, position + 2)]
            steps, length = self.maximum(given[0][()], 0), given[1].dims[0]
            end = write.inputs[1].made_by("dim")
            if end and end.inputs[0] is carried and end.attributes["axis"] == 0:
                dims[0] = self.size(length + steps)
            elif write.inputs[1] is body.parameters[0]:
                dims[0] = self.size(self.maximum(length, steps))
        return dims

    def _room_for(self, loops: Sequence[Node]) -> dict[Value, Tensor] | None:
        """Return memory for the results that are needed, if their sizes are known ahead."""
        used = {x for node in self.open[-1].block.nodes for x in node.uses()}
        used.update(self.open[-1].block.results)
        dims = {
            value: self._final_dims(loop, position)
            for loop in loops
            for position, value in enumerate(loop.outputs)
            if value in used
        }
        if any(dim is None for own in dims.values() for dim in own):
            return None
        return {value: self.new(value.dtype, own) for value, own in dims.items()}

    @contextmanager
    def _region(self, tasks: Size, lanes: Size) -> Iterator[tuple[Size, Size]]:
        self.depth += 1  # So that no lane takes an outer buffer for its own.
        first, stop = (Variable(INT64, self.depth, is_size=True) for _ in range(2))
        self.emit(region := Region(as_term(tasks), as_term(lanes), first, stop))
        self._is_inside = True
        try:
            with self.inside(region.body), suppress(NeverPasses):
                yield first, stop
        finally:
            self.depth, self._is_inside = self.depth - 1, False
        if any(isinstance(x, Call) for x in walk(region.body)):  # The host knows one frame only.
            region.lanes = as_term(1)

    @contextmanager
    def tasks_apart(self, tasks: Size, lanes: Size) -> Iterator[Size]:
        """Yield a task's number. Regions do not nest, so inside one this is a plain loop."""
        span = nullcontext((0, tasks)) if self._is_inside else self._region(tasks, lanes)
        with span as (first, stop), self.range(stop, first) as number:
            yield number

    def _work(self, loop: Node, trips: Tensor) -> Size:
        """Return the multiply-adds of one row, or a bound that is enough."""
        return self.minimum(trips[()], _LEAST_WORK) * weight_count(products_of(loop))

    def _deliver(self, target: Tensor, item: Any) -> None:
        self.check_dims(item.dims, target.dims)
        self.assign(target, item)

    def loop_by_rows(self, node: Node, trips: Tensor, proceed: Tensor, *initial: Item) -> Any:
        rows = independent_rows(node)
        batch = rows and self.size_of((products_of(node)[0].output.shape or (None,))[0])
        if rows is None or batch is None or (results := self._room_for([node])) is None:
            return self.loop(node, trips, proceed, *initial)
        least = 1 if weight_count(products_of(node)) <= _CACHED_WEIGHTS else _ROWS_FOR_STREAMED
        is_long = self._work(node, trips) * batch >= _LEAST_WORK
        (body,), self._batch = node.blocks, batch
        with self._region(batch, e.where(is_long, batch // least, 1)) as (first, stop):
            self._span = first, count = first, self.size(e.apply("maximum", stop - first, 0))
            given = list(map(self._sliced, node.inputs[2:], initial, rows.carried))
            own = {x: k for x, k in zip(body.parameters[1:], rows.carried) if k is not None}
            own |= {inner.output: axis for inner, (axis, _) in rows.nodes.items()}
            self.partial, self.lane_rows = rows.nodes, {x: (k, count) for x, k in own.items()}
            self.result_axes = rows.carried
            try:
                items = self.loop(node, trips, proceed, *given)
            finally:
                self.partial, self.lane_rows, self.result_axes = {}, {}, []
            for value, item, axis in zip(node.outputs, items, rows.carried):
                if value in results:
                    with self.when(axis is not None or e.equal(first, 0)):
                        self._deliver(self._sliced(value, results[value], axis), item)  # type: ignore[arg-type]
        return list(map(results.get, node.outputs))

    def results_of(self, values: Sequence[Value]) -> list[Item]:
        items = [self.items_of[value] for value in values]
        if not self.result_axes:
            return items
        return list(map(self._sliced, values, items, [None, *self.result_axes]))

    def by_blocks(self, chain: Chain, lower: Callable[[Node], None]) -> Tensor | None:
        """Return a chain's result, if its sizes are known ahead."""
        last, (axis, _) = list(chain.items())[-1]
        dims: Any = self.sizes_of(last.output)
        scores = self.sizes_of(last.inputs[0])
        if self._is_inside or any(dim is None for dim in (*dims, *scores)):
            return None
        result, self._batch = self.new(last.output.dtype, dims), dims[axis]
        each = self.count_of([*scores[:-2], scores[-1]])
        # It does not depend on free dims, or smaller ones could need larger buffers.
        tiles = (
            max(FEW_SCORES // 2 // (max(each, 1) * _TILE_ROWS), 1) if isinstance(each, int) else 1
        )
        block = tiles * _TILE_ROWS
        tasks, ahead = self.size(ceil(self._batch, block)), list[Statement]()
        self.emit(If(as_term(True), ahead))  # For the panels, which all lanes share.
        with self.tasks_apart(tasks, tasks) as number:
            self.scopes[-1].before = ahead
            start = self.size(number * block)
            self._span = start, self.size(self.minimum(block, self._batch - start))
            self.partial = chain
            self.lane_rows = {x.output: (own, self._span[1]) for x, (own, _) in chain.items()}
            try:
                for node in chain:
                    lower(node)
            finally:
                self.partial, self.lane_rows = {}, {}
            self._deliver(self._sliced(last.output, result, axis), self.items_of[last.output])  # type: ignore[arg-type]
        return result

    def side_by_side(self, loops: Sequence[Node]) -> dict[Value, Tensor] | None:
        if (results := self._room_for(loops)) is None:
            return None
        self.open[-1].position += 1  # What the second one reads is not read later.
        trips: Any = self.items_of[loops[0].inputs[0]]
        is_long = sum(self._work(loop, trips) for loop in loops) >= _LEAST_WORK
        with self._region(len(loops), e.where(is_long, len(loops), 1)) as (first, stop):
            for number, loop in enumerate(loops):
                with self.when((first <= number) & (stop > number)):
                    operands: list[Any] = [self.items_of[value] for value in loop.inputs]
                    for value, item in zip(loop.outputs, self.loop(loop, *operands)):
                        if value in results:
                            self._deliver(results[value], item)
        return results
