"""Stores the large matrices of products, convolutions and lookups in fewer bits."""

from __future__ import annotations

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..base.dtypes import FLOAT32, WEIGHT_BITS, as_dtype, is_half
from ..base.errors import ModelError
from ..graph.expression import evaluate
from ..graph.ir import Block, Graph, Node, Value
from ..graph.narrow import FEWEST_CHANNELS, FEWEST_WEIGHTS, Narrow, rounded, stored_bytes
from ..graph.ops.linalg import einsum_letters
from ..graph.types import is_float
from .expansion import Claims, expand_composites
from .prune import prune
from .rewrite import Rewriter

_FEWEST_KEPT = 2**14  # Weights in a matrix whose own 16 bits are kept.
_MOST_LEFT = 0.6  # Of its size as float32. Filling out a thin matrix would cost more.


@dataclass(eq=False)
class _Matrix:
    """Tied weights are one matrix, however each use lays it out."""

    contents: np.ndarray  # As [depth, columns].
    name: str
    uses: list[_Use] = field(default_factory=list)


@dataclass(frozen=True)
class _Use:
    node: Node
    position: int  # Of the weights among its operands.
    depth: tuple[int, ...]  # Their axes that are summed over, or that a lookup keeps.
    columns: tuple[int, ...]

    @property
    def weights(self) -> Value:
        return self.node.inputs[self.position]


def narrow_weights(graph: Graph, weight_dtype: str | None, *, fold: bool, claims: Claims) -> Graph:
    """With no `weight_dtype` nothing is rounded, but what the source has in 16 bits stays so."""
    if graph.weights is not None or not (weight_dtype or _own_halves(graph)):
        return graph
    expanded = expand_composites(graph, fold=fold, claims=claims)
    if weight_dtype and any(_is_wider(x, weight_dtype) for x in expanded.body.nodes):
        expanded = prune(_Widener(expanded, weight_dtype, fold).run())
    inner, plan = _inner_values(expanded.body), dict[Node, tuple[_Use, Narrow, str]]()
    for matrix in _matrices(expanded, FEWEST_WEIGHTS if weight_dtype else _FEWEST_KEPT):
        if (
            chosen := _chosen(matrix, weight_dtype, inner)
            if weight_dtype
            else _exact(matrix, graph)
        ):
            narrow = _rounded(matrix, chosen)
            plan |= {use.node: (use, narrow, matrix.name) for use in matrix.uses}
    return prune(_Narrower(expanded, plan, fold).run()) if plan else graph


def _own_halves(graph: Graph) -> bool:
    constants = (node.output for node in graph.body.nodes if node.op.name == "constant")
    return bool(graph.half_dtypes) or any(is_half(x.dtype) and x.rank for x in constants)


def _uses(node: Node) -> Iterator[_Use]:
    """Yield each way in which a node could take a matrix."""
    name, inputs = node.op.name, node.inputs
    if name == "matmul" and inputs[1].rank == 2:
        yield _Use(node, 1, (0,), (1,))
    if any(x.is_array or x.rank is None for x in inputs):
        return
    if name == "matmul" and inputs[0].rank == 2:
        yield _Use(node, 0, (1,), (0,))
    elif name == "take" and inputs[0].rank == 2:
        yield _Use(node, 0, (1 - (axis := node.attributes["axis"] % 2),), (axis,))
    elif name == "conv" and (kernel := inputs[1].shape):
        is_whole = kernel[-2] == (inputs[0].shape or (None,))[-1]  # It has one group.
        if is_whole and isinstance(kernel[-1], int) and kernel[-1] >= FEWEST_CHANNELS:
            yield _Use(node, 1, tuple(range(len(kernel) - 1)), (len(kernel) - 1,))
    elif name == "einsum" and len(inputs) == 2:
        *terms, result = einsum_letters(node)
        for position, (own, other) in ((1, terms[::-1]), (0, terms)):
            is_plain = all(len(set(x)) == len(x) for x in terms)
            if is_plain and set(own) ^ set(other) == set(result):
                depth = tuple(k for k, letter in enumerate(own) if letter in other)
                sizes = inputs[1 - position].shape or ()
                if all(
                    sizes[other.index(own[k])] == (inputs[position].shape or ())[k] for k in depth
                ):
                    columns = tuple(k for k in range(len(own)) if k not in depth)
                    yield _Use(node, position, depth, columns)


def _matrices(graph: Graph, fewest: int) -> list[_Matrix]:
    found = defaultdict[object, list[_Matrix]](list)
    for node in graph.body.walk():
        for use in _uses(node):
            given = use.weights.constant
            if given is None or given.size < fewest or not is_float(given.dtype):
                continue
            depth = math.prod(given.shape[k] for k in use.depth)
            contents = given.transpose(use.depth + use.columns).reshape(depth, -1)
            alike = found[contents.shape, contents.dtype, zlib.crc32(contents[0].tobytes())]
            same = next((x for x in alike if _are_equal(x.contents, contents)), None)
            if same is None:
                alike.append(same := _Matrix(contents, use.weights.name))
            same.uses.append(use)
            break
    return [matrix for alike in found.values() for matrix in alike]


def _are_equal(x: np.ndarray, y: np.ndarray) -> bool:
    return x.__array_interface__ == y.__array_interface__ or np.array_equal(x, y)


def _inner_values(body: Block) -> set[Value]:
    """Return the floats that a later layer's weights multiply. An output layer's are not such."""
    earlier, pending = defaultdict[Value, list[Value]](list), list[Value]()
    for node in body.walk():
        for position, value in enumerate(node.outputs):
            if node.op.name == "loop":
                inner = node.blocks[0]
                earlier[value] += [node.inputs[position + 2], inner.results[position + 1]]
                earlier[inner.parameters[position + 1]].append(value)
            else:
                earlier[value] += [side.results[position] for side in node.blocks] or node.inputs
        if node.op.name in ("matmul", "einsum", "conv"):
            if any(x.constant is not None for x in node.inputs):
                pending += node.inputs
    found = set[Value]()
    while pending:
        if (value := pending.pop()) not in found and is_float(value.dtype):
            found.add(value)
            pending += earlier[value]
    return found


def _is_smaller(matrix: _Matrix, name: str) -> bool:
    depth, columns = matrix.contents.shape
    return stored_bytes(depth, columns, WEIGHT_BITS[name]) <= _MOST_LEFT * 4 * depth * columns


def _chosen(matrix: _Matrix, asked: str, inner: set[Value]) -> str | None:
    """No later layer averages out an output layer's errors, and a lookup gains no speed."""
    nodes = [use.node for use in matrix.uses]
    if asked == "int4" and any(x.op.name == "take" or x.output not in inner for x in nodes):
        asked = "int8"
    with np.errstate(all="ignore"):
        largest = float(max(matrix.contents.max(), -matrix.contents.min()))
    if not math.isfinite(largest) or not _is_smaller(matrix, asked):  # A mask is no weight.
        return None
    most = float(np.finfo(np.float16).max) if asked == "float16" else 2.0**127
    if largest > most:
        advice = 'Use "bfloat16", which has the range of float32' * (asked == "float16")
        raise ModelError(
            f"weight_dtype={asked!r} holds numbers up to {most:.5g}, but {matrix.name!r} has "
            f"{largest:.5g}. {advice or 'Leave it out'}."
        )
    return asked


def _exact(matrix: _Matrix, graph: Graph) -> str | None:
    """Return the 16-bit dtype that the source has a matrix in, if it does."""
    contents = matrix.contents
    if not _is_smaller(matrix, "float16") or contents.dtype.itemsize > 4:
        return None
    if is_half(contents.dtype):
        return contents.dtype.name
    with np.errstate(all="ignore"):
        names = sorted(graph.half_dtypes)
        return next((x for x in names if (contents.astype(as_dtype(x)) == contents).all()), None)


def _rounded(matrix: _Matrix, name: str) -> Narrow:
    with np.errstate(under="ignore"):
        return rounded(matrix.contents, name)


def _is_wider(node: Node, weight_dtype: str) -> bool:
    is_stored = node.op.name == "widen" and all(x.constant is not None for x in node.inputs)
    return is_stored and node.attributes["bits"] > WEIGHT_BITS[weight_dtype]


class _Widener(Rewriter):
    """Makes plain matrices of narrow ones that are to be narrower still."""

    def __init__(self, graph: Graph, weight_dtype: str, fold: bool) -> None:
        super().__init__(graph, fold=fold)
        self._weight_dtype = weight_dtype

    def node(self, node: Node) -> Sequence[Value]:
        if _is_wider(node, self._weight_dtype) and (contents := evaluate(node)):
            return [self.b.constant(contents[0], name=node.inputs[0].name)]
        return super().node(node)


class _Narrower(Rewriter):
    def __init__(
        self, graph: Graph, plan: dict[Node, tuple[_Use, Narrow, str]], fold: bool
    ) -> None:
        super().__init__(graph, fold=fold)
        self._plan = plan

    def node(self, node: Node) -> Sequence[Value]:
        if node not in self._plan:
            return super().node(node)
        b, (use, narrow, name) = self.b, self._plan[node]
        x, given = self.new[node.inputs[1 - use.position]], np.asarray(use.weights.constant)
        depth, columns = ([given.shape[k] for k in axes] for axes in (use.depth, use.columns))
        shape = given.shape if node.op.name == "conv" else (math.prod(depth), math.prod(columns))
        matrix = narrow.widened(b, shape, name)
        if node.op.name == "take":
            (result,) = self.emit(node, matrix, x, axis=1)
            if use.columns == (0,):
                result = b("transpose", result, axes=(*range(1, result.rank or 1), 0))
        elif node.op.name == "conv":
            (result,) = self.emit(node, b("cast", x, dtype=FLOAT32), matrix)
        else:
            result = self._product(use, b("cast", x, dtype=FLOAT32), matrix, columns)
        return [b("cast", result, dtype=node.output.dtype)]

    def _product(self, use: _Use, x: Value, matrix: Value, columns: list[int]) -> Value:
        """Return a `matmul` or an `einsum` as a product with the matrix on the right."""
        b, rank = self.b, x.rank or 0
        if use.node.op.name == "matmul":
            if use.position == 1 or rank == 1:
                return b("matmul", x, matrix)
            order = (*range(rank - 2), rank - 1, rank - 2)
            return b("transpose", b("matmul", b("transpose", x, axes=order), matrix), axes=order)
        *terms, result = einsum_letters(use.node)
        own, other = terms[use.position], terms[1 - use.position]
        rows = [letter for letter in other if letter not in own]
        dims = [b.dim(x, other.index(letter)) for letter in rows]
        x = b("transpose", x, axes=tuple(map(other.index, rows + [own[k] for k in use.depth])))
        y = b("matmul", b("reshape", x, [*dims, b.dim(matrix, 0)]), matrix)
        letters = rows + [own[k] for k in use.columns]
        y = b("reshape", y, [*dims, *columns])
        return b("transpose", y, axes=tuple(map(letters.index, result)))
