"""Carries Python's own objects through a loop or a branch.

What a block has changed is lifted to the items that `imperative` merges, and the merged items are
lowered to objects again.
"""

from __future__ import annotations

import enum
import sys
from collections import OrderedDict, deque
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...base.dtypes import INT64
from ...graph.ir import Value
from ..imperative.values import UNDEFINED, Choice, List, Number, Tensor, View, leaves
from ..snapshot import ABSENT, Slot
from ..unsupported import Unsupported
from .heap import HEAP_TYPE, Heap, contents_of, key_of, put
from .sequences import as_one, is_open
from .stand_ins import Conflict, Partial, Run, Scalar, StandIn, Tensorial, narrowed, scalar
from .trace import current

_VALUES = (str, bytes, complex, range, enum.Enum, type, np.dtype, frozenset, type(...))
_BASES = (object, dict, OrderedDict, SimpleNamespace)  # Of the objects that can be built anew.


@dataclass(frozen=True)
class _Form:
    """Heads a tuple that holds the parts of an object."""

    kind: Any
    fixed: Any = None


@dataclass(frozen=True)
class _Same:
    """An object that keeps its identity."""

    number: int
    item: Any = field(compare=False)


@dataclass(frozen=True)
class _Again:
    """The new object that was first met at `path`."""

    path: tuple[int, ...]


@dataclass(frozen=True)
class _Lost:
    kind: type


def _parts(item: Any) -> tuple[_Form, list[Any]] | None:
    """Take apart an object that can be built anew from its parts."""
    kind: Any = type(item)
    if isinstance(item, tuple) or kind is list:
        return _Form(kind), list(item)
    if kind is deque:
        return _Form(kind, item.maxlen), list(item)
    if kind is slice:
        return _Form(kind), [item.start, item.stop, item.step]
    base = next(x for x in kind.__mro__ if not x.__flags__ & HEAP_TYPE)
    has_slots = any(vars(x).get("__slots__") for x in kind.__mro__)
    is_plain = kind is dict or (base in _BASES and hasattr(item, "__dict__") and not has_slots)
    if not is_plain or callable(item) or isinstance(item, StandIn) or current().owner(item):
        return None
    entries = dict(base.items(item)) if isinstance(item, dict) else {}
    attributes = getattr(item, "__dict__", {})
    return _Form(kind, (base, (*entries,), (*attributes,))), [
        *entries.values(),
        *attributes.values(),
    ]


def _built(form: _Form, parts: Any) -> Any:
    kind = form.kind
    if issubclass(kind, StandIn):
        return kind.rebuilt(form.fixed, *parts)
    if issubclass(kind, tuple):
        return kind._make(parts) if hasattr(kind, "_make") else kind(parts)
    if kind in (deque, slice):
        return deque(parts[0], form.fixed) if kind is deque else slice(*parts)
    base, keys, names = form.fixed
    item = base.__new__(kind)
    for key, part in zip(keys, parts):
        base.__setitem__(item, key, part)
    if names:
        vars(item).update(zip(names, parts[len(keys) :]))
    return item


def older_parts(item: Any, heap: Heap) -> set[int] | None:
    """Return the ids of the objects in `item` that `heap` has too, or None if it holds nothing."""
    if item is None or item is ABSENT or item is UNDEFINED:
        return None
    seen, pending = {}, [item]
    while pending:
        part = pending.pop()
        part = part.contents if isinstance(part, Partial) else part
        if id(part) not in seen and (found := _parts(part)):
            seen[id(part)] = part
            pending += found[1]
    return {number for number, part in seen.items() if part in heap and not isinstance(part, tuple)}


def common(a: set[int] | None, b: set[int] | None) -> set[int] | None:
    return b if a is None else a if b is None else a & b


def lifted(
    values: Sequence[Any], kept: Sequence[set[int] | None], carried: Carried, stayed: Sequence[bool]
) -> tuple[Any, ...]:
    """`kept` has, for each value, the objects that are the same ones on every path.

    `stayed` tells for each slot whether it still holds what it held before.
    """
    heap, stem = carried.heap, carried.stem
    t, paths = current(), dict[int, tuple[int, ...]]()

    def lift(item: Any, path: tuple[int, ...]) -> Any:
        is_old, item = item in heap, narrowed(t.adopt(item))
        if item is None or item is ABSENT or item is UNDEFINED or type(item) in (bool, float):
            return item
        if type(item) is int:
            return item if -(2**63) <= item < 2**63 else _Form(int, item)
        if isinstance(item, np.number | np.bool_):
            return Tensor(t.b.constant(item))
        if isinstance(item, Scalar):
            return Number(item.value)
        if isinstance(item, Conflict):
            return item.item_
        if isinstance(item, Partial):
            return Choice(t.cast(item.holds), (item.otherwise, lift(item.contents, path)))
        if isinstance(item, Tensorial) and type(item) is t.wrap:
            return item.item_
        if isinstance(item, StandIn) and type(item).form is not StandIn.form:
            fixed, varying = item.form()
            return _Form(type(item), fixed), varying
        if isinstance(item, _VALUES) or _is_setting(item):
            return _Form(type(item), item)
        found = None if id(item) in (kept[path[0]] or ()) else _parts(item)
        if found is None:
            is_old = is_old or item in heap or _is_global(item)
            return _Same(id(item), item) if is_old else _Lost(type(item))
        form, parts = found
        if not isinstance(item, tuple) and paths.setdefault(id(item), path) != path:
            return _Again(paths[id(item)])
        has_stayed = path[0] < len(stayed) and stayed[path[0]]
        is_held_twice = item in heap and (heap.holders[id(item)] > 1 or not has_stayed)
        if not isinstance(item, tuple | slice) and (is_held_twice or id(item) in t.doubled):
            t.doubled[id(item)] = item
            carried.doubled.add(path)
        contents: Any
        if is_open(item):
            contents = as_one(item)
        else:
            contents = tuple(lift(part, (*path, k)) for k, part in enumerate(parts))
            if isinstance(item, list | deque):
                contents = List(contents, f"{stem} list {'.'.join(map(str, path))}")
        if form.kind is list or (form.kind is tuple and isinstance(contents, tuple)):
            return contents
        return (form, contents) if isinstance(contents, List) else (form, *contents)

    return tuple(lift(value, (position,)) for position, value in enumerate(values))


def _is_setting(item: Any) -> bool:
    return type(item).__name__ in ("dtype", "device", "memory_format", "layout")


def _is_global(item: Any) -> bool:
    module = sys.modules.get(getattr(item, "__module__", None) or "")
    return callable(item) and getattr(module, getattr(item, "__name__", ""), None) is item


def lowered(items: Sequence[Any], names: Sequence[str], doubled: Container[Any] = ()) -> list[Any]:
    t, made = current(), dict[tuple[int, ...], Any]()

    def lower(item: Any, path: tuple[int, ...]) -> Any:
        made[path] = result = build(
            item, path, f"`{names[path[0]]}`" if names[path[0]] else "a value"
        )
        if path in doubled:
            copy = result.contents if isinstance(result, Partial) else result
            t.doubled[id(copy)] = copy
        return result

    def build(item: Any, path: tuple[int, ...], name: str) -> Any:
        if isinstance(item, Number):
            return scalar(item.value)
        if isinstance(item, Tensor | View):
            return t.wrap(item)
        if isinstance(item, List):
            contents = t.flow.peek(item)
            if not isinstance(contents, tuple):
                return [Run(item)]
            return [lower(part, (*path, k)) for k, part in enumerate(contents)]
        if isinstance(item, Choice):
            return choose(item, path, name)
        if isinstance(item, _Form | _Same):
            return item.fixed if isinstance(item, _Form) else item.item
        if isinstance(item, _Again) and item.path in made:
            return made[item.path]
        if isinstance(item, _Lost | _Again):
            return Conflict(
                item, f"{name} is an object that a loop or a branch made; make it before"
            )
        if not isinstance(item, tuple):
            return item
        head: Any = item[0] if item else None
        if isinstance(head, Choice) and any(map(_is_head, head.options)):
            return conflict(item, name, "objects of different forms")
        if not _is_head(head):
            return tuple(lower(part, (*path, k)) for k, part in enumerate(item))
        if issubclass(head.kind, StandIn):
            is_whole = not any(isinstance(x, Choice) for x in leaves(item[1]))
            return _built(head, item[1:]) if is_whole else conflict(item, name, "different dtypes")
        if head.kind is deque or (head.kind is tuple and isinstance(item[1], List)):
            parts = build(item[1], path, name)
            return _built(head, [parts] if head.kind is deque else parts)
        return _built(head, [lower(part, (*path, k)) for k, part in enumerate(item[1:])])

    def choose(choice: Choice, path: tuple[int, ...], name: str) -> Any:
        blanks = [k for k, x in enumerate(choice.options) if x is None or x is ABSENT]
        given = {k: x for k, x in enumerate(choice.options) if k not in blanks}
        if len(given) == 1:
            contents = build(next(iter(given.values())), path, name)
        elif given and (common := common_scalar(given.values())):
            (_, first), *others = ((k, as_scalar(x, common[0])) for k, x in given.items())
            for k, value in others:
                first = t("where", t("equal", choice.tag, k), value, first)
            contents = build(common[1](first), path, name)
        else:
            return conflict(choice, name, " or ".join(map(_described, choice.options)))
        if len(blanks) > 1:
            return conflict(choice, name, "None or no value")
        if not blanks:
            return contents
        holds = t("not_equal", choice.tag, blanks[0])
        return Partial(holds, contents, choice.options[blanks[0]], name)

    def conflict(item: Any, name: str, kinds: str) -> Conflict:
        advice = "give it one type, dtype and rank on all of them"
        return Conflict(item, f"{name} holds {kinds}, by the path that the data takes; {advice}")

    return [lower(item, (position,)) for position, item in enumerate(items)]


def _is_head(item: Any) -> bool:
    return isinstance(item, _Form) and not isinstance(item.fixed, item.kind)


def _described(item: Any) -> str:
    if isinstance(item, Tensor | View):
        return str(getattr(current().flow.peek(item), "type", "an array"))
    if isinstance(item, _Form | _Same):
        return f"{item.fixed if isinstance(item, _Form) else item.item!r:.40}"
    if isinstance(item, Number):
        return "a number"
    return "no value" if item is ABSENT else f"a {type(item).__name__.lower()}"


def common_scalar(items: Iterable[Any]) -> tuple[np.dtype, Any] | None:
    """Return the dtype and the kind of item that these scalars share, if they are scalars.

    A Python number yields to an array's dtype, as it does in arithmetic.
    """
    flow, weak, strong = current().flow, [], set()
    for item in items:
        if isinstance(item, Number | int | float):
            weak.append(flow.scalar(item).dtype)
        elif isinstance(item, Tensor | View) and getattr(flow.peek(item), "rank", None) == 0:
            strong.add(flow.peek(item).dtype)
        else:
            return None
    if len(strong) > 1:
        return None
    numbers = [dtype.type(0).item() for dtype in weak]
    return (
        (np.result_type(*strong, *numbers), Tensor)
        if strong
        else (np.result_type(INT64, *weak), Number)
    )


def growing_tuple(initial: Any, options: Sequence[Any]) -> Any:
    """Return a tuple as one of any length, if a loop lengthens it with items of one kind."""
    t = current()
    if not all(type(x) is tuple for x in options) or len(set(map(len, options))) < 2:
        return None
    try:
        columns = t.flow.kinds([item for option in options for item in option])
    except Unsupported:
        return None
    whole = List(None, t.unique("tuple"))
    with t.b.at(whole.name):
        whole.initial = t.flow.extended(t.flow.empty_rows(*columns), initial, whole)
    return _Form(tuple), whole


def as_scalar(item: Any, dtype: np.dtype) -> Any:
    t = current()
    is_array = isinstance(item, Tensor | View)
    return t.cast(t.flow.read(item) if is_array else t.flow.scalar(item), dtype)


def _name(item: Any, name: str) -> None:
    """Name what a loop carries after its variable. A model's state takes these names."""
    t = current()
    if isinstance(item, Partial):
        _name(item.contents, name)
        if test := item.holds.made_by("not_equal"):
            _name(Scalar(test.inputs[0]), f"{name} is set")
    if isinstance(item, tuple):
        for position, part in enumerate(item):
            _name(part, f"{name}.{position}")
    if isinstance(item, Scalar | Tensorial):
        value = item.value if isinstance(item, Scalar) else getattr(item.item_, "initial", None)
        if isinstance(value, Value) and value in t.b.blocks[-1].parameters:
            value.name = name


class Incomplete(BaseException):
    """A block has changed more than is carried, so it must be traced again."""


class Carried:
    """What the steps of a loop, or the calls of a model, hand on to each other."""

    def __init__(self, heap: Heap, slots: Iterable[Slot], stem: str) -> None:
        self.heap, self.stem = heap, stem
        self.doubled: set[tuple[int, ...]] = set()  # Where it holds a copy of a shared container.
        self.slots = {key_of(slot): slot for slot in slots}
        self._kept: dict[Hashable, set[int] | None] = {}

    def names(self, extras: int) -> list[str]:
        return [slot.name for slot in self.slots.values()] + [""] * extras

    def lifted(self, *extras: Any, stayed: bool = True) -> tuple[Any, ...]:
        """Return what the slots hold now, and then `extras`."""
        values = [*map(contents_of, self.slots.values()), *extras]
        for key, value in zip(self.slots, values):
            if self._kept.get(key) is None:
                self._kept[key] = older_parts(value, self.heap)
        kept = [*map(self._kept.get, self.slots), *(older_parts(x, self.heap) for x in extras)]
        return lifted(values, kept, self, [stayed] * len(self.slots))

    def enter(self, items: Sequence[Any]) -> list[Any]:
        """Fill the slots, and return the extras."""
        values = lowered(items, self.names(len(items) - len(self.slots)), self.doubled)
        for slot, value in zip(self.slots.values(), values):
            put(slot, value)
            _name(value, slot.name)
        return values[len(self.slots) :]

    def leave(self, *extras: Any) -> tuple[Any, ...]:
        """As `lifted`, at the end of a step. Raises `Incomplete` if it has learnt of more."""
        before = len(self.slots), dict(self._kept)
        self.slots = self.slots | self.heap.changed()
        for key, slot in self.slots.items():
            self._kept[key] = common(self._kept.get(key), older_parts(slot.get(), self.heap))
        shrunk = any(old is not None and old != self._kept[key] for key, old in before[1].items())
        if shrunk or len(self.slots) > before[0]:
            raise Incomplete
        return self.lifted(*extras, stayed=False)
