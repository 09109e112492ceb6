"""Functions that combine or order the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ....base.dtypes import BOOL, FLOAT64, INT64
from ....graph.ir import Value
from ... import distinct, formulas
from ...unsupported import Unsupported
from ..stand_ins import known, value_of
from ..trace import current
from .array import alike, as_array, as_value, result
from .joining import concatenate
from .layout import along, arange, axes_of, full, reshape
from .places import take
from .table import call, function


def _axes(x: Value, axis: Any) -> tuple[int, ...]:
    rank = current().rank(x)
    return tuple(range(rank)) if axis is None else axes_of(axis, rank)


def _count(a: Any, axis: Any) -> Any:
    a = as_array(a)
    return math.prod(a.shape[k] for k in _axes(a.value, axis))


def _require_items(a: Any, axis: Any, name: str) -> None:
    t = current()
    t.flow.require(value_of(_count(a, axis) > 0), f"np.{name} is given nothing at {t.line}")


def _summed(a: Any, dtype: Any) -> Value:
    x = as_value(a)
    return current().cast(x, np.dtype(dtype or np.sum(np.zeros(0, x.dtype)).dtype))


def _total(op: str, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    x = _summed(a, dtype)
    return result(current()(op, x, axes=_axes(x, axis), keepdims=known(keepdims)))


def _extreme(
    op: str, a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None
) -> Any:
    x = as_value(a)
    if initial is None:
        _require_items(a, axis, op)
    own = {"max": "any", "min": "all"}[op] if x.dtype == BOOL else op
    found = result(current()(own, x, axes=_axes(x, axis), keepdims=known(keepdims)))
    return (
        found if initial is None else call(f"{op}imum", found, result(as_value(initial, x.dtype)))
    )


def _test(op: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x = as_value(a, BOOL)
    return result(current()(op, x, axes=_axes(x, axis), keepdims=known(keepdims)))


def _flat(a: Any, axis: Any) -> tuple[Any, int]:
    a = as_array(a)
    return (reshape(a, -1), 0) if axis is None else (a, axes_of(axis, a.ndim)[0])


def _orderable(a: Any) -> Value:
    x = as_value(a)
    if x.dtype.kind == "c":
        raise Unsupported("complex numbers cannot be put in order; use their parts, or abs")
    return current().cast(x, np.dtype(np.uint8)) if x.dtype == BOOL else x


def _position(op: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    t, rank = current(), as_array(a).ndim
    x, own = _flat(a, axis)
    _require_items(x, own, op)
    found = t(op, _orderable(x), axis=own)
    return result(t.expand(found, *([0] * rank if axis is None else [own])) if keepdims else found)


def _running(op: str, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    x, axis = _flat(a, axis)
    return result(current()(op, _summed(x, dtype), axis=axis, exclusive=False, reverse=False))


_FAMILIES: dict[str, Callable[..., Any]] = {
    "sum prod": _total,
    "max min": _extreme,
    "any all": _test,
    "argmax argmin": _position,
    "cumsum cumprod": _running,
}
for _names, _function in _FAMILIES.items():
    for _name in _names.split():
        function(_name)(partial(_function, _name))
function("amax")(partial(_extreme, "max"))
function("amin")(partial(_extreme, "min"))


def _of_ufunc(name: str, array: Any, axis: Any = 0, **options: Any) -> Any:
    return call(name, array, axis, **options)


for _name, _own in {
    **{"add.reduce": "sum", "multiply.reduce": "prod", "maximum.reduce": "max"},
    **{"minimum.reduce": "min", "logical_and.reduce": "all", "logical_or.reduce": "any"},
    **{"add.accumulate": "cumsum", "multiply.accumulate": "cumprod"},
}.items():
    function(_name)(partial(_of_ufunc, _own))


def _accumulate(name: str, array: Any, axis: int = 0) -> Any:
    t, x = current(), as_value(array)
    rows = t.move_axis(x, axis, 0)

    def step(index: Value, done: Value) -> list[Any]:
        out, at = result(done), result(index)
        out[at + 1] = call(name, out[at], out[at + 1])
        return [True, out.value]

    (rows,) = t.b.loop(step, [rows], trips=t("sub", t.b.dim(rows, 0), 1))
    return result(t.move_axis(rows, 0, axis))


for _name in ("maximum", "minimum", "logical_or", "logical_and", "logaddexp"):
    function(f"{_name}.accumulate")(partial(_accumulate, _name))


@function("logaddexp.reduce")
def log_sum_exp(array: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    t, x = current(), _inexact(array).value

    def reduce(kind: str, y: Value, keeps: bool) -> Value:
        return t(kind, y, axes=_axes(x, axis), keepdims=keeps)

    return result(formulas.log_sum_exp(t, x, reduce, known(keepdims)))


def _inexact(a: Any, dtype: Any = None) -> Any:
    a = as_array(a)
    return as_array(a.astype(dtype or (FLOAT64 if a.dtype.kind in "biu" else a.dtype)))


@function("mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    x = _inexact(a, dtype).value
    return result(current()("mean", x, axes=_axes(x, axis), keepdims=known(keepdims)))


@function("var")
def var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    x = _inexact(a, dtype)
    squares = call("square", abs(x - mean(x, axis, keepdims=True)))
    count = call("maximum", _count(x, axis) - ddof, 0).astype(squares.dtype)
    return call("sum", squares, axis, keepdims=keepdims) / count


function("std")(lambda *args, **options: call("sqrt", call("var", *args, **options)))
function("ptp")(lambda a, axis=None: call("max", a, axis) - call("min", a, axis))
function("count_nonzero")(lambda a, axis=None: call("sum", as_array(a) != 0, axis))
function("nansum")(lambda a, *args, **options: call("sum", _no_nan(a, 0), *args, **options))


@function("nanmean")
def nanmean(a: Any, axis: Any = None) -> Any:
    x = _inexact(a)
    return (call("nansum", x, axis) / call("sum", x == x, axis)).astype(x.dtype)


def _no_nan(a: Any, instead: Any) -> Any:
    return call("where", call("isnan", a), instead, a)


@function("average")
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(a, axis)
    a, weights = (as_array(result(x)) for x in alike([_inexact(a).value, as_value(weights)]))
    if weights.ndim < a.ndim:
        weights = call(
            "broadcast_to", result(current().along(weights.value, axis, a.ndim)), a.shape
        )
    return call("sum", a * weights, axis) / call("sum", weights, axis)


@function("array_equal")
def array_equal(a1: Any, a2: Any) -> Any:
    t, x, y = current(), as_array(a1), as_array(a2)
    if x.ndim != y.ndim:
        return False
    fits = call("all", [p == q for p, q in zip(x.shape, y.shape)])
    sides = lambda: [value_of(call("all", x == y))], lambda: [value_of(False)]
    return result(t.b.branch(value_of(fits), *sides)[0]).item()


@function("diff")
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = as_array(a)
    shape = list(a.shape)
    shape[axis] = 1
    ends = [x if x is None or as_array(x).ndim else full(shape, x) for x in (prepend, append)]
    a = concatenate([x for x in (ends[0], a, ends[1]) if x is not None], axis)
    for _ in range(known(n)):
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = call("not_equal" if a.dtype == BOOL else "subtract", later, earlier)
    return a


# Order. A sort is always stable.


def _sorted(a: Any, axis: Any) -> tuple[Any, Any]:
    t, (x, axis) = current(), _flat(a, axis)
    values, order = t("top_k", _orderable(x), t.b.dim(x.value, axis), axis=axis, largest=False)
    return result(t.cast(values, x.dtype)), result(order)


@function("sort")
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _sorted(a, axis)[0]


@function("argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _sorted(a, axis)[1]


function("partition")(lambda a, kth, axis=-1: sort(a, axis))
function("argpartition")(lambda a, kth, axis=-1: argsort(a, axis))


@function("quantile")
def quantile(a: Any, q: Any, axis: Any = None) -> Any:
    x, axis = _flat(_inexact(a), axis)
    ordered, last = call("moveaxis", sort(x, axis), axis, 0), x.shape[axis] - 1
    t, shares = current(), as_array(q).astype(FLOAT64)
    fits = value_of(call("all", (shares >= 0) & (shares <= 1)))
    t.flow.require(fits, f"a quantile is not between 0 and 1 at {t.line}")
    place = shares * last
    below = call("floor", place).astype(INT64)
    low, high = (take(ordered, k, 0) for k in (below, call("ceil", place).astype(INT64)))
    share = as_array(place - below).astype(x.dtype)[(..., *[None] * (x.ndim - 1))]
    found = call("where", share == 0, low, low + (high - low) * share)
    return call("where", call("isnan", ordered[-1]), ordered[-1], found)


@function("median")
def median(a: Any, axis: Any = None) -> Any:
    """Unlike a quantile it is a mean, and so keeps an infinity."""
    x, axis = _flat(_inexact(a), axis)
    ordered, count = call("moveaxis", sort(x, axis), axis, 0), x.shape[axis]
    low, high = ordered[(count - 1) // 2], ordered[count // 2]
    found = call("where", low == high, low, (low + high) / 2)
    return call("where", call("isnan", ordered[-1]), ordered[-1], found)


function("percentile")(lambda a, q, axis=None: quantile(a, call("divide", q, 100), axis))


@function("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    t, (rows, values) = current(), alike([as_value(a), as_value(v)])
    found = t("search_sorted", rows, t("reshape", values, [-1]), side=side)
    return result(t("reshape", found, t.dims(values)))


@function("unique")
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
) -> Any:
    x, own = _flat(ar, axis)
    found = list(
        map(
            result, distinct.distinct(current(), x.value, own, in_order=True, joins_nan=x.ndim == 1)
        )
    )
    found[2] = reshape(found[2], as_array(ar).shape) if axis is None else found[2]
    asked = [
        x for x, wanted in zip(found[1:], (return_index, return_inverse, return_counts)) if wanted
    ]
    return (found[0], *asked) if asked else found[0]


@function("bincount")
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    t, x = current(), as_array(x)
    t.flow.require(value_of(call("all", x >= 0)), f"np.bincount is given a negative at {t.line}")
    length = call("maximum", call("max", x.astype(INT64), initial=-1) + 1, minlength)
    counts = full(length, 0, INT64 if weights is None else FLOAT64)
    call("add.at", counts, x, 1 if weights is None else weights)
    return counts


function("isin")(
    lambda element, test_elements: call(
        "any", as_array(element)[..., None] == reshape(test_elements, -1), -1
    )
)


@function("interp")
def interp(x: Any, xp: Any, fp: Any) -> Any:
    x, xp, fp = (_inexact(k, FLOAT64) for k in (x, xp, fp))
    right = call("minimum", searchsorted(xp, x, "right"), xp.size - 1)
    left = call("maximum", right - 1, 0)
    inside = (fp[right] - fp[left]) / (xp[right] - xp[left]) * (x - xp[left]) + fp[left]
    inside = call("where", (x <= xp[left]) | (fp[left] == fp[right]), fp[left], inside)
    inside = call("where", x < xp[0], fp[0], call("where", x >= xp[-1], fp[-1], inside))
    return call("where", call("isnan", x), x, inside)


def _slid(a: Any, v: Any, mode: str) -> Any:
    """Return the convolution. Padding both gives the same sums, whichever is the longer."""
    a, v = (as_array(result(x)) for x in alike([as_value(a), as_value(v)]))
    width, least = v.size, call("minimum", a.size, v.size).item()
    padded, most = call("pad", a, width - 1), a.size + width - least
    start, count = {
        "full": (0, a.size + width - 1),
        "same": ((least - 1) // 2, most),
        "valid": (least - 1, most - least + 1),
    }[mode]
    places = (arange(count) + start)[:, None] + arange(width)

    def product() -> list[Value]:
        return [(as_array(padded)[places] @ v[::-1]).value]

    def without_padding() -> list[Value]:  # Whose zeros would spread an infinity or a NaN of `v`.
        is_inside = (places >= width - 1) & (places < a.size + width - 1)
        return [call("sum", call("where", is_inside, padded[places] * v[::-1], 0), -1).value]

    is_finite = value_of(v.dtype.kind != "f" or call("all", call("isfinite", v)))
    return result(current().b.branch(is_finite, product, without_padding)[0])


function("convolve")(lambda a, v, mode="full": _slid(a, v, mode))


@function("correlate")
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    t, v = current(), as_array(v)
    if mode == "same":
        problem = f"np.correlate is given a kernel longer than its signal at {t.line}"
        t.flow.require(value_of(v.size <= as_array(a).size), problem)
    return _slid(a, call("conj", v[::-1]), mode)


def _past_nan(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if as_array(a).dtype.kind != "f":
        return call(name, a, axis, keepdims=keepdims)
    found = call(name, _no_nan(a, np.inf if name == "min" else -np.inf), axis, keepdims=keepdims)
    return call("where", call("all", call("isnan", a), axis, keepdims=keepdims), np.nan, found)


function("nanmax")(partial(_past_nan, "max"))
function("nanmin")(partial(_past_nan, "min"))


@function("digitize")
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = as_array(bins), "left" if right else "right"
    falling = bins.size - searchsorted(bins[::-1], x, side)
    return call("where", bins[0] > bins[-1], falling, searchsorted(bins, x, side))


@function("cov")
def cov(m: Any, *, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    m = _inexact(m, np.result_type(as_array(m).dtype, FLOAT64))
    rows = m if rowvar or m.ndim == 1 else m.T
    rows = rows - mean(rows, -1, keepdims=True)
    found = rows @ call("conj", rows.T) / (rows.shape[-1] - (1 - bias if ddof is None else ddof))
    return call("squeeze", found) if found.shape == (1, 1) else found
