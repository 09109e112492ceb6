"""ONNX files as people bring them: with external data, damaged, too deep, or oddly named."""

import os
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tensorarray
from tensorarray import ModelError, TensorArrayError
from tensorarray.cli import main
from tensorarray.frontends.onnx import data_files
from tests.support.compare import assert_same
from tests.support.onnx import assert_like_onnxruntime, normal, open_session, parse
from tests.support.tools import make_link

X = normal(5, 3)
APPEND_LOOP = """g (float[?, 3] x) => (float[?, 3] y, seq(float[3]) rows) {
    shape = Shape(x)
    zero = Constant <value_int = 0> ()
    n = Gather(shape, zero)
    empty = SequenceEmpty()
    rows = Loop(n, "", empty) <body = f (int64 i, bool c, seq(float[3]) s)
        => (bool d, seq(float[3]) t) {
        d = Identity(c)
        row = Gather <axis = 0> (x, i)
        h = MatMul(row, w)
        t = SequenceInsert(s, h)
    }>
    y = ConcatFromSequence <axis = 0, new_axis = 1> (rows)
}"""


def append_loop():
    return parse(APPEND_LOOP, w=normal(3, 3))


def save_with_external_data(folder, **entries):
    """Write model.onnx and weights.bin, and let `entries` replace what the first says."""
    folder.mkdir()
    model = append_loop()
    (tensor,) = model.graph.initializer
    (folder / "weights.bin").write_bytes(b"pad!" + tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": "weights.bin", "offset": 4, "length": 36} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data(tmp_path):
    assert_like_onnxruntime(save_with_external_data(tmp_path / "modèle [v1]"), [X])


@pytest.mark.parametrize("location", ["../other.bin", "a/../../other.bin", "{}/other.bin", "link"])
def test_external_data_stays_inside_the_models_folder(tmp_path, location):
    (tmp_path / "other.bin").write_bytes(bytes(40))
    path = save_with_external_data(tmp_path / "model", location=location.format(tmp_path))
    if location == "link":
        make_link(path.parent / "link", tmp_path / "other.bin")
    with pytest.raises(ModelError, match="outside the model's folder"):
        tensorarray.load(path)


def linked_into_blobs(cache, **entries):
    """Lay a model out as Hugging Face's cache does, and return the link to it."""
    blobs, snapshot = cache / "blobs", cache / "snapshots" / "main"
    save_with_external_data(blobs, **entries)
    snapshot.mkdir(parents=True)
    for name, digest in (("model.onnx", "0a1b"), ("weights.bin", "2c3d")):
        (blobs / name).rename(blobs / digest)
        make_link(snapshot / name, f"../../blobs/{digest}")
    return snapshot / "model.onnx"


def test_external_data_may_be_linked_like_the_model(tmp_path, capsys):
    path = linked_into_blobs(tmp_path)
    assert_same(tensorarray.load(path, jit=False)(X)[0], X @ normal(3, 3))
    assert main(["convert", str(path), "-o", str(tmp_path / "out"), "--check", "--no-jit"]) == 0
    assert "check passed" in capsys.readouterr().out


@pytest.mark.parametrize("location", ["../../blobs/2c3d", "{}/blobs/2c3d"])
def test_a_linked_model_cannot_name_data_outside_its_folder(tmp_path, location):
    with pytest.raises(ModelError, match="outside the model's folder"):
        tensorarray.load(linked_into_blobs(tmp_path, location=location.format(tmp_path)))


def test_data_files_include_those_of_inner_graphs(tmp_path):
    path = save_with_external_data(tmp_path / "model")
    model = onnx.load(path, load_external_data=False)
    body = model.graph.node[4].attribute[0].g
    for name in ("inner.bin", "gone.bin"):
        tensor = body.initializer.add(name=name, data_location=TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value=name)
    path.write_bytes(model.SerializeToString())
    (path.parent / "inner.bin").touch()
    assert data_files(path) == {path.parent / "weights.bin", path.parent / "inner.bin"}


def test_a_node_may_have_the_name_of_an_input():
    model = parse("g (float[5, 3] x) => (float[5, 3] y) { y = Neg(x) }")
    model.graph.node[0].name = "x"
    assert_like_onnxruntime(model, [X])


def test_a_function_body_that_onnx_will_not_build_is_refused():
    model = parse("g (uint8[8] x) => (uint8[?] y) { y = Pack <bits = 0> (x) }", opset=29)
    with pytest.raises(ModelError, match="not a valid Pack"):
        tensorarray.load(model)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "gone.bin"}, "is missing"),
        ({"location": "a\0b"}, "cannot be read"),
        ({"offset": 5}, "truncated"),
        ({"offset": -1}, "truncated or damaged"),
        ({"offset": "x"}, "not an integer"),
        ({"length": 10**13}, "must be 36 bytes"),
    ],
)
def test_damaged_external_data(tmp_path, entries, cause):
    with pytest.raises(ModelError, match=cause):
        tensorarray.load(save_with_external_data(tmp_path / "model", **entries))


def test_every_truncation_is_refused(tmp_path):
    model, path = append_loop(), tmp_path / "model.onnx"
    del model.opset_import[1:]  # A file that lost only an unused opset is still whole.
    data = model.SerializeToString()
    for length in range(2, len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(ModelError, match="truncated"):
            tensorarray.load(path, jit=False)


def test_all_unsupported_ops_are_listed():
    graph = """g (float[3] x, bool c) => (float[3] y) {
        a = local.First(x)
        b = Relu(a)
        unused = local.Dead(x)
        y = If(c) <then_branch = p () => (float[3] u) { u = local.Second(b) },
                   else_branch = q () => (float[3] v) { v = NoSuchOp(b) }>
    }"""
    missing = ["NoSuchOp", "local.First", "local.Second"]
    assert tensorarray.inspect(parse(graph)).to_dict()["unsupported"] == missing
    with pytest.raises(ModelError, match=".*".join(missing)):
        tensorarray.load(parse(graph))


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Neg(y)  y = Neg(a)", "cycle"),
        ("y = Add(x, nowhere)", "nothing gives"),
        ("y = Neg(x)  y = Abs(x)", "two nodes"),
        ("y = Add(x)", "takes 2"),
        ("y = Concat <axis = 4> (x, x)", "axis 4"),
    ],
)
def test_an_impossible_graph_is_refused(nodes, cause):
    with pytest.raises(ModelError, match=cause):
        tensorarray.load(parse(f"g (float[3] x) => (float[3] y) {{ {nodes} }}"))


def test_a_huge_declared_constant_is_refused():
    model = append_loop()
    model.graph.initializer[0].dims[:] = [10**7, 10**6]
    with pytest.raises(ModelError, match="over the limit"):
        tensorarray.load(model)


@pytest.mark.parametrize("depth", [17, 1000])
def test_deep_loops_are_refused(depth):
    model = parse("g (int64 n, bool c, float x) => (float y) { }")
    graph = model.graph
    for _ in range(depth):
        node = graph.node.add(op_type="Loop", input=["n", "c", "x"], output=["y"])
        graph = node.attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
        graph.input.extend(map(helper.make_empty_tensor_value_info, "icx"))
        graph.output.extend(map(helper.make_empty_tensor_value_info, "cy"))
    graph.node.add(op_type="Neg", input=["x"], output=["y"])
    with pytest.raises(ModelError, match="limit"):
        tensorarray.load(model)


@pytest.mark.parametrize(("last", "cause"), [("local.f0", "recursive"), ("Neg", "limit")])
def test_endless_calls_are_refused(last, cause):
    callees = [*(f"local.f{i}" for i in range(1, 40)), last]
    functions = "".join(
        f'<domain: "local", opset_import: ["" : 18, "local" : 1]> '
        f"f{i} (a) => (c) {{ b = {callee}(a)  c = {callee}(b) }}\n"
        for i, callee in enumerate(callees)
    )
    with pytest.raises(ModelError, match=cause):
        tensorarray.load(parse(f"g (float x) => (float y) {{ y = local.f0(x) }}\n{functions}"))


def rename(graph, new):
    graph.name = new(graph.name)
    for entry in (*graph.input, *graph.output, *graph.initializer):
        entry.name = new(entry.name)
    for node in graph.node:
        node.name = new(node.output[0])
        node.input[:], node.output[:] = map(new, node.input), map(new, node.output)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, new)


@pytest.mark.parametrize("jit", [False, True])
def test_names_stay_text(tmp_path, jit):
    model = append_loop()
    rename(model.graph, lambda name: name and f'../{name}\'"""\nraise SystemExit\r{{0}}\\\x1b')
    tensorarray.convert(model, tmp_path / "out", jit=jit)
    converted = tensorarray.load(tmp_path / "out", trust=True)
    assert converted.inputs == (model.graph.input[0].name,)
    assert_same(converted(X)[0], X @ normal(3, 3))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    report = tensorarray.inspect(model)
    assert all(line.isprintable() for line in f"{report}\n{report.listing()}".split("\n"))


def test_a_checked_conversion_runs_without_onnx(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = save_with_external_data(tmp_path / "source")
    assert main(["convert", str(path), "-o", "converted", "--check", "--no-jit"]) == 0
    assert "check passed" in capsys.readouterr().out
    np.savez("in.npz", x=X)
    script = (
        "import sys; sys.modules.update(onnx=None, onnxruntime=None, google=None, torch=None)\n"
        "import numpy, tensorarray\n"
        "model = tensorarray.load('converted', trust=True)\n"
        "numpy.save('y.npy', model.run(dict(numpy.load('in.npz')))['y'])"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert_same(np.load("y.npy"), open_session(path).run(["y"], {"x": X})[0])


def test_mutated_files_fail_cleanly(tmp_path):
    data, path = append_loop().SerializeToString(), tmp_path / "model.onnx"
    for seed in range(400):
        rng, mutant = random.Random(seed), bytearray(data)
        for _ in range(rng.randint(1, 3)):
            mutant[rng.randrange(3, len(data))] = rng.choice([rng.randrange(256), rng.choice(data)])
        path.write_bytes(mutant)
        with suppress(TensorArrayError):
            str(tensorarray.inspect(path))
            tensorarray.load(path, jit=False)(X)
