"""A stored model may need the compiler, which lies above this layer and is slow to import."""

from collections.abc import Callable
from typing import Any

compiler: Callable[[Any], Any]  # From a `Model` to one with machine code. The package sets it.
