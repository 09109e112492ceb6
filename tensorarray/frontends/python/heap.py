"""Finds the variables, attributes and items that a block of Python has changed."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from ..imperative.values import NotConstant
from ..snapshot import ABSENT, Slot, Snapshot, is_shared, names_in
from .functions import is_users
from .stand_ins import Conflict, Partial

HEAP_TYPE = 1 << 9  # The flag of a class that is written in Python.


class Heap(Snapshot):
    """All that some functions can reach. `dead` names variables of theirs that need no merging."""

    def __init__(self, roots: Sequence[Any], is_leaf: Any, dead: Sequence[str] = ()) -> None:
        self.names: dict[int, str] = {}
        self.holders: Counter[int] = Counter()  # How many refer to each object.
        self._dead = {id(cell) for name, cell in _cells(roots) if name in dead}
        self._roots = roots
        super().__init__(tuple(roots), lambda x: self._is_leaf(x) or is_leaf(x))

    @staticmethod
    def _is_leaf(item: Any) -> bool:
        return is_shared(item) and not issubclass(type(item), tuple | Partial)

    def _note(self, name: str, item: Any) -> Iterator[tuple[str, Any]]:
        for label, part in self._parts(name, item):
            self.names.setdefault(id(part), label)
            self.holders[id(part)] += 1
            yield label, part

    def _parts(self, name: str, item: Any) -> Iterator[tuple[str, Any]]:
        kind: Any = type(item)
        if item is self._roots or (kind is tuple and not name and not self.names):
            yield from (("", root) for root in item)
        elif kind is FunctionType:
            yield from _cells([item])
            yield from (("", x) for x in item.__defaults__ or ())
            for key in set(names_in(item.__code__)) if is_users(item.__code__) else ():
                if key in item.__globals__:
                    yield key, self._record(Slot(key, item.__globals__, key, member=_Global(key)))
        elif kind is Partial:
            yield name, item.contents
        elif kind is CellType:
            member = vars(CellType)["cell_contents"]
            yield name, self._record(Slot(name, item, id(item), member=member))
        else:
            yield from super()._note(name, item)
            if kind is MethodType:
                yield "", item.__func__
            if kind is partial:
                yield from ((name, x) for x in (item.func, item.args, item.keywords))
            if kind.__flags__ & HEAP_TYPE and id(kind) not in self.names:
                self.names[id(kind)] = ""
                yield from _of_users_classes(kind)

    def cells(self, names: Sequence[str]) -> list[Slot]:
        wanted = {id(cell) for name, cell in _cells(self._roots) if name in names}
        return [slot for slot, _ in self._slots if id(slot.holder) in wanted]

    def changed(self) -> dict[Hashable, Slot]:
        return {key_of(x): x for x in self.changes() if id(x.holder) not in self._dead}


@dataclass(frozen=True)
class _Global:
    """Reads one of a module's globals, as a descriptor reads an attribute."""

    name: str

    def __get__(self, scope: Any) -> Any:
        return scope.get(self.name, ABSENT)

    def __set__(self, scope: Any, contents: Any) -> None:
        scope[self.name] = contents

    def __delete__(self, scope: Any) -> None:
        del scope[self.name]


def _of_users_classes(kind: type) -> Iterator[tuple[str, Any]]:
    """Yield the methods, whose globals a call may change, and the data that instances share."""
    for members in map(vars, kind.__mro__):
        if any(type(x) is FunctionType and is_users(x.__code__) for x in members.values()):
            for name, x in members.items():
                if type(x) is FunctionType or not name.startswith("__"):
                    yield name, getattr(x, "fget", getattr(x, "__func__", x))


def _cells(functions: Iterable[Any]) -> Iterator[tuple[str, CellType]]:
    for function in functions:
        if type(function) is FunctionType:
            yield from zip(function.__code__.co_freevars, function.__closure__ or ())


def key_of(slot: Slot) -> Hashable:
    return id(slot.holder), slot.key


def contents_of(slot: Slot) -> Any:
    contents = slot.get()
    if isinstance(slot.holder, set):
        raise NotConstant(
            f"the set {slot.name} changes as the data decides; keep an array of flags"
        )
    return deque(contents, slot.holder.maxlen) if isinstance(slot.holder, deque) else contents


def put(slot: Slot, contents: Any) -> None:
    is_whole = not slot.member and not isinstance(slot.holder, dict)
    if is_whole and isinstance(contents, Conflict):
        raise NotConstant(contents.reason)
    slot.set(contents)
