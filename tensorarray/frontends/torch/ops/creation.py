"""Ops that make tensors, copy them, or change their dtype."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ....base.dtypes import FLOAT32, FLOAT64, INT64
from ....graph.ir import Value
from ... import matrices
from ...imperative.values import List, Number, Rows, known, number
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from ..dtypes import default_dtype, dtype_of, is_floating, promoted

op = OpTable()
_PRESERVE_FORMAT = 1  # As TorchScript numbers the memory formats.


def _new(fill: Any, c: Call, size: Any, /, dtype: Any = None) -> Value:
    return _filled(c, c.as_ints(size), fill, dtype_of(dtype, FLOAT32))


def _like(fill: Any, c: Call, x: Value, /, dtype: Any = None) -> Value:
    return _filled(c, c("shape", x), fill, dtype_of(dtype, x.dtype))


def _beside(fill: Any, c: Call, x: Value, size: Any, /, dtype: Any = None) -> Value:
    return _filled(c, c.as_ints(size), fill, dtype_of(dtype, x.dtype))


def _filled(c: Call, shape: Any, fill: Any, dtype: np.dtype) -> Value:
    if isinstance(fill, str):
        return c("random", shape, distribution=fill, dtype=dtype)
    return c.full(shape, fill, dtype)


for _name, _fill in {
    "zeros": 0,
    "empty": 0,
    "ones": 1,
    "rand": "uniform",
    "randn": "normal",
}.items():
    op(_name)(partial(_new, _fill))
    op(f"{_name}_like")(partial(_like, _fill))
    if not isinstance(_fill, str):
        op(f"new_{_name}")(partial(_beside, _fill))


@op("full")
def full(c: Call, size: Any, fill: Any, /, dtype: Any = None) -> Value:
    return c.full(c.as_ints(size), fill, dtype_of(dtype, default_dtype(fill)))


@op("full_like fill zero")
def full_like(
    c: Call, x: Value, /, fill_value: Any = 0, value: Any = None, dtype: Any = None
) -> Value:
    return _like(fill_value if value is None else value, c, x, dtype)


@op("new_full")
def new_full(c: Call, x: Value, size: Any, fill: Any, /, dtype: Any = None) -> Value:
    return _beside(fill, c, x, size, dtype)


@op("randint")
def randint(c: Call, first: Any, /, size: Any, high: Any = None, dtype: Any = None) -> Value:
    bounds = c.as_ints([0, first] if high is None else [first, high])
    return c.value(c("random_integers", c.as_ints(size), *bounds), dtype_of(dtype))


@op("manual_seed")
def manual_seed(c: Call, seed: Any, /) -> None:
    c("seed", c.as_int(seed))


@op("bernoulli")
def bernoulli(c: Call, x: Value, /, p: Any = None) -> Value:
    draws = _filled(c, c("shape", x), "uniform", FLOAT64)
    return c.value(c("less", draws, c.value(x if p is None else p, FLOAT64)), x.dtype)


@op("multinomial")
def multinomial(c: Call, weights: Value, count: Any, /, replacement: Any = False) -> Value:
    if known(replacement) and count != 1:
        weights = c.b.index(weights, ..., None, slice(None))
        weights = c(
            "broadcast_to", weights, [*c.dims(weights)[:-2], c.as_int(count), c.b.dim(weights, -1)]
        )
    # Each class runs an exponential race at the speed of its weight.
    times = c("neg", c("log", _like("uniform", c, weights)))
    scores = c("div", weights, times)
    if count == 1 or replacement:
        best = c("argmax", scores, axis=-1)
        return c.b.index(best, ..., None) if count == 1 else best
    return c("top_k", scores, c.as_int(count), axis=-1, largest=True)[1]


@op("arange")
def arange(c: Call, first: Any, /, end: Any = None, step: Any = 1, dtype: Any = None) -> Value:
    bounds = [c.value(x) for x in ([0, first, step] if end is None else [first, end, step])]
    is_whole = not any(is_floating(x.dtype) for x in bounds)
    dtype = dtype_of(dtype, INT64 if is_whole else FLOAT32)
    if is_whole or dtype == INT64:  # For int64, PyTorch truncates the bounds before it counts.
        return c.cast(c("range", *map(c.cast, bounds)), dtype)
    values = c("range", *map(c.as_float, bounds))
    if dtype.kind in "iu":
        values = c(
            "add", c.cast(bounds[0]), c("mul", c.arange(c.b.dim(values, 0)), c.cast(bounds[2]))
        )
    return c.cast(values, dtype)


@op("linspace")
def linspace(c: Call, start: Any, end: Any, steps: Any, /, dtype: Any = None) -> Value:
    dtype = dtype_of(dtype, FLOAT32)
    start, end = (c.value(c.value(x, dtype), promoted(dtype, FLOAT64)) for x in (start, end))
    count = c.as_int(steps)
    places, gaps = c.arange(count), c("maximum", c("sub", count, 1), 1)
    step = c("div", c("sub", end, start), c.cast(gaps, start.dtype))
    # Each half is measured from its own end, so that both ends are exact.
    is_early = c("less", places, c("maximum", c("floor_div", count, 2), 1))
    offsets = c.cast(c("where", is_early, places, c("sub", places, gaps)), start.dtype)
    return c.cast(c("add", c("where", is_early, start, end), c("mul", offsets, step)), dtype)


@op("hann_window hamming_window")
def window(c: Call, length: Any, /, periodic: Any = True, dtype: Any = None) -> Value:
    make = np.hanning if c.node.kind == "aten::hann_window" else np.hamming
    values = make(known(length) + (known(periodic) and length > 1))[:length]
    return c.b.constant(values, dtype_of(dtype, FLOAT32))


@op("eye")
def eye(c: Call, n: Any, /, m: Any = None, dtype: Any = None) -> Value:
    offsets = matrices.diagonal_offsets(c, *c.as_ints([n, n if m is None else m]))
    return c.value(c("equal", offsets, 0), dtype_of(dtype, FLOAT32))


@op("tril triu")
def triangle(c: Call, x: Value, /, diagonal: Any = 0) -> Value:
    return matrices.triangle(c, x, upper="triu" in c.node.kind, edge=c.as_int(diagonal))


@op("tensor as_tensor scalar_tensor")
def from_data(c: Call, data: Any, /, dtype: Any = None) -> Any:
    if isinstance(data, Value):
        return _converted(c, data, dtype_of(dtype, data.dtype))
    type_ = c.node.inputs[0].type
    while type_.kind() == "ListType":
        type_ = type_.getElementType()
    own = {"IntType": INT64, "BoolType": np.dtype(bool)}.get(type_.kind(), FLOAT32)
    if type_.kind() == "NumberType":
        own = default_dtype(data)
    wanted = dtype_of(dtype, FLOAT32 if c.node.kind == "aten::scalar_tensor" else own)

    def built(part: Any) -> Value:
        if isinstance(part, Rows):
            return c.value(c("stack_array", part.arrays[0], axis=0), wanted)
        if not isinstance(part, list):
            return c.value(part, wanted)
        return c("stack", *map(built, part), axis=0) if part else c.b.constant([], wanted)

    return built(data)


@op("prim::tolist")
def to_list(c: Call, x: Value, depth: int, kind: int, /) -> Any:
    x = c.value(c.ranked(x, depth), (INT64, FLOAT64, np.dtype(bool))[kind])

    def listed(part: Value) -> Any:
        if not part.shape:
            return number(part)
        if part.rank == 1:
            return List(Rows(Number, (c("unstack", part, axis=0),)), c.b.origin)
        if not isinstance(part.shape[0], int):
            raise Unsupported("a list of lists must have a known length")
        return [listed(c.b.index(part, row)) for row in range(part.shape[0])]

    return listed(x)


def _converted(c: Call, x: Value, dtype: np.dtype, copy: Any = False) -> Any:
    return c.given[0] if dtype == x.dtype and not known(copy) else c.value(x, dtype)


@op("to type_as")
def to(
    c: Call,
    x: Value,
    /,
    dtype: Any = None,
    other: Any = None,
    copy: Any = False,
    memory_format: Any = None,
) -> Any:
    result = _converted(c, x, dtype_of(dtype, (other or x).dtype), copy)
    may_copy = result is c.given[0] and memory_format not in (None, _PRESERVE_FORMAT)
    return c.maybe_view(x) if may_copy else result


@op("detach_ cpu cuda requires_grad_ resolve_conj positive", raw=True)
def itself(c: Call, x: Any, /, *_flags: Any) -> Any:
    return x


@op("_to_copy")
def copy_as(c: Call, x: Value, /, dtype: Any = None) -> Value:
    return c.value(x, dtype_of(dtype))


@op("clone lift_fresh lift_fresh_copy")
def clone(c: Call, x: Value, /) -> Value:
    return x


@op("copy")
def copy(c: Call, x: Value, source: Any, /) -> Value:
    value = c.value(source, x.dtype)
    while (value.rank or 0) > c.rank(x):  # Assignment drops leading dims of one.
        value = c("squeeze", value, axes=(0,))
    return c("broadcast_to", value, c("shape", x))


@op("uniform normal_")
def draw(c: Call, x: Value, first: Any, second: Any, /) -> Value:
    first, second = c.value(first, x.dtype), c.value(second, x.dtype)
    if "normal" in c.node.kind:
        return c("add", first, c("mul", second, _like("normal", c, x)))
    return c("add", first, c("mul", c("sub", second, first), _like("uniform", c, x)))
