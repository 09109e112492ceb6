"""Loops that change a tensor in place, and those that must not."""

import numpy as np
import pytest

from tensorarray.backends import generate
from tensorarray.backends.python.updates import find_in_place
from tensorarray.base.dtypes import FLOAT32
from tensorarray.deploy.model import Model
from tensorarray.graph.builder import Builder
from tensorarray.graph.ops.indexing import set_index
from tensorarray.graph.types import TensorType
from tensorarray.transforms import simplify
from tests.support.compare import assert_same
from tests.support.soundness import check_soundness


def scatter(b, x, t, row):
    return b("scatter_nd", x, b("stack", t, axis=0), row, combine="add", wrap=False)


def swap(b, t, x, h):
    first, own = b.index(x, 0), b.index(x, t)
    return set_index(b, set_index(b, x, [0], own), [t], b("add", first, h)), own


def read_back(b, t, x, h):
    x = scatter(b, x, t, b("mul", b("take", x, b("sub", t, 1), axis=0, wrap=True), h))
    return x, b.index(x, 0)


def shift(b, t, x, h):
    return set_index(b, x, [slice(1, None)], b.index(x, slice(None, -1))), h


def read_the_old_one(b, t, x, h):
    return set_index(b, x, [t], h), b.index(x, t)


def read_it_whole(b, t, x, h):
    doubled = b("add", x, x)
    return scatter(b, x, t, h), b.index(doubled, t)


@pytest.mark.parametrize(
    ("step", "in_place"),
    [
        (swap, True),
        (read_back, True),
        (shift, True),
        (read_the_old_one, False),
        (read_it_whole, False),
    ],
)
@pytest.mark.parametrize("sized", [True, False], ids=["sized", "unsized"])
def test_updates_keep_the_meaning_of_values(step, in_place, sized):
    b = Builder()
    given = b.input("x", TensorType(FLOAT32, (None, 3)))
    x = given if sized else b.index(given, slice(1, None))
    results = b.loop(
        lambda t, *state: [True, *step(b, t, *state)], [x, b.index(x, -1)], trips=b.dim(x, 0)
    )
    graph = simplify(b.finish(dict(zip("abc", [*results, x]))))
    assert bool(find_in_place(graph.body.nodes).updates) == in_place
    data = np.arange(15, dtype=np.float32).reshape(5, 3)
    data.flags.writeable = False
    expected = check_soundness(graph, [data])
    for jit in (False, True):
        for pair in zip(Model(generate(graph, jit=jit))(data), expected):
            assert_same(*pair)
