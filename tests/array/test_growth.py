"""A large array grows where it is."""

import tracemalloc

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tensorarray import TensorArray, unstack
from tests.support.processes import run_python
from tests.support.tools import needs_linux

WIDTH = 1024  # Of int64, so 128 rows are a megabyte.


def grow(array, count, is_ragged):
    for _ in range(count):
        size = len(array)
        array = array.append(np.full(WIDTH + is_ragged * (size % 3), size))
    return array


@pytest.mark.parametrize("grown", [grow, numba.njit(grow)])
@pytest.mark.parametrize("is_ragged", [0, 1])
def test_nothing_is_copied_and_views_stay_good(grown, is_ragged):
    early = TensorArray(np.int64, element_shape=[None])
    for _ in range(20):
        early = grown(early, 100, is_ragged)
    view, late = early[5], grown(early, 9000, is_ragged)
    assert np.shares_memory(view, late[5]) and len(early) == 2000
    assert_array_equal(late.concat(), np.repeat(np.arange(11_000), late.lengths()))
    branch = early.append(np.full(WIDTH, -1))
    assert (branch[-1][0], late[2000][0]) == (-1, 2000)
    del early, late, branch
    assert_array_equal(view[:WIDTH], 5)


def test_the_peak_is_the_data_and_is_given_back():
    tracemalloc.start()
    array = grow(TensorArray(), 128 * 200, 0)
    assert 1 <= tracemalloc.get_traced_memory()[1] / array.nbytes < 1.06
    del array
    assert tracemalloc.get_traced_memory()[0] < 2**20
    tracemalloc.stop()


def test_a_large_array_that_was_cut_grows_in_place_too():
    array = unstack(np.ones((5000, WIDTH), np.int64))
    assert np.shares_memory(grow(array, 500, 0)[0], array[0])


@pytest.mark.parametrize("maxlen", [None, 3000])
def test_queues_windows_and_overwrites_past_the_threshold(maxlen):
    array, model, kept = TensorArray(maxlen=maxlen), [], []
    tracemalloc.start()
    for step in range(20_000):
        array = array.append(np.full(WIDTH, step))
        model.append(step)
        if len(model) > 3000:
            array, model = array if maxlen else array[1:], model[1:]
        if step % 7 == 0:
            array, model[step % len(model)] = array.write(step % len(model), array[-1]), step
        kept = [array] if step % 1000 == 0 else kept if step % 1000 < 200 else []
    assert tracemalloc.get_traced_memory()[0] < 3 * array.nbytes
    tracemalloc.stop()
    assert array[:, -1].tolist() == model


@needs_linux
def test_addresses_are_spared_where_they_are_limited():
    code = """
    import resource, numpy as np
    from tensorarray import TensorArray

    def mapped():
        return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()

    def large():
        return TensorArray().extend(np.ones((3, 2**17))).extend(np.ones((9, 2**17)))

    large()
    before = mapped()
    for _ in range(3000):
        TensorArray(size=2**22).write(0, 1.0)
    print(mapped() - before < 2**30)
    many = [TensorArray(size=2**22).write(0, 1.0) for _ in range(300)]
    print(mapped() < 2**46)
    del many
    resource.setrlimit(resource.RLIMIT_AS, (before + 2**37,) * 2)
    array = large()
    print(mapped() - before < 2**30, array.stack().sum() == 12 * 2**17)
    """
    assert run_python(code) == ["True"] * 4
