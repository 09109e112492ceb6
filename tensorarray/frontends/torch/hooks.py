"""Adds a scripted module's own hooks to its `forward`, as a call of the module does."""

from __future__ import annotations

from typing import Any

import torch

from ...base.errors import ModelError
from .nodes import SourceBlock, SourceNode, Variable, read_graph


def with_hooks(forward: SourceBlock, module: Any) -> SourceBlock:
    before, after = module._get_forward_pre_hooks(), module._get_forward_hooks()
    if not before and not after:
        return forward
    parameters = [Variable(x.name, x.type) for x in forward.parameters]
    (owner, *arguments), nodes = parameters, []

    def add(kind: str, inputs: list[Variable], types: list[Any], *blocks: SourceBlock) -> Any:
        nodes.append(SourceNode(kind, inputs, [Variable("", x) for x in types], list(blocks)))
        return nodes[-1].outputs

    def call(body: SourceBlock, *inputs: Variable) -> Variable:
        return add("prim::fork", [owner, *inputs], [body.results[0].type], body)[0]

    def hooked(hook: Any, *more: Variable) -> Variable | None:
        """Return what a hook puts in the place of the arguments or the result, if anything."""
        type_ = torch._C.TupleType([x.type for x in arguments])
        result = call(
            read_graph(hook.graph), *add("prim::TupleConstruct", arguments, [type_]), *more
        )
        if result.type.kind() == "OptionalType":
            raise ModelError(f"the hook {hook.name!r} must return None on every path, or on none")
        return None if result.type.kind() == "NoneType" else result

    for hook in before:
        if (given := hooked(hook)) and given.type.kind() == "TupleType":
            arguments = add("prim::TupleUnpack", [given], given.type.elements())
        elif given:
            arguments = [given]
    result = call(forward, *arguments)
    for hook in after:
        result = hooked(hook, result) or result
    return SourceBlock(parameters, nodes, [result])
