"""A `prange` loop may read arrays and make its own, but cannot hand one from step to step."""

import numpy as np
import pytest
from numba import TypingError, njit, prange

from tensorarray import TensorArray, unstack


@njit
def longer(a):
    return a.append(1)


def appended(a):
    for i in prange(4):
        a = a.append(i)
    return a


def sometimes_written(a):
    for i in prange(4):
        if i % 2:
            a = a.write(i, i)
    return a


def passed_on(a):
    for _ in range(2):
        for _ in prange(4):
            a = longer(a)
    return a


def kept_from_the_last_step(a):
    last = a
    for i in prange(4):
        last = a.write(0, i)
    return last


def in_a_tuple(a):
    state = (a, 0)
    for i in prange(4):
        state = (longer(state[0]), i)
    return state[0]


def in_one_item_of_a_list(a):
    arrays = [a]
    for _ in prange(4):
        arrays[0] = longer(arrays[0])
    return arrays[0]


@pytest.mark.parametrize(
    "function",
    [
        appended,
        sometimes_written,
        passed_on,
        kept_from_the_last_step,
        in_a_tuple,
        in_one_item_of_a_list,
    ],
)
def test_a_carried_array_is_refused_with_what_to_write(function):
    with pytest.raises(TypingError, match=r"Write `range` instead.*a\.extend\(out\)"):
        njit(parallel=True)(function)(unstack(np.arange(4)))


def test_without_parallel_it_is_a_plain_loop():
    assert njit(appended)(unstack(np.arange(1))).stack().tolist() == [0, 0, 1, 2, 3]


def test_steps_read_one_array_and_make_their_own():
    def rounds(a):
        for _ in range(2):
            out, branches = np.zeros(5000, np.int64), [a] * 5000
            for i in prange(5000):
                own = TensorArray()
                for k in range(8):
                    own = own.append(i + a[k % 4])
                branches[i] = branches[i].write(0, i)
                out[i] = own.stack().sum() + branches[i][0] + a[0]
            a = a[:4].extend(out)
        return a.stack()

    start = unstack(np.arange(4))
    assert np.array_equal(njit(parallel=True)(rounds)(start), rounds(start))
