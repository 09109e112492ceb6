"""Matrix products."""

from __future__ import annotations

from collections import defaultdict

from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Size
from ...loops.folds import fold
from ...loops.indices import count_of
from ...loops.nests import stored
from ...loops.tensors import Tensor, astype, widened
from ...loops.views import broadcast, broadcast_dims, expand_dims, head, pick, reshape
from ..form import Forms
from ..items import ranked
from ..products import product

form = Forms()


@form("matmul", "byte_matmul")
def _matmul(n: Builder, x: Tensor, y: Tensor) -> Tensor:
    fits = x.rank > 0 and y.rank > 0 and e.equal(x.dims[-1], y.dims[max(y.rank - 2, 0)])
    n.check(fits, "shape", "cannot multiply {} by {}: the inner dims must match", x.dims, y.dims)
    if y.rank == 1:
        column = _matmul(n, x, expand_dims(n, y, 1))
        return pick(n, column, column.rank - 1, 0)
    if y.rank > 2 and x.rank == 1:
        return pick(n, _matmul(n, expand_dims(n, x, 0), y), y.rank - 2, 0)
    x = head(n, x, y.dims[-2], x.rank - 1)  # The same length, in the simpler words of a weight.
    if y.rank == 2:
        return product(n, x, y)
    batch = broadcast_dims(n, x.dims[:-2], y.dims[:-2])
    x, y = (broadcast(n, stored(n, t), (*batch, *t.dims[-2:])) for t in (x, y))
    return product(n, x, y, len(batch))


def _lettered(n: Builder, x: Tensor, own: str, wanted: str, dims: dict[str, Size]) -> Tensor:
    """Return `x` with its axes named `wanted`. A letter that it has twice takes a diagonal."""
    x = broadcast(n, x, [dims[letter] for letter in own])
    return n.tensor([dims[k] for k in wanted], lambda *i: x[[i[wanted.index(k)] for k in own]])


def _summed(n: Builder, x: Tensor, own: str, kept: str, dims: dict[str, Size]) -> Tensor:
    gone = "".join(k for k in dict.fromkeys(own) if k not in kept)
    x = _lettered(n, x, own, kept + gone, dims)
    return fold(n, "add", x, range(len(kept), x.rank)) if gone else x


@form("einsum")
def _einsum(n: Builder, *operands: Tensor, equation: str) -> Tensor:
    left, _, result = equation.partition("->")
    spares = [
        x.rank + 3 - len(term) if "." in term else 0 for x, term in zip(operands, left.split(","))
    ]
    unnamed = "".join(chr(0x100 + axis) for axis in range(max(spares)))
    terms = [t.replace("...", unnamed[len(unnamed) - k :]) for t, k in zip(left.split(","), spares)]
    result, dims = result.replace("...", unnamed), dict[str, Size]()
    for x, term in zip(operands, terms):
        for letter, dim in zip(term, ranked(n, x, len(term)).dims):
            (dims[letter],) = broadcast_dims(n, [dims.get(letter, 1)], [dim])
    x, own = widened(operands[0]), terms[0]
    for position, (y, other) in enumerate(zip(operands[1:], terms[1:]), 2):
        later, roles = (
            result + "".join(terms[position:]),
            defaultdict[tuple[bool, bool, bool], str](str),
        )
        for letter in dims:
            roles[letter in own, letter in other, letter in later] += letter
        batch, depth = roles[True, True, True], roles[True, True, False]
        rows, columns = roles[True, False, True], roles[False, True, True]
        x = _summed(n, x, own, batch + rows + depth, dims)
        y = _summed(n, widened(y), other, batch + depth + columns, dims)
        y = reshape(n, y, [*y.dims[: len(batch + depth)], count_of(dims[k] for k in columns)])
        own = batch + rows + columns
        x = reshape(n, product(n, x, y, len(batch), len(depth)), [dims[k] for k in own])
    return astype(_summed(n, x, own, result, dims), operands[0].dtype)
