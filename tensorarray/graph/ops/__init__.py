"""The op set. Each family lists its ops, with shape rule and emitted code side by side."""

from ..ir import Op
from . import arrays, elementwise, indexing, layout, linalg, reductions, sizes, special

_FAMILIES = (special, elementwise, sizes, layout, indexing, reductions, linalg, arrays)
OPS: dict[str, Op] = {op.name: op for family in _FAMILIES for op in family.OPS}
