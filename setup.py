"""Maps kernels/ to `tensorarray.kernels` and compiles it; the rest is in pyproject.toml."""

import subprocess
import sys

from setuptools import Distribution, find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        # If this fails the package still works: it compiles each kernel on first use.
        command = [sys.executable, "-B", "-m", "tensorarray.prebuild"]
        subprocess.run(command, cwd="." if self.editable_mode else self.build_lib, check=False)


class WithMachineCode(Distribution):
    def has_ext_modules(self) -> bool:
        return True


# Another project owns the top-level name `kernels`, so ours installs inside the package.
packages = find_packages(include=["tensorarray", "tensorarray.*"], exclude=["tensorarray.kernels*"])
setup(
    packages=[*packages, "tensorarray.kernels", "tensorarray.kernels.systems"],
    package_dir={"tensorarray": "tensorarray", "tensorarray.kernels": "kernels"},
    package_data={
        "tensorarray": ["py.typed"],
        "tensorarray.backends.library.web": ["*.c", "*.mjs", "*.ts"],
        "tensorarray.kernels": ["built/*.o", "built/*.bc"],
    },
    cmdclass={"build_py": BuildWithKernels},
    distclass=WithMachineCode,
)
