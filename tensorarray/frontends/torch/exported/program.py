"""Translates an exported program, and runs it in PyTorch to check against."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from ....base.errors import ModelError
from ....base.shape import Dims
from ....deploy.ports import unknown_name
from ....graph.builder import Builder
from ....graph.ir import Graph, Value
from ....graph.types import TensorType
from ....transforms import prune
from ...imperative.flow import Flow, Variables
from ...imperative.state import require_inputs_kept, run_with_state
from ...imperative.values import Number, Place, Raises, Tensor
from ...original import Mismatch, Named
from ...request import Request
from ...unsupported import Unsupported
from .. import ops, outputs
from ..dtypes import to_numpy, to_torch
from ..files import quietly
from ..interpreter import Interpreter
from ..nodes import SourceBlock, Variable
from ..objects import Objects
from ..weights import Weights
from .capture import Captured, Traced
from .fx import Writer, aten, kind_of, type_of
from .guards import require_guards
from .phases import Kept
from .ports import Input, inputs_of, output_keys, user_arguments
from .tracing import tracing

_STORED = ("PARAMETER", "BUFFER", "CONSTANT_TENSOR")


class _Variant(NamedTuple):
    program: Any
    traced: Traced  # Has the same before it was decomposed, which alone has the guards.
    inputs: list[Input]  # The user's, and then one for each tensor that it reads from the state.


_Phases = dict[int, list[_Variant]]


def _opened(source: Any, request: Request) -> _Phases:
    def variant(traced: Traced) -> _Variant:
        own = replace(request, inputs=traced.shapes)
        return _Variant(traced.program, traced, inputs_of(traced.program, own, by_position=True))

    try:
        if isinstance(source, Captured):
            return {number: list(map(variant, own)) for number, own in source.phases.items()}
        if request.signature not in (None, "forward"):
            raise unknown_name("method", request.signature, ["forward"])
        inputs = inputs_of(source, request, by_position=False)
        return {0: [_Variant(source, Traced(source), inputs)]}
    except Unsupported as error:
        raise ModelError(f"an input is not supported: {error.reason}") from None


def _user_inputs(phases: _Phases) -> list[Input]:
    general = next(iter(phases.values()))[0]
    return general.inputs[: len(general.inputs) - len(general.traced.reads)]


def read(source: Any, request: Request) -> Graph:
    phases, initial = _opened(source, request), getattr(source, "initial", {})
    weights = Weights(_named_tensors(source) if request.replaceable else ())
    try:
        graph = _translated(phases, initial, weights, request)
        if graph.unsupported():
            simpler = {number: list(map(_simpler, own)) for number, own in phases.items()}
            other = _translated(simpler, initial, weights, request)
            graph = graph if other.unsupported() else other
    except Raises as error:
        raise ModelError(f"the model fails on such inputs: {error}") from None
    except Unsupported as error:
        what = error.kind or "the program"
        raise ModelError(f"{what} is not supported: {error.reason}") from None
    graph.port_options = {x.name: x.options for x in _user_inputs(phases)}
    return graph


def _named_tensors(source: Any) -> list[tuple[str, Any]]:
    if not isinstance(source, Captured):
        return list(source.state_dict.items())
    pairs = (pair for program in source.programs for pair in program.state_dict.items())
    return [(name.removeprefix("module."), tensor) for name, tensor in pairs]  # See `Flat`.


def _simpler(own: _Variant) -> _Variant:
    """The code that decomposes an op reads sizes."""
    return _Variant(_decomposed(own.program), replace(own.traced, unread=frozenset()), own.inputs)


def _decomposed(program: Any) -> Any:
    """Let PyTorch write the ops that have no translation in terms of others, if it can."""
    with tracing(), suppress(Exception):  # It runs any op's own code. Failing, it changes nothing.
        table = torch.export.default_decompositions()
        table.update(torch._decomp.decomposition_table)
        return program.run_decompositions(
            {op: rule for op, rule in table.items() if not ops.is_known(kind_of(op))}
        )
    return program


def _body(program: Any, inputs: list[Input]) -> tuple[SourceBlock, dict[str, Any]]:
    """Return a block that takes the stored tensors and then the inputs, and those tensors."""
    writer, signature = Writer(), program.graph_signature
    given = [Variable(x.name, type_of(x.example)) for x in inputs]
    arguments = user_arguments(program)
    for x, variable in zip(inputs, given):
        arguments[x.position] = variable
    stored: dict[str, Variable] = {}
    operands, places = [], {}
    for spec in signature.input_specs:
        if spec.kind.name == "USER_INPUT":
            operands.append(arguments.pop(0))
            places[spec.arg.name] = operands[-1]
        elif spec.kind.name in _STORED:
            operands.append(stored.setdefault(spec.target, Variable("", type_of(None))))
        elif "Generator" in getattr(spec.arg, "class_fqn", ""):
            raise ModelError("it draws from a generator of its own; use torch.manual_seed")
        else:
            raise ModelError(f"the program takes a {spec.kind.name.lower()}, which is not a tensor")
    pairs = list(zip(signature.output_specs, writer.inline(program.graph_module, operands)))
    if any(spec.kind.name.endswith("_MUTATION") for spec, _ in pairs):
        # A functional program returns its buffers' next contents, which may be each other's last.
        copies = {x: writer.apply(aten.clone.default, x) for _, x in pairs if _is_tensor(x)}
        for spec, result in pairs:
            if spec.kind.name.endswith("_MUTATION"):
                target = (places if spec.kind.name.startswith("USER") else stored)[spec.target]
                writer.apply(aten.copy_.default, target, copies[result])
                copies[result] = target if spec.kind.name.startswith("USER") else copies[result]
        pairs = [(spec, copies[x] if _is_tensor(x) else x) for spec, x in pairs]
    results = [writer.variable(x) for spec, x in pairs if spec.kind.name == "USER_OUTPUT"]
    tensors = {**program.constants, **program.state_dict}
    block = SourceBlock([*stored.values(), *given], writer.nodes, results)
    return block, {name: tensors[name] for name in stored}


def _is_tensor(operand: Any) -> bool:
    return isinstance(operand, Variable) and operand.type.kind() == "TensorType"


def _translated(
    phases: _Phases, initial: dict[Kept, Any], weights: Weights, request: Request
) -> Graph:
    b = Builder("forward", fold=request.fold, replaceable=request.replaceable)
    inputs = [b.input(x.name, TensorType(x.dtype, x.shape)) for x in _user_inputs(phases)]
    flow, numbers = Flow(b), list(phases)
    run = Interpreter(
        flow, Objects(flow, {}, weights), [x.name for x in inputs], lambda _need: False
    )
    bodies = {x.program: _body(x.program, x.inputs) for own in phases.values() for x in own}
    phase, state = Place(0, "phase", lasting=True), dict[Kept, Place]()
    for kept in (x for own in phases.values() for x in own[0].traced.reads):
        blank = torch.zeros([dim or 0 for dim in kept.shape], dtype=kept.dtype)
        first = run.objects.item(initial.get(kept, blank), kept.name)
        state.setdefault(kept, Place(first, kept.name, lasting=True))
    needed = {x for own in phases.values() for variant in own for x in _used(variant.traced)}

    def call(own: _Variant) -> Variables:
        (body, stored), traced = bodies[own.program], own.traced
        values = [_narrowed(b, value, x.shape) for value, x in zip(inputs, own.inputs)]
        given: list[Any] = [
            (Tensor if torch.is_tensor(x.example) else Number)(value)
            for value, x in zip(values, own.inputs)
        ]
        held = [flow.read(state[x]) if x in needed else state[x].initial for x in traced.reads]
        pairs = list(zip([*values, *map(flow.read, held)], own.inputs))
        with b.at("inputs"):
            require_guards(flow, traced.program, pairs, traced.unread)
        tensors = [run.objects.item(tensor, name) for name, tensor in stored.items()]
        results = run.block(body, [*tensors, *given, *held], {})
        count = len(results) - len(traced.writes)
        require_inputs_kept(flow, {x.name: y for x, y in zip(inputs, given)}, results[:count])
        named = zip(results[:count], body.results, output_keys(own.program))
        found = [y for x, kind, key in named for y in outputs.flatten(flow, x, kind.type, key)]
        for kept, result in zip(traced.writes, results[count:]):
            if kept in needed:
                flow.store(state[kept], result, "")
        if numbers[1:]:
            flow.store(phase, numbers.index(traced.next_phase), "")
        return tuple(found)

    def choose(variants: list[_Variant]) -> Variables:
        """The later a variant is, the more of its sizes are 1."""
        *others, own = variants
        if not others:
            return call(own)
        held = (flow.read(state[x]) if x in needed else None for x in own.traced.reads)
        pairs = zip([*inputs, *(x and flow.read(x) for x in held)], own.inputs)
        tests = [b("equal", b.dim(v, i), 1) for v, x in pairs if v for i in _ones(x.shape)]
        is_own = reduce(partial(b, "and"), tests, b.constant(True))
        return flow.branch(is_own, lambda: call(own), lambda: choose(others))

    def step() -> Variables:
        now = flow.scalar(flow.read(phase))
        return flow.switch(now, len(numbers), lambda i: choose(phases[numbers[i]]))

    return prune(b.finish(outputs.picked(outputs.named(run_with_state(flow, step)), request)))


def _used(traced: Traced) -> list[Kept]:
    """Return the state that a program looks at. The rest it only overwrites."""
    nodes = traced.program.graph.find_nodes(op="placeholder")
    return [x for x, node in zip(reversed(traced.reads), reversed(nodes)) if node.users]


def _ones(shape: Dims) -> list[int]:
    return [axis for axis, dim in enumerate(shape) if dim == 1]


def _narrowed(b: Builder, x: Value, shape: Dims) -> Value:
    narrowed = b("ensure_shape", x, b.shape_of_dims(shape))
    narrowed.name = x.name
    return narrowed


def runner(source: Any, request: Request) -> tuple[Callable[[Named], Named], Any]:
    """Return a function that calls the source in PyTorch, and the module that it calls."""
    phases = _opened(source, request)
    (program, traced, _), inputs = next(iter(phases.values()))[0], _user_inputs(phases)
    with quietly():
        module = source.module if isinstance(source, Captured) else program.module()
    # A global hook would run on the wrapper too.
    call = module.forward if isinstance(source, Captured) else module
    specs = [x for x in program.graph_signature.output_specs if x.kind.name == "USER_OUTPUT"]
    pairs = zip(output_keys(program), specs[: len(specs) - len(traced.writes)])
    names = outputs.output_names(
        [key for key, x in pairs if getattr(x.arg, "value", 0) is not None]
    )

    def run(given: Named) -> Named:
        flat = user_arguments(program)
        for x in inputs:
            tensor = to_torch(given[x.name])
            flat[x.position] = tensor if torch.is_tensor(x.example) else tensor.item()
        args, kwargs = pytree.tree_unflatten(flat, program.call_spec.in_spec)
        result = call(*args[: len(args) - len(traced.reads)], **kwargs)
        results = [x for x in pytree.tree_leaves(result) if x is not None]
        if len(results) != len(names):
            raise Mismatch(f"the source gives {len(results)} output(s), not {len(names)}")
        arrays = (to_numpy(x) if torch.is_tensor(x) else x for x in results)
        return outputs.picked(dict(zip(names, arrays)), request)

    return run, module.module if isinstance(source, Captured) else module
