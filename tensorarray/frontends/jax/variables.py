"""Makes a function whose calls may change Flax NNX modules a pure function of their variables."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import jax

from ..snapshot import ABSENT, Snapshot
from .closures import rebound

Variables = dict[str, Any]
Pure = Callable[..., tuple[Any, Variables]]


def nnx_kinds() -> tuple[type, ...]:
    nnx: Any = sys.modules.get("flax.nnx")  # Whoever has such a module has imported this.
    return () if nnx is None else (nnx.Module, nnx.Rngs, nnx.Variable)


def as_pure(function: Callable[..., Any]) -> tuple[Pure, Variables]:
    """Return `f(variables, *arguments) -> (result, variables)`, and the variables to start with."""
    nnx: Any = sys.modules.get("flax.nnx")
    kinds = nnx_kinds()
    owners: list[Any] = []

    def note(item: Any) -> Any:
        owners.extend([item] if isinstance(item, kinds) else [])
        return item

    rebound(function, note)
    if not owners:
        return lambda _, /, *args, **named: (_call(function, function, args, named), {}), {}
    is_alone = len(owners) == 1 and isinstance(owners[0], nnx.Module)  # Its names need no prefix.
    definition, state = nnx.split(owners[0] if is_alone else owners)
    initial, structure = _by_path(state), jax.tree.structure(state)

    def pure(variables: Variables, /, *args: Any, **named: Any) -> tuple[Any, Variables]:
        merged = nnx.merge(definition, structure.unflatten(variables[name] for name in initial))
        copies = dict(zip(map(id, owners), [merged] if is_alone else merged))
        copy = rebound(function, lambda x: copies.get(id(x), x))
        traced = set(map(id, variables.values()))
        result = _call(
            copy, merged, args, named, lambda x: isinstance(x, nnx.Variable) or id(x) in traced
        )
        after = _by_path(nnx.split(merged)[1])
        if added := sorted(after.keys() ^ initial.keys()):
            raise ValueError(f"a call adds or removes the variables {added}; create them first")
        return result, after

    return pure, initial


def _call(
    function: Any,
    owner: Any,
    args: Any,
    named: Any,
    is_kept: Callable[[Any], bool] = lambda _: False,
) -> Any:
    """Refuse a change to `owner` that the next call could read, unless it is kept as state."""
    before = Snapshot(owner, lambda x: is_kept(x) or _is_internal(x))
    result = function(*args, **named)
    for slot, old in before.changes().items():
        parts = jax.tree.leaves(old, is_leaf=is_kept)
        if str(slot.key).startswith("_pytree__") or (parts and all(map(is_kept, parts))):
            continue
        is_array = any(isinstance(x, jax.Array) for x in Snapshot(slot.get(), _is_internal))
        if old is not ABSENT or is_array or not slot.is_attribute:
            raise ValueError(
                f"a call changes the attribute {slot.name!r}, which would be lost; keep state "
                "in an nnx.Variable, and change its value"
            )
    return result


def _is_internal(item: Any) -> bool:
    """JAX and Flax keep caches and the state of a trace in objects of their own."""
    package = type(item).__module__
    return package.startswith(("jax", "flax.nnx.pytreelib", "flax.nnx.tracers", "flax.linen"))


def _by_path(state: Any) -> Variables:
    return {
        jax.tree_util.keystr(keys, simple=True, separator=".").removesuffix(".value"): leaf
        for keys, leaf in jax.tree.flatten_with_path(state)[0]
    }
