"""Loops, branches and optionals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ....base.dtypes import FLOAT32, INT64
from ....base.errors import ModelError, ShapeError
from ....graph.ir import FOREVER, Value
from ....graph.types import TensorType, Type
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call, ShapeMismatch
from ..nodes import SourceGraph
from ..optionals import Item, flatten, held, is_nothing, nothing, unflatten, unwrap
from ..protos import decode_type

op = OpTable()

op("Identity", raw=True)(lambda c, x: x)
op("OptionalGetElement")(lambda c, x: x)


@op("Optional", ignores="type")
def _optional(c: Call, x: Value | None = None) -> Item:
    if x is None and c["type"] is None:
        raise ShapeError("an empty Optional needs the attribute 'type'")
    return x or nothing(c.b, decode_type(c["type"]))


@op("OptionalHasElement", raw=True)
def _has_element(c: Call, x: Item | None = None) -> Value:
    return c.b.constant(False) if x is None else flatten(c.b, [x])[0]


@op("If")
def _if(c: Call, condition: Value) -> list[Item]:
    """A side that cannot work on these shapes fails only when it is taken, as in onnxruntime."""
    sides = c["then_branch"], c["else_branch"]
    for graph in sides:
        require_outputs(c, graph, 0)
    if condition.constant is not None:
        return c.run(sides[0] if c.integer(condition) else sides[1], [])
    failures, empty = [], set[int]()

    def side(graph: SourceGraph) -> Sequence[Value | None]:
        try:
            items = c.run(graph, [])
        except ShapeMismatch as error:
            failures.append(error)
            c("assert", False, message=str(error))
            return [c.b.constant(True), None] * len(graph.outputs)
        values: list[Value | None] = [*flatten(c.b, items)]
        for position, item in enumerate(items):
            if is_nothing(item) and position not in empty:  # The other side's type will do.
                empty.add(position)
                values[2 * position + 1] = None
        return values

    results = c.b.branch(condition, *(partial(side, graph) for graph in sides))
    if len(failures) == len(sides):
        raise failures[0]
    if None in results:
        raise Unsupported("one side that cannot run, and an empty optional from the other")
    return unflatten(results)


def require_outputs(c: Call, graph: SourceGraph, extra: int, least: int = 0) -> None:
    wanted = max(len(c.node.outputs), least) + extra
    if len(graph.outputs) < wanted or (c.node.op == "If" and len(graph.outputs) > wanted):
        raise ModelError(
            f"a graph of node {c.b.origin!r} must give {wanted} outputs, "
            f"but it gives {len(graph.outputs)}"
        )


def _declared(graph: SourceGraph, name: str) -> Type:
    with suppress(KeyError, Unsupported):
        return decode_type(graph.declared[name])
    return TensorType(FLOAT32, None)


def collectors(c: Call, graph: SourceGraph, names: Sequence[str], size: Any) -> list[Value]:
    """Return an array for each of the outputs that a loop's body gives at every step."""
    arrays = []
    for position, name in enumerate(names):
        with c.b.at(f"{c.b.origin}/{name}" + (f"_{position}" if names.count(name) > 1 else "")):
            arrays.append(c("new_array", size, dtype=_declared(graph, name).dtype))
    return arrays


def _stacked(c: Call, array: Value, declared: Type, axis: int = 0) -> Value:
    if array.rank is not None:
        return c("stack_array", array, axis=axis)
    dims = [dim or 0 for dim in declared.shape or ()]  # All there is to go by after no steps.
    dims.insert(axis % (len(dims) + 1), 0)
    return c.b.branch(
        c("greater", c("size", array), 0),
        lambda: [c("stack_array", array, axis=axis)],
        lambda: [c("fill", dims, c.like(array, 0))],
    )[0]


@op("Loop", raw=True)
def _loop(c: Call, trips: Item | None = None, proceed: Item | None = None, *state: Item) -> Any:
    graph, count = c["body"], len(state)
    require_outputs(c, graph, 1, count)
    scanned = graph.outputs[1 + count :]
    # The standard ignores the body's condition if the node has none. With no trip count either,
    # that loop could never end, so there the condition is heeded.
    is_counted = trips is not None and proceed is None

    def run(step: Value, items: Sequence[Item]) -> list[Item]:
        # The condition holds whenever the body runs. Either may be declared as a vector of one.
        controls = [
            c("reshape", x, [1]) if _declared(graph, name).shape not in (None, ()) else x
            for x, name in zip([step, c.b.constant(True)], graph.inputs)
        ]
        return c.run(graph, [*controls, *items])

    def body(step: Value, *carried: Value) -> list[Value]:
        again, *results = run(step, unflatten(carried[: 2 * count]))
        rows = zip(carried[2 * count :], results[count:])
        arrays = [c("append", array, unwrap(c.b, row)) for array, row in rows]
        again = c.b.constant(True) if is_counted else unwrap(c.b, again)
        return [again, *flatten(c.b, results[:count]), *arrays]

    if any(map(is_nothing, state)):
        # An empty optional takes the type that the first step gives it, so as not to loosen that.
        with c.b.block():
            _, *first = run(Value(TensorType(INT64, ()), is_counter=True), state)
        pairs = zip(state, first)
        state = tuple(nothing(c.b, held(y).type) if is_nothing(x) else x for x, y in pairs)
    final = c.b.loop(
        body,
        [*flatten(c.b, state), *collectors(c, graph, scanned, 0)],
        trips=FOREVER if trips is None else unwrap(c.b, trips),
        proceed=True if proceed is None else unwrap(c.b, proceed),
    )
    arrays = zip(final[2 * count :], scanned)
    stacked = [_stacked(c, array, _declared(graph, name)) for array, name in arrays]
    return [*unflatten(final[: 2 * count]), *stacked]


def _each(c: Call, name: str, count: int) -> Sequence[int]:
    values = c[name] or (0,) * count
    if len(values) != count:
        raise ShapeError(f"{name} must have {count} items, but it is {list(values)}")
    return values


@op("Scan")
def _scan(c: Call, *inputs: Any) -> list[Value]:
    lengths, inputs = (inputs[0], inputs[1:]) if c.opset < 9 else (None, inputs)
    count = len(inputs) - c["num_scan_inputs"]
    if not 0 <= count < len(inputs):
        raise ShapeError(f"Scan cannot scan {c['num_scan_inputs']} of {len(inputs)} inputs")
    require_outputs(c, c["body"], 0, count)
    if c.opset < 9:
        return _scan_batches(c, inputs, count, lengths)
    axes = _each(c, "scan_input_axes", len(inputs) - count)
    xs = [c.move_axis(x, axis, 0) for x, axis in zip(inputs[count:], axes)]
    return _scan_rows(c, inputs[:count], xs, _each(c, "scan_input_directions", len(xs)))


def common_length(c: Call, lengths: Sequence[Value], what: str) -> Value:
    for length in lengths[1:]:
        c("assert", c("equal", length, lengths[0]), message=f"{what} differ in length")
    return lengths[0]


def _scan_rows(
    c: Call, state: Sequence[Value], xs: Sequence[Value], backwards: Sequence[int]
) -> list[Value]:
    graph, count = c["body"], len(state)
    scanned = graph.outputs[count:]
    axes = _each(c, "scan_output_axes", len(scanned))
    prepends = _each(c, "scan_output_directions", len(scanned))
    steps = common_length(c, [c.b.dim(x, 0) for x in xs], "the inputs of a Scan")
    last = c("sub", steps, 1)

    def body(step: Value, *carried: Value) -> list[Any]:
        times = step, c("sub", last, step)
        rows = [c("take", x, times[bool(flag)], axis=0) for x, flag in zip(xs, backwards)]
        results = [unwrap(c.b, x) for x in c.run(graph, [*carried[:count], *rows])]
        writes = zip(carried[count:], prepends, results[count:])
        arrays = [c("write", array, times[bool(flag)], row) for array, flag, row in writes]
        return [True, *results[:count], *arrays]

    final = c.b.loop(body, [*state, *collectors(c, graph, scanned, steps)], trips=steps)
    arrays = zip(final[count:], scanned, axes)
    return [*final[:count], *(_stacked(c, x, _declared(graph, n), axis) for x, n, axis in arrays)]


def _scan_batches(
    c: Call, inputs: Sequence[Value], count: int, lengths: Value | None
) -> list[Value]:
    """In opset 8 all has a batch axis first, and outputs are zero past a row's length."""
    graph, backwards = c["body"], _each(c, "directions", len(inputs) - count)
    batch = common_length(c, [c.b.dim(x, 0) for x in inputs], "the batches of a Scan")

    def padded(y: Value, missing: Value) -> Value:
        rest = [0] * (c.rank(y) - 1)
        return c("pad", y, [0, *rest], [missing, *rest], c.like(y, 0), mode="constant")

    def body(row: Value, *arrays: Value) -> list[Any]:
        own = [c("take", x, row, axis=0) for x in inputs]
        if lengths is None:
            results = _scan_rows(c, own[:count], own[count:], backwards)
        else:
            length = c("take", lengths, row, axis=0)
            xs = [c.pick(x, 0, slice(length)) for x in own[count:]]
            results = _scan_rows(c, own[:count], xs, backwards)
            missing = c("sub", c.b.dim(own[count], 0), length)
            results[count:] = [padded(y, missing) for y in results[count:]]
        return [True, *(c("write", array, row, y) for array, y in zip(arrays, results))]

    with c.b.at(f"{c.b.origin}/batch"):
        empty = collectors(c, graph, graph.outputs, batch)
    return [c("stack_array", array, axis=0) for array in c.b.loop(body, empty, trips=batch)]
