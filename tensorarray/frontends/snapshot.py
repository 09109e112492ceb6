"""Finds what a call changes in a live object, however deep, and puts it back.

A deep copy will not do: many models cannot be copied, and a copy's hooks and closures still point
at the original. Types are tested with `type`, since a proxy's `__class__` would fool `isinstance`.
"""

from __future__ import annotations

import logging
import random
import sys
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from inspect import getattr_static
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

ABSENT: Any = type("Absent", (), {})()
_WHOLE = object()
_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_CONTAINERS = (OrderedDict, dict, list, set, deque)
_HOLDERS = {"builtins", "types", "argparse", "functools", "collections"}
# Their objects are shared with the rest of the process, as loggers and locks are.
_SHARED = (sys.stdlib_module_names - _HOLDERS - {"__main__", "test"}) | {"_pytest", "numpy"}
_OURS = __name__.partition(".")[0]
_SHARED |= {_OURS}
_FRAMEWORKS = {"torch", "jax", "jaxlib", "tensorflow", "keras", "tf_keras", "flax"}
_CACHED_CLASSES = 256  # More than a model has, and bounded so that old classes can be collected.


@dataclass(frozen=True)
class Slot:
    """A dict's entry, an attribute, or all the contents of a container or an ndarray.

    A container is used through its built-in base, since a subclass may track or forbid changes.
    """

    name: str
    holder: Any = field(compare=False)
    key: Hashable = _WHOLE
    is_attribute: bool = False
    member: Any = field(default=None, compare=False)  # The descriptor of one of `__slots__`.

    def get(self) -> Any:
        """All of a dict is a list of its keys and values in turn."""
        holder, base = self.holder, _base(type(self.holder))
        if self.member:
            with suppress(AttributeError, ValueError):
                return self.member.__get__(holder)
            return ABSENT
        if self.key is not _WHOLE:
            return dict.get(holder, self.key, ABSENT)
        if base in (dict, OrderedDict):
            return [x for pair in base.items(holder) for x in pair]
        return list(base.__iter__(holder)) if base else holder.copy()

    def set(self, contents: Any) -> None:
        holder, base = self.holder, _base(type(self.holder))
        if contents is ABSENT:
            if self.get() is not ABSENT:
                self.member.__delete__(holder) if self.member else holder.pop(self.key)
        elif self.member:
            self.member.__set__(holder, contents)
        elif self.key is not _WHOLE:
            holder[self.key] = contents
        elif base in (dict, OrderedDict):
            base.clear(holder)
            for key, value in zip(contents[::2], contents[1::2]):
                base.__setitem__(holder, key, value)
        elif base:
            base.clear(holder)
            (base.update if base is set else base.extend)(holder, contents)
        elif holder.flags.writeable and holder.shape == contents.shape:
            holder[...] = contents


class Snapshot:
    """The data that can be reached from `root`, as it is now. A `with` block restores it."""

    def __init__(self, root: Any, is_leaf: Callable[[Any], bool] = lambda _: False) -> None:
        self._slots: list[tuple[Slot, Any]] = []
        self._seen: dict[int, Any] = {}  # Each stays alive, so that its id stays its own.
        pending = deque([("", root)])
        while pending:
            name, item = pending.popleft()
            if type(item) not in _PLAIN and id(item) not in self._seen:
                self._seen[id(item)] = item
                if not issubclass(type(item), type | ModuleType) and not is_leaf(item):
                    pending += self._note(name, item)

    def _note(self, name: str, item: Any) -> Iterator[tuple[str, Any]]:
        """Record what `item` holds, and yield each part with its name."""
        kind: Any = type(item)
        if kind is MethodType:
            yield name, item.__self__
        if issubclass(kind, MethodType | FunctionType | logging.Logger | np.memmap):
            return
        if issubclass(kind, np.ndarray):
            self._record(Slot(name, item))
        if issubclass(kind, tuple):
            yield from ((self._name(name, i), x) for i, x in enumerate(item))
        attributes = None
        with suppress(AttributeError, ReferenceError):
            lookup: Any = getattr if kind in weakref.ProxyTypes else object.__getattribute__
            attributes = lookup(item, "__dict__")
        for holder in (x for x in (item, attributes) if _base(type(x))):
            parts = self._record(Slot(name, holder, is_attribute=holder is not item))
            is_dict = issubclass(type(holder), dict)
            for i, part in enumerate(parts):
                if type(part) not in _PLAIN:
                    yield self._name(name, parts[i - i % 2] if is_dict else i), part
        for key, member in _members(kind).items():
            slot = Slot(self._name(name, key), item, key, is_attribute=True, member=member)
            yield slot.name, self._record(slot)

    def _record(self, slot: Slot) -> Any:
        self._slots.append((slot, contents := slot.get()))
        return contents

    def _name(self, name: str, key: Any) -> str:
        """PyTorch keeps a module's parts in dicts that its users never name."""
        is_hidden = isinstance(key, str) and key in ("_modules", "_buffers", "_parameters")
        return name if is_hidden else f"{name}.{key}".lstrip(".")

    def __contains__(self, item: Any) -> bool:
        return id(item) in self._seen

    def __iter__(self) -> Iterator[Any]:
        return iter(self._seen.values())

    def changes(self) -> dict[Slot, Any]:
        """Return each slot that holds something else now, with what it held."""
        found = {}
        for slot, old in self._changed():
            if slot.member or not issubclass(type(slot.holder), dict):
                found[slot] = old
                continue
            entries = dict(zip(old[::2], old[1::2]))
            for key in entries | dict(slot.holder):
                entry = Slot(self._name(slot.name, key), slot.holder, key, slot.is_attribute)
                if not self._is_same(before := entries.get(key, ABSENT), entry.get()):
                    found[entry] = before
        return found

    def restore(self) -> None:
        for slot, old in self._changed():
            slot.set(old)

    def is_changed(self, item: Any) -> bool:
        """Whether a leaf has changed in place, which only a subclass can tell."""
        return False

    def _changed(self) -> Iterator[tuple[Slot, Any]]:
        for slot, old in self._slots:
            if slot.member:
                is_same = self._is_same(old, slot.get())
            elif isinstance(old, np.ndarray):
                is_same = slot.holder.tobytes() == old.tobytes()
            else:
                is_same = len(old) == len(new := slot.get()) and all(map(self._is_same, old, new))
            if not is_same:
                yield slot, old

    def _is_same(self, old: Any, new: Any) -> bool:
        if old is new:
            return not self.is_changed(new)
        return type(old) is type(new) in _PLAIN and old == new

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.restore()


class Saved(NamedTuple):
    """How to put one object back, and the objects that it holds."""

    restore: Callable[[], object] | None = None
    parts: Iterable[Any] = ()


class Undo(Snapshot):
    """Also restores what code reaches: closures, a user's globals, and the random generators.

    `save_own` takes a framework's own objects, and gives None for any other.
    """

    def __init__(self, root: Any, save_own: Callable[[Any], Saved | None]) -> None:
        self._save_own = save_own
        self._steps: list[Callable[[], object]] = [
            partial(random.setstate, random.getstate()),
            partial(np.random.set_state, np.random.get_state()),
        ]
        if torch := sys.modules.get("torch"):
            self._steps.append(partial(torch.set_rng_state, torch.get_rng_state()))
        super().__init__(root)

    def _note(self, name: str, item: Any) -> Iterator[tuple[str, Any]]:
        restore, parts = self._save_own(item) or self._save(item)
        self._steps += [restore] if restore else []
        return ((name, part) for part in parts)

    def _name(self, name: str, key: Any) -> str:
        return name  # Nothing shows it, and a key may be slow to print.

    def _save(self, item: Any) -> Saved:
        kind: Any = type(item)
        if issubclass(kind, np.random.Generator):
            return Saved(partial(setattr, item.bit_generator, "state", item.bit_generator.state))
        if issubclass(kind, np.random.RandomState):
            return Saved(partial(item.set_state, item.get_state(legacy=False)))
        if kind is random.Random:
            return Saved(partial(item.setstate, item.getstate()))
        if kind is FunctionType:
            scope, names = item.__globals__, names_in(item.__code__) if _is_users(item) else ()
            used = {name: scope[name] for name in names if name in scope}
            parts = (*(item.__closure__ or ()), item.__defaults__, vars(item), *used.values())
            return Saved(partial(scope.update, used), parts)
        if kind is MethodType:
            return Saved(parts=(item.__self__, item.__func__))
        if issubclass(kind, np.ndarray):
            if not item.flags.writeable or item.dtype.hasobject:
                return Saved()
        elif is_shared(item):
            return Saved()
        bound = (item.func, item.args, item.keywords) if kind is partial else ()
        return Saved(parts=[*(x for _, x in super()._note("", item)), *bound, *_calls(kind)])

    def restore(self) -> None:
        for step in self._steps:
            step()
        super().restore()


def is_shared(item: Any) -> bool:
    return package_of(item) in _SHARED and not is_plain_module(str(type(item).__module__))


def is_plain_module(name: str) -> bool:
    """Whether it is one of our own that are read on stand-ins, as a user's code is."""
    package, _, rest = name.partition(".")
    return package == _OURS and (rest.startswith("generation.") or rest.endswith(".plain"))


def package_of(item: Any) -> str:
    return str(type(item).__module__).partition(".")[0]


def _is_users(function: Any) -> bool:
    return str(function.__module__).partition(".")[0] not in _SHARED | _FRAMEWORKS


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from names_in(inner) if isinstance(inner, CodeType) else ()


def _base(kind: type) -> Any:
    return next((base for base in _CONTAINERS if issubclass(kind, base)), None)


@lru_cache(_CACHED_CLASSES)
def _calls(kind: type) -> list[Any]:
    found = (getattr_static(kind, name, None) for name in ("__call__", "forward"))
    return [x for x in found if type(x) is FunctionType and _is_users(x)]


@lru_cache(_CACHED_CLASSES)
def _members(kind: type) -> dict[str, Any]:
    """Return the descriptors of its `__slots__`, or of a closure's cell."""
    if kind is CellType:
        return {"cell_contents": vars(kind)["cell_contents"]}
    own = (vars(base) for base in reversed(kind.__mro__) if "__slots__" in vars(base))
    return {key: x for names in own for key, x in names.items() if type(x) is MemberDescriptorType}
