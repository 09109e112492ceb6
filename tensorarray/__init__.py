"""A fast tensor array for Python and numba, and a converter for models with loops."""

import importlib
from typing import TYPE_CHECKING, Any

from . import relay
from .array.functions import (
    concat,
    from_arrays,
    from_arrow,
    from_file,
    get_data,
    split,
    stack,
    unstack,
)
from .array.scanning import map_fn, scan
from .array.tensor_array import TensorArray
from .base.errors import (
    DroppedWriteWarning,
    DTypeError,
    FileError,
    ModelError,
    OutOfRangeError,
    ShapeError,
    TensorArrayError,
)
from .base.importing import when_imported as _when_imported
from .base.version import __version__
from .deploy import recompiling as _recompiling

if TYPE_CHECKING:
    from .api import convert, export, fix, inspect
    from .deploy.model import Model
    from .deploy.program import Program
    from .loading import compile, load

# The converter is imported on use, so that the array alone starts quickly.
_HOMES = {"Model": ".deploy.model", "compile": ".loading", "load": ".loading"}
_HOMES |= dict.fromkeys(("convert", "export", "fix", "inspect"), ".api")


def _teach_numba() -> None:
    """Describe the array to numba, and models once they are in use. This compiles nothing."""
    importlib.import_module(".array.njit", __name__)
    models = f"{__name__}.deploy.model"
    _when_imported(models, lambda: importlib.import_module(".deploy.njit", __name__))


def _recompiled(program: "Program") -> "Program":
    from .loading import recompiled

    return recompiled(program)


_when_imported("numba", _teach_numba)
_recompiling.compiler = _recompiled

__all__ = [
    "DTypeError",
    "DroppedWriteWarning",
    "FileError",
    "Model",
    "ModelError",
    "OutOfRangeError",
    "ShapeError",
    "TensorArray",
    "TensorArrayError",
    "__version__",
    "compile",
    "concat",
    "convert",
    "export",
    "fix",
    "from_arrays",
    "from_arrow",
    "from_file",
    "get_data",
    "inspect",
    "load",
    "map_fn",
    "relay",
    "scan",
    "split",
    "stack",
    "unstack",
]


def _from_its_home(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # A checker would take any name for one that this gives.
    __getattr__ = _from_its_home


def __dir__() -> list[str]:
    return __all__
