"""`==` and `!=`, which give one scalar if their shapes turn out not to broadcast.

An op that reads the result needs to know its rank, so there such shapes are an error. A model's
output can have either rank.
"""

from __future__ import annotations

from functools import partial, reduce

from ...graph.ir import Value
from .context import Context


def as_output(context: Context, value: Value) -> Value:
    """Return `value`, or if it is such a comparison, a branch that gives either result."""
    b, node = context.b, value.made_by("equal") or value.made_by("not_equal")
    if node is None or value not in context.lenient or value.rank is None:
        return value
    x, y = node.inputs
    fits = []
    for axis in range(-min(x.rank or 0, y.rank or 0), 0):
        first, second = b.dim(x, axis), b.dim(y, axis)
        if first is not second and 1 not in (first.as_dim, second.as_dim):
            stretches = b("or", b("equal", first, 1), b("equal", second, 1))
            fits.append(b("or", stretches, b("equal", first, second)))
    if not fits:
        return value

    def compare() -> list[Value]:
        # The builder would give `value` again for the same operands in the same order.
        return [b(node.op.name, y, x)]

    otherwise = b.constant(node.op.name == "not_equal")
    return b.branch(reduce(partial(b, "and"), fits), compare, lambda: [otherwise])[0]
