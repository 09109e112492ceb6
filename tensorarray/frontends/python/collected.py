"""The stand-in of a `TensorArray`, and the functions that go with it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from ...array import functions, scanning
from ...array.storage.rules import WRITTEN_FILE
from ...array.tensor_array import TensorArray
from ...base.dtypes import FLOAT32, INT64, as_dtype
from ...base.errors import DTypeError
from ...base.shape import without_symbols
from ...graph.ir import Value
from ...graph.ops.arrays import array_type
from ..imperative.values import Raises, Raw
from ..unsupported import Unsupported
from . import plain
from .calls import invoke
from .numpy.array import Array, as_array, as_value, result
from .numpy.table import call
from .sequences import position_in, sliced, without_the_oldest
from .stand_ins import Scalar, Sized, Steps, index_of, known, present, scalar, value_of
from .trace import Restart, current

_NO_FILES = "a model cannot write to an array's file; return the rows, and append them outside"


@dataclass(frozen=True)
class _Rules:
    dtype: np.dtype | None = None  # If it was declared.
    grows: bool = True
    maxlen: int | None = None


class Collected(Sized):
    """Like the real one it is a value, so nothing about it changes in place."""

    kinds = (TensorArray,)

    def __init__(self, value: Value, rules: _Rules = _Rules()) -> None:
        self.value, self._rules = value, rules

    def form(self) -> tuple[Any, Any]:
        return self._rules, Raw(self.value)

    @classmethod
    def rebuilt(cls, fixed: Any, item: Any) -> Collected:
        return cls(item.value, fixed)

    def __getattr__(self, name: str) -> Any:
        if name in ("lengths", "offsets", "pad"):
            return MethodType(getattr(plain, name), self)
        if name.startswith("_") or not hasattr(TensorArray, name):
            raise AttributeError(f"'TensorArray' object has no attribute {name!r}")
        raise Unsupported(f"TensorArray.{name} is not supported in a compiled function")

    @property
    def dtype(self) -> np.dtype | None:
        return self.value.dtype if array_type(self.value).written else self._rules.dtype

    @property
    def element_shape(self) -> Any:
        return without_symbols(self.value.shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        """A dim that only the run decides is that of the stack, so the elements must be alike."""
        dims = without_symbols(self._readable().shape)
        return (self.length(), *(self.stack().shape[1:] if dims is None or None in dims else dims))

    @property
    def ndim(self) -> int:
        return current().rank(self._readable()) + 1

    @property
    def nbytes(self) -> Any:
        return invoke(plain.count, self) * self._readable().dtype.itemsize

    @property
    def dynamic_size(self) -> bool:
        return self._rules.grows

    @property
    def maxlen(self) -> int | None:
        return self._rules.maxlen

    def length(self) -> Any:
        return scalar(current()("size", self.value))

    def size(self, name: str | None = None) -> Any:
        return self.length()

    def truth(self) -> Any:
        return self.length() > 0

    def identity(self, name: str | None = None) -> Collected:
        return self

    def close(self, name: str | None = None) -> None:
        pass

    def holding(self, value: Value) -> Collected:
        return Collected(value, self._rules)

    def emptied(self) -> Collected:
        return new(self.dtype, element_shape=self.element_shape)

    def _element(self, value: Any) -> Value:
        if isinstance(value := present(value), dict | Collected | Records):
            raise Unsupported("nested arrays and records are not supported; keep an array for each")
        is_number = isinstance(value, Scalar | int | float)
        x, dtype = as_value(value), self.dtype
        if dtype is not None and x.dtype != dtype:
            if not np.can_cast(x.dtype, dtype, "same_kind") and not (
                is_number and x.dtype == INT64
            ):
                raise DTypeError(f"an array of {dtype} cannot hold {x.dtype}")
            return current().cast(x, dtype)
        return x

    def _after(self, op: str, *operands: Any, **attributes: Any) -> Collected:
        t, limit = current(), self._rules.maxlen
        value = t(op, self.value, *operands, **attributes)
        for origin in array_type(value).origins & t.first_writes.keys():
            if t.first_writes[origin] is None and value.rank is not None:
                t.first_writes[origin] = value.dtype, value.rank
                raise Restart
        if limit is not None:
            (value,) = without_the_oldest([value], limit)
        return Collected(value, self._rules)

    def _require_room(self) -> None:
        if not self._rules.grows:
            raise Raises(f"an array of a fixed size cannot grow, at {current().line}")

    def _for_records(self, first: dict[str, Any]) -> Records:
        t, kept = current(), array_type(self.value)
        if kept.written:
            raise DTypeError(f"an array of {kept.dtype} cannot hold a record")
        fields = {}
        for key in first:
            with t.b.at(f"{min(kept.origins)}.{key}"):
                fields[key] = self.holding(t("new_array", t("size", self.value), dtype=FLOAT32))
        return Records(fields)

    def write(self, index: Any, value: Any, name: str | None = None) -> Any:
        if isinstance(value, dict):
            return self._for_records(value).write(index, value)
        return self._after("write", _index(index), self._element(value), grow=self._rules.grows)

    def append(self, value: Any, name: str | None = None) -> Any:
        if isinstance(value, dict):
            return self._for_records(value).append(value)
        self._require_room()
        return self._after("append", self._element(value))

    def extend(self, values: Any, name: str | None = None) -> Any:
        if isinstance(values, dict):
            raise Unsupported("a compiled function cannot extend by a dict; append each record")
        if (kept := self._history(present(values))) is not None:
            return kept
        return invoke(plain.extend, self, values)

    def _history(self, values: Any) -> Collected | None:
        """Recognise a new window that a stream's history fills, which is one op and no loop."""
        t, maxlen, steps, axis = current(), self.maxlen, None, 0
        if isinstance(values, Array):
            steps = as_value(values)
        elif isinstance(values, Collected) and (rows := values.value.made_by("unstack")):
            steps, axis = rows.inputs[0], rows.attributes["axis"]
        new, recall = self.value.made_by("new_array"), steps and steps.made_by("recall")
        if not (maxlen and new and recall) or new.inputs[0].as_dim != 0 or new.inputs[1:]:
            return None
        past = (recall.inputs[0].shape or ())[axis]
        is_full = recall.attributes["axis"] == axis and isinstance(past, int) and past >= maxlen
        if not is_full or self.dtype not in (None, recall.output.dtype):
            return None
        kept = t("remember", recall.output, axis=axis, maxlen=maxlen)
        return self.holding(t("unstack", kept, axis=axis))

    def insert(self, index: Any, value: Any, name: str | None = None) -> Collected:
        self._require_room()
        return self._after("insert", _index(index), self._element(value))

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> Collected:
        places = as_value(indices, INT64)
        return self._after("scatter", places, self._element(value), grow=self._rules.grows)

    def unstack(self, value: Any, name: str | None = None) -> Collected:
        return self._replaced(current()("unstack", self._element(value), axis=0))

    def split(self, value: Any, lengths: Any, name: str | None = None) -> Collected:
        lengths = as_value(lengths, INT64)
        return self._replaced(current()("split_array", self._element(value), lengths, axis=0))

    def _replaced(self, array: Value) -> Collected:
        t, whole = current(), Collected(array, self._rules)
        if not self._rules.grows:
            fits = t("equal", t("size", array), t("size", self.value))
            t.flow.require(fits, f"the rows do not fit the array's size at {t.line}")
        return whole if self.maxlen is None else whole._after("resize", t("size", array))

    def erase(self, index: Any, name: str | None = None) -> Collected:
        return self._after("erase", _index(index))

    def resize(self, size: Any, name: str | None = None) -> Collected:
        return self._after("resize", _index(size))

    def _readable(self) -> Value:
        """In a loop the write may come later. The call is then read again, with that known."""
        if self.value.rank is None:
            for origin in array_type(self.value).origins:
                current().first_writes.setdefault(origin, None)
            raise Raises(f"an array is read before its shape is known, at {current().line}")
        return self.value

    def pop(self, name: str | None = None) -> tuple[Collected, Any]:
        rest, element = current()("pop", self._readable())
        return Collected(rest, self._rules), result(element)

    def read(self, index: Any, name: str | None = None) -> Any:
        return result(current()("read", self._readable(), _index(index)))

    def gather(self, indices: Any, name: str | None = None) -> Any:
        return result(current()("gather", self._readable(), as_value(indices, INT64)))

    def stack(self, axis: int = 0, *, copy: Any = None, name: str | None = None) -> Any:
        rows = self.value.made_by("unstack")
        if rows and rows.attributes["axis"] == known(axis):
            return result(rows.inputs[0])
        return result(current()("stack_array", self._readable(), axis=known(axis)))

    def concat(self, axis: int = 0, *, copy: Any = None, name: str | None = None) -> Any:
        return result(current()("concat_array", self._readable(), axis=known(axis)))

    def get_data(self) -> Any:
        return self.stack()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            raise DTypeError(f"only records have fields, so this array has no {key!r}")
        if isinstance(key, tuple) or key is None or key is ...:
            return self._as_stacked(key if isinstance(key, tuple) else (key,))
        places: Any = Steps(self.length(), lambda k: k)
        if isinstance(key, slice):
            return invoke(plain.selected, self, sliced(places, key))
        if not (places := as_array(key)).ndim:
            return self.read(scalar(position_in(self.length(), key)))
        if (is_mask := places.dtype == bool) and places.ndim > 1:
            return self.stack()[places]
        return invoke(plain.selected, self, call("flatnonzero", places) if is_mask else places)

    def _as_stacked(self, key: tuple[Any, ...]) -> Any:
        """With an integer first only that element is read, so the others may differ from it."""
        first = present(key[0]) if key else None
        if isinstance(first, Scalar | Array | int | np.integer):
            if not (place := as_array(first)).ndim and place.dtype.kind in "iu":
                return as_array(self[first])[None][0, *key[1:]]
        return self.stack()[key]

    def holds(self, wanted: Any) -> Any:
        return invoke(plain.holds, self, wanted)

    def steps(self) -> Steps:
        if node := self.value.made_by("unstack"):  # Its rows need no array.
            t = current()
            return as_array(result(t.move_axis(node.inputs[0], node.attributes["axis"], 0))).steps()
        return Steps(self.length(), self.read)


class Records(Sized):
    """An array of dicts, as an array for each field. What is read from it is a dict too."""

    kinds = (TensorArray,)

    def __init__(self, fields: dict[str, Collected]) -> None:
        self._fields = fields

    def form(self) -> tuple[Any, Any]:
        rules, items = zip(*(field.form() for field in self._fields.values()))
        return tuple(zip(self._fields, rules)), items

    @classmethod
    def rebuilt(cls, fixed: Any, item: Any) -> Records:
        return cls({key: Collected.rebuilt(rules, x) for (key, rules), x in zip(fixed, item)})

    def length(self) -> Any:
        return next(iter(self._fields.values())).length()

    size, ndim = length, 1

    @property
    def shape(self) -> tuple[Any, ...]:
        return (self.length(),)

    def holds(self, wanted: Any) -> Any:
        raise Unsupported("`in` is not supported on records in a compiled function")

    def truth(self) -> Any:
        return self.length() > 0

    def __getattr__(self, name: str) -> Any:
        if name in ("write", "append", "insert", "erase", "resize"):
            return lambda *args: Records(self._each(name, *args))
        if name in ("read", "gather", "stack", "get_data"):
            return partial(self._each, name)
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(f"TensorArray.{name} is not supported on records in a compiled function")

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self._fields:
                raise DTypeError(f"the records have the fields {list(self._fields)}, not {key!r}")
            return self._fields[key]
        if isinstance(key, tuple) or key is None or key is ...:
            raise Unsupported("index records by one integer, slice, list, mask or field's name")
        found = self._each("__getitem__", key)
        return Records(found) if isinstance(next(iter(found.values())), Collected) else found

    def _each(self, method: str, *args: Any) -> dict[str, Any]:
        if any(isinstance(x, dict) and x.keys() != self._fields.keys() for x in args):
            raise DTypeError(f"each record must have the fields {list(self._fields)}")
        return {
            key: getattr(field, method)(*(x[key] if isinstance(x, dict) else x for x in args))
            for key, field in self._fields.items()
        }


def _index(number: Any) -> Value:
    return value_of(index_of(number))


def new(
    dtype: Any = None,
    size: Any = None,
    dynamic_size: bool | None = None,
    clear_after_read: Any = None,
    *,
    element_shape: Any = None,
    maxlen: int | None = None,
    file: object = None,
    **_names: Any,
) -> Collected:
    if file is not None:
        raise Unsupported(_NO_FILES)
    t, maxlen = current(), known(maxlen)
    TensorArray(dtype, None if size is None else 0, dynamic_size, maxlen=maxlen, **_names)
    grows = size is None or maxlen is not None if dynamic_size is None else dynamic_size
    rules = _Rules(None if dtype is None else as_dtype(dtype), grows, maxlen)
    shape = (
        [] if element_shape is None else [[-1 if x is None else _index(x) for x in element_shape]]
    )
    count = _index(0 if size is None else size)
    dtype, rank = t.first_writes.get(t.b.origin) or (rules.dtype or FLOAT32, None)
    shape = shape or ([] if rank is None else [[-1] * rank])
    return Collected(t("new_array", count, *shape, dtype=dtype), rules)


def _unstack(value: Any, axis: int = 0, *, borrow: bool = False) -> Collected:
    return Collected(current()("unstack", as_value(value), axis=known(axis)))


def _split(value: Any, lengths: Any, axis: int = 0, *, borrow: bool = False) -> Collected:
    lengths = as_value(lengths, INT64)
    return Collected(current()("split_array", as_value(value), lengths, axis=known(axis)))


def _joining(method: str, name: str) -> Callable[..., Any]:
    def join(arrays: Any, axis: int = 0, **options: Any) -> Any:
        arrays = present(current().adopt(arrays))
        if isinstance(arrays, Collected):
            return getattr(arrays, method)(axis, **options)
        return call(name, arrays, axis, **options)

    return join


TABLE: dict[Any, Callable[..., Any]] = {
    TensorArray: new,
    functions.unstack: _unstack,
    functions.split: _split,
    functions.stack: _joining("stack", "stack"),
    functions.concat: _joining("concat", "concatenate"),
    functions.get_data: lambda value: as_array(value),
    functions.from_arrays: plain.from_arrays,
    scanning.scan: plain.scan,
    scanning.map_fn: plain.map_fn,
}
_BY_ID = {id(function): own for function, own in TABLE.items()}


class TensorArrays:
    def owns(self, item: Any) -> bool:
        return type(item) is TensorArray

    def adopt(self, item: TensorArray) -> Collected:
        if item._block.rule("origin") == WRITTEN_FILE:
            raise Unsupported(f"{_NO_FILES}. To only read this one, use its stack()")
        t = current()
        with t.b.outside(0), t.b.at(t.unique(t.lasting.get(id(item)) or "array")):
            array = new(item.dtype, element_shape=item.element_shape)
            for element in item:
                array = array.append(element)
        return Collected(
            array.value, replace(array._rules, grows=item.dynamic_size, maxlen=item.maxlen)
        )

    def translation(self, function: Any) -> Callable[..., Any] | None:
        return _BY_ID.get(id(function))
