"""The file of weights in a converted folder: its layout, its size, edits to it, and memory."""

import json
import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file, save_file

import tensorarray
from tensorarray.deploy.old_formats import may_miss_an_edit
from tensorarray.deploy.program import read_program
from tensorarray.deploy.weights_file import read_arrays, write_arrays
from tensorarray.targets import supported_targets
from tests.support.compare import assert_same
from tests.support.onnx import normal, parse
from tests.support.processes import run_python

AFFINE = "g (float[16] x) => (float[16] y) { a = Mul(x, v)  y = Add(a, w) }"
WEIGHTS, TARGET = "model/weights.safetensors", supported_targets()[0].name


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_arrays_of_every_kind_come_back_aligned_and_safetensors_reads_them():
    plain = {
        "flags": np.array([True, False, True]),
        "scalar": np.array(-0.0),
        "empty": np.zeros((0, 3), np.int16),
        "odd": normal(3),
        "large": normal(33, 40).T,
        "bytes": np.arange(5001).astype(np.int8),
    }
    others = {
        "complex": normal(3).astype(np.complex128) * 1j,
        "eight": normal(5).astype(ml_dtypes.float8_e4m3fn),
        "text": np.array([["é", ""]], object),
        "raw": np.array(b"\0\xff", object),
    }
    state = {"zeros": np.zeros((2, 3), np.float16), "negative": np.array([-0.0], np.float32)}
    about = json.loads(json.dumps(write_arrays(Path("w"), plain | others, state)))
    ours, theirs = read_arrays(Path("w"), about), load_file("w")
    assert list(ours) == [*plain, *others, *state] and "zeros" not in theirs
    for key, array in (plain | others | state).items():
        assert (ours[key].dtype, ours[key].shape) == (array.dtype, array.shape)
        assert repr(ours[key].tolist()) == repr(array.tolist()) and ours[key].flags.aligned
    for key, array in plain.items():
        np.testing.assert_array_equal(theirs[key], array, strict=True)
    assert ours["large"].ctypes.data % 64 == ours["bytes"].ctypes.data % 64 == 0


@pytest.mark.parametrize("jit", [True, False])
def test_edited_weights_are_refused(jit):
    source = parse(AFFINE, v=np.ones(16, np.float32), w=normal(16))
    tensorarray.convert(source, "model", jit=jit, targets=TARGET)
    original = Path(WEIGHTS).read_bytes()
    save_file({key: 2 * x for key, x in load_file(WEIGHTS).items()}, WEIGHTS)
    for data in (Path(WEIGHTS).read_bytes(), original[:-1] + b"\1", original[:-4]):
        Path(WEIGHTS).write_bytes(data)
        with pytest.raises(tensorarray.ModelError, match=r"weights\.safetensors .* has changed"):
            tensorarray.load("model", trust=True)
    Path(WEIGHTS).write_bytes(original)
    assert_same(tensorarray.load("model", trust=True)(np.ones(16)), 1 + normal(16))


def test_signs_of_an_edit_that_the_code_of_format_2_would_miss():
    source = parse(AFFINE, v=np.full(16, 3, np.float32), w=normal(16))
    tensorarray.convert(source, "model", targets=TARGET)
    program, archive = read_program(Path("model")), Path("model/weights.npz")
    archive.touch()

    def misses(code=program.machine[0], **edits):
        weights = program.weights | edits
        return may_miss_an_edit(code, program.source, weights, Path("model/model.json"))

    assert not misses() and not misses(w=normal(16, seed=1))
    assert misses(v=normal(16))
    os.utime(archive, (0, archive.stat().st_mtime + 3600))
    assert misses()
    assert not misses(replace(program.machine[0], constants=(("v", "", ()), ("w", "", ()))))


def test_a_folder_of_format_2_can_be_replaced():
    shutil.copytree(Path(__file__).parents[1] / "formats" / "converted_v2", "model")
    source = parse(AFFINE, v=normal(16), w=normal(16))
    tensorarray.convert(source, "model", force=True, targets=TARGET)
    assert_same(tensorarray.load("model", trust=True)(np.ones(16)), 2 * normal(16))


@pytest.mark.parametrize("write", [tensorarray.convert, tensorarray.export])
def test_a_state_of_zeros_takes_no_room(write):
    cache = tf.Variable(tf.zeros([1024, 1024]))
    add = tf.function(
        lambda x: tf.reduce_max(cache.assign_add(x + tf.zeros_like(cache))),
        input_signature=[tf.TensorSpec([])],
    )
    write(add, "model", targets=TARGET)
    assert sum(path.stat().st_size for path in Path("model").iterdir()) < 10**6
    code = "from model import model; print(model(2.0), model(3.0), model.reset(), model(1.0))"
    assert run_python(code) == ["2.0", "5.0", "None", "1.0"]


def test_large_weights_are_in_memory_once():
    widths = [1024] * 16 + [12 * 1024]  # 112 MB, with the largest last, as in a language model.
    weights = {f"w{k}": normal(1024, width, seed=k) / 32 for k, width in enumerate(widths)}
    nodes = " ".join(f"x{k + 1} = MatMul(x{k}, w{k})" for k in range(17))
    source = parse(f"g (float[N,1024] x0) => (float[N,M] x17) {{ {nodes} }}", **weights)
    tensorarray.convert(source, "model", targets=TARGET)
    code = """
    import numpy as np, tensorarray.api
    peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024
    before = peak()
    model = tensorarray.load("model", trust=True)
    print(model(np.ones((1, 1024)))[0, 0], peak() - before)
    """
    first, grown = map(float, run_python(code))
    expected = np.linalg.multi_dot([np.ones((1, 1024)), *weights.values()]).astype(np.float32)
    assert first == pytest.approx(expected[0, 0], abs=1e-3) and grown < 155
    copy = pickle.loads(pickle.dumps(tensorarray.load("model", trust=True), 5))
    shutil.rmtree("model")
    assert_same(copy(np.ones((1, 1024))), expected, 1e-3)
