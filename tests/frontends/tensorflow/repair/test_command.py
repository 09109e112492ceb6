"""What `fix` and `inspect` tell the user, and what they leave on disk."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorarray
from tensorarray import ModelError
from tensorarray.cli import main
from tests.support.repair import assert_repairs, in_litert, in_tensorflow, named, save
from tests.support.tensorflow import normal, v1_graph


def running_sum(x):
    return tf.scan(tf.add, x)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def original(tmp_path):
    weight = tf.Variable([2.0, 3.0])
    return save(tmp_path / "a model", lambda x: running_sum(x * weight), [3, None, 2], w=weight)


def test_the_cure_that_inspect_gives_works(original, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = contents(original)
    assert main(["inspect", str(original), "--json"]) == 0
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert "requires element_shape to be static" in finding["problem"]

    assert main([*shlex.split(finding["cure"])[1:], "--check"]) == 0
    said = capsys.readouterr().out
    assert "its element shape is now [x0.1, 2]" in said
    for target in ("TensorFlow", "LiteRT", "XLA"):
        assert f"check passed in {target} with free dims of 1 and 7" in said
    assert contents(original) == before
    assert not (tmp_path / "fixed" / "fingerprint.pb").exists()


def test_a_failed_check_writes_nothing(tmp_path):
    original = save(tmp_path / "m", lambda x: tf.math.bessel_i0e(running_sum(x)), [3, None, 2])
    with pytest.raises(ModelError, match="check failed in LiteRT"):
        tensorarray.fix(original, tmp_path / "fixed", check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize("function", [tf.tanh, running_sum, lambda x: tf.map_fn(tf.abs, x)])
def test_a_model_that_needs_nothing(function, tmp_path):
    original = save(tmp_path / "m", function, [3, 1, 2])
    in_litert(original)
    assert "needs nothing" in str(tensorarray.fix(original, tmp_path / "fixed"))
    assert contents(original).items() <= contents(tmp_path / "fixed").items()


def test_force_replaces_only_an_earlier_repair(original, tmp_path):
    fixed = tmp_path / "fixed"
    tensorarray.fix(original, fixed)
    with pytest.raises(ModelError, match="--force"):
        tensorarray.fix(original, fixed)
    tensorarray.fix(original, fixed, force=True)
    (fixed / "notes.txt").write_text("mine")
    other = save(tmp_path / "other", tf.tanh, [1])
    for target in (fixed, other, original, original / "inside", tmp_path):
        before = contents(tmp_path)
        with pytest.raises(ModelError, match="choose another folder"):
            tensorarray.fix(original, target, force=True)
        assert contents(tmp_path) == before


def test_force_knows_a_repair_from_the_first_release(original, tmp_path):
    sample = Path(__file__).parents[3] / "formats" / "repaired_v1"
    earlier = shutil.copytree(sample, tmp_path / "earlier")
    assert tensorarray.fix(original, earlier, force=True).changes
    assert contents(earlier) != contents(sample)


def ragged(x):
    array = tf.TensorArray(tf.float32, size=3, infer_shape=False)
    for i in tf.range(3):
        array = array.write(i, x[: i + 1])
    return array.concat()


def texts(x):
    return tf.map_fn(tf.strings.as_string, x, fn_output_signature=tf.string)


def casting(dtype):
    return lambda x: tf.map_fn(lambda row: tf.cast(row, dtype), x, fn_output_signature=dtype)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (ragged, "differ in dim 0"),
        (texts, "string"),
        (casting(tf.complex64), "complex64"),
        (casting(tf.uint16), "uint16"),
    ],
)
def test_what_cannot_be_fixed_is_named(function, reason, tmp_path, capsys):
    original = save(tmp_path / "m", function, [None, 2])
    assert main(["fix", str(original), "-o", str(tmp_path / "fixed")]) == 1
    said = capsys.readouterr().err
    assert reason in said
    assert "TensorArrayV2" in said
    assert not (tmp_path / "fixed").exists()


def save_v1(folder, function):
    with tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [None, None, 2])
        outputs = {"y": function(x)}
        tf.compat.v1.saved_model.simple_save(session, str(folder), {"x0": x}, outputs)
    return folder


def test_a_version_1_array_is_named(tmp_path):
    with v1_graph():
        original = save_v1(tmp_path / "m", running_sum)
    with pytest.raises(ModelError, match="TensorFlow 1 array"):
        tensorarray.fix(original, tmp_path / "fixed")


def test_a_version_1_file_with_lists(tmp_path):
    def doublings(x):
        def step(count, x, array):
            return count + 1, x * 2, array.write(count, x)

        array = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        return tf.while_loop(lambda _, x, __: tf.reduce_max(x) < 9, step, (0, x, array))[2].stack()

    with tf.Graph().as_default():
        original = save_v1(tmp_path / "m", doublings)
    inputs = named(normal(3, 1, 2) ** 2 + 1), named(normal(2, 7, 2))
    fixed = assert_repairs(original, *inputs, max_size=8)
    with pytest.raises(RuntimeError):
        in_litert(fixed)(named(np.full((1, 1, 2), 1e-9, np.float32)))


def test_every_signature_is_repaired_and_pinned(tmp_path):
    module = tf.Module()
    module.first = tf.function(running_sum, input_signature=[tf.TensorSpec([3, None, 2])])
    module.second = tf.function(lambda x: module.first(x) * 2).get_concrete_function(
        tf.TensorSpec([3, None, 2])
    )
    tf.saved_model.save(module, str(tmp_path / "m"), {"a": module.first, "b": module.second})
    inputs = {"x": normal(3, 4, 2)}
    for name, pins in (("free", None), ("pinned", {"x": (3, 4, 2)})):
        tensorarray.fix(tmp_path / "m", tmp_path / name, pins)
        for signature in "ab":
            expected = in_tensorflow(tmp_path / "m", signature)(inputs)["output_0"]
            actual = in_litert(tmp_path / name, signature)(inputs)["output_0"]
            np.testing.assert_allclose(actual, expected, 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"x": (3, 1, 2)}}, "x0"),
        ({"inputs": {"x0": (4, 1, 2)}}, r"\[3, \?, 2\].*\[4, 1, 2\]"),
        ({"max_size": 0}, "from 1 to"),
        ({"signature": "serve"}, "serving_default"),
    ],
)
def test_a_wrong_option(original, tmp_path, options, message):
    with pytest.raises(ModelError, match=message):
        tensorarray.fix(original, tmp_path / "fixed", **options)


def test_a_frozen_graph_is_refused(tmp_path):
    graph = tf.function(running_sum).get_concrete_function(tf.TensorSpec([3, None])).graph
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with pytest.raises(ModelError, match="expected a SavedModel"):
        tensorarray.fix(tmp_path / "m.pb", tmp_path / "fixed")


def test_linked_assets_are_copied(original, tmp_path):
    shared, fixed = tmp_path / "shared", tmp_path / "fixed"
    (shared / "deep").mkdir(parents=True)
    (shared / "deep" / "words.txt").write_text("cat")
    (original / "assets" / "folder").symlink_to(shared)
    (original / "assets" / "file.txt").symlink_to(shared / "deep" / "words.txt")
    tensorarray.fix(original, fixed)
    tensorarray.fix(original, fixed, force=True)
    (fixed / "mine").symlink_to(shared)
    with pytest.raises(ModelError, match="choose another folder"):
        tensorarray.fix(original, fixed, force=True)
    shutil.rmtree(shared)
    assert contents(fixed / "assets") == {
        Path("folder/deep/words.txt"): b"cat",
        Path("file.txt"): b"cat",
    }


@pytest.mark.parametrize("goal, cause", [("gone", "broken link"), ("../..", "folder that holds")])
def test_an_asset_that_cannot_be_copied(original, tmp_path, goal, cause):
    (original / "assets" / "link").symlink_to(goal)
    with pytest.raises(ModelError, match=cause):
        tensorarray.fix(original, tmp_path / "fixed")
    assert list(tmp_path.iterdir()) == [original]


def test_wildcards_in_the_paths(original, tmp_path):
    source = original.rename(tmp_path / "model[v1]")
    repair = tensorarray.fix(source, tmp_path / "out[v2]" / "fixed", check=True)
    assert "check passed in LiteRT" in str(repair)
