"""Random calls to the C interface, with bad arguments and in any order. See misuse.c."""

import json
from pathlib import Path

import numpy as np
import pytest

import tensorarray
from tests.soak import COUNT
from tests.soak.clips import MAX_PIECE
from tests.soak.machines import LEVELS, model_of
from tests.soak.networks import network
from tests.soak.programs import program
from tests.support.emulators import BOARD_TOOLS, on_board
from tests.support.libraries import STATIC, needs_cc, run
from tests.support.tools import require

DRIVER, FENCE = (Path(__file__).with_name(name) for name in ("misuse.c", "fenced.c"))
SANITIZED = [
    "env",
    "ASAN_OPTIONS=detect_leaks=1:allocator_may_return_null=1:max_allocation_size_mb=256",
]
SEEDS = range(3, 4 + COUNT // 50 * 3, 3)  # No program of these may be refused.


def write_ports(folder, weights, seed, calls):
    about = json.loads((folder / "model.json").read_text())
    time = (about["stream"] or {}).get("inputs", {})
    about["weights"] = [{"name": "", "dtype": x.dtype, "shape": x.shape} for x in weights]

    def port(name, dtype, shape, **_):
        dims = [-1 - (time.get(name) == k) if dim is None else dim for k, dim in enumerate(shape)]
        kind, listed = np.dtype(dtype), ", ".join(map(str, [*dims, 0]))
        return f"{{'{kind.kind}', {kind.itemsize}, {len(dims)}, {{{listed}}}}}"

    numbers = (
        {"SEED": seed, "CALLS": calls, "IS_STREAM": 1} if time else {"SEED": seed, "CALLS": calls}
    )
    numbers |= {"INPUTS": len(about["inputs"]), "OUTPUTS": len(about["outputs"])}
    lines = [f"#define {name} {number}\n" for name, number in numbers.items()]
    for name, key in zip(
        ["inputs", "outputs", "states", "weights"], ["inputs", "outputs", "state", "weights"]
    ):
        if ports := [port(**x) for x in about[key]]:
            lines.append(f"static const port {name}[] = {{{', '.join(ports)}}};\n")
    (folder / "ports.h").write_text("".join(lines))


def assert_busy(printed, calls, may_always_raise=False):
    runs, refusals = map(int, printed.split())
    assert refusals > calls / 5 and (runs > calls / 20 or may_always_raise)


@needs_cc
@pytest.mark.parametrize("make", [network, program])
@pytest.mark.parametrize("seed", SEEDS)
def test_under_address_sanitizer_and_between_guard_pages(make, seed, tmp_path):
    model, folder = model_of(make(seed), jit=False, replaceable=make is network), tmp_path / "net"
    options = {"targets": LEVELS[seed // 3 % len(LEVELS)], "replaceable": make is network}
    tensorarray.export(model, folder, **options)
    write_ports(folder, model.weights.values() if make is network else (), seed, 3000)
    for checks in (["-fsanitize=address"], [FENCE, "-Wl,--wrap=malloc,--wrap=calloc,--wrap=free"]):
        run("cc", "-g", "-I.", *checks, DRIVER, "libnet.a", *STATIC, "-o", "a", cwd=folder)
        assert_busy(run(*SANITIZED, "timeout", "60", folder / "a"), 3000, make is program)


@pytest.mark.parametrize("seed", SEEDS)
def test_with_no_heap(seed, tmp_path):
    require("ziglang", *BOARD_TOOLS)
    model, folder = model_of(network(seed, is_bounded=True), jit=False), tmp_path / "net"
    tensorarray.export(model, folder, targets="cortex-m4", max_piece=MAX_PIECE)
    write_ports(folder, (), seed, 500)
    assert_busy(on_board(folder, DRIVER), 500)
