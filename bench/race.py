"""A race: one piece of work, done by this library and by its peers, with results checked equal."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

OURS = "tensorarray"


@dataclass(frozen=True)
class Race:
    """`prepare()` returns the expected result and a dict from entrant to a function of nothing.

    `targets` maps the start of a peer's name ("" for any) to a needed and a hoped-for ratio.
    """

    name: str
    entrants: tuple[str, ...]
    prepare: Callable
    targets: dict = field(default_factory=dict)
    tolerance: float = 0.0


@functools.lru_cache(maxsize=1)
def _prepared(prepare):
    return prepare()


def entries(races):
    """Parametrize a test over every entrant of every race."""

    def label(race, entrant):
        is_tensorflow = entrant.startswith(("tf.", "XLA", "TensorFlow"))
        return f"{race.name}-{entrant}" + "-tensorflow_peer" * is_tensorflow

    cases = [pytest.param(r, e, id=label(r, e)) for r in races for e in (OURS, *r.entrants)]
    return pytest.mark.parametrize(("race", "entrant"), cases)


def run(benchmark, race, entrant):
    expected, makers = _prepared(race.prepare)
    work = makers[entrant]
    result = work()
    if isinstance(expected, list):  # Pieces, perhaps ragged.
        assert len(result) == len(expected)
        result, expected = (np.concatenate([np.ravel(x) for x in y]) for y in (result, expected))
    np.testing.assert_allclose(np.asarray(result), expected, race.tolerance * 10, race.tolerance)
    del result
    time.sleep(0.25)  # Lets the last entrant's threads stop spinning.
    benchmark.group = race.name
    benchmark.extra_info.update(entrant=entrant, targets=race.targets)
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    iterations = max(1, min(int(1e-3 / seconds), 1000))
    rounds = max(5, min(int(0.5 / (seconds * iterations)), 300))
    benchmark.extra_info["megabytes"] = getattr(work, "megabytes", None)
    benchmark.pedantic(work, rounds=rounds, iterations=iterations, warmup_rounds=1)
