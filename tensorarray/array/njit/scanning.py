"""The helpers of `scan` for numba, with which `scan` and `map_fn` compile as they are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from ...base.errors import DTypeError, ShapeError
from ...kernels.internals import cpu_target, emit_overload
from ...kernels.registration import declare
from .. import scanning
from ..scanning import (
    NO_STEPS,
    UNEVEN,
    UNLIKE,
    WIDER,
    copied,
    made_up,
    room_for,
    step_count,
    step_of,
    store,
)
from .arguments import INLINE, NUMBERS, Impl, is_none, misfit, storing, tensor_type
from .datatype import CompiledShapeError, TensorArrayType
from .primitives import cast
from .records import ndarray_type

register_jitable(scanning.map_fn)
register_jitable(scanning.run_scan)
run_scan = scanning.run_scan


@overload(scanning.scan, strict=False)
def _scan(f: Any, init: Any, xs: Any, reverse: Any = False) -> Impl:
    return lambda f, init, xs, reverse=False: run_scan(f, init, xs, reverse)


def _over_tuples(function: Any) -> Any:
    """Return an intrinsic that applies `function` to each item of its first argument."""

    def each(*_args: Any) -> Any:
        raise TypeError("each is for compiled code only")

    def result(items: Any, *rest: Any) -> Any:
        typing = cpu_target.typing_context
        callee = typing.resolve_value_type(function)
        kinds = [callee.get_call_type(typing, (x, *rest), {}).return_type for x in items]
        return types.BaseTuple.from_types(kinds, getattr(items, "instance_class", None))

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        values = [
            emit_overload(
                context,
                builder,
                function,
                [kind, *sig.args[1:]],
                [builder.extract_value(args[0], position), *args[1:]],
            )[1]
            for position, kind in enumerate(sig.args[0])
        ]
        return context.make_tuple(builder, sig.return_type, values)

    declare(each, result, emit)
    return each


_counts, _steps, _copies, _made_up, _rooms = map(
    _over_tuples, (step_count, step_of, copied, made_up, room_for)
)


@overload(step_count, strict=False)
def _step_count(xs: Any) -> Impl:
    def of_all(xs: Any) -> Any:
        counts = _counts(xs)
        if min(counts) != max(counts):
            raise ShapeError(UNEVEN, min(counts), max(counts))
        return counts[0]

    if isinstance(xs, types.BaseTuple) and len(xs):
        return of_all
    if isinstance(xs, TensorArrayType | types.List | types.ListType) or getattr(xs, "ndim", False):
        return lambda xs: len(xs)
    raise CompiledShapeError(NO_STEPS)


@overload(step_of, strict=False, jit_options=INLINE)
def _step_of(xs: Any, step: Any) -> Impl:
    if isinstance(xs, types.BaseTuple):
        return lambda xs, step: _steps(xs, step)
    return lambda xs, step: xs[step]


@overload(copied, strict=False)
def _copied(carry: Any) -> Impl:
    if isinstance(carry, types.BaseTuple):
        return lambda carry: _copies(carry)
    if isinstance(carry, types.Array | types.List | types.ListType):
        return lambda carry: carry.copy()
    return lambda carry: carry


@overload(made_up, strict=False)
def _made_up_impl(xs: Any) -> Impl:
    if isinstance(xs, types.BaseTuple):
        return lambda xs: _made_up(xs)
    if isinstance(xs, TensorArrayType):
        return lambda xs: made_up(xs.stack())

    def shapeless(xs: Any) -> Any:
        if not len(xs):
            raise ShapeError("scan: an empty list has no shape for x; pass an ndarray instead")
        return xs[0]

    is_list = not isinstance(xs, types.Array)
    if is_list and not isinstance(xs.dtype, NUMBERS):
        return shapeless
    dtype = tensor_type(xs.dtype)[0]
    if is_list:
        return lambda xs: made_up(np.empty(0, dtype))
    if dtype.kind in "fc":
        return lambda xs: np.ones((1, *xs.shape[1:]), dtype)[0]
    return lambda xs: np.zeros((1, *xs.shape[1:]), dtype)[0]


@overload(room_for, strict=False)
def _room_for(y: Any, count: Any) -> Impl:
    if is_none(y):
        return lambda y, count: None
    if isinstance(y, types.BaseTuple):
        return lambda y, count: _rooms(y, count)
    dtype = tensor_type(y)[0]
    if isinstance(y, NUMBERS):
        return lambda y, count: np.empty(count, dtype)
    kind = ndarray_type(y.dtype, y.ndim + 1)
    return lambda y, count: cast(kind, np.empty((count, *y.shape), dtype))


@overload(store, strict=False, jit_options=INLINE)
def _store(ys: Any, step: Any, y: Any) -> Impl:
    def each(ys: Any, step: Any, y: Any) -> None:
        store(ys[0], step, y[0])
        store(ys[1:], step, y[1:])

    def number(ys: Any, step: Any, y: Any) -> None:
        if may_lose and misfit(own, y):
            raise DTypeError(wider, step)
        ys[np.uint64(step)] = y

    def tensor(ys: Any, step: Any, y: Any) -> None:
        if y.shape != ys.shape[1:]:
            raise ShapeError(UNLIKE, ys.shape[1:], step, y.shape)
        if may_lose and misfit(own, y):
            raise DTypeError(wider, step)
        row = ys.reshape(-1)[step * y.size :]
        for position, item in enumerate(y.flat):
            row[np.uint64(position)] = item

    if is_none(y) or y == types.Tuple(()):
        return lambda ys, step, y: None
    if isinstance(y, types.BaseTuple):
        return each
    own, wider = ys.dtype, WIDER.format(ys.dtype, "{}")
    may_lose = bool(storing("scan", TensorArrayType(own, None), y).problem)
    return number if isinstance(y, NUMBERS) else tensor
