"""A user's script under mypy and pyright, against the package as it is installed."""

import importlib.util
import json
import pickle
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

from tensorarray import TensorArray
from tests.support.tools import absent, require

ROOT = Path(__file__).parents[2]
SCRIPT = Path(__file__).with_name("typed_script.txt").read_text()
WRONG = {number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """Return a folder with the script, and a Python that has only NumPy and the package."""
    folder = tmp_path_factory.mktemp("user")
    (folder / "script.py").write_text(SCRIPT)
    venv.create(folder / "env", symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", {"base": folder / "env", "platbase": folder / "env"})
    site, sources = Path(paths["purelib"]), shutil.ignore_patterns("__pycache__", "built")
    shutil.copytree(ROOT / "tensorarray", site / "tensorarray", ignore=sources)
    (site / "tensorarray" / "kernels.py").unlink()
    shutil.copytree(ROOT / "kernels", site / "tensorarray" / "kernels", ignore=sources)
    numpy = Path(np.__file__).parent
    for path in (*numpy.rglob("*.pyi"), numpy / "py.typed", *numpy.glob("*typing/*.py")):
        (site / path.relative_to(numpy.parent)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, site / path.relative_to(numpy.parent))
    return folder, Path(paths["scripts"]) / Path(sys.executable).name


def check(folder, checker, *options):
    if not importlib.util.find_spec(checker):
        absent(f"needs {checker}")
    command = [sys.executable, "-m", checker, *options, "script.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def _without_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def test_mypy(user):
    folder, python = user
    said = check(folder, "mypy", "--strict", "--python-executable", python)
    errors = re.findall(r"^(.+?):(\d+): error", said, re.MULTILINE)
    assert {(path, int(line)) for path, line in errors} == {("script.py", x) for x in WRONG}, said


def test_pyright(user):
    require("node")
    folder, python = user
    # With --outputjson it does not look for a newer version of itself.
    said = check(folder, "pyright", "--outputjson", "--pythonpath", python)
    errors = [x for x in json.loads(said)["generalDiagnostics"] if x["severity"] == "error"]
    lines = {x["range"]["start"]["line"] + 1: x["message"] for x in errors}
    assert lines.keys() == WRONG, {x: lines.get(x) for x in lines.keys() ^ WRONG}


def test_the_class_takes_a_parameter_at_run_time():
    array = TensorArray[np.float32](np.float32).append(1)
    assert type(array) is TensorArray
    assert pickle.loads(pickle.dumps(array)).stack().dtype == np.float32
