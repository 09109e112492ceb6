"""Static libraries for a Cortex-M4, under qemu-system-arm. blocks.h watches each call."""

import os
import re

import numpy as np
import pytest

import tensorarray
from tensorarray import ModelError
from tests.support import small_models
from tests.support.emulators import BOARD_TOOLS, on_board
from tests.support.libraries import run
from tests.support.onnx import normal, parse
from tests.support.scripts import DRIVER, read_answers, write_script
from tests.support.tools import require

CASES = ["streamed_recurrent", "streamed_convolution", "state_and_draws", "narrow_weights"]
if os.environ.get("TEST_EVERYTHING"):
    CASES += ["recurrent", "convolution_and_attention", "dtypes", "activations"]


def follow(folder, script):
    write_script(folder, script)
    return read_answers(folder, on_board(folder, "-O1", "-ffixed-r9", DRIVER))


def macro(folder, name):
    return int(re.search(rf"#define NET_{name} (\d+)", (folder / "net.h").read_text())[1])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    require("ziglang", *BOARD_TOOLS)
    made = {}

    def find(name):
        if name not in made:
            case, folder = getattr(small_models, name)(), tmp_path_factory.mktemp(name) / "net"
            options = case.options | {"max_piece": 7} if case.options else {}
            tensorarray.export(case.source, folder, targets="cortex-m4", **options)
            made[name] = case, folder
        return made[name]

    return find


@pytest.mark.parametrize("name", CASES)
def test_it_gives_what_the_source_gives_within_its_block_and_stack(name, exported):
    case, folder = exported(name)
    case.check(follow(folder, case.script))
    assert on_board(folder, "example.c") == "the outputs match\n"


@pytest.mark.parametrize("name", CASES)
def test_it_has_no_variables_and_calls_no_system(name, exported):
    listing = run("arm-none-eabi-nm", exported(name)[1] / "libnet.a")
    symbols = re.findall(r"^[0-9a-f ]{8} (\w) (\S+)$", listing, re.MULTILINE)
    assert {kind.upper() for kind, _ in symbols} == set("RTU")
    outside = {name for kind, name in symbols if kind == "U" and not name.startswith("net.")}
    mathematics = r"(sin|cos|exp|sqrt|floor|fma|trunc|rint)f?"
    assert [x for x in outside if not re.fullmatch(f"__aeabi_.*|mem...?|{mathematics}", x)] == []


def test_the_weights_are_in_flash_once_and_not_in_the_block(exported):
    case, folder = exported("streamed_recurrent")
    weights = sum(len(x.raw_data) for x in case.source.graph.initializer)
    members = run("arm-none-eabi-size", folder / "libnet.a").splitlines()[1:]
    sizes = {line.split()[5]: int(line.split()[0]) for line in members}
    assert 0.95 < sizes.pop("weights.o") / weights < 1.1
    assert sum(sizes.values()) < 40_000
    assert macro(folder, "BLOCK_BYTES") < weights


def test_a_piece_that_is_too_long_changes_nothing(exported):
    case, folder = exported("streamed_convolution")
    assert macro(folder, "MAX_PIECE") == 7
    answers = follow(folder, [*case.script[:5], [normal(1, 2, 3000)], *case.script[5:]])
    assert answers.pop(5).status == small_models.NO_MEMORY
    case.check(answers)


def running_sum(x):
    return np.cumsum(x)


def positive(x):
    return x[x > 0]


def head(x):
    return x[: np.argmax(x)].sum() + np.arange(np.argmax(x))


def attending(x):
    return np.tril(np.exp(x[:, None] * x)) @ x


class Log:
    def __init__(self):
        self.rows = np.zeros(0, np.float32)

    def __call__(self, x):
        self.rows = np.concatenate([self.rows, x])
        return self.rows.sum()


def prefixes(x):
    parts = tensorarray.TensorArray()
    for length in range(1, 4):
        parts = parts.append(x[:length])
    return parts.concat()


STREAM = {"stream": {"x": 0}}


@pytest.mark.parametrize(
    ("function", "shape", "options", "message"),
    [
        (running_sum, "?", {}, r"'x' has the shape \[\?\].*--input.*--stream"),
        (running_sum, "?", STREAM, "any length.*--max-piece"),
        (running_sum, "?", STREAM | {"max_piece": 0}, "positive multiple of 1"),
        (running_sum, "4", {"max_piece": 4}, "is for a stream"),
        (running_sum, "4", {"max_piece": 4, "targets": "armv7"}, "pieces of any length"),
        (running_sum, "?", STREAM | {"max_piece": 2**30}, "limit for a board"),
        (attending, "?", STREAM | {"max_piece": 4}, "keeps every step"),
        (positive, "4", {}, "the data decides a size"),
        (head, "4", {}, "the data decides a size"),
        (Log(), "4", {}, "may grow"),
        (prefixes, "4", {}, "shape is not known ahead"),
    ],
)
def test_memory_with_no_bound_is_refused(function, shape, options, message, tmp_path):
    require("ziglang")
    model = tensorarray.compile(function, {"x": f"float32[{shape}]"}, jit=False)
    with pytest.raises(ModelError, match=message):
        tensorarray.export(model, tmp_path / "net", **{"targets": "cortex-m4"} | options)
    assert list(tmp_path.iterdir()) == []


def test_weights_in_flash_cannot_be_replaced(tmp_path):
    require("ziglang")
    source = parse("g (float[2] x) => (float[2] y) { y = Mul(x, w) }", w=normal(2))
    with pytest.raises(ModelError, match="stay in flash"):
        tensorarray.export(source, tmp_path / "net", targets="cortex-m4", replaceable=True)
