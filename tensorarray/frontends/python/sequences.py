"""Lists whose length only a run can tell, and all else that a loop can count through.

Such a list stays a real one, in which a `Run` stands for the items that loops have added. So
appending to it and joining it to others need no help.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ...graph.ir import Value
from ..imperative.memory import form_of
from ..imperative.values import List, NotConstant, Number, Raises, Rows, Tensor
from .stand_ins import (
    Run,
    Scalar,
    Sized,
    Steps,
    Tensorial,
    as_item,
    index_of,
    present,
    require_known_keys,
    scalar,
    value_of,
)
from .trace import current

SEQUENCES = (list, tuple, deque)


def is_open(items: Any) -> bool:
    return isinstance(items, SEQUENCES) and any(type(item) is Run for item in items)


def _item(item: Any) -> Any:
    t = current()
    item = present(t.adopt(item))
    if isinstance(item, np.generic):
        return Tensor(t.b.constant(item))
    if isinstance(item, tuple | list) and not is_open(item):
        return tuple(map(_item, item))
    return item.item_ if isinstance(item, Tensorial) else as_item(item)


def _user_item(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(_user_item, item))
    if isinstance(item, Number):
        return Scalar(item.value)
    return current().wrap(item) if isinstance(item, Tensor) else item


def as_one(items: Iterable[Any]) -> List:
    """Return a sequence that is not empty as arrays."""
    t, parts = current(), list(items)
    flow = t.flow
    if len(parts) == 1 and isinstance(parts[0], Run):
        return parts[0].items
    whole, rows = List(None, t.unique("list")), None
    for part in parts:
        if not isinstance(part, Run):
            item = _item(part)
            form_of(item)
            rows = flow.extended(rows, [item], whole) if rows else flow.rows([item], whole)
            continue
        more = flow.read(part.items)
        flow.share_items(whole, part.items)
        if rows:
            pairs = zip(rows.arrays, more.arrays, strict=True)
            more = Rows(more.form, tuple(t("join_arrays", *pair) for pair in pairs))
        rows = more
    assert rows
    whole.initial = rows
    return whole


def _gathered(items: Any) -> tuple[List, Rows]:
    """A list keeps the result, so that its array is not appended to twice, which would copy it."""
    whole = as_one(items)
    if is_open(items) and not isinstance(items, tuple) and len(items) > 1:
        _replace(items, whole)
    return whole, current().flow.read(whole)


def _replace(items: Any, whole: List) -> None:
    items.clear()
    items.append(Run(whole))


def _changed(items: Any, old: List, rows: Rows) -> List:
    whole = List(rows, old.name)
    current().flow.share_items(whole, old)
    _replace(items, whole)
    return whole


def without_the_oldest(arrays: Sequence[Value], limit: int) -> list[Value]:
    t = current()
    extra = t("sub", t("size", arrays[0]), limit)
    return t.b.loop(lambda _, *own: [True, *(t("erase", x, 0) for x in own)], arrays, trips=extra)


def trim(window: deque[Any]) -> None:
    """A deque counts a `Run` as one item, so it does not know when it is full."""
    if window.maxlen is not None:
        whole, rows = _gathered(window)
        arrays = without_the_oldest(rows.arrays, window.maxlen)
        _changed(window, whole, Rows(rows.form, tuple(arrays)))


def array_of(items: Any) -> Value:
    """Return a sequence of arrays or of numbers as one tensor array."""
    _, rows = _gathered(items)
    if isinstance(rows.form, tuple):
        raise NotConstant("a list of unknown length holds tuples; take them apart with zip(*items)")
    return rows.arrays[0]


def open_list(array: Value, form: Any = Tensor) -> list[Any]:
    return [Run(List(Rows(form, (array,)), current().unique("list")))]


def columns(run: Run) -> list[Any]:
    """Return `zip(*items)`."""
    flow = current().flow
    rows = flow.read(run.items)
    if not isinstance(rows.form, tuple) or len(rows.form) != len(rows.arrays):
        run.known()
    found = [open_list(array, form) for array, form in zip(rows.arrays, rows.form)]
    for (part,) in found:
        flow.share_items(part.items, run.items)
    return list(map(tuple, found))


def length_of(items: Any) -> Any:
    require_known_keys(items)
    return (
        scalar(current()("size", _gathered(items)[1].arrays[0])) if is_open(items) else len(items)
    )


def position_in(count: Any, index: Any) -> Value:
    """Return an index that counts from the end if it is negative as one that does not."""
    t, index = current(), value_of(index_of(index))
    if index.is_counter:
        return index
    return t("where", t("less", index, 0), t("add", index, value_of(count)), index)


def _read(whole: List, rows: Rows, position: Value) -> Any:
    t = current()
    values = (t("read", array, position) for array in rows.arrays)
    return _user_item(t.flow.item(rows.form, values, whole))


def item_at(items: Any, index: Any) -> Any:
    t = current()
    if isinstance(index, int):
        passed = list(items)[: index + 1] if index >= 0 else list(items)[index:]
        if not is_open(passed):
            return items[index]
    if not items:
        raise Raises(f"an empty sequence is indexed at {t.line}")
    if all(type(x) is type(items[0]) in (int, float, bool) for x in items):
        return scalar(t("take", t.b.constant(items), value_of(index_of(index)), axis=0, wrap=True))
    if not is_open(items) and not _are_alike(items):
        raise NotConstant(
            "a sequence is indexed at run time, so it must hold numbers, or arrays of one shape"
        )
    whole, rows = _gathered(items)
    return _read(whole, rows, position_in(scalar(t("size", rows.arrays[0])), index))


def _are_alike(items: Any) -> bool:
    """Otherwise a loop that is unrolled knows more of each shape."""
    flow = current().flow
    return len({tuple(x.type for x in flow.columns(_item(item))) for item in items}) == 1


def set_item(items: Any, index: Any, item: Any) -> None:
    t = current()
    whole, rows = _gathered(items)
    position = position_in(scalar(t("size", rows.arrays[0])), index)
    holder = List(None)
    rows = t.flow.with_item(rows, _item(item), holder, "write", position)
    t.flow.share_items(_changed(items, whole, rows), holder)


def pop(items: Any, index: Any = -1) -> Any:
    if index == -1 and not isinstance(items[-1], Run):
        return items.pop()
    t = current()
    whole, rows = _gathered(items)
    position = position_in(scalar(t("size", rows.arrays[0])), index)
    item = _read(whole, rows, position)
    _changed(items, whole, Rows(rows.form, tuple(t("erase", x, position) for x in rows.arrays)))
    return item


def counted(start: Any, stop: Any, step: Any) -> Steps:
    """Return `range(start, stop, step)`."""
    t = current()
    t.flow.require(value_of(step != 0), f"a range's step is 0 at {t.line}")
    count = stop - start if isinstance(step, int) and step == 1 else -((start - stop) // step)
    return Steps(scalar(t("maximum", value_of(count), 0)), lambda k: start + k * step, (range,))


def sliced(steps: Steps, part: slice) -> Steps:
    t, count = current(), steps.count
    step = 1 if part.step is None else int(index_of(part.step))
    low, high = (0, count) if step > 0 else (-1, count - 1)

    def bound(given: Any, default: Any) -> Any:
        if given is None:
            return default
        return scalar(t.clamp(position_in(count, given), value_of(low), value_of(high)))

    first, last = (low, high) if step > 0 else (high, low)
    places = counted(bound(part.start, first), bound(part.stop, last), step)
    return Steps(places.count, lambda k: steps.item(places.item(k)))


def steps_of(items: Any) -> Steps | None:
    """Return None for what only Python can iterate over."""
    items = present(current().adopt(items))
    require_known_keys(items)
    if isinstance(items, Steps):
        return items
    if isinstance(items, Sized):
        return items.steps()
    if isinstance(items, range):
        return Steps(len(items), lambda k: items.start + k * items.step)
    if not is_open(items):
        return None
    whole, rows = _gathered(items)
    count = scalar(current()("size", rows.arrays[0]))
    return Steps(count, lambda k: _read(whole, rows, value_of(k)))


def indexable(items: Any) -> Steps | None:
    """As `steps_of`, but also for a plain list, which a loop can then try to count through."""
    if type(items) in (list, tuple) and not is_open(items):
        read: Callable[[Any], Any] = lambda k: item_at(items, k)  # noqa: E731
        return Steps(len(items), read)
    return steps_of(items)
