"""Histories in an exported library, as a C program sees them."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import tensorarray
from tensorarray.targets import supported_targets


class Amp(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv1d(1, 5, 3, dilation=40), nn.Conv1d(5, 1, 3, dilation=3)
        self.register_buffer("a", torch.zeros(1, 1, 80))
        self.register_buffer("b", torch.zeros(1, 5, 6))

    def forward(self, x):
        a = torch.cat([self.a, x], 2)
        b = torch.cat([self.b, torch.tanh(self.first(a))], 2)
        self.a.copy_(a[..., -80:])
        self.b.copy_(b[..., -6:])
        return self.second(b)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="no cc")
def test_they_slide_without_allocating_and_are_seen_as_plain_tensors(tmp_path):
    torch.manual_seed(0)
    module, clip = Amp().eval().requires_grad_(False), torch.randn(1, 1, 6000)
    target = supported_targets()[0].name
    tensorarray.export(module, tmp_path / "amp", {"x": (1, 1, None)}, targets=target)
    build = ["cc", Path(__file__).with_name("sliding.c"), "-Iamp", "amp/libamp.a", "-lm"]
    subprocess.run([*build, "-pthread", "-Wl,--wrap=malloc"], cwd=tmp_path, check=True)
    output = subprocess.check_output(tmp_path / "a.out", input=clip.numpy().tobytes())
    hidden = torch.tanh(module.first(functional.pad(clip, (80, 0))))
    y = module.second(functional.pad(hidden, (6, 0))).numpy().ravel()
    expected = np.concatenate([y[:700], y[:-64], y])
    np.testing.assert_allclose(np.frombuffer(output, np.float32), expected, atol=1e-5)
