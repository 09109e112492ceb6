"""Saves all that a call could change in a user's object, to put it back afterwards.

A deep copy will not do: many models cannot be copied, and a copy's hooks and closures still point
at the original.
"""

from __future__ import annotations

import random
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from inspect import getattr_static
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

_ABSENT = object()
_KINDS = 256  # How many classes are remembered.
_PLAIN = (int, float, complex, str, bytes, type(None), type, ModuleType)
_CONTAINERS = (dict, list, set, deque)
_HOLDERS = {"builtins", "types", "argparse", "functools", "collections"}
# Their objects are shared with the rest of the process, as loggers and locks are.
_SHARED = (sys.stdlib_module_names - _HOLDERS - {"__main__", "test"}) | {"_pytest", "numpy"}
_FRAMEWORKS = {"torch", "jax", "jaxlib", "tensorflow", "keras", "tf_keras", "flax"}


class Saved(NamedTuple):
    """How to put one object back, and the objects that it holds."""

    restore: Callable[[], object] | None = None
    parts: Iterable[Any] = ()


def snapshot(root: Any, save_own: Callable[[Any], Saved | None]) -> Callable[[], None]:
    """Return what restores `root`, and the global random generators.

    `save_own` takes a framework's own objects, and gives None for any other.
    """
    pending, seen = [root], {}
    steps: list[Callable[[], object]] = [_save_generators()]
    while pending:
        item = pending.pop()
        if issubclass(type(item), _PLAIN) or id(item) in seen:
            continue
        seen[id(item)] = item  # Alive, so that its id stays its own.
        own = save_own(item)
        for saved in _save(item) if own is None else [own]:
            steps += [saved.restore] if saved.restore else []
            pending += saved.parts

    def restore() -> None:
        for step in steps:
            step()

    return restore


def _save_generators() -> Callable[[], None]:
    """Return what restores the global random generators of Python, NumPy and PyTorch."""
    torch: Any = sys.modules.get("torch")
    python, numpy, theirs = (
        random.getstate(),
        np.random.get_state(),
        torch and torch.get_rng_state(),
    )

    def restore() -> None:
        random.setstate(python)
        np.random.set_state(numpy)
        if torch:
            torch.set_rng_state(theirs)

    return restore


def package_of(item: Any) -> str:
    return str(type(item).__module__).partition(".")[0]


def _save(item: Any) -> Iterator[Saved]:
    kind: Any = type(item)  # A proxy's `__class__` would fool `isinstance`.
    if issubclass(kind, np.ndarray):
        yield _save_array(item)
    elif issubclass(kind, np.random.Generator):
        yield Saved(partial(setattr, item.bit_generator, "state", item.bit_generator.state))
    elif issubclass(kind, np.random.RandomState):
        yield Saved(partial(item.set_state, item.get_state(legacy=False)))
    elif kind is random.Random:
        yield Saved(partial(item.setstate, item.getstate()))
    elif kind is FunctionType:
        yield from _save_function(item)
    elif kind is MethodType:
        yield Saved(parts=(item.__self__, item.__func__))
    elif kind is CellType:
        yield _save_slot(item, vars(CellType)["cell_contents"])
    elif package_of(item) not in _SHARED:
        if issubclass(kind, tuple):
            yield Saved(parts=item)
        if base := next((x for x in (OrderedDict, *_CONTAINERS) if issubclass(kind, x)), None):
            yield _save_container(item, base)
        yield from (_save_slot(item, slot) for slot in _slots(kind))
        if kind is partial:
            yield Saved(parts=(item.func, item.args, item.keywords))
        yield Saved(parts=_calls(kind))
        with suppress(AttributeError):
            yield Saved(parts=[object.__getattribute__(item, "__dict__")])


def _is_users(function: Any) -> bool:
    return str(function.__module__).partition(".")[0] not in _SHARED | _FRAMEWORKS


def _save_function(function: Any) -> Iterator[Saved]:
    yield Saved(parts=(*(function.__closure__ or ()), function.__defaults__, vars(function)))
    if not _is_users(function):
        return
    scope = function.__globals__
    before = {name: scope[name] for name in _names_in(function.__code__) if name in scope}
    yield Saved(partial(scope.update, before), before.values())


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _save_array(array: np.ndarray) -> Saved:
    if not array.flags.writeable or array.dtype.hasobject or isinstance(array, np.memmap):
        return Saved()
    contents = array.copy()

    def restore() -> None:
        if array.shape == contents.shape and not np.array_equal(array, contents):
            array[...] = contents

    return Saved(restore)


def _save_container(container: Any, base: Any) -> Saved:
    """It is used through `base`, since a subclass may track or forbid changes."""
    is_dict = issubclass(base, dict)

    def contents() -> list[Any]:
        if is_dict:
            return [x for pair in base.items(container) for x in pair]
        return list(base.__iter__(container))

    before = contents()

    def restore() -> None:
        if list(map(id, contents())) == list(map(id, before)):
            return
        base.clear(container)
        if is_dict:
            for key, value in zip(before[::2], before[1::2]):
                base.__setitem__(container, key, value)
        else:
            (set.update if base is set else base.extend)(container, before)

    return Saved(restore, before)


@lru_cache(_KINDS)
def _calls(kind: type) -> list[Any]:
    found = (getattr_static(kind, name, None) for name in ("__call__", "forward"))
    return [x for x in found if type(x) is FunctionType and _is_users(x)]


@lru_cache(_KINDS)
def _slots(kind: type) -> list[MemberDescriptorType]:
    members = (x for base in kind.__mro__ if "__slots__" in vars(base) for x in vars(base).values())
    return [x for x in members if isinstance(x, MemberDescriptorType)]


def _save_slot(owner: Any, slot: Any) -> Saved:
    def contents() -> Any:
        try:
            return slot.__get__(owner)
        except (AttributeError, ValueError):
            return _ABSENT

    before = contents()

    def restore() -> None:
        if contents() is before:
            return
        if before is _ABSENT:
            slot.__delete__(owner)
        else:
            slot.__set__(owner, before)

    return Saved(restore, [before])
