"""The array as a numba type. Importing this registers it, and compiles nothing."""

from pathlib import Path

from ...kernels.internals import guard_cached_code
from ...kernels.prebuilt import source_digest
from . import (  # noqa: F401
    changes,
    fields,
    filing,
    functions,
    iteration,
    measuring,
    methods,
    parallel,
    ragged,
    readonly,
    reads,
    rewrites,
    scanning,
    searching,
)

_ARRAY = Path(__file__).parents[1]
guard_cached_code(lambda: source_digest(_ARRAY, _ARRAY / "storage", _ARRAY / "njit"))
