"""Android from API level 23, whose C library has all of Linux's calls that the kernels use."""

from .linux import CONSTANTS, functions, hooks

__all__ = ["CONSTANTS", "functions", "hooks"]
