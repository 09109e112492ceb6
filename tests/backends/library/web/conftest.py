import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import tensorarray
from tensorarray.cli import main
from tests.support.clips import CLIP, GAIN, echo, whole
from tests.support.onnx import normal, open_session, parse
from tests.support.tools import require

NAMES = ["__proto__", "*/ \"'`${x}\\\n\u2028", "toString", "__NAME__", "é"]


class Tally:
    def __init__(self):
        self.counts = np.zeros(4, np.int64)

    def __call__(self, place, size):
        self.counts[place] += 1
        numbers = np.arange(size).astype(np.float32)
        return {"count": self.counts[place], "range": numbers, "draw": np.random.rand()}


def layer(w):
    return parse("g (float[N,3] x) => (float[N,2] y) { p = MatMul(x, w) y = Tanh(p) }", w=w)


def oddly_named():
    types = ["float[N]", "float16[2]", "bool", "int64[1]", "double[N,M]"]
    ports = [",".join(f"{kind} {side}{k}" for k, kind in enumerate(types)) for side in "io"]
    nodes = " ".join(f"o{k} = Identity(i{k})" for k in range(5))
    graph = (model := parse(f"g ({ports[0]}) => ({ports[1]}) {{ {nodes} }}")).graph
    for name, node, given, taken in zip(NAMES, graph.node, graph.input, graph.output):
        given.name = node.input[0] = name
        taken.name = node.output[0] = name + "!"
    return model


def tensor(x):
    return {"data": x.ravel().tolist(), "dims": x.shape}


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """Some packages, the scripts that call them, and what their sources give."""
    require("node", "ziglang")
    root = tmp_path_factory.mktemp("packages")
    onnx.save(echo(), path := str(root / "echo.onnx"))
    options = ["--target", "wasm32", "--stream", "x=2", "--check"]
    assert main(["export", path, "-o", str(root / "echo"), *options]) == 0
    inputs = {"place": "int32[]", "size": "int64[]"}
    tally = tensorarray.compile(Tally(), inputs)
    tensorarray.export(tally, root / "tally", targets="wasm32")
    x, weights = normal(4, 3), [normal(3, 2, seed=seed) for seed in range(2)]
    tensorarray.export(layer(weights[0]), root / "layer", targets="wasm32", replaceable=True)
    tensorarray.export(oddly_named(), root / "odd", targets="wasm32")
    tally.seed(7)
    ys = [tensor(open_session(layer(w)).run(None, {"x": x})[0]) for w in weights]
    known = {
        "echo": {"x": tensor(CLIP), "gain": tensor(GAIN), "y": tensor(whole()[0])},
        "layer": {"x": tensor(x), "w": list(map(tensor, weights)), "y": ys},
        "draws": [float(tally(0, 0)["draw"]) for _ in range(2)],
        "names": NAMES,
    }
    (root / "known.mjs").write_text(f"export default {json.dumps(known)};")
    for script in Path(__file__).parent.glob("*.m[jt]s"):
        shutil.copy(script, root)
    return root
