"""Notes each time that a function asks whether free dims are equal, and JAX cannot know.

JAX answers that they are not, and that any free size is true. The trace then holds only where
that is so, and the other case needs a trace of its own.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Real
from typing import Any
from unittest import mock

from jax import export
from jax.errors import InconclusiveDimensionOperation

from ...base.errors import ModelError

Equality = tuple[str, str]  # In the form that JAX takes as a constraint: one term on the left.
_LOOK_UP_OPS = ("CONTAINS_OP", "BINARY_SUBSCR")
_LOOK_UP_METHODS = ("get", "pop", "setdefault", "__contains__", "__getitem__")


@contextmanager
def equalities_denied() -> Iterator[dict[Equality, None]]:
    """Yield those that the function relied on being false. JAX's own code is right either way."""
    kind: Any = type(export.symbolic_shape("size")[0])
    equal, hashed, denied = kind.__eq__, kind.__hash__, dict[Equality, None]()

    def is_equal(left: Any, right: Any) -> bool:
        if equal(left, right):
            return True
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name in ("__ne__", "_size_is_true"):
            frame = frame.f_back
        if _is_own(frame) and (equality := _open_equality(left, right)):
            denied[equality] = None
        return False

    def _size_is_true(size: Any) -> bool:
        return not is_equal(size, 0)

    def hash_of(size: Any) -> int:
        frame = sys._getframe(1)
        if _is_own(frame) and _is_looking_up(frame):
            raise ModelError("it looks a free dim up in a set or a dict")
        return hashed(size)

    with (
        mock.patch.multiple(kind, __eq__=is_equal, __hash__=hash_of),
        mock.patch.object(kind, "__bool__", _size_is_true, create=True),
    ):
        yield denied


def _is_own(frame: Any) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package not in ("jax", "jaxlib", "tensorarray")


def _is_looking_up(frame: Any) -> bool:
    """Other calls hash a dim too, as JAX's own caches do, and there a miss changes nothing."""
    *earlier, last = (x for x in dis.get_instructions(frame.f_code) if x.offset <= frame.f_lasti)
    if last.opname in _LOOK_UP_OPS or last.argrepr == "[]":  # A subscript, from Python 3.14.
        return True
    loads = (x for x in reversed(earlier) if x.opname in ("LOAD_METHOD", "LOAD_ATTR"))
    callee = next((x for x in loads if _start(x) == _start(last)), None)
    return "CALL" in last.opname and callee is not None and callee.argval in _LOOK_UP_METHODS


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    """A call starts at the same place in the source as the method that it calls."""
    place = instruction.positions
    return place and (place.lineno, place.col_offset)


def _open_equality(size: Any, other: Any) -> Equality | None:
    """Return `size == other`, unless it can never hold."""
    if export.is_symbolic_dim(other):
        if other.scope is not size.scope:
            return None
    elif isinstance(other, Real) and float(other).is_integer():
        other = int(float(other))
    else:
        return None
    gap = size - other
    for sign in (1, -1):
        with suppress(InconclusiveDimensionOperation):
            if sign * gap >= 1:
                return None
    term, factor = gap._leading_term
    left = gap._from_term(term, abs(factor), gap.scope)
    return str(left), str(left - gap if factor > 0 else left + gap)
