"""Makes up a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from ...deploy.ports import bind
from ...deploy.program import Port
from ..original import Named

Shapes = Mapping[str, tuple[int, ...]]
_LIST_LENGTH = 3  # A first, a middle and a last element.


class Values(Enum):
    """Each kind is valid for more models than the one before it, and tells less."""

    WIDE = auto()  # Large and small, with both signs. Optional inputs are left out.
    SIGNED = auto()
    POSITIVE = auto()  # Integers are 0 and 1, which any table has.
    ONES = auto()  # Integers are 1, which is a length too.


def made_up(ports: Sequence[Port], shapes: Shapes, values: Values, seed: int) -> Named:
    random = np.random.default_rng(seed)

    def tensor(port: Port) -> np.ndarray:
        shape, dtype = shapes[port.name], port.numpy_dtype
        if port.example_number is not None:
            return np.full(shape, port.example_number, dtype)
        if dtype.hasobject:
            words = [b"a"] if values is Values.POSITIVE else [b"1", b"25", b"7"]
            return np.array(
                np.array(words, object)[random.integers(len(words), size=shape)], object
            )
        if dtype.kind in "iub":
            is_tame = dtype.kind == "b" or values is Values.POSITIVE
            stop = 2 if is_tame else 100 if values is Values.WIDE and shape else 5
            start = int(not shape and dtype.kind != "b")  # A scalar is often a count.
            drawn = 1 if values is Values.ONES else random.integers(start, stop, shape)
            return np.full(shape, drawn).astype(dtype)
        parts = random.uniform(0.1, 1, (2, *shape))
        if values in (Values.WIDE, Values.SIGNED) and shape:
            parts = random.standard_normal((2, *shape)) * (4 if values is Values.WIDE else 1)
        return np.asarray(parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)

    def value(port: Port) -> Any:
        if port.optional:
            return None if values is Values.WIDE else tensor(port)
        return (
            tensor(port) if port.kind == "tensor" else [tensor(port) for _ in range(_LIST_LENGTH)]
        )

    return {port.name: value(port) for port in ports}


def resized(example: Named, shapes: Shapes) -> Named:
    """Cut or repeat the user's inputs, whose values are known to be valid."""

    def tensor(x: Any, shape: tuple[int, ...]) -> Any:
        if not isinstance(x, np.ndarray) or not x.size or x.ndim != len(shape) or not shape:
            return x
        return x[np.ix_(*(np.arange(size) % own for size, own in zip(shape, x.shape)))]

    return {name: tensor(x, shapes[name]) for name, x in example.items()}


def as_inputs(ports: Sequence[Port], given: Mapping[str, Any]) -> Named:
    """Return the user's inputs with the model's names and dtypes, or raise as a call would."""

    def plain(port: Port, x: Any) -> Any:
        if port.kind == "tensor":
            return np.asarray(x, port.numpy_dtype)
        items = [np.asarray(item, port.numpy_dtype) for item in x]
        return next(iter(items), None) if port.optional else items

    return {port.name: plain(port, x) for port, x in zip(ports, bind(ports, (), given))}


def shown(inputs: Named) -> str:
    """Return a line for each input, with its type and its first and last values."""

    def text(x: Any) -> str:
        if not isinstance(x, np.ndarray):
            return "None" if x is None else f"[{', '.join(map(text, x))}]"
        items = np.array2string(x.reshape(-1), 10**6, 4, separator=", ", threshold=12)
        return f"{x.dtype}{list(x.shape)} {items}"

    return "".join(f"\n    {name!a}: {text(x)}" for name, x in inputs.items())
