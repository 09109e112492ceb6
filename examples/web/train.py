"""Trains a small denoiser on made-up sounds, and exports it as a stream for index.html.

python examples/web/train.py && python -m http.server -b localhost -d examples/web
"""

import wave
from pathlib import Path

import torch
from torch import nn

import tensorarray

RATE, WINDOW, HOP = 48_000, 512, 128


class Denoiser(nn.Module):
    """One GRU serves every frequency: it follows the noise's level, and passes what rises above."""

    def __init__(self):
        super().__init__()
        self.gru, self.gain = nn.GRU(1, 8, batch_first=True), nn.Linear(8, 1)
        self.register_buffer("window", torch.hann_window(WINDOW))

    def spectrum(self, sound):
        return torch.stft(sound, WINDOW, HOP, window=self.window, return_complex=True)

    def gains(self, sizes):
        levels = torch.log(sizes + 1e-4)[..., None] / 2
        return torch.sigmoid(self.gain(self.gru(levels)[0]))[..., 0]

    def forward(self, noisy):
        spectrum = self.spectrum(noisy)
        return torch.istft(spectrum * self.gains(spectrum.abs()), WINDOW, HOP, window=self.window)


def notes(count, seconds):
    """Return plucked notes, each after a rest."""
    time = torch.arange(int(RATE * seconds)) / RATE - seconds * (0.1 + 0.4 * torch.rand(count, 1))
    pitch = 220 * 2 ** (torch.randint(5, (count, 1)) * 5 % 24 / 12)
    tones = sum(
        torch.sin(2 * torch.pi * k * pitch * time) * torch.exp(-(9 + k) * time.abs()) / k
        for k in range(1, 13)
    )
    return 0.3 * tones * (time > 0)


def trained(steps=200):
    torch.manual_seed(0)
    model, clean = Denoiser(), notes(64, 0.4)
    noise = torch.randn_like(clean) * 10 ** (-2.5 + 1.5 * torch.rand(64, 1))
    wanted, heard = (model.spectrum(x)[:, :64].abs().flatten(0, 1) for x in (clean, clean + noise))
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(steps):
        rows, volume = torch.randint(len(heard), (96,)), 10 ** (0.5 - 2 * torch.rand(96, 1))
        best = (wanted[rows] / heard[rows]).clamp(max=1)
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy(model.gains(volume * heard[rows]), best).backward()
        optimiser.step()
    return model.eval()


def write(model, folder):
    """Export the model, and save a noisy tune to try it on."""
    options = {"stream": {"noisy": 0}, "targets": "wasm32", "force": True}
    tensorarray.export(model, folder / "denoiser", {"noisy": (None,)}, **options)
    tune = notes(16, 0.6).flatten()
    with wave.open(str(folder / "noisy.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(((tune + 0.03 * torch.randn_like(tune)) * 32767).short().numpy())


if __name__ == "__main__":
    write(trained(), Path(__file__).parent)
    print("wrote denoiser/ and noisy.wav; serve this folder, and open index.html")
