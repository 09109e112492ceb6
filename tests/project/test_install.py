"""The package installs from a wheel and from a git URL, and runs away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from tests.support.onnx import parse

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
USE = """
import sys, tensorarray, tensorarray.cli, tensorarray.kernels.joining
assert tensorarray.__file__.startswith(sys.argv[1]), tensorarray.__file__
assert tensorarray.kernels.joining.__file__.startswith(sys.argv[1])
assert tensorarray.unstack([[1.0], [2.0]]).append([3.0]).stack().sum() == 6
assert "numba" not in sys.modules  # The kernels came built.
tensorarray.cli.main(["convert", "m.onnx", "-o", "converted"])
tensorarray.cli.main(["export", "m.onnx", "-o", "exported"])
import converted, exported
assert converted.model([1, 2]).tolist() == exported.model([1, 2]).tolist() == [1, 4]
assert "numba" not in sys.modules
"""


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A copy of what the package is built from, as a repository of its own."""
    monkeypatch.delenv("PYTHONPATH", raising=False)  # Our `kernels` would hide a plug-in of pip's.
    folder = tmp_path / "source"
    for name in ("tensorarray", "kernels"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, ignore=ignore)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_it_installs_one_package(source, route, tmp_path):
    what, site = f"git+{source.as_uri()}", tmp_path / "site"
    if route == "wheel":
        run(*PIP, "wheel", *OFFLINE, "-w", tmp_path, source)
        (what,) = tmp_path.glob("*.whl")
        python = f"cp3{sys.version_info.minor}"
        assert f"-{python}-{python}-" in what.name and not what.name.endswith("any.whl")
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, what)
    installed = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert installed == {"tensorarray", "bin"}
    assert (site / "tensorarray" / "py.typed").exists()
    own = {p.relative_to(source) for p in (source / "tensorarray").rglob("*.py")}
    own.remove(Path("tensorarray/kernels.py"))
    own |= {"tensorarray" / p.relative_to(source) for p in (source / "kernels").rglob("*.py")}
    assert own == {path.relative_to(site) for path in site.glob("tensorarray/**/*.py")}
    onnx.save(parse("g (float[N] x) => (float[N] y) { y = Mul(x, x) }"), tmp_path / "m.onnx")
    environment = os.environ | {"PYTHONPATH": str(site), "PATH": ""}  # So there is no C compiler.
    said = run(sys.executable, "-c", USE, site, cwd=tmp_path, env=environment)
    assert said.count("the whole model") == 2
