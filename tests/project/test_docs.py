"""The manual's examples and the docstrings' run, and the manual's links lead somewhere."""

import doctest
import importlib
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tensorarray
from tensorarray import relay
from tensorarray.array import functions, scanning, tensor_array
from tensorarray.cli import main
from tests.support.libraries import STRICT, run
from tests.support.onnx import normal, parse
from tests.support.processes import ENVIRONMENT
from tests.support.tools import require

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon|sh|c)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    text, names = page.read_text(), {"__name__": "__main__"}
    for link, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", text)):
        target = page.parent / link if link else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (link, anchor)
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


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


WORKLET = """
import { readFileSync } from "node:fs";
globalThis.AudioWorkletProcessor = class {};
globalThis.registerProcessor = (name, Processor) => {
  const node = new Processor({ processorOptions: { bytes: readFileSync("smooth/smooth.wasm") } });
  for (const level of [3, 6]) {
    const output = new Float32Array(128);
    node.process([[new Float32Array(128).fill(level)]], [[output]]);
    console.log(...output.slice(0, 3));
  }
};
await import("./processor.mjs");
"""


def test_the_javascript_on_the_web_page(tmp_path):
    require("ziglang", "node", "npm")
    program, _, processor = blocks("web.md", "js")
    files = {"main.mjs": program, "processor.mjs": processor, "worklet.mjs": WORKLET}
    files |= {"make.py": blocks("web.md", "python")[0], "package.json": "{}"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    subprocess.run([sys.executable, "make.py"], cwd=tmp_path, env=ENVIRONMENT, check=True)
    run("npm", "install", "--offline", "--no-audit", "./smooth", cwd=tmp_path)
    assert run("node", "main.mjs", cwd=tmp_path).strip() == program.rpartition("// ")[2].strip()
    assert run("node", "worklet.mjs", cwd=tmp_path).splitlines() == ["1 2 3", "4 5 6"]


def test_the_commands_on_the_boards_page(tmp_path, monkeypatch):
    require(
        "ziglang", "arm-none-eabi-gcc", "qemu-system-arm", "arm-linux-gnueabihf-gcc", "qemu-arm"
    )
    monkeypatch.chdir(tmp_path)
    spotter = parse(
        "g (float[T, 1, 10] x) => (float[T, 1, 1, 12] y) { y = GRU<hidden_size=12>(x, w, r) }",
        w=normal(1, 36, 10),
        r=normal(1, 36, 12),
    )
    for name in ("spotter.onnx", "model.onnx"):
        Path(name).write_bytes(spotter.SerializeToString())
    shutil.copytree(ROOT / "examples" / "board", "examples/board")
    said = ""
    for line in "".join(blocks("boards.md", "text")).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line)
        if program == "tensorarray":
            assert main(arguments) == 0
        elif program == "cd":
            monkeypatch.chdir(*arguments)
        else:
            said += run(program, *arguments)
    assert said.count("the outputs match") == 2
    (tmp_path / "firmware.c").write_text(*blocks("boards.md", "c"))
    flags = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", *STRICT]
    run("arm-none-eabi-gcc", *flags, "-Ispotter", "-c", "firmware.c", cwd=tmp_path)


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
