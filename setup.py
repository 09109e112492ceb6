"""Maps kernels/ to `tensorarray.kernels` and compiles it; the rest is in pyproject.toml."""

import platform
import subprocess
import sys

from setuptools import Distribution, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def build_module(self, module: str, module_file: str, package: str) -> None:
        if (package, module) != ("tensorarray", "kernels"):  # Only a checkout needs that file.
            super().build_module(module, module_file, package)

    def run(self) -> None:
        super().run()
        # If this fails the package still works: it compiles each kernel on first use.
        command = [sys.executable, "-B", "-m", "tensorarray.prebuild"]
        subprocess.run(command, cwd="." if self.editable_mode else self.build_lib, check=False)


class WithMachineCode(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForThisMachine(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """A Mac's Python may serve both architectures, but the kernels are built for one."""
        python, abi, system = super().get_tag()
        if system.startswith("macosx"):
            system = f"macosx_11_0_{platform.machine()}"
        return python, abi, system


# Another project owns the top-level name `kernels`, so ours installs inside the package.
packages = find_packages(include=["tensorarray", "tensorarray.*"])
setup(
    packages=[*packages, "tensorarray.kernels", "tensorarray.kernels.systems"],
    package_dir={"tensorarray": "tensorarray", "tensorarray.kernels": "kernels"},
    package_data={
        "tensorarray": ["py.typed"],
        "tensorarray.backends.library.web": ["*.c", "*.mjs", "*.ts"],
        "tensorarray.kernels": ["built/*.o", "built/*.bc"],
    },
    cmdclass={"build_py": BuildWithKernels, "bdist_wheel": WheelForThisMachine},
    distclass=WithMachineCode,
)
