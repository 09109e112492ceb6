"""Matrix products."""

from __future__ import annotations

from collections import Counter
from functools import partial, reduce
from typing import Any

from ....base.dtypes import INT64
from ....base.errors import ShapeError
from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE, set_index
from ... import equations, matrices
from ...imperative.values import DTypeNeeded, known
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from . import arithmetic
from .arguments import in_full_precision

op = OpTable()
_RANKS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}


def require_one_dtype(x: Value, y: Value) -> None:
    if x.dtype != y.dtype:
        raise DTypeNeeded(*((x, y.dtype) if x.constant is None else (y, x.dtype)))


def product(c: Call, x: Value, y: Value) -> Value:
    require_one_dtype(x, y)
    return c("matmul", x, y)


@op("matmul linalg_matmul mm bmm mv dot")
def matmul(c: Call, x: Value, y: Value, /) -> Value:
    name = c.node.kind.removeprefix("aten::").rstrip("_")
    if ranks := _RANKS.get(name.removeprefix("b" if name == "baddbmm" else "").removeprefix("add")):
        x, y = c.ranked(x, ranks[0]), c.ranked(y, ranks[1])
    return product(c, x, y)


@op("addmm addmv baddbmm")
@in_full_precision
def add_product(
    c: Call, bias: Value, x: Value, y: Value, /, beta: Any = 1, alpha: Any = 1
) -> Value:
    result = c("mul", matmul(c, x, y), c.value(alpha, x.dtype))
    return result if beta == 0 else arithmetic.add(c, result, bias, beta)


@op("linear")
def linear(c: Call, x: Value, weight: Value, /, bias: Value | None = None) -> Value:
    matrix = weight if weight.rank == 1 else c("transpose", weight, axes=(1, 0))
    if bias is None:
        return product(c, x, matrix)
    require_one_dtype(x, weight)
    result = c("matmul", c.full_precision(x), c.full_precision(matrix))
    return c.cast(c("add", result, c.full_precision(bias)), x.dtype)


@op("bilinear")
@in_full_precision
def bilinear(c: Call, x: Value, y: Value, weight: Value, bias: Value | None, /) -> Value:
    result = c("einsum", x, weight, y, equation="...i,oij,...j->...o")
    return result if bias is None else c("add", result, bias)


@op("outer ger")
def outer(c: Call, x: Value, y: Value, /) -> Value:
    return c("mul", *c.alike(c.b.index(c.ranked(x, 1), WHOLE, None), c.ranked(y, 1)))


@op("einsum")
def einsum(c: Call, equation: Any, operands: Any, /, path: Any = None) -> Any:
    if not isinstance(equation, str) or not isinstance(operands, list):
        raise Unsupported("without an equation, or with a varying number of operands")
    equation = equations.with_output(equation)
    terms = equation.partition("->")[0].split(",")
    if len(terms) != len(operands):
        raise ShapeError(f"the equation {equation!r} does not fit {len(operands)} operand(s)")

    def read(*values: Value) -> Value:
        ranked = (x if "." in term else c.ranked(x, len(term)) for x, term in zip(values, terms))
        return c("einsum", *c.alike(*ranked), equation=equation)

    def write(_base: Value, new: Value) -> Value:
        return c("einsum", new, equation=f"{output}->{terms[0]}")

    output, letters = equation.partition("->")[2], terms[0].replace(".", "")
    # A letter that only one operand has is summed at once, and a sum of integers is an int64.
    owners = Counter(letter for term in terms for letter in set(term) - set(output))
    if 1 in owners.values() and all(x.dtype.kind in "biu" for x in operands):
        return read(*(c.cast(x, INT64) for x in operands))
    if len(terms) > 1 or owners:
        return read(*operands)
    # With nothing to multiply or sum, the result is a view.
    is_diagonal = len(set(letters)) < len(letters)
    return c.flow.view(c.flow.read(c.given[1])[0], read, None if is_diagonal else write)


@op("trace")
def trace(c: Call, x: Value, /) -> Value:
    along = matrices.diagonal(c, c.ranked(x, 2))
    return c.reduce("sum", c.cast(along) if x.dtype.kind in "biu" else along, 0)


@op("linalg_multi_dot")
def chain(c: Call, factors: Any, /) -> Value:
    return reduce(partial(product, c), factors)


@op("tensordot")
def tensordot(c: Call, x: Value, y: Value, first: Any, second: Any, /) -> Value:
    equation = equations.of_product((c.rank(x), c.rank(y)), zip(known(first), known(second)))
    return c("einsum", x, y, equation=equation)


@op("_grouped_mm")
def grouped_product(c: Call, x: Value, matrices: Value, /, offs: Value) -> Value:
    """Multiply each run of rows by its own matrix. `offs` says where each run ends."""
    if (c.rank(x), c.rank(matrices)) != (2, 3):
        raise Unsupported("unless it multiplies rows by a stack of matrices")

    def step(group: Value, start: Value, done: Value) -> list[Any]:
        rows = slice(start, c.as_int(c.b.index(offs, group)))
        part = c("matmul", c.b.index(x, rows), c.b.index(matrices, group))
        return [True, rows.stop, set_index(c.b, done, [rows], part)]

    empty = c.full([c.b.dim(x, 0), c.b.dim(matrices, 2)], 0, x.dtype)
    return c.b.loop(step, [c.as_int(0), empty], trips=c.b.dim(offs, 0))[1]
