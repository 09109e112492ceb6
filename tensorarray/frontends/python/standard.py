"""Python's built-in functions, and `math`. Each gives NotImplemented where Python's will do."""

from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from ...base.dtypes import FLOAT64, INT64
from ..imperative.values import NotConstant, Tensor
from . import plain, reflection
from .access import Items
from .calls import invoke
from .control import choose, truth
from .operators import operate
from .sequences import as_one, columns, counted, indexable, is_open, length_of, sliced, steps_of
from .stand_ins import (
    Run,
    Scalar,
    Sized,
    StandIn,
    Steps,
    Tensorial,
    as_integer,
    holds_stand_ins,
    index_of,
    present,
    require_real,
    scalar,
    value_of,
)
from .trace import current
from .unrolling import Count

TABLE: dict[Any, Callable[..., Any]] = {
    **{sum: plain.total, math.prod: plain.product, any: plain.any_of, all: plain.all_of},
    **{map: plain.mapped, functools.reduce: plain.reduced},
}


def _entry(*functions: Any) -> Callable[[Any], Any]:
    def enter(own: Any) -> Any:
        TABLE.update(dict.fromkeys(functions, own))
        return own

    return enter


def _used(item: Any) -> Any:
    return present(current().adopt(item))


def _on_stand_ins(*functions: Any) -> Callable[[Any], Any]:
    def enter(own: Any) -> Any:
        def translate(*args: Any, **kwargs: Any) -> Any:
            used = list(map(_used, args))
            is_ours = any(isinstance(x, StandIn) for x in used)
            return own(*used, **kwargs) if is_ours else NotImplemented

        return _entry(*functions)(translate)

    return enter


@_entry(len)
def _len(items: Any) -> Any:
    items = _used(items)
    if isinstance(items, Steps | Sized):
        return items.count if isinstance(items, Steps) else items.length()
    return length_of(items)


@_entry(range)
def _range(*bounds: Any) -> Any:
    numbers = list(map(index_of, bounds))
    if not holds_stand_ins(numbers):
        return range(*numbers)
    start, stop, step = [0, *numbers, 1] if len(numbers) == 1 else [*numbers, 1][:3]
    steps = counted(start, stop, step)
    is_one_chunk = isinstance(start, int) and not start and value_of(stop) is value_of(step)
    return range(1) if is_one_chunk else steps


def _counted(sequences: Any) -> list[Steps] | None:
    """Return the steps of each, if a loop can count through them all and has reason to."""
    if all(steps_of(x) is None for x in sequences):
        return None
    found = [x for x in map(indexable, sequences) if x is not None]
    return found if len(found) == len(sequences) else None


@_entry(zip)
def _zip(*sequences: Any, strict: bool = False) -> Any:
    if any(isinstance(x, Run) for x in sequences):
        return columns(Run(as_one(sequences)))
    if (parts := _counted(sequences)) is None:
        return NotImplemented
    t, counts = current(), [value_of(x.count) for x in parts]
    for other in counts[1:] if strict else ():
        t.flow.require(t("equal", counts[0], other), f"zip is given unequal lengths at {t.line}")
    count = scalar(reduce(partial(t, "minimum"), counts))
    return Steps(count, lambda k: tuple(x.item(k) for x in parts), (zip,))


@_entry(enumerate)
def _enumerate(items: Any, start: Any = 0) -> Any:
    if (steps := steps_of(items)) is None:
        return NotImplemented
    return Steps(steps.count, lambda k: (k + start, steps.item(k)), (enumerate,))


@_entry(reversed)
def _reversed(items: Any) -> Any:
    if (steps := steps_of(items)) is None:
        return NotImplemented
    return Steps(steps.count, lambda k: steps.item(steps.count - 1 - k), (reversed,))


@_entry(itertools.product)
def _product(*sequences: Any, repeat: int = 1) -> Any:
    if (parts := _counted(sequences * repeat)) is None:
        return NotImplemented
    counts = [x.count for x in parts]

    def item(k: Any) -> tuple[Any, ...]:
        places = (k // math.prod(counts[axis + 1 :]) % count for axis, count in enumerate(counts))
        return tuple(x.item(place) for x, place in zip(parts, places))

    return Steps(math.prod(counts), item)


_entry(np.ndindex)(
    lambda *shape: _product(*map(_range, shape[0] if isinstance(shape[0], tuple) else shape))
)


@_entry(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    return Count(start, step) if type(start) is type(step) is int else NotImplemented


@_entry(itertools.pairwise)
def _pairwise(items: Any) -> Any:
    if (steps := steps_of(items)) is None:
        return NotImplemented
    return _zip(steps, sliced(steps, slice(1, None)))


def _on_steps(own: Any, items: Any, *args: Any, **kwargs: Any) -> Any:
    is_ours = holds_stand_ins(_used(items))
    return invoke(own, items, *args, **kwargs) if is_ours else NotImplemented


_entry(itertools.accumulate)(partial(_on_steps, plain.accumulated))
_entry(sorted)(partial(_on_steps, plain.in_order))
_entry(np.apply_along_axis)(plain.apply_along_axis)


@_entry(next)
def _next(items: Any, *default: Any) -> Any:
    if isinstance(items, Iterator) and current().is_older(items):
        raise NotConstant("an iterator is advanced as the data decides; index a list instead")
    if isinstance(items, Steps):
        raise NotConstant("`next` is not supported on a zip or an enumeration of arrays")
    if is_open(items):  # A generator expression whose conditions the data decides.
        first = lambda: Items(items)[0]  # noqa: E731
        return choose(truth(items), first, lambda: default[0]) if default else first()
    return next(items, *default)


def _extreme(name: str, *items: Any, **options: Any) -> Any:
    used = list(map(_used, items))
    if len(used) > 1 and not options and all(isinstance(x, Scalar | int) for x in used):
        values = list(map(value_of, used))
        if holds_stand_ins(used) and all(x.dtype == INT64 for x in values):  # Sizes stay formulas.
            return scalar(reduce(partial(current(), name), values))
    return invoke(plain.extreme, name == "maximum", *used, **options)


_entry(max)(lambda *items, **options: _extreme("maximum", *items, **options))
_entry(min)(lambda *items, **options: _extreme("minimum", *items, **options))
_on_stand_ins(int, math.trunc)(lambda x: as_integer(value_of(x)))
_on_stand_ins(float)(lambda x: scalar(current().cast(value_of(x), FLOAT64)))
_on_stand_ins(operator.index)(index_of)
_on_stand_ins(abs)(abs)
_on_stand_ins(round)(lambda x, *digits: round(scalar(value_of(x)), *digits))
_on_stand_ins(divmod)(lambda x, y: (x // y, x % y))
_on_stand_ins(pow)(lambda x, y: x**y)
_on_stand_ins(math.pow)(lambda x, y: _math("pow", x, y))
_on_stand_ins(copy.copy, copy.deepcopy)(
    lambda x: type(x)(Tensor(x.value)) if isinstance(x, Tensorial) else x
)


def _real(number: Any) -> Any:
    return current().cast(value_of(number), FLOAT64)


def _math(op: str, *numbers: Any) -> Any:
    t, values = current(), list(map(_real, numbers))
    if op == "log" and values[1:]:
        return _math(op, numbers[0]) / _math(op, numbers[1])
    if op in _LEAST:
        inside = t("not", t("less" if op == "sqrt" else "less_equal", values[0], _LEAST[op]))
        t.flow.require(inside, f"math domain error at {t.line}")
    result = t(op, *values)
    if op in _MAY_FAIL:
        require_real(result, *values)
    return (as_integer if op in ("floor", "ceil") else scalar)(result)


_LEAST = {"sqrt": 0, "log": 0, "log2": 0, "log10": 0, "log1p": -1}
_MAY_FAIL = "pow exp expm1 arcsin arccos sinh cosh arccosh arctanh fmod lgamma".split()
for _name in """exp expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan atan2 sinh cosh tanh
    asinh acosh atanh hypot floor ceil fabs fmod copysign isnan isinf isfinite erf erfc
    lgamma""".split():
    _op = "abs" if _name == "fabs" else f"arc{_name[1:]}" if _name[0] == "a" else _name
    _on_stand_ins(getattr(math, _name))(partial(_math, _op))
for _name in "add sub mul truediv floordiv mod matmul neg eq ne lt le gt ge".split():
    _entry(getattr(operator, _name))(lambda *x, name=_name: operate(name, *x))


class Standard:
    def owns(self, item: Any) -> bool:
        return False

    def adopt(self, item: Any) -> Any:
        return item

    def translation(self, function: Any) -> Callable[..., Any] | None:
        is_parallel = isinstance(function, type) and function.__name__ == "prange"  # Numba's.
        return (
            _range if is_parallel else _BY_ID.get(id(function)) or reflection.translation(function)
        )


_BY_ID = {id(function): own for function, own in TABLE.items()}
