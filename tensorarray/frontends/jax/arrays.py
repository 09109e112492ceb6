"""Finds the arrays that a function refers to, so that they can be traced as its variables are."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ...graph.builder import is_weight
from ..snapshot import package_of
from .call import is_key
from .closures import Rebinder, joined
from .variables import Pure, Variables, as_pure, nnx_kinds


class _ArrayRebinder(Rebinder):
    """It also looks into objects and jitted functions. An NNX module names its own arrays."""

    def __init__(self, replace: Callable[[Any, str], Any]) -> None:
        super().__init__(lambda item: item)
        self._replace_array = replace

    def rebuilt(self, item: Any, name: str) -> Any:
        if isinstance(item, np.ndarray | jax.Array):
            is_data = not (isinstance(item, jax.Array) and is_key(item)) and is_weight(item)
            return self._replace_array(item, name) if is_data else item
        if isinstance(item, (type, *nnx_kinds())):
            return item
        if (new := super().rebuilt(item, name)) is not item or type(item) in (tuple, list, dict):
            return new
        if isinstance(item, jax.stages.Wrapped) and hasattr(item, "__wrapped__"):
            inner = self.visit(item.__wrapped__, name)
            return item if inner is item.__wrapped__ else inner
        pairs, structure = jax.tree.flatten_with_path(item, is_leaf=lambda x: x is not item)
        if pairs and pairs[0][0]:
            keys = (jax.tree_util.keystr(path, simple=True) for path, _ in pairs)
            parts = [self.visit(x, joined(name, key)) for key, (_, x) in zip(keys, pairs)]
            is_same = all(new is old for new, (_, old) in zip(parts, pairs))
            return item if is_same else structure.unflatten(parts)
        if not hasattr(item, "__dict__") or package_of(item) in ("builtins", "jax", "logging"):
            return item
        if (attributes := self.visit(vars(item), name)) is vars(item):
            return item
        vars(other := copy.copy(item)).update(attributes)
        return other


def with_arrays_as_variables(function: Callable[..., Any]) -> tuple[Pure, Variables]:
    """As `as_pure`, but the variables include the arrays, by the names that lead to them."""
    own, arrays, names = as_pure(function)[1], Variables(), dict[int, str]()

    def note(array: Any, name: str) -> Any:
        name = name or "weight"
        while name in arrays or name in own:
            name += f"_{len(arrays)}"
        arrays[name], names[id(array)] = array, name
        return array

    _ArrayRebinder(note).visit(function)

    def pure(variables: Variables, /, *args: Any, **named: Any) -> tuple[Any, Variables]:
        traced = _ArrayRebinder(lambda x, _: variables[names[id(x)]]).visit(function)
        result, after = as_pure(traced)[0]({x: variables[x] for x in own}, *args, **named)
        return result, variables | after

    return pure, own | arrays
