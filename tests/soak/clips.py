"""The script of a stream that takes some clips in random pieces, and the check of its answers."""

import numpy as np

from tests.support.pieces import cuts
from tests.support.small_models import Case

MAX_PIECE = 9  # On a board.


def _clips(make, generator):
    """Yield those that are long enough for the source, with its outputs."""
    for length in [*generator.integers([1, 1, 1, 30], [5, 30, 30, 90]), 150]:
        try:
            inputs, outputs = make(length)
        except Exception:  # onnxruntime's errors have no base of their own.
            continue
        if all(y.size and np.abs(y).max() < 1e30 for y in outputs):
            yield inputs, outputs


def streamed(source, options, make, axes, generator, is_bounded):
    """`make(length)` gives a clip's inputs, of which the first has time, and its outputs.

    `axes` has each output's time axis, or None.
    """
    (time,), script, wanted = options["stream"].values(), [], []
    for (x, *others), outputs in _clips(make, generator):
        ends = cuts(generator, length := x.shape[time])
        if is_bounded:
            ends = sorted([*ends, *range(MAX_PIECE, length, MAX_PIECE)])
        steps = [[piece, *others] for piece in np.split(x, ends[:-1], time)]
        steps.insert(generator.integers(len(steps) + 1), "clone")
        script += [*steps[:2], "reset"] * (generator.random() < 0.3)
        wanted.append((slice(len(script), len(script) + len(steps) + 1), outputs))
        script += [*steps, "flush"]

    def check(answers):
        assert [x.message for x in answers if x.status] == []
        for place, outputs in wanted:
            calls = [x.outputs for x in answers[place] if x.outputs]
            for parts, whole, axis in zip(zip(*calls), outputs, axes, strict=True):
                joined = parts[-1] if axis is None else np.concatenate(parts, axis)
                assert (joined.shape, joined.dtype) == (whole.shape, whole.dtype)
                np.testing.assert_allclose(joined, whole, 0, 1e-4 * np.abs(whole).max(initial=1))

    return Case(source, options, script, check)
