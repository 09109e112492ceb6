"""Sizes and counters are Python's own integers, which grow where an int64 would wrap round."""

from __future__ import annotations

from ...base.dtypes import INT64
from ...base.limits import MAX_DIM
from ...graph.ir import Node, Value

_ARITHMETIC = ("add", "sub", "mul", "neg")
_DEEPEST = 8  # Past this many ops, a value is taken to be of any size.


def may_outgrow_int64(node: Node) -> bool:
    """Whether a node must be told to compute in NumPy's int64."""
    if node.op.name not in ("add", "sub", "mul") or node.output.type.shape != ():
        return False
    if node.output.dtype != INT64 or _largest(node.output) < 2**63:
        return False
    if any(x.made_by("index", "take") for x in node.inputs):  # That one is NumPy's already.
        return False
    # A total that a loop carries stays plain while it only gains sizes.
    bounds = sorted(map(_largest, node.inputs))
    return node.op.name == "mul" or bounds[0] > MAX_DIM or bounds[1] != 2**63


def _largest(x: Value, depth: int = 0) -> int:
    """Return a bound on an int64 scalar's magnitude."""
    if x.constant is not None:
        return abs(int(x.constant))
    if x.is_counter or x.made_by("dim", "size"):
        return MAX_DIM
    node = x.made_by(*_ARITHMETIC)
    if node is None or depth > _DEEPEST:
        return 2**63 - 1 if x.is_size else 2**63
    first, *rest = (_largest(operand, depth + 1) for operand in node.inputs)
    bound = first * rest[0] if node.op.name == "mul" else first + sum(rest)
    return min(bound, 2**63 - 1) if x.is_size else bound
