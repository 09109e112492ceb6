"""A converted model's graph.py is read back, as it is now."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import tensorarray
from tests.support.compare import assert_native, assert_same
from tests.support.onnx import parse

FORMATS = Path(__file__).parents[2] / "formats"


def test_a_folder_of_format_2_is_a_source(tmp_path):
    tensorarray.convert(FORMATS / "converted_v2", tmp_path / "again", trust=True)
    model, data = (
        tensorarray.load(tmp_path / "again", trust=True),
        np.load(FORMATS / "converted_v2.npz"),
    )
    assert_native(model)
    for call in "12":
        for position, output in enumerate(model(data["tokens"])):
            assert_same(output, data[f"call_{call}_{position}"], 1e-3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("converted") / "model"
    tensorarray.convert(
        parse("g (float[N] x) => (float[N] y) { y = Tanh(x) }"), path, targets="aarch64"
    )
    return path


def edited(folder, tmp_path, new):
    path = shutil.copytree(folder, tmp_path / "model") / "graph.py"
    path.write_text(path.read_text().replace("np.tanh", new))
    return path.parent


@pytest.mark.parametrize("name", ["tanh", "cumsum"])
def test_an_edit_or_another_cpu_is_compiled_again(name, folder, tmp_path):
    with warnings.catch_warnings(action="error"):
        model = tensorarray.load(edited(folder, tmp_path, f"np.{name}"), trust=True)
    assert_native(model)
    x = np.float32([1, 2, 3])
    assert_same(model(x), getattr(np, name)(x))


def test_an_edit_that_cannot_be_compiled_runs_as_it_is(folder, tmp_path):
    with pytest.warns(RuntimeWarning, match="`unwrap` of numpy is not supported"):
        model = tensorarray.load(edited(folder, tmp_path, "np.unwrap"), trust=True)
    x = np.float32([1, 9, 3])
    assert_same(model(x), np.unwrap(x))
