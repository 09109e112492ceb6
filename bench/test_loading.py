"""The wait for a model whose cache is warm, and the memory that a large model takes."""

from functools import cache, partial

import onnx
import pytest

import tensorarray
from tests.support.onnx import normal, parse

from .catalogue import FLOAT, PIPER
from .processes import answer, new_folder, onnxruntime_opening, process, stored_inputs
from .race import OURS, Race, entries, figure, run

_GTCRN, _MINILM = FLOAT["GTCRN, one frame"], FLOAT["MiniLM, 128 tokens"]
MODELS = {
    "GTCRN": (_GTCRN.file, _GTCRN.arrays()),
    "MiniLM": (_MINILM.file, _MINILM.arrays()),
    "Piper": (PIPER.file, PIPER.arrays()),
}


def warm(file, arrays):
    path, inputs = file(), stored_inputs(arrays)
    opening = (
        f"import os; os.environ['NUMBA_CACHE_DIR'] = '{new_folder()}'\n"
        f"import tensorarray; model = tensorarray.load('{path}')"
    )
    ours, theirs = (process(answer(x, inputs)) for x in (opening, onnxruntime_opening(path)))
    ours()
    return theirs(), {OURS: ours, "onnxruntime": theirs}


RACES = [
    Race(
        f"Load {name} from a warm cache",
        ("onnxruntime",),
        partial(warm, *model),
        {"": (1 / 1.5, 1)},
        1e-3,
        table="waiting",
        rounds=7,
    )
    for name, model in MODELS.items()
]


@entries(RACES)
def test_warm_cache(benchmark, race, entrant):
    run(benchmark, race, entrant)


_LAYERS, _WIDTH = 30, 2048
_WEIGHT_BYTES = 4 * _LAYERS * _WIDTH**2
_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
_CALL = f"model(np.ones((1, {_WIDTH}), np.float32))"
# The work, and the most that it may take.
MEMORY = {
    "a converted folder is loaded and called": (
        "model = tensorarray.load('{folder}/converted', trust=True); " + _CALL,
        1.2,
    ),
    "a converted folder is exported": (
        "tensorarray.export('{folder}/converted', '{new}/large', trust=True)",
        2.5,
    ),
    "a loaded model is exported": (
        "tensorarray.export(tensorarray.load('{folder}/converted', trust=True), '{new}/large')",
        2.5,
    ),
    "an ONNX file is exported": ("tensorarray.export('{folder}/large.onnx', '{new}/large')", 2.5),
}
SHOWN = "a converted folder is loaded and called", "an ONNX file is exported"


@cache
def large():
    """Half of its layers hold their weights transposed, as PyTorch's do."""
    weights = {f"w{k}": normal(_WIDTH, _WIDTH, seed=k) / _WIDTH**0.5 for k in range(_LAYERS)}
    nodes = " ".join(f"x{k + 1} = Gemm <transB = {k % 2}> (x{k}, w{k})" for k in range(_LAYERS))
    head, folder = f"g (float[N,{_WIDTH}] x0) => (float[N,{_WIDTH}] x{_LAYERS})", new_folder()
    onnx.save(parse(f"{head} {{ {nodes} }}", **weights), folder / "large.onnx")
    tensorarray.convert(folder / "large.onnx", folder / "converted")
    return folder


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.published] * (x in SHOWN)) for x in MEMORY]
)
def test_peak_memory(benchmark, name):
    def measure():
        work, benchmark.extra_info["target"] = MEMORY[name]
        work = work.format(folder=large(), new=new_folder())
        idle, peak = (1024 * process(f"import tensorarray\n{x}\n{_PEAK}")() for x in ("", work))
        return (
            f"When {name}, a model with {_WEIGHT_BYTES / 1e6:.0f} MB of weights takes at most "
            f"{(peak - idle) / _WEIGHT_BYTES:.2f} times that much memory, beyond the "
            f"{idle / 1e6:.0f} MB of Python and its imports."
        )

    figure(benchmark, "waiting", measure)
