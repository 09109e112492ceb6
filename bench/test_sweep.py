"""Sizes between the headline cases, to show that no threshold makes a cliff."""

from functools import partial

import numpy as np

from tensorarray import stack

from .race import OURS, Race, entries, run
from .test_array import compiled_loop, floats


def stacking(count, length, axis, strided=False):
    arrays = [floats(length * (1 + strided))[:: 1 + strided] for _ in range(count)]
    return np.stack(arrays, axis), {
        OURS: partial(stack, arrays, axis),
        "np.stack": partial(np.stack, arrays, axis),
        "np.array": lambda: np.ascontiguousarray(np.array(arrays).T) if axis else np.array(arrays),
    }


SHAPES = [
    *((16, 4**power, 0) for power in range(3, 11)),
    *((16, length, 0) for length in (5000, 7000, 200_000, 400_000)),
    *((count, 300, 0) for count in (10, 1000, 100_000)),
    *((count, length, 1) for count, length in ((3, 200), (3, 300), (9, 2**18), (1000, 1000))),
    (1000, 16, 0, True),
    (16, 2**16, 0, True),
]
RACES = [
    *(
        Race(
            f"sweep: stack {shape[0]:,} x [{shape[1]}], axis {shape[2]}"
            + ", strided" * (len(shape) > 3),
            ("np.stack", "np.array"),
            partial(stacking, *shape),
        )
        for shape in SHAPES
    ),
    *(
        Race(
            f"sweep: @njit, 10^{power} writes of [4]",
            ("bare out[i] = x",),
            partial(compiled_loop, 10**power, 4),
        )
        for power in range(3, 8)
    ),
]


@entries(RACES)
def test_sweep(benchmark, race, entrant):
    run(benchmark, race, entrant)
