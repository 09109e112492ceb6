"""Maps the top-level kernels/ folder to `tensorarray.kernels`; the rest is in pyproject.toml."""

from setuptools import find_packages, setup

# Another project owns the top-level name `kernels`, so ours installs inside the package.
packages = find_packages(include=["tensorarray", "tensorarray.*"], exclude=["tensorarray.kernels"])
setup(
    packages=[*packages, "tensorarray.kernels"],
    package_dir={"tensorarray": "tensorarray", "tensorarray.kernels": "kernels"},
    package_data={"tensorarray": ["py.typed"]},
)
