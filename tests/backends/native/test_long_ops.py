"""One long op can be stopped, and its time grows as it should."""

import signal

import numpy as np
import pytest
import torch

import tensorarray
from tests.support.compare import assert_same
from tests.support.onnx import parse


def pairs(x):
    row = x.reshape(-1)
    return (row[:, None] - row).abs().sum()


def solve(x):
    return torch.linalg.solve(x + torch.eye(x.size(0)), x)


def product(x):
    return x @ x


@pytest.mark.parametrize(
    ("function", "side", "threads"), [(pairs, 1000, 1), (solve, 3000, 1), (product, 9000, 2)]
)
def test_signals_are_handled_during_one_op(function, side, threads):
    """Those that come during an op that does not poll are handled as one, when it has ended."""
    handled = []

    def stop_at_the_third(*_):
        handled.append(True)
        if len(handled) == 3:
            raise TimeoutError

    model = tensorarray.load(torch.jit.script(function), {"x": (None, None)}, threads=threads)
    x, old = np.ones((side, side), "f4"), signal.signal(signal.SIGVTALRM, stop_at_the_third)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05, 0.05)
    try:
        with pytest.raises(TimeoutError):
            model(x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, old)
    small = torch.rand(3, 3, generator=torch.manual_seed(0))
    assert_same(model(small), function(small).numpy())


def test_a_product_of_several_rounds():
    x = np.random.default_rng(0).integers(-3, 4, (2600, 2600)).astype("f4")
    model = tensorarray.load(parse("g (float[N,N] x) => (float[N,N] y) { y = MatMul(x, x) }"))
    np.testing.assert_array_equal(model(x), x @ x)


def spectra(x):
    return torch.fft.rfft(x), torch.fft.ifft(x), torch.fft.irfft(x, x.size(-1))


@pytest.mark.parametrize("pinned", [None, 67, 2 * 3 * 1009, 61 * 64])
def test_an_fft_of_any_length(pinned):
    model = tensorarray.load(torch.jit.script(spectra), {"x": (None, pinned)})
    for length in [pinned] if pinned else [1, 2, 61, 67, 128, 134, 67 * 71, 1_000_003]:
        x = torch.randn(2, length, generator=torch.manual_seed(length))
        for got, wanted in zip(model(x), spectra(x.double())):
            scale = float(wanted.abs().max())
            np.testing.assert_allclose(
                got / scale, wanted.resolve_conj().numpy() / scale, atol=1e-6
            )
