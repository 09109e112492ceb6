"""Converted folders and cache entries with random damage: an error, or the right answer."""

import os

import numpy as np
import onnx

import tensorarray
from tests.support.onnx import normal, parse
from tests.support.processes import run_python

ROUNDS = 5 * int(os.environ.get("TENSORARRAY_SOAK", "60"))
MODEL = """g (float[N,8] x) => (float[N,8] y) { a = MatMul(x, w)  b = Tanh(a)  y = Add(b, v) }"""
FUZZ = f"""
import json, pathlib, random, resource, signal, warnings, numpy as np, tensorarray
warnings.simplefilter("ignore")
x, pick = np.ones((3, 8), np.float32), random.Random(0)
expected = tensorarray.load("m.onnx")(x)
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**30,) * 2)
KINDS = ".o", ".json", ".safetensors", ".gz", ".model"
files = [p for p in pathlib.Path().rglob("*") if p.suffix in KINDS]
ODD = [None, -1, 0, 2**62, 0.5, "", "x", [], [[]], {{}}, True]

def changed_field(data):
    whole = holder = json.loads(data)
    while True:
        key = pick.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or pick.random() < 0.2:
            holder[key] = pick.choice(ODD)
            return json.dumps(whole).encode()
        holder = holder[key]

def damaged(data):
    at, length = pick.randrange(len(data)), pick.choice([1, 1, 4, 64])
    middle = pick.choice([bytes(length), pick.randbytes(length), b""])
    return data[:at] + middle + data[at + length :] * (pick.random() < 0.9)

outcomes = []
for _ in range({ROUNDS}):
    path = pick.choice(files + [p for p in files if p.suffix != ".o"] * 2)
    data = path.read_bytes()
    is_json = path.suffix == ".json" and pick.random() < 0.8
    path.write_bytes((changed_field if is_json else damaged)(data))
    signal.alarm(20)
    try:
        model = tensorarray.load("converted" if "converted" in path.parts else "m.onnx", trust=True)
        assert np.allclose(model(x), expected, 1e-5), path.read_bytes()[:2000]
        outcomes.append("right")
    except tensorarray.ModelError:
        outcomes.append("refused")
    path.write_bytes(data)
print(*sorted(set(outcomes)))
"""


def test_random_damage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(MODEL, w=normal(8, 8), v=np.arange(8, dtype=np.float32)), "m.onnx")
    tensorarray.convert("m.onnx", "converted")
    assert run_python(FUZZ, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == ["refused", "right"]
