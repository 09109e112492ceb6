"""Logic, bits, selection by a mask, and tests of whole tensors."""

from __future__ import annotations

from functools import partial
from typing import Any

from ....base.dtypes import BOOL
from ....graph.ir import Value
from ...imperative.values import DTypeNeeded, known, number
from ...table import OpTable
from ..call import Call
from ..dtypes import default_dtype, is_floating
from .arithmetic import add, binary, name_pairs, tensor_or_number

op = OpTable()


def _logical(primitive: str, c: Call, /, *items: Any) -> Any:
    return tensor_or_number(
        c(primitive, *(c.value(x, BOOL) for x in items[: 1 if primitive == "not" else 2])), *items
    )


def _bitwise(on_flags: str, on_integers: str, c: Call, /, *items: Any) -> Any:
    values = c.alike(*items[: 1 if on_flags == "not" else 2])
    if is_floating(values[0].dtype):
        floats = (x for x in items if isinstance(x, Value) and is_floating(x.dtype))
        raise DTypeNeeded(next(floats, values[0]), BOOL)
    return tensor_or_number(
        c(on_flags if values[0].dtype == BOOL else on_integers, *values), *items
    )


for _name, _op in name_pairs("and or xor:not_equal"):
    op(f"logical_{_name}")(partial(_logical, _op))
    op(f"__{_name}__ bitwise_{_name}")(partial(_bitwise, _op, f"bitwise_{_name}"))
op("logical_not __not__")(partial(_logical, "not"))
op("bitwise_not")(partial(_bitwise, "not", "invert"))


@op("where nonzero_numpy")
def where(c: Call, condition: Value, /, *sides: Any) -> Any:
    if not sides:
        condition = condition if c.rank(condition) else c.expand(condition, 0)
        places = c("argwhere", condition)
        return [c.b.index(places, slice(None), axis) for axis in range(c.rank(condition))]
    x, y = sides[:2]
    if not isinstance(x, Value) and not isinstance(y, Value):
        x = c.value(x, default_dtype(x))
    return c("where", c.mask(condition), *c.alike(x, y))


@op("sym_ite")
def choose_number(c: Call, condition: Any, x: Any, y: Any, /) -> Any:
    return number(c("where", c.value(condition, BOOL), *c.alike(x, y)))


@op("masked_fill")
def masked_fill(c: Call, x: Value, mask: Value, fill: Any, /) -> Value:
    return c("where", c.mask(mask), c.value(fill, x.dtype), x)


@op("isclose allclose")
def is_close(
    c: Call, x: Value, y: Value, /, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> Any:
    near = c("equal", *c.alike(x, y))
    if rtol != 0 or atol != 0:  # Without a tolerance, integers are never rounded to floats.
        x, y = c.alike(x, y, floats=True)
        gap, allowed = c("abs", c("sub", x, y)), add(c, binary("mul", c, c("abs", y), rtol), atol)
        near = c("or", near, c("and", c("isfinite", gap), c("less_equal", gap, allowed)))
    if known(equal_nan):
        near = c("or", near, c("and", c("isnan", x), c("isnan", y)))
    whole = c.node.kind == "aten::allclose"
    return number(c("all", near, axes=None, keepdims=False)) if whole else near


@op("equal")
def equal(c: Call, x: Value, y: Value, /) -> Any:
    fits = c.value(c.rank(x) == c.rank(y))
    for pair in zip(c.dims(x), c.dims(y)):
        fits = c("and", fits, c("equal", *pair))

    def compare() -> tuple[Any]:
        return (number(c("all", c("equal", *c.alike(x, y)), axes=None, keepdims=False)),)

    return c.flow.branch(fits, compare, lambda: (False,))[0]
