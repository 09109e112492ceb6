"""Audio models of whole clips, and the same with their state written by hand."""

import torch
from torch import nn
from torch.nn import functional

DILATIONS = [2**k for k in range(10)]


class Layer(nn.Module):
    def __init__(self, channels, dilation):
        super().__init__()
        self.conv = nn.Conv1d(channels, channels, 3, dilation=dilation)
        self.residual = nn.Conv1d(channels, channels, 1)
        self.skip = nn.Conv1d(channels, channels, 1)
        self.reach = 2 * dilation

    def with_past(self, x):
        return functional.pad(x, (self.reach, 0))

    def forward(self, x):
        z = torch.tanh(self.conv(self.with_past(x)))
        return x + self.residual(z), self.skip(z)


class LayerByHand(Layer):
    def __init__(self, channels, dilation):
        super().__init__(channels, dilation)
        self.register_buffer("past", torch.zeros(1, channels, self.reach))

    def with_past(self, x):
        steps = torch.cat([self.past, x], 2)
        self.past.copy_(steps[:, :, -self.reach :])
        return steps


class Stack(nn.Module):
    def __init__(self, inputs, channels, layer):
        super().__init__()
        self.first = nn.Conv1d(inputs, channels, 1)
        self.layers = nn.ModuleList(layer(channels, dilation) for dilation in DILATIONS)
        self.head = nn.Conv1d(channels, 1, 1)

    def forward(self, x):
        x = self.first(x)
        total = torch.zeros_like(x)
        for layer in self.layers:
            x, skip = layer(x)
            total = total + skip
        return x, self.head(total)


class WaveNet(nn.Module):
    """Takes [1, 1, time]. Each width is a stack of ten layers."""

    def __init__(self, widths, by_hand):
        super().__init__()
        layer = LayerByHand if by_hand else Layer
        self.stacks = nn.ModuleList(Stack(*pair, layer) for pair in zip((1, *widths), widths))

    def forward(self, x):
        y = torch.zeros_like(x)
        for stack in self.stacks:
            x, head = stack(x)
            y = y + head
        return y


class Recurrent(nn.Module):
    """Takes [1, time, 1]."""

    def __init__(self, units):
        super().__init__()
        self.lstm, self.dense = nn.LSTM(1, units, batch_first=True), nn.Linear(units, 1)

    def forward(self, x):
        return self.dense(self.lstm(x)[0])


class RecurrentByHand(Recurrent):
    def __init__(self, units):
        super().__init__(units)
        self.register_buffer("h", torch.zeros(1, 1, units))
        self.register_buffer("c", torch.zeros(1, 1, units))

    def forward(self, x):
        y, (h, c) = self.lstm(x, (self.h, self.c))
        self.h.copy_(h)
        self.c.copy_(c)
        return self.dense(y)


def lstm(units, by_hand):
    return (RecurrentByHand if by_hand else Recurrent)(units)
