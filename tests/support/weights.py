"""A network whose first weights tempt a compiler: zeros, ones, equal ones and tied ones."""

import numpy as np
import torch
from torch import nn

INPUTS = {"x": (1, 3, None)}
X = np.random.default_rng(0).normal(size=(1, 3, 7)).astype(np.float32)


class Tricky(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 4, 3, padding=1))
        self.norm, self.lstm = nn.BatchNorm1d(4), nn.LSTM(4, 4, batch_first=True)
        self.left, self.right, self.tied, self.unused = (nn.Linear(4, 4) for _ in range(4))
        self.tied.weight = self.left.weight
        self.right.load_state_dict(self.left.state_dict())
        self.gain, self.h0 = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.zeros(4))
        self.register_buffer("shift", torch.tensor([-0.0]))
        nn.init.zeros_(self.conv.bias)
        self.eval().requires_grad_(False)

    def forward(self, x):
        first = self.h0.view(1, 1, 4)
        x = self.lstm(self.norm(self.conv(x)).transpose(1, 2), (first, first * self.gain))[0]
        return self.tied(self.left(x).tanh() - self.right(x)) * self.gain + self.shift


def redrawn(seed):
    net, generator = Tricky(), torch.Generator().manual_seed(seed)
    for name, x in net.state_dict().items():
        if x.is_floating_point():
            x.uniform_(0.5 if name.endswith("var") else -1, 1, generator=generator)
    return net


def state_of(net):
    return {name: x.numpy().copy() for name, x in net.state_dict().items()}


def answer(net, x=X):
    return net(torch.from_numpy(x)).numpy()
