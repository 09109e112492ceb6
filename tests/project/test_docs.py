"""The manual's examples and the docstrings' run, and the manual's links lead somewhere."""

import doctest
import importlib
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tensorarray
from tensorarray import relay
from tensorarray.array import functions, scanning, tensor_array
from tensorarray.cli import main
from tests.support.processes import ENVIRONMENT

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon|sh|c)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    text, names = page.read_text(), {"__name__": "__main__"}
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()
    assert "../shared" not in text
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            source = Path(f"block_{block.start()}.py").absolute()  # Compilers read the source.
            source.write_text(code)
            exec(compile(code, source, "exec"), names)
        elif language == "pycon":
            example = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            assert not doctest.DocTestRunner().run(example, clear_globs=False).failed
            names = example.globs
        elif language == "c":
            Path("main.c").write_text(code)
        else:
            for line in code.splitlines():
                if line.startswith("tensorarray "):
                    assert main(shlex.split(line, comments=True)[1:]) == 0
                elif line.startswith("cc "):
                    subprocess.run(line, shell=True, check=True)
            importlib.invalidate_caches()


@pytest.mark.parametrize("module", [tensor_array, functions, scanning, relay])
def test_docstrings(module):
    result = doctest.testmod(module)
    assert result.attempted
    assert not result.failed


def test_the_manual_names_all_that_is_public():
    manual = "".join(page.read_text() for page in PAGES)
    methods = [name for name in vars(tensorarray.TensorArray) if not name.startswith("_")]
    names = [*tensorarray.__all__, *relay.__all__, *methods]
    assert [name for name in names if name not in manual] == ["__version__"]


def test_the_api_reference_is_up_to_date():
    page = runpy.run_path(str(ROOT / "docs" / "generate_api.py"))["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text()


@pytest.mark.parametrize(
    "name", ["ode_solver", "replay_buffer", "ragged_batch", "transducer", "demo"]
)
def test_an_example(name):
    """Each checks its own results."""
    command = [sys.executable, ROOT / "examples" / f"{name}.py"]
    said = subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, check=True).stdout
    assert 0 < len(said.splitlines()) < 45
