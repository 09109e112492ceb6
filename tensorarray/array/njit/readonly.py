"""Refuses the writes to a read-only ndarray that NumPy refuses and numba lets through.

A view of an array is such an ndarray, also when Python passes it in. Numba's type forgets that it
is read-only in `.flat`, `np.nditer`, `np.ascontiguousarray`, and a record that is taken from it.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numba import types
from numba.extending import models, overload, register_model

from ...kernels.internals import (
    AbstractTemplate,
    Rewrite,
    TypingError,
    builtin_registry,
    ir,
    register_rewrite,
    signature,
)
from .records import RecordView


def _is_readonly(kind: Any) -> bool:
    kind = kind.array_type if isinstance(kind, types.NumpyFlatType) else kind
    return isinstance(kind, types.Array | RecordView) and not kind.mutable


class _NdIter(types.NumpyNdIterType):
    @property
    def views(self) -> list[Any]:
        pairs = zip(super().views, self.arrays)
        return [view.copy(readonly=_is_readonly(array)) for view, array in pairs]


register_model(_NdIter)(models.NdIter)


@builtin_registry.register_global(np.nditer)
class _Iterating(AbstractTemplate):
    metadata = {"target": "cpu"}  # noqa: RUF012  # So it is tried before numba's own, generic one.

    def generic(self, args: tuple[Any, ...], keywords: Any) -> Any:
        if keywords or len(args) != 1:
            return None
        arrays = list(args[0]) if isinstance(args[0], types.BaseTuple) else args
        return signature(_NdIter(arrays), *args) if any(map(_is_readonly, arrays)) else None


# Numba would decide at run time whether to copy these, and call the result writable either way.
@overload(np.ascontiguousarray, strict=False, target="cpu")
def _by_rows(a: Any) -> Any:
    return (lambda a: a.copy()) if _may_be_packed(a) else None


@overload(np.asfortranarray, strict=False, target="cpu")
def _by_columns(a: Any) -> Any:
    return (lambda a: a.T.copy().T) if _may_be_packed(a) else None


def _may_be_packed(kind: Any) -> bool:
    is_array = isinstance(kind, types.Array)
    return is_array and not kind.mutable and kind.layout == "A" and kind.ndim > 0


# Where in nested tuples a value lies, and whose memory it is: a parameter's position, or _READONLY.
Origin = tuple[tuple[int, ...], int]
_READONLY = -1
_DEEPEST = 8  # Of nested tuples. A bound makes sure that following a loop ends.
_PASSING = ("cast", "getiter", "iternext", "pair_first", "exhaust_iter", "getattr")
_VIEWING, _WRITING = ("reshape", "ravel", "transpose", "view"), ("fill", "sort")
_MEMORY = (types.Array, types.NumpyFlatType, types.Record, RecordView)
# For each compiled function and its arguments' types, the positions of those that it writes to.
_written: WeakKeyDictionary[Any, dict[tuple[Any, ...], set[int]]] = WeakKeyDictionary()


def _numpy_name(call: Any, typemap: Any) -> str:
    function = getattr(typemap[call.func.name], "typing_key", None)
    name = getattr(function, "__name__", "")
    return name if vars(np).get(name) is function else ""


class _Origins:
    """Follows what numba takes for writable back to the memory that it lies in."""

    def __init__(self, body: list[Any], typemap: Any) -> None:
        self._types = typemap
        self._found: dict[str, set[Origin]] = defaultdict(set)
        assignments, is_settled = [x for x in body if isinstance(x, ir.Assign)], False
        while not is_settled:
            is_settled = True
            for statement in assignments:
                known = self._found[statement.target.name]
                new = self._of_value(statement.value, typemap.get(statement.target.name)) - known
                known |= new
                is_settled &= not new

    def of(self, variable: Any) -> set[Origin]:
        kind = self._types.get(variable.name)
        if not _is_readonly(kind):
            return self._found[variable.name]
        array = getattr(kind, "array_type", kind)
        has_records = isinstance(getattr(array, "dtype", None), types.Record)
        return {((), _READONLY)} if has_records else set()

    def _within(self, parts: Any, first: int = 0) -> set[Origin]:
        numbered = enumerate(parts, first)
        origins = (((k, *path), owner) for k, part in numbered for path, owner in self.of(part))
        return {(path, owner) for path, owner in origins if len(path) <= _DEEPEST}

    def _of_value(self, value: Any, kind: Any) -> set[Origin]:
        if isinstance(kind, types.Number | types.Boolean):
            return set()
        if isinstance(value, ir.Arg):
            return {((), value.index)} if isinstance(kind, _MEMORY) else set()
        if isinstance(value, ir.Var):
            return self.of(value)
        operation = getattr(value, "op", None)
        if operation == "build_tuple":
            return self._within(value.items)
        if operation == "call":
            return self._of_call(value, kind)
        if operation in ("getitem", "static_getitem"):
            return self._of_item(value, kind)
        if operation == "getiter" and isinstance(self._types[value.value.name], types.BaseTuple):
            return {(path[1:], owner) for path, owner in self.of(value.value) if path}
        if operation == "getattr" and isinstance(kind, types.BoundFunction):
            return self.of(value.value) if value.attr in (*_VIEWING, *_WRITING, "item") else set()
        return self.of(value.value) if operation in _PASSING else set()

    def _of_item(self, item: Any, kind: Any) -> set[Origin]:
        whole, origins = self._types[item.value.name], self.of(item.value)
        if isinstance(whole, types.BaseTuple):
            wanted: Any = range(len(whole))
            if isinstance(item.index, slice):
                wanted = wanted[item.index]
                inside = ((p, owner) for p, owner in origins if p and p[0] in wanted)
                return {((wanted.index(p[0]), *p[1:]), owner) for p, owner in inside}
            wanted = [wanted[item.index]] if isinstance(item.index, int) else wanted
            return {(path[1:], owner) for path, owner in origins if path and path[0] in wanted}
        key = self._types.get(getattr(item.index, "name", None))
        parts = key if isinstance(key, types.BaseTuple) else [key]
        is_copy = any(isinstance(part, types.Array | types.List) for part in parts)
        return set() if is_copy and isinstance(kind, types.Array) else origins

    def _of_call(self, call: Any, kind: Any) -> set[Origin]:
        if isinstance(kind, types.ZipType):
            return self._within(call.args)
        if isinstance(kind, types.EnumerateType | types.NumpyNdEnumerateType):
            return self._within(call.args[:1], 1)
        layout = {"ascontiguousarray": "C", "asfortranarray": "F"}.get(
            _numpy_name(call, self._types)
        )
        given = self._types[call.args[0].name] if call.args else None
        if layout and isinstance(given, types.Array):
            if given.layout != layout and not (given.ndim <= 1 and given.is_contig):
                return set()
            return self.of(call.args[0]) if given.mutable else {((), _READONLY)}
        return self.of(call.func)  # Of a method that gives a view.


def _targets(statement: Any, typemap: Any, calltypes: Any) -> Iterator[Any]:
    """Yield the variables whose memory a statement writes to."""
    if isinstance(statement, ir.SetItem | ir.StaticSetItem | ir.SetAttr):
        if isinstance(typemap[statement.target.name], _MEMORY):
            yield statement.target
    value: Any = statement.value if isinstance(statement, ir.Assign) else None
    operation = getattr(value, "op", None)
    if operation == "inplace_binop":
        kind = typemap[value.lhs.name]
        if isinstance(kind, types.Array) and kind.mutable:
            yield value.lhs
    if operation == "call":
        yield from _outputs(value, typemap, calltypes)


def _outputs(call: Any, typemap: Any, calltypes: Any) -> list[Any]:
    callee = typemap[call.func.name]
    key = getattr(callee, "typing_key", None)
    if isinstance(callee, types.Dispatcher) and call in calltypes:
        function = callee.dispatcher.py_func
        written = _written.get(function, {}).get(tuple(calltypes[call].args), ())
        names, named = function.__code__.co_varnames, dict(call.kws)
        given = (call.args[k] if k < len(call.args) else named.get(names[k]) for k in written)
        return [variable for variable in given if variable is not None]
    if isinstance(callee, types.BoundFunction):
        method = str(key[-1] if isinstance(key, tuple) else key).rpartition(".")[2]
        if isinstance(callee.this, types.Array) and method in _WRITING:
            return [call.func]
        return call.args[:1] if isinstance(callee.this, types.Function) and method == "at" else []
    if key is operator.setitem:
        return call.args[:1]
    inputs = 2 if key is np.dot else getattr(key, "nin", None)  # A ufunc has `nin`.
    if not isinstance(inputs, int):
        return []
    return [*call.args[inputs:], *(variable for name, variable in call.kws if name == "out")]


@register_rewrite("after-inference")
class _RefuseWrites(Rewrite):
    def __init__(self, state: Any) -> None:
        self._state, self._is_done = state, False

    def match(self, function: Any, _block: Any, typemap: Any, _calltypes: Any) -> bool:
        if not self._is_done and any(isinstance(x, _MEMORY) for x in typemap.values()):
            self._check([x for block in function.blocks.values() for x in block.body], typemap)
        self._is_done = True
        return False

    def _check(self, body: list[Any], typemap: Any) -> None:
        origins = None
        for statement in body:
            for target in _targets(statement, typemap, self._state.calltypes):
                origins = origins or _Origins(body, typemap)
                owners = {owner for path, owner in origins.of(target) if not path}
                if _READONLY in owners or _is_readonly(typemap[target.name]):
                    raise TypingError(
                        "this writes to a read-only ndarray, such as a view of a TensorArray. "
                        "Write to a copy() of the ndarray, or use the array's write().",
                        statement.loc,
                    )
                if owners:
                    by_types = _written.setdefault(self._state.func_id.func, {})
                    by_types.setdefault(tuple(self._state.args), set()).update(owners)
