"""All that rewritten code calls. With no stand-in involved, each does just what Python does."""

from __future__ import annotations

import sys
from types import CellType
from typing import Any

from ...base.errors import ModelError
from ..imperative.values import View
from ..unsupported import Unsupported
from .access import Attributes, Items, Update, attribute, unpacked
from .calls import call, spread
from .comprehensions import as_dict, collect, emit, fill, generate
from .control import (
    Jump,
    both,
    branch,
    choose,
    either,
    negation,
    raise_if,
    raised,
    returned,
    truth,
    unless_left,
)
from .loops import for_each, loop_ended, repeat
from .operators import compare, operate
from .stand_ins import Scalar, Tensorial, holds_stand_ins, known

__all__ = [
    "Attributes",
    "Items",
    "Jump",
    "Update",
    "as_dict",
    "attribute",
    "bind",
    "both",
    "branch",
    "call",
    "caught",
    "choose",
    "collect",
    "compare",
    "decided",
    "either",
    "emit",
    "fill",
    "for_each",
    "generate",
    "loop_ended",
    "named",
    "negation",
    "operate",
    "raise_if",
    "raised",
    "repeat",
    "returned",
    "spread",
    "truth",
    "unless_left",
    "unpacked",
]


def bind(variable: Any, value: Any) -> Any:
    """Assign with `:=` to the variable that this function would read."""
    if not variable.__closure__:
        raise Unsupported("`:=` assigns to a global, or stands in a lambda")
    cell: CellType = variable.__closure__[0]
    cell.cell_contents = value
    return value


def named(value: Any, name: str) -> Any:
    if isinstance(value, Scalar | Tensorial):
        item = value.value if isinstance(value, Scalar) else value.item_
        first = item.first[1] if isinstance(item, View) else getattr(item, "initial", item)
        first.name = first.name or name
    return value


def decided(subject: Any) -> Any:
    return known(subject) if holds_stand_ins(subject) else subject


def caught() -> None:
    """Keep an `except` clause from taking a refusal for an error of the user's code."""
    if isinstance(error := sys.exception(), ModelError):
        raise error
