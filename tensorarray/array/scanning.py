"""`scan` and `map_fn`. Numba compiles these same functions; `njit.scanning` has their helpers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..base.dtypes import as_array, stored_as
from ..base.errors import DTypeError, ShapeError
from .tensor_array import TensorArray

Carry = TypeVar("Carry")

UNEVEN = "scan: all of xs must have one length, but they have {} and {}"
UNLIKE = "scan: y must keep the shape {}, but step {} gave {}. Use map_fn for shapes that differ."
WIDER = (
    "scan: y was {} at the first step, which cannot hold what step {} gave. "
    "Give init the dtype that the carry keeps."
)
NO_STEPS = (
    "scan: xs must be an array with at least one dimension, a TensorArray, or a tuple of them"
)


def scan(
    f: Callable[[Any, Any], tuple[Carry, object]],
    init: object,
    xs: object,
    *,
    reverse: bool = False,
) -> tuple[Carry, NDArray[Any]]:
    """Run `carry, y = f(carry, x)` over `xs`, and return the last carry and the stacked ys.

    >>> total, sums = scan(lambda carry, x: (carry + x, carry + x), 0, np.arange(4))
    >>> int(total), sums.tolist()
    (6, [0, 1, 3, 6])

    As in `jax.lax.scan`, each of the carry, `xs` and `y` may be a tuple, and `y` may be None. If
    `xs` is empty, `f` is called once on a made-up `x`, to learn the shape of `y`.
    """
    return run_scan(f, init, as_steps(xs), reverse)


def run_scan(f: Any, init: Any, xs: Any, reverse: bool) -> tuple[Any, Any]:
    count = step_count(xs)
    if count == 0:
        return init, room_for(f(copied(init), made_up(xs))[1], 0)
    step, direction = (count - 1, -1) if reverse else (0, 1)
    carry, y = f(init, step_of(xs, step))
    ys = room_for(y, count)
    store(ys, step, y)
    for _ in range(count - 1):
        step += direction
        carry, y = f(carry, step_of(xs, step))
        store(ys, step, y)
    return carry, ys


def map_fn(f: Callable[[Any], Any], xs: Any) -> TensorArray:
    """Return an array of `f(x)` for each `x` of `xs`. Their shapes may differ.

    >>> map_fn(np.arange, [2, 3]).pad().tolist()
    [[0, 1, 0], [0, 1, 2]]
    """
    results = TensorArray(infer_shape=False)
    for x in xs:
        results = results.append(f(x))
    return results


def _each(function: Callable[..., Any], items: tuple[Any, ...], *rest: Any) -> tuple[Any, ...]:
    results = (function(item, *rest) for item in items)
    return items._make(results) if hasattr(items, "_make") else tuple(results)


def as_steps(xs: Any) -> Any:
    if isinstance(xs, tuple) and xs:
        return _each(as_steps, xs)
    if isinstance(xs, TensorArray):
        return xs
    if isinstance(xs, tuple) or not (steps := as_array(xs)).ndim:
        raise ShapeError(NO_STEPS)
    return steps


def step_count(xs: Any) -> int:
    counts = sorted(set(map(step_count, xs))) if isinstance(xs, tuple) else [len(xs)]
    if len(counts) > 1:
        raise ShapeError(UNEVEN, *counts)
    return counts[0]


def step_of(xs: Any, step: int) -> Any:
    return _each(step_of, xs, step) if isinstance(xs, tuple) else xs[step]


def copied(carry: Any) -> Any:
    """`f` may change its carry in place."""
    if isinstance(carry, tuple):
        return _each(copied, carry)
    return carry.copy() if isinstance(carry, np.ndarray | list) else carry


def made_up(xs: Any) -> Any:
    """Floats may be divided by, and integers may be indices."""
    if isinstance(xs, tuple):
        return _each(made_up, xs)
    rows = np.asarray(xs)
    return np.full(rows.shape[1:], rows.dtype.kind in "fc", rows.dtype)[()]


def room_for(y: Any, count: int) -> Any:
    if y is None or isinstance(y, tuple):
        return y and _each(room_for, y, count)
    if (array := as_array(y)).dtype.kind in "OSU":
        raise DTypeError(f"scan: y must be numbers, a tuple of them or None, but it is {y!r:.60}")
    return np.empty((count, *array.shape), array.dtype)


def store(ys: Any, step: int, y: Any) -> None:
    if isinstance(ys, np.ndarray):
        if (array := as_array(y)).shape != ys.shape[1:]:
            raise ShapeError(UNLIKE, ys.shape[1:], step, array.shape)
        try:
            ys[step] = stored_as(array, ys.dtype)
        except DTypeError:
            raise DTypeError(WIDER, ys.dtype, step) from None
    elif type(ys) is not type(y) or len(ys or ()) != len(y or ()):
        raise ShapeError(f"scan: y must keep its first form, but step {step} gave {y!r:.60}")
    else:
        for own, item in zip(ys or (), y or ()):
            store(own, step, item)
