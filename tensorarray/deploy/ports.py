"""Checks what goes into a model, and detaches what comes out."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from ..array.tensor_array import TensorArray
from ..base.dtypes import as_array, converted
from ..base.errors import DTypeError, ModelError, ShapeError
from ..base.shape import format_shape
from .program import EACH, Port


class InputShapeError(ShapeError, ModelError):
    """An input has the wrong shape."""


class InputDTypeError(DTypeError, ModelError):
    """An input has the wrong dtype."""


def unknown_name(
    kind: str, name: object, known: Iterable[str], others: Iterable[str] = ()
) -> ModelError:
    """Return the error for a wrong name, with the real ones and the nearest among all."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, 3, 0.5)
    nearest = nearest or difflib.get_close_matches(str(name), list(others), 3)
    guess = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    shown = ", ".join(map(repr, names[:20])) + (
        f" and {len(names) - 20} more" if names[20:] else ""
    )
    return ModelError(f"the model has no {kind} {name!r}.{guess} It has: {shown or 'none'}.")


def own_name(name: str, known: Sequence[str]) -> str:
    """Return `name` as the model spells it, since `x` and `x:0` are one tensor."""
    spellings = (name, f"{name}:0", str(name).removesuffix(":0"))
    return next((spelling for spelling in spellings if spelling in known), name)


def bind(ports: Sequence[Port], args: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    """Return a call's inputs, checked and in order."""
    return list(map(accept, ports, arranged(ports, args, named)))


def arranged(ports: Sequence[Port], args: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
    """Return what a call gives each port. A tuple or dict may come whole or in parts."""
    if not named and len(args) == len(ports) and not any(port.path for port in ports):
        return args
    names = [port.name for port in ports]
    given: dict[str, Any] = {}
    for value in args:
        if len(given) < len(ports):
            port = ports[len(given)]
            is_whole = _is_whole(ports, len(given), value)
            given |= _parts(ports, port.argument, value) if is_whole else {port.name: value}
        else:
            given[f"\0{len(given)}"] = value  # Only counted.
    for name, value in named.items():
        full = own_name(name, names)
        parts = {full: value} if full in names else _parts(ports, name, value)
        if not parts:
            raise unknown_name("input", name, names)
        if twice := parts.keys() & given.keys():
            raise ModelError(f"input {min(twice)!r} was given twice")
        given |= parts
    missing = [port.name for port in ports if port.name not in given and not port.has_default]
    if missing or len(given) > len(ports):
        raise ModelError(
            f"the model takes {len(ports)} input(s), {names}, but got {len(given)}"
            + (f"; missing: {missing}" if missing else "")
        )
    return [given.get(port.name, port.default) for port in ports]


def _is_whole(ports: Sequence[Port], position: int, value: Any) -> bool:
    """Whether `value` is the argument that a port is the first part of, and not that part."""
    port = ports[position]
    if not port.path or (position and ports[position - 1].argument == port.argument):
        return False
    for key in port.path:
        if value is None or isinstance(value, tuple | Mapping) or is_dataclass(value):
            return True
        if not isinstance(value, list) or not value:
            return key == EACH and isinstance(value, list)
        value = value[0]
    if isinstance(value, tuple):
        return True
    return (
        isinstance(value, list)
        if port.kind == "array" and not port.optional and EACH not in port.path
        else hasattr(value, "shape")
    )


def _parts(ports: Sequence[Port], argument: str | None, value: Any) -> dict[str, Any]:
    own = [port for port in ports if port.argument == argument]

    def follow(path: tuple[Any, ...], depth: int, part: Any) -> Any:
        if part is None or depth == len(path):
            return part
        is_sequence = isinstance(part, tuple | list)
        if path[depth] == EACH and is_sequence:
            return [follow(path, depth + 1, item) for item in part]
        keys: set[Any] = {port.path[depth] for port in own if port.path[:depth] == path[:depth]}
        if is_dataclass(part):
            part = {key: getattr(part, key) for key in keys if hasattr(part, str(key))}
        if isinstance(part, Mapping) or isinstance(path[depth], str):
            if not isinstance(part, Mapping) or set(part) != keys:
                found = list(part) if isinstance(part, Mapping) else f"a {type(part).__name__}"
                raise ModelError(
                    f"input {argument!r} must hold the keys {sorted(keys)}, but got {found}"
                )
        elif not is_sequence or len(part) != 1 + max(keys):
            got = len(part) if is_sequence else type(part).__name__
            wanted = 1 + max(keys) or "a list of"
            raise ModelError(f"input {argument!r} must hold {wanted} item(s), but got {got}")
        return follow(path, depth + 1, part[path[depth]])

    return {port.name: follow(port.path, 0, value) for port in own}


def nested(paths: Sequence[tuple[Any, ...]], values: Sequence[Any]) -> Any:
    """Return outputs in the dicts and tuples that their paths describe. A gap holds None."""
    if not paths[0]:
        return values[0]
    groups: dict[Any, list[Any]] = {}
    for path, value in zip(paths, values):
        groups.setdefault(path[0], []).append((path[1:], value))
    parts = {key: nested(*zip(*pairs)) for key, pairs in groups.items()}
    return parts if isinstance(paths[0][0], str) else tuple(map(parts.get, range(max(parts) + 1)))


def accept(port: Port, value: Any) -> Any:
    """Return `value` as the input that `port` describes."""
    if port.optional:
        value = [] if value is None else [value]
    if port.kind == "tensor":
        return _tensor(port, value)
    if not isinstance(value, TensorArray | Sequence | np.ndarray):
        raise InputDTypeError(
            f"input {port.name!r} must be a TensorArray or a list, but got {type(value).__name__}"
        )
    array = TensorArray(port.numpy_dtype, infer_shape=False, element_shape=port.shape)
    for element in value:
        array = array.append(_tensor(port, element))
    return array


def _tensor(port: Port, value: Any) -> Any:
    dtype, shape = port.numpy_dtype, port.shape
    if type(value) is not np.ndarray or value.dtype != dtype or dtype.hasobject:
        try:
            value = _strings(value) if dtype.hasobject else _numbers(port, value)
        except (DTypeError, ShapeError) as error:
            advice = (
                f". To choose its dtype, load with inputs={{{port.name!r}: 'int64'}} or the like"
            )
            raise InputDTypeError(
                f"input {port.name!r} must be {port.dtype}: {error}{advice if port.assumed else ''}"
            ) from None
    if shape not in (None, value.shape) and not _fits(value.shape, shape or ()):
        raise InputShapeError(
            f"input {port.name!r} must have the shape {format_shape(shape)}, "
            f"but it has {format_shape(value.shape)}"
        )
    return value if value.ndim or dtype.hasobject else value[()]


def _numbers(port: Port, value: Any) -> np.ndarray:
    given = as_array(value)
    result = converted(given, port.numpy_dtype)
    if port.assumed and given.dtype.kind == "b" and result.dtype.kind == "i":
        raise DTypeError("it is used as an index, and a mask would select other elements")
    if port.assumed and given.dtype.kind in "iu" and (result.astype(given.dtype) != given).any():
        raise DTypeError(f"it would round these {given.dtype} values")
    return result


def _fits(actual: tuple[int, ...], shape: tuple[int | None, ...]) -> bool:
    return len(actual) == len(shape) and all(d in (None, n) for d, n in zip(shape, actual))


def _strings(value: Any) -> np.ndarray:
    data = np.array(value.numpy() if hasattr(value, "numpy") else value, object)
    for item in data.flat:
        if not isinstance(item, str | bytes):
            raise DTypeError(f"got {type(item).__name__}")
    items = [item.encode() if isinstance(item, str) else bytes(item) for item in data.flat]
    return np.array(items, object).reshape(data.shape)


def release(port: Port, value: Any, held: set[int]) -> Any:
    """Return an output that shares memory with nothing. `held` has the ids of arrays in use."""
    if port.kind == "array":
        return value._detached()
    fresh = type(value) is np.ndarray and value.base is None and id(value) not in held
    held.add(id(value))
    if fresh and value.flags.writeable:
        return value
    return np.array(value, port.numpy_dtype, order="C")
