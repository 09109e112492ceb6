"""Runs a callable on stand-ins for its inputs, and makes a graph of what that does."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...base.errors import ModelError
from ...base.limits import MAX_TRACED_NODES
from ...graph.builder import Builder
from ...graph.ir import Block, Graph, Value
from ...graph.types import TensorType
from ...transforms.prune import live_parts, prune
from ..imperative.flow import Variables
from ..imperative.state import require_inputs_kept, run_with_state
from ..imperative.values import Choice, DTypeNeeded, NotConstant, Place, Raises, Raw, Tensor
from ..unsupported import Unsupported
from . import hooks
from .cases import MOST_QUESTIONS, in_each_case
from .collected import TensorArrays
from .heap import Heap
from .lifting import Carried, Incomplete
from .numpy import NumPy
from .overflow import check_integers
from .stand_ins import Undecided
from .standard import Standard
from .trace import Library, Restart, Trace, place_of


@dataclass(frozen=True)
class Subject:
    """What is read. `run` takes an item for each input, and gives one for each output, by name."""

    name: str
    source: Any
    inputs: dict[str, TensorType]
    run: Callable[[dict[str, Tensor]], dict[str, Any]]
    wrap: Callable[..., Any]
    libraries: Callable[[], Sequence[Library]] = tuple
    state: dict[str, np.ndarray] = field(default_factory=dict)  # Among the inputs and the outputs.


def libraries() -> list[Library]:
    return [Standard(), NumPy(), TensorArrays()]


def reachable(source: Any, own: Sequence[Library] = ()) -> Heap:
    everyone = [*own, *libraries()]
    return Heap([source], lambda item: any(x.owns(item) for x in everyone))


def read(subject: Subject, *, fold: bool, replaceable: bool = False) -> Graph:
    heap = reachable(subject.source, subject.libraries())
    carried, unrolls_all, failure = Carried(heap, [], "state"), False, None
    questions: list[Value] = []
    first_writes: dict[str, Any] = {}
    while True:
        b = Builder(subject.name, fold=fold, replaceable=replaceable)
        b.most_nodes = MAX_TRACED_NODES
        trace = Trace(b, hooks, [*subject.libraries(), *libraries()], subject.wrap, heap.names)
        trace.unrolls_all, trace.first_writes = unrolls_all, first_writes
        try:
            with trace.running():
                return _graph(subject, trace, carried, questions)
        except (Incomplete, Restart):
            continue
        except Exception as error:  # The user's code runs here, and may raise anything.
            if isinstance(error, Undecided) and error.question and len(questions) < MOST_QUESTIONS:
                questions.append(error.question)
                continue
            failure = failure or error
            if unrolls_all or not trace.has_rolled or not isinstance(error, NotConstant):
                raise _refusal(subject.name, failure) from failure
            unrolls_all = True  # What a loop of known length has made may be needed as it is.
        finally:
            heap.restore()


def _refusal(name: str, error: BaseException) -> ModelError:
    if isinstance(error, RecursionError):
        reason = "its calls nest too deeply; if the data decides how deep, write a loop instead"
    elif isinstance(error, DTypeNeeded):
        reason = f"{error.dtype} is needed where there is {error.value.dtype}, as in a list of both"
    elif isinstance(error, Unsupported) and error.kind:
        reason = f"{error.kind} is not supported here{error.reason and ': '}{error.reason}"
    elif isinstance(error, ModelError):
        reason = str(error)
    else:
        kind = "" if isinstance(error, Raises) else f"{type(error).__name__}: "
        reason = f"it fails on inputs of these types, with {kind}{error}"
    return ModelError(f"cannot compile {name}: {reason}{place_of(error)}")


def _graph(subject: Subject, trace: Trace, carried: Carried, questions: Sequence[Value]) -> Graph:
    b, flow = trace.b, trace.flow
    inputs = {
        name: b.state(name, subject.state[name], x) if name in subject.state else b.input(name, x)
        for name, x in subject.inputs.items()
    }
    state = Place(carried.lifted(), "state", lasting=True)

    def call() -> Variables:
        trace.origins.clear()
        trace.doubts.clear()
        outputs = in_each_case(flow, inputs, questions, run)
        if (
            isinstance(outputs, Choice)
            or not all(isinstance(x, Raw) for pair in outputs for x in pair[1:])
            or any(isinstance(pair[0], Choice) for pair in outputs)
        ):
            raise Unsupported("the number or the dtypes of its results depend on the inputs' sizes")
        return outputs

    def run() -> Variables:
        given = {name: Tensor(value) for name, value in inputs.items()}
        try:
            carried.enter(flow.read(state))
            results = subject.run(given)
            require_inputs_kept(flow, given, tuple(results.values()))
            if left := carried.leave():
                flow.store(state, left, "")
        finally:
            carried.heap.restore()
        return tuple(
            (k, Raw(x if isinstance(x, Value) else flow.read(x))) for k, x in results.items()
        )

    outputs = {name: raw.value for name, raw in run_with_state(flow, call)}
    for error in trace.doubts:
        raise error
    b.cells.update({name: outputs.pop(name) for name in subject.state})
    graph = _without_unread_state(b.finish(outputs), subject.state)
    _require_in_scope(graph.body, set())
    check_integers(graph, trace.may_overflow)
    return graph


def _without_unread_state(graph: Graph, kept: Container[str]) -> Graph:
    """Drop the variables that calls only write, such as a record of the last result."""
    body, count = graph.body, len(graph.outputs)
    variables = list(zip(graph.state, body.parameters[len(graph.inputs) :], body.results[count:]))
    needed: list[tuple[str, Value, Value]] = []
    while True:
        body.results[count:] = [last for _, _, last in needed]
        live = live_parts(body)
        if (found := [x for x in variables if x[1] in live or x[0] in kept]) == needed:
            break
        needed = found
    body.parameters[len(graph.inputs) :] = [first for _, first, _ in needed]
    return prune(replace(graph, state={name: graph.state[name] for name, _, _ in needed}))


def _require_in_scope(block: Block, outer: set[Value]) -> None:
    seen = outer | set(block.parameters)
    for node in block.nodes:
        for inner in node.blocks:
            _require_in_scope(inner, seen)
        if not seen.issuperset(node.inputs):
            break
        seen.update(node.outputs)
    else:
        if seen.issuperset(block.results):
            return
    raise ModelError(
        "a value leaves a loop or a branch through a class attribute, a cache or another object "
        "that cannot be followed; pass it on in a variable"
    )
