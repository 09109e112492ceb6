"""`load`'s cache of files: it spares all the work, and never gives a stale model."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import tensorarray
from tensorarray import source_cache, translation
from tensorarray.deploy import cache
from tests.support.compare import assert_same
from tests.support.onnx import normal, parse
from tests.support.processes import run_python

GRAPH = "g (float[N,256] x) => (float[N,256] y, float[N,256] a) { a = MatMul(x, w)  y = Add(a, v) }"
X, W, V = normal(2, 256), normal(256, 256), normal(256)


@pytest.fixture(autouse=True)
def conversions(tmp_path, monkeypatch):
    """Gives the list of the sources that were really read."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(source_cache, "_was_edited", lambda: False)
    sources, translate = [], translation.translate

    def noting(source, *arguments, **options):
        sources.append(source)
        return translate(source, *arguments, **options)

    monkeypatch.setattr(translation, "translate", noting)
    return sources


def entries():
    return list(cache.cache_folder().glob("*.model"))


def save(path="m.onnx", w=W, **options):
    onnx.save(parse(GRAPH, w=w, v=V), path, **options)


def assert_answers(w=W, path="m.onnx", **options):
    assert_same(tensorarray.load(path, **options)(X)[0], X @ w + V, 1e-4)


def overwrite(path, old, new):
    """Keeps the size and the times."""
    status, data = os.stat(path), Path(path).read_bytes()
    assert old.tobytes() in data
    Path(path).write_bytes(data.replace(old.tobytes(), new.tobytes()))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("jit", [True, False])
def test_a_warm_load_imports_neither_framework_nor_compiler(jit):
    save()
    assert_answers(jit=jit)
    os.mkdir("other")
    shutil.move("m.onnx", "other/copy.onnx")
    code = f"""
    import pickle, sys, numpy as np, tensorarray
    model = tensorarray.load("other/copy.onnx", jit={jit})
    print(model(np.ones((1, 256)))[0].sum())
    print(sum(x in sys.modules for x in ("onnx", "numba", "tensorarray.graph")))
    open("m.pickle", "wb").write(pickle.dumps(model))
    """
    total, imported = run_python(code, NUMBA_CACHE_DIR="cache")
    assert float(total) == pytest.approx(W.sum() + V.sum(), abs=0.01) and imported == "0"
    copy = pickle.loads(Path("m.pickle").read_bytes())
    assert "def forward" in copy._program.source
    assert_same(copy(X)[0], X @ W + V, 1e-4)


@pytest.mark.parametrize("holder", ["m.onnx", "weights"])
def test_weights_are_not_copied_and_a_change_to_them_is_seen(holder, conversions):
    save(save_as_external_data=holder == "weights", location="weights")
    assert_answers()
    warm = tensorarray.load("m.onnx")
    assert len(conversions) == 1 and entries()[0].stat().st_size < W.nbytes / 2
    changed = W.copy()
    changed[100, 100] = 50
    overwrite(holder, W, changed)
    assert_answers(changed)
    assert_same(warm(X)[0], X @ W + V, 1e-4)


def test_missing_external_data_is_still_an_error():
    save(save_as_external_data=True, location="weights")
    assert_answers()
    os.remove("weights")
    with pytest.raises(tensorarray.ModelError, match="is missing"):
        tensorarray.load("m.onnx")


def test_a_file_that_changes_while_it_is_converted_leaves_no_entry(monkeypatch):
    save()
    translate = translation.translate

    def late(*arguments, **options):
        overwrite("m.onnx", W, -W)
        return translate(*arguments, **options)

    monkeypatch.setattr(translation, "translate", late)
    assert_answers(-W)
    assert not entries()


def test_each_option_has_its_own_entry(conversions):
    save()
    for _ in range(2):
        assert tensorarray.load("m.onnx", threads=1).outputs == ("y", "a")
        assert tensorarray.load("m.onnx", outputs=["a"]).outputs == ("a",)
        assert tensorarray.load("m.onnx", jit=False)._native is None
        for options in ({"inputs": {"x": (1, 256)}}, {"example": {"x": X[:1]}}):
            with pytest.raises(tensorarray.ShapeError):
                tensorarray.load("m.onnx", **options)(X)
    assert len(conversions) == 5


def test_other_code_of_the_library_has_its_own_entry(tmp_path):
    save()
    assert_answers()
    shutil.copytree(Path(tensorarray.__file__).parent, "tensorarray")
    shutil.copytree(*tensorarray.kernels.__path__, "kernels")
    code = """
    import sys; sys.path.insert(0, ".")
    import tensorarray; tensorarray.load("m.onnx"); print("onnx" in sys.modules)
    """
    assert run_python(code, NUMBA_CACHE_DIR="cache") == ["False"]
    with open("tensorarray/frontends/onnx/ops/linalg.py", "a") as file:
        file.write("\n")
    assert run_python(code, NUMBA_CACHE_DIR="cache") == ["True"]


def test_a_saved_model_s_variables_count(conversions):
    import tensorflow as tf

    module = tf.Module()
    module.w = tf.Variable(W)
    module.f = tf.function(lambda x: x @ module.w, input_signature=[tf.TensorSpec([2, 256])])
    for scale in (1, 1, 2):
        module.w.assign(scale * W)
        tf.saved_model.save(module, "new", signatures=module.f)
        if not os.path.exists("saved"):
            shutil.copytree("new", "saved")
        elif scale == 2:
            shutil.copytree("new/variables", "saved/variables", dirs_exist_ok=True)
        assert_same(tensorarray.load("saved/saved_model.pb")(X), X @ W * scale, 1e-4)
    assert len(conversions) == 2


def test_a_keras_file_is_cached_unless_it_names_other_code(conversions):
    import keras

    @keras.saving.register_keras_serializable("cache_test")
    class Scale(keras.layers.Layer):
        factor = 2.0

        def call(self, x):
            return x * self.factor

    plain = keras.Sequential([keras.Input((256,)), keras.layers.Dense(2, "relu")])
    plain.save("plain.keras")
    keras.Sequential([keras.Input((256,)), Scale()]).save("own.keras")
    for Scale.factor in (2.0, 3.0):
        assert_same(tensorarray.load("plain.keras", jit=False)(X), plain(X).numpy(), 1e-4)
        assert_same(tensorarray.load("own.keras", jit=False)(X), X * np.float32(Scale.factor))
    assert len(conversions) == 3


def test_trust_is_needed_each_time(conversions):
    import torch

    torch.jit.script(torch.nn.Tanh()).save("m.pt")
    for _ in range(2):
        assert_same(tensorarray.load("m.pt", {"input": (2, 256)}, trust=True)(X), np.tanh(X), 1e-5)
    assert len(conversions) == 1
    with pytest.raises(tensorarray.ModelError, match="trust=True"):
        tensorarray.load("m.pt", {"input": (2, 256)})


def test_a_damaged_entry_is_made_again(conversions):
    save()
    assert_answers()
    (entry,) = entries()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-40], whole[:900] + b"damage" + whole[906:]):
        entry.write_bytes(damaged)
        assert_answers()
        assert_answers()
    assert len(conversions) == 4


def test_what_was_used_longest_ago_makes_room(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2**20)
    folder = cache.cache_folder()
    for number, name in enumerate("abcd"):
        cache.store(folder / name, lambda path: path.write_bytes(bytes(2**18)))
        os.utime(folder / name, (number, number))
    cache.mark_used(folder / "a")
    cache.store(folder / "e", lambda path: path.write_bytes(bytes(2**18)))
    assert sorted(os.listdir(folder)) == ["a", "c", "d", "e"]
