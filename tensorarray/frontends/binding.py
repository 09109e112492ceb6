"""Decides which parameter each of the user's names for the inputs stands for."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from ..base.errors import ModelError
from .request import Leaf


def by_name(names: Iterable[str], parameters: Iterable[str]) -> dict[str, str]:
    """A parameter's own name means that parameter. Other names take the remaining ones in order.

    A name for which no parameter is left is missing from the result.

    >>> by_name(["tokens", "types"], ["ids", "mask", "types"])
    {'tokens': 'ids', 'types': 'types'}
    """
    names, parameters = list(names), list(parameters)
    others = dict(
        zip((x for x in names if x not in parameters), (x for x in parameters if x not in names))
    )
    return {x: others.get(x, x) for x in names if x in others or x in parameters}


def bound_parameters(signature: inspect.Signature, names: Iterable[str]) -> dict[str, str]:
    """Return the parameter for each argument. `state.0` and `state.1` are parts of one argument."""
    own = signature.parameters.values()
    plain = (x.name for x in own if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD))
    return by_name(dict.fromkeys(x.partition(".")[0] for x in names), plain)


def passed(
    signature: inspect.Signature, bound: Mapping[str, str], named: Mapping[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Arguments go by position where they can, since a module's hooks see no others."""
    annotations = {name: signature.parameters[own].annotation for name, own in bound.items()}
    given, call = _joined(named, annotations), signature.bind_partial()
    call.arguments.update({own: given.pop(name) for name, own in bound.items()})
    own = signature.parameters.values()
    if starred := next((x.name for x in own if x.kind == x.VAR_POSITIONAL), None):
        call.arguments[starred], given = tuple(given.values()), {}
    return call.args, call.kwargs | given


class Binding:
    """How a Python callable is passed the inputs. `arguments` is nested as the request has it."""

    def __init__(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        self._signature, self._arguments = inspect.signature(function), arguments
        self._bound = bound_parameters(self._signature, arguments)
        self.leaves: list[Leaf] = []
        _mapped(dict(arguments), self.leaves.append)
        args, kwargs = self.arguments({leaf.name: None for leaf in self.leaves})
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            own = list(self._signature.parameters)
            raise ModelError(
                f"the inputs {list(arguments)} do not fit the parameters {own}: "
                f"{error}. Give each one's shape, as in inputs={{'x': (None, 8), 'k': 'int64[?]'}}."
            ) from None

    def _parameter(self, leaf: Leaf) -> inspect.Parameter | None:
        return self._signature.parameters.get(self._bound.get(leaf.name, ""))

    def annotation(self, leaf: Leaf) -> str:
        found = getattr(self._parameter(leaf), "annotation", "")
        return found if isinstance(found, str) else getattr(found, "__name__", "")

    @property
    def is_plain(self) -> bool:
        """Whether each input is a whole parameter, declared as nothing but a tensor or a number."""
        kinds = {self.annotation(leaf).rpartition(".")[2] for leaf in self.leaves}
        return kinds <= {"_empty", "Tensor", "int", "float", "bool"}

    def port_options(self) -> dict[str, dict[str, Any]]:
        """Return what lets a tuple or a dict be passed whole, and a number be left out."""
        options: dict[str, dict[str, Any]] = {}
        for leaf in self.leaves:
            argument, *steps = leaf.argument.split(".")
            path = (*map(int, steps), *leaf.path) if all(map(str.isdecimal, steps)) else ()
            options[leaf.name] = {"argument": argument, "path": path} if path else {}
            options[leaf.name]["assumed"] = leaf.dtype is None
            default = getattr(self._parameter(leaf), "default", None)
            if isinstance(default, int | float) and not leaf.shape:
                options[leaf.name] |= {"has_default": True, "default": default}
        return options

    def arguments(self, items: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        given = _mapped(dict(self._arguments), lambda leaf: items[leaf.name])
        return passed(self._signature, self._bound, given)


def _joined(named: Mapping[str, Any], annotations: Mapping[str, Any]) -> dict[str, Any]:
    """Put `state.0` and `state.1` together as a tuple, and `batch.ids` into a dict."""
    groups: dict[str, dict[str, Any]] = {}
    for name, value in named.items():
        head, _, rest = name.partition(".")
        groups.setdefault(head, {})[rest] = value

    def whole(head: str, group: dict[str, Any]) -> Any:
        if "" in group:
            return group[""]
        parts = _joined(group, {})
        if not all(map(str.isdecimal, parts)):
            return parts
        declared = getattr(annotations.get(head), "__args__", ())
        count = max(1 + max(map(int, parts)), len(declared) * (... not in declared))
        return tuple(parts.get(str(k)) for k in range(count))  # One that is left out is None.

    return {head: whole(head, group) for head, group in groups.items()}


def _mapped(tree: Any, change: Callable[[Leaf], Any]) -> Any:
    if isinstance(tree, Leaf):
        return change(tree)
    if isinstance(tree, dict):
        return {key: _mapped(part, change) for key, part in tree.items()}
    if is_dataclass(tree) and not isinstance(tree, type):
        return replace(
            tree, **{x.name: _mapped(getattr(tree, x.name), change) for x in fields(tree)}
        )
    if isinstance(tree, tuple | list):
        parts = [_mapped(part, change) for part in tree]
        return type(tree)(*parts) if hasattr(tree, "_make") else type(tree)(parts)
    return tree
