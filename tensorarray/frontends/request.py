"""What the user asked of a model, in the form that every front end takes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import ModelError, ShapeError
from ..shape import Shape, format_shape, merge


@dataclass(frozen=True)
class Request:
    """`inputs` maps a name to the shape that pins it, or to None for the file's own shape."""

    inputs: dict[str, Shape] | None = None
    outputs: tuple[str, ...] | None = None
    signature: str | None = None
    trust: bool = False
    fold: bool = True


def make_request(inputs: Any, outputs: Any, signature: str | None, trust: bool) -> Request:
    """Check and normalise the arguments of `load`, `convert` and `inspect`."""
    pins = None
    if inputs is not None:
        pins = dict.fromkeys(_names("inputs", inputs))
        if isinstance(inputs, Mapping):
            pins = {name: _shape(name, shape) for name, shape in inputs.items()}
    names = None if outputs is None else _names("outputs", outputs)
    return Request(pins or None, names or None, signature, trust)


def pinned(name: str, own: Shape, asked: Shape) -> Shape:
    """Return an input's shape, from the file's and the user's."""
    try:
        return merge(own, asked)
    except ShapeError:
        raise ModelError(
            f"input {name!r} has the shape {format_shape(own)} in the model, "
            f"which {format_shape(asked)} does not fit"
        ) from None


def _names(role: str, given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise ModelError(f"{role} must be names, but got {given!r}")
    if len(set(names)) < len(names):
        raise ModelError(f"{role} must not repeat a name, but got {list(names)}")
    return names


def _shape(name: str, given: Any) -> Shape:
    if given is None:
        return None
    try:
        dims = tuple(None if dim is None or dim == -1 else operator.index(dim) for dim in given)
        if all(dim is None or 0 <= dim < 2**63 for dim in dims):
            return dims
    except (TypeError, ValueError):
        pass
    raise ModelError(f"the shape of input {name!r} must be like (1, None, 10), but got {given!r}")
