"""What an earlier release stored still opens, and what its programs call is still there."""

import importlib
import inspect
import json
import pickle
import re
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tensorarray
from tensorarray import relay, runtime
from tensorarray.graph.composites import COMPOSITES
from tensorarray.graph.ops import OPS
from tensorarray.runtime import compiled
from tensorarray.targets import ARCHITECTURE, supported_targets
from tests.support.compare import assert_same
from tests.support.libraries import build, needs_cc, run

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests" / "formats"
RUNS_STORED_CODE = ARCHITECTURE == "x86_64" and sys.platform == "linux"
needs_stored_code = pytest.mark.skipif(not RUNS_STORED_CODE, reason="another system's code")
ALONE = """
import sys, numpy as np
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "torch", "onnx", "scipy", "ml_dtypes"]))
from converted_v1_{kind} import model
data = np.load("converted_v1.npz")
np.testing.assert_allclose(model(data["tokens"]), data["expected"], 1e-5)
"""


@pytest.mark.parametrize("kind", ["plain", "compiled"])
def test_a_converted_folder_imports_without_any_framework(kind):
    script = f"import sys; sys.path.append({str(ROOT)!r})" + ALONE.format(kind=kind)
    subprocess.run([sys.executable, "-c", script], cwd=FORMATS, check=True)


EVERY_NAME = {"rt": "every_plain_name_v1", "jit": "every_compiled_name_v1"}


@pytest.mark.parametrize("alias, module", [("rt", runtime), ("jit", compiled)])
def test_the_samples_call_every_frozen_name(alias, module):
    source = (FORMATS / EVERY_NAME[alias] / "graph.py").read_text()
    called = {*re.findall(rf"\b{alias}\.(\w+)", source), "open_model"}  # Which __init__.py calls.
    released = json.loads((FORMATS / "surface_v1.json").read_text())
    names = {name.rpartition(".") for name in released}
    assert {name for path, _, name in names if path == module.__name__} <= called


@pytest.mark.parametrize("sample", EVERY_NAME.values())
def test_every_frozen_name_gives_what_it_gave(sample):
    model, data = tensorarray.load(FORMATS / sample, trust=True), np.load(FORMATS / f"{sample}.npz")
    for name, value in model.run({name: data[f"in.{name}"] for name in model.inputs}).items():
        assert_same(value, data[f"out.{name}"], 1e-5)


def test_a_pickled_model_keeps_its_state():
    model = pickle.loads((FORMATS / "model_v1.pickle").read_bytes())
    assert_same(model([[1, 1], [1, 1]]), np.float32([[2, 3], [3, 4]]))
    model.reset()
    assert_same(model([[1, 1]]), np.float32([[1, 1]]))


@needs_stored_code
@pytest.mark.filterwarnings("error::RuntimeWarning")  # The stored machine code itself must run.
@pytest.mark.parametrize("sample", ["converted_v2", "model_v2.pickle", "library_v1"])
def test_stored_machine_code_runs(sample, monkeypatch):
    monkeypatch.syspath_prepend(FORMATS)
    if sample.endswith(".pickle"):
        model = pickle.loads((FORMATS / sample).read_bytes())
    else:
        model = importlib.import_module(sample).model.clone()
    data = np.load(FORMATS / "converted_v2.npz")
    for call in "12":
        for position, output in enumerate(model(data["tokens"])):
            assert_same(output, data[f"call_{call}_{position}"], 1e-3)
    with pytest.raises(IndexError, match="index 10"):
        model([[10]])


each_form = pytest.mark.parametrize("form", ["stored code", "graph.py", "graph"])


def opened(sample, form, **options):
    """Format 3 holds a model three times over. Return one that runs from the chosen form."""
    if sample.endswith(".pickle"):
        model = pickle.loads((FORMATS / sample).read_bytes())
    else:
        model = tensorarray.load(FORMATS / sample, trust=True)
    if form == "graph":
        return tensorarray.load(model, **options)
    if form == "graph.py":
        state, model = model.state, tensorarray.Model(replace(model._program, machine=()))
        model.state = state
    elif RUNS_STORED_CODE:
        assert model._native and not model._program.lost
    return model


@each_form
@pytest.mark.parametrize("sample", ["converted_v3", "model_v3.pickle"])
def test_each_form_in_format_3_gives_what_it_gave(sample, form):
    """The pickle has made the first call. The results are those of the model in NumPy."""
    model, data = opened(sample, form), np.load(FORMATS / "converted_v3.npz")
    for call in "2" if sample.endswith(".pickle") else "12":
        for position, output in enumerate(model(data["tokens"])):
            assert_same(output, data[f"call_{call}_{position}"], 1e-4)


@pytest.fixture(scope="module")
def data():
    """The inputs and weights of the samples below, and what their sources gave in NumPy."""
    return dict(np.load(FORMATS / "features_v3.npz"))


@each_form
@pytest.mark.parametrize("sample, fed", [("streamed_v3", 0), ("streamed_v3.pickle", 8)])
def test_a_stored_stream_goes_on_from_where_it_was(sample, fed, form, data):
    """It has a look-ahead, a stride, a recurrent layer, causal attention and a cumulative sum."""
    model = opened(sample, form)
    pieces = [*map(model, np.split(data["x"][fed:], [1, 1, 6])), model.flush()]
    expected = data["streamed"][data["streamed_before_pickle"] if fed else 0 :]
    assert_same(np.concatenate([piece["y"] for piece in pieces]), expected, 1e-4)


@each_form
def test_stored_weights_can_still_be_replaced(form, data):
    model, x = opened("replaceable_v3", form, replaceable=True), data["x"]
    assert_same(model(x)["y"], x @ data["matrix"].T * np.exp(data["scale"]), 1e-5)
    model.weights = {"scale": -data["scale"]}
    assert_same(model(x)["y"], x @ data["matrix"].T * np.exp(-data["scale"]), 1e-5)


@each_form
@pytest.mark.parametrize("kind, loss", [("float16", 0.001), ("bfloat16", 0.01), ("int4", 0.25)])
def test_stored_narrow_weights_mean_what_they_meant(kind, loss, form, data):
    """The table and the output layer of the int4 sample are int8."""
    result = opened(f"narrow_{kind}_v3", form)(data["tokens"])["y"]
    np.testing.assert_allclose(result, data[kind], atol=2e-4)
    np.testing.assert_allclose(result, data["exact"], atol=loss)


@needs_stored_code
def test_a_library_of_format_2_streams_and_takes_weights(data, monkeypatch):
    monkeypatch.syspath_prepend(FORMATS)
    model = importlib.import_module("library_v2").model.clone()
    for scale in (data["scale"], -data["scale"]):
        padded = np.pad(data["x"] @ data["matrix"].T * np.exp(scale), ((1, 1), (0, 0)))
        pieces = [*map(model, np.split(data["x"], [5])), model.flush()]
        assert_same(np.concatenate(pieces), padded[:-2] - padded[2:], 1e-4)
        model.weights = {"scale": -scale}


@needs_cc
@needs_stored_code
@pytest.mark.parametrize("sample", ["library_v1", "library_v2"])
def test_a_stored_static_library_gives_the_outputs_in_its_example(sample, tmp_path):
    assert "the outputs match" in run(build(shutil.copytree(FORMATS / sample, tmp_path / sample)))


@needs_cc
def test_force_knows_a_library_of_format_2(tmp_path):
    folder = shutil.copytree(FORMATS / "library_v2", tmp_path / "net")
    model = opened("replaceable_v3", "stored code")
    tensorarray.export(model, folder, force=True, targets=supported_targets()[0].name)
    assert (folder / "net.h").exists() and not list(folder.glob("*library_v2*"))


def test_a_repaired_saved_model_is_a_running_sum():
    x = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    assert_same(tensorarray.load(FORMATS / "repaired_v1", jit=False)(x), x.cumsum(0))


def test_a_pickled_window_keeps_its_length():
    window = pickle.loads((FORMATS / "arrays_v2.pickle").read_bytes())
    assert window.stack()["x"].tolist() == [[2, 2], [3, 3], [4, 4]]
    assert window.append({"x": [7, 8], "n": 9}).stack()["n"].tolist() == [3, 4, 9]


def test_pickled_records_keep_their_layout_and_ragged_elements_their_places():
    arrays = pickle.loads((FORMATS / "arrays_v3.pickle").read_bytes())
    for name, itemsize in [("aligned", 12), ("packed", 9)]:
        records = arrays[name].append({"done": True, "obs": [5, 6]}).stack()
        assert records.dtype.itemsize == itemsize
        assert records["obs"].tolist() == [[1, 2], [3, 4], [5, 6]]
        assert records["done"].tolist() == [False, True, True]
    assert [x.tolist() for x in arrays["window"].append([9])] == [[], [4, 5, 6], [9]]
    assert [x.tolist() for x in arrays["columns"]] == [[[0], [3]], [[1, 2], [4, 5]]]
    holes = arrays["holes"].write(1, ["x"])
    assert [x.tolist() for x in holes] == [["a", "bc"], ["x"], ["d"]] and not holes.dynamic_size
    assert [x.tolist() for x in arrays["any rank"]] == [1, [[2, 3]]]


def test_an_array_in_a_file_goes_on(tmp_path):
    path = shutil.copy(FORMATS / "array_file.npy", tmp_path)
    log = tensorarray.from_file(path, append=True)
    log = log.append({"done": False, "obs": np.float32([3, 3.5])})
    log.flush()
    for records in (log.stack(), np.load(path)):
        assert records["done"].tolist() == [False, False, True, False]
        assert records["obs"].tolist() == [[0, 0.5], [1, 1.5], [2, 2.5], [3, 3.5]]


def test_a_file_that_stayed_empty_takes_any_dtype(tmp_path):
    path = shutil.copy(FORMATS / "empty_array_file.npy", tmp_path)
    tensorarray.from_file(path, append=True).append([0.5, 1]).close()
    assert np.load(path).tolist() == [[0.5, 1]]


def test_a_folder_from_a_later_release_says_to_upgrade(tmp_path):
    folder = shutil.copytree(FORMATS / "converted_v1_plain", tmp_path / "model")
    manifest = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(manifest | {"version": 99}))
    with pytest.raises(tensorarray.ModelError, match="Upgrade"):
        tensorarray.load(folder, trust=True)


def has_signature(name, value):
    """What format 1's loops call takes positions only: the samples pin those calls."""
    return inspect.isroutine(value) and not name.startswith(compiled.__name__)


def surface():
    """Return the parameters of all that programs and converted folders may call."""
    found = {}
    for module in (tensorarray, relay, runtime, compiled):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    members = vars(tensorarray.TensorArray).items()
    found |= {
        f"TensorArray.{name}": x for name, x in members if name == "__init__" or name[0] != "_"
    }
    return {
        name: list(inspect.signature(x).parameters) if has_signature(name, x) else []
        for name, x in found.items()
    }


def test_released_names_keep_their_parameters():
    now = surface()
    for name, parameters in json.loads((FORMATS / "surface_v1.json").read_text()).items():
        assert now[name][: len(parameters)] == parameters or name.startswith(compiled.__name__)


def vocabulary():
    """Return each op that a stored graph may name, with the attributes that its rules take."""
    found = {}
    for name, op in (OPS | COMPOSITES).items():
        parameters = inspect.signature(op.expand or op.infer).parameters.values()
        found[name] = sorted(x.name for x in parameters if x.kind is x.KEYWORD_ONLY)
    return found


def test_the_ops_of_format_3_keep_their_names_and_attributes():
    now = vocabulary()
    for name, attributes in json.loads((FORMATS / "ops_v3.json").read_text()).items():
        assert set(attributes) <= set(now[name]), name


def test_a_folder_with_slow_loops_says_to_convert_it_again():
    with pytest.warns(RuntimeWarning, match="Convert it again"):
        tensorarray.load(FORMATS / "converted_v1_compiled", trust=True)
    with warnings.catch_warnings(action="error"):
        tensorarray.load(FORMATS / "converted_v1_plain", trust=True)
