"""Writes a block as the body of a Python function, the way a person would."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ...graph.expression import dtype_source, expression, literal, tuple_source
from ...graph.ir import FOREVER, Block, Node, Value
from ...graph.names import Namespace, hint_for
from ...graph.ops.indexing import key_source, resolved
from ...graph.types import STRING
from ..weights import Weights
from .integers import may_outgrow_int64
from .updates import find_in_place

_INLINE_WIDTH = 48  # A value with one use goes into its user's line if its text is this short.
_NAME_WIDTH = 8  # What a name is taken to cost, before names are chosen.
_SCATTER_INTO = "rt.scatter_into({x}, {indices}, {updates}, {combine}, {wrap})"


def scalar_literal(contents: np.ndarray) -> str:
    """Return the shortest plain number that gives `contents` back in its own dtype."""
    if contents.dtype == np.float32 and np.isfinite(contents):
        short = float(str(contents[()]))
        if np.float32(short) == contents:
            return literal(short)
    return literal(contents.item())


def typed_literal(contents: np.ndarray) -> str:
    if contents.dtype == STRING:
        return f"np.array({literal(contents.item())}, object)"
    if contents.dtype.name in ("int64", "bool"):  # Python's own types stand for these.
        return literal(contents.item())
    return f"{dtype_source(contents.dtype)}({scalar_literal(contents)})"


def tidy(code: str) -> str:
    """Drop the brackets that a statement does not need."""
    return ast.unparse(ast.parse(code))


def is_true(value: Value) -> bool:
    return bool(value.made_by("constant") and value.constant)


class FunctionWriter:
    """Writes one function. `names` starts with the texts of its parameters."""

    def __init__(
        self, body: Block, namespace: Namespace, names: dict[Value, str], weights: Weights
    ) -> None:
        self._weights = weights
        self.namespace = namespace
        self.names = names
        self.uses = Counter(value for node in body.nodes for value in node.uses())
        self.uses.update(body.results)
        self.inlined: set[Value] = set()
        self._body = body
        self._in_place = find_in_place(body.nodes)

    def lines(self) -> Iterator[str]:
        yield from self.statements(self._body, [], inline_results=True)
        results = [self.text(value) for value in self._body.results]
        yield tidy(f"return {', '.join(results) or '()'}")

    def text(self, value: Value) -> str:
        """Return text for `value` that is safe inside any expression."""
        if value in self.names:
            return self.names[value]
        assert value.node is not None
        if value.made_by("constant"):
            assert value.constant is not None
            if value.rank:
                return f"w.{self._weights.name(value.constant, hint_for(value))}"
            return typed_literal(value.constant)
        if value.made_by("weight"):
            name = self._weights.name(value.node.attributes["contents"], value.name)
            return f"w.{name}" if value.rank else f"w.{name}[()]"
        return f"({self.expression(value.node)})"

    def expression(self, node: Node) -> str:
        operands = [self._operand(node, value) for value in node.inputs]
        if may_outgrow_int64(node):
            operands[0] = f"np.int64({operands[0]})"
        return expression(node, operands)

    def _operand(self, node: Node, value: Value) -> str:
        """Beside an array of its own dtype a plain number will do, as NumPy keeps the dtype."""
        if node.op.elementwise and value.made_by("constant") and value.rank == 0:
            assert value.constant is not None
            beside = any(other.rank and other.dtype == value.dtype for other in node.inputs)
            if beside and value.dtype.kind in "iuf" and value.dtype.name != "bfloat16":
                return scalar_literal(value.constant)
        return self.text(value)

    def define(self, value: Value) -> str:
        if value not in self.names:
            self.names[value] = self.namespace.claim(hint_for(value))
        return self.names[value]

    def can_inline(self, node: Node) -> bool:
        if node in self._in_place.updates or node in self._in_place.reads:
            return False
        return len(node.outputs) == 1 and not node.blocks and node.op.pure and not node.op.effect

    def _choose_inlined(self, block: Block, inline_results: bool) -> None:
        readers = {value: node for node in block.nodes for value in node.inputs}
        widths: dict[Value, int] = {}
        for node in block.nodes:
            measures_input = node.op.name == "dim" and node.inputs[0] in self._body.parameters
            if node.op.name in ("constant", "weight", "dims") or measures_input:
                self.inlined.add(node.output)
            elif self.can_inline(node) and self.uses[node.output] == 1:
                if node.output not in readers and not (
                    inline_results and node.output in block.results
                ):
                    continue
                sketch = [
                    self.names.get(value, "_" * widths.get(value, _NAME_WIDTH))
                    for value in node.inputs
                ]
                width = len(expression(node, sketch))
                starts_loop = node.output in readers and bool(readers[node.output].blocks)
                if (width <= _INLINE_WIDTH and not node.output.is_array) or starts_loop:
                    self.inlined.add(node.output)
                    widths[node.output] = width

    def _reads(self, values: Iterator[Value] | Sequence[Value]) -> Iterator[Value]:
        for value in values:
            if value in self.inlined and value.node:
                yield from self._reads(value.node.inputs)
            else:
                yield value

    def statements(
        self,
        block: Block,
        targets: Sequence[tuple[str, Value | None, Value]],
        *,
        inline_results: bool = False,
    ) -> Iterator[str]:
        """Write `block`, then assign its results: each target is (name, old value, new value)."""
        self._choose_inlined(block, inline_results)
        nodes = [n for n in block.nodes if not n.outputs or n.outputs[0] not in self.inlined]
        last_read = {v: i for i, node in enumerate(nodes) for v in self._reads(node.uses())}
        last_read |= dict.fromkeys(self._reads(block.results), len(nodes))
        places = {
            value: i for i, node in enumerate(nodes) if not node.blocks for value in node.outputs
        }
        for name, old, new in targets:
            # Assign straight to the carried variable once nothing needs its old value.
            if new not in places or new in self.names:
                continue
            if old is None or last_read.get(old, -1) <= places[new]:
                self.names[new] = name
        for node in nodes:
            yield from self.statement(node)
        pending = [(name, self.text(new)) for name, _, new in targets if self.text(new) != name]
        if pending:
            names, texts = zip(*pending)
            yield tidy(f"{', '.join(names)} = {', '.join(texts)}")

    def statement(self, node: Node) -> Iterator[str]:
        if node.op.name == "loop":
            yield from self.loop(node)
        elif node.op.name == "if":
            yield from self._branch(node)
        elif node in self._in_place.updates:
            yield tidy(self._update(node))
        else:
            code = self.expression(node)
            if node in self._in_place.reads and node.op.name == "index" and node.output.rank:
                code += ".copy()"
            names = ", ".join(map(self.define, node.outputs))
            yield tidy(f"{names} = {code}" if names else code)

    def _update(self, node: Node) -> str:
        target, *operands = map(self.text, node.inputs)
        self.names[node.output] = target
        if node.op.name == "scatter_nd":
            return expression(node, [target, *operands], _SCATTER_INTO)
        key = resolved(node.attributes["key"], ("", *operands[1:]))
        return f"{target}[{key_source(key)}] = {operands[0]}"

    def _initial(self, value: Value, *, owned: bool) -> str:
        zeros = value.made_by("constant") and value.rank and value.dtype.kind in "biuf"
        if zeros and not any(value.constant.tobytes()):  # type: ignore[union-attr]
            shape = tuple_source([str(dim) for dim in value.shape or ()])
            return f"np.zeros({shape}, {dtype_source(value.dtype)})"
        return f"np.array({self.text(value)})" if owned else self.text(value)

    def loop(self, node: Node) -> Iterator[str]:
        (body,) = node.blocks
        trips, proceed, *initial = node.inputs
        index, *carried = body.parameters
        again, *results = body.results
        targets: list[tuple[str, Value | None, Value]] = []
        for start, old, new, final in zip(initial, carried, results, node.outputs):
            # A constant's name, such as "zeros", stops being true after the first step.
            named = [
                value for value in (new, start) if value.name and not value.made_by("constant")
            ]
            name = self.namespace.claim(hint_for(named[0] if named else Value(old.type)))
            yield tidy(f"{name} = {self._initial(start, owned=old in self._in_place.carried)}")
            self.names[old] = self.names[final] = name
            targets.append((name, old, new))
        flag = None
        if not (is_true(proceed) and is_true(again)):
            flag = self.namespace.claim("proceed")
            yield tidy(f"{flag} = {self.text(proceed)}")
            targets.append((flag, None, again))
        inner = []
        if flag and trips.as_dim == FOREVER and not self.uses[index]:
            yield f"while {flag}:"
        else:
            step = self.define(index) if self.uses[index] else "_"
            count = (
                "range(2**62)" if trips.as_dim == FOREVER else tidy(f"range({self.text(trips)})")
            )
            yield f"for {step} in {count}:"
            inner = [f"if not {flag}:", "    break"] if flag else []
        yield from indented([*inner, *self.statements(body, targets)])
        if index in self.names:
            self.namespace.release(self.names[index])

    def _branch(self, node: Node) -> Iterator[str]:
        names = [self.define(value) for value in node.outputs]
        condition = tidy(self.text(node.inputs[0]))
        then, otherwise = (
            list(self.statements(side, [(n, None, v) for n, v in zip(names, side.results)]))
            for side in node.blocks
        )
        yield f"if {condition}:"
        yield from indented(then)
        if otherwise:
            yield "else:"
            yield from indented(otherwise)


def indented(lines: Sequence[str]) -> list[str]:
    return ["    " + line for line in lines or ["pass"]]
