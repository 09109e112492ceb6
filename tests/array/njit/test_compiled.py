"""What only compiled code has: types, crossing, reference counts, the cache and typing errors."""

import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numba import njit, typed, typeof
from numba.core.errors import TypingError
from numba.core.runtime import _nrt_python, rtsys
from numba.experimental import jitclass
from numpy.testing import assert_array_equal

from tensorarray import OutOfRangeError, TensorArray, concat, split, stack, unstack

ROWS = np.arange(12, dtype=np.float32).reshape(4, 3)


def test_crossing_copies_nothing():
    array = TensorArray(size=3).write(0, ROWS[0])
    written = njit(lambda a, x: a.write(1, x))(array, ROWS[1]).write(2, ROWS[2])
    assert np.shares_memory(written.stack(), array.read(0))
    assert_array_equal(written.stack(), ROWS[:3])


def test_typed_lists_and_ndarrays_join():
    @njit
    def joins(items, rows, out):
        return stack(items, 1), concat(items, out=out), stack(rows, axis=1)

    results = joins(typed.List(ROWS), ROWS, np.empty(12, np.float32))
    for actual, expected in zip(results, (ROWS.T, ROWS.ravel(), ROWS.T)):
        assert_array_equal(actual, expected, strict=True)


def test_a_value_whose_type_widens_during_inference():
    @njit
    def halves(n):
        array, value = TensorArray(), 0
        for i in range(n):
            array = array.append(value + array.read(i - 1) if i else value)
            value += 0.5
        return array

    assert halves(3).stack().tolist() == [0, 0.5, 1.5]


def test_errors_can_be_caught_in_compiled_code():
    @njit
    def read_or_zero(array, index):
        try:
            return array.read(index)
        except Exception:
            return 0

    assert [read_or_zero(unstack([5, 6]), index) for index in (1, 2)] == [6, 0]


def test_a_failed_write_leaves_its_variable_as_it_was():
    @njit
    def fill(indices):
        array = TensorArray(size=3, element_shape=())
        for index in indices:
            try:  # noqa: SIM105
                array = array.write(index, index + 1)
            except Exception:
                pass
        return array.stack()

    assert fill(np.array([0, 7, 2, -1])).tolist() == [1, 0, 3]


def test_a_write_loop_counts_no_references_and_keeps_old_handles():
    @njit
    def fill(rows):
        array = TensorArray()
        for row in rows:
            array = array.append(row)
        return array

    @njit
    def history(rows):
        array = TensorArray().append(rows[0])
        kept = [array]
        for row in rows:
            old = array
            array = array.append(row)
            kept.append(old.write(0, row[::-1]))
        return [handle.stack() for handle in kept]

    assert_array_equal(fill(ROWS), ROWS)
    assert_array_equal(fill(ROWS.T), ROWS.T)
    code = fill.inspect_llvm(fill.signatures[0]).split("define ")[1]
    assert code.count("@NRT_incref") <= 1  # For the argument.
    for step, stacked in enumerate(history(ROWS)[1:]):
        assert_array_equal(stacked, [ROWS[step, ::-1], *ROWS[:step]])


def live_allocations():
    gc.collect()
    stats = rtsys.get_allocation_stats()
    return stats.alloc - stats.free, stats.mi_alloc - stats.mi_free


def test_nothing_leaks():
    @njit
    def everything(x):
        array = TensorArray(element_shape=(None, 3))
        for i in range(200):
            array = array.write(i % 7, x[: i % 3])
        array, last = array.insert(1, x).erase(0).scatter([9, 7, 8], stack([x, x, x])).pop()
        total = 0.0
        for row in unstack(x + 1, borrow=True):
            total += row.sum()
        rows = unstack(x).resize(6)
        return array, last, rows.read(5), rows.stack(1), split(x, (1, 3), borrow=True), total

    failing = njit(lambda: unstack(ROWS, 5))
    everything(ROWS)
    with pytest.raises(OutOfRangeError):
        failing()
    _nrt_python.memsys_enable_stats()
    before, references = live_allocations(), sys.getrefcount(ROWS)
    for _ in range(3):
        assert everything(ROWS)[0].append(ROWS).concat().shape[1] == 3
        with pytest.raises(OutOfRangeError):
            failing()
        with pytest.raises(OutOfRangeError):
            unstack(ROWS, borrow=True).scatter([0, -1], ROWS[:2])
    assert (live_allocations(), sys.getrefcount(ROWS)) == (before, references)


def test_threads_without_the_gil_race_safely():
    @njit(nogil=True)
    def extend(array, value):
        for _ in range(2000):
            array = array.append(value)
        return array

    for _ in range(30):
        base, results = extend(unstack([0]), 0), {}
        threads = [
            threading.Thread(target=lambda n=n, b=base, r=results: r.update({n: extend(b, n)}))
            for n in (1, 2, 3)
        ]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert [results[n].stack().sum() for n in (1, 2, 3)] == [2000, 4000, 6000]


CACHED = """
import numba, numpy as np
from tensorarray import TensorArray, stack

@numba.njit(cache=True)
def rows(array, n):
    for i in range(n):
        array = array.append(stack([np.ones(1) * i]))
    return array, array.read(n - 1)

print(rows(TensorArray(), 3)[0].concat().sum(), sum(rows.stats.cache_hits.values()))
try:
    rows(TensorArray(size=0), 1)
except IndexError as error:
    print(type(error).__name__)
"""


def test_cache(tmp_path):
    (script := tmp_path / "script.py").write_text(CACHED)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    for hits in "01":
        output = subprocess.check_output([sys.executable, script], env=environment, text=True)
        assert output.split() == ["3.0", hits, "OutOfRangeError"]


def test_code_that_another_release_cached_is_compiled_again(tmp_path):
    (script := tmp_path / "script.py").write_text(CACHED)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    subprocess.check_output([sys.executable, script], env=environment)
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:-64])  # Without this release's mark.
    assert subprocess.check_output([sys.executable, script], env=environment).split()[1] == b"0"


def test_a_cache_that_names_a_missing_module_is_compiled_again(tmp_path):
    (script := tmp_path / "script.py").write_text(CACHED)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    subprocess.check_output([sys.executable, script], env=environment)
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes().replace(b"njit.datatype", b"gone.datatype"))
    assert subprocess.check_output([sys.executable, script], env=environment).split()[1] == b"0"


VECTORS = typeof(TensorArray(np.float32, element_shape=(None,)))


@jitclass([("rows", VECTORS)])
class Log:
    def __init__(self):
        self.rows = TensorArray(np.float32, element_shape=(3,))

    def add(self, row):
        self.rows = self.rows.append(row)


def test_containers_of_arrays():
    @njit
    def group(rows):
        by_list = [TensorArray(np.float32, element_shape=(3,)) for _ in range(2)]
        by_dict, log = typed.Dict.empty(np.int64, VECTORS), Log()
        for number, row in enumerate(rows):
            by_list[number % 2] = by_list[number % 2].append(row)
            by_dict[number // 3] = by_dict.setdefault(number // 3, by_list[0][:0]).append(row)
            log.add(row)
        return by_list[1].stack(), by_dict[0].stack(), log.rows.stack()

    for actual, expected in zip(group(ROWS), (ROWS[1::2], ROWS[:3], ROWS), strict=True):
        assert_array_equal(actual, expected)


def in_a_list(row):
    arrays = [TensorArray(), TensorArray()]
    arrays[0] = arrays[0].append(row)


def in_a_dict(row):
    arrays = {0: TensorArray()}
    arrays[0] = arrays[0].append(row)


@pytest.mark.parametrize("function", [in_a_list, in_a_dict])
def test_an_undeclared_array_in_a_container_gets_a_short_error(function):
    with pytest.raises(TypingError, match=r"np.float32, element_shape=\(None,\)") as caught:
        njit(function)(ROWS[0])
    assert len(str(caught.value).splitlines()) < 12


def two_dtypes(flag):
    return TensorArray().append(1) if flag else TensorArray().append(1.5)


GLOBAL = unstack(ROWS)


@pytest.mark.parametrize(
    ("function", "argument", "advice"),
    [
        (lambda x: TensorArray().append(x).append(x[0]), ROWS, "Reshape the value"),
        (lambda n: TensorArray(size=n).stack(), 1, "Keep the result"),
        (lambda n: TensorArray(n), 1, r"TensorArray\(size=n\)"),
        (lambda x: TensorArray().append(x), "text", "ndarray or a number"),
        (lambda x: unstack(x).read(0.5), ROWS, "must be an integer"),
        (lambda x: unstack(x).gather(x[0]), ROWS, "sequence of integers"),
        (lambda flag: unstack(ROWS).stack(copy=flag), True, "True, False or None"),
        (lambda x: unstack(x).stack(out=np.zeros((4, 3))), ROWS, "ndarray of float32"),
        (lambda n: TensorArray(element_shape=[n]), 1, "must be a tuple"),
        (lambda x: stack((x, x[0])), ROWS, "one rank"),
        (lambda a: a, TensorArray(np.float16), "Python alone"),
        (lambda a: a, TensorArray().append("text"), "Python alone"),
        (lambda a: a, TensorArray(infer_shape=False).append(1).append([1]), "one rank"),
        (lambda _: GLOBAL.size(), 0, "pass it as an argument"),
        (two_dtypes, True, "one dtype"),
    ],
)
def test_wrong_use_says_what_to_change(function, argument, advice):
    with pytest.raises(TypingError, match=advice):
        njit(function)(argument)
