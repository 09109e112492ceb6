"""Builds and runs programs that use an exported library."""

import shutil
import subprocess
import sys

import pytest

needs_cc = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="no cc")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
STATIC = ["-lm", "-pthread"]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(folder, *compiler):
    own = f"lib{folder.name}.a"
    run(
        *(compiler or ["cc"]),
        *STRICT,
        "example.c",
        "-x",
        "none",
        own,
        *STATIC,
        "-o",
        "../a",
        cwd=folder,
    )
    return folder.parent / "a"
