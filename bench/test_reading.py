"""Models that are read from Python, beside the same ones read in another way."""

from dataclasses import replace
from functools import partial

import tensorarray
from tests.support.onnx import normal

from .catalogue import FLOAT
from .race import OURS, Race, entries, run


def read_back(entry):
    model, arrays = tensorarray.load(entry.file()), entry.arrays()
    program = replace(model._program.with_source(), graph=b"", machine=())
    models = {OURS: tensorarray.load(tensorarray.Model(program)), "its source": model}
    entrants = {name: partial(first_output, x, arrays) for name, x in models.items()}
    return entrants["its source"](), entrants


def first_output(model, arrays):
    outputs = model(*arrays)
    return outputs[0] if isinstance(outputs, tuple) else outputs


def with_a_loop(name, shapes):
    import torch

    from . import networks

    torch.manual_seed(0)
    module, arrays = getattr(networks, name)().eval(), [normal(*x) for x in shapes.values()]
    inputs = {key: (None, *shape[1:]) for key, shape in shapes.items()}
    sources = {OURS: module, "scripted": torch.jit.script(module)}
    models = {key: tensorarray.load(x, inputs) for key, x in sources.items()}
    entrants = {key: partial(first_output, x, arrays) for key, x in models.items()}
    return entrants["scripted"](), entrants


READ_BACK = ("LSTM, 64 units, batch 1", "GTCRN, one frame", "MiniLM, 128 tokens", "Selective scan")
MODULES = {
    "Decoder": {"positions": (200, 128)},
    "SelectiveScan": {"xs": (500, 64)},
    "Viterbi": {"emitted": (500, 32)},
}
RACES = [
    *(
        Race(f"Read back: {x}", ("its source",), partial(read_back, FLOAT[x]), {"": (0.9, 1)}, 2e-4)
        for x in READ_BACK
    ),
    *(
        Race(f"Module: {name}", ("scripted",), partial(with_a_loop, name, x), {"": (1, None)}, 2e-4)
        for name, x in MODULES.items()
    ),
]


@entries(RACES)
def test_reading(benchmark, race, entrant):
    run(benchmark, race, entrant)
