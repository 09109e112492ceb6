"""What a call changes in a live object is named, and put back."""

import queue
import random
import weakref
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np

from tensorarray.frontends.snapshot import ABSENT, Snapshot, Undo


class Slotted:
    __slots__ = ("count", "unset")


class Plain:
    pass


def test_each_change_is_named_and_restored():
    slotted, far = Slotted(), Plain()
    slotted.count = far.count = 0
    root = SimpleNamespace(slotted=slotted, table=OrderedDict(a=1, b=[2]), sums=np.zeros(2))
    root.near, root.waiting = weakref.proxy(far), queue.Queue()
    with Snapshot(root) as before:
        slotted.count = slotted.unset = far.count = root.sums[1] = root.new = 1
        root.table["b"].append(root.table.pop("a"))
        root.waiting.queue.append(1)
        changes = {slot.name: old for slot, old in before.changes().items()}
    assert changes.pop("sums").tolist() == [0, 0]
    assert changes == {
        **{"slotted.count": 0, "slotted.unset": ABSENT, "near.count": 0, "new": ABSENT},
        **{"table.a": 1, "table.b": [2], "waiting.queue": []},
    }
    assert not before.changes()
    assert list(root.table.items()) == [("a", 1), ("b", [2])]


def test_undo_reaches_closures_and_generators():
    calls, seen, generator = 0, [], np.random.default_rng(0)

    def step():
        nonlocal calls
        calls += 1
        seen.append(calls)
        return list(seen), generator.random(), random.random()

    with Undo(step, lambda _: None):
        first = step()
    assert step() == first
