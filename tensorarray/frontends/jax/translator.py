"""Walks a jaxpr's equations in order, and adds each one's translation to a builder."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal

from ...base.dtypes import FLOAT32
from ...graph.builder import Builder
from ...graph.ir import Value
from ...graph.types import TensorType
from ..unsupported import Unsupported, stand_ins
from .call import Call, is_key, stored
from .ops import OPS
from .sizes import Sizes


class Translator:
    def __init__(self, b: Builder, size: Sizes) -> None:
        self._b, self._size = b, size
        self._constants: dict[int, tuple[Any, Value]] = {}  # Holds each object, to keep its id.
        self._serials: dict[str, int] = {}

    def run(self, jaxpr: Any, operands: Sequence[Value], place: str = "") -> list[Value]:
        values = {}
        if isinstance(jaxpr, ClosedJaxpr):
            pairs = zip(jaxpr.jaxpr.constvars, jaxpr.consts, strict=True)
            values = {variable: self.constant(x, variable.aval) for variable, x in pairs}
            jaxpr = jaxpr.jaxpr
        values.update(zip(jaxpr.invars, operands, strict=True))

        def value(atom: Any) -> Value:
            return self.constant(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

        for position, equation in enumerate(jaxpr.eqns):
            # A place keeps its number however often a loop is traced, as arrays go by their names.
            here = f"{place}/{position}"
            serial = self._serials.setdefault(here, len(self._serials))
            with self._b.at(f"{equation.primitive.name}_{serial}"):
                results = self._equation(equation, list(map(value, equation.invars)), here)
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(value, jaxpr.outvars))

    def constant(self, contents: Any, aval: Any, name: str = "") -> Value:
        """One that has a `name` is a variable."""
        if name or id(contents) not in self._constants:
            try:
                dtype = stored(aval)[0]
                if not isinstance(aval, jax.core.ShapedArray):
                    raise Unsupported("a mutable array")
                words = jax.random.key_data(contents) if is_key(aval) else contents
                copy = np.array(words).astype(dtype, copy=False)
            except Unsupported as error:
                return stand_ins(self._b, "constant", error.reason, [], [self._type(aval)])[0]
            value = self._b.weight(name, copy) if name else self._b.constant(copy, name="weight")
            if not copy.ndim:  # One Python number may stand for several dtypes.
                return value
            self._constants[id(contents)] = contents, value
        return self._constants[id(contents)][1]

    def _equation(self, equation: Any, operands: list[Value], place: str) -> list[Value]:
        name, inner = equation.primitive.name, count()
        types = [self._type(variable.aval) for variable in equation.outvars]

        def run(jaxpr: Any, values: Sequence[Value]) -> list[Value]:
            parts = [id(x) for x in jax.tree.leaves(equation.params)]
            own = parts.index(id(jaxpr)) if id(jaxpr) in parts else f"made{next(inner)}"
            return self.run(jaxpr, values, f"{place}:{own}")

        try:
            if name not in OPS:
                raise Unsupported("it runs Python" if name.endswith("callback") else "")
            for variable in (*equation.invars, *equation.outvars):
                stored(variable.aval)
            results = OPS[name].translate(Call(self._b, equation, self._size, run), *operands)
        except Unsupported as error:
            effects = bool(equation.effects)
            return stand_ins(self._b, name, error.reason, operands, types, has_effects=effects)
        results = [results] if isinstance(results, Value) else results
        return [self._shaped(*pair) for pair in zip(results, types, strict=True)]

    def _type(self, aval: Any) -> TensorType:
        try:
            dtype, dims = stored(aval)
        except Unsupported:
            dtype, dims = FLOAT32, getattr(aval, "shape", ())
        return TensorType(dtype, tuple(map(self._size.known, dims)))

    def _shaped(self, x: Value, type_: TensorType) -> Value:
        """JAX knows every shape, also where inference cannot, as for a slice at a given start."""
        dims = type_.shape or ()
        if x.shape is not None and all(want in (None, own) for want, own in zip(dims, x.shape)):
            return x
        return self._b("ensure_shape", x, self._b.shape_of_dims(dims))
