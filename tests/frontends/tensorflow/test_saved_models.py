"""SavedModels: signatures, variables, tables and state."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorarray
from tensorarray.frontends.request import Request
from tensorarray.frontends.tensorflow import captures, trace
from tests.support.compare import assert_converts
from tests.support.graphs import running_sum
from tests.support.tensorflow import normal, v1_graph

v1 = tf.compat.v1
VECTOR = tf.TensorSpec([None])


class Module(tf.Module):
    def __init__(self):
        self.scale, self.shift = tf.Variable(2.0, name="same"), tf.Variable(5.0, name="same")
        self.total = tf.Variable(1.0)
        words = tf.lookup.KeyValueTensorInitializer(["b", "a"], tf.constant([7, 8], tf.int64))
        self.table = tf.lookup.StaticHashTable(words, -1)

    @tf.function(input_signature=[VECTOR, VECTOR])
    def affine(self, z, a):
        return {"sum": z * self.scale + self.shift, "difference": z - a}

    @tf.function(input_signature=[VECTOR])
    def count(self, x):
        for item in x:
            if item > 0:
                self.total.assign_add(item)
        return self.total.read_value()

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def find(self, words):
        return self.table.lookup(words)

    @tf.function(input_signature=[tf.TensorSpec([None, None, 2])])
    def sums(self, x):
        return running_sum(x)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("modèle sauvé"), Module()
    signatures = {name: getattr(module, name) for name in ("affine", "count", "find", "sums")}
    tf.saved_model.save(module, str(folder), signatures)
    return folder


@pytest.fixture(params=["saved", "live"])
def load(request, saved):
    if request.param == "saved":
        return lambda name: tensorarray.load(saved, signature=name, jit=False)
    module = Module()
    return lambda name: tensorarray.load(getattr(module, name), jit=False)


def test_variables_with_one_name_stay_apart(load):
    assert load("affine").run({"z": [1], "a": [4]}) == {"difference": [-3], "sum": [7]}


def test_state_lasts_between_calls(load):
    model = load("count")
    assert [model([1, -5, 2]), model([3])] == [4, 7]
    model.reset()
    assert model([]) == 1


def test_lookup_table(load):
    assert load("find")(["a", "zebra", "b"]).tolist() == [8, -1, 7]


def test_keys_are_sorted_and_pins_may_be_partial(saved):
    model = tensorarray.load(saved / "saved_model.pb", {"z": (3,)}, signature="affine", jit=False)
    assert (model.inputs, model.outputs) == (("a", "z"), ("difference", "sum"))
    with pytest.raises(tensorarray.ShapeError, match=r"\[3\].*\[1\]"):
        model([1], [1])


@pytest.mark.parametrize(
    "choices, message",
    [
        ({}, "pick one"),
        ({"signature": "afine"}, "Did you mean 'affine'"),
        ({"signature": "find", "inputs": ["word"]}, "Did you mean 'words'"),
        ({"signature": "sums", "inputs": {"x": (1, 2, 3)}}, r"\[\?, \?, 2\].*\[1, 2, 3\]"),
    ],
)
def test_wrong_choices(saved, choices, message):
    with pytest.raises(tensorarray.ModelError, match=message):
        tensorarray.inspect(saved, **choices)


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"1")]
)
def test_missing_variables(saved, tmp_path, name, damage):
    copy = shutil.copytree(saved, tmp_path / "copy")
    damage(copy / "variables" / name)
    with pytest.raises(tensorarray.ModelError, match=r"variables .* are missing"):
        tensorarray.load(copy, signature="affine")


@pytest.mark.parametrize("use_resource", [False, True])
def test_tf1_with_partitioned_variables(tmp_path, use_resource):
    x = normal(2, 6)
    with v1_graph(), v1.Session() as session:
        parts = v1.fixed_size_partitioner(3)
        weights = v1.get_variable("w", (6, 2), partitioner=parts, use_resource=use_resource)
        calls = v1.get_variable("calls", initializer=0.0, use_resource=use_resource)
        feed = v1.placeholder(tf.float32, [None, 6])
        y = tf.matmul(feed, weights) + v1.assign_add(calls, 1.0)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": feed}, {"y": y})
        expected = [([x], [session.run(y, {feed: x})]) for _ in range(2)]
    assert_converts(tmp_path / "m", expected)


def test_sharded_variables(tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(normal(40, 10))
    function = tf.function(lambda x: module.weights * x).get_concrete_function(tf.TensorSpec([]))
    policy = tf.train.experimental.MaxShardSizePolicy(500)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(module, str(tmp_path), function, options)
    assert len(list(tmp_path.glob("variables/*.data-*"))) > 1
    assert_converts(tmp_path, [([np.float32(2)], [normal(40, 10) * 2])])


def test_trace_tells_what_each_node_became(saved):
    visits = trace(saved, Request(signature="sums")).visits
    ((site, visit),) = [item for item in visits.items() if item[0].node.endswith("SetItem")]
    assert "while_body" in site.function and site.path.endswith("/while/")
    array, index, item = visit.inputs
    assert (str(item.type), str(item.shape[0])) == ("float32[?, 2]", "x.1")
    assert index.constant is None
    assert array.type.origins == {s.path + s.node for s in visits if s.node == "sums"}


@pytest.mark.parametrize("name", ["model[v1]", "a*b?", "back\\slash"])
def test_wildcards_in_the_path(saved, tmp_path, name):
    folder = shutil.copytree(saved, tmp_path / name / "1")
    model = tensorarray.load(folder, signature="affine", jit=False)
    inputs = {"z": np.float32([1, 2]), "a": np.float32([0, 0])}
    assert model.run(inputs)["sum"].tolist() == [7, 9]
    original = next(captures(folder, Request(signature="affine"))).original(None)
    assert original.run(inputs)["sum"].tolist() == [7, 9]
    shutil.rmtree(folder / "variables")
    with pytest.raises(tensorarray.ModelError, match="/1/variables' are missing"):
        tensorarray.load(folder, signature="affine")


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_told_to_unzip(saved, tmp_path, form):
    archive = Path(shutil.make_archive(tmp_path / "model", form, saved.parent, saved.name))
    with pytest.raises(tensorarray.ModelError, match="Unzip it"):
        tensorarray.load(archive)
    archive.write_bytes(archive.read_bytes()[:40])
    with pytest.raises(tensorarray.ModelError, match=r"truncated|no graph|compressed file"):
        tensorarray.load(archive)
