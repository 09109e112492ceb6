"""Turns changes in place into values.

A view is followed exactly. Where two places only may share memory, as after a branch, a change to
one makes the other `Stale`, and reading that is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ...graph.builder import Builder
from ...graph.ir import Value
from ...graph.ops.arrays import array_type
from ..unsupported import Unsupported
from .values import (
    Choice,
    Dict,
    DTypeNeeded,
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
    number,
    root,
)

Kind = tuple[np.dtype, int | None]  # The dtype and the rank of an array's elements.
Columns = tuple[Any, tuple[Kind, ...]]  # The form of `Rows`, and the kind of each of its arrays.


class Memory:
    def __init__(self, b: Builder) -> None:
        self.b = b
        self.changes: dict[Place, Any] = {}
        self.sharers: dict[Place, set[List]] = {}  # Different lists that hold the same tensors.
        self.links: list[tuple[Place, Place]] = []  # Pairs of aliases, in the order found.
        self.merged: list[tuple[Place, Any]] = []  # New places, each with what it stands for.
        self.views: dict[Place | View, list[View]] = {}
        self.read_at_start: set[Place] = set()
        self.within_a_call = True  # Between calls, the sizes of the inputs mean nothing.

    def peek(self, item: Place | View) -> Any:
        """Return what `item` holds now, even if that is `Stale`."""
        if isinstance(item, View):
            base = self.peek(item.base)
            if isinstance(base, Stale | Choice):
                return base
            return item.first[1] if base is item.first[0] else item.read(base)
        if item in self.changes:
            return self.changes[item]
        if item.lasting:
            self.read_at_start.add(item)
        return item.initial

    def read(self, item: Place | View) -> Any:
        contents = self.peek(item)
        if isinstance(contents, Stale):
            reason = "it changes a tensor that is also read through a list or another name"
            raise Unsupported(f"{reason}; use the form that gives a new tensor", contents.kind)
        if isinstance(contents, Choice) and isinstance(item, Tensor | View):
            raise Unsupported("a tensor's rank is changed in place on some paths")
        return contents

    def store(self, place: Place, contents: Any, kind: str) -> None:
        """Change a place by the op `kind`."""
        for other in place.aliases:
            if spoils(place, other):
                self.changes[other] = Stale(kind)
        self.changes[place] = contents

    def write(self, tensor: Tensor | View, value: Value, kind: str) -> None:
        while isinstance(tensor, View):
            if tensor.write is None:
                raise Unsupported(
                    "it writes through a read-only, expanded, unfolded or diagonal view"
                )
            value = tensor.write(self.read(tensor.base), value)
            tensor = tensor.base
        self.store(tensor, value, kind)

    def view(
        self,
        base: Tensor | View,
        read: Callable[[Value], Value],
        write: Callable[[Value, Value], Value] | None,
    ) -> Tensor | View:
        whole = self.read(base)
        part = read(whole)
        view = View(base, read, write, (whole, part), self.b.blocks[-1])
        self.views.setdefault(base, []).append(view)
        return view

    def rearrange(
        self, tensor: Tensor | View, change: Callable[[Tensor | View], Any], kind: str
    ) -> None:
        """Give `tensor` the shape of the view `change(tensor)`. Its elements stay as they are."""
        views = list(self.views.get(tensor, ()))
        if any(view.block is not self.b.blocks[-1] for view in views):
            raise Unsupported("on a tensor that has views from outside the loop or branch")
        if isinstance(tensor, View) and tensor.block is not self.b.blocks[-1]:
            raise Unsupported("on a view that was made outside the loop or branch")
        changed = change(replace(tensor) if isinstance(tensor, View) else tensor)
        self.views[tensor] = views
        if not isinstance(changed, View):
            raise Unsupported("the rank of its result is known only at run time")
        for view in views:
            _keep_shape(view, changed)
        if isinstance(tensor, Tensor):
            self.store(tensor, self.read(changed), kind)
            return
        if root(tensor).aliases:  # One of them may be this very view.
            self.store(root(tensor), self.read(root(tensor)), kind)
        vars(tensor).update(vars(changed))

    def link(self, place: Place, item: Any) -> None:
        """Note that `place` may share memory with `item`, and so with all that `item` may."""
        for leaf in map(root, leaves(item)):
            if not isinstance(leaf, Place) or leaf is place:
                continue
            for other in (leaf, *leaf.aliases):
                # Two lists that hold one tensor are still two lists.
                apart = (
                    isinstance(leaf, Tensor) and isinstance(place, List) and isinstance(other, List)
                )
                if not apart:
                    self._pair(place, other)

    def link_merged(self) -> None:
        """Two of them share memory only if their tensors do. So two buffers may change places."""
        own = {place for place, _ in self.merged}
        shared = [(place, {x, *x.aliases}, x) for place, x in self.merged if isinstance(x, Place)]
        for place, others, _ in shared:
            for other in (*(others - own), *(new for new, _, x in shared if x in others)):
                self._pair(place, other)

    def _pair(self, place: Place, other: Place) -> None:
        if other is not place and other not in place.aliases:
            self.links.append((place, other))
            place.aliases.add(other)
            other.aliases.add(place)

    def share_items(self, items: List, source: List) -> None:
        """Note that `items` may hold the tensors that `source` holds."""
        contents = self.peek(source)
        self.link(items, contents if isinstance(contents, tuple) else ())
        self.link(items, tuple(x for x in source.aliases if isinstance(x, Tensor)))
        self.sharers.setdefault(items, set()).add(source)
        self.sharers.setdefault(source, set()).add(items)

    def rows(self, items: Sequence[Any] | Rows, owner: List | None = None) -> Rows:
        """Return a list that is not empty as arrays."""
        if isinstance(items, Rows):
            return items
        with self.b.at(owner.name if owner and owner.name else self.b.origin):
            empty = self.empty_rows(*self.kinds(items))
        return self.extended(empty, items, owner)

    def kinds(self, items: Sequence[Any]) -> Columns:
        """Return their form and what each array would hold, if these items were `Rows`."""
        each = ((form_of(item), tuple(map(_kind, self.columns(item)))) for item in items)
        return reduce(common_columns, each)

    def widened(self, rows: Rows, form: Any, kinds: Sequence[Kind]) -> Rows:
        b, arrays = self.b, []
        for array, (dtype, rank) in zip(rows.arrays, kinds):
            if array.dtype != dtype and rank == 0:
                with b.at(f"{min(array_type(array).origins)} as {dtype}"):
                    array = b(
                        "unstack", b("cast", b("stack_array", array, axis=0), dtype=dtype), axis=0
                    )
            arrays.append(array)
        return Rows(form, tuple(arrays))

    def empty_rows(self, form: Any, kinds: Sequence[Kind]) -> Rows:
        arrays = []
        for position, (dtype, rank) in enumerate(kinds):
            shape = [] if rank is None else [[-1] * rank]
            with self.b.at(self.b.origin + (f".{position}" if isinstance(form, tuple) else "")):
                arrays.append(self.b("new_array", 0, *shape, dtype=dtype))
        return Rows(form, tuple(arrays))

    def extended(self, rows: Rows, items: Sequence[Any], owner: List | None) -> Rows:
        for item in items:
            rows = self.with_item(rows, item, owner, "append")
        return rows

    def with_item(self, rows: Rows, item: Any, owner: List | None, op: str, *index: Value) -> Rows:
        """Put `item` in by the array op `op`."""
        had_numbers = Number in leaves(rows.form)
        with suppress(NotConstant):
            own = rows.form, tuple(map(held_by, rows.arrays))
            rows = self.widened(rows, *common_columns(own, self.kinds([item])))
        pairs = list(zip(rows.arrays, self.columns(item), strict=True))
        for position, ((array, value), leaf) in enumerate(zip(pairs, leaves(form_of(item)))):
            if (
                (leaf is Number or had_numbers)
                and array.rank == 0
                and np.can_cast(value.dtype, array.dtype)
            ):
                pairs[position] = array, self.b("cast", value, dtype=array.dtype)
        for array, value in pairs:
            if array.dtype != _kind(value)[0]:
                raise DTypeNeeded(
                    *((array, value.dtype) if array.dtype.kind == "f" else (value, array.dtype))
                )
        if owner:
            self.link(owner, item)
        return Rows(rows.form, tuple(self.b(op, array, *index, value) for array, value in pairs))

    def columns(self, item: Any) -> list[Value]:
        form_of(item)
        return [self._column(leaf) for leaf in leaves(item)]

    def _column(self, leaf: Any) -> Value:
        if not isinstance(leaf, List):
            return self.read(leaf) if isinstance(leaf, Tensor | View) else self.scalar(leaf)
        contents = self.read(leaf)
        rows = self.rows(contents, leaf) if contents != () else None
        if rows is None or rows.form is not Tensor:
            raise NotConstant("each list inside a list of unknown length must hold tensors")
        return rows.arrays[0]

    def item(self, form: Any, values: Iterator[Value], owner: List) -> Any:
        """Return the item of `owner` that was read from its arrays as `values`."""
        if isinstance(form, tuple):
            return tuple(self.item(part, values, owner) for part in form)
        if form is Number:
            return number(next(values))
        value = next(values)
        if form is List and not value.is_array:
            raise NotConstant("a list of lists is read before anything is put in it")
        place = List(Rows(Tensor, (value,))) if form is List else Tensor(value)
        self.link(place, tuple(self._sharing(owner)))
        return place

    def _sharing(self, items: List) -> list[Place]:
        """Return the lists that were copied to or from `items`, at any remove."""
        found: list[Place] = [items]
        for one in found:
            found += [
                x
                for x in (*self.sharers.get(one, ()), *one.aliases)
                if isinstance(x, List) and x not in found
            ]
        return found

    def scalar(self, item: Any) -> Value:
        if isinstance(item, Value):
            return item
        return item.value if isinstance(item, Number | Raw) else self.b.constant(item)


def _keep_shape(view: View, change: View) -> None:
    """Let `view` read and write as before, once its base has become `change`."""
    read, write, redo, undo, (old, _) = (
        view.read,
        view.write,
        change.read,
        change.write,
        change.first,
    )
    if undo is None:
        raise Unsupported("on a tensor that has views")
    view.read = lambda base: read(undo(old, base))
    view.write = write and (lambda base, new: redo(write(undo(old, base), new)))


def _kind(element: Value) -> Kind:
    return (np.dtype(object), None) if element.is_array else (element.dtype, element.rank)


def held_by(array: Value) -> Kind:
    return array.dtype, None if array.dtype.hasobject else array.rank


def spoils(place: Place, alias: Place) -> bool:
    """Whether changing `place` may change `alias`. Changing a list leaves its tensors alone."""
    return isinstance(place, Tensor) or isinstance(alias, List | Dict)


def common_columns(a: Columns, b: Columns) -> Columns:
    """A Python number and another scalar share an array of the wider dtype."""
    forms, kinds = [], []
    if len(a[1]) != len(b[1]):
        raise NotConstant("a list of unknown length holds tuples of different lengths")
    for own, other, (dtype, rank), kind in zip(leaves(a[0]), leaves(b[0]), a[1], b[1]):
        are_numbers = Number in (own, other) and rank == kind[1] == 0
        if dtype != kind[0] and not are_numbers:
            raise NotConstant("a list of unknown length holds tensors of different dtypes")
        forms.append(other if own is Number else own)
        kinds.append((np.promote_types(dtype, kind[0]), rank if rank == kind[1] else None))
    return _refilled(a[0], iter(forms)), tuple(kinds)


def _refilled(form: Any, parts: Iterator[Any]) -> Any:
    return tuple(_refilled(x, parts) for x in form) if isinstance(form, tuple) else next(parts)


def form_of(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(form_of, item))
    if isinstance(item, Tensor | View):
        return Tensor
    if isinstance(item, Number | int | float):
        return Number
    if isinstance(item, List):
        return List
    raise NotConstant("a list of unknown length may hold only tensors, numbers, tuples and lists")
