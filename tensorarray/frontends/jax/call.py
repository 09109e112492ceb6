"""What the translation of a JAX primitive is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ...base.dtypes import is_half
from ...graph.builder import Builder
from ...graph.ir import Value
from .. import call
from ..unsupported import Unsupported
from .sizes import Sizes


def is_key(aval: Any) -> bool:
    return jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)


def stored(aval: Any) -> tuple[np.dtype, tuple[Any, ...]]:
    """Return the dtype and the dims that hold a JAX value. A random key is held as its words."""
    if not hasattr(aval, "dtype"):
        raise Unsupported(f"a value of type {aval}")
    if is_key(aval):
        aval = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(aval.shape, aval.dtype))
    dtype = np.dtype(aval.dtype)
    if not (is_half(dtype) or (dtype.kind in "biufc" and dtype.type.__module__ == "numpy")):
        raise Unsupported(f"the dtype {dtype}")
    return dtype, tuple(aval.shape)


@dataclass
class Call(call.Call):
    """A translation takes this and the operands. JAX has already checked and promoted them."""

    b: Builder
    equation: Any
    size: Sizes
    run: Callable[[Any, Sequence[Value]], list[Value]]  # Translates a jaxpr, open or closed.

    def __getitem__(self, name: str) -> Any:
        return self.equation.params.get(name)

    def operand_shape(self, position: int) -> tuple[Any, ...]:
        """Return an operand's dims as JAX has them, symbolic ones included."""
        return stored(self.equation.invars[position].aval)[1]

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the first result."""
        return stored(self.equation.outvars[0].aval)[0]

    def result_shape(self) -> list[Value]:
        return [self.size(dim) for dim in stored(self.equation.outvars[0].aval)[1]]

    def axes(self, name: str) -> tuple[int, ...]:
        return tuple(map(self.fixed, self[name]))

    def fixed(self, number: Any) -> int:
        if jax.export.is_symbolic_dim(number):
            raise Unsupported("a setting that depends on a free dim; pin the input shapes")
        return int(number)

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return self("transpose", x, axes=tuple(map(int, axes)))

    def spread(self, x: Value, axes: Sequence[int], rank: int) -> Value:
        """Return `x` with its axes at these rising places, and axes of length 1 between."""
        if x.rank == rank:
            return x
        return self.b.index(x, *(call.WHOLE if axis in axes else None for axis in range(rank)))

    def by_definition(self, function: Callable[..., Any], *operands: Value) -> list[Value]:
        """Translate a JAX function of this equation's operands, with keys as their words."""
        forms = (stored(variable.aval) for variable in self.equation.invars)
        specs = [jax.ShapeDtypeStruct(shape, dtype) for dtype, shape in forms]
        return self.run(jax.make_jaxpr(function)(*specs), operands)
