"""Programs that are timed from the start of their process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SCRATCH = tempfile.TemporaryDirectory()
ROOT = Path(__file__).parents[1]


def new_folder():
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def _start(program, paths):
    settings = {
        "NUMBA_CACHE_DIR": str(new_folder()),
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
    }
    command = [sys.executable, "-c", f"import numpy as np\n{program}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | settings, cwd=SCRATCH.name, **pipes)


def _printed(child):
    output = child.communicate()[0]
    assert child.returncode == 0
    return float(output.split()[-1])


def process(program, *paths):
    """Return a function that runs a program with an empty cache, and gives the number it prints."""
    return lambda: _printed(_start(program, paths))


def process_after(framework, program, *paths):
    """Like `process`, for one call. Neither the framework's import nor its teardown is timed."""
    wait = f"import os, sys, {framework}; print(flush=True); sys.stdin.read()"
    child = _start(f"{wait}\n{program}\nsys.stdout.flush(); os._exit(0)", paths)
    child.stdout.readline()
    return lambda: _printed(child)


def server(program, *paths):
    """`program` sets `model` and `inputs`. Return a function that has it make some calls.

    That gives their time, and the mean size of the last one's first output.
    """
    serve = """
import sys, time
for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        y = model(*inputs)
    seconds = time.perf_counter() - start
    print(seconds, np.abs(y[0] if isinstance(y, tuple) else y).mean(), flush=True)"""
    child = _start(program + serve, paths)

    def call(count):
        child.stdin.write(b"%d\n" % count)
        child.stdin.flush()
        return tuple(map(float, child.stdout.readline().split()))

    return call


def stored_inputs(arrays):
    """Return a line of Python that sets `inputs` to these."""
    folder = new_folder()
    for number, array in enumerate(arrays):
        np.save(folder / f"{number}.npy", array)
    return f"inputs = [np.load(f'{folder}/{{k}}.npy') for k in range({len(arrays)})]\n"


def answer(opening, inputs):
    """`opening` sets `model`. The program prints its first output's mean size."""
    first = "y = model(*inputs); y = y[0] if isinstance(y, (tuple, list)) else y"
    return f"{inputs}{opening}\n{first}\nprint(np.abs(y).mean())"


def onnxruntime_opening(path):
    return (
        f"import onnxruntime; s = onnxruntime.InferenceSession('{path}')\n"
        "model = lambda *xs: s.run(None, {p.name: x for p, x in zip(s.get_inputs(), xs)})"
    )
