"""The programs that tests of other systems need.

A test skips if one is absent. With TENSORARRAY_ALL_TOOLS set, as in CI, it fails instead.
"""

import contextlib
import importlib.util
import os
import shutil
import sys

import pytest

ZIG = [sys.executable, "-m", "ziglang"]
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork or rlimits")


def absent(reason):
    """End a test or a fixture that lacks a tool."""
    if os.environ.get("TENSORARRAY_ALL_TOOLS"):
        pytest.fail(f"{reason}, and TENSORARRAY_ALL_TOOLS is set", pytrace=False)
    pytest.skip(reason)


def make_link(path, target):
    """Skip where there are no symbolic links, as for most users of Windows, and under wine."""
    with contextlib.suppress(OSError):
        path.symlink_to(target)
    if not path.is_symlink():
        absent("needs symbolic links")


def _is_here(tool):
    if tool == "ziglang":
        return importlib.util.find_spec(tool) is not None
    return shutil.which(tool) is not None or (os.path.isabs(tool) and os.path.exists(tool))


def require(*tools):
    """Call it in a test or a fixture. A tool is a program, an absolute path, or "ziglang"."""
    if missing := [tool for tool in tools if not _is_here(tool)]:
        absent(f"needs {', '.join(missing)}")
