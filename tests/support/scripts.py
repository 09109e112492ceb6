"""Has an exported library, named `net`, follow a script of calls on another machine."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

DRIVER = Path(__file__).parents[1] / "backends" / "library" / "scripted.c"


class Claimed(NamedTuple):
    """An input that has only a shape, since no memory could hold it."""

    shape: tuple


class Answer(NamedTuple):
    outputs: list
    status: int
    message: str


def _manifest(folder):
    return json.loads((folder / "model.json").read_text())


def _tensor(x, name, lines):
    data = b"" if isinstance(x, Claimed) else np.asarray(x).tobytes()
    words = np.frombuffer(data + bytes(8 - len(data) % 8), np.uint64)
    lines.append(f"static const uint64_t {name}[] = {{{','.join(map(hex, words))}}};")
    lines.append(f"static const int64_t {name}_shape[] = {{{','.join(map(str, [*x.shape, 0]))}}};")
    return f"{{{name}, {len(x.shape)}, {name}_shape}}"


def write_script(folder, script):
    """Each step is a list of inputs, "flush", "seed", "reset" or "clone"."""
    manifest, lines, steps = _manifest(folder), [], []
    for number, step in enumerate(script):
        verb, inputs = (step[0], []) if isinstance(step, str) else ("i", step)
        tensors = [_tensor(x, f"x{number}_{k}", lines) for k, x in enumerate(inputs)]
        steps.append(f"{{'{verb}', {len(inputs)}, {{{', '.join(tensors) or '{0, 0, 0}'}}}}}")
    sizes = [str(np.dtype(port["dtype"]).itemsize) for port in manifest["outputs"]]
    lines += [f"#define OUTPUTS {len(sizes)}", "#define IS_STREAM" * bool(manifest["stream"])]
    lines.append(f"static const size_t itemsizes[] = {{{', '.join(sizes)}}};")
    lines.append(f"static const call script[] = {{{', '.join(steps)}}};")
    (folder / "script.h").write_text("\n".join(lines) + "\n")


def read_answers(folder, printed):
    answers, ports = [], _manifest(folder)["outputs"]
    for text in printed.split("~")[:-1]:
        tensors, status, message = text.split("|")
        outputs = []
        for port, tensor in zip(ports, tensors.split()):
            dims, data = tensor.split(":")
            shape = [int(dim) for dim in dims.split(",")[:-1]]
            outputs.append(np.frombuffer(bytes.fromhex(data), port["dtype"]).reshape(shape))
        answers.append(Answer(outputs, int(status), message))
    return answers
