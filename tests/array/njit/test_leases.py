"""Compiled loops that write under one claim give what the same loops give in Python."""

import os
import random
import threading

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tensorarray import ShapeError, TensorArray, unstack

pytestmark = pytest.mark.filterwarnings("ignore::tensorarray.DroppedWriteWarning")
PROGRAMS = max(int(os.environ.get("TENSORARRAY_SOAK", "0")) // 25, 6)


@numba.extending.register_jitable
def branch(array, value):
    return array.append(value)


STATEMENTS = [
    *["a = a.append(i)"] * 6,
    "b = b.append(i + 100)",
    "a = a.append(a[-1] + len(a))",
    "a = a.append(a[0] if i % 2 else -i)",
    "a = a.append(branch(a, 5)[-1])",
    "a = a.append(b.append(i)[-2])",
    "a = a.write(len(a), i)",
    "a = a.write(i % len(a), -i)",
    "a = a.write(len(a) + 1, i)",
    "b = a",
    "b = a.append(-i)",
    "a, b = b, a",
    "a = a.append(i).append(i)",
    "a = branch(a, i)",
    "a = a[:-1] if len(a) > 1 else a",
    "kept.append(a)",
    "views.append(a.stack())",
    "total += a.stack().sum() + b[-1]",
    "pair = (a, i)\nb = pair[0].append(7)",
    "while len(a) % 3:\n    a = a.append(a[-1])",
    "for x in a[-2:]:\n    a = a.append(x)",
]


def block(dice, depth):
    lines = []
    for _ in range(dice.randint(1, 3)):
        roll, test = dice.random(), f"(i + j) % {dice.randint(2, 40)} == 1"
        if depth < 2 and roll < 0.35:
            head = f"if {test}:" if roll < 0.25 else f"for j in range(i % {dice.randint(2, 5)}):"
            lines += [head, *(f"    {x}" for x in block(dice, depth + 1))]
        elif roll < 0.4:
            lines += [f"if {test} and i > 90:", "    " + dice.choice(["break", "continue"])]
        else:
            lines += dice.choice(STATEMENTS).split("\n")
    return lines


def program(seed):
    dice = random.Random(seed)
    body = [*block(dice, 0), "a = a.append(i)", *block(dice, 0)]
    lines = ["b, j, total = a, 0, 0", "kept, views = [a], [a.stack()]", "for i in range(n):"]
    lines += [*(f"    {x}" for x in body), "return a, b, total, kept, views"]
    text, names = "def run(a, n):\n    " + "\n    ".join(lines), {"branch": branch}
    exec(text, names)
    return text, names["run"]


def plain(a, b, total, kept, views):
    return total, [np.asarray(x).tolist() for x in (a, b, a.append(1), b.append(2), *kept, *views)]


@pytest.mark.filterwarnings("ignore:.* went on as a copy in memory")
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_loops(seed, tmp_path):
    text, run = program(seed)
    compiled, expected = numba.njit(run), plain(*run(unstack([3]), 150))
    for start in (TensorArray(), TensorArray(file=tmp_path / "log.npy")):
        start = start.append(3)
        assert plain(*compiled(start, 150)) == expected, text
        assert start.append(4).stack().tolist() == [3, 4]


@numba.njit(nogil=True)
def fill(array, values):
    for value in values:
        array = array.append(10 // value)
    return array


def filtered(count):
    array = TensorArray()
    for i in range(count):
        if i % 3:
            array = array.append(i)
    return array


def until(count):
    array, other = TensorArray().append(1), TensorArray()
    while array[-1] < count:
        array, other = array.append(array[-1] + 2), other.append(len(array))
    return array.extend(other)


def paired(count):
    array, other = TensorArray(), TensorArray().append(0)
    for i, (x, y) in enumerate(zip(np.arange(count), range(9, 2 * count))):
        array = array.append(other.append(i + x * y)[-1])
    return array


@pytest.mark.parametrize("loop", [filtered, until, paired])
def test_common_loops_take_a_lease(loop):
    compiled = numba.njit(loop)
    assert_array_equal(compiled(500), loop(500))
    assert "leasing.lease" in compiled.inspect_llvm(compiled.signatures[0])


def test_the_result_goes_on_in_place():
    first = fill(fill(TensorArray(), np.arange(1, 4)), np.arange(1, 4))
    later = fill(first, np.arange(1, 4)).append(0)
    assert np.shares_memory(first.stack(), later.stack())
    assert later.stack().tolist() == [10, 5, 3] * 3 + [0]


def test_an_error_in_the_loop_leaves_the_array_as_it_was():
    start = TensorArray().append(1)
    with pytest.raises(ZeroDivisionError):
        fill(start, np.array([1, 2, 5, 0]))
    assert fill(start, np.array([2])).append(7).stack().tolist() == [1, 5, 7]

    @numba.njit
    def widening(array, count):
        for i in range(count):
            array = array.append(np.ones(1 + i // 5))
        return array

    with pytest.raises(ShapeError):
        widening(TensorArray(), 9)


def test_an_error_that_is_caught_in_the_loop():
    @numba.njit
    def careful(count):
        array = TensorArray()
        for i in range(count):
            try:
                array = array.append(np.full(1 + (i % 5 == 4), i))
            except Exception:
                array = array.append(np.full(1, -1))
        return array.concat()

    assert_array_equal(careful(200), [-1 if i % 5 == 4 else i for i in range(200)])


def test_a_generator_that_yields_its_array():
    @numba.njit
    def growing(count):
        array = TensorArray(np.int64, element_shape=())
        for i in range(count):
            array = array.append(i)
            if i % 3 == 0:
                yield array

    branches = [array.append(-1) for array in growing(10)]
    assert [x.stack().tolist() for x in branches] == [[*range(n + 1), -1] for n in (0, 3, 6, 9)]


def test_loops_in_and_before_a_prange():
    @numba.njit(parallel=True)
    def sums(count):
        shared, totals = TensorArray(), np.zeros(count)
        for i in range(100):
            shared = shared.append(float(i))
        for k in numba.prange(count):
            own = shared
            for j in range(k):
                own = own.append(float(j))
            totals[k] = own.stack().sum()
        return totals

    assert_array_equal(sums(90), [4950 + k * (k - 1) // 2 for k in range(90)])


def test_threads_that_race_for_the_lease():
    for _ in range(30):
        base, results = TensorArray(size=10**5).write(0, 0).resize(1)[:], {}

        def work(k, base=base, results=results):
            results[k] = fill(base, np.full(20_000, k))

        threads = [threading.Thread(target=work, args=(k,)) for k in (1, 2, 5)]
        [x.start() for x in threads], [x.join() for x in threads]
        for k, result in results.items():
            assert_array_equal(result, [0] + [10 // k] * 20_000)


def test_a_long_loop_that_ends_early_takes_little_room():
    @numba.njit
    def early(count):
        array = TensorArray()
        for i in range(10**15):
            array = array.append(i)
            if i == count:
                raise ValueError(len(array))
        return array

    with pytest.raises(ValueError, match="6"):
        early(5)
