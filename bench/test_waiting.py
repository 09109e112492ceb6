"""What a user waits for: a new process's first answer, with a warm cache, and a repair."""

import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import tensorflow as tf

import tensorarray

from .race import OURS, Race, entries, run

SCRATCH = tempfile.TemporaryDirectory()
PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


class Process:
    """Runs a program that prints one number, and keeps its peak memory."""

    def __init__(self, program):
        self.program, self.megabytes = program, None

    def __call__(self):
        command = [sys.executable, "-c", f"import numpy as np\n{self.program}\n{PEAK}"]
        answer, peak = subprocess.run(command, capture_output=True, check=True).stdout.split()
        self.megabytes = int(peak) / 1024
        return float(answer)


def first_stack():
    ours = "import tensorarray; print(tensorarray.stack([np.ones(16)] * 100).sum())"
    return 1600, {OURS: Process(ours), "import numba": Process("import numba; print(1600)")}


def saved_lstm():
    keras.utils.set_random_seed(0)
    network = keras.Sequential([keras.Input((200, 32)), keras.layers.LSTM(64)])
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    network.export(str(folder / "saved"), verbose=False)
    return folder


def first_answer():
    folder, x = saved_lstm(), "np.ones((1, 200, 32), np.float32)"
    tensorarray.convert(folder / "saved", folder / "converted")
    ours = f"import tensorarray; model = tensorarray.load('{folder}/converted', trust=True)"
    theirs = f"import tensorflow as tf; model = tf.saved_model.load('{folder}/saved')"
    entrants = {
        OURS: Process(f"{ours}; print(model({x}).sum())"),
        "TensorFlow": Process(f"{theirs}; print(model.serve({x}).numpy().sum())"),
    }
    return entrants["TensorFlow"](), entrants


def repairing():
    folder = saved_lstm()

    def fix():
        return bool(tensorarray.fix(folder / "saved", folder / "fixed", force=True).changes)

    def convert():
        return bool(tf.lite.TFLiteConverter.from_saved_model(str(folder / "fixed")).convert())

    return fix(), {OURS: fix, "LiteRT's conversion": convert}


RACES = [
    Race("import and first stack", ("import numba",), first_stack, {"": (0.33, None)}),
    Race("a new process's first answer", ("TensorFlow",), first_answer, {"": (5, None)}, 1e-5),
    Race("fix a Keras LSTM", ("LiteRT's conversion",), repairing, {"": (1, None)}),
]


@entries(RACES)
def test_waiting(benchmark, race, entrant):
    run(benchmark, race, entrant)
