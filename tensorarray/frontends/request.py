"""What the user asked of a model, in the form that every front end takes."""

from __future__ import annotations

import numbers
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..base.dtypes import WEIGHT_BITS, as_dtype
from ..base.errors import DTypeError, ModelError, ShapeError
from ..base.shape import Dim, Shape, format_shape, merge
from ..deploy.ports import own_name
from .arrays import by_position, read_arrays


@dataclass(frozen=True)
class Function:
    """Marks a callable as one that `compile` was given. `load` takes a bare one for JAX's."""

    function: Callable[..., Any]


@dataclass(frozen=True)
class Leaf:
    """One tensor of an argument, as `inputs` describes it."""

    name: str
    argument: str
    path: tuple[int | str, ...]
    shape: Shape
    dtype: np.dtype | None
    labels: dict[int, str]  # The free dims that were given names, by axis.


@dataclass(frozen=True)
class Request:
    """`inputs` maps a name to the shape that pins it, or to None for the file's own shape."""

    inputs: dict[str, Shape] | None = None
    outputs: tuple[str, ...] | None = None
    signature: str | None = None
    trust: bool = False
    fold: bool = True
    dtypes: dict[str, np.dtype] = field(default_factory=dict)  # For inputs that a file gives none.
    # For a source that declares no inputs: the same, nested as given, with a `Leaf` for a tensor.
    arguments: dict[str, Any] = field(default_factory=dict)
    opened: dict[Any, Any] = field(default_factory=dict, compare=False)  # Objects from scripts.
    example: dict[str, Any] | None = field(default=None, compare=False)  # Inputs, by name.
    stream: dict[str, int] | None = None  # The time axes, as the user spells them.
    replaceable: bool = False
    weight_dtype: str | None = None  # One of `WEIGHT_BITS`.

    def freed(self, name: str, shape: Shape) -> Shape:
        """Return an input's shape with its time axis free, if it has one."""
        return _freed(name, shape, self.stream)


def make_request(
    inputs: Any,
    outputs: Any,
    signature: str | None,
    trust: bool,
    example: Any = None,
    stream: Any = None,
    replaceable: Any = False,
    weight_dtype: Any = None,
) -> Request:
    """Check and normalise the arguments of `load`, `convert` and `inspect`."""
    if not isinstance(replaceable, bool | np.bool_):
        raise ModelError(f"replaceable must be True or False, but it is {replaceable!r}")
    if weight_dtype is not None and replaceable:
        raise ModelError(
            "replaceable weights keep the source's dtype, so they cannot have a weight_dtype too. "
            "Leave out one of the two."
        )
    stream = None if stream is None else _stream(stream)
    if example is not None:
        example = _example(example, inputs)
        inputs = _with_example(inputs, example)
    leaves: list[Leaf] = []

    def add(leaf: Leaf) -> Leaf:
        leaves.append(replace(leaf, shape=_freed(leaf.name, leaf.shape, stream)))
        return leaves[-1]

    arguments = {
        name: _tree(inputs[name] if isinstance(inputs, Mapping) else None, name, name, (), add)
        for name in (() if inputs is None else _names("inputs", inputs))
    }
    _names("inputs", [leaf.name for leaf in leaves])
    pins = {leaf.name: leaf.shape for leaf in leaves}
    dtypes = {leaf.name: leaf.dtype for leaf in leaves if leaf.dtype is not None}
    names = None if outputs is None else _names("outputs", outputs)
    return Request(
        pins or None,
        names or None,
        signature,
        trust,
        dtypes=dtypes,
        arguments=arguments,
        example=example,
        stream=stream,
        replaceable=bool(replaceable),
        weight_dtype=None if weight_dtype is None else _weight_dtype(weight_dtype),
    )


def _weight_dtype(given: Any) -> str:
    """It may be a name, or any framework's dtype."""
    name = given
    if not isinstance(given, str):
        with suppress(DTypeError):
            name = as_dtype(given).name
    if not isinstance(name, str) or name not in WEIGHT_BITS:
        raise ModelError(
            f"weight_dtype must be one of {list(WEIGHT_BITS)}, but it is {given!r}. "
            "Leave it out to round nothing."
        )
    return name


def _stream(given: Any) -> dict[str, int]:
    if not isinstance(given, Mapping) or not given:
        raise ModelError(
            f"stream must be a dict from input name to time axis, such as {{'x': 1}}, "
            f"but got {given!r}"
        )
    for name in _names("the keys of stream", given):
        if not isinstance(given[name], numbers.Integral) or isinstance(given[name], bool):
            raise ModelError(
                f"the time axis of input {name!r} must be an integer, but it is {given[name]!r}"
            )
    return {name: int(axis) for name, axis in given.items()}


def _freed(name: str, shape: Shape, stream: dict[str, int] | None) -> Shape:
    """A wrong name or axis frees nothing. It is reported once the model's inputs are known."""
    axis = stream and stream.get(own_name(name, list(stream)))
    if shape is None or not isinstance(axis, int):
        return shape
    return tuple(None if axis in (k, k - len(shape)) else dim for k, dim in enumerate(shape))


@dataclass(frozen=True)
class _Typed:
    """What an example says of an input, with the free dims that `inputs` gives it."""

    shape: tuple[Dim | str, ...]
    dtype: np.dtype | None


def _example(example: Any, inputs: Any) -> dict[str, Any]:
    if isinstance(example, str | os.PathLike):
        example = read_arrays(Path(example))
        example = by_position(example, () if inputs is None else _names("inputs", inputs))
    if not isinstance(example, Mapping):
        raise ModelError(
            "the example must be a dict from input name to array, or the path of a .npz file, "
            f"but got {type(example).__name__}"
        )
    return dict(zip(_names("the example's keys", example), example.values()))


def _with_example(inputs: Any, example: dict[str, Any]) -> dict[str, Any]:
    """Return `inputs`, with all that it leaves open taken from the example."""
    names = () if inputs is None else _names("inputs", inputs)
    given = {name: inputs[name] if isinstance(inputs, Mapping) else None for name in names}
    values = {own_name(name, names): value for name, value in example.items()}
    used: set[str] = set()

    def filled(name: str, asked: Any, value: Any) -> Any:
        used.add(name)
        value = values.get(name, value)  # A part may come under its own name, as `state.h`.
        shaped = value if asked is None else asked
        if isinstance(shaped, Mapping):
            own = value if isinstance(value, Mapping) else {}
            parts = asked or {}
            return {k: filled(f"{name}.{k}", parts.get(k), own.get(k)) for k in shaped}
        if isinstance(value, tuple) if asked is None else _is_group(asked):
            labels = getattr(shaped, "_fields", None)
            items = [
                filled(f"{name}.{label}", *(_item(x, k) for x in (asked, value)))
                for k, label in enumerate(labels or range(len(shaped)))
            ]
            return type(shaped)(*items) if labels else type(shaped)(items)
        return asked if value is None or is_dataclass(asked) else _typed(name, asked, value)

    result = {name: filled(name, asked, None) for name, asked in given.items()}
    return result | {name: filled(name, None, None) for name in values if name not in used}


def _item(items: Any, position: int) -> Any:
    return items[position] if isinstance(items, tuple | list) and position < len(items) else None


def _typed(name: str, asked: Any, value: Any) -> _Typed:
    shape, dtype, labels = _described(name, asked)
    is_list = isinstance(value, list) and any(hasattr(x, "ndim") and x.ndim for x in value)
    try:
        array = np.asarray(value[0] if is_list else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"the example's {name!r} is not an array: {error}") from None
    # Python's floats fit any model's, so they give no dtype.
    has_dtype = array.dtype.kind in "biu" or (hasattr(value, "dtype") and array.dtype.kind in "fcV")
    if dtype is None and has_dtype:
        dtype = array.dtype
    if shape is None:
        return _Typed((None,) * array.ndim if is_list else array.shape, dtype)
    if len(shape) != array.ndim or any(d not in (None, n) for d, n in zip(shape, array.shape)):
        raise ModelError(
            f"input {name!r} has the shape {format_shape(shape)}, "
            f"but its example has {format_shape(array.shape)}"
        )
    return _Typed(tuple(labels.get(axis) or dim for axis, dim in enumerate(shape)), dtype)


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


def _tree(
    given: Any, name: str, argument: str, path: tuple[Any, ...], add: Callable[[Leaf], Leaf]
) -> Any:
    """Return `given` with what `add` makes of a `Leaf` for each tensor that it describes."""

    def part(key: Any, item: Any, label: Any = None) -> Any:
        return _tree(item, f"{name}.{label or key}", argument, (*path, key), add)

    if isinstance(given, Mapping):
        if not all(isinstance(key, str | int) for key in given):
            raise ModelError(f"the keys of input {name!r} must be names, but got {list(given)}")
        return {key: part(key, item) for key, item in given.items()}
    if is_dataclass(given) and not isinstance(given, type) and not _is_example(given):
        own = (x for x in fields(given) if x.metadata.get("pytree_node", True))
        names = [x.name for x in own if not x.metadata.get("static")]
        return replace(given, **{key: part(key, getattr(given, key)) for key in names})
    if _is_group(given):
        if labels := getattr(given, "_fields", None):
            return type(given)(*map(part, range(len(given)), given, labels))
        return type(given)(map(part, range(len(given)), given))
    return add(Leaf(name, argument, path, *_described(name, given)))


def _is_group(given: Any) -> bool:
    return isinstance(given, tuple | list) and not all(map(_is_dim, given))


def _is_dim(given: Any) -> bool:
    """Whether an item is meant as a dim, even a wrong one, and not as a whole tensor."""
    if isinstance(given, str):
        return "[" not in given
    return given is None or isinstance(given, int | float | np.number)


def _is_example(given: Any) -> bool:
    """An integer vector is a shape, so it cannot stand for itself."""
    if isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "iu":
        return False
    return hasattr(given, "shape") and hasattr(given, "dtype") and not isinstance(given, type)


def _described(name: str, given: Any) -> tuple[Shape, np.dtype | None, dict[int, str]]:
    """Read a shape, a dtype, an example, or a type as `inspect` prints it: `int64[?, 3]`."""
    try:
        dtype, dims = None, given
        if isinstance(given, str) and (text := re.fullmatch(r"(\w+)\[([\w?, ]*)\]", given)):
            words = text[2].replace(",", " ").split()
            dtype, dims = np.dtype(text[1]), [int(x) if x.isdigit() else x for x in words]
        elif isinstance(given, str | type | np.dtype):
            dtype, dims = np.dtype(given), None
        elif isinstance(given, _Typed):
            dtype, dims = given.dtype, given.shape
        elif _is_example(given):
            dtype, dims = as_dtype(given.dtype), given.shape
        if dtype is None or dtype.kind in "biufc" or dtype.name == "bfloat16":
            if dims is None:
                return None, dtype, {}
            dims = [None if dim in (-1, "?", "None") else dim for dim in dims]
            labels = {i: x for i, x in enumerate(dims) if isinstance(x, str) and x.isidentifier()}
            shape = tuple(
                None if dim is None or i in labels else operator.index(dim)
                for i, dim in enumerate(dims)
            )
            if all(dim is None or 0 <= dim < 2**63 for dim in shape):
                return shape, dtype, labels
    except (TypeError, ValueError, SyntaxError):
        pass
    raise ModelError(
        f"the shape of input {name!r} must be like (1, None, 10), or with a dtype like "
        f"'int64[?, 10]', but got {given!r}"
    )
