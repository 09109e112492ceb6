"""The path by which a pickled model of format 1 names its loader."""

from ..deploy.model import _unpickle

__all__ = ["_unpickle"]
