"""Exports a plain module, at the shapes that the user gives."""

from __future__ import annotations

import contextlib
import io
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from ....base.errors import ModelError
from ....deploy.ports import unknown_name
from ...request import Request
from ..dtypes import to_torch, usual_dtype
from ..nodes import read_graph
from .decisions import (
    broadcast_symbols,
    decisions_noted,
    differs_at_one,
    has_collapsed,
    keep_needed_guards,
    squeezed_sizes,
    unread_symbols,
)
from .flat import Flat, Step, global_hooks
from .phases import Kept, Phase, StateLost, left_unchanged, lost
from .tracing import tracing

# A free dim is traced at the size `first + step * axis`. Sizes that differ keep PyTorch from
# assuming that they are equal, but some must be, and some must be long enough for a window.
_TRIAL_SIZES = ((3, 2), (4, 0), (64, 0), (2048, 0))
_MOST_PROGRAMS = 8  # For one phase.
_MOST_PHASES = 8
_MOST_NODES_TO_COPY = 40  # Up to here, a program for each input that broadcasts costs little.


@dataclass(frozen=True)
class Traced:
    """A program that takes the inputs and `reads`, and gives the results and `writes`."""

    program: Any
    shapes: dict[str, Any] = field(default_factory=dict)  # Of all that it takes, by name.
    unread: frozenset[Any] = frozenset()  # The symbols of sizes that its Python code never saw.
    reads: tuple[Kept, ...] = ()
    writes: tuple[Kept | None, ...] = ()
    next_phase: int = 0


@dataclass(frozen=True)
class Captured:
    """A phase's first program is the general one. Each of the others is for some sizes of 1."""

    phases: dict[int, list[Traced]]  # The module starts in the first.
    initial: dict[Kept, Any]
    module: Flat

    @property
    def programs(self) -> list[Any]:
        return [traced.program for own in self.phases.values() for traced in own]


def capture(module: Any, request: Request) -> Captured:
    method, shapes = request.signature or "forward", request.inputs or {}
    if not callable(getattr(module, method, None)):
        raise unknown_name("method", method, ["forward"])
    flat = Flat(module, method, list(shapes))
    needs = [p for p in flat.signature.parameters.values() if p.default is p.empty]
    _require_no_scripted_state(module)
    if None in shapes.values() or (needs and not shapes):
        raise ModelError(
            "it needs each input's shape, as in inputs={'x': (None, 8), 'ids': 'int64[?, ?]'}"
        )
    failure = None
    for first, step in _TRIAL_SIZES:
        try:
            return _Capture(flat, request, first, step).run()
        except ModelError:
            raise
        except Exception as error:  # The module's own code runs here, and may raise anything.
            failure = failure or error
            if "DataDependent" in type(error).__name__:
                raise ModelError(
                    "its Python code decides on a tensor's values; "
                    "write that with torch.cond or torch.while_loop"
                ) from error
            if not any(None in shape for shape in shapes.values() if shape):
                break
    raise ModelError(
        f"{_cause(failure)}\n    Check the inputs' shapes, and give a dtype that "
        "is not the weights' own, as in 'int64[?, ?]'."
    ) from failure


def _cause(error: Exception | None) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def _require_no_scripted_state(module: Any) -> None:
    """A scripted part keeps its attributes where a trace would spoil them and not see them."""
    for part in module.modules():
        names = part._c._method_names() if isinstance(part, torch.jit.ScriptModule) else ()
        for name in set(names) - {"__setstate__"}:
            for node in read_graph(part._c._get_method(name).graph).walk():
                if node.kind == "prim::SetAttr":
                    raise lost([node.attributes["name"]], "it belongs to a scripted module")


def _unwrap_scripted_methods(module: Any) -> None:
    """Export would call the Python that a method was compiled from, and with `self` twice."""
    for part in module.modules():
        own = [x for x in vars(part).values() if isinstance(x, torch._C.ScriptMethod)]
        vars(part).update(
            (x.name, x.owner._get_method(x.name)) for x in own if x.name in vars(part)
        )


class _Capture:
    """Traces a call in each phase that the module's calls can reach."""

    def __init__(self, flat: Flat, request: Request, first: int, step: int) -> None:
        self._flat, self._request, self._first, self._step = flat, request, first, step
        self._phases = [Phase()]

    def run(self) -> Captured:
        programs: list[list[Traced]] = []
        for phase in self._phases:
            names = [slot.name for slot in phase.forms]
            if len(programs) == _MOST_PHASES:
                raise lost(names, "each call leaves it in another form")
            try:
                programs.append(self._programs(phase))
            except Exception as error:
                if not programs or isinstance(error, StateLost):
                    raise
                is_decision = "DataDependent" in type(error).__name__
                cause = "its Python code decides on its value" if is_decision else _cause(error)
                raise lost(names, cause) from error
        if all(_are_alike(programs[0], own) for own in programs[1:]):  # No call reads a change.
            alone = [replace(x, writes=(None,) * len(x.writes), next_phase=0) for x in programs[0]]
            return Captured({0: alone}, {}, self._flat)
        starts = ((i, phase.at_start()) for i, phase in reversed(list(enumerate(self._phases))))
        start, initial = next((i, tensors) for i, tensors in starts if tensors is not None)
        reached = [start]
        for number in reached:
            reached += {x.next_phase for x in programs[number]}.difference(reached)
        return Captured({number: programs[number] for number in reached}, initial, self._flat)

    def _programs(self, phase: Phase) -> list[Traced]:
        """Code often has a path of its own for one row or one step, and a program holds one."""
        programs: list[Traced] = []
        pending = [(self._request.inputs or {}) | {_name(x): x.shape for x in phase.kept}]
        for shapes in pending:
            try:
                traced, others = self._exported(phase, shapes)
            except Exception:
                if not programs:
                    raise
                continue  # The module itself refuses such sizes, and so will the general program.
            programs.append(traced)
            pending += [x for x in others if x not in pending][: _MOST_PROGRAMS - len(pending)]
        return sorted(programs, key=lambda x: sum(shape.count(1) for shape in x.shapes.values()))

    def _examples(self, phase: Phase, shapes: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        """Return what to trace with, and which of its sizes are free."""
        flat, auto, kept = self._flat, torch.export.Dim.AUTO, {_name(x): x for x in phase.kept}
        usual, examples, free = usual_dtype([*flat.parameters(), *flat.buffers()]), [], []
        for name, shape in shapes.items():
            parameter = flat.signature.parameters.get(flat.bound.get(name, ""))
            is_count = getattr(parameter, "annotation", None) in (int, "int") and not shape
            if name in kept:
                sizes, dtype = kept[name].example, kept[name].dtype
            else:
                sizes = tuple(self._first + self._step * axis for axis in range(len(shape)))
                dtype = to_torch(np.zeros((), self._request.dtypes.get(name, usual))).dtype
            dims = [size if dim is None else dim for size, dim in zip(sizes, shape)]
            examples.append(self._first if is_count else torch.empty(dims, dtype=dtype))
            free.append(auto if is_count else [auto if dim is None else None for dim in shape])
        return examples, free

    def _exported(self, phase: Phase, shapes: dict[str, Any]) -> tuple[Traced, list[Any]]:
        """Return a program, and the inputs' shapes at which the module takes other paths."""
        module, step = self._flat.module, Step(phase, phase)
        flat = Flat(module, self._flat.method, self._flat.names, step)
        examples, free = self._examples(phase, shapes)
        silence = contextlib.redirect_stderr(io.StringIO())
        with tracing(), decisions_noted() as decisions, left_unchanged(module), silence:
            _unwrap_scripted_methods(module)
            dynamic = (tuple(free),) if free else None
            with global_hooks():
                program = torch.export.export(flat, tuple(examples), dynamic_shapes=dynamic)
        sizes, unread = _free_sizes(program, shapes), frozenset[Any]()
        places: dict[Any, list[tuple[str, int]]] = {}
        for place, size in sizes.items():
            places.setdefault(size.expr, []).append(place)
        if sizes:
            environment = next(iter(sizes.values())).shape_env
            if has_collapsed(environment):
                raise ValueError("a size that follows from a free dim is 1 in the trial")
            decisions += squeezed_sizes(program)
            keep_needed_guards(program, environment, decisions)
            unread = unread_symbols(program, environment, decisions).intersection(places)
        ones = [own for symbol, own in places.items() if differs_at_one(symbol, decisions)]
        if len(program.graph.nodes) <= _MOST_NODES_TO_COPY:
            shared = (places[x] for x in places if x in broadcast_symbols(program) - unread)
            ones += [[place] for own in shared if own[0][0] != own[-1][0] for place in own]
        others = [
            {
                name: tuple(1 if (name, axis) in own else dim for axis, dim in enumerate(shape))
                for name, shape in shapes.items()
            }
            for own in ones
        ]
        number = self._number_of(step.end, phase)
        writes = (x if isinstance(x, Kept) else None for x in self._phases[number].leaves)
        return Traced(program, shapes, unread, tuple(phase.kept), tuple(writes), number), others

    def _number_of(self, phase: Phase, before: Phase) -> int:
        for number, known in enumerate(self._phases):
            if known.covers(phase):
                return number
        self._phases.append(phase.widened(before))
        return len(self._phases) - 1


def _name(kept: Kept) -> str:
    return f"self.{kept.name}"


def _are_alike(first: list[Traced], second: list[Traced]) -> bool:
    def text(traced: Traced) -> list[Any]:
        graphs = (x.graph for x in traced.program.graph_module.modules() if hasattr(x, "graph"))
        nodes = [x.format_node() for graph in graphs for x in graph.nodes if x.op != "placeholder"]
        stored = traced.program.graph_signature.input_specs
        return [nodes, [x.target for x in stored if x.target], traced.program._guards_code]

    def have_same_constants(x: Traced, y: Traced) -> bool:
        pairs = ((own, y.program.constants[name]) for name, own in x.program.constants.items())
        return all(own is other or torch.equal(own, other) for own, other in pairs)

    is_same = list(map(text, first)) == list(map(text, second))
    return is_same and all(map(have_same_constants, first, second))


def _free_sizes(program: Any, shapes: dict[str, Any]) -> dict[tuple[str, int], Any]:
    """Return the symbolic size of each input's axis that was left free, which it must still be."""
    nodes = program.graph.find_nodes(op="placeholder")
    traced = {name: node.meta["val"] for name, node in zip(reversed(shapes), reversed(nodes))}
    sizes = {}
    for name, x in traced.items():
        pairs = zip(shapes[name], x.shape) if torch.is_tensor(x) else [(None, x)]
        for axis, (asked, size) in enumerate(pairs):
            if asked is None and (not isinstance(size, torch.SymInt) or size.node.expr.is_number):
                what = f"axis {axis} of input" if shapes[name] else "input"
                raise ModelError(
                    f"its code fixes {what} {name!r}, as a Python loop over it does; "
                    "give that size, or write the loop with scan or torch.while_loop"
                )
            if asked is None:
                sizes[name, axis] = size.node
    return sizes
