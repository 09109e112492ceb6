"""Ops that act on each element, broadcasting their operands."""

from __future__ import annotations

import math
import operator
from functools import partial

import numpy as np

from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.folds import check_all
from ...loops.indices import as_data
from ...loops.tensors import Tensor, astype, widened
from ...loops.views import mapped
from ..context import Context
from ..form import Forms
from ..items import AnyTensor, elements, with_elements
from . import complexes, scalars
from .scalars import Function, instruction, library, of_floats, rounding, routine

form = Forms()

_IN_LIBM = (
    "exp2 log2 log10 sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh arctan2 "
    "erfc lgamma"
)
_ROUTINES = "exp expm1 log log1p tanh hypot sigmoid softplus"
_INSTRUCTIONS = "sqrt minimum maximum copysign less less_equal and or"
_FOR_ANY_NUMBER: dict[str, Function] = {
    **{x: instruction(x) for x in ("abs", "neg", "add", "sub", "mul", "div", "equal", "not_equal")},
    "square": lambda x: x * x,
    "reciprocal": scalars.reciprocal,
    "not": lambda x: e.equal(x, 0),
}
_FOR_REALS: dict[str, Function] = {
    **{name: library(name.replace("arc", "a")) for name in _IN_LIBM.split()},
    **{name: routine(name) for name in _ROUTINES.split()},
    **{name: instruction(name) for name in _INSTRUCTIONS.split()},
    **{name: rounding(name) for name in ("floor", "ceil", "trunc", "rint")},
    **{f"bitwise_{name}": instruction(name) for name in ("and", "or", "xor")},
    **{f"{side}_shift": scalars.shift(f"shift_{side}") for side in ("left", "right")},
    "sign": scalars.sign,
    "fmod": scalars.fmod,
    "erf": scalars.erf,
    "floor_div": scalars.floor_div,
    "trunc_div": scalars.trunc_div,
    "mod": scalars.mod,
    "pow": scalars.power,
    "complex": e.pair,
    "invert": lambda x: x ^ e.cast(-1, x.dtype),
    "conj": lambda x: x,
    "real": lambda x: x,
    "imag": lambda x: e.cast(0, x.dtype),
    "angle": lambda x: e.library("atan2", 0, e.cast(x, float)),
    "isnan": of_floats(lambda x: e.not_(e.equal(x, x)), False),
    "isinf": of_floats(lambda x: e.equal(abs(x), math.inf), False),
    "isfinite": of_floats(lambda x: abs(x) < math.inf, True),
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
# What must hold of the last operand's integers, and the error if it does not.
_NONZERO: tuple[Function, str] = (lambda y: e.not_(e.equal(y, 0)), "integer division by zero")
_CHECKS = dict.fromkeys(("floor_div", "trunc_div", "mod"), _NONZERO) | {
    "pow": (lambda y: y >= 0, "Integers to negative integer powers are not allowed")
}


def _elementwise(name: str, real: Function, n: Context, *operands: Tensor) -> Tensor:
    kind = operands[0].dtype.kind
    if name in _CHECKS and kind in "iu":
        holds, message = _CHECKS[name]
        check_all(n, mapped(n, holds, operands[-1]), "model", message)
    function = complexes.FUNCTIONS.get(name, real) if kind == "c" else real
    result = mapped(n, lambda *items: as_data(function(*items)), *map(widened, operands))
    return astype(result, n.node.output.dtype)


for _name, _function in (_FOR_ANY_NUMBER | _FOR_REALS).items():
    _is_real = _name in _FOR_REALS and _name not in complexes.FUNCTIONS
    form(_name, real_only=_is_real)(partial(_elementwise, _name, _function))


@form("where")
def _where(n: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return mapped(n, e.where, condition, x, y)


@form("cast", any_rank=True)
def _cast(_n: Builder, x: AnyTensor, *, dtype: np.dtype) -> AnyTensor:
    return with_elements(x, astype(elements(x), dtype))
