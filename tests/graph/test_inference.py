"""Shape inference, the passes and the generated code, on graphs that no framework made."""

import numpy as np
import pytest

from tensorarray import ModelError, ShapeError
from tensorarray.backends import generate
from tensorarray.base.dtypes import FLOAT32, INT32
from tensorarray.base.limits import MAX_LOOP_DEPTH
from tensorarray.base.shape import broadcast
from tensorarray.deploy.model import Model
from tensorarray.frontends.report import Report
from tensorarray.graph.builder import Builder
from tensorarray.graph.names import Namespace
from tensorarray.graph.types import TensorType
from tensorarray.transforms import simplify


def with_input(*shape):
    b = Builder()
    return b, b.input("x", TensorType(FLOAT32, shape))


def shown(value):
    return [dim if dim is None else str(dim) for dim in value.shape]


def compiled(b, **outputs):
    return Model(generate(simplify(b.finish(outputs)), jit=False))


@pytest.mark.parametrize(
    "first, second, result",
    [
        ((None,), (1,), (None,)),
        ((None,), (5,), (5,)),
        ((3, 1), (2, 1, 4), (2, 3, 4)),
        ((0,), (None,), (0,)),
        ((), None, None),
    ],
)
def test_broadcast(first, second, result):
    assert broadcast(first, second) == broadcast(second, first) == result


def test_a_conflict_names_the_node_and_both_shapes():
    b, x = with_input(2)
    with pytest.raises(ModelError, match=r"(?s)\[2\] and \[3\].*'here'"), b.at("here"):
        b("add", x, np.zeros(3, np.float32))
    with pytest.raises(ShapeError):
        broadcast((2,), (3,))


def test_sizes_flow_through_shape_arithmetic():
    b, x = with_input(None, None, 6)
    shape = b("cast", b("shape", x), dtype=INT32)
    flat = b(
        "reshape", x, b("stack", b("mul", b.index(shape, 1), 2), b.constant(-1, INT32), axis=0)
    )
    assert shown(flat) == ["2*x.1", "3*x.0"]


def test_a_loop_loosens_only_what_changes():
    b, x = with_input(None, 4)
    step = lambda _, grown, kept: [True, b("concat", grown, x, axis=0), b("tanh", kept)]  # noqa: E731
    grown, kept = b.loop(step, [x, x], trips=3)
    assert (shown(grown), shown(kept)) == ([None, "4"], ["x.0", "4"])


def test_an_array_takes_its_shape_from_a_write_in_a_branch_in_a_loop():
    b, x = with_input(None, 4)

    def body(step, array):
        write = lambda: [b("write", array, step, b.index(x, step))]  # noqa: E731
        return [True, *b.branch(b("greater", step, 0), write, lambda: [array])]

    with b.at("rows"):
        empty = b("new_array", b.dim(x, 0), dtype=FLOAT32)
    (rows,) = b.loop(body, [empty], trips=b.dim(x, 0))
    graph = simplify(b.finish({"y": b("stack_array", rows, axis=0)}))
    (array,) = Report(graph).to_dict()["arrays"]
    assert (array["name"], array["element_shape"], array["size"]) == ("rows", [4], "x.0")
    assert Model(generate(graph, jit=False))(np.ones((2, 4))).sum(1).tolist() == [0, 4]


@pytest.mark.parametrize("test", ["less", "less_equal", "greater", "greater_equal"])
@pytest.mark.parametrize("limit", [-3, 2, 6])
def test_a_counter_gives_the_trip_count(test, limit):
    b, gain = Builder(), 1 if test.startswith("less") else -1
    bound = b.input("n", TensorType(INT32, ()))

    def body(_, i, total):
        following = b("add", i, gain)
        return [b(test, following, bound), following, b("add", total, i)]

    start = b.constant(2, INT32)
    last, total = b.loop(body, [start, b.constant(0, INT32)], proceed=b(test, start, bound))
    model = compiled(b, last=last, total=total)
    steps = range(2, limit + gain * test.endswith("equal"), gain)
    assert model(limit) == (2 + gain * len(steps), sum(steps))
    assert "proceed" not in model._program.source


def test_the_deepest_nesting_converts():
    b, x = with_input(2)

    def nest(depth, value):
        if not depth:
            return b("add", value, 1)
        return b.loop(lambda _, inner: [True, nest(depth - 1, inner)], [value], trips=1)[0]

    assert compiled(b, y=nest(MAX_LOOP_DEPTH, x))([0, 1]).tolist() == [1, 2]
    with pytest.raises(ModelError, match="nest deeper"):
        nest(MAX_LOOP_DEPTH + 1, x)


def test_names_are_legal_and_unique():
    names = Namespace(["np"])
    claimed = [names.claim(text) for text in ("np", "for", "1st", "a/B c", "a_b_c", "", "é")]
    assert claimed == ["np_1", "for_1", "v1st", "a_b_c", "a_b_c_1", "value", "value_1"]
