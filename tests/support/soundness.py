"""Runs a graph node by node, and checks each inferred type against the real value."""

from operator import add, floordiv, mul, sub

import numpy as np

from tensorarray import TensorArray, runtime, split, unstack
from tensorarray.base.symbols import Symbol
from tensorarray.graph.expression import expression
from tensorarray.graph.types import ANYTHING, ArrayType
from tensorarray.transforms import finalize

ARITHMETIC = {"add": add, "sub": sub, "mul": mul, "floor_div": floordiv, "maximum": max}
_NAMES = {"np": np, "rt": runtime, "TensorArray": TensorArray, "split": split, "unstack": unstack}


def check_soundness(graph, arguments):
    """Run a simplified graph on its inputs, given in order, and return its outputs."""
    graph = finalize(graph, fold=False)
    interpreter = _Interpreter(dict(zip(graph.inputs, arguments, strict=True)))
    with np.errstate(all="ignore"):
        results = interpreter.block(graph.body, [*arguments, *graph.state.values()])
    return results[: len(graph.outputs)]


class _Interpreter:
    def __init__(self, inputs):
        self.inputs = inputs
        self.values = {}
        self.code = {}

    def block(self, block, arguments):
        self.bind(block.parameters, arguments)
        for node in block.nodes:
            self.bind(node.outputs, self.node(node, [self.values[v] for v in node.inputs]))
        return [self.values[value] for value in block.results]

    def node(self, node, operands):
        if node.op.name == "constant":
            return [node.output.constant]
        if node.op.name == "if":
            return self.block(node.blocks[0 if operands[0] else 1], [])
        if node.op.name == "loop":
            trips, proceed, *carried = operands
            for step in range(trips):
                if not proceed:
                    break
                proceed, *carried = self.block(node.blocks[0], [step, *carried])
            return carried
        names = [f"_{position}" for position in range(len(operands))]
        if node not in self.code:
            self.code[node] = compile(expression(node, names), node.origin, "eval")
        result = eval(self.code[node], _NAMES | dict(zip(names, operands)))
        return [result] if len(node.outputs) == 1 else result or []

    def bind(self, values, contents):
        for value, actual in zip(values, contents, strict=True):
            place = (
                f"{value!r} from {value.node.op.name} at {value.node.origin}" if value.node else ""
            )
            self.check(value.type, actual, place)
            if value.is_size:
                assert actual >= 0, place
            if value.symbol and value.is_size:
                assert self.number(value.symbol) == actual, place
            is_number = isinstance(actual, np.ndarray) and not actual.dtype.hasobject
            self.values[value] = actual[()] if is_number and not actual.ndim else actual

    def number(self, dim):
        if not isinstance(dim, Symbol):
            return dim
        return dim.evaluate(
            lambda x: x if isinstance(x, int) else np.shape(self.inputs[x.input])[x.position],
            lambda op, x, y: ARITHMETIC[op](x, y),
        )

    def check(self, type_, actual, place):
        if isinstance(type_, ArrayType):
            assert self.number(type_.size) in (None, len(actual)), f"{place}: size {len(actual)}"
            for slot in range(len(actual)):
                if type_.dtype != ANYTHING and not actual._is_hole(slot):
                    self.check(type_.element, actual.read(slot), place)
            return
        data = np.asarray(actual, object if isinstance(actual, bytes) else None)
        is_empty_tuple = isinstance(actual, tuple) and not actual
        assert data.dtype == type_.dtype or is_empty_tuple, f"{place}: {data.dtype}"
        if type_.shape is not None:
            assert len(type_.shape) == data.ndim, f"{place}: {data.shape}"
            for dim, size in zip(type_.shape, data.shape):
                assert self.number(dim) in (None, size), f"{place}: {data.shape}"
