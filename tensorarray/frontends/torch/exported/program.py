"""Translates an exported program, and runs it in PyTorch to check against."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from ....base.errors import ModelError
from ....base.shape import Dims
from ....deploy.ports import unknown_name
from ....graph.builder import Builder
from ....graph.ir import Graph, Value
from ....graph.passes import prune
from ....graph.types import TensorType
from ...original import Mismatch, Named
from ...request import Request
from ...unsupported import Unsupported
from .. import ops, outputs
from ..dtypes import to_numpy, to_torch
from ..files import quietly
from ..flow import Flow, Variables
from ..interpreter import Interpreter
from ..nodes import SourceBlock, Variable
from ..objects import Objects
from ..state import run_with_state
from ..values import Number, Raises, Tensor
from .capture import Captured
from .fx import Writer, aten, kind_of, type_of
from .guards import require_guards
from .ports import Input, inputs_of, output_keys, user_arguments
from .tracing import tracing

_STORED = ("PARAMETER", "BUFFER", "CONSTANT_TENSOR")


class _Variant(NamedTuple):
    program: Any
    guarded: Any  # The same before it was decomposed, which alone has the guards.
    inputs: list[Input]


def _opened(source: Any, request: Request) -> list[_Variant]:
    is_captured = isinstance(source, Captured)
    if not is_captured and request.signature not in (None, "forward"):
        raise unknown_name("method", request.signature, ["forward"])
    try:
        return [
            _Variant(program, program, inputs_of(program, request, by_position=is_captured))
            for program in (source.programs if is_captured else [source])
        ]
    except Unsupported as error:
        raise ModelError(f"an input is not supported: {error.reason}") from None


def read(source: Any, request: Request) -> Graph:
    variants = _opened(source, request)
    try:
        graph = _translated(variants, request)
        if graph.unsupported():
            simpler = [own._replace(program=_decomposed(own.program)) for own in variants]
            other = _translated(simpler, request)
            graph = graph if other.unsupported() else other
    except Raises as error:
        raise ModelError(f"the model fails on such inputs: {error}") from None
    except Unsupported as error:
        what = error.kind or "the program"
        raise ModelError(f"{what} is not supported: {error.reason}") from None
    graph.port_options = {x.name: x.options for x in variants[0].inputs}
    return graph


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
    operands = []
    for spec in signature.input_specs:
        if spec.kind.name == "USER_INPUT":
            operands.append(arguments.pop(0))
        elif spec.kind.name in _STORED:
            operands.append(stored.setdefault(spec.target, Variable("", type_of(None))))
        else:
            raise ModelError(f"the program takes a {spec.kind.name.lower()}, which is not a tensor")
    pairs = list(zip(signature.output_specs, writer.inline(program.graph_module, operands)))
    # A functional program returns its buffers' next contents, which may be each other's last.
    kept = [(s, writer.apply(aten.clone.default, x) if _is_tensor(x) else x) for s, x in pairs]
    for spec, result in kept:
        if spec.kind.name in ("BUFFER_MUTATION", "PARAMETER_MUTATION"):
            writer.apply(aten.copy_.default, stored[spec.target], result)
    results = [writer.variable(x) for spec, x in kept if spec.kind.name == "USER_OUTPUT"]
    tensors = {**program.constants, **program.state_dict}
    block = SourceBlock([*stored.values(), *given], writer.nodes, results)
    return block, {name: tensors[name] for name in stored}


def _is_tensor(operand: Any) -> bool:
    return isinstance(operand, Variable) and operand.type.kind() == "TensorType"


def _translated(variants: list[_Variant], request: Request) -> Graph:
    b, (general, *special) = Builder("forward", fold=request.fold), variants
    inputs = [b.input(x.name, TensorType(x.dtype, x.shape)) for x in general.inputs]
    flow, bodies = Flow(b), [_body(own.program, own.inputs) for own in variants]
    run = Interpreter(flow, Objects(flow, {}), [x.name for x in inputs], lambda _need: False)

    def call(number: int, values: list[Value]) -> Variables:
        own, (body, stored) = variants[number], bodies[number]
        examples = {value: x.example for x, value in zip(own.inputs, values)}
        sources = {text: value for x, value in zip(own.inputs, values) for text in x.sources}
        with b.at("inputs"):
            require_guards(flow, own.guarded, examples, sources)
        weights = [run.objects.item(tensor, name) for name, tensor in stored.items()]
        given = [(Tensor if torch.is_tensor(x) else Number)(v) for v, x in examples.items()]
        results = run.block(body, [*weights, *given], {})
        named = zip(results, body.results, output_keys(own.program))
        return tuple(y for x, kind, key in named for y in outputs.flatten(flow, x, kind.type, key))

    def choose(number: int = len(special)) -> Variables:
        """The later a variant is, the more of its sizes are 1."""
        pairs = [(value, x.shape) for value, x in zip(inputs, variants[number].inputs)]
        tests = [b("equal", b.dim(x, i), 1) for x, own in pairs for i in _ones(own) if number]
        return flow.branch(
            reduce(partial(b, "and"), tests, b.constant(True)),
            lambda: call(number, [_narrowed(b, *pair) for pair in pairs]),
            lambda: choose(number - 1),
        )

    return prune(b.finish(outputs.picked(outputs.named(run_with_state(flow, choose)), request)))


def _ones(shape: Dims) -> list[int]:
    return [axis for axis, dim in enumerate(shape) if dim == 1]


def _narrowed(b: Builder, x: Value, shape: Dims) -> Value:
    narrowed = b("ensure_shape", x, b.shape_of_dims(shape))
    narrowed.name = x.name
    return narrowed


def runner(source: Any, request: Request) -> tuple[Callable[[Named], Named], Any]:
    """Return a function that calls the source in PyTorch, and the module that it calls."""
    program, _, inputs = _opened(source, request)[0]
    with quietly():
        module = source.module if isinstance(source, Captured) else program.module()
    # A global hook would run on the wrapper too.
    call = module.forward if isinstance(source, Captured) else module
    specs = [x for x in program.graph_signature.output_specs if x.kind.name == "USER_OUTPUT"]
    pairs = zip(output_keys(program), specs)
    names = outputs.output_names(
        [key for key, x in pairs if getattr(x.arg, "value", 0) is not None]
    )

    def run(given: Named) -> Named:
        flat = user_arguments(program)
        for x in inputs:
            tensor = to_torch(given[x.name])
            flat[x.position] = tensor if torch.is_tensor(x.example) else tensor.item()
        args, kwargs = pytree.tree_unflatten(flat, program.call_spec.in_spec)
        results = [x for x in pytree.tree_leaves(call(*args, **kwargs)) if x is not None]
        if len(results) != len(names):
            raise Mismatch(f"the source gives {len(results)} output(s), not {len(names)}")
        arrays = (to_numpy(x) if torch.is_tensor(x) else x for x in results)
        return outputs.picked(dict(zip(names, arrays)), request)

    return run, module
