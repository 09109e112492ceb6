"""Random operations on old and new handles, in Python and compiled, against plain lists."""

import copy
import pickle
from dataclasses import dataclass, replace

import numba
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_array_equal

from tensorarray import OutOfRangeError, ShapeError, TensorArray

pytestmark = pytest.mark.filterwarnings("ignore::tensorarray.DroppedWriteWarning")

CHANGES = {
    "write": lambda a, i, x: a.write(i, x),
    "insert": lambda a, i, x: a.insert(i, x),
    "scatter": lambda a, i, x: a.scatter(i, x),
    "erase": lambda a, i: a.erase(i),
    "resize": lambda a, n: a.resize(n),
    "unstack": lambda a, x: a.unstack(x),
    "split": lambda a, x, lengths: a.split(x, lengths),
}
COMPILED = {name: numba.njit(function) for name, function in CHANGES.items()}
WHICH = st.sampled_from([0, 0, 0, 0, 0, 0, 1, 2, 5])  # Counted back from the newest handle.
INDEX = st.integers(-1, 9)
LENGTH = st.sampled_from([2, 2, 2, 2, 2, 2, 0, 3])
STEP = st.sampled_from([None, 1, 2, -1])
SLICE = st.builds(slice, st.none() | st.integers(-9, 9), st.none() | st.integers(-9, 9), STEP)
PLACE = st.integers(-3, 2)
PART = PLACE | SLICE | st.sampled_from([None, ...]) | st.lists(PLACE, max_size=2)
KEY = st.lists(PART, min_size=1, max_size=3).map(tuple)


def out_of_band(array):
    """The buffers are the caller's, who reuses them."""
    buffers = []
    data = pickle.dumps(array, 5, buffer_callback=lambda x: buffers.append(bytearray(x)))
    result = pickle.loads(data, buffers=buffers)
    for buffer in buffers:
        buffer[:] = bytes(len(buffer))
    return result


COPIES = [
    lambda a: pickle.loads(pickle.dumps(a, 4)),
    lambda a: pickle.loads(pickle.dumps(a, 5)),
    out_of_band,
    copy.deepcopy,
]


@dataclass(frozen=True)
class Model:
    items: tuple  # None for a hole.
    dynamic: bool
    lengths: frozenset = frozenset()  # Every first dim ever written.

    def put(self, index, value):
        if index < 0 or (index >= len(self.items) and not self.dynamic):
            raise OutOfRangeError
        items = list(self.items) + [None] * (index + 1 - len(self.items))
        items[index] = value
        return replace(self, items=tuple(items), lengths=self.lengths | {len(value)})

    def refill(self, pieces):
        if len(pieces) > len(self.items) and not self.dynamic:
            raise OutOfRangeError
        return replace(self, items=tuple(pieces), lengths=self.lengths | set(map(len, pieces)))


class Arrays(RuleBasedStateMachine):
    @initialize(size=st.integers(0, 8), dynamic=st.booleans(), width=st.sampled_from([1, 40, 700]))
    def start(self, size, dynamic, width):
        self.width, self.counter, self.views = width, 0, []
        array = TensorArray(np.int32, size, dynamic, element_shape=(None, width))
        self.pairs = [(array, Model((None,) * size, dynamic))]

    def fresh(self, *dims):
        count = int(np.prod(dims)) * self.width
        self.counter += count
        values = np.arange(self.counter - count + 1, self.counter + 1, dtype=np.int32)
        return values.reshape(*dims, self.width)

    def pick(self, which):
        return self.pairs[max(len(self.pairs) - 1 - which, 0)]

    def change(self, which, compiled, name, expected, *arguments):
        array, model = self.pick(which)
        function = (COMPILED if compiled else CHANGES)[name]
        try:
            model = expected(model)
        except OutOfRangeError:
            with pytest.raises(OutOfRangeError):
                function(array, *arguments)
        else:
            self.pairs = [*self.pairs[-7:], (function(array, *arguments), model)]

    @rule(which=WHICH, compiled=st.booleans(), index=INDEX, length=LENGTH)
    def write(self, which, compiled, index, length):
        value = self.fresh(length)
        self.change(which, compiled, "write", lambda m: m.put(index, value), index, value)

    @rule(which=WHICH, compiled=st.booleans())
    def write_next(self, which, compiled):
        items = self.pick(which)[1].items
        self.write(which, compiled, [*(x is None for x in items), True].index(True), 2)

    @rule(which=WHICH, compiled=st.booleans(), index=INDEX, length=LENGTH)
    def insert(self, which, compiled, index, length):
        value = self.fresh(length)

        def expected(model):
            if not 0 <= index <= len(model.items):
                raise OutOfRangeError
            longer = model.put(len(model.items), value)
            return replace(longer, items=(*model.items[:index], value, *model.items[index:]))

        self.change(which, compiled, "insert", expected, index, value)

    @rule(
        which=WHICH,
        compiled=st.booleans(),
        indices=st.lists(INDEX, min_size=1, max_size=6) | st.permutations(range(5)),
        length=LENGTH,
    )
    def scatter(self, which, compiled, indices, length):
        rows = self.fresh(len(indices), length)

        def expected(model):
            for index, row in zip(indices, rows):
                model = model.put(index, row)
            return model

        self.change(which, compiled, "scatter", expected, np.array(indices), rows)

    @rule(which=WHICH, compiled=st.booleans(), index=INDEX)
    def erase(self, which, compiled, index):
        def expected(model):
            if not 0 <= index < len(model.items):
                raise OutOfRangeError
            return replace(model, items=model.items[:index] + model.items[index + 1 :])

        self.change(which, compiled, "erase", expected, index)

    @rule(which=WHICH, compiled=st.booleans())
    def erase_last(self, which, compiled):
        self.erase(which, compiled, len(self.pick(which)[1].items) - 1)

    @rule(which=WHICH, compiled=st.booleans(), size=st.integers(0, 10))
    def resize(self, which, compiled, size):
        def expected(model):
            return replace(model, items=(model.items + (None,) * size)[:size])

        self.change(which, compiled, "resize", expected, size)

    @rule(which=WHICH, compiled=st.booleans(), count=st.integers(1, 9), length=LENGTH)
    def unstack(self, which, compiled, count, length):
        value = self.fresh(count, length)
        self.change(which, compiled, "unstack", lambda m: m.refill(list(value)), value)

    @rule(which=WHICH, compiled=st.booleans(), lengths=st.lists(LENGTH, min_size=1, max_size=6))
    def split(self, which, compiled, lengths):
        value = self.fresh(sum(lengths))
        pieces = np.split(value, np.cumsum(lengths)[:-1])
        self.change(which, compiled, "split", lambda m: m.refill(pieces), value, np.array(lengths))

    @rule(which=WHICH, copied=st.sampled_from(COPIES))
    def round_trip(self, which, copied):
        array, model = self.pick(which)
        self.pairs.append((copied(array), model))

    def readable(self, model):
        """Return the elements, with None for each hole whose shape is unknown."""
        length = next(iter(model.lengths)) if len(model.lengths) == 1 else None
        hole = None if length is None else np.zeros((length, self.width), np.int32)
        return length, [hole if item is None else item for item in model.items]

    @rule(which=WHICH, key=KEY)
    def index(self, which, key):
        array, model = self.pick(which)
        items, own_key = self.readable(model)[1], key
        if isinstance(key[0], int) and -len(items) <= key[0] < len(items):
            items, own_key = [items[key[0]]], (0, *key[1:])
        if len({x is None or x.shape for x in items}) != 1 or items[0] is None:
            return
        try:
            expected = np.stack(items)[own_key]
        except IndexError:
            with pytest.raises(OutOfRangeError):
                array[key]
        else:
            assert_array_equal(array[key], expected, strict=True)

    @rule(which=WHICH, source=WHICH, index=INDEX)
    def search(self, which, source, index):
        array, model = self.pick(which)
        items = [x for x in self.readable(model)[1] if x is not None]
        offered = [x for x in self.pick(source)[1].items if x is not None]
        rows = [*offered, np.zeros((2, self.width), np.int32)]
        row = rows[index % len(rows)]
        assert (row in array) == any(np.array_equal(row, x) for x in items)
        for number in row.ravel()[-1:]:
            assert (number in array) == any(number in x for x in items)

    @invariant()
    def every_handle_matches(self):
        for array, model in self.pairs:
            self.check(array, model)
        for view, expected in self.views[-20:]:
            assert np.array_equal(view, expected)

    def check(self, array, model):
        length, items = self.readable(model)
        assert (len(array), array.element_shape) == (len(items), (length, self.width))
        assert (array.shape, array.ndim) == ((len(items), length, self.width), 3)
        count = sum(item.size for item in items if item is not None)
        assert (np.size(array), array.nbytes) == (count, 4 * count)
        assert array.dynamic_size == model.dynamic
        for index, item in enumerate(items):
            if item is None:
                with pytest.raises(ShapeError):
                    array.read(index)
            else:
                assert np.array_equal(array.read(index), item)
        if not items or any(item is None for item in items):
            return
        self.views.append((array.concat(), np.concatenate(items)))
        assert_array_equal(*self.views[-1])
        if len({item.shape for item in items}) == 1:
            assert np.array_equal(array.stack(1), np.stack(items, 1))
            assert np.array_equal(array.gather(range(len(items))[::-1]), items[::-1])


TestArrays = Arrays.TestCase
TestArrays.settings = settings(
    max_examples=150,
    stateful_step_count=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
