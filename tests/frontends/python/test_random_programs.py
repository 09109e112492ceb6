"""Random functions of nested loops, branches, jumps and changes in place, against Python."""

import os
import random

import pytest

from tests.support.functions import assert_compiles, integers

COUNT = int(os.environ.get("TENSORARRAY_SOAK", 25))
START = """import numpy as np
def helper(box, n):
    if n % 3 == 0:
        return box["n"]
    box["n"] = (box["n"] + n) % 17
    return n
def f(xs):
    a, b, c, v, w = 1, 2, xs[0], np.zeros(3, np.int64), np.arange(3)
    seen, box, maybe = [0], {"n": 3}, None
"""
RESULT = "return int(a), int(b), int(c), v * 1, w * 1, np.array(seen), int(box['n'])"


class Writer:
    def __init__(self, seed):
        self.random, self.counters = random.Random(seed), []

    def pick(self, *options):
        return self.random.choice(options)

    def number(self, depth=0):
        plain = self.pick("a", "b", "c", "3", "box['n']", "len(xs)", "seen[-1]", *self.counters)
        if depth > 1 or self.random.random() < 0.4:
            return plain
        x, y = self.number(depth + 1), self.number(depth + 1)
        return self.pick(
            *(f"({x} + {y}) % 11", f"({x} * {y} - 5) % 13", f"max({x}, {y})", f"helper(box, {x})"),
            *(f"xs[{x} % len(xs)]", f"v[{x} % 3]", "w.sum() % 7", f"seen[{x} % len(seen)]"),
            *(
                f"({x} if {x} > {y} else {y} // 2)",
                f"({x} or {y})",
                "(5 if maybe is None else maybe)",
            ),
        )

    def condition(self):
        x, y, z = (self.number(1) for _ in range(3))
        return self.pick(
            f"{x} > {y}", f"{x} % 2", f"{x} < {y} <= {z}", f"not {x} % 3 or {y} == {z}"
        )

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        x, y, kind = self.number(), self.number(), self.random.random()
        if depth > 2 or kind < 0.45:
            name = self.pick("a", "b", "c", "maybe", "box['n']")
            return [
                self.pick(
                    *(f"{name} = {x}", f"a, b = {x}, a", f"v[{x} % 3] = {y}", f"seen.append({x})"),
                    *(f"w = (w + v * {x}) % 9", "v, w = w, v", f"v[1:] += {x} % 2", "maybe = None"),
                )
            ]
        if kind < 0.6:
            jump = self.pick(RESULT, *["break", "continue"] * (2 * in_loop))
            return [f"if {self.condition()}:", *self.block(3, in_loop)[:1], f"    {jump}"]
        otherwise = ["else:", *self.block(depth + 1, in_loop)] * (self.random.random() < 0.4)
        if kind < 0.8:
            return [f"if {self.condition()}:", *self.block(depth + 1, in_loop), *otherwise]
        k = f"k{depth}"
        head = self.pick(
            [f"for {k} in {self.pick('xs', 'range(2)', 'range(20)', f'range({x} % 4)')}:"],
            [f"{k} = 0", f"while {k} < 3 + a % 2:", f"    {k} += 1"],
        )
        self.counters.append(k)
        body = self.block(depth + 1, True)
        self.counters.pop()
        return [*head, *body, *otherwise]


@pytest.mark.parametrize("seed", range(COUNT))
def test_against_python(seed, tmp_path):
    writer, scope, path = Writer(seed), {}, tmp_path / "program.py"
    lines = [*writer.block(0, False), *writer.block(0, False), f"    {RESULT}"]
    path.write_text(START + "\n".join(lines) + "\n")
    exec(compile(path.read_text(), path, "exec"), scope)
    calls = [(integers(9, length, seed=k),) for length in (1, 2, 5) for k in range(6)]
    assert_compiles(scope["f"], {"xs": "int64[?]"}, calls, modes=[seed % 4 == 0])
