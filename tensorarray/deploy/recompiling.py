"""A stored model may need the compiler, which lies above this layer and is slow to import."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .program import Program

# Gives a program machine code for this CPU. The package sets it to `loading.recompiled`.
compiler: Callable[[Program], Program]
