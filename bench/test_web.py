"""WebAssembly under node, against onnxruntime-web on one thread. Each call makes new outputs."""

import json
import subprocess
from functools import cache, partial
from pathlib import Path
from unittest import mock

import pytest

import tensorarray
from tensorarray.backends.library.systems import web
from tests.support.tools import require

from .catalogue import FLOAT
from .downloads import FOLDER
from .processes import new_folder
from .race import OURS, Race, entries, figure, run
from .runtimes import session

PEER, VERSION = "onnxruntime-web", "1.31.1"
# Each with the calls in a round, so that the trip to node's process is lost in them, and targets.
MODELS = {
    "GTCRN, one frame": (200, (2.5, 5)),
    "silero-vad, one chunk": (500, (2.5, 5)),
    "LSTM, 64 units, batch 1": (100, (1.2, 2)),
    "CRNN": (5, (1.2, 2)),
}
SHOWN = "GTCRN, one frame", "CRNN"  # The largest code, and the slowest start.
WARM_ROUNDS = 10  # V8 compiles a function well only once it has run for a while.


@cache
def peer_folder():
    require("node", "npm", "ziglang")
    if not (folder := FOLDER / f"{PEER}-{VERSION}").exists():
        install = ["npm", "install", "--no-audit", "--ignore-scripts", "--prefix", folder]
        subprocess.run([*install, f"{PEER}@{VERSION}"], check=True)
    return folder / "node_modules" / PEER


@cache
def prepared(name):
    """Return a folder for web.mjs, and the end of the first output as onnxruntime gives it."""
    entry, folder, peer = FLOAT[name], new_folder(), peer_folder()
    opened = session(entry.file(), 1)
    feeds = {port.name: x for port, x in zip(opened.get_inputs(), entry.arrays())}
    shapes = {key: x.shape for key, x in feeds.items()}
    with mock.patch.object(web, "write_weights", wraps=web.write_weights) as writer:
        tensorarray.export(entry.file(), folder / "model", shapes, targets="wasm32")
    weights = sum(x.nbytes for _, x in writer.call_args.args[-1]._weights)
    inputs = [
        {"name": key, "dtype": x.dtype.name, "dims": x.shape, "data": x.ravel().tolist()}
        for key, x in feeds.items()
    ]
    about = {"file": str(entry.file()), "peer": str(peer), "output": opened.get_outputs()[0].name}
    (folder / "race.json").write_text(json.dumps(about | {"inputs": inputs, "weights": weights}))
    return folder, opened.run(None, feeds)[0].ravel()[-64:]


def command(entrant, name):
    return ["node", Path(__file__).with_name("web.mjs"), entrant, prepared(name)[0]]


def calling(entrant, name):
    """The process ends when its input is closed, as the returned function is dropped."""
    child = subprocess.Popen(command(entrant, name), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdout.readline()

    def work():
        child.stdin.write(b"%d\n" % MODELS[name][0])
        child.stdin.flush()
        return json.loads(child.stdout.readline())[1]

    for _ in range(WARM_ROUNDS):
        work()
    return work


def both(name):
    return prepared(name)[1], {entrant: calling(entrant, name) for entrant in (OURS, PEER)}


def race(name, calls, targets):
    title = f"{name} under node, {calls} calls"
    return Race(title, (PEER,), partial(both, name), {"": targets}, 2e-4, "web")


@entries([race(name, *own) for name, own in MODELS.items()])
def test_web(benchmark, race, entrant):
    run(benchmark, race, entrant)


def code_bytes(name):
    """Return the size of the module and its JavaScript, less that of the weights."""
    folder = prepared(name)[0]
    whole = sum((folder / "model" / x).stat().st_size for x in ("model.wasm", "model.mjs"))
    return whole - json.loads((folder / "race.json").read_text())["weights"]


def first_answer(entrant, name):
    """Return the least seconds from the import to the first answer, in new processes."""
    lines = (subprocess.check_output(command(entrant, name), input=b"") for _ in range(5))
    return min(json.loads(line)[0] for line in lines)


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.published] * (x in SHOWN)) for x in MODELS]
)
def test_size_and_start(benchmark, name):
    def measure():
        ours, theirs = (first_answer(entrant, name) for entrant in (OURS, PEER))
        peer = (peer_folder() / "dist" / "ort-wasm-simd-threaded.wasm").stat().st_size
        return (
            f"{name.partition(',')[0]} is {code_bytes(name) / 1e3:.0f} KB of code and JavaScript, "
            f"where {PEER} is {peer / 1e6:.1f} MB. Its first answer comes {ours * 1e3:.0f} ms "
            f"after the import, which is {theirs / ours:.0f} times as soon."
        )

    figure(benchmark, "web", measure)
