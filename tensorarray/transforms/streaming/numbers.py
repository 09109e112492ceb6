"""Follows arithmetic on lengths and positions, exactly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from ...graph.ir import Node, Value
from .counts import Count, Irregular, as_count, choose, differ, maximum, minimum

_LARGEST_DENOMINATOR = 4096
# Ops whose result no longer changes once a growing length has passed a position. For each, how far
# it must have passed, when the position is the first operand and when it is the second.
_OUTGROWN = {
    "minimum": (0, 0),
    "less": (1, 0),
    "greater_equal": (1, 0),
    "less_equal": (0, 1),
    "greater": (0, 1),
}


def of_constant(x: Value) -> Count | None:
    """A float stands for the simple fraction that rounds to it, as 0.33333334 does for a third."""
    contents = x.constant
    if contents is None or contents.size != 1 or contents.dtype.kind not in "iubf":
        return None
    if not np.isfinite(number := contents.item()) or abs(number) > 2**31:
        return None
    fraction = Fraction(number).limit_denominator(_LARGEST_DENOMINATOR)
    return as_count(fraction) if contents.dtype.type(fraction) == number else None


def quotient(x: Count, y: Count) -> Count:
    if y.gain and x == y * (x.slope / y.slope):  # As an upsampled length over the old one.
        return as_count(x.slope / y.slope)
    if not (len(y.table) == 1 and not y.gain and y.table[0]):
        raise Irregular
    return x * Fraction(y.unit, int(y.table[0]))


def _truncated(x: Count) -> Count:
    return choose(x.is_below(0), x.ceil(), x.floor())


def _not(x: Count) -> Count:
    return as_count(1) - differ(x, 0)


_RULES: dict[str, Callable[..., Count]] = {
    "add": Count.__add__,
    "sub": Count.__sub__,
    "mul": Count.__mul__,
    "div": quotient,
    "floor_div": lambda x, y: quotient(x, y).floor(),
    "trunc_div": lambda x, y: _truncated(quotient(x, y)),
    "mod": lambda x, y: x - quotient(x, y).floor() * y,
    "fmod": lambda x, y: x - _truncated(quotient(x, y)) * y,
    "neg": lambda x: x * -1,
    "abs": lambda x: maximum(x, x * -1),
    "sign": lambda x: as_count(0).is_below(x) - x.is_below(0),
    "floor": Count.floor,
    "ceil": Count.ceil,
    "trunc": _truncated,
    "minimum": minimum,
    "maximum": maximum,
    "less": Count.is_below,
    "greater": lambda x, y: y.is_below(x),
    "less_equal": lambda x, y: _not(y.is_below(x)),
    "greater_equal": lambda x, y: _not(x.is_below(y)),
    "equal": lambda x, y: _not(differ(x, y)),
    "not_equal": differ,
    "not": _not,
    "and": minimum,
    "or": maximum,
    "where": choose,
}


def of_node(node: Node, operands: Sequence[Count | None]) -> Count | None:
    """Return an elementwise op's result, if all its operands are counts and it is one too."""
    counts = [x for x in operands if x is not None]
    if not node.op.elementwise or len(counts) < len(operands):
        return None
    dtype = node.output.dtype
    if dtype.kind != "b" and (dtype.kind not in "if" or dtype.itemsize < 4):  # It would overflow.
        return None
    try:
        if node.op.name != "cast":
            return _RULES[node.op.name](*counts) if node.op.name in _RULES else None
        (x,) = counts
        return differ(x, 0) if dtype.kind == "b" else _truncated(x) if dtype.kind == "i" else x
    except Irregular:
        return None


def outgrown(node: Node, place: int, position: Count, length: Count) -> Count | None:
    """Return how many results are final, of an op that compares positions with a length.

    The positions are the operand at `place`.
    """
    grow = position.gain > 0 < length.gain and position.unit == length.unit == 1
    if node.op.name not in _OUTGROWN or not grow:
        return None
    passed = length.least_ahead() + 1 - _OUTGROWN[node.op.name][place]
    return position.run_below().of(maximum(passed, 0))
