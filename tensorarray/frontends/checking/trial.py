"""Runs a graph node by node, so that a run can be stopped, watched and rounded otherwise."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from functools import cached_property
from types import CodeType
from typing import Any

import numpy as np

from ... import runtime
from ...array.functions import split, unstack
from ...array.tensor_array import TensorArray, warn_of_dropped_writes
from ...base.dtypes import is_half
from ...base.generator import counter_for, drawing_from
from ...graph.composites.quantized import ROUNDER
from ...graph.expression import expression
from ...graph.ir import Block, Graph, Node, Value
from ...transforms import finalize
from ..comparison import is_inexact, widened
from ..original import Named
from .clips import joined
from .dependence import open_loops

_NAMES = {"np": np, "rt": runtime, "TensorArray": TensorArray, "split": split, "unstack": unstack}
_FEW_STEPS = 1000  # Loops with no bound get a tenth of the time, once they have taken this many.
_MOST_ELEMENTS = 2**25  # Of a value that such a loop carries.
_NOISE = 2**16 + 1  # How many numbers are drawn for a tensor; a larger one repeats them.


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_EXACT = _names("""minimum maximum copysign floor ceil trunc rint conj abs real imag neg sign
    where complex""")
_PRODUCTS = _names("""matmul einsum conv conv_transpose row_product fft inverse cholesky solve
    determinant log_determinant qr singular_vectors resample crop_and_resize ctc_beams""")
_SUMS = _names("sum prod mean cumsum cumprod")
_COMBINES = _SUMS | _names("reduce pool scatter_nd range")
_EXACT_ON_WHOLE = _names("add sub mul square cast sum cumsum matmul range mod fmod floor_div")
_ORDERS = _names("""max min argmax argmin minimum maximum pool reduce top_k unique search_sorted
    sign suppress_boxes ctc_beams scatter_nd inverse cholesky solve determinant log_determinant""")
_WINDOWS = _names("conv byte_conv pool patches")


class Endless(Exception):
    """A run has used up its time."""


class Interpreter:
    """What all trials of one graph share."""

    def __init__(self, graph: Graph) -> None:
        self.source = graph
        self._code: dict[Node, CodeType] = {}

    @cached_property
    def graph(self) -> Graph:
        return finalize(self.source)

    @cached_property
    def open_loops(self) -> set[Node]:
        return open_loops(self.graph)

    def compute(self, node: Node, operands: Sequence[Any]) -> Sequence[Any]:
        names = [f"_{position}" for position in range(len(operands))]
        if node not in self._code:
            self._code[node] = compile(expression(node, names), "<trial>", "eval")
        result = eval(self._code[node], _NAMES | dict(zip(names, operands)))
        return [result] if len(node.outputs) == 1 else result or []


class Trial:
    """An instance of a model. Each call may take `seconds` of processor time."""

    def __init__(self, interpreter: Interpreter, seconds: float) -> None:
        self._interpreter, self._seconds = interpreter, seconds
        self._state = list(interpreter.graph.state.values())
        self._counter = counter_for(0)
        self._values: dict[Value, Any] = {}
        self._start, self._steps = 0.0, 0

    def run(self, arguments: Sequence[Any]) -> Named:
        """A stream takes the arguments as a whole clip, and is flushed."""
        graph = self._interpreter.graph
        if not graph.stream:
            return self._call(arguments)
        self._state = list(graph.state.values())
        outputs = self._call([*arguments, np.False_])
        rest = self._call([*self._state[: len(arguments)], np.True_])
        return joined(graph.stream, [outputs, rest])

    def _call(self, arguments: Sequence[Any]) -> Named:
        graph, warning = self._interpreter.graph, warn_of_dropped_writes.set(False)
        self._start, self._steps = time.thread_time(), 0
        try:
            with np.errstate(all="ignore"), drawing_from(self._counter):
                results = self._block(graph.body, [*arguments, *self._state])
        finally:
            self._values.clear()
            warn_of_dropped_writes.reset(warning)
        self._state = results[len(graph.outputs) :]
        return {
            name: x if value.is_array else np.asarray(x, value.dtype)
            for name, value, x in zip(graph.outputs, graph.body.results, results)
        }

    def _compute(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        return self._interpreter.compute(node, operands)

    def _block(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        self._bind(block.parameters, arguments)
        for node in block.nodes:
            self._bind(node.outputs, self._node(node, [self._values[x] for x in node.inputs]))
        return [self._values[value] for value in block.results]

    def _bind(self, values: Sequence[Value], contents: Sequence[Any]) -> None:
        for value, x in zip(values, contents):
            is_number = isinstance(x, np.ndarray) and not x.ndim and not x.dtype.hasobject
            self._values[value] = x[()] if is_number else x

    def _node(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        if node.op.name == "constant":
            return [node.output.constant]
        if node.op.name == "weight":
            return [node.attributes["contents"]]
        if node.op.name == "if":
            return self._block(node.blocks[0 if operands[0] else 1], [])
        if node.op.name != "loop":
            return self._compute(node, operands)
        trips, proceed, *carried = operands
        is_open = node in self._interpreter.open_loops
        for step in range(trips):
            if not proceed:
                break
            self._steps += is_open
            limit = self._seconds / (10 if self._steps > _FEW_STEPS else 1)
            is_huge = is_open and any(_elements(x) > _MOST_ELEMENTS for x in carried)
            if is_huge or time.thread_time() - self._start > limit:
                raise Endless("a loop does not end in time")
            proceed, *carried = self._block(node.blocks[0], [step, *carried])
        return carried


def _elements(x: Any) -> int:
    return x.size if isinstance(x, np.ndarray) else 0


class Watched(Trial):
    """Notes the nodes that have met a case in which frameworks rightly differ."""

    def __init__(self, interpreter: Interpreter, seconds: float) -> None:
        super().__init__(interpreter, seconds)
        self.doubtful: set[Node] = set()
        self.has_empty_window = False  # Frameworks have no rule for an axis shorter than a window.

    def _compute(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        results = super()._compute(node, operands)
        if node.op.name in _WINDOWS and not np.size(results[0]):
            self.has_empty_window = True
        if node not in self.doubtful and _is_doubtful(node, operands):
            self.doubtful.add(node)
        return results


def _is_doubtful(node: Node, operands: list[Any]) -> bool:
    name = node.op.name
    if not node.op.pure or name in ("qr", "singular_vectors"):  # A vector's sign is free.
        return True
    if name == "cast" and node.output.dtype.kind in "iu" and is_inexact(node.inputs[0].dtype):
        x, limits = np.trunc(widened(operands[0]).real), np.iinfo(node.output.dtype)
        return not ((x >= limits.min) & (x < limits.max + 1.0)).all()
    if name == "scatter_nd" and node.attributes["combine"] == "set" and np.size(operands[1]):
        places = np.reshape(operands[1], (-1, np.shape(operands[1])[-1]))
        if len(np.unique(places, axis=0)) < len(places):
            return True
    if name == "search_sorted" and (operands[0][..., 1:] < operands[0][..., :-1]).any():
        return True
    floats = (x for x, value in zip(operands, node.inputs) if is_inexact(value.dtype))
    return name in _ORDERS and any(np.isnan(x).any() for x in floats)


class Shaken(Trial):
    """Moves each rounded result by up to some units in the last place, and breaks ties otherwise.

    How far that moves the outputs is how far two right implementations may differ. An odd `number`
    takes the errors of the one before it with the other sign, so that one of the two crosses any
    threshold that is near.
    """

    def __init__(self, interpreter: Interpreter, seconds: float, number: int) -> None:
        super().__init__(interpreter, seconds)
        self._random = np.random.default_rng(number // 2)
        self._sign = -1 if number % 2 else 1
        self._units = 4 if number < 2 else 32

    def _compute(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        name = node.op.name
        if name == "top_k" and self._sign < 0:
            return self._last_of_equals(node, *operands)
        rounds = name in _PRODUCTS or name in _COMBINES or node.op.elementwise
        picks = name in _EXACT or node.attributes.get("kind") in ("max", "min")
        if picks or not rounds or not is_inexact(node.outputs[0].dtype):
            return super()._compute(node, operands)
        if name == "add" and not np.ndim(operands[1]) and operands[1] == ROUNDER:  # It is `rint`.
            return super()._compute(node, operands)
        if name in _EXACT_ON_WHOLE and all(map(_is_whole, operands)):
            return super()._compute(node, operands)
        if name in _PRODUCTS or name in _SUMS:  # An error follows the terms, which may cancel.
            operands = [self._shaken(operands[0]), *operands[1:]]
        results = super()._compute(node, operands)
        terms = 1
        if name in _SUMS:
            terms = np.size(operands[0]) // (1 if "cum" in name else max(np.size(results[0]), 1))
        # A long running sum drifts, and a sigmoid is often computed from a tanh.
        growth, floor = max(math.sqrt(terms) / 16, 1), 0.03 * (name == "sigmoid")
        return [self._shaken(x, growth, floor) for x in results]

    def _shaken(self, x: Any, growth: float = 1, floor: float = 0) -> Any:
        x = np.asarray(x)
        if not is_inexact(x.dtype):
            return x
        if is_half(x.dtype):
            unit = 2.0**-10 if x.dtype == np.float16 else 2.0**-7
        else:
            unit = float(np.finfo(x.dtype).eps) * self._units * growth
        noise = np.resize(self._random.uniform(-unit, unit, min(x.size, _NOISE)), x.shape)
        wide = widened(x)
        moved = np.asarray(wide + self._sign * noise * (np.abs(wide) + floor)).astype(x.dtype)
        return np.where(np.isfinite(moved), moved, x)

    def _last_of_equals(self, node: Node, x: Any, count: Any) -> Sequence[Any]:
        axis = node.attributes["axis"]
        values, places = super()._compute(node, [np.flip(x, axis), count])
        return values, x.shape[axis] - 1 - places


def _is_whole(x: Any) -> bool:
    """Whether it holds integers so small that all agree on their sums and products."""
    x = np.asarray(x)
    if not is_inexact(x.dtype):
        return True
    limit = 16 if is_half(x.dtype) else 256
    return all(((y == np.rint(y)) & (np.abs(y) <= limit)).all() for y in (x.flat[:4], x))
