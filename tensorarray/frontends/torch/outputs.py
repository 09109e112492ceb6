"""Flattens what a method returns into tensors and arrays.

Tuples and dicts are taken apart and None is dropped. A list of tensors or numbers is an array, and
so is a value that is None on some paths only: it has no element or one.
"""

from __future__ import annotations

from typing import Any

from ...base.dtypes import FLOAT32
from ...base.errors import ModelError
from ...deploy.ports import unknown_name
from ...graph.ir import Value
from ..imperative.flow import Flow, Variables
from ..imperative.values import Choice, Dict, List, Number, Raw, Rows, Tensor, View
from ..request import Request
from ..unsupported import Unsupported
from .stand_ins import NUMBERS


def flatten(flow: Flow, item: Any, type_: Any, key: str = "") -> Variables:
    """Return a pair (dict key or "", `Raw`) for each output."""
    kind = type_.kind()
    if isinstance(item, Choice):
        if None in item.options:
            return _optional(flow, item, type_, key)
        options = item.options
        return flow.switch(item.tag, len(options), lambda i: flatten(flow, options[i], type_, key))
    if item is None:
        return ()
    if kind == "OptionalType":
        return flatten(flow, item, type_.getElementType(), key)
    if isinstance(item, Tensor | View):
        return ((key, Raw(flow.read(item))),)
    if isinstance(item, Number | Raw | int | float):
        return ((key, Raw(flow.scalar(item))),)
    if isinstance(item, tuple) and kind == "TupleType":
        return _all(flow, item, type_.elements(), key)
    if isinstance(item, Dict) and kind == "DictType":
        inner = type_.getValueType()
        pairs = ((f"{key}.{name}".lstrip("."), x) for name, x in flow.read(item))
        return tuple(pair for name, x in pairs for pair in flatten(flow, x, inner, name))
    if isinstance(item, List) and kind == "ListType":
        return _list(flow, item, type_.getElementType(), key)
    raise Unsupported(f"it returns a {type_.annotation_str}")


def _all(flow: Flow, items: Any, types: Any, key: str) -> Variables:
    parts = enumerate(zip(items, types))
    return tuple(x for i, part in parts for x in flatten(flow, *part, key and f"{key}.{i}"))


def _list(flow: Flow, item: List, inner: Any, key: str) -> Variables:
    contents = flow.read(item)
    if isinstance(contents, Rows):
        return tuple((key and f"{key}.{i}" if contents.arrays[1:] else key, Raw(array))
                     for i, array in enumerate(contents.arrays))  # fmt: skip
    if inner.kind() != "TensorType" and inner.kind() not in NUMBERS:
        return _all(flow, contents, [inner] * len(contents), key)
    values = [raw.value for _, raw in _all(flow, contents, [inner] * len(contents), "")]
    if len({value.dtype for value in values}) > 1:
        return _all(flow, contents, [inner] * len(contents), key)
    with flow.b.at(item.name or flow.b.origin):
        dtype = values[0].dtype if values else NUMBERS.get(inner.kind(), FLOAT32)
        array = flow.b("new_array", 0, dtype=dtype)
    for value in values:
        array = flow.b("append", array, value)
    return ((key, Raw(array)),)


def _optional(flow: Flow, item: Choice, type_: Any, key: str) -> Variables:
    b, some = flow.b, next(option for option in item.options if option is not None)
    filled = Choice(item.tag, tuple(some if x is None else x for x in item.options))
    present = b("not_equal", item.tag, item.options.index(None))
    results = []
    for position, (name, raw) in enumerate(flatten(flow, filled, type_, key)):
        if raw.value.is_array:
            raise Unsupported("it returns a list on some paths and None on others")
        with b.at(f"{b.origin}.{position}"):
            empty = b("new_array", 0, dtype=raw.value.dtype)
        full = b("append", empty, raw.value)
        (array,) = b.branch(present, lambda x=full: [x], lambda x=empty: [x])  # type: ignore[misc]
        results.append((name, Raw(array)))
    return tuple(results)


def output_names(keys: list[str]) -> list[str]:
    names = [key or f"output_{position}" for position, key in enumerate(keys)]
    return names if len(set(names)) == len(names) else output_names([""] * len(keys))


def picked(results: dict[str, Any], request: Request) -> dict[str, Any]:
    """Return the outputs that were asked for. The user picks some by name, or names them all."""
    own, asked = list(results), request.outputs
    if not own:
        raise ModelError("the method returns nothing")
    if asked is None or set(asked) <= set(own):
        return {name: results[name] for name in asked or own}
    if len(asked) == len(own):
        return dict(zip(asked, results.values()))
    error = unknown_name("output", next(name for name in asked if name not in own), own)
    raise ModelError(f"{error} To rename them, give {len(own)} names, not {len(asked)}.")


def named(pairs: Any) -> dict[str, Value]:
    if not isinstance(pairs, tuple) or not all(
        isinstance(key, str) and isinstance(raw, Raw) for key, raw in pairs
    ):
        raise Unsupported("the number or the dtypes of its results depend on the path taken")
    return dict(zip(output_names([key for key, _ in pairs]), (raw.value for _, raw in pairs)))
