"""Reads a function over NumPy and `TensorArray`, and runs it to compare with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ...base.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from ...base.errors import ModelError
from ...deploy.model import Model
from ...graph.ir import Value
from ...graph.types import TensorType
from ..binding import Binding
from ..imperative.values import Tensor
from ..original import Capture, Mismatch, Named, Original, Timing
from ..request import Function, Leaf, Request
from ..results import chosen, result_names
from ..snapshot import Saved, Undo
from .calls import invoke
from .collected import Collected
from .inlining import Models
from .numpy import Array
from .numpy.array import as_array, as_value
from .reading import Subject, reachable, read
from .sequences import array_of, is_open
from .stand_ins import Scalar, StandIn, Tensorial, present
from .trace import current

Path = tuple[int | str, ...]
NUMBERS = {"int": INT64, "float": FLOAT64, "bool": BOOL}


def captures(source: Function, request: Request) -> Iterator[Capture]:
    function = getattr(source.function, "py_func", source.function)
    name = getattr(function, "__name__", type(function).__name__)
    binding = Binding(function, request.arguments)
    usual = _usual_dtype(function)
    numbers = {
        x.name: x for x in binding.leaves if binding.annotation(x) in NUMBERS and not x.shape
    }
    paths: dict[str, Path] = {}

    def type_of(leaf: Leaf) -> TensorType:
        if leaf.name in numbers:
            return TensorType(leaf.dtype or NUMBERS[binding.annotation(leaf)], ())
        if leaf.shape is None:
            raise ModelError(
                f"input {leaf.name!r} has no shape. Give each one, as in inputs={{'x': (None, 3), "
                "'ids': 'int64[?]'}, where None and ? stay free, or pass example=."
            )
        return TensorType(leaf.dtype or usual, leaf.shape)

    def run(given: dict[str, Tensor]) -> dict[str, Any]:
        items = {k: Array(x).item() if k in numbers else Array(x) for k, x in given.items()}
        args, kwargs = binding.arguments(items)
        if not (found := list(_leaves(invoke(function, *args, **kwargs), (), _is_list))):
            raise ModelError("it returns nothing")
        names = result_names(path for path, _ in found)
        paths.update(zip(names, (path for path, _ in found)))
        return chosen({name: output_of(x) for name, (_, x) in zip(names, found)}, request)

    inputs = {leaf.name: type_of(leaf) for leaf in binding.leaves}
    undo = Undo(function, _save)
    try:
        subject = Subject(name, function, inputs, run, Array, lambda: [Models()])
        graph = read(subject, fold=request.fold, replaceable=request.replaceable)
    finally:
        undo.restore()
    graph.port_options = binding.port_options()
    places = list(paths.values())
    is_flat = places == [()] or (len(places) > 1 and places == [(k,) for k in range(len(places))])
    graph.output_paths = {} if is_flat or request.outputs else paths

    def call(given: Named) -> Named:
        items = {k: x.item() if k in numbers else np.array(x)[()] for k, x in given.items()}
        args, kwargs = binding.arguments(items)
        with np.errstate(all="ignore"):
            result = function(*args, **kwargs)
        return {k: _real(result, paths[k], x) for k, x in zip(graph.outputs, graph.body.results)}

    def original(_timing: Timing | None) -> Original:
        return Original(call, Undo(function, _save).restore)

    yield Capture(graph, original, is_live=True)


def _usual_dtype(function: Any) -> np.dtype:
    """Return the dtype that most of the floats that a function can reach have."""
    counts = Counter[np.dtype]()
    for item in reachable(function):
        if type(item) is np.ndarray and item.dtype.kind == "f":
            counts[item.dtype.newbyteorder("=")] += item.size
    return counts.most_common(1)[0][0] if counts else FLOAT32


def _save(item: Any) -> Saved | None:
    if isinstance(item, Model):
        return _model(item)
    return Saved(parts=[item.py_func]) if type(item).__name__ == "CPUDispatcher" else None


def _model(model: Model) -> Saved:
    state, generator = model._instance.read()
    is_seeded = model._instance.is_seeded

    def restore() -> None:
        model._instance.set_state(state)
        model._instance.set_generator(generator if is_seeded else None)

    return Saved(restore)


def _is_list(item: Any) -> bool:
    """Whether it is a list of arrays or numbers of one dtype, which comes back as one array."""
    if not isinstance(item, list):
        return is_open(item)
    plain = (Tensorial, Scalar, np.ndarray, np.generic, int, float)
    if is_open(item) or not all(isinstance(present(x), plain) for x in item):
        return is_open(item)
    return len({as_value(x).dtype for x in item}) == 1


def _leaves(item: Any, path: Path, is_leaf: Callable[[Any], bool]) -> Iterator[tuple[Path, Any]]:
    item = present(item)
    if is_dataclass(item) and not isinstance(item, Mapping | StandIn):
        item = {field.name: getattr(item, field.name) for field in fields(item)}
    if isinstance(item, Mapping | tuple | list) and not is_leaf(item):
        for key, part in item.items() if isinstance(item, Mapping) else enumerate(item):
            yield from _leaves(
                part, (*path, str(key) if isinstance(item, Mapping) else key), is_leaf
            )
    elif item is not None:
        yield path, item


def output_of(item: Any) -> Any:
    """Return a tensor's item, or a graph value."""
    t = current()
    item = t.adopt(item)
    t.locate()
    if isinstance(item, Collected):
        return item.value
    if isinstance(item, list | tuple):
        return array_of(item)
    if not isinstance(item, Tensorial | Scalar | np.generic | int | float | complex):
        raise ModelError(
            f"it returns a {type(item).__name__}; return arrays or numbers, alone or in containers"
        )
    return as_array(item).item_


def _real(result: Any, path: Path, declared: Value) -> Any:
    """Return the part of a real result that an output stands for."""
    try:
        for key in path:
            if isinstance(result, Mapping):
                result = {str(name): part for name, part in result.items()}
            result = getattr(result, str(key)) if is_dataclass(result) else result[key]
    except (LookupError, TypeError, AttributeError):
        raise Mismatch(f"the source gives no output {result_names([path])[0]!r}") from None
    if declared.is_array:
        return [np.array(x) if hasattr(x, "dtype") else x for x in result]
    if np.shape(result) == (0,) and declared.shape:  # An empty list has no dtype and no more dims.
        return []
    return np.array(result) if hasattr(result, "dtype") else result
