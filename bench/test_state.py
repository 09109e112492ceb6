"""A call's cost must follow what it touches of the state, and not the state's size."""

import numpy as np
import torch

import tensorarray

from .race import OURS, Race, entries, run

WIDTH = 256


class Cache(torch.nn.Module):
    def __init__(self, size):
        super().__init__()
        self.register_buffer("rows", torch.zeros(size // (4 * WIDTH), WIDTH))

    def forward(self, x, at: int):
        self.rows[at] = x
        return self.rows[at].sum()


def one_row():
    x, inputs = np.ones(WIDTH, np.float32), {"x": (WIDTH,), "at": "int64[]"}
    large, small = (tensorarray.load(Cache(size), inputs) for size in (2**25, 2**15))
    eager, row = Cache(2**25), torch.from_numpy(x)
    return WIDTH, {
        OURS: lambda: large(x, 7),
        "a state of 32 KB": lambda: small(x, 7),
        "torch": lambda: eager(row, 7),
    }


TARGETS = {"a state of": (1 / 1.2, None), "torch": (1, None)}


@entries([Race("One row of a 32 MB state", ("a state of 32 KB", "torch"), one_row, TARGETS)])
def test_state(benchmark, race, entrant):
    run(benchmark, race, entrant)
