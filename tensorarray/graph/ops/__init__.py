"""The op set. Each family lists its ops, with shape rule and emitted code side by side."""

from ..ir import Op
from . import (
    arrays,
    elementwise,
    images,
    indexing,
    layout,
    linalg,
    reductions,
    sampling,
    searching,
    sizes,
    special,
    strings,
    windows,
)

_FAMILIES = (
    special,
    elementwise,
    sizes,
    layout,
    indexing,
    reductions,
    linalg,
    arrays,
    windows,
    images,
    sampling,
    searching,
    strings,
)
OPS: dict[str, Op] = {op.name: op for family in _FAMILIES for op in family.OPS}
