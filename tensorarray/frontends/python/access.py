"""Reads and assigns attributes and items."""

from __future__ import annotations

from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..imperative.values import View
from ..unsupported import Unsupported
from . import plain, sequences
from .calls import invoke, special
from .comprehensions import collect, emit, listed
from .operators import operate
from .sequences import SEQUENCES, is_open
from .stand_ins import (
    ARITHMETIC,
    Scalar,
    Sized,
    StandIn,
    Steps,
    Tensorial,
    holds_stand_ins,
    index_of,
    present,
    scalar,
    value_of,
)
from .trace import current


def attribute(owner: Any, name: str) -> Any:
    if type(owner) is ModuleType:
        return getattr(owner, name)
    t = current()
    owner = present(t.adopt(owner))
    found = next((vars(x)[name] for x in type(owner).__mro__ if name in vars(x)), None)
    if type(found) is property and type(found.fget) is FunctionType:
        return invoke(found.fget, owner)
    if (getter := special(found, "__get__")) and name not in getattr(owner, "__dict__", ()):
        return invoke(getter, owner, type(owner))
    return getattr(owner, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    current().require_single(owner := present(current().adopt(owner)))
    found = getattr(type(owner), name, None)
    if type(found) is property and type(found.fset) is FunctionType:
        invoke(found.fset, owner, value)
    elif isinstance(owner, StandIn):
        raise Unsupported(f"the attribute `{name}` of an array is assigned")
    elif isinstance(owner, type | ModuleType) and (holds_stand_ins(value) or current().regions):
        raise Unsupported(f"`{owner.__name__}.{name}` is assigned; keep it in an instance")
    else:
        invoke(special(owner, "__setattr__") or partial(_set_natively, owner), name, value)


def _set_natively(owner: Any, name: str, value: Any) -> None:
    setattr(owner, name, value)


class Attributes:
    """Takes the place of an object in a statement that assigns or deletes its attribute."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        return attribute(self._owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        set_attribute(self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        delattr(present(self._owner), name)


class Items:
    def __init__(self, owner: Any) -> None:
        self._owner = present(current().adopt(owner))

    def __getitem__(self, key: Any) -> Any:
        owner = self._owner
        if isinstance(owner, (*SEQUENCES, range, Steps)):
            if isinstance(owner, Steps) or is_open(owner) or holds_stand_ins(key):
                current().locate()
                return _item_of_sequence(owner, key)
        elif type(owner) is dict and isinstance(key, Scalar | Tensorial) and _has_numbers(owner):
            return invoke(plain.looked_up, list(owner.items()), key)
        elif method := special(owner, "__getitem__"):
            return invoke(method, key)
        return owner[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        current().require_single(owner := self._owner)
        if isinstance(owner, list) and (is_open(owner) or holds_stand_ins(key)):
            current().locate()
            if isinstance(key, slice) and key.start is key.stop is key.step is None:
                owner[:] = listed(value)
            else:
                sequences.set_item(owner, key, value)
        elif method := special(owner, "__setitem__"):
            invoke(method, key, value)
        else:
            owner[key] = value

    def __delitem__(self, key: Any) -> None:
        current().require_single(self._owner)
        if is_open(self._owner):
            sequences.pop(self._owner, key)
        else:
            del self._owner[key]


def _has_numbers(entries: dict[Any, Any]) -> bool:
    return all(isinstance(key, int | float | np.number) for key in entries)


def _item_of_sequence(items: Any, key: Any) -> Any:
    if isinstance(items, SEQUENCES) and not isinstance(key, slice):
        return sequences.item_at(items, index_of(key))
    steps = sequences.indexable(items if isinstance(items, range | Steps) else list(items))
    assert steps is not None
    if not isinstance(key, slice):
        t, position = current(), sequences.position_in(steps.count, key)
        fits = t("and", t("greater_equal", position, 0), t("less", position, value_of(steps.count)))
        t.flow.require(fits, f"the index is out of range at {t.line}")
        return steps.item(scalar(position))
    part = sequences.sliced(steps, key)
    if not isinstance(items, SEQUENCES):
        return part
    return (tuple if isinstance(items, tuple) else list)(collect(part, emit))


class Update:
    """Takes the place of `Items` or `Attributes` in `a[i] += x`."""

    def __init__(self, owner: Items | Attributes) -> None:
        self._owner, self._old = owner, None

    def __getitem__(self, key: Any) -> Update:
        self._old = self._owner[key]
        return self

    def __setitem__(self, key: Any, new: Any) -> None:
        is_view = isinstance(new, Tensorial) and isinstance(new.item_, View)
        is_written = is_view and new is self._old and isinstance(self._owner._owner, Tensorial)
        if not is_written:
            self._owner[key] = new


for _name in ARITHMETIC:
    setattr(Update, f"__i{_name}__", lambda x, y, name=f"i{_name}": operate(name, x._old, y))


def unpacked(items: Any, count: int, star: int | None) -> Any:
    """Return what `count` targets are given, of which the one at `star` takes any number."""
    if not isinstance(items, Sized | Steps) and not is_open(items):
        return items
    length: Any = invoke(len, items)
    if isinstance(length, int):
        return (
            items
            if isinstance(items, Sized | Steps)
            else [*map(Items(items).__getitem__, range(length))]
        )
    t, own = current(), Items(items)
    fits = length == count if star is None else length >= count - 1
    t.flow.require(value_of(fits), f"there are too few or too many values to unpack at {t.line}")
    if star is None:
        return [own[k] for k in range(count)]
    after = [own[k] for k in range(star + 1 - count, 0)]
    rest = collect(own[star : -len(after) or None], emit)
    return [*(own[k] for k in range(star)), *rest, *after]
