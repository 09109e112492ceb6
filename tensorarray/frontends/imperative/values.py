"""What a variable holds while its code is translated.

None, numbers, strings and tuples that are known stand for themselves. The rest is here.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...graph.ir import Block, Value
from ..unsupported import UnknownRank, Unsupported

_SERIALS = itertools.count()
UNDEFINED: Any = type("Undefined", (), {})()  # On a path where nothing reads it.


def next_serial() -> int:
    return next(_SERIALS)


@dataclass(frozen=True)
class Number:
    """An int, float or bool that is known only at run time."""

    value: Value


@dataclass(frozen=True)
class Raw:
    """A graph value that no op may read: an output, or what an unsupported op gave."""

    value: Value


@dataclass(eq=False)
class Place:
    """Something that can change in place. `Memory` knows what it holds now."""

    initial: Any
    name: str = ""
    lasting: bool = False  # Belongs to the module, and so outlives a call.
    aliases: set[Place] = field(default_factory=set, repr=False)  # May share memory with it.
    serial: int = field(default_factory=next_serial)


class Tensor(Place):
    """Holds a `Value`."""


class List(Place):
    """Holds a tuple of its items, or `Rows` if their number is not known."""


class GuessedList(List):
    """An input whose length is the least that the model needs."""


class Dict(Place):
    """Holds a tuple of pairs, whose keys are known. An object that the model makes is one too."""


@dataclass(eq=False)
class View:
    """A tensor that is `read(base)`. `write(base, new)` gives the base after a change to it."""

    base: Tensor | View
    read: Callable[[Value], Value]
    write: Callable[[Value, Value], Value] | None
    first: tuple[Value, Value]  # The base and the view as they were at first.
    block: Block  # Where it was made.


@dataclass(eq=False)
class Object:
    """A module, or an instance of a scripted class that a module holds."""

    name: str = ""
    source: Any = None
    attributes: dict[str, Place] = field(default_factory=dict)


@dataclass(frozen=True)
class Rows:
    """A list as arrays. `form` is Tensor, Number, List or a tuple of these: an array each."""

    form: Any
    arrays: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Choice:
    """`options[tag]`, for options that no one type covers: None and a tensor, or two ranks."""

    tag: Value
    options: tuple[Any, ...]


@dataclass(frozen=True)
class Stale:
    """Replaces contents that the in-place op `kind` may have changed through an alias."""

    kind: str


class NotConstant(Unsupported):
    """Something that must be known is not. Unrolling a loop may help."""


class Raises(Exception):
    """The source raises an error on this path."""


class DTypeNeeded(Unsupported):
    """An op needs `value` to have another dtype."""

    def __init__(self, value: Value, dtype: np.dtype) -> None:
        super().__init__(f"it needs {dtype}, but is given {value.dtype}")
        self.value, self.dtype = value, dtype


# TorchScript declares little of its inputs, so another guess at them may mend one of these.
WRONG_GUESS = (UnknownRank, DTypeNeeded)


class LengthNeeded(Exception):
    """An input that is a list of lists has more items than was guessed."""

    def __init__(self, name: str, length: int) -> None:
        self.name, self.length = name, length


def number(value: Value) -> Any:
    """Return a scalar as a number, which is a plain one if it is known."""
    return Number(value) if value.constant is None else np.asarray(value.constant).item()


def root(tensor: Any) -> Any:
    while isinstance(tensor, View):
        tensor = tensor.base
    return tensor


def leaves(item: Any) -> Iterator[Any]:
    """Yield what nested tuples hold."""
    if isinstance(item, tuple):
        for part in item:
            yield from leaves(part)
    else:
        yield item


def known(item: Any, what: str = "an argument") -> Any:
    """Return an argument that must not depend on the inputs."""
    parts = leaves(tuple(item) if isinstance(item, list) else item)
    if any(isinstance(part, Number | Value | Rows | Place | View) for part in parts):
        raise NotConstant(f"{what} is known only at run time")
    return item
