"""The table of NumPy's functions that have a translation."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...imperative.values import NotConstant
from ...unsupported import Unsupported
from ..stand_ins import known
from ..trace import current

F = TypeVar("F", bound=Callable[..., Any])


class Entry(NamedTuple):
    name: str
    translate: Callable[..., Any]
    always: bool  # Also on constants, since it gives a view, or makes or changes an array.


ENTRIES: dict[str, Entry] = {}


def function(names: str, *, always: bool = False) -> Callable[[F], F]:
    """Enter a translation under names such as `sum` or `linalg.inv`. It has NumPy's parameters."""

    def enter(translate: F) -> F:
        ENTRIES.update({name: Entry(name, translate, always) for name in names.split()})
        return translate

    return enter


def real(name: str) -> Any:
    found: Any = np
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


_signature = cache(inspect.signature)


def run(entry: Entry, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy itself works on constants, and so does any call with arguments that we lack."""
    out = kwargs.pop("out", None)
    if out is not None:
        (out,) = out if isinstance(out, tuple) else [out]
        current().adopt(out)[...] = run(entry, *args, **kwargs)
        return out
    try:
        _signature(entry.translate).bind(*args, **kwargs)
        problem = None
    except TypeError as error:
        problem = str(error)
    if (problem or not entry.always) and not entry.name.startswith("random"):
        try:
            constants = known(args), known(kwargs)
        except NotConstant:
            pass
        else:
            return adopted(real(entry.name)(*constants[0], **constants[1]))
    if problem:
        raise Unsupported(f"np.{entry.name} is not supported with these arguments: {problem}")
    return entry.translate(*args, **kwargs)


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return run(ENTRIES[name], *args, **kwargs)


def adopted(result: Any) -> Any:
    if type(result) in (tuple, list):
        return type(result)(map(adopted, result))
    return current().adopt(result)
