"""The stand-in of an ndarray. One without dims stands for a NumPy scalar."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ....base.dtypes import BOOL, INT64, is_half
from ....base.errors import OutOfRangeError
from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE, set_index
from ... import picking
from ...imperative.values import NotConstant, Tensor
from ...unsupported import Unsupported
from ..comprehensions import collect, emit
from ..sequences import SEQUENCES, array_of, is_open
from ..stand_ins import (
    Scalar,
    Sized,
    StandIn,
    Steps,
    Tensorial,
    index_of,
    known,
    present,
    value_of,
    with_operators,
)
from ..trace import current
from .table import ENTRIES, adopted, call

_UFUNCS = {
    **{"sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "power", "lshift": "left_shift", "rshift": "right_shift"},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
    "ge": "greater_equal",
}
_METHODS = """all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal
    dot max mean min nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take
    trace var""".split()


class Array(Tensorial):
    @property
    def kinds(self) -> tuple[type, ...]:  # type: ignore[override]
        return (np.ndarray,) if self.ndim else (self.dtype.type,)

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.dims()

    @property
    def size(self) -> Any:
        return math.prod(self.dims())

    def known(self) -> Any:
        contents = self.contents().view()
        contents.flags.writeable = False  # A change to it would be lost.
        return contents[()] if not contents.ndim else contents

    def __hash__(self) -> int:
        return hash(self.known())

    def __getattr__(self, name: str) -> Any:
        if name in ("real", "imag", "T", "mT"):
            return call({"T": "transpose", "mT": "matrix_transpose"}.get(name, name), self)
        if name in _METHODS:
            return partial(call, name, self)
        if name in ("itemsize", "nbytes"):
            return self.dtype.itemsize * (self.size if name == "nbytes" else 1)
        if name.startswith("__") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if self.value.constant is None:
            raise Unsupported(f"ndarray.{name} is not supported; docs/ops.md lists what is")
        return getattr(self.known(), name)

    def reshape(self, *shape: Any) -> Any:
        return call("reshape", self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        is_one = len(axes) == 1 and not isinstance(axes[0], int)
        return call("transpose", self, axes[0] if is_one else axes or None)

    def flatten(self) -> Any:
        return result(current()("reshape", self.value, [-1]))

    def fill(self, number: Any) -> None:
        self[...] = number

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = call("sort", self, *args, **kwargs)

    def tolist(self) -> Any:
        return listed(self)

    def view_of(self, read: Callable[[Value], Value], write: Any) -> Any:
        view = current().flow.view(self.item_, read, write)
        part = current().flow.read(view)
        return Array(view) if part.rank else result(part)

    def __getitem__(self, key: Any) -> Any:
        t = current()
        basic, arrays = _parsed(self.value, key)
        if arrays:
            return result(picking.picked(t, t.b.index(self.value, *basic), arrays))
        return self.view_of(lambda base: t.b.index(base, *basic), partial(_set, basic))

    def __setitem__(self, key: Any, new: Any) -> None:
        t, whole = current(), self.value
        basic, arrays = _parsed(whole, key)
        value = as_value(new, self.dtype)
        if arrays:
            value = picking.placed(t, t.b.index(whole, *basic), arrays, value, "set")
        t.flow.write(self.item_, _set(basic, whole, value), "an assignment")

    def _operate(self, name: str, a: Any, b: Any) -> Any:
        other = b if a is self else a
        if not isinstance(
            other, (StandIn, int, float, complex, np.generic, np.ndarray, *SEQUENCES)
        ):
            return NotImplemented
        if isinstance(other, Tensorial) and not isinstance(other, Array):
            return NotImplemented
        return call(_UFUNCS.get(name, name), a, b)

    def _update(self, name: str, other: Any) -> Any:
        new = self._operate(name, self, other)
        if not self.ndim or new is NotImplemented:
            return new
        if not np.can_cast(new.dtype, self.dtype, "same_kind"):
            raise TypeError(f"cannot store a result of {new.dtype} in an array of {self.dtype}")
        self[...] = new
        return self

    def __neg__(self) -> Any:
        return call("negative", self)

    def __pos__(self) -> Any:
        return call("copy", self)

    def __abs__(self) -> Any:
        return call("absolute", self)

    def __invert__(self) -> Any:
        return call("invert", self)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        return _dispatched(name, getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return _dispatched(name, function, args, kwargs)


with_operators(Array, in_place=True)


def _dispatched(name: str, function: Any, args: Any, kwargs: Any) -> Any:
    """NumPy calls this from code that is not rewritten."""
    if name in ENTRIES:
        return call(name, *args, **kwargs)
    try:
        return adopted(function(*known(args), **known(kwargs)))
    except NotConstant:
        raise Unsupported(f"np.{name} is not supported; docs/ops.md lists what is") from None


def result(value: Value) -> Any:
    """Return a new array. A scalar that is known is a real one, which Python can hash and print."""
    if value.rank == 0 and value.constant is not None:
        return value.constant[()]
    return Array(Tensor(value))


def listed(x: Any) -> Any:
    """Return `x.tolist()`."""
    if not isinstance(x, Tensorial) or not x.ndim:
        return x.item()
    if x.value.constant is not None:
        return x.value.constant.tolist()
    return collect(x, lambda out, row: out.append(listed(row)))


def as_value(item: Any, dtype: Any = None) -> Value:
    """Return what `np.asarray` gives."""
    t = current()
    item = present(t.adopt(item))
    if isinstance(item, Steps):
        item = collect(item, emit)
    if isinstance(item, Scalar | Tensorial):
        value = item.value
    elif isinstance(item, Sized):
        value = as_value(item.stack())  # type: ignore[attr-defined]
    elif is_open(item):
        value = stacked(array_of(item))
    else:
        try:
            return t.b.constant(_numeric(np.array(known(item), dtype)))
        except NotConstant:
            if not isinstance(item, SEQUENCES):
                raise
        value = t("stack", *alike([as_value(part, dtype) for part in item]), axis=0)
    return value if dtype is None else t.cast(value, np.dtype(dtype))


def _numeric(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biufc" and not is_half(array.dtype):
        raise Unsupported(f"an array of {array.dtype} is not supported; only numbers are")
    return array


def stacked(array: Value, axis: int = 0) -> Value:
    return current()("stack_array", array, axis=axis)


def alike(values: list[Value]) -> list[Value]:
    dtype = reduce(np.promote_types, (x.dtype for x in values))
    return [current().cast(x, dtype) for x in values]


def as_array(item: Any) -> Array:
    item = present(current().adopt(item))
    if isinstance(item, Tensorial):
        return item if isinstance(item, Array) else Array(item.item_)
    return Array(Tensor(as_value(item)))


def _set(key: list[Any], whole: Value, new: Value) -> Value:
    t = current()
    rank = t.rank(t.b.index(whole, *key))
    while t.rank(new) > rank:
        new = t("squeeze", new, axes=(0,))
    if all(part is Ellipsis or (isinstance(part, slice) and part == WHOLE) for part in key):
        return t("broadcast_to", new, t.dims(whole))
    return set_index(t.b, whole, key, new)


def _parsed(x: Value, key: Any) -> tuple[list[Any], list[Value | None]]:
    """Split an index in two: slices and integers first, and then arrays on what those give."""
    t = current()
    parts = [_index(part) for part in (key if isinstance(key, tuple) else (key,))]
    widths = [
        0 if part is None or part is Ellipsis else t.rank(part) if _is_mask(part) else 1
        for part in parts
    ]
    if sum(widths) > t.rank(x):
        raise IndexError(f"too many indices for an array of {x.rank} dims")
    has_arrays = any(isinstance(part, Value) and part.rank for part in parts)
    basic: list[Any] = []
    arrays: list[Value | None] = []
    axis = 0
    for part, width in zip(parts, widths):
        if part is Ellipsis:
            width = t.rank(x) - sum(widths)
            basic, arrays = basic + [WHOLE] * width, arrays + [None] * width
        elif isinstance(part, Value) and has_arrays:
            basic, arrays = basic + [WHOLE] * width, [*arrays, part]
        else:
            _check_bounds(part, x, axis)
            basic, arrays = [*basic, part], [*arrays, None]
        axis += width
    while arrays and arrays[-1] is None:
        arrays.pop()
    return basic, arrays


def _check_bounds(part: Any, x: Value, axis: int) -> None:
    if isinstance(part, Value) and x.shape:
        index, size = part.as_dim, x.shape[axis]
        if isinstance(index, int) and isinstance(size, int) and not -size <= index < size:
            raise OutOfRangeError(f"index {index} is out of bounds for axis {axis} of size {size}")


def _is_mask(part: Any) -> bool:
    return isinstance(part, Value) and part.dtype == BOOL


def _index(part: Any) -> Any:
    if part is None or part is Ellipsis:
        return part
    if isinstance(part, slice):
        bounds = (part.start, part.stop, part.step)
        return slice(*(x if x is None else value_of(index_of(x)) for x in bounds))
    value = as_value(part, INT64 if isinstance(part, SEQUENCES) and not part else None)
    if value.dtype.kind not in "iub":
        raise IndexError(f"an index must hold integers or flags, but it is {value.type}")
    if value.dtype == BOOL and not value.rank:
        raise Unsupported("an index that is a single flag is not supported; use `if`")
    return value if value.dtype == BOOL else current().cast(value, INT64)


def shared(value: Value, base: Array) -> Array:
    """Return a result that is a view or a copy, as the strides of `base` allow."""
    tensor = Tensor(value)
    current().flow.link(tensor, base.item_)
    return Array(tensor)
