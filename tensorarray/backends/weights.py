"""A program's weights, each stored once however often it occurs."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..deploy.weights_file import bytes_of
from ..graph.names import Namespace


class Weights:
    def __init__(
        self,
        arrays: Mapping[str, np.ndarray] | None = None,
        replaceable: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """`arrays` keep their names. What is `replaceable` never stands for an equal array."""
        self.arrays: dict[str, np.ndarray] = {}
        self._namespace = Namespace(arrays or ())
        self._by_id: dict[int, tuple[np.ndarray, str]] = {}
        self._by_sample: dict[Any, list[str]] = defaultdict(list)
        apart = set(map(id, (replaceable or {}).values()))
        for name, contents in (arrays or {}).items():
            self._keep(name, contents)
            if id(contents) not in apart:
                self._alike(contents).append(name)
        for hint, contents in (replaceable or {}).items():
            if id(contents) not in self._by_id:
                self._keep(self._namespace.claim(hint), contents)

    def _keep(self, name: str, contents: np.ndarray) -> None:
        self.arrays[name], self._by_id[id(contents)] = contents, (contents, name)

    def name(self, contents: np.ndarray, hint: str = "derived") -> str:
        if id(contents) not in self._by_id:
            self._by_id[id(contents)] = contents, self._find(np.asarray(contents, order="C"), hint)
        return self._by_id[id(contents)][1]

    def _alike(self, contents: np.ndarray) -> list[str]:
        if contents.dtype.hasobject:
            return []
        sample = zlib.crc32(bytes_of(contents)[:4096].tobytes())
        return self._by_sample[contents.dtype, contents.shape, sample]

    def _find(self, contents: np.ndarray, hint: str) -> str:
        alike = self._alike(contents)
        for name in alike:
            if np.array_equal(bytes_of(self.arrays[name]), bytes_of(contents)):
                return name
        alike.append(name := self._namespace.claim(hint))
        self.arrays[name] = contents
        return name
