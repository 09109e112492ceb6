"""Loops, branches and calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ....base.dtypes import BOOL
from ....graph.ir import Value
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call, stored

op = OpTable()

op("jit pjit remat2 checkpoint composite")(lambda c, *xs: c.run(c["jaxpr"], xs))
op("call closed_call custom_jvp_call custom_vjp_call")(lambda c, *xs: c.run(c["call_jaxpr"], xs))
op("custom_vmap_call")(lambda c, *xs: c.run(c["call"], xs))
op("debug_print debug_callback")(lambda c, *xs: ())
op(
    "copy device_put stop_gradient stage name optimization_barrier sharding_constraint reshard "
    "layout_constraint"
)(lambda c, *xs: xs)


@op("custom_linear_solve")
def _linear_solve(c: Call, *operands: Value) -> list[Value]:
    """The operands are the constants of four functions and the right side. One function solves."""
    counts = c["const_lengths"]
    start = counts.matvec + counts.vecmat
    own = operands[start : start + counts.solve]
    return c.run(c["jaxprs"].solve, [*own, *operands[sum(counts) :]])


def scan(
    c: Call,
    step: Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]],
    state: Sequence[Value],
    xs: Sequence[Value],
    length: Value,
    rows: Sequence[tuple[Any, Sequence[Value]]],
    reverse: bool,
) -> list[Value]:
    """`step` gives the next state and a row of each result, of the dtype and dims in `rows`."""
    arrays, count, last = [], len(state), c("sub", length, 1)
    for position, (dtype, _) in enumerate(rows):
        with c.b.at(f"{c.b.origin}/y{position}"):
            arrays.append(c("new_array", length, dtype=dtype))

    def body(index: Value, *carried: Value) -> list[Any]:
        time = c("sub", last, index) if reverse else index
        results = step(carried[:count], [c("take", x, time, axis=0) for x in xs])
        written = (c("write", y, time, row) for y, row in zip(carried[count:], results[count:]))
        return [True, *results[:count], *written]

    final = c.b.loop(body, [*state, *arrays], trips=length)
    stacked = (c("stack_array", y, list(dims), axis=0) for y, (_, dims) in zip(final[count:], rows))
    return [*final[:count], *stacked]


@op("scan")
def _scan(c: Call, *operands: Value) -> list[Value]:
    first, count = c["num_consts"], c["num_carry"]
    fixed, state, xs = operands[:first], operands[first : first + count], operands[first + count :]
    forms = map(stored, c["jaxpr"].out_avals[count:])
    rows = [(dtype, [c.size(dim) for dim in dims]) for dtype, dims in forms]

    def step(carried: Sequence[Value], items: Sequence[Value]) -> list[Value]:
        return c.run(c["jaxpr"], [*fixed, *carried, *items])

    return scan(c, step, state, xs, c.size(c["length"]), rows, c["reverse"])


@op("while")
def _while(c: Call, *operands: Value) -> list[Value]:
    """Under `vmap` each lane has a condition, and keeps its state once that fails."""
    first, second = c["cond_nconsts"], c["cond_nconsts"] + c["body_nconsts"]

    def test(state: Sequence[Value]) -> Value:
        return c.run(c["cond_jaxpr"], [*operands[:first], *state])[0]

    def any_lane(active: Value) -> Value:
        return c("any", active, axes=None, keepdims=False)

    def body(_index: Value, active: Value, *state: Value) -> list[Value]:
        results = c.run(c["body_jaxpr"], [*operands[first:second], *state])
        if lanes := range(c.rank(active)):
            results = [
                c("where", c.spread(active, lanes, c.rank(new)), new, old)
                for new, old in zip(results, state)
            ]
        active = test(results)
        return [any_lane(active), active, *results]

    active = test(operands[second:])
    return c.b.loop(body, [active, *operands[second:]], proceed=any_lane(active))[1:]


@op("cond")
def _cond(c: Call, index: Value, *operands: Value) -> list[Value]:
    """Halving keeps a long `switch` shallow."""
    branches = c["branches"]
    if c["branches_platforms"]:
        return c.run(branches[_for_the_cpu(c["branches_platforms"])], operands)

    def choose(start: int, stop: int) -> list[Value]:
        if stop - start == 1:
            return c.run(branches[start], operands)
        middle, flag = (start + stop) // 2, index.made_by("cast")
        if len(branches) == 2 and flag and flag.inputs[0].dtype == BOOL:
            is_late = flag.inputs[0]
        else:
            is_late = c("greater_equal", index, middle)
        return c.b.branch(is_late, partial(choose, middle, stop), partial(choose, start, middle))

    return choose(0, len(branches))


op("platform_index")(lambda c: c.b.constant(_for_the_cpu(c["platforms"]), c.dtype))


def _for_the_cpu(platforms: Sequence[Sequence[str] | None]) -> int:
    for position, names in enumerate(platforms):
        if names is None or "cpu" in names:
            return position
    raise Unsupported("no branch for the CPU")
