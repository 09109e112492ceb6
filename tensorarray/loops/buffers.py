"""The kinds of memory that loops read and write."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base.dtypes import INT64
from ..kernels.frames import Frame
from .expressions import Buffer, Scalar, Term, load


@dataclass(eq=False)
class Scratch(Buffer):
    """The call's own, placed by the buffer plan."""

    moves: bool = False  # Whether it grows, or trades its memory with another.


@dataclass(eq=False)
class Prepared(Buffer):
    """Filled once, as the model is opened."""


@dataclass(eq=False)
class Constant(Buffer):
    contents: np.ndarray


@dataclass(eq=False)
class Weight(Buffer):
    """A replaceable one. It is the same at every call until then, but its contents are unknown."""

    number: int  # In the table of constants, which starts with these.


@dataclass(eq=False)
class Borrowed(Buffer):
    """Another's, such as an input."""

    address: Scalar
    within: Buffer | None = None  # One that it may lie in, which must last as long as it is used.


@dataclass(eq=False)
class FramePart(Buffer):
    name: str


@dataclass(eq=False)
class Parameter(Buffer):
    """A template's. Those with one `owner` point into one buffer, and so may overlap."""

    owner: int


HEADER, PORTS, HANDLES = (FramePart(name, depth=0) for name in ("header", "ports", "handles"))
UNDO_LOG = Buffer(depth=0)  # The one whose `Slot` is in the frame's header.


def header_word(name: str) -> Term:
    """Return a field of the call's `Frame`, to read or to store to."""
    return load(HEADER, Frame.offsets[name], INT64)
