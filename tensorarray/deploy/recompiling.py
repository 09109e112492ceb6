"""A stored model may need the compiler, which lies above this layer and is slow to import."""

from collections.abc import Callable
from typing import Any

# From a `Model`, and whether it is replaceable, to one with machine code. The package sets it.
compiler: Callable[[Any, bool], Any]
