"""What the compiled parts of generated code call.

Converted folders rely on these names, so each keeps its behaviour in every later release. They
trust their caller: the generated code checks every shape and index first.
"""

from ...kernels.lanes import (
    absolute,
    cast,
    ceil,
    exp,
    floor,
    lanes,
    maximum,
    minimum,
    rint,
    sigmoid,
    sqrt,
    tanh,
    trunc,
    where,
)
from . import holes  # noqa: F401
from .regions import region
from .tensors import empty, locate, matmul, pack, reduce, reshaped, scan, span, top_k, uniform

__all__ = [
    "absolute",
    "cast",
    "ceil",
    "empty",
    "exp",
    "floor",
    "lanes",
    "locate",
    "matmul",
    "maximum",
    "minimum",
    "pack",
    "reduce",
    "region",
    "reshaped",
    "rint",
    "scan",
    "sigmoid",
    "span",
    "sqrt",
    "tanh",
    "top_k",
    "trunc",
    "uniform",
    "where",
]
