"""Acts when another package is imported, without importing it."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

IMPORTED_AT = time.time()  # When this process first imported the library.


class _Watcher:
    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name != self._name:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]  # An earlier one may be asking.
        spec: Any = next(filter(None, (finder.find_spec(name, *where) for finder in others)), None)
        if spec is not None:
            run = spec.loader.exec_module

            def run_and_act(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:  # A loader may serve other modules too.
                    self._action()

            spec.loader.exec_module = run_and_act
        return spec


def when_imported(name: str, action: Callable[[], object]) -> None:
    """Call `action` as soon as the package `name` is imported, which may be now."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Watcher(name, action))
