"""Earlier releases, taken from the history into build/releases, to be timed beside this one."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from .processes import ROOT

FIRST, LAST = "af80208", "92501e9"


def release(commit=LAST):
    """Return a folder for `PYTHONPATH`. Its kernels and bytecode are built, as in an install."""
    if (folder := ROOT / "build" / "releases" / commit).exists():
        return folder
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the history has no {commit}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (tree := Path(scratch, commit)).mkdir()
        options = {"cwd": tree, "env": os.environ | {"PYTHONPATH": str(tree)}, "check": True}
        subprocess.run(["tar", "-x"], input=archive.stdout, **options)
        if (tree / "tensorarray" / "prebuild.py").exists():
            subprocess.run([sys.executable, "-m", "tensorarray.prebuild"], **options)
        subprocess.run(
            [sys.executable, "-m", "compileall", "-q", "tensorarray", "kernels"],
            **options,
        )
        tree.rename(folder)
    return folder
