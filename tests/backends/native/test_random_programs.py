"""Seeded random loops, compiled and as NumPy. They aim at fusion, aliasing and buffer reuse."""

import random

import numpy as np
import pytest

from tensorarray.backends import generate
from tensorarray.base.dtypes import INT32
from tensorarray.deploy.model import Model
from tensorarray.graph.builder import Builder
from tensorarray.graph.types import TensorType
from tensorarray.targets import supported_targets
from tensorarray.transforms import simplify
from tests.support.compare import assert_native, assert_same
from tests.support.guards import fence
from tests.support.sampling import sampled


class Program:
    """Every value in the pool is [batch, width], so that any step can use any of them."""

    def __init__(self, seed):
        pick = random.Random(seed)
        self.seed, self.b, self.width = seed, Builder(), pick.choice([1, 3, 12, 40, 43, 64])
        self.dtype = np.dtype(pick.choice(["f4", "f4", "f8"]))
        self.free_batch, free_width = pick.random() < 0.6, pick.random() < 0.25
        shape = (None, None if self.free_batch else 2, None if free_width else self.width)
        self.xs = self.b.input("xs", TensorType(self.dtype, shape))
        self.ids = self.b.input("ids", TensorType(INT32, (None,)))

    def weights(self, pick, *shape):
        values = np.random.default_rng(pick.getrandbits(30)).standard_normal(shape)
        return self.b.constant((values / np.sqrt(shape[0])).astype(self.dtype))

    def step(self, pick, pool, index, depth):
        b, n, everything = self.b, self.width, slice(None)
        x, y, z = (pick.choice(pool) for _ in range(3))
        size, keep = b.dim(x, 1), {"axes": (1,), "keepdims": True}

        def times(value, rows):
            return b("matmul", value, self.weights(pick, rows, n))

        def branch():
            seeds = pick.random(), pick.random()
            sides = [lambda s=s: self.steps(s, pool, index, depth + 1, 2)[-2:] for s in seeds]
            return pick.choice(b.branch(b("equal", b("mod", index, 2), 0), *sides))

        def sliced():
            wide, start = b("tanh", b("concat", x, y, z, axis=1)), pick.randrange(2 * n)
            return b.index(wide, everything, slice(start, start + n))

        choices = [
            lambda: x,
            lambda: b(pick.choice(["add", "sub", "mul", "maximum"]), x, b("tanh", y)),
            lambda: b("sigmoid", b("add", x, self.weights(pick, n))),
            lambda: b("where", b("greater", b.index(x, everything, slice(1)), 0.3), y, z),
            lambda: b.index(x, *pick.sample([everything, slice(None, None, -1)], 2)),
            lambda: b("reshape", b("reshape", x, [-1]), [b.dim(x, 0), size]),
            lambda: b("reshape", b("transpose", x, axes=(1, 0)), [-1, size]),
            lambda: b("sub", x, b(pick.choice(["mean", "max"]), y, **keep)),
            lambda: b("softmax", x, axis=pick.randrange(2)),
            lambda: b("sin", b("cumsum", x, axis=1, exclusive=True, reverse=False)),
            lambda: b("tanh", times(x, n)),
            lambda: b("tanh", times(b("concat", x, y, axis=-1), 2 * n)),
            lambda: b("tanh", b("matmul", b("matmul", x, b("transpose", y, axes=(1, 0))), z)),
            lambda: b("add", x, b("take", self.weights(pick, 9, n), b.index(self.ids, 0), axis=0)),
            lambda: b("mul", x, b("cast", b("less", index, 2), dtype=self.dtype)),
            sliced,
        ]
        nested = [branch, lambda: pick.choice(self.loop(pick.random(), pool, depth + 1)[:3])]
        return pick.choice(choices + nested * (depth < 2))()

    def steps(self, seed, pool, index, depth, count):
        """A loop's body is traced more than once, so each trace draws from the same seed."""
        pick, pool = random.Random(seed), list(pool)
        for _ in range(count):
            pool.append(self.step(pick, pool, index, depth))
        return pool

    def loop(self, seed, outer, depth):
        b, pick = self.b, random.Random(seed)

        def body(index, first, second, third, grown, outputs):
            pick, row = random.Random(seed), b("take", self.xs, index, axis=0)
            pool = [*outer[:1], row, first, second, third]
            pool = self.steps(seed, pool, index, depth, 3 if depth else 7)
            grown = b("concat", grown, pick.choice(pool), axis=0)
            return True, *pick.choices(pool[2:], k=3), grown, b("append", outputs, pool[-1])

        with b.at(f"array {seed}"):
            outputs = b("new_array", 0, dtype=self.dtype)
        *state, outputs = b.loop(
            body, [*pick.choices(outer, k=4), outputs], trips=b.dim(self.xs, 0)
        )
        return [*state, b("stack_array", outputs, axis=0)]

    def graph(self):
        start = self.b.index(self.xs, 0)
        results = self.loop(self.seed, [start, self.b("neg", start)], 0)
        return simplify(self.b.finish({f"y{i}": value for i, value in enumerate(results)}))


@pytest.mark.parametrize("seed", sampled(range(180), 5))
def test_compiled_code_agrees_with_numpy(seed):
    """The seeds take turns on the targets that this CPU runs, with and without guard pages."""
    program, targets, is_fenced = Program(seed), supported_targets(), seed % 2 == 0
    target = targets[seed % len(targets)].name
    graph = program.graph()
    plain = Model(generate(graph, jit=False))
    compiled = Model(generate(graph, jit=True, apart=is_fenced, targets=[target]))
    assert_native(compiled)
    if is_fenced:
        fence(compiled, seed)
    for steps, batch in (
        (4, 2),
        (1, 7 if program.free_batch else 2),
        (3, 1 + (not program.free_batch)),
    ):
        xs = np.random.default_rng(seed).standard_normal((steps, batch, program.width))
        for actual, expected in zip(compiled(xs, [5]), plain(xs, [5]), strict=True):
            assert_same(actual, expected, 2e-3 if program.dtype == "f4" else None)
