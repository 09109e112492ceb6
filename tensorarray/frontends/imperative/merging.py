"""Finds one layout for what a variable holds on several paths, and packs it into graph values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ...base.dtypes import INT64
from ...base.shape import without_symbols
from ...graph.control import placeholder
from ...graph.ir import Value
from ...graph.types import ArrayType, TensorType, Type, join_types
from ..unsupported import Unsupported
from .memory import Kind, Memory, common_columns, held_by
from .values import (
    UNDEFINED,
    Choice,
    Dict,
    List,
    NotConstant,
    Number,
    Place,
    Raw,
    Rows,
    Stale,
    Tensor,
    View,
    leaves,
    root,
)


@dataclass(frozen=True)
class Fixed:
    """The same on every path. `opened` is its layout should that stop being true."""

    item: Any
    opened: Any = field(default=None, compare=False)


@dataclass(frozen=True)
class Slot:
    """One graph value: a tensor's contents, or what is in a `wrapper`, `Number` or `Raw`."""

    type: Type
    wrapper: Any = None


@dataclass(frozen=True)
class Held:
    """One of several places, for which the new `place` stands."""

    place: Place
    contents: Any


@dataclass(frozen=True)
class Items:
    """A list's items, as many on every path."""

    layouts: tuple[Any, ...]
    rows: Arrays | None = field(compare=False)  # Its layout should the length vary.


@dataclass(frozen=True)
class Arrays:
    form: Any
    kinds: tuple[Kind, ...]


@dataclass(frozen=True)
class OneOf:
    options: tuple[Any, ...]


_NOTHING = Fixed(UNDEFINED)


def layout_of(memory: Memory, item: Any, owner: Place | None = None) -> Any:
    """Return the layout of a variable, or of the contents of `owner`."""
    if isinstance(item, tuple):
        parts = tuple(layout_of(memory, part) for part in item)
        return Items(parts, _rows_layout(memory, item)) if isinstance(owner, List) else parts
    if isinstance(item, Choice):
        options = (layout_of(memory, option, owner) for option in item.options)
        return Fixed(item, OneOf(tuple(options)))
    if isinstance(item, Tensor | View | List | Dict):
        kind = next((kind for kind in (List, Dict) if isinstance(item, kind)), Tensor)
        place = kind(None, "" if isinstance(item, View) else item.name)
        return Fixed(item, Held(place, layout_of(memory, memory.peek(item), place)))
    if isinstance(item, Rows):
        return Fixed(item, Arrays(item.form, tuple(map(held_by, item.arrays))))
    if isinstance(item, Value):
        return Fixed(item, Slot(TensorType(item.dtype, item.shape)))
    if isinstance(item, Number | int | float):
        return Fixed(item, Slot(TensorType(memory.scalar(item).dtype, ()), Number))
    if isinstance(item, Raw):
        return Fixed(item, Slot(item.value.type, Raw))
    return Fixed(item)


def _rows_layout(memory: Memory, items: tuple[Any, ...]) -> Arrays | None:
    try:
        return Arrays(*memory.kinds(items)) if items else None
    except Unsupported:
        return None


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and a == b)


def _opened(layout: Any) -> Any:
    return layout.opened if isinstance(layout, Fixed) and layout.opened else layout


def _loosened(layout: Any) -> Any:
    """Open all that was made on one path, since no other path can name it."""
    if isinstance(layout, Fixed) and isinstance(layout.item, int | float):
        return layout
    layout = _opened(layout)
    if isinstance(layout, tuple):
        return tuple(map(_loosened, layout))
    if isinstance(layout, Held):
        return replace(layout, contents=_loosened(layout.contents))
    if isinstance(layout, Items):
        return replace(layout, layouts=_loosened(layout.layouts))
    return OneOf(_loosened(layout.options)) if isinstance(layout, OneOf) else layout


def _opened_like(layout: Any, model: Any) -> Any:
    """Open the parts of `layout` that are open in `model`."""
    if isinstance(model, Fixed):
        return layout
    layout = _opened(layout)
    if isinstance(layout, tuple) and isinstance(model, tuple) and len(layout) == len(model):
        return tuple(map(_opened_like, layout, model))
    if isinstance(layout, Held) and isinstance(model, Held):
        return replace(layout, contents=_opened_like(layout.contents, model.contents))
    return layout


def join(a: Any, b: Any) -> Any:
    """Return a layout that covers both. It equals `a` if `a` covers `b`."""
    if _NOTHING in (a, b):
        return _loosened(b) if a == _NOTHING else _loosened(a)
    joined = _join_alike(a, b)
    if joined is not None:
        return joined
    options: list[Any] = []
    for side in map(_loosened, (a, b)):
        for option in side.options if isinstance(side, OneOf) else (side,):
            for position, earlier in enumerate(options):
                if (both := _join_alike(earlier, option)) is not None:
                    options[position] = both
                    break
            else:
                options.append(option)
    return OneOf(tuple(options))


def _join_alike(a: Any, b: Any) -> Any:
    """Return the layout of two things of one kind, or None if they are not."""
    if isinstance(a, Fixed) and isinstance(b, Fixed) and _is_same(a.item, b.item):
        return a
    for side in (a, b):
        if isinstance(side, Fixed) and isinstance(side.item, Stale):
            return side
    a, b = _opened(a), _opened(b)
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(map(join, a, b))
    if isinstance(a, Slot) and isinstance(b, Slot):
        ranks = {len(slot.type.shape) for slot in (a, b) if slot.type.shape is not None}
        is_open = any(isinstance(x.type, ArrayType) and not x.type.written for x in (a, b))
        differ = a.wrapper != b.wrapper or (a.type.dtype != b.type.dtype and not is_open)
        if differ or type(a.type) is not type(b.type) or (len(ranks) > 1 and a.wrapper is not Raw):
            return None
        return replace(a, type=join_types(a.type, b.type))
    if isinstance(a, Held) and isinstance(b, Held) and type(a.place) is type(b.place):
        contents = _join_alike(a.contents, b.contents)
        return None if contents is None else Held(a.place, contents)
    if isinstance(a, Items) and isinstance(b, Items) and len(a.layouts) == len(b.layouts):
        return Items(tuple(map(join, a.layouts, b.layouts)), _common_rows(a.rows, b.rows))
    if isinstance(a, Items | Arrays) and isinstance(b, Items | Arrays):
        filled = [side for side in (a, b) if isinstance(side, Arrays) or side.layouts]
        rows = [side if isinstance(side, Arrays) else side.rows for side in filled]
        if common := _common_rows(rows[0], rows[-1]):
            return common
        raise NotConstant("a list whose length varies must hold tensors or numbers of one dtype")
    return None


def _common_rows(a: Arrays | None, b: Arrays | None) -> Arrays | None:
    try:
        return Arrays(*common_columns((a.form, a.kinds), (b.form, b.kinds))) if a and b else None
    except NotConstant:
        return None


def pack(memory: Memory, layout: Any, item: Any, owner: Any = None) -> list[Value | Type]:
    """Return the graph values of `item`, with a type for each that this path leaves undefined."""
    if isinstance(layout, Fixed):
        return []
    absent = item is UNDEFINED
    if isinstance(layout, Slot):
        return [layout.type if absent else memory.scalar(item)]
    if isinstance(layout, tuple | Items):
        parts = layout.layouts if isinstance(layout, Items) else layout
        pairs = zip(parts, [item] * len(parts) if absent else item)
        return [value for pair in pairs for value in pack(memory, *pair)]
    if isinstance(layout, Held):
        if isinstance(layout.place, Tensor):
            memory.merged.append((layout.place, root(item)))
        else:
            memory.link(layout.place, item)
        contents = item if absent else memory.peek(item)
        return pack(memory, layout.contents, contents, layout.place)
    if isinstance(layout, Arrays):
        if isinstance(item, Rows):
            return list(memory.widened(item, layout.form, layout.kinds).arrays)
        with memory.b.at(owner.name or memory.b.origin):
            empty = memory.empty_rows(layout.form, layout.kinds)
        return list(memory.extended(empty, () if absent else item, owner).arrays)
    return _pack_choice(memory, layout, item, owner)


def _pack_choice(memory: Memory, layout: OneOf, item: Any, owner: Any) -> list[Value | Type]:
    b = memory.b
    own = item.options if isinstance(item, Choice) else () if item is UNDEFINED else (item,)
    positions = []
    for option in own:
        wanted = layout_of(memory, option, owner)
        fits = (_join_alike(other, wanted) is not None for other in layout.options)
        positions.append(list(fits).index(True))
    if len(set(positions)) < len(positions):
        raise Unsupported("a tensor's rank depends on the path, and is not known on one")
    tag = b.constant(positions[0] if positions else 0, INT64)
    if positions == list(range(len(positions))) and isinstance(item, Choice):
        tag = item.tag
    else:
        for old, new in list(enumerate(positions))[1:]:
            tag = b("where", b("equal", item.tag, old), b.constant(new), tag)
    placed = dict(zip(positions, own))
    values: list[Value | Type] = [tag]
    for position, option in enumerate(layout.options):
        values += pack(memory, option, placed.get(position, UNDEFINED), owner)
    return values


def filled(memory: Memory, packed: list[Value | Type]) -> list[Value]:
    """Give each undefined value some contents of its type."""
    values = []
    for item in packed:
        if isinstance(item, TensorType) and not memory.within_a_call:
            item = TensorType(item.dtype, without_symbols(item.shape))
        values.append(item if isinstance(item, Value) else placeholder(memory.b, item))
    return values


def unpack(memory: Memory, layout: Any, values: Iterator[Value]) -> Any:
    if isinstance(layout, Fixed):
        return layout.item
    if isinstance(layout, Slot):
        return layout.wrapper(next(values)) if layout.wrapper else next(values)
    if isinstance(layout, tuple | Items):
        parts = layout.layouts if isinstance(layout, Items) else layout
        return tuple(unpack(memory, part, values) for part in parts)
    if isinstance(layout, Held):
        layout.place.initial = unpack(memory, layout.contents, values)
        memory.changes.pop(layout.place, None)
        return layout.place
    if isinstance(layout, Arrays):
        return Rows(layout.form, tuple(next(values) for _ in leaves(layout.form)))
    tag = next(values)
    return Choice(tag, tuple(unpack(memory, option, values) for option in layout.options))


@dataclass
class Frame:
    """The layouts of all that differs between paths: some variables, and the changed places."""

    variables: Any
    places: dict[Place, Any]

    @staticmethod
    def of(memory: Memory, variables: tuple[Any, ...], places: list[Place]) -> Frame:
        contents = {place: layout_of(memory, memory.peek(place), place) for place in places}
        return Frame(layout_of(memory, variables), contents)

    def opened_like(self, other: Frame) -> Frame:
        places = {p: _opened_like(layout, other.places[p]) for p, layout in self.places.items()}
        return Frame(_opened_like(self.variables, other.variables), places)

    def joined(self, other: Frame) -> Frame:
        """Join with a frame that has these places, and perhaps more."""
        places = {p: join(self.places[p], layout) for p, layout in other.places.items()}
        return Frame(join(self.variables, other.variables), places)

    def pack(self, memory: Memory, variables: tuple[Any, ...]) -> list[Value]:
        memory.merged.clear()
        packed = pack(memory, self.variables, variables)
        for place, layout in self.places.items():
            packed += pack(memory, layout, memory.peek(place), place)
        memory.link_merged()
        return filled(memory, packed)

    def unpack(self, memory: Memory, values: list[Value]) -> tuple[Any, ...]:
        rest = iter(values)
        variables = unpack(memory, self.variables, rest)
        for place, layout in self.places.items():
            memory.changes[place] = unpack(memory, layout, rest)
        return variables
