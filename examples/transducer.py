"""A transducer's greedy search: plain Python over three loaded models, exported as one library.

The weights are random, so the tokens mean nothing. Run it with the `torch` and `export` extras.
"""

import importlib
import sys
import tempfile
import timeit

import numpy as np
import torch
from torch import nn

import tensorarray

FEATURES, WIDTH, TOKENS, BLANK, MOST_PER_FRAME = 40, 64, 32, 0, 3


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.front, self.rnn = nn.Conv1d(FEATURES, WIDTH, 3, 2, 1), nn.GRU(WIDTH, WIDTH)

    def forward(self, features):
        return self.rnn(self.front(features.T).T.relu())[0]


class Predictor(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.cell = nn.Embedding(TOKENS, WIDTH), nn.GRUCell(WIDTH, WIDTH)

    def forward(self, token, history):
        return self.cell(self.table(token), history)


class Joiner(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Linear(WIDTH, TOKENS)
        self.scores.bias.data[BLANK] = 0.5  # As in speech, many frames give nothing.

    def forward(self, frame, history):
        return self.scores(torch.tanh(frame + history))


torch.manual_seed(0)
encoder = tensorarray.load(Encoder().eval(), {"features": (None, FEATURES)})
predictor = tensorarray.load(Predictor().eval(), {"token": "int64[]", "history": (WIDTH,)})
joiner = tensorarray.load(Joiner().eval(), {"frame": (WIDTH,), "history": (WIDTH,)})


def transcribe(features):
    history, tokens = predictor(BLANK, np.zeros(WIDTH, np.float32)), []
    for frame in encoder(features):
        for _ in range(MOST_PER_FRAME):
            token = joiner(frame, history).argmax()
            if token == BLANK:
                break
            tokens.append(token)
            history = predictor(token, history)
    return np.array(tokens, np.int64)


def main():
    model = tensorarray.compile(transcribe, {"features": (None, FEATURES)})
    features = np.random.default_rng(0).standard_normal((400, FEATURES), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        tensorarray.export(model, f"{folder}/recogniser")
        sys.path.append(folder)
        library = importlib.import_module("recogniser").model
        tokens = library(features)
        np.testing.assert_array_equal(tokens, transcribe(features))
        print(f"{len(features)} frames give {len(tokens)} tokens: {tokens[:10]} ...")
        for name, run in (("Python over three models", transcribe), ("one library", library)):
            seconds = min(timeit.repeat(lambda run=run: run(features), number=1, repeat=20))
            print(f"{name}: {seconds * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
