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
from tensorarray.runtime import compiled
from tensorarray.targets import ARCHITECTURE
from tests.support.compare import assert_same

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests" / "formats"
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


@pytest.mark.skipif(ARCHITECTURE != "x86_64" or sys.platform != "linux", reason="another system's")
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


@pytest.mark.parametrize("sample", ["converted_v3", "model_v3.pickle"])
@pytest.mark.parametrize("form", ["stored code", "graph.py", "graph"])
def test_each_form_in_format_3_gives_what_it_gave(sample, form):
    """The pickle has made the first call. The results are those of the model in NumPy."""
    if is_pickle := sample.endswith(".pickle"):
        model = pickle.loads((FORMATS / sample).read_bytes())
    else:
        model = tensorarray.load(FORMATS / sample, trust=True)
    if form == "graph":
        model = tensorarray.load(model)
    elif form == "graph.py":
        state, model = model.state, tensorarray.Model(replace(model._program, machine=()))
        model.state = state
    elif ARCHITECTURE == "x86_64" and sys.platform == "linux":
        assert model._native
    data = np.load(FORMATS / "converted_v3.npz")
    for call in "12"[is_pickle:]:
        for position, output in enumerate(model(data["tokens"])):
            assert_same(output, data[f"call_{call}_{position}"], 1e-4)


def test_a_pickled_window_keeps_its_length():
    window = pickle.loads((FORMATS / "arrays_v2.pickle").read_bytes())
    assert window.append({"x": [7, 8], "n": 9}).stack()["n"].tolist() == [3, 4, 9]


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


def test_a_folder_with_slow_loops_says_to_convert_it_again():
    with pytest.warns(RuntimeWarning, match="Convert it again"):
        tensorarray.load(FORMATS / "converted_v1_compiled", trust=True)
    with warnings.catch_warnings(action="error"):
        tensorarray.load(FORMATS / "converted_v1_plain", trust=True)
