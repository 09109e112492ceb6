"""Long stretches on several threads: each takes some rows of a batch, or one loop of a pair."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..graph.ir import Block, Node, Value
from ..graph.ops.rules import with_dim
from ..loops import expressions as e
from ..loops.builder import Builder
from ..loops.expressions import Size, as_term
from ..loops.indices import ceil, count_of
from ..loops.nests import assign
from ..loops.statements import REGION_WORK, If, Statement
from ..loops.tensors import Tensor
from ..loops.views import integers, sliced, vector
from ..transforms.chains import FEW_SCORES, Chain
from ..transforms.independence import independent_rows, products_of, weight_count
from .context import Context, Share
from .control import Walker, lower_loop
from .items import Item

_TILE_ROWS = 24  # A multiple of every tile's height.
_CACHED_WEIGHTS = 2**17  # Past this, threads had better share the weights than a few rows,
_ROWS_FOR_STREAMED = 12  # unless each has enough rows to hide reading them all.


@contextmanager
def _sharing(n: Context, share: Share) -> Iterator[None]:
    n.share = share
    try:
        yield
    finally:
        n.share = None


def _rows(n: Builder, share: Share, item: Item, axis: int | None) -> Item:
    if axis is None:
        return item
    assert isinstance(item, Tensor)
    return sliced(n, item, axis, share.first, share.count)


def _own_part(n: Context, share: Share, value: Value, axis: int | None) -> Item:
    return _rows(n, share, n.items[value], None if value in share.axes else axis)


def operand_of(n: Context, node: Node, position: int) -> Item:
    """Return one of a node's operands, or this thread's rows of it."""
    if not (share := n.share) or node not in share.nodes:
        return n.items[node.inputs[position]]
    return _own_part(n, share, node.inputs[position], share.nodes[node][1][position])


def operands_of(n: Context, node: Node) -> list[Item]:
    operands = [operand_of(n, node, position) for position in range(len(node.inputs))]
    if not (share := n.share) or node not in share.nodes:
        return operands
    axis = share.nodes[node][0]
    if node.op.name == "ensure_shape" and node.inputs[1].rank:
        wanted = integers(n, n.tensor_of(node.inputs[1]))
        if axis < len(wanted):
            fits = e.equal(wanted[axis], -1) | e.equal(wanted[axis], share.batch)
            n.check(fits, "shape", "expected the shape {}, but got {} rows", wanted, share.batch)
            operands[1] = vector(n, with_dim(tuple(wanted), axis, -1))
    return operands


def results_of(n: Context, block: Block) -> list[Item]:
    if not (share := n.share):
        return [n.items[value] for value in block.results]
    return [_own_part(n, share, *pair) for pair in zip(block.results, [None, *share.carried])]


def _final_dims(n: Context, loop: Node, position: int) -> list[Size | None]:
    """An array that gains a row at each step has a length that its type does not give."""
    (body,), dims = loop.blocks, n.sizes_of(loop.outputs[position])
    carried, write = body.parameters[position + 1], body.results[position + 1].made_by("write_row")
    if write and dims[0] is None and write.inputs[0] is carried:
        steps = e.maximum(n.tensor_of(loop.inputs[0]).term, 0)
        length, end = n.tensor_of(loop.inputs[position + 2]).dims[0], write.inputs[1].made_by("dim")
        if end and end.inputs[0] is carried and end.attributes["axis"] == 0:
            dims[0] = n.size(length + steps)
        elif write.inputs[1] is body.parameters[0]:
            dims[0] = n.size(e.maximum(length, steps))
    return dims


def _known(dims: Sequence[Size | None]) -> list[Size] | None:
    sizes = [dim for dim in dims if dim is not None]
    return sizes if len(sizes) == len(dims) else None


def _room_for(n: Context, loops: Sequence[Node]) -> dict[Value, Tensor] | None:
    """Return memory for the results that are needed, if their sizes are known ahead."""
    block, shapes = n.open[-1].block, {}
    used = {x for node in block.nodes for x in node.uses()} | {*block.results}
    for loop in loops:
        for position, value in enumerate(loop.outputs):
            if value in used:
                if (dims := _known(_final_dims(n, loop, position))) is None:
                    return None
                shapes[value] = dims
    return {value: n.new(value.dtype, dims) for value, dims in shapes.items()}


def _work(n: Context, loop: Node) -> Size:
    """Return the multiply-adds of one row, or a bound that is enough."""
    trips = n.tensor_of(loop.inputs[0]).term
    return e.minimum(trips, REGION_WORK) * weight_count(products_of(loop))


def _deliver(n: Builder, target: Item, item: Item) -> None:
    assert isinstance(target, Tensor) and isinstance(item, Tensor)
    n.check_dims(item.dims, target.dims)
    assign(n, target, item)


def loop_by_rows(n: Context, walker: Walker, node: Node) -> dict[Value, Tensor] | None:
    """Run a whole loop on each thread, for some rows, if its steps never mix them."""
    if (rows := independent_rows(node)) is None or n.in_region:
        return None
    batch = n.size_of((products_of(node)[0].output.shape or (None,))[0])
    if batch is None or (results := _room_for(n, [node])) is None:
        return None
    least = 1 if weight_count(products_of(node)) <= _CACHED_WEIGHTS else _ROWS_FOR_STREAMED
    is_long = _work(n, node) * batch >= REGION_WORK
    axes = {x: k for x, k in zip(node.blocks[0].parameters[1:], rows.carried) if k is not None}
    axes |= {inner.output: axis for inner, (axis, _) in rows.nodes.items()}
    writes = {k: x for k, axis in enumerate(rows.carried) if axis and (x := _only_write(node, k))}
    writes = {k: x for k, x in writes.items() if node.outputs[k] in results}
    rest = [k for k in range(len(node.outputs)) if k not in writes]
    loop, carried = _carrying(node, rest), [rows.carried[k] for k in rest]
    with n.region(batch, e.where(is_long, batch // least, 1)) as (first, stop):
        count = n.size(e.maximum(stop - first, 0))
        share = Share(first, count, batch, rows.nodes, axes, carried, [*writes.values()])
        given = [_own_part(n, share, *pair) for pair in zip(node.inputs[2:], rows.carried)]
        for k, write in writes.items():
            own = _rows(n, share, results[node.outputs[k]], rows.carried[k])
            with n.when(n.tensor_of(node.inputs[0]).term < results[node.outputs[k]].dims[0]):
                _deliver(n, own, given[k])
            n.bind(write.inputs[0], own)
        with _sharing(n, share):
            items = lower_loop(n, walker, loop, [given[k] for k in rest])
        for value, item, axis in zip(loop.outputs, items, carried):
            if value in results:
                with n.when(axis is not None or e.equal(first, 0)):
                    _deliver(n, _rows(n, share, results[value], axis), item)
    return results


def _only_write(loop: Node, position: int) -> Node | None:
    """Return the node by which each step fills its own row of a tensor that the loop never reads.

    Threads write such rows straight into the result.
    """
    (body,) = loop.blocks
    own, result = body.parameters[position + 1], body.results[position + 1]
    write = result.made_by("write_row")
    if not write or write.attributes["grow"] or write.inputs[:2] != (own, body.parameters[0]):
        return None
    uses = [*(x for node in body.nodes for x in node.inputs), *body.results]
    return write if uses.count(own) == uses.count(result) == 1 else None


def _carrying(loop: Node, positions: Sequence[int]) -> Node:
    """Return a loop that carries only some of its values."""
    (body,) = loop.blocks

    def chosen(values: Sequence[Value], skipped: int) -> list[Value]:
        return [*values[:skipped], *(values[skipped + k] for k in positions)]

    block = Block(chosen(body.parameters, 1), body.nodes, chosen(body.results, 1))
    inputs, outputs = tuple(chosen(loop.inputs, 2)), tuple(chosen(loop.outputs, 0))
    return Node(loop.op, inputs, loop.attributes, loop.origin, outputs, (block,))


def chain_by_blocks(n: Context, walker: Walker, chain: Chain) -> dict[Value, Tensor] | None:
    """Return a chain's result, if its sizes are known ahead."""
    last, (axis, _) = list(chain.items())[-1]
    dims, scores = _known(n.sizes_of(last.output)), _known(n.sizes_of(last.inputs[0]))
    if n.in_region or dims is None or scores is None:
        return None
    result, batch = n.new(last.output.dtype, dims), dims[axis]
    each = count_of([*scores[:-2], scores[-1]])
    # It does not depend on free dims, or smaller ones could need larger buffers.
    tiles = max(FEW_SCORES // 2 // (max(each, 1) * _TILE_ROWS), 1) if isinstance(each, int) else 1
    block = tiles * _TILE_ROWS
    tasks, ahead = n.size(ceil(batch, block)), list[Statement]()
    n.emit(If(as_term(True), ahead))  # For the panels, which all threads share.
    with n.tasks_apart(tasks) as number:
        n.scopes[-1].before = ahead
        start, axes = n.size(number * block), {x.output: own for x, (own, _) in chain.items()}
        share = Share(start, n.size(e.minimum(block, batch - start)), batch, chain, axes)
        with _sharing(n, share):
            for node in chain:
                walker.node(node)
        _deliver(n, _rows(n, share, result, axis), n.items[last.output])
    return {last.output: result}


def side_by_side(n: Context, walker: Walker, loops: Sequence[Node]) -> dict[Value, Tensor] | None:
    """Run each of two independent loops on a thread of its own."""
    if (results := _room_for(n, loops)) is None:
        return None
    n.open[-1].position += 1  # What the second one reads is not read later.
    is_long = _work(n, loops[0]) + _work(n, loops[1]) >= REGION_WORK
    with n.region(len(loops), e.where(is_long, len(loops), 1)) as (first, stop):
        for number, loop in enumerate(loops):
            with n.when((first <= number) & (stop > number)):
                items = lower_loop(n, walker, loop, [n.items[x] for x in loop.inputs[2:]])
                for value, item in zip(loop.outputs, items):
                    if value in results:
                        _deliver(n, results[value], item)
    return results
