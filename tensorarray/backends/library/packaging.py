"""What each module in `systems/` is given, and what it must provide."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...deploy.program import Program
from ...targets import Target
from .description import Description
from .example import Sample
from .linking import find_zig
from .weights_object import write_weights

FORMAT = "tensorarray-library"
FORMAT_VERSION = 2  # Which lists the files in the manifest.


@dataclass(frozen=True)
class Export:
    name: str
    program: Program
    target: Target  # The oldest CPU of the family, since the kernels run before one is chosen.
    description: Description
    scratch: Path  # A folder for object files, which is deleted afterwards.


def _needs_zig(target: Target) -> None:
    find_zig()


def _weights_object(export: Export) -> list[str]:
    write_weights(export.scratch / "weights.o", export.name, export.description, export.target)
    return ["weights.o"]


@dataclass(frozen=True)
class Packaging:
    """How one system's libraries are linked, and which files go with them."""

    # Links the object files in `scratch`, and returns the files there that the folder gets. It runs
    # on a thread of its own, while the samples are found.
    link: Callable[[Export, Sequence[str]], list[Path]]
    # Returns the folder's text files by name, all but the manifest. It runs after `link`.
    texts: Callable[[Export, Sequence[Sample]], dict[str, str]]
    # Raises a `ModelError` if a tool is missing, before the model is read.
    check_tools: Callable[[Target], None] = _needs_zig
    # Writes the object files that define `NAME.weights` in `scratch`, and returns their names.
    write_weights: Callable[[Export], list[str]] = _weights_object
    takes_samples: bool = True  # Finding them takes a second compilation, for this machine.
    # Names, in lower case, that would give a library's file the name of one of the system's.
    taken_names: tuple[str, ...] = ()
