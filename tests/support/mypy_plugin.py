"""Shows mypy a copy of `kernels/` as `tensorarray.kernels`: it names a module by its path."""

import shutil
from pathlib import Path

from mypy.plugin import Plugin

ROOT = Path(__file__).parents[2]
COPY = ROOT / "build" / "mypy" / "tensorarray" / "kernels"  # On `mypy_path`.


class Kernels(Plugin):
    def get_additional_deps(self, file):
        """Those that nothing imports by name are checked too."""
        if file.fullname != "tensorarray.kernels":
            return []
        paths = (path.relative_to(COPY).with_suffix("") for path in COPY.rglob("[!_]*.py"))
        return [(10, ".".join([file.fullname, *path.parts]), -1) for path in paths]


def plugin(_version):
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT / "kernels", COPY, ignore=shutil.ignore_patterns("built", "__pycache__"))
    return Kernels
