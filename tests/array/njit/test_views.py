"""What an array gives stays alive, and cannot be used to change the array."""

import numpy as np
import pytest
from numba import from_dtype, njit
from numba.core.errors import TypingError
from numpy.testing import assert_array_equal

from tensorarray import TensorArray, concat, get_data, stack, unstack

STEP = np.dtype([("n", "f8"), ("obs", "f8", 2), ("inner", [("k", "i8")])])
STEPS = np.array([(k, (k, -k), (k,)) for k in range(4)], STEP)


@njit
def steps():
    array = TensorArray(STEP)
    for k in range(8):
        array = array.append((k + 0.5, (7.0, 8.0), (k,)))
    return array


@njit
def last(records):
    for record in records:  # noqa: B007
        pass
    return record


def test_a_record_outlives_what_it_was_taken_from():
    @njit
    def taken():
        for _, enumerated in np.ndenumerate(steps().stack()[:2]):  # noqa: B007
            pass
        views = (
            steps().stack()[1],
            get_data(steps())[1:][0],
            last(steps().stack()[:2]),
            steps().stack().reshape(4, 2)[0, 1],
            steps().stack().flat[1],
            steps().stack()[1:2].item(),
            enumerated,
        )
        copies = (
            steps().gather([1])[0],
            steps().stack(copy=True)[1],
            steps().stack().copy()[1],
            concat([steps().stack()])[1],
            stack([steps().stack()])[0][1],
        )
        obs = steps().stack()[1].obs
        litter = [np.full(k, -5.0) for k in range(1, 300)]
        return [r.n for r in views] + [r["n"] for r in copies], obs.sum(), len(litter)

    assert taken()[:2] == ([1.5] * 12, 15)


def test_the_records_of_a_copy_can_be_written():
    @njit
    def change(array, own):
        batch = array.gather([0, 1, 2])
        batch[0].n, batch[1]["n"], batch[2][0] = 10, 11, 12
        batch[0].obs[1], batch[0].inner.k = 13, 14
        batch[1].obs, batch[2]["obs"] = np.ones(2), array[3].obs
        best = own[0]
        for record in array.stack():
            best = record if record.n > best.n else best
        own[0], own[1:] = best, batch
        return own

    expected = [STEPS[3].item(), (10, (0, 13), (14,)), (11, (1, 1), (1,)), (12, (3, -3), (2,))]
    array = unstack(STEPS)
    assert_array_equal(change(array, np.zeros(4, STEP)), np.array(expected, STEP))
    assert_array_equal(array.stack(), STEPS)


@njit((from_dtype(STEP),))
def clear(record):
    record.n = 0


def by_attribute(view):
    view[1].n = 9


def by_name(view):
    view[1]["n"] = 9


def in_a_field(view):
    view[1].obs[:1][0] = 9


def in_an_inner_record(view):
    view[1].inner.k += 1


def in_a_loop(view):
    for _, (record, _) in enumerate(zip(view, view)):
        record.n = 9


def by_a_method(view):
    view[1].obs.fill(9)


def by_a_helper(view):
    clear(view[1])


def through_flat(view):
    view["n"].flat[0] = 9


def through_nditer(view):
    for item in np.nditer(view["n"]):
        item[()] = 9


def by_fill_diagonal(view):
    np.fill_diagonal(view["obs"], 9)


@njit
def refill(rows):
    rows[0] = rows[1]


def once_packed(view):
    refill(rows=np.ascontiguousarray(view)[1:])


def as_an_output(view):
    np.dot(np.eye(4), np.ones(4), view.view(np.float64)[:4])


@pytest.mark.parametrize("is_made_in_python", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        *(by_attribute, by_name, in_a_field, in_an_inner_record, in_a_loop, by_a_method),
        *(by_a_helper, through_flat, through_nditer, by_fill_diagonal, once_packed, as_an_output),
    ],
)
def test_a_write_to_a_view_is_refused(write, is_made_in_python):
    array, write = unstack(STEPS), njit(write)
    with pytest.raises(TypingError, match=r"read-?only"):
        write(array.stack()) if is_made_in_python else njit(lambda a: write(a.stack()))(array)
    assert_array_equal(array.stack(), STEPS)


def test_writes_beside_a_view_are_allowed():
    @njit
    def copy_over(view, out):
        for source, target in zip(view, out):
            target.n = source.n
            picked = source.obs[np.array([1, 0])]
            picked[0] = 5
            target.obs[:] = picked
        for source, target in np.nditer((view["n"], out["n"])):
            target[()] += source[()]
        np.ascontiguousarray(view[::1])[0].n = np.asfortranarray(view["obs"])[0, 0] = 9
        own = view.copy()
        clear(own[1])
        return own["n"]

    out = np.zeros(4, STEP)
    view = unstack(STEPS).stack()
    assert copy_over(view, out).tolist() == [0, 0, 2, 3]
    assert_array_equal(view, STEPS)
    assert (out["n"].tolist(), out["obs"][3].tolist()) == ([0, 2, 4, 6], [5, 3])
