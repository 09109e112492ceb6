""".keras and .h5 files, from Keras 3 and from Keras 2."""

import json
import sys
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras

import tensorarray
from tensorarray import ModelError
from tensorarray.cli import main
from tests.support.compare import assert_converts, assert_same
from tests.support.tensorflow import normal

SEQUENCES = normal(2, 5, 3), normal(3, 8, 3)
both_libraries = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
both_formats = pytest.mark.parametrize("name", ["model.keras", "model.h5"])


def saved(model, path):
    model.save(str(path))
    return path


@both_libraries
@both_formats
def test_batch_and_time_stay_free_whatever_the_file_is_called(library, name, tmp_path):
    x = library.Input((None, 3), name="x")
    model = library.Model(x, library.layers.GRU(2, return_sequences=True)(x))
    path = saved(model, tmp_path / name).rename(tmp_path / "copy [é].bin")
    assert_converts(path, [([x], [model(x).numpy()]) for x in SEQUENCES])


@pytest.mark.parametrize(("library", "name"), [(keras, "model.keras"), (tf_keras, "model.h5")])
def test_a_stateful_layer_from_the_command(library, name, tmp_path, capsys):
    start = library.Input((None, 3), batch_size=2)
    model = library.Sequential([start, library.layers.SimpleRNN(2, stateful=True)])
    path, folder = str(saved(model, tmp_path / name)), str(tmp_path / "converted")
    trust = ["--trust"] * (library is tf_keras)
    assert main(["convert", path, "-o", folder, "--check", *trust]) == 0
    assert "check passed" in capsys.readouterr().out
    converted = tensorarray.load(folder, trust=True)
    for _ in range(2):
        assert_same(converted(SEQUENCES[0]), model(SEQUENCES[0]).numpy())


def test_an_unzipped_model_that_was_built_by_its_first_batch(tmp_path):
    model = keras.Sequential([keras.layers.Dense(1)])
    model(np.ones((32, 3)))
    model.save(tmp_path / "model", zipped=False)
    assert tensorarray.inspect(tmp_path / "model").to_dict()["inputs"][0]["shape"][1:] == [3]
    assert_same(tensorarray.load(tmp_path / "model", jit=False)(normal(5, 3)), model(normal(5, 3)))


@pytest.mark.parametrize(
    ("library", "name"), [(keras, "model.keras"), (keras, "model.h5"), (tf_keras, "model.h5")]
)
def test_code_runs_only_with_trust(library, name, tmp_path):
    mark = tmp_path / "ran"
    code = eval(f"lambda x: (open({str(mark)!r}, 'w').close(), x * 2)[1]")
    layer = library.layers.Lambda(code, output_shape=(2,))
    path = saved(library.Sequential([library.Input((2,)), layer]), tmp_path / name)
    mark.unlink(missing_ok=True)
    with pytest.raises(ModelError, match="trust=True"):
        tensorarray.inspect(path)
    assert not mark.exists()
    assert tensorarray.load(path, trust=True, jit=False)([[1, 2]]).tolist() == [[2, 4]]


@both_formats
def test_an_unknown_layer_is_named(name, tmp_path):
    class Homemade(keras.Layer):
        def call(self, x):
            return -x

    path = saved(keras.Sequential([keras.Input((2,)), Homemade()]), tmp_path / name)
    with pytest.raises(ModelError, match=r"(?s)Homemade.*layers of your own"):
        tensorarray.load(path)


@both_libraries
def test_files_that_lack_a_part(library, tmp_path):
    model = library.Sequential([library.Input((2,)), library.layers.Dense(1)])
    model.save_weights(str(tmp_path / "only.weights.h5"))
    with pytest.raises(ModelError, match="Keras weights file"):
        tensorarray.load(tmp_path / "only.weights.h5")
    path = saved(model, tmp_path / "model.h5")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ModelError, match="truncated"):
        tensorarray.load(path, trust=True)
    whole = zipfile.ZipFile(saved(model, tmp_path / "model.keras"))
    with whole, zipfile.ZipFile(tmp_path / "part.keras", "w") as part:
        for name in ("config.json", "metadata.json"):
            part.writestr(name, whole.read(name))
    with pytest.raises(ModelError, match=r"model\.weights\.h5"):
        tensorarray.load(tmp_path / "part.keras", trust=True)


def backdated(model, path, version, backend="tensorflow"):
    """Save a model without the options that Keras 2.1.4 lacked, and sign it as `version`."""

    def older(entry):
        return {key: item for key, item in entry.items() if key != "reset_after"}

    with h5py.File(saved(model, path), "r+") as file:
        config = json.loads(file.attrs["model_config"], object_hook=older)
        file.attrs.update(model_config=json.dumps(config), keras_version=version, backend=backend)
    return tensorarray.load(path, trust=True, jit=False)


def keras_2(shape, *layers):
    return tf_keras.Sequential([tf_keras.Input(shape), *layers])


def test_a_gru_from_before_reset_after(tmp_path):
    layers, options = tf_keras.layers, {"reset_after": False, "use_bias": False}
    both_ways = layers.Bidirectional(layers.GRU(4, return_sequences=True, **options))
    model = keras_2((5, 3), both_ways, layers.RNN(layers.GRUCell(2, reset_after=False)))
    assert_same(backdated(model, tmp_path / "m.h5", "2.1.4")(SEQUENCES[0]), model(SEQUENCES[0]))


def test_keras_3_keeps_the_hard_sigmoid_of_keras_2(tmp_path, monkeypatch):
    model = keras_2((3,), tf_keras.layers.Dense(4, "hard_sigmoid"))
    path = saved(model, tmp_path / "m.h5")
    expected = model(normal(2, 3))
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    assert_same(tensorarray.load(path, trust=True, jit=False)(normal(2, 3)), expected)


def test_theano_convolves(tmp_path):
    model, x = keras_2((6, 1), tf_keras.layers.Conv1D(1, 3)), normal(1, 6, 1)
    expected = np.convolve(x.ravel(), model.get_weights()[0].ravel(), "valid")
    assert_same(backdated(model, tmp_path / "m.h5", "2.2.4", "theano")(x).ravel(), expected)


@pytest.mark.parametrize(
    ("version", "expected"), [("2.3.1", [0, 2, 4, 4]), ("2.3.0-tf", [0, 1, 3, 4])]
)
def test_bilinear_upsampling_samples_as_its_writer_did(version, expected, tmp_path):
    model = keras_2((1, 2, 1), tf_keras.layers.UpSampling2D((1, 2), interpolation="bilinear"))
    converted = backdated(model, tmp_path / "m.h5", version)
    assert converted([[[[0], [4]]]]).ravel().tolist() == expected


def test_an_old_bidirectional_repeats_its_output_at_a_masked_step(tmp_path):
    layers, x = tf_keras.layers, normal(1, 3, 2)
    both_ways = layers.Bidirectional(layers.SimpleRNN(1, return_sequences=True))
    model = keras_2((3, 2), layers.Masking(), both_ways)
    x[0, 1] = 0
    expected = model(x).numpy()
    expected[0, 1] = expected[0, 0, 0], expected[0, 2, 1]
    assert_same(backdated(model, tmp_path / "m.h5", "2.2.4")(x), expected)
