"""An optional is a flag beside a value. One that is sure to be full is just its value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...graph.builder import Builder
from ...graph.ir import Value
from ...graph.types import ArrayType, TensorType, Type


@dataclass(frozen=True, eq=False)
class Maybe:
    present: Value
    value: Value  # Anything of the right type where `present` is false.


Item: TypeAlias = Value | Maybe


def nothing(b: Builder, type_: Type) -> Maybe:
    if isinstance(type_, ArrayType):
        return Maybe(b.constant(False), b("new_array", 0, dtype=type_.dtype))
    zero = b.constant(b"" if type_.dtype.hasobject else 0, type_.dtype)
    dims = b.shape_of_dims([dim or 0 for dim in type_.shape or ()])
    return Maybe(b.constant(False), b("fill", dims, zero))


def optional_input(b: Builder, name: str, type_: TensorType) -> Maybe:
    """Add an input that may be None. It arrives as an array of no element or one."""
    given = b.input(name, ArrayType(type_.dtype, type_.shape, None))
    with b.at(name):
        present = b("greater", b("size", given), 0)
        (value,) = b.branch(present, lambda: [b("read", given, 0)], lambda: [None])
    return Maybe(present, value)


def is_nothing(item: Item) -> bool:
    return isinstance(item, Maybe) and item.present.as_dim == 0


def held(item: Item) -> Value:
    """Return the value of an item, without asking whether it is there."""
    return item.value if isinstance(item, Maybe) else item


def unwrap(b: Builder, item: Item, what: str = "an optional") -> Value:
    if isinstance(item, Maybe):
        b("assert", item.present, message=f"{what} is empty, but its value is needed")
    return held(item)


def flatten(b: Builder, items: Iterable[Item]) -> list[Value]:
    """Return a flag and a value for each item. Loops and branches drop flags that never change."""
    pairs = ((x.present if isinstance(x, Maybe) else b.constant(True), held(x)) for x in items)
    return [value for pair in pairs for value in pair]


def unflatten(values: Sequence[Value]) -> list[Item]:
    pairs = zip(values[::2], values[1::2], strict=True)
    return [
        x if flag.made_by("constant") and flag.constant else Maybe(flag, x) for flag, x in pairs
    ]
