"""The text files of a library for an operating system: those for C, for CMake and for Python."""

from __future__ import annotations

import inspect
import json
from collections.abc import Sequence

from . import installing, package
from .example import Sample, example
from .header import header
from .packaging import FORMAT_VERSION, Export

_BACKEND = "_installing"


def _pyproject(name: str, platforms: Sequence[str]) -> str:
    return f"""\
[build-system]
requires = ["tomli; python_version < '3.11'"]
build-backend = "{_BACKEND}"
backend-path = ["."]

[project]
name = "{name.rstrip("_")}"
version = "1.0"
description = "The model {name}, exported by tensorarray"
requires-python = ">=3.9"
dependencies = ["numpy"]

[tool.tensorarray]
platforms = {json.dumps(list(platforms))}
"""


def texts(
    export: Export, samples: Sequence[Sample], commands: Sequence[str], platforms: Sequence[str]
) -> dict[str, str]:
    """Each of the `commands` builds the example. `platforms` are the wheel's tags."""
    name, program = export.name, export.program
    return {
        f"{name}.h": header(name, program, FORMAT_VERSION),
        "example.c": example(name, program, samples, commands),
        "__init__.py": f"{inspect.getsource(package)}\n\nmodel = Model()\n",
        "pyproject.toml": _pyproject(name, platforms),
        f"{_BACKEND}.py": inspect.getsource(installing),
    }
