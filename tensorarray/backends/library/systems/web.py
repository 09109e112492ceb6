"""npm packages, for node and browsers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..example import Sample
from ..packaging import Export, Packaging
from ..web.linking import link_module
from ..web.package import interface_mark, package_files
from ..web.sections import custom_section, write_weights

_UNUSED = ("set_threads", "set_weight", "trim")  # JavaScript never calls these of the C interface.


def _write_weights(export: Export) -> list[str]:
    write_weights(export.scratch / "weights.o", export.name, export.description)
    return ["weights.o"]


def _link(export: Export, objects: Sequence[str]) -> list[Path]:
    name = export.name
    unused = [*_UNUSED, *["get_state", "set_state"] * (not export.program.state)]
    exports = [x for x in export.description.public if x.removeprefix(f"{name}_") not in unused]
    path = link_module(f"{name}.wasm", objects, exports, export.scratch)
    with path.open("ab") as file:
        file.write(custom_section(interface_mark(name, export.program)))
    return [path]


def _texts(export: Export, samples: Sequence[Sample]) -> dict[str, str]:
    return package_files(export.name, export.program)


PACKAGING = Packaging(_link, _texts, write_weights=_write_weights, takes_samples=False)
