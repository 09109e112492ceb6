"""An exported library's replaceable weights, from C and from its Python package."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorarray
from tensorarray.targets import supported_targets
from tests.support.compare import assert_same
from tests.support.weights import INPUTS, Tricky, X, answer, redrawn, state_of

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="no cc")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("libraries")
    targets = supported_targets()[0].name
    tensorarray.export(Tricky(), root / "net", INPUTS, targets=targets, replaceable=True)
    return root


@pytest.fixture
def model(root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    yield __import__("net").model
    del sys.modules["net"]


def test_from_c_under_address_sanitizer(root, model):
    options = ["-Wall", "-Werror", "-fsanitize=address", "-Wl,--wrap=malloc,--wrap=calloc", "-Inet"]
    files = [Path(__file__).with_name("weights.c"), "net/libnet.a", "-lm", "-pthread"]
    subprocess.run(["cc", "-g", *options, *files, "-o", "weights"], cwd=root, check=True)
    new, x = state_of(redrawn(1)), np.zeros((1, 3, 7), np.float32)
    data, x[0, 0] = b"".join(new[name].tobytes() for name in model.weights), 1
    printed = subprocess.run([root / "weights"], input=data, stdout=subprocess.PIPE, check=True)
    assert_same(np.float32(printed.stdout), answer(redrawn(1), x)[0, 0, 0], 1e-4)


def test_from_the_package(model):
    earlier, new = model.clone(), state_of(redrawn(2))
    for wrong, error in [
        ({"nothing": 1.0}, ValueError),
        ({"h0": np.zeros(5, np.float32)}, ValueError),
        ({"h0": np.zeros(4)}, TypeError),
        ({"tied.weight": np.eye(4, dtype=np.float32)}, ValueError),
    ]:
        with pytest.raises(error):
            model.weights = new | wrong
    assert_same(model(X), answer(Tricky()), 1e-4)
    model.weights = new
    assert model.weights.keys() == new.keys()
    assert all(np.array_equal(x, new[name]) for name, x in model.weights.items())
    for other in (model, model.clone(), pickle.loads(pickle.dumps(model.clone()))):
        assert_same(other(X), answer(redrawn(2)), 1e-4)
    assert_same(earlier(X), answer(Tricky()), 1e-4)
