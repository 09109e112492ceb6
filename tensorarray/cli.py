"""The `tensorarray` command."""

from __future__ import annotations

import argparse
import io
import json
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import frontends, timing
from .api import Written, fix, inspect, write_export, write_package
from .array.tensor_array import TensorArray
from .base.dtypes import WEIGHT_BITS
from .base.errors import ModelError, TensorArrayError
from .base.version import __version__
from .deploy.staging import staged_file
from .frontends.arrays import by_position, read_arrays
from .frontends.checking import joined
from .frontends.request import make_request
from .loading import check_threads, load, request_for
from .targets import TARGETS
from .targets.systems import SYSTEM_OPTIONS

_EXAMPLES = """examples:
  tensorarray inspect saved_model --input x=1,?,10
  tensorarray convert frozen.pb -o my_model --input Mfcc --output labels --check
  tensorarray export model.onnx -o denoiser --target x86-64-v3 --check
  tensorarray export vocoder.onnx -o vocoder --stream mel=2
  tensorarray export model.onnx -o denoiser --system macos --target aarch64
  tensorarray bench model.keras --input x=1,200,32
  tensorarray run my_model --trust --data in.npz -o out.npz
  tensorarray fix saved_model -o fixed --max-size 64 --check
"""


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows cannot spell every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options.command(options)
    except BrokenPipeError:  # As when piped into `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (TensorArrayError, OSError, MemoryError) as error:
        print(f"tensorarray: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


@contextmanager
def _framework_logs_hidden() -> Iterator[None]:
    """TensorFlow writes to stderr from C++ before any setting applies, so close it for a while.

    Someone who sets TensorFlow's log level wants to see its log.
    """
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ or sys.stderr is None:
        yield
        return
    with open(os.dup(2), "wb") as original, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original.fileno(), 2)


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = argparse.ArgumentParser(
        prog="tensorarray",
        description="Inspect, convert, export, run, time and repair models that have loops.",
        epilog=_EXAMPLES,
        **style,
    )
    parser.add_argument("--version", action="version", version=f"tensorarray {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, summary: str) -> argparse.ArgumentParser:
        name = function.__name__.strip("_")
        examples = [line for line in _EXAMPLES.splitlines() if f" {name} " in line]
        epilog = "\n".join(["example:", *examples])
        sub = commands.add_parser(name, help=summary, description=summary, epilog=epilog, **style)
        sub.set_defaults(command=function)
        sub.add_argument("model", metavar="MODEL", help="a model's file or folder, or FILE.py:NAME")
        sub.add_argument(
            "--input",
            action="append",
            type=_parse_input,
            metavar="NAME[=1,?,10]",
            help="a tensor to feed, and a shape that pins it (repeatable)",
        )
        sub.add_argument(
            "--output", action="append", metavar="NAME", help="a tensor to return (repeatable)"
        )
        sub.add_argument(
            "--signature",
            help="a SavedModel's signature, a PyTorch method, or generate for a transformers model",
        )
        sub.add_argument(
            "--trust",
            action="store_true",
            help="open a file that can run code, such as PyTorch's or a converted folder",
        )
        if function in (_inspect, _convert, _export, _bench):
            sub.add_argument(
                "--stream",
                action="append",
                type=_parse_stream,
                metavar="NAME=AXIS",
                help="an input that arrives in pieces, and its time axis (repeatable)",
            )
        if function in (_convert, _export, _bench):
            sub.add_argument(
                "--replaceable", action="store_true", help="keep the weights settable by name"
            )
            sub.add_argument(
                "--weight-dtype",
                metavar="DTYPE",
                help=f"round large matrices to one of {', '.join(WEIGHT_BITS)}",
            )
        return sub

    sub = command(_inspect, "show the inputs, the outputs and each tensor array's inferred type")
    sub.add_argument("--graph", action="store_true", help="also list each node with its shape")
    sub.add_argument("--json", action="store_true", help="print JSON")

    for function, summary in (
        (_convert, "write the model as a Python package that needs no framework"),
        (_export, "write the model as a C library, and a package that needs NumPy alone"),
    ):
        sub = command(function, summary)
        sub.add_argument(
            "-o", dest="target", type=Path, required=True, metavar="DIR", help="the folder to write"
        )
        sub.add_argument(
            "--target",
            dest="targets",
            action="append",
            metavar="CPU",
            help=f"one of {', '.join(TARGETS)} (repeatable; by default all of this architecture)",
        )
        sub.add_argument(
            "--data",
            type=Path,
            metavar="IN.npz",
            help="an example of the inputs: it gives their types, and checks run on it",
        )
        sub.add_argument("--check", action="store_true", help="compare with the source framework")
        sub.add_argument("--force", action="store_true", help="replace what this wrote before")
        if function is _convert:
            sub.add_argument("--no-jit", action="store_true", help="write no machine code")
        else:
            sub.add_argument(
                "--system",
                help=f"one of {', '.join(SYSTEM_OPTIONS)} (by default this machine's, or the only "
                "one that the target has)",
            )
            sub.add_argument(
                "--max-piece",
                type=int,
                metavar="N",
                help="for cortex-m4: the most steps that a stream takes in one call",
            )

    sub = command(
        _bench, "time the model beside its source framework, and list its costliest nodes"
    )
    sub.add_argument(
        "--data", type=Path, metavar="IN.npz", help="the inputs, in place of seeded ones"
    )
    sub.add_argument("--threads", type=int, metavar="N", help="the most that one call uses")
    sub.add_argument(
        "--piece", type=int, metavar="N", help="the steps in a stream's piece (by default 64)"
    )
    sub.add_argument("--top", type=int, default=10, metavar="N", help="how many nodes to list")

    sub = command(_run, "run a source or converted model")
    sub.add_argument(
        "--data", type=Path, metavar="IN.npz", help="the inputs: .npz, or .npy for one"
    )
    sub.add_argument(
        "-o", dest="target", type=Path, required=True, metavar="OUT.npz", help="the file to write"
    )
    sub.add_argument("--no-jit", action="store_true", help="run a source model as plain NumPy")

    sub = command(_fix, "write a SavedModel whose tensor arrays LiteRT and XLA accept")
    sub.add_argument(
        "-o", dest="target", type=Path, required=True, metavar="DIR", help="the folder to write"
    )
    sub.add_argument(
        "--max-size", type=int, metavar="N", help="the bound of an array whose growth has none"
    )
    sub.add_argument("--check", action="store_true", help="run the result in LiteRT and XLA")
    sub.add_argument("--force", action="store_true", help="replace an earlier repair")
    return parser


def _parse_input(text: str) -> tuple[str, list[int | None] | str | None]:
    name, equals, shape = text.rpartition("=")
    if not equals:
        return text, None
    if re.match(r"(?i)(?!none|null)[a-z]", shape.strip()):  # A dtype, as in `int64[?,3]`.
        return name.strip(), shape.strip()
    body = shape.strip().lstrip("[(").rstrip("])").strip().removesuffix(",")
    words = re.split(r"\s*[,xX\N{MULTIPLICATION SIGN}]\s*|\s+", body) if body else []
    if not all(re.fullmatch(r"[0-9]+|\?|-1|none|null", word.lower()) for word in words):
        raise argparse.ArgumentTypeError(f"expected a shape such as 1,?,10, but got {shape!r}")
    return name.strip(), [int(word) if word.isdigit() else None for word in words]


def _parse_stream(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"(.+)=\s*(-?[0-9]+)\s*", text)):
        raise argparse.ArgumentTypeError(f"expected an input and an axis, as x=1, but got {text!r}")
    return found[1].strip(), int(found[2])


def _choices(options: argparse.Namespace) -> dict[str, Any]:
    stream = vars(options).get("stream")
    return {
        **{name: x for name, x in vars(options).items() if name in ("replaceable", "weight_dtype")},
        "stream": stream and dict(stream),
        "inputs": options.input and dict(options.input),
        "outputs": options.output,
        "signature": options.signature,
        "trust": options.trust,
    }


@_framework_logs_hidden()
def _inspect(options: argparse.Namespace) -> None:
    report = inspect(options.model, **_choices(options))
    if options.json:
        graph = {"graph": report.listing()} if options.graph else {}
        print(json.dumps(report.to_dict() | graph, indent=2))
    else:
        print(f"{report}\n\n{report.listing()}".rstrip() if options.graph else report)


@_framework_logs_hidden()
def _convert(options: argparse.Namespace) -> None:
    _write(partial(write_package, jit=not options.no_jit), options)


@_framework_logs_hidden()
def _export(options: argparse.Namespace) -> None:
    _write(partial(write_export, system=options.system, max_piece=options.max_piece), options)


def _write(write: Callable[..., Written], options: argparse.Namespace) -> None:
    request = request_for(options.model, **_choices(options), example=options.data)
    targets = options.targets and [name for text in options.targets for name in text.split(",")]
    settings = {"force": options.force, "targets": targets, "check": options.check}
    _, verdict, notes = write(options.model, options.target, request, **settings)
    if verdict:
        print(f"check passed: {verdict}")
    print(f"wrote {options.target}", *notes, sep="\n")


@_framework_logs_hidden()
def _bench(options: argparse.Namespace) -> None:
    check_threads(options.threads)
    request = make_request(**_choices(options))
    data = options.data and read_arrays(options.data)
    settings = options.threads, options.top, options.piece
    for line in timing.report(options.model, request, data, *settings):
        print(line, flush=True)


@_framework_logs_hidden()
def _fix(options: argparse.Namespace) -> None:
    if options.output:
        raise ModelError("fix keeps each signature's own outputs; leave out --output")
    choices = {name: vars(options)[name] for name in ("signature", "max_size", "check", "force")}
    repair = fix(options.model, options.target, _choices(options)["inputs"], **choices)
    print(repair, f"wrote {options.target}", sep="\n")


def _run(options: argparse.Namespace) -> None:
    with _framework_logs_hidden():
        if options.target.exists():
            kept = [*frontends.files_of(options.model), *([options.data] if options.data else [])]
            if any(path.exists() and options.target.samefile(path) for path in kept):
                shown = repr(str(options.target))
                raise ModelError(f"{shown} is part of the model or its data; choose another file")
        data = read_arrays(options.data) if options.data else {}
        model = load(options.model, jit=not options.no_jit, **_choices(options))
    results, stream = model.run(by_position(data, model.inputs)), model._program.stream
    if stream:  # The data is a whole clip.
        results = joined(stream, [results, model._flush_named()])
    _write_data(options.target, results)


def _write_data(path: Path, outputs: dict[str, Any]) -> None:
    with staged_file(path) as staging, zipfile.ZipFile(staging, "w") as archive:
        for key, item in _entries(outputs).items():
            data = np.asarray(item)
            plain = {"object": np.bytes_, "bfloat16": np.float32}.get(data.dtype.name, data.dtype)
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, data.astype(plain), allow_pickle=False)


def _entries(outputs: dict[str, Any]) -> dict[str, Any]:
    """Name each tensor for a `.npz`. An array's elements go under `name_0`, `name_1` and so on.

    A tensor keeps its own name if it can. Any other output gains underscores until it has its own.
    """

    def safe(name: str) -> str:  # To unzip.
        return re.sub(r"(^|/)\.\.(?=/|$)|^/|[\x00\\]", r"\1__", name)

    entries = {
        name: value
        for name, value in outputs.items()
        if not isinstance(value, TensorArray) and safe(name) == name
    }
    for name in [name for name in outputs if name not in entries]:
        value, stem = outputs[name], safe(name)
        is_array = isinstance(value, TensorArray)
        items = {f"_{i}": item for i, item in enumerate(value)} if is_array else {"": value}
        while any(stem + ending in entries for ending in items):
            stem += "_"
        if stem != safe(name):
            print(f"output {name!r} is saved as {stem!r}, as its name was taken", file=sys.stderr)
        entries |= {stem + ending: item for ending, item in items.items()}
    return entries
