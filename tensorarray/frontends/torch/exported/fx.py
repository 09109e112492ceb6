"""Rewrites an FX graph as TorchScript's nodes. Higher-order ops become loops and branches."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from ....base.errors import ModelError
from ....base.limits import MAX_BLOCK_DEPTH
from ....graph.ir import FOREVER
from ..dtypes import code_of
from ..nodes import SourceBlock, SourceNode, Variable, schema_arguments
from .seeds import SEED_OP

aten = torch.ops.aten
# The functions on sizes and numbers, where aten calls them something else.
_RENAMED = {
    **{"truediv": "aten::div", "mod": "aten::remainder", "pos": "aten::positive"},
    **{"and_": "aten::__and__", "or_": "aten::__or__", "xor": "aten::__xor__"},
    **{"not_": "aten::__not__", "sym_not": "aten::__not__", "_sym_sqrt": "aten::sqrt"},
    **{"lshift": "aten::__lshift__", "rshift": "aten::__rshift__"},
    **{"sym_max": "prim::max", "sym_min": "prim::min"},
    **{"sym_float": "aten::Float", "sym_int": "aten::Int"},
}


def kind_of(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return "aten::manual_seed" if target._schema.name == SEED_OP else target._schema.name
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order::{target.name()}"
    name, module = getattr(target, "__name__", str(target)), getattr(target, "__module__", None)
    if module in ("_operator", "math", "builtins", "torch"):
        return _RENAMED.get(name, f"aten::{name}")
    return f"{module}::{name}"


def type_of(example: Any) -> Any:
    """Return TorchScript's type for what FX recorded of a value."""
    if isinstance(example, bool | torch.SymBool):
        return torch._C.BoolType.get()
    if isinstance(example, int | torch.SymInt):
        return torch._C.IntType.get()
    if isinstance(example, float | torch.SymFloat):
        return torch._C.FloatType.get()
    if isinstance(example, list | tuple):
        return torch._C.ListType.ofTensors()
    return torch._C.TensorType.get()


def _only_asserts(node: Any) -> bool:
    is_bound = node.target is operator.ge and node.args[1] == 0
    return is_bound and all(user.target is aten._assert_scalar.default for user in node.users)


def _is_channels_last(node: Any) -> bool | None:
    """Whether an image was traced with dense channels last, or None if that was not recorded."""
    image = node.meta.get("val")
    numbers = (*image.shape, *image.stride()) if isinstance(image, torch.Tensor) else (None,)
    hints: list[Any] = [x.node.hint if isinstance(x, torch.SymInt) else x for x in numbers]
    if None in hints:
        return None
    like = torch.empty_strided(hints[:4], hints[4:], device="meta")
    return like.is_contiguous(memory_format=torch.channels_last)


class Writer:
    """Collects nodes. An operand is a `Variable`, a constant, or a list of either."""

    def __init__(self) -> None:
        self.nodes: list[SourceNode] = []
        self._depth = 0

    def inline(self, module: Any, operands: Sequence[Any]) -> list[Any]:
        """Add the nodes of a graph module, and return its results."""
        placeholders = module.graph.find_nodes(op="placeholder")
        scope = dict(zip(placeholders, operands, strict=True))
        for node in module.graph.nodes:
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), scope.__getitem__)
            if node.op == "get_attr":
                scope[node] = operator.attrgetter(node.target)(module)
            elif node.op == "output":
                return list(args[0]) if isinstance(args[0], list | tuple) else [args[0]]
            elif node.op != "placeholder":
                scope[node] = self._call(node, args, kwargs)
        return []

    def variable(self, operand: Any) -> Variable:
        if isinstance(operand, Variable):
            return operand
        if isinstance(operand, list | tuple):
            return self._add("prim::ListConstruct", operand, [[]])[0]
        if isinstance(operand, torch.dtype):
            operand = code_of(operand)
        elif isinstance(operand, torch.memory_format):
            operand = None if operand == torch.preserve_format else str(operand)
        elif isinstance(operand, torch.layout):
            operand = None
        (result,) = self._add("prim::Constant", [], [operand])
        self.nodes[-1].attributes["value"] = operand
        return result

    def apply(self, op: Any, *args: Any, gives: Any = None) -> Variable:
        """Add one of aten's overloads, whose result is of the type of `gives`, or a tensor."""
        return self._overload(op, args, {}, [gives])[0]

    def _add(
        self, kind: str, operands: Sequence[Any], examples: Sequence[Any], name: str = ""
    ) -> list[Variable]:
        inputs = list(map(self.variable, operands))
        outputs = [Variable(name, type_of(example)) for example in examples]
        self.nodes.append(SourceNode(kind, inputs, outputs, []))
        return outputs

    def _overload(
        self, op: Any, args: Sequence[Any], kwargs: Any, examples: Sequence[Any], name: str = ""
    ) -> list[Variable]:
        arguments = schema_arguments(op._schema)
        rest = (kwargs.get(argument.name, argument.default) for argument in arguments[len(args) :])
        outputs = self._add(kind_of(op), [*args, *rest], examples, name)
        self.nodes[-1].arguments = arguments
        return outputs

    def _call(self, node: Any, args: Any, kwargs: Any) -> Any:
        target, example, kind = node.target, node.meta.get("val"), kind_of(node.target)
        is_several = isinstance(example, list | tuple)
        if target is operator.getitem and isinstance(args[0], list):
            return args[0][args[1]]
        if kind == "aten::sym_storage_offset" and all(map(_only_asserts, node.users)):
            return 0  # Export asserts that a slice at a computed place starts within its storage.
        if kind in _CONTROL and (results := _CONTROL[kind](self, *args)) is not None:
            return results
        if not isinstance(target, torch._ops.OpOverload):
            operands = [x for x in args if not isinstance(x, torch.nn.Module)]
            results = self._add(kind, operands, example if is_several else [example], node.name)
            return results if is_several else results[0]
        count = len(target._schema.returns)
        examples = [example] if count == 1 else example or [None] * count
        results = self._overload(target, args, kwargs, examples, node.name)
        if kind == "aten::upsample_nearest2d":
            self.nodes[-1].attributes["channels_last"] = _is_channels_last(node.args[0])
        if count == 1 and is_several:
            self.nodes[-1].unpacked = len(example)
            return self._add("prim::ListUnpack", results, example)
        return results[0] if count == 1 else results

    @contextmanager
    def _block(self, parameters: Sequence[Variable] = ()) -> Iterator[SourceBlock]:
        if self._depth >= MAX_BLOCK_DEPTH:
            raise ModelError(f"loops and branches nest deeper than the limit of {MAX_BLOCK_DEPTH}")
        block, outer = SourceBlock(list(parameters), [], []), self.nodes
        self.nodes, self._depth = block.nodes, self._depth + 1
        yield block
        self.nodes, self._depth = outer, self._depth - 1

    def _holding(self, kind: str, operands: Any, like: Any, *blocks: SourceBlock) -> list[Variable]:
        outputs = [Variable("", variable.type) for variable in like]
        inputs = list(map(self.variable, operands))
        self.nodes.append(SourceNode(kind, inputs, outputs, list(blocks)))
        return outputs

    def _truth(self, operand: Any) -> Variable:
        return self.apply(aten.Bool.Tensor, operand, gives=True)

    def _loop(self, trips: Any, proceed: Any, initial: Any, step: Callable[..., Any]) -> list[Any]:
        """`step(index, carried)` gives whether to proceed, and then what is carried."""
        initial = list(map(self.variable, initial))
        index, carried = Variable("", type_of(0)), [Variable(x.name, x.type) for x in initial]
        with self._block([index, *carried]) as body:
            body.results = list(map(self.variable, step(index, carried)))
        return self._holding("prim::Loop", [trips, proceed, *initial], initial, body)

    def cond(self, condition: Any, then: Any, otherwise: Any, operands: Any) -> list[Any]:
        sides = []
        for module in (then, otherwise):
            with self._block() as side:
                side.results = list(map(self.variable, self.inline(module, operands)))
            sides.append(side)
        return self._holding("prim::If", [self._truth(condition)], sides[0].results, *sides)

    def while_loop(self, test: Any, body: Any, initial: Any, fixed: Any) -> list[Any]:
        def holds(carried: Any) -> Variable:
            return self._truth(*self.inline(test, [*carried, *fixed]))

        def step(_index: Variable, carried: Any) -> list[Any]:
            after = self.inline(body, [*carried, *fixed])
            return [holds(after), *after]

        return self._loop(FOREVER, holds(initial), initial, step)

    def scan(self, body: Any, initial: Any, xs: Any, fixed: Any) -> list[Any]:
        count = len(initial)
        ys = [y and self.variable([]) for y in body.graph.output_node().args[0][count:]]

        def step(index: Variable, carried: Any) -> list[Any]:
            rows = [self.apply(aten.select.int, x, 0, index) for x in xs]
            results = self.inline(body, [*carried, *rows, *fixed])
            for collected, y in zip(ys, results[count:]):
                if collected:
                    self._add("aten::append", [collected, y], [[]])
            return [True, *results[:count]]

        final = self._loop(self.apply(aten.sym_size.int, xs[0], 0, gives=0), True, initial, step)
        return [*final, *(y and self.apply(aten.stack.default, y) for y in ys)]

    def map(self, body: Any, xs: Any, fixed: Any) -> list[Any]:
        return self.scan(body, [], xs, fixed)

    def with_gradients(self, _enabled: bool, body: Any, *operands: Any) -> list[Any]:
        return self.inline(body, operands)

    def with_autocast(self, device: str, _dtype: Any, enabled: bool, /, *rest: Any) -> Any:
        """Where it is on, it changes dtypes in ways that the graph does not show."""
        return None if enabled and device == "cpu" else self.inline(rest[1], rest[2:])


_CONTROL: dict[str, Callable[..., Any]] = {
    "higher_order::cond": Writer.cond,
    "higher_order::while_loop": Writer.while_loop,
    "higher_order::scan": Writer.scan,
    "higher_order::map_impl": Writer.map,
    "higher_order::wrap_with_set_grad_enabled": Writer.with_gradients,
    "higher_order::wrap_with_autocast": Writer.with_autocast,
}
