"""The path by which a pickled model of format 1 names its classes."""

from ..deploy.program import Port, Program

__all__ = ["Port", "Program"]
