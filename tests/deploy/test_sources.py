"""A `Model` or a converted folder as the source of another."""

import importlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf

import tensorarray
from tensorarray import ModelError
from tensorarray.backends import native
from tensorarray.cli import main
from tensorarray.targets import own_targets
from tests.support.compare import assert_same
from tests.support.onnx import normal, parse
from tests.support.processes import run_python
from tests.support.stateful import counter

X, W = normal(3, 64), normal(64, 64) / 8
GRAPH = """g (float[N,64] x, int64 n) => (float[N,64] y, float[M,N,64] steps) {
    y, steps = Loop(n, "", x) <body = b (int64 i, bool c, float[N,64] h)
        => (bool d, float[N,64] k, float[N,64] s) {
        d = Identity(c)  p = MatMul(h, w)  k = Softmax(p)  s = Identity(k) }> }"""


def step(h):
    return np.exp(h @ W) / np.exp(h @ W).sum(1, keepdims=True)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    onnx.save(parse(GRAPH, w=W), "m.onnx")


def copies(model):
    """Yield it as each kind of source."""
    yield model
    yield pickle.loads(pickle.dumps(model))
    tensorarray.convert(model, "copy", jit=False, force=True)
    yield "copy"
    yield tensorarray.load("copy", trust=True)


def test_each_form_keeps_the_graph():
    report = tensorarray.inspect("m.onnx")
    tensorarray.load("m.onnx")  # So that the next comes from the cache.
    for source in copies(tensorarray.load("m.onnx")):
        assert tensorarray.inspect(source, trust=True).to_dict() == report.to_dict()
        assert "softmax" in tensorarray.inspect(source, trust=True).listing()
        tensorarray.convert(source, "again", jit=False, trust=True, force=True)
        model = tensorarray.load("again", trust=True)
        assert isinstance(model, tensorarray.Model)
        assert_same(model(X, 2)[1], np.stack([step(X), step(step(X))]), 1e-5)
        assert Path("again/weights.safetensors").stat().st_size < 1.2 * W.nbytes


def test_a_folder_is_exported_with_no_framework():
    tensorarray.convert("m.onnx", "folder", jit=False)
    code = """
    import sys; sys.modules["onnx"] = None
    from tensorarray.cli import main
    print(main(["export", "folder", "-o", "from_folder", "--trust", "--check"]))
    """
    assert run_python(code)[-1] == "0"
    assert_same(importlib.import_module("from_folder").model(X, 1)[0], step(X), 1e-5)


def test_an_export_compiles_each_target_once(monkeypatch):
    compiled, compile_graph = [], native.compile_graph

    def noting(graph, targets, *arguments, **options):
        compiled.extend(target.name for target in targets)
        return compile_graph(graph, targets, *arguments, **options)

    monkeypatch.setattr(native, "compile_graph", noting)
    for name in ("first_copy", "second_copy"):  # A live source is also run, and compared.
        tensorarray.export(lambda x: x @ W, name, {"x": (None, 64)})
        assert_same(importlib.import_module(name).model(X), X @ W, 1e-5)
    assert compiled == 2 * own_targets()


def test_shapes_are_pinned_and_outputs_chosen():
    model = tensorarray.load("m.onnx", jit=False)
    narrow = tensorarray.load(model, {"x": (3, 64)}, ["y"])
    assert narrow._native and narrow.inputs == ("x", "n")
    assert_same(narrow(X, 1), step(X), 1e-5)
    assert tensorarray.inspect(narrow).to_dict()["outputs"][0]["shape"] == [3, 64]
    for options, message in [
        ({"inputs": {"x": (3, 5)}}, "does not fit"),
        ({"inputs": {"x": "float64"}}, "converted as float32"),
        ({"inputs": ["n", "x"]}, "keeps the order"),
        ({"inputs": ["z"]}, "no input 'z'"),
        ({"outputs": ["p"]}, "no output 'p'"),
        ({"signature": "f"}, "no signatures"),
    ]:
        with pytest.raises(ModelError, match=message):
            tensorarray.load(model, **options)


def test_the_present_state_becomes_the_first():
    model = tensorarray.load(counter())
    model([5.0], 0)
    tensorarray.export(model, "counting")
    others = [tensorarray.load(source, trust=True) for source in copies(model)]
    for other in (*others, importlib.import_module("counting").model):
        assert other([1.0], 0)[0] == 6
        other.reset()
        assert other([2.0], 0)[0] == 7
    assert model([0.0], 0)[0] == 5
    model.reset()
    assert model([0.0], 0)[0] == 0


def test_strings_and_growing_arrays():
    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def spell(ids):
        words = tf.TensorArray(tf.string, 0, dynamic_size=True)
        for number in ids:
            if number >= 0:
                words = words.write(words.size(), tf.constant([b"\xff", b"", b"two"])[number])
        return words.stack()

    for source in copies(tensorarray.load(spell, jit=False)):
        assert tensorarray.load(source, trust=True)([2, -1, 0]).tolist() == [b"two", b"\xff"]


def test_nested_inputs_and_outputs():
    def function(pair):
        return {"sum": pair[0] + pair[1][::-1], "rest": (pair[0][..., None] * 1j, pair[1][1:])}

    for source in copies(tensorarray.load(function, {"pair": ((3,), (3,))}, jit=False)):
        pair = normal(3), normal(3, seed=1)
        got, expected = tensorarray.load(source, jit=False, trust=True)(pair), function(pair)
        assert_same(got["sum"], expected["sum"])
        assert_same(got["rest"][0], expected["rest"][0])


def test_a_folder_needs_trust_and_code_that_can_be_read(capsys):
    tensorarray.convert("m.onnx", "folder", jit=False)
    with pytest.raises(ModelError, match="trust=True"):
        tensorarray.inspect("folder")
    with open("folder/graph.py", "a") as file:
        file.write("forward = lambda w, *inputs: sorted(inputs[0].flat)\n")
    shutil.copytree(Path(__file__).parents[1] / "formats" / "converted_v1_plain", "old")
    for source in ("folder", "old", tensorarray.load("old", trust=True)):
        with pytest.raises(ModelError, match="cannot be read back"):
            tensorarray.convert(source, "new", trust=True)
    assert main(["inspect", "old", "--trust"]) == 1 and "came from" in capsys.readouterr().err
