"""Finds what a call changes in a live object, however deep, and puts it back."""

from __future__ import annotations

import inspect
import logging
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

ABSENT: Any = type("Absent", (), {})()
_WHOLE = object()
_PLAIN = (bool, int, float, complex, str, bytes, type(None))


@dataclass(frozen=True)
class Slot:
    """A dict's entry, an attribute, or all the contents of a list, a set or an ndarray."""

    name: str
    holder: Any = field(compare=False)
    key: Hashable = _WHOLE
    is_attribute: bool = False

    def get(self) -> Any:
        if self.key is _WHOLE:
            return self.holder.copy() if isinstance(self.holder, np.ndarray) else list(self.holder)
        if isinstance(self.holder, dict):
            return dict.get(self.holder, self.key, ABSENT)
        return getattr(self.holder, str(self.key), ABSENT)

    def set(self, contents: Any) -> None:
        holder = self.holder
        if isinstance(holder, np.ndarray):
            holder[...] = contents
        elif self.key is _WHOLE:
            holder.clear()
            (holder.update if isinstance(holder, set) else holder.extend)(contents)
        elif contents is not ABSENT and isinstance(holder, dict):
            holder[self.key] = contents
        elif contents is not ABSENT:
            object.__setattr__(holder, str(self.key), contents)
        elif self.get() is not ABSENT:
            (holder.pop if isinstance(holder, dict) else holder.__delattr__)(self.key)


class Snapshot:
    """All that can be reached from `root`, as it is now. A `with` block restores it at its end."""

    def __init__(self, root: Any, is_leaf: Callable[[Any], bool] = lambda _: False) -> None:
        self._slots: list[tuple[Slot, Any]] = []
        self._dicts: list[tuple[str, dict[Any, Any], dict[Any, Any], bool]] = []
        self._seen: dict[int, Any] = {}
        pending = deque([("", root)])
        while pending:
            name, item = pending.popleft()
            if type(item) not in _PLAIN and id(item) not in self._seen:
                self._seen[id(item)] = item
                pending += () if _is_code(item) or is_leaf(item) else self._note(name, item)

    def _note(self, name: str, item: Any) -> Iterator[tuple[str, Any]]:
        """Record what `item` holds, and yield each part with its name."""
        if inspect.ismethod(item):
            yield name, item.__self__
            return
        if isinstance(item, list | set | deque) or type(item) is np.ndarray:
            self._slots.append((slot := Slot(name, item), slot.get()))
        if isinstance(item, list | deque | tuple):
            yield from ((_joined(name, i), x) for i, x in enumerate(item))
        for holder in (item, getattr(item, "__dict__", None)):
            if isinstance(holder, dict):
                self._dicts.append((name, holder, dict(holder), holder is not item))
                yield from ((_joined(name, key), x) for key, x in holder.items())
        for kind in type(item).__mro__:
            for key, member in vars(kind).items() if "__slots__" in vars(kind) else ():
                if inspect.ismemberdescriptor(member):
                    slot = Slot(_joined(name, key), item, key, is_attribute=True)
                    self._slots.append((slot, slot.get()))
                    yield slot.name, slot.get()

    def __contains__(self, item: Any) -> bool:
        return id(item) in self._seen

    def __iter__(self) -> Iterator[Any]:
        return iter(self._seen.values())

    def changes(self) -> dict[Slot, Any]:
        """Return each slot that holds something else now, with what it held."""
        found = {slot: old for slot, old in self._slots if not self._is_same(slot, old)}
        for name, holder, old, is_attribute in self._dicts:
            for key in old | dict(holder):
                before = old.get(key, ABSENT)
                if not self._is_same_item(before, dict.get(holder, key, ABSENT)):
                    found[Slot(_joined(name, key), holder, key, is_attribute)] = before
        return found

    def is_changed(self, item: Any) -> bool:
        """Whether a leaf has changed in place, which only a subclass can tell."""
        return False

    def _is_same(self, slot: Slot, old: Any) -> bool:
        if isinstance(slot.holder, np.ndarray):
            return slot.holder.tobytes() == old.tobytes()
        new = slot.get()
        if slot.key is _WHOLE:
            return len(old) == len(new) and all(map(self._is_same_item, old, new))
        return self._is_same_item(old, new)

    def _is_same_item(self, old: Any, new: Any) -> bool:
        if old is new:
            return not self.is_changed(new)
        return type(old) is type(new) in _PLAIN and old == new

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        for slot, old in self.changes().items():
            slot.set(old)


def _joined(name: str, key: Any) -> str:
    """PyTorch keeps a module's parts in dicts that its users never name."""
    is_hidden = isinstance(key, str) and key in ("_modules", "_buffers", "_parameters")
    return name if is_hidden else f"{name}.{key}".lstrip(".")


def _is_code(item: Any) -> bool:
    is_shared = inspect.isclass(item) or inspect.ismodule(item) or isinstance(item, logging.Logger)
    return is_shared or inspect.isfunction(item)
