"""Where an op says that an axis can be computed in pieces, NumPy must give the same in pieces."""

import numpy as np
import pytest

from tensorarray.graph.builder import Builder
from tensorarray.graph.expression import evaluate
from tensorarray.graph.ir import Node, Value
from tensorarray.graph.ops import OPS
from tensorarray.graph.types import TensorType

RANDOM = np.random.default_rng(0)
X, SLIDING = (
    RANDOM.normal(size=(4, 6, 5)),
    {"strides": (2,), "dilations": (1,), "padding": ((1, 0),)},
)
BYTES = RANDOM.integers(9, size=X.shape).astype(np.uint8)
CASES = [
    ("add", [X, X[0, :, :1]], {}),
    ("where", [X[0] > 0, X, np.float64(2)], {}),
    ("transpose", [X], {"axes": (2, 0, 1)}),
    ("stack", [X, -X], {"axis": -2}),
    ("concat", [X, X[:, :2]], {"axis": 1}),
    ("take", [X, RANDOM.integers(6, size=(2, 3))], {"axis": 1}),
    ("index", [X], {"key": (1, None, slice(1, 4), slice(None))}),
    ("matmul", [X, X[0].T], {}),
    ("matmul", [X[0], X.transpose(0, 2, 1)], {}),
    ("byte_matmul", [BYTES, BYTES[0].T.astype(np.int8)], {}),
    ("sum", [X], {"axes": (1,), "keepdims": False}),
    ("max", [X], {"axes": (0,), "keepdims": True}),
    ("argmin", [X], {"axis": -1}),
    ("cumsum", [X], {"axis": 1, "exclusive": False, "reverse": True}),
    ("pad", [X, [0, 2, 0], [0, 0, 1], np.float64(7)], {"mode": "constant"}),
    ("conv", [X, RANDOM.normal(size=(3, 5, 2))], SLIDING),
    ("pool", [X], {"kind": "max", "window": (2,), **SLIDING}),
    ("einsum", [X, X[:1, :, :2]], {"equation": "...ab,...ac->...bc"}),
    ("fft", [X, [4]], {"kind": "rfft"}),
    ("take_along", [X, RANDOM.integers(6, size=(4, 3, 1))], {"axis": 1, "wrap": False}),
    ("gather_nd", [X, RANDOM.integers(6, size=(4, 3, 1))], {"batch_dims": 1, "wrap": False}),
    ("patches", [X], {"window": (2,), **SLIDING}),
]


def piece(x, axis, part):
    return x if axis is None else x[(*[slice(None)] * axis, part)]


@pytest.mark.parametrize(("name", "operands", "attributes"), CASES, ids=[x[0] for x in CASES])
def test_pieces_join_to_the_whole(name, operands, attributes):
    node = Builder(fold=False)(name, *operands, **attributes).node
    (whole,), split = evaluate(node), 0
    for axis, length in enumerate(whole.shape):
        if length < 2 or (axes := OPS[name].axes(node, axis)) is None:
            continue
        parts = []
        for part in (slice(1), slice(1, None)):
            cut = [piece(x.constant, k, part) for x, k in zip(node.inputs, axes)]
            inputs = [Value(TensorType(x.dtype, x.shape), constant=x) for x in cut]
            own = Node(
                node.op, (*inputs, *node.inputs[len(axes) :]), node.attributes, "", node.outputs
            )
            parts += evaluate(own)
        np.testing.assert_allclose(np.concatenate(parts, axis), whole, 1e-12)
        split += 1
    assert split
