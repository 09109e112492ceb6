"""Replaces the objects that a function is bound to, or refers to, in a copy of that function."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

_LIBRARIES = ("jax", "flax", "numpy")


def rebound(function: Any, replace: Callable[[Any], Any]) -> Any:
    """`replace` is given each object that is found. What holds no replaced one is not copied."""
    return Rebinder(replace).visit(function)


def joined(name: str, key: Any) -> str:
    return f"{name}.{key}" if name else str(key)


class Rebinder:
    """An item's `name` is made of the variables, keys and positions that lead to it."""

    def __init__(self, replace: Callable[[Any], Any]) -> None:
        self._replace = replace
        self._done: dict[int, tuple[Any, Any]] = {}  # Holds each object, to keep its id.

    def visit(self, item: Any, name: str = "") -> Any:
        if id(item) not in self._done:
            self._done[id(item)] = item, item  # For a function that refers to itself.
            new = self._replace(item)
            self._done[id(item)] = item, self.rebuilt(item, name) if new is item else new
        return self._done[id(item)][1]

    def rebuilt(self, item: Any, name: str) -> Any:
        if type(item) in (tuple, list):
            parts = [self.visit(x, joined(name, k)) for k, x in enumerate(item)]
            return item if _are_same(parts, item) else type(item)(parts)
        if type(item) is dict:
            parts = [self.visit(x, joined(name, k)) for k, x in item.items()]
            return item if _are_same(parts, item.values()) else dict(zip(item, parts))
        if isinstance(item, types.MethodType):
            owner = self.visit(item.__self__, name)
            return item if owner is item.__self__ else types.MethodType(item.__func__, owner)
        if isinstance(item, partial):
            old = (item.func, item.keywords, *item.args)
            function, keywords, *args = new_parts = [self.visit(x, name) for x in old]
            return item if _are_same(new_parts, old) else partial(function, *args, **keywords)
        if isinstance(item, types.FunctionType):
            package = item.__globals__.get("__name__", "").partition(".")[0]
            return item if package in _LIBRARIES else self._function(item)
        return item

    def _function(self, function: types.FunctionType) -> Any:
        cells, scope = list(function.__closure__ or ()), function.__globals__
        for position, (name, cell) in enumerate(zip(function.__code__.co_freevars, cells)):
            with suppress(ValueError):  # The cell is empty.
                if (new := self.visit(cell.cell_contents, name)) is not cell.cell_contents:
                    cells[position] = types.CellType(new)
        used = {name: scope[name] for name in _names(function.__code__) if name in scope}
        named = self.visit(used)
        parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
        for name, default in zip(parameters[::-1], (function.__defaults__ or ())[::-1]):
            self.visit(default, name)
        self.visit(function.__kwdefaults__)
        defaults = self.visit(old := (function.__defaults__, function.__kwdefaults__))
        if named is used and defaults is old and _are_same(cells, function.__closure__ or ()):
            return function
        scope = scope if named is used else scope | named
        copy = types.FunctionType(function.__code__, scope, None, defaults[0], tuple(cells))
        copy.__kwdefaults__ = defaults[1]
        return copy


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, types.CodeType) else ()


def _are_same(new: Any, old: Any) -> bool:
    return all(x is y for x, y in zip(new, old))
