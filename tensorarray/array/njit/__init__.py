"""The array as a numba type. Importing this registers it, and compiles nothing."""

from pathlib import Path

from ...kernels.internals import guard_cached_code
from ...kernels.prebuilt import source_digest
from . import changes, functions, iteration, methods, ragged, readonly, reads, rewrites, scanning  # noqa: F401

_ARRAY = Path(__file__).parents[1]
guard_cached_code(lambda: source_digest(_ARRAY, _ARRAY / "storage", _ARRAY / "njit"))
