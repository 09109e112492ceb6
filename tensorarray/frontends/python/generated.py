"""Reads a converted model's `graph.py` back, as it is now. It calls `runtime` besides NumPy."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

import numpy as np

from ... import runtime
from ...base.errors import ModelError
from ...deploy.model import opened_source
from ...deploy.program import Port, Program
from ...graph.ir import Graph, Value
from ...graph.ops import OPS
from ...graph.types import TensorType
from ..imperative.values import Tensor
from . import plain
from .calls import invoke
from .collected import Collected
from .numpy.array import Array, as_array, as_value, result
from .numpy.ufuncs import promoted
from .reading import Subject, read
from .stand_ins import holds_stand_ins, index_of, known, present, value_of
from .trace import current

_OF_THE_TYPE = ("name", "dtype", "shape", "kind")  # The fields of a port that the graph gives.
# The runtime's functions whose op does not spell the call out, with that op and their parameters.
_CALLS = {
    "take": ("take", "x indices axis wrap"),
    "cast": ("cast", "x dtype"),
    "pop_as": ("pop", "array shape"),
    "read_as": ("read", "array index shape"),
    "gather_as": ("gather", "array indices shape"),
    "stack_as": ("stack_array", "array shape axis"),
    "concat_as": ("concat_array", "array shape axis"),
}


def _operand(item: Any) -> Any:
    item = present(item)
    if isinstance(item, tuple):
        return [value_of(index_of(x)) for x in item]
    return item.value if isinstance(item, Collected) else as_value(item)


def _emitted(name: str, fields: list[str], function: Any, *args: Any, **kwargs: Any) -> Any:
    call, op = inspect.signature(function).bind(*args, **kwargs), OPS[name]
    call.apply_defaults()
    given = dict(zip(fields, call.args))
    items = [given.pop(operand) for operand in op.operands.split()]
    settings = {key: known(x) for key, x in given.items() if key != "out"}
    settings = {key: np.dtype(x) if isinstance(x, type) else x for key, x in settings.items()}
    operands = promoted(*items) if op.elementwise else list(map(_operand, items))
    if name == "range":
        operands = [current().cast(x, np.dtype(given["out"])) for x in operands]
    made = current()(name, *operands, **settings)

    def wrapped(value: Value) -> Any:
        return items[0].holding(value) if value.is_array else result(value)

    return tuple(map(wrapped, made)) if isinstance(made, tuple) else wrapped(made)


def _reduced(kind: str, x: Any, axes: Any, keepdims: bool = False) -> Any:
    t, value = current(), as_value(x)
    if holds_stand_ins(axes):
        return result(t("reduce", value, as_value(axes), kind=kind, keepdims=keepdims))
    return result(t(kind, value, axes=axes and tuple(map(int, axes)), keepdims=keepdims))


def _set_index(x: Any, key: Any, value: Any) -> Any:
    changed = Array(Tensor(as_value(x)))
    changed[key] = value
    return changed


def _scatter_into(x: Any, *rest: Any) -> None:
    as_array(x)[...] = invoke(runtime.scatter_nd, x, *rest)


def _split(x: Any, lengths: Any, axis: int) -> tuple[Any, ...]:
    return tuple(map(result, current()("split", as_value(x), *_operand(lengths), axis=axis)))


def _widen(*arguments: Any) -> Any:
    """Its operands may be bfloat16, which a user's function cannot compute on."""
    t, (*parts, shape, bits, may_round) = current(), map(known, arguments)
    operands = [t.b.constant(x) for x in parts if x is not None]
    return result(t("widen", *operands, shape=tuple(shape), bits=bits, may_round=may_round))


def _within(indices: Any, size: Any) -> Any:
    t, x = current(), as_value(indices)
    fits = t("and", t("greater_equal", x, 0), t("less", t.cast(x), value_of(size)))
    t.flow.require(t("all", fits, axes=None, keepdims=False), "an index is past an array's end")
    return indices


@cache
def _translations() -> dict[int, Callable[..., Any]]:
    calls = {name: (op, fields.split()) for name, (op, fields) in _CALLS.items()}
    for op in OPS.values():
        if isinstance(op.source, str) and (text := re.fullmatch(r"rt\.(\w+)\((.*)\)", op.source)):
            calls[text[1]] = op.name, re.findall(r"\w+", text[2])
    found: dict[str, Callable[..., Any]] = {
        name: partial(_emitted, *call, getattr(runtime, name)) for name, call in calls.items()
    }
    found |= {"set_index": _set_index, "scatter_into": _scatter_into, "split": _split}
    found["widen"] = _widen
    found |= {
        f"reduce_{x}": partial(_reduced, x)
        for x in ["sum", "prod", "mean", "max", "min", "all", "any"]
    }
    found |= {"within": _within, "extend": plain.extend}
    found["partial_shape"] = lambda shape: list(shape) if as_array(shape).ndim else None
    return {id(getattr(runtime, name)): own for name, own in found.items()}


class _Runtime:
    def owns(self, item: Any) -> bool:
        return False

    def adopt(self, item: Any) -> Any:
        return item

    def translation(self, function: Any) -> Callable[..., Any] | None:
        return _translations().get(id(function))


def _type(port: Port) -> TensorType:
    if port.kind != "tensor" or port.shape is None or port.numpy_dtype.kind not in "biufc":
        raise ModelError(f"{port.name!r} is not a tensor of plain numbers and of a known rank")
    return TensorType(port.numpy_dtype, port.shape)


def read_back(program: Program) -> Graph:
    forward, weights = opened_source(program, None)
    # A variable may have the name of an input or of an output.
    state = {f"\0{port.name}": port for port in program.described_state()}
    inputs = {port.name: _type(port) for port in program.inputs}
    if program.stream:
        flag = "is_flush"
        while flag in inputs:
            flag += "_"
        inputs[flag] = TensorType(np.dtype(bool), ())
    inputs |= {name: _type(port) for name, port in state.items()}
    names = [*(port.name for port in program.outputs), *state]

    def run(given: dict[str, Tensor]) -> dict[str, Any]:
        copies = (Array(Tensor(current().flow.read(x))) for x in given.values())
        results = invoke(forward, weights, *copies)
        results = map(present, results if len(names) > 1 else [results])
        values = (x.value if isinstance(x, Collected) else as_value(x) for x in results)
        return dict(zip(names, values, strict=True))

    first = dict(zip(state, program.state))
    graph = read(
        Subject("graph.py", weights, inputs, run, Array, lambda: [_Runtime()], first), fold=True
    )
    for value in graph.body.parameters:
        value.name = value.name.lstrip("\0")
    return replace(
        graph,
        name="model",
        state={name.lstrip("\0"): x for name, x in graph.state.items()},
        port_options={
            port.name: {k: x for k, x in asdict(port).items() if k not in _OF_THE_TYPE}
            for port in program.inputs
        },
        output_paths={port.name: port.path for port in program.outputs if port.path},
        stream=program.stream,
    )
