"""The built-in functions that look at an object's type or attributes, and containers' methods."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType
from typing import Any

from ..imperative.values import NotConstant
from ..snapshot import ABSENT
from . import sequences
from .access import Items, attribute, set_attribute
from .control import choose, truth
from .operators import contains
from .sequences import is_open
from .stand_ins import Partial, StandIn, is_bound, narrowed, present, scalar
from .trace import current


def _isinstance(item: Any, kinds: Any) -> Any:
    item = narrowed(item)
    if isinstance(item, Partial) and item.otherwise is None:
        test = scalar(item.holds)
        return choose(
            test, lambda: _isinstance(item.contents, kinds), lambda: isinstance(None, kinds)
        )
    item = present(item)
    if isinstance(item, StandIn):
        return any(issubclass(kind, kinds) for kind in item.kinds)
    return isinstance(item, kinds)


def _type(item: Any, *rest: Any) -> Any:
    item = present(item)
    return item.kinds[0] if isinstance(item, StandIn) and item.kinds else type(item, *rest)


def _found(owner: Any, name: str) -> Any:
    try:
        return attribute(owner, name)
    except AttributeError:
        return ABSENT


def _getattr(owner: Any, name: str, *default: Any) -> Any:
    if not default:
        return attribute(owner, name)
    found = _found(owner, name)
    return choose(is_bound(found), lambda: narrowed(found), lambda: default[0])


def _hasattr(owner: Any, name: str) -> Any:
    return is_bound(_found(owner, name))


def _bool(item: Any = False) -> Any:
    return truth(item)


def _of_an_open_list(items: Any, name: str, *args: Any) -> Any:
    if name == "pop":
        return sequences.pop(items, *args)
    if name == "reverse":
        return Items(items).__setitem__(slice(None), Items(items)[::-1])
    if name in _KEEP_RUNS or (name == "insert" and type(args[0]) is int and not args[0]):
        return NotImplemented
    raise NotConstant(f"`{name}` is not supported on a list whose length the data decides")


def _get(entries: Any, key: Any, default: Any = None) -> Any:
    return choose(contains(entries, key), lambda: Items(entries)[key], lambda: default)


_CHANGES = """append appendleft clear extend extendleft insert pop popitem popleft remove reverse
    rotate setdefault sort update""".split()
_KEEP_RUNS = ("append", "extend", "clear", "copy")


_REFLECTION: dict[int, Callable[..., Any]] = {
    id(isinstance): _isinstance,
    id(type): _type,
    id(bool): _bool,
    id(getattr): _getattr,
    id(hasattr): _hasattr,
    id(setattr): set_attribute,
}


def translation(function: Any) -> Callable[..., Any] | None:
    if type(function) is BuiltinFunctionType:
        owner, name = function.__self__, function.__name__
        if name in _CHANGES:
            current().require_single(owner)
        if is_open(owner):
            return partial(_of_an_open_list, owner, name)
        if isinstance(owner, dict) and name == "get":
            return partial(_get, owner)
    return _REFLECTION.get(id(function))
