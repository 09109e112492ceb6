"""What `inspect` and `fix` say about a model."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..base.shape import Dim, Shape, format_shape
from ..base.symbols import Symbol
from ..graph.ir import Graph, Value
from ..graph.lineage import Lineage, lineages
from ..graph.ops.arrays import array_type
from ..graph.printer import listing
from ..graph.types import dtype_name


def _json_dim(dim: Dim) -> int | str | None:
    return str(dim) if isinstance(dim, Symbol) else dim


def _json_shape(shape: Shape) -> list[int | str | None] | None:
    return None if shape is None else [_json_dim(dim) for dim in shape]


def _port(name: str, value: Value) -> dict[str, Any]:
    entry = {"name": name, "dtype": dtype_name(value.dtype), "shape": _json_shape(value.shape)}
    return entry | {"kind": "array"} if value.is_array else entry


def _history(name: str, value: Value, axis: int) -> dict[str, Any]:
    grows = not isinstance((value.shape or ())[axis], int)
    return _port(name, value) | {"axis": axis, "grows": grows}


def _size(lineage: Lineage) -> Dim:
    """Return the size that an array ends with, which is the one that its readers see."""
    if not lineage.grows:
        return array_type(lineage.values[0]).size
    return array_type(lineage.values[-1]).size


def _plain(name: str) -> str:
    return name if name.isprintable() else ascii(name)


@dataclass(frozen=True)
class Repair:
    """What `fix` changed, and what its check found, a line for each."""

    changes: list[str]
    checks: list[str]

    def __str__(self) -> str:
        lines = self.changes or ["the model needs nothing; it was copied as it is"]
        return "\n".join(map(_plain, [*lines, *self.checks]))


class Report:
    """A model's inputs, outputs and tensor arrays, with their inferred types.

    `str(report)` is what the command prints, `listing()` its `--graph`, `to_dict()` its `--json`.
    For a stream, `histories` has each one's `name`, `dtype`, `shape`, time `axis` and whether it
    `grows`, and `delay` is the model's.
    """

    def __init__(self, graph: Graph, findings: list[dict[str, Any]] | None = None) -> None:
        self._graph = graph
        self._inputs = dict(zip(graph.given_inputs, graph.body.parameters))
        self._outputs = dict(zip(graph.outputs, graph.body.results))
        self._arrays = lineages(graph)
        self._findings = findings or []
        self._stream = stream = graph.stream
        state = dict(zip(graph.state, graph.body.parameters[len(graph.inputs) :]))
        self._histories = {
            name: state[name] for name in (stream.histories if stream else ()) if name in state
        }
        self.histories = [
            _history(name, value, stream.histories[name])
            for name, value in self._histories.items()
            if stream
        ]
        self.delay = stream.delay if stream else 0

    def to_dict(self) -> dict[str, Any]:
        stream = self._stream and {
            "inputs": self._stream.inputs,
            "outputs": self._stream.outputs,
            "histories": self.histories,
            "delay": self.delay,
        }
        return ({"stream": stream} if stream else {}) | {
            "inputs": [_port(*entry) for entry in self._inputs.items()],
            "outputs": [_port(*entry) for entry in self._outputs.items()],
            "arrays": [
                {
                    "name": name,
                    "dtype": dtype_name(lineage.type.dtype),
                    "element_shape": _json_shape(lineage.type.shape),
                    "size": _json_dim(_size(lineage)),
                    "grows": lineage.grows,
                    "why_free": list(self._reasons(lineage)),
                }
                for name, lineage in self._arrays.items()
            ],
            "unsupported": self._graph.unsupported(),
            "findings": self._findings,
        }

    def listing(self) -> str:
        """Return every node with its operands and its shape."""
        return listing(self._graph)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    __repr__ = __str__

    def _lines(self) -> Iterator[str]:
        for title, ports in (("inputs", self._inputs), ("outputs", self._outputs)):
            yield f"{title}:" if ports else f"{title}: none"
            for position, (name, value) in enumerate(ports.items()):
                axis = getattr(self._stream, title, {}).get(name)
                along = "" if axis is None else f"  in pieces along axis {axis}"
                yield f"  {position}  {_plain(name)}  {value.type}{along}"
                for axis, dim in enumerate(value.shape or ()):
                    if isinstance(dim, Symbol) and not dim.is_product:
                        yield f"    dim {axis} is {_plain(str(dim))}"
        yield "tensor arrays:" if self._arrays else "tensor arrays: none"
        for name, lineage in self._arrays.items():
            size = format_shape((_size(lineage),))[1:-1]
            growth = "grows" if lineage.grows else "fixed"
            yield f"  {_plain(name)}  {lineage.type.element}  size {size}, {growth}"
            yield from (f"    {_plain(reason)}" for reason in self._reasons(lineage))
        if self._stream:
            yield "histories:" if self.histories else "histories: none"
            for history, value in zip(self.histories, self._histories.values()):
                change = f"{'grows' if history['grows'] else 'slides'} along axis {history['axis']}"
                yield f"  {_plain(history['name'])}  {value.type}  {change}"
            first = _plain(next(iter(self._stream.inputs)))
            yield f"delay: {self.delay} step{'s' * (self.delay != 1)} of {first}"
        if unsupported := self._graph.unsupported(reasons=True):
            yield f"unsupported ops: {', '.join(map(_plain, unsupported))}"
        if self._findings:
            yield "findings:"
        for finding in self._findings:
            yield f"  {_plain(finding['array'])}: {finding['problem']}"
            yield f"    cure: {_plain(finding['cure'])}"

    def _reasons(self, lineage: Lineage) -> Iterator[str]:
        shape = lineage.type.shape
        unranked = [name for name, value in self._inputs.items() if value.shape is None]
        if shape is None and unranked:
            example = shlex.quote(f"{unranked[0]}=1,?,10")
            yield f"the rank is free, as in input {unranked[0]!r}; give it: --input {example}"
        elif shape is None:
            yield "the rank is free: what is written has no one known rank"
        dims = [(f"dim {axis}", dim) for axis, dim in enumerate(shape or ())]
        for label, dim in [*dims, ("the size", _size(lineage))]:
            if isinstance(dim, Symbol):
                yield f"{label} is {self._explain(dim)}"
            elif dim is None:
                yield f"{label} is not fixed by the inputs' shapes as given; it is set at run time"

    def _explain(self, symbol: Symbol) -> str:
        axes = list(symbol.axes())
        pins = []
        for name in dict.fromkeys(axis.input for axis in axes):
            dims = self._inputs[name].shape or ()
            texts = [str(dim) if isinstance(dim, int) else "?" for dim in dims]
            for axis in axes:
                if axis.input == name:
                    texts[axis.position] = "1"
            pins.append(f"--input {name}={','.join(texts)}")
        formula = str(symbol)
        if symbol.is_product:
            ((_, scale),) = symbol.monomials
            words = [f"axis {axis.position} of input {axis.input!r}" for axis in axes]
            formula = " times ".join([str(scale)] * (scale != 1) + words)
        return f"{formula}; pin it with {' '.join(pins)}"
