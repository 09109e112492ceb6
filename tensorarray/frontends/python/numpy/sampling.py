"""`np.random`, and a `Generator`'s methods. They draw from the model's generator."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....base.dtypes import FLOAT64, INT64
from ..stand_ins import index_of, value_of
from ..trace import current
from .array import as_array, as_value, result
from .layout import arange, sizes
from .places import take
from .table import call, function


def _drawn(distribution: str, size: Any, *like: Any, dtype: Any = FLOAT64) -> Any:
    """With no size and no arrays to take one from, a draw is a Python float."""
    shape = as_array(sum(like)).shape if size is None else size
    value = current()("random", sizes(shape), distribution=distribution, dtype=np.dtype(dtype))
    return result(value) if size is not None or shape else result(value).item()


function("random.seed")(lambda seed: current()("seed", value_of(index_of(seed))) or None)
function("random.rand")(lambda *shape: _drawn("uniform", shape or None))
function("random.randn")(lambda *shape: _drawn("normal", shape or None))
function("random.random random.random_sample")(
    lambda size=None, dtype=FLOAT64: _drawn("uniform", size, dtype=dtype)
)
function("random.standard_normal")(
    lambda size=None, dtype=FLOAT64: _drawn("normal", size, dtype=dtype)
)


@function("random.uniform")
def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + (high - low) * _drawn("uniform", size, low, high)


@function("random.normal")
def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc + scale * _drawn("normal", size, loc, scale)


@function("random.exponential")
def exponential(scale: Any = 1.0, size: Any = None) -> Any:
    return -call("log1p", -_drawn("uniform", size, scale)) * scale


@function("random.gumbel")
def gumbel(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc - scale * call("log", -call("log1p", -_drawn("uniform", size, loc, scale)))


@function("random.randint random.integers")
def integers(low: Any, high: Any = None, size: Any = None, dtype: Any = INT64) -> Any:
    bounds = [as_value(x, dtype) for x in ((0, low) if high is None else (low, high))]
    return result(current()("random_integers", sizes(() if size is None else size), *bounds))


def _population(a: Any) -> Any:
    return as_array(a) if as_array(a).ndim else as_array(arange(a))


@function("random.permutation")
def permutation(x: Any) -> Any:
    x = _population(x)
    return take(x, call("argsort", _drawn("uniform", x.shape[0])), 0)


@function("random.shuffle")
def shuffle(x: Any) -> None:
    as_array(x)[...] = permutation(x)


@function("random.choice")
def choice(a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    t, a = current(), _population(a)
    count, shape = a.shape[0], () if size is None else size
    if not replace:  # The largest keys are a sample without replacement.
        keys = gumbel(0.0 if p is None else call("log", p), 1.0, count)
        wanted = result(t.product(sizes(shape)))
        t.flow.require(value_of(wanted <= count), f"the sample is too large at {t.line}")
        return take(a, call("reshape", call("argsort", -keys)[:wanted], shape), 0)
    if p is None:
        return take(a, integers(count, size=size), 0)
    edges = as_array(call("cumsum", p, dtype=FLOAT64))
    return take(a, call("searchsorted", edges / edges[-1], _drawn("uniform", shape), "right"), 0)
