"""Feeds a stream a clip in pieces, and compares what it gives with the source on the whole clip."""

import numpy as np


def as_list(results):
    if isinstance(results, dict):
        results = list(results.values())
    if not isinstance(results, tuple | list):
        return [np.asarray(results)]
    return [x for item in results if item is not None for x in as_list(item)]


def cuts(random, length):
    """Return where pieces end. Some have no steps, some one, and some many."""
    ends = [0] * random.integers(2)
    while not ends or ends[-1] < length:
        size = random.choice([0, 1, 1, 2, 3, random.integers(length + 1), length // 9])
        ends.append(min(ends[-1] + size if ends else size, length))
    return ends


def in_pieces(model, inputs, axes, ends, units=None):
    """Return each call's outputs, those of `flush` last."""
    calls, start = [], 0
    for end in ends:
        pieces = {
            name: x.take(range(start * unit, end * unit), axes[name]) if name in axes else x
            for name, x in inputs.items()
            for unit in [(units or {}).get(name, 1)]
        }
        calls.append(as_list(model(**pieces)))
        start = end
    return [*calls, as_list(model.flush())]


def assert_streams(model, inputs, axes, expected, time, *, seed=0, units=None, tolerance=2e-5):
    """`time` has each output's time axis, or None."""
    name, axis = next(iter(axes.items()))
    length = inputs[name].shape[axis] // (units or {}).get(name, 1)
    ends = cuts(np.random.default_rng(seed), length)
    calls = in_pieces(model, inputs, axes, ends, units)
    expected = as_list(expected)
    assert len(calls[0]) == len(expected) == len(time)
    for parts, whole, own in zip(zip(*calls), expected, time):
        joined = parts[-1] if own is None else np.concatenate(parts, own)
        assert (joined.shape, joined.dtype) == (whole.shape, whole.dtype), f"pieces end at {ends}"
        scale = np.abs(whole[np.isfinite(whole)].astype(complex)).max(initial=1)
        np.testing.assert_allclose(joined, whole, 0, tolerance * scale, err_msg=f"ends: {ends}")
    return ends, calls


def assert_flat(model):
    """Require that none of a stream's histories grows."""
    axes, ports = model._program.stream.histories, model._program.state_ports
    assert [x.name for x in ports if x.name in axes and x.shape[axes[x.name]] is None] == []
