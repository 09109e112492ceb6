"""Tells how far rounding, a tie or a random draw may move the outputs of a model that is right."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...graph.ir import Graph
from ..comparison import Difference, allowed_errors, difference, is_inexact, widened
from ..original import Named
from .dependence import draws, outputs_after
from .trial import Endless, Interpreter, Shaken, Trial, Watched

_MARGIN = 4  # By which a difference may exceed the largest that other roundings gave.
_MOST_NOISE = 1000  # In tolerances. Rounding that moves a result further hides any error in it.
# Runs with other roundings: a few show the usual noise, and more may flip a rare tie.
_FEWEST_ROUNDINGS, _MOST_ROUNDINGS = 4, 24
_TRIAL_SECONDS = 60  # For NumPy to repeat a call that has ended on both sides.


def leeway(
    interpreter: Interpreter, arguments: Sequence[Any], outputs: Named, seconds: float
) -> dict[str, float | None]:
    """An infinity means that only an output's shape is certain, and None that not even that is."""
    errors: dict[str, float | None] = {
        name: 10 * float(allowed_errors(x).max(initial=0)) for name, x in outputs.items()
    }
    graph, start = interpreter.source, time.thread_time()  # Another thread may be compiling.
    for number in range(_FEWEST_ROUNDINGS):
        if time.thread_time() - start > seconds:
            break
        try:
            shaken = Shaken(interpreter, seconds, number).run(arguments)
        except Exception:  # It is too slow, or a check of the model's own has failed.
            break
        for name, error in errors.items():
            moved = difference(outputs[name], shaken[name])
            is_open = moved.is_structural or error is None
            errors[name] = None if is_open else max(error or 0, _MARGIN * moved.absolute)
    for name in outputs_after(graph, draws(graph)):
        errors[name] = np.inf if _has_fixed_shape(graph, name) else None
    return errors


def explain(
    interpreter: Interpreter,
    run: Callable[[Trial], Named],
    wrong: dict[str, Difference],
    expected: Named,
    usual_seconds: float,
    most_seconds: float,
) -> tuple[list[str], list[str]]:
    """Return the outputs that differ by more than a right model's may, and those that are right.

    Nothing can be said of the others. `run` makes the call that gave the differences.
    """
    graph, watched, right = interpreter.source, Watched(interpreter, _TRIAL_SECONDS), list[str]()
    try:
        began = time.thread_time()
        plain = run(watched)
    except Endless:
        return list(wrong), []
    except Exception:  # It rounds otherwise and fails a check of its own.
        return [], []
    if watched.has_empty_window:
        return [], []
    doubted = outputs_after(interpreter.graph, watched.doubtful)
    left = [
        x
        for x in wrong
        if x not in doubted or (wrong[x].is_structural and _has_fixed_shape(graph, x))
    ]
    # Another rounding only counts as endless once it has taken far longer than this one.
    start, seconds = time.process_time(), max(4 * most_seconds, 100 * (time.thread_time() - began))
    for number in range(_MOST_ROUNDINGS):
        is_late = time.process_time() - start > usual_seconds
        if not left or (number >= _FEWEST_ROUNDINGS and is_late):
            break
        try:
            shaken = run(Shaken(interpreter, seconds, number))
        except Exception:  # Rounding decides whether the model ends, or passes its own checks.
            return [], right
        for name in list(left):
            moved = difference(plain[name], shaken[name], expected[name])
            if moved.is_structural >= wrong[name].is_structural and _covers(moved, wrong[name]):
                left.remove(name)
                if np.isfinite(wrong[name].excess) and moved.excess < _MOST_NOISE:
                    right.append(name)
    return left, right


def _has_fixed_shape(graph: Graph, name: str) -> bool:
    """Whether the inputs' shapes settle an output's."""
    value = graph.body.results[graph.outputs.index(name)]
    return not value.is_array and value.shape is not None and None not in value.shape


def _covers(moved: Difference, wrong: Difference) -> bool:
    """One flipped choice among many integers does not explain that most of them are wrong."""
    is_too_few = wrong.unequal > 0.5 and moved.unequal < 0.02
    return not is_too_few and wrong.excess <= 1 + _MARGIN * moved.excess


def lie_apart(name: str, ours: list[Named], theirs: list[Named]) -> bool:
    """Whether a quarter of the elements vary on both sides, in ranges with a wide gap between."""
    first, second = (np.stack([call[name] for call in side]) for side in (ours, theirs))
    if not is_inexact(first.dtype) and first.dtype.kind not in "iu":
        return False
    rounding = allowed_errors(second[0])
    first, second = widened(first).real, widened(second).real
    gap = np.maximum(first.min(0) - second.max(0), second.min(0) - first.max(0))
    widths = np.ptp(first, axis=0), np.ptp(second, axis=0)
    is_apart = (gap > widths[0] + widths[1] + rounding) & (widths[0] > 0) & (widths[1] > 0)
    return bool(is_apart.mean() >= 0.25)
