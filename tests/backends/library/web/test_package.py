"""Exported npm packages, under node and in Chromium."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorarray
from tensorarray.backends.library.web import sections
from tensorarray.cli import main
from tests.support.browser import browser
from tests.support.clips import echo, whole
from tests.support.compare import assert_same
from tests.support.libraries import run
from tests.support.tools import require

CALLS = re.findall(
    r"export async function (\w+)", Path(__file__).with_name("calls.mjs").read_text()
)


@pytest.mark.parametrize("name", CALLS)
def test_under_node(root, name):
    options = ["--expose-gc", "--no-opt", "--min-semi-space-size=64", "--wasm-max-mem-pages=1024"]
    run("node", *options, "-e", f"import('./calls.mjs').then((x) => x.{name}())", cwd=root)


@pytest.fixture(scope="module")
def project(root, tmp_path_factory):
    """With --install-links npm copies just the files that would be published."""
    require("npm")
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text("{}")
    options = ["--offline", "--no-audit", "--no-update-notifier", "--install-links", "--cache=.npm"]
    run("npm", "install", *options, root / "echo", root / "odd", cwd=folder)
    return folder


def test_npm_installs_it(project):
    program = "import('echo').then((x) => x.create()).then((model) => console.log(model.delay))"
    assert run("node", "-e", program, cwd=project) == "1\n"


def test_the_types(root, project):
    require("tsc")
    shutil.copy(root / "typed.mts", project)
    options = ["--strict", "--noEmit", "--module", "nodenext", "--target", "es2022"]
    run("tsc", *options, "--lib", "es2022", "typed.mts", cwd=project)


@pytest.fixture(scope="module")
def page(root, tmp_path_factory):
    (root / "index.html").write_text("<!doctype html>")
    with browser(root, tmp_path_factory.mktemp("profile")) as page:
        page.open("index.html")
        yield page


@pytest.mark.parametrize("place", ["page", "worker", "worklet"])
def test_in_chromium(page, place):
    message, y = page.evaluate(f"import('./browser.mjs').then((x) => x.{place}())")
    assert "[1, 1, 1]" in message
    assert_same(np.float32(y), whole()[0].ravel())


def test_force_replaces_a_package(root, tmp_path):
    folder = shutil.copytree(root / "echo", tmp_path / "echo")
    tensorarray.export(echo(), folder, targets="wasm32", force=True)
    names = ["echo.d.ts", "echo.mjs", "echo.wasm", "model.json", "package.json"]
    assert sorted(path.name for path in folder.iterdir()) == names
    assert "delay: null" in (folder / "echo.mjs").read_text()


def test_what_cannot_be_done_is_refused(root, tmp_path, monkeypatch, capsys):
    command = ["export", str(root / "echo.onnx"), "-o", str(tmp_path / "a"), "--target", "wasm32"]
    monkeypatch.setenv("PATH", "")
    assert main([*command, "--check"])
    assert "needs node" in capsys.readouterr().err
    monkeypatch.setattr(sections, "_MOST_WEIGHT_BYTES", 100)
    assert main(command)
    assert "at most 100 bytes of weights" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
