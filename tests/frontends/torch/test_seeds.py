"""A model that seeds its own draws."""

import numpy as np
import pytest
import torch
from torch import nn

import tensorarray
from tests.support.compare import assert_native

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


class Seeded(nn.Module):
    def forward(self, x, seed: int):
        torch.manual_seed(seed)
        first, second = torch.rand_like(x), torch.rand_like(x)
        for _ in range(x.size(0)):
            torch.manual_seed(-3)
            x = x + torch.randn(1)
        torch.manual_seed(seed)
        return first, second, torch.rand_like(x), x


class Unscripted(Seeded):
    def forward(self, x, seed: int, **_):
        return super().forward(x, seed)


class SeededByATensor(Seeded):
    def forward(self, x, seed, **_):
        return super().forward(x, seed)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("kind", [Seeded, Unscripted, SeededByATensor])
def test_one_seed_gives_one_sample(kind, jit):
    before, x = torch.get_rng_state(), np.zeros(4, np.float32)
    model = tensorarray.load(kind(), {"x": (4,), "seed": "int64[]"}, jit=jit)
    assert torch.equal(torch.get_rng_state(), before)
    if jit:
        assert_native(model)
    first, second, again, fixed = model(x, 7)
    other = model(x, 8)
    np.testing.assert_array_equal(model(x, 7), (first, second, first, fixed))
    np.testing.assert_array_equal(again, first)
    np.testing.assert_array_equal(other[3], fixed)
    assert len({*first, *second, *other[0], *other[1]}) == 16


class Draws(nn.Module):
    def __init__(self, generator):
        super().__init__()
        self.generator = generator

    def forward(self, x, **_):
        return x + torch.rand(4, generator=self.generator().manual_seed(0))


@pytest.mark.parametrize("generator", [torch.Generator, lambda: torch.default_generator])
def test_seeding_any_other_way_is_refused(generator):
    with pytest.raises(tensorarray.ModelError, match="manual_seed"):
        tensorarray.load(Draws(generator), {"x": (4,)})
