"""An exported stream, from C and from its Python package."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import tensorarray
from tensorarray.backends.library import package
from tensorarray.cli import main
from tests.support.clips import assert_streams, echo
from tests.support.libraries import STATIC, build, needs_cc, run

pytestmark = needs_cc
HERE = Path(__file__).parent


class Tally:
    def __init__(self):
        self.counts = np.zeros(4096, np.int64)

    def __call__(self, place):
        self.counts[place] += 1
        return self.counts[place]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("libraries")
    onnx.save(echo(), path := str(root / "echo.onnx"))
    assert main(["export", path, "-o", str(root / "echo"), "--stream", "x=2", "--check"]) == 0
    tally = tensorarray.compile(Tally(), {"place": "int64[]"}, jit=False)
    tensorarray.export(tally, root / "tally")
    return root


def test_the_package_flushes(root):
    assert_streams(package.Model(str(root / "echo")).clone())
    other = package.Model(str(root / "tally"))
    assert other.delay == 0
    with pytest.raises(ValueError, match="only a stream"):
        other.flush()


def test_the_header_names_the_time_axes(root):
    text = (root / "echo" / "echo.h").read_text()
    assert text.count("in pieces along axis 2") == 2
    assert "tally_flush" not in (root / "tally" / "tally.h").read_text()


def test_the_example_checks_each_piece_and_the_flush(root, tmp_path):
    for compiler in (["cc", "-std=c99"], ["c++", "-x", "c++"]):
        assert run(build(root / "echo", *compiler)) == "the outputs match\n"
    folder = shutil.copytree(root / "echo", tmp_path / "echo")
    text = (folder / "example.c").read_text()
    for array in ("expected0piece1", "expected0rest"):
        start = f"{array}[] = {{\n    "
        (folder / "example.c").write_text(text.replace(start, f"{start}1 + "))
        assert subprocess.run([build(folder)], capture_output=True).returncode == 1


def test_bad_use_and_real_time_under_address_sanitizer(root):
    options = ["-fsanitize=address", "-Wl,--wrap=malloc,--wrap=calloc", "-Iecho", "-Itally"]
    libraries = ["echo/libecho.a", "tally/libtally.a", *STATIC]
    run("cc", "-g", *options, HERE / "flush.c", *libraries, "-o", "flush", cwd=root)
    run(root / "flush")
