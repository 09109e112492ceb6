"""Functions that are rewritten just as the user's are, so that their loops become the graph's.

The standard ones of these names are written in C, or keep their results in real memory.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...array.scanning import UNEVEN
from ...array.tensor_array import TensorArray
from ...base.errors import ShapeError
from ..unsupported import Unsupported
from .stand_ins import Note

_NOTHING: Any = object()


def total(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def extreme(is_largest: bool, *items: Any, key: Any = None, default: Any = _NOTHING) -> Any:
    best: Any = None
    score: Any = None
    for item in items[0] if len(items) == 1 else items:
        own = item if key is None else key(item)
        if score is None or (own > score if is_largest else own < score):
            best, score = item, own
    if best is None:
        if default is _NOTHING:
            raise ValueError("the sequence is empty")
        return default
    return best


def mapped(function: Any, *sequences: Any) -> Any:
    return (function(*items) for items in zip(*sequences))


def reduced(function: Any, items: Any, initial: Any = None) -> Any:
    for item in items:
        initial = item if initial is None else function(initial, item)
    return initial


def scan(f: Any, init: Any, xs: Any, *, reverse: bool = False) -> tuple[Any, Any]:
    count, carry, rows, form = _step_count(xs), init, [], Note()
    for step in range(count):
        carry, y = f(carry, _step_of(xs, count - 1 - step if reverse else step))
        leaves = _leaves(y)
        if leaves:
            rows.append(leaves)
        form.keep(_outline(y))
    if not form.read():
        return carry, None
    stacked = [np.array(column) for column in zip(*rows)]
    return carry, _filled(form.read(), [x[::-1] for x in stacked] if reverse else stacked)


def _step_count(xs: Any) -> Any:
    if not isinstance(xs, tuple):
        return len(xs)
    first = _step_count(xs[0])
    for x in xs[1:]:
        if _step_count(x) != first:
            raise ShapeError(UNEVEN.partition(",")[0])
    return first


def _like(model: Any, parts: list[Any]) -> Any:
    return type(model)(*parts) if hasattr(model, "_make") else tuple(parts)


def _step_of(xs: Any, step: Any) -> Any:
    return _like(xs, [_step_of(x, step) for x in xs]) if isinstance(xs, tuple) else xs[step]


def _leaves(y: Any) -> tuple[Any, ...]:
    if isinstance(y, tuple):
        return tuple([leaf for part in y for leaf in _leaves(part)])
    return () if y is None else (np.array(y),)


def _outline(y: Any) -> Any:
    if isinstance(y, tuple):
        return _like(y, [_outline(x) for x in y])
    return None if y is None else "array"


def _filled(outline: Any, leaves: list[Any]) -> Any:
    if isinstance(outline, tuple):
        return _like(outline, [_filled(part, leaves) for part in outline])
    return leaves.pop(0) if outline else None


def map_fn(f: Any, xs: Any) -> TensorArray:
    results = TensorArray(infer_shape=False)
    for x in xs:
        results = results.append(f(x))
    return results


def from_arrays(arrays: Any) -> TensorArray:
    return TensorArray(infer_shape=False).extend(arrays)


# Methods of `TensorArray`.


def extend(array: Any, values: Any, name: str | None = None) -> Any:
    for value in values:
        array = array.append(value)
    return array


def selected(array: Any, places: Any) -> Any:
    result = array.emptied()
    for place in places:
        result = result.append(array[place])
    return result


def count(array: Any) -> Any:
    total = 0
    for element in array:
        total += element.size
    return total


def holds(array: Any, wanted: Any) -> Any:
    found = False
    for element in array:
        if np.ndim(wanted) == 0:
            found = found or bool(np.any(element == wanted))
        elif np.ndim(wanted) == element.ndim and np.shape(wanted) == element.shape:
            found = found or bool(np.all(element == wanted))
    return found


def lengths(array: Any) -> Any:
    result = np.zeros(len(array), np.int64)
    for place, element in enumerate(array):
        result[place] = len(element)
    return result


def offsets(array: Any) -> Any:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(array.lengths())])


def pad(array: Any, value: Any = 0, *, shape: Any = None, side: str = "right") -> Any:
    largest = np.zeros(len(array.element_shape), np.int64)
    for element in array:
        largest = np.maximum(largest, np.array(element.shape))
    wanted = [None] * len(largest) if shape is None else shape
    dims = [most if own is None else own for own, most in zip(wanted, largest)]
    if any(most > own for most, own in zip(largest, dims)):
        raise ShapeError("pad: an element is larger than the shape")
    result = np.full((len(array), *dims), value, array.dtype)
    for place, element in enumerate(array):
        pairs = zip(element.shape, dims)
        parts: Any = [
            slice(own) if side == "right" else slice(dim - own, dim) for own, dim in pairs
        ]
        result[(place, *parts)] = element
    return result


# Functions that are only used where a stand-in is among the arguments.


def accumulated(items: Any, func: Any = None, *, initial: Any = None) -> list[Any]:
    found = [] if initial is None else [initial]
    for item in items:
        if initial is None:
            initial = item
        else:
            initial = initial + item if func is None else func(initial, item)
        found.append(initial)
    return found


def in_order(items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(items)
    keys = np.array([item if key is None else key(item) for item in items])
    if keys.ndim != 1:
        raise Unsupported("`sorted` needs keys that are numbers, where they depend on the inputs")
    order = len(keys) - 1 - np.argsort(keys[::-1])[::-1] if reverse else np.argsort(keys)
    return [items[place] for place in order]


def looked_up(entries: Any, wanted: Any, position: int = 0) -> Any:
    if position == len(entries):
        raise KeyError("the dict has no such key")
    key, value = entries[position]
    return value if wanted == key else looked_up(entries, wanted, position + 1)


def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(arr, axis, -1)
    found = np.array([func1d(row, *args, **kwargs) for row in rows.reshape(-1, rows.shape[-1])])
    found, own = found.reshape(*rows.shape[:-1], *found.shape[1:]), found.ndim - 1
    return np.moveaxis(found, list(range(-own, 0)), [axis % arr.ndim + k for k in range(own)])
