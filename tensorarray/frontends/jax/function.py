"""A JAX function as one from a flat list of tensors to named tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from ...base.errors import ModelError
from ..request import Leaf, Request
from ..results import result_names
from .arrays import with_arrays_as_variables
from .variables import Variables, as_pure

Path = tuple[int | str, ...]
_STARRED = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


class Output(NamedTuple):
    name: str
    path: Path


class Function:
    def __init__(self, function: Callable[..., Any], request: Request) -> None:
        if request.signature is not None:
            raise ModelError(
                f"a JAX function has no signatures, but {request.signature!r} was asked for"
            )
        purify = with_arrays_as_variables if request.replaceable else as_pure
        self._pure, self.variables = purify(function)
        self._arguments = request.arguments
        self.name = str(getattr(function, "__name__", "model"))
        leaves = {leaf.name: leaf for leaf in jax.tree.leaves(request.arguments)}
        if set(leaves) != set(request.inputs or ()):
            raise ModelError("a dataclass among the inputs must be registered as a JAX pytree")
        self.inputs: list[Leaf] = [leaves[name] for name in request.inputs or ()]
        self._by_position = _positional(function, list(request.arguments))
        if shapeless := [leaf.name for leaf in self.inputs if leaf.shape is None]:
            raise _no_shapes(f"input {shapeless[0]!r} has no shape")

    def __call__(self, variables: Variables, *tensors: Any) -> tuple[Any, Variables]:
        positional, named = self.arguments(*tensors)
        return self._pure(variables, *positional, **named)

    def arguments(self, *tensors: Any) -> tuple[list[Any], dict[str, Any]]:
        """Return what the user's function is passed by position, and by name."""
        given = {leaf.name: tensor for leaf, tensor in zip(self.inputs, tensors, strict=True)}
        named = jax.tree.map(lambda leaf: given[leaf.name], self._arguments)
        return [named.pop(name) for name in self._by_position], named


def _no_shapes(problem: str) -> ModelError:
    return ModelError(
        f"a function is traced by JAX, which needs each argument's shape, but {problem}. Give "
        "them as in inputs={'x': (None, 3), 'ids': 'int32[?]'}, where None and ? stay free."
    )


def _positional(function: Callable[..., Any], names: list[str]) -> list[str]:
    """Return the arguments to pass by position: all but those that name a parameter elsewhere."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return names
    own = [x for x in signature.parameters.values() if x.kind not in _STARRED]
    order = [x.name for x in own if x.kind != x.KEYWORD_ONLY]
    leading: list[str] = []
    for name in names:
        if all(x.name != name for x in own) or order[len(leading) :][:1] == [name]:
            leading.append(name)
    try:
        signature.bind(*leading, **{name: None for name in names if name not in leading})
    except TypeError as error:
        raise _no_shapes(f"the inputs {names} do not fit its parameters: {error}") from None
    return leading


def outputs_of(result: Any) -> list[Output]:
    found = [keys for keys, _ in jax.tree.flatten_with_path(result)[0]]
    if not found:
        raise ModelError(f"the function must return arrays, but it returns {result!r}")
    words = ([jax.tree_util.keystr((key,), simple=True) for key in keys] for keys in found)
    return [Output(name, _path(result, keys)) for name, keys in zip(result_names(words), found)]


def _path(node: Any, keys: tuple[Any, ...]) -> Path:
    """A sequence, named or not, is indexed by a number, and any other container by a string."""
    if not keys:
        return ()
    children = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)[0]
    position = [own for (own,), _ in children].index(keys[0])
    key = (
        position if isinstance(node, tuple | list) else jax.tree_util.keystr(keys[:1], simple=True)
    )
    return (key, *_path(children[position][1], keys[1:]))
