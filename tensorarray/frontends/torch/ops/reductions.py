"""Ops that combine or order the elements along some axes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from ....base.dtypes import BOOL, INT64
from ....graph.ir import Value
from ... import formulas
from ...imperative.values import known
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from ..dtypes import dtype_of
from . import arithmetic
from .arguments import in_full_precision, scalar_as_vector
from .joining import cat
from .primitives import count_of

op = OpTable()


def _axes(x: Value, dim: Any) -> tuple[int, ...] | None:
    """Return the axes that `dim` names, or None for all."""
    dims = known(dim if isinstance(dim, list) or dim is None else [dim], "the dim")
    return tuple(dims) if dims and x.rank != 0 else None


def _reduced(c: Call, primitive: str, x: Value, dim: Any, keepdim: Any) -> Value:
    return c(primitive, x, axes=_axes(x, dim), keepdims=known(keepdim))


def _widened(c: Call, x: Value, dtype: Any) -> Value:
    return c.value(x, dtype_of(dtype, INT64 if x.dtype.kind in "biu" else x.dtype))


def _total(
    primitive: str, c: Call, x: Value, /, dim: Any = None, keepdim: Any = False, dtype: Any = None
) -> Value:
    x = _widened(c, x, dtype)
    return _reduced(c, primitive, c.inexact(x) if primitive == "mean" else x, dim, keepdim)


def _test(primitive: str, c: Call, x: Value, /, dim: Any = None, keepdim: Any = False) -> Value:
    flags = c.value(x, BOOL)  # For other reductions, an empty list of dims means all of them.
    result = flags if dim == [] else _reduced(c, primitive, flags, dim, keepdim)
    return c.value(result, x.dtype) if x.dtype == "uint8" else result


def _extreme(primitive: str, c: Call, x: Value, /, dim: Any = None, keepdim: Any = False) -> Value:
    c.require(c("greater", _count(c, x, dim), 0), "there are no elements to compare")
    primitive = {"max": "any", "min": "all"}[primitive] if x.dtype == BOOL else primitive
    return _reduced(c, primitive, x, dim, keepdim)


def _position(primitive: str, c: Call, x: Value, /, dim: Any = None, keepdim: Any = False) -> Value:
    if dim is None or x.rank == 0:
        flat = c(f"arg{primitive}", c("reshape", x, [-1]), axis=0)
        return c("reshape", flat, [1] * c.rank(x)) if known(keepdim) else flat
    found = c(f"arg{primitive}", x, axis=known(dim, "the dim"))
    return c("expand_dims", found, axis=dim) if known(keepdim) else found


def _best(
    primitive: str, c: Call, x: Value, /, dim: Any = None, keepdim: Any = False, other: Any = None
) -> Any:
    if other is not None:
        return (arithmetic.maximum if primitive == "max" else arithmetic.minimum)(c, x, other)
    values = _extreme(primitive, c, x, dim, keepdim)
    return values if dim is None else (values, _position(primitive, c, x, dim, keepdim))


def _running(primitive: str, c: Call, x: Value, dim: Any, /, dtype: Any = None) -> Value:
    x = _widened(c, x, dtype)
    return (
        x
        if x.rank == 0
        else c(primitive, x, axis=known(dim, "the dim"), exclusive=False, reverse=False)
    )


for _op in ("sum", "prod", "mean"):
    op(_op)(partial(_total, _op))
for _op in ("any", "all"):
    op(_op)(partial(_test, _op))
for _op in ("max", "min"):
    op(_op)(partial(_best, _op))
    op(f"a{_op}")(partial(_extreme, _op))
    op(f"arg{_op}")(partial(_position, _op))
for _op in ("cumsum", "cumprod"):
    op(_op)(partial(_running, _op))


def _count(c: Call, x: Value, dim: Any) -> Value:
    axes = _axes(x, dim)
    return count_of(c, x) if axes is None else c.product([c.b.dim(x, axis) for axis in axes])


def _magnitude(c: Call, x: Value) -> Value:
    """Return real numbers whose squares are those of `abs(x)`."""
    return c("abs", x) if x.dtype.kind == "c" else x


@op("count_nonzero")
def count_nonzero(c: Call, x: Value, /, dim: Any = None) -> Value:
    return _total("sum", c, c.value(x, BOOL), dim)


@op("var std var_mean std_mean")
@in_full_precision
def spread(
    c: Call,
    x: Value,
    /,
    dim: Any = None,
    unbiased: Any = True,
    correction: Any = None,
    keepdim: Any = False,
) -> Any:
    squares = c("square", _magnitude(c, c("sub", x, _reduced(c, "mean", c.inexact(x), dim, True))))
    lost = c.value(unbiased if correction is None else correction, squares.dtype)
    count = c.cast(_count(c, x, dim), squares.dtype)
    freedom = c("maximum", c("sub", count, lost), 0)
    result = c("mul", _reduced(c, "mean", squares, dim, keepdim), c("div", count, freedom))
    result = c("sqrt", result) if "std" in c.node.kind else result
    return (result, _reduced(c, "mean", x, dim, keepdim)) if "mean" in c.node.kind else result


@op("logsumexp")
@in_full_precision
def logsumexp(c: Call, x: Value, dim: Any, /, keepdim: Any = False) -> Value:
    def reduce(kind: str, y: Value, keeps: bool) -> Value:
        return _reduced(c, kind, y, dim, keeps)

    return formulas.log_sum_exp(c, c.alike(x, floats=True)[0], reduce, known(keepdim))


@op("norm frobenius_norm linalg_vector_norm linalg_norm")
def norm(
    c: Call,
    x: Value,
    /,
    p: Any = None,
    ord: Any = None,
    dim: Any = None,
    keepdim: Any = False,
    dtype: Any = None,
) -> Value:
    order = known(p if ord is None else ord, "the order")
    if c.node.kind == "aten::linalg_norm" and order not in (None, "fro"):
        if (len(known(dim)) if dim else c.rank(x)) != 1:
            raise Unsupported("of a matrix, other than Frobenius's")
    order = 2 if order in (None, "fro") else order
    if isinstance(order, str):
        raise Unsupported(f"of the order {order!r}")
    x = c.inexact(c.value(x, dtype_of(dtype)))
    if math.isinf(order):
        best = _reduced(c, "max" if order > 0 else "min", c("abs", x), dim, keepdim)
        return c("maximum", best, 0)  # The norm of nothing is 0.
    x = _magnitude(c, x)
    if order == 0:
        return _reduced(c, "sum", c.cast(c.cast(x, BOOL), x.dtype), dim, keepdim)
    return c("lp_norm", x, p=order, axes=_axes(x, dim), keepdims=known(keepdim))


@op("cosine_similarity")
@in_full_precision
def cosine_similarity(c: Call, x: Value, y: Value, /, dim: Any = 1, eps: Any = 1e-8) -> Value:
    x, y = c.alike(x, y)
    shape = c("shape", c("add", x, y))
    wide = (c("broadcast_to", v, shape) for v in (x, y))
    units = (c("div", v, c("maximum", norm(c, v, dim=dim, keepdim=True), known(eps))) for v in wide)
    return _reduced(c, "sum", c("mul", *units), dim, False)


@op("topk")
@scalar_as_vector
def topk(
    c: Call, x: Value, k: Any, /, dim: Any = -1, largest: Any = True, sorted: Any = True
) -> Any:
    size = c.b.dim(x, known(dim, "the dim"))
    c.require(c("less_equal", c.as_int(k), size), "k is larger than the dim")
    return c("top_k", x, c.as_int(k), axis=dim, largest=known(largest))


@op("sort argsort")
@scalar_as_vector
def sort(c: Call, x: Any, /, dim: Any = -1, descending: Any = False, stable: Any = False) -> Any:
    if not isinstance(x, Value):
        raise Unsupported("on a list")
    both = c("top_k", x, c.b.dim(x, known(dim, "the dim")), axis=dim, largest=known(descending))
    return both if c.node.kind == "aten::sort" else both[1]


@op("diff")
def diff(
    c: Call, x: Value, /, n: Any = 1, dim: Any = -1, prepend: Any = None, append: Any = None
) -> Value:
    if known(n):
        x = cat(c, [part for part in (prepend, x, append) if part is not None], dim)
    for _ in range(n):
        ends = (c.pick(x, known(dim, "the dim"), part) for part in (slice(1, None), slice(-1)))
        x = c("not_equal" if x.dtype == BOOL else "sub", *ends)
    return x


@op("cdist")
def distances(c: Call, x: Value, y: Value, p: Any, /, compute_mode: Any = None) -> Value:
    return norm(c, c("sub", c("expand_dims", x, axis=-2), c("expand_dims", y, axis=-3)), p, dim=-1)


@op("mse_loss l1_loss")
@in_full_precision
def loss(c: Call, x: Value, y: Value, reduction: Any, /) -> Value:
    errors = c("square" if "mse" in c.node.kind else "abs", c("sub", *c.alike(x, y)))
    primitive = (None, "mean", "sum")[known(reduction)]
    return _reduced(c, primitive, errors, None, False) if primitive else errors
