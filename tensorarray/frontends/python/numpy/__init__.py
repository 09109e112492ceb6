"""NumPy on stand-ins. Each module enters some of its functions in the `table`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from ... import matrices
from ...imperative.values import NotConstant, Tensor
from ...unsupported import Unsupported
from ..trace import current
from . import algebra, joining, layout, places, reductions, sampling, ufuncs
from .array import Array, as_array, as_value, result
from .table import ENTRIES, call, real, run

__all__ = [
    "Array",
    "NumPy",
    "algebra",
    "joining",
    "layout",
    "places",
    "reductions",
    "sampling",
    "ufuncs",
]
_GENERATORS = (np.random.Generator, np.random.RandomState)


def _special(op: str, x: Any) -> Any:
    return result(current()(op, as_value(call("multiply", x, 1.0))))


def _log_softmax(x: Any, axis: Any = None) -> Any:
    return x - reductions.log_sum_exp(as_array(x), axis, keepdims=True)


# SciPy is never imported here, so its functions are known by name.
SCIPY: dict[str, Callable[..., Any]] = {
    **{name: partial(_special, name) for name in ("erf", "erfc")},
    **{"expit": partial(_special, "sigmoid"), "gammaln": partial(_special, "lgamma")},
    "logsumexp": lambda a, axis=None, *, keepdims=False: reductions.log_sum_exp(
        as_array(a), axis, keepdims=keepdims
    ),
    "log_softmax": _log_softmax,
    "solve": lambda a, b: call("linalg.solve", a, b),
    "inv": lambda a: call("linalg.inv", a),
    "expm": lambda a: result(matrices.exponential(current(), as_value(call("multiply", a, 1.0)))),
    "softmax": lambda x, axis=None: call("exp", _log_softmax(x, axis)),
}


@cache
def _by_id() -> dict[int, str]:
    plain = (
        name
        for name in ENTRIES
        if not isinstance(real(name.partition(".")[0]), np.ufunc) or "." not in name
    )
    return {id(real(name)): name for name in plain if not name.startswith("random")}


class NumPy:
    def __init__(self) -> None:
        self._arrays: list[tuple[np.ndarray, Tensor]] = []
        self._seeded: list[Any] = []  # Generators that this call has made from a seed.

    def owns(self, item: Any) -> bool:
        return type(item) in (np.ndarray, np.memmap) and item.dtype.kind in "biufc"

    def adopt(self, item: np.ndarray) -> Array:
        t = current()
        name, contents = (
            t.lasting.get(id(item)),
            np.array(item, item.dtype.newbyteorder("="), order="C"),
        )
        value = t.b.constant(contents) if name is None else t.b.weight(name, contents)
        tensor = Tensor(value, name or "", lasting=name is not None)
        for other, place in self._arrays if item.flags.writeable else ():
            if np.may_share_memory(item, other):
                t.flow.link(tensor, place)
        self._arrays += [(item, tensor)] if name is not None else []
        # A write to a view that NumPy made of a constant would not reach that constant.
        return Array(tensor if item.flags.writeable else t.flow.view(tensor, lambda x: x, None))

    def translation(self, function: Any) -> Callable[..., Any] | None:
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if isinstance(owner, _GENERATORS):
            return self._method_of_generator(owner, name)
        if function is np.random.default_rng or function is np.random.RandomState:
            return partial(self._generator, function)
        if function is type(np.s_).__getitem__:
            return lambda owner, key: key if isinstance(key, tuple) or owner is np.s_ else (key,)
        if function is np.random.seed:
            return partial(run, ENTRIES["random.seed"])
        key = (
            f"{owner.__name__}.{name}"
            if isinstance(owner, np.ufunc)
            else _by_id().get(id(function))
        )
        if key in ENTRIES:
            return partial(run, ENTRIES[key])
        is_scipy = isinstance(function, np.ufunc) or "scipy" in str(
            getattr(function, "__module__", "")
        )
        return SCIPY.get(name) if is_scipy else None

    def _generator(self, make: Any, seed: Any = None) -> Any:
        made = make(np.asarray(seed).tolist())  # The seed may be a stand-in for a constant.
        self._seeded += [] if seed is None or made is seed else [made]
        return made

    def _method_of_generator(self, owner: Any, name: str) -> Callable[..., Any] | None:
        """A generator that the call seeds gives the same numbers each time, so NumPy draws them."""
        if any(owner is x for x in self._seeded):
            if current().is_older(owner):
                raise NotConstant(
                    "a seeded generator draws in a loop or a branch that the data decides; draw "
                    "before it, or use np.random's functions and `model.seed`"
                )
            return None
        if f"random.{name}" not in ENTRIES:
            raise Unsupported(f"np.random's {name} is not supported; docs/ops.md lists what is")
        return partial(run, ENTRIES[f"random.{name}"])
